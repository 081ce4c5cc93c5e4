"""The backend primitives, as launches of CUDA kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from gpuboost_kernels.backend import Backend, Program, Size, as_pair, blocks_for
from gpuboost_kernels.cuda import lifting
from gpuboost_kernels.portable.layout import Bins, Forest, Growth, Search
from gpuboost_kernels.steps import Array, Function, Launch, Steps

THREADS = 256
TEAM_THREADS = 512
BLOCKS_PER_MULTIPROCESSOR = 8
MAX_GRID_HEIGHT = 65535
HISTOGRAM_BYTES = 2 << 30


class CudaBackend(Backend):
    """`device` is a `device.Gpu`, or anything else that can stand in for one."""

    tile_rows = 512

    def __init__(self, device: Any) -> None:
        self.device, self.xp, self.name = device, device.xp, f"cuda:{device.number}"

    def active(self) -> AbstractContextManager[Any]:
        return self.device.active()

    def to_host(self, array: Array) -> np.ndarray:
        return self.device.to_host(array)

    def grid(self, count: int, height: int = 1, per_block: int = THREADS) -> tuple[int, int]:
        """Enough blocks to fill the GPU, in `height` rows; a kernel strides over the rest of `count`."""
        most = BLOCKS_PER_MULTIPROCESSOR * self.device.multiprocessors // max(height, 1)
        return blocks_for(count, per_block, most), max(height, 1)

    def map(self, item: Function, size: Size, *args: Any, cost: int = 1) -> Launch:
        count, lanes = as_pair(size)
        kernel = lifting.map_kernel(item, isinstance(size, tuple))
        return Launch(kernel, self.grid(count, min(lanes, MAX_GRID_HEIGHT)), (count, lanes, args), THREADS)

    def sum(self, item: Function, count: int, limbs: Array, *args: Any) -> Launch:
        grid = self.grid(count, len(limbs), 4 * THREADS)
        return Launch(lifting.sum_kernel(item), grid, (count, limbs, args), THREADS)

    def tally(self, item: Function, count: int, counts: Array, *args: Any) -> Launch:
        return Launch(
            lifting.tally_kernel(item), self.grid(count, len(counts)), (count, counts, args), THREADS
        )

    def team(self, work: Function, teams: int, *args: Any) -> Launch:
        return Launch(lifting.team_kernel(work), (teams,), (args,), TEAM_THREADS)

    def wave_limits(self, bytes_per_tree: int, leaves: int) -> tuple[int, int, int]:
        raise NotImplementedError

    def feature_blocks(self, features: int) -> int:
        raise NotImplementedError

    def partition(self, growth: Growth, columns: Array, trees: int) -> Steps:
        raise NotImplementedError

    def splitter(self, search: Search, growth: Growth, bins: Bins) -> Callable[[Array, int], Steps]:
        raise NotImplementedError

    def add_trees(self, rows: Array, forest: Forest, starts: Array, scores: Array) -> Steps:
        raise NotImplementedError

    def _record_native(self, steps: list[Any], replayed: bool) -> Program:
        calls = [self.device.bind(launch) for launch in steps]
        if replayed:
            calls = [self.device.graph(calls)]

        def program(times: int) -> None:
            for call in calls * times:
                call()

        return program
