"""What a metric is: steps that leave integer sums on the device, and a formula for the host."""

import math
import warnings
from collections.abc import Callable
from functools import cache, cached_property, wraps
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import UndefinedMetricWarning

from gpuboost.losses.base import Loss, PerRow
from gpuboost.losses.examples import Examples, Rows, weight_of
from gpuboost.losses.queries import Queries
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.steps import Array, Function, Scalar, Steps


class Measurement(NamedTuple):
    """One metric on one set of examples."""

    steps: Steps  # add to `totals`, which the scheduler reads and zeroes after every round
    totals: Array  # int64, of any shape
    finish: Callable[[np.ndarray], float]  # from the host's copy of `totals`
    higher_is_better: bool = False


class Linked(NamedTuple):
    """What portable code sees of the predictions, which are in the user's units as targets are not."""

    values: Array  # float64 (rows, columns)
    shifts: Array
    scale: float


class Subject:
    """Examples and their loss. Metrics run in order, so work that they share falls to the first to ask."""

    def __init__(self, examples: Examples, loss: Loss) -> None:
        self.examples, self.loss, self.backend = examples, loss, examples.backend
        self._shared: dict[Function, Any] = {}

    def linked(self) -> tuple[Linked, Steps]:
        return self._once(_link)

    def ranked(self) -> tuple[Array, Steps]:
        """See `Queries.ranked`."""
        return self._once(_rank)

    def of_all_peers(self) -> tuple["Subject", Steps]:
        return (self, []) if self.examples.dataset.shard.is_whole else self._once(_join)

    @cached_property
    def queries(self) -> Queries:
        return Queries(self.examples)

    def _once(self, make: Callable[["Subject"], tuple[Any, Steps]]) -> tuple[Any, Steps]:
        steps: Steps = []
        if make not in self._shared:
            self._shared[make], steps = make(self)
        return self._shared[make], steps


def _link(subject: Subject) -> tuple[Linked, Steps]:
    backend, examples, (link, columns) = subject.backend, subject.examples, subject.loss.link()
    scores, units = examples.rows.scores, examples.units
    out, shifts = backend.xp.empty((examples.count, columns)), backend.to_device(units.shifts(len(scores)))
    step = backend.map(link, examples.count, scores, shifts, units.scale, out, cost=columns)
    return Linked(out, shifts, units.scale), step


def _rank(subject: Subject) -> tuple[Array, Steps]:
    return subject.queries.ranked(subject.examples.rows.scores)


def _join(subject: Subject) -> tuple[Subject, Steps]:
    whole, update = subject.examples.of_all_peers()
    return Subject(whole, subject.loss), update


def across_rows(build: Callable[..., Measurement]) -> Callable[..., Measurement]:
    """For a metric that is not a sum over rows: each peer measures all of them."""

    @wraps(build)
    def on_all_rows(subject: Subject, *args: Any, **named: Any) -> Measurement:
        whole, update = subject.of_all_peers()
        measurement = build(whole, *args, **named)
        return measurement._replace(steps=[update, measurement.steps])

    return on_all_rows


class Option(NamedTuple):
    """What may follow "@" in a metric's name."""

    words: str
    test: Callable[[float], bool]


class Metric(NamedTuple):
    build: Callable[..., Measurement]  # from a Subject, and the option if one is given
    suits: Callable[[Loss], bool]
    option: Option | None


METRICS: dict[str, Metric] = {}


def metric(
    name: str, suits: Callable[[Loss], bool], option: Option | None = None
) -> Callable[[Function], Function]:
    """Makes a builder the meaning of `eval_metric=name`, for the losses that it `suits`."""

    def register(build: Function) -> Function:
        METRICS[name] = Metric(build, suits, option)
        return build

    return register


def for_tasks(*tasks: str) -> Callable[[Loss], bool]:
    return lambda loss: loss.task in tasks


def total_of(
    backend: Any, term: PerRow, count: int, lanes: int, finish: Callable[[float], float]
) -> Measurement:
    """The exact sum of `term.item(index, lane, *term.args)` over indices and lanes."""
    limbs = backend.xp.zeros((lanes, exact_sum.LIMBS), np.int64)
    steps = term.before, backend.sum(term.item, count, limbs, *term.args)
    return Measurement(steps, limbs, lambda sums: finish(math.fsum(map(exact_sum.total, sums))))


@cache
def _weighted(item: Function) -> Function:
    def weighted(row: int, lane: int, rows: Rows, *args: Any) -> Scalar:
        return weight_of(rows, row) * item(row, lane, rows, *args)

    return weighted


def mean_of(
    examples: Examples, term: PerRow, lanes: int, finish: Callable[[float], float] = float
) -> Measurement:
    """The weighted mean of a term over rows and lanes."""
    term, weight = (
        PerRow(_weighted(term.item), (examples.rows, *term.args), term.before),
        examples.total_weight * lanes,
    )
    return total_of(examples.backend, term, examples.count, lanes, lambda total: finish(total / weight))


def linked_term(subject: Subject, item: Function, *args: Any) -> PerRow:
    """For an `item(row, lane, rows, linked, *args)`."""
    linked, steps = subject.linked()
    return PerRow(item, (linked, *args), steps)


def undefined(backend: Any, name: str, reason: str) -> Measurement:
    """NaN in every round, after one warning."""
    warnings.warn(f"{name} is undefined on a set that {reason}", UndefinedMetricWarning, stacklevel=2)
    return Measurement([], backend.xp.zeros(1, np.int64), lambda totals: math.nan, True)
