from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._course.checks import _gpt
from ch_examples.workbook._course.checks._shared import Array, like, numbers, returned
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close, show
from common.autograd import Tensor
from common.functions import softmax, softmax_loss

_DRAWS = 1000  # a share then has a standard deviation of at most 0.016
_NO_SEED = Text(
    "Each call must draw anew. Set no seed inside the function.",
    "每次调用都要重新抽取，不要在函数内部设置随机种子。",
)
_LATEST_START = Text(
    "A window must end within the text. The latest start is len(tokens) - length.",
    "窗口不能超出文本的末尾，最晚的起点是 len(tokens) - length。",
)


def _text(rng: Rng, size: int) -> dict[str, Any]:
    vocabulary = rng.permutation(list("abc12+="))[: size + 2]
    return {"text": "".join(rng.choice(vocabulary, size + 1)), "vocabulary": "".join(vocabulary)}


def _require_integers(tokens: Any) -> None:
    if not (isinstance(tokens, np.ndarray) and tokens.dtype.kind in "iu"):
        raise Mistake(
            say(
                "The values are right. But tokens pick rows, so return a NumPy array of integers.",
                "数值正确。但词元要用来选取行，所以请返回整数类型的 NumPy 数组。",
            )
        )


def _check_any_script(answer: Any, rng: Rng) -> None:
    vocabulary = " \nAa" + "".join(map(chr, range(0x4E00, 0x4E00 + 1500)))
    tokens = answer(vocabulary[::-1], vocabulary)
    if not close(tokens, np.arange(len(vocabulary))[::-1]):
        raise Mistake(
            say(
                "It fails on a vocabulary of 1,504 characters, with a space, a newline, A and a.",
                "词表有 1,504 个字符，其中包括空格、换行、A 和 a 时，结果不对。",
            ),
            say(
                "Every character counts as it is, and a token may be above 255.",
                "每个字符都要原样计入，而且词元可能大于 255。",
            ),
        )
    _require_integers(tokens)


def _tokens_to_count(rng: Rng, size: int) -> dict[str, Any]:
    tokens = rng.integers(size + 1, size=4 * size)
    return {"tokens": tokens, "V": size + 1 + size // 3, "extra": float(rng.choice([0.1, 0.5, 1]))}


def _pairs(tokens: Array, V: int) -> Array:
    return np.eye(V)[tokens[:-1]].T @ np.eye(V)[tokens[1:]]


def _shares(counts: Array, axis: Any = 1, keepdims: bool = True) -> Array:
    return counts / counts.sum(axis, keepdims=keepdims)


def _check_windows(answer: Any, rng: Rng) -> None:
    for total, count, length in [(8, 2, 3), (60, 32, 33), (70, 1, 33)]:
        _starts_drawn(answer, 100_000, count, length)  # so long that no window is near its end
        call = say(
            f"From {total} tokens, we asked for {count} windows of length {length}. ",
            f"我们要求从 {total} 个词元中取出 {count} 个长度为 {length} 的窗口。",
        )
        try:
            draws = [_starts_drawn(answer, total, count, length) for _ in range(800 // count)]
        except (IndexError, ValueError, Mistake) as error:
            raise Mistake(f"{call}\n{error}", _LATEST_START) from None
        _require_random_starts(draws, total - length + 1, call)


def _starts_drawn(answer: Any, total: int, count: int, length: int) -> list[int]:
    """Token n is 3n + 1, so a window shows where it came from."""
    windows = returned(answer(3 * np.arange(total) + 1, count, length))
    if np.shape(windows) != (count, length):
        raise Mistake(
            say(
                f"The shape should be {(count, length)}, but it is {np.shape(windows)}.",
                f"形状应为 {(count, length)}，而你的是 {np.shape(windows)}。",
            )
        )
    starts = np.asarray(windows)[:, :1] // 3
    if not np.array_equal(windows, 3 * (starts + np.arange(length)) + 1):
        raise Mistake(
            say("A window is no stretch of the text.", "有的窗口不是原文中的一段。"),
            say(
                "A window holds the tokens themselves, in their order, from one start on.",
                "窗口里应当是从某个起点开始、按原顺序排列的词元本身。",
            ),
        )
    _require_integers(windows)
    return list(starts.ravel())


def _require_random_starts(draws: list[list[int]], possible: int, call: str) -> None:
    if all(starts == draws[0] for starts in draws):
        raise Mistake(call + say("Every call gave the same.", "每次调用的结果都相同。"), _NO_SEED)
    is_one_start = len(draws[0]) > 1 and all(len(set(starts)) == 1 for starts in draws)
    if is_one_start or len(np.unique(draws)) < possible - 2:
        raise Mistake(
            call + say("Their starts hardly vary.", "它们的起点变化太少。"),
            say(
                "Draw a start for each window, from all the places where one fits.",
                "每个窗口都要单独抽取起点，凡是放得下窗口的位置都应有机会。",
            ),
        )


def _require_a_gradient(answer: Any, scores: Array, *others: Array) -> None:
    tensor = Tensor(scores)
    try:
        np.sum(answer(tensor, *others)).backward()
    except (TypeError, ValueError, AttributeError) as error:
        fault = say("It works on arrays, but not on tensors", "对数组正确，对张量却出错")
        remedy = say(
            "Write into no array, and call neither float, np.array nor .data on a tensor. "
            "np.where chooses between values.",
            "不要向数组里写入，也不要对张量使用 float、np.array 或 .data。选值可用 np.where。",
        )
        raise Mistake(f"{fault}: {error}", remedy) from None


def _square_scores(rng: Rng, size: int) -> dict[str, Any]:
    scores = numbers(rng, *[(2, 2), (3, 3), (2, 3, 3), (2, 1, 4, 4)][size - 1])
    if size > 1:
        scores[..., -1, 0] = 0  # an ordinary score, which a mask by value would hide
    return {"scores": scores}


def _check_mask_as_in_a_model(answer: Any, rng: Rng) -> None:
    for T in (1, 32):
        scores = 3 * numbers(rng, 2, 4, T, T).astype(np.float32)
        if not close(answer(scores.copy()), _causal(scores)):
            raise Mistake(
                say(
                    f"It fails on scores of shape {scores.shape}, from -9 to 9.",
                    f"得分的形状为 {scores.shape}、取值在 -9 到 9 之间时，结果不对。",
                )
            )
    _require_a_gradient(answer, numbers(rng, 2, 3, 3))


def _causal(scores: Array) -> Array:
    powers = np.tril(np.exp(scores))
    return powers / powers.sum(axis=-1, keepdims=True)


def _hidden_by_infinity(scores: Array) -> Array:
    return softmax(scores - np.inf * np.triu(np.ones(scores.shape), 1))


def _hidden_by_value(scores: Array) -> Array:
    return softmax(np.where(np.tril(scores) == 0, -1e9, scores))


def _scores_and_targets(rng: Rng, size: int) -> dict[str, Any]:
    N, T, V = [(1, 1, 2), (1, 2, 3), (2, 2, 3), (2, 3, 4)][size - 1]
    return {"scores": numbers(rng, N, T, V), "targets": rng.integers(V, size=(N, T))}


def _check_sampling(answer: Any, rng: Rng) -> None:
    rows = rng.permuted([[2.0, 1, 0], [1.5, 0, -1]], axis=1)
    for temperature in (1, 0.5, 4):
        drawn = answer(np.repeat(rows, _DRAWS, axis=0), temperature)
        if np.shape(drawn) != (2 * _DRAWS,):
            raise Mistake(
                say(
                    f"Expected one token a row, {(2 * _DRAWS,)}, but got shape {np.shape(drawn)}.",
                    f"每行应抽出一个词元，形状为 {(2 * _DRAWS,)}，而你的是 {np.shape(drawn)}。",
                )
            )
        shares = np.mean(np.reshape(drawn, (2, _DRAWS, 1)) == np.arange(3), axis=1)
        if not np.allclose(shares, softmax(rows / temperature), atol=0.085):
            lines = [
                say(f"We drew {_DRAWS} times for each row.", f"我们对每一行各抽了 {_DRAWS} 次。"),
                show("scores", rows),
                show("temperature", temperature),
                show(say("expected shares", "应有的比例"), softmax(rows / temperature)),
                show(say("your shares", "你的比例"), shares),
            ]
            raise Mistake("\n".join(lines), _sampling_slip(shares, rows, temperature))
    _require_integers(drawn)
    _check_sampling_as_in_writing(answer, rng)


def _check_sampling_as_in_writing(answer: Any, rng: Rng) -> None:
    """One text at a time, with float32 scores of many tokens, and at a very low temperature."""
    even = np.zeros((1, 1500), np.float32)
    draws = [answer(even.copy(), 1) for _ in range(5)]
    if np.shape(draws) != (5, 1):
        raise Mistake(say("For one row, return shape (1,).", "只有一行时，应返回形状 (1,)。"))
    if len(np.unique(draws)) == 1:
        fault = say(
            "Of 1,500 equally likely tokens, five calls all drew the same one.",
            "1,500 个词元的概率相同，五次调用却抽到了同一个。",
        )
        raise Mistake(fault, _NO_SEED)

    scores = rng.permuted(np.tile(np.arange(12, dtype=np.float32), (20, 1)), axis=1)
    given = scores.copy()
    answer(given, 0.5)
    if not np.array_equal(given, scores):
        raise Mistake(
            say(
                "It changed scores, which its caller may still need.",
                "它修改了 scores，而调用者可能还要用它。",
            ),
            say(
                "Make a new array: `scores = scores / temperature`, and not `/=`.",
                "请生成新数组：写 `scores = scores / temperature`，不要用 `/=`。",
            ),
        )

    def draws_the_best(scores: Array) -> bool:
        try:
            return close(answer(scores.copy(), 0.01), scores.argmax(axis=1))
        except ValueError:  # the probabilities hold NaN
            return False

    if not draws_the_best(scores):
        fault = say(
            "With scores from 0 to 11, at temperature 0.01, it did not draw each row's best token.",
            "得分在 0 到 11 之间、温度为 0.01 时，它没有抽出每行得分最高的词元。",
        )
        overflow = say(
            "exp overflowed. Use softmax, which subtracts each row's largest score first.",
            "exp 溢出了。请使用 softmax，它会先减去每行的最大得分。",
        )
        raise Mistake(fault, overflow if draws_the_best(scores - 11) else "")


def _sampling_slip(shares: Array, rows: Array, temperature: float) -> str:
    if np.all(shares.max(axis=1) == 1):
        return say(
            "Equal rows always got the same token. Draw anew for each row.",
            "相同的行总是得到同一个词元。每一行都要重新抽取。",
        )
    if any(np.allclose(shares, softmax(s), atol=0.06) for s in (rows, rows * temperature)):
        return say(
            "Divide the scores by the temperature, before the softmax.",
            "要在 softmax 之前把得分除以温度。",
        )
    return ""


def _openings(rng: Rng, size: int) -> dict[str, Any]:
    return {"texts": rng.integers(5, size=((size + 1) // 2, 1 + size // 2)), "count": size}


def _summing_model(texts: Array) -> Array:
    """At each place, it is sure that the next token is 1 plus the sum so far, modulo 5."""
    return 100 * np.eye(5)[(1 + np.cumsum(texts, axis=1)) % 5]


def _continued(texts: Array, count: int, place: int = -1) -> Array:
    for _ in range(count):
        texts = np.hstack([texts, _summing_model(texts)[:, [place]].argmax(axis=2)])
    return texts


def _check_temperature(answer: Any, rng: Rng) -> None:
    written = answer(_summing_model, np.zeros((200, 1), int), 1, 1000)
    if len(np.unique(written[:, -1])) == 1:
        raise Mistake(
            say(
                "At a temperature of 1000, every text still got the same token.",
                "温度高达 1000 时，所有文本得到的仍是同一个词元。",
            ),
            say(
                "Draw with sample_tokens, and pass the temperature on.",
                "请用 sample_tokens 抽取，并把温度传给它。",
            ),
        )
    _require_integers(written)
    texts = rng.integers(5, size=(1, 20))
    if not close(answer(_summing_model, texts.copy(), 30, 0.01), _continued(texts, 30)):
        raise Mistake(
            say("It fails on a text of 50 tokens.", "文本长达 50 个词元时，结果不对。"),
            say("Give the model the whole text so far.", "要把已有的整段文本都交给模型。"),
        )


TASKS = [
    Task(
        "to_tokens",
        _text,
        lambda text, vocabulary: np.array([vocabulary.find(character) for character in text]),
        also=_check_any_script,
    ),
    Task(
        "bigram_table",
        _tokens_to_count,
        lambda tokens, V, extra: _shares(_pairs(tokens, V) + extra),
        slips={
            Text(
                "A pair that comes twice is counted once: with arrays as indices, `+= 1` adds only "
                "once to each place. Use a loop, or np.add.at.",
                "重复出现的二元组只算了一次：用数组作下标时，`+= 1` 对每个位置只加一次。"
                "请改用循环或 np.add.at。",
            ): like(lambda tokens, V, extra: _shares((_pairs(tokens, V) > 0) + extra)),
            Text(
                "The row is the first token of a pair, and the column is the second.",
                "行对应二元组的前一个词元，列对应后一个。",
            ): like(lambda tokens, V, extra: _shares(_pairs(tokens, V).T + extra)),
            Text(
                "Divide each row by its own sum, with axis=1 and keepdims=True.",
                "每一行都要除以它自己的总和，请使用 axis=1 和 keepdims=True。",
            ): lambda a: any(
                close(a.got, counts)
                for smoothed in [_pairs(a.tokens, a.V) + a.extra]
                for counts in (smoothed, *(_shares(smoothed, axis, False) for axis in (0, 1, None)))
            ),
            Text(
                "Add `extra` to every count, before you take the sums.",
                "求和之前，先给每个计数都加上 `extra`。",
            ): like(
                lambda tokens, V: _shares(_pairs(tokens, V)),
                lambda tokens, V: _shares(_pairs(tokens, V) + 1),
            ),
        },
        edition=4,
    ),
    Task(
        "inputs_and_targets",
        lambda rng, size: {"texts": rng.integers(12, size=(size, size + 2))},
        lambda texts: (np.delete(texts, -1, axis=1), np.delete(texts, 0, axis=1)),
        slips={
            Text("The inputs come first, and then the targets.", "应先返回输入，再返回目标。"): (
                lambda a: close(a.got, a.want[::-1])
            ),
            Text(
                "That drops a whole text. Slice the second axis, which runs along a text.",
                "这样会丢掉一整段文本。应当对第二个轴切片，它才是沿着文本的方向。",
            ): lambda a: close(a.got, (a.texts[:-1], a.texts[1:])),
        },
    ),
    Task(
        "next_token_loss",
        _scores_and_targets,
        lambda scores, targets: softmax_loss(scores.reshape(targets.size, -1), targets.ravel()),
        slips={
            Text("The minus sign is missing.", "漏了负号。"): lambda a: close(a.got, -a.want),
            Text(
                "Divide by the number of predictions, which is N times T.",
                "应除以预测的个数，即 N 乘 T。",
            ): lambda a: any(
                close(a.got * count / a.targets.size, a.want)
                for count in (1, a.scores.size, *a.targets.shape)
            ),
        },
        also=lambda answer, rng: _require_a_gradient(answer, *_scores_and_targets(rng, 4).values()),
    ),
    Task("sample_tokens", also=_check_sampling),
    Task(
        "generate",
        _openings,
        _continued,
        lambda answer, texts, count: answer(_summing_model, texts, count, 1),
        {
            Text(
                "Return the given tokens too, with the new ones after them.",
                "原有的词元也要返回，新的词元接在它们后面。",
            ): lambda a: close(a.got, a.want[:, -a.count :]),
            Text(
                "Use the scores of the last place. The first has seen only one token.",
                "应使用最后一个位置的得分，第一个位置只见过一个词元。",
            ): lambda a: close(a.got, _continued(a.texts, a.count, place=0)),
        },
        _check_temperature,
    ),
    Task(
        "causal_weights",
        _square_scores,
        _causal,
        slips={
            Text(
                "A score of 0 still gets a weight, since exp(0) is 1.",
                "得分为 0 仍会分到权重，因为 exp(0) 等于 1。",
            ): lambda a: close(a.got, softmax(np.tril(a.scores))),
            Text(
                "The rows no longer add up to 1. Hide the future before the softmax.",
                "每行之和不再是 1 了。要在 softmax 之前遮住未来。",
            ): lambda a: close(a.got, np.tril(softmax(a.scores))),
            Text(
                "0 times infinity is NaN. Choose with np.where, and do not multiply.",
                "0 乘以无穷大是 NaN。请用 np.where 选值，不要相乘。",
            ): like(_hidden_by_infinity),
            Text(
                "That also hides a real score of 0. Make the mask from the places, and not from "
                "the values.",
                "这样连恰好为 0 的得分也被遮住了。掩码要根据位置来做，不能根据数值。",
            ): like(_hidden_by_value),
            Text(
                "That hides the past. Keep the diagonal, and what is below it.",
                "你遮住的是过去。应保留对角线及其下方的部分。",
            ): lambda a: close(np.flip(a.got, (-1, -2)), _causal(np.flip(a.scores, (-1, -2)))),
        },
        also=_check_mask_as_in_a_model,
        hints=[
            Text(
                "Softmax takes exp of each score. What is exp of a very negative number?",
                "softmax 要对每个得分取指数。绝对值很大的负数，其指数是多少？",
            ),
            Text(
                "np.tril(np.ones((T, T), bool)) is True where a token may look.",
                "np.tril(np.ones((T, T), bool)) 在允许查看的位置上为 True。",
            ),
            Text(
                "With np.where, put -1e9 in place of each other score. Then take the softmax.",
                "用 np.where 把其余的得分换成 -1e9，再做 softmax。",
            ),
        ],
    ),
    _gpt.BLOCK,
    _gpt.GPT,
    Task("random_windows", also=_check_windows, edition=4),
    _gpt.LOOP,
]
