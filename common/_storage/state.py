"""All that is needed to go on with a Trainer's run, for a Sequential or a network of the book's."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common._arrays.randomness import GENERATORS
from common._layers.declarations import state_slots
from common._layers.names import matching_keys, names_by_key
from common._layers.params import Params
from common._layers.structure import all_layers, listed_inner_layers
from common._storage.values import Attributes, read_values, restore, write_values
from common._storage.weights import (
    assign_held,
    assign_param,
    lone_values,
    require_same_shapes,
    under_first_keys,
)
from common._training.protocols import Network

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
    layers, params = _layers_of(network), network.params
    states = state_slots(layers)
    return {
        "params": dict(params),
        "names": names_by_key(params) if isinstance(params, Params) else {},
        "frozen": _frozen_values(params),
        "state": {key: slot.get() for key, slot in states.items()},
        "frozen state": [key for key, slot in states.items() if slot.is_frozen],
        "generators": list(map(_generators_of, [network, *layers])),
    }


def restore_network(network: Network, saved: dict[str, Any], path: Path) -> None:
    """What was frozen is frozen again, and nothing else. After an error, nothing has changed."""
    now, layers, params = network_state(network), _layers_of(network), network.params
    frozen = saved.get("frozen", now["frozen"])  # release 0.1.0 did not save them
    weights = saved["params"] | frozen
    if isinstance(params, Params):
        weights, frozen = (
            under_first_keys(params, lone_values(params) | weights),
            under_first_keys(params, frozen),
        )
    shapes = {key: np.shape(value) for key, value in (now["params"] | now["frozen"]).items()}
    require_same_shapes(weights, shapes, path)
    keys = matching_keys(saved.get("names", {}), now["names"], shapes, path)
    if any(own != stored for own, stored in keys.items()):
        raise ValueError(
            f"{path} is from a model that makes its layers in another order. Build the network "
            "alike. To carry only the weights over, use save_params and load_params."
        )
    holders = [network, *layers]
    if len(holders) != len(saved["generators"]):  # up to 0.3.0, only declared layers counted
        holders = [network, *all_layers(getattr(network, "layers", None), listed_inner_layers)]
    generators = [list(_generators_of(holder)) for holder in holders]
    if (list(now["state"]), generators) != (
        list(saved["state"]),
        list(map(list, saved["generators"])),
    ):
        raise ValueError(f"{path} is from other layers, or another rng=. Build the network alike.")

    for key, value in weights.items():
        if isinstance(params, Params) and key in params.holders:
            assign_held(params, key, np.asarray(value))
            for slot in params.holders[key]:
                slot.set_frozen(key in frozen)
        else:
            assign_param(params, key, np.asarray(value))
    for key, slot in state_slots(layers).items():
        slot.set(saved["state"][key])
        slot.set_frozen(key in saved.get("frozen state", ()))
    for holder, states in zip(holders, saved["generators"]):
        restore(holder, states)


def _frozen_values(params: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(params, Params):
        return {}
    return {key: params.slots[key].get() for key in params.holders if params.is_frozen(key)}


def _layers_of(network: Network) -> list[Any]:
    return all_layers(getattr(network, "layers", None))


def _generators_of(item: object) -> Attributes:
    attributes = getattr(item, "__dict__", {})
    return Attributes({name: v for name, v in attributes.items() if isinstance(v, GENERATORS)})
