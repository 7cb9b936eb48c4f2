"""Each way to lose a gradient is an error that names the remedy."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from common._core.arrays import Array

_BUILD_ANEW = "Collect the parts in a list and np.stack them, or choose values with np.where."


def require_start(data: Array, dout: Any) -> None:
    if dout is None and data.size != 1:
        raise ValueError(
            f"backward() starts from one number, but this tensor has shape {data.shape}. Take its "
            "np.mean or np.sum first, or pass its gradient: backward(dout)."
        )
    if dout is not None and np.shape(dout) != data.shape:
        raise ValueError(
            f"backward got a gradient of shape {np.shape(dout)} for an output of shape "
            f"{data.shape}. If a network took a large batch in chunks, use its gradient or "
            "input_gradient, or predict(x, batch_size=len(x))."
        )


def require_no_output(options: dict[str, Any]) -> None:
    if "out" in options:
        raise TypeError(
            "Writing a Tensor's result into an array would lose its gradient. Write `a = a + x`, "
            "and not `a += x` or out=."
        )


def refuse_to_leave_the_graph(*_: Any, **__: Any) -> NoReturn:
    raise TypeError(
        "A Tensor cannot become a plain array or float, or be written into one: that would lose "
        f"its gradient. {_BUILD_ANEW} In an AutoLayer, run another layer as self.call(layer, x). "
        "To take the values alone on purpose, write tensor.data or tensor.item()."
    )


def refuse_to_write(*_: Any) -> NoReturn:
    raise TypeError(
        f"A Tensor cannot be changed in place, since backward needs its old values. {_BUILD_ANEW} "
        "To update a weight, change its .data."
    )


def no_rule(function: Any) -> TypeError:
    return TypeError(
        f"{function.__name__} has no gradient rule. Write the formula with other functions, or add "
        "a rule with common.autograd.rule. If no gradient should flow here, pass tensor.data."
    )


def no_attribute(name: str) -> AttributeError:
    return AttributeError(
        f"A Tensor has no {name}. Use a NumPy function on it or, if no gradient should flow here, "
        f"tensor.data.{name}."
    )


def no_gradient_for_an_argument(name: str) -> TypeError:
    return TypeError(
        f"{name} has no gradient for one of the tensors that it was given. Pass tensors by "
        "position, and make a list of them into one with np.stack. If no gradient should flow "
        "there, pass tensor.data."
    )


def graph_was_freed() -> RuntimeError:
    return RuntimeError(
        "An earlier backward() has freed a part of this graph. Run the forward pass again, or add "
        "the losses and call backward() once. To update a weight, write `w.data -= ...`. To carry "
        "a value into the next step, make a new Tensor(value.data)."
    )
