"""Random inputs, and the tasks whose answer is a layer or a formula."""

from __future__ import annotations

import copy
import inspect
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ch_examples.workbook._judge.hints import NOTHING_CAME_BACK
from ch_examples.workbook._judge.inspection import place_of
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Attempt, Mistake, Rng, Slips, Task, close, run_layer, show
from common.autograd import Tensor
from common.checks import check_layer

Array = NDArray[Any]
Inputs = Callable[[Rng, int], dict[str, Any]]

CHAIN_RULE = Text("Multiply by dout, as the chain rule says.", "按照链式法则，还要乘以 dout。")
_PROBLEMS_IN_CHINESE = {  # by the words that mark each kind of check_layer's problems
    "depends on state left": "结果受到了上一次调用的影响。请用 `=` 重新赋值，不要用 `+=`。",
    "changed its input": "这一层修改了传给它的数组。请写 `a = a * b`，不要写 `a *= b`。",
    "NaN or infinity": "出现了 NaN 或无穷大。请检查是否除以 0、对 0 取对数，或对很大的数取指数。",
    "has shape": "梯度的形状与对应的数组不同。请检查每次求和与 reshape 的轴。",
    "": "反向传播的结果与数值梯度不符。请重新推导，并确认用上了 dout。",
}


def numbers(rng: Rng, *shape: int) -> Array:
    """From -3 to 3 with one decimal, so that they are easy to read. None is 0, where ReLU bends."""
    return rng.integers(1, 31, shape) * rng.choice([-1, 1], shape) / 10


def one_hot_rows(rng: Rng, count: int, class_count: int) -> Array:
    return np.eye(class_count)[rng.integers(class_count, size=count)]


def like(*wrong_answers: Callable[..., Any]) -> Callable[[Attempt], bool]:
    """A mistake's test: the answer gives what one of these gives, or raises the very same error.

    Each takes those of the task's inputs that it names. For a layer, it gives some of the results.
    """

    def does_the_same(wrong: Callable[..., Any], attempt: Attempt) -> bool:
        names = inspect.signature(wrong).parameters
        try:
            result = wrong(*(copy.deepcopy(getattr(attempt, name)) for name in names))
        except Exception as error:
            return repr(error) == repr(attempt.error)
        return attempt.error is None and _is_same(attempt.got, result)

    return lambda attempt: any(does_the_same(wrong, attempt) for wrong in wrong_answers)


def _is_same(got: Any, result: Any) -> bool:
    """As `close`, but a mistake may well give NaN or infinity."""
    if isinstance(result, dict):
        return all(_is_same(got[name], value) for name, value in result.items())
    if isinstance(result, (tuple, list)):
        return len(got) == len(result) and all(map(_is_same, got, result))
    return close(np.nan_to_num(got, nan=1e9), np.nan_to_num(result, nan=1e9))


def returned(result: Any) -> Any:
    """What an answer gave, unless that is nothing."""
    if result is None:
        raise Mistake(say("Its result is None.", "它的结果是 None。"), NOTHING_CAME_BACK)
    return result


def is_reordered(got: Array, want: Array) -> bool:
    """The right values, in other places."""
    return np.shape(got) == want.shape and close(np.sort(got, None), np.sort(want, None))


def require_right_gradients(layer: Any, x: Array, t: Array | None = None) -> None:
    lines = []
    for problem in check_layer(layer, x, t).problems:
        if "input dout" not in problem:  # a changed dout gets only a remark
            chinese = next(zh for words, zh in _PROBLEMS_IN_CHINESE.items() if words in problem)
            lines.append(say(problem, chinese))
    if lines:
        title = say(f"For x of shape {x.shape}:", f"当 x 的形状为 {x.shape} 时：")
        raise Mistake("\n".join([title, *lines]))


def require_finite(result: Any, hint: Text, **inputs: Any) -> None:
    """For inputs at which the right value depends on the size of an epsilon."""
    if not np.isfinite(result).all():
        lines = [say("For this input:", "对于这个输入："), *map(show, inputs, inputs.values())]
        lines.append(show(say("yours", "你的结果"), result))
        raise Mistake("\n".join(lines), hint)


def _require_right_in_training(kind: Any, reference: type, x: Array, **settings: Any) -> None:
    """As a network uses a layer: step after step, with another of its class in between."""
    layer, neighbour, right = (
        make(*copy.deepcopy(settings).values()) for make in (kind, kind, reference)
    )
    weights = [name for name, value in settings.items() if isinstance(value, np.ndarray)]
    for batch in (x, np.concatenate([-x, x]), x):
        dout = np.cos(right.forward(batch))
        out = copy.copy(layer.forward(batch.copy()))
        neighbour.forward(-batch)
        got = [out, layer.backward(dout.copy()), *(getattr(layer, f"d{n}") for n in weights)]
        want = [right.forward(batch), right.backward(dout)]
        if not close(got, want + [getattr(right, f"d{n}") for n in weights]):
            raise Mistake(
                say(
                    "It is right by itself, but not in training. There the batch's size and the "
                    "weights change, and a network has several layers of one class.",
                    "单独用一次是对的，放到训练中就不对了。训练时批量的大小和权重都会变，"
                    "而且一个网络里同一种层不止一个。",
                ),
                say(
                    "at each call, forward must store on self all that backward needs.",
                    "每次调用 forward，都要把 backward 所需的值重新存到 self 上。",
                ),
            )
        for name, owner in itertools.product(weights, (layer, right)):
            getattr(owner, name)[...] += 0.5


def layer_task(
    name: str,
    reference: type,
    arguments: Inputs,
    *,
    forward_slips: Slips | None = None,
    slips: Slips,
    special_case: Callable[[Any], None] | None = None,
) -> Task:
    """`arguments` gives the constructor's arguments in order, and then x."""

    def expected(**values: Any) -> dict[str, Any]:
        return run_layer(reference, **values)

    def with_dout(rng: Rng, size: int) -> dict[str, Any]:
        values = arguments(rng, size)
        return {**values, "dout": numbers(rng, *expected(**values)["out"].shape)}

    def also(kind: Any, rng: Rng) -> None:
        *settings, x = arguments(rng, 3).values()
        require_right_gradients(kind(*settings), x)
        _require_right_in_training(kind, reference, **arguments(rng, 3))
        if special_case:
            special_case(kind)

    forward = Task(name, arguments, expected, run_layer, forward_slips or {})
    return Task(name, with_dout, expected, run_layer, slips, also, forward=forward)


def _require_gradients_to_flow(answer: Any, values: dict[str, Any], rng: Rng) -> None:
    def first_result(changed: dict[str, Any]) -> Any:
        results = answer(*(values | changed).values())
        return results[0] if isinstance(results, (tuple, list)) else results

    floats = {k: v for k, v in values.items() if getattr(v, "dtype", "") == "float64"}
    # Round numbers may add up to just 0, where ReLU bends and has no one slope.
    floats = {key: value * rng.uniform(0.99, 1, value.shape) for key, value in floats.items()}
    values, tensors = values | floats, {key: Tensor(value) for key, value in floats.items()}
    dout = rng.normal(size=np.shape(first_result({})))
    remedy = say(
        "Use only NumPy's operators and usual functions. Write no result into an array, and "
        "call neither np.array nor .data on a tensor.",
        "请只使用 NumPy 的运算符和常用函数。不要把结果写进数组，也不要对张量使用 np.array "
        "或 .data。",
    )
    try:
        np.sum(first_result(tensors) * dout).backward()
    except (TypeError, ValueError, AttributeError) as error:
        fault = say("It works on arrays, but not on tensors", "对数组正确，对张量却出错")
        raise Mistake(f"{fault}:\n  {place_of(error)[1]}", remedy) from None
    for key, tensor in tensors.items():
        if tensor.grad is None:
            raise Mistake(say(f"No gradient reaches {key}.", f"梯度传不到 {key}。"), remedy)
        way = rng.normal(size=values[key].shape)
        ahead, behind = (first_result({key: values[key] + h * way}) for h in (1e-7, -1e-7))
        slope = np.sum((ahead - behind) * dout) / 2e-7
        if not np.isclose(np.sum(tensor.grad * way), slope, rtol=1e-3, atol=1e-3):
            fault = say(f"A part of the gradient of {key} is lost.", f"{key} 的梯度丢了一部分。")
            raise Mistake(fault, remedy)


def formula_task(
    name: str,
    inputs: Inputs,
    expected: Callable[..., Any],
    slips: Slips,
    special_case: Callable[[Any], None] | None = None,
) -> Task:
    """A function that must also work on tensors, and let the gradient reach each of them."""

    def also(answer: Any, rng: Rng) -> None:
        _require_gradients_to_flow(answer, inputs(rng, 3), rng)
        if special_case:
            special_case(answer)

    return Task(name, inputs, expected, slips=slips, also=also)
