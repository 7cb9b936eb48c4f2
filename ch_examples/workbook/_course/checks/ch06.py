from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import (
    Array,
    layer_task,
    like,
    numbers,
    require_finite,
    returned,
)
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Slips, Task, close
from common.layers import BatchNormalization
from common.optimizer import AdaGrad, Adam, Momentum

_LOST_STATE = Text(
    "The first update is right, but not a later one. Keep the state from call to call.",
    "第一次更新是对的，之后就不对了。状态要在各次调用之间保留下来。",
)


def _optimizer_task(reference: type, slips: Slips) -> Task:
    def inputs(rng: Rng, size: int) -> dict[str, Any]:
        keys, shape = ["W", "b"] if size > 2 else ["W"], (2, 2) if size == 4 else (1,)
        params, *grads = ({key: numbers(rng, *shape) for key in keys} for _ in range(size + 1))
        return {"lr": int(rng.integers(1, 10)) / 10, "params": params, "grads_of_each_step": grads}

    def run(kind: Any, lr: float, params: dict[str, Array], grads_of_each_step: Any) -> Any:
        optimizer = kind(lr)
        for grads in grads_of_each_step:
            optimizer.update(params, grads)
        return params

    def with_zero_gradient(kind: Any, rng: Rng) -> None:
        gradient = np.array([0, 1e-9, 1])
        W = run(kind, 0.1, {"W": np.zeros(3)}, [{"W": gradient}])["W"]
        require_finite(
            W,
            Text("You divide by 0. Add 1e-7 to the root.", "你除以了 0。请在平方根之后加上 1e-7。"),
            gradient=gradient,
        )
        if W[1] > 0:
            fault = say("A gradient of 1e-9 took W uphill.", "梯度为 1e-9 时，W 朝上坡方向走了。")
            raise Mistake(
                fault, say("add 1e-7; do not subtract it.", "1e-7 应当加上，而不是减去。")
            )

    def forgetful(lr: float, params: dict[str, Array], grads_of_each_step: Any) -> Any:
        for grads in grads_of_each_step:
            run(reference, lr, params, [grads])
        return params

    slips = {
        **slips,
        _LOST_STATE: like(forgetful),
        Text(
            "One value is right, but not a matrix. Work place by place, with no sum and no @.",
            "单个的值是对的，矩阵就不对了。请逐元素计算，不要求和，也不要用 @。",
        ): lambda a: a.params["W"].size > 1,
        Text(
            "One key is right, but not two. Has each its own state? Is a step counted once?",
            "只有一个键时是对的，两个键就不对了。每个键有各自的状态吗？每次调用只计一步吗？",
        ): lambda a: len(a.params) > 1,
    }
    return Task(
        reference.__name__, inputs, lambda **v: run(reference, **v), run, slips, with_zero_gradient
    )


def _adam_with(corrects_m: bool, corrects_v: bool, first_step: int = 1) -> Callable[..., Any]:
    def run(lr: float, params: dict[str, Array], grads_of_each_step: Any) -> Any:
        for key in params:
            m = v = 0.0
            for step, grads in enumerate(grads_of_each_step, first_step):
                m, v = 0.9 * m + 0.1 * grads[key], 0.999 * v + 0.001 * grads[key] ** 2
                m_hat = m / (1 - 0.9**step) if corrects_m else m
                v_hat = v / (1 - 0.999**step) if corrects_v else v
                params[key] -= lr * m_hat / (np.sqrt(v_hat) + 1e-7)
        return params

    return run


def _check_he_weights(answer: Any, rng: Rng) -> None:
    inputs, outputs = int(rng.integers(50, 100)), int(rng.integers(400, 500))
    W, call = np.asarray(returned(answer(inputs, outputs))), f"he_weights({inputs}, {outputs})"
    if W.shape != (inputs, outputs):
        raise Mistake(
            say(
                f"{call} should have shape {(inputs, outputs)}, but yours has {W.shape}.",
                f"{call} 的形状应为 {(inputs, outputs)}，而你的是 {W.shape}。",
            )
        )
    want = math.sqrt(2 / inputs)
    if abs(W.mean()) > want / 20:
        fault = say(f"{call} has a mean of {W.mean():.3g}.", f"{call} 的均值是 {W.mean():.3g}。")
        use_randn = say("use randn, and not rand.", "请用 randn，而不是 rand。")
        raise Mistake(fault, use_randn if W.min() >= 0 else "")
    if not math.isclose(W.std(), want, rel_tol=0.04):
        hints = {
            want**2: Text(
                "2 / inputs is the variance. Take its square root.",
                "2 / inputs 是方差，还要开平方。",
            ),
            math.sqrt(1 / inputs): Text(
                "That is Xavier's scale. He's variance is twice as large.",
                "这是 Xavier 初始化的尺度，He 初始化的方差是它的两倍。",
            ),
            math.sqrt(2 / outputs): Text(
                "The scale depends on the inputs, not on the outputs.",
                "尺度取决于输入的个数，而不是输出的个数。",
            ),
        }
        hint = next((h for std, h in hints.items() if abs(W.std() / std - 1) < 0.04), "")
        fault = say(
            f"{call} should have a std of {want:.3g}, but has {W.std():.3g}.",
            f"{call} 的标准差应为 {want:.3g}，而你的是 {W.std():.3g}。",
        )
        raise Mistake(fault, hint)
    if np.array_equal(W, answer(inputs, outputs)):
        raise Mistake(
            say(
                f"{call} gave the same weights twice. Draw new ones at each call.",
                f"{call} 两次给出了相同的权重。每次调用都应重新抽取。",
            )
        )


def _check_dropout(kind: Any, rng: Rng) -> None:
    ratio, x = int(rng.integers(1, 4)) / 10, numbers(rng, 100, 100)
    layer, call = kind(ratio), f"Dropout({ratio})"
    out = np.array(returned(layer.forward(x.copy(), True)))
    is_inverted = close(out, x * (out != 0) / (1 - ratio))  # it scales in training, as torch does
    gate = (out != 0) / (1 - ratio if is_inverted else 1)
    if not close(out, x * gate):
        raise Mistake(
            say(
                f"In training, {call} should give either x or 0 at each place.",
                f"训练时，{call} 在每个位置上应当输出 x 或者 0。",
            )
        )
    if (
        np.any(gate)
        and np.any(gate == 0)
        and (np.all(gate == gate[:1]) or np.all(gate == gate[:, :1]))
    ):
        raise Mistake(
            say("Whole rows or columns were dropped together.", "整行或整列被一起丢弃了。"),
            say("draw a random number for each value of x.", "请为 x 的每个值各生成一个随机数。"),
        )
    if abs(np.mean(out == 0) - ratio) > 0.04:
        fault = say(
            f"{call} should drop {ratio:.0%}, but dropped {np.mean(out == 0):.0%}.",
            f"{call} 应丢弃 {ratio:.0%}，实际丢弃了 {np.mean(out == 0):.0%}。",
        )
        hint = say(
            "keep a value where its random number is above the ratio.",
            "随机数大于该比例的值才保留。",
        )
        raise Mistake(fault, hint if abs(np.mean(out != 0) - ratio) < 0.04 else "")
    dout = numbers(rng, *x.shape)
    if not close(returned(layer.backward(dout.copy())), dout * gate):
        raise Mistake(
            say(
                "backward should multiply dout by just what forward multiplied x by.",
                "forward 给 x 乘了什么，backward 就应给 dout 乘什么。",
            )
        )
    if close(layer.forward(x.copy(), True), out):
        raise Mistake(
            say(
                "Two passes dropped the same values. Draw a new mask in each.",
                "两次传播丢弃了相同的位置。每次都应重新生成掩码。",
            )
        )
    want, formula = (x, "x") if is_inverted else (x * (1 - ratio), f"x * {1 - ratio:.1f}")
    if not close(returned(layer.forward(x.copy(), False)), want):
        raise Mistake(
            say(
                f"At inference, {call} should give {formula}, its mean in training.",
                f"推理时，{call} 应输出 {formula}，即它在训练时输出的平均值。",
            )
        )


def _params_and_grads(rng: Rng, size: int) -> dict[str, Any]:
    keys = ["W1", "b1", "W2", "gamma1"][:size]
    params, grads = ({key: numbers(rng, min(size, 2)) for key in keys} for _ in range(2))
    return {"params": params, "grads": grads, "strength": int(rng.integers(1, 10)) / 10}


def _decayed(
    params: dict[str, Array], grads: dict[str, Array], strength: float
) -> dict[str, Array]:
    return grads | {key: grads[key] + strength * W for key, W in params.items() if key[0] == "W"}


def _loss_history(rng: Rng, size: int) -> dict[str, Any]:
    losses = rng.integers(1, 6, rng.integers(size, 2 * size + 1)) / 10
    return {"losses": losses.tolist(), "patience": int(rng.integers(1, size + 1))}


def _norm_inputs(rng: Rng, size: int) -> dict[str, Any]:
    columns = min(size, 2)
    x = numbers(rng, size + 2, columns) / 10 + rng.permutation(size + 2)[:, None]  # no two alike
    return {"gamma": numbers(rng, columns), "beta": numbers(rng, columns), "x": x}


def _normalised_with(axis: int | None, power: float) -> Callable[..., Any]:
    def forward(gamma: Array, beta: Array, x: Array) -> dict[str, Array]:
        spread = (x.var(axis, keepdims=True) + 1e-6) ** power
        return {"out": gamma * (x - x.mean(axis, keepdims=True)) / spread + beta}

    return forward


def _dx_with(mean: int, spread: int, count: Callable[[Array], int] = len) -> Callable[..., Any]:
    """`mean` and `spread` are 1 to keep the term of that path, and 0 to leave it out."""

    def backward(gamma: Array, x: Array, dout: Array, want: Any) -> dict[str, Array]:
        s = np.sqrt(x.var(axis=0) + 1e-6)
        paths = mean * want["dbeta"] + spread * want["dgamma"] * (x - x.mean(axis=0)) / s
        return {"dx": gamma / s * (dout - paths / count(dout))}

    return backward


def _check_constant_column(kind: Any) -> None:
    x = np.array([[2.0], [2.0]])
    hint = Text(
        "A constant column has variance 0. Add 1e-6 under the root.",
        "数值都相同的一列方差为 0，请在根号里加上 1e-6。",
    )
    require_finite(kind(np.ones(1), np.zeros(1)).forward(x.copy()), hint, x=x)


TASKS = [
    _optimizer_task(Momentum, {}),
    _optimizer_task(AdaGrad, {}),
    _optimizer_task(
        Adam,
        {
            Text(
                "The bias correction is missing. Divide m by 1 - beta1**step, v by 1 - "
                "beta2**step.",
                "漏了偏差修正。m 要除以 1 - beta1**step，v 要除以 1 - beta2**step。",
            ): like(_adam_with(False, False), _adam_with(True, False), _adam_with(False, True)),
            Text(
                "It is NaN. Look for a negative v, or for a first step that counts as 0.",
                "结果是 NaN。请检查 v 是否成了负数，或者第一步是否被记成了 0。",
            ): like(_adam_with(True, True, first_step=0)),
        },
    ),
    Task("he_weights", also=_check_he_weights),
    layer_task(
        "BatchNorm",
        BatchNormalization,
        _norm_inputs,
        forward_slips={
            Text(
                "Take the mean and the variance of each column, with axis=0, and then the root.",
                "请用 axis=0 求每一列的均值和方差，再对方差开方。",
            ): like(_normalised_with(None, 0.5), _normalised_with(1, 0.5), _normalised_with(0, 1)),
        },
        slips={
            Text(
                "Each x also moves the batch's mean and variance. dx needs all three terms.",
                "每个 x 还会影响批量的均值和方差，dx 的三项缺一不可。",
            ): like(_dx_with(0, 0), _dx_with(1, 0), _dx_with(0, 1)),
            Text("N is the number of samples, len(dout).", "N 是样本的个数，即 len(dout)。"): like(
                _dx_with(1, 1, np.size), _dx_with(1, 1, lambda dout: dout.shape[1])
            ),
        },
        special_case=_check_constant_column,
    ),
    Task("Dropout", also=_check_dropout),
    Task(
        "with_weight_decay",
        _params_and_grads,
        _decayed,
        slips={
            Text(
                "Only the keys that start with W are penalised.", "只惩罚键以 W 开头的参数。"
            ): like(
                lambda params, grads, strength: {k: grads[k] + strength * params[k] for k in grads}
            ),
            Text(
                "The penalty's half cancels the 2 from the square.",
                "惩罚项中的二分之一，正好与平方求导得到的 2 约掉。",
            ): lambda a: any(
                close(a.got, _decayed(a.params, a.grads, n * a.strength)) for n in (0.5, 2)
            ),
            Text(
                "Add the penalty's gradient. The optimizer does the subtracting.",
                "应当加上惩罚项的梯度，做减法的是优化器。",
            ): lambda a: close(a.got, _decayed(a.params, a.grads, -a.strength)),
        },
        edition=3,
        hints=[
            Text(
                "The new loss is a sum of two terms. What is the gradient of a sum?",
                "新的损失是两项之和。和的梯度等于什么？",
            ),
            Text(
                "One weight w appears just once in the penalty, as strength / 2 times w squared.",
                "某个权重 w 在惩罚项中只出现一次，即 strength / 2 乘以 w 的平方。",
            ),
            Text(
                "Add that term's slope to each weight's gradient. `key.startswith` finds them.",
                "把这一项的导数加到每个权重的梯度上。用 `key.startswith` 可以找出权重。",
            ),
        ],
    ),
    Task(
        "should_stop",
        _loss_history,
        lambda losses, patience: len(losses) - 1 - np.argmin(losses) >= patience,
        slips={
            Text(
                "You stop one epoch late. Stop when `patience` epochs have passed since the best.",
                "你晚停了一轮。最好的一轮之后过了 patience 轮，就应当停止。",
            ): like(lambda losses, patience: len(losses) - 1 - np.argmin(losses) > patience),
            Text(
                "You stop one epoch early. The best epoch itself does not count.",
                "你早停了一轮。最好的那一轮本身不算在内。",
            ): like(lambda losses, patience: len(losses) - np.argmin(losses) >= patience),
        },
    ),
]
