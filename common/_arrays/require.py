"""Checks of what layers and networks are given. Each raises an error that names the remedy."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from common._arrays.batches import Batch, as_arrays, parts_of, sample_count, shapes_of
from common._arrays.named_errors import named
from common._arrays.types import Array


def layer(given: Any) -> None:
    if isinstance(given, type) or not hasattr(given, "forward"):
        raise TypeError(
            f"Expected a layer, such as Relu() with its brackets, but got {given!r}. A layer is an "
            "object with forward and backward."
        )


def weights(owner: object, W: object) -> None:
    if isinstance(W, (int, np.integer)):
        raise TypeError(
            f"{type(owner).__name__} takes the arrays W and b, but got the number {W}. To make a "
            "layer from its sizes, use common.build: affine(784, 32) or convolution(1, 8, 3)."
        )


def single_numbers(owner: object, **settings: Any) -> None:
    for name, value in settings.items():
        if np.ndim(value):
            raise TypeError(
                f"{getattr(owner, '__name__', type(owner).__name__)} takes one whole number as "
                f"{name}, which holds for both height and width, but got {value}."
            )


def several_values(norm: Any, count: int) -> None:
    if count == 1 and not norm.takes_one_sample:
        raise ValueError(
            "Batch normalisation cannot train on one sample: it would take the sample's own values "
            "away, and no earlier layer would learn. Use larger batches, leave out a last batch of "
            "one with Batches(..., drop_last=True), or use LayerNorm."
        )


def samples(x: Batch) -> None:
    if (x.size if isinstance(x, np.ndarray) else sample_count(as_arrays(x))) == 0:
        raise ValueError("Expected at least one sample, but x is empty. Check how it was sliced.")


def input_shape(x: Batch, shape: tuple[Any, ...] | None) -> None:
    if shape is None:
        return
    if isinstance(x, tuple) or any(isinstance(part, (tuple, list)) for part in shape):
        if [part.shape[1:] for part in parts_of(x)] != [tuple(np.ravel(part)) for part in shape]:
            raise ValueError(
                f"Expected samples of shape {shape}, but got a batch of shape {shapes_of(x)}. Give "
                "several inputs as one tuple, and input_shape as a tuple of their shapes."
            )
    elif x.shape[1:] != tuple(shape):
        raise ValueError(
            f"Expected input of shape (N, {', '.join(map(str, shape))}), but got {x.shape}. Load "
            "images with load_mnist(flatten=False), or reshape them."
        )


def images(owner: object, x: Array, channels: int | None = None) -> None:
    if x.ndim != 4 or channels not in (None, x.shape[1]):
        raise ValueError(
            f"{type(owner).__name__} expected images of shape (N, {channels or 'C'}, H, W), but "
            f"got shape {x.shape}. Load them with load_mnist(flatten=False), or reshape them."
        )


def wrong_sample_size(owner: object, size: int, given_shape: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"{type(owner).__name__} expected {size} values for each sample, as in shape "
        f"(N, {size}), but got shape {given_shape}. Check the images' size against the network's."
    )


def room_for_shape(x: Array, sample_shape: tuple[int, ...]) -> None:
    if -1 not in sample_shape and math.prod(x.shape[1:]) != math.prod(sample_shape):
        raise ValueError(
            f"Reshape cannot give samples of shape {x.shape[1:]} the shape {sample_shape}. Give "
            "it the shape of one sample, without the batch size."
        )


def room_for_pad(pool_h: int, pool_w: int, pad: int) -> None:
    if pad >= min(pool_h, pool_w):
        raise ValueError(f"A pad of {pad} leaves windows with no pixel. Use a smaller one.")


def same_batch(owner: object, dout: Array, remembered: Array | None) -> None:
    name = type(owner).__name__
    if remembered is None:
        raise ValueError(f"{name}.backward needs a forward pass first. Call forward(x).")
    if len(dout) != len(remembered):
        raise ValueError(
            f"{name}.backward got {len(dout)} samples, but the latest forward pass had "
            f"{len(remembered)}. To save memory, predict and a CNN's loss take a large batch in "
            "chunks, and the layers remember only the last chunk. Use the network's gradient or "
            "input_gradient, or predict(x, batch_size=len(x))."
        )


def sequences(owner: object, x: Array, size: int) -> None:
    if x.ndim != 3 or x.shape[2] != size or x.shape[1] == 0:
        raise ValueError(
            f"{type(owner).__name__} expected sequences of shape (N, T, {size}), but got shape "
            f"{x.shape}. To read images row by row, put Reshape(28, 28) before it."
        )


def last_axis(owner: object, x: Array, size: int) -> None:
    if x.shape[-1:] != (size,):
        raise ValueError(
            f"{type(owner).__name__} expected {size} values on the last axis, but got shape "
            f"{x.shape}. Give it the size of that axis."
        )


def indices(owner: object, x: Array, count: int) -> None:
    name = type(owner).__name__
    if x.dtype.kind not in "iu":
        raise TypeError(
            f"{name} looks up integers, but got {x.dtype}. Make it the network's first layer, and "
            "give it x.astype(int)."
        )
    if x.size and not 0 <= x.min() <= x.max() < count:
        raise ValueError(
            f"{name} has rows 0 to {count - 1}, but got {x.min()} to {x.max()}. Count from 0, and "
            "give it a row for each value."
        )


def a_target_each(x: Batch, t: Batch) -> None:
    if any(np.shape(part)[:1] != (sample_count(x),) for part in parts_of(t)):
        raise ValueError(
            f"Expected a target for each of {sample_count(x)} samples, not {shapes_of(t)}."
        )


def one_each(dout: Batch, out: Batch) -> Batch:
    if shapes_of(dout) != shapes_of(out):
        raise ValueError(
            f"backward needs a tuple with a gradient for each output, of shapes {shapes_of(out)}, "
            f"but got {shapes_of(dout)}."
        )
    return dout


def one_number(loss: Any, has_gradient: bool) -> None:
    if not has_gradient:
        raise TypeError(
            f"The loss function gave {loss!r}, which has no gradient. Compute it from y with "
            "NumPy's functions, not from y.data, argmax or a comparison alone, and return it."
        )
    if np.size(loss) != 1:
        raise ValueError(
            f"The loss function must give one number, but gave shape {np.shape(loss)}. End it with "
            "np.mean."
        )


def value_to_differentiate(result: Any, has_aux: bool, tape: object) -> Any:
    """The number in what grad's function gave. With a `tape`, it must depend on that."""
    if has_aux != (isinstance(result, (tuple, list)) and len(result) == 2):
        raise named(
            TypeError,
            "unexpected_pair",
            "grad's function must return one number or, with has_aux=True, a pair (number, aux). "
            f"It returned a {type(result).__name__}, with has_aux={has_aux}.",
        )
    value = result[0] if has_aux else result
    if value is None or isinstance(value, (tuple, list, dict)) or np.size(value) != 1:
        found = f"shape {value.shape}" if hasattr(value, "shape") else f"a {type(value).__name__}"
        raise named(
            ValueError,
            "value_is_not_one_number",
            f"grad's function must return one number, but gave {found}. End it with np.mean or "
            "np.sum, and return anything else with has_aux=True.",
        )
    if tape is not None and tape not in getattr(value, "tapes", ()):
        raise named(
            ValueError,
            "value_without_weights",
            "The value of grad's function does not depend on any weight that the model learns. "
            "Call the model inside the function, unfreeze it, and do not go through .data, .item() "
            "or argmax.",
        )
    return value


def no_crossed_columns(y: Batch, t: Batch, shapes_made: Callable[[], list[Any]]) -> None:
    """(N, 1) - (N,) is (N, N): each output is compared with every sample's target."""
    given = {getattr(part, "shape", ()) for part in (*parts_of(y), *parts_of(t))}
    shape = parts_of(y)[0].shape
    N = shape[0] if shape else 0
    if N > 1 and {(N,), (N, 1)} <= given and (N, N) not in given and (N, N) in shapes_made():
        raise ValueError(
            f"The loss function broadcast shapes ({N}, 1) and ({N},) to ({N}, {N}), so it compares "
            "each output with every target. Give both the same shape: y[:, 0], or t[:, None]."
        )
