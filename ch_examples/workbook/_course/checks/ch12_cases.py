"""Whether one of chapter 12's broken runs is well. A verdict names a reading, and no cure."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import Array
from ch_examples.workbook._language import say
from ch_examples.workbook._loop import train_epoch
from ch_examples.workbook.tasks import Status, Verdict

# The chapter's healthy run starts at a loss of about 2.4, and gets about 90% of 1,000 images.
_FIRST_LOSSES, _LEAST_ACCURACY, _LEAST_IMAGES = (2, 3), 0.84, 500


def health_of(run: Callable[[], Any]) -> Verdict:
    """A case that still shows a symptom waits. One whose symptom is only hidden has failed."""
    network, optimizer, (x, t), (x_val, t_val), answer = run()
    first_loss = np.mean([run()[0].loss(x[:500], t[:500]) for _ in range(5)])  # one is much luck
    dead_share = _dead_share(network, x)
    if hidden := _bad_start(float(first_loss), x_val):
        return Verdict(Status.FAILED, hidden)
    for _ in range(10):
        train_epoch(network, optimizer, x, t, batch_size=50)
    answers = answer(x_val)
    accuracy = np.mean(answers == t_val)
    result = say(f"It reads {accuracy:.1%} rightly. ", f"它认对了 {accuracy:.1%}。")

    if _has_a_leak(x, x_val):
        symptom = say("But that figure cannot be trusted.", "但这个数字不可信。")
    elif not np.array_equal(answers, answer(x_val)):
        symptom = say("But its answers keep changing.", "但它的回答总在变。")
    elif accuracy < _LEAST_ACCURACY:
        symptom = say("A healthy run gets about 90%.", "正常的训练约为 90%。")
    elif hidden := _hidden_cause(network, x, x_val, answers, dead_share):
        return Verdict(Status.FAILED, result + hidden)
    else:
        return Verdict(Status.PASSED, result.strip())
    return Verdict(Status.UNWRITTEN, say("Not mended yet. ", "还没有修好。") + result + symptom)


def _bad_start(first_loss: float, x_val: Array) -> str:
    """No case has these faults until someone changes it."""
    if not _FIRST_LOSSES[0] < first_loss < _FIRST_LOSSES[1]:
        return say(
            f"Its first loss is {first_loss:.3g}. A new network should have no opinion yet, "
            "which gives about 2.3.",
            f"它的初始损失是 {first_loss:.3g}。新网络应当还没有偏好，损失约为 2.3。",
        )
    if len(x_val) < _LEAST_IMAGES:
        return say(
            f"{len(x_val)} validation images are too few to measure it by.",
            f"验证图像只有 {len(x_val)} 幅，太少了，测不准。",
        )
    return ""


def _hidden_cause(network: Any, x: Array, x_val: Array, answers: Array, dead_share: float) -> str:
    if np.std(x) < 0.1 or not 0.5 < np.std(x_val) / np.std(x) < 2:
        return say("But look at the pixels' ranges again.", "但请再看看像素的范围。")
    if dead_share > 0.25:
        return say(
            f"But {dead_share:.0%} of a layer's units are dead before the first step.",
            f"但还没开始更新，某一层就有 {dead_share:.0%} 的单元是死的。",
        )
    if not np.array_equal(answers, network.predict(x_val).argmax(axis=1)):
        return say(
            "But those are not the answers that the network gives at inference.",
            "但这些并不是网络在推理时给出的回答。",
        )
    return ""


def _dead_share(network: Any, x: Array) -> float:
    """That of the layer which has the most."""
    return max(float(np.mean(~h.any(axis=0))) for h in network.activations(x).values())


def _has_a_leak(x: Array, x_val: Array) -> bool:
    """By the angle between images, so a copy that is scaled or has a little noise counts too."""
    known, asked = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (x, x_val))
    return bool((asked @ known.T > 0.999).any())
