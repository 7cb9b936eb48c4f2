"""What `gradient` costs beyond its arithmetic: python -m benchmarks.overhead"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.measure import median_seconds, report
from common.autograd import AutoLayer
from common.functions import relu
from common.multi_layer_net import MultiLayerNet
from common.network import Sequential
from mnist import load_mnist

STEPS = 20  # in each timing


class Formula(AutoLayer):
    param_names = ("W1", "b1", "W2", "b2", "W3", "b3")

    def __init__(self, params: dict[str, Any]) -> None:
        self.W1, self.b1, self.W2, self.b2, self.W3, self.b3 = params.values()

    def formula(self, x: Any) -> Any:
        return relu(relu(x @ self.W1 + self.b1) @ self.W2 + self.b2) @ self.W3 + self.b3


def bare_gradient(params: dict[str, Any], x: Any, t: Any) -> tuple[Any, list[Any]]:
    W1, b1, W2, b2, W3, b3 = params.values()
    h1 = np.maximum(x @ W1 + b1, 0)
    h2 = np.maximum(h1 @ W2 + b2, 0)
    scores = h2 @ W3 + b3
    y = np.exp(scores - scores.max(axis=1, keepdims=True))
    y /= y.sum(axis=1, keepdims=True)
    loss = -np.log(y[np.arange(len(t)), t] + 1e-7).mean()
    y[np.arange(len(t)), t] -= 1
    d3 = y / len(t)
    d2 = (d3 @ W3.T) * (h2 > 0)
    d1 = (d2 @ W2.T) * (h1 > 0)
    return loss, [x.T @ d1, d1.sum(axis=0), h1.T @ d2, d2.sum(axis=0), h2.T @ d3, d3.sum(axis=0)]


def main() -> None:
    (x, t), _ = load_mnist(cache=False)
    batches = list(zip(np.split(x[: 100 * STEPS], STEPS), np.split(t[: 100 * STEPS], STEPS)))
    layers = MultiLayerNet(784, [100, 100], 10, dtype=np.float32)
    params = dict(layers.params)
    formula = Sequential([Formula(params)])
    for network in (layers, formula):
        pairs = zip(network.gradient(*batches[0]).values(), bare_gradient(params, *batches[0])[1])
        assert all(np.allclose(ours, bare, atol=1e-5) for ours, bare in pairs)

    def steps(gradient: Callable[..., object]) -> Callable[[], None]:
        def run() -> None:
            for batch in batches:
                gradient(*batch)

        return run

    jobs = map(steps, [layers.gradient, formula.gradient, lambda x, t: bare_gradient(params, x, t)])
    by_hand, by_tape, bare = (time / STEPS for time in median_seconds(*jobs, rounds=100))
    report("784-100-100-10, against bare NumPy", by_hand, bare, "ms", at_most=1.3)
    report("The same as one formula", by_tape, bare, "ms", at_most=2)


if __name__ == "__main__":
    main()
