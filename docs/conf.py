"""Builds the manual: python -m sphinx -W docs build/manual"""

from __future__ import annotations

import dataclasses
import enum
import inspect
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.search.en import SearchEnglish
from sphinx.util import logging

sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1])]

project = "fishbook-mnist"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon", "gathering", "formulas"]
myst_heading_anchors = 3
html_theme = "furo"
html_title = project
html_show_copyright = False
html_static_path = ["static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
smartquotes_action = "D"  # only dashes. Curly quotes cannot be pasted into Python

default_role = "code"
autodoc_default_options = {"members": True, "undoc-members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_mock_imports = ["torch", "torchvision", "paddle", "keras"]
napoleon_numpy_docstring = False
napoleon_use_ivar = True
python_maximum_signature_line_length = 100  # a longer one gets a line for each argument

_BEFORE_NAPOLEON = 400  # its handlers have the priority 500

# Every layer and optimizer has these. The class's own docstring gives its formula.
_SHARED_METHODS = {
    "forward": "Compute the output, and remember what `backward` needs.",
    "backward": "From the output's gradient, find the input's and those of the parameters.",
    "formula": "The forward pass, on tensors.",
    "update": "Take one step: change each of `params` in place, by its gradient in `grads`.",
}


def _is_left_out(app: Sphinx, what: str, name: str, value: Any, skip: bool, _: Any) -> bool | None:
    """A class's plain attributes are described in its docstring. None lets autodoc decide."""
    is_attribute = what == "class" and not (callable(value) or isinstance(value, property))
    is_for_the_tape = name == "replay"  # nobody calls it, or writes it for a layer of their own
    return True if is_attribute or is_for_the_tape else None


def _describe_shared_method(
    app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]
) -> None:
    method = name.rpartition(".")[2]
    if method in _SHARED_METHODS and not "".join(lines).strip():
        lines[:] = [_SHARED_METHODS[method], ""]


def _keep_first_line_whole(
    app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]
) -> None:
    """Napoleon takes all before the first colon for a type. So give it an empty one."""
    if what in ("property", "attribute", "data") and lines and lines[0]:
        lines[0] = ": " + lines[0]


def _callable_signature(
    app: Sphinx, what: str, name: str, value: Any, options: Any, signature: str | None, _: Any
) -> tuple[str, None] | None:
    """Mends a class's arguments where autodoc shows a mock's, private names or <factory>."""
    if what == "class" and issubclass(value, enum.Enum):
        return "", None
    if what != "class" or not re.search(r"\*args, \*\*kwargs|<factory>|\b_", signature or ""):
        return None
    arguments = []
    for parameter in list(inspect.signature(value.__init__).parameters.values())[1:]:
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in arguments:
            arguments.append("*")
        if not parameter.name.startswith("_"):
            arguments.append(parameter.name + _default_of(parameter, value))
    return f"({', '.join(arguments)})", None


def _default_of(parameter: inspect.Parameter, owner: type) -> str:
    default = parameter.default
    if default is parameter.empty:
        return ""
    if repr(default) == "<factory>":
        factories = {field.name: field.default_factory for field in dataclasses.fields(owner)}
        default = factories[parameter.name]()
    elif repr(default).startswith("_"):  # autodoc has put the default's source code in its place
        default = eval(repr(default), vars(sys.modules[owner.__module__]))
    return f"={dict(default) if isinstance(default, Mapping) else default!r}"


def _show_only_numbers(app: Sphinx, domain: str, kind: str, content: Any) -> None:
    """Any other value of a variable is long, or is a folder of whoever builds the manual."""
    heading = content.parent[0]
    if kind == "data" and re.match(r" = .*[^\d(), ]", heading[-1].astext()):
        heading.pop()


def _require_description(app: Sphinx, domain: str, kind: str, content: Any) -> None:
    """`content` is what stands under a name in the reference. With -W, a warning is an error."""
    if not any(child.tagname in ("paragraph", "field_list") for child in content.children):
        name = content.parent[0]["ids"][0]
        logging.getLogger(__name__).warning("%s is public, but has no description", name)


class _SearchWithChinese(SearchEnglish):
    """Chinese has no spaces, so the index takes each run of up to four characters for a word.

    The browser cuts a query into real words, which are then among those.
    """

    js_splitter_code = r"""
var splitQuery = (query) =>
  query.split(/(\p{Script=Han}+)|[^\p{Letter}\p{Number}_]+/u).filter(Boolean).flatMap((run) => {
    if (!/\p{Script=Han}/u.test(run) || !Intl.Segmenter) return [run];
    const words = new Intl.Segmenter("zh", { granularity: "word" }).segment(run);
    return Array.from(words, (word) => word.segment);
  });
"""

    def split(self, input: str) -> list[str]:
        chinese = re.compile("[\u4e00-\u9fff]+")
        words = super().split(chinese.sub(" ", input))
        for run in chinese.findall(input):
            words.append(run)  # a longer word is found as a part of this
            words += [run[n : n + length] for n in range(len(run)) for length in range(1, 5)]
        return words


def setup(app: Sphinx) -> None:
    app.add_search_language(_SearchWithChinese)
    app.connect("autodoc-process-docstring", _keep_first_line_whole, priority=_BEFORE_NAPOLEON)
    app.connect("autodoc-process-signature", _callable_signature)
    app.connect("object-description-transform", _show_only_numbers)
    app.connect("autodoc-skip-member", _is_left_out)
    app.connect("autodoc-process-docstring", _describe_shared_method)
    app.connect("object-description-transform", _require_description)
