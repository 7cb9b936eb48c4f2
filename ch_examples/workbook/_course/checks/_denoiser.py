"""Chapter 14's denoiser. Its design is the reader's, so only what it does is checked."""

from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import Array, returned
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.autograd import AutoLayer, value_and_grad
from common.optimizer import Muon
from dataset.mnist import load_mnist

ANY_DIGIT = 10
_CHAPTERS_SIZES = 196, 128  # pixels and width
_SMALL_SIZES = 36, 48  # at which a denoiser learns in a moment
_ROUNDS, _STEPS_IN_A_ROUND, _RATE = 3, 80, 0.05


def _check_denoiser(kind: Any, rng: Rng) -> None:
    if AutoLayer not in getattr(kind, "__mro__", ()):
        raise Mistake(say("Denoiser must inherit from AutoLayer.", "Denoiser 必须继承 AutoLayer。"))
    for sizes in (_CHAPTERS_SIZES, _SMALL_SIZES):
        denoiser = kind(*sizes)
        _require_a_guess_for_each_image(denoiser, sizes, rng)
    _require_steady_guesses(denoiser, rng)
    images, labels = _small_digits()
    for round_number in range(_ROUNDS):
        unused = _train(denoiser, images, labels, rng)
        if round_number == 0:  # not any earlier, since a sound design may begin with zeros
            _require_all_in_use(denoiser, unused, rng)
        fault = _what_it_has_not_learned(denoiser, images[:500], labels[:500], rng)
        if not fault:
            return
    steps = _ROUNDS * _STEPS_IN_A_ROUND
    trial = say(
        f"We trained Denoiser{_SMALL_SIZES} for {steps} steps, on digits of 6 × 6 pixels.",
        f"我们用 6 × 6 像素的数字把 Denoiser{_SMALL_SIZES} 训练了 {steps} 步。",
    )
    raise Mistake(f"{trial}\n{fault}")


def _inputs(rng: Rng, count: int, pixels: int) -> tuple[Array, Array, Array]:
    """The first time is 0, as the sampler's is."""
    times = np.linspace(0, 0.95, count)
    return rng.normal(size=(count, pixels)), times, rng.integers(ANY_DIGIT, size=count)


def _require_a_guess_for_each_image(denoiser: Any, sizes: tuple[int, int], rng: Rng) -> None:
    for count in (3, 1, 200):
        x, time, digits = _inputs(rng, count, sizes[0])
        guess = returned(denoiser(x, time, digits))
        if np.shape(guess) != x.shape:
            raise Mistake(
                say(
                    f"For x of shape {x.shape}, Denoiser{sizes} should give a guess of the same "
                    f"shape, but gives {np.shape(guess)}.",
                    f"当 x 的形状为 {x.shape} 时，Denoiser{sizes} 给出的猜测应当形状相同，"
                    f"实际却是 {np.shape(guess)}。",
                )
            )
        if not np.isfinite(guess).all():
            raise Mistake(
                say(
                    "The guess has NaN or infinity in it. The time can be exactly 0, and x can be "
                    "negative.",
                    "猜测中出现了 NaN 或无穷大。注意时间可能恰好是 0，x 也可能是负数。",
                )
            )
    try:
        denoiser(x, time, np.full_like(digits, ANY_DIGIT))
    except (IndexError, ValueError):
        raise Mistake(
            say("It takes the labels 0 to 9, but not 10.", "它接受标签 0 到 9，却不接受 10。"),
            say(
                'The label 10 means "any digit", so the table needs 11 rows.',
                "标签 10 表示“任意数字”，所以这张表需要 11 行。",
            ),
        ) from None


def _require_steady_guesses(denoiser: Any, rng: Rng) -> None:
    inputs = _inputs(rng, 5, _SMALL_SIZES[0])
    if not close(denoiser(*inputs), denoiser(*inputs)):
        raise Mistake(
            say("The same inputs get another guess each time.", "同样的输入，每次的猜测却不同。"),
            say(
                "Draw nothing at random in formula. The noise is in x already.",
                "formula 里不要有任何随机的东西，噪声已经在 x 里了。",
            ),
        )


def _small_digits() -> tuple[Array, Array]:
    (images, labels), _ = load_mnist(normalize=False, flatten=False)
    middles = images[:2000, 0, 2:26, 2:26].reshape(-1, 6, 4, 6, 4)
    return middles.mean(axis=(2, 4)).reshape(-1, 36) / 127.5 - 1, labels[:2000]


def _loss(denoiser: Any, clean: Array, time: Array, digits: Array, rng: Rng) -> Any:
    x = time[:, None] * clean + (1 - time[:, None]) * rng.normal(size=clean.shape)
    return np.mean((denoiser(x, time, digits) - clean) ** 2)


def _train(denoiser: Any, images: Array, labels: Array, rng: Rng) -> list[str]:
    """As the chapter does. Returns the names of the weights that never got a gradient."""
    if not denoiser.params:
        raise Mistake(
            say("It has no weights to learn.", "它没有可学习的权重。"),
            say("Keep each layer in an attribute of self.", "请把每一层保存为 self 的属性。"),
        )
    optimizer, reached = Muon(steps=3), set()
    for step in range(_STEPS_IN_A_ROUND):
        rows = rng.integers(len(images), size=64)
        digits = np.where(rng.random(64) < 0.1, ANY_DIGIT, labels[rows])
        _, grads = value_and_grad(_loss)(denoiser, images[rows], rng.random(64), digits, rng)
        reached |= {id(denoiser.params[key]) for key, grad in grads.items() if grad.any()}
        optimizer.lr = _RATE * (1 - step / _STEPS_IN_A_ROUND)
        optimizer.update(denoiser.params, grads)
    unused = {id(weight) for weight in denoiser.params.values()} - reached
    return [name for name, weight in denoiser.named_weights().items() if id(weight) in unused]


def _require_all_in_use(denoiser: Any, unused: list[str], rng: Rng) -> None:
    x, time, digits = _inputs(rng, 20, _SMALL_SIZES[0])
    guess = denoiser(x, time, digits)
    by_label = [denoiser(x, time, np.full_like(digits, n)) for n in range(ANY_DIGIT + 1)]
    of_opposites, of_zeros = denoiser(-x, time, digits), denoiser(0 * x, time, digits)
    names = ", ".join(unused)
    faults = {
        Text(
            "In training, its guesses became NaN or infinity. Look for a division, a root or an "
            "exp in formula.",
            "训练时，它的猜测变成了 NaN 或无穷大。请检查 formula 中的除法、开方和指数。",
        ): not np.isfinite(guess).all(),
        Text(
            "No pixel of its guesses is below 0, but the background is -1. End with np.tanh, and "
            "not with a ReLU or a sigmoid.",
            "猜测中没有小于 0 的像素，而背景应是 -1。最后请用 np.tanh，不要用 ReLU 或 sigmoid。",
        ): guess.min() >= 0,
        Text(
            "An image's guess depends on the other images of its batch. Each image has its own "
            "time and its own label.",
            "对一幅图像的猜测受到了同一批量中其他图像的影响。每幅图像各有各的时间和标签。",
        ): not close(denoiser(x[-2:], time[-2:], digits[-2:]), guess[-2:]),
        Text("The guess does not depend on x.", "猜测与 x 无关。"): close(of_zeros, guess),
        Text("The guess does not depend on the time.", "猜测与时间无关。"): close(
            denoiser(x, time[::-1], digits), guess
        ),
        Text(
            "Two different labels give the same guess. Each label, from 0 to 10, needs a vector of "
            "its own, which must reach the output.",
            "两个不同的标签得到了同样的猜测。从 0 到 10，每个标签都要有自己的向量，"
            "而且这个向量要能影响输出。",
        ): any(close(a, b) for n, a in enumerate(by_label) for b in by_label[:n]),
        Text(
            f"No gradient reaches {names}. Does formula call that layer, and use its result?",
            f"梯度传不到 {names}。formula 是否调用了这一层，并且接着用它的结果往下算？",
        ): unused,
        Text(
            "The guess is linear in x, so it cannot choose between two ways to write a digit. Put "
            "a ReLU between the layers.",
            "猜测是 x 的线性函数，无法在一个数字的几种写法之间做选择。请在各层之间加上 ReLU。",
        ): close(guess + of_opposites, 2 * of_zeros),
    }
    for fault, is_there in faults.items():
        if is_there:
            raise Mistake(fault)


def _what_it_has_not_learned(denoiser: Any, images: Array, labels: Array, rng: Rng) -> str:
    """Near time 1 the image itself must get through, and at time 0 only the label helps."""

    def loss_at(time: float, digits: Array) -> Any:
        return _loss(denoiser, images, np.full(len(images), time), digits, rng)

    averages = np.array([images[labels == digit].mean(axis=0) for digit in range(ANY_DIGIT)])
    goal = np.mean((images - averages[labels]) ** 2) * 2 / 3  # of what the label alone achieves
    if not (late := loss_at(0.95, labels)) < goal:
        return say(
            f"At time 0.95, x is nearly the clean image, so the loss should fall below {goal:.3f}. "
            f"It is {late:.3f}. Can all of x get through to the output, and can the output reach "
            "both -1 and 1?",
            f"时间为 0.95 时，x 几乎就是干净的图像，损失应当降到 {goal:.3f} 以下，"
            f"实际却是 {late:.3f}。x 能不能完整地传到输出？输出能不能取到 -1 和 1？",
        )
    right, wrong = loss_at(0, labels), loss_at(0, (labels + 1) % ANY_DIGIT)
    if not right < 0.8 * wrong:
        return say(
            f"At time 0, only the label can help. But the loss is {right:.3f} with the right "
            f"labels, and {wrong:.3f} with wrong ones. Does the label count at that time too?",
            f"时间为 0 时，只有标签帮得上忙。可是标签正确时损失是 {right:.3f}，"
            f"标签错误时也不过是 {wrong:.3f}。标签在这个时刻也起作用吗？",
        )
    return ""


DENOISER = Task(
    "Denoiser",
    also=_check_denoiser,
    edition=4,
    hints=[
        Text(
            "Which boxes of the picture have weights? Make those in __init__, and write beside "
            "each the shapes that go in and come out.",
            "图中哪些方框带有权重？把它们放在 __init__ 中创建，并在旁边写下输入和输出的形状。",
        ),
        Text(
            "You need affine(pixels, width), affine(8, width) for 8 waves, Embedding(11, width), a "
            "list of two bodies, and affine(width, pixels).",
            "需要的层有：affine(pixels, width)、处理 8 个波的 affine(8, width)、"
            "Embedding(11, width)、两个主体组成的列表，以及 affine(width, pixels)。",
        ),
        Text(
            "The condition is the time's vector plus the label's. Each block then does "
            "h = h + body(h + condition).",
            "条件等于时间的向量加上标签的向量。然后每个残差块做的是 h = h + body(h + condition)。",
        ),
    ],
)
