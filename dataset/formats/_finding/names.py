"""What the names of files and folders say: which part, which shard, and which data set."""

from __future__ import annotations

import re
from typing import Optional

_Shard = Optional[tuple[int, Optional[int]]]  # its number, and out of how many
_PARTS = {"train": "train", "test": "test", "t10k": "test", "val": "validation"}
_PART = re.compile(
    r"(?:(?<![a-z])|(?<=mnist))(train|test|t10k|val)(?:ing|id|idation)?[ _-]?(?:set|data)?(?![a-z])"
)
_UCI_ENDINGS = {".tra": ".train", ".tes": ".test"}
_SHARD = re.compile(r"(\d{1,6})-of-(\d{1,6})(-[0-9a-f]{8,})?")
_ENDINGS = re.compile(r"(\.(gz|bz2|xz|csv|tsv|txt|arff|npz|npy|pkl|parquet))+$")
_KIND_WORDS = re.compile(
    r"(?<![a-z])(images?|imgs?|labels?|targets?|idx\d?|ubyte|int|[xy])(?![a-z])"
)
_SIZE_WORD = re.compile(r"\d+k?|small|large|big|mini|tiny|full|all|subset|sample")
COPY_MARK = re.compile(r"\s*\(\d+\)|[ _-]+(copy|副本)( \d+)?(?![a-z])", re.I)


def words(name: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "-", name).lower()


def part_in(name: str) -> str | None:
    match = _PART.search(words(name))
    return match and _PARTS[match[1]]


def part_of_folder(name: str) -> str | None:
    """A folder gives a part only if that is its whole name."""
    return part_in(name) if _PART.fullmatch(words(name)) else None


def without_part(name: str) -> str:
    return re.sub(r"[\W_]+", "-", _PART.sub("", words(name))).strip("-")


def parse_name(file_name: str, is_parquet: bool) -> tuple[str | None, str, _Shard]:
    """The part, what is left of the name, such as "mnist", and the shard."""
    text = _ENDINGS.sub("", COPY_MARK.sub("", words(file_name)))
    text = text[:-4] + _UCI_ENDINGS.get(text[-4:], text[-4:])
    shard: _Shard = None
    if match := _SHARD.search(text):
        shard, text = (int(match[1]), int(match[2])), _SHARD.sub("", text)
    elif is_parquet and re.fullmatch(r"\d{1,6}", text):  # as in Hugging Face's train/0000.parquet
        shard, text = (int(text), None), ""
    return part_in(text), without_part(_KIND_WORDS.sub("", text)), shard


def without_sizes(stem: str) -> str:
    """mnist_train_100 and mnist_test_10 both come to "mnist"."""
    return "-".join(word for word in stem.split("-") if not _SIZE_WORD.fullmatch(word))
