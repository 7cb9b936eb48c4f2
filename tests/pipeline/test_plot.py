from types import SimpleNamespace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

from dataset import plot
from dataset.augment import RandomAffine
from dataset.transforms import Standardize, ToSigned, ToThreeChannels, ToUnit


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def drawn(axes):
    return np.atleast_3d(axes.images[0].get_array())[:, :, 0]


@pytest.mark.parametrize("scale", [np.asarray, np.float32, ToUnit(), ToSigned(), Standardize.of()])
def test_any_layout_or_scaling_draws_the_same(digits, scale):
    x = digits[2][:2]
    for batch in (x, x.reshape(2, 784), x[:, None], x[..., None], ToThreeChannels()(x)):
        assert_allclose(drawn(plot.grid(scale(batch)).axes[0]), x[0] / 255, atol=1e-6)
        for one in (scale(batch)[0], scale(batch)[:1]):
            assert_allclose(drawn(plot.image(one).axes[0]), x[0] / 255, atol=1e-6)


def test_a_faint_picture_is_stretched_and_a_grey_one_is_not(digits):
    x = digits[2][:2] / 255
    for figure in (plot.grid(x * 8e-6), plot.image(x[0] * 8e-6)):
        assert_allclose(drawn(figure.axes[0]), x[0], atol=1e-6)
    assert_allclose(drawn(plot.image(x[0] / 2).axes[0]), x[0] / 2)
    assert not drawn(plot.image(x[0] * 0).axes[0]).any()


def test_wrong_predictions_are_marked(digits):
    x, t = digits[2][:3], digits[3][:3]  # 7, 2, 1
    figure = plot.grid(x, np.eye(10)[t], np.eye(10)[[7, 3, 1]])
    assert [axes.get_title() for axes in figure.axes] == ["7", "3 (is 2)", "1"]
    assert [axes.title.get_color() == "black" for axes in figure.axes] == [True, False, True]


def test_names_stay_text(digits):
    classes = [f"$_{n}^$" for n in range(10)]  # not valid as mathematics
    plot.grid(*digits[2:], classes=classes, count=2).savefig("grid.png")
    figure = plot.class_counts(digits[1], classes=classes)
    figure.savefig("counts.png")
    assert [bar.get_height() for bar in figure.axes[0].patches] == np.bincount(digits[1]).tolist()
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == classes


def test_histogram(digits):
    counts = plot.pixel_histogram(digits[2][:100], bins=2).axes[0].patches[0].get_data().values
    assert counts.tolist() == [np.sum(digits[2][:100] < 128), np.sum(digits[2][:100] >= 128)]


def test_augmentation(digits):
    images = [
        drawn(axes)
        for axes in plot.augmentation(digits[2], RandomAffine(30), count=2, draws=2).axes
    ]
    assert_allclose(images[1], digits[2][1] / 255)
    assert len({image.tobytes() for image in images}) == 6


def test_learning_curves():
    axes = plot.learning_curves({"_a$^$": [3, 2], "b": [1, 0]}, yscale="log").axes[0]
    axes.figure.savefig("curves.png")
    assert [list(line.get_ydata()) for line in axes.lines] == [[3, 2], [1, 0]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_a$^$", "b"]
    trainer = SimpleNamespace(train_loss_list=[3, 2, 1], train_acc_list=[], test_acc_list=[0.5])
    losses, accuracies = plot.learning_curves(trainer).axes
    assert losses.lines[0].get_xydata().tolist() == [[1, 3], [2, 2], [3, 1]]
    assert [line.get_xydata().tolist() for line in accuracies.lines] == [[[1, 0.5]]]


@pytest.mark.parametrize("kind", [list, np.array])
def test_several_runs_are_drawn_as_their_mean_and_spread(kind):
    axes = plot.learning_curves({"a": kind([[1, 4, 0], [3, 4, 0], [5, 4, 3]])}).axes[0]
    (line,), (band,) = axes.lines, axes.collections
    assert line.get_ydata().tolist() == [3, 4, 1]
    assert {y for x, y in band.get_paths()[0].vertices if x == 0} == {1, 5}
    with pytest.raises(ValueError, match="differ in length"):
        plot.learning_curves({"a": [[1, 2], [1]]})


def test_confusion_matrix_has_labels_down_and_answers_across():
    axes = plot.confusion_matrix([0, 0, 2, 2], np.eye(3)[[0, 1, 0, 0]]).axes[0]
    cells = {text.get_position(): text.get_text() for text in axes.texts}
    assert cells == {(0, 0): "1", (1, 0): "1", (0, 2): "2"}


def test_filters_and_feature_maps():
    values = np.random.default_rng(0).normal(size=(1, 30, 24, 24))
    for figure in (plot.feature_maps(values), plot.feature_maps(values[0]), plot.grid(values)):
        assert_allclose([drawn(axes) for axes in figure.axes], values[0] / np.abs(values).max())
    W = values.reshape(15, 2, 24, 24)
    assert_allclose(drawn(plot.filters(W).axes[3]), W[1, 1] / np.abs(W[1]).max())
