# At run time this module is ../mnist.py, which a type checker cannot see once it is installed.
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

_Path = str | os.PathLike[str]

class MnistError(RuntimeError): ...

class DataSet(NamedTuple):
    title: str
    mirrors: tuple[str, ...]
    checksums: dict[str, str]
    classes: tuple[str, ...]
    mean: float
    std: float

__version__: str
DATASETS: dict[str, DataSet]
MAX_BYTES: int
url_base: str
key_file: dict[str, str]
dataset_dir: str
save_file: str
train_num: int
test_num: int
img_dim: tuple[int, ...]
img_size: int

def load_mnist(
    normalize: bool = True,
    flatten: bool = True,
    one_hot_label: bool = False,
    *,
    name: str = "mnist",
    data_dir: _Path | None = None,
    download: bool = True,
    mirrors: _Path | Sequence[_Path] | None = None,
    verify: bool = True,
    cache: bool = True,
) -> tuple[tuple[NDArray[Any], NDArray[Any]], tuple[NDArray[Any], NDArray[Any]]]: ...
def download_mnist() -> None: ...
def init_mnist() -> None: ...
def read_idx(path: _Path) -> NDArray[Any]: ...
