import math

import numpy as np
import pytest

from common import optimizer as O
from common.schedules import WarmupCosine, WarmupLinear

GRADIENTS = [0.5, -2.0, 0.0, 1e-3, 4.0]


def by_formula(name, p, lr=0.1):
    v = h = m = 0.0
    for step, g in enumerate(GRADIENTS, 1):
        if name == "SGD":
            p -= lr * g
        elif name == "Momentum":
            v = 0.9 * v - lr * g
            p += v
        elif name == "Nesterov":
            p += 0.81 * v - 1.9 * lr * g
            v = 0.9 * v - lr * g
        elif name == "Adam":
            m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
            p -= lr * math.sqrt(1 - 0.999**step) / (1 - 0.9**step) * m / (math.sqrt(v) + 1e-7)
        else:
            h = h + g * g if name == "AdaGrad" else 0.99 * h + 0.01 * g * g
            p -= lr * g / (math.sqrt(h) + 1e-7)
    return p


@pytest.mark.parametrize("name", ["SGD", "Momentum", "Nesterov", "AdaGrad", "RMSprop", "Adam"])
def test_against_the_formula(name):
    optimizer = getattr(O, name)(lr=np.float64(0.1))
    states = [key for key in "vhm" if hasattr(optimizer, key)]
    assert all(getattr(optimizer, key) is None for key in states)
    double, single = np.full((2, 2), 3.0), np.full(2, 3.0, np.float32)
    params = {"float": 3.0, "int": 3, "double": double, "single": single}
    for g in GRADIENTS:
        optimizer.update(
            params, {"float": g, "int": g, "double": double * 0 + g, "single": single * 0 + g}
        )
    want = by_formula(name, 3.0)
    assert [params["float"], params["int"], *double.flat] == pytest.approx([want] * 6, rel=1e-12)
    assert params["single"] is single and single == pytest.approx([want] * 2, rel=1e-5)
    assert all(getattr(optimizer, key)["single"].dtype == np.float32 for key in states)


def test_one_sgd_serves_several_networks():
    optimizer, first, second = O.SGD(1), {"a": 1.0}, {"b": np.ones(2)}
    optimizer.update(first, {"a": 1.0})
    optimizer.update(second, {"b": np.ones(2)})
    assert first["a"] == 0 and not second["b"].any()


def test_adam_leaves_no_subnormal_average():
    optimizer, params = O.Adam(), {"W": np.ones(1, np.float32)}
    for step in range(1100):
        optimizer.update(params, {"W": np.float32([step == 0])})
    assert optimizer.iter == 1100 and optimizer.m["W"] == 0


def test_schedules():
    done = [0, 0.1, 0.2, 0.4, 1, 1.5]
    assert list(map(WarmupLinear(2, 0.2), done)) == pytest.approx([0, 1, 2, 1.5, 0, 0])
    assert list(map(WarmupCosine(2, 0.2), done)) == pytest.approx([0, 1, 2, 1 + 0.5**0.5, 0, 0])
    assert WarmupLinear(2, warmup=0)(0) == 2
    with pytest.raises(ValueError, match="share"):
        WarmupLinear(1, warmup=100)


def by_svd(matrix, steps=5):
    U, s, Vt = np.linalg.svd(matrix, full_matrices=False)
    s = s / np.sqrt(np.sum(s**2))
    for _ in range(steps):
        s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    return U * s @ Vt


@pytest.mark.parametrize("shape", [(5, 12), (30, 7), (300, 400)])
def test_orthogonalise_against_svd(shape):
    matrix = np.random.default_rng(0).normal(size=shape)
    U, _, Vt = np.linalg.svd(matrix, full_matrices=False)
    assert np.allclose(O.orthogonalise(matrix), by_svd(matrix))
    assert np.linalg.norm(O.orthogonalise(matrix) - U @ Vt, ord=2) < 0.35
    assert not O.orthogonalise(0 * matrix).any()


def test_muon_against_svd_and_adam():
    rng, shapes = np.random.default_rng(0), {"W1": (4, 2, 3, 3), "b1": (4,), "W2": (9, 5)}
    params = {key: rng.normal(size=shape) for key, shape in shapes.items()}
    W1, others = params["W1"].copy(), {key: params[key].copy() for key in ("b1", "W2")}
    muon, adam, v = O.Muon(0.1, 0.9, weight_decay=0.5), O.Adam(0.01), 0
    for _ in range(3):
        grads = {key: rng.normal(size=shape) for key, shape in shapes.items()}
        muon.update(params, grads)
        adam.update(others, grads)
        v = 0.9 * v + grads["W1"]
        W1 = 0.95 * W1 - 0.1 * by_svd((grads["W1"] + 0.9 * v).reshape(4, 18)).reshape(W1.shape)
    assert all(np.allclose(params[key], want) for key, want in {"W1": W1, **others}.items())
