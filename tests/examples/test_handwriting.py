import io
import re
import tracemalloc

import numpy as np
import pytest
from matplotlib.backend_bases import KeyEvent, MouseEvent
from PIL import Image, ImageDraw

from benchmarks.handwriting import (
    KINDS,
    NUMBERS,
    OTHER_MARKS,
    WRITINGS,
    accuracies,
    answer_to,
    number_shares,
    text_of,
    unsure_share,
    writing_shares,
)
from ch_examples import draw, predict
from common.functions import softmax
from dataset.handwriting import find_digits, find_writing, to_mnist
from dataset.transforms import Standardize
from tests import synthetic
from tests.support import run_python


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


@pytest.mark.longest
@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_accuracy_on_synthetic_pictures(digits, name):
    scores = accuracies(*digits[2:], count=100, seed=1, names=[name])
    clean = scores.pop("clean test digits")
    for name, score in scores.items():
        assert score >= (clean - 0.0201 if "enlarged" in name else 0.9), name


@pytest.mark.parametrize(
    ("digit", "corners"),
    [
        (6, "6,0 1,0 0.5,5 1,9 3,10 5,9 5.5,7 4,5 0.6,5"),
        (6, "6,0 1,0 0.8,5 0.8,8 1.5,10 4,10 5.5,8.5 5.5,6 4,4.7 2,4.8"),
        (6, "7,0 2,0 0.5,5 0.5,8.5 2.5,10 5,9 5.3,6.5 3.5,5.3 0.7,6.3"),
        (5, "6,0 1,0 0.5,4.5 3,4 5.5,5.5 5.5,8 3,10 0.7,9.3 0,8"),
    ],
)
def test_a_flat_top_does_not_decide_between_5_and_6(digit, corners):
    network, rng = predict.load_network(), np.random.default_rng(0)
    for _ in range(10):
        points = np.array([corner.split(",") for corner in corners.split()], float)
        points = (points + rng.normal(0, 0.15, points.shape)) * (rng.uniform(12, 22), 20) + 30
        pad = Image.new("L", (220, 280), 255)
        ImageDraw.Draw(pad).line(points.ravel().tolist(), 0, 10, joint="curve")
        assert answer_to(network, np.asarray(pad)) == (str(digit), False)


def test_the_result_is_made_as_mnists_were(digits, seven):
    image = to_mnist(np.asarray(seven))
    assert_alike(image, digits[2][0])
    rows, columns = np.nonzero(image)
    assert max(np.ptp(rows), np.ptp(columns)) + 1 == 20 and image.max() == 255
    centre = [np.average(places, weights=image[rows, columns]) for places in (rows, columns)]
    assert centre == pytest.approx([14, 14], abs=0.5)


@pytest.mark.slow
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


@pytest.mark.slow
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


def page_of(images, width=60):
    """Lines of MNIST digits as dark ink on white, three times enlarged."""
    page = np.zeros((40 * len(images), width * 3), np.uint8)
    for line, row in enumerate(images):
        for place, image in enumerate(row):
            top, left = 40 * line + 2 + place, 10 + 26 * place
            page[top : top + 28, left : left + 28] |= image
    return Image.fromarray(255 - page).resize((width * 9, 120 * len(images)))


def test_several_digits_come_in_reading_order_with_their_boxes(digits):
    x = digits[2]
    picture = page_of([x[:4], x[4:7]])
    lines = find_digits(picture.resize((2160, 960)))
    assert [len(line) for line in lines] == [4, 3]
    for digit, want in zip(lines[0] + lines[1], x):
        assert_alike(digit.image, want)
    rows, columns = np.nonzero(x[0])
    corners = [10 + columns.min(), 2 + rows.min(), 11 + columns.max(), 3 + rows.max()]
    assert lines[0][0].box == pytest.approx(12 * np.array(corners), abs=15)
    with pytest.warns(UserWarning, match="7 digits.*find_digits"):
        to_mnist(picture)


@pytest.mark.slow
def test_predict_prints_a_page_as_one_line(digits):
    page_of([digits[2][:4], digits[2][4:7]]).save("page.png")
    output = run_python("-m", "ch_examples.predict", "page.png").stdout
    assert re.fullmatch(r"page\.png: 7210/414 \(9\d\.\d%\)\n", output)


def drawn(*strokes):
    picture = Image.new("L", (300, 300), 255)
    for stroke in strokes:
        ImageDraw.Draw(picture).line(stroke, 0, 7)
    return np.asarray(picture)


@pytest.mark.parametrize(
    ("text", "strokes"),
    [
        ("4", [[110, 60, 90, 170, 160, 170], [175, 50, 175, 250]]),
        ("5", [[110, 80, 105, 140, 170, 150, 180, 210, 140, 245, 95, 230], [128, 66, 200, 58]]),
        ("1", [[80, 150, 170, 50, 170, 250]]),
        ("4", [[180, 250, 180, 50, 80, 185, 220, 185]]),
        ("11", [[110, 60, 110, 240], [190, 60, 190, 240]]),
    ],
    ids=["4 in two strokes", "5 in two strokes", "1 with an upstroke", "closed 4", "eleven"],
)
def test_strokes_and_styles(text, strokes):
    reading = predict.read(predict.load_network(), drawn(*strokes))
    assert reading.text == text and reading.probabilities.max(axis=1).min() > 0.95


@pytest.mark.slow
def test_the_confidence_means_what_it_says(digits):
    network = predict.load_network()
    probabilities = softmax(network.predict(Standardize.of()(digits[2][:, None])))
    probabilities = probabilities[:, :10]  # the last class is "no digit"
    confidence, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == digits[3]
    assert is_right.mean() >= 0.9957 and np.median(confidence) > 0.995
    assert confidence.mean() == pytest.approx(is_right.mean(), abs=0.002)
    chances = np.array([[0, 0.4, 0, 0, 0, 0, 0, 0.6, 0, 0]])
    halves = predict.Reading([[None]], chances, [[""]], [], False, [None])
    assert predict.describe(halves) == "unsure: 7 (60.0%). It may be 1."


@pytest.mark.longest
@pytest.mark.slow
@pytest.mark.parametrize("name", OTHER_MARKS)
def test_marks_that_are_no_digits_are_unsure(name):
    assert unsure_share(name, count=round(200 * OTHER_MARKS[name][1])) >= 0.85


def line_for(text, font):
    picture = synthetic.typed(text, np.random.default_rng(0), photo=False, fonts=[font])
    return predict.describe(predict.read(predict.load_network(), picture))


@pytest.mark.parametrize("font", ["DejaVuSans", "cmss10"])
@pytest.mark.parametrize("text", ["A", "1/2", "7=7", "3+4", "5x"])
def test_a_line_with_a_letter_or_a_sign_starts_with_unsure(text, font):
    assert line_for(text, font).startswith("unsure: ")


@pytest.mark.parametrize("font", ["DejaVuSans", "DejaVuSerif"])
@pytest.mark.parametrize("text", ["(3)", "1)", "9°", "10²"])
def test_a_bracket_or_a_raised_sign_is_unsure(text, font):
    assert line_for(text, font).startswith("unsure: ")


@pytest.mark.parametrize("text", [".5", "-.5", "0.5", "112"])
def test_a_number_may_start_with_a_point(text):
    assert re.fullmatch(rf"{re.escape(text)} \(.*%\)", line_for(text, "DejaVuSans"))


@pytest.mark.slow
def test_the_reader_does_not_need_the_lesson_that_readers_edit():
    code = "import sys; sys.modules['ch_examples.ch08_deep_convnet'] = None\n"
    run_python("-c", code + "from ch_examples import draw; draw.Pad()")


def test_unusual_sources(digits, seven):
    values, file = 255 - np.asarray(seven), io.BytesIO()
    Image.fromarray(values.astype(np.uint16) * 4).save(file, "PNG")  # 10 bits in 16
    exif = Image.Exif()
    exif[0x0112], exif[0x011A] = 6, 72
    turned = io.BytesIO()
    Image.fromarray(np.rot90(values)).save(turned, "JPEG", exif=exif)
    as_text = turned.getvalue().replace(b"\x01\x1a\x00\x05", b"\x01\x1a\x00\x02")  # XResolution
    assert as_text != turned.getvalue()
    for source in (file, io.BytesIO(as_text), seven, np.asarray(seven) / 250):
        assert_alike(to_mnist(source), digits[2][0])
    with pytest.raises(ValueError, match="1x1 it is too small"):
        to_mnist(Image.new("L", (1, 1)))


def test_a_large_16_bit_picture_is_never_converted_whole(digits, seven):
    Image.fromarray(np.asarray(seven.resize((5000, 3000))).astype(np.uint16) * 257).save(
        "large.png", compress_level=1
    )
    tracemalloc.start()
    image = to_mnist("large.png")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_alike(image, digits[2][0])
    assert peak < 50e6  # as float32 it would be 60 MB


@pytest.mark.longest
@pytest.mark.slow
@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_as_people_photograph_them(digits, name):
    right, silently_wrong, _ = number_shares(name, *digits[2:], count=300)
    assert right >= NUMBERS[name][1] and silently_wrong <= 0.06


@pytest.mark.longest
@pytest.mark.slow
@pytest.mark.parametrize("name", WRITINGS)
def test_numbers_as_people_write_them(digits, name):
    right, silently_wrong, _ = writing_shares(name, *digits[2:], count=200)
    assert right >= 0.9 and silently_wrong <= 0.02


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITINGS)
def test_a_number_of_each_kind_is_read_as_written(digits, name):
    network, rng = predict.load_network(), np.random.default_rng(0)
    for start in (0, 4):
        picture, text = WRITINGS[name](digits[2][start:], digits[3][start:], rng)
        assert text_of(network, picture) == text


def test_signs_are_not_among_the_digits(digits):
    picture, _ = synthetic.with_signs(*digits[2:], np.random.default_rng(0), "-#,#.# #")
    assert [len(line) for line in find_digits(picture)] == [4]
    assert find_writing(picture).signs == [["-", ",", ".", " "]]


def test_ink_that_is_left_unread_makes_the_answer_unsure(seven):
    network = predict.load_network()
    assert answer_to(network, seven) == ("7", False)
    ImageDraw.Draw(seven).line([(20, 250), (200, 250)], 255, 16)
    assert answer_to(network, seven) == ("7", True)


@pytest.mark.slow
def test_bold_digits_that_touch_are_not_taken_for_a_sheet(digits):
    rng = np.random.default_rng(0)
    for start in range(0, 160, 4):
        picture = synthetic.number(digits[0][start : start + 4], rng, touching=True)
        assert len(find_digits(picture)[0]) > 1


def test_boxes_on_a_desk_are_in_the_pictures_own_pixels(digits):
    photo = Image.new("RGB", (900, 700), (50, 40, 30))
    photo.paste((250, 235, 120), (300, 200, 800, 500))
    photo.paste(0, (500, 300), Image.fromarray(digits[2][0]).resize((112, 112)))
    photo = photo.rotate(4, fillcolor=(50, 40, 30))
    rows, columns = np.nonzero(np.asarray(photo)[:, :, 0] < 45)
    ((digit,),) = find_digits(photo)
    assert digit.box == pytest.approx(
        [columns.min(), rows.min(), columns.max(), rows.max()], abs=18
    )


def test_a_wide_digit_is_not_parted(digits):
    widths = [np.ptp(np.nonzero(x)[1]) / np.ptp(np.nonzero(x)[0]) for x in digits[2][:1000]]
    network = predict.load_network()
    for row in np.argsort(widths)[-10:]:
        picture = Image.fromarray(digits[2][row]).resize((112, 112), Image.Resampling.BICUBIC)
        assert text_of(network, picture) == str(digits[3][row])


@pytest.mark.slow
@pytest.mark.parametrize("ruling", ["ruled", "squared", "dotted", "a note"])
def test_blank_paper_of_any_ruling(ruling):
    rng = np.random.default_rng(0)
    is_note = ruling == "a note"
    blank = synthetic.on_a_desk([], rng) if is_note else synthetic.blank_paper(ruling, rng, 1024)
    with pytest.raises(ValueError, match="looks blank"):
        find_digits(blank)


@pytest.mark.slow
def test_the_pad():
    pad = draw.Pad()
    canvas, axes = pad.figure.canvas, pad.axes
    canvas.draw_idle = lambda: None

    def mouse(name, point):
        canvas.callbacks.process(
            name, MouseEvent(name, canvas, *axes["pad"].transData.transform(point), 1)
        )

    for stroke, text in [
        ([(200, 60), (300, 60), (240, 220)], "7 ("),
        ([(400, 60), (395, 220)], "71 ("),
    ]:
        mouse("motion_notify_event", (600, 100))  # with the button up, this draws nothing
        mouse("button_press_event", stroke[0])
        for point in stroke:
            mouse("motion_notify_event", point)
        mouse("button_release_event", (-50, -50))
        assert axes["pad"].get_title().startswith(text)
    assert axes["seen"].images[0].get_array().shape == (28, 56)
    assert sum(bar.get_height() for bar in axes["bars"].patches) == pytest.approx(1, abs=1e-4)
    canvas.callbacks.process("key_press_event", KeyEvent("key_press_event", canvas, " "))
    assert axes["pad"].get_title().startswith("Draw") and pad.shown.get_array().min() == 255
    draw.plt.close(pad.figure)

    result = run_python("-m", "ch_examples.draw", check=False)
    assert result.returncode == 1 and "ch_examples.predict" in result.stderr


def test_the_pad_is_redrawn_only_while_drawing():
    pad, redraws = draw.Pad(), []
    canvas, place = pad.figure.canvas, pad.axes["pad"].transData.transform((200, 60))
    canvas.draw_idle = lambda: redraws.append(1)
    for name, count in [("motion_notify_event", 0), ("button_press_event", 1)]:
        canvas.callbacks.process(name, MouseEvent(name, canvas, *place, 1))
        assert len(redraws) == count
    draw.plt.close(pad.figure)


@pytest.mark.slow
@pytest.mark.parametrize("library", ["matplotlib", "scipy"])
def test_the_pad_without_a_library(library):
    code = f"import runpy, sys; sys.modules['{library}'] = None\n"
    code += "runpy.run_module('ch_examples.draw', run_name='__main__')"
    errors = run_python("-c", code, check=False).stderr
    assert f"pip install {library}" in errors and "Traceback" not in errors
