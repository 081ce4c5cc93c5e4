"""`gpuboost train`."""

from argparse import Namespace
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.cli.cells import is_date
from gpuboost.cli.formats import open_source
from gpuboost.cli.messages import counted, listed
from gpuboost.cli.outputs import check_output
from gpuboost.cli.roles import OPTIONS, Columns, given_roles, save_with_columns
from gpuboost.cli.scoring import feature_requests, label_kind, require_same_dates, role_requests
from gpuboost.cli.source import Kind, Request, Roles, Source, with_column_name
from gpuboost.cli.tasks import Task, check_settings, estimator_for, inferred_task, stated_task
from gpuboost.data import Dataset
from gpuboost.data.arguments import categorical_positions
from gpuboost.devices import backend_for
from gpuboost.estimators.labels import class_numbers, find_classes
from gpuboost.estimators.parameters import is_auto


def train(options: Namespace) -> None:
    params = {"device": options.device, "n_jobs": options.jobs, "verbose": options.progress} | dict(
        options.set
    )
    roles, task = given_roles(options), stated_task(options, params)
    check_settings(params, task, options.adaboost)
    check_output(options.out, [options.file, options.valid])
    params["device"] = backend_for(params["device"], params["n_jobs"]).name
    source = open_source(options.file, options, [*roles.values()])
    features = _features(source, roles, options)
    valid = options.valid and open_source(options.valid, options, [*features, *roles.values()])
    if valid:
        valid.require([*features, *_validation_roles(valid, roles).values()])

    dataset, dates = _training_set(source, features, roles, task, params, options)
    columns = Columns(roles, dates, options.missing, options.decimal)
    task = task or inferred_task(np.asarray(dataset.y), options.target)
    estimator = estimator_for(task, params, options.adaboost)
    _describe(dataset, features, task)
    eval_set = [_validation_set(valid, dataset, columns, task, params)] if valid else None
    _fit(estimator, dataset, eval_set, source, roles)
    save_with_columns(estimator, columns, options.out)
    _report(estimator, stopped_early=not valid or bool(estimator.params_.get("early_stopping_rounds")))
    print(f"Saved: {options.out}")


def _features(source: Source, roles: Roles, options: Namespace) -> list[str]:
    uses = [(name, OPTIONS[role]) for role, name in roles.items()]
    uses += [(name, flag) for flag in ("ignore", "categorical", "numeric") for name in getattr(options, flag)]
    source.require([name for name, _ in uses])
    first_use: dict[str, str] = {}
    for name, flag in uses:
        if first_use.setdefault(name, flag) != flag:
            raise ValueError(f"column {name!r} is given to both --{first_use[name]} and --{flag}")
    features = [name for name in source.names if name not in (*roles.values(), *options.ignore)]
    if not features:
        raise ValueError(f"{source.path} has no column left to use as a feature")
    return features


def _training_set(
    source: Source, features: list[str], roles: Roles, task: Task | None, params: Any, options: Namespace
) -> tuple[Dataset, list[str]]:
    """Also gives the features that hold dates."""
    chosen = categorical_positions(params.get("categorical_features", "auto"), features, len(features))
    named = {*options.categorical, *source.dictionary_columns(), *(features[place] for place in chosen)}
    categorical = [name for name in features if name in named]
    kinds = dict.fromkeys(options.numeric, Kind.NUMBER) | dict.fromkeys(categorical, Kind.CATEGORY)
    label = Kind.LABEL if task is None else Kind.CATEGORY if task.name == "classification" else Kind.NUMBER
    requests = [Request(name, kinds.get(name, Kind.FEATURE)) for name in features]
    binning = {} if is_auto(params.get("max_bin", "auto")) else {"max_bin": params["max_bin"]}
    dataset, types = _binned(
        source, requests, roles, label, params, categorical_features=categorical, **binning
    )
    return dataset, [name for name in features if is_date(types[name])]


def _validation_roles(valid: Source, roles: Roles) -> Roles:
    return {role: name for role, name in roles.items() if role != "sample_weight" or name in valid.names}


def _validation_set(valid: Source, training: Dataset, columns: Columns, task: Task, params: Any) -> Dataset:
    xp, roles = training.backend.xp, _validation_roles(valid, columns.roles)
    classes = find_classes(training.y, training.backend) if task.name == "classification" else None
    requests = feature_requests(training.schema, training.schema.names or [])
    dataset, types = _binned(valid, requests, roles, label_kind(classes), params, reference=training)
    for name, kind in types.items():
        if kind != pa.null():
            require_same_dates(valid, columns.dates, name, kind)
    if classes is not None:
        with valid.blamed(roles):
            class_numbers(dataset.y, classes, xp, dataset.source_row)
    return dataset


def _binned(
    source: Source, features: Sequence[Request], roles: Roles, label: Kind, params: Any, **binning: Any
) -> tuple[Dataset, dict[str, pa.DataType]]:
    """Also gives the features' types."""
    names = [request.name for request in features]
    others = {role: name for role, name in roles.items() if role != "y"}
    settings: dict[str, Any] = (
        {name: params.get(name) for name in ("device", "n_jobs", "memory_limit", "verbose")}
        | others
        | binning
    )
    table = source.stored([*features, *role_requests(roles, label)])
    with source.blamed(roles):
        for name in roles.values():
            if pa.types.is_nested(kind := table.type_of(name)):
                raise ValueError(f"{source.path}: column {name!r} must have one value a row, not a {kind}")
        dataset = Dataset.from_parquet(table, roles["y"], features=names, **settings)
        return dataset, dict(zip(names, map(table.type_of, names), strict=True))


def _fit(estimator: Any, dataset: Dataset, eval_set: Any, source: Source, roles: Roles) -> None:
    if eval_set is None:
        with source.blamed(roles):
            estimator.fit(dataset)
        return
    try:
        estimator.fit(dataset, eval_set=eval_set)
    except ValueError as error:
        if (text := with_column_name(str(error), roles)) == str(error):
            raise
        raise ValueError(f"{text} (counting from 0, in the training or the validation file)") from error


def _describe(dataset: Dataset, features: list[str], task: Task) -> None:
    categorical = [features[place] for place in dataset.categorical_features]
    print(f"Data: {counted(len(dataset), 'row')}, {counted(len(features), 'feature')}")
    print(f"Categorical: {listed(categorical, len(categorical)) or 'none'}")
    print(f"Task: {task.name}, {task.reason}", flush=True)


def _report(estimator: Any, stopped_early: bool) -> None:
    if hasattr(estimator, "classes_"):
        print(f"Classes: {listed(estimator.classes_.tolist())}")
    print(f"Trained: {counted(estimator.n_estimators_, 'round')} on {estimator.device_}")
    for metrics in estimator.evals_result_.values():
        for name, values in metrics.items():
            print(f"Validation {name}: {values[estimator.best_iteration_ if stopped_early else -1]:.6g}")
