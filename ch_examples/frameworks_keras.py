"""The experiment of frameworks_numpy, by Keras's fit. Expect 98% or more in 2 epochs.

Keras needs a backend. Unless you have TensorFlow, set KERAS_BACKEND=torch before you run this.

Exercises: 1. Bring the trained weights back with common.exchange.copy_weights, and test them.
2. Pass the test batches to fit as validation_data.
"""

from dataset.adapters.keras import loader  # first, as it says how to install Keras

# isort: split
import keras
from keras import layers

from ch_examples._lesson import run
from ch_examples.frameworks_numpy import Experiment, Result, report
from common.exchange import to_keras


def train(experiment: Experiment) -> Result:
    model = keras.Sequential([
        keras.Input((28, 28, 1)),  # channels come last in Keras
        layers.Conv2D(16, 5), layers.MaxPool2D(2), layers.ReLU(),
        layers.Conv2D(32, 5), layers.MaxPool2D(2), layers.ReLU(),
        layers.Flatten(), layers.Dense(128, "relu"), layers.Dense(10),
    ])  # fmt: skip
    model.set_weights(to_keras(experiment.network).get_weights())  # NumPy's initial weights
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    schedule = keras.optimizers.schedules.PolynomialDecay(
        experiment.learning_rate, experiment.steps, 0
    )
    model.compile(keras.optimizers.SGD(schedule), loss, metrics=["accuracy"])

    losses: list[float] = []
    keep_losses = keras.callbacks.LambdaCallback(
        on_train_batch_begin=lambda batch, logs: model.reset_metrics(),  # or losses are averaged
        on_train_batch_end=lambda batch, logs: losses.append(logs["loss"]),
    )
    # The batches are shuffled already, and shuffle=False keeps them in NumPy's order.
    model.fit(
        loader(experiment.batches),
        epochs=experiment.epochs,
        shuffle=False,
        callbacks=[keep_losses],
        verbose=2,
    )
    return losses, model.evaluate(loader(experiment.test_batches), verbose=0)[1]


if __name__ == "__main__":
    run(lambda lesson: report(lesson, "Keras", train), __doc__)
