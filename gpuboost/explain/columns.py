"""The user's columns as people read them: names and values."""

from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.data.arrays import moved
from gpuboost.data.blocks import open_matching
from gpuboost_kernels.backend import Backend


def column_names(schema: Schema) -> list[str]:
    """Columns without names are x0, x1 and so on, as in scikit-learn."""
    return schema.names or [f"x{column}" for column in range(schema.n_features)]


def column_values(schema: Schema, X: Any, backend: Backend) -> list[np.ndarray]:
    """On the host, in the model's order. Numbers are float64; categories are objects, None if missing."""
    with backend.active():
        table, columns = open_matching(X, schema, backend), []
        rows = table.source_rows(slice(0, len(table)))
        for feature in range(schema.n_features):
            column = table.column(feature)
            if schema.is_categorical[feature]:
                places, levels = column.factorize(rows)
                columns.append(np.array(levels, object)[moved(places, column.xp, np)])
            else:
                columns.append(np.asarray(moved(column.numbers(rows), column.xp, np), np.float64))
        return columns
