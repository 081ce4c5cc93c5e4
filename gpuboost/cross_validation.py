"""Cross-validation that bins the table once for all folds."""

import time
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from gpuboost.boosting.held_rows import comparable, groups_of
from gpuboost.data import Dataset
from gpuboost.data.arrays import on_host
from gpuboost.data.row_arrays import row_array
from gpuboost.estimators.inputs import fit_backend, training_set
from gpuboost.estimators.parameters import check_values


def cross_validate(
    estimator: Any,
    X: Any,
    y: Any = None,
    cv: Any = 5,
    groups: Any = None,
    *,
    sample_weight: Any = None,
    base_margin: Any = None,
    qid: Any = None,
    event: Any = None,
) -> dict[str, Any]:
    """Fits a clone on each fold's training rows, and measures its `eval_metric` on the test rows.

    `cv` is a number of folds or any scikit-learn splitter; a number keeps `groups`, or else queries,
    whole. The test rows play no part in early stopping or in target statistics. Returns, by fold,
    "test_<metric>", "fit_time" and "estimator".
    """
    if not hasattr(estimator, "evaluate"):
        raise TypeError(f"{type(estimator).__name__} has no eval_metric; use scikit-learn's cross_validate")
    check_values(params := estimator.get_params(deep=False))
    backend = fit_backend(X, params)
    columns = {"y": y, "sample_weight": sample_weight, "base_margin": base_margin, "qid": qid, "event": event}
    dataset = training_set(X, columns, params, backend, None)
    units = groups_of(dataset, groups)
    with backend.active():
        classes = estimator._problem(params, dataset, backend, None)[2]  # a fold may lack a rare one
    if dataset is X:
        folds = _folds(cv, on_host(dataset.y), units, is_classifier(estimator))
    else:
        folds = _folds_of_table(cv, dataset, y, qid if groups is None else groups, is_classifier(estimator))
    results: dict[str, Any] = {"fit_time": [], "estimator": []}
    for train, test in folds:
        began, own_groups = time.perf_counter(), None if units is None else units[train]
        fitted = clone(estimator)._fit(dataset.subset(train), None, own_groups, classes=classes)
        results["fit_time"].append(time.perf_counter() - began)
        results["estimator"].append(fitted)
        for name, score in fitted.evaluate(dataset.subset(test)).items():
            results.setdefault(f"test_{name}", []).append(score)
    return {name: values if name == "estimator" else np.array(values) for name, values in results.items()}


def _folds(cv: Any, labels: np.ndarray, groups: np.ndarray | None, classifier: bool) -> Any:
    from sklearn.model_selection import GroupKFold, check_cv  # slow to import

    if groups is not None and (cv is None or isinstance(cv, Integral)):
        cv = GroupKFold(5 if cv is None else cv)
    return check_cv(cv, labels, classifier=classifier).split(np.empty((len(labels), 0)), labels, groups)


def _folds_of_table(cv: Any, dataset: Dataset, y: Any, groups: Any, classifier: bool) -> Any:
    """The splitter numbers the rows of X. The dataset lacks those that have a weight of 0."""
    rows, backend = dataset.source.count, dataset.backend
    places = np.full(rows, -1)
    places[dataset.kept(np.arange(rows))] = np.arange(len(dataset))
    groups = None if groups is None else comparable(row_array(groups, "groups", rows, backend))
    folds = _folds(cv, on_host(row_array(y, "y", rows, backend)), groups, classifier)
    return ([places[part][places[part] >= 0] for part in fold] for fold in folds)
