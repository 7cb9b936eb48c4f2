"""The inputs to try on each task of assignment.md. The students never get this file.

The right results come from your own solutions. `rng` is a NumPy Generator, and `size` goes from 1
to 4. Make size 1 tiny, since a student is shown the smallest input that fails.
"""

from typing import Any

from ch_examples.workbook.tasks import Rng, Task, run_layer


def softplus_inputs(rng: Rng, size: int) -> dict[str, Any]:
    """The function's arguments, in order."""
    return {"x": rng.normal(size=(size, size)).round(2)}


def leaky_inputs(rng: Rng, size: int) -> dict[str, Any]:
    """For a layer: the constructor's arguments in order, then x, and dout in the output's shape."""
    return {
        "slope": round(rng.uniform(0.1, 0.3), 2),
        "x": rng.uniform(0.1, 2, (size, 2)).round(2) * rng.choice([-1, 1], (size, 2)),
        "dout": rng.normal(size=(size, 2)).round(2),
    }


TASKS = [
    Task("softplus", softplus_inputs),
    Task("Leaky", leaky_inputs, run=run_layer),
]

POINTS = {"Leaky": 3, "softmax": 2}  # any other task is worth 1
