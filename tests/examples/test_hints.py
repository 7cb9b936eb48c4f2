"""A slip gets its hint, no other answer gets that hint, and a verdict shows it first."""

import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

pytest.importorskip("nbformat")

from ch_examples import workbook as in_a_notebook
from ch_examples.workbook._course.checks import TASKS, TASKS_BY_CHAPTER
from ch_examples.workbook._judge.display import as_html
from ch_examples.workbook._language import speaking
from ch_examples.workbook.tasks import Mistake, Status, judge
from tests.examples.solutions import SOLVED, solution, verdicts_on_changes

TO_EVERY_TIE = "self.arg_max = rows.argmax(axis=1); self.ties = rows == rows.max(1)[:, None]"
TURNED_IN_PLACE = "self.layers.reverse()\n        for layer in self.layers"
NUDGES_ALL_AT_ONCE = "dout * (layer.forward(x + 1e-4) - layer.forward(x - 1e-4)) / 2e-4"
INTO_A_LOST_DICT = (
    "network.params['W1'] = network.params['W1'] - optimizer.lr * network.grads['W1']"
)
SLIPS = [
    ("perceptron", "> 0", ">= 0", "Use >"),
    ("XOR", "AND(OR", "OR(OR", r"XOR\(0, 0\) should be 0"),
    ("perceptron", " + b", "", "bias is missing"),
    ("sigmoid", "(1 + np.exp(-x))", "1 + np.exp(-x)", "in brackets"),
    ("sigmoid", "return 1 / (1 + np.", "import math; return 1 / (1 + math.", "take one number"),
    ("Tanh", "**2", "^2", "a power is"),
    ("sigmoid", "np.exp", "numpy.exp", "kernel was restarted"),
    ("softmax", "np.exp", "", "Take the exp"),
    ("softmax", ", keepdims=True", "", "keepdims=True"),
    ("slope", "(2 * h)", "2 * h", "then multiplies by h"),
    ("numerical_gradient", "(2 * h)", "2 * h", "then multiplies by h"),
    ("ink_per_image", "images.sum(axis=(1, 2))", "[sum(sum(i)) for i in images]", "overflowed"),
    (
        "average_digit",
        "images[labels == digit].mean(axis=0)",
        "sum(images[labels == digit]) / sum(labels == digit)",
        "overflowed",
    ),
    ("BatchNorm", "len(dout)", "dout.shape[1]", "number of samples"),
    ("Dropout", "*x.shape", "x.shape[1]", "for each value"),
    ("convolve", "FN, _, FH, FW = W.shape", "N, C, H, W = x.shape; W.shape", "Rename the width"),
    ("make_autoencoder", " Relu(),", "", "is linear"),
    ("rectify", "maximum(x.data", "maximum(x", "Write `.data`"),
    ("multiply", "dout * b.data", "dout * b", "Write `.data`"),
    ("matmul", "b.data.T", "b.T", "Write `.data`"),
    ("add", "a.data + b.data", "a + b", "Write `.data`"),
    (
        "topological_order",
        "seen = [], set()",
        "seen = [], vars(topological_order).setdefault('seen', set())",
        "only once",
    ),
    ("backpropagate", "zeros_like(variable.data)", "zeros_like(variable)", "Write `.data`"),
    ("run_rnn", "x.shape[1]", "len(x)", "number of samples"),
    ("attention_weights", "k.swapaxes(-1, -2)", "k.T", "reverses all the axes"),
    ("log_softmax", "return shifted -", "return np.log(softmax(x)) + 0 *", "Never compute"),
    ("line_gradient", "2 * ", "", "factor of 2"),
    ("Tanh", "(1 - self.y**2)", "self.y * (1 - self.y)", "sigmoid's slope"),
    ("Network", "reversed(self.layers)", "self.layers", "in reverse"),
    ("Network", "for layer in reversed(self.layers)", TURNED_IN_PLACE, "the list itself"),
    ("Network", "        return x", "            return x", "inside the loop"),
    ("Network", "        return dout", "            return dout", "inside the loop"),
    (
        "Network",
        "x = layer.forward(x)\n        return x",
        "y = layer.forward(x)\n        return y",
        "Only the last",
    ),
    ("Network", "return x", "return self.last_layer.forward(x)", "leave last_layer out"),
    (
        "Network",
        "reversed(self.layers)",
        "reversed([*self.layers, self.last_layer])",
        "leave last_layer out",
    ),
    ("Network", '"d" + name', "name", "params and grads"),
    ("gradient_error", "    layer.forward(x)\n", "", "just before backward"),
    ("gradient_error", "numerical_gradient(loss, x)", NUDGES_ALL_AT_ONCE, "one value at a time"),
    ("train_step", "(network.last_layer.backward())", "(loss)", "scores' gradient"),
    ("train_step", "(network.last_layer.backward())", "(1)", "scores' gradient"),
    ("train_step", "(network.last_layer.backward())", "()", "scores' gradient"),
    ("train_step", "last_layer.backward()", "last_layer.backward(loss)", "starts from 1"),
    (
        "train_step",
        "optimizer.update(network.params, network.grads)",
        INTO_A_LOST_DICT,
        "did not move",
    ),
    ("train_epoch", "network, optimizer, x[", "network, SGD(0.5), x[", "optimizer that you"),
    ("evaluate", "network.predict", "network.forward", "call network.predict"),
    ("Relu", "self.is_positive", "Relu.is_positive", "store on self"),
    ("Convolution", "reshape(N, OH", "reshape(min(N, 2), OH", "raised ValueError"),
    ("numerical_gradient", "1e-4", "0.5", "h = 0.0001"),
    ("mini_batches", "t[rows]", "t[rows].ravel()", "should give batches"),
    ("AdaGrad", "grads[key] ** 2", "np.sum(grads[key] ** 2)", "place by place"),
    ("make_autoencoder", "128", "12", "should narrow to 16"),
    ("clip_gradients", "np.sum(grad**2)", "sum(grad**2)", "smallest input"),
    ("split_heads", "heads, D // heads", "2, -1", "shape should be"),
    ("layer_norm", "x.var(", "np.array(x.tolist()).var(", "part of the gradient of x"),
    ("train_step", "optimizer.update", "print", "did not move"),
    (
        "train_step",
        "return loss",
        "return network.last_layer.forward(network.forward(x), t)",
        "before the update",
    ),
    ("train_epoch", "np.random.permutation", "np.arange", "new random order"),
    ("train_epoch", "t[rows]", "t[: len(rows)]", "its own labels"),
    ("evaluate", "accuracy = ", "accuracy = 100 * ", "from 0 to 1"),
    ("with_weight_decay", 'key.startswith("W")', "True", "Only the keys"),
    ("targeted_example", "for _ in range(steps)", "for steps in [1]", "anew at each step"),
    ("run_padded", "t < lengths", "t <= lengths", "count from 0"),
    ("run_padded", "t < lengths", "0 < lengths", "padding changes"),
    ("attention_pool", "query[None]", "query[None] * len(query) ** 0.5", "root of D"),
    ("softmax", "axis=-1", "axis=0", "wrong axis"),
    ("softmax", "sum(axis=-1", "sum(axis=0", "wrong axis"),
    ("softmax", " - x.max(axis=-1, keepdims=True)", "", "overflowed"),
    ("softmax", "x.max(axis=-1, keepdims=True)", "x.max()", "each row's largest"),
    ("softmax", "sum(axis=-1, keepdims=True)", "sum()", "whole batch"),
    ("softmax", "powers = np.exp(x -", "x -= 1; powers = np.exp(x -", "changed x"),
    ("softmax", "x.max(", "x.min(", "largest score"),
    ("cross_entropy", " + 1e-7", "", "Add 1e-7"),
    ("SoftmaxWithLoss", " + 1e-7", "", "add 1e-7"),
    ("AdaGrad", " + 1e-7", "", "Add 1e-7"),
    ("Adam", " + 1e-7", "", "Add 1e-7"),
    ("BatchNorm", " + 1e-6", "", "Add 1e-6"),
    ("Affine", "sum(axis=0)", "sum(axis=0, keepdims=True)", r"not \(1, outputs\)"),
    ("relu", "return ", "", "`return`"),
    ("relu", "np.maximum", "np.maximun", "raised AttributeError"),
    ("parse_idx", '">u4"', '"<u4"', "raised"),
    ("cross_entropy", " / len(y)", "", r"^Hint: This is the sum.*y, of shape \(2, 3\)"),
    ("squared_error", " / len(y)", "", "Divide by the batch size"),
    ("numerical_gradient", "(2 * h)", "h", "2h"),
    ("gradient_descent", "x = x - ", "x -= ", "one array"),
    ("mini_batches", "np.random.permutation", "np.arange", "shuffle"),
    ("MulNode", "dout * self.y, dout * self.x", "dout * self.x, dout * self.y", "other input"),
    ("Affine", "dout.sum", "dout.mean", "do not average"),
    ("Affine", "self.dW = ", 'self.dW = getattr(self, "dW", 0) + ', "state left"),
    ("SoftmaxWithLoss", " / len(self.y)", "", "Divide by the batch size"),
    ("Momentum", "self.v.get(key, 0)", "0", "Keep the state"),
    ("Adam", "m_hat / (np.sqrt(v_hat)", "self.m[key] / (np.sqrt(self.v[key])", "bias correction"),
    ("he_weights", "2 / inputs", "1 / inputs", "Xavier"),
    ("BatchNorm", " - self.dbeta / N", "", "three terms"),
    ("Dropout", "> self.ratio", "< self.ratio", "should drop"),
    ("should_stop", ">= patience", "> patience", "one epoch late"),
    ("col2im", "+=", "=", r"Use `\+=`"),
    (
        "Convolution",
        "reshape(N, OH, OW, FN).transpose(0, 3, 1, 2)",
        "reshape(N, FN, OH, OW)",
        "Reshape",
    ),
    ("Residual", "dout + ", "", "shortcut"),
    ("Residual", "forward(x, train_flg)", "forward(x)", "pass train_flg on"),
    ("adversarial_example", "x + epsilon", "x - epsilon", "lower the loss"),
    ("relu", "np.maximum", "np.max", "use np.maximum"),
    ("relu", "np.maximum", "max", "one value at a time"),
    ("im2col", "[(0, 0), (0, 0), (pad, pad), (pad, pad)]", "pad", "pads the batch"),
    ("convolve", "[(0, 0), (0, 0), (pad, pad), (pad, pad)]", "(pad, pad)", "pads the batch"),
    ("col2im", "pad : pad + H, pad : pad + W", "pad:-pad, pad:-pad", "is empty"),
    ("crop", "H - border", "-border", "is empty"),
    ("flatten_images", "len(images), -1", "-1, 784", "not 28 by 28"),
    ("ink_per_image", "(1, 2)", "1", "should disappear"),
    ("average_digit", "[labels == digit]", "", "with a mask"),
    ("brighten", ".astype(int)", "", "overflowed"),
    ("scale_pixels", "/ 255", "/ 256", "not by 256"),
    ("slope", "f(x - h)) / (2 * h)", "f(x)) / h", "both ways"),
    ("branch", "dx_from_sum + ", "", "used twice"),
    ("slide_filter", "np.zeros((H - FH + 1", "np.zeros((H", "places down"),
    ("convolve", " + b[f]", "", "bias"),
    ("rectify", "[(x, ", "[(x.data, ", "very Variables"),
    ("unbroadcast", ", keepdims=True", "", "keepdims"),
    ("add", "unbroadcast(dout, b.data.shape)", "dout", "with unbroadcast"),
    ("topological_order", "seen.add(variable)", "pass", "once"),
    ("topological_order", "order.append(variable)", "order.insert(0, variable)", "after visiting"),
    ("backpropagate", "source.grad + ", "", "add each gradient"),
    ("backpropagate", "in order:", "in [v for v in order if v.grad is None]:", "not a second"),
    ("run_rnn", "x[:, t], h,", "x[:, t], 0 * h,", "step before"),
    ("run_rnn", "h = rnn_step", "h[:] = rnn_step", "not on tensors"),
    ("clip_gradients", " if norm > max_norm else 1", "", "stays as it is"),
    ("lstm_step", "i, f, g, o", "f, i, g, o", "The order is"),
    ("to_patches", ".swapaxes(2, 3)", "", "Exchange the axes"),
    ("attention_weights", " / np.sqrt(q.shape[-1])", "", "root of d"),
    ("self_attention", ".swapaxes(1, 2)", "", "not two"),
    ("layer_norm", " + 1e-5", "", "Add 1e-5"),
    ("transformer_block", "x = x + ", "x = ", "own input"),
]


@pytest.fixture
def seeded(monkeypatch):
    real = np.random.default_rng
    monkeypatch.setattr(np.random, "default_rng", lambda seed=None: real(seed or 0))
    np.random.seed(0)


@pytest.mark.parametrize(("task", "old", "new", "words"), SLIPS, ids=[slip[0] for slip in SLIPS])
def test_each_slip_gets_its_own_hint(seeded, task, old, new, words):
    status, message = judge(TASKS[task], solution(task, old, new))
    assert status is Status.FAILED and re.search(words, message, re.S), message
    with speaking("zh"):
        status, message = judge(TASKS[task], solution(task, old, new))
    assert status is Status.FAILED and re.search("[\u4e00-\u9fff]", message.splitlines()[0]), (
        message
    )


@pytest.mark.parametrize(
    ("task", "old", "new"),
    [
        ("Network", "reversed(self.layers)", "self.layers[::-1]"),
        (
            "Network",
            "self.layers, self.last_layer = layers,",
            "self.layers, self.last_layer = tuple(layers),",
        ),
        ("train_step", "last_layer.backward()", "last_layer.backward(1)"),
        ("numerical_gradient", "1e-4", "1e-3"),
        ("clip_gradients", "max_norm / norm", "max_norm / (norm + 1e-7)"),
        ("make_autoencoder", "128", "max(size // 4, 2 * code_size)"),
        ("Affine", "self.W, self.b = W, b", "self.W, self.b = W.copy(), b.copy()"),
    ],
)
def test_a_right_answer_near_a_slip_passes(task, old, new):
    for seed in range(3):
        status, message = judge(TASKS[task], solution(task, old, new), seed)
        assert status is Status.PASSED, message


def test_a_right_formula_is_not_failed_where_relu_bends():
    answer = solution("transformer_block")
    for seed in range(50):
        assert TASKS["transformer_block"].also(answer, np.random.default_rng(seed)) is None


def test_a_wrong_helper_is_named(seeded, capsys):
    wrong = solution("softmax", "axis=-1", "axis=0")
    in_a_notebook.check("predict", wrong.__globals__["predict"])
    assert "FAILED\nThis uses softmax, which fails" in capsys.readouterr().out


def test_a_gradient_to_every_tied_maximum_gets_its_hint(seeded):
    right = solution("Pooling", "self.arg_max = rows.argmax(axis=1)", TO_EVERY_TIE)
    col2im = solution("col2im")

    class Pooling(right):
        def backward(self, dout):
            drows = self.ties * dout.transpose(0, 2, 3, 1).reshape(-1, 1)
            return col2im(drows, self.x_shape, self.pool_h, self.pool_w, self.stride)

    assert "every tied maximum" in judge(TASKS["Pooling"], Pooling).message


each_task = pytest.mark.parametrize(
    "task", [t.name for name, tasks in TASKS_BY_CHAPTER.items() if name < "ch12" for t in tasks]
)
# Words of a hint, and the small changes to a solution of which it is true. It may meet no other.
TRUE_OF = {
    "The shape should be": "",
    "should disappear|Average over|wrong axis|db is dout summed": r"^axis=.* -> axis=\d$",
    "bias is missing": "-> w @ x$",
    "take one number": "-> w$",
    "whole denominator": r"-> 1 \* \(1 \+",
    "exponent is -x": "^-x -> x$",
    "exp overflowed": r"^x( - x)?\.max",
    "keepdims=True": "^keepdims=True ->",
    "Take the mean\\.|is a share": "np.mean -> np.sum",
    "Divide by the batch size": r"^(.*) / len\(.*\) -> \1$",
    "minus sign is missing|sign of b's": r"^-(.*) -> \1$",
    "Subtract each row's largest score first": "1e-07 ->|^x.max",
    "[Aa]dd 1e-[567]": r"1e-0[567] ->",
    "then multiplies by h": "-> 2 / h$",
    "uphill|move away": r"^x - (.*) -> x \+ \1$",
    "You lower the loss|does the subtracting": r"^(.*) \+ (.*) -> \1 - \2$",
    "x is used twice": "-> dx_from_sum$",
    "The gradient stops": "-> (x < 0|dout)$",
    "do not average": "dout.sum -> dout.mean",
    "output times dout": r"\* dout -> layer.forward\(x\)$",
    "It is NaN": r"-> self.step -= 1|\) - \(1 - self.beta2",
    "bias correction is missing": r"self.step\)? -> (1|self.[mv]\[key\])$",
    "Take its square root|and then the root": "np.sqrt -> np.abs",
    "use randn": "-> np.random.rand$",
    "all three terms": r"/ N -> dout( - self.dbeta / N)?$",
    "above the ratio": "< self.ratio$",
    "one epoch late": "> patience$",
    "one epoch early": r"-> len\(losses\)$",
    "A filter fits": "^[HW] - F[HW] ->",
    "each filter's bias": r"^(.*) \+ b\[f\] -> \1$",
    "only a share": r"self.size \*\* 2 -> (self.size|.*axis=3\))$",
    "Share it among": "-> epsilon$",
    "too many axes": "^grad.ndim >",
    "The cell is right": r"^sigmoid\(o\) \*",
    "root of d": r"np.sqrt|^-1 -> 1$",
    "with Wo, is missing": r"^(.*) @ Wo -> \1$",
}


@pytest.mark.slow
@each_task
def test_no_small_change_is_blamed_for_a_slip_that_it_is_not(task):
    for change, verdict in verdicts_on_changes(task):
        fair = [changes for words, changes in TRUE_OF.items() if re.search(words, verdict.hint)]
        assert not verdict.hint or any(re.search(c, change) for c in fair), (change, verdict.hint)


@pytest.mark.slow
@each_task
@pytest.mark.parametrize("error", [ValueError, TypeError, IndexError, AttributeError])
def test_an_unrelated_error_gets_no_hint(task, error):
    def answer(*arguments, **keywords):
        raise error("a typing mistake")

    verdict = judge(TASKS[task], answer, seed=0)
    assert (verdict.status, verdict.hint) == (Status.FAILED, "")


def noisy(result, rng):
    if isinstance(result, dict):
        return {name: noisy(value, rng) for name, value in result.items()}
    if isinstance(result, tuple):
        return tuple(noisy(value, rng) for value in result)
    return result + rng.normal(0, 3, np.shape(result))


@pytest.mark.slow
@each_task
def test_a_result_with_noise_in_it_gets_no_hint(task):
    for part in filter(lambda part: part and part.expected, [TASKS[task], TASKS[task].forward]):
        for seed in range(5):
            rng = np.random.default_rng(seed)

            def run(answer, part=part, rng=rng, **inputs):
                return noisy(part.expected(**inputs), rng)

            verdict = judge(replace(part, run=run, forward=None), print, seed)
            assert (verdict.status, verdict.hint) == (Status.FAILED, "")


@each_task
def test_a_missing_return_is_named(task):
    cells = [cell.source for notebook in SOLVED.values() for cell in notebook.cells]
    (source,) = [text for text in cells if re.match(rf"(def|class) {task}\b", text)]
    if "return " in source:
        assert "`return`" in judge(TASKS[task], solution(task, "return ", ""), seed=0).hint


@pytest.mark.parametrize(
    ("task", "old", "new"),
    [
        ("flatten_images", "images.reshape", "images.reshap"),
        ("flatten_images", "len(images)", "len(images, 0)"),
        ("gradient_descent", "return path", "return x, path"),
    ],
)
def test_a_slip_that_we_do_not_know_gets_no_hint(task, old, new):
    for seed in range(5):
        verdict = judge(TASKS[task], solution(task, old, new), seed)
        assert (verdict.status, verdict.hint) == (Status.FAILED, "")


@pytest.mark.slow
@pytest.mark.parametrize("task", ["convolve", "Convolution", "predict", "transformer_block"])
def test_a_failure_shows_few_numbers(task):
    assert max(len(v.message.splitlines()) for _, v in verdicts_on_changes(task)) <= 38


def test_hints_come_one_at_a_time(capsys, monkeypatch):
    monkeypatch.setitem(in_a_notebook._hints_asked_for, "Tanh", 0)
    hints = [str(text) for text in TASKS["Tanh"].hints]
    for count in (1, 2, 3, 3):
        in_a_notebook.hint("Tanh")
        said = capsys.readouterr().out
        assert [text for text in hints if text in said] == hints[:count]
        assert ("again" in said) == (count < 3)
    in_a_notebook.hint("relu")
    assert "has no hints" in capsys.readouterr().out


def test_a_check_finds_the_answer_or_says_what_to_run(capsys):
    namespace = {"check": in_a_notebook.check}
    exec('check("Tanh")', namespace)
    assert "Run the cell that defines it" in capsys.readouterr().out
    exec('check("Tanh")', namespace | {"Tanh": solution("Tanh", "1 -", "1 +")})
    assert 'run hint("Tanh")' in capsys.readouterr().out
    exec('check("Tanh")', namespace | {"Tanh": solution("Tanh")})
    assert capsys.readouterr().out == "Tanh: passed\n"


def test_a_namesake_of_another_chapters_task_is_not_blamed(capsys, monkeypatch):
    monkeypatch.setattr(in_a_notebook, "_latest", {})
    in_a_notebook.check("Network", solution("Network", "reversed", "list"))  # it has a `predict`
    names = {"__name__": "notebook"}
    exec("def relu(): return 0\ndef branch(x, y): return relu()", names)
    in_a_notebook.check("branch", names["branch"])
    said = capsys.readouterr().out
    assert said.count("FAILED") == 2 and "This uses" not in said


def test_the_imported_loop_is_no_answer():
    assert "Write your own" in judge(TASKS["train_epoch"], in_a_notebook.train_epoch).message


def test_a_verdict_has_a_mark_then_the_hint_and_a_students_text_stays_text():
    own = "<script>alert(1)</script><b>$x$ &amp;"
    tags, texts, parser = set(), [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(as_html(own, Mistake("numbers " + own, own).verdict))
    assert tags == {"div", "pre"}
    assert texts == [f"✗ {own}: FAILED", f"Hint: {own}", f"numbers {own}"]
