"""Time training with each loss and metric, and with a custom log loss, beside the peers that have it."""

import argparse
import math
from dataclasses import replace

import numpy as np

from benchmarks import options, report
from benchmarks.isolation import run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES
from benchmarks.objectives import JOBS, PREPARERS, Job, Sample, prepare
from benchmarks.settings import Settings
from benchmarks.synthetic import Shape, make_table
from benchmarks.timing import timed

QUERY_ROWS = 100
OUTPUTS = 3
ONE_QUERY = "/one_query"

METHOD = f"""\
Milliseconds per round on rows that are already binned: the least of the repeats, after a warm-up, with
each library in its own process. Set-up inside the fit counts. A metric's row is a fit that also scores
a second copy of the rows in every round. Queries have {QUERY_ROWS} rows, except under {ONE_QUERY}, and
multi-output jobs {OUTPUTS} outputs unless named. The speed is the fastest peer's time over gpuboost's.
No peer measures concordance, so its peer measures the Cox likelihood.
"""


def _measuring(job: str, ours: str, xgboost: str, lightgbm: str | None = None) -> Job:
    base = JOBS[job]
    peers = {"xgboost": base.peers["xgboost"] | {"eval_metric": xgboost}}
    if lightgbm:
        peers["lightgbm"] = base.peers["lightgbm"] | {"metric": lightgbm, "eval_at": [10]}
    return Job(base.estimator, base.ours | {"eval_metric": ours}, peers, measured=True)


METRICS = [
    ("log_loss", "log_loss", "logloss", "binary_logloss"),
    ("log_loss", "error", "error", "binary_error"),
    ("log_loss", "auc", "auc", "auc"),
    ("log_loss", "average_precision", "aucpr", "average_precision"),
    ("squared_error", "rmse", "rmse", "rmse"),
    ("squared_error", "mae", "mae", "l1"),
    ("quantile", "pinball", "quantile", "quantile"),
    ("poisson", "poisson_deviance", "poisson-nloglik", "poisson"),
    ("gamma", "gamma_deviance", "gamma-deviance", "gamma_deviance"),
    ("tweedie", "tweedie_deviance", "tweedie-nloglik@1.5", "tweedie"),
    ("lambdarank", "ndcg@10", "ndcg@10", "ndcg"),
    ("pairwise", "map@10", "map@10"),
    ("cox", "cox_nll", "cox-nloglik"),
    ("cox", "concordance", "cox-nloglik"),
    ("aft", "aft_nll", "aft-nloglik"),
]
VECTOR = {"multi_strategy": "multi_output_tree"}
MONOTONE, GROUPS, LEVELS = (1, -1, 1), [[*range(5)], [*range(5, 10)]], [0.1, 0.5, 0.9]
WIDTHS = {"multi_target/vector_10": 10, "multi_target/vector_100": 100}


def _with(job: str, ours: dict, **peers: dict) -> Job:
    base = JOBS[job]
    return Job(
        base.estimator, base.ours | ours, {name: base.peers[name] | own for name, own in peers.items()}
    )


FEATURES = {
    **{name: _with("multi_target", VECTOR, xgboost=VECTOR) for name in WIDTHS},
    "quantile/three": _with("quantile", {"quantile": LEVELS}, xgboost={"quantile_alpha": LEVELS}),
    "squared_error/monotone": _with(
        "squared_error",
        {"monotone_constraints": dict(enumerate(MONOTONE))},
        xgboost={"monotone_constraints": MONOTONE},
    ),
    "squared_error/interaction": _with(
        "squared_error", {"interaction_constraints": GROUPS}, xgboost={"interaction_constraints": str(GROUPS)}
    ),
    "squared_error/min_child_samples": _with(
        "squared_error", {"min_child_samples": 20}, lightgbm={"min_data_in_leaf": 20}
    ),
}
CASES = {
    **JOBS,
    **FEATURES,
    # LightGBM refuses a query of more than 10,000 rows.
    **{
        name + ONE_QUERY: replace(JOBS[name], peers={"xgboost": JOBS[name].peers["xgboost"]})
        for name in ("lambdarank", "pairwise")
    },
    **{f"{job}/{metric}": _measuring(job, metric, *peers) for job, metric, *peers in METRICS},
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    cases = [*CASES, "custom"]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases, metavar="CASE", help="to time")
    parser.add_argument(
        "--table", type=options.shape, default="200000x20", help="a table's name, or ROWSxCOLUMNS"
    )
    parser.add_argument("--rounds", type=options.count, default=30, help="boosting rounds")
    parser.add_argument("--depth", type=options.count, default=6, help="tree depth")
    parser.add_argument("--repeats", type=options.count, default=3, help="timed fits per library")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("Speed of the losses and metrics", [LIBRARIES[name] for name in PREPARERS])
    print(METHOD)
    for device in arguments.devices:
        settings = Settings(device, arguments.threads, arguments.rounds, arguments.depth)
        print(f"## {arguments.table}, {device}\n\n{settings}.\n", flush=True)
        rows = [compare(name, settings, arguments) for name in arguments.cases if name in CASES]
        report.print_table(["Loss/metric", *PREPARERS, "Speed"], rows)
        if "custom" in arguments.cases:
            print(
                run_isolated(custom_beside_built_in, arguments.table, settings, arguments.repeats), end="\n\n"
            )


def compare(name: str, settings: Settings, arguments: argparse.Namespace) -> list[str]:
    report.print_progress(f"Timing {name}")
    common = name, arguments.table, settings, arguments.repeats
    results = {
        library: run_isolated(milliseconds, library, *common, timeout=arguments.timeout)
        for library in CASES[name].libraries
    }
    return [name, *report.with_speed([*map(results.get, PREPARERS)])]


def milliseconds(library: str, name: str, shape: Shape, settings: Settings, repeats: int) -> float:
    return least_milliseconds(
        [prepare(library, CASES[name], sample_for(name, shape), settings)], settings, repeats
    )[0]


def least_milliseconds(trainers: list, settings: Settings, repeats: int) -> np.ndarray:
    """They take turns, and the first turn is the warm-up."""
    seconds = [[timed(train, settings.on_gpu)[1] for train in trainers] for _ in range(1 + repeats)]
    return 1000 * np.min(seconds[1:], axis=0) / settings.rounds


def custom_beside_built_in(shape: Shape, settings: Settings, repeats: int) -> str:
    @GPUBOOST.module.loss
    def log_loss(y, score):
        probability = 1 / (1 + math.exp(-score))
        return probability - y, probability * (1 - probability)

    jobs, sample = (
        (replace(JOBS["log_loss"], ours={"objective": log_loss}), JOBS["log_loss"]),
        sample_for("log_loss", shape),
    )
    trainers = [prepare(GPUBOOST.name, job, sample, settings) for job in jobs]
    custom, built_in = least_milliseconds(trainers, settings, 3 * repeats)
    return (
        f"A log loss under `@gpuboost.loss` takes {report.figure(custom)} ms per round, and the built-in one "
        f"{report.figure(built_in)}: {custom / built_in - 1:+.1%}."
    )


def sample_for(name: str, shape: Shape) -> Sample:
    table, loss = make_table(replace(shape, held_out_rows=0), "regression"), name.partition("/")[0]
    features, signal, random = table.features, table.labels, np.random.default_rng(0)
    if loss.startswith("multi"):
        signal = signal[:, None] + features.take(range(WIDTHS.get(name, OUTPUTS)), axis=1, mode="wrap")
    estimator, means = JOBS[loss].estimator, np.exp(signal / 2)
    if estimator == "GPUBoostClassifier":
        return Sample(features, (signal > 0).astype(np.float32))
    if estimator == "GPUBoostSurvival":
        return Sample(features, np.ceil(365 * means), event=random.random(len(means)) < 0.7)
    if estimator == "GPUBoostRanker":
        qid = np.arange(len(signal)) // (len(signal) if name.endswith(ONE_QUERY) else QUERY_ROWS)
        highest = 1 if "/map" in name else 4  # XGBoost's MAP takes only 0 and 1
        return Sample(features, np.clip(np.floor(signal + 1), 0, highest), qid)
    counts = random.poisson(means).astype(np.float32)
    return Sample(features, {"poisson": counts, "tweedie": counts * means, "gamma": means}.get(loss, signal))
