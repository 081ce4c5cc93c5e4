"""Checks the arguments that have a value for each row: labels, weights, offsets, query ids and events."""

from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from gpuboost.data.arrays import as_array, first_true, moved, on_host
from gpuboost.data.shards import Shard
from gpuboost.data.values import is_missing
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array

Numbering = Callable[[int], int]  # gives a row the number that the user knows it by

MATRICES = "y", "base_margin"
NUMERIC = "sample_weight", "base_margin"


def row_array(
    value: Any, argument: str, n_rows: int, backend: Backend, number_of: Numbering = int
) -> Array | None:
    """The value as an array of its own type. A device array stays there, unless the backend is the CPU."""
    if value is None:
        return None
    array, xp = as_array(value, argument, backend)
    if backend.xp is np:
        array, xp = moved(array, xp, np), np
    if array.ndim not in ((1, 2) if argument in MATRICES else (1,)) or 0 in array.shape[1:]:
        expected = "1-D or 2-D" if argument in MATRICES else "1-D"
        raise ValueError(
            f"{argument} must be {expected} with a value for each row, not of shape {array.shape}"
        )
    if len(array) != n_rows:
        raise ValueError(
            f"X and {argument} have inconsistent numbers of samples: {n_rows} and {len(array)} rows"
        )
    if array.dtype.kind in "OT":
        _refuse(
            _unusable_objects(array), array, number_of, argument, "must not contain NaN, None or infinity"
        )
    if argument == "y" and array.dtype == object and all(isinstance(each, Decimal) for each in array.flat):
        array = _from_decimals(array)
    if argument in NUMERIC and array.dtype.kind not in "biuf":
        array = _as_numbers(array, number_of, argument)
    if array.dtype.kind in "fmM":
        _refuse(~xp.isfinite(array), array, number_of, argument, "must not contain NaN, None or infinity")
    return array


def weighted_rows(weights: Array | None, shard: Shard) -> np.ndarray | None:
    """The rows of positive weight, or None if that is all of them."""
    if weights is None or shard.limits(weights)[0] > 0:
        return None
    # On the host, because CuPy takes a denormal float32 for 0.
    values = on_host(weights)
    _refuse(values < 0, values, shard.number_of, "sample_weight", "must not be negative")
    rows = np.flatnonzero(values > 0)
    if not shard.peers.total(len(rows)):
        raise ValueError("sample_weight is zero in every row, from row 0 on: some weight must be positive")
    return rows


def _refuse(faults: Array, array: Array, number_of: Numbering, argument: str, rule: str) -> None:
    if cell := first_true(faults):
        value = array[cell] if isinstance(array, np.ndarray) else array[cell].item()
        raise ValueError(f"{argument} {rule}, but row {number_of(cell[0])} has {value}")


def _unusable_objects(array: np.ndarray) -> np.ndarray:
    items = array.ravel().tolist()
    if set(map(type, items)) <= {str, int, bool}:
        return np.zeros(array.shape, bool)
    return np.array([is_missing(item) or item in (np.inf, -np.inf) for item in items]).reshape(array.shape)


def _as_numbers(array: np.ndarray, number_of: Numbering, argument: str) -> np.ndarray:
    numbers = [hasattr(item, "__float__") and not isinstance(item, str | bytes) for item in array.flat]
    faults = ~np.array(numbers, bool).reshape(array.shape) | (array.dtype.kind != "O")
    _refuse(faults, array, number_of, argument, "must hold numbers")
    return array.astype(np.float64)


def _from_decimals(array: np.ndarray) -> np.ndarray:
    """Databases export their integers as decimals too."""
    if any(each != int(each) for each in array.flat):
        return array.astype(np.float64)
    kind = np.int64 if abs(array).max() < 2**63 else object
    return np.array([*map(int, array.flat)], kind).reshape(array.shape)
