"""Your own handwriting: python -m ch_examples.predict PICTURE...

Draw one digit in Paint, or photograph one. to_mnist makes it look like MNIST's, and chapter 8's
network reads it. That network was taught to aim at 91%, so expect about that for a clear digit.

Exercises: 1. Pass --out figures, and compare what the network saw with what you drew.
2. Draw a letter. What does the network say, and how sure is it?
"""

from __future__ import annotations

import argparse
import glob
import io
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ch_examples._lesson import WEIGHTS, show_figures
from ch_examples.ch08_deep_convnet import make_network
from common.functions import softmax
from dataset import plot
from dataset.handwriting import to_mnist
from dataset.transforms import Standardize


def expand(names: list[str]) -> Iterator[str]:
    """Windows's shells leave *.png for the program to expand."""
    for name in names:
        matches = [] if Path(name).exists() else sorted(glob.glob(name))
        yield from matches or [name]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pictures", nargs="+", metavar="PICTURE")
    parser.add_argument("--out", type=Path, help="a folder in which to draw what the network saw")
    options = parser.parse_args()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may be outside the console's code page
        sys.stdout.reconfigure(errors="backslashreplace")

    network = make_network()
    network.load_params(WEIGHTS / "deep_convnet.npz")
    standardize = Standardize.of("mnist")  # as in training
    images, digits, failures = [], [], 0
    for path in expand(options.pictures):
        try:
            images.append(to_mnist(path))
        except ValueError as error:
            print(f"error: {error}", file=sys.stderr)
            failures += 1
            continue
        x = standardize(images[-1].reshape(1, 1, 28, 28))
        probabilities = softmax(network.predict(x)[0])
        digits.append(probabilities.argmax())
        print(f"{path}: {digits[-1]} ({probabilities.max():.1%})")

    if options.out and images:
        options.out.mkdir(parents=True, exist_ok=True)
        plot.grid(np.array(images), digits, count=100).savefig(options.out / "predict.png")
        print(f"saved {options.out / 'predict.png'}", file=sys.stderr)
        show_figures()
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
