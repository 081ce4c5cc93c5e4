"""A GPU's memory, from a pool of gpuboost's own, so that emptying it leaves the caller's pool alone."""

import weakref
from typing import Any

import cupy

POOL = cupy.cuda.MemoryPool()  # for all GPUs and for good: CuPy never frees the unused blocks of a dead pool


def release_unused(number: int) -> None:
    with cupy.cuda.Device(number):
        POOL.free_all_blocks()


def release_callers_cache(free_bytes: int = 0) -> None:
    """CuPy's own pool keeps what the caller's arrays have left. It goes once it matters beside the rest."""
    pool = cupy.get_default_memory_pool()
    if pool.free_bytes() > free_bytes // 8:
        pool.free_all_blocks()


class Lease:
    """Allocates for one piece of work. Arrays that outlive the work, such as a dataset's, keep it alive.

    When the last of them goes, the pool is emptied again.
    """

    def __init__(self, number: int) -> None:
        weakref.finalize(self, release_unused, number).atexit = False

    def malloc(self, size: int) -> Any:
        try:
            pointer = POOL.malloc(size)
        except cupy.cuda.memory.OutOfMemoryError:
            release_callers_cache()
            pointer = POOL.malloc(size)
        if size:
            pointer.mem.lease = self
        return pointer
