"""Row sampling. A row's draw is a hash of the seed, the round and its number."""

from typing import NamedTuple

import numpy as np

from gpuboost.boosting.statistics import Statistics
from gpuboost.losses.examples import Examples, number_of
from gpuboost_kernels.portable.hashing import ROWS, draw_key, uniform
from gpuboost_kernels.portable.maths import F, larger, smaller, sqrt
from gpuboost_kernels.portable.team import fetch_add
from gpuboost_kernels.portable.waves import LEFT_OUT, SAMPLED
from gpuboost_kernels.steps import Array, Scalar, Steps

HESSIAN_SHARE = F(0.1)  # of a row's importance, so that rows with no gradient left still inform the Hessians
BUCKET_SHIFT = 21  # four buckets of importance for each power of two
BUCKETS = 1 << (31 - BUCKET_SHIFT)


class Sample(NamedTuple):
    """Either array has no rows if it is not needed."""

    codes: Array  # uint8 (1, rows): SAMPLED or LEFT_OUT
    factors: Array  # float32 (rows,): 1 / the chance that the row had


class Dice(NamedTuple):
    seed: int
    clock: Array
    numbers: Array  # Examples.numbers


def factor_of(sample: Sample, row: Scalar) -> Scalar:
    """What a row's weight is multiplied by."""
    if sample.codes.size and sample.codes[0, row] == LEFT_OUT:
        return F(0)
    return sample.factors[row] if len(sample.factors) else F(1)


def draw_sample(
    examples: Examples, kind: str, share: float, statistics: Statistics, seed: int, clock: Array
) -> tuple[Sample, Steps]:
    """The steps run once the statistics are written. Gradient-based sampling reweights them."""
    backend, xp, values = examples.backend, examples.backend.xp, statistics.values
    rows = values.shape[1] if share < 1 else 0
    sample = Sample(xp.empty((1, rows), np.uint8), xp.empty(rows if kind == "gradient" else 0, F))
    if share == 1:
        return sample, []
    dice = Dice(seed, clock, examples.numbers)
    if kind == "uniform":
        run = backend.run_length
        return sample, backend.map(_draw_uniformly, -(-rows // run), run, sample, F(share), dice, cost=run)
    counts, threshold = xp.zeros(BUCKETS, np.int64), xp.empty(1, F)
    return sample, [
        backend.map(_find_importance, rows, values, sample.factors),
        backend.scatter(_count_importance, rows, counts, sample.factors),
        backend.map(_find_threshold, 1, counts, share * examples.dataset.shard.total, threshold),
        backend.map(_draw_by_importance, rows, sample, threshold, F(share), dice),
        backend.clear(statistics.exponents),
        statistics.fill(_reweighted, values, sample),
    ]


def _key(dice: Dice) -> Scalar:
    return draw_key(dice.seed, dice.clock[0].round, ROWS)


def _code(key: Scalar, row: int, chance: Scalar, dice: Dice) -> int:
    return SAMPLED if uniform(key, number_of(dice.numbers, row)) < chance else LEFT_OUT


def _draw_uniformly(item: int, run: int, sample: Sample, share: Scalar, dice: Dice) -> None:
    """A run of rows shares the work of finding the key."""
    key, first = _key(dice), max(item * run, 0)  # plainly not negative, so no index is tested for wrapping
    for index in range(min(run, sample.codes.shape[1] - first)):
        sample.codes[0, first + index] = _code(key, first + index, share, dice)


def _find_importance(row: int, values: Array, out: Array) -> None:
    total = F(0)
    for lane in range(len(values)):
        hessian, gradient = values[lane, row, 0], values[lane, row, 1]
        total += gradient * gradient + HESSIAN_SHARE * hessian * hessian
    out[row] = sqrt(smaller(total, F(3e38)))


def _count_importance(row: int, counts: Array, importances: Array) -> None:
    fetch_add(counts, F(importances[row]).view(np.uint32) >> BUCKET_SHIFT, 1)


def _bucket_middle(bucket: int) -> float:
    return np.float64(np.int32((2 * bucket + 1) << (BUCKET_SHIFT - 1)).view(np.float32))


def _find_threshold(_: int, counts: Array, wanted: float, threshold: Array) -> None:
    """Solves sum(min(1, importance / threshold)) = wanted: the chances that give the least variance."""
    above, below, threshold[0] = 0, 0.0, 0
    for bucket in range(BUCKETS):
        above += counts[bucket]
    for bucket in range(BUCKETS):
        if counts[bucket] and above + below / _bucket_middle(bucket) > wanted:
            above, below = above - counts[bucket], below + counts[bucket] * _bucket_middle(bucket)
            threshold[0] = below / (wanted - above) if wanted > above else 0.0
        counts[bucket] = 0


def _draw_by_importance(row: int, sample: Sample, threshold: Array, share: Scalar, dice: Dice) -> None:
    importance = sample.factors[row]
    chance = F(1) if importance >= threshold[0] else larger(importance / threshold[0], share * F(2.0**-10))
    sample.codes[0, row], sample.factors[row] = _code(_key(dice), row, chance, dice), F(1) / chance


def _reweighted(row: int, lane: int, values: Array, sample: Sample) -> tuple[Scalar, Scalar]:
    factor = factor_of(sample, row)
    return values[lane, row, 1] * factor, values[lane, row, 0] * factor
