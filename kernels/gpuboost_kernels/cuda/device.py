"""One GPU, through CuPy: arrays, kernel loading, launches and graphs."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import cupy
import numpy as np

from gpuboost_kernels.arguments import flatten, signature
from gpuboost_kernels.cuda import memory
from gpuboost_kernels.cuda.compiler import Compilation
from gpuboost_kernels.cuda.faults import explaining_faults
from gpuboost_kernels.cuda.lowering import OLDEST_ARCHITECTURE
from gpuboost_kernels.steps import Array, Function, Launch


class Gpu:
    """Work goes to CuPy's current stream, so it is ordered with the caller's own."""

    xp = cupy

    def __init__(self, number: int) -> None:
        self.count = cupy.cuda.runtime.getDeviceCount()
        if number >= self.count:
            raise RuntimeError(f"there is no GPU {number}: CUDA sees {self.count}")
        self.number = number
        device = cupy.cuda.Device(number)
        self.multiprocessors = device.attributes["MultiProcessorCount"]
        self.architecture = divmod(int(device.compute_capability), 10)
        if self.architecture < OLDEST_ARCHITECTURE:
            raise RuntimeError(
                "its compute capability is {}.{}, below {}.{}".format(
                    *self.architecture, *OLDEST_ARCHITECTURE
                )
            )

    @contextmanager
    def active(self) -> Iterator[None]:
        with cupy.cuda.Device(self.number), cupy.cuda.using_allocator(memory.Lease(self.number).malloc):
            stream = cupy.cuda.get_current_stream()
            try:
                # Leaving any stream's `with`, as a capture does, undoes the caller's `stream.use()`.
                with stream, explaining_faults(self):
                    yield
            finally:
                stream.use().synchronize()
                memory.release_unused(self.number)

    @property
    def bus_id(self) -> str:
        return cupy.cuda.Device(self.number).pci_bus_id

    def nccl(self) -> Any:
        """CuPy's binding. If the library is not installed, CuPy warns and this is None."""
        from cupy.cuda import nccl

        return nccl if nccl.available else None

    def free_bytes(self) -> int:
        with cupy.cuda.Device(self.number) as device:
            memory.release_callers_cache(device.mem_info[0])
            free, limit = device.mem_info[0] + memory.POOL.free_bytes(), memory.POOL.get_limit()
            return min(free, limit - memory.POOL.used_bytes()) if limit else free  # CUPY_GPU_MEMORY_LIMIT

    def paged(self, shape: tuple[int, ...]) -> Array:
        """Page-locked host memory, mapped into the GPU's addresses: kernels stream it over the bus."""
        size = math.prod(shape)
        pages = cupy.cuda.PinnedMemory(size, cupy.cuda.runtime.hostAllocMapped)
        mapped = cupy.cuda.UnownedMemory(pages.ptr, size, pages, self.number)
        array = cupy.ndarray(shape, np.uint8, cupy.cuda.MemoryPointer(mapped, 0))
        array.fill(0)
        return array

    def is_paged(self, array: Array) -> bool:
        return isinstance(array.data.mem, cupy.cuda.UnownedMemory)

    def to_host(self, array: Array) -> np.ndarray:
        return cupy.asnumpy(array)

    def bind(self, launch: Launch) -> Callable[[], None]:
        """Compiles and loads the kernel; calling the result launches it."""
        source = launch.kernel, signature(launch.args), launch.threads
        function = _load(source, launch.shared_bytes, self.architecture, self.number)
        scalars = tuple(flatten(launch.args, lambda array: array.data.ptr))
        return lambda: function(launch.grid, (launch.threads,), scalars, shared_mem=launch.shared_bytes)

    def graph(self, calls: list[Callable[[], None]]) -> Callable[[], None]:
        """Captures the launches, without running them; calling the result replays them."""
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                for call in calls:
                    call()
            finally:
                graph = stream.end_capture()
        return lambda alive=calls: graph.launch()  # type: ignore[misc]


@cache
def _load(source: tuple[Function, Hashable, int], shared_bytes: int, architecture: Any, number: int) -> Any:
    """A module belongs to the GPU of that `number`."""
    cubin = Compilation(*source).cubin(architecture)
    module = cupy.cuda.Module()
    module.load(cubin.code)
    function = module.get_function(cubin.entry)
    if shared_bytes:
        limit = cupy.cuda.driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        cupy.cuda.driver.funcSetAttribute(function.ptr, limit, shared_bytes)
    return function
