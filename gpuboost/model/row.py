"""Predicts one row at a time, by replaying the kernels of a batch prediction on buffers that are kept."""

import math
import struct
from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from gpuboost.data import Block, Schema
from gpuboost.data.binning import empty_bins
from gpuboost.data.row_arrays import row_array
from gpuboost.data.tables import blaming
from gpuboost.data.values import Level, plain
from gpuboost.encoding import Encoding
from gpuboost.encoding.writing import widened, write_looked_up
from gpuboost.model.batches import Batch, Work
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.binning import UNSAMPLED_SLOTS, Coding, Tile
from gpuboost_kernels.portable.layout import CODES
from gpuboost_kernels.steps import Array

NUMBERS = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32])  # need no conversion


class RowProgram:
    """For one thread at a time. `work_for(backend, offsets)` must do all its computing in `backend.run`."""

    def __init__(self, encoding: Encoding, outputs: int, work_for: Callable[[Backend, Array], Work]) -> None:
        from gpuboost_kernels.cpu.tape import Tape  # Numba is slow to import

        self._reader, self._tape = RowReader(encoding.schema), Tape()
        self._offsets = np.zeros((1, outputs))
        batch = Batch(slice(0, 1), _codes(self._reader.values, encoding, self._tape))
        self._out = work_for(self._tape, self._offsets)(batch)
        self._replay = self._tape.program()

    def __call__(self, row: Any, base_margin: Any) -> np.ndarray:
        self._reader.read(row)
        self._offsets[0] = 0 if base_margin is None else self._checked(base_margin)
        self._replay()
        return self._out.copy()

    def _checked(self, base_margin: Any) -> Any:
        if type(base_margin) in NUMBERS and math.isfinite(base_margin):
            return base_margin
        offsets: Array = row_array(np.reshape(base_margin, (1, -1)), "base_margin", 1, self._tape)
        if np.ndim(base_margin) and offsets.size != self._offsets.size:
            raise ValueError(
                f"base_margin has {offsets.size} values, but there are {self._offsets.size} scores per row"
            )
        return offsets[0]


class RowReader:
    """Writes a row to `values`: numbers, the level codes of categories, and NaN for what is missing."""

    def __init__(self, schema: Schema) -> None:
        self.values = np.empty(schema.n_features)
        self._keys: Sequence[str | int] = schema.names or range(schema.n_features)
        self._pick = itemgetter(*self._keys, self._keys[0])  # with two keys or more, it gives a tuple
        self._numberings = [*schema.numberings.items()]
        self._write = struct.Struct(f"{schema.n_features}d").pack_into

    def read(self, row: Any) -> None:
        values = self._listed(row)
        feature = 0
        try:
            for feature, numbering in self._numberings:
                value = values[feature]
                values[feature] = numbering.get(
                    value if type(value) is str else _level(value, numbering), math.nan
                )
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


def _codes(values: np.ndarray, encoding: Encoding, backend: Backend) -> Array:
    """Runs, in kernels alone, what turns the reader's values into the codes that trees split on."""
    schema, features = encoding.schema, len(values)
    unwatched = np.zeros(features, np.int32), np.empty((0, CODES)), np.empty((0, UNSAMPLED_SLOTS), np.int64)
    tile, coding = (
        Tile(values, features, 1, 1, features, 0, 0),
        Coding(schema.thresholds(values.dtype), *unwatched),
    )
    bins, wide = (
        empty_bins(1, features, backend, by_column=False),
        np.array(schema.wide_categoricals, np.int64),
    )
    backend.run(backend.bin_values(tile, coding, bins))
    if not encoding.derived:
        return bins.rows
    block = Block(bins.rows, np.empty((len(wide), 1), np.int32))
    codes = widened(backend, bins.rows, len(encoding.sources))
    backend.run(backend.map(_complete, 1, values, wide, block, codes))
    distinct = {derived.columns: derived.cells for derived in encoding.derived.values()}
    cells = {columns: each.of_rows(backend, schema, block) for columns, each in distinct.items()}
    for feature, derived in encoding.derived.items():
        write_looked_up(backend, derived, cells[derived.columns], codes, feature)
    return codes


def _complete(row: int, values: Array, wide: Array, block: Block, codes: Array) -> None:
    """Fills in the block's level codes, and copies its bins to `codes`."""
    for place in range(len(wide)):
        level = values[wide[place]]
        block.level_codes[place, row] = level if level == level else 0
    for feature in range(len(values)):
        codes[row, feature] = block.rows[row, feature]
