"""Compare held-out scores with the peers at equal settings: ranking, insurance, survival, multi-label."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow.parquet as pq
from scipy.special import expit
from sklearn import metrics
from sklearn.model_selection import GroupShuffleSplit

from benchmarks import options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import LIBRARIES
from benchmarks.objectives import JOBS, Sample, prepare
from benchmarks.real import HELD_OUT_SHARE
from benchmarks.settings import Settings

COMPARED = "gpuboost", "xgboost", "lightgbm"


def ndcg(sample: Sample, scores: np.ndarray) -> float:
    queries = [own for own in sample.qid == np.unique(sample.qid)[:, None] if own.sum() > 1]
    return np.mean(
        [metrics.ndcg_score([2 ** sample.labels[own] - 1], [scores[own]], k=10) for own in queries]
    )


def deviance(power: float) -> Callable[[Sample, np.ndarray], float]:
    def score(sample: Sample, scores: np.ndarray) -> float:
        means = np.exp(scores if sample.offsets is None else scores + sample.offsets)
        return metrics.mean_tweedie_deviance(sample.labels, means, power=power)

    return score


def concordance(sample: Sample, risks: np.ndarray) -> float:
    times, event = sample.labels, sample.event
    comparable = event[:, None] & ((times[:, None] < times) | ((times[:, None] == times) & ~event))
    return np.mean((1 + np.sign(risks[:, None] - risks)[comparable]) / 2)


def log_loss(sample: Sample, scores: np.ndarray) -> float:
    return metrics.log_loss(sample.labels.ravel(), expit(scores).ravel())


class Case(NamedTuple):
    table: str
    job: str
    measure: str
    score: Callable[[Sample, np.ndarray], float]
    higher_is_better: bool = False
    split_factor: int = 1  # small tables need more splits


CASES = [
    Case("rank", "lambdarank", "NDCG@10", ndcg, True, 4),
    Case("rank", "pairwise", "NDCG@10", ndcg, True, 4),
    Case("motor_counts", "poisson", "deviance", deviance(1)),
    Case("motor_amounts", "tweedie", "deviance", deviance(1.5)),
    Case("motor_amounts", "gamma", "deviance of the claims", deviance(2)),
    Case("veteran", "cox", "concordance", concordance, True, 20),
    Case("veteran", "aft", "concordance", lambda sample, scores: concordance(sample, -scores), True, 20),
    Case("yeast", "multi_label", "log loss", log_loss),
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    tables = list(dict.fromkeys(case.table for case in CASES))
    parser.add_argument("folder", type=Path, metavar="DATA_FOLDER", help="holds TABLE.parquet for each table")
    parser.add_argument(
        "--tables", nargs="+", choices=tables, default=tables, metavar="TABLE", help="to score"
    )
    parser.add_argument("--splits", type=options.count, default=5, help="random splits of a large table")
    parser.add_argument("--rounds", type=options.count, default=100, help="boosting rounds")
    parser.add_argument("--depth", type=options.count, default=4, help="tree depth")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    if missing := [name for name in arguments.tables if not (arguments.folder / f"{name}.parquet").is_file()]:
        raise SystemExit(f"{arguments.folder} has no table {', '.join(missing)}")
    report.print_heading("Accuracy of the losses", [LIBRARIES[name] for name in COMPARED])
    print(
        f"Means over splits that each hold out {HELD_OUT_SHARE:.0%} of the rows or queries. Strings become "
        "ordinal codes.\nExposure is an offset, which includes the mean rate since the peers then fit no "
        "intercept.\nThe lead is over the better peer: above 0 is better than both.\n"
    )
    for device in arguments.devices:
        settings = Settings(device, arguments.threads, arguments.rounds, arguments.depth)
        print(f"## {device}\n\n{settings}.\n", flush=True)
        rows = [
            compare(number, settings, arguments)
            for number, case in enumerate(CASES)
            if case.table in arguments.tables
        ]
        report.print_table(["Table", "Loss", "Score", "Splits", *COMPARED, "Lead"], rows)


def compare(number: int, settings: Settings, arguments: argparse.Namespace) -> list[str]:
    case = CASES[number]
    report.print_progress(f"Scoring {case.job} on {case.table}")
    splits = arguments.splits * case.split_factor
    results = {
        library: run_isolated(
            mean_score, library, number, arguments.folder, settings, splits, timeout=arguments.timeout
        )
        for library in JOBS[case.job].libraries
    }
    ours, *peers = results.values()
    peers, lead = [peer for peer in peers if not isinstance(peer, Failure)], ""
    if peers and not isinstance(ours, Failure):
        lead = f"{ours / max(peers) - 1 if case.higher_is_better else 1 - ours / min(peers):+.2%}"
    shown = (results.get(library, "") for library in COMPARED)
    cells = [
        str(each) if isinstance(each, Failure | str) else report.figure(each, digits=4) for each in shown
    ]
    return [case.table, case.job, case.measure, str(splits), *cells, lead]


def mean_score(library: str, number: int, folder: Path, settings: Settings, splits: int) -> float:
    case, scores = CASES[number], []
    sample = read(folder / f"{case.table}.parquet")
    if case.job == "gamma":
        sample = replace(sample.take(sample.labels > 0), offsets=None)
    units = np.arange(len(sample.labels)) if sample.qid is None else sample.qid
    for rows in GroupShuffleSplit(splits, test_size=HELD_OUT_SHARE, random_state=0).split(
        units, groups=units
    ):
        training, held_out = map(sample.take, rows)
        if sample.offsets is not None:
            rate = np.log(training.labels.sum() / np.exp(training.offsets).sum())
            training, held_out = (replace(each, offsets=each.offsets + rate) for each in (training, held_out))
        scorer = prepare(library, JOBS[case.job], training, settings)()
        scores.append(case.score(held_out, np.asarray(scorer(held_out.features), np.float64)))
    return float(np.mean(scores))


def read(path: Path) -> Sample:
    contents = pq.read_table(path)
    columns = {name: contents[name].to_numpy() for name in contents.column_names}
    labels, qid, event, exposure = (
        columns.pop(name, None) for name in ("target", "qid", "event", "exposure")
    )
    features = [
        np.unique(each, return_inverse=True)[1] if each.dtype == object else each for each in columns.values()
    ]
    sample = Sample(
        np.column_stack(features).astype(np.float32),
        np.array(labels.tolist(), np.float32),
        qid,
        None if event is None else event.astype(bool),
        None if exposure is None else np.log(exposure),
    )
    return sample if qid is None else sample.take(np.argsort(qid, kind="stable"))
