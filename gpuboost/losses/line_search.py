"""Weighted quantiles on the device, for losses whose best constant is one."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.maths import F, U, from_sort_key, nearest, sort_key
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.steps import Array, Function, Scalar, Steps

# Hessians are 1, so this counts rows. A quantile of fewer may be an outlier, and no penalty holds it back.
LEAST_LEAF = {"min_child_weight": 20}
KEY_BITS = 32
KEY_MASK = (1 << KEY_BITS) - 1
WEIGHT_SCALE = F(2.0**24)  # weights have a mean of 1
MOST_GROUPS_FOR_BYTES = 2048  # more groups take narrower digits, to keep their tables small


class LineSearch(NamedTuple):
    """A leaf's value is a quantile of its rows' residuals."""

    levels: tuple[float, ...]  # by output
    then_newton: bool = False  # from there, take one step with the loss's derivatives


class Selection(NamedTuple):
    """By search, of which there is one for each lane and group."""

    found: Array  # int64: the leading digits of the quantile's sort key
    wanted: Array  # int64: the weight still to pass among the values that begin with them
    result: Array  # float32


class Candidates(NamedTuple):
    """The values that can still be a quantile. They stay at the front of their run of slots."""

    keys: Array  # int64 (lanes * rows,): the search, and below it the value's sort key
    weights: Array  # float32
    sizes: Array  # uint8, by run


def quantiles(
    backend: Backend,
    count: int,
    levels: tuple[float, ...],
    groups: int,
    item: Function,
    *args: Any,
    upper: bool = False,
) -> tuple[Array, Steps]:
    """An array (lanes, groups), and the steps that fill it with each group's quantile at its lane's level.

    `item(row, lane, *args)` gives (group, value, weight). The quantile is the least value at which the
    running weight reaches its share, or with `upper` passes it; an empty group's is 0. It is found a
    digit of its sort key at a time, from integer sums of weights, so nothing is sorted.
    """
    xp, lanes, run = backend.xp, len(levels), backend.run_length
    searches, slots, runs = lanes * groups, lanes * count, -(-lanes * count // run)
    bits = 8 if searches <= MOST_GROUPS_FOR_BYTES else 4
    table, shares = xp.zeros((searches, 1 << bits), np.int64), backend.to_device(np.repeat(levels, groups))
    state = Selection(xp.zeros(searches, np.int64), xp.zeros(searches, np.int64), xp.zeros(searches, F))
    left = Candidates(xp.empty(slots, np.int64), xp.empty(slots, F), xp.empty(runs, np.uint8))
    steps: list[Steps] = [backend.map(_candidate_writer(item), (count, lanes), left, count, groups, args)]
    for shift in range(KEY_BITS - bits, -1, -bits):
        if shift + bits == KEY_BITS:
            steps.append(backend.scatter(_weigh, slots, table.reshape(-1), left, shift, bits))
        else:
            is_first = shift + 2 * bits == KEY_BITS
            steps += [
                backend.map(_sift, runs, left, run, is_first, state.found, shift + bits, cost=run),
                backend.scatter(
                    _weigh_run, runs, table.reshape(-1), left, run, shift, bits, cost=run // 4 + 1
                ),
            ]
        steps.append(backend.map(_narrow, searches, table, state, shares, shift, bits, upper, cost=1 << bits))
    return state.result.reshape(lanes, groups), steps


@cache
def _candidate_writer(item: Function) -> Function:
    def write_candidate(row: int, lane: int, left: Candidates, count: int, groups: int, args: Any) -> None:
        group, value, weight = item(row, lane, *args)
        slot = U(lane * count + row)
        left.keys[slot], left.weights[slot] = (lane * groups + group) << KEY_BITS | sort_key(value), weight

    return write_candidate


def _sift(number: int, left: Candidates, run: int, is_first: bool, found: Array, shift: int) -> None:
    """Keeps the candidates that begin with the digits found so far. A branch here would be unpredictable."""
    first = kept = number * run
    for slot in range(first, min(first + run, len(left.keys)) if is_first else first + left.sizes[number]):
        key = left.keys[U(slot)]
        left.keys[U(kept)], left.weights[U(kept)] = key, left.weights[U(slot)]
        kept += (key & KEY_MASK) >> shift == found[U(key >> KEY_BITS)]
    left.sizes[number] = kept - first


def _weigh(slot: int, table: Array, left: Candidates, shift: int, bits: int) -> None:
    key, weight = left.keys[U(slot)], left.weights[U(slot)]
    cell = (key >> KEY_BITS << bits) | ((key >> shift) & ((1 << bits) - 1))
    fetch_add(table, U(cell), max(nearest(weight * WEIGHT_SCALE), np.int64(weight > 0)))


def _weigh_run(number: int, table: Array, left: Candidates, run: int, shift: int, bits: int) -> None:
    for slot in range(number * run, number * run + left.sizes[number]):
        _weigh(slot, table, left, shift, bits)


def _narrow(
    search: int, table: Array, state: Selection, levels: Array, shift: int, bits: int, upper: bool
) -> None:
    weights, total = table[search], 0
    for weight in weights:
        total += weight
    found, wanted = state.found[search], state.wanted[search]
    if shift + bits == KEY_BITS:
        whole = np.int64(levels[search] * total)
        found, wanted = 0, min(whole + (upper or whole < levels[search] * total), total)
    digit = 0
    while weights[digit] < wanted:
        wanted -= weights[digit]
        digit += 1
    found = (found << bits) | digit
    state.found[search], state.wanted[search] = found, wanted
    state.result[search] = from_sort_key(found << shift) if total else F(0)
    for digit in range(len(weights)):
        weights[digit] = 0


def residual(rows: Rows, row: int, output: int) -> Scalar:
    return rows.targets[min(output, len(rows.targets) - 1), row] - rows.scores[output, row]


def _weighted_residual(row: int, output: int, rows: Rows) -> tuple[int, Scalar, Scalar]:
    return 0, residual(rows, row, output), weight_of(rows, row)


def residual_quantiles(examples: Examples, levels: tuple[float, ...]) -> np.ndarray:
    """By output. Where a whole interval would do, as for the median of an even count, its middle."""
    backend, ends = examples.backend, []
    for upper in (False, True):
        result, steps = quantiles(
            backend, examples.count, levels, 1, _weighted_residual, examples.rows, upper=upper
        )
        backend.run(steps)
        ends.append(backend.to_host(result)[:, 0].astype(float))
    return (ends[0] + ends[1]) / 2
