from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import (
    Array,
    like,
    numbers,
    one_hot_rows,
    require_finite,
    returned,
)
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Attempt, Mistake, Rng, Slips, Task, close
from common.functions import softmax

_BATCH_SLIPS: Slips = {
    Text(
        "This is the sum over the batch. Divide by the batch size.",
        "这是整个批量的总和，还要除以批量大小。",
    ): (lambda a: close(a.got, a.want * len(a.y))),
    Text(
        "Divide by the batch size only, and not by the number of values.",
        "只除以批量大小，不要除以元素的总个数。",
    ): (lambda a: close(a.got, a.want / a.y.shape[1])),
}


def _outputs_and_targets(rng: Rng, size: int) -> dict[str, Any]:
    return {"y": softmax(numbers(rng, size, 3) / 2).round(2), "t": one_hot_rows(rng, size, 3)}


def _check_zero_probability(answer: Any, rng: Rng) -> None:
    y, t = np.array([[0.0, 1.0], [0.0, 1.0]]), np.eye(2)
    hint = Text(
        "The log of 0 is infinite. Add 1e-7 inside the logarithm.",
        "0 的对数是负无穷，请在对数里加上 1e-7。",
    )
    require_finite(answer(y.copy(), t.copy()), hint, y=y, t=t)


def _line_and_points(rng: Rng, size: int) -> dict[str, Any]:
    w, b = numbers(rng, 2).tolist()
    return {"w": w, "b": b, "x": numbers(rng, size), "t": numbers(rng, size)}


def _line_gradient(w: float, b: float, x: Array, t: Array) -> tuple[float, float]:
    errors = w * x + b - t
    return 2 * np.mean(errors * x), 2 * np.mean(errors)


_MEAN_NOT_SUM: Slips = {
    Text("This is the sum over the points. Take the mean.", "这是各点的总和，应当取平均。"): (
        lambda a: close(a.got, np.multiply(a.want, len(a.x)))
    )
}


class _Bowl:
    def __init__(self, rng: Rng, *shape: int) -> None:
        self.centre = numbers(rng, *shape)

    def __call__(self, x: Array) -> float:
        return float(np.sum((x - self.centre) ** 2))

    def __repr__(self) -> str:
        return f"lambda x: np.sum((x - {self.centre.tolist()}) ** 2)"


def _bowl_and_point(rng: Rng, size: int) -> dict[str, Any]:
    shape = (size,) if size < 3 else (2, size - 1)
    return {"f": _Bowl(rng, *shape), "x": numbers(rng, *shape)}


def _descend(f: _Bowl, x: Array, lr: float, steps: int) -> Array:
    return np.array([f.centre + (x - f.centre) * (1 - 2 * lr) ** n for n in range(steps + 1)])


def _check_batches(answer: Any, rng: Rng) -> None:
    for count, size in [(2, 1), (3, 2), (int(rng.integers(40, 60)), int(rng.integers(3, 9)))]:
        own_numbers = rng.permutation(count)
        x = np.stack([own_numbers, -own_numbers], axis=1)
        t = np.eye(count)[own_numbers]  # one-hot, as the chapter's labels are
        call = say(
            f"mini_batches of {count} samples, with batch_size {size}, ",
            f"对 {count} 个样本、batch_size 为 {size} 的情形，mini_batches ",
        )
        batches = [(np.array(a), np.array(b)) for a, b in returned(answer(x, t, size))]
        lengths = [len(b) for _, b in batches]
        want = [min(size, count - start) for start in range(0, count, size)]
        if lengths != want:
            fault = say(
                f"should give batches of {want}, but yours have {lengths}.",
                f"各批的大小应为 {want}，而你的是 {lengths}。",
            )
            raise Mistake(call + fault)
        images, labels = map(np.concatenate, zip(*batches))
        if (images.shape, labels.shape) != (x.shape, t.shape):
            raise Mistake(call + say("changed the shape of a row.", "改变了每一行的形状。"))
        if not np.array_equal(images[:, 0], labels.argmax(axis=1)):
            fault = say("separated images from their labels.", "使图像与标签错位了。")
            hint = say("use one order for x and t.", "x 和 t 要用同一个顺序。")
            raise Mistake(call + fault, hint)
        if len(set(images[:, 0])) < count:
            fault = say("repeated a sample.", "重复使用了某个样本。")
            hint = say("use np.random.permutation.", "请用 np.random.permutation。")
            raise Mistake(call + fault, hint)
    again = np.concatenate([b for _, b in answer(x, t, size)])
    if np.array_equal(labels, again) or np.array_equal(labels, t) or np.array_equal(again, t):
        fault = say(
            "should shuffle anew at each call, and leave x and t as they are.",
            "每次调用都应重新打乱，并且不能改变 x 和 t。",
        )
        raise Mistake(call + fault)


def _check_bent_surface(answer: Any, rng: Rng) -> None:
    """On a bowl, any h gives the right slope. A network's loss is no bowl."""
    x = numbers(rng, 2, 3) / 10
    if not close(answer(lambda x: np.sin(3 * x.sum()), x.copy()), 0 * x + 3 * np.cos(3 * x.sum())):
        raise Mistake(
            say(
                "It is right for a bowl, but not for f(x) = sin(3 * x.sum()).",
                "对碗形的函数是对的，对 f(x) = sin(3 * x.sum()) 就不对了。",
            ),
            say(
                "nudge one value both ways by h = 0.0001, and leave the others as they were given.",
                "每次只把一个值向两边各微调 h = 0.0001，其余的值保持原样。",
            ),
        )


class _Cubic:
    """So sharply bent that a one-sided difference is visibly off."""

    def __init__(self, rng: Rng) -> None:
        self.factor = int(rng.integers(20, 40))

    def __call__(self, x: float) -> float:
        return self.factor * x**2 * (1 + x)

    def __repr__(self) -> str:
        return f"lambda x: {self.factor} * x**2 * (1 + x)"


def _is_times_h(a: Attempt) -> bool:
    """The result is then h * h times the right one."""
    factor = np.sum(a.got * a.want) / np.sum(a.want**2)
    is_h_squared = bool(np.isclose(factor, [1e-6, 1e-8, 1e-10, 1e-12], rtol=0.01, atol=0).any())
    return is_h_squared and close(a.got / factor, a.want)


_TWO_H: Slips = {
    Text("The two points are 2h apart. Divide by 2h.", "两个点相距 2h，应除以 2h。"): lambda a: (
        close(a.got, 2 * a.want)
    ),
    Text(
        "`/ 2 * h` divides by 2, and then multiplies by h. Write `/ (2 * h)`.",
        "`/ 2 * h` 是先除以 2，再乘以 h。请写成 `/ (2 * h)`。",
    ): _is_times_h,
}


TASKS = [
    Task(
        "line_loss",
        _line_and_points,
        lambda w, b, x, t: np.mean((w * x + b - t) ** 2),
        slips=_MEAN_NOT_SUM,
        edition=3,
    ),
    Task(
        "squared_error",
        _outputs_and_targets,
        lambda y, t: 0.5 * np.sum((y - t) ** 2) / len(y),
        slips={
            Text("The factor 1/2 is missing.", "漏了系数 1/2。"): lambda a: close(
                a.got, 2 * a.want
            ),
            **_BATCH_SLIPS,
        },
    ),
    Task(
        "cross_entropy",
        _outputs_and_targets,
        lambda y, t: -np.sum(t * np.log(y + 1e-7)) / len(y),
        slips={
            Text("The minus sign is missing.", "漏了负号。"): lambda a: close(a.got, -a.want),
            **_BATCH_SLIPS,
        },
        also=_check_zero_probability,
    ),
    Task(
        "slope",
        lambda rng, size: {"f": _Cubic(rng), "x": int(rng.integers(-5 * size, 5 * size)) / 10},
        lambda f, x: f.factor * (2 * x + 3 * x**2),
        slips={
            **_TWO_H,
            Text(
                "Look both ways, at x + h and at x - h, with h = 0.0001.",
                "要同时看 x + h 和 x - h 两边，并取 h = 0.0001。",
            ): lambda a: 0 < abs(a.got - a.want) < 0.02 * a.f.factor * (1 + 3 * abs(a.x)),
        },
        edition=2,
    ),
    Task(
        "numerical_gradient",
        _bowl_and_point,
        lambda f, x: 2 * (x - f.centre),
        slips=_TWO_H,
        also=_check_bent_surface,
    ),
    Task(
        "line_gradient",
        _line_and_points,
        _line_gradient,
        slips={
            **_MEAN_NOT_SUM,
            Text("The slope of a square has a factor of 2.", "平方的导数带有系数 2。"): lambda a: (
                close(np.multiply(a.got, 2), a.want)
            ),
            Text(
                "The signs are reversed. The error is the line's value minus t.",
                "符号反了。误差是直线的值减去 t。",
            ): lambda a: close(np.negative(a.got), a.want),
        },
        edition=3,
        hints=[
            Text(
                "Start with one point. Its error is e = w x + b - t, and its loss is e squared.",
                "先只看一个点：误差是 e = w x + b - t，损失是 e 的平方。",
            ),
            Text(
                "If w grows by a little, by how much does e grow? And if b does?",
                "w 增大一点，e 增大多少？b 增大一点呢？",
            ),
            Text(
                "The loss changes 2e times as fast as e. A mean's slope is the mean of the slopes.",
                "损失的变化率是 e 的变化率的 2e 倍；平均值的导数等于各项导数的平均。",
            ),
        ],
    ),
    Task(
        "gradient_descent",
        lambda rng, size: {**_bowl_and_point(rng, min(size, 2)), "lr": 0.05 * size, "steps": size},
        _descend,
        slips={
            Text("You go uphill. Subtract the gradient.", "你在往上坡走，应当减去梯度。"): (
                lambda a: close(a.got, _descend(a.f, a.x, -a.lr, a.steps))
            ),
            Text(
                "All the points are one array, which changed. Use `x = x - ...`, and not `x "
                "-= ...`.",
                "所有的点都是同一个数组，而它被改掉了。请写 `x = x - ...`，不要写 `x -= ...`。",
            ): like(lambda want: [want[-1]] * len(want)),
        },
    ),
    Task("mini_batches", also=_check_batches),
]
