from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import (
    Array,
    like,
    numbers,
    require_right_gradients,
    returned,
)
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.layers import Affine, Dropout, SigmoidWithLoss
from common.network import Sequential
from common.optimizer import Adam


def _block_inputs(rng: Rng, size: int) -> dict[str, Any]:
    W, x, dout = numbers(rng, 3, size, size)
    return {"body": Affine(W, numbers(rng, size)), "x": x, "dout": dout}


def _run_block(kind: Any, body: Affine, x: Array, dout: Array) -> dict[str, Any]:
    block = kind(Sequential([body]))
    return {"out": block.forward(x, True), "dx": block.backward(dout)}


def _check_block(kind: Any, rng: Rng) -> None:
    body, x, _ = _block_inputs(rng, 4).values()
    if not close(kind(Sequential([Dropout(0.5)])).forward(x, False), 1.5 * x):
        fault = say(
            "At inference, the body ran in training mode.", "推理时，主体却以训练模式运行。"
        )
        raise Mistake(fault, say("pass train_flg on.", "请把 train_flg 传下去。"))
    require_right_gradients(kind(Sequential([body])), x)


def _autoencoder_from(answer: Any, rng: Rng, size: int, code_size: int) -> tuple[Sequential, Array]:
    """With a batch for it, once its form is found right."""
    network, call = returned(answer(size, code_size)), f"make_autoencoder({size}, {code_size})"
    if not (isinstance(network, Sequential) and isinstance(network.last_layer, SigmoidWithLoss)):
        raise Mistake(
            call + say(" should give ", " 应返回 ") + "Sequential([...], loss=SigmoidWithLoss())"
        )
    x = (rng.random((3, size)) > 0.5).astype(float)
    widths = [out.shape[1] for out in network.activations(x).values()]
    if min(widths) != code_size or widths[-1] != size:
        raise Mistake(
            say(
                f"{call} should narrow to {code_size}, and end at {size}, but has {widths}.",
                f"{call} 最窄处应为 {code_size}，末端应为 {size}，而实际宽度是 {widths}。",
            )
        )
    if network.predict(x).min() >= 0:
        hint = say(
            "end with an Affine. The loss has the sigmoid.",
            "请以 Affine 层结尾，sigmoid 已包含在损失里。",
        )
        raise Mistake(say("No output is negative.", "没有一个输出是负数。"), hint)
    a, b = 10 * rng.normal(size=(2, 3, size))
    if close(network.predict((a + b) / 2), (network.predict(a) + network.predict(b)) / 2):
        fault = say(" is linear, like a single layer.", " 是线性的，只相当于一层。")
        raise Mistake(
            call + fault, say("put a Relu() between layers.", "请在层与层之间加上 Relu()。")
        )
    return network, x


def _check_autoencoder(answer: Any, rng: Rng) -> None:
    size, code_size = int(rng.integers(20, 30)), int(rng.integers(4, 8))
    network, x = _autoencoder_from(answer, rng, size, code_size)
    optimizer, first_loss = Adam(0.01), network.loss(x, x)
    for _ in range(200):
        optimizer.update(network.params, network.gradient(x, x))
    if not network.loss(x, x) < 0.9 * first_loss:
        hint = say("start from small random weights.", "请用较小的随机数作为初始权重。")
        raise Mistake(say("The network does not learn.", "这个网络学不到东西。"), hint)
    network, x = _autoencoder_from(answer, rng, 784, 16)  # the chapter's sizes
    if network.predict(x).std() > 100:
        raise Mistake(
            say(
                "For images of 784 pixels, the scores start so large that it cannot learn.",
                "图像有 784 个像素时，初始得分大得没法学习。",
            ),
            say(
                "make the layers with affine(), which scales the weights to their inputs.",
                "请用 affine() 来建各层，它会按输入的个数缩放权重。",
            ),
        )


def _attack_inputs(rng: Rng, size: int) -> dict[str, Any]:
    W = numbers(rng, size, 1) * [0.2, -0.2]
    W[3:] = 0  # a pixel with no gradient, which must stay as it is
    return {
        "network": Sequential([Affine(W, np.zeros(2))]),
        "x": rng.integers(0, 11, (size, size)) / 10,
        "t": rng.integers(2, size=size),
        "epsilon": int(rng.integers(1, 4)) / 10,
    }


def _nudged(network: Sequential, x: Array, t: Array, epsilon: float) -> Array:
    return x + epsilon * np.sign(network.input_gradient(x, t))


def _aim_inputs(rng: Rng, size: int) -> dict[str, Any]:
    """With three classes, the gradient's signs change on the way."""
    W = rng.normal(0, 2, (size + 1, 3))
    W[4:] = 0  # a pixel with no gradient
    return {
        "network": Sequential([Affine(W, np.zeros(3))]),
        "x": rng.integers(0, 11, (size, size + 1)) / 10,
        "wanted": rng.integers(3, size=size),
        "epsilon": int(rng.integers(2, 7)) / 10,
        "steps": size,
    }


def _aimed(network: Sequential, x: Array, wanted: Array, epsilon: float, steps: int) -> Array:
    for _ in range(steps):
        x = _nudged(network, x, wanted, -epsilon / steps).clip(0, 1)
    return x


TASKS = [
    Task(
        "Residual",
        _block_inputs,
        lambda body, x, dout: {"out": x + body.forward(x), "dx": dout + body.backward(dout)},
        _run_block,
        {
            Text(
                "The gradient also flows along the shortcut. Add dout.",
                "梯度还会沿捷径传回，请加上 dout。",
            ): (lambda a: close(a.got["dx"], a.want["dx"] - a.dout))
        },
        _check_block,
    ),
    Task("make_autoencoder", also=_check_autoencoder),
    Task(
        "adversarial_example",
        _attack_inputs,
        lambda **inputs: _nudged(**inputs).clip(0, 1),
        slips={
            Text("Clip the pixels to 0 and 1.", "请把像素截到 0 到 1 之间。"): lambda a: close(
                np.clip(a.got, 0, 1), a.want
            ),
            Text(
                "You lower the loss. To raise it, add the step.",
                "你在降低损失。要增大损失，应当加上这一步。",
            ): (lambda a: close(a.got, _nudged(a.network, a.x, a.t, -a.epsilon).clip(0, 1))),
            Text("Use only the gradient's sign.", "只用梯度的符号。"): like(
                lambda network, x, t, epsilon: (x + epsilon * network.input_gradient(x, t)).clip(
                    0, 1
                )
            ),
        },
    ),
    Task(
        "targeted_example",
        _aim_inputs,
        _aimed,
        slips={
            Text(
                "You move away from the wanted label. Its loss should fall.",
                "你在远离想要的标签。它的损失应当下降。",
            ): lambda a: close(a.got, _aimed(a.network, a.x, a.wanted, -a.epsilon, a.steps)),
            Text(
                "epsilon is for the whole way. Share it among the steps.",
                "epsilon 是全程的总量，要平分给各步。",
            ): lambda a: close(
                a.got, _aimed(a.network, a.x, a.wanted, a.epsilon * a.steps, a.steps)
            ),
            Text(
                "Find the gradient anew at each step, for the changed image.",
                "每一步都要对改动后的图像重新求梯度。",
            ): lambda a: close(a.got, _aimed(a.network, a.x, a.wanted, a.epsilon, 1)),
        },
        edition=3,
        hints=[
            Text(
                "Pretend that `wanted` is the true label. Should the loss then rise, or fall?",
                "假装 `wanted` 就是真实标签。这时损失应当上升还是下降？",
            ),
            Text(
                "That is gradient descent on the image, with only the gradient's sign.",
                "这就是对图像做梯度下降，只不过只用梯度的符号。",
            ),
            Text(
                "In a loop: take the gradient at the present x, move by epsilon / steps, and clip.",
                "在循环中：求当前 x 处的梯度，移动 epsilon / steps，再截断。",
            ),
        ],
    ),
]
