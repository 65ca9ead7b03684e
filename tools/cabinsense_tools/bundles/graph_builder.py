"""A small way to write ONNX graphs by hand."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

Shape = Sequence[int | str | None]

_OPSET, _IR_VERSION = 17, 8  # old enough for any onnxruntime that a head unit may have


class GraphBuilder:
    """Starts empty, or from an existing graph whose outputs are to be replaced."""

    def __init__(self, content: bytes | None = None) -> None:
        self.graph = onnx.load_from_string(content).graph if content else onnx.GraphProto(name="cabinsense")
        self.old_outputs = [output.name for output in self.graph.output]
        del self.graph.output[:]

    def input(self, name: str, shape: Shape) -> str:
        self.graph.input.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        return name

    def output(self, name: str, shape: Shape) -> None:
        self.graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))

    def constant(self, value: ArrayLike) -> str:
        array = np.asarray(value)
        name = f"constant{len(self.graph.initializer)}"
        stored = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.graph.initializer.append(numpy_helper.from_array(stored, name))
        return name

    def node(self, operator: str, *inputs: str | ArrayLike, **attributes: Any) -> str:
        """Inputs that are not names become constants. Returns the output's name."""
        names = [part if isinstance(part, str) else self.constant(part) for part in inputs]
        output = f"{operator.lower()}{len(self.graph.node)}"
        self.graph.node.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def linear(self, source: str, weights: ArrayLike, bias: ArrayLike) -> str:
        """`weights` is (outputs, inputs)."""
        return self.node("Gemm", source, weights, bias, transB=1)

    def finish(self) -> bytes:
        model = helper.make_model(self.graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION)
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())
