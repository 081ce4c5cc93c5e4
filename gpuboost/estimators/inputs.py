"""The arguments of `fit`, as binned datasets on one device."""

from collections.abc import Mapping
from typing import Any

from gpuboost.data import Dataset, Schema
from gpuboost.data.arguments import categorical_positions, check_agreement
from gpuboost.data.dataset import ROW_ARRAYS
from gpuboost.data.streams import shard_of
from gpuboost.devices import backend_for
from gpuboost.estimators.parameters import is_auto
from gpuboost_kernels.backend import Backend

MOST_ROWS = 2**31 - 1
MOST_SHARED_ROWS = 2**32 - 1  # over all workers


def fit_backend(table: Any, params: Mapping[str, Any]) -> Backend:
    """A Dataset keeps its device and its memory limit, unless the parameters name others."""
    device, limit = params["device"], params["memory_limit"]
    if isinstance(table, Dataset):
        device = table.backend.name if device == "auto" else device
        limit = table.backend.memory_limit if limit is None else limit
    return backend_for(device, params["n_jobs"], limit).among(shard_of(table).peers)


def training_set(
    table: Any, columns: Mapping[str, Any], params: Mapping[str, Any], backend: Backend, schema: Schema | None
) -> Dataset:
    """`columns` are the labels and the like. `schema` is that of a model that is already fitted."""
    binning = {
        name: params[name] for name in ("max_bin", "categorical_features") if not is_auto(params[name])
    }
    if not isinstance(table, Dataset):
        table = Dataset(table, **columns, **binning, reference=schema, **_machine(backend, params["n_jobs"]))
    elif extra := [name for name, value in columns.items() if value is not None]:
        raise ValueError(f"X is a Dataset, so {extra[0]} must be given to it and not to fit")
    else:
        own = table.schema
        categorical = categorical_positions(params["categorical_features"], own.names, own.n_features)
        check_agreement(own, categorical, binning.get("max_bin"), "Dataset")
    if len(table) > MOST_ROWS:
        raise ValueError(f"X has {len(table):,} rows, and the limit is {MOST_ROWS:,}")
    if table.shard.total > MOST_SHARED_ROWS:
        raise ValueError(f"X has {table.shard.total:,} rows, and the limit is {MOST_SHARED_ROWS:,}")
    if schema is not None and table.schema != schema:
        raise ValueError(
            "the Dataset must be binned as the model's was: pass reference=estimator.model_.schema"
        )
    return _usable(table, backend, "fit")


def eval_items(eval_set: Any) -> list[Any]:
    """Each set as a Dataset, or as a dict of the arguments of one."""
    listed = [] if eval_set is None else eval_set if isinstance(eval_set, list | tuple) else [eval_set]
    items = [
        {"X": item[0], "y": item[1]} if isinstance(item, tuple | list) and len(item) == 2 else item
        for item in listed
    ]
    for item in items:
        if not (
            isinstance(item, Dataset)
            or (isinstance(item, Mapping) and "X" in item and set(item) <= {"X", *ROW_ARRAYS})
        ):
            raise ValueError(
                "eval_set must be a list of (X, y) pairs, of Datasets, or of dicts with X and any of "
                + ", ".join(ROW_ARRAYS)
            )
    return items


def evaluation_sets(eval_set: Any, training: Dataset, backend: Backend, n_jobs: int | None) -> list[Dataset]:
    return [_evaluation_set(item, training, backend, n_jobs) for item in eval_items(eval_set)]


def _evaluation_set(item: Any, training: Dataset, backend: Backend, n_jobs: int | None) -> Dataset:
    if not isinstance(item, Dataset):
        item = Dataset(**item, reference=training, **_machine(backend, n_jobs))
    if item.schema != training.schema:
        raise ValueError("a Dataset in eval_set must be binned as the training one: pass that as reference=")
    for name in ("base_margin", "qid", "event"):
        if (getattr(item, name) is None) != (getattr(training, name) is None):
            raise ValueError(
                f"{name} must be given for both training and eval_set (as a Dataset or a dict), or neither"
            )
    return _usable(item, backend, "eval_set")


def _machine(backend: Backend, n_jobs: int | None) -> dict[str, Any]:
    return {"device": backend.name, "n_jobs": n_jobs, "memory_limit": backend.memory_limit}


def _usable(dataset: Dataset, backend: Backend, user: str) -> Dataset:
    if dataset.y is None:
        raise ValueError(f"{user} requires y to be passed, but the target y is None")
    if dataset.backend.name != backend.name:
        raise ValueError(f"the Dataset is on {dataset.backend.name!r}, but the fit runs on {backend.name!r}")
    return dataset
