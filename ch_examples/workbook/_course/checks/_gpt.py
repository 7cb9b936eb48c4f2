"""Chapter 13's block, GPT and training loop. Each is judged by what it does, not by how."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._autograd import auto_layer_from
from ch_examples.workbook._course.checks._shared import Array, returned
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close, show
from common.autograd import grad, value_and_grad
from common.functions import softmax_loss
from common.network import Sequential
from common.optimizer import SGD, Muon
from common.sequence_layers import Embedding

# ---------------------------------- What a block and a GPT share ----------------------------------


def _shaken(model: Any, rng: Rng) -> Any:
    """A sound design may start with a matrix of zeros, which would hide what it can do."""
    for weight in model.params.values():
        weight += rng.normal(0, 0.5 / np.sqrt(len(np.atleast_1d(weight))), weight.shape)
    return model


def _differ(a: Array, b: Array) -> bool:
    return not np.allclose(a, b, rtol=1e-7, atol=1e-7)


def _require_shape(model: Any, x: Array, shape: tuple[int, ...]) -> None:
    got = np.shape(returned(model(x)))
    if got != shape:
        raise Mistake(
            say(
                f"For an input of shape {x.shape}, the result should have shape {shape}, but it "
                f"has {got}.",
                f"输入的形状为 {x.shape} 时，结果的形状应为 {shape}，而你的是 {got}。",
            )
        )


def _require_no_loose_weights(model: Any, twin: Any, x: Array) -> None:
    if _differ(model(x), model(x)):
        raise Mistake(
            say("The same input gave two different results.", "同一个输入得到了两个不同的结果。"),
            say(
                "Draw the weights once, in __init__. What is drawn in formula is new at every "
                "call, and never learns.",
                "权重只能在 __init__ 中创建一次。在 formula 中随机生成的数组，每次调用都是新的，"
                "永远学不到东西。",
            ),
        )
    twin.restore(model.snapshot())
    if _differ(model(x), twin(x)):
        raise Mistake(
            say(
                "Two models with the same params gave different results.",
                "params 完全相同的两个模型给出了不同的结果。",
            ),
            say(
                "A random array is not among the params, so it would never learn. List its name "
                "in param_names.",
                "有一个随机数组不在 params 中，永远得不到训练。请把它的名字列入 param_names。",
            ),
        )


def _require_causality(model: Any, x: Array, other: Array) -> None:
    """`other` differs from `x` at every place."""
    out = model(x)
    if _differ(model(np.concatenate([x[:1], other[1:]]))[0], out[0]):
        raise Mistake(
            say(
                "We changed the other texts of the batch, and the first text's result changed.",
                "我们只改动了批量中的其他文本，第一段文本的结果却变了。",
            ),
            say("Nothing may mix along axis 0, the batch.", "不能沿轴 0（批量）混合信息。"),
        )
    for place in range(1, x.shape[1]):
        changed = model(np.concatenate([x[:, :place], other[:, place:]], axis=1))
        if _differ(changed[:, :place], out[:, :place]):
            raise Mistake(
                say(
                    f"We changed the tokens from place {place} on, and an earlier result changed.",
                    f"我们只改动了从位置 {place} 起的词元，更早位置的结果却变了。",
                ),
                say(
                    "It looks ahead. Only attention under the causal mask may mix the places.",
                    "它偷看了后文。只有带因果掩码的注意力才可以混合不同的位置。",
                ),
            )
    if not _differ(model(np.concatenate([other[:, :1], x[:, 1:]], axis=1))[:, -1], out[:, -1]):
        raise Mistake(
            say(
                "We changed the first token, and the last place's result stayed the same.",
                "我们改动了第一个词元，最后一个位置的结果却没有变。",
            ),
            say(
                "Earlier tokens must matter. Do the tokens reach the attention, and does what it "
                "gives reach the result?",
                "前面的词元必须起作用。词元传到注意力了吗？注意力的输出又传到结果了吗？",
            ),
        )
    for length in range(1, x.shape[1]):  # as when it starts to write
        _require_shape(model, x[:1, :length], out[:1, :length].shape)
        if _differ(model(x[:1, :length]), out[:1, :length]):
            raise Mistake(
                say(
                    f"The first {length} tokens get other results alone than in a longer text.",
                    f"前 {length} 个词元单独输入时，结果与它们在较长文本中的不同。",
                ),
                say(
                    "A place's result must not depend on T. Count the places from the start.",
                    "每个位置的结果都不应与 T 有关。位置要从开头数起。",
                ),
            )


def _require_every_gradient(model: Any, x: Array, rng: Rng) -> None:
    dout = rng.normal(size=model(x).shape)
    grads = grad(lambda model: np.sum(model(x) * dout))(model)
    idle = [id(model.params[key]) for key in grads if not np.any(grads[key])]
    if names := ", ".join(name for name, w in model.named_weights().items() if id(w) in idle):
        raise Mistake(
            say(f"No gradient reaches {names}.", f"梯度传不到 {names}。"),
            say(
                "Those weights would never learn. Is each layer called, and is its result passed "
                "on, with no .data?",
                "这些权重永远得不到训练。每个层都调用了吗？它的结果传下去了吗（不能用 .data）？",
            ),
        )


def _require_heads(one: Any, two: Any, x: Array, rng: Rng) -> None:
    """Models with one head and with two. With only one, the adder often fails to learn."""
    weights = _shaken(one, rng).snapshot()
    if [w.shape for w in weights.values()] == [w.shape for w in two.snapshot().values()]:
        two.restore(weights)
        if not _differ(one(x), two(x)):
            raise Mistake(
                say("It gives the same with 1 head as with 2.", "头数为 1 和为 2 时，结果相同。"),
                say("Pass `heads` on, down to the attention.", "请把 `heads` 一直传给注意力层。"),
            )


# ------------------------------------------- The block -------------------------------------------


def _require_work_on_each_token(block: Any, size: int, rng: Rng) -> None:
    """Lone tokens that span 3 dimensions. Norms and matrices alone leave them in under 24."""
    x = rng.normal(size=(2 * size, 1, 3)) @ rng.normal(size=(3, size))
    strengths = np.linalg.svd(block(x)[:, 0], compute_uv=False)
    if strengths[24] < 1e-6 * strengths[0]:
        raise Mistake(
            say(
                "Apart from normalising, the block treats a lone token linearly.",
                "除了归一化之外，这个块对单个词元只做了线性变换。",
            ),
            say(
                "The second half needs two affine layers, with an activation such as relu between.",
                "后一半需要两个仿射层，中间还要有 relu 之类的激活函数。",
            ),
        )


def _require_shortcuts(block: Any, x: Array) -> None:
    for weight in block.params.values():
        weight *= weight.ndim < 2
    if not np.corrcoef(block(x).ravel(), x.ravel())[0, 1] > 0.8:
        raise Mistake(
            say(
                "With every matrix set to 0, the input should still come through, but it does not.",
                "把所有矩阵都设为 0 之后，输入本应照样通过，可它没有。",
            ),
            say(
                "Each half needs its shortcut: add what it finds to its own input.",
                "每一半都需要捷径：把它算出的结果加到它自己的输入上。",
            ),
        )


def _check_block(kind: Any, rng: Rng) -> None:
    for size, heads in [(6, 2), (64, 4)]:
        block = _shaken(auto_layer_from(kind, size, heads), rng)
        x, other = rng.normal(size=(2, 3, 5, size))
        _require_shape(block, x, x.shape)
        _require_no_loose_weights(block, kind(size, heads), x)
        _require_causality(block, x, other)
        _require_every_gradient(block, x, rng)
    _require_heads(kind(size, 1), kind(size, 2), x, rng)
    _require_work_on_each_token(block, size, rng)
    _require_shortcuts(block, x)


# -------------------------------------------- The GPT --------------------------------------------


def _require_depth(kind: Any) -> None:
    counts = [sum(w.size for w in kind(7, 5, 8, 2, depth).params.values()) for depth in (1, 2, 3)]
    if not counts[0] < counts[1] < counts[2]:
        raise Mistake(
            say(
                f"At the depths 1, 2 and 3, it has {counts} weights.",
                f"depth 为 1、2、3 时，它的权重个数是 {counts}。",
            ),
            say(
                "Make `depth` blocks, each by a call of its own, and keep them in a list. "
                "`[block] * depth` is one block many times.",
                "要逐个创建 `depth` 个块，并放进列表。`[block] * depth` 只是同一个块重复多次。",
            ),
        )


def _require_places(kind: Any, rng: Rng) -> None:
    """With one block, since a second could tell the order from the mask alone."""
    scores = _shaken(kind(7, 5, 8, 2, 1), rng)(np.array([[1, 2, 3, 4], [3, 1, 2, 4]]))
    if not _differ(*scores[:, -1]):
        raise Mistake(
            say(
                "With one block, it predicts the same after [1, 2, 3, 4] as after [3, 1, 2, 4].",
                "只有一个块时，它在 [1, 2, 3, 4] 之后和在 [3, 1, 2, 4] 之后的预测完全相同。",
            ),
            say(
                "It does not know the order. Before the blocks, add an embedding of the places, "
                "np.arange(T).",
                "它不知道词元的顺序。请在各个块之前加上位置 np.arange(T) 的嵌入。",
            ),
        )


def _require_scores(scores: Array) -> None:
    if scores.min() >= 0 and np.allclose(scores.sum(axis=-1), 1):
        raise Mistake(
            say("It gives probabilities.", "它给出的是概率。"),
            say(
                "Return the scores, with no softmax. The loss takes the softmax itself.",
                "请直接返回得分，不要做 softmax，损失函数自己会做。",
            ),
        )


def _require_learning(kind: Any, rng: Rng) -> None:
    """Each text is three random tokens, twice. The second three need attention, and places."""

    def loss_of(model: Any) -> Any:
        texts = np.tile(rng.integers(6, size=(32, 3)), 2)
        return softmax_loss(model(texts[:, :-1])[:, 2:], texts[:, 3:])

    model, optimizer = Sequential([kind(6, 5, 32, 4, 2)], dtype=np.float32), Muon(0.04)
    losses: list[float] = []
    while len(losses) < 200:  # most designs need 20, and some 70
        loss, grads = value_and_grad(loss_of)(model)
        optimizer.update(model.params, grads)
        losses.append(loss)
        if len(losses) >= 5 and np.mean(losses[-5:]) < 0.15:
            return
    raise Mistake(
        say(
            f"We trained it to repeat three tokens, which should bring the loss near 0. In "
            f"{len(losses)} steps it went from {losses[0]:.2f} to {losses[-1]:.2f}.",
            f"我们训练它复述三个词元，损失本应降到 0 附近。"
            f"但 {len(losses)} 步之后，损失只从 {losses[0]:.2f} 变到了 {losses[-1]:.2f}。",
        ),
        say(
            "It does not learn. Nothing should follow the head, and no weights should start large.",
            "它学不会。输出头之后不应再有任何运算，权重的初始值也不能太大。",
        ),
    )


def _check_gpt(kind: Any, rng: Rng) -> None:
    for V, context, size, heads, depth in [(7, 5, 8, 2, 2), (4, 9, 6, 3, 3)]:
        model = _shaken(auto_layer_from(kind, V, context, size, heads, depth), rng)
        texts = rng.integers(V, size=(3, context))
        _require_shape(model, texts, (*texts.shape, V))
        _require_scores(model(texts))
        _require_no_loose_weights(model, kind(V, context, size, heads, depth), texts)
        _require_causality(model, texts, (texts + 1) % V)
        _require_every_gradient(model, texts, rng)
    _require_heads(kind(V, context, size, 1, 1), kind(V, context, size, 2, 1), texts, rng)
    _require_depth(kind)
    _require_places(kind, rng)
    _require_shape(kind(1500, 32, 64, 4, 2), np.full((2, 32), 1499), (2, 32, 1500))
    _require_learning(kind, rng)


# -------------------------------------------- The loop --------------------------------------------


class _Run(SGD):
    """An optimizer that also hands out the batches, and notes all that a loop does.

    Its model is a bigram table that learns, so that no task needs the reader's GPT.
    """

    def __init__(self, lr: float, rng: Rng) -> None:
        super().__init__(lr)
        self.model, self.rng = Sequential([Embedding(5, 5, rng=rng)], dtype=np.float32), rng
        self.batches: list[Array] = []
        self.rates: list[float] = []
        self.losses: list[float] = []

    def next_batch(self) -> Array:
        self.batches.append(self.rng.integers(5, size=(3, 7)))
        return self.batches[-1].copy()

    def update(self, params: Any, grads: Any) -> None:
        step = len(self.rates)
        if step >= len(self.batches):
            raise Mistake(
                say(
                    f"Update {step + 1} had no new batch.", f"第 {step + 1} 次更新没有用新的批量。"
                ),
                say("Call next_batch() in every step.", "每一步都要调用 next_batch()。"),
            )
        texts = self.batches[step]
        loss, right = value_and_grad(lambda m: softmax_loss(m(texts[:, :-1]), texts[:, 1:]))(
            self.model
        )
        ((key, weight),) = self.model.params.items()
        if not (isinstance(params, dict) and params.get(key) is weight):
            raise Mistake(
                say("The update did not get the model's weights.", "更新的不是模型的权重。"),
                say(
                    "Call optimizer.update(model.params, grads).",
                    "请调用 optimizer.update(model.params, grads)。",
                ),
            )
        _require_the_gradient(grads[key], right[key], step)
        self.rates.append(float(self.lr))
        self.losses.append(float(loss))
        super().update(params, grads)


def _require_the_gradient(got: Array, want: Array, step: int) -> None:
    """Only its direction counts, since a loop may clip it."""
    if not close(got / np.linalg.norm(got), want / np.linalg.norm(want)):
        raise Mistake(
            say(f"The gradient of step {step + 1} is wrong.", f"第 {step + 1} 步的梯度不对。"),
            say(
                "Each step takes one batch. The model reads its inputs, and the loss compares the "
                "scores with its targets.",
                "每一步取一个批量：模型读入其中的输入，损失函数把得分与其中的目标作比较。",
            ),
        )


def _require_a_falling_rate(rates: Array, first: float) -> None:
    """A warm-up or a cosine will do as well as the straight line."""
    if rates.min() < 0 or not 0.8 * first <= rates.max() <= 1.05 * first:
        hint = say(
            "The rate must stay between 0 and the optimizer's own, and start from that.",
            "学习率应当从优化器原有的值开始，并始终介于 0 和该值之间。",
        )
    elif rates[-1] > 0.15 * first:
        hint = say(
            "The rate must fall to nearly 0. Set optimizer.lr in every step.",
            "学习率应当降到接近 0。每一步都要设置 optimizer.lr。",
        )
    elif rates.mean() < 0.3 * first:
        hint = say(
            "The rate falls too fast. Keep the first rate in a variable, and work out each step's "
            "from that, and not from the step before.",
            "学习率降得太快。请把最初的学习率存进变量，每一步都根据它来算，而不是根据上一步的值。",
        )
    else:
        return
    title = say(
        f"Over {len(rates)} steps, from an optimizer.lr of {first}:",
        f"optimizer.lr 最初为 {first}，共 {len(rates)} 步：",
    )
    raise Mistake(f"{title}\n{show(say('your rates', '你的学习率'), rates)}", hint)


def _check_loop(answer: Callable[..., Any], rng: Rng) -> None:
    for steps, lr in [(30, 0.5), (47, 0.04)]:
        run, reported = _Run(lr, rng), list[Any]()
        answer(run.model, run, run.next_batch, steps, reported.append)
        if len(run.rates) != steps:
            raise Mistake(
                say(
                    f"In {steps} steps, optimizer.update was called {len(run.rates)} times.",
                    f"共 {steps} 步，optimizer.update 却被调用了 {len(run.rates)} 次。",
                )
            )
        _require_a_falling_rate(np.array(run.rates), lr)
        if not close(reported, run.losses):
            raise Mistake(
                say("`report` did not get the steps' losses.", "`report` 收到的不是各步的损失。"),
                say(
                    "Call report(loss) once in every step, with the mean loss that "
                    "value_and_grad gave.",
                    "每一步调用一次 report(loss)，传入 value_and_grad 给出的平均损失。",
                ),
            )


BLOCK = Task("CausalBlock", also=_check_block, edition=4)
GPT = Task(
    "GPT",
    also=_check_gpt,
    edition=4,
    hints=[
        Text(
            "Which parts of the picture have weights? Each needs a layer, made in __init__.",
            "图中哪些部件有权重？每一个都需要在 __init__ 中创建一个层。",
        ),
        Text(
            "Two embeddings, of V and of context rows; a list of blocks; a LayerNorm; and a "
            "TimeAffine from size to V.",
            "两个嵌入，分别有 V 行和 context 行；一个由块组成的列表；一个 LayerNorm；"
            "以及一个从 size 到 V 的 TimeAffine。",
        ),
        Text(
            "The places are np.arange(texts.shape[1]). Their embedding, (T, size), broadcasts over "
            "the batch. Then loop over the blocks, with x = block(x).",
            "位置就是 np.arange(texts.shape[1])，它们的嵌入 (T, size) 会沿批量广播。"
            "然后遍历各个块：x = block(x)。",
        ),
    ],
)
LOOP = Task(
    "train_gpt",
    also=_check_loop,
    edition=4,
    hints=[
        Text(
            "Which two of your functions, with the model between them, turn texts into a loss?",
            "你写过的哪两个函数，中间夹着模型，能把一批文本变成损失？",
        ),
        Text(
            "Write loss_of(model, texts) with inputs_and_targets and next_token_loss. The model "
            "must be its first argument, and be called inside it.",
            "用 inputs_and_targets 和 next_token_loss 写出 loss_of(model, texts)。"
            "模型必须是它的第一个参数，并在它内部调用。",
        ),
        Text(
            "Before the loop, keep first_lr = optimizer.lr. A step's rate is then "
            "first_lr * (1 - step / steps).",
            "在循环之前记下 first_lr = optimizer.lr，每一步的学习率就是 "
            "first_lr * (1 - step / steps)。",
        ),
    ],
)
