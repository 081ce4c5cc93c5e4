"""How arrays, scalars and (named) tuples of them reach a kernel. Both devices use Numba's layout."""

import struct
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost_kernels.steps import Array

SCALARS = int, float, np.generic
INTEGER = np.dtype(np.int64), None


@dataclass(frozen=True)
class Records:
    """A structured array on a device. CuPy has none, so the last axis of `storage` is raw bytes."""

    storage: Array
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.storage[rows], self.dtype)


def signature(value: Any) -> Hashable:
    """A description of the value's type that is cheap to hash and has a stable `repr`."""
    if type(value) is int:
        return INTEGER
    if isinstance(value, tuple):
        return (type(value), *map(signature, value))
    if isinstance(value, Records):
        return value.dtype, value.storage.ndim - 1
    if isinstance(value, SCALARS):
        return np.asarray(value).dtype, None
    return value.dtype, value.ndim


def numba_type(described: Any) -> Any:
    from numba import from_dtype, types

    if isinstance(described[0], type):
        return types.BaseTuple.from_types([numba_type(item) for item in described[1:]], described[0])
    dtype, dimensions = described
    return from_dtype(dtype) if dimensions is None else types.Array(from_dtype(dtype), dimensions, "C")


def flatten(value: Any, address: Callable[[Array], int]) -> list[int | np.generic]:
    """Numba passes an array as (meminfo, parent, size, itemsize, data, *shape, *strides).

    A Python integer stands for an int64.
    """
    scalars: list[Any] = []
    for item in value if isinstance(value, tuple) else (value,):
        if type(item) is int:
            scalars.append(item)
        elif isinstance(item, tuple):
            scalars += flatten(item, address)
        elif isinstance(item, SCALARS):
            scalars.append(np.asarray(item)[()])
        else:
            is_records, itemsize = isinstance(item, Records), item.dtype.itemsize
            array = item.storage if is_records else item
            if not array.flags.c_contiguous:
                raise ValueError("kernels take C-contiguous arrays only")
            scalars += 0, 0, array.nbytes // itemsize, itemsize, address(array)
            scalars += array.shape[:-1] + array.strides[:-1] if is_records else array.shape + array.strides
    return scalars


def packed(scalars: list[int | np.generic]) -> bytes:
    """Flattened arguments in memory, eight bytes each."""
    return struct.pack(f"{len(scalars)}q", *[each if type(each) is int else _word(each) for each in scalars])


def _word(scalar: Any) -> int:
    return int.from_bytes(scalar.tobytes().ljust(8, b"\0"), sys.byteorder, signed=True)
