import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from dataset import transforms as T
from dataset.augment import ElasticDistortion, GaussianNoise, RandomAffine
from dataset.variants import RandomBinarize

SHAPES = [(-1, 784), (-1, 28, 28), (-1, 1, 28, 28), (-1, 28, 28, 1)]


@pytest.fixture
def x(digits):
    return digits[2][:16]  # read-only, so nothing may change it


def test_scaling_cannot_happen_twice(x):
    unit = x.astype(np.float32) / 255
    for source in (x, x.astype(np.int64), unit, x / 255, T.ToUnit()(x)):
        results = [T.ToUnit()(source), T.ToSigned()(source), T.Standardize(0.2, 0.4)(source)]
        assert {result.dtype for result in results} == {np.dtype(np.float32)}
        assert_allclose(results, [unit, 2 * unit - 1, (unit - 0.2) / 0.4], atol=1e-6)
    for wrong in (x.astype(float), T.Standardize.of("mnist")(x), T.ToSigned()(x)):
        with pytest.raises(ValueError, match=r"on \[0, 1\], but these run"):
            T.ToUnit()(wrong)
    with pytest.raises(ValueError, match="Divide figures"):
        T.Standardize(33.3, 78.6)


def test_fit_and_inverse(digits, x):
    fitted, known = T.Standardize.fit(digits[0]), T.Standardize.of("mnist")
    assert (fitted.mean, fitted.std) == pytest.approx((known.mean, known.std), abs=1e-5)
    assert_allclose(fitted.inverse(fitted(x)), x / 255, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_layouts(x, shape):
    given = x.reshape(shape)
    assert_array_equal(T.Flatten()(given), x.reshape(16, 784))
    assert_array_equal(T.ToNCHW()(given), x[:, None])
    assert_array_equal(T.ToNHWC()(given), x[..., None])
    assert_array_equal(T.ToNHWC()(T.ToThreeChannels()(given)), np.stack([x] * 3, axis=-1))
    padded = T.Pad(2)(given)
    assert padded.ndim == given.ndim
    assert_array_equal(padded.reshape(16, 32, 32), np.pad(x, [(0, 0), (2, 2), (2, 2)]))
    with pytest.raises(ValueError, match=r"image\[None\]"):
        T.ToNCHW()(x[0])


@pytest.mark.parametrize(("height", "width"), [(32, 32), (14, 14), (9, 50)])
def test_resize_as_pillow_does(x, height, width):
    pictures = [Image.fromarray(image.astype(np.float32)) for image in x]
    want = np.stack([p.resize((width, height), Image.Resampling.BILINEAR) for p in pictures])
    assert_allclose(T.Resize(height, width)(x / 255), want / 255, atol=1e-5)
    assert_allclose(T.Resize(height, width)(x), want, atol=0.501)


def test_saving_and_pickling(x):
    steps = [T.Pad(2), T.Compose([T.Resize(np.int64(16)), T.Standardize.fit(x)]), T.ToNHWC()]
    T.save_transform("prepare.json", T.Compose(steps))
    for again in (T.load_transform("prepare.json"), pickle.loads(pickle.dumps(T.Compose(steps)))):
        assert_array_equal(again(x), T.Compose(steps)(x))
    with pytest.raises(ValueError, match="augmentation"):
        T.save_transform("prepare.json", RandomAffine(5))
    Path("v1.json").write_text('{"format": 1, "steps": [{"name": "Pad", "width": 1}]}', "utf-16")
    assert T.load_transform("v1.json").transforms == (T.Pad(1),)
    Path("bad.json").write_text('{"format": 1, "steps": [{"name": "exec"}]}')
    with pytest.raises(ValueError, match=r"bad\.json is not a saved transform"):
        T.load_transform("bad.json")


class Extreme(np.random.Generator):
    """Always draws the top of the range."""

    def uniform(self, low, high, size):
        return np.full(size, float(high))


def test_affine_as_pillow_does(x):
    top = Extreme(np.random.PCG64())
    assert_array_equal(RandomAffine(0)(x), x)
    assert_array_equal(RandomAffine(90)(x, top), np.rot90(x, axes=(1, 2)))
    assert_array_equal(RandomAffine(0, 2 / 28)(x, top)[:, 2:, 2:], x[:, :-2, :-2])
    assert_allclose(
        RandomAffine(0, scale=(2, 2))(x)[:, 1:-1, 1:-1], T.Resize(56)(x)[:, 15:41, 15:41], atol=1
    )
    framed = np.pad(x, [(0, 0), (4, 4), (4, 4)]).astype(np.float32)
    want = [Image.fromarray(image).rotate(25, Image.Resampling.BILINEAR) for image in framed]
    assert_allclose(RandomAffine(25)(framed, top), np.stack(want), atol=0.01)


@pytest.mark.parametrize(
    "augment", [RandomAffine(20, 0.1, (0.9, 1.1)), ElasticDistortion(), GaussianNoise()]
)
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1 / 255), np.float64(1 / 255)])
def test_each_image_gets_its_own_draw(x, augment, shape, scale):
    same = (x[[0] * 6] * scale).astype(scale.dtype).reshape(shape)
    out = augment(same, np.random.default_rng(0))
    assert (out.shape, out.dtype) == (same.shape, same.dtype)
    assert len({image.tobytes() for image in out}) == 6
    assert 0 <= out.min() <= out.max() <= same.max() * 1.01
    assert 0.5 < (out > same.max() / 2).sum() / (same > same.max() / 2).sum() < 1.5
    assert_array_equal(pickle.loads(pickle.dumps(augment))(same, np.random.default_rng(0)), out)


@pytest.mark.parametrize(
    "augment", [RandomAffine(45, 0, (0.5, 0.6)), T.Pad(3), ElasticDistortion(10)]
)
def test_corners_take_the_background(x, augment):
    for images in (255 - x, T.Standardize.of("mnist")(x)):
        assert np.all(augment(images)[:, [0, -1], [0, -1]] == images[0, 0, 0])


@pytest.mark.parametrize(
    "augment", [RandomAffine(20, 0.1), ElasticDistortion(), GaussianNoise(), RandomBinarize()]
)
@pytest.mark.parametrize("wrap", [lambda augment: augment, lambda augment: T.Compose([augment])])
def test_numpys_seed_repeats_the_draws(x, augment, wrap):
    def two_draws(seed):
        np.random.seed(seed)
        return wrap(augment)(x), wrap(augment)(x)

    first, second = two_draws(0)
    assert_array_equal(two_draws(0), (first, second))
    assert not np.array_equal(first, second) and not np.array_equal(first, two_draws(1)[0])


def test_noise_has_the_asked_size():
    out = GaussianNoise(0.1)(np.full((50, 28, 28), 128, np.uint8), np.random.default_rng(0))
    assert (out.mean(), out.std()) == pytest.approx((128, 25.5), abs=0.5)


def test_odd_inputs_are_right_or_refused(digits):
    ink = digits[2][:50] > 127
    assert_array_equal(GaussianNoise(0.01)(ink, np.random.default_rng(0)), ink)
    with pytest.raises(ValueError, match=r"32x8.*ToNCHW"):
        T.Resize(32, 8)(digits[2][:2].reshape(2, 784))
    with pytest.raises(ValueError, match="single image"):
        T.Pad(2)(digits[2][0][:, :, None])
