"""Time training and prediction on a wide sparse matrix beside XGBoost and LightGBM, with peak memory."""

import argparse
import itertools
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn.preprocessing import normalize

from benchmarks import options, report
from benchmarks.commands.training import WARM_UP_ROWS, timed_fit
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES, Library
from benchmarks.libraries.xgboost import XGBoost
from benchmarks.memory import peak_memory
from benchmarks.report import figure
from benchmarks.settings import Settings
from benchmarks.table import Table
from benchmarks.timing import timed

KINDS = {
    "flags": "ones, spread evenly over the columns",
    "counts": "small counts, in columns whose frequencies follow Zipf's law, as words do",
    "text": "such counts with each row scaled to length 1, so nearly all are distinct, as in TF-IDF",
    "reals": "distinct real numbers, spread evenly over the columns",
}
HELD_OUT_SHARE = 10  # one row for this many training rows
MEMORY_ROUNDS = 2

METHOD = f"""\
Each library runs in its own process on a CSR matrix of float32, with two classes. A fit on {WARM_UP_ROWS:,}
rows warms it up. Peak memory, beyond the caller's matrix, is sampled during an untimed fit of
{MEMORY_ROUNDS} rounds. Prediction is of all the training rows. XGBoost bins a host matrix on the CPU.
"""


class SparseXGBoost(XGBoost):
    takes_cupy = False

    def predict(self, model, features, task):
        return model.inplace_predict(features)


PEERS = {"xgboost": SparseXGBoost(), "lightgbm": LIBRARIES["lightgbm"]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--kinds", nargs="+", choices=KINDS, default=[*KINDS], help="of values")
    parser.add_argument("--rows", type=options.count, default=1_000_000, help="to train on")
    parser.add_argument("--columns", type=options.count, default=50_000, help="of the matrix")
    parser.add_argument("--per-row", type=options.count, default=50, help="values drawn for each row")
    parser.add_argument("--rounds", type=options.count, default=20, help="of boosting")
    parser.add_argument("--depth", type=options.count, default=6, help="of the trees")
    parser.add_argument("--leaf-rows", type=options.count, default=1, help="the fewest; XGBoost has no limit")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=["xgboost"], help="to time too")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    libraries = [GPUBOOST, *map(PEERS.get, arguments.peers)]
    report.print_heading("Sparse input", libraries)
    print(METHOD)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        path, shape = Path(folder, "table"), (arguments.rows, arguments.columns, arguments.per_row)
        for kind in arguments.kinds:
            if failure := run_isolated(write_table, path, kind, *shape):
                raise SystemExit(f"Making the matrix {failure}")
            for device, library in itertools.product(arguments.devices, libraries):
                report.print_progress(f"Measuring {library.name} on {kind}")
                settings = Settings(device, arguments.threads, arguments.rounds, arguments.depth)
                settings = replace(settings, min_child_samples=arguments.leaf_rows)
                result = run_isolated(measure, library, path, settings, timeout=arguments.timeout)
                cells = [str(result)] if isinstance(result, Failure) else result
                rows.append([kind, device, library.name, *cells])
    header = ["Values", "Device", "Library", "Binning, s", "ms per tree", "Predicting, s"]
    report.print_table([*header, "Host, MB", "Device, MB", "Held-out log loss"], rows)
    print("\n".join(f"- {kind}: {KINDS[kind]}." for kind in arguments.kinds))


def write_table(path: Path, kind: str, rows: int, columns: int, per_row: int) -> None:
    """The label is the sign of a linear function, in which a few columns count for much."""
    random, total = np.random.default_rng(0), rows + max(1, rows // HELD_OUT_SHARE)
    draws = random.random(total * per_row, np.float32)
    places = (columns + 1) ** draws - 1 if kind in ("counts", "text") else columns * draws
    indices = np.minimum(places.astype(np.int32), columns - 1)
    values = 1 - random.random(len(draws), np.float32) if kind == "reals" else np.ones_like(draws)
    matrix = sparse.csr_matrix((values, indices, np.arange(total + 1) * per_row), (total, columns))
    matrix.sum_duplicates()
    if kind == "flags":
        matrix.data[:] = 1
    if kind == "text":
        matrix = normalize(matrix)
    signal = matrix @ random.standard_normal(columns, np.float32) ** 3
    labels = (signal > np.median(signal)).astype(np.float32)
    Table("binary", 1, matrix[:rows], labels[:rows], matrix[rows:], labels[rows:]).save(path)


def measure(library: Library, path: Path, settings: Settings) -> list[str]:
    table, brief = Table.load(path), replace(settings, rounds=MEMORY_ROUNDS)
    library.held_out_loss(library.fit(table.head(WARM_UP_ROWS), brief), table)
    memory = peak_memory(lambda: library.fit(table, brief), settings.on_gpu)
    model, (binning, training, _) = timed_fit(library, table, settings)
    _, predicting = timed(lambda: library.predict(model, table.features, table.task), settings.on_gpu)
    return [
        *map(figure, (binning, 1000 * training / settings.rounds, predicting)),
        f"{memory.host_bytes / 1e6:,.0f}",
        f"{memory.device_bytes / 1e6:,.0f}" if settings.on_gpu else "",
        figure(library.held_out_loss(model, table), digits=4),
    ]
