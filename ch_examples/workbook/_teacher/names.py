"""The words and the numbers in the name of a person or of a file."""

from __future__ import annotations

import re
import unicodedata

from ch_examples.workbook._course.checks import TASKS_BY_CHAPTER

CHINESE = "\u3400-\u9fff"
CHAPTER = re.compile(rf"(?i)(?<![a-z])ch\d+(?:{'|'.join(name[4:] for name in TASKS_BY_CHAPTER)})?")
VERSION = re.compile(  # what tells two of one student's notebooks apart
    r"(?i)\(\d+\)|（\d+）|-\d$|副本|最终|修改|版|(?<![a-z])"
    r"(copy|final|draft|old|new|backup|fixed|try|attempt|version|v|week|untitled) ?\d*(?![a-z])"
)


def words_in(name: str) -> list[str]:
    """In lower case and without accents. A run of Chinese characters is one word."""
    signs = unicodedata.normalize("NFKD", name.casefold())
    plain = "".join(sign for sign in signs if not unicodedata.combining(sign))
    return re.findall(rf"[{CHINESE}]+|[^\W_{CHINESE}]+", plain)


def numbers_in(name: str) -> list[str]:
    """Those that stand alone, and long ones anywhere: not the 3 of hw3, nor the 1 of "(1)"."""
    name = VERSION.sub("", unicodedata.normalize("NFKC", name))
    return [word for word in words_in(name) if word.isdecimal()] + re.findall(r"\d{6,}", name)
