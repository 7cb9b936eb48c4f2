"""How many pictures `predict` reads exactly right: python -m benchmarks.handwriting [FOLDER]

FOLDER has pictures and a labels.tsv with the columns path and label, and perhaps kind. Or it has a
folder for each label, such as 7/mine.png. Without FOLDER, synthetic pictures are made.
"""

from __future__ import annotations

import csv
import importlib
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ch_examples import predict
from common.network import Sequential
from dataset.transforms import Standardize
from mnist import load_mnist

synthetic: Any = importlib.import_module("tests.synthetic")
KINDS = {
    "enlarged test digits": synthetic.enlarged,
    "test digits on ruled paper": synthetic.ruled,
    "test digits on squared paper": partial(synthetic.ruled, squared=True),
    "thin lines": synthetic.thin_line,
    "fonts": synthetic.typed,
}


def text_of(network: Sequential, picture: Any) -> str:
    try:
        return predict.read(network, picture).text
    except ValueError:
        return "refused"  # which counts as a mistake


def accuracies(count: int, seed: int, names: Iterable[str] = KINDS) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        _, (x, t) = load_mnist(normalize=False, flatten=False, data_dir=folder, cache=False)
    network, rng = predict.load_network(), np.random.default_rng(seed)
    x, t = x[:count], t[:count]
    scores = {"clean test digits": network.accuracy(Standardize.of("mnist")(x), t)}
    for name in names:
        make, sources = KINDS[name], x[:, 0] if "test digits" in name else t
        for kind in ("drawing", "photo"):
            texts = [text_of(network, make(source, rng, kind == "photo")) for source in sources]
            scores[f"{name}, {kind}"] = float(np.mean(np.array(texts) == t.astype(str)))
    return scores


def labelled_pictures(folder: Path) -> list[dict[str, str]]:
    if not (folder / "labels.tsv").exists():
        paths = sorted(folder.glob("[0-9]*/*.*"))
        return [{"path": str(p.relative_to(folder)), "label": p.parent.name} for p in paths]
    with open(folder / "labels.tsv", encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def measure_folder(folder: Path) -> None:
    network, results, slowest = predict.load_network(), defaultdict(list), 0.0
    for row in labelled_pictures(folder):
        start = time.perf_counter()
        text = text_of(network, folder / row["path"])
        slowest = max(slowest, time.perf_counter() - start)
        if text != row["label"]:
            print(f"wrong: {row['path']} is {row['label']}, but was read as {text}")
        total = "all, one digit" if len(row["label"]) == 1 else "all, several digits"
        for kind in (total, row.get("kind", "pictures")):
            results[kind].append(text == row["label"])
    for kind, right in sorted(results.items()):
        print(f"{kind:<22}{sum(right):>5} of {len(right):<5}{np.mean(right):.1%}")
    print(f"the slowest took {slowest:.2f} s" if results else f"{folder} has no labelled pictures")


if __name__ == "__main__":
    argument = sys.argv[1] if sys.argv[1:] else "100"
    if Path(argument).is_dir():
        measure_folder(Path(argument))
    else:
        for title, score in accuracies(int(argument), seed=0).items():
            print(f"{title:<40}{score:.1%}")
