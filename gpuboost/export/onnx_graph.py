"""Builds an ONNX graph one operator at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

ML = "ai.onnx.ml"
OPSETS = {"": 17, ML: 4}
ML_OPERATORS = {"LabelEncoder", "TreeEnsembleRegressor"}
IR_VERSION = 9


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Graph:
    """A tensor is known by its name. The `reserved` names are the user's, and no other takes one."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []

    def free_name(self, name: str) -> str:
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def input(self, name: str, dtype: Any, row_shape: Sequence[int] = ()) -> str:
        self._inputs.append(_described(name, dtype, row_shape))
        return name

    def output(self, name: str, tensor: str, dtype: Any, row_shape: Sequence[int] = ()) -> None:
        name = self.free_name(name)
        self._nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._outputs.append(_described(name, dtype, row_shape))

    def apply(self, operator: str, *arguments: Any, results: int = 1, **attributes: Any) -> str:
        """The operator's first result. An argument that is not a name becomes a constant."""
        inputs = [each if isinstance(each, str) else self._constant(each) for each in arguments]
        names = [self.free_name(f"{operator}_{len(self._nodes)}_{place}") for place in range(results)]
        for key, value in attributes.items():
            attributes[key] = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
        domain = ML if operator in ML_OPERATORS else ""
        self._nodes.append(helper.make_node(operator, inputs, names, domain=domain, **attributes))
        return names[0]

    def cast(self, tensor: str, dtype: Any) -> str:
        return self.apply("Cast", tensor, to=element_type(dtype))

    def as_column(self, vector: str) -> str:
        return self.apply("Unsqueeze", vector, [1])

    def column(self, matrix: str, place: int) -> str:
        return self.apply("Gather", matrix, place, axis=1)

    def look_up(self, tensor: str, keys: np.ndarray, first: int, default: int) -> str:
        """Numbers the `keys` from `first`, as int64."""
        return self.apply(
            "LabelEncoder",
            tensor,
            keys_tensor=keys,
            values_tensor=np.arange(first, first + len(keys)),
            default_tensor=np.array([default]),
        )

    def model(self) -> ModelProto:
        graph = helper.make_graph(self._nodes, "gpuboost", self._inputs, self._outputs, self._constants)
        opsets = [helper.make_opsetid(domain, version) for domain, version in OPSETS.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION, producer_name="gpuboost")

    def _constant(self, value: Any) -> str:
        name = self.free_name(f"constant_{len(self._constants)}")
        self._constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _described(name: str, dtype: Any, row_shape: Sequence[int]) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(dtype), ["rows", *row_shape])
