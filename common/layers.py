"""Layers: each has `forward`, and a `backward` that turns dL/d(output) into dL/d(input).

`param_names` lists what a layer learns. `backward` leaves the gradient of W in dW, and so on.
`pass_names` lists what a pass leaves behind. Those are None at first, and in a copy of the layer.
`replay` is for second derivatives under `grad`, and plays no part in backpropagation by hand.
A layer keeps the very arrays that it was given, never changes its input, and returns new arrays.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from common import _kernels as fast
from common._arrays import require
from common._arrays.accuracy import NoAccuracy, top_score_accuracy
from common._arrays.channels import gammas_back, gammas_last, running_variance
from common._arrays.randomness import Seed, draws, own_generator
from common._arrays.targets import class_probabilities, places_of_labels, targets_like
from common._arrays.types import Array, as_float
from common._base import Layer, Loss
from common._layers.modes import has_frozen_state
from common._layers.passes import starts_the_way_back
from common._tape import replays
from common.functions import *  # noqa: F403 (the book's programs get these from here)
from common.functions import cross_entropy_error, sigmoid, softmax, sum_squared_error
from common.util import col2im as col2im
from common.util import conv_output_size
from common.util import im2col as im2col


class Relu(Layer):
    """max(x, 0). The gradient passes only where x was positive."""

    pass_names = ("mask",)
    replay = replays.relu

    def forward(self, x: Array) -> Array:
        self.mask = np.asarray(x) <= 0
        return np.maximum(x, 0)

    def backward(self, dout: Array) -> Array:
        return dout * ~self.mask


class LeakyRelu(Layer):
    """x where it is positive, and slope * x elsewhere. So some gradient always passes."""

    pass_names = ("mask",)
    replay = replays.leaky_relu

    def __init__(self, slope: float = 0.01) -> None:
        self.slope = float(slope)

    def forward(self, x: Array) -> Array:
        self.mask = x <= 0
        return np.maximum(x, 0) + self.slope * np.minimum(x, 0)

    def backward(self, dout: Array) -> Array:
        return dout * ~self.mask + self.slope * dout * self.mask


class Sigmoid(Layer):
    """y = 1 / (1 + exp(-x)), whose slope is y (1 - y)."""

    pass_names = ("out",)
    replay = replays.forward_again

    def forward(self, x: Array) -> Array:
        self.out = sigmoid(x)
        return self.out.copy()  # so that the caller may change it

    def backward(self, dout: Array) -> Array:
        return dout * (1 - self.out) * self.out


class Tanh(Layer):
    """y = tanh(x), from -1 to 1, whose slope is 1 - y^2."""

    pass_names = ("out",)
    replay = replays.forward_again

    def forward(self, x: Array) -> Array:
        self.out = np.tanh(as_float(x))
        return self.out.copy()

    def backward(self, dout: Array) -> Array:
        return dout * (1 - self.out**2)


class Reshape(Layer):
    """Gives each sample another shape: Reshape(1, 28, 28) turns (N, 784) into (N, 1, 28, 28)."""

    passes_input_on = True
    replay = replays.forward_again

    def __init__(self, *sample_shape: Any) -> None:
        self.sample_shape = tuple(np.ravel(sample_shape).tolist())  # one tuple will do too

    def forward(self, x: Array) -> Array:
        require.room_for_shape(x, self.sample_shape)
        self.input_shape = x.shape
        return x.reshape(len(x), *self.sample_shape).copy()

    def backward(self, dout: Array) -> Array:
        return dout.reshape(self.input_shape).copy()


class Affine(Layer):
    """out = x @ W + b, with W of shape (in, out).

    Backward: dx = dout @ W.T, dW = x.T @ dout, and db is dout summed over the batch.
    `common.plain.Affine` is just those lines. Here `fast.matmul(a, b)` stands for a @ b.
    """

    param_names = ("W", "b")
    pass_names = ("x", "dW", "db")
    replay = replays.forward_again

    def __init__(self, W: Array, b: Array) -> None:
        require.weights(self, W)
        self.W, self.b = W, b

    def forward(self, x: Array) -> Array:
        x = as_float(x, self.W, self.b)
        self.original_x_shape = x.shape
        is_one_sample = x.shape == (len(self.W),) and len(self.W) > 1
        self.x = fast.flatten(x[None] if is_one_sample else x)  # (N, in)
        if self.x.shape[1] != len(self.W):
            raise require.wrong_sample_size(self, len(self.W), x.shape)
        out = fast.matmul(self.x, self.W, batch=self.x) + self.b  # (N, out)
        return out[0] if is_one_sample else out

    def backward(self, dout: Array) -> Array:
        self.backward_to_params(dout)
        dout = dout.reshape(-1, len(self.W[0]))  # (N, out)
        dx = fast.matmul(dout, np.asarray(self.W).T, batch=self.x)  # (N, in)
        return dx.reshape(self.original_x_shape)

    def backward_to_params(self, dout: Array) -> None:
        """The part of `backward` that a network's first layer needs."""
        dout = dout.reshape(-1, len(self.W[0]))  # (N, out)
        require.same_batch(self, dout, self.x)
        self.dW = fast.matmul(self.x.T, dout, batch=self.x)
        self.db = dout.sum(axis=0)


class Dropout(Layer):
    """Drops values at random in training, and scales by the share kept at inference."""

    pass_names = ("mask",)
    replay = replays.dropout

    def __init__(self, dropout_ratio: float = 0.5, *, rng: Seed = None) -> None:
        if not 0 <= dropout_ratio <= 1:
            raise ValueError(f"Expected a dropout_ratio from 0 to 1, but got {dropout_ratio}.")
        self.dropout_ratio, self.rng = dropout_ratio, own_generator(rng)
        self._is_training = True

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        self._is_training = train_flg
        if not train_flg:
            return x * (1 - float(self.dropout_ratio))
        self.mask = draws(self.rng).random(x.shape) > self.dropout_ratio
        return x * self.mask

    def backward(self, dout: Array) -> Array:
        if not self._is_training:
            return dout * (1 - float(self.dropout_ratio))
        return dout * self.mask


class BatchNormalization(Layer):
    """gamma * (x - mean) / std + beta, by the batch's statistics or, at inference, running ones.

    Images with C gammas are normalised per channel, and with C*H*W gammas per value.
    `common.plain.BatchNormalization` goes back through the formula one step at a time.
    """

    param_names = ("gamma", "beta")
    state_names = ("running_mean", "running_var")  # saved, but not learned
    pass_names = ("xn", "std", "dgamma", "dbeta")
    replay = replays.batch_normalization
    takes_one_sample = True  # in the book's own programs, whose gradient check does that

    def __init__(
        self,
        gamma: Array,
        beta: Array,
        momentum: float = 0.9,
        running_mean: Array | None = None,
        running_var: Array | None = None,
    ) -> None:
        self.gamma, self.beta, self.momentum = gamma, beta, momentum
        self.running_mean, self.running_var = running_mean, running_var

    def forward(self, x: Array, train_flg: bool = True) -> Array:
        self.input_shape = x.shape
        self._is_training = train_flg and not has_frozen_state(self)
        x = gammas_last(as_float(x, self.gamma, self.beta), self.gamma)
        if self.running_mean is None or self.running_var is None:
            self.running_mean, self.running_var = np.zeros((2, x.shape[-1]), x.dtype)
        if self._is_training:
            samples, keep = tuple(range(x.ndim - 1)), float(self.momentum)  # all axes but the last
            require.several_values(self, x.size // x.shape[-1])
            mean = x.mean(axis=samples)
            centred = x - mean
            var = (centred**2).mean(axis=samples)
            self.running_mean = keep * self.running_mean + (1 - keep) * mean
            self.running_var = keep * self.running_var + (1 - keep) * var
        else:
            centred, var = x - self.running_mean, running_variance(self)
        self.std = np.sqrt(var + 1e-6)
        self.xn = centred / self.std
        return gammas_back(self.gamma * self.xn + self.beta, self.input_shape)

    def backward(self, dout: Array) -> Array:
        dout = gammas_last(dout, self.gamma)
        samples, count = tuple(range(dout.ndim - 1)), dout.size // dout.shape[-1]
        self.dbeta = dout.sum(axis=samples)
        self.dgamma = (dout * self.xn).sum(axis=samples)
        if self._is_training:  # each input also moved the batch's mean and variance
            through_the_mean = self.dbeta / count
            through_the_variance = self.xn * (self.dgamma / count)
            dout = dout - through_the_mean - through_the_variance
        return gammas_back(dout * (self.gamma / self.std), self.input_shape)


class Convolution(Layer):
    """Slides filters W (FN, C, FH, FW) over images (N, C, H, W), giving (N, FN, OH, OW).

    Each output is sum(window * filter) + b. So a filter's gradient is the sum of the windows, each
    times its dout, and each window gets back the filter times its dout. common.plain spells it out.
    """

    param_names = ("W", "b")
    pass_names = ("x", "dW", "db")
    replay = replays.convolution

    def __init__(self, W: Array, b: Array, stride: int = 1, pad: int = 0) -> None:
        require.weights(self, W)
        require.single_numbers(self, stride=stride, pad=pad)
        self.W, self.b, self.stride, self.pad = W, b, stride, pad

    def forward(self, x: Array) -> Array:
        require.images(self, x, channels=self.W.shape[1])
        self.x = x
        return fast.convolve(x, self.W, self.b, self.stride, self.pad)

    def backward(self, dout: Array) -> Array:
        require.same_batch(self, dout, self.x)
        require.samples(self.x)
        dx, self.dW, self.db = fast.convolve_backward(
            self.x, self.W, self.b, self.stride, self.pad, dout
        )
        return dx

    def backward_to_params(self, dout: Array) -> None:
        """The part of `backward` that a network's first layer needs."""
        require.same_batch(self, dout, self.x)
        require.samples(self.x)
        _, self.dW, self.db = fast.convolve_backward(
            self.x, self.W, self.b, self.stride, self.pad, dout, needs_dx=False
        )


class TransposedConvolution(Layer):
    """A convolution run backwards, which makes images larger: each pixel of (N, C, H, W) adds the
    filters W (C, FN, FH, FW), times its values, onto a window of the output.

    The output's height is (H - 1) * stride - 2 * pad + FH. So size 4, stride 2 and pad 1 double it.
    """

    param_names = ("W", "b")
    pass_names = ("x", "dW", "db")
    replay = replays.transposed_convolution

    def __init__(self, W: Array, b: Array, stride: int = 1, pad: int = 0) -> None:
        require.weights(self, W)
        require.single_numbers(self, stride=stride, pad=pad)
        self.W, self.b, self.stride, self.pad = W, b, stride, pad

    def forward(self, x: Array) -> Array:
        require.images(self, x, channels=len(self.W))
        self.x = x
        shape = fast.transposed_shape(x.shape, self.W.shape, self.stride, self.pad)
        out = fast.convolve_transposed(x, self.W, shape, self.stride, self.pad)
        out += np.reshape(self.b, (-1, 1, 1))
        return out

    def backward(self, dout: Array) -> Array:
        """The input and the output have changed places with a convolution's."""
        require.same_batch(self, dout, self.x)
        dx, self.dW, self.db = fast.convolve_transposed_backward(
            self.x, self.W, self.stride, self.pad, dout
        )
        return dx


class Pooling(Layer):
    """The maximum of each window. The gradient goes to the winner: in a tie, the first."""

    pass_names = ("_has_won",)
    replay = replays.pooling

    def __init__(self, pool_h: int, pool_w: int, stride: int = 2, pad: int = 0) -> None:
        require.single_numbers(self, pool_h=pool_h, pool_w=pool_w, stride=stride, pad=pad)
        self.pool_h, self.pool_w, self.stride, self.pad = pool_h, pool_w, stride, pad

    def forward(self, x: Array) -> Array:
        require.images(self, x)
        require.room_for_pad(self.pool_h, self.pool_w, self.pad)
        self.input_shape = x.shape
        out, self._has_won = fast.max_pool(x, self._window())
        return out

    def backward(self, dout: Array) -> Array:
        require.same_batch(self, dout, self._has_won)
        return fast.send_to_max(dout, self._has_won, self._window(), self.input_shape)

    def _window(self) -> fast.Window:
        return fast.Window(self.pool_h, self.pool_w, self.stride, self.pad)


class AveragePooling(Layer):
    """The mean of each window, whose padding counts as zeros. Its pixels share the gradient."""

    replay = replays.average_pooling

    def __init__(self, pool_h: int, pool_w: int, stride: int = 2, pad: int = 0) -> None:
        require.single_numbers(self, pool_h=pool_h, pool_w=pool_w, stride=stride, pad=pad)
        self.pool_h, self.pool_w, self.stride, self.pad = pool_h, pool_w, stride, pad

    def forward(self, x: Array) -> Array:
        require.images(self, x)
        N, C, H, W = self.input_shape = x.shape
        OH = conv_output_size(H, self.pool_h, self.stride, self.pad)
        OW = conv_output_size(W, self.pool_w, self.stride, self.pad)
        col = im2col(as_float(x), self.pool_h, self.pool_w, self.stride, self.pad)
        windows = col.reshape(N, OH, OW, C, self.pool_h * self.pool_w)
        return windows.mean(axis=-1).transpose(0, 3, 1, 2)  # (N, C, OH, OW)

    def backward(self, dout: Array) -> Array:
        size = self.pool_h * self.pool_w
        shares = dout.transpose(0, 2, 3, 1) / size  # (N, OH, OW, C)
        dcol = np.repeat(shares, size, axis=-1)  # one for each pixel of each window
        return col2im(dcol, self.input_shape, self.pool_h, self.pool_w, self.stride, self.pad)


class Upsampling(Layer):
    """Nearest neighbour: each pixel becomes scale x scale copies, whose gradients add up."""

    replay = replays.upsampling

    def __init__(self, scale: int = 2) -> None:
        if not isinstance(scale, (int, np.integer)) or scale < 1:
            raise ValueError(f"Expected a whole number from 1 up as scale, but got {scale!r}.")
        self.scale = scale

    def forward(self, x: Array) -> Array:
        require.images(self, x)
        return fast.upsample(x, self.scale)  # x.repeat(scale, axis=2).repeat(scale, axis=3)

    def backward(self, dout: Array) -> Array:
        return fast.sum_blocks(dout, self.scale)


# Losses. `forward(x, t)` gives the mean over the batch, and `backward` starts the way back.


class SoftmaxWithLoss(Loss):
    """Scores to probabilities `y`, then their cross entropy with the labels `t`."""

    pass_names = ("loss", "y", "t", "_places", "_targets")
    replay = replays.softmax_with_loss

    def forward(self, x: Array, t: Array) -> Any:
        self.y, self.t = softmax(x), t
        self._places = places_of_labels(t, self.y)
        if self._places is None:
            self._targets = class_probabilities(t, self.y)
            self.loss = cross_entropy_error(self.y, self._targets)
        else:  # t is 1 at each label and 0 elsewhere, so of -sum(t log y) one term is left
            logs = np.log(self.y.ravel()[self._places] + 1e-7)
            self.loss = -logs.sum() / logs.dtype.type(len(logs))
        return self.loss

    @starts_the_way_back
    def backward(self, dout: float = 1) -> Array:
        """(y - t) / batch_size."""
        batch_size = self.y.size // self.y.shape[-1]
        if self._places is None:  # a row of soft targets need not add up to 1
            dx = self._targets.sum(axis=-1, keepdims=True) * self.y - self._targets
        else:
            dx = self.y.copy()
            dx.ravel()[self._places] -= 1
        return dx * (float(dout) / batch_size)

    def accuracy(self, scores: Array, t: Array) -> float:
        """The share of samples whose top score is their label."""
        return top_score_accuracy(scores, t)


class SigmoidWithLoss(Loss):
    """Each score to a probability `y` of its own, then -t log y - (1 - t) log(1 - y), summed."""

    pass_names = ("loss", "y", "t")
    replay = replays.forward_again

    def forward(self, x: Array, t: Array) -> Any:
        x = as_float(x)
        self.y, self.t = sigmoid(x), targets_like(x, t)
        if np.any(self.t < 0) or np.any(self.t > 1):
            raise ValueError(
                f"SigmoidWithLoss expected targets from 0 to 1, but got {self.t.min():g} to "
                f"{self.t.max():g}. Divide pixels by 255, or use SquaredError."
            )
        # The formula above, rearranged so that it never takes the log of 0.
        self.loss = np.sum(np.logaddexp(0, x) - self.t * x) / x.dtype.type(len(x))
        return self.loss

    @starts_the_way_back
    def backward(self, dout: float = 1) -> Array:
        return (self.y - self.t) / len(self.y) * float(dout)

    def accuracy(self, scores: Array, t: Array) -> float:
        """A single output says yes where it is above 0. Of several, the top one counts."""
        if scores.size != len(scores):
            return super().accuracy(scores, t)
        if not np.isin(t, (0, 1)).all():
            raise NoAccuracy
        return float(np.mean((scores > 0) == targets_like(scores, t)))


class SquaredError(Loss):
    """Half the sum of (y - t)^2 over a sample's outputs."""

    pass_names = ("loss", "y", "t")
    replay = replays.forward_again

    def forward(self, y: Array, t: Array) -> Any:
        self.y = as_float(y)
        self.t = targets_like(self.y, t)
        self.loss = sum_squared_error(self.y, self.t) / self.y.dtype.type(len(self.y))
        return self.loss

    @starts_the_way_back
    def backward(self, dout: float = 1) -> Array:
        return (self.y - self.t) / len(self.y) * float(dout)
