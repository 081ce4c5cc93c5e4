"""Time `gpuboost.dask` beside `xgboost.dask`, on one cluster of worker processes on this machine."""

import argparse
import itertools
import logging
import statistics
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import gpu, options, report
from benchmarks.isolation import Failure, UnsupportedError, attempt, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES
from benchmarks.report import figure
from benchmarks.settings import Settings
from benchmarks.synthetic import table_file
from benchmarks.table import Table
from benchmarks.timing import timed

XGBOOST = LIBRARIES["xgboost"]
PARTITIONS_PER_WORKER = 4

METHOD = """\
The table is a Dask array that the workers already hold. A whole fit includes binning and bringing the
model to the client, and follows a warm-up. The time per tree is what the later rounds add to a fit of one
round. Medians are shown. The threads are divided among the workers. Bytes are those that all the workers
send, counted on the loopback interface, so they include any other traffic there.
"""
HEADER = [
    "Table",
    "Device",
    "Workers",
    "Rounds",
    "Library",
    "Whole fit, s",
    "ms per tree",
    "MB per tree",
    "Log loss",
]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shape_options(parser)
    parser.add_argument("--workers", nargs="+", type=options.count, default=[1, 2], help="cluster sizes")
    parser.add_argument("--repeats", type=options.count, default=3, help="timed fits per library")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("Dask", [GPUBOOST, XGBOOST])
    print(METHOD)
    rows = []
    for shape in options.chosen_shapes(arguments):
        with table_file(shape, "binary") as path:
            for device, workers in itertools.product(arguments.devices, arguments.workers):
                report.print_progress(f"{shape}, {device}, {workers} workers")
                settings = Settings(device, max(1, arguments.threads // workers), shape.rounds, shape.depth)
                measured = run_isolated(
                    measure, path, settings, workers, arguments.repeats, timeout=arguments.timeout
                )
                case = [str(shape), device, str(workers), str(shape.rounds)]
                rows += (
                    [[*case, str(measured)]]
                    if isinstance(measured, Failure)
                    else [case + row for row in measured]
                )
    report.print_table(HEADER, rows)


def measure(path: Path, settings: Settings, workers: int, repeats: int) -> list[list[str]]:
    import dask.array
    from distributed import Client, LocalCluster

    table = Table.load(path)
    local = {"dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR, "memory_limit": None}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=settings.threads, **local) as cluster,
        Client(cluster) as client,
    ):

        def dealt(values: np.ndarray):
            parts = np.array_split(values, PARTITIONS_PER_WORKER * workers)
            holders = itertools.cycle(client.nthreads())
            futures = [client.scatter(part, workers=next(holders), hash=False, direct=True) for part in parts]
            return dask.array.concatenate(
                [
                    dask.array.from_delayed(*each, values.dtype)
                    for each in zip(futures, map(np.shape, parts), strict=True)
                ]
            )

        features, labels = client.persist([dealt(table.features), dealt(table.labels)])
        rows = []
        for library, fit in [(GPUBOOST, _fit_gpuboost), (XGBOOST, _fit_xgboost)]:
            fitting = partial(fit, client, features, labels, table)
            cells = attempt(_figures, fitting, library, table, settings, repeats)
            rows.append([library.name, *([str(cells)] if isinstance(cells, Failure) else cells)])
        return rows


def _figures(fit, library, table: Table, settings: Settings, repeats: int) -> list[str]:
    import psutil

    def cost(rounds: int):
        before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
        model, seconds = timed(lambda: fit(replace(settings, rounds=rounds)), on_gpu=False)
        return model, seconds, psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before

    cost(2)
    short, long = ([cost(rounds) for _ in range(repeats)] for rounds in (1, settings.rounds))
    seconds, sent = (
        [statistics.median(each[part] for each in fits) for fits in (short, long)] for part in (1, 2)
    )
    later, loss = max(settings.rounds - 1, 1), library.held_out_loss(long[0][0], table)
    per_tree = (seconds[1] - seconds[0]) / later * 1e3, (sent[1] - sent[0]) / later / 1e6
    return [*map(figure, (seconds[1], *per_tree)), figure(loss, 4)]


def _fit_gpuboost(client, features, labels, table: Table, settings: Settings):
    import gpuboost.dask

    estimator = gpuboost.GPUBoostClassifier(**GPUBOOST.parameters(table, settings), max_bin=settings.bins)
    return gpuboost.dask.fit(estimator, features, labels, client)


def _fit_xgboost(client, features, labels, table: Table, settings: Settings):
    from xgboost import collective, dask

    if settings.on_gpu:
        if len(client.nthreads()) > 1:
            raise UnsupportedError("these workers share a GPU")
        features = features.map_blocks(gpu.upload, meta=np.empty((0, 0), features.dtype))
    matrix = dask.DaskQuantileDMatrix(client, features, labels, max_bin=settings.bins)
    parameters, tracker = XGBOOST.parameters(table, settings), collective.Config(tracker_host_ip="127.0.0.1")
    return dask.train(client, parameters, matrix, settings.rounds, coll_cfg=tracker)["booster"]
