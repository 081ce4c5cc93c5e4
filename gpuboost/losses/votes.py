"""How AdaBoost's models are read. Their trees are grown on weights, and not on these derivatives."""

from dataclasses import dataclass

import numpy as np

from gpuboost.losses.examples import Examples
from gpuboost.losses.exponential import Exponential
from gpuboost.losses.log_loss import SoftmaxLogLoss
from gpuboost.losses.squared_error import SquaredError


@dataclass(frozen=True, kw_only=True)
class BinaryVote(Exponential):
    """The score is the weighted vote for the second class less that for the first."""

    metric = "error"

    def start(self, examples: Examples) -> np.ndarray:
        return np.zeros(1)


@dataclass(frozen=True, kw_only=True)
class ClassVotes(SoftmaxLogLoss):
    """A score is a class's weighted vote, which estimates its log-probability up to a constant."""

    metric = "error"

    def start(self, examples: Examples) -> np.ndarray:
        return np.zeros(self.outputs)


@dataclass(frozen=True, kw_only=True)
class MedianVote(SquaredError):
    """Each tree predicts the target, and the model takes their weighted median: it is not a sum."""
