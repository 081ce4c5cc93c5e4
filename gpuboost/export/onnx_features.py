"""The inputs of an ONNX graph, and the operators that turn them into the trees' features."""

import numpy as np

from gpuboost.data import Schema
from gpuboost.encoding import Encoding
from gpuboost.encoding.cells import Cells
from gpuboost.explain.columns import column_names
from gpuboost.export.onnx_graph import Graph
from gpuboost.export.splits import ExportError, are_int64, levels_as_text, rounded_edges
from gpuboost.model.codes import codes_by_level
from gpuboost_kernels.portable.layout import MISSING


class Features:
    """A numeric feature is its column's value, and any other is its code.

    Named columns are an input each. So are unnamed ones that do not fit in one matrix, "X", of `precision`.
    """

    def __init__(self, graph: Graph, encoding: Encoding, precision: type) -> None:
        self._graph, self._encoding, self._precision = graph, encoding, precision
        self._level_codes: dict[int, str] = {}
        self._cells: dict[tuple[int, ...], str] = {}
        schema, names = encoding.schema, column_names(encoding.schema)
        self._levels = {column: _typed_levels(schema, column, precision) for column in schema.numberings}
        types = [
            self._levels[column].dtype if column in self._levels else precision
            for column in range(len(names))
        ]
        if "" in names:
            raise ExportError(f"column {names.index('')} has an empty name, which an ONNX input cannot have")
        if schema.names is None and all(each == precision for each in types):
            self._matrix = graph.input(graph.free_name("X"), precision, [len(names)])
        else:
            self._matrix, self._inputs = "", [*map(graph.input, names, types)]

    def matrix(self, features: list[int]) -> str:
        """(rows, features), in the precision of the inputs."""
        graph = self._graph
        if self._matrix and not self._levels:
            return graph.apply("Gather", self._matrix, features, axis=1)
        return graph.apply("Concat", *(graph.as_column(self._feature(each)) for each in features), axis=1)

    def _feature(self, feature: int) -> str:
        columns = self._encoding.sources[feature]
        if len(columns) == 2:
            derived = self._encoding.derived[feature]
            codes, places = np.append(derived.codes, derived.unseen), self._cell(derived.cells)
        elif columns[0] in self._levels:
            codes, places = codes_by_level(self._encoding, feature), self._level_code(columns[0])
        else:
            return self._column(feature)
        return self._graph.cast(self._graph.apply("Gather", codes.astype(np.uint8), places), self._precision)

    def _column(self, column: int) -> str:
        return self._graph.column(self._matrix, column) if self._matrix else self._inputs[column]

    def _cell(self, cells: Cells) -> str:
        if cells.columns not in self._cells:
            graph, (first, second) = self._graph, map(self._level_code, cells.columns)
            key = graph.apply("Add", graph.apply("Mul", first, cells.stride), second)
            self._cells[cells.columns] = graph.look_up(key, cells.keys, first=0, default=len(cells))
        return self._cells[cells.columns]

    def _level_code(self, column: int) -> str:
        if column not in self._level_codes:
            code = self._category_code if column in self._levels else self._bin_code
            self._level_codes[column] = code(column)
        return self._level_codes[column]

    def _category_code(self, column: int) -> str:
        graph, levels, values = self._graph, self._levels[column], self._column(column)
        if not len(levels):  # a lookup needs a key
            levels = np.array(["" if levels.dtype == object else 0], levels.dtype)
            return graph.look_up(values, levels, first=MISSING, default=MISSING)
        return graph.look_up(values, levels, first=1, default=MISSING)

    def _bin_code(self, column: int) -> str:
        graph, schema, values = self._graph, self._encoding.schema, self._column(column)
        edges = rounded_edges(schema, self._precision)[column, : len(schema.edges[column]) + 1]
        above = graph.cast(graph.apply("Greater", graph.as_column(values), edges), np.int64)
        code = graph.apply("Add", graph.apply("ReduceSum", above, [1], keepdims=0), 1)
        return graph.apply("Where", graph.apply("IsNaN", values), MISSING, code)


def _typed_levels(schema: Schema, column: int, precision: type) -> np.ndarray:
    """The levels in the first type that holds them exactly. Floats come first, because they have NaN."""
    levels = [*schema.numberings[column]]
    if schema.identifiers.get(column):
        return np.array(levels_as_text(schema, column), object)
    if not levels and (schema.names is None or column in schema.identifiers):
        return np.empty(0, precision)
    if levels and not any(isinstance(level, str) for level in levels):
        with np.errstate(over="ignore"):
            for dtype in (precision, np.float64):
                if np.array(levels, dtype).tolist() == levels:
                    return np.array(levels, dtype)
    return (
        np.array(levels, np.int64) if are_int64(levels) else np.array(levels_as_text(schema, column), object)
    )
