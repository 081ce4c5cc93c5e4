"""Time SHAP values beside XGBoost, which explains the same model after export."""

import argparse
import itertools
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import batch_sizes, options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES, Library
from benchmarks.report import figure
from benchmarks.settings import Settings
from benchmarks.synthetic import SHAPES, table_file
from benchmarks.table import TASKS, Table
from benchmarks.timing import timed

XGBOOST = LIBRARIES["xgboost"]
ROUNDS = 500
ROWS = {"cuda": 100_000, "cpu": 10_000}  # to explain
COMPARED_ROWS = 100
SIZES = 1, 4, 10, 100

METHOD = f"""\
gpuboost trains the model and exports it. Each library then runs in its own process, from a NumPy array
on the host to one on the host. A call on the first {COMPARED_ROWS} rows warms it up, and the difference is
the largest between its values and XGBoost's on those. Times are medians. The speed is XGBoost's time
divided by the row's.
"""

Explainer = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class Job:
    table: Path  # the model's files are beside it
    settings: Settings
    rows: int
    interactions: bool
    repeats: int


@dataclass(frozen=True)
class Measurement:
    rows: int
    seconds: float
    first_values: np.ndarray


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shape_options(parser)
    parser.set_defaults(tables=[SHAPES["tall"].scaled(0.02)], rounds=ROUNDS)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["binary"], help="kinds of label")
    parser.add_argument("--rows", type=options.count, help=f"to explain, in place of {ROWS}")
    parser.add_argument("--interactions", action="store_true", help="time the interaction values")
    parser.add_argument("--repeats", type=options.count, default=3, help="timed calls per library")
    batch_sizes.add_options(parser, SIZES)
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("SHAP interactions" if arguments.interactions else "SHAP values", list(EXPLAINERS))
    print(METHOD)
    trainer = "cuda" if "cuda" in arguments.devices else "cpu"
    for shape, task in itertools.product(options.chosen_shapes(arguments), arguments.tasks):
        size = arguments.threads, shape.rounds, shape.depth
        with table_file(shape, task) as path:
            report.print_progress("Training")
            if isinstance(nodes := run_isolated(write_models, path, Settings(trainer, *size)), Failure):
                raise SystemExit(f"Training on {shape} {nodes}")
            for device in arguments.devices:
                settings, rows = Settings(device, *size), arguments.rows or ROWS[device]
                job = Job(path, settings, rows, arguments.interactions, arguments.repeats)
                print(
                    f"## {shape}, {task}, {device}\n\n{settings}. The trees have {nodes:,} nodes.\n",
                    flush=True,
                )
                print_results(
                    {
                        each: run_isolated(measure, each.name, job, timeout=arguments.timeout)
                        for each in EXPLAINERS
                    }
                )
    if not arguments.interactions:
        batch_sizes.run(arguments, *EXPLAINERS.values())


def write_models(path: Path, settings: Settings) -> int:
    """Return the number of nodes."""
    model = GPUBOOST.fit(Table.load(path), settings)
    batch_sizes.save(model, path)
    return len(model.trees_to_table())


def gpuboost_explainer(
    path: Path, threads: int, device: str = "cpu", interactions: bool = False
) -> Explainer:
    model = batch_sizes.load_gpuboost(path, threads, device)
    return model.shap_interaction_values if interactions else model.shap_values


def xgboost_explainer(path: Path, threads: int, device: str = "cpu", interactions: bool = False) -> Explainer:
    booster = batch_sizes.load_xgboost(path, threads, device)
    wanted = {"pred_interactions" if interactions else "pred_contribs": True}
    matrix_of = partial(XGBOOST.module.DMatrix, nthread=threads, enable_categorical=True)
    return lambda rows: booster.predict(matrix_of(batch_sizes.for_xgboost(rows)), **wanted)


EXPLAINERS = {GPUBOOST: gpuboost_explainer, XGBOOST: xgboost_explainer}


def measure(name: str, job: Job) -> Measurement:
    report.print_progress(f"Measuring {name}")
    explain = EXPLAINERS[LIBRARIES[name]](
        job.table, job.settings.threads, job.settings.device, job.interactions
    )
    rows = Table.load(job.table).features[: job.rows].copy()
    first_values = explain(rows[:COMPARED_ROWS])
    times = [timed(lambda: explain(rows), job.settings.on_gpu)[1] for _ in range(job.repeats)]
    return Measurement(len(rows), statistics.median(times), first_values)


def print_results(results: dict[Library, Measurement | Failure]) -> None:
    rows = [[library.name, *cells(result, results[XGBOOST])] for library, result in results.items()]
    report.print_table(["Library", "Rows", "Seconds", "Rows per second", "Speed", "Difference"], rows)


def cells(result: Measurement | Failure, peer: Measurement | Failure) -> list[str]:
    if isinstance(result, Failure):
        return [str(result)]
    own = [f"{result.rows:,}", figure(result.seconds), figure(result.rows / result.seconds)]
    if isinstance(peer, Failure):
        return own
    difference = np.abs(result.first_values - peer.first_values).max()
    return [*own, f"{peer.seconds / result.seconds:.2f}x", f"{difference:.1e}"]
