"""How a verdict looks in a notebook: a colour and a mark, then the hint, and the numbers last."""

from __future__ import annotations

import html
import sys
from typing import Any

from ch_examples.workbook._judge.tensor_errors import translation_of
from ch_examples.workbook._language import say
from ch_examples.workbook.tasks import Status, Verdict

# The mark says it too, for those who cannot tell the colours apart.
_LOOKS = {Status.PASSED: ("✓", "#2e9e4f"), Status.FAILED: ("✗", "#e0443e")}
_WAITING = ("○", "#c98a00")


def display_verdict(name: str, verdict: Verdict, footer: str = "") -> None:
    """In colour in a notebook, and as plain text anywhere else."""
    text = "\n".join(filter(None, [f"{name}: {verdict.status.text}", verdict.message, footer]))
    ipython = sys.modules.get("IPython")
    if ipython and hasattr(ipython.get_ipython(), "kernel"):
        forms = {"text/plain": text, "text/html": as_html(name, verdict, footer)}
        ipython.display.display(forms, raw=True)
    else:
        print(text)


def translate_errors_in_cells() -> None:
    """From now on, below the traceback of any cell in this notebook."""
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        shell.events.register("post_run_cell", _print_translation)  # which takes it only once


def _print_translation(result: Any) -> None:
    if translation := translation_of(getattr(result, "error_in_exec", None)):
        print(f"提示：{translation}")


def as_html(name: str, verdict: Verdict, footer: str = "") -> str:
    """The colour is only a tint, and the text keeps the theme's own, so it suits a dark one too."""
    mark, colour = _LOOKS.get(verdict.status, _WAITING)
    advice = [verdict.cause, verdict.hint and say("Hint: ", "提示：") + verdict.hint]
    parts = [_element("div", "font-weight:bold", f"{mark} {name}: {verdict.status.text}")]
    parts += [_element("div", "margin-top:0.4em", text) for text in advice if text]
    style = "margin:0.4em 0 0;background:none;white-space:pre-wrap"
    parts += [_element("pre", style, text) for text in (verdict.details, footer) if text]
    box = f"border-left:4px solid {colour};background:{colour}1a;padding:0.5em 0.8em"
    # These classes keep MathJax from reading what lies between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{box}">{"".join(parts)}</div>'


def _element(tag: str, style: str, text: str) -> str:
    return f'<{tag} style="{style}">{html.escape(text)}</{tag}>'
