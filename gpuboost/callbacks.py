"""Code that runs between rounds. A plain `function(round, metrics)` will do: it returns true to stop."""

import math
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from gpuboost.paths import FilePath


@dataclass
class Round:
    """What a `Callback` is shown."""

    number: int  # from 0
    learning_rate: float  # `before_round` may change it, for this round
    metrics: dict[str, dict[str, float]]  # by eval set and then by name, once the round has run
    save: Callable[[FilePath], None]  # writes the estimator with its rounds so far


class Callback:
    def before_round(self, state: Round) -> None:
        """Does nothing unless overridden."""

    def after_round(self, state: Round) -> bool | None:
        """Returns true to stop."""
        return False

    def _in_trials(self) -> list["Callback"]:
        """What stands in for it in the fits that choose the number of rounds."""
        return []


@dataclass
class LearningRateSchedule(Callback):
    """Takes each round's learning rate from `rate_of(round)`."""

    rate_of: Callable[[int], float]

    def before_round(self, state: Round) -> None:
        rate = self.rate_of(state.number)
        if not (isinstance(rate, Real) and 0 < float(rate) < math.inf):
            raise ValueError(
                f"a learning rate must be a positive number, but round {state.number} got {rate!r}. "
                "If the schedule ends there, set n_estimators"
            )
        state.learning_rate = float(rate)

    def _in_trials(self) -> list[Callback]:
        return [self]


@dataclass
class Checkpoint(Callback):
    """Saves the estimator every so many rounds. To resume, load it and fit with `warm_start=True`."""

    path: FilePath
    every: int = 50

    def __post_init__(self) -> None:
        if self.every < 1:
            raise ValueError(f"every must be at least 1, not {self.every!r}")

    def after_round(self, state: Round) -> None:
        if (state.number + 1) % self.every == 0:
            Path(self.path).parent.mkdir(parents=True, exist_ok=True)
            state.save(self.path)


@dataclass
class _Function(Callback):
    function: Callable[[int, Any], Any]

    def after_round(self, state: Round) -> bool:
        return bool(self.function(state.number, state.metrics))


def as_callbacks(given: Any) -> list[Callback]:
    listed = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for item in listed:
        if not (isinstance(item, Callback) or callable(item)):
            raise ValueError(f"callbacks must be functions or Callback objects, not {item!r}")
    return [item if isinstance(item, Callback) else _Function(item) for item in listed]


def repeatable(callback: Callback) -> Callback:
    """Each trial, and the refit, gets the same rates, even from a schedule that has a state."""
    if isinstance(callback, LearningRateSchedule):
        callback = copy(callback)
        callback.rate_of = cache(callback.rate_of)
    return callback


def for_trials(callbacks: list[Callback]) -> list[Callback]:
    return [own for each in callbacks for own in each._in_trials()]
