"""A user's metric: `f(y, predictions)`, with `sample_weight=` if the rows have weights."""

from functools import partial

import numpy as np

from gpuboost.losses.examples import floats
from gpuboost.losses.user_arrays import ArrayFunction, as_given, name_of
from gpuboost.metrics.base import Measurement, Subject, across_rows
from gpuboost_kernels.steps import Function, OnHost


@across_rows
def custom_metric(subject: Subject, function: Function) -> Measurement:
    """Its `higher_is_better` defaults to whether it is named `*_score`, as in scikit-learn."""
    backend, examples, (linked, link) = subject.backend, subject.examples, subject.linked()
    is_binary = subject.loss.task == "classification" and linked.values.shape[1] == 2
    predictions = linked.values[:, 1] if is_binary else as_given(linked.values)
    targets = floats(backend, examples.targets)
    if subject.loss.task in ("classification", "multilabel"):
        targets = targets.astype(np.int64)
    weights = {"sample_weight": examples.rows.weights} if len(examples.rows.weights) else {}
    call, totals = ArrayFunction(function), backend.xp.zeros(1, np.int64)

    def measure() -> None:
        value = float(call(as_given(targets), predictions, **weights))
        totals.fill(int(np.float64(value).view(np.int64)))

    higher = _is_higher_better(function)
    return Measurement([link, OnHost(measure)], totals, lambda bits: float(bits.view(np.float64)[0]), higher)


def _is_higher_better(function: Function) -> bool:
    if isinstance(function, partial) and not hasattr(function, "higher_is_better"):
        return _is_higher_better(function.func)
    return bool(getattr(function, "higher_is_better", name_of(function).endswith("_score")))
