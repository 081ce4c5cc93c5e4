"""Predicts one row at a time, by reading its Python values straight into a recording (see `replay`)."""

import math
import struct
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.data.columns import FLOAT64
from gpuboost.data.row_arrays import row_array
from gpuboost.data.tables import blaming, column_name
from gpuboost.data.values import Level, plain
from gpuboost.model.replay import Recording, Replays, Sizes, WorkFor
from gpuboost_kernels.steps import Array

NUMBERS = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32])  # need no conversion


class RowProgram:
    """For one thread at a time."""

    def __init__(self, replays: Replays, work_for: WorkFor) -> None:
        self._recording = Recording(replays, work_for, Sizes(1, FLOAT64))
        self._reader = RowReader(replays.encoding.schema, self._recording.values[0])
        self._offsets = self._recording.offsets

    def __call__(self, row: Any, base_margin: Any) -> np.ndarray:
        self._reader.read(row)
        self._offsets[0] = 0 if base_margin is None else self._checked(base_margin)
        return self._recording.result(1)

    def _checked(self, base_margin: Any) -> Any:
        if type(base_margin) in NUMBERS and math.isfinite(base_margin):
            return base_margin
        offsets: Array = row_array(np.reshape(base_margin, (1, -1)), "base_margin", 1, self._recording.tape)
        if np.ndim(base_margin) and offsets.size != self._offsets.size:
            raise ValueError(
                f"base_margin has {offsets.size} values, but there are {self._offsets.size} scores per row"
            )
        return offsets[0]


class RowReader:
    """Writes a row to `values`: numbers, the level codes of categories, and NaN for what is missing."""

    def __init__(self, schema: Schema, values: np.ndarray) -> None:
        self.values = values
        self._keys: Sequence[str | int] = schema.names or range(schema.n_features)
        self._has_names = schema.names is not None
        self._pick = itemgetter(*self._keys, self._keys[0])  # with two keys or more, it gives a tuple
        self._numberings = [*schema.numberings.items()]
        self._write = struct.Struct(f"{schema.n_features}d").pack_into

    def read(self, row: Any) -> None:
        values = self._listed(row)
        feature = 0
        try:
            for feature, numbering in self._numberings:
                value = values[feature]
                level = value if type(value) is str else _level(value, numbering)
                values[feature] = numbering.get(level) or numbering.code_of_unseen(level) or math.nan
            if not NUMBERS.issuperset(map(type, values)):
                for feature, value in enumerate(values):
                    if type(value) not in NUMBERS:
                        values[feature] = _number(value)
        except (TypeError, ValueError, OverflowError):
            with blaming(self._keys[feature]):
                raise
        try:
            self._write(self.values.data, 0, *values)
        except (struct.error, OverflowError):
            raise ValueError("the row has an integer that is too large for a float") from None

    def _listed(self, row: Any) -> list[Any]:
        if hasattr(row, "iloc"):  # a Series is matched as its frame would be
            row = (
                {column_name(label): value for label, value in row.items()}
                if self._has_names
                else row.tolist()
            )
        if hasattr(row, "keys"):
            try:
                return list(self._pick(row)[:-1])
            except (KeyError, IndexError):
                absent = [key for key in self._keys if key not in row.keys()]  # noqa: SIM118
                raise ValueError(
                    f"the row lacks columns that training had: {str(absent[:5])[1:-1]}"
                ) from None
        if isinstance(row, np.ndarray) and row.ndim == 1:
            values = row.tolist() if row.dtype.kind in "biuf" else list(row)
        elif isinstance(row, list | tuple):
            values = list(row)
        else:
            raise TypeError(
                f"a row is a mapping, a list, a tuple or a 1-D array, not this {type(row).__name__}"
            )
        if len(values) != len(self._keys):
            raise ValueError(f"the row has {len(values)} values, but training had {len(self._keys)} columns")
        return values


def _level(value: Any, numbering: dict[Level, int]) -> Any:
    """Categories that are other objects, such as the intervals of `pandas.cut`, go by their text."""
    try:
        return plain(value)
    except TypeError:
        if str(value) not in numbering:
            raise
        return str(value)


def _number(value: Any) -> float:
    number = plain(value)
    if isinstance(number, str):
        raise TypeError(f"{value!r} is a string, but the column held numbers in training")
    return math.nan if number is None else float(number)
