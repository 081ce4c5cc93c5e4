"""Builds, subtracts and scans two siblings' histograms in one go, while they are in the cache."""

from functools import cache
from typing import Any

import numpy as np

from gpuboost_kernels.backend import Stage
from gpuboost_kernels.cpu.compiler import Task
from gpuboost_kernels.cpu.few_rows import few_row_summers, few_rows
from gpuboost_kernels.cpu.histogram import (
    BLOCK_FEATURES,
    Block,
    Source,
    block_of,
    piece_summer,
    pieces_of,
    row_summer,
)
from gpuboost_kernels.cpu.lifting import fill
from gpuboost_kernels.cpu.scan import feature_scanner
from gpuboost_kernels.portable.criterion import NO_SPLIT, Terms, terms_at
from gpuboost_kernels.portable.eligibility import is_eligible, place_in_tree
from gpuboost_kernels.portable.layout import CODES, ROOT, Bins, Growth, Search
from gpuboost_kernels.portable.routing import LEAF_RULE
from gpuboost_kernels.steps import Array, Function, Launch, Record, Scalar, Steps

PIECES_PER_THREAD = 2  # each costs a histogram to clear and to add


def building_stage(backend: Any, search: Search, growth: Growth, bins: Bins, scans: bool) -> Stage:
    """Large nodes are first summed in pieces, if the blocks of features are too few for the threads."""
    (most_trees, _, blocks), private = growth.candidates.storage.shape[:3], _private(backend, search, growth)
    pieces = min(backend.most_tasks, PIECES_PER_THREAD * backend.threads) // (most_trees * blocks)
    partials = np.empty((most_trees, blocks, pieces if pieces > 1 else 0, private.shape[2]), np.int64)

    def steps(statistics: Array, nodes: int) -> Steps:
        trees = len(statistics)
        summands = Source(bins.rows, bins.rows.view(np.uint64), statistics), partials[:trees]
        summing = Launch(piece_summer(search), (trees * blocks * pieces,), (growth, *summands))
        grid = _grid(backend, growth, trees, nodes)
        finding = Launch(split_finder(search, True, scans), grid, (growth, trees, private, summands))
        return summing if pieces > 1 else [], finding

    return steps


def scanning_stage(backend: Any, search: Search, growth: Growth) -> Stage:
    kernel, private = split_finder(search, False, True), _private(backend, search, growth)
    return lambda statistics, nodes: Launch(
        kernel, _grid(backend, growth, len(statistics), nodes), (growth, len(statistics), private, ())
    )


def _private(backend: Any, search: Search, growth: Growth) -> Array:
    block_size = min(BLOCK_FEATURES * CODES * search.planes, growth.histograms.shape[2])
    return np.empty((backend.threads, 2, block_size), np.int64)


def _grid(backend: Any, growth: Growth, trees: int, nodes: int) -> tuple[int]:
    items = -(-nodes // 2) * growth.candidates.storage.shape[2]
    return (trees * (min(-(-2 * backend.most_tasks // trees), items) if backend.threads > 1 else 1),)


@cache
def split_finder(search: Search, builds: bool, scans: bool) -> Function:
    """If it only `builds` or only `scans`, the built nodes' histograms pass through their slots."""
    planes, symmetric, counts = search.planes, search.symmetric, search.count_plane
    sum_rows, scan_feature = row_summer(search), feature_scanner(search)
    list_rows, sum_feature = few_row_summers(search)
    lists = builds and scans and not symmetric  # otherwise a later step reads every node's histograms

    def build(
        own: Array,
        growth: Growth,
        block: Block,
        at: int,
        place: int,
        part: int,
        subtracts: bool,
        source: Source,
        partials: Array,
    ) -> None:
        """Makes `own` the node's histograms or, if it `subtracts`, takes its rows out of them."""
        tree = growth.trees[at]
        first, pieces = pieces_of(growth.offsets[at], tree.size - tree.fresh, place, partials.shape[2])
        if pieces:  # never with `subtracts`, whose rows are far fewer than a piece's
            _add_up(own, partials[at, part, first : first + pieces])
        else:
            node = growth.nodes[at, tree.fresh + place]
            begin = np.int64(node.begin)  # as in `sum_pieces`, so that `sum_rows` is compiled once
            if not subtracts:
                fill(own, 0)
            sum_rows(own, growth, source, block, at, node, begin, begin + node.count, 1 - 2 * subtracts)

    def find_splits(task: Task, growth: Growth, trees: int, private: Array, summands: tuple) -> None:
        """`private` is (workers, 2, cells * planes), and `summands` are the last arguments of `build`."""
        blocks = growth.candidates.shape[2]
        at, part = divmod(task.number, task.total // trees)
        tree = growth.trees[at]
        for item in range(part, (tree.size - tree.fresh) // 2 * blocks, task.total // trees):
            pair, number = divmod(item, blocks)
            search_pair(growth, at, pair, number, private[task.worker], summands)

    def search_pair(growth: Growth, at: int, pair: int, number: int, room: Array, summands: tuple) -> None:
        """A node gets its sums in the first of these ways that applies.

        - It has few rows, which are only listed. The root never is, since histograms give its totals.
        - It is built from its rows.
        - Its sibling has few rows, which are taken out of the parent's histograms.
        - Its sibling's histograms are subtracted from the parent's.

        `room` holds a list of rows, or histograms that no later step needs.
        """
        tree, nodes, settings = growth.trees[at], growth.nodes[at], growth.settings
        block, sibling = block_of(growth.features, number, growth.candidates.shape[2]), room[0]
        low, high = block.first_cell * planes, block.last_cell * planes
        few = few_rows(block) if lists and tree.fresh != ROOT else -1
        for turn in range(2):
            place = 2 * pair + (turn ^ nodes[tree.fresh + 2 * pair].derived)  # the built one first
            node = nodes[tree.fresh + place]
            if not (node.built or (scans and node.derived)):
                continue
            has_future = node.searched and node.depth + 1 < settings.max_depth
            kept = symmetric or (has_future and node.slot < settings.stored_slots)
            loses_few = node.derived and nodes[tree.fresh + (place ^ 1)].count <= few
            in_slot = kept or loses_few or (node.built and not (builds and scans))
            stored = growth.histograms[at, node.slot, low:high]
            own, listed = stored if in_slot else room[turn, : high - low], room[1, :0]
            if lists and node.count <= few:  # `lists` lets the compiler drop the branch
                own, listed = room[0], room[1]
                if node.searched:
                    list_rows(listed, growth, summands[0], block, at, node)
            elif builds and (node.built or loses_few):
                build(own, growth, block, at, place ^ loses_few, number, loses_few, *summands)
            elif node.derived:
                _subtract(own, stored, sibling, kept)
            sibling = own
            if scans and node.searched:
                scan_block(own, listed, growth, block, at, place, number)

    def scan_block(
        own: Array, listed: Array, growth: Growth, block: Block, at: int, place: int, part: int
    ) -> None:
        """`own` is the node's histograms or, if its rows are `listed`, room for one feature's."""
        tree, best = growth.trees[at], growth.candidates[at, place, part]
        index = tree.fresh + place
        node = growth.nodes[at, index]
        terms, best.gain, best.rule = terms_at(growth.settings, tree, node), NO_SPLIT, LEAF_RULE
        if index == ROOT:
            total_root(own, growth.features, block, node)
        for number in range(block.first, block.last):
            feature = growth.features[number]
            cells = own[: feature.width * planes] if len(listed) else own[cells_of(block, feature)]
            if symmetric or len(listed) or leaves_enough(cells, node.sums, terms):
                rank = place_in_tree(growth.settings, tree, feature)
                if is_eligible(growth, at, index, number, rank):
                    if lists and len(listed):
                        sum_feature(cells, listed, np.int64(node.count), number - block.first)
                    scan_feature(cells, growth, at, place, number, best)

    def cells_of(block: Block, feature: Record) -> slice:
        start = (feature.offset - block.first_cell) * planes
        return slice(start, start + feature.width * planes)

    def total_root(histograms: Array, features: Array, block: Block, root: Record) -> None:
        """From the first feature that was summed. Every block that has one writes the same numbers."""
        for number in range(block.first, block.last):
            cells = histograms[cells_of(block, features[number])]
            for plane in range(planes):
                total = 0
                for code in range(features[number].width):
                    total += cells[code * planes + plane]
                if total == plane == 0:
                    break
                root.sums[plane] = total
            else:
                return

    def leaves_enough(cells: Array, sums: Array, terms: Terms) -> Scalar:
        """One child lacks the first bin, which in a sparse feature is often nearly the whole node."""
        if counts and sums[counts] - cells[planes + counts] < terms.min_count:
            return False
        return np.float64(sums[0] - cells[planes]) >= terms.min_weight

    return find_splits


def _add_up(target: Array, parts: Array) -> None:
    for cell in range(len(target)):
        target[cell] = parts[0, cell]
    for part in range(1, len(parts)):
        for cell in range(len(target)):
            target[cell] += parts[part, cell]


def _subtract(target: Array, parent: Array, sibling: Array, is_in_place: Scalar) -> None:
    if is_in_place:  # apart, since a loop whose arrays overlap is not vectorised
        for cell in range(len(target)):
            target[cell] -= sibling[cell]
    else:
        for cell in range(len(target)):
            target[cell] = parent[cell] - sibling[cell]
