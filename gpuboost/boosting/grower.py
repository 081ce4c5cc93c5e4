"""Grows trees in waves. It owns the node tables, row buffers and histograms, and knows no device."""

from typing import NamedTuple

import numpy as np

from gpuboost.boosting.rare_features import without_rare_features
from gpuboost.boosting.shapes import Shape
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable import layout, ordering, symmetric
from gpuboost_kernels.portable.finishing import Shelf, write_trees
from gpuboost_kernels.portable.layout import Bins, Growth
from gpuboost_kernels.portable.sparse import TOTAL_CELLS, SparseRows
from gpuboost_kernels.portable.waves import begin_trees, wave_planner
from gpuboost_kernels.steps import Array, Repeat, Steps

WIDEST_WAVE = 1024  # nodes of one tree
MOST_FIXED_WAVES = 64  # a deeper tree's waves run only while they have work
GAIN_RUN = 64  # a multiple of every backend's run length
SPECULATION = 3  # a leaf-wise tree has room for this many expansions per split


class Budget(NamedTuple):
    together: int  # trees that grow at once
    width: int  # nodes of one tree that a wave expands
    stored: int  # histograms of one tree that are kept for subtraction
    slots: int  # those, and the ones that last for a wave


def _budget(backend: Backend, shape: Shape, trees: int, expansions: int, slot_bytes: int) -> Budget:
    """What the histogram memory of the smallest peer allows."""
    splits = shape.settings.max_splits
    limits = backend.peers.gather(backend.wave_limits(slot_bytes, expansions, splits))
    memory, most_together, speculation = map(min, zip(*limits, strict=True))
    batches, last_level = -(-trees // most_together), -(-expansions // 2)
    together = -(-trees // batches)
    if shape.search.symmetric:  # a level is one wave, and needs all its histograms at once
        return Budget(together, last_level, expansions, expansions)
    width = max(1, min(WIDEST_WAVE, speculation if shape.policy == "leafwise" else splits, last_level))
    affordable = memory // (slot_bytes * together)
    if expansions <= affordable:
        return Budget(together, width, expansions, expansions)
    width = max(1, min(width, affordable // 4))
    stored = max(1, affordable - 2 * width)
    return Budget(together, width, stored, stored + 2 * width)


class Grower:
    """Grows a round's `trees` trees, as many at once as the backend's histogram budget allows.

    It `shrinks` leaves by the learning rate unless told not to.
    """

    def __init__(self, backend: Backend, bins: Bins, shape: Shape, trees: int, shrinks: bool = True) -> None:
        bins, shape = without_rare_features(backend, bins, shape)
        self.backend, self.bins, self.shape, self._shrinks = backend, bins, shape, shrinks
        xp, settings, planes = backend.xp, shape.settings, shape.search.planes
        splits, leafwise = settings.max_splits, shape.policy == "leafwise"
        # Nodes on the last level but one are never expanded: their children's sums are already known.
        expansions = min(1 + splits * (SPECULATION if leafwise else 1), 1 << min(settings.max_depth - 1, 30))
        cells = int(layout.cell_offsets(shape.features["width"])[-1])
        slot_size = (cells + TOTAL_CELLS * isinstance(bins.rows, SparseRows)) * planes
        self.together, self.width, stored, slots = _budget(backend, shape, trees, expansions, 8 * slot_size)

        def each(*size: int) -> tuple[int, ...]:
            return self.together, *size

        candidates = -(-cells // GAIN_RUN) * GAIN_RUN * 2 if shape.search.symmetric else 0
        self._level_gains = xp.empty(each(candidates))
        self._finalists = backend.records(
            each(symmetric.MOST_LANES if candidates else 0), layout.candidate_record(planes)
        )
        blocks = backend.feature_blocks(len(shape.features))
        self.growth = Growth(
            settings=settings._replace(tile_rows=backend.tile_rows, stored_slots=stored),
            features=backend.to_device(shape.features),
            interactions=backend.to_device(shape.interactions),
            trees=backend.records(each(), layout.TREE),
            nodes=backend.records(
                each(3 + 2 * SPECULATION * splits if leafwise else 1 + 2 * expansions),
                layout.node_record(planes),
            ),
            order=xp.empty(each(2, splits), np.int32),
            wave=xp.empty(each(self.width), np.int32),
            wave_sizes=xp.zeros(each(), np.int64),
            cursors=xp.empty(each(self.width), np.int64),
            offsets=xp.empty(each(max(2 * self.width, splits) + 2), np.int64),
            candidates=backend.records(each(2 * self.width, blocks), layout.candidate_record(planes)),
            gains=xp.zeros(each(2 * self.width, candidates), np.float32),
            histograms=xp.empty(each(slots, slot_size), np.int64),
            rows=xp.empty(each(2, len(bins.rows)), np.uint32),
        )
        self._find_splits = backend.splitter(shape.search, self.growth, bins)
        self._plan = wave_planner(shape.search, ordering.best_first if leafwise else ordering.level_by_level)

    def grow(self, statistics: Array, exponents: Array, sample: Array, shelf: Shelf, clock: Array) -> Steps:
        """Steps that put a tree on the shelf for each of `statistics` (trees, rows, planes).

        `exponents` (trees, 2, 256) counts their Hessians' and gradients' exponents, and is zeroed.
        `sample` is a one-column table of codes that says which rows to use, or is empty.
        """
        backend, growth, steps = self.backend, self.growth, []
        for first in range(0, len(statistics), self.together):
            batch = statistics[first : first + self.together]
            trees = len(batch)
            steps += [
                backend.team(begin_trees, trees, growth, exponents[first:], clock, first, sample.size > 0),
                self._wave(batch, Bins(sample[:0], sample) if sample.size else None, 1),
                self._later_waves(batch),
                backend.team(write_trees, trees, growth, shelf, clock, first, self._shrinks),
            ]
        return steps

    def _wave(self, statistics: Array, bins: Bins | None, fresh_nodes: int) -> Steps:
        backend, growth, trees = self.backend, self.growth, len(statistics)
        return [
            [] if bins is None else backend.partition(growth, bins, trees),
            backend.place_children(growth, trees, fresh_nodes),
            self._find_splits(statistics, fresh_nodes),
            self._level_split(trees) if self.shape.search.symmetric else [],
            backend.team(self._plan, trees, growth),
        ]

    def _level_split(self, trees: int) -> Steps:
        backend, growth, totals, run = self.backend, self.growth, self._level_gains, self.backend.run_length
        counts = self.shape.search.count_plane
        size = totals.shape[1] // run, trees
        return [
            backend.map(
                symmetric.level_summer(run),
                size,
                growth.trees,
                growth.gains,
                totals,
                cost=run * self.width // 8 + 1,
            ),
            backend.team(symmetric.choose_level_split, trees, growth, totals, self._finalists, counts),
        ]

    def _later_waves(self, statistics: Array) -> Steps:
        """A depth-wise tree has a fixed list of waves, so the host never waits inside it."""
        settings = self.shape.settings
        levels = range(min(settings.max_depth - 1, settings.max_splits, MOST_FIXED_WAVES + 1))
        sizes = [min(1 << level, settings.max_splits) for level in levels]
        widths = [min(size, self.width) for size in sizes for _ in range(0, size, self.width)]
        if self.shape.policy == "leafwise" or len(widths) > MOST_FIXED_WAVES:
            wave = self._wave(statistics, self.bins, 2 * self.width)
            return Repeat(wave, self.growth.wave_sizes[: len(statistics)])
        return [self._wave(statistics, self.bins, 2 * width) for width in widths]
