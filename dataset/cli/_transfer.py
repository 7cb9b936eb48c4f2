"""The commands that move data: fetch, import, export and copy."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

import numpy as np

from dataset import formats
from dataset._arrays import Array
from dataset._loader import loader
from dataset.cli._staging import staged
from dataset.cli._writers import WRITERS as WRITERS
from dataset.cli._writers import Data
from dataset.formats._read import Part
from dataset.mnist import DATASETS, MnistError, load_mnist


def fetch(name: str, data_dir: Path | None, mirrors: list[str] | None) -> None:
    """Get a data set ready in a folder"""
    plan = loader.make_plan(name, data_dir, mirrors)
    loader.fetch(plan)
    if not all((plan.download_folder / file).is_file() for file in plan.file_names.values()):
        raise MnistError(f"Cannot write into {plan.download_folder}. Pass another --data-dir.")
    print(f"{plan.dataset.title} is ready in {plan.download_folder}. Load it with:")
    print(f"  {call_to_load(name, data_dir)}")


def import_source(source: Path, choose: str | None, data_dir: Path | None, force: bool) -> None:
    """Bring in data of any form, for load_mnist to load"""
    parts = formats.read(source, choose=choose)
    data = _complete(source, parts)
    name = loader.identify(*data[0], *data[1])
    if name is None and data_dir is None:  # keep other data apart from the official files
        stem = (choose or Path(os.path.abspath(source)).name).split(".")[0].replace("/", "-")
        data_dir = loader.make_plan().folder / "imported" / stem
    plan = loader.make_plan(name or "mnist", data_dir)
    with staged(plan.download_folder, force) as stage:
        WRITERS["idx"](stage, data, plan.name)
        for path in loader.requested_files(
            plan
        ):  # under another spelling, these would be loaded with ours
            if not (stage / path.name).exists() and path.suffix != ".npz":
                _require_no_clash(path, data)

    for title, (x, t) in zip(("training", "test"), data):
        owner = loader.identify(x, t)
        official = f": {DATASETS[owner].title}'s own" if owner else ""
        print(f"{len(x):,} {title} images of {x.shape[1]}x{x.shape[2]}{official}")
    verdict = f"the official {DATASETS[name].title}" if name else "not a whole official data set"
    print(f"This is {verdict}. It is now in {plan.download_folder}. Load it with:")
    print(f"  {call_to_load(plan.name, data_dir, verify=name is not None)}")


def _require_no_clash(path: Path, data: Data) -> None:
    try:
        array = loader.read_idx(path)
    except MnistError:
        return  # the loader will name it
    if not loader.identify(array) and not any(np.array_equal(array, a) for p in data for a in p):
        raise MnistError(f"{path} is other data under MNIST's name. Pass another --data-dir.")


def _complete(source: Path, parts: tuple[Part, Part]) -> Data:
    """load_mnist needs two labelled parts, so one that is missing or unlabelled is left empty."""
    whole = [(x, t) if x is not None and t is not None else None for x, t in parts]
    sample = whole[0] or whole[1]
    if sample is None:
        raise MnistError(
            f"{source} does not have both images and their labels. Name the folder that holds "
            "both, or read it with dataset.formats.read."
        )
    for title, (x, t) in zip(("training", "test"), parts):
        if (x is None) != (t is None):
            present, absent = ("images", "labels") if t is None else ("labels", "images")
            print(
                f"The {title} {present} have no {absent}, and are left out. "
                "dataset.formats.read gives them."
            )

    def stored(x: Array, t: Array) -> tuple[Array, Array]:
        return x, t.astype(np.uint8 if t.max(initial=0) < 256 else np.int32)

    train, test = (stored(*(part or (sample[0][:0], sample[1][:0]))) for part in whole)
    if train[0].shape[1:] != test[0].shape[1:]:
        raise MnistError(f"{source} has training and test images of different sizes. Use one size.")
    return train, test


def export(
    to: str, dest: Path | None, name: str, data_dir: Path | None, verify: bool, force: bool
) -> None:
    """Write a data set for other tools, or for an offline machine"""
    train, test = load_mnist(False, False, name=name, data_dir=data_dir, verify=verify)
    dest = dest or Path(f"{name}-{to}")
    with staged(dest, force) as stage:
        WRITERS[to](stage, ((train[0][:, 0], train[1]), (test[0][:, 0], test[1])), name)
    print(f"Wrote {len(train[1]):,} training and {len(test[1]):,} test images as {to} in {dest}")


def copy(dest: Path, with_data: bool, force: bool) -> None:
    """Write mnist.py into a project"""
    original = Path(loader.__file__)
    folder, file = (dest.parent, dest.name) if dest.suffix == ".py" else (dest, original.name)
    with staged(folder, force) as stage:
        shutil.copyfile(original, stage / file)
        if with_data:  # where the copy looks for its bundled data
            (stage / "dataset" / "data").mkdir(parents=True)
            for name in (*loader.FILE_NAMES.values(), "README.md"):
                shutil.copyfile(
                    original.parent / "dataset" / "data" / name, stage / "dataset" / "data" / name
                )
    print(
        f"Wrote {folder / file}"
        + (f", and MNIST in {folder / 'dataset' / 'data'}" if with_data else "")
    )


def call_to_load(name: str, data_dir: Path | None, verify: bool = True) -> str:
    arguments = [] if name == "mnist" else [f'name="{name}"']
    if data_dir is not None:
        arguments.append(f"data_dir={json.dumps(os.path.abspath(data_dir), ensure_ascii=False)}")
    return f"load_mnist({', '.join(arguments if verify else [*arguments, 'verify=False'])})"
