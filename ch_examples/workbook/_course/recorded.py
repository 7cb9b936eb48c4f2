"""An assignment's tasks as recorded examples, with which a student's copy checks itself.

The record is JSON, compressed and in base 64. It holds inputs and results, and no code.
"""

from __future__ import annotations

import base64
import json
import zlib
from typing import Any

import numpy as np

from ch_examples.workbook._course.chapter import Chapter
from ch_examples.workbook._course.checks import TASKS
from ch_examples.workbook._judge.plain import decoded, encoded
from ch_examples.workbook.tasks import Task, examples_of, run_layer

FORMAT, EXAMPLES_OF_EACH_SIZE = 1, 3


def record(chapter: Chapter) -> str:
    tasks: list[dict[str, Any]] = []
    for task in chapter.tasks:
        if task.name not in chapter.own_task_names:
            tasks.append({"name": task.name})
            continue
        rng = np.random.default_rng(0)
        with chapter.as_the_working_folder():
            examples = list(examples_of(task, rng, EXAMPLES_OF_EACH_SIZE))
        is_layer = task.run is run_layer
        tasks.append({"name": task.name, "is_layer": is_layer, "examples": encoded(examples)})
        tasks[-1]["tolerance"] = task.tolerance
    content = {"format": FORMAT, "name": chapter.name, "points": chapter.points, "tasks": tasks}
    return base64.b64encode(zlib.compress(json.dumps(content).encode())).decode()


def recorded_chapter(recorded: str) -> Chapter:
    try:
        content = json.loads(zlib.decompress(base64.b64decode(recorded)))
    except (ValueError, zlib.error):
        raise ValueError("The examples are damaged. Get the notebook again.") from None
    if content["format"] != FORMAT:
        raise ValueError("This assignment is from a later release. Upgrade fishbook-mnist.")
    tasks = []
    for entry in content["tasks"]:
        if "examples" in entry:
            run = run_layer if entry["is_layer"] else None
            examples, tolerance = decoded(entry["examples"]), entry.get("tolerance")
            tasks.append(Task(entry["name"], run=run, examples=examples, tolerance=tolerance))
        else:
            tasks.append(TASKS[entry["name"]])
    return Chapter(content["name"], "", tasks, content["points"])
