"""Symmetric trees: a whole level takes the one split whose gains, summed over its nodes, are greatest.

The scan writes every candidate's gain to `growth.gains`. These steps then stand in for its candidates.
"""

from functools import cache

import numpy as np

from gpuboost_kernels.portable.criterion import NO_SPLIT, beats, settle_missing
from gpuboost_kernels.portable.eligibility import is_eligible, place_in_tree
from gpuboost_kernels.portable.layout import ROOT, Growth
from gpuboost_kernels.portable.routing import LEAF_RULE, MISSING_LEFT, feature_of, pack_rule, threshold_of
from gpuboost_kernels.portable.team import Team, barrier, fetch_add, share
from gpuboost_kernels.steps import Array, Function, Record

MOST_LANES = 1024
FINALISTS = 32
MISSING_WEIGHT, LEFT_WEIGHT, WHOLE_WEIGHT = range(3)  # the level's Hessians, summed in `growth.offsets`


def level_size(tree: Record) -> int:
    return 1 if tree.fresh == ROOT else tree.size - tree.fresh


@cache
def level_summer(run: int) -> Function:
    """An item sums `run` neighbouring candidates. The nodes' order is fixed, so the sums are too."""

    def sum_level(item: int, at: int, trees: Array, gains: Array, totals: Array) -> None:
        own = totals[at, np.uint64(item * run) :]
        for index in range(run):
            own[index] = 0
        for place in range(level_size(trees[at])):
            part = gains[at, place, np.uint64(item * run) :]
            for index in range(run):
                own[index] += part[index]

    return sum_level


def choose_level_split(team: Team, growth: Growth, totals: Array, finalists: Array, counts: int) -> None:
    """`finalists` is (trees, MOST_LANES) candidate records, and `counts` the plane of row counts, or 0."""
    at = team.number
    tree, best, weights = growth.trees[at], finalists[at], growth.offsets[at]
    gain, rule = _best_of_lane(team, growth, totals[at])
    best[team.lane].gain, best[team.lane].rule = gain, rule
    for index in share(team, 0, 3):
        weights[index] = 0
    barrier()
    for lane in share(team, 0, min(FINALISTS, team.lanes)):
        for other in range(lane + FINALISTS, team.lanes, FINALISTS):
            if beats(best[other].gain, best[other].rule, best[lane].gain, best[lane].rule):
                best[lane].gain, best[lane].rule = best[other].gain, best[other].rule
    barrier()
    for lane in range(min(FINALISTS, team.lanes)):
        if beats(best[lane].gain, best[lane].rule, gain, rule):
            gain, rule = best[lane].gain, best[lane].rule
    splits = gain > growth.settings.min_split_gain
    for place in share(team, 0, level_size(tree) if splits else 0):
        _sum_left(growth, at, place, rule)
    barrier()
    rule = settle_missing(rule, weights[MISSING_WEIGHT], weights[LEFT_WEIGHT], weights[WHOLE_WEIGHT])
    for place in share(team, 0, level_size(tree)):
        growth.candidates[at, place, 0].rule = rule if splits else LEAF_RULE
        if splits:
            _pass_on_if_too_light(growth, at, place, counts)


def _pass_on_if_too_light(growth: Growth, at: int, place: int, counts: int) -> None:
    """A node that the level's split would leave with too small a child sends every row left instead."""
    settings, tree, candidate = growth.settings, growth.trees[at], growth.candidates[at, place, 0]
    sums, left = growth.nodes[at, tree.fresh + place].sums, candidate.left_sums
    too_light = min(left[0], sums[0] - left[0]) < settings.min_child_weight * tree.hessian_scale
    if too_light or (counts and min(left[counts], sums[counts] - left[counts]) < settings.min_child_samples):
        feature = feature_of(candidate.rule)
        candidate.rule = pack_rule(feature, growth.features[feature].width - 1, 1, 0)
        for plane in range(len(sums)):
            left[plane] = sums[plane]


def _best_of_lane(team: Team, growth: Growth, totals: Array) -> tuple[float, int]:
    """Up to 32 lanes share a feature, so that they read neighbouring gains."""
    tree, features, cells = growth.trees[team.number], growth.features, len(totals) // 2
    gain, rule, together = NO_SPLIT, LEAF_RULE, min(32, team.lanes)
    for number in range(
        team.lane // together, len(features) if level_size(tree) else 0, team.lanes // together
    ):
        feature = features[number]
        rank = place_in_tree(growth.settings, tree, feature)
        if is_eligible(growth, team.number, tree.fresh, number, rank):
            for code in range(1 + team.lane % together, feature.width, together):
                for side in range(2):
                    total, candidate = (
                        totals[side * cells + feature.offset + code],
                        pack_rule(number, code, side, 0),
                    )
                    if total >= gain and beats(total, candidate, gain, rule):
                        gain, rule = total, candidate
    return gain, rule


def _sum_left(growth: Growth, at: int, place: int, rule: int) -> None:
    node, candidate = growth.nodes[at, growth.trees[at].fresh + place], growth.candidates[at, place, 0]
    planes, first = len(node.sums), np.int64(growth.features[feature_of(rule)].offset)
    cells, side = growth.histograms[at, node.slot, first * planes :], np.int64(rule & MISSING_LEFT != 0)
    for plane in range(planes):
        total = 0
        for code in range(1 - side, threshold_of(rule) + 1):
            total += cells[code * planes + plane]
        candidate.left_sums[plane] = total
    candidate.gain = growth.gains[at, place, side * (growth.gains.shape[2] // 2) + first + threshold_of(rule)]
    fetch_add(growth.offsets[at], MISSING_WEIGHT, cells[0])
    fetch_add(growth.offsets[at], LEFT_WEIGHT, candidate.left_sums[0])
    fetch_add(growth.offsets[at], WHOLE_WEIGHT, node.sums[0])
