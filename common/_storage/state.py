"""All that is needed to go on with a Trainer's run, for a Sequential or a network of the book's."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from common._core.arrays import GENERATORS
from common._core.declarations import Slot, all_layers, state_slots
from common._storage.snapshot import (
    Attributes,
    attributes_of,
    read_snapshot,
    restore,
    write_snapshot,
)
from common._storage.weights import assign_param, require_same_shapes

_HISTORIES = ("train_loss_list", "test_loss_list", "train_acc_list", "test_acc_list")


def write_state(path: Path, trainer: Any, run: Any) -> None:
    state = {
        "plan": _plan(trainer),
        "network": _network_state(trainer.network),
        "optimizer": attributes_of(trainer.optimizer),
        "place": run.source.place(trainer),
        "global generator": np.random.get_state(),
        "counters": {key: slot.get() for key, slot in _counters(trainer, run).items()},
        "histories": {name: np.array(getattr(trainer, name)) for name in _HISTORIES},
    }
    write_snapshot(path, state)


def read_state(path: Path, trainer: Any, run: Any) -> None:
    """After an error, nothing has changed."""
    state = read_snapshot(path)
    for what, value in _plan(trainer).items():
        saved = state["plan"][what]
        if value and saved and value != saved:  # an uncounted source has 0 steps in an epoch
            raise ValueError(
                f"The {what} is {value} here, but {saved} in {path}. Build the Trainer as it was "
                "when you saved."
            )
    _restore_network(trainer.network, state["network"], path)
    restore(trainer.optimizer, state["optimizer"])
    run.source.go_to(state["place"], trainer)
    np.random.set_state(state["global generator"])
    for key, slot in _counters(trainer, run).items():
        slot.set(state["counters"][key])
    for name, values in state["histories"].items():
        setattr(trainer, name, list(values))
    run.is_unfinished = True


def _plan(trainer: Any) -> dict[str, Any]:
    return {
        "optimizer": type(trainer.optimizer).__name__,
        "source of batches": "x_train" if trainer.batches is None else "batches=",
        "number of steps in an epoch": trainer.iter_per_epoch,
    }


def _counters(trainer: Any, run: Any) -> dict[str, Slot]:
    """By their keys in format 1."""
    return {
        "current_iter": Slot(trainer, "current_iter"),
        "current_epoch": Slot(trainer, "current_epoch"),
        "_run_start": Slot(run, "start"),
        "_measured_at": Slot(run, "measured_at"),
        "_epoch_work_is_due": Slot(run, "epoch_work_is_due"),
    }


def _network_state(network: Any) -> dict[str, Any]:
    layers, params = _layers_of(network), network.params
    return {
        "params": dict(params),
        "frozen": {key: params.slots[key].get() for key in getattr(params, "frozen", ())},
        "state": {key: slot.get() for key, slot in state_slots(layers).items()},
        "generators": list(map(_generators_of, [network, *layers])),
    }


def _restore_network(network: Any, saved: dict[str, Any], path: Path) -> None:
    now, layers = _network_state(network), _layers_of(network)
    for kind in ("params", "frozen"):  # release 0.1.0 did not save the second
        shapes = {key: np.shape(value) for key, value in now[kind].items()}
        require_same_shapes(saved.get(kind, now[kind]), shapes, path)
    outlines = [(list(s["state"]), list(map(list, s["generators"]))) for s in (now, saved)]
    if outlines[0] != outlines[1]:
        raise ValueError(f"{path} is from other layers, or another rng=. Build the network alike.")

    for key, value in saved["params"].items():
        assign_param(network.params, key, np.asarray(value))
    for key, value in saved.get("frozen", {}).items():
        layer, name = network.params.slots[key]
        assign_param(vars(layer), name, value)
    for key, slot in state_slots(layers).items():
        slot.set(saved["state"][key])
    for item, generators in zip([network, *layers], saved["generators"]):
        restore(item, generators)


def _layers_of(network: Any) -> list[Any]:
    return all_layers(getattr(network, "layers", None))


def _generators_of(item: Any) -> Attributes:
    attributes = getattr(item, "__dict__", {})
    return Attributes({name: v for name, v in attributes.items() if isinstance(v, GENERATORS)})
