"""Each form, written here from the real digits without the project's writers."""

import gzip
import io
import os
import pickle
import shutil
import struct
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from dataset.formats import map_idx, read, write_idx
from mnist import MnistError, load_mnist
from tests.support import (
    BUNDLED,
    NAMES,
    book_dict,
    four,
    idx_bytes,
    own_data,
    packed,
    put,
    put_arrays,
    put_official,
    unpacked,
)


def assert_reads(path, want, **options):
    for n, (got, expected) in enumerate(zip(four(read(path, **options)), want)):
        if expected is None:
            assert got is None
        else:
            assert (got.dtype, got.shape) == ([np.uint8, np.int64][n % 2], expected.shape)
            assert np.array_equal(got, expected) and got.flags.writeable


def png(image):
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "PNG")
    return stream.getvalue()


def put_pictures(folder, data, parts=("training", "testing")):
    for part, x, t in zip(parts, data[::2], data[1::2]):
        for index, (image, label) in enumerate(zip(x, t)):
            put(Path(folder, part, str(label), f"{index}.png"), png(image))


def test_the_bundled_files(digits):
    assert_reads(BUNDLED, digits)


def test_kaggles_zip_holds_each_file_twice(as_mnist, bundled):
    with zipfile.ZipFile("archive.zip", "w") as archive:
        for name in NAMES:
            archive.writestr(name[:-3].replace("-idx", ".idx"), unpacked(name, bundled))
            archive.writestr(f"{name[:-3]}/{name[:-3]}", unpacked(name, bundled))
        archive.writestr("__MACOSX/._train-images-idx3-ubyte", b"junk")
    assert_reads(Path("archive.zip").rename("no suffix"), as_mnist)


@pytest.mark.parametrize("names", [NAMES[2:] + NAMES[:2], ["a", "b", "c", "d"]])
def test_swapped_or_meaningless_names(digits, names):
    for name, original in zip(names, NAMES):
        put(Path("data", name), packed(original))
    assert_reads("data", digits)


def test_a_lone_file(few):
    assert_reads(put(Path("pixels"), idx_bytes(few[0])), [few[0], None, None, None])
    assert_reads(put(Path(NAMES[3]), idx_bytes(few[3])), [None, None, None, few[3]])


def test_copies_of_one_data_set_and_bystanders_need_no_choice(as_mnist, bundled):
    folder = put_official(Path("data"), bundled)
    load_mnist(data_dir=folder)
    np.savez(
        folder / "mnist.npz", **dict(zip(["x_train", "y_train", "x_test", "y_test"], as_mnist))
    )
    put(folder / "old" / "mnist.pkl", pickle.dumps(book_dict(bundled), 2))
    put(folder / "model.pkl", pickle.dumps({"W1": np.ones(3)}))
    put(folder / "README.txt", b"The digits.")
    put(folder / "preview.png", png(as_mnist[0][0]))
    assert_reads(folder, as_mnist)
    assert_reads(folder / "mnist.pkl", as_mnist)


def python_2_pickle(pairs):
    """As cPickle wrote it: bytes are `str`, and NumPy's module is numpy.core."""

    def array(a):
        shape = b"".join(b"J" + struct.pack("<i", side) for side in a.shape)
        return (
            b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\0\x85U\1b\x87R(K\1(%st"
            b"cnumpy\ndtype\nU\2%sK\0K\1\x87R(K\3U\1<NNNJ\xff\xff\xff\xffJ\xff\xff\xff\xffK\0tb"
            b"\x89T%s%stb"
        ) % (shape, a.dtype.str[1:].encode(), struct.pack("<i", a.nbytes), a.tobytes())

    return b"\x80\x02(" + b"".join(array(x) + array(t) + b"\x86" for x, t in pairs) + b"t."


def test_nielsens_pickle_is_divided_by_256(few):
    x, t = (np.concatenate(few[n::2]) for n in (0, 1))
    x, t = x.reshape(-1, 784).astype(np.float32) / 256, t.astype(np.int64)
    content = python_2_pickle(zip(np.split(x, [100, 120]), np.split(t, [100, 120])))
    assert_reads(put(Path("mnist.pkl.gz"), gzip.compress(content)), few)
    assert_reads(put(Path("pairs.pkl"), pickle.dumps(((few[0] / 255, few[1]), few[2:]))), few)


def test_a_pickle_is_never_run():
    class Runs:
        def __reduce__(self):
            return os.mkdir, ("it ran",)

    for content, words in [([Runs()], "would run"), ([1, 2], "neither")]:
        with pytest.raises(MnistError, match=words):
            read(put(Path("mnist.pkl.gz"), gzip.compress(pickle.dumps(content))))
    assert not os.path.exists("it ran")


def test_openml_splits_at_60000(digits):
    x, t = (np.concatenate(digits[n::2]) for n in (0, 1))
    x = x[:, 12:16, 12:16]  # the rule is the row count's, so small images keep this quick
    header = ["% a comment", "@RELATION mnist_784", ""]
    header += [f"@attribute pixel{n} real" for n in range(1, 17)] + [
        "@attribute 'class' {0,1}",
        "@DATA",
    ]
    with gzip.open("mnist_784.arff.gz", "wt", 1) as file:
        np.savetxt(
            file,
            np.column_stack([x.reshape(-1, 16), t]),
            "%d",
            ",",
            header="\n".join(header),
            comments="",
        )
    assert_reads("mnist_784.arff.gz", [x[:60000], t[:60000], x[60000:], t[60000:]])


def test_picture_folders_and_their_archive(few):
    put_pictures("mnist_png", few)
    assert_reads("mnist_png", few)
    assert_reads(shutil.make_archive("pictures", "gztar", ".", "mnist_png"), few)
    assert_reads("mnist_png/testing", [None, None, *few[2:]])
    assert_reads(Path("mnist_png/training").rename("mine"), [*few[:2], None, None])


def test_pictures_of_mixed_sizes_with_their_class_names():
    shades = {"10": 10, "2": 20, "熊猫": 30, "cat": 250}
    for n, (name, shade) in enumerate(shades.items()):
        Path("mine", name).mkdir(parents=True)
        Image.new("RGB", (9 + n, 50), (shade,) * 3).save(f"mine/{name}/a.png")
    Image.fromarray(np.full((5, 7), 250, np.uint16)).save("mine/cat/deep.png")
    Path("mine/.ipynb_checkpoints").mkdir(), Path("mine/bird").mkdir()
    data = pickle.loads(pickle.dumps(read("mine", size=12)))
    (x, t), _ = data
    assert x.shape == (5, 12, 12)
    assert [shades[data.class_names[label]] for label in t] == x.mean(axis=(1, 2)).tolist()
    np.savez("arrays.npz", images=x, labels=t)
    assert read("arrays.npz").class_names == ["0", "1", "2", "3"]
    for source, size in [("arrays.npz", 28), ("mine", (28, 28))]:
        with pytest.raises(MnistError, match="size"):
            read(source, size=size)


def test_named_classes_and_unlabelled_pictures(few):
    for path, image in zip(["train/shoe/0.png", "train/bag/1.png", "test/0.png"], few[0]):
        put(Path("data", path), png(image))
    assert_reads("data", [few[0][:2], np.array([1, 0]), few[0][2:3], None])
    put(Path("data/test/1.png"), png(few[0][0, :9]))
    with pytest.raises(MnistError, match=r"1\.png: it has shape \(9, 28\)"):
        read("data")
    put(Path("data/test/1.png"), b"")
    with pytest.raises(MnistError, match=r"1\.png: it is not a picture"):
        read("data")


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_parquet_with_a_column_for_each_pixel(few, scale):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pixels = {f"pixel{n}": column * scale for n, column in enumerate(few[0].reshape(-1, 784).T)}
    pq.write_table(pa.table({"label": few[1], **pixels}), "train.parquet")
    assert_reads("train.parquet", [*few[:2], None, None])


def test_parquet_shards(few):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    os.mkdir("hub")
    for name, x, t in [
        ("train-00000-of-00002", few[0][:50], few[1][:50]),
        ("train-00001-of-00002", few[0][50:], few[1][50:]),
        ("test-00000-of-00001", *few[2:]),
    ]:
        cells = [{"bytes": png(image), "path": None} for image in x]
        pq.write_table(
            pa.table({"image": cells, "label": t.astype(np.int64)}), f"hub/{name}.parquet"
        )
    assert_reads("hub", few)


def test_emnist_is_turned_upright_and_chosen(few):
    for split, first_label in [("letters", 1), ("mnist", 0), ("digits", 0)]:
        arrays = [a.transpose(0, 2, 1) if a.ndim == 3 else a + first_label for a in few]
        arrays = [a[:20] for a in arrays] if split == "digits" else arrays
        put_arrays(
            Path("gzip"), arrays, [f"emnist-{split}-{n}".replace("t10k", "test") for n in NAMES]
        )
    with pytest.raises(
        MnistError, match=r"(?s)choose=.*emnist-digits.*emnist-letters.*emnist-mnist"
    ):
        read("gzip")
    assert_reads("gzip", few, choose="letters")
    assert_reads("gzip", few, choose="emnist-mnist")
    with pytest.raises(MnistError, match=r"(?s)no 'bymerge'.*emnist-letters"):
        read("gzip", choose="bymerge")


def test_qmnist_and_kmnist(few):
    wide = [
        np.column_stack([a, np.full((len(a), 7), 900)]).astype("i4") if a.ndim == 1 else a
        for a in few
    ]
    kinds = ["images-idx3-ubyte", "labels-idx2-int"]
    put_arrays(
        Path("q"),
        wide,
        [f"qmnist-{part}-{kind}.gz" for part in ("train", "test") for kind in kinds],
    )
    assert_reads("q", few)
    os.mkdir("k")
    for name, array in zip(["train-imgs", "train-labels", "test-imgs", "test-labels"], few):
        np.savez(f"k/kmnist-{name}.npz", array)
    assert_reads("k", few)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "cut short"),
        (packed(NAMES[1])[:900], "cut short"),
        (b"<html>", "web page"),
        (packed(NAMES[1]), "60000 labels"),
    ],
    ids=["empty", "cut", "page", "wrong"],
)
def test_a_bad_file_is_never_taken_for_a_missing_part(content, words):
    put(put_arrays(Path("data"), own_data()) / NAMES[1], content)
    with pytest.raises(MnistError, match=words):
        read("data")


def test_no_archive_writes_outside(tmp_path):
    for name in ("../../../escaped", str(tmp_path / "escaped"), "a\\..\\..\\escaped"):
        with zipfile.ZipFile("bad.zip", "w") as archive:
            archive.writestr(name, b"x")
        with pytest.raises(MnistError, match="points outside"):
            read("bad.zip")
    with tarfile.open("link.tar", "w") as archive:
        link = tarfile.TarInfo("door")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        archive.addfile(link)
        archive.addfile(tarfile.TarInfo("door/escaped"), io.BytesIO())
    with pytest.raises(MnistError, match="holds no data set"):
        read("link.tar")
    assert not (tmp_path / "escaped").exists()


def test_limits_and_plain_mistakes():
    huge = tarfile.TarInfo("huge")
    huge.size = 2**32 + 1
    with zipfile.ZipFile("inner.zip", "w") as archive:
        archive.writestr("train.csv", "label,a,b,c,d\n1,2,3,4,5\n1,2,3\n")
    for path, words in [
        (put(Path("huge.tar"), huge.tobuf()), "limit of 4,294,967,296"),
        (put(Path("line.csv"), b"1," * 2**22), "limit of"),
        (put(Path("cut.zip"), Path("inner.zip").read_bytes()[:50]), r"cut\.zip.*another copy"),
        ("inner.zip", r"^inner\.zip.train\.csv, line 3"),
        ("absent", "absent: No such file"),
    ]:
        with pytest.raises(MnistError, match=words):
            read(path)


@pytest.mark.parametrize("dtype", ["u1", "i1", "i2", "i4", "f4", "f8"])
def test_write_and_map_idx(dtype):
    array = np.arange(24, dtype=dtype).reshape(2, 3, 4).T
    write_idx("plain", array)
    write_idx("packed.gz", array)
    assert (
        Path("plain").read_bytes()
        == gzip.decompress(Path("packed.gz").read_bytes())
        == idx_bytes(array)
    )
    assert_array_equal(map_idx("plain"), array)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        write_idx("plain", array)
    for path, words in [
        ("packed.gz", "gzipped"),
        (put(Path("cut"), idx_bytes(array)[:-1]), "length"),
    ]:
        with pytest.raises(MnistError, match=words):
            map_idx(path)


def test_int64_is_narrowed_without_loss():
    for values, dtype in [([0, 255], "u1"), ([-1, 256], "i4")]:
        write_idx("labels", np.array(values), overwrite=True)
        assert Path("labels").read_bytes() == idx_bytes(np.array(values, dtype))
    with pytest.raises(ValueError, match="cannot hold"):
        write_idx("big", np.array([2**40]))
