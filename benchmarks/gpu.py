"""What the benchmarks ask of CuPy. These start CUDA, so only a measuring process calls them."""

import functools
from types import ModuleType

import numpy as np

from gpuboost_kernels.cuda.upload import uploaded


@functools.cache
def usable_cupy() -> ModuleType | None:
    """CuPy, if it is installed and sees a GPU."""
    try:
        import cupy

        return cupy if cupy.cuda.runtime.getDeviceCount() else None
    except (ImportError, RuntimeError):
        return None


def upload(array):
    """Peers get gpuboost's own way to upload, since `cupy.asarray` pins a copy of a large array first."""
    return uploaded(_cupy(), array) if isinstance(array, np.ndarray) else _cupy().asarray(array)


def synchronize() -> None:
    _cupy().cuda.runtime.deviceSynchronize()


def release_cached_memory() -> None:
    _cupy().get_default_memory_pool().free_all_blocks()
    _cupy().get_default_pinned_memory_pool().free_all_blocks()


def used_bytes() -> int:
    """The memory in use on the whole device, whichever process or allocator holds it."""
    free, total = _cupy().cuda.runtime.memGetInfo()
    return total - free


def _cupy() -> ModuleType:
    cupy = usable_cupy()
    if cupy is None:
        raise RuntimeError("measuring on a GPU needs a GPU and CuPy (the cuda12 or cuda13 extra)")
    return cupy
