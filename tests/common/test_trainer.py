import itertools
import re
import sys

import numpy as np
import pytest

from common._training import progress
from common.multi_layer_net import MultiLayerNet
from common.schedules import WarmupLinear
from common.trainer import Trainer


class Minimal:
    """Has only what the book's Trainer may ask of a network, and notes each call."""

    def __init__(self):
        self.params, self.calls = {"p": 0.0}, []

    def gradient(self, x, t):
        self.calls.append("gradient")
        return {"p": 1.0}

    def loss(self, x, t):
        self.calls.append("loss")
        return self.params["p"]

    def accuracy(self, x, t):
        self.calls.append(len(x))
        return 0.5


@pytest.mark.parametrize(("size", "batch_size"), [(300, 100), (300, 128), (120, 100), (30, 100)])
@pytest.mark.parametrize("epochs", [2, 20])
def test_one_measurement_an_epoch(size, batch_size, epochs, capsys):
    x, ends = np.zeros(size), []
    trainer = Trainer(
        Minimal(), x, x, x, x, epochs, batch_size, verbose=False, on_epoch=ends.append
    )
    trainer.train()
    assert trainer.iter_per_epoch == max(size / batch_size, 1)
    assert (
        len(trainer.train_loss_list) == trainer.current_iter == int(epochs * trainer.iter_per_epoch)
    )
    assert len(trainer.train_acc_list) == len(trainer.test_acc_list) == len(ends) == epochs
    assert capsys.readouterr().out == ""


def test_the_books_order_of_work():
    network, x = Minimal(), np.zeros(20)
    trainer = Trainer(network, x, x, x[:9], x[:9], 1, 10, evaluate_sample_num_per_epoch=5)
    trainer.train()
    assert network.calls == ["gradient", "loss", 5, 5, "gradient", "loss", 9]
    assert trainer.train_loss_list == [-0.01, -0.02] and trainer.final_test_acc == 0.5


@pytest.mark.parametrize(
    "name", ["sgd", "MOMENTUM", "Nesterov", "adagrad", "RMSProp", "adam", "AdamW", "Muon"]
)
def test_optimizer_names(name):
    optimizer = Trainer(Minimal(), [0], [0], [0], [0], optimizer=name).optimizer
    assert type(optimizer).__name__.lower() == name.lower() and optimizer.lr == 0.01


class Unsized:
    def __init__(self, items):
        self.items = items

    def __iter__(self):
        return iter(self.items)


@pytest.mark.parametrize("source", [list, Unsized])
def test_batches_schedule_and_callback(digits, source):
    x, t = digits[0][:3000] / 255, digits[1][:3000]
    network, passes, rates = MultiLayerNet(784, [50], 10, rng=0), [], []
    predict = network.predict
    network.predict = lambda x: passes.append(len(x)) or predict(x)
    trainer = Trainer(
        network,
        x_test=digits[2][:500] / 255,
        t_test=digits[3][:500],
        epochs=3,
        optimizer="adam",
        batches=source([(x[at : at + 50], t[at : at + 50]) for at in range(0, 3000, 50)]),
        schedule=WarmupLinear(0.01, warmup=0),
        on_epoch=lambda trainer: rates.append(trainer.optimizer.lr),
    )
    trainer.train()
    assert passes == ([50] * 60 + [500]) * 3 + [500]  # the last, since on_epoch may change weights
    assert rates == pytest.approx([0.01 * (1 - step / 180) for step in (59.5, 119.5, 179.5)])
    assert trainer.train_loss_list[0] > 2 and trainer.final_test_acc > 0.88


def test_without_a_callback_the_last_epochs_accuracy_is_not_measured_twice():
    network, x = Minimal(), np.zeros(7)
    Trainer(network, x_test=x, t_test=x, epochs=2, batches=[(0, 0)]).train()
    assert network.calls == ["gradient", "loss", 7] * 2


def test_a_source_without_a_length_is_not_counted_first():
    trainer = Trainer(Minimal(), epochs=2, batches=Unsized([(0, 0)] * 3))
    trainer.train()
    assert (trainer.current_iter, trainer.max_iter, trainer.current_epoch) == (6, 6, 2)


def test_mistakes():
    x = np.zeros(4)
    for options, words in [
        ({"batches": iter([(x, x)])}, "iterator"),
        ({"batches": []}, "no batch"),
        ({}, "Nothing to train on"),
        ({"x_train": x, "t_train": x[1:]}, "4 and t_train has 3"),
        ({"x_train": x, "t_train": x, "optimizer": "adamx"}, "adamx"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            Trainer(Minimal(), **options)


@pytest.mark.parametrize("screen", [True, False])
def test_progress_suits_a_screen_and_a_log(screen, capsys, monkeypatch):
    clock, x = itertools.count(), np.zeros(100)
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: screen)
    Trainer(Minimal(), x, x, x, x, 1, 1).train()
    out = capsys.readouterr().out
    assert re.search(r"loss -0\.\d+  \d+%  \d:\d\d left", out) and "test accuracy: 50.00%" in out
    assert (out.count("\n"), out.count("\r")) == ((2, 101) if screen else (8, 0))


def test_the_final_accuracy_is_of_the_weights_that_on_epoch_left():
    network, x = MultiLayerNet(2, [], 2), np.eye(2)

    def swap_the_classes(trainer):
        network.params["W1"] = -network.params["W1"]

    network.params["W1"] = np.eye(2)
    trainer = Trainer(network, None, None, x, x, 1, batches=[(x, x)], on_epoch=swap_the_classes)
    trainer.train()
    assert (trainer.test_acc_list, trainer.final_test_acc) == ([1], 0)


def test_the_line_says_when_the_books_way_measures(capsys):
    x = np.zeros(20)
    Trainer(Minimal(), x, x, x, x, 1, 10).train()
    assert "test 50.00%  (after the epoch's first step)" in capsys.readouterr().out
