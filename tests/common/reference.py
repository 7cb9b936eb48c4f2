"""Slow, obvious versions to compare with. They use nothing from the project."""

import numpy as np


def out_size(side, size, stride, pad):
    return (side + 2 * pad - size) // stride + 1


def padded(x, pad, value=0):
    return np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=value)


def unpadded(x, pad):
    return x[:, :, pad : x.shape[2] - pad, pad : x.shape[3] - pad]


def loop_convolution(x, W, b, stride, pad, dout):
    """out, dx, dW, db, one output value at a time."""
    image = padded(x.astype(float), pad)
    out, dimage, dW = np.zeros(dout.shape), np.zeros(image.shape), np.zeros(W.shape)
    for n, f, i, j in np.ndindex(dout.shape):
        top, left = i * stride, j * stride
        window = np.s_[n, :, top : top + W.shape[2], left : left + W.shape[3]]
        out[n, f, i, j] = np.sum(image[window] * W[f]) + b[f]
        dimage[window] += dout[n, f, i, j] * W[f]
        dW[f] += dout[n, f, i, j] * image[window]
    return out, unpadded(dimage, pad), dW, dout.sum(axis=(0, 2, 3))


def loop_pooling(x, height, width, stride, pad, dout):
    image = padded(x.astype(float), pad, -np.inf)
    out, dimage = np.zeros(dout.shape), np.zeros(image.shape)
    for n, c, i, j in np.ndindex(dout.shape):
        window = image[n, c, i * stride : i * stride + height, j * stride : j * stride + width]
        row, column = divmod(window.argmax(), width)
        out[n, c, i, j] = window[row, column]
        dimage[n, c, i * stride + row, j * stride + column] += dout[n, c, i, j]
    return out, unpadded(dimage, pad)


def window_slices(FH, FW, OH, OW, stride):
    for i, j in np.ndindex(FH, FW):
        yield i, j, np.s_[:, :, i : i + stride * OH : stride, j : j + stride * OW : stride]


def plain_im2col(x, FH, FW, stride, pad):
    N, C, H, W = x.shape
    OH, OW = out_size(H, FH, stride, pad), out_size(W, FW, stride, pad)
    image, stack = padded(x, pad), np.zeros((N, C, FH, FW, OH, OW))
    for i, j, pixels in window_slices(FH, FW, OH, OW, stride):
        stack[:, :, i, j] = image[pixels]
    return stack.transpose(0, 4, 5, 1, 2, 3).reshape(N * OH * OW, -1), (N, OH, OW)


def plain_col2im(matrix, shape, FH, FW, stride, pad):
    N, C, H, W = shape
    OH, OW = out_size(H, FH, stride, pad), out_size(W, FW, stride, pad)
    stack = matrix.reshape(N, OH, OW, C, FH, FW).transpose(0, 3, 4, 5, 1, 2)
    image = np.zeros((N, C, H + 2 * pad, W + 2 * pad))
    for i, j, pixels in window_slices(FH, FW, OH, OW, stride):
        image[pixels] += stack[:, :, i, j]
    return unpadded(image, pad)


class Convolution:
    def __init__(self, W, b, stride=1, pad=0):
        self.W, self.b, self.geometry = W, b, (*W.shape[2:], stride, pad)

    def forward(self, x):
        self.shape = x.shape
        self.matrix, places = plain_im2col(x, *self.geometry)
        out = self.matrix @ self.W.reshape(len(self.W), -1).T + self.b
        return out.reshape(*places, -1).transpose(0, 3, 1, 2)

    def backward(self, dout):
        dout = dout.transpose(0, 2, 3, 1).reshape(-1, len(self.W))
        self.dW, self.db = (dout.T @ self.matrix).reshape(self.W.shape), dout.sum(axis=0)
        return plain_col2im(dout @ self.W.reshape(len(self.W), -1), self.shape, *self.geometry)


class Pooling:
    def __init__(self, pool_h, pool_w, stride=2):
        self.geometry, self.area = (pool_h, pool_w, stride, 0), pool_h * pool_w

    def forward(self, x):
        matrix, places = plain_im2col(x, *self.geometry)
        windows = matrix.reshape(-1, self.area)
        self.shape, self.winners = x.shape, windows.argmax(axis=1)
        return windows.max(axis=1).reshape(*places, -1).transpose(0, 3, 1, 2)

    def backward(self, dout):
        windows = np.zeros((dout.size, self.area))
        windows[np.arange(dout.size), self.winners] = dout.transpose(0, 2, 3, 1).ravel()
        return plain_col2im(windows, self.shape, *self.geometry)


class Relu:
    def forward(self, x):
        self.off, out = x <= 0, x.copy()
        out[self.off] = 0
        return out

    def backward(self, dout):
        dout[self.off] = 0
        return dout


class Affine:
    def __init__(self, W, b):
        self.W, self.b = W, b

    def forward(self, x):
        self.shape, self.x = x.shape, x.reshape(len(x), -1)
        return self.x @ self.W + self.b

    def backward(self, dout):
        self.dW, self.db = self.x.T @ dout, dout.sum(axis=0)
        return (dout @ self.W.T).reshape(self.shape)


class Dropout:
    def __init__(self, ratio):
        self.ratio = ratio

    def forward(self, x):
        self.kept = np.random.rand(*x.shape) > self.ratio
        return x * self.kept

    def backward(self, dout):
        return dout * self.kept


class Adam:
    def __init__(self, lr=0.001):
        self.lr, self.steps, self.m, self.v = lr, 0, {}, {}

    def update(self, params, grads):
        self.steps += 1
        rate = self.lr * np.sqrt(1 - 0.999**self.steps) / (1 - 0.9**self.steps)
        for key, grad in grads.items():
            self.m[key] = 0.9 * self.m.get(key, 0) + 0.1 * grad
            self.v[key] = 0.999 * self.v.get(key, 0) + 0.001 * grad**2
            params[key] -= rate * self.m[key] / (np.sqrt(self.v[key]) + 1e-7)


class BookStyleNet:
    """A network put together from bare layers, in the book's order and with its random draws.

    `kit` is the module to take the layers from: this one, or common.layers.
    """

    def __init__(self, kind, kit):
        def conv(count, channels, size, pad=0, std=None):
            std = std or np.sqrt(2 / (channels * size * size))
            W = std * np.random.randn(count, channels, size, size)
            return [kit.Convolution(W, np.zeros(count), 1, pad), kit.Relu()]

        def affine(rows, columns, std=None):
            W = (std or np.sqrt(2 / rows)) * np.random.randn(rows, columns)
            return kit.Affine(W, np.zeros(columns))

        if kind == "mlp":
            stack = [affine(784, 100), kit.Relu(), affine(100, 100), kit.Relu(), affine(100, 10)]
        elif kind == "simple":
            stack = [*conv(30, 1, 5, std=0.01), kit.Pooling(2, 2, 2)]
            stack += [affine(4320, 100, 0.01), kit.Relu(), affine(100, 10, 0.01)]
        else:
            stack = []
            for channels, count, pad in [(1, 16, 1), (16, 32, 2), (32, 64, 1)]:
                stack += [*conv(count, channels, 3, 1), *conv(count, count, 3, pad)]
                stack += [kit.Pooling(2, 2, 2)]
            stack += [affine(1024, 50), kit.Relu(), kit.Dropout(0.5), affine(50, 10)]
            stack += [kit.Dropout(0.5)]
        self.stack = stack
        self.params = self.collect("")

    def collect(self, prefix):
        weighted = [layer for layer in self.stack if hasattr(layer, "W")]
        return {f"{k}{n}": getattr(w, prefix + k) for n, w in enumerate(weighted, 1) for k in "Wb"}

    def loss(self, x, t):
        for layer in self.stack:
            x = layer.forward(x)
        self.y = np.exp(x - x.max(axis=1, keepdims=True))
        self.y /= self.y.sum(axis=1, keepdims=True)
        return -np.log(self.y[np.arange(len(t)), t] + 1e-7).mean()

    def gradient(self, x, t):
        self.loss(x, t)
        dout = (self.y - np.eye(10)[t]) / len(t)
        for layer in reversed(self.stack):
            dout = layer.backward(dout)
        return self.collect("d")
