"""What the AdaBoost methods share: weights kept as logarithms, and a verdict on each round's tree."""

import warnings
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from gpuboost.boosting.grower import Grower
from gpuboost.boosting.journal import Journal
from gpuboost.boosting.leaves import locate_leaves
from gpuboost.boosting.method import Method, Setup
from gpuboost.boosting.statistics import Statistics
from gpuboost.losses.examples import Rows, weight_of
from gpuboost_kernels.portable.maths import F, exp, from_sort_key, larger, log, sort_key
from gpuboost_kernels.steps import Array, Function, Scalar, Steps

# A round's verdict is a float64 array with these entries.
ERROR, WEIGHT, NORMALIZER, OUTCOME, VERDICT_SIZE = range(5)
USEFUL, LAST, AT_CHANCE, WORSE = range(4)  # outcomes; from AT_CHANCE on, the tree is discarded
CHANCE_MARGIN = 2.0**-22  # an edge this small is rounding

# Trees are grown on weights of at least this share of the largest, which is one fixed-point unit or
# more. A lighter row would count towards its node's weight but towards no class.
LIGHTEST = F(2.0**-23)


class Reweighting(Method):
    """A subclass makes a round from `reweigh`, `grow` and its own steps, which fill `verdict`."""

    advice = ""  # what to do about a tree that is worse than chance

    def __init__(self, setup: Setup, planes: int) -> None:
        super().__init__(setup)
        backend, (examples, bins) = setup.backend, setup.train
        shape = replace(setup.shape, search=setup.shape.search._replace(gradients=planes))
        self.journal = journal = Journal(backend, 1, shape.settings.max_splits, planes, shape.search.sets)
        self.statistics = Statistics(backend, 1, examples.count, shape.search)
        self.weights, self.verdict = backend.xp.empty(examples.count, F), backend.xp.zeros(VERDICT_SIZE)
        self._verdicts, self.log_verdict = journal.log(self.verdict)
        self.leaves, locate = locate_leaves(backend, journal.shelf, bins)
        unshrunk = Grower(backend, bins, shape, 1, shrinks=False)
        no_sample = backend.xp.empty((1, 0), np.uint8)
        self.grow = [
            unshrunk.grow(
                self.statistics.values, self.statistics.exponents, no_sample, journal.shelf, journal.clock
            ),
            locate,
        ]
        self.records = {"error": [], "weight": [], "normalizer": []}

    def reweigh(self, log_factor: Function, *args: Any) -> Steps:
        """Makes `weights` the rows' own times exp(`log_factor(row, rows, *args)`), with the largest at 1."""
        backend, examples = self.setup.backend, self.setup.train.examples
        peak, key = backend.xp.zeros(1, np.int64), _log_weight(log_factor)
        return [
            backend.clear(peak),
            backend.maximum(key, examples.count, peak, examples.rows, self.weights, args),
            backend.map(_weigh, examples.count, self.weights, peak),
        ]

    def collect(self, rounds: int) -> tuple[int, bool]:
        verdicts = self.setup.backend.to_host(self._verdicts[:rounds])
        ends = np.flatnonzero(verdicts[:, OUTCOME] != USEFUL)
        outcome = verdicts[ends[0], OUTCOME] if len(ends) else USEFUL
        kept = int(ends[0] + (outcome == LAST)) if len(ends) else rounds
        self._parts.append(self.journal.trees(kept))
        for name, entry in [("error", ERROR), ("weight", WEIGHT), ("normalizer", NORMALIZER)]:
            self.records[name] += verdicts[:kept, entry].tolist()
        if outcome >= AT_CHANCE:
            quality = "no better than chance" if outcome == AT_CHANCE else f"worse than chance{self.advice}"
            warnings.warn(
                f"AdaBoost stopped after {len(self.records['error'])} rounds: the next tree, with a weighted "
                f"error of {verdicts[kept, ERROR]:.4g}, is {quality}",
                stacklevel=2,
            )
        return kept, outcome == USEFUL


@cache
def _log_weight(log_factor: Function) -> Function:
    def log_weight(row: int, rows: Rows, weights: Array, args: Any) -> Scalar:
        value = log_factor(row, rows, *args)
        weights[row] = value = value + log(weight_of(rows, row)) if len(rows.weights) else value
        return sort_key(value)

    return log_weight


def _weigh(row: int, weights: Array, peak: Array) -> None:
    weights[row] = exp(weights[row] - from_sort_key(peak[0]))


def growing_weight(weights: Array, row: int) -> Scalar:
    return larger(weights[row], LIGHTEST)


def outcome_of(error: float, chance: float) -> int:
    if error < chance - CHANCE_MARGIN:
        return USEFUL if error > 0 else LAST
    return AT_CHANCE if error <= chance + CHANCE_MARGIN else WORSE


def log_odds_against(error: float) -> float:
    """ln((1 - error) / error)."""
    return np.float64(log((1.0 - error) / error))
