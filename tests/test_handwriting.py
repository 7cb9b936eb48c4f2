import numpy as np
import pytest
from PIL import Image

from benchmarks.handwriting import accuracies
from dataset.handwriting import to_mnist


@pytest.fixture
def seven(digits):
    """A mask: 255 where there is ink."""
    sheet = Image.new("L", (500, 300))
    sheet.paste(
        Image.fromarray(digits[2][0]).resize((224, 224), Image.Resampling.BICUBIC), (250, 20)
    )
    return sheet


def assert_alike(got, want):
    assert (got.dtype, got.shape) == (np.uint8, (28, 28))
    # Centring rounds to a whole pixel, which can go either way.
    moved = [np.roll(got, (i - 1, j - 1), (0, 1)) for i, j in np.ndindex(3, 3)]
    assert max(np.corrcoef(image.ravel(), want.ravel())[0, 1] for image in moved) > 0.85


def test_accuracy_on_synthetic_pictures():
    scores = accuracies(100, seed=1)
    clean = scores.pop("clean test digits")
    for name, score in scores.items():
        assert score >= (clean - 0.0201 if "enlarged" in name else 0.9), name


def test_the_result_is_made_as_mnists_were(digits, seven):
    image = to_mnist(np.asarray(seven))
    assert_alike(image, digits[2][0])
    rows, columns = np.nonzero(image)
    assert max(np.ptp(rows), np.ptp(columns)) + 1 == 20 and image.max() == 255
    centre = [np.average(places, weights=image[rows, columns]) for places in (rows, columns)]
    assert centre == pytest.approx([14, 14], abs=0.5)


def test_mnists_own_images_pass_through(digits):
    likeness = [np.corrcoef(to_mnist(x).ravel(), x.ravel())[0, 1] for x in digits[2][:200]]
    assert np.median(likeness) > 0.98 and np.percentile(likeness, 5) > 0.8


@pytest.mark.parametrize("ink", ["black", "white", "yellow"])
def test_a_transparent_png(digits, seven, ink):
    picture = Image.new("RGBA", seven.size, ink)
    picture.putalpha(seven)
    picture.save("digit.png")
    assert_alike(to_mnist("digit.png"), digits[2][0])
    assert_alike(to_mnist(np.asarray(picture) / 255), digits[2][0])


@pytest.mark.parametrize(
    ("mode", "name"), [("1", "a.bmp"), ("P", "a.gif"), ("CMYK", "a.jpg"), ("I;16", "a.png")]
)
def test_picture_modes(digits, seven, mode, name):
    values = 255 - np.asarray(seven)
    picture = (
        Image.fromarray(values.astype(np.uint16) * 200 + 999)
        if mode == "I;16"
        else Image.fromarray(values).convert(mode, dither=Image.Dither.NONE)
    )
    picture.save(name)
    assert_alike(to_mnist(name), digits[2][0])


def test_a_large_photo_turned_by_exif_with_specks(digits, seven):
    values = 220 - 0.7 * np.asarray(seven.resize((4000, 2400)))
    values[100:130, 100:130] = values[2200:2220, 900:940] = 30
    exif = Image.Exif()
    exif[0x0112] = 6  # to be shown turned a quarter clockwise
    Image.fromarray(np.rot90(values).astype(np.uint8)).save("photo.jpg", exif=exif)
    assert_alike(to_mnist("photo.jpg"), digits[2][0])


@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("seed", range(4))
def test_a_fine_line_in_a_large_photo(sign, seed):
    rng = np.random.default_rng(seed)
    photo = np.linspace(100, 160, 900)[:, None] + rng.normal(0, 2, (900, 700))
    photo[300:400, 350:352] += sign * 80
    rows, columns = np.nonzero(to_mnist(photo) > 128)
    assert np.ptp(rows) == 19 and np.ptp(columns) < 4


def test_blank_pictures():
    noise = np.random.default_rng(0).normal(0, 6, (300, 400))
    shadow = np.where(np.arange(400) < 150, 120, 220) + np.zeros((300, 1))
    for blank in (
        np.zeros((28, 28)),
        np.zeros((50, 50, 4)),
        200 + noise,
        shadow + noise,
        np.linspace(90, 250, 400) + noise,
    ):
        with pytest.raises(ValueError, match="looks blank"):
            to_mnist(blank)
    with pytest.raises(ValueError, match=r"shape \(784,\)"):
        to_mnist(np.zeros(784))
