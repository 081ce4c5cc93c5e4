"""Half the Tweedie deviance, on the logarithm of the mean. A power of 1 is Poisson's, and 2 is gamma."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.losses.base import Loss, PerRow, elementwise, exponentiated, logs, objective
from gpuboost.losses.examples import LARGEST_TARGET, Examples, Units
from gpuboost.losses.settings import number
from gpuboost_kernels.portable.maths import F, exp, log
from gpuboost_kernels.steps import Function, Scalar


def tweedie(target: Scalar, score: Scalar, power: Scalar, log_unit: Scalar) -> tuple[Scalar, Scalar]:
    expected = exp((F(2) - power) * (score - log_unit))
    observed = target * exp((F(1) - power) * score - (F(2) - power) * log_unit)
    return expected - observed, (F(2) - power) * expected + (power - F(1)) * observed


def require_support(examples: Examples, power: float, user: str) -> None:
    if power < 2:
        examples.require(examples.targets >= 0, f"must not be negative for {user}")
    else:
        examples.require(examples.targets > 0, f"must be positive for {user}")


@dataclass(frozen=True, kw_only=True)
class Tweedie(Loss):
    metric, max_step = "tweedie_deviance", 2.0
    power: float

    def check(self, examples: Examples) -> None:
        require_support(examples, self.power, f"the {type(self).__name__} loss")
        examples.require_moderate_targets()

    def derivatives(self, examples: Examples) -> PerRow:
        """Hessians shrink with the target, so a small one is counted in its own typical size.

        Otherwise the penalties, which are on the Hessians' scale, would forbid every split.
        """
        unit = min(
            max(Units.of(examples.targets, examples.dataset.shard, shifted=False).scale, 1 / LARGEST_TARGET),
            1.0,
        )
        return PerRow(elementwise(tweedie), (F(self.power), log(unit)))

    def closed_form_start(self, examples: Examples) -> np.ndarray:
        return logs(examples.mean_targets())

    def link(self) -> tuple[Function, int]:
        return exponentiated, self.outputs


@dataclass(frozen=True, kw_only=True)
class Poisson(Tweedie):
    metric, max_step = "poisson_deviance", 0.7
    power: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Gamma(Tweedie):
    metric = "gamma_deviance"
    power: float = 2.0


@objective("regression", "poisson")
def build_poisson(params: Mapping[str, Any], columns: int) -> Loss:
    return Poisson(outputs=columns)


@objective("regression", "gamma")
def build_gamma(params: Mapping[str, Any], columns: int) -> Loss:
    return Gamma(outputs=columns)


@objective("regression", "tweedie", "tweedie_power")
def build(params: Mapping[str, Any], columns: int) -> Loss:
    power = number(params, "tweedie_power", "a number from 1 to 2", lambda value: 1 <= value <= 2)
    return Tweedie(outputs=columns, power=power)
