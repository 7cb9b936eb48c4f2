"""What each chapter's text says of its demonstrations, as code to run after the solved chapter."""

CLAIMS = {
    "ch01_numpy": "assert 0.73 < accuracy < 0.8",
    "ch02_perceptrons": "assert accuracy > 0.99",
    "ch03_forward_pass": "assert accuracy > 0.98",
    "ch04_learning": """
assert np.allclose(way[-1], [2, 1], atol=0.005)
assert round(losses[0], 1) == 2.3 and losses[-1] < 1 and 0.76 < accuracy < 0.86
""",
    "ch05_backpropagation": """
assert errors["Sigmoid"] < 1e-6 and errors["Affine"] < 1e-6 and errors["ForgetsDout"] > 0.01
assert gradient_error(ForgetsDout(), x, np.ones_like(x)) < 1e-6
assert 0.97 < accuracy < 0.98
""",
    "ch06_training": """
assert heights.pop("SGD") > 10 * max(heights.values())
assert 0.1 < sizes["He"] < 1 and sizes["half of He"] < sizes["He"] / 10
assert len(validation) < 60 and training[-1] < training[best_epoch - 1]
assert np.isclose(loss, min(validation)) and loss < validation[-1] and 0.9 < accuracy < 0.97
assert runs["A"].max() > runs["B"].min() and runs["B"].max() > runs["A"].min()
assert runs["C"].min() > max(*runs["A"], *runs["B"])
""",
    "ch07_convolution": """
assert accuracies["CNN"] > 0.98 and 1 - accuracies["CNN"] < 0.65 * (1 - accuracies["MLP"])
counts = [sum(p.size for p in net.params.values()) for net in (cnn, Sequential(mlp()))]
assert counts[0] - counts[1] == 416
""",
    "ch08_going_further": """
assert min(curves["plain"]) > 2.25 and np.mean(curves["residual"][-10:]) < 1
assert np.mean((drawn_again - x_test[:10]) ** 2) < 0.4 * x_test[:10].var()
assert before > 0.92 and after < 0.4 and threes > 0.8
bodies = [Sequential([affine(32, 32), Relu(), affine(32, 32)]) for _ in range(20)]
start = affine(784, 32).forward(x_test[:100])
assert Sequential(map(Residual, bodies)).predict(start).std() > 1000 * start.std()
""",
    "ch09_autograd": """
assert 0.97 < accuracy < 0.98 and 0.965 < gated_accuracy < 0.98
assert abs(place - np.log(2)) < 1e-9
""",
    "ch10_recurrent": """
assert accuracies["RNN"] + 0.01 < accuracies["LSTM"] < 0.98 and accuracies["LSTM"] > 0.95
assert round(sum(p.size for p in params.values()), -3) == 15000
""",
    "ch11_attention": "assert 0.955 < accuracy < 0.975",
}
