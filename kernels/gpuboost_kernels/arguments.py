"""How arrays, scalars and (named) tuples of them reach a kernel. Both devices use Numba's layout."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost_kernels.steps import Array


@dataclass(frozen=True)
class Records:
    """A structured array on a device. CuPy has none, so the last axis of `storage` is raw bytes."""

    storage: Array
    dtype: np.dtype

    def __getitem__(self, rows: slice) -> "Records":
        return Records(self.storage[rows], self.dtype)


def signature(value: Any) -> Hashable:
    """A description of the value's type that is cheap to hash and has a stable `repr`."""
    if isinstance(value, tuple):
        return (type(value), *map(signature, value))
    if isinstance(value, Records):
        return value.dtype, value.storage.ndim - 1
    if isinstance(value, int | float | np.generic):
        return np.asarray(value).dtype, None
    return value.dtype, value.ndim


def numba_type(described: Any) -> Any:
    from numba import from_dtype, types

    if isinstance(described[0], type):
        return types.BaseTuple.from_types([numba_type(item) for item in described[1:]], described[0])
    dtype, dimensions = described
    return from_dtype(dtype) if dimensions is None else types.Array(from_dtype(dtype), dimensions, "C")


def flatten(value: Any, address: Callable[[Array], int]) -> Iterator[np.generic]:
    """Numba passes an array as (meminfo, parent, size, itemsize, data, *shape, *strides)."""
    if isinstance(value, tuple):
        for item in value:
            yield from flatten(item, address)
    elif isinstance(value, int | float | np.generic):
        yield np.asarray(value)[()]
    else:
        array, itemsize = value.storage if isinstance(value, Records) else value, value.dtype.itemsize
        if not array.flags.c_contiguous:
            raise ValueError("kernels take C-contiguous arrays only")
        shape = array.shape[:-1] if isinstance(value, Records) else array.shape
        head = 0, 0, array.nbytes // itemsize, itemsize, address(array)
        yield from map(np.int64, (*head, *shape, *array.strides[: len(shape)]))


def packed(scalars: Iterator[np.generic]) -> np.ndarray:
    """Flattened arguments in memory, eight bytes each."""
    return np.frombuffer(b"".join(scalar.tobytes().ljust(8, b"\0") for scalar in scalars), np.int64)
