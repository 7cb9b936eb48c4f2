"""Tensor's errors in Chinese. `common` speaks only English, so these are found by their words."""

from __future__ import annotations

import re

from ch_examples.workbook._language import current_language

_BUILD_ANEW = "请把各部分收进列表再用 np.stack 合并，或者用 np.where 选值。"
_NO_GRADIENT = "如果这里不需要梯度，请传入 tensor.data。"
_IN_CHINESE = {
    r"backward\(\) starts from one number": "backward() 要从一个数出发，而这个 Tensor 不止一个数。"
    "请先对它取 np.mean 或 np.sum，或者传入它的梯度：backward(dout)。",
    r"backward got a gradient of shape": "传给 backward 的梯度，形状必须和输出相同。",
    r"Writing a Tensor's result": "把 Tensor 的结果写进普通数组会丢失梯度。"
    "请写 `a = a + x`，不要用 `a += x` 或 out=。",
    r".* does not work on tensors": "这个函数不接受这样的参数。Tensor 要按位置传入；"
    f"要换数据类型，请写 tensor.astype(dtype)。{_NO_GRADIENT}",
    r"`w -= \.\.\.` would make": "`w -= ...` 只会得到一个新的 Tensor，权重本身不变。"
    "要更新权重，请写 `w.data -= ...`；交给优化器的也应是 w.data。",
    r"A Tensor cannot become": f"Tensor 不能变成普通数组或 float，否则会丢失梯度。{_BUILD_ANEW}"
    "在 formula 中调用别的层，请写 layer(x)。只想取数值，请写 tensor.data 或 tensor.item()。",
    r"A Tensor cannot be changed": f"Tensor 不能原地修改，因为 backward 还要用旧值。{_BUILD_ANEW}"
    "要更新权重，请修改它的 .data。",
    r".* has no gradient rule": "这个函数没有梯度规则。请改用别的函数，"
    f"或者用 common.autograd.rule 添加规则。{_NO_GRADIENT}",
    r"A Tensor has no ": "Tensor 没有这个属性或方法。"
    "请对它使用 NumPy 或 common.functions 中的函数，例如 np.exp(x)、relu(x)。"
    "只想取数值，请写 tensor.data。",
    r".* has no gradient for one of the tensors": "有一个 Tensor 得不到梯度。"
    f"Tensor 要按位置传入，Tensor 的列表要先用 np.stack 合并。{_NO_GRADIENT}",
    r"backward\(\) cannot be called inside": "不能在 formula、损失函数或 grad 里面调用 backward()。"
    "请写 slope = grad(function)(x)，grad 来自 common.autograd。",
    r"grad differentiates by": "grad 对第一个参数求导，它必须是数、数组、层、网络，"
    "或者由它们组成的元组、列表或字典。其他东西请作为后面的参数传入。",
    r"This function uses a view": "这个函数用到了调用之前就取好的权重视图（例如 W.T），"
    "它的梯度会丢失。请在函数里面再取视图。",
    r"A second derivative runs": "求二阶导数时会把这条规则再运行一次，而两次的结果不同。"
    "请在规则外面生成随机数，再作为参数传入。",
    r"An earlier backward\(\) has freed": "之前的 backward() 已经释放了这张计算图的一部分。"
    "请重新做一次前向传播，或者把几个损失相加后只调用一次 backward()。"
    "要更新权重，请写 `w.data -= ...`。",
}


def translation_of(error: BaseException | None) -> str:
    """Empty in English, and for any other error."""
    if current_language() != "zh":
        return ""
    return next((text for words, text in _IN_CHINESE.items() if re.match(words, str(error))), "")
