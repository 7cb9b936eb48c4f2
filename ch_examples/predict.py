"""Your own handwriting: python -m ch_examples.predict PICTURE...

Draw some digits in Paint, or photograph them. find_digits makes each one look like MNIST's, and the
network that train_reader trained reads it. The percentage is the chance that all are right.

Exercises: 1. Pass --out figures, and compare what the network saw with what you drew.
2. Draw some letters. Which ones does the network take for digits?
"""

from __future__ import annotations

import argparse
import glob
import sys
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ch_examples._lesson import WEIGHTS, Array, Figure, show_figures
from ch_examples._reader import NO_DIGIT, make_network
from common.functions import softmax
from common.network import Sequential
from dataset._console import print_any_name
from dataset._images.drawing import fill_grid, new_figure
from dataset._images.pictures import open_picture
from dataset.handwriting import Box, Digit, TouchingDigit, find_writing
from dataset.handwriting._lookalikes import lookalike
from dataset.transforms import Standardize

UNSURE_BELOW = 0.8
SPECK_BELOW = 0.35  # of the height of the tallest digit in its line
MOST_PICTURES_DRAWN = 12
MOST_DIGITS_DRAWN = 40  # of one picture


class Reading(NamedTuple):
    lines: list[list[Digit]]
    probabilities: Array  # (digits, 10), in reading order. What a row lacks of 1 is for "no digit"
    signs: Sequence[Sequence[str]]  # what stands before each digit, such as "-" or "."
    unread: Sequence[Box]
    has_tiny_digit: bool
    lookalikes: Sequence[str | None]  # for each digit, a sign that it may be

    @property
    def text(self) -> str:
        answers = iter(self.probabilities.argmax(axis=1))
        return "/".join("".join(f"{sign}{next(answers)}" for sign in line) for line in self.signs)


def load_network() -> Sequential:
    network = make_network()
    network.load_params(WEIGHTS / "deep_convnet.npz")
    return network


def read(network: Sequential, picture: str | Path | Array) -> Reading:
    def probabilities(images: Array) -> Array:
        scores = network.predict(Standardize.of("mnist")(images[:, None]))  # as in training
        return softmax(scores)[:, :NO_DIGIT]

    lines, signs, unread = find_writing(picture, probabilities)
    images = np.array([digit.image for digit in chain(*lines)])
    heights = [[digit.box[3] - digit.box[1] for digit in line] for line in lines]
    has_tiny_digit = any(min(line) < SPECK_BELOW * max(line) for line in heights)
    chances = probabilities(images)
    answers = iter(chances.argmax(axis=1))
    lookalikes = [lookalike(line, n, next(answers)) for line in lines for n in range(len(line))]
    return Reading(lines, chances, signs, unread, has_tiny_digit, lookalikes)


def describe(reading: Reading) -> str:
    confidence = min(reading.probabilities.max(axis=1).prod(), 0.999)  # never rounded up to 100%
    answer = f"{reading.text} ({confidence:.1%})"
    doubts = " ".join(doubts_about(reading))
    return f"unsure: {answer}. {doubts}" if doubts else answer


def doubts_about(reading: Reading) -> Iterator[str]:
    digits = list(chain(*reading.lines))
    for place, chances in enumerate(reading.probabilities):
        second, best = np.argsort(chances)[-2:]
        which = f"Mark {place + 1}, the {best}," if len(digits) > 1 else "It"
        if chances[best] < UNSURE_BELOW:
            is_no_digit = 1 - chances.sum() > chances[second]
            yield f"{which} may be {'no digit' if is_no_digit else second}."
        elif reading.lookalikes[place]:
            yield f"{which} may be {reading.lookalikes[place]}."
    if any(isinstance(digit, TouchingDigit) for digit in digits):
        yield "Some digits seem to touch, or a letter was taken for two digits."
    if reading.has_tiny_digit:
        yield "A small digit may be a speck."
    if reading.unread:
        yield "Some ink was not read."


def draw(readings: dict[str, Reading]) -> Figure:
    """A row for each picture: its boxes, and beside it what the network saw."""
    figure = new_figure(10, 3 * len(readings))
    rows = figure.subfigures(len(readings), 2, squeeze=False)
    for (left, right), (path, reading) in zip(rows, readings.items()):
        picture, (width, height) = open_picture(path, 800)
        axes, digits = left.add_subplot(), list(chain(*reading.lines))
        axes.imshow(picture.convert("RGB"), extent=(0, width, height, 0))
        for boxes, colour in (([d.box for d in digits], "#d62728"), (reading.unread, "orange")):
            for x0, y0, x1, y1 in boxes:
                axes.plot([x0, x1, x1, x0, x0], [y0, y0, y1, y1, y0], color=colour, linewidth=1)
        axes.set(xticks=[], yticks=[], title=reading.text)
        images = np.array([digit.image for digit in digits[:MOST_DIGITS_DRAWN]])
        fill_grid(right, images, None, reading.probabilities, None, columns=8)
    return figure


def expand(name: str) -> list[str]:
    """Windows's shells leave *.png for the program to expand."""
    return [name] if Path(name).exists() else sorted(glob.glob(name)) or [name]


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pictures", nargs="+", metavar="PICTURE")
    parser.add_argument("--out", type=Path, help="a folder in which to draw what the network saw")
    options = parser.parse_args()
    print_any_name()

    network, readings, exit_code = load_network(), {}, 0
    for path in chain(*map(expand, options.pictures)):
        try:
            readings[path] = read(network, path)
            print(f"{path}: {describe(readings[path])}")
        except ValueError as error:
            print(f"error: {error}", file=sys.stderr)
            exit_code = 1

    if options.out and readings:
        options.out.mkdir(parents=True, exist_ok=True)
        drawn = dict(list(readings.items())[:MOST_PICTURES_DRAWN])
        draw(drawn).savefig(options.out / "predict.png")
        print(f"saved {options.out / 'predict.png'}, of {len(drawn)} picture(s)", file=sys.stderr)
        show_figures()
    return exit_code


if __name__ == "__main__":
    sys.exit(main())
