"""Lets `pickle.load` open the whole networks and trainers that earlier releases pickled.

Those pickles name private classes that have since moved. Each such name gets a stand-in that only
keeps the attributes, and the functions here turn those into today's.
"""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from common._layers.declarations import param_slots
from common._layers.structure import all_layers, listed_inner_layers

_MOVED = {
    # In pickles of 0.1.0:
    "common._progress": ["Progress"],
    "common._windows": ["Windows", "PoolWindows"],
    "common._batch_sources": ["Sampling", "Passes"],
    # Of 0.2.0:
    "common._training.run": ["Run"],
    "common._training.report": ["Report"],
    "common._training.sources": ["Sampling", "Passes"],
}
for _module, _names in _MOVED.items():
    _stand_in = sys.modules.setdefault(_module, ModuleType(_module))
    vars(_stand_in).update(dict.fromkeys(_names, SimpleNamespace))


def upgraded_trainer(state: dict[str, Any]) -> dict[str, Any]:
    if "_passes" in state:
        return state
    state = dict(state)
    state.pop("_next_batch", None)  # an attribute of 0.1.0 would hide the method of that name
    if "_run" in state:  # 0.2.0 kept these in two helpers
        run, report = state.pop("_run"), vars(state.pop("_report"))
        state["_source"], state["_has_accuracy"] = run.source, report["_has_accuracy"]
        state["_run_start"], state["_measured_at"] = run.start, run.measured_at
        state["_epoch_work_is_due"] = run.epoch_work_is_due
        state["_must_finish_run"] = run.is_unfinished
    source = vars(state.pop("_source", SimpleNamespace()))
    now = (state["current_iter"], state["current_epoch"])
    defaults = {
        "_rng": source.get("rng"),
        "_passes": (source.get("used"), source.get("_start")),
        "_run_start": (0, 0),
        "_measured_at": now,
        "_has_accuracy": True,
        "test_loss_list": [],
        **dict.fromkeys(["max_grad_norm", "final_test_loss"], None),
        **dict.fromkeys(["record_loss", "_has_diverged", "_is_stopping"], False),
        **dict.fromkeys(["_must_finish_run", "_epoch_work_is_due"], False),
    }
    return defaults | state


def upgraded_network(state: dict[str, Any]) -> dict[str, Any]:
    state = dict(state)
    if "_added_params" in state:  # its name in 0.4.0
        state["added_params"] = state.pop("_added_params")
    if "added_params" in state:
        return state
    added, frozen_keys = state.pop("_params", ({}, set()))
    for name in ("params", "_outermost_call", "_checked_layers"):
        state.pop(name, None)
    if frozen_keys:  # 0.3.0 kept these in the network, and counted only declared layers
        slots = param_slots(all_layers(state["layers"], listed_inner_layers))
        for key in frozen_keys & slots.keys():
            slots[key].set_frozen(True)
    return state | {"added_params": added}
