"""AdaBoost for classes: discrete (SAMME and M1, which for two classes are one algorithm) and real.

A row's weight is its own times exp(-margin), where the margin is y * score for two classes and its
class's score for more. So the scores are the only state, and weights can neither overflow nor drift.
The trees are least-squares fits to the class indicators, which is Gini's criterion, and their leaves
come out as class shares.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gpuboost.boosting.leaves import Leaves, add_leaves, is_live_leaf, stretch_of, value_of
from gpuboost.boosting.method import Setup
from gpuboost.boosting.reweighting import (
    ERROR,
    LAST,
    NORMALIZER,
    OUTCOME,
    USEFUL,
    WEIGHT,
    Reweighting,
    growing_weight,
    log_odds_against,
    outcome_of,
)
from gpuboost.boosting.statistics import exponents_of
from gpuboost.losses.examples import Rows
from gpuboost.losses.exponential import sign_of
from gpuboost.losses.log_loss import logs
from gpuboost.model.model import Model
from gpuboost_kernels.portable.exact_sum import LIMBS, total
from gpuboost_kernels.portable.finishing import Shelf
from gpuboost_kernels.portable.maths import F, exp, larger, log, smaller
from gpuboost_kernels.steps import Array, Scalar

ALL, WRONG, UPDATED, LANES = range(4)  # sums of weights


class Rules(NamedTuple):
    real: bool
    chance: float  # the error from which a tree is useless
    bonus: float  # SAMME adds ln(classes - 1) to a tree's weight
    rows: int


class AdaBoost(Reweighting):
    advice = "; M1 needs an error below 1/2, so raise max_depth or use algorithm='samme'"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, planes=setup.loss.outputs)
        backend, examples, outputs = setup.backend, setup.train.examples, setup.loss.outputs
        shelf, clock, rows = self.journal.shelf, self.journal.clock, examples.rows
        real, others = (
            setup.params["algorithm"] == "real",
            1 if setup.params["algorithm"] == "m1" else max(outputs - 1, 1),
        )
        rules = Rules(real, others / (others + 1), float(log(others)), examples.dataset.shard.total)
        limbs, votes_so_far = backend.xp.zeros((LANES, LIMBS), np.int64), backend.xp.zeros(1)
        self.steps = [
            self.reweigh(_negative_margin),
            self.statistics.fill_planes(_class_weights, rows, self.weights, self.statistics.values),
            self.grow,
            backend.map(_confidences if real else _votes, stretch_of(shelf), shelf, clock, rules),
            backend.sum(
                _weigh_row,
                examples.count,
                limbs[: LANES if real else UPDATED],
                rows,
                self.weights,
                self.leaves,
            ),
            backend.map(_judge, 1, limbs, rules, shelf, clock, votes_so_far, self.verdict),
            [] if real else backend.map(_weigh_votes, stretch_of(shelf), shelf, clock, self.verdict),
            self.log_verdict,
            backend.map(add_leaves, (examples.count, outputs), self.leaves, rows.scores),
            [each.add(shelf.forest, shelf.starts) for each in setup.others],
        ]

    def finished(self, model: Model) -> Model:
        """With no tree better than chance, the model is the classes' shares."""
        if len(model.trees):
            return model
        outputs = model.loss.outputs
        shares = logs(self.setup.train.examples.class_shares(max(outputs, 2)))
        return replace(model, start=shares if outputs > 1 else np.diff(shares) / F(2))


def _negative_margin(row: int, rows: Rows) -> Scalar:
    if len(rows.scores) == 1:
        return -sign_of(rows.targets[0, row]) * rows.scores[0, row]
    return -rows.scores[np.uint32(rows.targets[0, row]), row]


def _class_weights(row: int, tree: int, rows: Rows, weights: Array, out: Array) -> tuple[Scalar, Scalar]:
    """A row's class never changes, so the other classes' planes stay 0."""
    weight, target = growing_weight(weights, row), rows.targets[0, row]
    out[0, row, 0] = weight
    if len(rows.scores) == 1:
        out[0, row, 1] = -sign_of(target) * weight
    else:
        out[0, row, 1 + np.uint32(target)] = -weight
    return exponents_of(weight, weight)


def _favourite(values: Array) -> Scalar:
    """A leaf's class. The first wins a tie."""
    best = 0
    for label in range(1, len(values)):
        best = label if values[label] > values[best] else best
    return np.int64(values[0] > 0) if len(values) == 1 else best


def _votes(place: int, shelf: Shelf, clock: Array, rules: Rules) -> None:
    if is_live_leaf(shelf, clock, 0, place):
        values = shelf.forest.values[shelf.starts[0] + place]
        best = _favourite(values)
        for label in range(len(values)):
            values[label] = 2 * best - 1 if len(values) == 1 else label == best


def _confidences(place: int, shelf: Shelf, clock: Array, rules: Rules) -> None:
    """Log-shares, centred on 0. Each class gets half an average row more, to keep them finite."""
    if is_live_leaf(shelf, clock, 0, place):
        start, rate = shelf.starts[0], F(clock[0].rate)
        values, weights = shelf.forest.values[start + place], shelf.forest.weights
        extra, mean = weights[start] / F(2 * rules.rows) / larger(weights[start + place], F(1e-30)), F(0)
        if len(values) == 1:
            positive, negative = F(0.5) * (F(1) + values[0]), F(0.5) * (F(1) - values[0])
            values[0] = F(0.5) * rate * log((positive + extra) / (negative + extra))
            return
        for label in range(len(values)):
            values[label] = log(values[label] + extra)
            mean += values[label] / F(len(values))
        for label in range(len(values)):
            values[label] = rate * (values[label] - mean)


def _weigh_row(row: int, lane: int, rows: Rows, weights: Array, leaves: Leaves) -> Scalar:
    if lane == ALL:
        return weights[row]
    target, values = rows.targets[0, row], leaves.shelf.forest.values
    if lane == WRONG:
        leaf = leaves.shelf.starts[0] + np.uint32(leaves.places[0, row])
        return weights[row] if _favourite(values[np.uint64(leaf)]) != target else F(0)
    binary = values.shape[1] == 1
    margin = sign_of(target) * value_of(leaves, row, 0) if binary else value_of(leaves, row, np.int64(target))
    return weights[row] * exp(-margin)


def _judge(
    _: int, limbs: Array, rules: Rules, shelf: Shelf, clock: Array, so_far: Array, verdict: Array
) -> None:
    whole, binary = total(limbs[ALL]), shelf.forest.values.shape[1] == 1
    error = total(limbs[WRONG]) / whole
    outcome = outcome_of(error, rules.chance)
    if rules.real:
        normalizer = total(limbs[UPDATED]) / whole
        weight, outcome = (
            _reach(shelf, clock),
            USEFUL if outcome == LAST or normalizer < 1 - 2.0**-20 else outcome,
        )
    else:
        odds = np.float64(log(2 * rules.rows)) if outcome == LAST else log_odds_against(error) + rules.bonus
        weight = clock[0].rate * odds * (0.5 if binary else 1.0)
        if outcome == LAST:  # in theory its weight is infinite: it outvotes all the trees before it
            weight += so_far[0]
        normalizer = 0.0  # it follows from the error and the weight, and may be beyond float32
    so_far[0] += weight
    verdict[ERROR], verdict[WEIGHT], verdict[NORMALIZER], verdict[OUTCOME] = (
        error,
        weight,
        normalizer,
        outcome,
    )
    for index in range(limbs.size):
        limbs[index // LIMBS, index % LIMBS] = 0


def _reach(shelf: Shelf, clock: Array) -> float:
    """The most that the tree adds to any margin."""
    reach = F(0)
    for place in range(shelf.sizes[clock[0].entry, 0]):
        low = high = F(0)
        for value in shelf.forest.values[shelf.starts[0] + place]:
            low, high = smaller(value, low), larger(value, high)
        reach = larger(high - low, reach)
    return np.float64(reach)


def _weigh_votes(place: int, shelf: Shelf, clock: Array, verdict: Array) -> None:
    if is_live_leaf(shelf, clock, 0, place):
        values = shelf.forest.values[shelf.starts[0] + place]
        for label in range(len(values)):
            values[label] *= F(verdict[WEIGHT])
