"""`gpuboost predict`."""

from argparse import Namespace
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost import load
from gpuboost.cli.formats import open_source
from gpuboost.cli.messages import counted
from gpuboost.cli.outputs import check_output, check_table_name, write_table
from gpuboost.cli.roles import given_roles, saved_columns
from gpuboost.cli.scoring import feature_names, model_parts, offset_role, role_requests
from gpuboost.cli.source import Kind, Request
from gpuboost.data.stored import require_distinct
from gpuboost.losses.normal import Normal
from gpuboost.losses.quantile import Quantile


def predict(options: Namespace) -> None:
    if options.out:
        check_output(options.out, [options.model, options.file])
        check_table_name(options.out)
    estimator, saved = load(options.model, options.device, options.jobs), saved_columns(options.model)
    schema, roles = estimator.model_.schema, offset_role(estimator, {**saved.roles, **given_roles(options)})
    source = open_source(options.file, saved.applied_to(options), [*(schema.names or ()), *options.keep])
    names = feature_names(schema, source, [*options.keep, *roles.values()])
    others = [
        *(Request(name, Kind.TEXT, is_kept=True) for name in options.keep),
        *role_requests(roles, Kind.NUMBER),
    ]

    def predictions() -> Iterator[pa.Table]:
        for part in model_parts(schema, saved.dates, source, names, others):
            offsets = {"base_margin": part.others[-1].to_numpy()} if roles else {}
            with source.blamed(roles, part.first_row):
                columns = _columns(estimator, part.features, offsets, options.raw)
            require_distinct([*options.keep, *columns], "with --keep, the output")
            yield pa.table([*part.others[: len(options.keep)], *columns.values()], [*options.keep, *columns])

    count = write_table(predictions(), options.out, options.escape_formulas)
    if options.out:
        print(f"Wrote {counted(count, 'prediction')} to {options.out}")


def _columns(estimator: Any, table: pa.Table, offsets: dict[str, Any], raw: bool) -> dict[str, np.ndarray]:
    loss = estimator.model_.loss
    if raw:
        return _numbered("score", estimator.predict_raw(table, **offsets))
    if hasattr(estimator, "classes_"):
        names = [f"probability_{label}" for label in estimator.classes_.tolist()]
        predicted, chances = estimator._labels_and_probabilities(table, **offsets)
        return _numbered("prediction", predicted) | dict(zip(names, chances.T, strict=True))
    predicted = estimator.predict(table, **offsets)
    if isinstance(loss, Normal):
        return {"prediction": predicted[:, 0], "variance": predicted[:, 1]}
    if isinstance(loss, Quantile) and predicted.ndim == 2:
        return {f"quantile_{level}": column for level, column in zip(loss.levels, predicted.T, strict=True)}
    return _numbered("prediction", predicted)


def _numbered(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    if values.ndim == 1:
        return {name: values}
    return {f"{name}_{number}": column for number, column in enumerate(values.T)}
