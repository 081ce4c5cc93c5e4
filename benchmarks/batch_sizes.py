"""The speed of a fitted model on the CPU by the size of the batch, for many kinds of model and of table."""

import argparse
import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from benchmarks import options, report
from benchmarks.interfaces import converted, pandas_frame, polars_frame
from benchmarks.isolation import Failure, attempt, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES
from benchmarks.settings import Settings
from benchmarks.synthetic import Shape, make_table
from benchmarks.table import Table
from benchmarks.timing import timed

MOST_CELLS = 20_000_000  # of a batch
MOST_BATCHES = 16  # different ones, of each size
SECONDS = 0.1  # spent on each size, unless the fewest calls take longer
FEWEST_CALLS = 3
TEXT_COLUMNS = slice(1, 6)  # these have enough distinct values to fill every level
LEVELS = np.array([*"abcdefghijkl"])

METHOD = f"""\
Each cell has gpuboost's median time in ms, and then XGBoost's time divided by it. Calls take up to
{MOST_BATCHES} different batches in turn. Batches of more than {MOST_CELLS:,} cells are left out. XGBoost
takes no strings, so its time includes turning them into pandas' categories.
"""

Call = Callable[[Any], Any]
Loader = Callable[[Path, int], Call]  # from the models' common path, without a suffix, and the threads
Seconds = dict[int, float]  # by the batch's rows


def with_strings(features: np.ndarray) -> pd.DataFrame:
    frame = pandas_frame(features)
    for name in frame.columns[TEXT_COLUMNS]:
        frame[name] = LEVELS[(3 * frame[name].to_numpy() + 6).astype(int).clip(0, len(LEVELS) - 1)]
    return frame


def for_xgboost(batch: Any) -> Any:
    if isinstance(batch, pd.DataFrame) and isinstance(batch.iat[0, TEXT_COLUMNS.start], str):
        return batch.astype(dict.fromkeys(batch.columns[TEXT_COLUMNS], pd.CategoricalDtype(LEVELS)))
    return batch


def sparse_matrix(features: np.ndarray) -> sparse.csr_matrix:
    return sparse.csr_matrix(np.where(features > 2.3, features, 0))  # one value in a hundred


@dataclass(frozen=True)
class Case:
    rounds: int = 100
    depth: int = 6
    columns: int = 30
    classes: int = 2
    rows: int = 10_000  # to train on
    convert: Callable[[np.ndarray], Any] = np.asarray

    def table(self, held_out_rows: int) -> Table:
        shape = Shape("", self.rows, self.columns, held_out_rows=held_out_rows, classes=self.classes)
        return make_table(shape, "binary" if self.classes == 2 else "multiclass")


CASES = {
    "500_trees": Case(rounds=500, depth=8),
    "20_trees": Case(rounds=20),
    "depth_3": Case(depth=3),
    "depth_14": Case(rounds=20, depth=14, rows=50_000),
    "100_classes": Case(rounds=5, classes=100),
    "5_columns": Case(columns=5),
    "500_columns": Case(columns=500, rows=2_000),
    "10k_columns": Case(rounds=10, columns=10_000, rows=1_000),
    "float64": Case(convert=partial(np.asarray, dtype=np.float64)),
    "fortran": Case(convert=np.asfortranarray),
    "pandas": Case(convert=pandas_frame),
    "strings": Case(convert=with_strings),
    "polars": Case(convert=polars_frame),
    "sparse": Case(columns=2_000, convert=sparse_matrix),
}


def add_options(parser: argparse.ArgumentParser, sizes: Sequence[int]) -> None:
    parser.add_argument(
        "--cases", nargs="*", choices=CASES, default=[*CASES], metavar="CASE", help=f"of {', '.join(CASES)}"
    )
    parser.add_argument("--sizes", nargs="+", type=options.count, default=sizes, help="of the cases' batches")


def run(arguments: argparse.Namespace, ours: Loader, theirs: Loader) -> None:
    if not arguments.cases or "cpu" not in arguments.devices:
        return
    print(f"## By the size of the batch, cpu\n\nThreads: {arguments.threads}. {METHOD}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder), arguments.cases, arguments.threads
        report.print_progress("Fitting the cases")
        if failure := run_isolated(write_models, *job):
            raise SystemExit(f"Fitting the cases {failure}")
        results = [
            run_isolated(measure_cases, load, *job, arguments.sizes, timeout=arguments.timeout)
            for load in (ours, theirs)
        ]
    columns = [[each] * len(arguments.cases) if isinstance(each, Failure) else each for each in results]
    rows = [[name, *cells(*pair)] for name, *pair in zip(arguments.cases, *columns, strict=True)]
    report.print_table(["Rows", *(f"{size:,}" for size in sorted(arguments.sizes))], rows)


def write_models(folder: Path, names: list[str], threads: int) -> None:
    for name in names:
        case = CASES[name]
        settings = Settings("cpu", threads, case.rounds, case.depth)
        save(GPUBOOST.fit(converted(case.table(1), case.convert), settings), folder / name)


def save(model: Any, path: Path) -> None:
    model.save(path.with_suffix(".gpb"))
    model.to_xgboost(path.with_suffix(".json"))


def load_gpuboost(path: Path, threads: int, device: str = "cpu") -> Any:
    return GPUBOOST.module.load(path.with_suffix(".gpb"), device, threads)


def load_xgboost(path: Path, threads: int, device: str = "cpu") -> Any:
    LIBRARIES["xgboost"].require(device)
    booster = LIBRARIES["xgboost"].module.Booster(model_file=path.with_suffix(".json"))
    booster.set_param({"device": device, "nthread": threads})
    return booster


def measure_cases(
    load: Loader, folder: Path, names: list[str], threads: int, sizes: list[int]
) -> list[Seconds | Failure]:
    return [attempt(measure, load, folder / name, threads, sizes) for name in names]


def measure(load: Loader, path: Path, threads: int, sizes: list[int]) -> Seconds:
    report.print_progress(f"Measuring {path.name}")
    case, call = CASES[path.name], load(path, threads)
    sizes = sorted(size for size in sizes if size * case.columns <= MOST_CELLS)
    features, seconds = replace(case, rows=1).table(max(sizes)).held_out_features, {}
    for size in sizes:
        firsts = range(0, len(features) - size + 1, size)[:MOST_BATCHES]
        seconds[size] = median_seconds(call, [case.convert(features[first:][:size]) for first in firsts])
    return seconds


def median_seconds(call: Call, batches: list[Any]) -> float:
    call(batches[0])
    times, end = [], time.perf_counter() + SECONDS
    for batch in itertools.cycle(batches):
        if len(times) >= FEWEST_CALLS and time.perf_counter() > end:
            break
        times.append(timed(partial(call, batch), on_gpu=False)[1])
    return statistics.median(times)


def cells(ours: Seconds | Failure, theirs: Seconds | Failure) -> list[str]:
    if isinstance(ours, Failure):
        return [f"gpuboost {ours}"]
    if isinstance(theirs, Failure):
        return [f"XGBoost {theirs}"]
    return [f"{report.figure(1000 * own, 2)}, {theirs[size] / own:.2f}x" for size, own in ours.items()]
