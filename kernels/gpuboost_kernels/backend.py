"""The few primitives that a device offers. Everything above them is unaware of the device."""

import copy
import math
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from gpuboost_kernels.arguments import Records
from gpuboost_kernels.peers import ALONE, Peers
from gpuboost_kernels.portable.binning import Coding, Tile
from gpuboost_kernels.portable.layout import TREE, Bins, Forest, Growth, Search
from gpuboost_kernels.portable.shapley import Tiles, Walks
from gpuboost_kernels.portable.sparse import Entries, SparseRows, zero_bin_completer
from gpuboost_kernels.portable.sparse_walk import tree_adder
from gpuboost_kernels.portable.waves import built_slots, place_children
from gpuboost_kernels.running import Runner
from gpuboost_kernels.steps import Array, Function, Launch, OnHost, Steps

Stage = Callable[[Array, int], Steps]  # `find_splits` or a part of it (see `Backend.splitter`)
Size = int | tuple[int, int]


class Backend(Runner):
    """Methods named after a primitive only describe work; `run` and `record` carry it out.

    Arrays are made and steps are run inside `with backend.active():`. Sums, maxima and histograms cover
    the items of all the `peers`, and each of them gets the result.
    """

    xp: Any  # NumPy or CuPy
    run_length: int  # how many neighbouring numbers an item of `map` should take, where it is free to choose
    tile_rows: int  # the unit of work of the partition
    peers: Peers = ALONE
    memory_limit: int | None = None  # the most bytes that one table's codes may take

    def among(self, peers: Peers) -> Self:
        shared = copy.copy(self)
        shared.peers = peers
        return shared

    # Memory

    @abstractmethod
    def active(self) -> AbstractContextManager[Any]:
        """Selects the device. On exit, memory that no array refers to goes back to the system."""

    @abstractmethod
    def free_bytes(self) -> int: ...

    @abstractmethod
    def paged(self, shape: tuple[int, ...]) -> Array:
        """Zeroed uint8 that kernels can use, but that lives outside the device's memory."""

    @abstractmethod
    def is_paged(self, array: Array) -> bool: ...

    def to_device(self, array: Any) -> Array:
        """A C-contiguous array on this device, from the host or a GPU; copied only if need be."""
        if isinstance(array, np.ndarray) and array.dtype.names:
            storage = np.ascontiguousarray(array)[..., None].view(np.uint8)
            return Records(self.xp.asarray(storage), array.dtype)
        return self.xp.ascontiguousarray(self.xp.asarray(array))

    def records(self, shape: tuple[int, ...], dtype: DTypeLike) -> Records:
        """A zeroed structured array."""
        kind = np.dtype(dtype)
        return Records(self.xp.zeros((*shape, kind.itemsize), np.uint8), kind)

    # Portable functions, lifted

    @abstractmethod
    def map(self, item: Function, size: Size, *args: Any, cost: int = 1) -> Launch:
        """Calls `item(i, *args)` for each i, or `item(i, j, *args)` if `size` is a pair.

        `cost` is about how many rows' worth of simple arithmetic one call is.
        """

    def sum(self, item: Function, count: int, limbs: Array, *args: Any) -> Steps:
        """Adds the float32 `item(i, j, *args)`, for each i, exactly into `limbs[j]` (see `exact_sum`)."""
        return self._over_peers(limbs, lambda own: self._sum(item, count, own, args))

    def maximum(self, item: Function, count: int, peak: Array, *args: Any) -> Steps:
        """Raises the int64 `peak[0]` to the greatest of the integers `item(i, *args)`."""
        agree = OnHost(lambda: peak.fill(max(self.peers.gather(int(peak[0])))))
        return self._maximum(item, count, peak, args), agree if self.peers.size > 1 else []

    def tally(self, item: Function, count: int, counts: Array, *args: Any) -> Steps:
        """`item(i, j, *args)` gives two bytes (a, b): counts them in `counts[j, 0, a]` and `[j, 1, b]`."""
        return self._over_peers(counts, lambda own: self._tally(item, count, own, args))

    @abstractmethod
    def team(self, work: Function, teams: int, *args: Any) -> Launch:
        """Calls `work(Team, *args)` on every lane of each team (see `portable.team`)."""

    def scatter(self, item: Function, count: int, table: Array, *args: Any, cost: int = 1) -> Steps:
        """Calls `item(i, table, *args)`, which adds into the 1-D int64 `table` with `fetch_add`.

        Threads add into copies of the table, so they seldom contend, and `fetch_add`'s result is void.
        """
        copies = self._table_copies(count * cost, len(table))

        def add_into(own: Array) -> Steps:
            if copies == 1:
                return self._scatter(item, count, own[None], args)
            tables = self.xp.zeros((copies, len(own)), np.int64)
            return self._scatter(item, count, tables, args), self.map(_merge, len(own), tables, own)

        return self._over_peers(table, add_into)

    def _over_peers(self, totals: Array, add_into: Callable[[Array], Steps]) -> Steps:
        """What `totals` holds already is the same on every peer, so only the addition is exchanged."""
        if self.peers.size == 1:
            return add_into(totals)
        own = self.xp.zeros((1, totals.size), np.int64)
        return [
            add_into(own.reshape(totals.shape)),
            OnHost(lambda: self.peers.add([own[0]])),
            self.map(_merge, totals.size, own, totals.reshape(-1)),
        ]

    @abstractmethod
    def _sum(self, item: Function, count: int, limbs: Array, args: tuple[Any, ...]) -> Launch: ...

    @abstractmethod
    def _maximum(self, item: Function, count: int, peak: Array, args: tuple[Any, ...]) -> Launch: ...

    @abstractmethod
    def _tally(self, item: Function, count: int, counts: Array, args: tuple[Any, ...]) -> Launch: ...

    @abstractmethod
    def _table_copies(self, count: int, size: int) -> int: ...

    @abstractmethod
    def _scatter(self, item: Function, count: int, tables: Array, args: tuple[Any, ...]) -> Launch: ...

    def clear(self, array: Array) -> Launch:
        return self.map(_clear, array.size, array.reshape(-1))

    # The cooperative loops

    @abstractmethod
    def bin_values(self, tile: Tile, coding: Coding, bins: Bins) -> Launch:
        """Writes the tile's codes to `bins.rows`, and to `bins.columns` unless that has no rows."""

    @abstractmethod
    def wave_limits(self, slot_bytes: int, slots: int, leaves: int) -> tuple[int, int, int]:
        """The bytes for stored histograms, the trees to grow at once, and a leaf-wise wave's width."""

    @abstractmethod
    def feature_blocks(self, features: int) -> int:
        """How many candidate splits `find_splits` reports for each node."""

    @abstractmethod
    def partition(self, growth: Growth, bins: Bins, trees: int) -> Steps:
        """Sends the rows of each node of the wave to the two ends of its range in the other buffer."""

    def place_children(self, growth: Growth, trees: int, nodes: int) -> Launch:
        """Readies at most `nodes` fresh nodes of each tree for `find_splits`."""
        return self.team(place_children, trees, growth, self.peers.size > 1)

    def splitter(self, search: Search, growth: Growth, bins: Bins) -> Stage:
        """Returns `find_splits(statistics, nodes)`, which owns any scratch memory that it needs.

        Its steps build or derive the histograms of the fresh nodes, of which there are at most
        `nodes`, and report their candidate splits. `statistics` is float32 (trees, rows, planes).
        """
        sparse, scan = isinstance(bins.rows, SparseRows), self._scanner(search, growth)
        build = (self._completing_builder if sparse else self._dense_builder)(search, growth, bins)
        return lambda statistics, nodes: [
            build(statistics, nodes),
            OnHost(lambda: self._add_histograms(growth, len(statistics))) if self.peers.size > 1 else [],
            scan(statistics, nodes),
        ]

    def _add_histograms(self, growth: Growth, trees: int) -> None:
        records = self.to_host(growth.trees.storage[:trees]).view(TREE)[:, 0]
        built = [
            growth.histograms[at, first:last].reshape(-1)
            for at, tree in enumerate(records)
            for first, last in built_slots(
                int(tree["fresh"]), int(tree["size"]), growth.settings.stored_slots
            )
            if first < last
        ]
        if built:
            self.peers.add(built)

    def _completing_builder(self, search: Search, growth: Growth, bins: Bins) -> Stage:
        entries, run = bins.rows.entries, self.run_length
        build, complete = (
            self._sparse_builder(search, growth, entries),
            zero_bin_completer(search.planes, run),
        )
        runs = -(-len(entries.zero_codes) // run)
        cost = growth.histograms.shape[2] // runs
        return lambda statistics, nodes: [
            build(statistics, nodes),
            self.map(complete, (runs, len(statistics) * nodes), nodes, growth, entries, cost=cost),
        ]

    @abstractmethod
    def _dense_builder(self, search: Search, growth: Growth, bins: Bins) -> Stage:
        """Sums the built nodes' rows into their slots."""

    @abstractmethod
    def _sparse_builder(self, search: Search, growth: Growth, entries: Entries) -> Stage:
        """Sums the built nodes' stored cells into their slots, and their totals into the next cell."""

    @abstractmethod
    def _scanner(self, search: Search, growth: Growth) -> Stage:
        """With the built nodes' histograms in their slots, derives the others and finds the candidates."""

    def add_trees(self, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps:
        """Adds, in order, the trees that begin at `starts` to `scores` (outputs, rows).

        Each tree takes the next `forest.values.shape[1]` outputs, and then they start over.
        `bins.columns` may be empty.
        """
        if not isinstance(bins.rows, SparseRows):
            return self._add_dense_trees(bins, forest, starts, scores)
        entries = (bins.columns if len(bins.columns) else bins.rows).entries
        args, run = (entries, forest, starts, scores), self.run_length
        return self.map(tree_adder(run), -(-len(bins.rows) // run), *args, cost=4 * run * len(starts))

    @abstractmethod
    def _add_dense_trees(self, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps: ...

    @abstractmethod
    def credit_players(self, walks: Walks, tiles: Tiles, depth: int, interactions: bool) -> Launch:
        """Adds each row's Shapley values, and its pairs' if `interactions`, to `tiles.credits`."""


def as_pair(size: Size) -> tuple[int, int]:
    return size if isinstance(size, tuple) else (size, 1)


def blocks_for(count: int, per_block: int, most: int) -> int:
    return max(1, min(math.ceil(count / per_block), most))


def _clear(index: int, array: Array) -> None:
    array[index] = 0


def _merge(index: int, tables: Array, table: Array) -> None:
    total = table[index]
    for part in range(len(tables)):
        total += tables[part, index]
    table[index] = total
    for part in range(len(tables)):
        tables[part, index] = 0
