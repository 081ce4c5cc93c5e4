"""What a loss is. A new one is a subclass in one file, and runs on both devices."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any, ClassVar

import numpy as np

from gpuboost.data.shards import Shard
from gpuboost.losses.examples import Examples, PerRow, Rows, Units, number_of
from gpuboost.losses.intercept import solve_intercept
from gpuboost_kernels.portable.maths import exp, log
from gpuboost_kernels.steps import Array, Function, Scalar, Steps

KINDS: dict[str, type["Loss"]] = {}  # by class name, which is how a model file names its loss

Builder = Callable[[Mapping[str, Any], int], "Loss"]  # from the parameters, and the classes or target columns
OBJECTIVES: dict[str, dict[str, tuple[Builder, tuple[str, ...]]]] = {}  # by task and then by name


def objective(task: str, name: str, *parameters: str) -> Callable[[Builder], Builder]:
    """Makes a builder the meaning of `objective=name`. It reads the estimator `parameters` named here."""

    def register(builder: Builder) -> Builder:
        OBJECTIVES.setdefault(task, {})[name] = builder, parameters
        return builder

    return register


@cache
def elementwise(function: Function) -> Function:
    """Lifts `function(target, score, *args)` to an item. One target column may serve every output."""

    def item(row: int, output: int, rows: Rows, *args: Any) -> Scalar:
        return function(
            rows.targets[min(output, len(rows.targets) - 1), row], rows.scores[output, row], *args
        )

    return item


def stored_derivatives(pairs: Array, steps: Steps) -> PerRow:
    """For a loss whose `steps` write each output's gradient and Hessian to `pairs` (rows, 2 * outputs)."""
    return PerRow(_stored_pair, (pairs,), steps)


def _stored_pair(row: int, output: int, rows: Rows, pairs: Array) -> tuple[Scalar, Scalar]:
    return pairs[row, 2 * output], pairs[row, 2 * output + 1]


def across_rows(method: Callable[[Any, Examples], PerRow]) -> Callable[[Any, Examples], PerRow]:
    """For a term in which rows depend on each other. Each peer works it out for all, and uses its own."""

    @wraps(method)
    def on_all_rows(self: Any, examples: Examples) -> PerRow:
        whole, update = examples.of_all_peers()
        term = method(self, whole)
        if whole is examples:
            return term
        return PerRow(
            _at_own_row(term.item), (examples.numbers, whole.rows, term.args), [update, term.before]
        )

    return on_all_rows


@cache
def _at_own_row(item: Function) -> Function:
    def own_item(row: int, output: int, _: Rows, numbers: Array, whole: Rows, args: Any) -> Any:
        return item(number_of(numbers, row), output, whole, *args)

    return own_item


def unscaled(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    """The identity link."""
    for output in range(len(scores)):
        out[row, output] = shifts[output] + scale * np.float64(scores[output, row])


def exponentiated(row: int, scores: Array, shifts: Array, scale: float, out: Array) -> None:
    """The link of scores that are logarithms."""
    for output in range(len(scores)):
        out[row, output] = exp(scores[output, row])


def logs(values: np.ndarray) -> np.ndarray:
    return np.array([log(value) for value in values])


@dataclass(frozen=True, kw_only=True)
class Loss(ABC):
    """Its fields are saved with the model, so they are plain numbers, strings and tuples."""

    metric: ClassVar[str]  # the default for `eval_metric`
    task: ClassVar[str] = "regression"  # or classification, multilabel, ranking or survival
    max_step: ClassVar[float] = 0.0  # the default for `max_delta_step`
    least_leaf: ClassVar[Mapping[str, int]] = {}  # defaults for a leaf's limits, where the table is large
    outputs: int = 1  # scores per row

    def __init_subclass__(cls) -> None:
        KINDS[cls.__name__] = cls

    @property
    def target_columns(self) -> int:
        return self.outputs if self.task in ("regression", "multilabel") else 1

    def units(self, targets: Array, shard: Shard) -> Units:
        """How the targets may be shifted and scaled without changing the problem."""
        return Units()

    def score_sizes(self, examples: Examples) -> np.ndarray:
        """For each output, a power of two near the size of its scores, in the units of training.

        It is at most 1 here, since a user's loss may fit the logarithms of large targets.
        """
        if self.task != "regression" or self.link()[0] is not unscaled:
            return np.ones(self.outputs)
        spreads = [examples.spread(column) for column in range(self.target_columns)]
        return np.resize(np.minimum(np.divide(spreads, examples.units.scale), 1), self.outputs)

    def check(self, examples: Examples) -> None:  # noqa: B027
        """Refuses targets that the loss is not defined for, naming the first row."""

    @abstractmethod
    def derivatives(self, examples: Examples) -> PerRow:
        """The item gives the float32 (gradient, Hessian) of one score, before the row's weight."""

    def values(self, examples: Examples) -> PerRow | None:
        """The item gives a row's loss. A loss needs it only if its `metric` is its own mean value."""
        return None

    def closed_form_start(self, examples: Examples) -> np.ndarray | None:
        """What `start` is without offsets, if a formula says. The same bits anywhere: no `np.log` here."""
        return None

    def start(self, examples: Examples) -> np.ndarray:
        """The best constant to add to each output's offsets."""
        guess = self.closed_form_start(examples)
        if guess is not None and examples.dataset.base_margin is None:
            return guess
        guess = np.zeros(self.outputs) if guess is None else guess
        if examples.dataset.base_margin is not None:
            guess = guess - examples.mean_scores()
        return solve_intercept(examples, self.derivatives(examples), guess)

    def line_search(self, examples: Examples) -> Any:
        """A `line_search.LineSearch`, if leaves are found by one and not by a Newton step."""
        return None

    def link(self) -> tuple[Function, int]:
        """A function like `unscaled` that turns a row's scores into predictions, and how many."""
        return unscaled, self.outputs
