"""Optimizers: `update(params, grads)` takes two dicts, and changes the parameters in place."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import MappingProxyType, SimpleNamespace
from typing import Any

import numpy as np

from common import _kernels as fast
from common._arrays.types import Array, as_float
from common._layers.gradients import under_the_keys_of
from common._layers.params import in_layer_order
from common._training.groups import Members, part_of
from common._training.owners import hand_over, replaced_keys

_Values = dict[str, Any]  # arrays, or plain floats
_Gradients = Mapping[str, Any]


def _kept(state: dict[str, Array] | None, params: _Values, new: set[str]) -> dict[str, Array]:
    """What an optimizer keeps for each parameter between steps. A new one's starts as zeros."""
    state = {} if state is None else state
    for key in params:
        if key in new or key not in state:
            state[key] = np.zeros_like(as_float(params[key]))
    return state


class SGD:
    """Steps against the gradient."""

    def __init__(self, lr: float = 0.01) -> None:
        self.lr = lr

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        for key in params:
            params[key] -= float(self.lr) * grads[key]


class Momentum:
    """Rolls like a ball: the gradient changes the velocity `v`."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self.lr, self.momentum = lr, momentum
        self.v: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        self.v = _kept(self.v, params, replaced_keys(self, params))
        for key in params:
            self.v[key] *= self.momentum
            self.v[key] -= float(self.lr) * grads[key]
            params[key] += self.v[key]


class Nesterov:
    """Momentum with the gradient taken where the velocity is about to lead."""

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        self.lr, self.momentum = lr, momentum
        self.v: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        self.v = _kept(self.v, params, replaced_keys(self, params))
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

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        self.h = _kept(self.h, params, replaced_keys(self, params))
        for key in params:
            self.h[key] += grads[key] ** 2
            params[key] -= float(self.lr) * grads[key] / (np.sqrt(self.h[key]) + 1e-7)


class RMSprop:
    """AdaGrad that forgets: `h` is a moving average of the squared gradient."""

    def __init__(self, lr: float = 0.01, decay_rate: float = 0.99) -> None:
        self.lr, self.decay_rate = lr, decay_rate
        self.h: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        self.h = _kept(self.h, params, replaced_keys(self, params))
        for key in params:
            self.h[key] *= self.decay_rate
            self.h[key] += (1 - float(self.decay_rate)) * grads[key] ** 2
            params[key] -= float(self.lr) * grads[key] / (np.sqrt(self.h[key]) + 1e-7)


class Adam:
    """Steps by m / sqrt(v), the moving averages of the gradient and of its square.

    As in the book, 1e-7 is added to sqrt(v) before that is corrected for its start at zero. torch
    adds 1e-8 after. So for gradients below about 1e-5, these steps are smaller than torch's.
    """

    missed: Mapping[str, int] = MappingProxyType({})  # steps that each parameter sat out, frozen

    def __init__(self, lr: float = 0.001, beta1: float = 0.9, beta2: float = 0.999) -> None:
        self.lr, self.beta1, self.beta2 = lr, beta1, beta2
        self.iter = 0
        self.m: dict[str, Array] | None = None
        self.v: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        new = replaced_keys(self, params)
        if new or self.m is None or self.v is None or self.m.keys() != set(params):
            self.missed = _missed_steps(self.missed, self.m or {}, params, new, self.iter)
            self.m, self.v = _kept(self.m, params, new), _kept(self.v, params, new)
        self.iter += 1
        beta1, beta2 = float(self.beta1), float(self.beta2)
        for key in params:
            m, v, steps = self.m[key], self.v[key], self.iter - self.missed.get(key, 0)
            m += (grads[key] - m) * (1 - beta1)
            v += (grads[key] ** 2 - v) * (1 - beta2)
            # The averages start at zero, so early ones are too small. This makes up for it.
            step_size = float(self.lr) * math.sqrt(1 - beta2**steps) / (1 - beta1**steps)
            params[key] -= m / (np.sqrt(v) + 1e-7) * step_size
        _drop_tiny_values(self.m, self.iter)


class AdamW(Adam):
    """Adam that also shrinks every parameter by lr * weight_decay of itself at each step.

    A decay that is added to the loss would be divided by sqrt(v) with the rest of the gradient.
    This one is not. From Loshchilov and Hutter, 2019.

    Epsilon is `Adam`'s: 1e-7, added to sqrt(v) before its correction. For gradients below about
    1e-5, the steps are smaller than those of torch's AdamW, which adds 1e-8 after.
    """

    def __init__(
        self,
        lr: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(lr, beta1, beta2)
        self.weight_decay = weight_decay

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        replaced_keys(self, params, only_check=True)  # before anything changes
        for key in params:
            params[key] *= 1 - float(self.lr) * float(self.weight_decay)
        super().update(params, grads)


class Muon:
    """Momentum that moves a weight matrix equally far in all of its directions.

    A matrix's gradient is mostly a few strong directions, and the weak ones learn slowly. Adam
    evens out the steps of single weights, and Muon evens out those directions: see `orthogonalise`.
    The rest (biases, gammas and the last weight matrix) goes to Adam, at `adam_ratio` times the
    rate. `weight_decay` shrinks the matrices.

    From Keller Jordan and others, 2024. Unlike theirs, our momentum is 0.8 and not 0.95 by default,
    and we leave out the factor sqrt(max(1, outputs / inputs)) on each step.
    """

    def __init__(
        self,
        lr: float = 0.02,
        momentum: float = 0.8,
        *,
        weight_decay: float = 0,
        adam_ratio: float = 0.1,
        steps: int = 5,
    ) -> None:
        self.lr, self.momentum, self.weight_decay = lr, momentum, weight_decay
        self.adam_ratio, self.steps = adam_ratio, steps
        self.adam = Adam()
        self.v: dict[str, Array] | None = None

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        lr, momentum = float(self.lr), float(self.momentum)
        matrices = [key for key, value in in_layer_order(params).items() if np.ndim(value) > 1]
        hidden = [key for key in params if key in (matrices[:-1] or matrices)]
        new = replaced_keys(self, params)
        self.v = _kept(self.v, {key: params[key] for key in hidden}, new)
        for key in hidden:
            self.v[key] = momentum * self.v[key] + grads[key]
            direction = grads[key] + momentum * self.v[key]  # looking ahead, as Nesterov does
            matrix = direction.reshape(len(direction), -1)  # a convolution has a filter in each row
            params[key] *= 1 - lr * float(self.weight_decay)
            params[key] -= lr * orthogonalise(matrix, self.steps).reshape(direction.shape)

        others = {key: params[key] for key in params if key not in hidden}
        self.adam.lr = self.adam_ratio * lr
        hand_over(self.adam, others, new)
        self.adam.update(others, grads)
        params.update(others)
        _drop_tiny_values(self.v, self.adam.iter)


class Groups:
    """Gives groups of weights optimizers of their own, and so their own rate and decay.

    Example::

        from common.build import affine
        from common.optimizer import AdamW, Groups

        trunk = affine(784, 64)
        optimizer = Groups(AdamW(0.01), (trunk, AdamW(0.001)), ("*.b", AdamW(weight_decay=0)))

    Args:
        rest: The optimizer of the weights that are in no group.
        groups: Pairs of members and an optimizer. Members are a layer, a pattern for names such as
            `"*.gamma"`, or a list of those. A weight belongs to the first group that has it.
    """

    def __init__(self, rest: Any, *groups: tuple[Any, Any]) -> None:
        self.members = Members(rest, groups)
        self.optimizers = SimpleNamespace(
            **{f"group{n}": one for n, (_, one) in enumerate(groups)}, rest=rest
        )
        self.ratios = self._ratios_now()

    @property
    def lr(self) -> float:
        """The rate of `rest`. When a schedule changes it, the others follow in proportion."""
        return self.optimizers.rest.lr

    @lr.setter
    def lr(self, rate: float) -> None:
        self.ratios = self._ratios_now() if self.lr else self.ratios
        for optimizer, ratio in zip(vars(self.optimizers).values(), self.ratios):
            optimizer.lr = rate * ratio

    def _ratios_now(self) -> list[float]:
        return [optimizer.lr / self.lr for optimizer in vars(self.optimizers).values()]

    def update(self, params: _Values, grads: _Gradients) -> None:
        grads = under_the_keys_of(params, grads)
        for optimizer, keys in zip(vars(self.optimizers).values(), self.members(params)):
            part = part_of(params, keys)
            optimizer.update(part, {key: grads[key] for key in keys})
            params.update(part)


def orthogonalise(matrix: Array, steps: int = 5) -> Array:
    """The matrix with the same directions, but with each one's strength brought near to 1.

    Any matrix is U diag(s) V.T, where U and V hold its directions and s their strengths. Each
    Newton-Schulz step keeps U and V, and turns s into 3.4445 s - 4.775 s^3 + 2.0315 s^5. That makes
    a small s about three times as large, and keeps a large one between 0.7 and 1.2.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T, steps).T  # so that X @ X.T is the smaller square
    X = matrix / (math.sqrt(np.sum(matrix**2)) + 1e-12)  # now no s is above 1
    for _ in range(steps):
        A = fast.matmul(X, X.T)
        X = 3.4445 * X + fast.matmul(-4.775 * A + 2.0315 * fast.matmul(A, A), X)
    return X


def clip_grads(grads: _Values, max_norm: float) -> float:
    """Shorten the gradients in the dict, taken as one long vector, to a length of `max_norm`.

    A shorter one is left alone, and the direction never changes. Returns the length before.
    """
    if not max_norm > 0:
        raise ValueError(f"Expected a max_norm above 0, such as 1.0, but got {max_norm}.")
    norm = math.sqrt(sum(np.sum(np.square(grad, dtype=float)) for grad in grads.values()))
    if norm > max_norm:
        for key in grads:
            grads[key] = grads[key] * (float(max_norm) / norm)
    return norm


def _missed_steps(
    missed: Mapping[str, int], known: _Values, params: _Values, new: set[str], steps: int
) -> dict[str, int]:
    """A parameter that is absent misses this step, and a new one has missed them all."""
    absent = {key: missed.get(key, 0) + 1 for key in known.keys() - set(params)}
    late = {key: steps for key in params if steps and (key in new or key not in known)}
    return {**missed, **absent, **late}


def _drop_tiny_values(averages: dict[str, Array], step: int) -> None:
    """A dead unit's average decays to numbers so near 0 that processors are slow with them."""
    if step % 64 == 0:
        for average in averages.values():
            average *= np.abs(average) > 1e-30
