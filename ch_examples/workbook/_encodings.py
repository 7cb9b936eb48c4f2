"""Names in a zip or a class list, whose encoding nothing states."""

from __future__ import annotations

import re
import unicodedata


def likeliest_encoding(content: bytes, western: str) -> str:
    """UTF-8, a Chinese Windows's or a Western one's: that which gives the least odd text.

    Being valid is not enough. 郑伟 in GBK is valid UTF-8 too, but as a Hebrew and a Greek sign.
    """
    oddness = {}
    for encoding in ("utf-8", "gb18030", western):
        try:
            oddness[encoding] = _oddness(unicodedata.normalize("NFC", content.decode(encoding)))
        except UnicodeDecodeError:
            continue
    return min(oddness, key=oddness.__getitem__, default=western)


def _oddness(text: str) -> int:
    count = 0
    for run in re.findall(r"[^\x00-\x7f]+", text):
        scripts = {_script(sign) for sign in run if sign.isalpha()}
        count += max(len(scripts) - 1, 0) + sum(map(_is_rare, run))
        count += scripts == {"LATIN"} and len(run) > 2  # few words have three accents in a row
    return count + len(re.findall("[a-zA-Z][\u4e00-\u9fff][a-z]", text))  # as in M眉ller


def _script(letter: str) -> str:
    script = unicodedata.name(letter, "?").split()[0]
    return "CJK" if script.startswith(("HIRAGANA", "KATAKANA", "FULLWIDTH")) else script


def _is_rare(sign: str) -> bool:
    if "\u4e00" <= sign <= "\u9fff":  # the usual characters are those of the older standard
        return not sign.encode("gb2312", errors="ignore")
    return not sign.isalpha() and unicodedata.category(sign)[0] not in "PZ"
