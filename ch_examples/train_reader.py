"""Trains the network that `predict` uses: chapter 8's, with more styles and an honest confidence.

MNIST was written in the United States, and has few 1s with an upstroke or closed 4s. So we add
digits that a script draws. Then we scale the scores, so that answers given with 90% confidence are
right about 90% of the time on images that were kept out of the training.

Exercises: 1. Add your own way of writing a digit to _strokes.py, and train again.
2. Leave out the scaling. Why is the confidence then never much above 91%?
"""

import numpy as np

from ch_examples._lesson import Array, Lesson, run
from ch_examples._strokes import draw_digits
from ch_examples.ch08_deep_convnet import make_network, train
from common.functions import softmax, softmax_loss
from common.network import Sequential
from dataset import plot
from dataset.subsets import split_validation
from dataset.transforms import Standardize


def calibrate(network: Sequential, x: Array, t: Array) -> None:
    """Multiply the last layer by the factor that gives the lowest loss. No answer changes."""
    scores = network.predict(x)
    factor = min(np.linspace(0.5, 5, 91), key=lambda factor: softmax_loss(factor * scores, t))
    network.layers[-1].W *= factor
    network.layers[-1].b *= factor


def main(lesson: Lesson) -> None:
    (x, t), (x_test, t_test) = lesson.load(normalize=False, flatten=False)
    x_drawn, t_drawn = draw_digits(len(x) // 8, lesson.seed)
    lesson.save(plot.grid(x_drawn, t_drawn, count=80), "train_reader_styles")
    everything = np.concatenate([x, x_drawn]), np.concatenate([t, t_drawn])
    training, (x_val, t_val) = split_validation(*everything, size=0.04, seed=lesson.seed)

    network, standardize = make_network(), Standardize.of("mnist")
    train(network, training, (x_val, t_val), 1 if lesson.quick else 8, lesson)
    calibrate(network, standardize(x_val), t_val)
    if lesson.save_weights:
        network.save_params(lesson.save_weights)

    probabilities = softmax(network.predict(standardize(x_test)))
    print(f"mean confidence: {probabilities.max(axis=1).mean():.2%}")
    print(f"test accuracy: {np.mean(probabilities.argmax(axis=1) == t_test):.2%}")


if __name__ == "__main__":
    run(main, __doc__, fashion=False, saves=True)
