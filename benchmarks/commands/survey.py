"""Time a whole fit beside the fastest peer, through each interface and on shapes that nobody tuned for."""

import argparse
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import interfaces, options, report
from benchmarks.isolation import Failure, attempt, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES, Library
from benchmarks.memory import release_unused_memory
from benchmarks.report import figure
from benchmarks.settings import Settings
from benchmarks.synthetic import Shape, table_file
from benchmarks.table import Table
from benchmarks.timing import timed

WARM_UP_ROUNDS = 2
LEVELS = (10, 30, 100, 300, 1_000)  # of the categorical columns, in turn

METHOD = f"""\
Seconds for a whole fit, reading and binning included: the least of as many fits as begin within
`--seconds`, after a warm-up of {WARM_UP_ROUNDS} rounds. Each library has its own process. There
are two classes unless the case says otherwise. Peers read files with Polars. A command is timed from the
start of a new process until it has saved the model, and a peer's command is `benchmarks/script.py`. The
speed is the fastest peer's time over gpuboost's.
"""


def skewed(features: np.ndarray) -> np.ndarray:
    return np.exp(3 * features)


def mostly_constant(features: np.ndarray) -> np.ndarray:
    """About 95% zeros."""
    return features * (np.abs(features) > 2)


def half_missing(features: np.ndarray) -> np.ndarray:
    return np.where(np.random.default_rng(0).random(features.shape, np.float32) < 0.5, np.nan, features)


def categories(features: np.ndarray) -> pd.DataFrame:
    """Each level is a range of the column's values, and the levels are numbered in no order."""
    frame, random = interfaces.pandas_frame(features), np.random.default_rng(0)
    for column, name in enumerate(frame):
        levels = LEVELS[column % len(LEVELS)]
        ranges = np.digitize(frame[name], np.linspace(-3, 3, levels - 1))
        frame[name] = pd.Categorical.from_codes(random.permutation(levels)[ranges], range(levels))
    return frame


@dataclass(frozen=True)
class Case:
    shape: Shape
    interface: interfaces.Interface = interfaces.as_it_is
    change: Callable[[np.ndarray], Any] = np.asarray  # made to the features once the labels are drawn
    settings: dict[str, Any] = field(default_factory=dict)
    task: str = "binary"
    devices: tuple[str, ...] = options.DEVICES


def _shape(rows: int = 100_000, columns: int = 30, depth: int = 6, rounds: int = 50, **more: int) -> Shape:
    return Shape("survey", rows, columns, depth, rounds, held_out_rows=max(rows // 4, 1_000), **more)


USUAL, LONG = _shape(), _shape(rows=1_000_000, rounds=20)
CATEGORICAL = {
    "categories": Case(_shape(columns=10, rounds=30), change=categories),
    "5k_rows_categories": Case(_shape(rows=5_000, columns=10), change=categories),
    "1k_rows_categories": Case(_shape(rows=1_000, columns=10), change=categories),
    "5_classes_categories": Case(
        _shape(rows=50_000, columns=10, rounds=20, classes=5), change=categories, task="multiclass"
    ),
}
CASES = {
    "1k_rows": Case(_shape(rows=1_000)),
    "10k_rows": Case(_shape(rows=10_000)),
    "numpy": Case(USUAL),
    "1m_rows": Case(LONG),
    "10m_rows": Case(_shape(rows=10_000_000, rounds=10)),
    "cupy": Case(USUAL, interfaces.from_cupy, devices=("cuda",)),
    "pandas": Case(USUAL, interfaces.from_pandas),
    "polars": Case(USUAL, interfaces.from_polars),
    "parquet": Case(USUAL, interfaces.from_parquet),
    "command_parquet": Case(USUAL, interfaces.command_on_parquet),
    "command_csv": Case(USUAL, interfaces.command_on_csv),
    "1m_rows_command_parquet": Case(LONG, interfaces.command_on_parquet),
    "1m_rows_command_csv": Case(LONG, interfaces.command_on_csv),
    "5_columns": Case(_shape(rows=200_000, columns=5)),
    "10k_columns": Case(_shape(rows=2_000, columns=10_000, rounds=3)),
    "skewed": Case(USUAL, change=skewed),
    "mostly_constant": Case(USUAL, change=mostly_constant),
    "half_missing": Case(USUAL, change=half_missing),
    "100_classes": Case(_shape(rows=20_000, rounds=3, classes=100), task="multiclass"),
    "1k_rows_100_classes": Case(_shape(rows=1_000, rounds=10, classes=100), task="multiclass"),
    "depth_3": Case(_shape(depth=3, rounds=100)),
    "depth_14": Case(_shape(depth=14, rounds=10)),
    **CATEGORICAL,
    **{f"{name}_as_sets": replace(case, settings={"only_sets": True}) for name, case in CATEGORICAL.items()},
    "sampling": Case(USUAL, settings={"sampled_share": 0.5}),
    "eval_set_auc": Case(USUAL, settings={"watches_auc": True}),
}


class Measurement(NamedTuple):
    seconds: float
    loss: float | None


Results = dict[str, Measurement | Failure]  # by case
Files = dict[tuple[Shape, str], Path]  # by shape and task


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES], metavar="CASE", help="to time")
    parser.add_argument("--row-scale", type=options.positive, default=1.0, help="multiplies each case's rows")
    parser.add_argument("--rounds", type=options.count, help="replaces each case's own rounds")
    parser.add_argument("--seconds", type=options.positive, default=0.5, help="for which a fit is repeated")
    options.add_library_options(parser)
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    peers = [library for library in options.chosen_libraries(arguments) if library is not GPUBOOST]
    report.print_heading("Survey of training speed", [GPUBOOST, *peers])
    print(METHOD)
    cases, rows = {name: _resized(CASES[name], arguments) for name in arguments.cases}, []
    with ExitStack() as stack:
        tables = dict.fromkeys((case.shape, case.task) for case in cases.values())
        files = {table: stack.enter_context(table_file(*table)) for table in tables}
        for device in arguments.devices:
            here = {name: case for name, case in cases.items() if device in case.devices}
            results = {}
            for library in (GPUBOOST, *peers):
                if device in library.devices:
                    common = library.name, here, files, device, arguments
                    found = run_isolated(measure_all, *common, timeout=arguments.timeout)
                    results[library.name] = (
                        dict.fromkeys(here, found) if isinstance(found, Failure) else found
                    )
            rows += [[name, device, *cells(name, case.shape, results)] for name, case in here.items()]
    header = ["Case", "Device", "Rows x columns", "Rounds x depth", "gpuboost, s", "Fastest peer", "Peer, s"]
    report.print_table([*header, "Speed", "Log loss", "Peer's log loss", "Peers that failed"], rows)


def _resized(case: Case, arguments: argparse.Namespace) -> Case:
    shape = case.shape.scaled(arguments.row_scale)
    return replace(case, shape=replace(shape, rounds=arguments.rounds or shape.rounds))


def measure_all(
    library: str, cases: dict[str, Case], files: Files, device: str, arguments: argparse.Namespace
) -> Results:
    """One process takes all of a library's cases, because most are quicker than its import."""
    results = {}
    for name, case in cases.items():
        report.print_progress(f"Measuring {library} on {name}")
        settings = Settings(device, arguments.threads, case.shape.rounds, case.shape.depth, **case.settings)
        path = files[case.shape, case.task]
        results[name] = attempt(measure, LIBRARIES[library], case, path, settings, arguments.seconds)
    return results


def measure(library: Library, case: Case, path: Path, settings: Settings, allowed: float) -> Measurement:
    table = interfaces.converted(Table.load(path), case.change)
    if case.change is categories:
        table = replace(table, categorical=tuple(table.features))
    with tempfile.TemporaryDirectory() as folder:
        fit, table = case.interface(library, table, Path(folder))
        fit(replace(settings, rounds=WARM_UP_ROUNDS))
        times: list[float] = []
        while sum(times) < allowed:
            model = None  # a model can keep its training data on the device
            release_unused_memory(settings.on_gpu)
            model, seconds = timed(lambda: fit(settings), settings.on_gpu)
            times.append(seconds)
    return Measurement(min(times), None if model is None else library.held_out_loss(model, table))


def cells(name: str, shape: Shape, results: dict[str, Results]) -> list[str]:
    peers = {library: found[name] for library, found in results.items()}
    ours = peers.pop(GPUBOOST.name)
    sizes = [f"{shape.rows:,} x {shape.columns:,}", f"{shape.rounds} x {shape.depth}"]
    if isinstance(ours, Failure):
        return [*sizes, str(ours)]
    measured = {library: each for library, each in peers.items() if isinstance(each, Measurement)}
    failed = [library for library, each in peers.items() if getattr(each, "verdict", None) == "failed"]
    comparison, losses = ["", "", ""], [ours.loss, None]
    if measured:
        fastest, peer = min(measured.items(), key=lambda item: item[1].seconds)
        comparison, losses[1] = (
            [fastest, figure(peer.seconds), f"{peer.seconds / ours.seconds:.2f}x"],
            peer.loss,
        )
    shown = ("" if loss is None else figure(loss) for loss in losses)
    return [*sizes, figure(ours.seconds), *comparison, *shown, ", ".join(failed)]
