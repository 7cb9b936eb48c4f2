"""Chapter 7: im2col turns a convolution's loops into one matrix product.

Each window of the image becomes a row, and each filter a column. Expect the same numbers from
loops, from im2col and from the Convolution layer, and the loops to be far slower.

Exercises: 1. How many times larger than the images is the matrix of windows, and why?
2. Write max pooling with im2col.

Write this chapter's code yourself: ch07_convolution.ipynb, in the workbook (docs/workbook.md).
"""

import time

import numpy as np

from ch_examples._lesson import Array, Lesson, panels, run
from common.layers import Convolution
from common.util import im2col

EDGE = np.array([[-1.0, 0, 1], [-2, 0, 2], [-1, 0, 1]])  # answers to a change from left to right
FILTERS = np.array([[EDGE], [EDGE.T]])  # (2, 1, 3, 3)


def by_loops(x: Array) -> Array:
    out = np.zeros((len(x), 2, 26, 26))
    for n, f, i, j in np.ndindex(out.shape):
        out[n, f, i, j] = np.sum(x[n, :, i : i + 3, j : j + 3] * FILTERS[f])
    return out


def by_im2col(x: Array) -> Array:
    windows = im2col(x, 3, 3)  # (N*26*26, 9)
    out = windows @ FILTERS.reshape(2, 9).T  # (N*26*26, 2)
    return out.reshape(len(x), 26, 26, 2).transpose(0, 3, 1, 2)  # (N, 2, 26, 26)


def by_the_layer(x: Array) -> Array:
    return Convolution(FILTERS, np.zeros(2)).forward(x)


def main(lesson: Lesson) -> None:
    tiny = np.arange(9).reshape(1, 1, 3, 3)
    print(f"an image:\n{tiny[0, 0]}\nits 2x2 windows, one to a row:\n{im2col(tiny, 2, 2)}")

    x = lesson.load(flatten=False)[0][0][:100]
    results = []
    for convolve in (by_loops, by_im2col, by_the_layer):
        start = time.perf_counter()
        results.append(convolve(x))
        took, difference = time.perf_counter() - start, np.abs(results[-1] - results[0]).max()
        print(f"{convolve.__name__}: {1000 * took:.1f} ms, largest difference {difference:.1e}")

    figure, row = panels(3)
    row[0].imshow(x[0, 0], "gray")
    for axes, edges in zip(row[1:], results[1][0]):
        axes.imshow(edges, "RdBu_r", vmin=-4, vmax=4)
    for axes, title in zip(row, ("the image", "vertical edges", "horizontal edges")):
        axes.set(title=title, xticks=[], yticks=[])
    lesson.save(figure, "ch07_im2col")


if __name__ == "__main__":
    run(main, __doc__)
