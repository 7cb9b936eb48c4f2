"""Verdicts that are part of no mark: on chapter 12's broken runs, and the project's milestones."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any

from ch_examples.workbook._course.checks.ch12_cases import health_of
from ch_examples.workbook._course.checks.ch16 import MILESTONES
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Status, Task, Verdict, judge

# Each case has a hint of its own, folded in the text above it.
HINTS = {
    "split": [
        Text(
            "split_validation cuts one part off. How often must you call it to get three?",
            "split_validation 每次切出一份。要得到三份，需要调用几次？",
        ),
        Text(
            "Cut the test set off x and t. Then cut the validation set off what is left.",
            "先从 x 和 t 中切出测试集，再从剩下的部分中切出验证集。",
        ),
    ],
    "baseline": [
        Text(
            "Make each image a row, and find its distance to each of the ten average images.",
            "把每幅图像展成一行，再求它与十幅平均图像各自的距离。",
        ),
        Text(
            "Take the averages from x_train alone. argmin(axis=1) of the distances is the label.",
            "平均图像只能由 x_train 求出。对距离取 argmin(axis=1) 就得到标签。",
        ),
    ],
    "network": [
        Text(
            "A convolution finds a stroke anywhere. Start from the network of chapter 7.",
            "笔画无论在哪里，卷积都能找到。可以从第 7 章的网络入手。",
        ),
        Text(
            "Try convolution, Pooling and Relu twice, and then two affine layers, with Adam.",
            "试试把 convolution、Pooling、Relu 用两遍，再接两个 affine 层，用 Adam 训练。",
        ),
        Text(
            "In each epoch, call train_step for each batch of Batches(x_train, t_train, 50).",
            "每一轮中，对 Batches(x_train, t_train, 50) 的每个批量调用 train_step。",
        ),
    ],
    "mistakes": [
        Text(
            "softmax(network.predict(x_val)) gives the probabilities. Which rows are wrong?",
            "softmax(network.predict(x_val)) 给出各个概率。哪些行答错了？",
        ),
        Text(
            "np.flatnonzero gives their indices. Put those in the order that np.argsort gives for "
            "minus each row's highest probability.",
            "np.flatnonzero 给出这些行的下标。把各行的最高概率变号，用 np.argsort 求出顺序，"
            "再按这个顺序排列下标。",
        ),
    ],
    "augmentation": [
        Text(
            "RandomAffine(10, 0.1) is itself a function of a batch. Call it on the images.",
            "RandomAffine(10, 0.1) 本身就是作用于批量的函数，对图像调用它即可。",
        ),
        Text(
            "With np.roll, shift the last two axes, each by a random number from -2 to 2.",
            "若用 np.roll，请平移最后两个轴，各移动 -2 到 2 之间的随机整数个像素。",
        ),
    ],
    "seeds": [
        Text(
            "Give your training function a `transform` argument, and pass it on to Batches.",
            "给你的训练函数加一个 `transform` 参数，并把它传给 Batches。",
        ),
        Text(
            "For each kind and seed, train a new network, and keep its accuracy(x_val, t_val).",
            "对每种方式、每个种子各训练一个新网络，记下它的 accuracy(x_val, t_val)。",
        ),
    ],
    "test": [
        Text(
            "Save, build the same layers anew as `reloaded`, and then call its load_params.",
            "先保存，再重新搭建同样的层，命名为 `reloaded`，最后调用它的 load_params。",
        ),
    ],
}


def verdict_on_case(run: Callable[[], Any]) -> Verdict:
    return _verdict_of(lambda: health_of(run))


def verdict_on_milestone(name: str, names: Mapping[str, Any]) -> Verdict:
    if name not in MILESTONES:
        known = ", ".join(MILESTONES)
        raise ValueError(say(f"The milestones are {known}.", f"里程碑只有这些：{known}。"))
    needed = inspect.signature(MILESTONES[name]).parameters
    if missing := ", ".join(own for own in needed if own not in names):
        text = say(f"It needs these names: {missing}.", f"还需要定义这些名字：{missing}。")
        return Verdict(Status.UNWRITTEN, text)
    return _verdict_of(
        lambda: Verdict(Status.PASSED, MILESTONES[name](*(names[own] for own in needed)))
    )


def _verdict_of(check: Callable[[], Verdict]) -> Verdict:
    """The check's own, unless it raises an error, which the judge explains."""
    verdicts: list[Verdict] = []
    on_an_error = judge(Task("", also=lambda *_: verdicts.append(check())), None)
    return verdicts[0] if verdicts else on_an_error
