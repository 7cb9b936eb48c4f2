"""Chapter 13's text, and the measuring of a model on it."""

from __future__ import annotations

import math
import os
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ch_examples.workbook._language import say
from common.functions import softmax_loss
from dataset import plot

Array = NDArray[Any]
Model = Callable[[Array], Array]  # from tokens (N, T) to scores (N, T, V)

_SHORTEST_TEXT = 2000
_LARGEST_VOCABULARY = 1500  # each token costs a score at every place of every batch
_RARE = "□"


def read_text(path: str | os.PathLike[str] | None = None) -> str:
    """A UTF-8 file's text, or by default Python's own help, with each paragraph only once.

    A repeated paragraph could land on both sides of a split. If there are over 1,500 kinds of
    character, the rarest all become □.
    """
    try:
        whole = "\n\n".join(topics.values()) if path is None else Path(path).read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(
            say(
                f"{path} is not plain text in UTF-8. Open it in an editor, and save it as that.",
                f"{path} 不是 UTF-8 编码的纯文本。请用编辑器打开它，另存为 UTF-8。",
            )
        ) from None
    by_words = {tuple(paragraph.split()): paragraph for paragraph in re.split(r"\n\s*\n", whole)}
    text = "\n\n".join(by_words.values())
    if len(text) < _SHORTEST_TEXT:
        raise ValueError(
            say(
                f"Without repeated paragraphs, {path} has only {len(text)} characters. It needs "
                f"at least {_SHORTEST_TEXT}, and a whole book is best.",
                f"去掉重复的段落后，{path} 只有 {len(text)} 个字符。"
                f"至少需要 {_SHORTEST_TEXT} 个，最好是一整本书。",
            )
        )
    rare = Counter(text).most_common()[_LARGEST_VOCABULARY - 1 :]
    return text.translate({ord(character): _RARE for character, _ in rare})


def to_text(tokens: Array, vocabulary: str) -> str:
    """The characters that a row of tokens stands for."""
    return "".join(vocabulary[token] for token in tokens)


def bits_per_character(
    model: Model, tokens: Array, context: int, most_windows: int = 2000
) -> float:
    """The model's mean loss in bits, when it reads these tokens `context` at a time.

    Of a very long text it reads `most_windows` windows, evenly spread.
    """
    windows = np.lib.stride_tricks.sliding_window_view(tokens, context + 1)[::context]
    windows = windows[:: math.ceil(len(windows) / most_windows)]
    batches = np.array_split(windows, math.ceil(len(windows) / 50))
    total = sum(len(batch) * softmax_loss(model(batch[:, :-1]), batch[:, 1:]) for batch in batches)
    return float(total / len(windows) / math.log(2))


class Monitor:
    """The `report` for a training loop. Ten times in `steps`, it prints how the model stands.

    Attributes:
        curves: The bits a character so far, on "training" and on "unseen" text.
    """

    def __init__(self, model: Model, unseen: Array, context: int, steps: int) -> None:
        self.model, self.unseen, self.context = model, unseen, context
        self.stops = sorted({math.ceil(steps * tenth / 10) for tenth in range(1, 11)})
        self.losses: list[float] = []
        self.curves: dict[str, list[float]] = {"training": [], "unseen": []}

    def __call__(self, loss: float) -> None:
        self.losses.append(float(loss))
        step = len(self.losses)
        if step in self.stops:
            training = float(np.mean(self.losses[-math.ceil(self.stops[0] / 4) :])) / math.log(2)
            unseen = bits_per_character(self.model, self.unseen, self.context, most_windows=200)
            self.curves["training"].append(training)
            self.curves["unseen"].append(unseen)
            print(
                say(
                    f"step {step:4}: {training:.2f} bits in training, {unseen:.2f} on unseen text",
                    f"第 {step:4} 步：训练文本 {training:.2f} 比特，未见文本 {unseen:.2f} 比特",
                )
            )

    def plot(self, baseline: float) -> None:
        """Draw both curves, and the bigram table's bits as a level line."""
        curves = self.curves | {"bigram table": [baseline] * len(self.stops)}
        (axes,) = plot.learning_curves(curves, xlabel="step", ylabel="bits a character").axes
        axes.set_xticks(range(len(self.stops)), list(map(str, self.stops)))
