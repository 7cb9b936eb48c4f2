"""From two traces of a model to an ONNX file that runs at any batch size.

A formula that says len(x) leaves that number in its trace, in shapes and in arrays such as
np.zeros((len(x), 8)). So the model is traced on 2 samples and on 3. A constant that differs between
the two is written as what it must be for N samples, if it grows in equal steps.
"""

from __future__ import annotations

from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from common._arrays.batches import Batch, for_each_part, parts_of, rows_of, sample_count
from common._arrays.trees import leaves
from common._arrays.types import Array
from common._exchange.in_onnx import write
from common._exchange.tracing import Trace, in_onnx_type

_CANNOT = (
    "The model cannot be written as ONNX: {}. Its steps must not depend on its data or on random "
    "numbers, and the batch size may only set shapes. Loop over steps or layers, but not samples."
)


def build(model: Any, example: Batch) -> bytes:
    """The file's content, once it has given the model's outputs at two other batch sizes."""
    rows = np.arange(263) % sample_count(example)  # 2, 3, 1, and enough to meet a cap like x[:256]
    small, large, *others = (
        for_each_part(in_onnx_type, rows_of(example, part)) for part in np.split(rows, [2, 5, 6])
    )
    graph = _Graph(Trace(write, model, small), Trace(write, model, large))
    # Old versions of the format, which every runtime reads.
    file = helper.make_model(
        graph.whole(), opset_imports=[helper.make_opsetid("", 13)], ir_version=7
    )
    content: bytes = file.SerializeToString()
    for x in others:
        _require_same_outputs(content, graph.input_names, x, leaves(model(x)))
    return content


def _require_same_outputs(content: bytes, names: list[str], x: Batch, wanted: list[Any]) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # its errors come as exceptions too
    try:
        session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        outputs = session.run(None, dict(zip(names, parts_of(x))))
    except Exception as error:  # onnxruntime's errors share no other base
        raise ValueError(_CANNOT.format(f"the file does not run ({error})")) from None
    for found, want in zip(outputs, wanted):
        tolerance = 1e-3 * np.abs(want).max(initial=1e-3, where=np.isfinite(want))
        if found.shape != np.shape(want) or not np.allclose(found, want, 0, tolerance):
            raise ValueError(_CANNOT.format("on other inputs the file differs from predict"))


class _Graph:
    def __init__(self, small: Trace, large: Trace) -> None:
        self._traces, self.input_names = (small, large), [x.name for x in small.inputs]
        self._nodes: list[Any] = []
        self._constants: dict[Any, Any] = {}  # by their content, so that each is stored once
        count = self._add("Gather", self._add("Shape", self.input_names[0]), self._fixed(0))
        self._added_samples = self._add("Sub", count, self._fixed(2))

        if [node.operator for node in small.nodes] != [node.operator for node in large.nodes]:
            raise ValueError(_CANNOT.format("it takes other steps for another batch"))
        for node, twin in zip(small.nodes, large.nodes):
            inputs = [
                a if isinstance(a, str) else self._constant(a, b)
                for a, b in zip(node.inputs, twin.inputs)
            ]
            outputs = [f"{node.output}_sorted"] * (node.operator == "TopK") + [node.output]
            settings: Any = {
                k: _type_code(v) if k == "to" else v for k, v in node.attributes.items()
            }
            self._nodes.append(helper.make_node(node.operator, inputs, outputs, **settings))

    def whole(self) -> Any:
        def described(small: Any, large: Any) -> Any:
            shape = [
                a if a == b else "N" if (a, b) == (2, 3) else None
                for a, b in zip(small.shape, large.shape)
            ]
            return helper.make_tensor_value_info(small.name, _type_code(small.dtype), shape)

        small, large = self._traces
        inputs = list(map(described, small.inputs, large.inputs))
        outputs = list(map(described, small.outputs, large.outputs))
        return helper.make_graph(
            self._nodes, "model", inputs, outputs, list(self._constants.values())
        )

    def _constant(self, small: Array, large: Array) -> str:
        """For an array that is `small` with 2 samples, and `large` with 3."""
        if small.shape == large.shape and np.array_equal(small, large, small.dtype.kind == "f"):
            return self._fixed(small)
        if small.dtype == bool:
            numbers = self._constant(small.astype(np.int64), large.astype(np.int64))
            return self._add("Cast", numbers, to=onnx.TensorProto.BOOL)
        if small.shape == large.shape:
            count = self._add("Cast", self._added_samples, to=_type_code(small.dtype))
            return self._add(
                "Add", self._fixed(small), self._add("Mul", count, self._fixed(large - small))
            )

        # Along an axis that grows with the batch, it is first + place * step.
        axis = int(np.flatnonzero(np.subtract(small.shape, large.shape))[0])
        firsts = [array.take([0], axis) for array in (small, large)]
        seconds = [array.take([1], axis, mode="clip") for array in (small, large)]
        steps = [
            np.subtract(b, a, out=np.zeros_like(a), where=a != b) for a, b in zip(firsts, seconds)
        ]
        length = self._constant(
            np.array(small.shape[axis], np.int64), np.array(large.shape[axis], np.int64)
        )
        places = self._add("Range", self._fixed(0), length, self._fixed(1))
        places = self._add("Reshape", places, self._fixed([-1] + [1] * (small.ndim - axis - 1)))
        places = self._add("Cast", places, to=_type_code(small.dtype))
        return self._add(
            "Add", self._constant(*firsts), self._add("Mul", places, self._constant(*steps))
        )

    def _fixed(self, values: Any) -> str:
        array = in_onnx_type(values)
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant{len(self._constants)}")
        return self._constants[key].name

    def _add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        output = f"for_any_batch{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output


def _type_code(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(in_onnx_type(np.zeros((), dtype)).dtype)
