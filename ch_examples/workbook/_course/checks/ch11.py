from __future__ import annotations

import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import (
    Array,
    formula_task,
    is_reordered,
    like,
    numbers,
    require_finite,
)
from ch_examples.workbook._language import Text
from ch_examples.workbook.tasks import Attempt, Rng, Slips, Task, close
from common.functions import relu, softmax
from common.sequence_layers import LayerNorm, SelfAttention

_SWAP: Slips = {
    Text(
        "Right values in the wrong places. Exchange the axes: a reshape alone keeps the order.",
        "数值都对，位置不对。需要交换轴，只用 reshape 不会改变次序。",
    ): lambda a: is_reordered(a.got, a.want)
}


def _images(rng: Rng, size: int) -> dict[str, Any]:
    shape, side = [((1, 2, 2), 2), ((1, 2, 4), 2), ((2, 4, 4), 2), ((2, 6, 9), 3)][size - 1]
    return {"images": rng.integers(0, 10, shape).astype(float), "side": side}


def _patches(images: Array, side: int) -> Array:
    _, H, W = images.shape
    corners = [(top, left) for top in range(0, H, side) for left in range(0, W, side)]
    patches = [images[:, top : top + side, left : left + side] for top, left in corners]
    return np.stack(patches, axis=1).reshape(len(images), len(corners), -1)


def _queries_and_keys(rng: Rng, size: int) -> dict[str, Any]:
    front, d = [(), (), (2,), (1, 2)][size - 1], 2 + size // 2
    return {
        "q": numbers(rng, *front, min(size, 2), d) / 2,
        "k": numbers(rng, *front, 2 + size // 3, d) / 2,
    }


def _scores(q: Array, k: Array) -> Array:
    return np.einsum("...td,...sd->...ts", q, k)


def _tokens(rng: Rng, size: int) -> Array:
    """No token's values are nearly equal, where the normalisation's epsilon would matter."""
    N, T, D = [(1, 1, 4), (1, 2, 4), (1, 3, 4), (2, 3, 6)][size - 1]
    return numbers(rng, N, T, D) / 10 + rng.permuted(np.tile(np.arange(D) / 2, (N, T, 1)), axis=-1)


def _head_count(rng: Rng, size: int) -> int:
    return int(rng.integers(2, 4)) if size == 4 else 2


def _tokens_and_query(rng: Rng, size: int) -> dict[str, Any]:
    x = _tokens(rng, size)
    return {"x": x, "query": numbers(rng, x.shape[-1]) / 2}


def _pooled(x: Array, query: Array) -> Array:
    return np.einsum("nt,ntd->nd", softmax(x @ query / np.sqrt(len(query))), x)


def _attention_inputs(rng: Rng, size: int, has_mlp: bool = False) -> dict[str, Any]:
    x = _tokens(rng, size)
    D = x.shape[-1]
    shapes = dict.fromkeys(["Wq", "Wk", "Wv", "Wo"], (D, D))
    if has_mlp:
        shapes |= {"W1": (D, 3), "W2": (3, D)}
    weights = {name: numbers(rng, *shape) / 5 for name, shape in shapes.items()}
    return {"x": x, **weights, "heads": 1 if size < 3 else _head_count(rng, size)}


def _attended(x: Array, heads: int, **weights: Array) -> Array:
    layer = SelfAttention(x.shape[-1], heads, rng=0)
    vars(layer).update(weights)
    return layer.forward(x)


def _normalised(x: Array) -> Array:
    return LayerNorm(x.shape[-1]).forward(x)


def _block(x: Array, W1: Array, W2: Array, **attention: Any) -> Array:
    halfway = x + _attended(_normalised(x), **attention)
    return halfway + relu(_normalised(halfway) @ W1) @ W2


def _block_with(a: Attempt, first: Any, second: Any) -> Array:
    """`first` and `second` give what each half's shortcut carries."""
    halfway = first(a.x) + _attended(_normalised(a.x), a.heads, Wq=a.Wq, Wk=a.Wk, Wv=a.Wv, Wo=a.Wo)
    return second(halfway) + relu(_normalised(halfway) @ a.W1) @ a.W2


def _with_heads_not_swapped_back(
    x: Array, Wq: Array, Wk: Array, Wv: Array, Wo: Array, heads: int
) -> Array:
    joined = _attended(x, heads, Wq=Wq, Wk=Wk, Wv=Wv, Wo=np.eye(len(Wo)))
    return np.stack(np.split(joined, heads, axis=-1), axis=1).reshape(x.shape) @ Wo


def _check_constant_token(answer: Any) -> None:
    x = np.ones((1, 2))
    hint = Text(
        "A constant token has variance 0. Add 1e-5 under the root.",
        "各分量都相同的词元方差为 0，请在根号里加上 1e-5。",
    )
    require_finite(answer(x.copy()), hint, x=x)


TASKS = [
    Task("to_patches", _images, _patches, slips=_SWAP),
    replace(
        formula_task(
            "attention_weights",
            _queries_and_keys,
            lambda q, k: softmax(_scores(q, k) / np.sqrt(q.shape[-1])),
            {
                Text(
                    "Divide the scores by the root of d, the length of the last axis.",
                    "得分要除以 d 的平方根，d 是最后一个轴的长度。",
                ): lambda a: any(
                    close(a.got, softmax(_scores(a.q, a.k) / wrong))
                    for wrong in (1, a.q.shape[-1], np.sqrt(a.q.shape[-2]))
                ),
                Text("The softmax is missing.", "漏了 softmax。"): lambda a: close(
                    softmax(a.got), a.want
                ),
            },
        ),
        error_slips={
            Text(
                "k.T reverses all the axes. Exchange only the last two: k.swapaxes(-1, -2).",
                "k.T 会把所有的轴倒过来。请只交换最后两个轴：k.swapaxes(-1, -2)。",
            ): like(lambda q, k: softmax(q @ k.T / np.sqrt(q.shape[-1])))
        },
    ),
    formula_task(
        "split_heads",
        lambda rng, size: {"x": _tokens(rng, size), "heads": _head_count(rng, size)},
        lambda x, heads: np.stack(np.split(x, heads, axis=-1), axis=1),
        _SWAP,
    ),
    formula_task(
        "self_attention",
        _attention_inputs,
        _attended,
        {
            Text("The last product, with Wo, is missing.", "漏了最后与 Wo 的乘法。"): (
                lambda a: close(a.got @ a.Wo, a.want)
            ),
            Text(
                "One head is right, but not two. Exchange the axes back before you reshape.",
                "单个头是对的，两个头就不对了。reshape 之前要先把轴换回来。",
            ): like(_with_heads_not_swapped_back),
        },
    ),
    formula_task(
        "layer_norm",
        lambda rng, size: {"x": _tokens(rng, size)},
        _normalised,
        {
            Text(
                "Take each token's own mean and variance: axis=-1, keepdims=True.",
                "要用每个词元自己的均值和方差：axis=-1, keepdims=True。",
            ): lambda a: any(
                close(
                    a.got,
                    (a.x - a.x.mean(axis, keepdims=True))
                    / np.sqrt(a.x.var(axis, keepdims=True) + 1e-5),
                )
                for axis in (None, 0, 1)
            )
        },
        _check_constant_token,
    ),
    formula_task(
        "transformer_block",
        lambda rng, size: _attention_inputs(rng, size, has_mlp=True),
        _block,
        {
            Text(
                "Each half adds to its own input, as it was before layer_norm.",
                "每一半都要加到它自己的输入（layer_norm 之前的值）上。",
            ): lambda a: any(
                close(a.got, _block_with(a, *kept))
                for kept in itertools.product([np.array, np.zeros_like, _normalised], repeat=2)
            ),
        },
    ),
    replace(
        formula_task(
            "attention_pool",
            _tokens_and_query,
            _pooled,
            {
                Text("Divide the scores by the root of D.", "得分要除以 D 的平方根。"): like(
                    lambda x, query: _pooled(x, query * np.sqrt(len(query)))
                ),
            },
        ),
        edition=3,
        hints=[
            Text(
                "There is one query. What are the keys here, and what are the values?",
                "这里只有一个查询。键是什么？值又是什么？",
            ),
            Text(
                "The tokens are both. attention_weights wants its queries as rows: query[None].",
                "词元既是键也是值。attention_weights 要求查询按行排列：query[None]。",
            ),
            Text(
                "The weights, (N, 1, T), times the tokens give (N, 1, D). Drop the middle axis.",
                "权重 (N, 1, T) 乘以词元得到 (N, 1, D)，再去掉中间的轴。",
            ),
        ],
    ),
]
