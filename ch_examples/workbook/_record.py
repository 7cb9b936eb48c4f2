"""The part of marking that runs inside the reader's kernel."""

from __future__ import annotations

import json
from typing import Any

from ch_examples.workbook._judge import Status, Verdict, judge
from ch_examples.workbook._tasks import TASKS


def record(name: str, namespace: dict[str, Any], log: str) -> None:
    answer = namespace.get(name)
    if answer is None:
        verdict = Verdict(Status.FAILED, f"{name} is not defined. Run its cell, to see the error.")
    elif str(getattr(answer, "__module__", "")).startswith("common."):
        verdict = Verdict(Status.FAILED, f"{name} is imported from common. Write your own.")
    else:
        verdict = judge(TASKS[name], answer)
    with open(log, "a", encoding="utf-8") as file:
        print(json.dumps([name, verdict.status.value, verdict.message]), file=file)
