"""Time AdaBoost stumps beside scikit-learn's."""

import argparse
from pathlib import Path

import sklearn
from sklearn import ensemble

import gpuboost
from benchmarks import options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST
from benchmarks.synthetic import SHAPES, table_file
from benchmarks.table import Table
from benchmarks.timing import timed

WARM_UP_ROWS = 20_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--table", type=options.shape, default=SHAPES["mid"], help="a name or ROWSxCOLUMNS")
    parser.add_argument("--rounds", type=options.count, default=300, help="for gpuboost")
    parser.add_argument(
        "--peer-rounds", type=options.count, default=3, help="for scikit-learn, which is slow"
    )
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("AdaBoost", [GPUBOOST])
    print(
        f"Whole fits of stumps on {arguments.table}, binning included, over their rounds. "
        f"scikit-learn {sklearn.__version__} can use one thread only.\n"
    )
    runs = {"scikit-learn": ensemble.AdaBoostClassifier(n_estimators=arguments.peer_rounds)}
    for device in arguments.devices:
        model = gpuboost.AdaBoostClassifier(
            n_estimators=arguments.rounds, device=device, n_jobs=arguments.threads
        )
        runs[f"gpuboost, {device}"] = model
    with table_file(arguments.table, "binary") as path:
        results = {
            name: run_isolated(measure, model, path, arguments.peer_rounds, timeout=arguments.timeout)
            for name, model in runs.items()
        }
    peer = results["scikit-learn"]
    rows = [
        [name, str(own)]
        if isinstance(own, Failure)
        else [
            name,
            *map(report.figure, (1000 * own[0], own[1])),
            "" if isinstance(peer, Failure) else f"{peer[0] / own[0]:,.0f}x",
        ]
        for name, own in results.items()
    ]
    report.print_table(
        ["Library", "ms per round", f"Weighted error of round {arguments.peer_rounds}", "Speed"], rows
    )


def measure(model, path: Path, compared_round: int) -> tuple[float, float]:
    table, on_gpu = Table.load(path), getattr(model, "device", "") == "cuda"
    model.fit(table.features[:WARM_UP_ROWS], table.labels[:WARM_UP_ROWS])
    _, seconds = timed(lambda: model.fit(table.features, table.labels), on_gpu)
    return seconds / len(model.estimator_errors_), model.estimator_errors_[compared_round - 1]
