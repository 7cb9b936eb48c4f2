"""Optimizers: `update(params, grads)` takes two dicts, and changes the parameters in place."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from common._arrays import Array, as_float, bands

_Values = dict[str, Any]  # arrays, or plain floats


def _zeros_like(params: _Values) -> dict[str, Array]:
    return {key: np.zeros_like(as_float(value)) for key, value in params.items()}


class SGD:
    """Steps against the gradient."""

    def __init__(self, lr: float = 0.01) -> None:
        self.lr = lr

    def update(self, params: _Values, grads: _Values) -> None:
        for key in params:
            params[key] -= float(self.lr) * grads[key]


class Momentum:
    """Rolls like a ball: the gradient changes the velocity `v`."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self.lr, self.momentum = lr, momentum
        self.v: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Values) -> None:
        self.v = self.v or _zeros_like(params)
        for key in params:
            self.v[key] *= self.momentum
            self.v[key] -= float(self.lr) * grads[key]
            params[key] += self.v[key]


class Nesterov:
    """Momentum with the gradient taken where the velocity is about to lead."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self.lr, self.momentum = lr, momentum
        self.v: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Values) -> None:
        self.v = self.v or _zeros_like(params)
        lr, momentum = float(self.lr), float(self.momentum)
        for key in params:
            params[key] += momentum**2 * self.v[key] - (1 + momentum) * lr * grads[key]
            self.v[key] *= momentum
            self.v[key] -= lr * grads[key]


class AdaGrad:
    """Takes smaller steps where the sum of squared gradients, `h`, has grown."""

    def __init__(self, lr: float = 0.01) -> None:
        self.lr = lr
        self.h: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Values) -> None:
        self.h = self.h or _zeros_like(params)
        for key in params:
            self.h[key] += grads[key] ** 2
            params[key] -= float(self.lr) * grads[key] / (np.sqrt(self.h[key]) + 1e-7)


class RMSprop:
    """AdaGrad that forgets: `h` is a moving average of the squared gradient."""

    def __init__(self, lr: float = 0.01, decay_rate: float = 0.99) -> None:
        self.lr, self.decay_rate = lr, decay_rate
        self.h: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Values) -> None:
        self.h = self.h or _zeros_like(params)
        for key in params:
            self.h[key] *= self.decay_rate
            self.h[key] += (1 - float(self.decay_rate)) * grads[key] ** 2
            params[key] -= float(self.lr) * grads[key] / (np.sqrt(self.h[key]) + 1e-7)


class Adam:
    """Steps by m / sqrt(v), the moving averages of the gradient and of its square."""

    def __init__(self, lr: float = 0.001, beta1: float = 0.9, beta2: float = 0.999) -> None:
        self.lr, self.beta1, self.beta2 = lr, beta1, beta2
        self.iter = 0
        self.m: dict[str, Array] | None = None
        self.v: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Values) -> None:
        self.m, self.v = self.m or _zeros_like(params), self.v or _zeros_like(params)
        self.iter += 1
        beta1, beta2 = float(self.beta1), float(self.beta2)
        # The averages start at zero, so early ones are too small. This makes up for it.
        step_size = float(self.lr) * math.sqrt(1 - beta2**self.iter) / (1 - beta1**self.iter)
        for key in params:
            grad, m, v = grads[key], self.m[key], self.v[key]
            if m.ndim < 2 or np.shape(grad) != m.shape:
                params[key] -= self._step(grad, m, v, step_size)
            else:  # the same, but faster on a large matrix
                for rows in bands(m):
                    params[key][rows] -= self._step(grad[rows], m[rows], v[rows], step_size)

    def _step(self, grad: Array, m: Array, v: Array, step_size: float) -> Array:
        """Update m and v in place, and return what to take from the parameter."""
        work = np.empty_like(m)  # one array for every intermediate result

        np.subtract(grad, m, out=work)  # m += (1 - beta1) * (grad - m)
        work *= 1 - float(self.beta1)
        m += work
        if self.iter % 64 == 0:  # a dead unit's m decays to subnormal numbers, which are slow
            m *= np.abs(m) > 1e-30

        np.square(grad, out=work)  # v += (1 - beta2) * (grad ** 2 - v)
        work -= v
        work *= 1 - float(self.beta2)
        v += work

        np.sqrt(v, out=work)  # step_size * m / (sqrt(v) + 1e-7)
        work += 1e-7
        np.divide(m, work, out=work)
        work *= step_size
        return work
