"""What target statistics average: the loss's derivatives at the start score, made robust and standard."""

import copy
import math
from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.data.edges import sample_rows
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import LARGEST_TARGET, Examples, Rows, weight_of
from gpuboost_kernels.portable.hashing import mix, uniform
from gpuboost_kernels.portable.maths import F, clip, larger
from gpuboost_kernels.steps import Array, Function, Scalar

MOST_OUTPUTS = 32  # more are summarised by mixtures
MIXTURES = 16
TAIL = 200  # the bulk of the residuals leaves out up to one in this many at each end
FEW = 4  # so few residuals of one sign are outliers, and not a rare class
FAR = 1024  # a start score this many times the typical target was dragged there by an outlier
RESIDUAL, MASS = range(2)


class Standard(NamedTuple):
    """How one lane's derivatives become residuals of mean 0 and variance 1, and masses of mean 1.

    A residual is a negated gradient, and a mass is a Hessian.
    """

    low: float  # residuals are clipped to these first
    high: float
    centre: float  # the Newton step of all the rows, which is taken out
    spread: float
    mass: float


def _sample_of(examples: Examples, values: Array) -> np.ndarray:
    """Sorted float64 values of the rows that bin edges come from too."""
    shard = examples.dataset.shard
    return np.sort(shard.sample(values, sample_rows(shard.total)).astype(np.float64))


class Residuals:
    """The derivatives by lane: an output, or a mixture of them. Standards that are not given are measured."""

    def __init__(
        self,
        examples: Examples,
        loss: Loss,
        standards: Sequence[Standard] = (),
        most_outputs: int = MOST_OUTPUTS,
    ) -> None:
        examples, self.mixed = _near_the_targets(examples), loss.outputs > most_outputs
        self.lanes = min(MIXTURES, most_outputs) if self.mixed else loss.outputs
        backend, rows = examples.backend, examples.rows
        if len(standards) not in (0, self.lanes):
            raise ValueError("the category encoding was learned for another number of outputs")
        self.values = backend.xp.empty((self.lanes, 2, examples.count), F)  # weighted; by RESIDUAL and MASS
        derivatives, size = loss.derivatives(examples), (examples.count, self.lanes)
        write = _derivative_writer(derivatives.item, self.mixed)
        backend.run(derivatives.before, backend.map(write, size, rows, self.values, derivatives.args))
        self.standards = tuple(standards or (_measured(examples, own) for own in self.values))
        for own, standard in zip(self.values, self.standards, strict=True):
            backend.run(backend.map(_standardise, examples.count, rows, own, _single(standard)))
        # What turns a lane's ratio of residuals to masses into a step of the raw score.
        self.units = [each.spread / each.mass * examples.units.scale for each in self.standards]


def _measured(examples: Examples, values: Array) -> Standard:
    standard = Standard(*_fences(_sample_of(examples, values[RESIDUAL])), 0.0, 1.0, 1.0)
    residual, mass = examples.sums(_moment, 2, values, _single(standard)).tolist()
    if not (mass > 0 and math.isfinite(residual + mass)):
        return Standard(0.0, 0.0, 0.0, 1.0, 1.0)
    standard = standard._replace(centre=residual / mass, mass=mass / examples.total_weight)
    variance = float(examples.sums(_moment, 3, values, _single(standard))[2]) / examples.total_weight
    return standard._replace(spread=math.sqrt(variance) if 0 < variance < math.inf else 1.0)


def _fences(sample: np.ndarray) -> tuple[float, float]:
    """Residuals may lie as far outside their bulk as it is wide.

    Each sign has its own tail, or else all the rows of a rare class would be taken for outliers.
    """
    sample = sample[np.isfinite(sample)]
    most = min(1 + len(sample) // TAIL, (len(sample) - 1) // 2)
    below, above = (min(most, FEW + int(side.sum()) // TAIL) for side in (sample < 0, sample > 0))
    low, high = sample[[below, -1 - above]].tolist() if len(sample) else (0.0, 0.0)
    return (low - (high - low), high + (high - low)) if low < high else (-LARGEST_TARGET, LARGEST_TARGET)


def _near_the_targets(examples: Examples) -> Examples:
    """Seen from a start score far away, float32 gradients would all round to the same value."""
    backend, rows = examples.backend, examples.rows
    if examples.dataset.base_margin is not None:
        return examples
    farthest = np.abs(examples.dataset.shard.sample(rows.scores.T, slice(0, 1))).max()
    samples = (_sample_of(examples, own) for own in rows.targets)
    if farthest <= FAR or any(farthest <= FAR * abs(sample[len(sample) // 2]) for sample in samples):
        return examples
    moved = copy.copy(examples)
    moved.rows = rows._replace(scores=backend.xp.zeros(rows.scores.shape, F))
    return moved


def _single(standard: Standard) -> Standard:
    return Standard._make(map(F, standard))


@cache
def _derivative_writer(derivatives: Function, mixed: bool) -> Function:
    def write(row: int, lane: int, rows: Rows, values: Array, args: Any) -> None:
        residual, mass = F(0), F(0)
        for output in range(0 if mixed else lane, len(rows.scores) if mixed else lane + 1):
            gradient, hessian = derivatives(row, output, rows, *args)
            share = F(2) * uniform(mix(0, lane), output) - F(1) if mixed else F(1)
            residual -= share * F(gradient)
            mass += share * share * larger(F(hessian), F(0))
        values[lane, RESIDUAL, row], values[lane, MASS, row] = residual, mass

    return write


def _standard_residual(values: Array, standard: Standard, row: int) -> Scalar:
    residual = clip(values[RESIDUAL, row], standard.low, standard.high)
    return (residual - standard.centre * values[MASS, row]) / standard.spread


def _moment(row: int, lane: int, rows: Rows, values: Array, standard: Standard) -> Scalar:
    residual = _standard_residual(values, standard, row)
    return weight_of(rows, row) * (residual, values[MASS, row], residual * residual)[lane]


def _standardise(row: int, rows: Rows, values: Array, standard: Standard) -> None:
    values[RESIDUAL, row] = weight_of(rows, row) * _standard_residual(values, standard, row)
    values[MASS, row] = weight_of(rows, row) * (values[MASS, row] / standard.mass)
