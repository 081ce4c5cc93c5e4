"""What a boosting method is given, and what the scheduler asks of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gpuboost.boosting.journal import Journal
from gpuboost.boosting.shapes import Shape
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost.model.model import Model
from gpuboost.model.trees import Trees
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins, Forest
from gpuboost_kernels.steps import Array, Steps


class Scored(NamedTuple):
    """Examples whose scores follow the model, and the codes that its trees read."""

    examples: Examples
    bins: Bins

    def add(self, forest: Forest, starts: Array) -> Steps:
        return self.examples.backend.add_trees(self.bins, forest, starts, self.examples.rows.scores)


@dataclass(frozen=True)
class Setup:
    backend: Backend
    params: Mapping[str, Any]
    loss: Loss
    shape: Shape
    train: Scored
    others: Sequence[Scored]


class Method:
    """`steps` is one round. It leaves its trees in `journal`, and brings all scores up to date."""

    steps: Steps
    journal: Journal

    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.records: dict[str, list[float]] = {}  # whatever else the method has to say, by round
        self._parts: list[Trees] = []

    def resume(self, trees: Trees, notes: Mapping[str, list[float]]) -> None:
        """Continues from the trees and notes of an earlier fit."""
        backend = self.setup.backend
        forest, starts = trees.on(backend)
        backend.run([each.add(forest, starts) for each in (self.setup.train, *self.setup.others)])
        self._parts = [trees]

    def collect(self, rounds: int) -> tuple[int, bool]:
        """Takes in the rounds that just ran. Returns how many count, and whether more can follow."""
        self._parts.append(self.journal.trees(rounds))
        return rounds, True

    def trees(self) -> Trees:
        self._parts = [Trees.joined(self._parts)]
        return self._parts[0]

    def notes(self, final: bool) -> dict[str, list[float]]:
        """What the History keeps for the method. Unless it is `final`, that must be enough to resume."""
        return self.records

    def mark_best(self) -> None:
        """The latest round is the best so far."""

    def best_trees(self, rounds: int) -> Trees:
        """The model as it was after its best round, which was this many rounds in."""
        return self.trees().first(rounds * self.journal.trees_per_round)

    def recalls_best(self, earlier: Mapping[str, Any]) -> bool:
        """Whether `best_trees` can return to a round of the resumed fit, which had those parameters."""
        return not earlier.get("dropout_rate")

    def finished(self, model: Model) -> Model:
        """The method's last word on a model made from its trees."""
        return model
