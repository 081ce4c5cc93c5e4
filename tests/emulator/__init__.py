"""Runs the compiled CUDA kernels on the CPU, behind the interface of `gpuboost_kernels.cuda.device.Gpu`.

Each CUDA thread is a fiber, and blocks, warps and lanes run in a shuffled order. It cannot see a
missing atomic, a memory-ordering race or speed.
"""

import ctypes
import threading

import numpy as np

from emulator.arrays import PAGED, DeviceArray, EmulatedCupy, allocate, free_bytes, pages_of
from emulator.host_code import SHARED_BYTES, fibers, load
from gpuboost_kernels.arguments import flatten, packed, signature
from gpuboost_kernels.cuda.compiler import Compilation
from gpuboost_kernels.cuda.faults import explaining_faults

PARAMETER_BYTES = 4096
FAULTS = {
    1: "part of a warp missed a warp-wide operation",
    2: "it wrote past its shared memory",
    3: "it used a negative index",
}
KERNELS = {}  # every kernel that has run: its compilation and its engine
ONE_AT_A_TIME = threading.Lock()


class Emulator:
    xp, count, multiprocessors, architecture = EmulatedCupy(), 1, 2, (9, 0)

    def __init__(self, number=0):
        self.number = self.bus_id = number

    def active(self):
        return explaining_faults(self)

    def nccl(self):
        return None

    def free_bytes(self):
        return free_bytes()

    def paged(self, shape):
        array = DeviceArray(allocate(shape, "u1", PAGED))
        array.fill(0)
        return array

    def is_paged(self, array):
        return id(pages_of(array.host)) in PAGED

    def to_host(self, array):
        return self.xp.asnumpy(array)

    def bind(self, launch):
        """Freezes the arguments now, as capturing a graph does."""
        words = np.frombuffer(packed(flatten(launch.args, lambda array: array.host.ctypes.data)), np.int64)
        grid = (*launch.grid, 1, 1)[:3]
        assert launch.shared_bytes <= SHARED_BYTES and words.nbytes <= PARAMETER_BYTES
        assert min(grid) >= 1 and max(grid[1:]) <= 65535 and launch.threads in range(32, 1025, 32)
        key = launch.kernel, signature(launch.args), launch.threads
        with ONE_AT_A_TIME:
            if key not in KERNELS:
                compilation = Compilation(*key)
                KERNELS[key] = compilation, load(compilation)
        entries = [
            ctypes.c_void_p(KERNELS[key][1].get_function_address(f)) for f in ("thread_main", "poison")
        ]

        def call():
            with ONE_AT_A_TIME:
                sizes = map(int, (*grid, launch.threads, launch.shared_bytes))
                if fault := fibers().run_grid(*entries, words.tobytes(), *sizes):
                    raise RuntimeError(f"{launch.kernel.__name__}: {FAULTS[fault]}")

        return call

    def graph(self, calls):
        return lambda: [call() for call in calls]
