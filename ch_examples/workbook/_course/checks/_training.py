"""Chapter 5's second half: a network, a gradient check, and the training loop."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from ch_examples.workbook._course.checks._shared import Array, like, numbers, one_hot_rows, returned
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.functions import cross_entropy_error, softmax
from common.layers import Affine, Relu, Sigmoid, SoftmaxWithLoss
from common.optimizer import SGD


class _Square:
    """Its backward pass is right only if the factor is 2."""

    def __init__(self, factor: int) -> None:
        self.factor = factor

    def forward(self, x: Array) -> Array:
        self.x = x
        return x**2

    def backward(self, dout: Array) -> Array:
        return dout * self.factor * self.x

    def __repr__(self) -> str:
        return f"<forward: x ** 2, backward: dout * {self.factor} * x>"


def _layer_to_check(rng: Rng, size: int) -> dict[str, Any]:
    x, dout = numbers(rng, 2, min(size, 2), size)
    return {"layer": _Square(int(rng.integers(1, 4))), "x": x, "dout": dout}


def _check_right_layers(answer: Any, rng: Rng) -> None:
    """The chapter then gives it a layer that mixes its inputs, and one that keeps its output."""
    x, dout, W = numbers(rng, 3, 4, 4)
    mixing = Text(
        "Each output may depend on every input. Let numerical_gradient nudge one value at a time.",
        "每个输出都可能依赖所有的输入。请用 numerical_gradient，一次只微调一个值。",
    )
    stale = Text(
        "Call forward(x) just before backward. numerical_gradient leaves a nudged x in the layer.",
        "请紧接在 backward 之前调用 forward(x)。numerical_gradient 留在层里的是微调过的 x。",
    )
    for layer, hint in [(Affine(W, np.zeros(4)), mixing), (Sigmoid(), stale)]:
        error, name = answer(layer, x.copy(), dout.copy()), type(layer).__name__
        if not error < 1e-6:
            fault = say(
                f"A right {name} layer should get under a millionth, but it gets {error:.3g}.",
                f"对正确的 {name} 层，结果应小于百万分之一，而你的是 {error:.3g}。",
            )
            raise Mistake(fault, hint if (error < 1e-3) == (hint is stale) else "")


def _two_layers(rng: Rng, size: int) -> dict[str, Any]:
    return dict(zip(["W1", "W2", "x", "dout"], numbers(rng, 4, size, size) + 0.01))


def _two_layers_forward(rng: Rng, size: int) -> dict[str, Any]:
    return {name: value for name, value in _two_layers(rng, size).items() if name != "dout"}


class _LossLayerToLeaveAlone:
    def forward(self, *_: Any) -> NoReturn:
        raise Mistake(
            say("It calls last_layer.", "它调用了 last_layer。"),
            say(
                "leave last_layer out of both forward and backward. train_step will call it.",
                "forward 和 backward 都不要经过 last_layer，它留给 train_step 来调用。",
            ),
        )

    backward = forward


def _new_network(kind: Any, W1: Array, W2: Array) -> Any:
    layers = [Affine(W1, np.zeros(len(W1))), Relu(), Affine(W2, np.zeros(len(W2)))]
    return kind(layers, _LossLayerToLeaveAlone())


def _run_network(kind: Any, W1: Array, W2: Array, x: Array, dout: Array) -> dict[str, Any]:
    network = _new_network(kind, W1, W2)
    return {"out": network.forward(x), "dx": network.backward(dout)}


def _check_second_step(kind: Any, rng: Rng) -> None:
    W1, W2, x, dout = _two_layers(rng, 4).values()
    network = _new_network(kind, W1, W2)
    before = list(network.layers)
    for _ in range(2):
        got = {"out": network.forward(x), "dx": network.backward(dout)}
        if list(network.layers) != before:
            raise Mistake(
                say(
                    "backward changes self.layers, so the next forward goes wrong.",
                    "backward 改变了 self.layers，下一次 forward 就会出错。",
                ),
                say(
                    ".reverse() turns the list itself round. reversed(self.layers) leaves it be.",
                    ".reverse() 会把列表本身倒过来，而 reversed(self.layers) 不会改动它。",
                ),
            )
        if not close(got, _through_two_layers(W1, W2, x, dout)):
            raise Mistake(say("A second step gets a wrong result.", "第二步的结果不对。"))
    dW2 = np.maximum(x @ W1, 0).T @ dout
    if not close([network.params["W2"], network.grads["W2"]], [W2, dW2]):
        raise Mistake(
            say(
                "params and grads no longer give the layers' weights and their gradients.",
                "params 和 grads 给出的不再是各层的权重及其梯度。",
            )
        )


def _through_two_layers(W1: Array, W2: Array, x: Array, dout: Array) -> dict[str, Any]:
    return {"out": np.maximum(x @ W1, 0) @ W2, "dx": ((x @ W1 > 0) * (dout @ W2.T)) @ W1.T}


class _Network:
    """One layer, with only what the notebook's Network has, so that no task needs another."""

    def __init__(self, W: Array) -> None:
        self.W, self.dW, self.last_layer = W.copy(), np.zeros_like(W), SoftmaxWithLoss()
        self.seen: list[Array] = []
        self.has_been_in_training = False
        self.layers = [self]  # an answer may walk through them itself

    @property
    def params(self) -> dict[str, Array]:
        return {"W1": self.W}

    @property
    def grads(self) -> dict[str, Array]:
        return {"W1": self.dW}

    def predict(self, x: Array) -> Array:
        self.seen.append(x)
        return x @ self.W

    def forward(self, x: Array) -> Array:
        self.has_been_in_training = True
        return self.predict(x)

    def backward(self, dout: Any = None) -> Array:
        if np.ndim(dout) == 0:
            raise Mistake(
                say(f"network.backward got {dout}.", f"network.backward 收到的是 {dout}。"),
                say(
                    "give it the scores' gradient, which `network.last_layer.backward()` returns.",
                    "应当传给它得分的梯度，即 `network.last_layer.backward()` 的返回值。",
                ),
            )
        self.dW = self.seen[-1].T @ dout
        return dout @ self.W.T


def _weights_and_batch(rng: Rng, size: int) -> dict[str, Any]:
    W, x = numbers(rng, 2, 3) / 2 + [0.001, 0.002, 0.004], numbers(rng, size, 2) / 2 + [0.01, 0]
    return {"W": W, "x": x, "t": one_hot_rows(rng, size, 3)}


def _step_inputs(rng: Rng, size: int) -> dict[str, Any]:
    return {"lr": int(rng.integers(3, 9)) / 10, **_weights_and_batch(rng, size)}


def _loss(W: Array, x: Array, t: Array) -> float:
    return cross_entropy_error(softmax(x @ W), t)


def _stepped(W: Array, x: Array, t: Array, lr: float) -> Array:
    return W - lr * x.T @ (softmax(x @ W) - t) / len(x)


def _run_step(answer: Any, lr: float, W: Array, x: Array, t: Array) -> dict[str, Any]:
    network = _Network(W)
    return {"loss": answer(network, SGD(lr), x, t), "W": network.W}


def _check_epoch(answer: Any, rng: Rng) -> None:
    for count, size in [(2, 1), (3, 2), (int(rng.integers(40, 60)), int(rng.integers(3, 9)))]:
        first = _order_in_an_epoch(answer, rng, count, size)
    if first in (sorted(first), _order_in_an_epoch(answer, rng, count, size)):
        raise Mistake(say("Each epoch needs a new random order.", "每一轮都应使用新的随机顺序。"))


def _order_in_an_epoch(answer: Any, rng: Rng, count: int, size: int) -> list[int]:
    """Sample n is row n of the identity, so the network's inputs show which were chosen."""
    W, x, t = numbers(rng, count, 3) / 2, np.eye(count), one_hot_rows(rng, count, 3)
    network, lr = _Network(W), rng.uniform(0.3, 0.8)
    losses = returned(answer(network, SGD(lr), x.copy(), t.copy(), size))
    batches = [batch.argmax(axis=1) for batch in network.seen]
    call = say(
        f"With {count} samples in batches of {size}, ", f"对 {count} 个样本、每批 {size} 个的情形，"
    )
    got, want = list(map(len, batches)), [min(size, count - n) for n in range(0, count, size)]
    if got != want:
        fault = say(
            f"the steps should get {want} samples, but got {got}.",
            f"各步的样本数应为 {want}，实际是 {got}。",
        )
        raise Mistake(call + fault)
    order = np.concatenate(batches).tolist()
    if len(set(order)) < count:
        raise Mistake(call + say("a sample was used twice.", "有样本被用了两次。"))
    right_losses = []
    for rows in batches:
        right_losses.append(_loss(W, x[rows], t[rows]))
        W = _stepped(W, x[rows], t[rows], lr)
    if not close(network.W, W):
        fault = say(
            "the weights end up wrong. Does each batch get one step of the optimizer that you "
            "were given, with its own labels?",
            "最终的权重不对。每个批量是否恰好用它自己的标签、由传入的优化器更新了一步？",
        )
        raise Mistake(call + fault)
    if not close(losses, right_losses):
        raise Mistake(
            call + say("return a list of the steps' losses.", "应返回各步损失组成的列表。")
        )
    return order


def _run_evaluation(answer: Any, W: Array, x: Array, t: Array) -> Any:
    network = _Network(W)
    result = answer(network, x, t)
    if not np.array_equal(network.W, W):
        raise Mistake(say("It changed the network's weights.", "它改变了网络的权重。"))
    if network.has_been_in_training:
        raise Mistake(
            say("It runs the network as in training.", "它以训练模式运行了网络。"),
            say(
                "call network.predict, and not forward. From chapter 6 on, the two differ.",
                "请调用 network.predict，而不是 forward。从第 6 章起，两者就不一样了。",
            ),
        )
    return result


def _evaluated(W: Array, x: Array, t: Array) -> tuple[float, float]:
    return _loss(W, x, t), np.mean(t[np.arange(len(x)), np.argmax(x @ W, axis=1)])


_EARLY_RETURN = Text(
    "Only one layer ran. A `return` inside the loop ends it: put it after the loop.",
    "只运行了一层。写在循环里的 `return` 会立刻结束循环，请把它放到循环之后。",
)
TRAINING_TASKS = [
    Task(
        "gradient_error",
        _layer_to_check,
        lambda layer, x, dout: np.abs(dout * (layer.factor - 2) * x).max(),
        slips={
            Text(
                "The number to differentiate is the sum of the output times dout.",
                "要求导的那个数，是输出乘以 dout 之后的总和。",
            ): like(lambda layer, x, dout: np.abs((dout * layer.factor - 2) * x).max()),
            Text(
                "A difference may be negative. Take np.abs first.", "差可能是负的，请先取 np.abs。"
            ): lambda a: any(
                close(a.got, np.max(sign * a.dout * (a.layer.factor - 2) * a.x)) for sign in (1, -1)
            ),
        },
        also=_check_right_layers,
        edition=3,
    ),
    Task(
        "Network",
        _two_layers,
        _through_two_layers,
        _run_network,
        {
            Text(
                "Go backward through the layers in reverse, from the last.",
                "反向传播要从最后一层起，按相反的顺序经过各层。",
            ): like(lambda W1, W2, x, dout: {"dx": ((x @ W1 > 0) * (dout @ W1.T)) @ W2.T}),
            _EARLY_RETURN: like(lambda W2, dout: {"dx": dout @ W2.T}),
        },
        _check_second_step,
        forward=Task(
            "Network",
            _two_layers_forward,
            lambda W1, W2, x: np.maximum(x @ W1, 0) @ W2,
            lambda kind, W1, W2, x: _new_network(kind, W1, W2).forward(x),
            {
                _EARLY_RETURN: like(lambda W1, x: x @ W1),
                Text(
                    "Only the last of the layers counts. Give each the output of the one before.",
                    "只有最后一层起了作用。每一层的输入应当是前一层的输出。",
                ): like(lambda W2, x: x @ W2),
            },
        ),
        edition=3,
    ),
    Task(
        "train_step",
        _step_inputs,
        lambda lr, W, x, t: {"loss": _loss(W, x, t), "W": _stepped(W, x, t, lr)},
        _run_step,
        {
            Text(
                "The weights did not move. Do you go backward, and then call optimizer.update?",
                "权重没有变化。是否先做了反向传播，然后调用了 optimizer.update？",
            ): like(lambda W: {"W": W}),
            Text("Return the loss from before the update.", "请返回更新之前的损失。"): like(
                lambda lr, W, x, t: {"loss": _loss(_stepped(W, x, t, lr), x, t)}
            ),
            Text(
                "The gradient was multiplied by the loss. The way back starts from 1, so call "
                "`last_layer.backward()` with no argument.",
                "梯度被乘上了损失。反向传播从 1 出发，`last_layer.backward()` 不用传参数。",
            ): like(lambda lr, W, x, t: {"W": _stepped(W, x, t, lr * _loss(W, x, t))}),
        },
        edition=3,
    ),
    Task("train_epoch", also=_check_epoch, edition=3),
    Task(
        "evaluate",
        _weights_and_batch,
        _evaluated,
        _run_evaluation,
        {
            Text(
                "Return the loss first, and then the accuracy.", "先返回损失，再返回准确率。"
            ): lambda a: close(a.got[::-1], a.want),
            Text(
                "The accuracy is a share, from 0 to 1.", "准确率是一个比例，在 0 到 1 之间。"
            ): lambda a: any(close(a.got, (a.want[0], a.want[1] * n)) for n in (100, len(a.x))),
        },
        edition=3,
    ),
]
