"""Harrell's concordance: the weighted share of comparable pairs whose risks are in the right order.

Rows are numbered by tier: by time, and at one time the events before the censored. An event is
comparable with every row of a later tier. The rows are sorted by falling risk, and then split by one
bit of the tier after another, from the highest, keeping their order. Each split parts the pairs whose
tiers first differ in that bit, and a running total of weights says how many of them are in order.
That is n log n work, all of it parallel.
"""

from typing import NamedTuple

import numpy as np

from gpuboost.losses.examples import Rows
from gpuboost.losses.ranks import SLOT_MASK, Groups, ends_ties, first_from, key_of, sort_groups, ties_end
from gpuboost.losses.survival import events_of, times_of
from gpuboost.metrics.base import Measurement, Subject, for_tasks, metric, undefined
from gpuboost.metrics.tallies import running_totals, weight_unit, whole_weight
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Scalar

WEIGHT, COUNT = 0, 1  # lanes of the running totals


class Line(NamedTuple):
    """The rows in some order."""

    tiers: Array  # int32
    weights: Array  # int64; negative for a censored row


def _write_key(slot: int, order: Array, scores: Array, sign: Scalar, keys: Array) -> None:
    keys[slot] = key_of(sign * scores[0, order[slot]], slot)


def _line_up(at: int, rows: Rows, order: Array, tiers: Array, events: Array, unit: Scalar, out: Line) -> None:
    weight = whole_weight(rows, order[at], unit)
    out.tiers[at], out.weights[at] = tiers[at], weight if events[at] else -weight


def _gather(at: int, ordered: Array, by_slot: Line, line: Line, terms: Array) -> None:
    slot = ordered[at] & SLOT_MASK
    line.tiers[at], line.weights[at] = by_slot.tiers[slot], by_slot.weights[slot]
    terms[WEIGHT, at] = abs(by_slot.weights[slot])


def _pairs(line: Line, at: int, totals: Array, begin: int, end: int, unit: Scalar) -> Scalar:
    return F(max(line.weights[at], 0)) / unit * (F(totals[WEIGHT, end] - totals[WEIGHT, begin]) / unit)


def _tied(
    at: int, lane: int, ordered: Array, line: Line, starts: Array, totals: Array, unit: Scalar
) -> Scalar:
    """Tied risks keep the order of their tiers, so the splits count them as right. This takes half back."""
    if ends_ties(ordered, at, len(ordered)):
        return F(0)
    end = ties_end(ordered, at, len(ordered))
    later = first_from(ordered, (ordered[at] & ~SLOT_MASK) | starts[line.tiers[at] + 1], at, end)
    return F(-0.5) * _pairs(line, at, totals, later, end, unit)


def _mark_later(at: int, line: Line, bit: int, terms: Array) -> None:
    later = (line.tiers[at] >> bit) & 1
    terms[WEIGHT, at], terms[COUNT, at] = later * abs(line.weights[at]), later


def _split(
    at: int, lane: int, line: Line, bit: int, starts: Array, totals: Array, unit: Scalar, out: Line
) -> Scalar:
    """Moves a row to its half of its range of tiers, and gives the weight of its pairs that are in order."""
    tier = line.tiers[at]
    lowest = tier >> (bit + 1) << (bit + 1)
    first, middle, end = starts[lowest], starts[lowest + (1 << bit)], starts[lowest + (2 << bit)]
    passed, later = totals[COUNT, at] - totals[COUNT, first], (tier >> bit) & 1
    place = later * (middle + passed) + (1 - later) * (at - passed)
    out.tiers[place], out.weights[place] = tier, line.weights[at]
    return F(1 - later) * _pairs(line, at, totals, at, end, unit)


def _tiers(subject: Subject) -> tuple[Array, np.ndarray, np.ndarray]:
    """The rows by tier on the device, and in that order their tiers and events on the host."""
    backend, xp = subject.backend, subject.backend.xp
    times, events = times_of(subject.examples), events_of(subject.examples)
    order = xp.argsort((~events).view(np.uint8), kind="stable")
    order = order[xp.argsort(times[order], kind="stable")]
    times, events = backend.to_host(times[order]), backend.to_host(events[order])
    # Censored rows are never compared with each other, so a run of them is one tier.
    begins = (events[1:] != events[:-1]) | (events[1:] & (times[1:] != times[:-1]))
    return order, np.append(0, np.cumsum(begins)).astype(np.int32), events


@metric("concordance", for_tasks("survival"))
def concordance(subject: Subject) -> Measurement:
    backend, xp, rows, count = (
        subject.backend,
        subject.backend.xp,
        subject.examples.rows,
        subject.examples.count,
    )
    order, tiers, events = _tiers(subject)
    bits, unit, sizes = int(tiers[-1]).bit_length(), weight_unit(count), np.array([count])
    starts = np.append(0, np.cumsum(np.bincount(tiers, minlength=1 << bits)))
    by_slot, line, spare = (Line(xp.empty(count, np.int32), xp.empty(count, np.int64)) for _ in range(3))
    fixed = backend.to_device(tiers), backend.to_device(events.view(np.uint8))
    backend.run(backend.map(_line_up, count, rows, order, *fixed, unit, by_slot))
    weights = np.abs(backend.to_host(by_slot.weights))
    later = weights.sum() - np.cumsum(weights)[starts[tiers + 1] - 1]
    comparable = float(np.cumsum(events * (weights / float(unit)) * (later / float(unit)))[-1])
    if not comparable:
        return undefined(backend, "concordance", "has no event before another row's time")

    keys, limbs = xp.empty(count, np.int64), xp.zeros((1, exact_sum.LIMBS), np.int64)
    ordered, sort = sort_groups(backend, sizes, Groups.of(backend, sizes), keys)
    (terms, totals, accumulate), starts = running_totals(backend, 2, count), backend.to_device(starts)
    sign = F(1 if subject.loss.predicts_risk else -1)  # type: ignore[attr-defined]
    steps = [
        backend.map(_write_key, count, order, rows.scores, sign, keys),
        sort,
        backend.map(_gather, count, ordered, by_slot, line, terms),
        accumulate,
        backend.sum(_tied, count, limbs, ordered, line, starts, totals, unit),
    ]
    for bit in reversed(range(bits)):
        mark = backend.map(_mark_later, count, line, bit, terms)
        steps += [mark, accumulate, backend.sum(_split, count, limbs, line, bit, starts, totals, unit, spare)]
        line, spare = spare, line
    return Measurement(steps, limbs, lambda sums: exact_sum.total(sums[0]) / comparable, True)
