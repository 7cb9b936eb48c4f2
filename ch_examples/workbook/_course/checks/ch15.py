"""Chapter 15's first half: tensors, layers, a training step and an evaluation."""

from __future__ import annotations

from typing import Any

import numpy as np

from ch_examples.workbook._course.checks import _torch_program
from ch_examples.workbook._course.checks._shared import Array, numbers
from ch_examples.workbook._course.checks._torch import (
    Momentum,
    as_images,
    import_torch,
    require,
    require_a_float,
    require_steps,
    watched_model,
)
from ch_examples.workbook._language import Text
from ch_examples.workbook.tasks import Rng, Task, close
from common.functions import relu, softmax, softmax_loss
from common.layers import Affine, Relu
from common.network import Sequential

_RATE = 0.1


def _batch(rng: Rng, size: int) -> dict[str, Any]:
    return {"x": numbers(rng, size, 2), "t": rng.integers(3, size=size).astype(np.uint8)}


def _rows_or_images(rng: Rng, size: int) -> dict[str, Any]:
    batch = _batch(rng, size)
    return {**batch, "x": batch["x"][:, None, None]} if size > 2 else batch


def _run_as_tensors(answer: Any, x: Array, t: Array) -> dict[str, Any]:
    torch = import_torch()
    pair = answer(x, t)
    is_a_pair = isinstance(pair, (tuple, list)) and len(pair) == 2
    fault = Text("Return two tensors: the images, and the labels.", "请返回两个张量：图像和标签。")
    require(is_a_pair and all(map(torch.is_tensor, pair)), fault)
    types = {"x.dtype": str(pair[0].dtype), "t.dtype": str(pair[1].dtype)}
    return {"x": pair[0].detach().numpy(), "t": pair[1].numpy(), **types}


def _two_layers(rng: Rng, size: int) -> dict[str, Any]:
    """b1 ends in 0.005, so that no total is 0, where ReLU bends."""
    first = {"W1": numbers(rng, 2, 2), "b1": numbers(rng, 2) + 0.005}
    return {**_batch(rng, size), **first, "W2": numbers(rng, 2, 3) / 10, "b2": numbers(rng, 3)}


def _our_gradients(x: Array, t: Array, **p: Array) -> dict[str, Any]:
    network = Sequential([Affine(p["W1"], p["b1"]), Relu(), Affine(p["W2"], p["b2"])])
    grads = network.gradient(x, t)
    loss = -np.log(softmax(network.predict(x))[np.arange(len(t)), t]).mean()
    return {"loss": loss, **{f"{name}.grad": grad for name, grad in grads.items()}}


def _run_loss(answer: Any, x: Array, t: Array, **params: Array) -> dict[str, Any]:
    torch = import_torch()
    tensors = {name: torch.tensor(value, requires_grad=True) for name, value in params.items()}
    loss = answer(torch.tensor(x), torch.tensor(t).long(), *tensors.values())
    fault = Text(
        "Return the loss as a tensor of one number, with its record. Call no .item() here.",
        "请把损失作为只含一个数、带着运算记录的张量返回，这里不要调用 .item()。",
    )
    require(torch.is_tensor(loss) and loss.requires_grad and loss.numel() == 1, fault)
    loss.backward()
    grads = {f"{name}.grad": p.grad.numpy() for name, p in tensors.items() if p.grad is not None}
    return {"loss": loss.item(), **grads}


def _run_to_linear(answer: Any, W: Array, b: Array) -> dict[str, Any]:
    torch = import_torch()
    layer = answer(W, b)
    require(isinstance(layer, torch.nn.Linear), Text("Return the layer.", "请返回这一层。"))
    params = dict(layer.named_parameters())
    results = {name: value.detach().numpy() for name, value in params.items()}
    results |= {f"{name}.dtype": str(value.dtype) for name, value in params.items()}
    return results | {"sizes": (layer.in_features, layer.out_features)}


def _check_copies(answer: Any, rng: Rng) -> None:
    W, b = np.ones((2, 2), np.float32), np.ones(2, np.float32)
    for parameter in answer(W, b).parameters():
        parameter.detach().zero_()
    fault = Text(
        "The layer shares its memory with the arrays, so training it would change them too. "
        "torch.tensor makes a copy, and torch.from_numpy does not.",
        "这一层与数组共用内存，训练它会把数组也改掉。torch.tensor 会复制，from_numpy 不会。",
    )
    require(bool(W.all() and b.all()), fault)


def _one_layer(rng: Rng, size: int) -> dict[str, Any]:
    return {"weight": numbers(rng, 3, 2) / 10, **_batch(rng, size + 1)}


def _run_step(answer: Any, weight: Array, x: Array, t: Array) -> dict[str, Any]:
    torch, model = import_torch(), watched_model(weight)
    model.layer.weight.grad = torch.ones_like(model.layer.weight)  # left from an earlier step
    optimizer = Momentum(model, _RATE)
    loss = answer(model, optimizer, as_images(x), torch.tensor(t).long())
    require_a_float(loss)
    require_steps(optimizer, 1)
    fault = Text(
        "The model learned in inference mode, so dropout would be off. Call no model.eval() here.",
        "模型是在推理模式下学习的，Dropout 不会起作用。这里不要调用 model.eval()。",
    )
    require(all(is_training for _, is_training, is_recorded in model.calls if is_recorded), fault)
    return {"loss": loss, "weight": model.layer.weight.detach().numpy()}


def _stepped(weight: Array, x: Array, t: Array) -> dict[str, Any]:
    dscores = (softmax(x @ weight.T) - np.eye(3)[t]) / len(t)
    return {"loss": softmax_loss(x @ weight.T, t), "weight": weight - _RATE * dscores.T @ x}


def _scored(rng: Rng, size: int) -> dict[str, Any]:
    """No two scores of a row are equal."""
    scores = rng.permuted(np.tile([0.5, 1, 2], (size + 1, 1)), axis=1)
    return {"scores": scores, "t": rng.integers(3, size=size + 1)}


def _run_accuracy(answer: Any, scores: Array, t: Array) -> Any:
    torch, model = import_torch(), watched_model(np.eye(scores.shape[1]))
    accuracy, calls = answer(model, as_images(scores), torch.tensor(t)), model.calls
    require_a_float(accuracy)
    faults = {
        Text("The model was never called.", "没有调用模型。"): not calls,
        Text(
            "The model ran in training mode, so dropout would be on. Call model.eval() first.",
            "模型是在训练模式下运行的，Dropout 会起作用。请先调用 model.eval()。",
        ): any(is_training for _, is_training, _ in calls),
        Text(
            "The pass was recorded. Call the model inside `with torch.no_grad():`.",
            "运算被记录了下来。请在 `with torch.no_grad():` 里面调用模型。",
        ): any(is_recorded for _, _, is_recorded in calls),
        Text(
            "The model was left in inference mode. Call model.train() before you return.",
            "模型停留在了推理模式。返回之前请调用 model.train()。",
        ): not model.layer.training,
    }
    for fault, is_there in faults.items():
        require(not is_there, fault)
    return accuracy


def _check_many_rows(answer: Any, rng: Rng) -> None:
    """An answer may take a test set in batches. Only the last rows are right, so each counts."""
    count, right = 2049, int(rng.integers(20, 40))
    scores = np.tile(np.arange(10.0), (count, 1))
    accuracy = _run_accuracy(answer, scores, np.where(np.arange(count) < count - right, 0, 9))
    fault = Text(
        f"Of {count} answers, the last {right} were right, but it gave {accuracy:.4f}. If you work "
        "in batches, count the right answers in all of them, and divide once.",
        f"在 {count} 个回答中，最后 {right} 个是对的，你的结果却是 {accuracy:.4f}。"
        "如果分批计算，请累计所有批量中答对的个数，最后只除一次。",
    )
    require(abs(accuracy - right / count) < 1e-4, fault)


TASKS = [
    Task(
        "as_tensors",
        _rows_or_images,
        lambda x, t: {"x": x, "t": t, "x.dtype": "torch.float32", "t.dtype": "torch.int64"},
        _run_as_tensors,
        {
            Text(
                "A tensor keeps its array's type, unless you give dtype=.",
                "不指定 dtype=，张量就会沿用数组的类型。",
            ): lambda a: a.got["x.dtype"] == "torch.float64" or a.got["t.dtype"] == "torch.uint8"
        },
    ),
    Task(
        "two_layer_loss",
        _two_layers,
        _our_gradients,
        _run_loss,
        {
            Text(
                "The softmax was taken twice. F.cross_entropy wants the raw scores.",
                "softmax 做了两次。F.cross_entropy 要的是原始得分。",
            ): lambda a: close(
                a.got["loss"], softmax_loss(softmax(relu(a.x @ a.W1 + a.b1) @ a.W2 + a.b2), a.t)
            ),
            Text("The ReLU between the layers is missing.", "两层之间漏了 ReLU。"): lambda a: close(
                a.got["loss"], softmax_loss((a.x @ a.W1 + a.b1) @ a.W2 + a.b2, a.t)
            ),
        },
    ),
    Task(
        "to_linear",
        lambda rng, size: {"W": numbers(rng, 2, size + 1), "b": numbers(rng, size + 1)},
        lambda W, b: {
            "weight": W.T,
            "bias": b,
            "weight.dtype": "torch.float32",
            "bias.dtype": "torch.float32",
            "sizes": W.shape,
        },
        _run_to_linear,
        {
            Text(
                "nn.Linear's weight has a row for each output. Transpose W.",
                "nn.Linear 的 weight 每个输出占一行，请把 W 转置。",
            ): lambda a: close(a.got["weight"], a.W) and not close(a.W, a.W.T)
        },
        _check_copies,
        hints=[
            Text(
                "W has the shape (inputs, outputs). Make a layer of those sizes first.",
                "W 的形状是 (inputs, outputs)。先按这两个大小创建一个层。",
            ),
            Text(
                "x @ weight.T must equal x @ W. So what is weight? Make it float32.",
                "x @ weight.T 必须等于 x @ W，那么 weight 是什么？记得用 float32。",
            ),
        ],
    ),
    Task(
        "torch_step",
        _one_layer,
        _stepped,
        _run_step,
        {
            Text(
                "An old gradient was added in. Call optimizer.zero_grad() before backward.",
                "旧的梯度被加了进来。请在 backward 之前调用 optimizer.zero_grad()。",
            ): lambda a: close(a.got["weight"], a.want["weight"] - _RATE),
            Text(
                "The weights did not move. step must follow backward, with no clearing between.",
                "权重没有变化。step 必须在 backward 之后，而且两者之间不能清零。",
            ): lambda a: close(a.got["weight"], a.weight),
        },
        hints=[
            Text(
                "Which call reads .grad, which adds to it, and which empties it?",
                "哪个调用读取 .grad，哪个向它累加，哪个把它清空？",
            ),
            Text(
                "Clear, compute the loss, go backward, and step.",
                "依次是：清零、求损失、反向传播、更新。",
            ),
        ],
    ),
    Task(
        "torch_accuracy",
        _scored,
        lambda scores, t: np.mean(scores.argmax(axis=1) == t),
        _run_accuracy,
        also=_check_many_rows,
    ),
    *_torch_program.TASKS,
]
