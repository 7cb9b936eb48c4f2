"""What chapter 15's checks share. Only a running check imports torch, which others do without."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from ch_examples.workbook._language import Text, say
from ch_examples.workbook.tasks import Mistake, Status, Verdict


class _TorchIsMissing(Mistake):
    """It ends a check as a mistake does, but the task waits, and has not failed."""

    def __init__(self) -> None:
        remedy = say(
            "This task needs PyTorch. Run `%pip install torch`, and restart the kernel.",
            "本题需要 PyTorch。请运行 `%pip install torch`，然后重启内核。",
        )
        super().__init__(remedy)
        self.verdict = Verdict(Status.NOT_RUN, remedy)


def import_torch() -> Any:
    try:
        return importlib.import_module("torch")
    except ModuleNotFoundError:
        raise _TorchIsMissing from None


def require(is_right: object, fault: Text) -> None:
    if not is_right:
        raise Mistake(fault)


def require_a_float(value: Any) -> None:
    fault = Text(
        f"Expected a plain number, but got {type(value).__name__}. Return a tensor's .item().",
        f"应返回普通的数，而你返回的是 {type(value).__name__}。请返回张量的 .item()。",
    )
    require(isinstance(value, (float, np.floating)), fault)


def watched_model(weight: Any) -> Any:
    """One linear layer for images (N, 1, 1, D), which keeps its inputs and modes in `calls`.

    The mode is that of a layer inside it, which is where a dropout would look for it.
    """
    torch = import_torch()
    model, layer = torch.nn.Sequential(), torch.nn.Linear(*weight.shape[::-1], bias=False)
    layer.weight = torch.nn.Parameter(torch.tensor(weight))

    def note(_: Any, inputs: Any) -> None:
        fault = Text(
            "Give the model x as it is. A convolution needs its images whole, and not flattened.",
            "请把 x 原样交给模型。卷积需要完整的图像，不能先把它展平。",
        )
        require(inputs[0].ndim == 4, fault)
        model.calls.append((inputs[0], layer.training, torch.is_grad_enabled()))

    model.calls = []
    model.add_module("flatten", torch.nn.Flatten())
    model.add_module("layer", layer)
    model.flatten.register_forward_pre_hook(note)
    return model


def as_images(x: Any) -> Any:
    """From an array (N, D) to a tensor (N, 1, 1, D)."""
    return import_torch().tensor(x[:, None, None])


class Momentum:
    """Stands in for torch.optim's, which takes seconds to import. Marking would count those."""

    def __init__(self, model: Any, lr: float) -> None:
        self.param_groups: list[dict[str, Any]] = [{"params": list(model.parameters()), "lr": lr}]
        self.velocities: dict[int, Any] = {}
        self.step_count = 0

    def zero_grad(self, set_to_none: bool = True) -> None:
        for parameter in self.param_groups[0]["params"]:
            parameter.grad = None

    def step(self) -> None:
        self.step_count += 1
        for n, parameter in enumerate(self.param_groups[0]["params"]):
            if parameter.grad is not None:
                self.velocities[n] = 0.5 * self.velocities.get(n, 0) + parameter.grad
                parameter.data -= self.param_groups[0]["lr"] * self.velocities[n]

    def state_dict(self) -> dict[str, Any]:
        return {"state": self.velocities, "param_groups": [{"lr": self.param_groups[0]["lr"]}]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.velocities = dict(state_dict["state"])
        self.param_groups[0].update(state_dict["param_groups"][0])


def require_steps(optimizer: Momentum, count: int) -> None:
    fault = Text(
        f"optimizer.step() should be called once for each batch, so {count} in all, but the count "
        f"was {optimizer.step_count}. Leave the update to the optimizer that you are given: it may "
        "be Adam, and it remembers earlier steps.",
        f"每个批量应调用一次 optimizer.step()，共 {count} 次，实际是 {optimizer.step_count} 次。"
        "请把更新交给传入的优化器：它可能是 Adam，而且记着之前各步的情况。",
    )
    require(optimizer.step_count == count, fault)
