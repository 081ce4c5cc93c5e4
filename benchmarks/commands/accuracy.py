"""Compare held-out loss with XGBoost's at equal settings, on real numeric tables."""

import argparse
import statistics
from pathlib import Path

from benchmarks import options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES, Library
from benchmarks.real import HELD_OUT_SHARE, numeric_splits
from benchmarks.settings import Settings
from benchmarks.table import loss_name

TABLE_TASKS = {
    "higgs": "binary",
    "letter": "multiclass",
    "covertype": "multiclass",
    "digits": "multiclass",
    "california": "regression",
    "bike": "regression",
}
COMPARED = (GPUBOOST, LIBRARIES["xgboost"])


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER", help="holds TABLE.parquet for each table")
    parser.add_argument(
        "--tables",
        nargs="+",
        choices=TABLE_TASKS,
        default=list(TABLE_TASKS),
        metavar="TABLE",
        help="to score",
    )
    parser.add_argument("--splits", type=options.count, default=5, help="random splits to average over")
    parser.add_argument("--rounds", type=options.count, default=100, help="boosting rounds")
    parser.add_argument("--depth", type=options.count, default=6, help="tree depth")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    paths = [arguments.folder / f"{name}.parquet" for name in arguments.tables]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise SystemExit(f"{arguments.folder} has no {', '.join(missing)}")
    report.print_heading("Accuracy", COMPARED)
    print(
        f"Mean loss over {arguments.splits} splits that each hold out {HELD_OUT_SHARE:.0%} of the rows. "
        "String columns are dropped.\nThe ratio is gpuboost's loss over XGBoost's: below 1 is better.\n"
    )
    for device in arguments.devices:
        settings = Settings(device, arguments.threads, arguments.rounds, arguments.depth)
        print(f"## {device}\n\n{settings}.\n", flush=True)
        rows = [compare(path, settings, arguments) for path in paths]
        report.print_table(["Table", "Loss", *(library.name for library in COMPARED), "Ratio"], rows)


def compare(path: Path, settings: Settings, arguments: argparse.Namespace) -> list[str]:
    report.print_progress(f"Scoring {path.stem}")
    task = TABLE_TASKS[path.stem]
    ours, theirs = losses = [
        run_isolated(mean_loss, library, path, task, settings, arguments.splits, timeout=arguments.timeout)
        for library in COMPARED
    ]
    cells = [str(loss) if isinstance(loss, Failure) else report.figure(loss, digits=4) for loss in losses]
    if not any(isinstance(loss, Failure) for loss in losses):
        cells.append(f"{ours / theirs:.4f}")
    return [path.stem, loss_name(task), *cells]


def mean_loss(library: Library, path: Path, task: str, settings: Settings, splits: int) -> float:
    return statistics.mean(
        library.held_out_loss(library.fit(table, settings), table)
        for table in numeric_splits(path, task, splits)
    )
