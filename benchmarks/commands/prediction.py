"""Time the prediction of a table, of small batches and of one row, beside XGBoost running the same model."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import gpu, options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES
from benchmarks.report import figure
from benchmarks.settings import Settings
from benchmarks.synthetic import table_file
from benchmarks.table import Table
from benchmarks.timing import timed

ROUNDS = 500
SMALL_BATCHES = 1, 10, 100, 1000
SMALL_CALLS = 200
COMPARED_ROWS = 10_000

METHOD = f"""\
gpuboost fits a binary classifier, and XGBoost loads its export. Each library then runs in its own
process, and turns raw float32 values into probabilities: `predict_proba` and `predict_proba_row`
against `inplace_predict`. On the GPU, XGBoost is given a NumPy table through `cupy.asarray`, which is
its faster way. Times are medians after a warm-up. Small batches are {SMALL_CALLS} calls on different rows,
on the CPU. The single row has one thread, and is a dict for gpuboost and a 1-row array for XGBoost.
"""

Predict = Callable[[Any], Any]
Measurement = tuple[dict[str, float], np.ndarray]  # seconds by job, and the first rows' probabilities


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shape_options(parser)
    parser.add_argument("--repeats", type=options.count, default=3, help="timed calls on the whole table")
    options.add_machine_options(parser)
    parser.set_defaults(tables=[options.shape("mid")], rounds=ROUNDS)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("Prediction", [GPUBOOST, LIBRARIES["xgboost"]])
    print(METHOD)
    for shape in options.chosen_shapes(arguments):
        fastest = "cuda" if "cuda" in arguments.devices else "cpu"
        settings = Settings(fastest, arguments.threads, shape.rounds, shape.depth)
        with table_file(shape, "binary") as path, tempfile.TemporaryDirectory() as folder:
            report.print_progress(f"Fitting on {shape}")
            if isinstance(outcome := run_isolated(write_models, path, Path(folder), settings), Failure):
                raise SystemExit(f"Fitting on {shape} {outcome}")
            for device in arguments.devices:
                print(f"## {shape}, {device}\n\n{settings}.\n", flush=True)
                job = path, Path(folder), replace(settings, device=device), arguments.repeats
                ours, theirs = (
                    run_isolated(measure, loader, *job, timeout=arguments.timeout)
                    for loader in (load_gpuboost, load_xgboost)
                )
                print_results(ours, theirs)


def write_models(path: Path, folder: Path, settings: Settings) -> None:
    model = GPUBOOST.fit(Table.load(path), settings)
    model.save(folder / "model.gpb")
    model.to_xgboost(folder / "model.json")


def load_gpuboost(folder: Path, settings: Settings, rows: np.ndarray) -> tuple[Predict, Predict, list]:
    """Return what predicts a table, what predicts one row, and the rows in the form that it takes."""
    model = GPUBOOST.module.load(folder / "model.gpb", settings.device, settings.threads)
    singles = [dict(enumerate(row)) for row in rows.tolist()]
    return lambda table: model.predict_proba(table)[:, 1], model.predict_proba_row, singles


def load_xgboost(folder: Path, settings: Settings, rows: np.ndarray) -> tuple[Predict, Predict, list]:
    booster = LIBRARIES["xgboost"].module.Booster(model_file=folder / "model.json")
    serial = booster.copy()
    booster.set_param({"device": settings.device, "nthread": settings.threads})
    serial.set_param({"device": "cpu", "nthread": 1})

    def predict(table: Any) -> Any:
        if settings.on_gpu and isinstance(table, np.ndarray):
            return booster.inplace_predict(gpu.upload(table)).get()
        return booster.inplace_predict(table)

    return predict, serial.inplace_predict, list(rows[:, None])


def measure(loader: Callable, path: Path, folder: Path, settings: Settings, repeats: int) -> Measurement:
    features = Table.load(path).features
    predict, predict_row, rows = loader(folder, settings, features[:COMPARED_ROWS])
    jobs = {"The table, from NumPy": (predict, [features] * repeats)}
    if settings.on_gpu:
        jobs["The table, from CuPy"] = predict, [gpu.upload(features)] * repeats
    else:
        for size in SMALL_BATCHES:
            firsts = np.linspace(0, max(len(features) - size, 0), SMALL_CALLS).astype(int)
            jobs[f"A batch of {size:,}"] = predict, [features[first : first + size] for first in firsts]
        jobs["One row"] = predict_row, rows
    seconds = {name: median_seconds(*job, settings.on_gpu) for name, job in jobs.items()}
    return seconds, predict(features[:COMPARED_ROWS])


def median_seconds(predict: Predict, inputs: list, on_gpu: bool) -> float:
    timed(partial(predict, inputs[0]), on_gpu)
    return statistics.median(timed(partial(predict, each), on_gpu)[1] for each in inputs)


def print_results(ours: Measurement | Failure, theirs: Measurement | Failure) -> None:
    if isinstance(ours, Failure):
        print(f"gpuboost {ours}\n", flush=True)
        return
    header, rows = (
        ["Job", "gpuboost, ms", "XGBoost, ms", "Speed"],
        [[job, figure(1000 * own)] for job, own in ours[0].items()],
    )
    if isinstance(theirs, Failure):
        report.print_table(header, [[*row, str(theirs)] for row in rows])
        return
    for row, own, other in zip(rows, ours[0].values(), theirs[0].values(), strict=True):
        row += figure(1000 * other), f"{other / own:.2f}x"
    report.print_table(header, rows)
    print(f"The probabilities differ by at most {np.abs(ours[1] - theirs[1]).max():.1e}.\n", flush=True)
