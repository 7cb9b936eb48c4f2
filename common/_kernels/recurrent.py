"""An LSTM and a GRU over all their steps, each as one gradient rule.

The batch is the last axis, so that each gate is one unbroken block. In the LSTM, a step's input,
old state and a row of ones lie on top of one another, so that one product gives all four gates.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from common._arrays.types import Array, float_type
from common._kernels.parallel import our_threads_only
from common._kernels.rules import from_one_backward


def lstm(x: Array, Wx: Array, Wh: Array, b: Array, last_only: bool) -> tuple[Any, ...]:
    """x is (N, T, D). The result is every state, (N, T, H), or the last one."""
    (N, T, D), H, dtype = x.shape, len(Wh), float_type(x, Wx)
    order = np.arange(4 * H).reshape(4, H)[[0, 1, 3, 2]].ravel()  # i, f and o, and then g
    W = np.concatenate([Wx, Wh, b[None]], dtype=dtype)[:, order]  # (D + H + 1, 4H)
    # sigmoid(a) = (tanh(a / 2) + 1) / 2, so one tanh serves all four gates.
    halved = W.T * np.repeat([0.5, 1], [3 * H, H])[:, None].astype(dtype)

    inputs = np.empty((T + 1, D + H + 1, N), dtype)
    inputs[:T, :D], inputs[0, D:], inputs[:, -1] = x.transpose(1, 2, 0), 0, 1
    states, gates = inputs[1:, D:-1], np.empty((T, 4, H, N), dtype)
    cells, squashed = np.zeros((T + 1, H, N), dtype), np.empty((T, H, N), dtype)
    with our_threads_only():
        for t, step in enumerate(gates):
            np.matmul(halved, inputs[t], out=step.reshape(4 * H, N))
            np.tanh(step, out=step)
            step[:3] += 1
            step[:3] *= 0.5
            i, f, o, g = step
            np.add(f * cells[t], i * g, out=cells[t + 1])
            np.multiply(o, np.tanh(cells[t + 1], out=squashed[t]), out=states[t])

    def backward(dout: Array, needs_dx: bool) -> tuple[Any, ...]:
        douts = np.ascontiguousarray(np.moveaxis(dout, 0, -1), dtype)  # (T, H, N), or (H, N)
        dh, dc = douts if last_only else np.zeros((H, N), dtype), np.zeros((H, N), dtype)
        dW, dx, dstep = np.zeros_like(W), np.empty((T, D, N), dtype), np.empty((4, H, N), dtype)
        dsums = dstep.reshape(4 * H, N)  # of the gates, before they were squashed
        with our_threads_only():
            for t in reversed(range(T)):
                i, f, o, g = gates[t]
                dh = dh if last_only else dh + douts[t]
                dc += dh * (o - states[t] * squashed[t])  # o (1 - tanh(c)^2)
                np.multiply(dc, g, out=dstep[0])
                np.multiply(dc, cells[t], out=dstep[1])
                np.multiply(dh, squashed[t], out=dstep[2])
                np.multiply(dc * i, 1 - g * g, out=dstep[3])
                dstep[:3] *= gates[t, :3] - gates[t, :3] * gates[t, :3]  # the sigmoid's slope
                dc *= f
                dW += inputs[t] @ dsums.T
                dh = W[D:-1] @ dsums
                if needs_dx:
                    np.matmul(W[:D], dsums, out=dx[t])
        dW = dW[:, np.argsort(order)]
        return dx.transpose(2, 0, 1), dW[:D], dW[D:-1], dW[-1]

    out = np.moveaxis(states[-1] if last_only else states, -1, 0)
    return np.ascontiguousarray(out), *from_one_backward(backward, count=4)


def gru(x: Array, h: Array, Wx: Array, Wh: Array, b: Array, bh: Array) -> tuple[Any, ...]:
    """x is (N, T, D), and h the first state. The result is every state, (N, T, H)."""
    (N, T, _), H, dtype = x.shape, len(Wh), float_type(x, Wx)
    inputs = np.ascontiguousarray(x.transpose(1, 2, 0), dtype)  # (T, D, N)
    states, recalled = np.empty((T + 1, H, N), dtype), np.empty((T, H, N), dtype)
    states[0], turned = h.T, np.ascontiguousarray(Wh.T)
    with our_threads_only():
        gates = (Wx.T @ inputs + b[:, None]).reshape(T, 3, H, N)
        for t, step in enumerate(gates):
            from_state = (turned @ states[t]).reshape(3, H, N)
            step[:2] = np.tanh((step[:2] + from_state[:2]) * 0.5) * 0.5 + 0.5  # the sigmoid
            reset, keep, new = step
            np.add(from_state[2], bh[:, None], out=recalled[t])
            np.tanh(new + reset * recalled[t], out=new)
            np.add(new, keep * (states[t] - new), out=states[t + 1])

    def backward(dout: Array, needs_dx: bool) -> tuple[Any, ...]:
        douts, dh = np.ascontiguousarray(dout.transpose(1, 2, 0), dtype), np.zeros((H, N), dtype)
        dWx, dWh, dx = np.zeros_like(Wx, dtype), np.zeros_like(Wh, dtype), np.empty_like(inputs)
        dstep, dbiases = np.empty((3, H, N), dtype), np.zeros((4, H, N), dtype)
        dsums = dstep.reshape(3 * H, N)  # of the gates, before they were squashed
        with our_threads_only():
            for t in reversed(range(T)):
                reset, keep, new = gates[t]
                dh += douts[t]
                np.multiply(dh * (1 - keep), 1 - new * new, out=dstep[2])
                np.multiply(dstep[2], recalled[t], out=dstep[0])
                np.multiply(dh, states[t] - new, out=dstep[1])
                dstep[:2] *= gates[t, :2] - gates[t, :2] * gates[t, :2]  # the sigmoid's slope
                dWx += inputs[t] @ dsums.T
                dbiases[:3] += dstep
                if needs_dx:
                    np.matmul(Wx, dsums, out=dx[t])
                dstep[2] *= reset  # from here on, of the products with the old state
                dWh += states[t] @ dsums.T
                dbiases[3] += dstep[2]
                dh = dh * keep + Wh @ dsums
        db = dbiases.sum(axis=-1)
        return dx.transpose(2, 0, 1), dh.T, dWx, dWh, db[:3].ravel(), db[3]

    return states[1:].transpose(2, 0, 1), *from_one_backward(backward, count=6)
