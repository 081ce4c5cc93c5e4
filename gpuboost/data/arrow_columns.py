"""Columns in Arrow memory: PyArrow's, Polars' and those of pandas' extension types."""

from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.data.columns import FLOAT32, ArrayColumn, Column, Rows, array_column, in_use
from gpuboost.data.values import Level, plain
from gpuboost_kernels.steps import Array

WINDOW_ROWS = 1 << 20  # picking rows of a chunked array joins its chunks, so that is done in windows
TEXT = {pa.string(), pa.large_string(), pa.binary(), pa.large_binary()}
VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}  # few functions take them
NARROW = {pa.null(), pa.bool_(), pa.int8(), pa.uint8(), pa.int16(), pa.uint16(), pa.float16(), pa.float32()}


class ArrowColumn(Column):
    def __init__(self, values: pa.ChunkedArray) -> None:
        self._values = values
        if values.type in NARROW:
            self.precision = FLOAT32

    @property
    def is_categorical(self) -> bool:
        kind = self._values.type
        return pa.types.is_dictionary(kind) or kind in TEXT or kind in VIEWS

    def numbers(self, rows: Rows) -> Array:
        if isinstance(rows, slice):
            return _numbers(self._values[rows])
        windows = np.split(rows, np.searchsorted(rows, range(rows[0], rows[-1], WINDOW_ROWS)[1:]))
        return np.concatenate([_numbers(self._read(window)) for window in windows if len(window)])

    def factorize(self, rows: Rows) -> tuple[Array, list[Level | None]]:
        return factorize(self._read(rows))

    def _read(self, rows: Rows) -> pa.ChunkedArray:
        if isinstance(rows, slice):
            return without_views(self._values[rows])
        return without_views(self._values[rows[0] : rows[-1] + 1]).take(rows - rows[0])


def arrow_column(values: Any) -> Column:
    """From an array that PyArrow can convert, or anything that exports an Arrow stream of one column."""
    if not hasattr(values, "__arrow_c_stream__"):
        values = pa.array(values)
    if not isinstance(values, pa.ChunkedArray):
        values = pa.chunked_array(values)
    kind = values.type
    # Polars exports Python objects as their addresses, in fixed-size binary.
    is_opaque = type(kind) is pa.FixedSizeBinaryType or isinstance(kind, pa.BaseExtensionType)
    if is_opaque or pa.types.is_nested(kind) or pa.types.is_interval(kind):
        raise TypeError(f"values of type {kind} are not supported")
    is_number = pa.types.is_integer(kind) or pa.types.is_floating(kind)
    if is_number and values.num_chunks == 1 and not values.null_count:
        return ArrayColumn(values.chunk(0).to_numpy())
    return ArrowColumn(values)


def factorize(values: np.ndarray | pa.ChunkedArray) -> tuple[np.ndarray, list[Level | None]]:
    """As `Column.factorize`, by hashing."""
    values = pa.chunked_array([values]) if isinstance(values, np.ndarray) else values
    if values.type in (pa.null(), pa.float16()):
        values = values.cast(pa.float32())
    encoded = values.dictionary_encode().combine_chunks()
    places, used = in_use(encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy(), len(encoded.dictionary))
    entries = encoded.dictionary.take(used)
    listed = _numbers(entries).tolist() if pa.types.is_temporal(entries.type) else entries.to_pylist()
    return places, [None, *map(plain, listed)]


def without_views(values: pa.ChunkedArray) -> pa.ChunkedArray:
    kind = values.type
    if pa.types.is_dictionary(kind):
        # Chunks may have dictionaries of their own, which together outgrow a narrow index.
        return values.cast(pa.dictionary(pa.int64(), VIEWS.get(kind.value_type, kind.value_type)))
    return values.cast(VIEWS[kind]) if kind in VIEWS else values


def _numbers(values: pa.Array | pa.ChunkedArray) -> np.ndarray:
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.string()).cast(pa.float64())  # the direct cast is not correctly rounded
    elif values.type in (pa.null(), pa.bool_()):
        values = values.cast(pa.float32())
    return array_column(values.to_numpy(zero_copy_only=False)).numbers(slice(None))
