"""Many picture files as one array, and back into {training,testing}/<label>/<index>.png."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import IO

import numpy as np

from dataset._arrays import Array
from dataset._console import counted
from dataset.formats._content import BadImage, Data, Reading


def stack_pictures(sources: Iterable[Path | IO[bytes]], count: int, reading: Reading) -> Array:
    """Grey uint8 (N, H, W) from pictures of one size. Those with 16 bits share one scale."""
    from dataset._images.pictures import read_grey, to_8_bits

    images, deep = np.empty((0, 0, 0), np.uint8), {}
    for index, source in enumerate(counted(sources, "Reading", "pictures")):
        try:
            image = read_grey(source, reading.size)
        except ValueError as error:
            raise BadImage(f"{error}. Replace or remove it", index) from None
        if index == 0:
            reading.reserve_memory(count * image.nbytes)
            images = np.empty((count, *image.shape), np.uint8)
        if image.shape != images.shape[1:]:
            raise BadImage(
                f"it has shape {image.shape}, but the pictures before it {images.shape[1:]}. Give "
                "them one size: read(..., size=28) or `import --size 28` scales them all to 28x28",
                index,
            )
        if image.dtype == np.uint8:
            images[index] = image
        else:
            deep[index] = image
    peak = max((image.max() for image in deep.values()), default=0)
    for index, image in deep.items():
        images[index] = to_8_bits(image, peak)
    return images


def write(folder: Path, data: Data, name: str) -> None:
    from dataset._images.pictures import Image

    for part, (x, t) in zip(("training", "testing"), data):
        for label in np.unique(t):
            (folder / part / str(label)).mkdir(parents=True)
        for index in counted(range(len(x)), f"Writing {part}", "pictures"):
            Image.fromarray(x[index]).save(folder / part / str(t[index]) / f"{index}.png")
