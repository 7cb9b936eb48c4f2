"""Digits drawn from strokes, in the styles that MNIST's writers seldom used, and the usual ones."""

from __future__ import annotations

import numpy as np

from ch_examples._lesson import Array
from dataset._images.pictures import Image, ImageDraw
from dataset.handwriting._fit import like_mnist

_SIDE = 160  # of the picture that is drawn, before it is shrunk to 28x28
_PIXELS_PER_UNIT = 9
_GRID_CENTRE = (3, 5)

# Points x,y on a grid that is 6 wide and 10 high. A curve runs through the points between two
# semicolons. A curve that starts with "- " goes on from the end of the one before, with a corner.
STYLES = {
    0: [
        "3,0 0.7,1.5 0,5 0.7,8.5 3,10 5.3,8.5 6,5 5.3,1.5 3,0",
        "3.5,0 0.7,2 0,6 1.5,9.7 4.5,9.3 6,5 5,1.2 2,0.8",
        "2,0.5 0,4 0.7,8.5 3,10 5.3,8.5 6,4 4,0.3",
    ],
    1: [
        "3,0 3,10",
        "1.8,1.7 3.5,0; - 3.5,10",
        "0,4 2.5,2 4,0; - 4,10",
        "-0.5,6 2,3.5 4,0; - 4,10",
        "0.8,2.5 3,0; - 3,10; 0.5,10 5.5,10",
        "0,4 3,0; - 3,10; 0,10 6,10",
    ],
    2: [
        "0.3,2.5 1.3,0.5 3.3,0 5.3,1.5 4.7,4.5 0,10; - 6.5,10",
        "0.5,1.5 3,0 5,2 4,6.5 1.5,9.7 0,9 1,7.5 3.5,8.5 6.5,10",
        "0.3,0.7 3,0 5,0.7; - 0,10; - 6,9.7",
        "1.5,3.5 0.5,2 2.5,0 5,1.5 4,5.5 0,10; - 2,9.2 4.5,10 6.5,9.2",
    ],
    3: [
        "0.3,1.2 3,0 5.2,1.8 4.2,4 2,4.8; - 4.7,5.5 5.7,7.7 3.5,10 0,9",
        "0.3,0 5.5,0; - 2,4.3; - 4.7,4.8 5.7,7.5 3.3,10 0,9",
        "0,0.3 4,0.2 5.2,2.3 3.5,4.5 0.8,4.8; - 4.3,5.3 5.5,7.7 4,9.7 0,10",
    ],
    4: [
        "4.5,10 4.5,0; - 0,6.8; - 6.5,6.8",
        "4.3,0 0,6.5; - 6.5,6.5; 4.5,0.3 4.3,10",
        "3.5,0 0,6.5; - 6.5,6.5; 4.3,3.5 4.3,10",
        "1,0 0.3,5.5; - 6.5,5.5; 4.8,0.3 4.7,10",
        "0.5,0 0.5,3.5 2,5 5,4.5; 5.2,0 5,10",
        "5,10 5,0; - 0,5.5; - 5.7,5.5",
    ],
    5: [
        "5.8,0 1,0; - 0.5,4.5; - 3,3.8 5.5,5.5 5.3,8.5 2.7,10 0,9",
        "1.2,0.3 0.7,4.3; - 4,4.2 5.3,7 3.3,9.8 0,9.3; 1.8,0.6 6.8,0",
        "5.7,0.2 0.7,0.2; - 0.7,4.8; - 4.3,4.8 5.5,7.2 4.3,9.7 0.3,10",
    ],
    6: [
        "4.8,0 1.7,2.3 0.2,6.3 1.3,9.5 4.2,9.7 5.7,7.2 3.7,5 0.5,6.7",
        "5.5,1.3 3.5,0 1,1.5 0,6 1.3,9.5 4.3,9.7 6,7 4,4.3 1.5,4.7 0,6.5",
        "4,0 0.7,6 0.8,9 3.3,10 5.5,8 4,5.3 1,5.8",
    ],
    7: [
        "0,0 6,0; - 2,10",
        "0,0 6,0; - 2.3,10; 1.5,5.2 6.5,5",
        "0,2.5 0.2,0; - 6,0; - 4,5 3,10",
        "0,0.5 3,0.6 5.5,0; - 3.5,10; 2,5.5 7,5",
    ],
    8: [
        "3,0 0.8,1.5 1.8,4 4.8,6.2 5.3,8.7 3,10 0.6,8.7 1.2,6.2 4.3,3.8 5.2,1.3 3,0",
        "3,4.5 0.8,3.3 1,0.8 3,0 5,0.8 5.2,3.3 3,4.5; - 0.4,6 0.6,9 3,10 5.4,9 5.6,6 3,4.5",
        "5,1 3,0 0.8,1.7 3,5 4.8,8 2.7,10 0.7,8.3 3,4.7 6,1",
    ],
    9: [
        "5.5,1.5 3,0 0.4,1.7 0.7,4.3 3,5 5.5,3.3; 5.6,0.8 5,10",
        "5.8,3.5 4,5.4 1.3,5.2 0,2.8 1.7,0.3 4.6,0.5 6,4 5,8.5 2.7,10 0.4,8.8",
        "5.3,1 2.7,0 0.4,2.3 2,4.7 5.3,3; 5.5,0.7 5.5,7 4,9.7 0.5,9.5",
        "5.3,4 2.5,4.9 0.3,3 1.7,0.3 4.5,0.3 5.6,3 2.3,10",
    ],
}


def draw_digits(count: int, seed: int) -> tuple[Array, Array]:
    """uint8 images (count, 1, 28, 28), and their labels."""
    rng, labels = np.random.default_rng(seed), np.arange(count) % 10
    images = [_draw(str(rng.choice(STYLES[label])), rng) for label in labels.tolist()]
    return np.array(images)[:, None], labels


def _draw(style: str, rng: np.random.Generator) -> Array:
    slant, width = rng.normal(-0.05, 0.15), rng.uniform(0.65, 1.35)
    picture, thickness = Image.new("L", (_SIDE, _SIDE)), int(rng.integers(3, 15))
    end = np.zeros((0, 2))
    for text in style.split("; "):
        points = np.array([point.split(",") for point in text.removeprefix("- ").split()], float)
        points += rng.normal(0, 0.28, points.shape)
        points = np.concatenate([end, points]) if text.startswith("- ") else points
        end = points[-1:]
        x, y = (_curve_through(points) - _GRID_CENTRE).T
        line = _SIDE / 2 + _PIXELS_PER_UNIT * np.column_stack([width * x + slant * y, y])
        ImageDraw.Draw(picture).line(line.ravel().tolist(), 255, thickness, joint="curve")
    return like_mnist(np.asarray(picture, np.float32) / 255)


def _curve_through(points: Array) -> Array:
    """Twice, put a point between each two, bent by their neighbours (the four-point scheme)."""
    for _ in range(2):
        padded = np.concatenate([points[:1], points, points[-1:]])
        middles = (9 * (padded[1:-2] + padded[2:-1]) - padded[:-3] - padded[3:]) / 16
        points = np.insert(points, range(1, len(points)), middles, axis=0)
    return points
