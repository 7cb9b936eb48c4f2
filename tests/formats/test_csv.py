import gzip
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataset.formats import read
from mnist import MnistError
from tests.formats.test_forms import assert_reads
from tests.support import FASHION, needs_fashion, official, put

HEADERS = {
    "kaggle": [f"pixel{n}" for n in range(784)],
    "grid": [f"{r}x{c}" for r in range(1, 29) for c in range(1, 29)],
    "pandas": [str(n) for n in range(784)],
}


def lines_of(x, t):
    return [",".join(map(str, [label, *image.flat])) for image, label in zip(x, t)]


def save(lines, name="digits.csv"):
    return put(Path(name), "\n".join(lines).encode())


@settings(max_examples=200)
@given(
    header=st.sampled_from([None, *HEADERS]),
    label_name=st.sampled_from(["label", "Class", "Ziffer"]),
    label_first=st.booleans(),
    index=st.booleans(),
    delimiter=st.sampled_from([",", ";", "\t", ", "]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "gbk"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r", "\r\r\n"]),
    quote=st.sampled_from(["", '"']),
    title=st.sampled_from(["", "MNIST, 手写数字", "Digits of 1998" + "," * 784]),
    number=st.sampled_from(["{:d}", "{:.1f}", "{:.18e}", "unit", "unit with commas"]),
    count=st.sampled_from([1, 3, 12]),
    packed=st.booleans(),
)
def test_however_it_was_saved(
    digits,
    header,
    label_name,
    label_first,
    index,
    delimiter,
    encoding,
    line_end,
    quote,
    title,
    number,
    count,
    packed,
):
    def pixel(value):
        text = f"{value / 255:.4f}" if "unit" in number else number.format(value)
        return text.replace(".", ",") if "commas" in number and delimiter == ";" else text

    def row(first, label, pixels):
        cells = [first] * index + ([label, *pixels] if label_first else [*pixels, label])
        return delimiter.join(f"{quote}{cell}{quote}" for cell in cells)

    x, t = digits[0][:count], digits[1][:count]
    lines = [title, *([row("", label_name, HEADERS[header])] if header else [])]
    for n, (image, label) in enumerate(zip(x, t)):
        lines.append(
            row(n, f"{label}{'' if number == '{:d}' else '.0'}", map(pixel, image.ravel().tolist()))
        )
    content = (line_end.join(lines) + line_end * 2).encode(encoding)
    assert_reads(
        put(Path("digits"), gzip.compress(content, 1) if packed else content), [x, t, None, None]
    )


def test_kaggles_competition(digits):
    x, t = digits[0][:50], digits[1][:50]
    save(["label," + ",".join(HEADERS["kaggle"]), *lines_of(x, t)], "kaggle/train.csv")
    save(
        [",".join(HEADERS["kaggle"]), *(line[2:] for line in lines_of(x[:9], t))], "kaggle/test.csv"
    )
    save(["ImageId,Label", "1,0", "2,0"], "kaggle/sample_submission.csv")
    assert_reads("kaggle", [x, t, x[:9], None])


@pytest.mark.parametrize("label_first", [True, False])
@pytest.mark.parametrize("name", ["mnist", pytest.param("fashion", marks=needs_fashion)])
def test_sorted_by_class_with_no_header(digits, name, label_first):
    x, t = (digits if name == "mnist" else official(FASHION))[2:]
    order = np.argsort(t[:4000], kind="stable")
    columns = [t[order], x[order].reshape(-1, 784)]
    np.savetxt("mnist_test.csv", np.column_stack(columns[:: 1 if label_first else -1]), "%d", ",")
    assert_reads("mnist_test.csv", [None, None, x[order], t[order]])


def test_numbered_columns_an_index_alone_and_spaces(digits):
    x, t = digits[0][:150], digits[1][:150]
    assert_reads(save([",".join(map(str, range(785))), *lines_of(x, t)]), [x, t, None, None])
    assert_reads(save(lines_of(x, range(150))), [x, None, None, None])
    assert_reads(save([line + "," for line in lines_of(x, t)]), [x, t, None, None])
    np.savetxt("latest.txt", np.column_stack([t, x.reshape(-1, 784) / 256]))
    assert_reads("latest.txt", [x, t, None, None])


@pytest.mark.parametrize("reverse", [False, True])
def test_columns_sorted_as_text_and_a_comment(digits, reverse):
    x, t = digits[0][:5], digits[1][:5]
    rows = [["label", *HEADERS["kaggle"]], *(line.split(",") for line in lines_of(x, t))]
    lines = [",".join(row) for row in zip(*sorted(zip(*rows), reverse=reverse))]
    lines.insert(3, "# checked, up to here")
    assert_reads(save(lines), [x, t, None, None])


@pytest.fixture(scope="module")
def whole_rows(digits):
    return lines_of(digits[0][:400], digits[1][:400])


@pytest.mark.parametrize("row", [0, 1, 399])
@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda line: line[:500], "values, but the table has 785"),
        (lambda line: "#N/A" + line[1:], "column 1: '#N/A' is not a number"),
        (lambda line: line + ",1", "786 values"),
        (lambda line: line.replace(",0,", ",O,", 1), "column 2: 'O' is not a number"),
        (lambda line: line.replace(",0,", ",,", 1), "column 2: the value is missing"),
        (lambda line: line.replace(",0,", ",nan,", 1), "'nan' is not a number"),
        (lambda line: line.replace(",0,", ",256,", 1), "256 is not a pixel"),
        (lambda line: line.replace(",0,", ",-1,", 1), "-1 is not a pixel"),
    ],
)
def test_a_broken_row_is_named(whole_rows, row, spoil, words):
    lines = list(whole_rows)
    lines[row] = spoil(lines[row])
    with pytest.raises(MnistError, match=rf"digits\.csv, line {row + 2}\b.*{words}"):
        read(save(["", *lines]))


def test_what_cannot_be_known_is_an_error(digits):
    x, t = digits[0][:3], digits[1][:3]
    header = "label," + ",".join(HEADERS["grid"])
    for lines, words in [
        (lines_of(x, t * 0), "line 1: it is ambiguous.*header"),
        (lines_of(x[:, 1:], t), "757 values are not square"),
        ([header, *lines_of(x, t / 2)], "line 2: 2.5 is not a label"),
        ([header.replace("label,1x1", "1x1,label"), *lines_of(x, t)], "line 1.*side by side"),
        ([header], "no row follows"),
        ([header, *lines_of(x, t), header], "line 5, column 1"),
        ([], "empty"),
    ]:
        with pytest.raises(MnistError, match=words):
            read(save(lines))


def table(x, before=(), after=(), header=True):
    """`before` and `after` are columns beside the pixels, each a name and its values."""
    columns = [*before, *zip(HEADERS["kaggle"], x.reshape(len(x), -1).T), *after]
    rows = zip(*([name] * header + list(values) for name, values in columns))
    return save([",".join(map(str, row)) for row in rows])


@settings(max_examples=100)
@given(
    label=st.sampled_from([None, "class_id", "category", "label", "数字"]),
    index=st.sampled_from([None, "row", "image_id", "", "序号"]),
    numbering=st.sampled_from(["in order", "shuffled", "a sample"]),
    index_first=st.booleans(),
    count_before=st.integers(0, 2),
    header=st.booleans(),
    count=st.sampled_from([30, 200]),
)
def test_a_label_repeats_and_an_index_does_not(
    digits, label, index, numbering, index_first, count_before, header, count
):
    x, t, rng = digits[0][:count], digits[1][:count], np.random.default_rng(0)
    numbers = {
        "in order": range(1, count + 1),
        "shuffled": rng.permutation(count),
        "a sample": rng.permutation(60000)[:count],
    }[numbering]
    spare = [column for column in [(index, numbers), (label, t)] if column[0] is not None]
    spare = spare if index_first else spare[::-1]
    if header and spare[count_before:] and spare[-1][0] == "":
        return  # a row that ends in a comma has no further column
    path = table(x, spare[:count_before], spare[count_before:], header)
    assert_reads(path, [x, t if label else None, None, None])


def test_file_names_are_no_labels(few):
    x, t = few[:2]
    names = ("file", [f"scan{n}.png" for n in range(len(x))])
    assert_reads(table(x, [names]), [x, None, None, None])
    assert_reads(table(x, [names, ("kind", t)]), [x, t, None, None])


def test_a_header_sets_any_number_of_columns_apart(few):
    x, t = few[:2]
    before, after = [("row", range(120)), ("label", t)], [("fold", np.arange(120) % 5)]
    assert_reads(table(x, before, after), [x, t, None, None])


def test_a_label_never_stands_in_for_a_lost_pixel(few):
    lines = table(few[0], [("kind", few[1])]).read_text().splitlines()
    with pytest.raises(MnistError, match="does not leave 784 pixels"):
        read(save([line.rpartition(",")[0] for line in lines]))


def test_more_classes_than_the_first_rows_show(digits):
    x, t = digits[0][:1500], np.arange(1500) % 400
    assert_reads(table(x, [("character", t)]), [x, t, None, None])


def test_two_readings_are_both_named(digits):
    x, t = digits[0][:300], digits[1][:300]
    path = table(x, [("writer_id", np.arange(300) // 20), ("class_id", t)])
    with pytest.raises(MnistError, match=r"'writer_id'.* or .*'class_id'.*label="):
        read(path)
    assert np.array_equal(read(path, label="class_id")[0][1], t)
    for rows, numbers in [(x, np.arange(300) % 200), (x[:5], [3, 1, 0, 2, 4])]:
        with pytest.raises(MnistError, match=r"'row'\) holds labels or other numbers.*label="):
            read(table(rows, [("row", numbers)]))


@pytest.mark.parametrize("scale", [1, 255])
@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("rows_after", [0, 1])
def test_a_row_of_averages_is_no_image(few, scale, rounded, rows_after):
    x = few[0]
    summary = np.array([x.mean(axis=0), x.std(axis=0)][: 1 + rows_after])
    rows = np.concatenate([x, summary.round() if rounded else summary]) / scale
    with pytest.raises(MnistError, match="line 122 is the average of the rows above"):
        read(table(rows))


@pytest.mark.parametrize("scaled", [lambda x: (x / 255 - 0.13) / 0.31, lambda x: x * 257.0])
def test_pixels_on_another_scale_are_not_blamed_on_a_line(few, scaled):
    np.savez("a.npz", x=scaled(few[0]), y=few[1])
    for path in ("a.npz", save(lines_of(scaled(few[0]), few[1]))):
        with pytest.raises(MnistError, match=r"standardised or have another scale\. Save all"):
            read(path)


WORDS = np.array(["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"])


@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("label_first", [True, False])
def test_words_are_numbered_alphabetically_over_both_parts(few, header, label_first):
    x, t, x_test, t_test = few[0], few[1], few[2][:3], few[3][:3]  # the test part lacks classes
    for part, images, labels in [("train", x, t), ("test", x_test, t_test)]:
        lines = [",".join(["label", *HEADERS["kaggle"]])] * header + lines_of(images, WORDS[labels])
        if not label_first:
            lines = [",".join(line.split(",", 1)[::-1]) for line in lines]
        save(lines, f"words/{part}.csv")
    numbers = np.argsort(np.argsort(WORDS))
    with pytest.warns(UserWarning, match="'eight': 0, 'five': 1"):
        assert_reads("words", [x, numbers[t], x_test, numbers[t_test]])


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_words_in_any_code_page_stay_apart(few, encoding):
    words = np.array(list("零一二三四五六七八九"))[few[1]]
    with pytest.warns(UserWarning, match="numbered"):
        (_, t), _ = read(put(Path("a.csv"), "\n".join(lines_of(few[0], words)).encode(encoding)))
    assert len(set(zip(t, few[1]))) == len(set(t)) == 10


@pytest.mark.parametrize(
    "scaled", [lambda x: x * 0.75 + 0.5, lambda x: x / 255, lambda x: x / 127.5 - 1]
)
def test_pixels_are_scaled_alike_in_every_form(few, scaled):
    x, t = scaled(few[0].astype(float)), few[1]
    want = np.rint(x) if x.max() > 1 else few[0]
    np.savez("a.npz", x=x, y=t)
    for path in ("a.npz", save(lines_of(x, t))):
        assert_reads(path, [want, t, None, None])


@pytest.mark.parametrize("first", [1, 255])
def test_two_scales_in_one_file_are_refused_in_every_form(few, first):
    x, t = few[0] / np.repeat([first, 256 - first], 60)[:, None, None], few[1]
    np.savez("a.npz", x=x, y=t)
    for path, words in [("a.npz", "Save all the pixels"), (save(lines_of(x, t)), "line 61")]:
        with pytest.raises(MnistError, match=words):
            read(path)


def test_utf_16_without_a_mark_is_refused(few):
    with pytest.raises(MnistError, match="Save it as UTF-8"):
        read(put(Path("a.csv"), "\n".join(lines_of(*few[:2])).encode("utf-16-le")))


def with_a_split(few, words, name="split"):
    header = ",".join([name, "label", *HEADERS["kaggle"]])
    train, test = lines_of(*few[:2]), lines_of(*few[2:])
    rows = [f"{words[0]},{row}" for row in train]
    rows[5:5] = [f"{words[1]},{row}" for row in test]
    return save([header, *rows])


@pytest.mark.parametrize(
    ("name", "words"), [("split", ("train", "test")), ("Usage", ("Training", "Testing"))]
)
def test_a_column_divides_training_from_test_rows(few, name, words):
    assert_reads(with_a_split(few, words, name), few)


@pytest.mark.parametrize("words", [("0", "1"), ("train", "holdout")])
def test_a_split_that_cannot_be_understood_is_refused(few, words):
    with pytest.raises(MnistError, match="column 'split' seems to divide the rows"):
        read(with_a_split(few, words))
