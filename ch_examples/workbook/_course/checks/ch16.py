"""The project's milestones. Each takes the notebook's names, raises Mistake or returns a remark."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks import ch16_probes as probes
from ch_examples.workbook._course.checks._shared import Array
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake
from common.functions import softmax

_LEAST_SEEDS, _WORST = 3, 10
_MANY_IMAGES = 200  # with fewer, a perfect score or three equal ones may be luck
_tested: dict[int, set[bytes]] = {}  # for each test set, the scores of each model that has met it


def _require(is_right: object, en: str, zh: str) -> None:
    if not is_right:
        raise Mistake(Text(en, zh))


def _answers(network: Any, images: Array) -> Array:
    return np.argmax(network.predict(images), axis=1)


def _require_apart(**parts: Array) -> None:
    for a, b in itertools.combinations(parts, 2):
        count = len(set(probes.keys(parts[a])) & set(probes.keys(parts[b])))
        _require(
            not count,
            f"{count} images are in both {a} and {b}. That is a leak.",
            f"有 {count} 幅图像同时出现在 {a} 和 {b} 中，这是数据泄漏。",
        )


def _require_unseen(
    network: Any, name: str, part: probes.Part, others: probes.Part | None = None
) -> None:
    """`others` are images of the same kind that the network should not have seen either."""
    _require(
        not probes.knows_by_heart(network, part, others),
        f"It knows the images of {name} clearly better than others of the same kind, so it has "
        "trained on them. That is a leak. Train a new network, on x_train alone.",
        f"它对 {name} 中的图像明显比对同类的其他图像更熟悉，可见它用这些图像训练过。"
        "这是数据泄漏。请只用 x_train 重新训练一个网络。",
    )


def _split(
    x: Array,
    t: Array,
    x_train: Array,
    t_train: Array,
    x_val: Array,
    t_val: Array,
    x_test: Array,
    t_test: Array,
) -> str:
    parts = {"train": (x_train, t_train), "val": (x_val, t_val), "test": (x_test, t_test)}
    pairs = set(zip(probes.keys(x), t.tolist()))
    for part, (images, labels) in parts.items():
        _require(
            np.shape(labels) == (len(images),),
            f"t_{part} should have the shape {(len(images),)}, with a label for each image.",
            f"t_{part} 的形状应为 {(len(images),)}，每幅图像一个标签。",
        )
        _require(
            set(probes.keys(images)) <= set(probes.keys(x)),
            f"x_{part} has images that are not in x. Split them as they are.",
            f"x_{part} 中有些图像不在 x 里。请按原样划分。",
        )
        _require(
            set(zip(probes.keys(images), labels)) <= pairs,
            f"The labels in t_{part} are not those of x_{part}. Use one order for both.",
            f"t_{part} 中的标签与 x_{part} 对不上。两者要用同一个顺序。",
        )
        _require(
            set(labels) == set(t),
            f"Some digits are missing from t_{part}. Is the data sorted?",
            f"t_{part} 中缺少某些数字。数据是不是排过序的？",
        )
        count = len(set(probes.keys(images)))
        _require(
            count >= len(x) // 10,
            f"x_{part} has {count} different images, which is under a tenth of the data.",
            f"x_{part} 只有 {count} 幅不同的图像，不足全部数据的十分之一。",
        )
    _require_apart(x_train=x_train, x_val=x_val, x_test=x_test)
    return say(
        f"{len(x_train)} to train on, {len(x_val)} to choose by, and {len(x_test)} for the end.",
        f"{len(x_train)} 幅用于训练，{len(x_val)} 幅用于选择，{len(x_test)} 幅留到最后。",
    )


def _baseline(baseline: Callable[[Array], Any], x_val: Array, t_val: Array) -> str:
    answers = baseline(x_val.copy())
    _require(
        np.shape(answers) == t_val.shape,
        f"Expected a label for each image, {t_val.shape}, but got shape {np.shape(answers)}.",
        f"应为每幅图像返回一个标签，形状为 {t_val.shape}，而你的是 {np.shape(answers)}。",
    )
    accuracy, commonest = np.mean(answers == t_val), np.bincount(t_val).max() / len(t_val)
    _require(
        accuracy > 1.5 * commonest,
        f"It gets {accuracy:.1%}, and one answer for all images would get {commonest:.1%}.",
        f"它的准确率是 {accuracy:.1%}，而对所有图像都给同一个回答也有 {commonest:.1%}。",
    )
    _require(
        accuracy < 1 or len(t_val) < _MANY_IMAGES,
        "It makes no mistake at all. Has it seen the validation set?",
        "它一个错都没有。是不是见过验证集？",
    )
    return say(f"The figure to beat: {accuracy:.1%}", f"要超过的成绩：{accuracy:.1%}")


def _network(
    network: Any,
    baseline: Callable[[Array], Any],
    x_train: Array,
    t_train: Array,
    x_val: Array,
    t_val: Array,
) -> str:
    _require_apart(x_train=x_train, x_val=x_val)
    _require_unseen(network, "x_val", (x_val, t_val))
    ours, theirs = np.mean(_answers(network, x_val) == t_val), np.mean(baseline(x_val) == t_val)
    _require(
        ours > theirs or ours == 1,
        f"It gets {ours:.1%}, which does not beat the baseline's {theirs:.1%} yet.",
        f"它的准确率是 {ours:.1%}，还没有超过基线的 {theirs:.1%}。",
    )
    known = np.mean(_answers(network, x_train) == t_train)
    remark = say(f"Validation accuracy: {ours:.1%}", f"验证集准确率：{ours:.1%}")
    if known - ours < (1 - ours) / 4:  # on the images that it has seen, it errs far less
        remark += say(
            "\nThat is about what it gets on the training set. After a short run that is usual. "
            "Otherwise suspect a leak: has it learned from x_train alone?",
            "\n这与它在训练集上的成绩差不多。训练时间短时这很正常；"
            "否则要怀疑数据泄漏：它真的只用了 x_train 吗？",
        )
    return remark


def _mistakes(worst: Any, network: Any, x_val: Array, t_val: Array) -> str:
    scores, first = network.predict(x_val), np.asarray(worst)[:_WORST]
    chances = softmax(scores)
    wrong = np.flatnonzero(chances.argmax(axis=1) != t_val)
    _require(
        first.ndim == 1 and first.dtype != bool and np.isin(first, wrong).all(),
        "`worst` should hold only indices into x_val, of images that `network` gets wrong. If "
        "you have trained it again since, make `worst` again too.",
        "`worst` 中只能是 x_val 里被 `network` 认错的图像的下标。如果后来重新训练过，"
        "请重新生成 `worst`。",
    )
    count, sureness = min(len(wrong), _WORST), chances.max(axis=1)
    _require(
        len(set(first)) == count,
        f"`worst` should begin with the {count} surest mistakes, but has {len(set(first))} there.",
        f"`worst` 应以最有把握的 {count} 个错误开头，而你的开头只有 {len(set(first))} 个。",
    )
    first = first.astype(int)
    if not np.allclose(sureness[first], np.sort(sureness[wrong])[::-1][:count], atol=1e-5):
        yours = np.round(sureness[first].astype(float), 4).tolist()
        raise Mistake(
            say(
                f"`worst` should have the surest first. Its answers' probabilities begin\n{yours}",
                f"`worst` 应把最有把握的排在最前，而你的这些回答的概率依次是\n{yours}",
            ),
            _hint_on_order(first, wrong, scores, t_val),
        )
    return say(
        f"It gets {len(wrong)} of {len(t_val)} wrong.", f"{len(t_val)} 幅中认错了 {len(wrong)} 幅。"
    )


def _hint_on_order(first: Array, wrong: Array, scores: Array, t_val: Array) -> str:
    chances = softmax(scores)
    sureness, of_the_label = chances.max(axis=1), chances[np.arange(len(t_val)), t_val]
    rising = Text(
        "np.argsort puts the smallest first. Turn the order round, with [::-1].",
        "np.argsort 把最小的排在最前。请用 [::-1] 把顺序倒过来。",
    )
    unsorted = Text(
        "These are still in the order of x_val. Sort them, with np.argsort.",
        "它们还是按 x_val 中的先后排列的。请用 np.argsort 排序。",
    )
    by_scores = Text(
        "Go by the probabilities, which softmax gives, and not by the scores.",
        "要按 softmax 给出的概率排序，而不是按得分。",
    )
    by_labels = Text(
        "Go by the probability of the network's answer, and not by that of the true label.",
        "要按网络所给答案的概率排序，而不是按真实标签的概率。",
    )
    orders = [
        (wrong[np.argsort(sureness[wrong])], rising),
        (wrong[np.argsort(sureness[wrong])][-_WORST:], rising),
        (wrong, unsorted),
        (wrong[np.argsort(-scores[wrong].max(axis=1))], by_scores),
        (wrong[np.argsort(of_the_label[wrong])], by_labels),
    ]
    hints = (
        str(h) for order, h in orders if np.allclose(sureness[order[:_WORST]], sureness[first])
    )
    return next(hints, "")


def _augmentation(
    augment: Callable[[Array], Array], network: Any, x_train: Array, t_train: Array
) -> str:
    images, labels = x_train[:500].copy(), t_train[:500]
    batches = [np.array(augment(images)) for _ in range(8)]  # it may move a whole batch alike
    _require(
        np.array_equal(images, x_train[:500]),
        "It changes the batch that it is given. Return a copy.",
        "它修改了传入的批量。请返回副本。",
    )
    _require(
        all(batch.shape == images.shape for batch in batches),
        f"Expected the shape {images.shape} again, but got {batches[0].shape}.",
        f"形状应仍为 {images.shape}，而你的是 {batches[0].shape}。",
    )
    _require(
        len({batch.tobytes() for batch in batches}) > 1,
        "Each call gives the same images. Draw new random changes each time.",
        "每次调用得到的图像都一样。每次都要重新随机改动。",
    )
    low, high = min(map(np.min, batches)), max(map(np.max, batches))
    _require(
        0.3 < high < 4,
        f"Its pixels run from {low:.3g} to {high:.3g}. Keep them on the scale of x, from 0 to 1.",
        f"它的像素在 {low:.3g} 到 {high:.3g} 之间。请保持 x 的尺度，即 0 到 1。",
    )
    _require(
        not probes.moves_far(augment, images),
        "It moves some digits by over a quarter of the picture. A part of them is then lost, or "
        "with np.roll comes back at the other side. Move them by a few pixels.",
        "它把一些数字移动了画面的四分之一以上。这样数字会缺一块，用 np.roll 时则会从另一侧绕回来。"
        "移动几个像素就够了。",
    )
    _require(
        not probes.turns_over(augment, images),
        "It mirrors some images, or turns them far round. They no longer show their labels.",
        "它把一些图像镜像或大幅旋转了，这些图像已经不是原来的数字。",
    )
    before = np.mean(_answers(network, images) == labels)
    after = np.mean([_answers(network, batch) == labels for batch in batches])
    reading = Text(
        f"Your network reads {before:.0%} of the images, and {after:.0%} of the changed ones.",
        f"你的网络能认对 {before:.0%} 的原图，以及 {after:.0%} 改动后的图像。",
    )
    _require(
        after > before / 2,
        f"{reading.en} Look at them: are they still the same digits?",
        f"{reading.zh}请看看它们：还是原来的数字吗？",
    )
    return str(reading)


def _margin(accuracy: float, count: int) -> float:
    """Twice the typical error of an accuracy on so many images."""
    share = (accuracy * count + 2) / (count + 4)  # Agresti and Coull: never 0 or 1
    return float(2 * np.sqrt(share * (1 - share) / (count + 4)))


def _seeds(results: Mapping[str, Any], network: Any, x_val: Array, t_val: Array) -> str:
    _require(
        isinstance(results, Mapping) and len(results) > 1,
        "`results` should be a dict, with at least two kinds of run to compare.",
        "`results` 应当是字典，其中至少有两种训练方式可供比较。",
    )
    lines = []
    for kind, runs in results.items():
        _require(
            np.ndim(runs) == 1 and len(runs) >= _LEAST_SEEDS and 0 <= min(runs) <= max(runs) <= 1,
            f"{kind!r} needs a list of at least {_LEAST_SEEDS} accuracies, each from 0 to 1.",
            f"{kind!r} 需要至少 {_LEAST_SEEDS} 个准确率组成的列表，每个都在 0 到 1 之间。",
        )
        lines.append(f"{kind}: {np.mean(runs):.1%} ± {np.std(runs, ddof=1):.1%}")
    varies = [min(runs) < max(runs) or min(runs) == 1 for runs in results.values()]
    _require(
        all(varies) or (any(varies) and len(t_val) < _MANY_IMAGES),
        "Every seed gave the same result. Does the seed reach the weights and the batches?",
        "每个种子的结果都一样。种子真的作用到权重和批量上了吗？",
    )
    for a, b in itertools.combinations(results, 2):
        _require(
            list(results[a]) != list(results[b]) or len(t_val) < _MANY_IMAGES,
            f"{a!r} and {b!r} have the very same results. Does your change reach the training?",
            f"{a!r} 与 {b!r} 的结果完全相同。你的改动真的作用到训练上了吗？",
        )
    best, second = sorted(results, key=lambda kind: -np.mean(results[kind]))[:2]
    accuracy = float(np.mean(_answers(network, x_val) == t_val))
    lowest, highest = min(map(min, results.values())), max(map(max, results.values()))
    margin = 2 * _margin(accuracy, len(t_val))
    _require(
        lowest - margin < accuracy < highest + margin,
        f"`network` gets {accuracy:.1%} on x_val, which is far from all of `results`. Measure each "
        "run on x_val, and let `network` be a model of the best kind.",
        f"`network` 在 x_val 上的准确率是 {accuracy:.1%}，与 `results` 中的各个结果都相差很远。"
        "每次训练都应在 x_val 上评估，并让 `network` 成为最好的那一种模型。",
    )
    if min(results[best]) > max(results[second]):
        verdict = Text(
            f"Each run of {best!r} beats each of {second!r}.",
            f"{best!r} 的每一次都胜过 {second!r} 的每一次。",
        )
    else:
        verdict = Text(
            f"The runs of {best!r} and {second!r} overlap, so claim no winner yet.",
            f"{best!r} 与 {second!r} 的结果有重叠，还不能断定谁更好。",
        )
    legend = say("The mean ± the standard deviation of the seeds:", "各种子的平均值 ± 标准差：")
    return "\n".join([legend, *lines, str(verdict)])


def _test(
    reloaded: Any,
    network: Any,
    x_train: Array,
    x_val: Array,
    t_val: Array,
    x_test: Array,
    t_test: Array,
) -> str:
    _require(
        reloaded is not None,
        "`reloaded` is None. load_params fills a network in, and returns nothing: build the "
        "network on one line, and load it on the next.",
        "`reloaded` 是 None。load_params 只往网络里填入权重，没有返回值："
        "请先建网络，下一行再加载。",
    )
    pairs = zip(reloaded.params.values(), network.params.values())
    _require(
        not any(np.shares_memory(*pair) for pair in pairs),
        "`reloaded` has the very layers of `network`. Build new ones, and load the file.",
        "`reloaded` 用的就是 `network` 的那些层。请新建各层，再加载文件。",
    )
    _require(
        np.allclose(reloaded.predict(x_val), network.predict(x_val), atol=1e-3),
        "`reloaded` answers otherwise than `network`. Save the latest weights, and load them.",
        "`reloaded` 的回答与 `network` 不同。请保存最新的权重，再加载它们。",
    )
    _require_apart(x_train=x_train, x_val=x_val, x_test=x_test)
    _require(
        np.mean(_answers(network, x_val) == t_val) > 1.5 * np.bincount(t_val).max() / len(t_val),
        "`network` does hardly better than guessing on x_val. Is it the one that you trained?",
        "`network` 在 x_val 上和瞎猜差不多。它是你训练过的那一个吗？",
    )
    _require_unseen(reloaded, "x_test", (x_test, t_test), (x_val, t_val))
    accuracy = float(np.mean(_answers(reloaded, x_test) == t_test))
    margin = _margin(accuracy, len(t_test))
    remark = say(
        f"Test accuracy: {accuracy:.1%}, give or take {margin:.1%}. That is twice the typical "
        f"error for {len(t_test)} images.",
        f"测试集准确率：{accuracy:.1%}，误差约为 {margin:.1%}，"
        f"即 {len(t_test)} 幅图像的典型波动的两倍。",
    )
    models = _tested.setdefault(hash(x_test.tobytes()), set())
    models.add(reloaded.predict(x_test[:10]).tobytes())
    if len(models) > 1:
        remark += say(
            f"\nYou have now tested {len(models)} models on this set. Report them all: the best of "
            "them is partly luck.",
            f"\n你已经在这个测试集上评估了 {len(models)} 个模型。"
            "请全部报告：最好的那个有运气成分。",
        )
    return remark


MILESTONES: dict[str, Callable[..., str]] = {
    "split": _split,
    "baseline": _baseline,
    "network": _network,
    "mistakes": _mistakes,
    "augmentation": _augmentation,
    "seeds": _seeds,
    "test": _test,
}
