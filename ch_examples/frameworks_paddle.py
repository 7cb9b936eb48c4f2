"""The experiment of frameworks_numpy, by Paddle's Model.fit. Expect 98% or more in 2 epochs.

Exercises: 1. Write the loop yourself, with loss.backward() and optimizer.step().
2. Paddle's own MNIST has labels of shape (N, 1). What shape has `guesses == labels` with those?
"""

from dataset.adapters.paddle import loader  # first, as it says how to install Paddle

# isort: split
from typing import Any

import numpy as np
import paddle
from paddle import nn

from ch_examples._lesson import run
from ch_examples.frameworks_numpy import Experiment, Result, report
from common.exchange import to_paddle


def train(experiment: Experiment) -> Result:
    network = nn.Sequential(
        nn.Conv2D(1, 16, 5), nn.MaxPool2D(2), nn.ReLU(),
        nn.Conv2D(16, 32, 5), nn.MaxPool2D(2), nn.ReLU(),
        nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, 10),
    )  # fmt: skip
    network.set_state_dict(to_paddle(experiment.network).state_dict())  # NumPy's initial weights
    losses = []

    class KeepLosses(paddle.callbacks.Callback):
        def on_train_batch_end(self, step: int, logs: Any = None) -> None:
            losses.append(np.ravel(logs["loss"]).item())

    model = paddle.Model(network)
    schedule = paddle.optimizer.lr.PolynomialDecay(experiment.learning_rate, experiment.steps, 0)
    optimizer = paddle.optimizer.SGD(schedule, network.parameters())
    model.prepare(optimizer, nn.CrossEntropyLoss(), paddle.metric.Accuracy())
    model.fit(
        loader(experiment.batches), epochs=experiment.epochs, log_freq=300, callbacks=[KeepLosses()]
    )
    scores: Any = model.evaluate(loader(experiment.test_batches), verbose=0)
    return losses, scores["acc"]


if __name__ == "__main__":
    run(lambda lesson: report(lesson, "Paddle", train), __doc__)
