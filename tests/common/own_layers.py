"""Layers as a reader would write them."""

import numpy as np

from common.layers import Affine


def affine(rng, inputs, outputs):
    return Affine(rng.normal(size=(inputs, outputs)) / inputs**0.5, rng.normal(size=outputs) / 3)


class UndeclaredPReLU:
    def __init__(self, size):
        self.alpha = np.full(size, 0.25)

    def forward(self, x):
        self.x = x
        return np.where(x > 0, x, self.alpha * x)

    def backward(self, dout):
        self.dalpha = np.sum(dout * np.minimum(self.x, 0), axis=0)
        return dout * np.where(self.x > 0, 1, self.alpha)


class PReLU(UndeclaredPReLU):
    param_names = ("alpha",)


class UndeclaredResidual:
    def __init__(self, body):
        self.body = body

    def forward(self, x, train_flg=True):
        return x + self.body.forward(x, train_flg)

    def backward(self, dout):
        return dout + self.body.backward(dout)


class Residual(UndeclaredResidual):
    layer_names = ("body",)


class Centre:
    """Subtracts the running mean of the earlier batches, and counts them."""

    state_names = ("mean", "count")

    def __init__(self, size):
        self.mean, self.count = np.zeros(size), 0

    def forward(self, x, train_flg=True):
        out = x - self.mean
        if train_flg:
            self.mean, self.count = 0.9 * self.mean + 0.1 * x.mean(axis=0), self.count + 1
        return out

    def backward(self, dout):
        return dout
