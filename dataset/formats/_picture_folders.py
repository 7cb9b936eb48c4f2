"""Pictures in a folder for each class: {training,testing}/<label>/<index>.png."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from dataset._arrays import Array
from dataset._progress import counted
from dataset.formats._content import NotData, Piece, require_within_limit


def read(pictures: Sequence[tuple[Path, str | None, str | None]]) -> list[Piece]:
    """From (path, part, class folder's name) for each picture.

    Folders named by numbers give those labels. Other names are numbered in alphabetical order.
    """
    names = sorted({name for _, _, name in pictures if name is not None})
    numbered = all(name.isdecimal() for name in names)
    label_of = {name: int(name) if numbered else index for index, name in enumerate(names)}
    pieces = []
    for part in dict.fromkeys(part for _, part, _ in pictures):
        ordered = sorted(
            ((path, name) for path, its_part, name in pictures if its_part == part),
            key=lambda picture: (_natural(picture[0].stem), picture[0]),
        )
        labels = [label_of[name] for _, name in ordered if name is not None]
        if 0 < len(labels) < len(ordered):
            stray = next(path for path, name in ordered if name is None)
            raise ValueError(f"{stray} is in no class folder. Move it into one, or away")
        images = stack_pictures({str(path): path for path, _ in ordered}, part or "pictures")
        pieces.append(Piece(images, np.array(labels, np.int64) if labels else None, part))
    return pieces


def _natural(name: str) -> list[str | int]:
    """Sorts 2 before 10."""
    return [int(text) if n % 2 else text for n, text in enumerate(re.split(r"(\d+)", name))]


def stack_pictures(sources: Mapping[str, Path | IO[bytes]], title: str) -> Array:
    """Grey (N, H, W) from pictures of one size. The keys name them in errors."""
    from dataset._pictures import read_grey  # Pillow is needed from here on

    if not sources:
        raise NotData("it holds no picture")
    images = np.empty(0, np.uint8)
    for index, (name, source) in enumerate(
        counted(sources.items(), f"Reading {title}", "pictures")
    ):
        try:
            image = read_grey(source)
        except ValueError as error:
            raise ValueError(f"{name}: {error}. Replace or remove it") from None
        if index == 0:
            require_within_limit(len(sources) * image.size)
            images = np.empty((len(sources), *image.shape), np.uint8)
        if image.shape != images.shape[1:]:
            raise ValueError(
                f"{name} has shape {image.shape}, but the pictures before it {images.shape[1:]}. "
                "Give them one size; for drawings and photos, dataset.handwriting.to_mnist does"
            )
        images[index] = image
    return images
