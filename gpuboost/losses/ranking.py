"""Ranking losses: a logistic loss on the score difference of pairs of rows in one query.

A pair weighs the product of its rows' weights over the query's mean weight, times its stake. Each row
sums its own pairs as integers, so no two threads write to one place and the loop vectorises.
"""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from gpuboost.losses.base import Loss, PerRow, across_rows, objective, stored_derivatives
from gpuboost.losses.examples import Examples
from gpuboost.losses.log_loss import SMALLEST_HESSIAN
from gpuboost.losses.queries import Gain, Queries, gains_of, ranks_within
from gpuboost.losses.ranks import SLOT_MASK, Groups, bounds
from gpuboost.losses.settings import number
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.maths import F, exp, larger
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.steps import Array, Function, Scalar, Steps

UNIT = F(2.0**30)  # a pair's terms are scaled to at most 1, and summed in multiples of 1 / UNIT
LARGEST_BLOCK = 128  # "pairwise" pairs rows only within blocks of a query that is larger than this
SHORTEST_STRETCH = 256


class Lineup(NamedTuple):
    """The rows of each group, in the order in which they are paired."""

    rows: Array
    gains: Array  # for LambdaRank, from 0 to 1
    weights: Array  # relative to the group's largest
    odds: Array  # exp(score), relative to the group's first
    discounts: Array  # of the position; empty for "pairwise"


def _change_in_ndcg(lineup: Lineup, at: int, other: Scalar) -> Scalar:
    return (lineup.gains[at] - lineup.gains[other]) * abs(lineup.discounts[at] - lineup.discounts[other])


def _preference(lineup: Lineup, at: int, other: Scalar) -> Scalar:
    own, theirs = lineup.gains[at], lineup.gains[other]
    return (F(1) if own > theirs else F(0)) - (F(1) if own < theirs else F(0))


@cache
def _pair_summer(stake: Function) -> Function:
    """The stake is positive if the row at `at` should rank higher."""

    def sum_pairs(lineup: Lineup, at: int, first: int, end: int) -> tuple[int, int]:
        own = lineup.odds[at]
        gradient: Scalar = 0
        hessian: Scalar = 0
        for position in range(first, end):
            other = np.uint64(position)  # so that it cannot wrap, which would stop the loop vectorising
            theirs, worth = lineup.odds[other], stake(lineup, at, other) * lineup.weights[other] * UNIT
            share = F(1) / (own + theirs)
            wins, loses = own * share, theirs * share
            gradient -= np.int32(worth * (loses if worth > F(0) else wins))
            hessian += np.int32(abs(worth) * wins * loses)
        return gradient, hessian

    return sum_pairs


_sum_ndcg_pairs, _sum_plain_pairs = _pair_summer(_change_in_ndcg), _pair_summer(_preference)


def _store(out: Array, row: int, gradient: int, hessian: int, scale: Scalar) -> None:
    out[row, 0], out[row, 1] = F(gradient) * scale, larger(F(hessian) * scale, SMALLEST_HESSIAN)


def _line_up(
    backend: Backend, queries: Queries, slots: Any, gains: np.ndarray, discounts: Array
) -> tuple[Lineup, np.ndarray]:
    """The lineup of these slots, and what turns each query's integer sums back into derivatives."""
    heaviest = _peaks(queries, queries.row_weights)
    weights = queries.row_weights / heaviest[queries.owners]
    fixed = queries.order[slots].astype(np.uint32), gains[slots].astype(F), weights[slots]
    lineup = Lineup._make((*map(backend.to_device, fixed), backend.xp.empty(len(gains), F), discounts))
    return lineup, heaviest / queries.weights / float(UNIT)


def _peaks(queries: Queries, values: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(values, np.cumsum(queries.sizes) - queries.sizes)


@dataclass(frozen=True, kw_only=True)
class RankingLoss(Loss):
    metric, task = "ndcg@10", "ranking"
    gain: Gain

    def check(self, examples: Examples) -> None:
        if examples.dataset.qid is None:
            warnings.warn("there is no qid, so all the rows are ranked as one query", stacklevel=2)
        examples.require_moderate_targets()

    def start(self, examples: Examples) -> np.ndarray:
        """Adding a constant to every score changes nothing."""
        return np.zeros(1)


# Pairwise


def _write_odds(at: int, groups: Groups, scores: Array, lineup: Lineup) -> None:
    lineup.odds[at] = exp(scores[0, lineup.rows[at]] - scores[0, lineup.rows[bounds(groups, at)[0]]])


def _pull_on_block(at: int, groups: Groups, lineup: Lineup, scales: Array, out: Array) -> None:
    first, end = bounds(groups, at)
    gradient, hessian = _sum_plain_pairs(lineup, at, first, end)
    _store(out, lineup.rows[at], gradient, hessian, scales[groups.owners[at]])


@dataclass(frozen=True, kw_only=True)
class Pairwise(RankingLoss):
    """RankNet's loss, averaged over each row's partners."""

    @across_rows
    def derivatives(self, examples: Examples) -> PerRow:
        backend, queries = examples.backend, Queries(examples)
        slots, sizes, owners = _dealt(queries)
        lineup, scales = _line_up(backend, queries, slots, queries.labels, backend.xp.empty(0, F))
        scales = backend.to_device((scales[owners] / np.maximum(sizes - 1, 1)).astype(F))
        groups, out = Groups.of(backend, sizes), backend.xp.empty((examples.count, 2), F)
        steps = [
            backend.map(_write_odds, examples.count, groups, examples.rows.scores, lineup),
            backend.map(_pull_on_block, examples.count, groups, lineup, scales, out, cost=16),
        ]
        return stored_derivatives(out, steps)


def _dealt(queries: Queries) -> tuple[Any, np.ndarray, np.ndarray]:
    """Deals each query into blocks like cards, in order of label, so that every block is a fair sample.

    Gives the slots in the blocks' order, and each block's size and query.
    """
    blocks = -(-queries.sizes // LARGEST_BLOCK)
    owners = np.repeat(np.arange(len(blocks)), blocks)
    if blocks.max() == 1:
        return slice(None), queries.sizes, owners
    numbers = (np.cumsum(blocks) - blocks)[queries.owners] + ranks_within(queries.sizes) % blocks[
        queries.owners
    ]
    by_label = queries.slots_by(queries.examples.rows.targets)
    return by_label[np.argsort(numbers, kind="stable")], np.bincount(numbers), owners


# LambdaRank


class Stretches(NamedTuple):
    """A top row is paired with its whole query. In a long one, that is a task for each stretch of it."""

    top: int
    length: int
    offsets: Array  # (queries + 1,): each query's first task
    sums: Array  # int64 (tasks, 2), by query, then stretch, then top row


def _rank(at: int, groups: Groups, ordered: Array, scores: Array, by_slot: Lineup, lineup: Lineup) -> None:
    first, slot = bounds(groups, at)[0], ordered[at] & SLOT_MASK
    row, best = by_slot.rows[slot], by_slot.rows[ordered[first] & SLOT_MASK]
    lineup.rows[at], lineup.gains[at], lineup.weights[at] = row, by_slot.gains[slot], by_slot.weights[slot]
    lineup.odds[at], lineup.discounts[at] = (
        exp(scores[0, row] - scores[0, best]),
        by_slot.discounts[at - first],
    )


def _pull_on_stretch(task: int, groups: Groups, lineup: Lineup, stretches: Stretches) -> None:
    query = owner(stretches.offsets, len(stretches.offsets) - 1, task)
    first, end, number = groups.starts[query], groups.starts[query + 1], task - stretches.offsets[query]
    top = min(stretches.top, end - first)
    begin = first + number // top * stretches.length
    sums = _sum_ndcg_pairs(lineup, first + number % top, begin, min(begin + stretches.length, end))
    stretches.sums[task, 0], stretches.sums[task, 1] = sums


def _pull_on_rank(
    at: int, groups: Groups, lineup: Lineup, stretches: Stretches, scales: Array, out: Array
) -> None:
    query, (first, end) = groups.owners[at], bounds(groups, at)
    top, gradient, hessian = min(stretches.top, end - first), 0, 0
    if at - first >= top or end - first <= stretches.length:
        gradient, hessian = _sum_ndcg_pairs(lineup, at, first, end if at - first < top else first + top)
    else:
        for task in range(stretches.offsets[query] + at - first, stretches.offsets[query + 1], top):
            gradient, hessian = gradient + stretches.sums[task, 0], hessian + stretches.sums[task, 1]
    _store(out, lineup.rows[at], gradient, hessian, scales[query])


@dataclass(frozen=True, kw_only=True)
class LambdaRank(RankingLoss):
    """A pair's stake is the change in NDCG if its rows swapped. One of them is in the first `top` ranks."""

    top: int

    def check(self, examples: Examples) -> None:
        super().check(examples)
        gains_of(examples, self.gain)

    @across_rows
    def derivatives(self, examples: Examples) -> PerRow:
        backend, queries, count, scores = (
            examples.backend,
            Queries(examples),
            examples.count,
            examples.rows.scores,
        )
        gains = queries.relative_gains(self.gain, self.top)
        peaks = _peaks(queries, gains)
        gains /= np.where(peaks > 0, peaks, 1)[queries.owners]
        by_slot, scales = _line_up(backend, queries, slice(None), gains, queries.discounts)
        lineup = Lineup(by_slot.rows.copy(), *(backend.xp.empty(count, F) for _ in range(4)))
        (ordered, sort), stretches = queries.ranked(scores), self._stretches(backend, queries.sizes)
        groups, scales = queries.groups, backend.to_device((scales * peaks).astype(F))
        out, tasks = backend.xp.empty((count, 2), F), len(stretches.sums)
        steps: Steps = [
            sort,
            backend.map(_rank, count, groups, ordered, scores, by_slot, lineup),
            backend.map(_pull_on_stretch, tasks, groups, lineup, stretches, cost=64) if tasks else [],
            backend.map(_pull_on_rank, count, groups, lineup, stretches, scales, out, cost=16),
        ]
        return stored_derivatives(out, steps)

    def _stretches(self, backend: Backend, sizes: np.ndarray) -> Stretches:
        length = max(SHORTEST_STRETCH, math.isqrt(sizes.max()))
        offsets = np.append(
            0, np.cumsum((sizes > length) * -(-sizes // length) * np.minimum(sizes, self.top))
        )
        sums = backend.xp.empty((int(offsets[-1]), 2), np.int64)
        return Stretches(self.top, length, backend.to_device(offsets), sums)


def gain_parameter(params: Mapping[str, Any]) -> Gain:
    gain = params["ndcg_gain"]
    if isinstance(gain, str) and gain in ("exponential", "linear"):
        return gain
    listed = list(gain) if np.iterable(gain) and not isinstance(gain, Mapping) else []
    if not listed or not all(isinstance(each, Real) and 0 <= float(each) <= 2**60 for each in listed):
        raise ValueError(
            f"ndcg_gain must be 'exponential', 'linear' or a gain of at least 0 for each label, not {gain!r}"
        )
    return tuple(map(float, listed))


@objective("ranking", "lambdarank", "lambdarank_truncation")
def build_lambdarank(params: Mapping[str, Any], columns: int) -> Loss:
    words = "an integer of at least 1"
    top = number(params, "lambdarank_truncation", words, lambda value: value >= 1 and value.is_integer())
    return LambdaRank(gain=gain_parameter(params), top=int(min(top, 2**32)))


@objective("ranking", "pairwise")
def build_pairwise(params: Mapping[str, Any], columns: int) -> Loss:
    return Pairwise(gain=gain_parameter(params))
