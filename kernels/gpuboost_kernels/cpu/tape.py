"""A CPU backend that notes its launches instead of running them, to replay them with one native call."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuboost_kernels.cpu.backend import CpuBackend
from gpuboost_kernels.cpu.compiler import Task
from gpuboost_kernels.cpu.intrinsics import call_entry
from gpuboost_kernels.cpu.prediction import FEWEST_SWEPT_ROWS, planning, tree_steps
from gpuboost_kernels.cpu.program import prepare
from gpuboost_kernels.cpu.shapley import credit_launch, frames_for
from gpuboost_kernels.cpu.sweeping import Plans
from gpuboost_kernels.portable.layout import Bins, Forest
from gpuboost_kernels.portable.shapley import Tiles, Walks
from gpuboost_kernels.steps import Array, Launch, Steps, in_order


class Tape(CpuBackend):
    """The trees that it adds must not change, so they are planned just once.

    `plans` keeps that work, by the number of trees, for all tapes that add the first trees of one forest.
    """

    def __init__(self, threads: int, plans: dict[int, Plans]) -> None:
        super().__init__(threads)
        self._launches: list[Any] = []
        self._plans = plans
        self._frames: dict[int, Array] = {}

    def run(self, *steps: Steps) -> None:
        self._launches += in_order(steps)

    def program(self) -> Callable[[], None]:
        """It keeps the launches' arrays alive, and releases the interpreter lock while it runs."""
        if any(launch.grid[0] > 1 for launch in self._launches):
            return partial(self.record(self._launches), 1)
        prepared = [prepare(launch.kernel, launch.args) for launch in self._launches]
        table = np.array([(entry.address, words.ctypes.data) for entry, words in prepared], np.int64)
        entry, words = prepare(_call_each, (table,))
        call, address = entry.ctypes, words.ctypes.data

        def replay(alive: object = (self._launches, prepared, table, words)) -> None:
            call(address, 0, 1, 0)

        return replay

    def credit_players(self, walks: Walks, tiles: Tiles, depth: int, interactions: bool) -> Launch:
        """All outputs share their scratch memory, which the tape would otherwise keep for each."""
        frames = self._frames[depth] = self._frames.get(depth) or frames_for(self, depth)
        return credit_launch(self, walks, tiles, depth, interactions, frames)

    def _add_dense_trees(self, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps:
        trees = len(starts)
        if trees not in self._plans and len(bins.rows) >= FEWEST_SWEPT_ROWS:
            plans = Plans.empty(trees)
            super().run(planning(self, forest, starts, plans))
            self._plans[trees] = plans
        return tree_steps(self, bins, forest, starts, scores, self._plans.get(trees))


def _call_each(task: Task, table: Array) -> None:
    for at in range(len(table)):
        if call_entry(table[at, 0], table[at, 1], 0, 1, 0):
            raise RuntimeError
