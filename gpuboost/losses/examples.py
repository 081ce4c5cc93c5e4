"""A dataset's targets, weights and running scores on its device, in the units that training uses."""

import copy
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from gpuboost.data import Dataset
from gpuboost.data.arrays import first_true, on_host
from gpuboost.data.shards import Shard
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.portable.maths import F, larger
from gpuboost_kernels.steps import Array, Function, OnHost, Scalar, Steps

SAMPLE_ROWS = 1 << 16
LARGEST_TARGET = 2.0**60  # in training units, so that its square fits in a float32
SMALLEST_WEIGHT = 2.0**-100  # relative to the largest


class Rows(NamedTuple):
    """What portable code sees of the examples. Everything is float32."""

    targets: Array  # (columns, rows)
    weights: Array  # (rows,) with a mean of 1, or empty
    scores: Array  # (outputs, rows)


class PerRow(NamedTuple):
    """A portable `item(row, output, rows, *args)`, and the steps that must run before it each time."""

    item: Function
    args: tuple[Any, ...] = ()
    before: Steps = ()


def weight_of(rows: Rows, row: int) -> Scalar:
    return rows.weights[row] if len(rows.weights) else F(1)


def number_of(numbers: Array, row: int) -> Scalar:
    """See `Examples.numbers`."""
    return np.int64(numbers[row]) if len(numbers) else row


@dataclass(frozen=True)
class Units:
    """A target is `shift + scale * x`, where x is what training sees. The scale is a power of two."""

    shift: tuple[float, ...] = (0.0,)  # one for all scores, or one each; target columns take the first
    scale: float = 1.0

    @classmethod
    def of(cls, targets: Array, shard: Shard, shifted: bool) -> "Units":
        """Brings the typical value of `targets` (rows, columns) near 1, whatever a few outliers do."""
        sample = shard.sample(targets, slice(0, shard.total, -(-shard.total // SAMPLE_ROWS))).astype(
            np.float64
        )
        shift = np.sort(sample, axis=0)[len(sample) // 2] * shifted
        sizes = np.sort(np.abs(sample - shift), axis=None)
        sizes = sizes[sizes > 0]
        least, greatest = shard.limits(targets)
        peak = max(greatest - shift.min(), shift.max() - least)
        size = max(sizes[len(sizes) // 2] if len(sizes) else peak, peak / LARGEST_TARGET)
        return cls(tuple(shift.tolist()), math.ldexp(0.5, math.frexp(size)[1]) if size else 1.0)

    def shifts(self, columns: int) -> np.ndarray:
        return np.broadcast_to(self.shift[:columns], columns).astype(np.float64)


class Examples:
    """`targets` is numeric, (rows, columns), on the host or the device. The scores start at the offsets.

    `count` and the arrays cover this process's rows; `total_weight` and sums cover the peers' too.
    """

    def __init__(
        self,
        backend: Any,
        dataset: Dataset,
        targets: Array,
        weights: Array | None,
        outputs: int,
        units: Units,
    ) -> None:
        self.backend, self.dataset, self.units, self.count = backend, dataset, units, len(dataset)
        self.targets, xp, columns = targets, backend.xp, targets.shape[1]
        scaled = xp.empty((columns, self.count), F)
        shifts = backend.to_device(units.shifts(columns))
        backend.run(
            backend.map(_scale, (self.count, columns), floats(backend, targets), shifts, units.scale, scaled)
        )
        self.rows = Rows(scaled, xp.empty(0, F), xp.zeros((outputs, self.count), F))
        self.total_weight = float(dataset.shard.total)
        if weights is not None:
            self._weigh(floats(backend, weights))
        if dataset.base_margin is not None:
            set_offsets(backend, dataset.base_margin, units, self.rows.scores)

    def _weigh(self, weights: Array) -> None:
        """Only ratios of weights matter, so they are taken in float64 before anything is rounded."""
        backend, shard = self.backend, self.dataset.shard
        peak = shard.limits(weights)[1]
        self.rows = self.rows._replace(weights=backend.xp.empty(self.count, F))
        backend.run(backend.map(_divide, self.count, weights, peak, 1.0, self.rows.weights))
        mean = self.sums(_weight, 1)[0] / shard.total
        backend.run(backend.map(_divide, self.count, weights, peak, mean, self.rows.weights))
        self.total_weight = self.sums(_weight, 1)[0]

    @cached_property
    def numbers(self) -> Array:
        """Each row's number among all the peers' rows, for `number_of`. Empty if there are no others."""
        shard = self.dataset.shard
        return self.backend.to_device(np.asarray([] if shard.is_whole else shard.numbers(), np.uint32))

    def of_all_peers(self) -> tuple[Self, Steps]:
        """Every peer's examples as if they were all here, and the steps that update their scores."""
        shard, backend, scores = self.dataset.shard, self.backend, self.rows.scores
        if shard.is_whole:
            return self, []
        whole = copy.copy(self)
        whole.dataset, whole.targets = self.dataset.labels_of_all_peers(), shard.joined(self.targets)
        whole.backend, whole.count = whole.dataset.backend, shard.total
        whole.rows = Rows._make(backend.to_device(shard.joined(each, axis=-1)) for each in self.rows)

        def update() -> None:
            whole.rows.scores[...] = backend.to_device(shard.joined(scores, axis=-1))

        return whole, OnHost(update)

    def require(self, valid: Array, rule: str, argument: str = "y", values: Array | None = None) -> None:
        """Refuses the first of `values`, by default the targets, that is not `valid`."""
        if cell := first_true(~valid):
            values = self.targets if values is None else values
            row = self.dataset.source_row(cell[0])
            raise ValueError(f"{argument} {rule}, but row {row} has {on_host(values)[cell]}")

    def require_moderate_targets(self) -> None:
        """For a loss that takes its targets unscaled."""
        if self.targets.dtype.kind == "f" and self.targets.dtype.itemsize > 2:
            self.require(abs(self.targets) <= LARGEST_TARGET, f"must be within {LARGEST_TARGET:.1e} of 0")

    def sums(self, item: Function, lanes: int, *args: Any) -> np.ndarray:
        """For each lane, the exact sum over rows of the float32 `item(row, lane, rows, *args)`."""
        limbs = self.backend.xp.zeros((lanes, exact_sum.LIMBS), np.int64)
        self.backend.run(self.backend.sum(item, self.count, limbs, self.rows, *args))
        return np.array([exact_sum.total(lane) for lane in self.backend.to_host(limbs)])

    def spread(self, column: int = 0) -> float:
        """A power of two near a target's typical distance from its median, in the user's units."""
        units = Units.of(self.targets[:, column : column + 1], self.dataset.shard, shifted=True)
        return max(units.scale, self.units.scale / LARGEST_TARGET)

    def mean_targets(self) -> np.ndarray:
        return self.sums(_weighted_target, len(self.rows.targets)) / self.total_weight

    def mean_scores(self) -> np.ndarray:
        return self.sums(_weighted_score, len(self.rows.scores)) / self.total_weight

    def class_shares(self, classes: int) -> np.ndarray:
        return self.sums(_weight_in_class, classes) / self.total_weight


def floats(backend: Any, values: Array) -> Array:
    """The values as float64 on the device. CuPy's own conversion would flush float32 denormals to 0."""
    values = backend.to_device(values)
    if values.dtype != F:
        return values.astype(np.float64, copy=False)
    wide = backend.xp.empty(values.shape)
    backend.run(backend.map(_widen, values.size, values.reshape(-1), wide.reshape(-1)))
    return wide


def _widen(index: int, values: Array, out: Array) -> None:
    out[index] = values[index]


def check_offsets_shape(base_margin: Array, count: int, outputs: int) -> None:
    if base_margin.shape not in [(count, outputs), (count,) if outputs == 1 else None]:
        raise ValueError(
            f"base_margin has the shape {base_margin.shape}, but there are {outputs} scores per row"
        )


def set_offsets(backend: Any, base_margin: Array, units: Units, scores: Array) -> None:
    """Makes `scores` (outputs, rows) the user's offsets, (rows,) or (rows, outputs), in training units."""
    outputs, count = scores.shape
    check_offsets_shape(base_margin, count, outputs)
    offsets, shifts = floats(backend, base_margin.reshape(count, outputs)), backend.xp.zeros(outputs)
    backend.run(backend.map(_scale, (count, outputs), offsets, shifts, units.scale, scores))


def _scale(row: int, column: int, values: Array, shifts: Array, scale: float, out: Array) -> None:
    out[column, row] = (values[row, column] - shifts[column]) / scale


def _divide(row: int, weights: Array, peak: float, mean: float, out: Array) -> None:
    out[row] = larger(weights[row] / peak, SMALLEST_WEIGHT) / mean


def _weight(row: int, lane: int, rows: Rows) -> Scalar:
    return weight_of(rows, row)


def _weighted_target(row: int, column: int, rows: Rows) -> Scalar:
    return weight_of(rows, row) * rows.targets[column, row]


def _weighted_score(row: int, output: int, rows: Rows) -> Scalar:
    return weight_of(rows, row) * rows.scores[output, row]


def _weight_in_class(row: int, label: int, rows: Rows) -> Scalar:
    return weight_of(rows, row) if rows.targets[0, row] == label else F(0)
