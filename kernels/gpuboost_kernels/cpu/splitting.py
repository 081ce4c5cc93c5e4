"""Builds, subtracts and scans two siblings' histograms in one go, while they are in the cache."""

from functools import cache

import numpy as np

from gpuboost_kernels.cpu.compiler import Task
from gpuboost_kernels.cpu.histogram import Block, Source, block_of, pieces_of, row_summer
from gpuboost_kernels.cpu.scan import feature_scanner
from gpuboost_kernels.portable.criterion import NO_SPLIT, terms_at
from gpuboost_kernels.portable.eligibility import is_eligible, place_in_tree
from gpuboost_kernels.portable.layout import ROOT, Growth, Search
from gpuboost_kernels.portable.routing import LEAF_RULE
from gpuboost_kernels.steps import Array, Function


@cache
def split_finder(search: Search, builds: bool, scans: bool) -> Function:
    """If it only `builds` or only `scans`, the built nodes' histograms pass through their slots."""
    planes, symmetric = search.planes, search.symmetric
    sum_rows, scan_feature = row_summer(search), feature_scanner(search)

    def build(
        own: Array,
        growth: Growth,
        block: Block,
        at: int,
        place: int,
        part: int,
        source: Source,
        partials: Array,
    ) -> None:
        tree = growth.trees[at]
        first, pieces = pieces_of(growth.offsets[at], tree.size - tree.fresh, place, partials.shape[2])
        if pieces:
            _add_up(own, partials[at, part, first : first + pieces])
        else:
            node = growth.nodes[at, tree.fresh + place]
            begin = np.int64(node.begin)  # as in `sum_pieces`, so that `sum_rows` is compiled once
            sum_rows(own, growth, source, block, at, node, begin, begin + node.count)

    def find_splits(task: Task, growth: Growth, trees: int, private: Array, summands: tuple) -> None:
        """`private` is (workers, 2, cells * planes): it holds the histograms that no later step needs.

        `summands` are the last arguments of `build`.
        """
        blocks = growth.candidates.shape[2]
        at, part = divmod(task.number, task.total // trees)
        tree, nodes, settings = growth.trees[at], growth.nodes[at], growth.settings
        fresh = tree.size - tree.fresh
        for item in range(part, fresh // 2 * blocks, task.total // trees):
            pair, number = divmod(item, blocks)
            block, sibling = block_of(growth.features, number, blocks), private[task.worker, 0]
            low, high = block.first_cell * planes, block.last_cell * planes
            for turn in range(2):
                place = 2 * pair + (turn ^ nodes[tree.fresh + 2 * pair].derived)  # the built one first
                node = nodes[tree.fresh + place]
                if not (node.built or (scans and node.derived)):
                    continue
                has_future = node.searched and node.depth + 1 < settings.max_depth
                kept = symmetric or (has_future and node.slot < settings.stored_slots)
                stored = growth.histograms[at, node.slot, low:high]
                in_slot = kept or (node.built and not (builds and scans))
                own = stored if in_slot else private[task.worker, turn, : high - low]
                if node.derived and kept:  # apart, since a loop whose arrays overlap is not vectorised
                    for cell in range(high - low):
                        own[cell] -= sibling[cell]
                elif node.derived:
                    for cell in range(high - low):
                        own[cell] = stored[cell] - sibling[cell]
                elif builds:
                    build(own, growth, block, at, place, number, *summands)
                sibling = own
                if scans and node.searched:
                    scan_block(own, growth, block, at, place, number)

    def scan_block(histograms: Array, growth: Growth, block: Block, at: int, place: int, part: int) -> None:
        tree, best = growth.trees[at], growth.candidates[at, place, part]
        index = tree.fresh + place
        node = growth.nodes[at, index]
        min_weight = terms_at(growth.settings, tree, node).min_weight
        totalled, best.gain, best.rule = index != ROOT, NO_SPLIT, LEAF_RULE
        for number in range(block.first, block.last):
            feature = growth.features[number]
            rank = place_in_tree(growth.settings, tree, number, len(growth.features))
            start = (feature.offset - block.first_cell) * planes
            cells = histograms[start : start + feature.width * planes]
            if rank >= 0 and not totalled:
                totalled = True
                for plane in range(planes):
                    total = 0
                    for code in range(feature.width):
                        total += cells[code * planes + plane]
                    node.sums[plane] = total  # every block writes the same numbers
            # One child lacks the first bin, which in a sparse feature is often nearly the whole node.
            if not symmetric and np.float64(node.sums[0] - cells[planes]) < min_weight:
                continue
            if is_eligible(growth, at, index, number, rank):
                scan_feature(cells, growth, at, place, number, best)

    return find_splits


def _add_up(target: Array, parts: Array) -> None:
    for cell in range(len(target)):
        target[cell] = parts[0, cell]
    for part in range(1, len(parts)):
        for cell in range(len(target)):
            target[cell] += parts[part, cell]
