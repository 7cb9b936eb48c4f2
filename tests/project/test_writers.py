"""Every writer goes through a link, keeps the file's mode, and refuses a read-only file."""

import os
import stat
from pathlib import Path

import numpy as np
import pytest

from common.build import affine
from common.network import Sequential
from common.trainer import Trainer
from dataset import formats
from dataset.cli._staging import staged
from dataset.transforms import ToSigned, save_transform


def by_force(path):
    with staged(path.parent, force=True) as stage:
        (stage / path.name).write_text("new")


def marks(path):
    pytest.importorskip("nbformat")
    from ch_examples.workbook._teacher.gradebook import write_keeping

    write_keeping(path, b"new")


NETWORK = Sequential([affine(2, 2, rng=0)])
WRITERS = {
    "weights.npz": NETWORK.save_params,
    "weights.pkl": NETWORK.save_params,
    "run.npz": lambda path: Trainer(NETWORK, np.eye(2), np.arange(2)).save_state(path),
    "preprocessing.json": lambda path: save_transform(path, ToSigned()),
    "labels-idx1-ubyte": lambda path: formats.write_idx(path, np.zeros(2, "u1"), overwrite=True),
    "exported.csv": by_force,
    "marks.csv": marks,
}


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such modes")
@pytest.mark.parametrize("name", WRITERS)
def test_link_and_mode(name):
    link, target = Path(name), Path("target")
    target.write_text("old"), target.chmod(0o600), link.symlink_to(target)
    WRITERS[name](link)
    assert link.is_symlink() and target.read_bytes() != b"old"
    assert stat.S_IMODE(target.stat().st_mode) == 0o600
    target.write_text("old"), target.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        WRITERS[name](link)
    assert target.read_bytes() == b"old"
