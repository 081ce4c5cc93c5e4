"""`gpuboost evaluate`."""

import json
import math
from argparse import Namespace
from collections.abc import Collection
from typing import Any

import numpy as np

from gpuboost import load
from gpuboost.cli.formats import open_source
from gpuboost.cli.messages import say
from gpuboost.cli.roles import OPTIONS, given_roles, saved_columns
from gpuboost.cli.scoring import feature_names, label_kind, model_parts, offset_role, role_requests
from gpuboost.cli.source import Roles, Source
from gpuboost.data import Dataset
from gpuboost.data.arrays import host_array
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost.metrics import METRICS, measure, metric_names

USUAL_METRICS = "log_loss", "error", "auc", "rmse", "mae", "concordance"


def evaluate(options: Namespace) -> None:
    estimator = load(options.model, options.device, options.jobs)
    model = estimator.model_
    if model.loss.target_columns > 1:
        raise ValueError("the model has several targets, and evaluate reads one; measure it from Python")
    metrics = metric_names(options.metric or _usual_metrics(model.loss), model.loss)
    saved = saved_columns(options.model)
    roles = {**saved.roles, **given_roles(options)}
    source = open_source(
        options.file, saved.applied_to(options), [*(model.schema.names or ()), *roles.values()]
    )
    roles = _completed(roles, estimator, source, options)
    scores, columns = _scored(estimator, source, roles, saved.dates)
    with source.blamed(roles):
        results = _measured(estimator, scores, columns, metrics)
    if options.json:
        print(json.dumps({name: value if math.isfinite(value) else None for name, value in results.items()}))
        return
    for name, value in results.items():
        print(f"{name:{max(map(len, results))}}  {value:.6g}")


def _usual_metrics(loss: Loss) -> list[str]:
    usual = [name for name in USUAL_METRICS if name != loss.metric and METRICS[name].suits(loss)]
    return [loss.metric, *usual]


def _completed(roles: dict[str, str], estimator: Any, source: Source, options: Namespace) -> dict[str, str]:
    """Without a name for the target, it is the one column that has no other use."""
    task, features = estimator.model_.loss.task, estimator.model_.schema.names or ()
    if "sample_weight" in roles and not options.weight and roles["sample_weight"] not in source.names:
        say(f"{source.path} has no column {roles.pop('sample_weight')!r}, so its rows count equally")
    if "y" not in roles:
        spare = [name for name in source.names if name not in (*features, *roles.values())]
        if len(spare) != 1:
            raise ValueError("the model does not name its target, so name the column with --target")
        roles["y"] = spare[0]
        say(f"the target is {spare[0]!r}, the only column that is not a feature")
    for role, own_task in ("qid", "ranking"), ("event", "survival"):
        if role in roles and task != own_task:
            raise ValueError(f"--{OPTIONS[role]} is for {own_task}, but the model is for {task}")
    if task == "ranking" and "qid" not in roles:
        raise ValueError("the model is for ranking, so name the query column with --query")
    if task == "survival" and "event" not in roles:
        say("without --event, no time counts as censored")
    return roles


def _scored(
    estimator: Any, source: Source, roles: Roles, dates: Collection[str] | None
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Every row's scores, with its offset in them, and the other per-row columns."""
    schema, offset = estimator.model_.schema, offset_role(estimator, roles)
    names = feature_names(schema, source, roles.values())
    requests = role_requests(roles, label_kind(getattr(estimator, "classes_", None)))
    scores, columns = [], []
    for part in model_parts(schema, dates, source, names, requests):
        own = {role: host_array(column, role) for role, column in zip(roles, part.others, strict=True)}
        with source.blamed(roles, part.first_row):
            scores.append(estimator.predict_raw(part.features, **{role: own.pop(role) for role in offset}))
        columns.append(own)
    return np.concatenate(scores), {
        role: np.concatenate([own[role] for own in columns]) for role in columns[0]
    }


def _measured(
    estimator: Any, scores: np.ndarray, columns: dict[str, Any], metrics: list[str]
) -> dict[str, float]:
    """The scores stand in as the offsets of a table with nothing in it."""
    loss, units = estimator.model_.loss, estimator.model_.units
    offsets = scores.reshape(len(scores), -1) - units.shifts(loss.outputs)
    blank = np.zeros((len(scores), 1), np.float32)
    dataset = Dataset(
        blank, base_margin=offsets, **columns, device=estimator.device_, n_jobs=estimator.n_jobs
    )
    backend = dataset.backend
    with backend.active():
        _, targets, weights = estimator._labelled(dataset, backend)
        examples = Examples(backend, dataset, targets, weights, loss.outputs, units)
        loss.check(examples)
        return measure(metrics, examples, loss)
