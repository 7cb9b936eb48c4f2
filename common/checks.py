"""Is my layer right? `print(check_layer(MyLayer(), x))` says so, or names the likely mistake."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from common._arrays.batches import Batch, for_each_part, parts_of, shapes_of
from common._arrays.types import Array
from common._layers.assembly import require_sound
from common._layers.declarations import NoGradient, state_slots
from common._layers.gradients import gathered
from common._layers.references import replace_arrays
from common._layers.structure import all_layers
from common._layers.survey import Survey
from common._probe import Probe, named_params
from common.autograd import as_loss_layer

_SLOPE_COUNT = 1200  # the most values to nudge; of a large array, a sample is checked


@dataclass(frozen=True, repr=False)
class Report:
    """What `check_layer` found. Each problem is a sentence or two, with its likely cause."""

    layer_name: str
    problems: list[str]
    has_checked_gradients: bool = True

    @property
    def ok(self) -> bool:
        """Whether no problem was found."""
        return not self.problems

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        if self.ok:
            return f"{self.layer_name} passed: its gradients match the numerical ones."
        return "\n".join([f"{self.layer_name} FAILED:", *(f"- {text}" for text in self.problems)])


def check_layer(layer: Any, x: Batch, t: Batch = None, *, train_flg: bool = True) -> Report:
    """Compare `backward` with numerical gradients, on a float64 copy of the layer.

    It also checks shapes, NaN, a changed input, and state left from an earlier call. Of a large
    array it checks a sample. A random layer should draw from `np.random`, or from a Generator that
    is made once, so that its output can be repeated.

    Args:
        layer: Anything with `forward` and `backward`, or a loss function of (y, t).
        x: A small batch of the kind that the layer takes; for several inputs, a tuple.
        t: The targets, if the layer is a loss.
        train_flg: The mode, for a layer that has two.
    """
    if not all(
        np.size(part) and np.isfinite(np.asarray(part, float)).all() for part in parts_of(x)
    ):
        raise ValueError("Expected some finite numbers as x, such as np.random.randn(3, 4).")
    name = getattr(layer, "__name__", type(layer).__name__)
    layer = layer if t is None else as_loss_layer(layer)
    try:
        require_sound([layer])
    except (TypeError, ValueError) as error:
        return Report(name, [str(error)], has_checked_gradients=False)
    with np.errstate(all="ignore"):
        try:
            return Report(name, _find_problems(Probe(layer, x, t, train_flg)))
        except _CannotGoOn as error:
            return Report(name, list(error.args), has_checked_gradients=False)


class _CannotGoOn(Exception):
    """Its arguments are problems, of which the last makes the later checks meaningless."""


class _Pass(NamedTuple):
    out: Array  # several outputs lie end to end, and so do their douts
    dout: Array
    gradients: dict[str, Array]  # of each input, and of each parameter
    problems: list[str]


_Inputs = dict[str, Array]  # "x", or "x[0]", "x[1]" and so on


def _find_problems(probe: Probe) -> list[str]:
    problems = _run(probe, probe.fresh_layer(), probe.inputs).problems
    _move_to_an_ordinary_point(probe)
    first = _run(probe, probe.fresh_layer(), probe.inputs)
    if not np.allclose(first.out, _output(probe)):
        raise _CannotGoOn(
            *problems,
            "forward gives different results for the same input, so its gradients could not be "
            "checked. Keep all state on self. Draw from np.random, or from a Generator that you "
            "make once, in __init__.",
        )
    problems += _leftover_state(probe, first)
    wrong = list(_wrong_gradients(probe, first))
    repeated = probe.inner_layer_run_twice() if wrong else None
    if repeated:
        wrong = [
            f"The gradients are wrong because forward calls one {repeated} twice, and a layer "
            "remembers only its latest input. Use a new layer for each call or, to share weights, "
            "call it twice in the formula of a common.autograd.AutoLayer."
        ]
    problems += wrong
    return list(dict.fromkeys(problems))


def _forward(probe: Probe, layer: Any, inputs: _Inputs) -> Batch:
    try:
        out = probe.forward(layer, inputs)
    except Exception as error:
        shape = shapes_of(probe.as_batch(inputs))
        raise _CannotGoOn(f"forward raised {error!r} for x of shape {shape}.") from None
    if out is None:
        raise _CannotGoOn("forward returned None. Is its `return` missing?")
    return out


def _output(probe: Probe) -> Array:
    return _end_to_end(_forward(probe, probe.fresh_layer(), copy.deepcopy(probe.inputs)))


def _end_to_end(batch: Batch) -> Array:
    return np.concatenate([np.ravel(part) for part in parts_of(batch)])


def _run(probe: Probe, layer: Any, inputs: _Inputs, seed: int = 0) -> _Pass:
    """One pass forward and back, with the checks that need no numerical gradient."""
    given, problems = copy.deepcopy(inputs), []
    outputs = _forward(probe, layer, given)
    out = _end_to_end(outputs)
    if not np.isfinite(out).all():
        raise _CannotGoOn(f"forward gave NaN or infinity. {_NAN_HINT}")
    # A dout of all ones would hide mistakes. A loss gets 1, as it does in a network.
    rng = np.random.default_rng(seed)
    given_dout = for_each_part(lambda part: rng.standard_normal(np.shape(part)), outputs)
    given_dout = given_dout if probe.t is None else 1
    dout = _end_to_end(given_dout)
    try:
        dx = layer.backward(given_dout)
    except Exception as error:
        shape = shapes_of(given_dout)
        raise _CannotGoOn(f"backward raised {error!r} for dout of shape {shape}.") from None
    if not all(map(np.array_equal, given.values(), inputs.values())):
        problems.append(f"The layer changed its input x. {_IN_PLACE_HINT}")
    if not np.array_equal(_end_to_end(given_dout), dout):
        problems.append(f"backward changed its input dout. {_IN_PLACE_HINT}")

    if len(inputs) > 1 and len(parts_of(dx)) != len(inputs):
        raise _CannotGoOn("backward must return a tuple, with a gradient for each input.")
    gradients = dict(zip(inputs, dx if len(inputs) > 1 else [dx]))
    gradients = {name: g for name, g in gradients.items() if inputs[name].dtype.kind == "f"}
    for name, gradient in gradients.items():  # integers have none
        _require_usable(name, gradient, inputs[name].shape)
    gradients |= _parameters_gradients(layer)
    return _Pass(out, dout, {name: np.array(g) for name, g in gradients.items()}, problems)


def _parameters_gradients(layer: Any) -> dict[str, Array]:
    slots = named_params(layer)
    for name, slot in slots.items():
        _require_usable(name, slot.gradient(), slot.get().shape)
    try:
        totals = gathered(Survey([layer]), decays={})
    except NoGradient as error:
        raise _CannotGoOn(str(error)) from None
    return dict(zip(slots, totals.values()))


_NAN_HINT = "Look for a division by 0, the log of 0, or exp of a large number."
_IN_PLACE_HINT = "Other layers still need that array. Make a new one: `a = a * b`, not `a *= b`."


def _require_usable(name: str, gradient: Any, shape: tuple[int, ...]) -> None:
    if gradient is None:
        remedy = (
            "Is its `return` missing?"
            if name.partition("[")[0] == "x"
            else f"Set self.d{name} there."
        )
        raise _CannotGoOn(f"backward gave no d{name}. {remedy}")
    if np.shape(gradient) != shape:
        if np.shape(gradient) == shape[::-1]:
            hint = "It looks transposed."
        elif np.size(gradient) > math.prod(shape):
            hint = "Is a sum missing, such as over the batch?"
        else:
            hint = "Check the axes of each sum and reshape."
        raise _CannotGoOn(f"d{name} has shape {np.shape(gradient)}, but {name} has {shape}. {hint}")
    if not np.isfinite(gradient).all():
        raise _CannotGoOn(f"d{name} has NaN or infinity. {_NAN_HINT}")


def _move_to_an_ordinary_point(probe: Probe) -> None:
    """Special values mislead: ReLU has no slope at 0, and a gamma of 1 hides a missing gamma."""
    rng, moved = np.random.default_rng(1), {}
    for slot in named_params(probe.layer).values():
        value = slot.get()
        noise = rng.uniform(0.02, 0.2, value.shape)
        moved[id(value)] = np.asarray(np.where(value == 0, noise / 10, value * (1 + noise)))
    replace_arrays(all_layers([probe.layer]), moved)
    for name, exact_x in probe.inputs.items():
        if exact_x.dtype.kind != "f":
            continue
        noise = 0.01 * _size(exact_x) * rng.uniform(-1, 1, exact_x.shape)
        # A layer may accept only some values, such as positive ones, or those from 0 to 1.
        towards_the_middle = np.abs(noise) * np.sign(exact_x.mean() - exact_x)
        for x in (exact_x + noise, exact_x + towards_the_middle):
            try:
                _run(probe, probe.fresh_layer(), probe.inputs | {name: x})
            except _CannotGoOn:
                continue
            probe.inputs[name] = x
            break


def _leftover_state(probe: Probe, first: _Pass) -> Iterator[str]:
    layer, unused = probe.fresh_layer(), probe.fresh_layer()
    shuffled = np.random.default_rng(2).permutation
    others = {name: shuffled(x.ravel()).reshape(x.shape) for name, x in probe.inputs.items()}
    _run(probe, layer, others, seed=1)
    for used, new in zip(*(state_slots(all_layers([one])).values() for one in (layer, unused))):
        used.set(new.get())  # declared state is meant to carry over
    second = _run(probe, layer, probe.inputs)
    results = {"The output": (first.out, second.out)}
    results |= {f"d{name}": (g, second.gradients[name]) for name, g in first.gradients.items()}
    for name, (alone, after_another) in results.items():
        if not np.allclose(alone, after_another, rtol=1e-6, atol=1e-9):
            yield (
                f"{name} depends on state left from an earlier call. Set what you store anew in "
                "every pass, with `=` and not `+=`. If it should last, list it in state_names."
            )
            return


def _wrong_gradients(probe: Probe, first: _Pass) -> Iterator[str]:
    count = max(_SLOPE_COUNT // max(len(first.gradients), 1), 30)
    is_rough = first.out.dtype.itemsize < 8  # the layer itself rounds to float32
    step, tolerance, epsilon = (1e-2, 2e-2, 1e-7) if is_rough else (1e-6, 1e-4, 2e-16)
    for name, gradient in first.gradients.items():
        places = np.random.default_rng(3).permutation(gradient.size)[:count]
        value = (
            probe.inputs[name] if name in probe.inputs else named_params(probe.layer)[name].get()
        )
        h = step * _size(value)
        right, left = (_slopes(probe, first, value, places, nudge) for nudge in (h, -h))
        numerical = (right + left) / 2
        rounding = 100 * epsilon * math.sqrt(first.out.size) * _size(first.out) / h
        allowance = tolerance * np.abs(numerical).max() + rounding
        is_smooth = np.abs(right - left) <= 2 * allowance  # at a kink, no one slope is right
        places, numerical = places[is_smooth], numerical[is_smooth]
        errors = np.abs(gradient.ravel()[places] - numerical)
        if np.any(errors > allowance):
            index = np.unravel_index(places[errors.argmax()], gradient.shape)
            yield (
                f"d{name} is wrong. At {list(map(int, index))} it is {gradient[index]:.4g}, but "
                f"the numerical gradient is {numerical[errors.argmax()]:.4g}. "
                + _likely_mistake(probe, name, gradient, places, numerical, allowance)
            )


def _slopes(probe: Probe, first: _Pass, value: Array, places: Array, nudge: float) -> Array:
    """How sum(out * dout) changes as each of these places of `value` is nudged."""
    slopes = np.zeros(len(places))
    for n, place in enumerate(places):
        original = value.flat[place]
        value.flat[place] = original + nudge
        out = _output(probe)
        value.flat[place] = original
        slopes[n] = np.sum((out - first.out) * first.dout) / nudge
    return slopes


def _likely_mistake(
    probe: Probe, name: str, gradient: Array, places: Array, numerical: Array, allowance: float
) -> str:
    def matches(candidate: Array) -> bool:
        return bool(np.all(np.abs(candidate.ravel()[places] - numerical) <= allowance))

    found, batch_size = (
        gradient.ravel()[places],
        len(np.atleast_1d(next(iter(probe.inputs.values())))),
    )
    if not found.any():
        return "It is all zeros. Is it ever computed?"
    if matches(-gradient):
        return "It has the wrong sign."
    if gradient.shape == gradient.shape[::-1] and matches(gradient.T):
        return "It looks transposed."
    factor = found @ numerical / (numerical @ numerical)
    if factor and matches(gradient / factor):
        if math.isclose(factor, batch_size, rel_tol=1e-3):
            return f"It is too large by a factor of {batch_size}, the batch size. Divide by it."
        if math.isclose(1 / factor, batch_size, rel_tol=1e-3):
            return f"It is too small by a factor of {batch_size}, the batch size. Sum over it."
        return f"It is off by a constant factor: {factor:.4g} times the right value."
    for other, slot in named_params(layer := probe.fresh_layer()).items():
        if slot.get().ndim == 2 and len(set(slot.get().shape)) == 1:
            slot.set(slot.get().T)
            if matches(_run(probe, layer, probe.inputs).gradients[name]):
                return f"It would be right with {other} transposed."
            slot.set(slot.get().T)
    return "Derive the formula again, and check that it uses dout, as the chain rule needs."


def _size(values: Array) -> float:
    """A typical magnitude, which is never 0."""
    return math.sqrt(np.mean(np.square(values, dtype=float))) or 1.0
