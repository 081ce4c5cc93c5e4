"""Finds the best split in one feature's histogram."""

from functools import cache

import numpy as np

from gpuboost_kernels.cpu.intrinsics import count_below, scratch, trailing_zeros
from gpuboost_kernels.portable.binning import GROUP
from gpuboost_kernels.portable.criterion import (
    NO_SPLIT,
    Terms,
    beats,
    category_key,
    gain_unit,
    level_gain,
    node_score,
    settle_missing,
    split_scorer,
    terms_at,
)
from gpuboost_kernels.portable.eligibility import drawn_threshold
from gpuboost_kernels.portable.layout import CODES, SET_WORDS, Growth, Search
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.routing import MISSING_LEFT, pack_rule, threshold_of
from gpuboost_kernels.steps import Array, Function, Record, Scalar

ROW = CODES + 8  # the planes of the running sums do not share cache sets
FULL_ROWS = 2  # for each bin, from which few bins are empty
PADDED_KEYS = CODES + GROUP


@cache
def feature_scanner(search: Search) -> Function:
    planes, gradients, sets, symmetric = search.planes, search.gradients, search.sets, search.symmetric
    split_score, running_size = split_scorer(search), planes * ROW

    def accumulate(cells: Array, codes: Array, count: Scalar, below: Array) -> None:
        running = scratch(planes, np.int64)
        for plane in range(planes):
            running[plane] = 0
        for at in range(count):
            for plane in range(planes):
                running[plane] += cells[U(codes[at] * planes + plane)]
                below[plane, at] = running[plane]

    def scan_feature(
        cells: Array, growth: Growth, tree_at: int, place: int, number: int, best: Record
    ) -> None:
        """Updates `best`. Bins are listed and summed first, so that scoring is one vectorised loop."""
        tree, feature = growth.trees[tree_at], growth.features[number]
        node = growth.nodes[tree_at, tree.fresh + place]
        terms = terms_at(growth.settings, tree, node)
        below, scores = scratch(running_size, np.int64, planes), scratch(CODES, np.float64)
        extra, sums = scratch(planes, np.int64), scratch(planes, np.int64)
        codes, is_set = scratch(CODES, np.uint8), sets and feature.is_set != 0
        for plane in range(planes):
            extra[plane], sums[plane] = 0, node.sums[plane]
        only = 0
        if growth.settings.random_thresholds and not is_set:
            only = drawn_threshold(cells, planes, node, feature)
        count = only if only else np.int64(feature.width) - 1
        # An empty bin repeats the score of the one before and loses the tie, so a few do no harm.
        if only or symmetric or (node.count > FULL_ROWS * count and cells[planes] != 0 and not is_set):
            for at in range(count):
                codes[at] = at + 1
        else:
            count = _list_occupied(cells, np.int64(feature.width), planes, codes)
        if sets and is_set:
            _rank_categories(cells, count, planes, terms, codes)
        accumulate(cells, codes, count, below)
        if only:
            count, codes[0] = 1, only
            for plane in range(planes):
                below[plane, 0] = below[plane, only - 1]
        direction, improved = feature.direction, False
        if symmetric:
            own, unit, gains = (
                node_score(sums, gradients, terms),
                gain_unit(tree),
                growth.gains[tree_at, place],
            )
            right, left = gains[feature.offset + 1 :], gains[len(gains) // 2 + feature.offset + 1 :]
            for at in range(count):
                right[at] = left[at] = level_gain(
                    split_score(below, at, extra, sums, terms, direction), own, unit
                )
            for plane in range(planes):
                extra[plane] = cells[plane]
            for at in range(count if cells[0] else 0):
                left[at] = level_gain(split_score(below, at, extra, sums, terms, direction), own, unit)
            return
        for missing_left in range(2 if cells[0] else 1):
            rivals, top = 0, best.gain
            for at in range(count):
                scores[at] = split_score(below, at, extra, sums, terms, direction)
                rivals += (scores[at] >= top) & (scores[at] > NO_SPLIT)
            chosen, rule = -1, np.int64(best.rule)
            for at in range(count if rivals else 0):
                candidate = pack_rule(number, np.int64(codes[at]), missing_left, np.int64(is_set))
                if scores[at] > NO_SPLIT and beats(scores[at], candidate, top, rule):
                    chosen, top, rule = at, scores[at], candidate
            if chosen >= 0:
                best.gain, best.rule, improved = top, rule, True
            for plane in range(planes):
                if chosen >= 0:
                    best.left_sums[plane] = below[plane, chosen] + extra[plane]
                extra[plane] = cells[plane]
        if improved:
            best.rule = settle_missing(best.rule, cells[0], best.left_sums[0], sums[0])
        if sets and improved and is_set:
            _list_members(codes[:count], best)

    return scan_feature


def _list_occupied(cells: Array, width: Scalar, planes: int, codes: Array) -> Scalar:
    """Lists the codes that have rows, but not the missing one. Returns how many.

    They pass through bits, since a store whose address waits for a load can hold up every later load.
    """
    count = 0
    for first in range(1, width, 64):
        bits = U(0)
        for bit in range(min(64, width - first)):
            bits |= U(cells[U((first + bit) * planes)] != 0) << U(bit)
        while bits:
            codes[U(count)] = first + np.int64(trailing_zeros(bits))
            bits, count = bits & (bits - U(1)), count + 1
    return count


def _rank_categories(cells: Array, count: Scalar, planes: int, terms: Terms, ranked: Array) -> None:
    """Sorts the codes in `ranked` by counting, which vectorises."""
    keys, codes = scratch(PADDED_KEYS, np.float64), scratch(CODES, np.uint8)
    ties = scratch(CODES, np.uint8)  # by the number of lesser keys
    for at in range(count):
        codes[at], ties[at] = ranked[at], 0
        keys[at] = category_key(cells, np.int64(codes[at]), planes, terms)
    for at in range(GROUP):
        keys[U(count + at)] = np.inf
    for at in range(count):
        lesser = 0
        for first in range(0, count, GROUP):
            lesser += count_below(keys, first, keys[at])
        ranked[U(lesser + ties[U(lesser)])] = codes[at]
        ties[U(lesser)] += 1


def _list_members(ranked: Array, best: Record) -> None:
    """The codes up to the rule's threshold go left. Those with no rows go with the missing values."""
    missing_left, is_left = best.rule & MISSING_LEFT != 0, True
    for word in range(SET_WORDS):
        best.members[word] = -np.int64(missing_left)
    for code in ranked:
        best.members[code >> 5] ^= np.int64(is_left != missing_left) << (code & 31)
        is_left &= code != threshold_of(best.rule)
