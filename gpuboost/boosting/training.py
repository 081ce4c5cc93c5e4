"""From binned datasets to a model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost.boosting.method import Method, Scored, Setup
from gpuboost.boosting.monitor import History, Monitor
from gpuboost.boosting.scheduler import run_rounds
from gpuboost.boosting.shapes import shape_for
from gpuboost.data import Dataset
from gpuboost.encoding import Encoding, learn_encoding
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples, Units
from gpuboost.metrics import measurements, stopping_measurements
from gpuboost.model.model import Model, add_start
from gpuboost.paths import FilePath
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array


class Labelled(NamedTuple):
    dataset: Dataset
    targets: Array  # numeric (rows, columns); classes are numbered from 0
    weights: Array | None  # positive; the dataset's own, unless classes are weighted too

    def units_for(self, loss: Loss) -> Units:
        return loss.units(self.targets, self.dataset.shard)


class Outcome(NamedTuple):
    model: Model
    history: History
    params: Mapping[str, Any]  # those that reproduce it


type Saver = Callable[[Outcome, FilePath], None]


@dataclass(frozen=True)
class Job:
    backend: Backend
    method: Callable[[Setup], Method]
    params: Mapping[str, Any]  # resolved
    loss: Loss
    data: Labelled
    eval_sets: Sequence[Labelled] = ()
    earlier: Outcome | None = None  # to continue from
    stage: str | None = None  # for the History
    groups: np.ndarray | None = None  # the `group_keys` of the data's rows, for target statistics


def train(job: Job, save: Saver) -> Outcome:
    """`save` writes a checkpoint when a callback asks for one."""
    params, loss, earlier = job.params, job.loss, job.earlier and job.earlier.model
    units = earlier.units if earlier else job.data.units_for(loss)
    examples, *others = (
        Examples(job.backend, *each, loss.outputs, units) for each in (job.data, *job.eval_sets)
    )
    for each in (examples, *others):
        loss.check(each)
    start = earlier.start if earlier else np.asarray(loss.start(examples), np.float32)
    job.backend.run([add_start(job.backend, start, each.rows.scores) for each in (examples, *others)])

    encoding, bins = (
        (earlier.encoding, earlier.encoding.training_bins(examples, loss, job.groups))
        if earlier
        else _encode(job, examples)
    )
    shape = shape_for(params, encoding, examples.dataset.shard.total, units.scale)
    scored = [Scored(each, _scoring_bins(job.backend, encoding, each.dataset)) for each in others]
    method = job.method(Setup(job.backend, params, loss, shape, Scored(examples, bins), scored))
    auto_decides = params["early_stopping_rounds"] and params["eval_metric"] == "auto"
    measures = (
        partial(stopping_measurements, training=examples)
        if auto_decides
        else partial(measurements, params["eval_metric"])
    )
    watched = {f"validation_{i}": measures(each, loss) for i, each in enumerate(others)}
    done = earlier.rounds if earlier else 0
    monitor = Monitor(
        method.journal, watched, params["early_stopping_rounds"], params["min_estimators"], done
    )
    if job.earlier:
        method.resume(job.earlier.model.trees, job.earlier.history.records)
        monitor.resume(job.earlier.history, method.recalls_best(job.earlier.params))
        if monitor.history.best_round == done - 1:
            method.mark_best()

    def outcome(final: bool) -> Outcome:
        best, offsets = monitor.history.best_round, job.data.dataset.base_margin is not None
        cut = final and params["early_stopping_rounds"] and best is not None
        trees = method.best_trees(best + 1) if cut and best is not None else method.trees()
        model = Model(encoding, loss, units, start, trees, offsets)
        return Outcome(
            method.finished(model),
            replace(monitor.history, records=method.notes(final), stage=job.stage),
            params,
        )

    run_rounds(method, monitor, done, lambda path: save(outcome(final=False), path))
    return outcome(final=True)


def check_targets(job: Job) -> None:
    job.loss.check(Examples(job.backend, *job.data, job.loss.outputs, job.data.units_for(job.loss)))


def scored_by(model: Model, data: Labelled, backend: Backend) -> Examples:
    examples = Examples(backend, *data, model.loss.outputs, model.units)
    model.loss.check(examples)
    scored = Scored(examples, _scoring_bins(backend, model.encoding, data.dataset))
    forest, starts = model.trees.on(backend)
    backend.run(add_start(backend, model.start, examples.rows.scores), scored.add(forest, starts))
    return examples


def _encode(job: Job, examples: Examples) -> tuple[Encoding, Bins]:
    """A pair of columns could break a constraint on one of them."""
    params = job.params
    constrained = any(
        params.get(name) is not None for name in ("monotone_constraints", "interaction_constraints")
    )
    sets = params["grow_policy"] != "symmetric"
    return learn_encoding(
        examples,
        job.loss,
        params["category_encoding"],
        params["random_state"],
        sets,
        not constrained,
        job.groups,
    )


def _scoring_bins(backend: Backend, encoding: Encoding, dataset: Dataset) -> Bins:
    """The codes of rows that are only scored, and so need no column-major copy."""
    return Bins.of_rows(encoding.apply(backend, dataset.rows, dataset.level_codes))
