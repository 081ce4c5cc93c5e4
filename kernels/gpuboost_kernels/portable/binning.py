"""Where a sorted sample is cut into bins, and which code a value gets."""

from typing import NamedTuple

import numpy as np

from gpuboost_kernels.portable.hashing import mix
from gpuboost_kernels.portable.layout import CODES, MISSING
from gpuboost_kernels.portable.team import Team, barrier, fetch_add
from gpuboost_kernels.steps import Array, Function, Scalar

GROUP = 16  # a search picks one of this many groups of thresholds, then one of this many in the group
FEATURE_ALIGNMENT = 32  # a tile begins at a multiple of this, and ends at one or at the last feature
FEWEST_BINS_FOR_ZERO = 32  # from which it can be spared one of its own
UNSAMPLED_SLOTS = 2 * CODES
VACANT = -1  # the bits of a NaN, which is never recorded


class Tile(NamedTuple):
    """A rectangle of a table, in either memory order, and where its codes go."""

    values: Array  # float32 or float64, flat
    row_stride: int
    feature_stride: int
    rows: int
    features: int
    first_row: int
    first_feature: int


class Coding(NamedTuple):
    """The edges of every feature, and a watch for values that its sample missed."""

    thresholds: Array  # (features, GROUP + CODES): the last of each group, then all; padded with infinity
    watched: Array  # int32 (features,): each bin of the feature should hold one value
    expected: Array  # (features, CODES): that value, by code; no rows if nothing is watched
    unsampled: Array  # int64 (features, UNSAMPLED_SLOTS): a hash set of the other values' float64 bits
    strays: Array  # int64 (many, 3): their cells' count, and then the row, feature and bits of each that fits


class Cuts(NamedTuple):
    """How sorted samples divide into bins. The first axis is the feature."""

    bounds: Array  # (features, 2, CODES): the least and the greatest value of each code
    sizes: Array  # int64 (features, 3), zeroed: see below


BIN_COUNT, IS_EXHAUSTIVE, FAILED_TRIALS = range(3)


def coder(count_below: Function) -> Function:
    """Returns `code_of(thresholds, value)`, built on one device's search of a group."""
    code_in_group = group_coder(count_below)

    def code_of(thresholds: Array, value: Scalar) -> Scalar:
        return code_in_group(thresholds, count_below(thresholds, 0, value), value)

    return code_of


def group_coder(count_below: Function) -> Function:
    """Returns the second half of that search."""

    def code_in_group(thresholds: Array, group: Scalar, value: Scalar) -> Scalar:
        code = 1 + GROUP * group + count_below(thresholds, GROUP + GROUP * group, value)
        return np.uint8(code if value == value else MISSING)

    return code_in_group


def is_unsampled(expected: Array, code: Scalar, value: Scalar) -> Scalar:
    return (code != MISSING) & (expected[code] != value)


def recorder(compare_and_swap: Function, atomic_add: Function) -> Function:
    """Returns `record_unsampled(coding, row, feature, value)`, built on one device's atomic operations."""

    def record_unsampled(coding: Coding, row: int, feature: int, value: Scalar) -> None:
        slots = coding.unsampled[feature]
        bits = np.float64(np.float64(value) + 0.0).view(np.int64)  # adding 0 turns -0 into 0
        if coding.strays[0, 0] < len(coding.strays):
            place = 1 + atomic_add(coding.strays[0], 0, 1)
            if place < len(coding.strays):
                coding.strays[place, 0], coding.strays[place, 1], coding.strays[place, 2] = row, feature, bits
        home = np.int64(mix(0, bits))
        for probe in range(CODES if coding.watched[feature] else 0):
            found = compare_and_swap(slots, (home + probe) & (UNSAMPLED_SLOTS - 1), VACANT, bits)
            if found == VACANT or found == bits:  # noqa: SIM109
                return
        coding.watched[feature] = 0  # it has more values than there are codes

    return record_unsampled


def find_cuts(team: Team, samples: Array, max_bin: int, cuts: Cuts) -> None:
    """Cuts one feature's sorted sample so that the fullest bin of several values is as small as can be.

    Bins are filled from the left with whole runs of equal values, up to an even share of a budget. A
    longer run has a bin to itself, as has any run of 0. The least budget that fits in `max_bin` bins is
    found by a search in which each lane tries one. With four bins, a budget of 8 lets each hold 2:

        1 2 | 3 | 5 5 5 5 5 5 | 8 9
    """
    sample, sizes = samples[team.number], cuts.sizes[team.number]
    count = count_up_to(sample, 0, len(sample), np.inf, True)  # NaN sorts last
    zeros = count_up_to(sample, 0, count, 0.0, False), count_up_to(sample, 0, count, 0.0, True)
    if zeros[1] - zeros[0] < 2 or max_bin < FEWEST_BINS_FOR_ZERO:
        zeros = 0, 0
    too_small, enough, failed = max_bin - 1, 3 * count + max_bin, 0
    stride = 1  # the first lane starts with the least budget, which settles a column of few values
    while True:
        settled = enough - too_small == 1
        budget = too_small + stride * (team.lane + 1)
        recording = settled and team.lane == 0
        if recording or budget < enough:
            bins = _fill_bins(sample, count, zeros, max_bin, budget, cuts.bounds[team.number], recording)
            if recording:
                sizes[BIN_COUNT], sizes[IS_EXHAUSTIVE] = bins, budget == max_bin
            elif bins > max_bin:
                fetch_add(sizes, FAILED_TRIALS, 1)
        if settled:
            return
        barrier()
        failures = sizes[FAILED_TRIALS] - failed
        barrier()
        failed += failures
        too_small += stride * failures
        if failures < team.lanes:
            enough = min(enough, too_small + stride)
        stride = (enough - too_small + team.lanes) // (team.lanes + 1)


def _fill_bins(
    sample: Array,
    count: int,
    zeros: tuple[int, int],
    max_bin: int,
    budget: int,
    bounds: Array,
    recording: bool,
) -> int:
    """The number of bins that the budget needs, or `max_bin + 1` if that is too many."""
    share, remainder = budget // max_bin, budget % max_bin
    first_zero, after_zeros = zeros
    start, bins = 0, 0
    while start < count and bins < max_bin:
        fence = first_zero if start < first_zero else after_zeros if start < after_zeros else count
        end = min(start + share + (bins < remainder), fence)
        if end < count and sample[end] == sample[end - 1]:
            alone = sample[start] == sample[end]
            end = count_up_to(sample, start, count if alone else end, sample[end], alone)
        bins += 1
        if recording:
            bounds[0, bins], bounds[1, bins] = sample[start], sample[end - 1]
        start = end
    return bins + (start < count)


def count_up_to(sample: Array, low: int, high: int, value: Scalar, inclusive: bool) -> int:
    while low < high:
        middle = (low + high) >> 1
        if sample[middle] < value or (inclusive and sample[middle] == value):
            low = middle + 1
        else:
            high = middle
    return low
