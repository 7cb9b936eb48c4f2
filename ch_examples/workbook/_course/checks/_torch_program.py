"""Chapter 15's second half: a model of one's own design, its loader, its loop and its file."""

from __future__ import annotations

import os
import pickle
import shutil
import tempfile
from typing import Any

import numpy as np

from ch_examples.workbook._course.checks._shared import numbers, returned
from ch_examples.workbook._course.checks._torch import (
    Momentum,
    as_images,
    import_torch,
    require,
    require_steps,
    watched_model,
)
from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Rng, Task, close
from common.functions import softmax, softmax_loss
from common.optimizer import Adam
from dataset.mnist import load_mnist

_ADAMS_RATE = 0.003  # as in the chapter's demonstration
_MOST_STEPS = 150  # in which a model must learn one batch


def _check_model(kind: Any, rng: Rng) -> None:
    torch = import_torch()
    fault = Text("DigitNet must inherit from nn.Module.", "DigitNet 必须继承 nn.Module。")
    require(isinstance(kind, type) and issubclass(kind, torch.nn.Module), fault)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**32)))
        model = kind()
        (images, labels), _ = load_mnist(normalize=False, flatten=False)
        rows = rng.choice(len(images), 16, replace=False)
        x, t = torch.tensor(images[rows] / 255).float(), torch.tensor(labels[rows]).long()
        _require_ten_scores(model.eval(), x)
        _require_known_weights(model, x)
        _require_steady_scores(model, x)
        _require_learning(model.train(), x, t)
        _require_raw_scores(model.eval(), x)


def _require_ten_scores(model: Any, x: Any) -> None:
    for batch in (x, x[:1], x[:3]):
        scores = returned(model(batch))
        given, want = tuple(batch.shape), (len(batch), 10)
        got = tuple(scores.shape) if import_torch().is_tensor(scores) else type(scores).__name__
        fault = Text(
            f"For x of shape {given}, the scores should be a tensor of shape {want}, not {got}.",
            f"当 x 的形状为 {given} 时，得分应是形状为 {want} 的张量，而不是 {got}。",
        )
        require(got == want, fault)


def _require_known_weights(model: Any, x: Any) -> None:
    """The weights that the scores come from are just those that an optimizer is handed."""
    used, seen, waiting = set(), set(), [model(x).grad_fn]
    while waiting:
        node = waiting.pop()
        if node is not None and node not in seen:
            seen.add(node)
            used |= {node.variable} if hasattr(node, "variable") else set()
            waiting += [earlier for earlier, _ in node.next_functions]
    fault = Text(
        "The scores come from a weight that model.parameters() does not list, so it would never "
        "learn. Make each layer in __init__, and keep it in an attribute of self. For a list of "
        "layers, use nn.ModuleList.",
        "得分用到了 model.parameters() 中没有的权重，它永远得不到训练。请在 __init__ 中创建每一层，"
        "并保存为 self 的属性。要存一列层，请用 nn.ModuleList。",
    )
    require(used <= set(model.parameters()), fault)
    learning = [(name, p) for name, p in model.named_parameters() if p.requires_grad]
    unused = ", ".join(name for name, parameter in learning if parameter not in used)
    fault = Text(
        f"No gradient reaches {unused}. Does forward call that layer, and go on with its result?",
        f"梯度传不到 {unused}。forward 是否调用了这一层，并且接着用它的结果往下算？",
    )
    require(not unused, fault)
    require(used, Text("The model has no weights to learn.", "模型里没有可学习的权重。"))


def _require_steady_scores(model: Any, x: Any) -> None:
    scores = model(x).detach().numpy()
    fault = Text(
        "After model.eval(), the same images get other scores each time. For dropout, make an "
        "nn.Dropout in __init__. F.dropout does not know the model's mode.",
        "调用 model.eval() 之后，同样的图像每次的得分仍然不同。要用 Dropout，请在 __init__ 中创建 "
        "nn.Dropout。F.dropout 并不知道模型处于哪种模式。",
    )
    require(close(model(x).detach().numpy(), scores), fault)
    fault = Text(
        "An image's scores depend on the other images of its batch. Axis 0 counts the images, so "
        "leave that axis alone.",
        "一幅图像的得分受到了同一批量中其他图像的影响。第 0 轴对应各幅图像，不要动它。",
    )
    require(close(model(x[-2:]).detach().numpy(), scores[-2:]), fault)


def _require_learning(model: Any, x: Any, t: Any) -> None:
    """Chapter 12's first test. Our Adam changes the tensors through arrays on the same memory."""
    weights = {name: p for name, p in model.named_parameters() if p.requires_grad}
    arrays, optimizer = {name: p.detach().numpy() for name, p in weights.items()}, Adam(_ADAMS_RATE)
    for _ in range(_MOST_STEPS):
        model.zero_grad()
        scores = model(x)
        fault = Text(
            "The outputs are probabilities. Return the raw scores: F.cross_entropy takes the "
            "softmax itself.",
            "输出已经是概率了。请返回原始得分，F.cross_entropy 自己会做 softmax。",
        )
        require(not (scores.min() >= 0 and close(scores.detach().sum(1), np.ones(len(x)))), fault)
        loss = import_torch().nn.functional.cross_entropy(scores, t)
        if loss.item() < 0.6:
            return
        loss.backward()
        optimizer.update(arrays, {name: p.grad.numpy() for name, p in weights.items()})
    _require_raw_scores(model, x)
    raise Mistake(
        say(
            f"It cannot learn {len(x)} images by heart: after {_MOST_STEPS} steps of Adam, their "
            f"loss is still {loss.item():.2f}. Look for a very narrow layer, a very strong "
            "dropout, or an activation after the last layer.",
            f"它连 {len(x)} 幅图像都记不住：用 Adam 训练 {_MOST_STEPS} 步之后，损失仍有 "
            f"{loss.item():.2f}。是否有过窄的层、过强的 Dropout，或最后一层之后还有激活函数？",
        )
    )


def _require_raw_scores(model: Any, x: Any) -> None:
    scores, of_zeros, of_opposites = (model(batch).detach().numpy() for batch in (x, 0 * x, -x))
    fault = Text(
        "No score is ever below 0. Put no activation after the last layer.",
        "得分从不小于 0。最后一层后面不要再加激活函数。",
    )
    require(scores.min() < 0, fault)
    fault = Text(
        "The model is linear, so it can do no more than one layer. Put a ReLU between its layers.",
        "这个模型是线性的，能力不会超过单独一层。请在各层之间加上 ReLU。",
    )
    require(not close(scores + of_opposites, 2 * of_zeros), fault)


def _check_loader(answer: Any, rng: Rng) -> None:
    torch = import_torch()
    for count, size in [(3, 2), (int(rng.integers(41, 50)), 10), (450, 200)]:
        x = np.arange(count, dtype=float).reshape(-1, 1, 1, 1) + np.zeros((1, 28, 28))
        t = rng.integers(10, size=count).astype(np.uint8)
        loader = returned(answer(x.copy(), t.copy(), size))
        fault = Text(
            "Return the DataLoader itself. It can be walked through once in every epoch.",
            "请返回 DataLoader 本身，它可以在每一轮重新遍历一次。",
        )
        require(isinstance(loader, torch.utils.data.DataLoader), fault)
        first, second = (_order_in(list(loader), x, t, size) for _ in range(2))
    fault = Text(
        "Each epoch needs a new random order. A DataLoader shuffles only if you ask it to.",
        "每一轮都应使用新的随机顺序。不提出要求，DataLoader 是不会打乱顺序的。",
    )
    require(first != second, fault)


def _order_in(batches: list[Any], x: Any, t: Any, size: int) -> list[int]:
    """Every pixel of image n is n, so the batches show which images were chosen."""
    torch = import_torch()
    fault = Text(
        "Each batch should be a pair of images and labels. TensorDataset(x, t) pairs them.",
        "每个批量应是一对图像和标签。TensorDataset(x, t) 可以把它们配成对。",
    )
    require(all(isinstance(pair, (list, tuple)) and len(pair) == 2 for pair in batches), fault)
    got = [len(images) for images, _ in batches]
    want = [min(size, len(x) - start) for start in range(0, len(x), size)]
    fault = Text(
        f"With {len(x)} samples in batches of {size}, the batches should have {want} samples, but "
        f"have {got}.",
        f"{len(x)} 个样本、每批 {size} 个时，各批量的样本数应为 {want}，实际是 {got}。",
    )
    require(got == want, fault)
    images, labels = (torch.cat(parts) for parts in zip(*batches))
    fault = Text(
        f"A batch should have float32 images and int64 labels, but has {images.dtype} and "
        f"{labels.dtype}. Your as_tensors gives those types.",
        f"批量中应是 float32 的图像和 int64 的标签，实际是 {images.dtype} 和 {labels.dtype}。"
        "你的 as_tensors 可以给出正确的类型。",
    )
    require((images.dtype, labels.dtype) == (torch.float32, torch.int64), fault)
    order = images.flatten(1)[:, 0].long().tolist()
    fault = Text(
        "An epoch should have each image once, unchanged, and with its own label.",
        "每一轮中，每幅图像都应原样出现一次，并带着它自己的标签。",
    )
    require(sorted(order) == list(range(len(x))), fault)
    require(close(images.numpy(), x[order]) and close(labels.numpy(), t[order]), fault)
    return list(order)


def _check_loop(answer: Any, rng: Rng) -> None:
    for count, size, epochs in [(4, 2, 1), (25, 10, 3)]:
        _check_one_run(answer, rng, count, size, epochs)


def _check_one_run(answer: Any, rng: Rng, count: int, size: int, epochs: int) -> None:
    """Sample n is row n of the identity, so the model's inputs show which were chosen."""
    torch = import_torch()
    weight, x, t = numbers(rng, 3, count), np.eye(count), rng.integers(3, size=count)
    data, shuffler = torch.utils.data, torch.Generator().manual_seed(int(rng.integers(2**32)))
    pairs = data.TensorDataset(as_images(x), torch.tensor(t))
    loader = data.DataLoader(pairs, size, shuffle=True, generator=shuffler)
    model = watched_model(weight).eval()
    optimizer = Momentum(model, 0.5)
    losses = returned(answer(model, optimizer, loader, epochs))

    calls = [(seen, is_training) for seen, is_training, is_recorded in model.calls if is_recorded]
    batches = [seen.flatten(1).argmax(1).tolist() for seen, _ in calls]
    fault = Text(
        f"With {len(loader)} batches and epochs={epochs}, the model should learn from "
        f"{epochs * len(loader)} batches in all, but got {len(batches)}.",
        f"每轮 {len(loader)} 个批量、epochs={epochs} 时，模型一共应学习 {epochs * len(loader)} "
        f"个批量，实际是 {len(batches)} 个。",
    )
    require(len(batches) == epochs * len(loader), fault)
    require_steps(optimizer, len(batches))
    orders = np.concatenate(batches)
    fault = Text(
        "Walk through the whole loader anew in each epoch. It then gives each sample once, in a "
        "new order.",
        "每一轮都要把 loader 从头到尾重新遍历一遍，这样每个样本恰好出现一次，顺序也是新的。",
    )
    require(np.bincount(orders).tolist() == [epochs] * count, fault)
    require(len(np.unique(orders.reshape(epochs, -1), axis=0)) == epochs, fault)
    fault = Text(
        "The model came in inference mode, and learned in it, with no dropout. Call model.train() "
        "first.",
        "传入的模型处于推理模式，学习时也没有切换，Dropout 不会起作用。请先调用 model.train()。",
    )
    require(all(is_training for _, is_training in calls), fault)

    right_losses, velocity = [], np.zeros_like(weight)
    for rows in batches:
        scores = x[rows] @ weight.T
        right_losses.append(softmax_loss(scores, t[rows]))
        velocity = 0.5 * velocity + (softmax(scores) - np.eye(3)[t[rows]]).T @ x[rows] / len(rows)
        weight = weight - 0.5 * velocity
    fault = Text(
        "The weights end up wrong. Does each batch get one step as in torch_step, with its own "
        "labels, and with the old gradients cleared?",
        "最终的权重不对。每个批量是否都像 torch_step 那样，先清零，再用它自己的标签更新一步？",
    )
    require(close(model.layer.weight.detach().numpy(), weight), fault)
    fault = Text(
        f"Return a list with the loss of every step, as plain numbers. Here that is {len(batches)} "
        "numbers.",
        f"请返回一个列表，依次是每一步的损失，都用普通的数表示。这里应有 {len(batches)} 个数。",
    )
    is_plain = isinstance(losses, (list, np.ndarray)) and not any(map(torch.is_tensor, losses))
    require(is_plain and close(losses, right_losses), fault)


def _trained_a_little(rng: Rng) -> tuple[Any, Momentum]:
    """A model with running statistics, which are not parameters, and an optimizer with a past."""
    torch = import_torch()
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3))
    optimizer = Momentum(model, float(rng.uniform(0.1, 0.2)))
    for _ in range(2):
        (model(torch.tensor(rng.normal(size=(4, 2))).float()) ** 3).mean().backward()
        optimizer.step()
    return model, optimizer


def _values_in(state: Any) -> list[float]:
    if isinstance(state, (dict, list)):
        parts = state.values() if isinstance(state, dict) else state
        return [value for part in parts for value in _values_in(part)]
    return list(np.ravel(np.asarray(state)))


def _check_checkpoint(kind: Any, rng: Rng) -> None:
    """Another object loads a copy of the file, so nothing can get there by another way."""
    model, optimizer = _trained_a_little(rng)
    right = [_values_in(thing.state_dict()) for thing in (model, optimizer)]
    with tempfile.TemporaryDirectory() as scratch:
        here, there = os.path.join(scratch, "here"), os.path.join(scratch, "there")
        os.mkdir(here)
        checkpoint = kind(os.path.join(here, "digits.pt"))
        checkpoint.save(*_trained_a_little(rng))  # an earlier save, which the next one replaces
        checkpoint.save(model, optimizer)
        _require_only_data(os.path.join(here, "digits.pt"))
        shutil.move(here, there)
        model, optimizer = _trained_a_little(rng)
        kind(os.path.join(there, "digits.pt")).load(model, optimizer)
    fault = Text(
        "After load, the model that it was given does not have the saved values. Save all of "
        "model.state_dict(), and put it back with model.load_state_dict.",
        "load 之后，传入的模型并没有得到保存的数值。请保存完整的 model.state_dict()，"
        "再用 model.load_state_dict 放回去。",
    )
    require(_values_in(model.state_dict()) == right[0], fault)
    fault = Text(
        "The model is back, but the optimizer is not. It has state_dict and load_state_dict too.",
        "模型恢复了，优化器却没有。优化器同样有 state_dict 和 load_state_dict。",
    )
    require(_values_in(optimizer.state_dict()) == right[1], fault)
    fault = Text(
        "load gave the model new parameters, so the optimizer still updates the old ones. Let "
        "load_state_dict copy the values into those that are there.",
        "load 给模型换上了新的参数对象，而优化器更新的仍是旧的那些。"
        "请让 load_state_dict 把数值复制到原有的参数里。",
    )
    require(set(model.parameters()) == set(optimizer.param_groups[0]["params"]), fault)


def _require_only_data(path: str) -> None:
    fault = Text("save wrote no file at self.path.", "save 没有在 self.path 处写出文件。")
    require(os.path.isfile(path), fault)
    try:
        import_torch().load(path, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError):
        raise Mistake(
            say(
                "torch.load(path, weights_only=True) refuses the file. Write it with torch.save, "
                "and save what state_dict() returns, not the model or the optimizer itself.",
                "torch.load(path, weights_only=True) 拒绝读取这个文件。请用 torch.save 写文件，"
                "并且保存 state_dict() 的返回值，而不是模型或优化器本身。",
            )
        ) from None


TASKS = [
    Task(
        "DigitNet",
        also=_check_model,
        edition=4,
        hints=[
            Text(
                "Which layers have weights? Make those in __init__. ReLU and pooling have none.",
                "哪些层有权重？把它们放在 __init__ 中创建。ReLU 和池化没有权重。",
            ),
            Text(
                "In forward, print x.shape after each line. nn.Linear's first number must be the "
                "second number of the shape after x.flatten(1).",
                "在 forward 的每一行之后打印 x.shape。nn.Linear 的第一个参数，"
                "必须等于 x.flatten(1) 之后形状中的第二个数。",
            ),
            Text(
                "One stage is x = F.relu(F.max_pool2d(self.conv1(x), 2)). After two of those, "
                "16 maps of 4 by 4 are left, so the last layer is nn.Linear(256, 10).",
                "一级是 x = F.relu(F.max_pool2d(self.conv1(x), 2))。两级之后剩下 16 张 4×4 的"
                "特征图，所以最后一层是 nn.Linear(256, 10)。",
            ),
        ],
    ),
    Task("make_loader", also=_check_loader, edition=4),
    Task("torch_train", also=_check_loop, edition=4),
    Task(
        "Checkpoint",
        also=_check_checkpoint,
        edition=4,
        hints=[
            Text(
                "There are two states to keep, and one file. What can hold two things by name?",
                "要保存的状态有两份，文件却只有一个。什么东西能按名字装下两样东西？",
            ),
            Text(
                "Save a dict that holds both state dicts. torch.load gives that dict back, and "
                "each load_state_dict takes its own part.",
                "保存一个字典，里面装着两份状态字典。torch.load 会把这个字典读回来，"
                "再把各自的那一份交给各自的 load_state_dict。",
            ),
        ],
    ),
]
