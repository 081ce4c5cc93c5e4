"""Which estimator to fit, and why."""

from argparse import Namespace
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

import gpuboost
from gpuboost.estimators.parameters import check_names, check_values
from gpuboost.losses import OBJECTIVES

ESTIMATORS: dict[str, Any] = {
    "classification": gpuboost.GPUBoostClassifier,
    "regression": gpuboost.GPUBoostRegressor,
    "ranking": gpuboost.GPUBoostRanker,
    "survival": gpuboost.GPUBoostSurvival,
}
ADABOOST: dict[str, Any] = {
    "classification": gpuboost.AdaBoostClassifier,
    "regression": gpuboost.AdaBoostRegressor,
}
MOST_NUMBERED_CLASSES = 32
MOST_NAMED_CLASSES = 1000
ROWS_PER_CLASS = 5  # on average; with fewer, the values are more likely amounts or ids


class Task(NamedTuple):
    name: str
    reason: str


def stated_task(options: Namespace, params: Mapping[str, Any]) -> Task | None:
    """The task that the options call for, if any."""
    objective = params.get("objective")
    stated = [Task(options.task, f"--task {options.task}")] if options.task else []
    stated += [Task("ranking", "--query")] if options.query else []
    stated += [Task("survival", "--event")] if options.event else []
    stated += [
        Task(name, f"objective={objective}") for name in ESTIMATORS if str(objective) in OBJECTIVES[name]
    ]
    for other in stated[1:]:
        if other.name != stated[0].name:
            raise ValueError(
                f"{stated[0].reason} is for {stated[0].name}, but {other.reason} is for {other.name}"
            )
    if stated and stated[0].name == "ranking" and not options.query:
        raise ValueError("ranking needs --query, the column that says which rows are compared")
    return Task(stated[0].name, f"because of {stated[0].reason}") if stated else None


def inferred_task(labels: np.ndarray, target: str) -> Task:
    is_numeric = labels.dtype.kind in "biuf"
    values = np.unique(labels) if is_numeric else set(labels.tolist())
    count, is_repeated = len(values), len(labels) >= ROWS_PER_CLASS * len(values)
    if not is_numeric and isinstance(labels[0], str | bytes):
        if count > MOST_NAMED_CLASSES or (count > MOST_NUMBERED_CLASSES and not is_repeated):
            raise ValueError(
                f"{target!r} is text with {count:,} distinct values in {len(labels):,} rows; "
                "if these are classes, pass --task classification"
            )
        return Task("classification", f"as {target!r} is text")
    is_few = count <= 2 or (count <= MOST_NUMBERED_CLASSES and is_repeated)
    if is_numeric and is_few and all(float(value).is_integer() for value in values):
        return Task(
            "classification", f"as {target!r} has only {count} whole values (or pass --task regression)"
        )
    return Task("regression", f"as {target!r} has {count:,} distinct numbers (or pass --task classification)")


def check_settings(params: Mapping[str, Any], task: Task | None, adaboost: bool) -> None:
    """Finds what it can before the table is read, when the task may not be known."""
    if task is not None:
        estimator_for(task, params, adaboost)
    known = {name for each in (ADABOOST if adaboost else ESTIMATORS).values() for name in each().get_params()}
    check_names("AdaBoost" if adaboost else "gradient boosting", params, known, ValueError)
    check_values(params)


def estimator_for(task: Task, params: Mapping[str, Any], adaboost: bool) -> Any:
    if adaboost and task.name not in ADABOOST:
        raise ValueError(f"--adaboost is for classification and regression, not {task.name}")
    return (ADABOOST if adaboost else ESTIMATORS)[task.name](**params)
