"""From binned datasets to a model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.boosting.gradient import gradient_round
from gpuboost.boosting.monitor import History, Monitor
from gpuboost.boosting.scheduler import run_rounds
from gpuboost.boosting.shapes import feature_table, shape_for
from gpuboost.data import Dataset
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost.metrics import measurements
from gpuboost.model.model import Model, add_start
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array


class Labelled(NamedTuple):
    dataset: Dataset
    targets: Array  # numeric (rows, columns); classes are numbered from 0
    weights: Array | None  # positive; the dataset's own, unless classes are weighted too


def train(
    backend: Backend, params: Mapping[str, Any], loss: Loss, data: Labelled, eval_sets: Sequence[Labelled]
) -> tuple[Model, History]:
    schema, units = data.dataset.schema, loss.units(data.targets)
    examples, *others = (Examples(backend, *each, loss.outputs, units) for each in (data, *eval_sets))
    for each in (examples, *others):
        loss.check(each)
    start = np.asarray(loss.start(examples), np.float32)
    backend.run([add_start(backend, start, each.rows.scores) for each in (examples, *others)])

    shape = shape_for(
        params, feature_table(schema.widths, schema.is_categorical), examples.count, units.scale
    )
    one_round, journal = gradient_round(params, loss, shape, examples, others)
    watched = {
        f"validation_{i}": measurements(params["eval_metric"], each, loss) for i, each in enumerate(others)
    }
    monitor = Monitor(journal, watched, params["early_stopping_rounds"])
    trees = run_rounds(params, one_round, journal, monitor)

    if params["early_stopping_rounds"] and monitor.history.best_round is not None:
        trees = trees.first((monitor.history.best_round + 1) * len(journal.shelf.starts))
    return Model(schema, loss, units, start, trees, data.dataset.base_margin is not None), monitor.history
