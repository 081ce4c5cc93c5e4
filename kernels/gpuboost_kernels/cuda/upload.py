"""Brings host data to a GPU, with a bounded amount of pinned memory."""

from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost_kernels.steps import Array

PINNED_BUFFERS = 2
MOST_STAGED_BYTES = 1 << 20


def uploaded(cupy: Any, array: np.ndarray) -> Array:
    """`cupy.asarray` would copy a large array to pinned memory, which its pool then keeps for good."""
    if array.nbytes <= MOST_STAGED_BYTES:
        return cupy.asarray(array)
    target = cupy.empty(array.shape, array.dtype.newbyteorder("="))
    target.set(np.ascontiguousarray(array, target.dtype))
    return target


class Uploader:
    """The host fills one pinned buffer while the GPU copies, and then works on, the one before.

    Copies go to the current stream, after the kernels that read the last one, so one buffer on the
    device is enough. Those kernels take a small part of the time that the copy does.
    """

    def __init__(self, cupy: Any, size: int, dtype: np.dtype) -> None:
        self._cuda, self._target = cupy.cuda, cupy.empty(size, dtype)
        self._in_flight: deque[tuple[np.ndarray, Any]] = deque()

    def send(self, size: int, fill: Callable[[np.ndarray], None]) -> Array:
        """Returns, without waiting, a flat device array that is valid until the next call."""
        pinned = self._free_buffer()
        fill(pinned[:size])
        stream, target = self._cuda.get_current_stream(), self._target[:size]
        target.set(pinned[:size], stream=stream)
        self._in_flight.append((pinned, stream.record()))
        return target

    def close(self) -> None:
        """Pinned memory must not return to its pool while a copy reads it."""
        while self._in_flight:
            self._in_flight[0][1].synchronize()
            self._in_flight.popleft()

    def _free_buffer(self) -> np.ndarray:
        if len(self._in_flight) < PINNED_BUFFERS:
            memory = self._cuda.alloc_pinned_memory(self._target.nbytes)
            return np.frombuffer(memory, self._target.dtype, self._target.size)
        self._in_flight[0][1].synchronize()
        return self._in_flight.popleft()[0]
