"""What our layers share, apart from their mathematics: checks, printing and copying."""

from __future__ import annotations

import inspect
import math
from typing import Any, ClassVar

import numpy as np

from common._arrays import Array, as_float

UNSET: Any = None  # what an attribute holds until a pass fills it in


class Layer:
    """A reader's layer need not inherit from this."""

    pass_names: ClassVar[tuple[str, ...]] = ()  # what a pass leaves; copies and pickles drop it

    def __repr__(self) -> str:
        return describe(self)

    def __getstate__(self) -> dict[str, Any]:
        return {name: None if name in self.pass_names else v for name, v in vars(self).items()}


def describe(layer: Any) -> str:
    """Such as Affine(W: 784x100, b: 100), from the constructor's arguments that it keeps."""
    words = []
    for name in inspect.signature(type(layer).__init__).parameters:
        value = getattr(layer, name, None)
        if isinstance(value, np.ndarray) and value.ndim and not name.startswith("running"):
            words.append(f"{name}: {'x'.join(map(str, value.shape))}")
        elif np.isscalar(value):
            words.append(f"{name}={value!s}")
    return f"{type(layer).__name__}({', '.join(words)})"


def require_images(layer: object, x: Array, channels: int | None = None) -> None:
    if x.ndim != 4 or channels not in (None, x.shape[1]):
        raise ValueError(
            f"{type(layer).__name__} expected images of shape (N, {channels or 'C'}, H, W), but "
            f"got shape {x.shape}. Load them with load_mnist(flatten=False), or reshape them."
        )


def require_sample_size(layer: object, x: Array, size: int) -> None:
    if x.ndim == 0 or math.prod(x.shape[1:]) != size:
        raise ValueError(
            f"{type(layer).__name__} expected {size} values for each sample, as in shape "
            f"(N, {size}), but got shape {x.shape}. Check the images' size against the network's."
        )


def require_room_for_pad(pool_h: int, pool_w: int, pad: int) -> None:
    if pad >= min(pool_h, pool_w):
        raise ValueError(f"A pad of {pad} leaves windows with no pixel. Use a smaller one.")


def require_same_batch(layer: object, dout: Array, remembered: Array | None) -> None:
    name = type(layer).__name__
    if remembered is None:
        raise ValueError(f"{name}.backward needs a forward pass first. Call forward(x).")
    if len(dout) != len(remembered):
        raise ValueError(
            f"{name}.backward got {len(dout)} samples, but the latest forward pass had "
            f"{len(remembered)}. To save memory, a CNN's predict and loss take more than 512 "
            "images in chunks, and the layers remember only the last chunk. Use the network's "
            "gradient or input_gradient, or predict(x, batch_size=len(x))."
        )


def targets_like(y: Array, t: Array) -> Array:
    """One target for each output, in the outputs' shape. Broadcasting would give a wrong loss."""
    t = as_float(t)
    if t.size != y.size or (t.ndim and y.ndim and len(t) != len(y)):
        raise ValueError(
            f"Expected a target for each output, as in shape {y.shape}, but got shape {t.shape}. "
            "For classes, give one-hot rows."
        )
    return t.reshape(y.shape).astype(y.dtype, copy=False)
