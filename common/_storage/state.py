"""All that is needed to go on with a Trainer's run, for a Sequential or a network of the book's."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common._core.arrays import GENERATORS
from common._core.declarations import Slot, all_layers, state_slots
from common._core.params import Params
from common._core.protocols import Network
from common._storage.values import Attributes, read_values, restore, write_values
from common._storage.weights import assign_param, require_same_shapes

_HISTORIES = ("train_loss_list", "test_loss_list", "train_acc_list", "test_acc_list")


class Position(NamedTuple):
    step: int
    epoch: int


@dataclass(frozen=True)
class RunState:
    """`write` and `read` translate to and from the keys of format 1."""

    plan: dict[str, Any]
    network: dict[str, Any]
    optimizer: Attributes
    place: dict[str, Any]  # in the source of batches
    global_generator: Any
    now: Position
    run_start: Position
    measured_at: Position
    epoch_work_is_due: bool
    losses: tuple[list[Any], list[float]]  # training, and test
    accuracies: tuple[list[float], list[float]]

    def write(self, path: Path) -> None:
        counters = {
            "current_iter": self.now.step,
            "current_epoch": self.now.epoch,
            "_run_start": self.run_start,
            "_measured_at": self.measured_at,
            "_epoch_work_is_due": self.epoch_work_is_due,
        }
        histories = [np.array(values) for values in (*self.losses, *self.accuracies)]
        state = {
            "plan": self.plan,
            "network": self.network,
            "optimizer": self.optimizer,
            "place": self.place,
            "global generator": self.global_generator,
            "counters": counters,
            "histories": dict(zip(_HISTORIES, histories)),
        }
        write_values(path, state)

    @staticmethod
    def read(path: Path, expected_plan: dict[str, Any]) -> RunState:
        state = read_values(path)
        for what, value in expected_plan.items():
            saved = state["plan"][what]
            if value and saved and value != saved:  # an uncounted source has 0 steps in an epoch
                raise ValueError(
                    f"The {what} is {value} here, but {saved} in {path}. Build the Trainer as it "
                    "was when you saved."
                )
        counters = state["counters"]
        histories = [list(state["histories"][name]) for name in _HISTORIES]
        return RunState(
            plan=state["plan"],
            network=state["network"],
            optimizer=state["optimizer"],
            place=state["place"],
            global_generator=state["global generator"],
            now=Position(counters["current_iter"], counters["current_epoch"]),
            run_start=Position(*counters["_run_start"]),
            measured_at=Position(*counters["_measured_at"]),
            epoch_work_is_due=counters["_epoch_work_is_due"],
            losses=(histories[0], histories[1]),
            accuracies=(histories[2], histories[3]),
        )


def network_state(network: Network) -> dict[str, Any]:
    layers = _layers_of(network)
    return {
        "params": dict(network.params),
        "frozen": {key: slot.get() for key, slot in _frozen_slots(network).items()},
        "state": {key: slot.get() for key, slot in state_slots(layers).items()},
        "generators": list(map(_generators_of, [network, *layers])),
    }


def restore_network(network: Network, saved: dict[str, Any], path: Path) -> None:
    """After an error, nothing has changed."""
    now, layers = network_state(network), _layers_of(network)
    for kind in ("params", "frozen"):  # release 0.1.0 did not save the second
        shapes = {key: np.shape(value) for key, value in now[kind].items()}
        require_same_shapes(saved.get(kind, now[kind]), shapes, path)
    outlines = [(list(s["state"]), list(map(list, s["generators"]))) for s in (now, saved)]
    if outlines[0] != outlines[1]:
        raise ValueError(f"{path} is from other layers, or another rng=. Build the network alike.")

    for key, value in saved["params"].items():
        assign_param(network.params, key, np.asarray(value))
    for key, value in saved.get("frozen", {}).items():
        layer, name = _frozen_slots(network)[key]
        assign_param(vars(layer), name, value)
    for key, slot in state_slots(layers).items():
        slot.set(saved["state"][key])
    for item, generators in zip([network, *layers], saved["generators"]):
        restore(item, generators)


def _frozen_slots(network: Network) -> dict[str, Slot]:
    params = network.params
    return {key: params.slots[key] for key in params.frozen} if isinstance(params, Params) else {}


def _layers_of(network: Network) -> list[Any]:
    return all_layers(getattr(network, "layers", None))


def _generators_of(item: object) -> Attributes:
    attributes = getattr(item, "__dict__", {})
    return Attributes({name: v for name, v in attributes.items() if isinstance(v, GENERATORS)})
