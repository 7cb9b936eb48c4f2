"""Each way to lose a gradient is an error that names the remedy."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from common._arrays.named_errors import named
from common._arrays.types import Array

_BUILD_ANEW = "Collect the parts in a list and np.stack them, or choose values with np.where."
_FUNCTIONS = ("relu", "sigmoid", "softmax", "log_softmax", "logsumexp", "gelu", "silu")
_FOR_TORCHS_NAMES = {
    "detach": "For the values with no gradient, write tensor.data.",
    "numpy": "For the values as a plain array, write tensor.data.",
    "zero_grad": "Leave that out: each backward sets grad anew.",
    "requires_grad": "Every Tensor gets a gradient. A plain array gets none.",
    "view": "Write tensor.reshape(...).",
    "permute": "Write tensor.transpose(...).",
    "unsqueeze": "Write np.expand_dims(tensor, axis).",
    "pow": "Write tensor ** n.",
    "clamp": "Write tensor.clip(low, high).",
}


def backward_within_grad() -> RuntimeError:
    return named(
        RuntimeError,
        "backward_within_grad",
        "backward() cannot be called inside a formula, a loss function or grad: what it found "
        "would have no gradient of its own. Write slope = grad(function)(x), with grad from "
        "common.autograd.",
    )


def require_start(data: Array, dout: Any) -> None:
    if dout is None and data.size != 1:
        raise named(
            ValueError,
            "start_of_many_numbers",
            f"backward() starts from one number, but this tensor has shape {data.shape}. Take its "
            "np.mean or np.sum first, or pass its gradient: backward(dout).",
        )
    if dout is not None and np.shape(dout) != data.shape:
        raise named(
            ValueError,
            "dout_of_another_shape",
            f"backward got a gradient of shape {np.shape(dout)} for an output of shape "
            f"{data.shape}. If a network took a large batch in chunks, use its gradient or "
            "input_gradient, or predict(x, batch_size=len(x)).",
        )


def require_numbers(value: Any) -> Any:
    if not hasattr(value, "tapes") and np.asarray(value).dtype.kind not in "fiub":
        raise named(
            TypeError,
            "first_argument_is_no_number",
            "grad differentiates by its first argument: a number, an array, a layer, a network, or "
            f"a tuple, list or dict of those. It got a {type(value).__name__}. Pass that as a "
            "later argument, or make your model a subclass of AutoLayer.",
        )
    return value


def would_write_into_an_array() -> TypeError:
    return named(
        TypeError,
        "would_write_into_an_array",
        "Writing a Tensor's result into an array would lose its gradient. Write `a = a + x`, and "
        "not `a += x` or out=.",
    )


def require_fitting_arguments(
    function: Any, known: Callable[..., Any], arguments: list[Any], options: dict[str, Any]
) -> None:
    """`known` is the rule or formula that stands for NumPy's `function`."""
    signature = inspect.signature(known)
    try:
        signature.bind(*arguments, **options)
    except TypeError:
        given = ", ".join([*["..."] * len(arguments), *(f"{name}=..." for name in options)])
        raise named(
            TypeError,
            "unfitting_arguments",
            f"{function.__name__}({given}) does not work on tensors. It takes "
            f"({', '.join(signature.parameters)}), with the tensors by position. For another "
            "number type, write tensor.astype(dtype). If no gradient should flow, "
            "pass tensor.data.",
        ) from None


def update_would_be_lost() -> TypeError:
    return named(
        TypeError,
        "update_would_be_lost",
        "`w -= ...` would make a new Tensor, and leave the weight as it is. To update a weight, "
        "write `w.data -= ...`, and give an optimizer w.data. For a new value, write "
        "`w = w - ...`.",
    )


def would_leave_the_graph() -> TypeError:
    return named(
        TypeError,
        "would_leave_the_graph",
        "A Tensor cannot become a plain array or float, or be written into one: that would lose "
        f"its gradient. {_BUILD_ANEW} In a formula, run another layer as layer(x), or as "
        "self.call(layer, x). For array.dot(tensor), write array @ tensor. To take the values "
        "alone, write tensor.data or tensor.item().",
    )


def refuse_to_write(*_: Any) -> NoReturn:
    raise named(
        TypeError,
        "changed_in_place",
        f"A Tensor cannot be changed in place, since backward needs its old values. {_BUILD_ANEW} "
        "To update a weight, change its .data.",
    )


def refuse_a_view(_: Any) -> NoReturn:
    raise named(
        TypeError,
        "earlier_view",
        "This function uses a view of a weight, such as W.T or W[0], that was made before the "
        "call, so its gradient would be lost. Make the view inside the function.",
    )


def no_rule(function: Any) -> TypeError:
    return named(
        TypeError,
        "no_rule",
        f"{function.__name__} has no gradient rule. Write the formula with other functions, or add "
        "a rule with common.autograd.rule. If no gradient should flow here, pass tensor.data.",
    )


def no_attribute(name: str) -> AttributeError:
    if name in _FOR_TORCHS_NAMES:
        advice = _FOR_TORCHS_NAMES[name]
    elif name in _FUNCTIONS:
        advice = f"Write {name}(tensor), with {name} from common.functions."
    elif callable(vars(np).get(name)):
        advice = f"Write np.{name}(tensor)."
    elif hasattr(np.ndarray, name):
        advice = f"If no gradient should flow here, write tensor.data.{name}."
    else:
        advice = "Use NumPy's functions on it, and those of common.functions."
    return named(AttributeError, "no_attribute", f"A Tensor has no {name}. {advice}")


def no_gradient_for_an_argument(name: str) -> TypeError:
    return named(
        TypeError,
        "no_gradient_for_an_argument",
        f"{name} has no gradient for one of the tensors that it was given. Pass tensors by "
        "position, and make a list of them into one with np.stack. If no gradient should flow "
        "there, pass tensor.data.",
    )


def require_same_result(name: str, again: Array, before: Array) -> None:
    if not np.array_equal(again, before, equal_nan=True):
        raise named(
            ValueError,
            "rule_gave_another_result",
            f"A second derivative runs the rule {name} again, and it gave another result. Draw any "
            "random numbers outside the rule, and pass them to it as an argument.",
        )


def graph_was_freed() -> RuntimeError:
    return named(
        RuntimeError,
        "graph_was_freed",
        "An earlier backward() has freed a part of this graph. Run the forward pass again, or add "
        "the losses and call backward() once. To update a weight, write `w.data -= ...`. To carry "
        "a value into the next step, make a new Tensor(value.data).",
    )
