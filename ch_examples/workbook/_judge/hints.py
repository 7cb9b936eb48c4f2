"""Which mistake explains a failure. A wrong hint costs more than none, so it must be sure."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping
from types import SimpleNamespace
from typing import Union
from unicodedata import normalize

from ch_examples.workbook._judge.inspection import place_of
from ch_examples.workbook._judge.tensor_errors import translation_of
from ch_examples.workbook._language import Text, say

Slips = Mapping[Union[str, Text], Callable[["Attempt"], object]]

NOTHING_CAME_BACK = Text(
    "Nothing came back. Is a `return`, or an assignment to self, missing?",
    "没有得到结果。是不是漏了 `return`，或者忘了给 self 的属性赋值？",
)
_COMMON_ERRORS = {  # by a pattern for the error's name and text
    r"NameError: name '\w+' is not defined": Text(
        "Nothing has that name yet. Check its spelling, and that you give it a value first. If a "
        "cell above does so, perhaps the kernel was restarted: run the cells again, from the top.",
        "还没有这个名字。请检查拼写，并确认先给它赋了值。如果它是在上面的单元格里定义的，"
        "可能是内核重启过：请从第一个单元格起依次运行一遍。",
    ),
    r"SyntaxError: invalid character": Text(
        "Python knows only the plain quotes, commas and brackets. Type that sign again.",
        "代码中的引号、逗号和括号都必须是半角的。请切换到英文输入法，重新输入那个符号。",
    ),
    r"TypeError: only .* arrays can be converted": Text(
        "Functions such as int and math.exp take one number, and one of them got an array. "
        "NumPy's, such as np.exp and np.sum, take arrays.",
        "int、math.exp 之类的函数只接受一个数，这里却收到了数组。"
        "np.exp、np.sum 等 NumPy 函数才能处理数组。",
    ),
    r"TypeError: ufunc 'bitwise_xor'": Text(
        "In Python a power is `**`. The sign `^` means something else.",
        "Python 中的乘方是 `**`，`^` 是另一种运算。",
    ),
    r"(TypeError|AttributeError): .*\bNoneType\b": Text(
        "A value is None. Is a `return` missing, here or in a function that this one calls?",
        "有一个值是 None。是不是这个函数或它调用的函数漏了 `return`？",
    ),
}


class Attempt(SimpleNamespace):
    """One try: its inputs as attributes, what was expected, `want`, and what came, `got`.

    `error` is what the answer raised, or None. `rerun()` runs the answer on those inputs again.
    """


def explaining_hint(slips: Slips, failures: Iterable[Attempt]) -> str:
    """The hint of the first mistake that every one of the failures shows, if there is one."""
    for failure in failures:
        slips = {hint: test for hint, test in slips.items() if _shows(test, failure)}
        if not slips:
            return ""
    return str(next(iter(slips), ""))


def _shows(test: Callable[[Attempt], object], failure: Attempt) -> bool:
    try:
        return bool(test(failure))
    except Exception:  # a result of the wrong kind, or another error, shows no known mistake
        return False


def hint_for(error: BaseException) -> str:
    """For the errors that mean the same in any task."""
    text = f"{type(error).__name__}: {error}"
    hints = (str(hint) for sign, hint in _COMMON_ERRORS.items() if re.match(sign, text))
    return next(hints, translation_of(error))


def hint_for_a_cell(error: BaseException) -> str:
    """As `hint_for`. A cell may also have left out the quotes, as in `guess("overflow", c)`."""
    if isinstance(error, NameError):
        bare = re.search(r"\b(?:guess\(.*,|hint\(|check\() *(\w+) *\)", place_of(error)[1])
        if bare and f"'{(word := normalize('NFKC', bare[1]))}'" in str(error):
            return say(f'Put it between quotes: "{word}".', f'请给它加上引号："{word}"。')
    return hint_for(error)
