"""Watches the metrics: keeps their history, and decides when to stop early."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from gpuboost.boosting.journal import Journal
from gpuboost.metrics.base import Measurement

Metrics = dict[str, dict[str, float]]  # by set and then by name


@dataclass
class History:
    values: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    best_round: int | None = None
    best_score: float | None = None


class Monitor:
    """The last metric of the last set decides. A round is the best only if it is strictly better."""

    def __init__(
        self, journal: Journal, measurements: Mapping[str, Mapping[str, Measurement]], patience: int | None
    ) -> None:
        self.history, self._backend, self._patience = History(), journal.backend, patience or math.inf
        self._logs = [
            (group, name, measurement, *journal.log(measurement.totals))
            for group, named in measurements.items()
            for name, measurement in named.items()
        ]
        self.steps = [(measurement.steps, log) for _, _, measurement, _, log in self._logs]

    def rounds_left(self, done: int) -> float:
        """How many more rounds will run even if none improves."""
        best = self.history.best_round
        return self._patience + 1 + (0 if best is None else best - done)

    def read(self, rounds: int) -> list[Metrics]:
        results: list[Metrics] = [{} for _ in range(rounds)]
        for group, name, measurement, entries, _ in self._logs:
            for result, totals in zip(results, self._backend.to_host(entries[:rounds]), strict=True):
                result.setdefault(group, {})[name] = measurement.finish(totals)
        return results

    def note(self, round_: int, metrics: Metrics) -> None:
        history = self.history
        for group, named in metrics.items():
            for name, value in named.items():
                history.values.setdefault(group, {}).setdefault(name, []).append(value)
        if self._logs:
            group, name, measurement, _, _ = self._logs[-1]
            score, best, sign = (
                metrics[group][name],
                history.best_score,
                -1 if measurement.higher_is_better else 1,
            )
            if best is None or math.isnan(best) or sign * score < sign * best:
                history.best_round, history.best_score = round_, score
