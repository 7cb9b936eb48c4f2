"""Builds the manual: python -m sphinx -W docs build/manual"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from sphinx.application import Sphinx
from sphinx.util import logging

sys.path.insert(0, str(Path(__file__).parents[1]))

project = "fishbook-mnist"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
myst_heading_anchors = 3
html_theme = "furo"
html_title = project
html_show_copyright = False

default_role = "code"
autodoc_default_options = {"members": True, "undoc-members": True, "no-value": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
autodoc_preserve_defaults = True
autodoc_mock_imports = ["torch", "torchvision", "paddle", "keras"]
napoleon_use_ivar = True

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
    return True if is_attribute else None


def _describe_shared_method(
    app: Sphinx, what: str, name: str, value: Any, options: Any, lines: list[str]
) -> None:
    method = name.rpartition(".")[2]
    if method in _SHARED_METHODS and not "".join(lines).strip():
        lines[:] = [_SHARED_METHODS[method], ""]


def _require_description(app: Sphinx, domain: str, kind: str, content: Any) -> None:
    """`content` is what stands under a name in the reference. With -W, a warning is an error."""
    if not any(child.tagname in ("paragraph", "field_list") for child in content.children):
        name = content.parent[0]["ids"][0]
        logging.getLogger(__name__).warning("%s is public, but has no description", name)


def setup(app: Sphinx) -> None:
    app.connect("autodoc-skip-member", _is_left_out)
    app.connect("autodoc-process-docstring", _describe_shared_method)
    app.connect("object-description-transform", _require_description)
