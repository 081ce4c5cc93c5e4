"""The ways in which a table can reach a library.

Each function does its preparation, which is not timed, and returns a fit to time.
"""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import gpu
from benchmarks.isolation import UnsupportedError
from benchmarks.libraries import GPUBOOST, Library
from benchmarks.script import TARGET, read_table
from benchmarks.settings import Settings
from benchmarks.table import Table

Fit = Callable[[Settings], Any]  # gives the model, or None if that stayed in another process
Interface = Callable[[Library, Table, Path], tuple[Fit, Table]]  # also gives the table to score it on


def column_names(features: np.ndarray) -> list[str]:
    return [f"x{column}" for column in range(features.shape[1])]


def pandas_frame(features: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(features, columns=column_names(features), copy=True)


def polars_frame(features: np.ndarray) -> Any:
    import polars as pl  # only the survey needs it

    return pl.DataFrame(features, column_names(features), orient="row")


def converted(table: Table, convert: Callable[[Any], Any]) -> Table:
    return replace(
        table, features=convert(table.features), held_out_features=convert(table.held_out_features)
    )


def as_it_is(library: Library, table: Table, folder: Path) -> tuple[Fit, Table]:
    return partial(library.fit, table), table


def from_cupy(library: Library, table: Table, folder: Path) -> tuple[Fit, Table]:
    if not (library.takes_cupy or library is GPUBOOST):
        raise UnsupportedError("it takes no GPU arrays")
    return as_it_is(library, replace(table, features=gpu.upload(table.features)), folder)


def from_pandas(library: Library, table: Table, folder: Path) -> tuple[Fit, Table]:
    return as_it_is(library, converted(table, pandas_frame), folder)


def from_polars(library: Library, table: Table, folder: Path) -> tuple[Fit, Table]:
    return as_it_is(library, converted(table, polars_frame), folder)


def from_parquet(library: Library, table: Table, folder: Path) -> tuple[Fit, Table]:
    path = _written(table, folder / "table.parquet")
    if library is not GPUBOOST:
        return lambda settings: library.fit(read_table(path), settings), table

    def fit(settings: Settings) -> Any:
        dataset = library.module.Dataset.from_parquet(path, TARGET, **GPUBOOST.binning(settings))
        return library.train(dataset, table, settings)

    return fit, replace(table, held_out_features=polars_frame(table.held_out_features))


def command_on_parquet(library: Library, table: Table, folder: Path) -> tuple[Fit, Table]:
    return partial(_run_command, library, table, _written(table, folder / "table.parquet")), table


def command_on_csv(library: Library, table: Table, folder: Path) -> tuple[Fit, Table]:
    return partial(_run_command, library, table, _written(table, folder / "table.csv")), table


def _written(table: Table, path: Path) -> Path:
    frame = polars_frame(table.features).with_columns(**{TARGET: table.labels.astype(np.int8)})
    (frame.write_csv if path.suffix == ".csv" else frame.write_parquet)(path)
    return path


def _run_command(library: Library, table: Table, path: Path, settings: Settings) -> None:
    model = path.with_name("model.ubj")  # XGBoost's fastest format; the others ignore the suffix
    if library is GPUBOOST:
        parameters = GPUBOOST.parameters(table, settings) | GPUBOOST.binning(settings)
        words = ["gpuboost", "train", path, "--target", TARGET, "--out", model, "--jobs", settings.threads]
        words += ["--set", *(f"{name}={value!r}" for name, value in parameters.items())]
    else:
        words = ["benchmarks.script", library.name, path, model, json.dumps(asdict(settings))]
    subprocess.run([sys.executable, "-m", *map(str, words)], stdout=subprocess.DEVNULL, check=True)
