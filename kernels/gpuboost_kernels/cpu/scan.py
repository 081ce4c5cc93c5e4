"""Finds the best split in one feature's histogram."""

from functools import cache
from typing import NamedTuple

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


class Offer(NamedTuple):
    """The splits that one feature offers a node: one after each of the first `size` codes."""

    cells: Array
    codes: Array
    size: Scalar
    below: Array  # int64 (planes, ROW): the sums up to each code, without the missing values
    direction: Scalar
    is_set: Scalar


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

    def sum_up_to(cells: Array, last: Scalar, below: Array) -> None:
        total = scratch(planes, np.int64)
        for plane in range(planes):
            total[plane] = 0
        for code in range(last):
            for plane in range(planes):
                total[plane] += cells[U((code + 1) * planes + plane)]
        for plane in range(planes):
            below[plane, 0] = total[plane]

    def scan_feature(cells: Array, growth: Growth, at: int, place: int, number: int, best: Record) -> None:
        """Updates `best`. Bins are listed and summed first, so that scoring is one vectorised loop."""
        tree, feature = growth.trees[at], growth.features[number]
        node = growth.nodes[at, tree.fresh + place]
        terms, is_set = terms_at(growth.settings, tree, node), sets and feature.is_set != 0
        codes, below = scratch(CODES, np.uint8), scratch(running_size, np.int64, planes)
        count, drawn = np.int64(feature.width) - 1, 0
        if growth.settings.random_thresholds and not is_set:
            drawn = drawn_threshold(cells, planes, node, feature)
        if drawn:
            count, codes[0] = np.int64(1), drawn
            sum_up_to(cells, drawn, below)
        else:
            # An empty bin repeats the score of the one before and loses the tie, so a few do no harm.
            if symmetric or (node.count > FULL_ROWS * count and cells[planes] != 0 and not is_set):
                for index in range(count):
                    codes[index] = index + 1
            else:
                count = _list_occupied(cells, np.int64(feature.width), planes, codes)
            if sets and is_set:
                _rank_categories(cells, count, planes, terms, codes)
            accumulate(cells, codes, count, below)
        offer = Offer(cells, codes, count, below, feature.direction, is_set)
        if symmetric:
            write_gains(offer, node, terms, gain_unit(tree), growth.gains[at, place], feature.offset + 1)
        else:
            keep_best(offer, node, terms, number, best)

    def write_gains(offer: Offer, node: Record, terms: Terms, unit: Scalar, gains: Array, first: int) -> None:
        """With the missing values on the right, and in the second half of `gains` on the left."""
        cells, _, count, below, direction, _ = offer
        missing, sums = scratch(planes, np.int64), scratch(planes, np.int64)
        for plane in range(planes):
            missing[plane], sums[plane] = 0, node.sums[plane]
        own, right, left = node_score(sums, gradients, terms), gains[first:], gains[len(gains) // 2 + first :]
        for at in range(count):
            right[at] = left[at] = level_gain(
                split_score(below, at, missing, sums, terms, direction), own, unit
            )
        for plane in range(planes):
            missing[plane] = cells[plane]
        for at in range(count if cells[0] else 0):
            left[at] = level_gain(split_score(below, at, missing, sums, terms, direction), own, unit)

    def keep_best(offer: Offer, node: Record, terms: Terms, number: int, best: Record) -> None:
        """`missing` is what the missing values add to the left child: first nothing, then their sums."""
        cells, codes, count, below, direction, is_set = offer
        missing, sums = scratch(planes, np.int64), scratch(planes, np.int64)
        scores, improved = scratch(CODES, np.float64), False
        for plane in range(planes):
            missing[plane], sums[plane] = 0, node.sums[plane]
        for missing_left in range(2 if cells[0] else 1):
            rivals, top = 0, best.gain
            for at in range(count):
                scores[at] = split_score(below, at, missing, sums, terms, direction)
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
                    best.left_sums[plane] = below[plane, chosen] + missing[plane]
                missing[plane] = cells[plane]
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
    """Sorts the codes in `ranked`: by counting the lesser float32 keys, which vectorises, then exactly."""
    keys, rough, codes = (
        scratch(CODES, np.float64),
        scratch(PADDED_KEYS, np.float32),
        scratch(CODES, np.uint8),
    )
    ties = scratch(CODES, np.uint8)  # by the number of lesser keys
    for at in range(count):
        codes[at], ties[at] = ranked[at], 0
        rough[at] = keys[codes[at]] = category_key(cells, np.int64(codes[at]), planes, terms)
    for at in range(GROUP):
        rough[U(count + at)] = np.inf
    for at in range(count):
        lesser = 0
        for first in range(0, count, GROUP):
            lesser += count_below(rough, first, rough[at])
        place = lesser + ties[U(lesser)]
        while place > lesser and keys[ranked[U(place - 1)]] > keys[codes[at]]:
            ranked[U(place)], place = ranked[U(place - 1)], place - 1
        ranked[U(place)] = codes[at]
        ties[U(lesser)] += 1


def _list_members(ranked: Array, best: Record) -> None:
    """The codes up to the rule's threshold go left. Those with no rows go with the missing values."""
    missing_left, is_left = best.rule & MISSING_LEFT != 0, True
    for word in range(SET_WORDS):
        best.members[word] = -np.int64(missing_left)
    for code in ranked:
        best.members[code >> 5] ^= np.int64(is_left != missing_left) << (code & 31)
        is_left &= code != threshold_of(best.rule)
