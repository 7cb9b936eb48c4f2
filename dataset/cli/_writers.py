"""A data set written into a folder, in each form that `export` offers."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from dataset._arrays import Array
from dataset._loader import loader
from dataset._progress import counted
from dataset.formats import write_idx

Data = tuple[tuple[Array, Array], tuple[Array, Array]]  # images are uint8 (N, H, W)


def _write_idx(folder: Path, data: Data, name: str, suffix: str = ".gz") -> None:
    files = dict(zip(loader.FILE_NAMES.values(), (*data[0], *data[1])))
    for file, array in counted(files.items(), "Writing", "files"):
        write_idx((folder / file).with_suffix(suffix), array)


def _write_torchvision(folder: Path, data: Data, name: str) -> None:
    class_name = re.sub(r"\W", "", loader.DATASETS[name].title)  # such as FashionMNIST
    _write_idx(folder / class_name / "raw", data, name, "")


def _write_npz(folder: Path, data: Data, name: str) -> None:
    (x_train, y_train), (x_test, y_test) = data
    np.savez_compressed(
        folder / f"{name}.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test
    )


def _write_csv(folder: Path, data: Data, name: str) -> None:
    as_text = np.array([str(value) for value in range(256)], object)
    for part, (x, t) in zip(("train", "test"), data):
        if len(x):
            with open(folder / f"{name}_{part}.csv", "w", encoding="ascii", newline="\n") as file:
                print("label", *(f"pixel{n}" for n in range(x[0].size)), sep=",", file=file)
                for row in counted(range(len(x)), f"Writing {part}", "rows"):
                    print(t[row], ",".join(as_text[x[row].ravel()].tolist()), sep=",", file=file)


def _write_png(folder: Path, data: Data, name: str) -> None:
    from dataset._pictures import Image  # Pillow is needed for this form alone

    for part, (x, t) in zip(("training", "testing"), data):
        for label in np.unique(t):
            (folder / part / str(label)).mkdir(parents=True)
        for index in counted(range(len(x)), f"Writing {part}", "pictures"):
            Image.fromarray(x[index]).save(folder / part / str(t[index]) / f"{index}.png")


WRITERS: dict[str, Callable[[Path, Data, str], None]] = {
    "idx": _write_idx,
    "npz": _write_npz,
    "csv": _write_csv,
    "png": _write_png,
    "torchvision": _write_torchvision,
}
