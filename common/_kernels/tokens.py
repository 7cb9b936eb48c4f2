"""Gradient rules for a transformer's layers. common.plain has their formulas.

NumPy is slow at sums and maxima along a short last axis. So sums here are products with ones, and
the softmax lies with its axis first.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays.types import Array, float_type
from common._kernels.rules import from_one_backward


def layer_norm(x: Array, gamma: Array, beta: Array) -> tuple[Any, ...]:
    rows = x.reshape(-1, x.shape[-1]).astype(float_type(x, gamma), copy=False)
    shares = np.full(rows.shape[1], 1 / rows.shape[1], rows.dtype)  # a product with them is a mean
    normalised = rows - (rows @ shares)[:, None]
    scale = 1 / np.sqrt(np.einsum("nd,nd->n", normalised, normalised) * shares[0] + 1e-5)[:, None]
    normalised *= scale
    out = normalised * gamma
    out += beta

    def back_to_x(dout: Array) -> Array:
        dx = dout.reshape(rows.shape) * gamma
        through_the_variance = np.einsum("nd,nd->n", dx, normalised) * shares[0]
        dx -= (dx @ shares)[:, None]  # through the mean
        dx -= normalised * through_the_variance[:, None]
        dx *= scale
        return dx.reshape(x.shape)

    def back_to_gamma(dout: Array) -> Array:
        return np.einsum("nd,nd->d", dout.reshape(rows.shape), normalised)

    return out.reshape(x.shape), back_to_x, back_to_gamma, lambda dout: dout


def attention_weights(q: Array, k: Array, causal: bool) -> tuple[Any, ...]:
    """softmax(q @ k.T) for q and k of shape (N, heads, T, width), giving (N, heads, T, T)."""
    N, heads, T, _ = q.shape
    weights = np.empty((T, N, heads, T), float_type(q, k))  # the key's place first
    np.matmul(k, _turned(q), out=weights.transpose(1, 2, 0, 3))
    by_key = weights.reshape(T, N * heads * T)
    if causal:
        for key in range(1, T):
            weights[key, :, :, :key] = -np.inf
    by_key -= by_key.max(axis=0)
    np.exp(by_key, out=by_key)
    by_key /= by_key.sum(axis=0)

    def backward(dout: Array, _: bool) -> tuple[Array, Array]:
        douts = dout.transpose(3, 0, 1, 2).reshape(by_key.shape)
        dscores = douts - np.einsum("kn,kn->n", douts, by_key)
        dscores *= by_key
        dscores = dscores.reshape(weights.shape).transpose(1, 2, 3, 0)
        dq = np.matmul(dscores, k, out=np.empty_like(q, weights.dtype))
        return dq, np.matmul(dscores.swapaxes(2, 3), q, out=np.empty_like(k, weights.dtype))

    return weights.transpose(1, 2, 3, 0), *from_one_backward(backward, count=2)


def weighted_values(weights: Array, v: Array) -> tuple[Any, ...]:
    """weights @ v. Each result lies in memory as its operand does, so joining heads is no copy."""
    dtype = float_type(weights, v)

    def back_to_weights(dout: Array) -> Array:
        dweights = np.empty_like(weights, dtype)
        np.matmul(v, _turned(dout), out=dweights.swapaxes(2, 3))
        return dweights

    return (
        np.matmul(weights, v, out=np.empty_like(v, dtype)),
        back_to_weights,
        lambda dout: np.matmul(weights.swapaxes(2, 3), dout, out=np.empty_like(v, dtype)),
    )


def _turned(x: Array) -> Array:
    """BLAS is several times slower at small products whose second matrix is a transposed view."""
    return np.ascontiguousarray(x.swapaxes(2, 3))
