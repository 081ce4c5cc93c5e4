"""Brings host data to a GPU, with a bounded amount of pinned memory."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost_kernels.steps import Array

PINNED_BUFFERS = 2
PINNED_BYTES = 32 << 20  # the most in each
MOST_STAGED_BYTES = 1 << 20


def uploaded(cupy: Any, array: np.ndarray) -> Array:
    """`cupy.asarray` would copy a large array to pinned memory, which its pool then keeps for good."""
    if array.nbytes <= MOST_STAGED_BYTES:
        return cupy.asarray(array)
    target = cupy.empty(array.shape, array.dtype.newbyteorder("="))
    target.set(np.ascontiguousarray(array, target.dtype))
    return target


def pinned(cupy: Any, size: int, dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(size * dtype.itemsize), dtype, size)


class Uploader:
    """The host fills one pinned buffer, of `size` items, while the GPU copies the one before."""

    def __init__(self, cupy: Any, size: int, dtype: np.dtype) -> None:
        self._cupy, self._size, self._dtype = cupy, size, dtype
        self._in_flight: deque[tuple[np.ndarray, Any]] = deque()

    def send(self, target: Array, fill: Callable[[np.ndarray], None]) -> None:
        """Does not wait. The copy to the flat `target` follows the current stream's earlier work."""
        buffer, stream = self._free_buffer(), self._cupy.cuda.get_current_stream()
        fill(buffer[: target.size])
        target.set(buffer[: target.size], stream=stream)
        self._in_flight.append((buffer, stream.record()))

    def close(self) -> None:
        """Pinned memory must not return to its pool while a copy reads it."""
        while self._in_flight:
            self._in_flight[0][1].synchronize()
            self._in_flight.popleft()

    def _free_buffer(self) -> np.ndarray:
        if len(self._in_flight) < PINNED_BUFFERS:
            return pinned(self._cupy, self._size, self._dtype)
        self._in_flight[0][1].synchronize()
        return self._in_flight.popleft()[0]
