"""Builds, subtracts and scans two siblings' histograms in one go, while they are in the cache."""

from functools import cache

from gpuboost_kernels.cpu.compiler import Task
from gpuboost_kernels.cpu.histogram import Block, Source, block_of, pieces_of, row_summer
from gpuboost_kernels.cpu.scan import feature_scanner
from gpuboost_kernels.portable.criterion import NO_SPLIT, terms_at
from gpuboost_kernels.portable.eligibility import is_sampled, may_interact, place_in_tree
from gpuboost_kernels.portable.layout import IN_ORDER, ROOT, Growth, Search, Settings
from gpuboost_kernels.portable.routing import LEAF_RULE
from gpuboost_kernels.steps import Array, Function, Record


@cache
def split_finder(search: Search) -> Function:
    planes, sum_rows, scan_feature = search.planes, row_summer(search), feature_scanner(search)

    def find_splits(task: Task, growth: Growth, source: Source, partials: Array, private: Array) -> None:
        """`private` is (workers, 2, cells * planes): it holds the histograms that no later wave needs."""
        trees, blocks, most, _ = partials.shape
        at, part = divmod(task.number, task.total // trees)
        tree, nodes, settings, features = growth.trees[at], growth.nodes[at], growth.settings, growth.features
        fresh = tree.size - tree.fresh
        for item in range(part, fresh // 2 * blocks, task.total // trees):
            pair, number = divmod(item, blocks)
            block, first_side = block_of(features, number, blocks), nodes[tree.fresh + 2 * pair].derived
            low, high = block.first_cell * planes, block.last_cell * planes
            sibling = private[task.worker, 0]
            for turn in range(2):
                place = 2 * pair + (turn ^ first_side)
                node = nodes[tree.fresh + place]
                if not (node.built or node.derived):
                    continue
                stored = growth.histograms[at, node.slot, low:high]
                kept = _is_kept(settings, node)
                own = stored if kept else private[task.worker, turn, : high - low]
                first, pieces = pieces_of(growth.offsets[at], fresh, place, most)
                if node.derived and kept:  # apart, since a loop whose arrays overlap is not vectorised
                    for cell in range(high - low):
                        own[cell] -= sibling[cell]
                elif node.derived:
                    for cell in range(high - low):
                        own[cell] = stored[cell] - sibling[cell]
                elif pieces:
                    _add_up(own, partials[at, number, first : first + pieces])
                else:
                    rows, end = growth.rows[at, node.buffer & 1], node.begin + node.count
                    codes, statistics, in_order = source.codes, source.statistics[at], node.buffer == IN_ORDER
                    sum_rows(
                        own,
                        settings,
                        features,
                        block,
                        tree,
                        codes,
                        statistics,
                        rows,
                        in_order,
                        node.begin,
                        end,
                    )
                sibling = own
                if node.searched:
                    best = growth.candidates[at, place, number]
                    scan_block(
                        own,
                        settings,
                        features,
                        growth.interactions,
                        block,
                        tree,
                        nodes,
                        tree.fresh + place,
                        best,
                    )

    def scan_block(
        histograms: Array,
        settings: Settings,
        features: Array,
        interactions: Array,
        block: Block,
        tree: Record,
        nodes: Array,
        index: int,
        best: Record,
    ) -> None:
        node, totalled = nodes[index], index != ROOT
        terms, best.gain, best.rule = terms_at(settings, tree, node), NO_SPLIT, LEAF_RULE
        for number in range(block.first, block.last):
            feature, place = features[number], place_in_tree(settings, tree, number, len(features))
            start = (feature.offset - block.first_cell) * planes
            cells = histograms[start : start + feature.width * planes]
            if place >= 0 and not totalled:
                totalled = True
                for plane in range(planes):
                    total = 0
                    for code in range(feature.width):
                        total += cells[code * planes + plane]
                    node.sums[plane] = total  # every block writes the same numbers
            if (
                place >= 0
                and is_sampled(settings, tree, node, place)
                and may_interact(interactions, nodes, index, number)
            ):
                scan_feature(cells, number, feature, node, terms, best)

    return find_splits


def _is_kept(settings: Settings, node: Record) -> bool:
    return node.searched and node.depth + 1 < settings.max_depth and node.slot < settings.stored_slots


def _add_up(target: Array, parts: Array) -> None:
    for cell in range(len(target)):
        target[cell] = parts[0, cell]
    for part in range(1, len(parts)):
        for cell in range(len(target)):
            target[cell] += parts[part, cell]
