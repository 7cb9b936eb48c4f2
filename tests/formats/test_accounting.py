"""No sample is dropped or invented, and whatever looks like data is used or mentioned."""

import errno
import io
import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

from dataset.checks import check
from dataset.cli import main
from dataset.formats import _content, read
from dataset.formats._finding import files
from mnist import MnistError
from tests.formats.test_csv import HEADERS, lines_of, save
from tests.formats.test_forms import assert_reads, png, put_pictures
from tests.support import put, stays_under


def put_shard(path, x, t):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"image": [{"bytes": png(i)} for i in x], "label": list(t)}), path)


@pytest.mark.parametrize(
    "classes", [[*map(str, range(12)), "minus", "plus"], ["car", "train", "truck"], ["A", "a"]]
)
def test_every_class_folder_is_read_even_from_a_windows_zip(few, classes):
    with zipfile.ZipFile("data.zip", "w") as archive:
        for n, name in enumerate(classes):
            archive.writestr(f"set\\{name}\\", b"")
            archive.writestr(f"set\\{name}\\{n}.png", png(few[0][n]))
        archive.writestr(f"set\\{name}\\{n}.png:Zone.Identifier", b"[ZoneTransfer]")
        archive.writestr(f"set\\{name}\\{n} (1).png", png(few[0][n]))
    assert_reads("data.zip", [few[0][: len(classes)], np.arange(len(classes)), None, None])


@pytest.mark.parametrize("name", ["{}-0000{}-of-00003-1a2b3c4d5e6f.parquet", "{}/000{}.parquet"])
def test_shards_count_once_and_must_all_be_there(few, name):
    paths = [Path("hub", name.format("train", n)) for n in range(3)]
    for path, x, t in zip(paths, np.split(few[0], 3), np.split(few[1], 3)):
        put_shard(path, x, t)
    put_shard(Path("hub", name.replace("00003", "00001").format("test", 0)), few[2], [-1] * 30)
    shutil.copy(paths[0], paths[0].with_stem(paths[0].stem + " (1)"))
    assert_reads("hub", [*few[:3], None])
    paths[1].write_bytes(b"")
    with pytest.raises(MnistError, match=paths[1].name):
        read("hub")
    paths[1].unlink()
    with pytest.raises(MnistError, match="shard 00001 is missing"):
        read("hub")


def test_a_tar_cut_in_a_header(few):
    put_pictures("set", few)
    content = Path(shutil.make_archive("set", "tar", ".", "set")).read_bytes()
    with tarfile.open("set.tar") as archive:
        offset = archive.getmembers()[60].offset
    for length in (offset, offset + 100):
        with pytest.raises(MnistError, match=r"cut\.tar.*cut short"):
            read(put(Path("cut.tar"), content[:length]))


@pytest.mark.parametrize("trouble", ["folder", "3", "x.png"])
def test_what_cannot_be_opened_in_a_set_of_pictures_is_named(few, trouble, monkeypatch):
    put_pictures("set", few)
    if trouble == "folder":
        listdir = os.listdir

        def refuse(path):  # permissions would not stop a test that runs as root
            if Path(path) == Path("set/training/3"):
                raise PermissionError(errno.EACCES, "Permission denied")
            return listdir(path)

        monkeypatch.setattr(os, "listdir", refuse)
    elif os.name == "nt":
        pytest.skip("Windows lets few users make links")
    else:
        os.symlink("nowhere", "set/testing/33" if trouble == "3" else "set/testing/3/x.png")
    with pytest.raises(MnistError, match=r"3.*(Permission denied|link to nothing)"):
        read("set")


@pytest.mark.parametrize("choose", [None, "mnist"])
def test_colabs_sample_data(few, choose):
    save(lines_of(*few[:2]), "sample/mnist_train_small.csv")
    save(lines_of(*few[2:]), "sample/mnist_test.csv")
    houses = ["a,b,c,d,e,f,g,h,price", "-114.3,34.1,15,5612,1283,1015,472,1.49,66900"]
    save(houses, "sample/california_housing_train.csv")
    save(houses, "sample/california_housing_test.csv")
    save(['[{"Series":"I", "X":10.0, "Y":8.04}]'], "sample/anscombe.json")
    assert_reads("sample", few, choose=choose)


@pytest.mark.parametrize("names", [("m_train_100.csv", "m_test_10.csv"), ("opt.tra", "opt.tes")])
def test_small_pairs_and_dim_pixels(few, names):
    dim = [a // 16 if a.ndim == 3 else a for a in few]
    save(lines_of(*dim[:2]), f"data/{names[0]}")
    save(lines_of(*dim[2:]), f"data/{names[1]}")
    with pytest.warns(UserWarning, match="only reach 15"):
        assert_reads("data", dim)
    assert "dim" in check(dim[0], verbose=False).problems


@pytest.mark.parametrize("source", ["data", "data.npz"])
def test_a_validation_part_is_mentioned_and_can_be_had(few, source):
    parts = {"train": few[:2], "test": few[2:], "valid": (few[0][:7], few[1][:7])}
    np.savez("data.npz", **{f"{k}_{name}": a for name in parts for k, a in zip("xy", parts[name])})
    for name, (x, t) in parts.items():
        save(lines_of(x, t), f"data/mnist_{name}.csv")
    with pytest.warns(UserWarning, match='choose="validation"') as caught:
        assert_reads(source, few)
    assert len(caught) == 1
    assert_reads(source, [*parts["valid"], None, None], choose="validation")


def test_files_named_outright(few):
    save(lines_of(*few[:2]), "data/a.csv")
    np.save("data/b.npy", few[2])
    np.save("data/c.npy", few[3])
    with pytest.raises(MnistError, match="train= and test="):
        read("data")
    assert_reads("data", few, train="a.csv", test=["b.npy", "data/c.npy"])
    assert_reads(None, [None, None, *few[:2]], test=Path("data/a.csv"))


def test_ids_are_not_labels_and_a_label_is_not_an_index(few):
    x, t = few[0][:9], few[1][:9]
    header = ",".join(HEADERS["kaggle"])
    assert_reads(
        save([f"image_id,{header}", *lines_of(x, t + 200 * np.arange(9))]), [x, *[None] * 3]
    )
    with pytest.raises(MnistError, match=r"'writer_id'\) holds labels or other numbers"):
        read(save([f"writer_id,{header}", *lines_of(x, t)]))
    with_fold = [f"{line},{n % 3}" for n, line in enumerate(lines_of(x, t))]
    for lines, label in [(with_fold, 0), ([f"Ziffer,{header},fold", *with_fold], "Ziffer")]:
        with pytest.raises(MnistError, match="label="):
            read(save(lines))
        assert_reads("digits.csv", [x, t, None, None], label=label)


def test_grid_names_sorted_as_text_and_signed_pixels(few):
    x, t = few[0][:5], few[1][:5]
    rows = [["label", *HEADERS["grid"]], *(line.split(",") for line in lines_of(x, t))]
    assert_reads(save(map(",".join, zip(*sorted(zip(*rows))))), [x, t, None, None])
    np.savetxt("zip.test", np.column_stack([t, x.reshape(5, -1) / 127.5 - 1]), "%.3f")
    assert_reads("zip.test", [None, None, x, t])


def test_arrays_are_told_by_their_shapes(few):
    np.savez("a.npz", answers=np.eye(10)[few[1]], scans=few[0].reshape(-1, 784).astype(int))
    assert_reads("a.npz", [*few[:2], None, None])
    np.savez("b.npz", first=few[1], second=np.arange(120), scans=few[0])
    with pytest.raises(MnistError, match="label="):
        read("b.npz")
    assert_reads("b.npz", [*few[:2], None, None], label="first")
    np.savez("c.npz", x_train=few[0], y_train=np.column_stack([few[1], np.arange(120)]))
    with pytest.raises(MnistError, match="not one-hot"):
        read("c.npz")


def test_labels_in_the_pictures_names(few):
    for n, (image, label) in enumerate(zip(*few[:2])):
        put(Path(f"loose/scan_2_{100 + n}_{label}.png"), png(image))
    assert_reads("loose", [*few[:2], None, None])


def test_no_label_is_guessed_if_two_fields_of_the_names_could_be_it(few, capsys):
    for n, (image, label) in enumerate(zip(*few[:2])):
        put(Path(f"loose/{n}_writer{n % 4}_{label}.png"), png(image))
    with pytest.warns(UserWarning, match="Several fields.*a folder for each class"):
        assert_reads("loose", [few[0], None, None, None])
        assert main(["import", "loose", "--data-dir", "imported"]) == 1
    assert "a folder for each class" in capsys.readouterr().err and not Path("imported").exists()


def test_16_bit_pictures_share_one_scale():
    for name, peak in [("0", 4080), ("1", 255)]:
        put(Path("deep", name, "a.png"), png(np.full((4, 4), peak, np.uint16)))
    assert read("deep")[0][0][:, 0, 0].tolist() == [254, 16]


UNREAD = {
    "MATLAB": b"MATLAB 5.0 MAT-file\0",
    "HDF5": b"\x89HDF\r\n\x1a\n",
    "JSON": b'[{"image": [' + b"0, " * 99,
    "RAR": b"Rar!\x1a\x07",
    "7z": b"7z\xbc\xaf\x27\x1c",
    "LIBSVM": b"3 1:-0.9 2:0.5 3:1 9:1 10:1\n",
    "sparse ARFF": b"@relation a\n@attribute b real\n@data\n{1 3}",
    "git lfs pull": b"version https://git-lfs.github.com/spec/v1\n",
}


@pytest.mark.parametrize("form", UNREAD)
def test_a_form_that_is_not_read_is_named(few, form):
    with pytest.raises(MnistError, match=form):
        read(put(Path("data/other"), UNREAD[form]))
    save(lines_of(*few[:2]), "data/train.csv")
    with pytest.warns(UserWarning, match=form):
        assert_reads("data", [*few[:2], None, None])
    Path("data/other").rename("data/test")
    with pytest.raises(MnistError, match=form):
        read("data")


def test_limits_are_checked_before_memory_is_taken():
    put_shard("huge.parquet", [], [])
    import pyarrow as pa
    import pyarrow.parquet as pq

    column = pa.array([png(np.zeros((1000, 1000), np.uint8))] * 1500).dictionary_encode()
    pq.write_table(pa.table({"image": column}), "huge.parquet")
    pq.write_table(pa.table({"pixel0": [1]}), "pixels.parquet")
    with open("empty.npy", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (10**13, 0, 0)}
        np.lib.format.write_array_header_1_0(file, header)

    def read_each():
        for name, words in [
            ("huge.parquet", "limit"),
            ("empty.npy", "limit"),
            ("pixels.parquet", "savez"),
        ]:
            with pytest.raises(MnistError, match=words):
                read(name)

    assert stays_under(30e6, read_each)


def test_the_limit_holds_across_nested_archives(monkeypatch):
    monkeypatch.setattr(_content, "MAX_TOTAL_BYTES", 2_500_000)
    put(Path("inner/zeros"), bytes(1_000_000))
    inner = Path(shutil.make_archive("inner", "gztar", "inner")).read_bytes()
    with zipfile.ZipFile("outer.zip", "w") as archive:
        for name in "abc":
            archive.writestr(f"{name}.tgz", inner)
    with pytest.raises(MnistError, match=r"c\.tgz.*limit of 2,500,000"):
        read("outer.zip")


def test_a_full_temporary_folder_is_the_cause(few, monkeypatch):
    class Full(io.BytesIO):
        def write(self, block):
            raise OSError(errno.ENOSPC, "No space left on device")

    save(lines_of(*few[2:]), "data/train.csv")
    monkeypatch.setattr(files, "open", lambda *_: Full(), raising=False)
    with pytest.raises(MnistError, match=r"temporary folder.*No space"):
        read(shutil.make_archive("data", "zip", "data"))


def test_odd_sources(few):
    put(Path("set", "9" * 20, "a.png"), png(few[0][0]))
    assert_reads("set", [few[0][:1], np.array([0]), None, None])
    with pytest.raises(MnistError, match=r"bad\.npy"):
        read(put(Path("bad.npy"), b"\x93NUMPY\x01\x00\x10\x00{'descr': ((((((  "))
    if hasattr(os, "mkfifo"):
        os.mkfifo("pipe")
        with pytest.raises(MnistError, match="Save the data to a file"):
            read("pipe")


def test_named_classes_beside_a_model_and_one_shard_by_itself(few):
    for name, image in zip(["bag", "shoe"], few[0]):
        put(Path("set", name, "a.png"), png(image))
    np.savez("set/weights.npz", W1=np.ones((3, 3)), b1=np.ones(3))
    assert_reads("set", [few[0][:2], np.arange(2), None, None])
    put_shard("train-00001-of-00003.parquet", *few[2:])
    assert_reads("train-00001-of-00003.parquet", [*few[2:], None, None])
