"""Grows trees in waves. It owns the node tables, row buffers and histograms, and knows no device."""

from dataclasses import dataclass

import numpy as np

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable import layout, ordering
from gpuboost_kernels.portable.finishing import Shelf, write_trees
from gpuboost_kernels.portable.layout import Bins, Growth, Search, Settings
from gpuboost_kernels.portable.waves import begin_trees, place_children, wave_planner
from gpuboost_kernels.steps import Array, Repeat, Steps

WIDEST_WAVE = 1024  # nodes of one tree
MOST_FIXED_WAVES = 64  # a deeper tree's waves run only while they have work
SPECULATION = 3  # a leaf-wise tree has room for this many expansions per split


@dataclass(frozen=True)
class Shape:
    """What trees to grow on which features."""

    policy: str
    search: Search
    settings: Settings
    features: np.ndarray  # layout.FEATURE
    interactions: np.ndarray


class Grower:
    """Grows a round's `trees` trees, as many at once as the backend's histogram budget allows."""

    def __init__(self, backend: Backend, bins: Bins, shape: Shape, trees: int) -> None:
        self.backend, self.bins, self.shape = backend, bins, shape
        xp, settings, planes = backend.xp, shape.settings, shape.search.planes
        splits, leafwise = settings.max_splits, shape.policy == "leafwise"
        # Nodes on the last level but one are never expanded: their children's sums are already known.
        expansions = min(1 + splits * (SPECULATION if leafwise else 1), 1 << min(settings.max_depth - 1, 30))
        slot_size = int(shape.features["offset"][-1] + shape.features["width"][-1] + 1) // 2 * 2 * planes
        budget, together, speculation = backend.wave_limits(8 * slot_size * expansions, splits)
        self.together = -(-trees // -(-trees // together))
        affordable = budget // (8 * slot_size * self.together)
        self.width = max(1, min(WIDEST_WAVE, speculation if leafwise else splits, -(-expansions // 2)))
        if expansions <= affordable:
            stored = slots = expansions
        else:
            self.width = max(1, min(self.width, affordable // 4))
            stored = max(1, affordable - 2 * self.width)
            slots = stored + 2 * self.width

        def each(*size: int) -> tuple[int, ...]:
            return self.together, *size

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
            histograms=xp.empty(each(slots, slot_size), np.int64),
            rows=xp.empty(each(2, len(bins.rows)), np.uint32),
        )
        self._find_splits = backend.splitter(shape.search, self.growth, bins)
        self._plan = wave_planner(shape.search, ordering.best_first if leafwise else ordering.level_by_level)

    def grow(
        self, statistics: Array, exponents: Array, sample: Array | None, shelf: Shelf, clock: Array
    ) -> Steps:
        """Steps that put a tree on the shelf for each of `statistics` (trees, rows, planes).

        `exponents` (trees, 2, 256) counts their Hessians' and gradients' exponents, and is zeroed.
        `sample` is a one-column table of codes that says which rows to use.
        """
        backend, growth, steps = self.backend, self.growth, []
        for first in range(0, len(statistics), self.together):
            batch = statistics[first : first + self.together]
            trees = len(batch)
            steps += [
                backend.team(begin_trees, trees, growth, exponents[first:], clock, first, sample is not None),
                self._wave(batch, sample, 1),
                self._later_waves(batch),
                backend.team(write_trees, trees, growth, shelf, clock, first),
            ]
        return steps

    def _wave(self, statistics: Array, columns: Array | None, fresh_nodes: int) -> Steps:
        backend, growth, trees = self.backend, self.growth, len(statistics)
        return [
            [] if columns is None else backend.partition(growth, columns, trees),
            backend.team(place_children, trees, growth),
            self._find_splits(statistics, fresh_nodes),
            backend.team(self._plan, trees, growth),
        ]

    def _later_waves(self, statistics: Array) -> Steps:
        """A depth-wise tree has a fixed list of waves, so the host never waits inside it."""
        settings = self.shape.settings
        levels = range(min(settings.max_depth - 1, settings.max_splits, MOST_FIXED_WAVES + 1))
        sizes = [min(1 << level, settings.max_splits) for level in levels]
        widths = [min(size, self.width) for size in sizes for _ in range(0, size, self.width)]
        if self.shape.policy == "leafwise" or len(widths) > MOST_FIXED_WAVES:
            wave = self._wave(statistics, self.bins.columns, 2 * self.width)
            return Repeat(wave, self.growth.wave_sizes[: len(statistics)])
        return [self._wave(statistics, self.bins.columns, 2 * width) for width in widths]
