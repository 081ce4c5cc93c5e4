"""Areas under the ROC and precision-recall curves. With more classes or labels, the mean over them.

Each class's rows are sorted by its log-odds, which stay apart where probabilities round to 1. A run of ties
is one point of the curve, and its last row adds that point's share.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.losses.base import PerRow
from gpuboost.losses.examples import Rows
from gpuboost.losses.log_loss import class_log_odds, class_probabilities, softmax_normalisers
from gpuboost.losses.ranks import SLOT_MASK, Groups, ends_ties, key_of, sort_groups, ties_begin
from gpuboost.metrics.base import Measurement, Subject, across_rows, metric, total_of, undefined
from gpuboost.metrics.classes import has_probabilities
from gpuboost.metrics.tallies import running_totals, weight_unit, whole_weight
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Function, Scalar

POSITIVE, NEGATIVE = 0, 1  # lanes of the running totals


class Curves(NamedTuple):
    ordered: Array  # (curves * rows,)
    totals: Array
    rows: int


def _write_key(row: int, curve: int, scores: Array, normalisers: Array, outputs: Array, keys: Array) -> None:
    """Without the `normalisers` of a softmax, a score is a multiple of the log-odds."""
    output, slot = outputs[curve], curve * scores.shape[1] + row
    log_odds = class_log_odds(row, output, scores, normalisers) if len(normalisers) else scores[output, row]
    keys[slot] = key_of(log_odds, slot)


def _weigh(
    row: int, curve: int, rows: Rows, members: Array, ordered: Array, unit: Scalar, terms: Array
) -> None:
    first = curve * members.shape[1]
    source = (ordered[first + row] & SLOT_MASK) - first
    weight = whole_weight(rows, source, unit)
    positive = weight * members[curve, source]
    terms[POSITIVE, first + row], terms[NEGATIVE, first + row] = positive, weight - positive


def _between(curves: Curves, lane: int, begin: int, end: int) -> Scalar:
    return np.float64(curves.totals[lane, end] - curves.totals[lane, begin])


def _roc_share(row: int, curve: int, curves: Curves) -> Scalar:
    first, end = curve * curves.rows, (curve + 1) * curves.rows
    at = first + row
    if not ends_ties(curves.ordered, at, end):
        return F(0)
    begin = ties_begin(curves.ordered, at, first)
    above = _between(curves, POSITIVE, first, begin) + 0.5 * _between(curves, POSITIVE, begin, at + 1)
    pairs = _between(curves, POSITIVE, first, end) * _between(curves, NEGATIVE, first, end)
    return F(above * _between(curves, NEGATIVE, begin, at + 1) / pairs)


def _precision_share(row: int, curve: int, curves: Curves) -> Scalar:
    first, end = curve * curves.rows, (curve + 1) * curves.rows
    at = first + row
    if not ends_ties(curves.ordered, at, end):
        return F(0)
    found = _between(curves, POSITIVE, ties_begin(curves.ordered, at, first), at + 1)
    right, wrong = _between(curves, POSITIVE, first, at + 1), _between(curves, NEGATIVE, first, at + 1)
    return F(found * right / ((right + wrong) * _between(curves, POSITIVE, first, end)))


def _members(subject: Subject) -> tuple[np.ndarray, np.ndarray]:
    """The outputs that have both positive and negative rows, and each one's positives."""
    targets, outputs = subject.backend.to_host(subject.examples.rows.targets), np.arange(subject.loss.outputs)
    members = targets == (outputs[:, None].astype(F) if _is_softmax(subject) else 1)
    mixed = members.any(axis=1) & ~members.all(axis=1)
    return outputs[mixed], members[mixed].view(np.uint8)


def _is_softmax(subject: Subject) -> bool:
    return subject.loss.link()[0] is class_probabilities


@across_rows
def _area(subject: Subject, name: str, share: Function) -> Measurement:
    backend, examples, (outputs, members) = subject.backend, subject.examples, _members(subject)
    count, curves = examples.count, len(outputs)
    if not curves:
        return undefined(backend, name, "has only one class")
    if members.size > SLOT_MASK:
        raise ValueError(f"{name} takes at most {SLOT_MASK} rows times classes, not {members.size}")
    normalisers, update = (
        softmax_normalisers(examples) if _is_softmax(subject) else (backend.xp.empty(0, F), [])
    )
    keys, sizes = backend.xp.empty(members.size, np.int64), np.full(curves, count)
    ordered, sort = sort_groups(backend, sizes, Groups.of(backend, sizes), keys)
    terms, totals, accumulate = running_totals(backend, 2, members.size)
    members, unit = backend.to_device(members), weight_unit(members.size)
    steps = [
        update,
        backend.map(
            _write_key, (count, curves), examples.rows.scores, normalisers, backend.to_device(outputs), keys
        ),
        sort,
        backend.map(_weigh, (count, curves), examples.rows, members, ordered, unit, terms),
        accumulate,
    ]
    term = PerRow(share, (Curves(ordered, totals, count),), steps)
    return total_of(backend, term, count, curves, lambda total: min(total / curves, 1.0))._replace(
        higher_is_better=True
    )


@metric("auc", has_probabilities)
def auc(subject: Subject) -> Measurement:
    return _area(subject, "auc", _roc_share)


@metric("average_precision", has_probabilities)
def average_precision(subject: Subject) -> Measurement:
    return _area(subject, "average_precision", _precision_share)
