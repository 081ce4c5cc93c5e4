"""Compare held-out loss under each `category_encoding`, on real tables."""

import argparse
import statistics
from pathlib import Path

from benchmarks import options, report
from benchmarks.libraries import GPUBOOST
from benchmarks.real import DescribedTable

ROUNDS = {"flights": 400, "adult": 120, "bike": 400, "california": 400}
ENCODINGS = "sets", "auto", "target"
PARAMETERS = {
    "max_leaves": 31,
    "learning_rate": 0.1,
    "reg_lambda": 5,
    "subsample": 0.8,
    "colsample_bynode": 0.5,
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DATA_FOLDER", help="holds TABLE.parquet and datasets.json"
    )
    parser.add_argument("--splits", type=options.count, default=3, help="random 80/20 splits to average over")


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("Categories", [GPUBOOST])
    print(f"Mean test log loss or RMSE, with {PARAMETERS}.\n")
    rows = []
    for name, rounds in ROUNDS.items():
        table = DescribedTable(arguments.folder, name)
        losses = (
            statistics.mean(held_out_loss(table, rounds, encoding, seed) for seed in range(arguments.splits))
            for encoding in ENCODINGS
        )
        rows.append([name, str(rounds), *(report.figure(loss, 4) for loss in losses)])
    report.print_table(["Table", "Rounds", *ENCODINGS], rows)


def held_out_loss(table: DescribedTable, rounds: int, encoding: str, seed: int) -> float:
    estimator = (
        GPUBOOST.module.GPUBoostRegressor if table.is_regression else GPUBOOST.module.GPUBoostClassifier
    )
    model = estimator(
        n_estimators=rounds, category_encoding=encoding, categorical_features=table.categorical, **PARAMETERS
    )
    training, test = table.split(seed)
    return table.loss(model.fit(table.frame.iloc[training], table.labels[training]), table.frame, test)
