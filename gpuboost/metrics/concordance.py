"""Harrell's concordance: the weighted share of comparable pairs whose risks are in the right order.

A row's tier is the number of distinct event times that it is known to outlast, so an event is
comparable with every row of a later tier. The rows are sorted by falling risk, and then split by one
digit of the tier after another, from the highest, keeping their order. Each split parts the pairs whose
tiers first differ in that digit, and running totals of weights say how many of them are in order.
That is n log n work, which blocks of rows do side by side once they know the totals before them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from gpuboost.losses.examples import Rows
from gpuboost.losses.ranks import SLOT_MASK, Groups, first_from, key_of, sort_groups, ties_begin
from gpuboost.losses.survival import events_of, times_of
from gpuboost.metrics.base import Measurement, Subject, across_rows, for_tasks, metric, undefined
from gpuboost.metrics.tallies import running_totals, weight_unit, whole_weight
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.portable.maths import F, U
from gpuboost_kernels.steps import Array, OnHost, Scalar, Steps

BLOCK = 128  # rows; the same on every device, because a block's pairs are a float sum
DIGIT_BITS = 4
DIGITS = 1 << DIGIT_BITS
ROWS, EVENTS = 0, 1  # lanes of the totals: a count, and a weight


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
    slot = U(ordered[at] & SLOT_MASK)
    line.tiers[at], line.weights[at] = by_slot.tiers[slot], by_slot.weights[slot]
    terms[0, at] = max(by_slot.weights[slot], 0)


def _span(block: int, line: Line) -> range:
    return range(U(block * BLOCK), U(min((block + 1) * BLOCK, len(line.tiers))))


def _pairs(line: Line, at: int, events_ahead: Scalar) -> Scalar:
    return np.float64(abs(line.weights[at])) * np.float64(events_ahead)


def _count_ties(
    block: int, ordered: Array, line: Line, starts: Array, totals: Array, scale: float, out: Array
) -> None:
    """Tied risks keep the order of their tiers, so the splits count them as right. This takes half back."""
    first, pairs = block * BLOCK, 0.0
    begin, risk, tier = ties_begin(ordered, first, 0), ordered[first] & ~SLOT_MASK, line.tiers[first]
    before_risk = totals[0, begin]
    before_tier = totals[0, first_from(ordered, risk | starts[tier], begin, first)]
    for at in _span(block, line):
        new_risk, total = ordered[at] & ~SLOT_MASK != risk, totals[0, at]
        before_risk = total if new_risk else before_risk
        before_tier = total if new_risk | (line.tiers[at] != tier) else before_tier
        risk, tier = ordered[at] & ~SLOT_MASK, line.tiers[at]
        pairs += _pairs(line, at, before_tier - before_risk)
    out[block] = -0.5 * pairs * scale


def _count_digits(block: int, line: Line, shift: int, counts: Array) -> None:
    """Each digit's rows in the block, and the weight of the events with lower digits."""
    own, lower = counts[block + 1], 0
    for digit in range(DIGITS):
        own[ROWS, digit] = own[EVENTS, digit] = 0
    for at in _span(block, line):
        digit = (line.tiers[at] >> shift) & (DIGITS - 1)
        own[ROWS, digit] += 1
        own[EVENTS, digit] += max(line.weights[at], 0)
    for digit in range(DIGITS):
        own[EVENTS, digit], lower = lower, lower + own[EVENTS, digit]


def _split(
    block: int, line: Line, shift: int, passed: Array, bases: Array, scale: float, moved: Line, out: Array
) -> None:
    """Moves each row to its digit's part of its range of tiers, and weighs its pairs that are in order."""
    rows, events, pairs = passed[block, ROWS], passed[block, EVENTS], 0.0
    for at in _span(block, line):
        tier, weight = line.tiers[at], line.weights[at]
        part, digit = U(tier >> shift), (tier >> shift) & (DIGITS - 1)
        place = U(rows[digit] + bases[ROWS, part])
        moved.tiers[place], moved.weights[place] = tier, weight
        pairs += _pairs(line, at, events[digit] + bases[EVENTS, part])
        rows[digit] += 1
        for other in range(len(events)):  # a loop of constant length would be unrolled, not vectorised
            events[other] += max(weight, 0) if other > digit else 0
    out[block] = pairs * scale


def _share(index: int, lane: int, shares: Array) -> Scalar:
    return shares[index]


def _bases(totals: np.ndarray, shift: int) -> np.ndarray:
    """By part, what turns totals along the whole line into a place, and into a weight within its range.

    A part is the tiers that agree down to this digit, and a range is `DIGITS` parts. `totals` has the rows
    and the events' weight below each tier.

    The running totals go by digit over the whole line, so they include earlier ranges. If those hold 7 rows
    with this part's digit and the part begins at place 20, its row base is 13. Its event base is minus the
    weight of their events with lower digits.
    """
    tiers = totals.shape[1] - 1
    ranges = -(-tiers // (DIGITS << shift))
    edges = totals[:, np.minimum(np.arange(ranges * DIGITS + 1) << shift, tiers)]
    parts = np.diff(edges).reshape(2, -1, DIGITS)
    rows, events = np.cumsum(parts, axis=1) - parts  # in earlier ranges
    return np.stack([edges[ROWS, :-1] - rows.ravel(), (events - np.cumsum(events, axis=1)).ravel()])


def _tiers(subject: Subject) -> tuple[Array, np.ndarray, np.ndarray]:
    """The rows by tier on the device, and in that order their tiers and events on the host."""
    backend, xp = subject.backend, subject.backend.xp
    times, events = times_of(subject.examples), events_of(subject.examples)
    order = xp.argsort((~events).view(np.uint8), kind="stable")
    order = order[xp.argsort(times[order], kind="stable")]
    times, events = backend.to_host(times[order]), backend.to_host(events[order])
    begins = events[:-1] & (~events[1:] | (times[1:] != times[:-1]))
    return order, np.append(0, np.cumsum(begins)).astype(np.int32), events


@metric("concordance", for_tasks("survival"))
@across_rows
def concordance(subject: Subject) -> Measurement:
    backend, rows, count = subject.backend, subject.examples.rows, subject.examples.count
    xp, (order, tiers, events) = backend.xp, _tiers(subject)
    by_slot, line, spare = (Line(xp.empty(count, np.int32), xp.empty(count, np.int64)) for _ in range(3))
    fixed = backend.to_device(tiers), backend.to_device(events.view(np.uint8))
    backend.run(backend.map(_line_up, count, rows, order, *fixed, weight_unit(count), by_slot))
    weights = np.abs(backend.to_host(by_slot.weights))
    shifts = range(0, int(tiers[-1]).bit_length(), DIGIT_BITS)[::-1]
    starts = np.append(0, np.cumsum(np.bincount(tiers)))
    below = np.stack([starts, np.append(0, np.cumsum(weights * events))[starts]])
    comparable = float(np.cumsum(weights * below[EVENTS, tiers].astype(float))[-1])
    if not comparable:
        return undefined(backend, "concordance", "has no event before another row's time")

    keys, sizes, blocks = xp.empty(count, np.int64), np.array([count]), -(-count // BLOCK)
    ordered, sort = sort_groups(backend, sizes, Groups.of(backend, sizes), keys)
    terms, totals, accumulate = running_totals(backend, 1, count)
    counts, passed = (xp.zeros((blocks + 1, 2, DIGITS), np.int64) for _ in range(2))
    shares, scale = xp.empty((len(shifts) + 1, blocks), F), 1 / comparable
    sign = F(1 if subject.loss.predicts_risk else -1)  # type: ignore[attr-defined]
    by_block = partial(backend.map, cost=BLOCK)
    steps: list[Steps] = [
        backend.map(_write_key, count, order, rows.scores, sign, keys),
        sort,
        backend.map(_gather, count, ordered, by_slot, line, terms),
        accumulate,
        by_block(_count_ties, blocks, ordered, line, backend.to_device(starts), totals, scale, shares[-1]),
    ]
    for level, shift in enumerate(shifts):
        bases = backend.to_device(_bases(below, shift))
        steps += [
            by_block(_count_digits, blocks, line, shift, counts),
            OnHost(partial(xp.cumsum, counts, axis=0, out=passed)),
            by_block(_split, blocks, line, shift, passed, bases, scale, spare, shares[level]),
        ]
        line, spare = spare, line
    limbs = xp.zeros((1, exact_sum.LIMBS), np.int64)
    steps.append(backend.sum(_share, shares.size, limbs, shares.reshape(-1)))
    return Measurement(steps, limbs, lambda sums: min(max(exact_sum.total(sums[0]), 0.0), 1.0), True)
