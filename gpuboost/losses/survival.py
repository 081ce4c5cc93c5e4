"""What survival losses share: the target is a time, and `event` is 0 where it is right-censored."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from gpuboost.losses.base import Loss, exponentiated
from gpuboost.losses.examples import Examples, floats
from gpuboost_kernels.steps import Array, Function


@dataclass(frozen=True, kw_only=True)
class SurvivalLoss(Loss):
    task = "survival"
    predicts_risk: ClassVar[bool] = True  # a higher score means an earlier event

    def check(self, examples: Examples) -> None:
        examples.require(examples.targets >= 0, "is a time, so it must not be negative")
        if (event := examples.dataset.event) is not None:
            valid = (event == 0) | (event == 1)
            examples.require(valid, "must be 1 (observed) or 0 (censored)", "event", event)

    def link(self) -> tuple[Function, int]:
        return exponentiated, 1


def events_of(examples: Examples) -> Array:
    """Booleans on the device. Without `event`, no row is censored."""
    event = examples.dataset.event
    return examples.backend.to_device(np.ones(examples.count, bool) if event is None else event == 1)


def times_of(examples: Examples) -> Array:
    """In float64 on the device, so that close times do not tie."""
    return floats(examples.backend, examples.targets).reshape(-1)
