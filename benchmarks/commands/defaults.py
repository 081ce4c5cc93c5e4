"""Score and time each library with no parameters, on real tables."""

import argparse
import statistics
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import ensemble
from threadpoolctl import threadpool_limits

from benchmarks import options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import LIBRARIES
from benchmarks.real import DescribedTable
from benchmarks.timing import timed

TABLES = "flights", "adult", "higgs", "california", "bike", "letter", "covertype", "digits"
PREFIXES = {"gpuboost": "GPUBoost", "xgboost": "XGB", "lightgbm": "LGBM", "catboost": "CatBoost"}
PEERS = "xgboost", "lightgbm", "catboost", "scikit-learn"
SCIKIT_LEARN_LEVELS = 255


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DATA_FOLDER", help="holds TABLE.parquet and datasets.json"
    )
    parser.add_argument("--tables", nargs="+", default=TABLES, metavar="TABLE", help="to score")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="one 80/20 split for each")
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="to compare with")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    names = ["gpuboost", *arguments.peers]
    report.print_heading("Defaults", [LIBRARIES[name] for name in names if name in LIBRARIES])
    print(
        f"Test log loss or RMSE, and seconds to fit on {arguments.threads} threads: means over the splits.\n"
        f"gpuboost runs on {arguments.devices[0]}, its peers on the CPU. The ratio is to the best peer.\n"
    )
    rows, ratios, seconds = [], [], dict.fromkeys(names, 0.0)
    for table in arguments.tables:
        results = {}
        for name in names:
            report.print_progress(f"Fitting {name} on {table}")
            results[name] = run_isolated(mean_result, name, table, arguments, timeout=arguments.timeout)
        rows.append(
            [
                table,
                *(
                    str(r) if isinstance(r, Failure) else f"{report.figure(r[0], 4)} ({r[1]:.1f} s)"
                    for r in results.values()
                ),
            ]
        )
        if not any(isinstance(result, Failure) for result in results.values()):
            seconds = {name: seconds[name] + results[name][1] for name in names}
            if arguments.peers:
                ratios.append(results["gpuboost"][0] / min(results[name][0] for name in arguments.peers))
                rows[-1].append(f"{ratios[-1]:.3f}")
    mean = [f"{statistics.geometric_mean(ratios):.3f}"] if ratios else []
    rows.append(["total time; geometric mean", *(f"{total:.1f} s" for total in seconds.values()), *mean])
    report.print_table(["Table", *names, "Ratio"], rows)


def mean_result(name: str, table: str, arguments: argparse.Namespace) -> tuple[float, float]:
    source, results = DescribedTable(arguments.folder, table), []
    for seed in arguments.seeds:
        training, test = source.split(seed)
        x = prepared(name, source.frame, source.categorical, training)
        model = estimator(name, source.is_regression, source.categorical, arguments)
        fit = partial(model.fit, x.iloc[training], source.labels[training])
        if name == "gpuboost" and not results:
            fit()  # compiles; the peers have nothing to compile
        with threadpool_limits(arguments.threads):
            _, seconds = timed(fit, on_gpu=False)
        results.append((source.loss(model, x, test), seconds))
    return tuple(np.mean(results, axis=0))


def prepared(name: str, frame: pd.DataFrame, categorical: list[str], training: np.ndarray) -> pd.DataFrame:
    """Categories as each library takes them. Levels come from the training rows."""
    if name == "catboost":
        return frame.assign(
            **{column: frame[column].astype(object).fillna("null").astype(str) for column in categorical}
        )
    frame = frame.copy()
    for column in categorical:
        levels = frame[column].iloc[training].astype(object).value_counts().index
        levels = sorted(levels[:SCIKIT_LEARN_LEVELS] if name == "scikit-learn" else levels)
        frame[column] = pd.Categorical(frame[column].astype(object).where(frame[column].isin(levels)), levels)
    return frame


def estimator(name: str, regression: bool, categorical: list[str], arguments: argparse.Namespace):
    kind, threads = "Regressor" if regression else "Classifier", arguments.threads
    if name == "scikit-learn":
        return getattr(ensemble, f"HistGradientBoosting{kind}")(random_state=0)
    settings = {
        "gpuboost": {"n_jobs": threads, "device": arguments.devices[0], "verbose": False},
        "xgboost": {"n_jobs": threads, "enable_categorical": True},
        "lightgbm": {"n_jobs": threads, "verbose": -1},
        "catboost": {
            "thread_count": threads,
            "cat_features": categorical,
            "verbose": 0,
            "allow_writing_files": False,
        },
    }
    return getattr(LIBRARIES[name].module, PREFIXES[name] + kind)(**settings[name])
