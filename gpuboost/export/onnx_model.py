"""A model as an ONNX graph from raw columns to predictions."""

from typing import Any

import numpy as np

from gpuboost.explain.columns import column_names
from gpuboost.export.onnx_features import Features
from gpuboost.export.onnx_graph import Graph
from gpuboost.export.onnx_links import linked
from gpuboost.export.onnx_trees import ensemble_attributes
from gpuboost.export.splits import ExportError, summed_trees, used_features
from gpuboost.model.model import Model

PRECISIONS = {"float32": np.float32, "float64": np.float64}


def onnx_bytes(model: Model, classes: np.ndarray | None, precision: str) -> bytes:
    if not isinstance(precision, str) or precision not in PRECISIONS:
        raise ValueError(f"precision must be 'float32' or 'float64', not {precision!r}")
    graph, loss = Graph(column_names(model.schema)), model.loss
    raw = _raw_scores(graph, model, PRECISIONS[precision])
    predictions = linked(graph, raw, loss)
    if classes is None:
        _output(graph, "prediction", predictions, loss.link()[1])
    else:
        _labels(graph, raw, model, classes)
        probabilities = graph.apply("Slice", predictions, [0], [len(classes)], [1])
        graph.output("probabilities", probabilities, np.float64, [len(classes)])
    _output(graph, "raw", raw, loss.outputs)
    return graph.model().SerializeToString()


def _raw_scores(graph: Graph, model: Model, precision: type) -> str:
    """Float64 (rows, outputs), in the target's units."""
    trees, outputs = summed_trees(model), model.loss.outputs
    features = used_features(trees) or [0]
    matrix = Features(graph, model.encoding, precision).matrix(features)
    scores = graph.apply(
        "TreeEnsembleRegressor", matrix, **ensemble_attributes(model, trees, features, precision)
    )
    scaled = graph.apply("Mul", graph.cast(scores, np.float64), float(model.units.scale))
    raw = graph.apply("Add", scaled, model.units.shifts(outputs))
    if not model.needs_offsets:
        return raw
    offsets = graph.input(graph.free_name("base_margin"), precision, [outputs] if outputs > 1 else [])
    return graph.apply(
        "Add", raw, graph.cast(offsets if outputs > 1 else graph.as_column(offsets), np.float64)
    )


def _output(graph: Graph, name: str, matrix: str, columns: int) -> None:
    """As from `predict`, a single column is a vector."""
    if columns == 1:
        graph.output(name, graph.column(matrix, 0), np.float64)
    else:
        graph.output(name, matrix, np.float64, [columns])


def _labels(graph: Graph, raw: str, model: Model, classes: np.ndarray) -> None:
    def positive() -> str:
        return graph.cast(graph.apply("Greater", raw, 0.0), np.int64)

    if model.loss.task == "multilabel":
        graph.output("label", positive(), np.int64, [len(classes)])
        return
    several, labels = model.loss.outputs > 1, _typed_labels(classes)
    numbers = graph.apply("ArgMax", raw, axis=1, keepdims=0) if several else graph.column(positive(), 0)
    graph.output("label", graph.apply("Gather", labels, numbers), labels.dtype)


def _typed_labels(classes: np.ndarray) -> np.ndarray:
    listed: list[Any] = classes.tolist()
    if all(isinstance(label, str | bytes) for label in listed):
        return np.array(listed, object)
    labels = np.array(listed) if classes.dtype == object else classes
    if labels.dtype.kind not in "biuf":
        raise ExportError(f"ONNX labels are numbers, booleans or strings, but a class is {classes[0]!r}")
    return labels
