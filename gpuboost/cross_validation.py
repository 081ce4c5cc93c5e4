"""Cross-validation that bins the table once for all folds."""

import time
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GroupKFold, check_cv

from gpuboost.data import Dataset
from gpuboost.data.row_arrays import row_array
from gpuboost.estimators.inputs import fit_backend, training_set
from gpuboost.estimators.parameters import check_values
from gpuboost.losses.examples import on_host


def cross_validate(
    estimator: Any, X: Any, y: Any = None, cv: Any = 5, groups: Any = None, **columns: Any
) -> dict[str, Any]:
    """Fits a clone on each fold's training rows, and measures `eval_metric` on its test rows.

    `cv` is a number of folds or any scikit-learn splitter; a number keeps `groups`, or else queries,
    whole. `columns` are `sample_weight`, `base_margin`, `qid` or `event`. The test rows play no part
    in early stopping or in target statistics. Returns, by fold, "test_<metric>", "fit_time" and
    "estimator".
    """
    params = estimator.get_params(deep=False)
    check_values(params)
    backend = fit_backend(X, params)
    dataset = training_set(X, {"y": y, **columns}, params, backend, None)
    if groups is not None:
        groups = on_host(row_array(groups, "groups", dataset.source_length, backend))
    results: dict[str, Any] = {"fit_time": [], "estimator": []}
    for train, test in _folds(cv, dataset, groups, is_classifier(estimator)):
        began = time.perf_counter()
        fitted = clone(estimator).fit(dataset.subset(train), groups=groups)
        results["fit_time"].append(time.perf_counter() - began)
        results["estimator"].append(fitted)
        for name, score in fitted.evaluate(dataset.subset(test)).items():
            results.setdefault(f"test_{name}", []).append(score)
    return {name: values if name == "estimator" else np.array(values) for name, values in results.items()}


def _folds(cv: Any, dataset: Dataset, groups: np.ndarray | None, classifier: bool) -> Any:
    """Positions in the dataset, which lacks the rows of X that have a weight of 0."""
    sources = dataset.kept(np.arange(dataset.source_length))
    places = np.full(dataset.source_length, -1)
    places[sources] = np.arange(len(sources))
    if np.iterable(cv):
        return [[places[part][places[part] >= 0] for part in fold] for fold in cv]
    labels = on_host(dataset.y)
    units = (
        dataset.kept(groups) if groups is not None else None if dataset.qid is None else on_host(dataset.qid)
    )
    splitter = (
        GroupKFold(cv)
        if units is not None and isinstance(cv, int)
        else check_cv(cv, labels, classifier=classifier)
    )
    return splitter.split(sources[:, None], labels, units)
