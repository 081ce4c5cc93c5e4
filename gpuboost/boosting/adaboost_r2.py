"""Drucker's AdaBoost.R2. Each tree is a weighted least-squares fit to the target itself."""

import numpy as np

from gpuboost.boosting.leaves import Leaves, value_of
from gpuboost.boosting.method import Setup
from gpuboost.boosting.reweighting import (
    AT_CHANCE,
    ERROR,
    LAST,
    OUTCOME,
    WEIGHT,
    Reweighting,
    growing_weight,
    log_odds_against,
    outcome_of,
)
from gpuboost.losses.examples import Rows
from gpuboost.losses.line_search import residual
from gpuboost_kernels.portable.exact_sum import LIMBS, total
from gpuboost_kernels.portable.maths import F, exp, from_sort_key, sort_key
from gpuboost_kernels.steps import Array, Scalar

LOSSES = "linear", "square", "exponential"
ROUNDING = F(2.0**-21)  # a residual below this share of the target is float32's


class AdaBoostR2(Reweighting):
    """The scores stay at the start, so the residuals are the centred targets."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, planes=1)
        backend, examples = setup.backend, setup.train.examples
        xp, rows, count = backend.xp, examples.rows, examples.count
        log_factors, losses, worst = xp.zeros(count, F), xp.empty(count, F), xp.zeros(1, np.int64)
        limbs, so_far = xp.zeros((2, LIMBS), np.int64), xp.zeros(1)
        self.steps = [
            self.reweigh(_log_factor, log_factors),
            self.statistics.fill(_weighted_target, rows, self.weights),
            self.grow,
            backend.clear(worst),
            backend.maximum(_miss, count, worst, rows, self.leaves, losses),
            backend.map(_relative_loss, count, losses, worst, LOSSES.index(setup.params["loss"])),
            backend.sum(_weighted_loss, count, limbs, self.weights, losses),
            backend.map(_judge, 1, limbs, self.journal.clock, so_far, self.verdict),
            backend.clear(limbs),
            backend.map(_reward, count, log_factors, losses, self.verdict),
            self.log_verdict,
        ]


def _log_factor(row: int, rows: Rows, log_factors: Array) -> Scalar:
    return log_factors[row]


def _weighted_target(row: int, tree: int, rows: Rows, weights: Array) -> tuple[Scalar, Scalar]:
    return -growing_weight(weights, row) * residual(rows, row, 0), growing_weight(weights, row)


def _miss(row: int, rows: Rows, leaves: Leaves, out: Array) -> Scalar:
    miss = abs(residual(rows, row, 0) - value_of(leaves, row, 0))
    out[row] = miss if miss > ROUNDING * abs(residual(rows, row, 0)) else F(0)
    return sort_key(out[row])


def _relative_loss(row: int, losses: Array, worst: Array, kind: int) -> None:
    share = losses[row] / from_sort_key(worst[0]) if losses[row] else F(0)
    losses[row] = share if kind == 0 else share * share if kind == 1 else F(1) - exp(-share)


def _weighted_loss(row: int, lane: int, weights: Array, losses: Array) -> Scalar:
    return weights[row] * losses[row] if lane else weights[row]


def _judge(_: int, limbs: Array, clock: Array, so_far: Array, verdict: Array) -> None:
    """A perfect tree outvotes all before it. A first tree is kept however weak: it is the only prediction."""
    error = total(limbs[1]) / total(limbs[0])
    outcome = outcome_of(error, 0.5)
    if outcome >= AT_CHANCE and clock[0].round == 0:
        outcome = LAST
    weight = so_far[0] + 1.0 if outcome == LAST else clock[0].rate * log_odds_against(error)
    verdict[ERROR], verdict[WEIGHT], verdict[OUTCOME] = error, weight, outcome
    so_far[0] += weight


def _reward(row: int, log_factors: Array, losses: Array, verdict: Array) -> None:
    log_factors[row] -= F(verdict[WEIGHT]) * (F(1) - losses[row])
