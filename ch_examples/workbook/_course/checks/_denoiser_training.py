"""Chapter 14's batches and its loop. They draw at random, so a large sample is looked at."""

from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._denoiser import ANY_DIGIT
from ch_examples.workbook._course.checks._shared import Array, returned
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.autograd import AutoLayer, stop_gradient

Batch = tuple[Array, Array, Array, Array]  # clean, noise, time, digits
_IMAGE_COUNT = 1000
# Each limit on a share or a mean lies six standard deviations away in a sample of 4,000.
_STEPS, _BATCH_SIZE, _PIXELS = 20, 200, 196


def _data(pixels: int) -> tuple[Array, Array]:
    """An image's pixels tell its number. The labels are in order, and of MNIST's type."""
    numbers = np.arange(_IMAGE_COUNT)
    images = np.outer(2 * numbers / _IMAGE_COUNT - 1, np.ones(pixels))
    return images, (numbers * 10 // _IMAGE_COUNT).astype(np.uint8)


def _refuse_the_first(faults: dict[Text, Any]) -> None:
    for fault, is_there in faults.items():
        if is_there:
            raise Mistake(fault)


def _require_unchanged(images: Array, labels: Array) -> None:
    if not all(map(np.array_equal, (images, labels), _data(images.shape[1]))):
        raise Mistake(
            say(
                "It changed the images or the labels that it was given. The next batch needs them.",
                "它修改了传入的图像或标签，而下一个批量还要用它们。",
            )
        )


def _require_shapes(size: int, pixels: int, **arrays: Any) -> None:
    for name, array in arrays.items():
        want = (size,) if name in ("time", "digits") else (size, pixels)
        if not isinstance(array, np.ndarray) or array.shape != want:
            got = array.shape if isinstance(array, np.ndarray) else type(array).__name__
            raise Mistake(
                say(
                    f"For a batch of {size} images with {pixels} pixels, {name} should be an array "
                    f"of shape {want}, and not {got}.",
                    f"批量大小为 {size}、每幅图像 {pixels} 个像素时，"
                    f"{name} 应是形状为 {want} 的数组，而不是 {got}。",
                )
            )
    if arrays["digits"].dtype.kind not in "iu":
        raise Mistake(
            say(
                "The denoiser looks each digit up in a table, so the digits must be integers.",
                "去噪器要按数字查表，所以 digits 必须是整数。",
            )
        )


def _require_sound_batches(batches: list[Batch]) -> None:
    clean, noise, time, digits = map(np.array, zip(*batches))  # each (steps, N, ...)
    images, labels = _data(_PIXELS)
    rows = np.rint((clean[..., 0] + 1) * _IMAGE_COUNT / 2).astype(int).clip(0, _IMAGE_COUNT - 1)
    is_hidden = digits == ANY_DIGIT
    by_tenths = np.histogram(time, 10, (0, 1))[0] / time.size
    _refuse_the_first(
        {
            Text(
                "The clean images must be rows of `images`, as they are.",
                "干净的图像必须是 images 中原样的行。",
            ): not close(clean, images[rows]),
            Text(
                "The same images come again and again. Choose anew for each batch, from all of "
                "them, and set no seed.",
                "同样的图像反复出现。每个批量都要从全部图像中重新抽取，也不要设置随机种子。",
            ): len(np.unique(rows)) < 0.9 * _IMAGE_COUNT,
            Text(
                "An image has another image's label. Choose the rows once, and use them for both.",
                "有图像配上了别的图像的标签。行号只抽一次，图像和标签都用它来取。",
            ): np.any((digits != labels[rows]) & ~is_hidden),
            Text(
                "Decide for each image whether its label is hidden, and not for a whole batch.",
                "是否隐去标签，应当对每幅图像分别决定，而不是对整个批量一起决定。",
            ): is_hidden.all(axis=1).any(),
            Text(
                f"One label in ten should become 10, but {is_hidden.mean():.0%} did.",
                f"应有十分之一的标签换成 10，实际是 {is_hidden.mean():.0%}。",
            ): not 0.07 < is_hidden.mean() < 0.13,
            Text(
                "All the images of a batch have the same time. Draw one for each.",
                "同一个批量中的图像用的都是同一个时间。请为每幅图像各抽一个。",
            ): time.std(axis=1).min() < 1e-6,
            Text(
                "The times should lie evenly from 0 to 1, as those of np.random.rand do.",
                "时间应当均匀分布在 0 到 1 之间，就像 np.random.rand 给出的那样。",
            ): time.min() < 0 or time.max() > 1 or abs(by_tenths - 0.1).max() > 0.03,
            Text(
                f"The noise should have the mean 0 and the standard deviation 1, as that of "
                f"np.random.randn has. Yours has {noise.mean():.2f} and {noise.std():.2f}.",
                f"噪声的均值应为 0、标准差应为 1，就像 np.random.randn 给出的那样。"
                f"你的分别是 {noise.mean():.2f} 和 {noise.std():.2f}。",
            ): not (abs(noise.mean()) < 0.1 and abs(noise.std() - 1) < 0.07),
            Text(
                "The noise repeats itself. Draw it anew for each pixel, each image and each batch.",
                "噪声有重复。每个像素、每幅图像、每个批量的噪声都要重新抽取。",
            ): min(noise.std(axis=axis).mean() for axis in range(3)) < 0.5,
        }
    )


def _check_batches(answer: Any, rng: Rng) -> None:
    for size, pixels in [(3, 2), (_BATCH_SIZE, _PIXELS)]:
        images, labels = _data(pixels)
        batches = [returned(answer(images, labels, size)) for _ in range(_STEPS)]
        for batch in batches:
            if not isinstance(batch, (tuple, list)) or len(batch) != 4:
                raise Mistake(
                    say(
                        "Return four arrays: clean, noise, time, digits.",
                        "请返回四个数组：clean、noise、time、digits。",
                    )
                )
            _require_shapes(size, pixels, **dict(zip(("clean", "noise", "time", "digits"), batch)))
        _require_unchanged(images, labels)
    _require_sound_batches(batches)


class _Watched(AutoLayer):
    """A denoiser whose guess is its own weight, so that its gradient shows what was under x."""

    param_names = ("W",)

    def __init__(self, size: int, pixels: int) -> None:
        self.W, self.latest = np.zeros((size, pixels)), None

    def formula(self, x: Any, time: Any, digits: Any) -> Any:
        self.latest = x, time, digits = stop_gradient((x, time, digits))
        _require_shapes(*self.W.shape, x=x, time=time, digits=digits)
        return 1 * self.W


class _Recorder:
    """An optimizer that keeps each step's rate, batch and loss."""

    def __init__(self, denoiser: _Watched) -> None:
        self.denoiser, self.lr = denoiser, np.nan
        self.rates: list[float] = []
        self.batches: list[Batch] = []
        self.losses: list[float] = []

    def update(self, params: Any, grads: Any) -> None:
        W, latest = self.denoiser.W, self.denoiser.latest
        if latest is None:
            raise Mistake(
                say(
                    "An update came with no new gradient. Find the gradient anew in each step.",
                    "有一次更新没有用到新的梯度。每一步都要重新求梯度。",
                )
            )
        if not all(hasattr(values, "keys") for values in (params, grads)) or params["W1"] is not W:
            raise Mistake(
                say(
                    "The update is optimizer.update(denoiser.params, grads), where grads is the "
                    "second of the two things that value_and_grad's function returns.",
                    "更新应写成 optimizer.update(denoiser.params, grads)，其中 grads 是 "
                    "value_and_grad 所得函数的第二个返回值。",
                )
            )
        (x, time, digits), self.denoiser.latest = latest, None
        clean = W - grads["W1"] * W.size / 2
        noise = (x - time[:, None] * clean) / np.maximum(1 - time[:, None], 1e-9)
        self.rates.append(self.lr)
        self.batches.append((clean, noise, time, digits))
        self.losses.append(np.mean((W - clean) ** 2))
        W += (clean - W) / 4


def _schedule(done: float) -> float:
    return 0.1 * (1 - done) ** 2


def _run_loop(answer: Any, steps: int, size: int, pixels: int) -> tuple[Any, list[float]]:
    """Returns the losses that the answer gave, and the right ones."""
    denoiser, (images, labels) = _Watched(size, pixels), _data(pixels)
    optimizer = _Recorder(denoiser)
    losses = returned(answer(denoiser, optimizer, _schedule, images, labels, steps, size))
    _require_unchanged(images, labels)
    rates = [[_schedule((step + lead) / steps) for step in range(steps)] for lead in (0, 1)]
    rates.append([_schedule(done) for done in np.linspace(0, 1, steps)])
    _refuse_the_first(
        {
            Text(
                f"With steps={steps}, optimizer.update should be called {steps} times, but the "
                f"count was {len(optimizer.rates)}.",
                f"steps={steps} 时，应调用 {steps} 次 optimizer.update，实际是 "
                f"{len(optimizer.rates)} 次。",
            ): len(optimizer.rates) != steps,
            Text(
                "Before each update, set optimizer.lr to what the schedule gives for the share of "
                "the run that is done, from 0 to 1.",
                "每次更新前，把已完成的比例（0 到 1）交给 schedule，并把结果赋给 optimizer.lr。",
            ): not any(close(optimizer.rates, right) for right in rates),
        }
    )
    if size == _BATCH_SIZE:
        _require_sound_batches(optimizer.batches)
    return losses, optimizer.losses


def _check_loop(answer: Any, rng: Rng) -> None:
    runs = [_run_loop(answer, 3, 4, 2), _run_loop(answer, _STEPS, _BATCH_SIZE, _PIXELS)]
    if not all(close(got, want) for got, want in runs):
        raise Mistake(
            say(
                "Return a list with the loss of every step, from before its update.",
                "请返回一个列表，依次是每一步在更新之前的损失。",
            )
        )


TASKS = [
    Task("training_batch", also=_check_batches, edition=4),
    Task(
        "train_denoiser",
        also=_check_loop,
        edition=4,
        hints=[
            Text(
                "What changes from step to step? All of that belongs inside the loop.",
                "哪些东西每一步都在变？它们都应当放在循环里面。",
            ),
            Text(
                "value_and_grad(denoising_loss) is a function. It takes the same arguments as "
                "denoising_loss, and returns the loss and the gradients.",
                "value_and_grad(denoising_loss) 是一个函数，参数与 denoising_loss 相同，"
                "返回损失和梯度。",
            ),
            Text(
                "In each step: draw a batch, find the loss and the gradients, set optimizer.lr = "
                "schedule(step / steps), update, and keep the loss.",
                "每一步依次是：抽一个批量，求损失和梯度，令 optimizer.lr = schedule(step / steps)，"
                "更新，记下损失。",
            ),
        ],
    ),
]
