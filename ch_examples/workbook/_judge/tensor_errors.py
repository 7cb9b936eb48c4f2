"""The errors of Tensor, grad and AutoLayer in Chinese, by the names that `common` gives them."""

from __future__ import annotations

from ch_examples.workbook._language import current_language

_BUILD_ANEW = "请把各部分收进列表再用 np.stack 合并，或者用 np.where 选值。"
_NO_GRADIENT = "如果这里不需要梯度，请传入 tensor.data。"
_IN_CHINESE = {
    "start_of_many_numbers": "backward() 要从一个数出发，而这个 Tensor 不止一个数。"
    "请先对它取 np.mean 或 np.sum，或者传入它的梯度：backward(dout)。",
    "dout_of_another_shape": "传给 backward 的梯度，形状必须和输出相同。",
    "would_write_into_an_array": "把 Tensor 的结果写进普通数组会丢失梯度。"
    "请写 `a = a + x`，不要用 `a += x` 或 out=。",
    "unfitting_arguments": "这个函数不接受这样的参数。Tensor 要按位置传入；"
    f"要换数据类型，请写 tensor.astype(dtype)。{_NO_GRADIENT}",
    "update_would_be_lost": "`w -= ...` 只会得到一个新的 Tensor，权重本身不变。"
    "要更新权重，请写 `w.data -= ...`；交给优化器的也应是 w.data。",
    "would_leave_the_graph": f"Tensor 不能变成普通数组或 float，否则会丢失梯度。{_BUILD_ANEW}"
    "在 formula 中调用别的层，请写 layer(x)。只想取数值，请写 tensor.data 或 tensor.item()。",
    "changed_in_place": f"Tensor 不能原地修改，因为 backward 还要用旧值。{_BUILD_ANEW}"
    "要更新权重，请修改它的 .data。",
    "no_rule": "这个函数没有梯度规则。请改用别的函数，"
    f"或者用 common.autograd.rule 添加规则。{_NO_GRADIENT}",
    "no_attribute": "Tensor 没有这个属性或方法。"
    "请对它使用 NumPy 或 common.functions 中的函数，例如 np.exp(x)、relu(x)。"
    "只想取数值，请写 tensor.data。",
    "no_gradient_for_an_argument": "有一个 Tensor 得不到梯度。"
    f"Tensor 要按位置传入，Tensor 的列表要先用 np.stack 合并。{_NO_GRADIENT}",
    "backward_within_grad": "不能在 formula、损失函数或 grad 里面调用 backward()。"
    "请写 slope = grad(function)(x)，grad 来自 common.autograd。",
    "first_argument_is_no_number": "grad 对第一个参数求导，它必须是数、数组、层、网络，"
    "或者由它们组成的元组、列表或字典。其他东西请作为后面的参数传入。",
    "earlier_view": "这个函数用到了调用之前就取好的权重视图（例如 W.T），"
    "它的梯度会丢失。请在函数里面再取视图。",
    "rule_gave_another_result": "求二阶导数时会把这条规则再运行一次，而两次的结果不同。"
    "请在规则外面生成随机数，再作为参数传入。",
    "graph_was_freed": "之前的 backward() 已经释放了这张计算图的一部分。"
    "请重新做一次前向传播，或者把几个损失相加后只调用一次 backward()。"
    "要更新权重，请写 `w.data -= ...`。",
    "unexpected_pair": "传给 grad 的函数必须返回一个数。如果还要返回别的东西，"
    "请返回 (数, 其他) 这样的一对，并传入 has_aux=True；两者缺一不可。",
    "value_is_not_one_number": "传给 grad 的函数必须返回一个数。"
    "请在最后取 np.mean 或 np.sum，并检查是否漏了 `return`。",
    "value_without_weights": "这个函数的值与模型要学习的权重无关。请在函数里面调用模型，"
    "确认模型没有被冻结，并且中间不要经过 .data、.item() 或 argmax。",
    "argument_by_another_name": "这个函数没有用到它的第一个参数，"
    "而是通过别的名字把同一个数组当作常量来用。请用参数来计算。"
    "要对模型的权重求梯度，请传入模型本身：grad(function)(model)['W1']。"
    "如果梯度本来就应该是 0，请传入这个数组的副本。",
    "no_formula": "AutoLayer 的子类需要定义 `def formula(self, x)`。",
    "formula_returned_none": "formula 返回了 None。是不是漏了 `return`？",
    "unfitting_inputs": "传入的输入个数与 formula 的参数不符。"
    "给网络传多个输入时，请把它们放在一个元组里：(x, condition)。",
    "layer_never_trained": "formula 调用了一个层，而它的参数永远得不到训练。请在 __init__ 中"
    "创建这个层，并保存在属性、列表或字典里。如果它本来就不该学习，请把它冻结。",
    "late_parameter": "这个参数是在调用过程中才创建的，来不及求梯度。请在 __init__ 中创建它。"
    "如果它不是权重，请在 param_names 中只列出其他参数。",
    "first_derivatives_only": "手写的 backward 只能给出一阶导数。"
    "要求二阶导数，请把这个层写成 AutoLayer 的 formula。",
}


def translation_of(error: BaseException | None) -> str:
    """Empty in English, and for any other error."""
    return _IN_CHINESE.get(getattr(error, "fault", ""), "") if current_language() == "zh" else ""
