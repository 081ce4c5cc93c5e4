"""The backend primitives, as launches of CPU kernels."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from gpuboost_kernels.backend import Backend, Program, Size, as_pair, blocks_for
from gpuboost_kernels.cpu import lifting
from gpuboost_kernels.cpu.program import NativeProgram
from gpuboost_kernels.portable.layout import Bins, Forest, Growth, Search
from gpuboost_kernels.steps import Array, Function, Launch, Repeat, Step, Steps, in_order

ITEMS_PER_TASK = 4096  # less work than this is not worth handing to another thread
TASKS_PER_THREAD = 4  # evens out threads that run at different speeds
HISTOGRAM_BYTES = 1 << 30


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    tile_rows = 2048

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def tasks(self, work: int) -> tuple[int]:
        """The grid for a launch that is worth about `work` rows of simple arithmetic."""
        return (blocks_for(work, ITEMS_PER_TASK, TASKS_PER_THREAD * self.threads if self.threads > 1 else 1),)

    def map(self, item: Function, size: Size, *args: Any, cost: int = 1) -> Launch:
        count, lanes = as_pair(size)
        kernel = lifting.map_kernel(item, isinstance(size, tuple))
        return Launch(kernel, self.tasks(count * lanes * cost), (count, lanes, args))

    def sum(self, item: Function, count: int, limbs: Array, *args: Any) -> Launch:
        return Launch(lifting.sum_kernel(item), self.tasks(count), (count, limbs, args))

    def tally(self, item: Function, count: int, counts: Array, *args: Any) -> Launch:
        return Launch(lifting.tally_kernel(item), self.tasks(count), (count, counts, args))

    def team(self, work: Function, teams: int, *args: Any) -> Launch:
        return Launch(lifting.team_kernel(work), (teams,), (args,))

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

    def _is_native(self, step: Step) -> bool:
        if isinstance(step, Repeat):
            return all(map(self._is_native, in_order(step.body)))
        return super()._is_native(step)

    def _record_native(self, steps: list[Any], replayed: bool) -> Program:
        return NativeProgram(steps, self.threads)
