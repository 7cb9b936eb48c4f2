"""Writes formulas as MathML, which a browser draws with no script and no connection."""

from __future__ import annotations

from docutils import nodes
from math_core import LatexError, LatexToMathML
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator


def _write_formula(writer: HTML5Translator, formula: nodes.Element) -> None:
    is_block = isinstance(formula, nodes.math_block)
    try:
        mathml = LatexToMathML().convert_with_local_state(formula.astext(), displaystyle=is_block)
        writer.body.append(f'<div class="formula">{mathml}</div>' if is_block else mathml)
    except LatexError as error:
        logging.getLogger(__name__).warning("%s", error, location=formula)
    raise nodes.SkipNode


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (_write_formula, None), (_write_formula, None))
