from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._autograd import LIBRARY_TASKS
from ch_examples.workbook._course.checks._shared import (
    CHAIN_RULE,
    Array,
    Inputs,
    like,
    numbers,
    returned,
)
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Attempt, Mistake, Rng, Slips, Task, close
from common.autograd import Tensor
from common.functions import relu
from common.gradient_rules import unbroadcast


@dataclass(eq=False)
class _Variable:
    """With the attributes of the notebook's own, so that no task needs another to be right."""

    data: Array
    inputs: list[tuple[_Variable, Callable[[Array], Array]]] = field(default_factory=list)
    grad: Any = None


def _run_operation(answer: Any, dout: Array, **arrays: Array) -> dict[str, Any]:
    variables = {name: _Variable(array) for name, array in arrays.items()}
    result = returned(answer(*variables.values()))
    if not hasattr(result, "inputs"):
        raise Mistake(say("Return a new Variable.", "请返回一个新的 Variable。"))
    backs = {id(source): back for source, back in result.inputs}
    if backs.keys() != set(map(id, variables.values())):
        raise Mistake(
            say(
                "The result's inputs must be the very Variables that were given, and not their "
                ".data, each with its back function.",
                "结果的 inputs 必须是传入的那些 Variable 本身（而不是它们的 .data），"
                "并各配一个反向函数。",
            )
        )
    gradients = {f"d{name}": backs[id(variable)](dout) for name, variable in variables.items()}
    return {"data": result.data, **gradients}


_TAKE_THE_DATA = Text(
    "A Variable is used where its array is meant. Write `.data` after it.",
    "该用数组的地方用了 Variable 本身。请在它后面加上 `.data`。",
)
_FORGOTTEN_DATA: Slips = {
    _TAKE_THE_DATA: lambda a: re.search(
        r"'_Variable'(?! object has no attribute '(?!T'|shape'))|operand \d does not have enough",
        str(a.error),
    )
}


def _operation_task(name: str, function: Callable[..., Any], arrays: Inputs, slips: Slips) -> Task:
    def inputs(rng: Rng, size: int) -> dict[str, Any]:
        values = arrays(rng, size)
        return {**values, "dout": numbers(rng, *function(*values.values()).shape)}

    def expected(dout: Array, **values: Array) -> dict[str, Any]:
        tensors = {f"d{key}": Tensor(value) for key, value in values.items()}
        result = function(*tensors.values())
        result.backward(dout)
        return {"data": result.data} | {key: tensor.grad for key, tensor in tensors.items()}

    return Task(name, inputs, expected, _run_operation, slips, error_slips=_FORGOTTEN_DATA)


def _narrower(rng: Rng, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A shape that broadcasts to this one."""
    kept = shape[rng.integers(len(shape) + 1) :]
    return tuple(int(rng.choice([1, length, length])) for length in kept)


def _gradient_and_shape(rng: Rng, size: int) -> dict[str, Any]:
    shape = [(2,), (2, 3), (2, 2), (2, 3, 2)][size - 1]
    return {"grad": rng.integers(1, 10, shape).astype(float), "shape": _narrower(rng, shape)}


def _broadcast_pair(rng: Rng, size: int) -> dict[str, Any]:
    shape = (2,) if size < 3 else (2, 3)
    shapes = [shape, shape if size == 1 else _narrower(rng, shape)]
    return {name: np.asarray(numbers(rng, *shapes[n])) for name, n in zip("ab", rng.permutation(2))}


def _has_a_wrong_shape(a: Attempt) -> bool:
    return any(np.shape(a.got[key]) != np.shape(a.want[key]) for key in ("da", "db"))


_UNBROADCAST: Slips = {
    Text(
        "Each gradient needs its own input's shape. End each back function with unbroadcast.",
        "每个梯度的形状都要与对应的输入相同。请在每个反向函数的最后调用 unbroadcast。",
    ): _has_a_wrong_shape
}


def _random_graph(rng: Rng, count: int) -> tuple[list[_Variable], list[float], str]:
    """Variables that are weighted sums of earlier ones; the last one's gradients; the formulas."""
    variables, slopes, lines = [_Variable(np.array(1.0))], np.zeros((count, count)), ["  v0 = 1"]
    for n in range(1, count):
        sources = rng.permutation([n - 1, int(rng.integers(n))]).tolist()
        terms = list(zip(sources, rng.integers(2, 5, 2).tolist()))
        variables.append(_Variable(np.array(sum(w * variables[s].data for s, w in terms))))
        for source, weight in terms:
            variables[n].inputs.append((variables[source], np.array(float(weight)).__mul__))
            slopes[n, source] += weight
        lines.append(f"  v{n} = " + " + ".join(f"{w} * v{s}" for s, w in terms))
    over_all_paths = np.linalg.inv(np.eye(count) - slopes)[-1]
    return (
        variables,
        over_all_paths.tolist(),
        "\n".join([say("For this graph:", "对于这张图："), *lines]),
    )


def _require_the_same_again(answer: Any, variables: list[_Variable], graph: str) -> None:
    if list(answer(variables[-1])) != variables:
        fault = say(
            "the first call is right, but not a second.", "第一次调用是对的，第二次却不对。"
        )
        hint = say(
            "Something is kept between calls. A default such as `seen=set()` is made only once.",
            "有东西在两次调用之间保留了下来。像 `seen=set()` 这样的默认参数只会创建一次。",
        )
        raise Mistake(f"{graph}\n{fault}", hint)


def _check_order(answer: Any, rng: Rng) -> None:
    for count in np.repeat(range(2, 8), 4).tolist():
        variables, _, graph = _random_graph(rng, count)
        order = returned(answer(variables[-1]))
        found = [variables.index(variable) for variable in order]
        if found == list(range(count)):  # each uses the one before it, so no other order will do
            _require_the_same_again(answer, variables, graph)
            continue
        if len(found) > len(set(found)):
            hint = say(
                "List each variable once. Remember those seen.",
                "每个变量只能出现一次，要记下见过的变量。",
            )
        elif len(found) < count:
            hint = say(
                "Visit each input, and list the result too.", "要访问每个输入，结果本身也要列入。"
            )
        else:
            hint = say(
                "Append a variable after visiting its inputs.", "先访问完输入，再追加变量自己。"
            )
        yours = say("your order is ", "你的顺序是 ") + ", ".join(f"v{n}" for n in found)
        raise Mistake(f"{graph}\n{yours}", hint)


def _sent_to(variable: _Variable, graph: list[_Variable]) -> list[Array]:
    """What comes back along each of its paths."""
    users = [user for user in graph if user.grad is not None]
    return [back(u.grad) for u in users for source, back in u.inputs if source is variable]


_ADD_UP = Text(
    "That came along only one of its paths. Where a value branches, add each gradient to the last.",
    "这只是其中一条路径传回的梯度。值在哪里分叉，梯度就要在哪里累加。",
)


def _check_gradients(answer: Any, rng: Rng) -> None:
    hints = [
        "",
        say(
            "The first call was right, but not a second. Is every gradient first set to zeros?",
            "第一次调用是对的，第二次却不对。一开始把所有梯度都清零了吗？",
        ),
    ]
    for count in np.repeat(range(2, 7), 4).tolist():
        variables, gradients, graph = _random_graph(rng, count)
        for hint in hints:
            answer(variables[-1])
            for n in reversed(range(count)):
                if not close(variables[n].grad, gradients[n]):
                    fault = say(
                        f"v{n}.grad should be {gradients[n]:g}, but yours is {variables[n].grad}.",
                        f"v{n}.grad 应为 {gradients[n]:g}，而你的是 {variables[n].grad}。",
                    )
                    is_last_only = variables[n].grad in _sent_to(variables[n], variables)
                    raise Mistake(f"{graph}\n{fault}", hint or (_ADD_UP if is_last_only else ""))
    leaf = _Variable(np.ones(2))
    result = _Variable(np.ones(2), [(leaf, np.negative)])
    answer(result)
    if any(np.asarray(variable.grad).dtype == object for variable in (leaf, result)):
        fault = say(
            "A gradient holds Python objects, not floats.",
            "梯度里存的是 Python 对象，而不是浮点数。",
        )
        raise Mistake(fault, _TAKE_THE_DATA)


@dataclass
class _SumOfSquares:
    """A function that is made of the notebook's kind of operation."""

    factor: int

    def __call__(self, w: Any) -> _Variable:
        if not hasattr(w, "inputs"):
            raise Mistake(
                say("f did not get a Variable.", "f 收到的不是 Variable。"),
                say("Wrap w in a Variable, and give f that.", "请把 w 包成 Variable，再传给 f。"),
            )
        value = np.asarray(self.factor * np.sum(w.data**2))
        return _Variable(value, [(w, lambda dout: dout * 2 * self.factor * w.data)])

    def __repr__(self) -> str:
        return f"<{self.factor} * sum(w**2)>"


def _run_gradient_function(answer: Any, f: _SumOfSquares, w: Array) -> Any:
    gradient = returned(answer(f))
    if not callable(gradient):
        raise Mistake(
            say("Its result is no function.", "它的结果不是函数。"),
            say(
                "Define a function of w inside, and return that function, without calling it.",
                "请在内部定义一个以 w 为参数的函数，并返回这个函数本身，不要调用它。",
            ),
        )
    gradient(w + 1)  # a descent calls it again and again
    result = gradient(w)
    if result is None:
        raise Mistake(
            say("The inner function gave None.", "内部的函数给出了 None。"),
            say(
                "It must call backpropagate, and then `return` the leaf's .grad.",
                "它应当先调用 backpropagate，再 `return` 叶子节点的 .grad。",
            ),
        )
    return result


TASKS = [
    _operation_task(
        "rectify",
        relu,
        lambda rng, size: {"x": numbers(rng, size)},
        {CHAIN_RULE: lambda a: close(a.got["dx"], a.x > 0)},
    ),
    Task(
        "unbroadcast",
        _gradient_and_shape,
        unbroadcast,
        slips={
            Text(
                "An axis of length 1 must stay. Sum over it with keepdims=True.",
                "长度为 1 的轴要保留，对它求和时请加上 keepdims=True。",
            ): lambda a: np.ndim(a.got) < len(a.shape),
            Text(
                "Sum over axis 0 for as long as there are too many axes.",
                "只要轴数还多于目标形状，就继续沿轴 0 求和。",
            ): lambda a: np.ndim(a.got) > len(a.shape),
        },
    ),
    _operation_task("add", np.add, _broadcast_pair, _UNBROADCAST),
    _operation_task(
        "multiply",
        np.multiply,
        _broadcast_pair,
        {
            **_UNBROADCAST,
            Text(
                "Each input's gradient uses the other input.", "每个输入的梯度用的是另一个输入。"
            ): like(
                lambda a, b, dout: {
                    "da": unbroadcast(dout * a, a.shape),
                    "db": unbroadcast(dout * b, b.shape),
                }
            ),
        },
    ),
    _operation_task(
        "matmul",
        np.matmul,
        lambda rng, n: {"a": numbers(rng, min(n, 2), n), "b": numbers(rng, n, min(n, 2))},
        {},
    ),
    replace(
        _operation_task(
            "divide",
            np.divide,
            _broadcast_pair,
            {
                **_UNBROADCAST,
                Text(
                    "A larger b makes a / b smaller. Mind the sign of b's gradient.",
                    "b 越大，a / b 越小。请注意 b 的梯度的符号。",
                ): lambda a: close(a.got, {**a.want, "db": -a.want["db"]}),
            },
        ),
        edition=3,
        hints=[
            Text(
                "With b held still, a / b is a times a constant. Which constant?",
                "固定 b，a / b 就是 a 乘以一个常数。是哪个常数？",
            ),
            Text(
                "With a held still, it is a constant times 1 / b. What is the slope of 1 / u?",
                "固定 a，它就是一个常数乘以 1 / b。1 / u 的导数是什么？",
            ),
            Text(
                "That slope is -1 / u². Multiply by a and by dout, and end with unbroadcast.",
                "那个导数是 -1 / u²。再乘以 a 和 dout，最后调用 unbroadcast。",
            ),
        ],
    ),
    Task("topological_order", also=_check_order),
    Task("backpropagate", also=_check_gradients),
    Task(
        "gradient_function",
        lambda rng, size: {"f": _SumOfSquares(int(rng.integers(2, 6))), "w": numbers(rng, size)},
        lambda f, w: 2 * f.factor * w,
        _run_gradient_function,
        {
            Text(
                "That is the result's own gradient. Return the leaf's.",
                "这是结果自己的梯度，应当返回叶子节点的梯度。",
            ): lambda a: close(a.got, 1),
            Text(
                "Return the leaf's .grad, and not a Variable.",
                "请返回叶子节点的 .grad，而不是 Variable。",
            ): lambda a: hasattr(a.got, "inputs"),
        },
        edition=4,
    ),
    *LIBRARY_TASKS,
]
