"""Chapter 1: look at the data before you train on it.

An image is 28x28 numbers from 0 (background) to 255 (ink), and a label is one number. Expect
classes of about equal size, and four pixels in five of MNIST to be exactly 0.

Exercises: 1. Draw the mean image of each class with plot.grid.
2. How many pixels are 0 in every training image?
"""

import numpy as np

from ch_examples._lesson import Lesson, run
from dataset import plot
from dataset.mnist import load_mnist


def main(lesson: Lesson) -> None:
    (x, t), (x_test, _) = load_mnist(normalize=False, flatten=False, name=lesson.name)
    print(f"training images {x.shape} {x.dtype}: (count, channels, height, width)")
    print(f"test images     {x_test.shape}")
    print(f"first labels    {t[:10]}")
    print(f"class counts    {np.bincount(t)}")
    print(f"blank pixels    {np.mean(x == 0):.1%}")

    # The defaults suit a fully connected network. The pixels are divided by 255 already.
    (flat, one_hot), _ = load_mnist(one_hot_label=True, name=lesson.name)
    print(f"by default      {flat.shape} {flat.dtype}, from {flat.min()} to {flat.max()}")
    print(f"one-hot for {t[0]}   {one_hot[0]}")

    lesson.save(plot.grid(x, t, classes=lesson.classes), "ch01_grid")
    lesson.save(plot.class_counts(t, classes=lesson.classes), "ch01_class_counts")
    lesson.save(plot.pixel_histogram(x), "ch01_pixels")


if __name__ == "__main__":
    run(main, __doc__)
