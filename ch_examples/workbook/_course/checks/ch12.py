from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import Array, numbers
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close, show
from common.layers import Affine
from common.network import Sequential
from common.optimizer import SGD, Momentum


def _batch(rng: Rng, size: int) -> dict[str, Any]:
    x, W, t = numbers(rng, size, 2), numbers(rng, 2, 3) / 10, rng.integers(3, size=size)
    return {"W": W, "lr": int(rng.integers(1, 4)) / 10, "x": x, "t": t, "steps": size + 1}


class _CountingNetwork(Sequential):
    gradient_count = 0

    def gradient(self, *arguments: Any, **settings: Any) -> Any:
        self.gradient_count += 1
        return super().gradient(*arguments, **settings)


def _run_overfit(answer: Any, W: Array, lr: float, x: Array, t: Array, steps: int) -> Any:
    """The optimizer has a state, as in the chapter's third case."""
    network = _CountingNetwork([Affine(W.copy(), np.zeros(3))])
    losses = answer(network, Momentum(lr), x, t, steps)
    if network.gradient_count == 1 and np.size(losses) > 1:
        raise Mistake(
            say(
                f"In {steps} steps, it found the gradient only once.",
                f"走了 {steps} 步，却只求了一次梯度。",
            ),
            say(
                "the gradient changes with the weights, so find it anew inside the loop.",
                "权重变了，梯度也会变，所以要在循环里每一步重新求梯度。",
            ),
        )
    return losses


def _losses(W: Array, optimizer: Any, x: Array, t: Array, steps: int) -> list[float]:
    network, losses = Sequential([Affine(W.copy(), np.zeros(3))]), []
    for _ in range(steps):
        losses.append(network.loss(x, t))
        optimizer.update(network.params, network.gradient(x, t))
    return losses


def _check_small_gradients(answer: Any, rng: Rng) -> None:
    """The chapter's cases 2 and 4 differ only in whether they are tiny or zero."""
    grads = {"W1": np.zeros((3, 2)), "W2": np.full((2, 2), 1e-6), "W3": np.full((2, 1), 1e-5)}
    sizes = answer(grads)
    if not close([1e6 * sizes[key] for key in grads], [0, 1, 10]):
        raise Mistake(
            say("For sizes of 0, 1e-6 and 1e-5:", "大小应为 0、1e-6 和 1e-5，而：")
            + "\n"
            + show(say("yours", "你的结果"), [float(sizes[key]) for key in grads]),
            say(
                "add nothing and round nothing. A tiny gradient must differ from none.",
                "不要加任何小量，也不要四舍五入。极小的梯度必须能与 0 区分开。",
            ),
        )


def _gives_for_each(measure: Callable[[Array], Any]) -> Callable[[Any], bool]:
    return lambda a: all(close(a.got[key], measure(grad)) for key, grad in a.grads.items())


def _outputs(rng: Rng, size: int) -> dict[str, Any]:
    h = np.maximum(numbers(rng, size + 1, size + 2), 0)
    scale = 1e-3 if size == 4 else 1  # as faint as in the chapter's second case, and yet alive
    return {"h": scale * h * (rng.random(size + 2) < 0.7)}


def _labels(rng: Rng, size: int) -> dict[str, Any]:
    t, answers = rng.integers(2 + size // 2, size=(2, 2 * size - 1))
    return {"t": t, "answers": answers, "class_count": 2 + size // 2}


def _confusions(t: Array, answers: Array, class_count: int) -> Array:
    return np.bincount(t * class_count + answers, minlength=class_count**2).reshape(class_count, -1)


def _check_many_labels(answer: Any, rng: Rng) -> None:
    """As load_mnist gives them, with one answer for all, as in the chapter's fourth case."""
    t, answers = rng.integers(10, size=3000, dtype=np.uint8), np.ones(3000, int)
    if not close(answer(t, answers, 10), _confusions(t, answers, 10)):
        raise Mistake(
            say(
                "It is right for a few labels, but not for 3,000 labels of type uint8.",
                "标签少时是对的，换成 3,000 个 uint8 类型的标签就不对了。",
            ),
            say("count in an array of type int.", "请用 int 类型的数组来计数。"),
        )


def _two_sets(rng: Rng, size: int) -> dict[str, Any]:
    x_train, x_val = rng.integers(3, size=(2, 2 * size, 2)) / 2
    return {"x_train": x_train, "x_val": x_val[1:]}


def _leaked(x_train: Array, x_val: Array) -> int:
    return int((x_val[:, None] == x_train).all(axis=2).any(axis=1).sum())


def _check_whole_images(answer: Any, rng: Rng) -> None:
    """Images share their blank borders, and many have the same ink."""
    images = np.eye(784, dtype=np.float32)[rng.choice(784, 30, replace=False)] / 255
    if not close(count := answer(images[:20], images[15:]), 5):
        raise Mistake(
            say(
                f"5 of 15 images of 784 pixels were leaked, but it counts {count}.",
                f"15 幅 784 像素的图像中有 5 幅泄漏，而你数出的是 {count}。",
            ),
            say("compare whole rows, exactly.", "请比较整行，而且要精确比较。"),
        )


TASKS = [
    Task(
        "first_loss",
        lambda rng, size: {"class_count": int(rng.integers(2, 3**size + 1))},
        lambda class_count: np.log(class_count),
        slips={
            Text("The sign is wrong: a loss is never negative.", "符号反了：损失不会是负数。"): (
                lambda a: close(a.got, -a.want)
            ),
            Text("Use the natural logarithm, np.log.", "请使用自然对数 np.log。"): lambda a: any(
                close(a.got, log(a.class_count)) for log in (np.log2, np.log10)
            ),
            Text(
                "That is the probability. Now turn it into a loss.",
                "这是概率，还要把它变成损失。",
            ): lambda a: close(a.got, 1 / a.class_count),
        },
        hints=[
            Text(
                "With no opinion, what probability does the right class get?",
                "没有偏好时，正确的类别分到多大的概率？",
            ),
            Text(
                "The cross entropy is minus the logarithm of the right class's probability.",
                "交叉熵就是正确类别的概率取对数再变号。",
            ),
        ],
    ),
    Task(
        "overfit_batch",
        _batch,
        lambda W, lr, x, t, steps: _losses(W, Momentum(lr), x, t, steps),
        _run_overfit,
        {
            Text(
                "The loss never changes. Call optimizer.update at each step.",
                "损失一直没变。每一步都要调用 optimizer.update。",
            ): lambda a: close(a.got, [a.want[0]] * a.steps),
            Text(
                "These are the losses after each step. Take network.last_loss instead.",
                "这些是每一步更新之后的损失。请改用 network.last_loss。",
            ): lambda a: close(a.got, _losses(a.W, Momentum(a.lr), a.x, a.t, a.steps + 1)[1:]),
            Text(
                "Those are the steps of plain SGD. Let the optimizer that you are given take them.",
                "这是普通 SGD 的走法。请让传入的那个优化器来更新。",
            ): lambda a: close(a.got, _losses(a.W, SGD(a.lr), a.x, a.t, a.steps)),
        },
    ),
    Task(
        "gradient_sizes",
        lambda rng, size: {"grads": {"W1": numbers(rng, size, 2), "b1": numbers(rng, 2)}},
        lambda grads: {key: np.linalg.norm(g) / np.sqrt(g.size) for key, g in grads.items()},
        slips={
            Text("The root is missing.", "漏了开方。"): _gives_for_each(lambda g: np.mean(g**2)),
            Text("Take the squares' mean, and not their sum.", "平方之后应取平均，而不是求和。"): (
                _gives_for_each(np.linalg.norm)
            ),
            Text("Square first, and then take the mean.", "要先平方，再取平均。"): (
                _gives_for_each(lambda g: abs(g.mean()))
            ),
        },
        also=_check_small_gradients,
    ),
    Task(
        "dead_share",
        _outputs,
        lambda h: 1 - np.count_nonzero(h.sum(axis=0)) / h.shape[1],
        slips={
            Text(
                "That is the share of zeros. A unit is dead only if its whole column is 0.",
                "这是零元素的比例。只有整列都是 0，单元才算死亡。",
            ): lambda a: close(a.got, np.mean(a.h == 0)),
            Text("A unit is a column, and not a row.", "一个单元对应一列，而不是一行。"): (
                lambda a: close(a.got, np.mean(~a.h.any(axis=1)))
            ),
            Text(
                "A unit whose outputs are tiny is alive. Compare with exactly 0.",
                "输出很小的单元仍然活着。请与 0 本身比较。",
            ): lambda a: a.h.max() < 0.01 and a.want < a.got <= 1,
        },
        hints=[
            Text(
                "First get one True or False for each unit. Which axis must disappear?",
                "先给每个单元得出一个 True 或 False。应该消去哪个轴？",
            ),
            Text(
                "A unit is dead if its largest output is 0. The mean of booleans is a share.",
                "最大输出为 0 的单元就是死亡的。布尔值的平均就是比例。",
            ),
        ],
    ),
    Task(
        "confusion_matrix",
        _labels,
        _confusions,
        slips={
            Text("The row is the label, and the column the answer.", "行是标签，列是回答。"): (
                lambda a: close(a.got, a.want.T)
            ),
            Text(
                "A pair that comes twice was counted once. Use a loop with +=, or np.add.at.",
                "重复出现的一对只被计了一次。请在循环中用 +=，或者用 np.add.at。",
            ): lambda a: close(a.got, np.minimum(a.want, 1)),
        },
        also=_check_many_labels,
    ),
    Task(
        "count_leaked",
        _two_sets,
        _leaked,
        slips={
            Text(
                "Count the rows of x_val, and not those of x_train.",
                "要数的是 x_val 的行，而不是 x_train 的行。",
            ): lambda a: close(a.got, _leaked(a.x_val, a.x_train)),
            Text(
                "A row that is twice in x_val counts twice.", "在 x_val 中出现两次的行要计两次。"
            ): lambda a: close(a.got, _leaked(a.x_train, np.unique(a.x_val, axis=0))),
            Text(
                "`row in array` is true if any one value matches. Compare whole rows.",
                "只要有一个值相同，`row in array` 就为真。应当比较整行。",
            ): lambda a: close(a.got, sum(row in a.x_train for row in a.x_val)),
        },
        also=_check_whole_images,
    ),
]
