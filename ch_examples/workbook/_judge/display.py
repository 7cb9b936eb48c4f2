"""How a verdict looks in a notebook: a colour and a mark, then the hint, and the numbers last."""

from __future__ import annotations

import html
import sys
from typing import Any

from ch_examples.workbook._judge.hints import hint_for_a_cell
from ch_examples.workbook._language import say
from ch_examples.workbook.tasks import Status, Verdict

# The mark says it too, for those who cannot tell the colours apart.
_LOOKS = {Status.PASSED: ("✓", "#2e9e4f"), Status.FAILED: ("✗", "#e0443e")}
_WAITING = ("○", "#c98a00")


def display_verdict(name: str, verdict: Verdict, footer: str = "") -> None:
    """In colour in a notebook, and as plain text anywhere else."""
    text = "\n".join(filter(None, [f"{name}: {verdict.status.text}", verdict.message, footer]))
    if notebook := _notebooks_display():
        notebook.display(
            {"text/plain": text, "text/html": as_html(name, verdict, footer)}, raw=True
        )
    else:
        print(text)


def display_status(text: str) -> None:
    """A line about work that is under way. In a notebook, the cell's next output replaces it."""
    print(text, flush=True)
    if notebook := _notebooks_display():
        notebook.clear_output(wait=True)


def _notebooks_display() -> Any:
    ipython = sys.modules.get("IPython")
    return ipython.display if ipython and hasattr(ipython.get_ipython(), "kernel") else None


def explain_errors_in_cells() -> None:
    """From now on, a hint stands below the traceback of any cell in this notebook."""
    ipython = sys.modules.get("IPython")
    if shell := ipython and ipython.get_ipython():
        shell.events.register("post_run_cell", _print_hint)  # which takes it only once


def _print_hint(result: Any) -> None:
    error = result and (result.error_before_exec or result.error_in_exec)
    if error and (hint := hint_for_a_cell(error)):
        print(say("Hint: ", "提示：") + hint)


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
