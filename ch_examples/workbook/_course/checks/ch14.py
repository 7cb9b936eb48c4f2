"""Chapter 14's formulas: the mix, the loss, the sampler and guidance."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks import _denoiser_training
from ch_examples.workbook._course.checks._denoiser import ANY_DIGIT, DENOISER
from ch_examples.workbook._course.checks._shared import Array, formula_task, like, numbers
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.autograd import grad


def _denoiser(x: Array, time: Array, digits: Array) -> Array:
    """Stands in for a network. Its guess depends on each of its inputs."""
    if np.shape(time) != (len(x),) or np.shape(digits) != (len(x),):
        shapes = f"{np.shape(time)}, {np.shape(digits)}"
        raise Mistake(
            say(
                f"The denoiser needs a time and a digit for each image, both of shape "
                f"{(len(x),)}. It got the shapes {shapes}.",
                f"去噪器要求每幅图像各有一个时间和一个数字，形状都是 {(len(x),)}，"
                f"而它得到的形状是 {shapes}。",
            )
        )
    if np.asarray(digits).dtype.kind not in "iu":
        raise Mistake(
            say(
                "The denoiser looks each digit up in a table, so the digits must be integers.",
                "去噪器要按数字查表，所以 digits 必须是整数。",
            )
        )
    return x / 4 + (np.asarray(time) / 2 - np.asarray(digits) / 20)[:, None]


def _with_the_denoiser(answer: Any, **inputs: Any) -> Any:
    return answer(_denoiser, *inputs.values())


def _images(rng: Rng, size: int) -> Array:
    return (numbers(rng, *[(1, 2), (2, 2), (2, 3), (3, 4)][size - 1]) / 3).round(1)


def _times(rng: Rng, count: int) -> Array:
    return rng.choice([0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9], count, replace=False)


def _mixture(rng: Rng, size: int) -> dict[str, Any]:
    clean = _images(rng, size)
    return {"clean": clean, "noise": numbers(rng, *clean.shape), "time": _times(rng, len(clean))}


def _labelled_mixture(rng: Rng, size: int) -> dict[str, Any]:
    inputs = _mixture(rng, size)
    return {**inputs, "digits": rng.integers(10, size=len(inputs["time"]))}


def _mixed(clean: Array, noise: Array, time: Array) -> Array:
    return noise + np.diag(time) @ (clean - noise)


def _guess(clean: Array, noise: Array, time: Array, digits: Array) -> Array:
    return _denoiser(_mixed(clean, noise, time), time, digits)


def _loss(clean: Array, noise: Array, time: Array, digits: Array) -> float:
    return np.square(_guess(clean, noise, time, digits) - clean).mean()


def _check_the_gradient(answer: Any, rng: Rng) -> None:
    """As in training, where the guess is a tensor."""
    inputs = _labelled_mixture(rng, 3)
    remedy = say(
        "Call neither float, np.array nor .data on it, or the gradient is lost.",
        "不要对它使用 float、np.array 或 .data，否则梯度就丢了。",
    )
    guess = _guess(**inputs)
    try:
        slope = grad(lambda guess: answer(lambda *_: guess, *inputs.values()))(guess)
    except (TypeError, ValueError, AttributeError) as error:
        fault = say("It fails when the guess is a Tensor", "当猜测是 Tensor 时出错")
        raise Mistake(f"{fault}: {error}", remedy) from None
    if not close(slope, 2 * (guess - inputs["clean"]) / guess.size):
        fault = say("The loss is right, but its gradient is not.", "损失正确，梯度却不对。")
        raise Mistake(fault, remedy)


def _waves(time: Array, count: int) -> Array:
    return np.array([[np.cos(k * np.pi * s) for k in range(count)] for s in time])


def _step(rng: Rng, size: int) -> dict[str, Any]:
    now, later = np.sort(rng.choice(11, 2, replace=False) / 10).tolist()
    guessed = _images(rng, size)
    return {"x": numbers(rng, *guessed.shape), "guessed": guessed, "now": now, "later": later}


def _moves(share: Callable[[Any], float]) -> Callable[[Any], bool]:
    return lambda a: close(a.got, a.x + share(a) * (a.guessed - a.x))


def _start(rng: Rng, size: int) -> dict[str, Any]:
    noise = numbers(rng, *_images(rng, size).shape)
    return {"noise": noise, "digits": rng.integers(10, size=len(noise)), "steps": size}


def _drawn(noise: Array, digits: Array, steps: int, lead: int = 0, is_stale: bool = False) -> Array:
    x = noise
    for step in range(steps):
        time = np.full(len(x), (step + lead) / steps)
        x = x + (_denoiser(noise if is_stale else x, time, digits) - x) / (steps - step)
    return x


def _check_longer_walks(answer: Any, rng: Rng) -> None:
    """Rounding shows only at some numbers of steps: ten times 0.1 is a little less than 1."""

    def denoiser(x: Array, time: Array, digits: Array) -> Array:
        guess = _denoiser(x, time, digits)
        times.append(time[0])
        return guess

    noise, digits = rng.normal(size=(10, 196)), np.arange(10)
    for steps in [*range(5, 21), 50, 100]:
        times: list[float] = []
        drawn = answer(denoiser, noise.copy(), digits, steps)
        if max(times, default=0) > 1 - 1e-9:
            raise Mistake(
                say(
                    f"With steps={steps}, it took one step too many, from the time {max(times)}.",
                    f"steps={steps} 时，它多走了一步，起点是时间 {max(times)}。",
                ),
                say(
                    "A sum of small steps can end just short of 1, by rounding. The next step then "
                    "divides by almost 0. Count the steps with `for step in range(steps)`.",
                    "由于舍入，许多小步之和可能比 1 差一点点，再走一步就要除以一个几乎为 0 的数。"
                    "请用 `for step in range(steps)` 来数步数。",
                ),
            )
        if not close(drawn, _drawn(noise, digits, steps)):
            raise Mistake(
                say(
                    f"It is right for up to 4 steps, but not for {steps} steps on 10 images.",
                    f"步数不超过 4 时结果正确，但对 10 幅图像走 {steps} 步时不对。",
                )
            )


def _request(rng: Rng, size: int) -> dict[str, Any]:
    x = _images(rng, size)
    inputs = {"x": x, "time": _times(rng, len(x)), "digits": rng.integers(10, size=len(x))}
    return {**inputs, "strength": int(rng.integers(4 * size + 1)) / 2}


def _unclipped(x: Array, time: Array, digits: Array, strength: float) -> Array:
    without = _denoiser(x, time, np.full(len(x), ANY_DIGIT))
    return strength * _denoiser(x, time, digits) + (1 - strength) * without


TASKS = [
    Task(
        "add_noise",
        _mixture,
        _mixed,
        slips={
            Text(
                "The time runs the wrong way. At time 1 the image is clean.",
                "时间的方向反了。时间为 1 时应是干净的图像。",
            ): lambda a: close(a.got, _mixed(a.noise, a.clean, a.time))
        },
        error_slips={
            Text(
                "Each time belongs to a row. Make it a column, with time[:, None].",
                "每个时间对应一行。请用 time[:, None] 把它变成一列。",
            ): lambda a: (
                "broadcast" in str(a.error)
                or close(a.got, a.time * a.clean + (1 - a.time) * a.noise)
            )
        },
    ),
    Task(
        "denoising_loss",
        _labelled_mixture,
        _loss,
        _with_the_denoiser,
        {
            Text(
                "Take the mean over all the pixels of the batch, and not a sum.",
                "应对批量中的全部像素取平均，而不是求和。",
            ): lambda a: any(close(a.got / n, a.want) for n in (a.clean.size, a.clean.shape[1])),
            Text(
                "The denoiser saw the clean image. Give it the mix.",
                "去噪器看到的是干净的图像，应当给它混合后的图像。",
            ): lambda a: close(a.got, _loss(a.clean, a.clean, a.time, a.digits)),
            Text(
                "The denoiser guesses the clean image. Compare it with that, and not the noise.",
                "去噪器猜的是干净的图像，应当与它比较，而不是与噪声比较。",
            ): lambda a: close(
                a.got, np.square(_guess(a.clean, a.noise, a.time, a.digits) - a.noise).mean()
            ),
        },
        _check_the_gradient,
    ),
    replace(
        formula_task(
            "time_waves",
            lambda rng, size: {"time": _times(rng, size), "count": [2, 2, 4, 8][size - 1]},
            _waves,
            {
                Text("The first wave has k = 0, and not 1.", "第一个波的 k 是 0，而不是 1。"): like(
                    lambda time, count: _waves(time, count + 1)[:, 1:]
                ),
                Text("The factor π is missing.", "漏了因子 π。"): like(
                    lambda time, count: _waves(time / np.pi, count)
                ),
            },
        ),
        error_slips={
            Text(
                "Each time belongs to a row. Make it a column, with time[:, None].",
                "每个时间对应一行。请用 time[:, None] 把它变成一列。",
            ): like(
                lambda time, count: np.cos(np.pi * time * np.arange(count)),
                lambda time, count: np.cos(np.pi * np.arange(count) * time),
            )
        },
        edition=4,
    ),
    DENOISER,
    *_denoiser_training.TASKS,
    Task(
        "step_towards",
        _step,
        lambda x, guessed, now, later: ((1 - later) * x + (later - now) * guessed) / (1 - now),
        slips={
            Text(
                "That would never arrive. The distance must be covered in the time that is left.",
                "这样永远也到不了。这段距离必须在剩下的时间内走完。",
            ): _moves(lambda a: a.later - a.now),
            Text(
                "The step lasts from `now` to `later`, and does not begin at time 0.",
                "这一步是从 now 走到 later，而不是从时间 0 开始。",
            ): _moves(lambda a: a.later / (1 - a.now)),
        },
        hints=[
            Text(
                "In the example, where do 0.8 and 0.4 come from? Write each with the arguments.",
                "例子里的 0.8 和 0.4 是怎么来的？请分别用函数的参数把它们表示出来。",
            ),
            Text(
                "The speed is the distance that is left, divided by the time that is left.",
                "速度等于剩下的距离除以剩下的时间。",
            ),
            Text(
                "Add to x the speed times the step's duration, later - now.",
                "给 x 加上速度与这一步的时长 later - now 之积。",
            ),
        ],
    ),
    Task(
        "draw_images",
        _start,
        _drawn,
        _with_the_denoiser,
        {
            Text(
                "Tell the denoiser the time at the step's start, and not at its end.",
                "告诉去噪器的应是这一步开始的时间，而不是结束的时间。",
            ): lambda a: close(a.got, _drawn(a.noise, a.digits, a.steps, lead=1)),
            Text(
                "The denoiser sees the first noise each time. Give it the latest x.",
                "去噪器每次看到的都是最初的噪声，应当给它最新的 x。",
            ): lambda a: close(a.got, _drawn(a.noise, a.digits, a.steps, is_stale=True)),
        },
        _check_longer_walks,
    ),
    Task(
        "guided_guess",
        _request,
        lambda **inputs: _unclipped(**inputs).clip(-1, 1),
        _with_the_denoiser,
        {
            Text("Clip the result to lie from -1 to 1.", "请把结果截断到 -1 到 1 之间。"): (
                lambda a: close(a.got, _unclipped(a.x, a.time, a.digits, a.strength))
            ),
            Text(
                "Start from the guess for any digit. Strength 0 must ignore the label.",
                "应从“任意数字”的猜测出发：强度为 0 时必须完全不理会标签。",
            ): lambda a: close(
                a.got, _unclipped(a.x, a.time, a.digits, a.strength + 1).clip(-1, 1)
            ),
        },
        hints=[
            Text(
                "Call the denoiser twice. np.full_like(digits, 10) asks for any digit.",
                "要调用两次去噪器。np.full_like(digits, 10) 表示任意数字。",
            ),
            Text(
                "In the example, each unit of strength adds 0.3. What is that the difference of?",
                "例子里强度每增加 1，结果就增加 0.3。它是哪两个数之差？",
            ),
        ],
    ),
]
