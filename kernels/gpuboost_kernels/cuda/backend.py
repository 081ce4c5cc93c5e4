"""The backend primitives, as launches of CUDA kernels."""

from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from gpuboost_kernels.arguments import signature
from gpuboost_kernels.backend import Backend, Size, Stage, as_pair, blocks_for
from gpuboost_kernels.compile_farm import Job
from gpuboost_kernels.cuda import histogram, lifting, partition, prediction, scan, shapley
from gpuboost_kernels.cuda.binning import BINNING_THREADS, binning_kernel, patches
from gpuboost_kernels.cuda.compiler import Compilation
from gpuboost_kernels.cuda.lifting import MAX_GRID_HEIGHT
from gpuboost_kernels.cuda.sparse_histogram import sparse_histogram_kernel
from gpuboost_kernels.cuda.team import TEAM_THREADS
from gpuboost_kernels.cuda.upload import uploaded
from gpuboost_kernels.portable.binning import Coding, Tile
from gpuboost_kernels.portable.layout import Bins, Forest, Growth, Search
from gpuboost_kernels.portable.reading import code_reader
from gpuboost_kernels.portable.shapley import Tiles, Walks
from gpuboost_kernels.portable.sparse import Entries
from gpuboost_kernels.running import Program
from gpuboost_kernels.steps import Array, Function, Launch, Steps

THREADS = 256
BLOCKS_PER_MULTIPROCESSOR = 8
HISTOGRAM_BYTES = 2 << 30
SCATTER_CELLS = 1 << 16  # enough addresses for global atomics not to queue
MOST_TABLE_COPIES = 128
MOST_TREES = 128  # in one wave
MOST_FEATURE_BLOCKS = 32  # one lane of the planner compares a node's candidates


class CudaBackend(Backend):
    """`device` is a `device.Gpu`, or anything else that can stand in for one."""

    run_length = 1
    tile_rows = partition.TILE_ROWS

    def __init__(self, device: Any, threads: int) -> None:
        self.threads = threads
        self.device, self.xp, self.name = device, device.xp, f"cuda:{device.number}"

    def active(self) -> AbstractContextManager[Any]:
        return self.device.active()

    def to_host(self, array: Array) -> np.ndarray:
        return self.device.to_host(array)

    def to_device(self, array: Any) -> Array:
        is_plain = isinstance(array, np.ndarray) and not array.dtype.names
        return super().to_device(uploaded(self.xp, array) if is_plain else array)

    def free_bytes(self) -> int:
        return self.device.free_bytes()

    def paged(self, shape: tuple[int, ...]) -> Array:
        return self.device.paged(shape)

    def is_paged(self, array: Array) -> bool:
        return self.device.is_paged(array)

    def grid(self, count: int, height: int = 1, per_block: int = THREADS) -> tuple[int, int]:
        """Enough blocks to fill the GPU, in `height` rows; a kernel strides over the rest of `count`."""
        most = BLOCKS_PER_MULTIPROCESSOR * self.device.multiprocessors // max(height, 1)
        return blocks_for(count, per_block, most), max(height, 1)

    def map(self, item: Function, size: Size, *args: Any, cost: int = 1) -> Launch:
        count, lanes = as_pair(size)
        kernel = lifting.map_kernel(item, isinstance(size, tuple))
        return Launch(kernel, self.grid(count, min(lanes, MAX_GRID_HEIGHT)), (count, lanes, args), THREADS)

    def _sum(self, item: Function, count: int, limbs: Array, args: tuple[Any, ...]) -> Launch:
        grid = self.grid(count, min(len(limbs), MAX_GRID_HEIGHT), 4 * THREADS)
        return Launch(lifting.sum_kernel(item), grid, (count, limbs, args), THREADS)

    def _maximum(self, item: Function, count: int, peak: Array, args: tuple[Any, ...]) -> Launch:
        return Launch(
            lifting.maximum_kernel(item), self.grid(count, 1, 4 * THREADS), (count, peak, args), THREADS
        )

    def _tally(self, item: Function, count: int, counts: Array, args: tuple[Any, ...]) -> Launch:
        return Launch(
            lifting.tally_kernel(item), self.grid(count, len(counts)), (count, counts, args), THREADS
        )

    def team(self, work: Function, teams: int, *args: Any) -> Launch:
        return Launch(lifting.team_kernel(work), (teams,), (args,), TEAM_THREADS)

    def bin_values(self, tile: Tile, coding: Coding, bins: Bins) -> Launch:
        down, across = patches(tile)
        grid = self.grid(down, min(across, MAX_GRID_HEIGHT), per_block=1)
        args = tile, coding, bins.rows.view(np.uint32), bins.columns
        return Launch(binning_kernel(tile.values.dtype.type), grid, args, BINNING_THREADS)

    def _table_copies(self, count: int, size: int) -> int:
        return blocks_for(SCATTER_CELLS, max(size, 1), MOST_TABLE_COPIES)

    def _scatter(self, item: Function, count: int, tables: Array, args: tuple[Any, ...]) -> Launch:
        return Launch(lifting.scatter_kernel(item), self.grid(count), (count, tables, args), THREADS)

    def wave_limits(self, slot_bytes: int, slots: int, leaves: int) -> tuple[int, int, int]:
        budget = min(HISTOGRAM_BYTES, self.free_bytes() // 4)
        return budget, min(max(budget // (slot_bytes * slots), 1), MOST_TREES), leaves

    def feature_blocks(self, features: int) -> int:
        return blocks_for(features, scan.WARPS, MOST_FEATURE_BLOCKS)

    def partition(self, growth: Growth, bins: Bins, trees: int) -> Steps:
        (code, table), rows = code_reader(bins), growth.rows.shape[2]
        grid = self.grid(rows + growth.wave.shape[1] * self.tile_rows, trees, THREADS * partition.LANE_ROWS)
        return Launch(partition.partition_kernel(code), grid, (growth, table), THREADS)

    def place_children(self, growth: Growth, trees: int, nodes: int) -> Launch:
        clearing, _ = self.grid(-(-nodes // 2) * growth.histograms.shape[2], 2 * trees, 4 * TEAM_THREADS)
        args = growth, self.peers.size > 1
        return Launch(histogram.place_and_clear, (1 + clearing, trees), args, TEAM_THREADS)

    def _dense_builder(self, search: Search, growth: Growth, bins: Bins) -> Stage:
        words, features = bins.rows.view(np.uint64), len(growth.features.storage)
        groups, multiprocessors = -(-features // histogram.GROUP), self.device.multiprocessors

        def build(statistics: Array, nodes: int) -> Steps:
            layers = len(statistics) * search.planes // 2
            shares = max(1, 2 * multiprocessors // (groups * layers))  # two blocks fit on each
            return Launch(
                histogram.histogram_kernel(search),
                (groups, shares, layers),
                (growth, words, statistics.view(np.uint64)),
                histogram.THREADS,
                histogram.SHARED_BYTES,
            )

        return build

    def _sparse_builder(self, search: Search, growth: Growth, entries: Entries) -> Stage:
        def build(statistics: Array, nodes: int) -> Steps:
            trees, rows, planes = statistics.shape
            grid = self.grid(rows, trees * planes // 2, THREADS // 32)
            return Launch(sparse_histogram_kernel(search), grid, (growth, entries, statistics), THREADS)

        return build

    def _scanner(self, search: Search, growth: Growth) -> Stage:
        kernel, blocks = scan.scan_kernel(search), growth.candidates.storage.shape[2]
        return lambda statistics, nodes: Launch(
            kernel, (blocks, nodes, len(statistics)), (growth,), 32 * scan.WARPS
        )

    def credit_players(self, walks: Walks, tiles: Tiles, depth: int, interactions: bool) -> Launch:
        return shapley.credit_launch(self, walks, tiles, depth, interactions)

    def _add_dense_trees(self, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps:
        return prediction.tree_steps(self, bins, forest, starts, scores)

    def _compile_job(self, launch: Launch) -> Job | None:
        compilation = Compilation(launch.kernel, signature(launch.args), launch.threads)
        target = self.device.architecture
        return partial(compilation.cubin, target) if compilation.is_awaited(target) else None

    def _record_native(self, steps: list[Any], replayed: bool) -> Program:
        calls = [self.device.bind(launch) for launch in steps]
        if replayed:
            calls = [self.device.graph(calls)]

        def program(times: int) -> None:
            for call in calls * times:
                call()

        return program
