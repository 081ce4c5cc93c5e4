"""NDCG and mean average precision, as weighted means over queries. One with nothing relevant scores 0."""

import math

import numpy as np

from gpuboost.losses.base import PerRow
from gpuboost.losses.ranks import SLOT_MASK, Groups, bounds, ends_ties, ties_begin, ties_end
from gpuboost.metrics.base import Measurement, Option, Subject, across_rows, for_tasks, metric, total_of
from gpuboost.metrics.tallies import running_totals
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Scalar

CUT_OFF = Option("a whole number of ranks", lambda top: top >= 1 and top.is_integer())


def _mean_over_queries(subject: Subject, term: PerRow) -> Measurement:
    weight = math.fsum(subject.queries.weights)
    measurement = total_of(subject.backend, term, subject.examples.count, 1, lambda total: total / weight)
    return measurement._replace(higher_is_better=True)


def _discounted_gain(
    at: int, lane: int, groups: Groups, ordered: Array, gains: Array, reach: Array
) -> Scalar:
    """Tied rows share their ranks' discounts. `reach[n]` is the sum of the first n, up to the cut-off."""
    (first, end), top = bounds(groups, at), len(reach) - 1
    if at - first >= top and ordered[at] > ordered[first + top - 1] | SLOT_MASK:
        return F(0)
    low, high = ties_begin(ordered, at, first) - first, ties_end(ordered, at, end) - first
    return gains[ordered[at] & SLOT_MASK] * F(reach[min(high, top)] - reach[low]) / F(high - low)


@metric("ndcg", for_tasks("ranking"), CUT_OFF)
@across_rows
def ndcg(subject: Subject, cut_off: float = math.inf) -> Measurement:
    backend, queries, loss = subject.backend, subject.queries, subject.loss
    top, (ordered, sort) = int(min(cut_off, queries.sizes.max())), subject.ranked()
    gains = queries.relative_gains(loss.gain, top) * queries.weights[queries.owners]  # type: ignore[attr-defined]
    reach = np.append(0, np.cumsum(backend.to_host(queries.discounts[:top]), dtype=np.float64))
    args = queries.groups, ordered, backend.to_device(gains.astype(F)), backend.to_device(reach)
    return _mean_over_queries(subject, PerRow(_discounted_gain, args, sort))


def _mark_relevant(at: int, ordered: Array, relevant: Array, terms: Array) -> None:
    terms[0, at] = relevant[ordered[at] & SLOT_MASK]


def _precision(
    at: int, lane: int, groups: Groups, ordered: Array, totals: Array, shares: Array, top: int
) -> Scalar:
    """Tied rows have the precision at the end of their run, and count as far as it is inside the cut-off."""
    first, end = bounds(groups, at)
    if not ends_ties(ordered, at, end):
        return F(0)
    low, high = ties_begin(ordered, at, first), at + 1
    inside = F(max(min(high, first + top) - low, 0)) / F(high - low)
    precision = F(totals[0, high] - totals[0, first]) / F(high - first)
    return shares[groups.owners[at]] * F(totals[0, high] - totals[0, low]) * inside * precision


@metric("map", for_tasks("ranking"), CUT_OFF)
@across_rows
def mean_average_precision(subject: Subject, cut_off: float = math.inf) -> Measurement:
    """A row is relevant if its label is positive."""
    backend, queries, count = subject.backend, subject.queries, subject.examples.count
    top, (ordered, sort) = int(min(cut_off, queries.sizes.max())), subject.ranked()
    relevant = queries.labels > 0
    shares = backend.to_device((queries.weights / np.clip(queries.totals(relevant), 1, top)).astype(F))
    terms, totals, accumulate = running_totals(backend, 1, count)
    mark = backend.map(_mark_relevant, count, ordered, backend.to_device(relevant.view(np.uint8)), terms)
    args = queries.groups, ordered, totals, shares, top
    return _mean_over_queries(subject, PerRow(_precision, args, [sort, mark, accumulate]))
