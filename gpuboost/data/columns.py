"""The column layer: any column reads as numbers or as categories, some rows at a time."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.data.values import COMPLEX_DATA, Level, plain, seconds
from gpuboost_kernels.steps import Array

type Rows = slice | np.ndarray  # a range, or increasing row numbers

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


def precision_for(dtype: np.dtype) -> np.dtype:
    """The narrower float type that holds every value of this one."""
    return FLOAT32 if dtype.kind in "biuf" and np.can_cast(dtype, FLOAT32) else FLOAT64


class Column(ABC):
    xp: Any = np  # the module of the arrays that it returns
    precision: np.dtype = FLOAT64

    @property
    def is_categorical(self) -> bool:
        """It holds strings, or its type says that it holds categories."""
        return False

    @abstractmethod
    def numbers(self, rows: Rows) -> Array:
        """Of any numeric type, with NaN for missing values."""

    @abstractmethod
    def factorize(self, rows: Rows) -> tuple[Array, list[Level | None]]:
        """Each row's place in a list of plain values, and that list. A value may be listed twice."""


class ArrayColumn(Column):
    """Numbers on either device, or NumPy's dates and strings."""

    def __init__(self, values: Array, xp: Any = np) -> None:
        self._values, self.xp, self.precision = values, xp, precision_for(values.dtype)

    @property
    def is_categorical(self) -> bool:
        return self._values.dtype.kind in "SU"

    def numbers(self, rows: Rows) -> Array:
        values = self._values[rows]
        return seconds(values) if values.dtype.kind in "mM" else values

    def factorize(self, rows: Rows) -> tuple[Array, list[Level | None]]:
        values = self.numbers(rows)
        if values.dtype.kind == "f":
            values = values.astype(self.precision, copy=False)
        if self.xp is not np:
            if values.dtype.kind == "f":  # CuPy sorts a negative NaN first, and merges it with the next value
                values = self.xp.where(self.xp.isnan(values), values.dtype.type(np.nan), values)
            distinct, places = self.xp.unique(values, return_inverse=True)
            return places, [*map(plain, self.xp.asnumpy(distinct).tolist())]
        from gpuboost.data.arrow_columns import factorize

        return factorize(values.astype(values.dtype.newbyteorder("="), copy=False))


class ObjectColumn(Column):
    """Python objects. A column that holds any string is categorical."""

    def __init__(self, values: np.ndarray) -> None:
        self._values = values

    @cached_property
    def _types(self) -> set[type]:
        return set(map(type, self._values))

    @property
    def is_categorical(self) -> bool:
        return any(issubclass(kind, str | bytes) for kind in self._types)

    def numbers(self, rows: Rows) -> Array:
        values = self._values[rows]
        native = self._types <= {float, int, bool, type(None)}
        return np.asarray(values if native else [*map(plain, values)], FLOAT64)

    def factorize(self, rows: Rows) -> tuple[Array, list[Level | None]]:
        values = self._values[rows].tolist()
        if not self._types <= {str, int, bool, type(None)}:
            values = [value if type(value) is str else plain(value) for value in values]
        places = {value: place for place, value in enumerate(dict.fromkeys(values))}
        return np.fromiter(map(places.__getitem__, values), np.int32, len(values)), list(places)


class CategoryColumn(Column):
    """pandas' categories: an index into them for each row, or -1."""

    precision = FLOAT32

    def __init__(self, indices: np.ndarray, categories: Any) -> None:
        self._indices, self._categories = indices, categories

    @property
    def is_categorical(self) -> bool:
        return True

    def numbers(self, rows: Rows) -> Array:
        raise TypeError("categories are not numbers")

    def factorize(self, rows: Rows) -> tuple[Array, list[Level | None]]:
        places, used = in_use(self._indices[rows], len(self._categories))
        categories = self._categories if len(used) == len(self._categories) else self._categories[used]
        return places, [None, *map(_category, categories.tolist())]


def in_use(indices: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Renumbers indices into a dictionary from 1, with 0 for -1, and lists the entries in use."""
    shifted = np.add(indices, 1, dtype=np.intp)
    used = np.zeros(size + 1, bool)
    used[shifted], used[0] = True, True
    return shifted if used.all() else (np.cumsum(used) - 1)[shifted], np.flatnonzero(used[1:])


def array_column(values: Array, xp: Any = np) -> Column:
    if values.dtype.kind in "OT":
        return ObjectColumn(values.astype(object, copy=False))
    if values.dtype.kind == "c":
        raise ValueError(COMPLEX_DATA)
    if values.dtype.kind not in "biufmMSU":
        raise TypeError(f"values of type {values.dtype} are not supported")
    return ArrayColumn(values, xp)


def pandas_column(series: Any) -> Column:
    if isinstance(series.dtype, np.dtype):
        return array_column(series.to_numpy())
    if series.dtype.name == "category":
        return CategoryColumn(series.array.codes, series.array.categories)
    if not hasattr(series.array, "__arrow_array__") and series.dtype.kind != "M":
        return array_column(np.asarray(series))
    from gpuboost.data.arrow_columns import arrow_column

    return arrow_column(series.array)


def _category(value: Any) -> Level | None:
    """Other objects, such as the intervals of `pandas.cut`, go by their text."""
    try:
        return plain(value)
    except TypeError:
        return str(value)
