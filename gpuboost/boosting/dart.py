"""DART: each round is fitted with some earlier rounds dropped, and then shares their weight.

Leaves are kept on a grid, so float32 sums of them are exact while scores stay below 64 times their usual
size. The running sum then depends only on the present trees, and a resumed fit continues as the first would.
"""

import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuboost.boosting.gradient import GradientBoosting
from gpuboost.boosting.method import Setup
from gpuboost.model.trees import Trees
from gpuboost_kernels.steps import Array, OnHost, Steps

GRID = 2.0**-18
MOST_DROPPED = 50  # rounds


class Dart(GradientBoosting):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.journal.rounds_at_once = 1
        self._sets = [
            (each.bins, scores, scores.copy(), setup.backend.xp.zeros_like(scores))
            for each in (setup.train, *setup.others)
            for scores in [each.examples.rows.scores]
        ]
        self._grids = (GRID * setup.loss.score_sizes(setup.train.examples)).astype(np.float32)
        self._dropped = np.empty(0, np.int64)
        self._best: Trees | None = None

    def _round(self) -> Steps:
        this = weakref.proxy(self)  # a reference cycle would hold device memory until the next collection
        return [OnHost(lambda: this._drop()), self._grow(), OnHost(lambda: this._restore())]

    def resume(self, trees: Trees, notes: Mapping[str, list[float]]) -> None:
        self._parts = [trees]
        self._add(trees)
        if "best_leaves" in notes:
            values = np.array(notes["best_leaves"], np.float32).reshape(-1, trees.forest.values.shape[1])
            self._best = trees.first(int(np.searchsorted(trees.starts, len(values)))).with_values(values)

    def notes(self, final: bool) -> dict[str, list[float]]:
        """The best round's trees have been rescaled since, so a checkpoint keeps their old leaves."""
        if final or self._best is None or not self.setup.params["early_stopping_rounds"]:
            return {}
        return {"best_leaves": self._best.forest.values.ravel().tolist()}

    def _drop(self) -> None:
        per_round, round_ = self.journal.trees_per_round, self.journal.first_round
        draws = np.random.PCG64([self.setup.shape.settings.seed, round_]).random_raw(round_) * 2.0**-64
        rounds = np.sort(np.argsort(draws, kind="stable")[:MOST_DROPPED])
        rounds = rounds[draws[rounds] < self.setup.params["dropout_rate"]]
        self._dropped = (rounds[:, None] * per_round + np.arange(per_round)).reshape(-1)
        if len(rounds):
            self._add(self._scaled(self.trees().picked(self._dropped), -1))

    def _restore(self) -> None:
        """With k dropped at the rate r, they shrink to k / (k + r), and the new trees to 1 / (k + r)."""
        count, rate = len(self._dropped) // self.journal.trees_per_round, self.journal.rate
        parts = [self._scaled(self.journal.trees(1), 1 / (count + rate) if count else 1)]
        if count:
            kept = self.trees()
            parts.append(self._scaled(kept.picked(self._dropped), count / (count + rate)))
            values = kept.forest.values.copy()  # snapshots share the old array
            values[kept.nodes_of(self._dropped)] = parts[1].forest.values
            self._parts = [kept.with_values(values)]
        self._parts.append(parts[0])
        self._add(Trees.joined(parts))

    def _add(self, trees: Trees) -> None:
        backend = self.setup.backend
        forest, starts = trees.on(backend)
        backend.run(
            [
                (
                    backend.add_trees(bins, forest, starts, sums),
                    backend.map(_total, scores.shape[::-1], base, sums, scores),
                )
                for bins, scores, base, sums in self._sets
            ]
        )

    def collect(self, rounds: int) -> tuple[int, bool]:
        return rounds, True

    def mark_best(self) -> None:
        self._best = self.trees()

    def best_trees(self, rounds: int) -> Trees:
        return self._best or super().best_trees(rounds)

    def recalls_best(self, earlier: Mapping[str, Any]) -> bool:
        return self._best is not None

    def _scaled(self, rounds: Trees, factor: float) -> Trees:
        values = rounds.forest.values
        grids = np.resize(self._grids, (len(rounds), values.shape[1])).repeat(rounds.sizes, axis=0)
        return rounds.with_values(np.rint(values * np.float32(factor) / grids) * grids)


def _total(row: int, output: int, base: Array, sums: Array, scores: Array) -> None:
    scores[output, row] = base[output, row] + sums[output, row]
