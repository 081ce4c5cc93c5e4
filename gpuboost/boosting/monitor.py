"""Watches the metrics: keeps their history, and decides when to stop early."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gpuboost.boosting.journal import Journal
from gpuboost.metrics.base import Measurement

Metrics = dict[str, dict[str, float]]  # by set and then by name

BLIND_ROUNDS = 100  # where nothing can be measured


@dataclass
class History:
    values: dict[str, dict[str, list[float]]] = field(default_factory=dict)  # as Metrics, then by round
    best_round: int | None = None
    best_score: float | None = None
    higher_is_better: bool = False
    stage: str | None = None  # of a fit with a holdout, if it can be resumed there
    records: dict[str, list[float]] = field(default_factory=dict)  # the method's own, by round
    sparse: bool | None = False  # see `Dataset.sparse`; None too if the fits of a warm start differ
    had_events: bool = False

    def first(self, rounds: int) -> "History":
        """A copy that ends after that many rounds."""
        values = {
            group: {name: row[:rounds] for name, row in named.items()} for group, named in self.values.items()
        }
        records = {name: row[:rounds] for name, row in self.records.items()}
        return replace(self, values=values, records=records)


class Monitor:
    """The last metric of the last set decides. A round is the best only if it is strictly better.

    Each of the first `least` rounds counts as better than the one before, and so does each of the first
    `BLIND_ROUNDS` while that metric is NaN.
    """

    def __init__(
        self,
        journal: Journal,
        measurements: Mapping[str, Mapping[str, Measurement]],
        patience: int | None,
        least: int,
        done: int,
    ) -> None:
        self.history, self._backend = History(), journal.backend
        self._patience, self._first_round = patience or math.inf, done
        self._least = least if patience else 1
        self._logs = [
            (group, name, measurement, *journal.log(measurement.totals))
            for group, named in measurements.items()
            for name, measurement in named.items()
        ]
        self.steps = [(measurement.steps, log) for _, _, measurement, _, log in self._logs]

    def measure_now(self) -> Metrics:
        """Before the first round, when the journal's first entry is free."""
        self._backend.run(self.steps)
        return self.read(1)[0]

    def rounds_left(self, done: int) -> float:
        """How many more rounds will run even if none improves."""
        best = self.history.best_round
        return self._patience + 1 + (self._first_round if best is None else best) - done

    def read(self, rounds: int) -> list[Metrics]:
        results: list[Metrics] = [{} for _ in range(rounds)]
        for group, name, measurement, entries, _ in self._logs:
            for result, totals in zip(results, self._backend.to_host(entries[:rounds]), strict=True):
                result.setdefault(group, {})[name] = float(measurement.finish(totals))
        return results

    def note(self, round_: int, metrics: Metrics) -> bool:
        """Returns whether the round is the best so far."""
        history = self.history
        for group, named in metrics.items():
            for name, value in named.items():
                history.values.setdefault(group, {}).setdefault(name, []).append(value)
        if not self._logs:
            return False
        group, name, measurement, _, _ = self._logs[-1]
        score, best = metrics[group][name], history.best_score
        is_better = best is None or (score > best if measurement.higher_is_better else score < best)
        was_undefined = best is not None and math.isnan(best)
        is_due = round_ < self._least or (was_undefined and (round_ < BLIND_ROUNDS or not math.isnan(score)))
        if is_better or is_due:
            history.best_round, history.best_score = round_, score
            history.higher_is_better = measurement.higher_is_better
        return history.best_round == round_

    def resume(self, earlier: History, recalls_best: bool) -> None:
        """Continues the history of an earlier fit, if its last round measures as the model does now.

        Early stopping starts afresh unless the method `recalls_best`: the model at that fit's best round.
        """
        now, earlier = self.measure_now(), earlier.first(self._first_round)
        then = {
            group: {name: row[-1] for name, row in named.items() if row}
            for group, named in earlier.values.items()
        }
        is_same = repr(now) == repr(then)  # the order matters too, since the last metric decides
        is_too_early = (earlier.best_round or 0) + 1 < min(self._least, self._first_round)
        if is_same and not is_too_early and (recalls_best or self._patience == math.inf):
            self.history = earlier
        else:
            self.note(self._first_round - 1, now)
            self.history.values = _carried_over(earlier.values, now)


def _carried_over(
    values: dict[str, dict[str, list[float]]], now: Metrics
) -> dict[str, dict[str, list[float]]]:
    """Nothing, unless each set's earlier metrics end as they measure now. A new metric's past is NaN."""
    carried = {}
    for group, named in now.items():
        past = {name: row for name, row in values.get(group, {}).items() if name in named and row}
        if not past or any(repr(row[-1]) != repr(named[name]) for name, row in past.items()):
            return {}
        blank = [math.nan] * max(map(len, past.values()))
        carried[group] = {name: list(past.get(name, blank)) for name in named}
    return carried
