"""Subtracts histograms and finds the best splits. A warp takes one feature of one node."""

from functools import cache

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.team import WARP, WHOLE_WARP, warp_running_sum, warp_sum
from gpuboost_kernels.portable.criterion import (
    NO_SPLIT,
    Terms,
    beats,
    category_key,
    gain_unit,
    is_left_member,
    joins_left,
    level_gain,
    node_score,
    precedes,
    settle_missing,
    split_scorer,
    terms_at,
)
from gpuboost_kernels.portable.eligibility import drawn_threshold, is_eligible, place_in_tree
from gpuboost_kernels.portable.layout import CODES, MISSING, ROOT, SET_WORDS, Growth, Search
from gpuboost_kernels.portable.maths import U32, larger, smaller
from gpuboost_kernels.portable.routing import IS_SET, LEAF_RULE, feature_of, pack_rule
from gpuboost_kernels.steps import Array, Function, Record, Scalar

WARPS = 8
LOADS = 8  # that a lane has in flight while it subtracts
LANE_CELLS = 8  # that a lane holds while it scans
REGISTERS = 80  # with two planes; with fewer registers, those cells would spill to memory
WARP_CODES = (WARPS, CODES)


def _lane() -> Scalar:
    return np.int64(cuda.threadIdx.x & 31)


def _warp_best(score: Scalar, rule: Scalar) -> tuple[Scalar, Scalar]:
    for bit in range(5):
        other_score = cuda.shfl_xor_sync(WHOLE_WARP, score, 1 << bit)
        other_rule = cuda.shfl_xor_sync(WHOLE_WARP, rule, 1 << bit)
        if beats(other_score, other_rule, score, rule):
            score, rule = other_score, other_rule
    return score, rule


def _subtract(cells: Array, sibling: Array) -> None:
    rest, start = cuda.local.array(LOADS, np.int64), _lane()
    while start < len(cells):
        for load in range(LOADS):
            index = U32(min(start + WARP * load, len(cells) - 1))
            rest[load] = cells[index] - sibling[index] if start + WARP * load < len(cells) else 0
        for load in range(LOADS):
            if start + WARP * load < len(cells):
                cells[U32(start + WARP * load)] = rest[load]
        start += WARP * LOADS
    cuda.syncwarp(WHOLE_WARP)


def _rank_categories(cells: Array, width: Scalar, planes: int, terms: Terms, ranked: Array) -> None:
    """Sorts the feature's codes into `ranked`, the missing one first."""
    keys = cuda.shared.array(WARP_CODES, np.float64)[cuda.threadIdx.x >> 5]
    cuda.syncwarp(WHOLE_WARP)
    for code in range(_lane(), width, WARP):
        keys[code] = -np.inf if code == MISSING else category_key(cells, code, planes, terms)
    cuda.syncwarp(WHOLE_WARP)
    for code in range(_lane(), width, WARP):
        key, rank = keys[code], 0
        for other in range(width):
            rank += precedes(keys[other], other, key, code)
        ranked[rank - 1] = code
    cuda.syncwarp(WHOLE_WARP)


@cache
def scan_kernel(search: Search) -> Function:
    planes, sets, split_score = search.planes, search.sets, split_scorer(search)
    gradients, symmetric, column = search.gradients, search.symmetric, (planes, 1)
    longest_run = max(LANE_CELLS // planes, 1)
    run_shape = longest_run, planes

    def cells_of(feature: Record) -> slice:
        return slice(feature.offset * planes, (feature.offset + feature.width) * planes)

    def sum_left(cells: Array, terms: Terms, rule: Scalar, out: Array) -> None:
        """Gives every lane the sums over the codes that the rule sends left."""
        for plane in range(planes):
            out[plane] = 0
        for code in range(_lane(), len(cells) // planes, WARP):
            if joins_left(cells, code, planes, terms, rule, sets and rule & IS_SET != 0):
                for plane in range(planes):
                    out[plane] += cells[U32(code * planes + plane)]
        for plane in range(planes):
            out[plane] = warp_sum(out[plane])

    def scan_feature(
        cells: Array, growth: Growth, at: Scalar, place: int, number: int, sums: Array, terms: Terms
    ) -> tuple[Scalar, Scalar]:
        """This lane's best score and rule. Each lane takes a run of codes, and then the warp moves on."""
        tree, feature = growth.trees[at], growth.features[number]
        below, carried = cuda.local.array(column, np.int64), cuda.local.array(planes, np.int64)
        missing, nothing = cuda.local.array(planes, np.int64), cuda.local.array(planes, np.int64)
        own, codes = cuda.local.array(run_shape, np.int64), cuda.local.array(longest_run, np.int32)
        is_set, width, direction = sets and feature.is_set != 0, np.int64(feature.width), feature.direction
        if sets:
            ranked = cuda.shared.array(WARP_CODES, np.uint8)[cuda.threadIdx.x >> 5]
            _rank_categories(cells, width if is_set else 0, planes, terms, ranked)
        for plane in range(planes):
            carried[plane], missing[plane], nothing[plane] = 0, cells[plane], 0
        best, best_rule, drawn = NO_SPLIT, LEAF_RULE, 0
        if growth.settings.random_thresholds and not is_set:
            drawn = drawn_threshold(cells, planes, growth.nodes[at, tree.fresh + place], feature)
        if symmetric:
            own_score, unit, gains = (
                node_score(sums, gradients, terms),
                gain_unit(tree),
                growth.gains[at, place],
            )
        run, start = smaller((width + WARP - 1) >> 5, longest_run), 0
        while start < width:
            first, start = start + run * _lane(), start + run * WARP
            for step in range(longest_run):
                code = first + step if step < run and first + step < width else MISSING
                if sets:
                    code = np.int64(ranked[code]) if is_set and code != MISSING else code
                codes[step] = code
                for plane in range(planes):
                    own[step, plane] = cells[U32(code * planes + plane)] if code != MISSING else 0
            for plane in range(planes):
                total = 0
                for step in range(longest_run):
                    total += own[step, plane]
                running = carried[plane] + warp_running_sum(total, np.int64)
                below[plane, 0] = running - total
                carried[plane] = cuda.shfl_sync(WHOLE_WARP, running, WARP - 1)
            for step in range(longest_run):
                code = np.int64(codes[step])
                for plane in range(planes):
                    below[plane, 0] += own[step, plane]
                is_offered = code == drawn if drawn else own[step, 0] != 0 or (symmetric and code != MISSING)
                if not is_offered:
                    continue
                right = split_score(below, 0, nothing, sums, terms, direction)
                left = split_score(below, 0, missing, sums, terms, direction) if missing[0] else right
                if symmetric:
                    gains[feature.offset + code] = level_gain(right, own_score, unit)
                    gains[len(gains) // 2 + feature.offset + code] = level_gain(left, own_score, unit)
                else:
                    score, rule = (
                        larger(left, right),
                        pack_rule(number, code, np.int64(left > right), np.int64(is_set)),
                    )
                    if beats(score, rule, best, best_rule):
                        best, best_rule = score, rule
        return best, best_rule

    def report(cells: Array, sums: Array, terms: Terms, rule: Scalar, candidate: Record) -> None:
        left = cuda.local.array(planes, np.int64)
        sum_left(cells, terms, rule, left)
        settled = settle_missing(rule, cells[0], left[0], sums[0])
        if _lane() == 0:
            candidate.rule = settled
            for plane in range(planes):
                candidate.left_sums[plane] = left[plane]
        if sets and rule & IS_SET:
            for word in range(SET_WORDS):
                bits = cuda.ballot_sync(
                    WHOLE_WARP, is_left_member(cells, WARP * word + _lane(), planes, terms, settled)
                )
                if _lane() == 0:
                    candidate.members[word] = bits

    def scan_node(growth: Growth, at: Scalar, place: Scalar) -> None:
        """The block's warps share its features, and the one that finds the best split reports it."""
        scores, rules = cuda.shared.array(WARPS, np.float64), cuda.shared.array(WARPS, np.int64)
        settings, features, tree, nodes = growth.settings, growth.features, growth.trees[at], growth.nodes[at]
        sums, index, warp = cuda.local.array(planes, np.int64), tree.fresh + place, cuda.threadIdx.x >> 5
        node = nodes[index]
        histogram, terms = growth.histograms[at, node.slot], terms_at(settings, tree, node)
        for plane in range(planes):
            sums[plane] = node.sums[plane]
        best, best_rule, number = NO_SPLIT, LEAF_RULE, cuda.blockIdx.x * WARPS + warp
        while number < len(features):
            feature = features[number]
            cells, rank = histogram[cells_of(feature)], place_in_tree(settings, tree, feature)
            if rank >= 0 and node.derived:
                sibling = growth.histograms[at, nodes[tree.fresh + (place ^ 1)].slot]
                _subtract(cells, sibling[cells_of(feature)])
            if index == ROOT:
                sum_left(cells, terms, LEAF_RULE, sums)
                for plane in range(planes):
                    if number == 0 and _lane() == 0:
                        node.sums[plane] = sums[plane]
            if is_eligible(growth, at, index, number, rank):
                score, rule = scan_feature(cells, growth, at, place, number, sums, terms)
                if beats(score, rule, best, best_rule):
                    best, best_rule = score, rule
            number += cuda.gridDim.x * WARPS
        best, best_rule = _warp_best(best, best_rule)
        if _lane() == 0:
            scores[warp], rules[warp] = best, best_rule
        cuda.syncthreads()
        top, top_rule = _warp_best(scores[_lane() % WARPS], rules[_lane() % WARPS])
        candidate = growth.candidates[at, place, cuda.blockIdx.x]
        if cuda.threadIdx.x == 0:
            candidate.gain = top
        if top > NO_SPLIT and best == top and best_rule == top_rule:
            report(histogram[cells_of(features[feature_of(top_rule)])], sums, terms, top_rule, candidate)
        cuda.syncthreads()

    def scan(growth: Growth) -> None:
        """The grid is (feature blocks, fresh nodes, trees)."""
        at, place = U32(cuda.blockIdx.z), np.int64(cuda.blockIdx.y)
        tree = growth.trees[at]
        while place < tree.size - tree.fresh:
            if growth.nodes[at, tree.fresh + place].searched:
                scan_node(growth, at, place)
            place += cuda.gridDim.y

    scan.registers = REGISTERS if planes == 2 else 128  # type: ignore[attr-defined]
    return scan
