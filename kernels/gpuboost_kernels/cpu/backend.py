"""The backend primitives, as launches of CPU kernels."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np

from gpuboost_kernels.arguments import signature
from gpuboost_kernels.backend import Backend, Size, Stage, as_pair, blocks_for
from gpuboost_kernels.compile_farm import Job
from gpuboost_kernels.cpu import (
    histogram,
    lifting,
    memory,
    partition,
    prediction,
    shapley,
    sparse_histogram,
    splitting,
)
from gpuboost_kernels.cpu.binning import binning_kernel
from gpuboost_kernels.cpu.compiler import compile_kernel, is_awaited
from gpuboost_kernels.cpu.program import NativeProgram, call_in_turn
from gpuboost_kernels.portable.binning import Coding, Tile
from gpuboost_kernels.portable.layout import Bins, Forest, Growth, Search
from gpuboost_kernels.portable.reading import code_reader
from gpuboost_kernels.portable.shapley import Tiles, Walks
from gpuboost_kernels.portable.sparse import Entries, SparseRows
from gpuboost_kernels.running import Program
from gpuboost_kernels.steps import Array, Function, Launch, Repeat, Step, Steps, in_order

ITEMS_PER_TASK = 16384  # less work than this is not worth handing to another thread
TASKS_PER_THREAD = 4  # evens out threads that run at different speeds
HISTOGRAM_BYTES = 1 << 30
HISTOGRAM_BYTES_PER_THREAD = 1 << 20  # a larger histogram gives several threads work by itself


class CpuBackend(Backend):
    name = "cpu"
    xp = np
    run_length = 64
    tile_rows = partition.TILE_ROWS

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.most_tasks = TASKS_PER_THREAD * threads if threads > 1 else 1  # in a launch

    def active(self) -> AbstractContextManager[Any]:
        return nullcontext()

    def to_host(self, array: Array) -> np.ndarray:
        return array

    def free_bytes(self) -> int:
        return memory.free_bytes()

    def paged(self, shape: tuple[int, ...]) -> Array:
        return memory.paged(shape)

    def is_paged(self, array: Array) -> bool:
        return memory.is_paged(array)

    def tasks(self, work: int) -> tuple[int]:
        """The grid for a launch that is worth about `work` rows of simple arithmetic."""
        return (blocks_for(work, ITEMS_PER_TASK, self.most_tasks),)

    def map(self, item: Function, size: Size, *args: Any, cost: int = 1) -> Launch:
        count, lanes = as_pair(size)
        kernel = lifting.map_kernel(item, isinstance(size, tuple))
        return Launch(kernel, self.tasks(count * lanes * cost), (count, lanes, args))

    def _sum(self, item: Function, count: int, limbs: Array, args: tuple[Any, ...]) -> Launch:
        return Launch(lifting.sum_kernel(item), self.tasks(count), (count, limbs, args))

    def _maximum(self, item: Function, count: int, peak: Array, args: tuple[Any, ...]) -> Launch:
        return Launch(lifting.maximum_kernel(item), self.tasks(count), (count, peak, args))

    def _tally(self, item: Function, count: int, counts: Array, args: tuple[Any, ...]) -> Launch:
        return Launch(lifting.tally_kernel(item), self.tasks(count), (count, counts, args))

    def team(self, work: Function, teams: int, *args: Any) -> Launch:
        return Launch(lifting.team_kernel(work), (teams,), (args,))

    def bin_values(self, tile: Tile, coding: Coding, bins: Bins) -> Launch:
        kernel = binning_kernel(tile, coding, bins)
        return Launch(kernel, self.tasks(tile.rows * tile.features // 8), (tile, coding, bins))

    def _table_copies(self, count: int, size: int) -> int:
        return blocks_for(count, max(ITEMS_PER_TASK, 4 * size), self.threads)

    def _scatter(self, item: Function, count: int, tables: Array, args: tuple[Any, ...]) -> Launch:
        return Launch(lifting.scatter_kernel(item), (len(tables),), (count, tables, args))

    def wave_limits(self, slot_bytes: int, slots: int, leaves: int) -> tuple[int, int, int]:
        """Waves cost little here, so speculation is kept just wide enough to occupy the threads."""
        trees = min(self.threads, HISTOGRAM_BYTES // (slot_bytes * slots))
        width = max(self.threads, leaves // 32) // (1 + slot_bytes // HISTOGRAM_BYTES_PER_THREAD)
        return HISTOGRAM_BYTES, max(trees, 1), max(width, 1)

    def feature_blocks(self, features: int) -> int:
        return -(-features // histogram.BLOCK_FEATURES)

    def partition(self, growth: Growth, bins: Bins, trees: int) -> Steps:
        (code, table), parts = code_reader(bins), -(-self.tasks(trees * growth.rows.shape[2])[0] // trees)
        return Launch(partition.partition_kernel(code), (trees * parts,), (growth, table, trees))

    def splitter(self, search: Search, growth: Growth, bins: Bins) -> Stage:
        """If nothing must come between, a histogram is scanned while it is still in the cache."""
        if self.peers.size > 1 or isinstance(bins.rows, SparseRows):
            return super().splitter(search, growth, bins)
        return splitting.building_stage(self, search, growth, bins, scans=True)

    def _dense_builder(self, search: Search, growth: Growth, bins: Bins) -> Stage:
        return splitting.building_stage(self, search, growth, bins, scans=False)

    def _sparse_builder(self, search: Search, growth: Growth, entries: Entries) -> Stage:
        spares = sparse_histogram.spare_histograms(self.threads, growth)
        return lambda statistics, _: sparse_histogram.building_steps(
            self, search, growth, entries, statistics, spares
        )

    def _scanner(self, search: Search, growth: Growth) -> Stage:
        return splitting.scanning_stage(self, search, growth)

    def credit_players(self, walks: Walks, tiles: Tiles, depth: int, interactions: bool) -> Launch:
        return shapley.credit_launch(self, walks, tiles, depth, interactions)

    def _add_dense_trees(self, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps:
        return prediction.tree_steps(self, bins, forest, starts, scores)

    def _compile_job(self, launch: Launch) -> Job | None:
        source = launch.kernel, signature(launch.args)
        return partial(compile_kernel, *source) if is_awaited(*source) else None

    def _is_native(self, step: Step) -> bool:
        if isinstance(step, Repeat):
            return all(map(self._is_native, in_order(step.body)))
        return super()._is_native(step)

    def _record_native(self, steps: list[Any], replayed: bool) -> Program:
        if not replayed and all(isinstance(step, Launch) and step.grid == (1,) for step in steps):
            return partial(call_in_turn, steps)
        return NativeProgram(steps, self.threads)
