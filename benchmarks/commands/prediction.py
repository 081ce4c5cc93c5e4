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

from benchmarks import batch_sizes, gpu, options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES
from benchmarks.report import figure
from benchmarks.settings import Settings
from benchmarks.synthetic import table_file
from benchmarks.table import Table
from benchmarks.timing import timed

ROUNDS = 500
SIZES = 1, 10, 30, 100, 300, 1_000, 10_000, 100_000
COMPARED_ROWS = 10_000

METHOD = """\
gpuboost fits a binary classifier, and XGBoost loads its export. Each library then runs in its own
process, and turns raw float32 values into probabilities: `predict_proba` and `predict_proba_row`
against `inplace_predict`. On the GPU, XGBoost is given a NumPy table through `cupy.asarray`, which is
its faster way. Times are medians after a warm-up. The single row has one thread of the CPU, and
is a dict for gpuboost and a 1-row array for XGBoost.
"""

Predict = Callable[[Any], Any]
Measurement = tuple[dict[str, float], np.ndarray]  # seconds by job, and the first rows' probabilities


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shape_options(parser)
    parser.add_argument("--repeats", type=options.count, default=3, help="timed calls on the whole table")
    batch_sizes.add_options(parser, SIZES)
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
    batch_sizes.run(arguments, gpuboost_predictor, xgboost_predictor)


def gpuboost_predictor(path: Path, threads: int) -> Predict:
    return batch_sizes.load_gpuboost(path, threads).predict_proba


def xgboost_predictor(path: Path, threads: int) -> Predict:
    booster = batch_sizes.load_xgboost(path, threads)
    return lambda batch: booster.inplace_predict(batch_sizes.for_xgboost(batch))


def write_models(path: Path, folder: Path, settings: Settings) -> None:
    batch_sizes.save(GPUBOOST.fit(Table.load(path), settings), folder / "model")


def load_gpuboost(folder: Path, settings: Settings, rows: np.ndarray) -> tuple[Predict, Predict, list]:
    """Return what predicts a table, what predicts one row, and the rows in the form that it takes."""
    model = batch_sizes.load_gpuboost(folder / "model", settings.threads, settings.device)
    singles = [dict(enumerate(row)) for row in rows.tolist()]
    return lambda table: model.predict_proba(table)[:, 1], model.predict_proba_row, singles


def load_xgboost(folder: Path, settings: Settings, rows: np.ndarray) -> tuple[Predict, Predict, list]:
    booster = batch_sizes.load_xgboost(folder / "model", settings.threads, settings.device)
    serial = batch_sizes.load_xgboost(folder / "model", 1)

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
