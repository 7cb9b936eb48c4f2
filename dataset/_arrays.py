"""How this package reads a batch of images or labels, whatever its layout."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def to_numpy(values: Any) -> Array:
    """Also takes the CPU tensors of torch and Paddle, even those that track gradients."""
    return np.asarray(values.detach().numpy() if hasattr(values, "detach") else values)


def layout_of(x: Array) -> str:
    """One of flat (N, H*W, for square images), NHW, NCHW and NHWC."""
    if x.ndim == 2 and math.isqrt(x.shape[1]) ** 2 == x.shape[1]:
        return "flat"
    is_one_image = x.ndim == 3 and x.shape[2] in (1, 3) and x.shape[1] >= 8  # (H, W, C)
    if x.ndim == 3 and not is_one_image:
        return "NHW"
    if x.ndim == 4 and x.shape[1] in (1, 3):
        return "NCHW"
    if x.ndim == 4 and x.shape[3] in (1, 3):
        return "NHWC"
    raise ValueError(
        f"Expected a batch of images, such as (N, 784), (N, 28, 28), (N, 1, 28, 28) or "
        f"(N, 28, 28, 1), but got shape {x.shape}. For a single image, pass image[None]."
    )


def as_nchw(x: Array) -> Array:
    layout = layout_of(x)
    if layout == "flat":
        side = math.isqrt(x.shape[1])
        return x.reshape(len(x), 1, side, side)
    if layout == "NHW":
        return x[:, None]
    return x.transpose(0, 3, 1, 2) if layout == "NHWC" else x


def in_layout(nchw: Array, layout: str) -> Array:
    """The inverse of as_nchw, contiguous."""
    if layout == "flat":
        nchw = nchw.reshape(len(nchw), math.prod(nchw.shape[1:]))
    elif layout != "NCHW":
        nchw = nchw[:, 0] if layout == "NHW" else nchw.transpose(0, 2, 3, 1)
    return np.ascontiguousarray(nchw)


def like(values: Array, original: Array) -> Array:
    """Float NCHW results, in the layout and the type of the batch that they came from."""
    if original.ndim == 2 and values.shape[2] != values.shape[3]:
        raise ValueError(
            f"Flat images are taken to be square, but these would be {values.shape[2]}x"
            f"{values.shape[3]}. Apply ToNCHW() first, and Flatten() last."
        )
    values = values if original.dtype.kind == "f" else np.rint(values)
    return in_layout(values.astype(original.dtype, copy=False), layout_of(original))


def chunks(x: Array) -> list[slice]:
    """Parts of a batch, at least one, that are small enough to stay in the processor's cache."""
    size = max(2**17 // max(x[:1].size, 1), 1)
    return [slice(start, start + size) for start in range(0, max(len(x), 1), size)]


def in_chunks(change: Callable[[slice], Array], x: Array) -> Array:
    """change(part) for each part of x, joined. So the working arrays stay small, whatever x is."""
    first, *others = chunks(x)
    changed = change(first)
    out = np.empty((len(x), *changed.shape[1:]), changed.dtype)
    out[first] = changed
    for part in others:
        out[part] = change(part)
    return out


def background(nchw: Array) -> Array:
    """Each image's background value, (N, C, 1, 1): a middle one of its four corners."""
    corners = nchw[:, :, [0, 0, -1, -1], [0, -1, 0, -1]]
    return np.sort(corners, axis=-1)[:, :, 1, None, None]


def pad_with_background(nchw: Array, before: int, after: int, dtype: Any) -> Array:
    N, C, H, W = nchw.shape
    padded = np.full((N, C, before + H + after, before + W + after), background(nchw), dtype)
    padded[:, :, before : before + H, before : before + W] = nchw
    return padded


def class_indices(t: Any) -> Array:
    """(N,) integers from labels, (N, 1) labels, one-hot rows or scores."""
    labels = np.atleast_1d(to_numpy(t))
    if labels.ndim == 2 and labels.shape[1] > 1:
        labels = labels.argmax(axis=1)
    return labels.ravel().astype(np.int64)


def require_pairs(x: Any, t: Any) -> None:
    if t is None or len(x) != len(t):
        raise ValueError(
            f"Expected a label for each of the {len(x)} images, but got "
            f"{'none' if t is None else len(t)}. Slice images and labels alike."
        )


def labels_and_type(t: Array) -> tuple[Array, Any]:
    """The labels as (N,) or (N, classes), and the type in which to hand them out."""
    t = t[:, 0] if t.shape[1:] == (1,) else t
    if t.dtype.kind not in "biuf":
        raise ValueError(f"Expected numbers as labels, but got {t.dtype}. Try t.astype(int).")
    whole = t.ndim == 1 and (t.dtype.kind != "f" or np.array_equal(t, np.floor(t)))
    return t, np.int64 if whole else np.float32


def drawn_seed() -> int:
    """A seed from np.random, so that np.random.seed repeats what is drawn with it."""
    return int(np.random.randint(2**63 - 1, dtype=np.int64))


def generator_for(rng: np.random.Generator | int | None) -> np.random.Generator:
    return np.random.default_rng(drawn_seed() if rng is None else rng)
