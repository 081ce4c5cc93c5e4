"""Checks the arguments that say how a table is binned, and which of its rows are meant."""

import operator
from typing import Any

import numpy as np

from gpuboost.data.arrays import as_array, moved
from gpuboost.data.schema import Schema
from gpuboost.devices import is_integer
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import CODES

MAX_BIN = CODES - 1


def categorical_positions(chosen: Any, names: list[str] | None, n_features: int) -> set[int]:
    """The columns that a `categorical_features` parameter adds: by name, by position or as a mask."""
    if isinstance(chosen, str) and chosen == "auto":
        return set()
    if isinstance(chosen, str) or not np.iterable(chosen):
        raise ValueError(
            f"categorical_features must be 'auto' or a list of names or positions, not {chosen!r}"
        )
    items, places = list(chosen), {name: place for place, name in enumerate(names or ())}
    if len(items) == n_features and all(isinstance(item, bool | np.bool_) for item in items):
        return set(np.flatnonzero(items).tolist())
    for item in items:
        if not (item in places if isinstance(item, str) else is_integer(item) and 0 <= item < n_features):
            known = "X has no column names" if names is None else "X has no such column"
            reason = known if isinstance(item, str) else f"positions run from 0 to {n_features - 1}"
            raise ValueError(f"categorical_features has {item!r}, but {reason}")
    return {places[item] if isinstance(item, str) else operator.index(item) for item in items}


def checked_max_bin(max_bin: Any) -> int:
    if not (is_integer(max_bin) and 2 <= max_bin <= MAX_BIN):
        raise ValueError(f"max_bin must be an integer from 2 to {MAX_BIN}, not {max_bin!r}")
    return int(max_bin)


def check_agreement(schema: Schema, categorical: set[int], max_bin: int | None, owner: str) -> None:
    """Refuses to bin otherwise than the schema's `owner` was. A `max_bin` of None asks for nothing."""
    if max_bin not in (None, schema.max_bin):
        raise ValueError(f"max_bin is {max_bin}, but the {owner} was binned with {schema.max_bin}")
    if numeric := sorted(feature for feature in categorical if not schema.is_categorical[feature]):
        raise ValueError(f"categorical_features has column {numeric[0]}, which is numeric in the {owner}")


def row_positions(rows: Any, n_rows: int, backend: Backend) -> np.ndarray:
    index = rows if isinstance(rows, slice) else moved(*as_array(rows, "rows", backend), np)
    if not isinstance(index, slice) and (index.ndim != 1 or (index.size and index.dtype.kind not in "biu")):
        raise ValueError("rows must be a slice, a boolean mask or a 1-D array of positions")
    picked = np.arange(n_rows)[index if isinstance(index, slice) or index.size else slice(0)]
    if not len(picked):
        raise ValueError("rows selects nothing, and a Dataset needs at least one row")
    return picked
