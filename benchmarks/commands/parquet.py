"""Train from a Parquet folder, streamed and paged, beside XGBoost's iterator and external memory."""

import argparse
import itertools
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from benchmarks import gpu, options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST, LIBRARIES
from benchmarks.memory import peak_memory
from benchmarks.report import figure
from benchmarks.settings import Settings
from benchmarks.synthetic import SHAPES, Shape, make_table
from benchmarks.table import Table
from benchmarks.timing import timed

XGBOOST = LIBRARIES["xgboost"]
FILE_ROWS = 1_000_000
SAMPLING_SECONDS = 0.05

METHOD = f"""\
Float32 columns, in files of {FILE_ROWS:,} rows. Each mode runs once, in its own process, after a warm-up
on a small file. "Paged" is `memory_limit=0`, and "external" is `ExtMemQuantileDMatrix`: both keep their bins
in temporary files, or on a GPU in the host's memory. Files may stay in the operating system's cache, and
their pages do not count as memory, which is sampled every {SAMPLING_SECONDS} s.
"""
HEADER = ["Table", "Device", "Mode", "Reading, s", "ms per tree", "Whole, s", "Host MB", "GPU MB", "Log loss"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shape_options(parser)
    parser.set_defaults(tables=[SHAPES["huge"]], row_scale=0.1, rounds=10)
    parser.add_argument("--modes", nargs="+", choices=MODES, default=[*MODES], help="what to measure")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("Parquet", [GPUBOOST, XGBOOST])
    print(METHOD)
    rows = []
    for shape in options.chosen_shapes(arguments):
        with tempfile.TemporaryDirectory() as folder:
            table = run_isolated(_write_files, shape, Path(folder))
            for device, mode in itertools.product(arguments.devices, arguments.modes):
                report.print_progress(f"{shape}, {device}, {mode}")
                settings = Settings(device, arguments.threads, shape.rounds, shape.depth)
                cells = run_isolated(measure, mode, Path(folder), table, settings, timeout=arguments.timeout)
                rows.append(
                    [str(shape), device, mode, *([str(cells)] if isinstance(cells, Failure) else cells)]
                )
    report.print_table(HEADER, rows)


def _write_files(shape: Shape, folder: Path) -> Table:
    """Returns a table with the held-out rows."""
    sizes = {
        f"part-{first:012}": min(FILE_ROWS, shape.rows - first) for first in range(0, shape.rows, FILE_ROWS)
    }
    for seed, (name, rows) in enumerate((sizes | {"small": 20_000}).items()):
        table = make_table(replace(shape, rows=rows), "binary", seed)
        columns = {f"x{number}": values for number, values in enumerate(table.features.T)}
        pyarrow.parquet.write_table(
            pyarrow.table(columns | {"y": table.labels}), folder / name, use_dictionary=False
        )
    return table


def measure(mode: str, folder: Path, table: Table, settings: Settings) -> list[str]:
    (library, read), results = MODES[mode], []

    def fit(pattern: str) -> None:
        dataset, reading = timed(lambda: read(sorted(folder.glob(pattern)), settings), settings.on_gpu)
        results[:] = reading, *timed(lambda: library.train(dataset, table, settings), settings.on_gpu)

    fit("small")
    memory = peak_memory(lambda: fit("part-*"), settings.on_gpu, SAMPLING_SECONDS)
    reading, model, training = results
    figures = reading, training / settings.rounds * 1e3, reading + training, *(each / 1e6 for each in memory)
    return [*map(figure, figures), figure(library.held_out_loss(model, table), 4)]


def _read_gpuboost(files: list[Path], settings: Settings, memory_limit: int | None = None):
    return GPUBOOST.module.Dataset.from_parquet(
        files, "y", **GPUBOOST.binning(settings), memory_limit=memory_limit
    )


def _read_xgboost(files: list[Path], settings: Settings, external: bool = False):
    xgboost = XGBOOST.module

    class Files(xgboost.DataIter):
        def reset(self):
            self.left = [*files]

        def next(self, input_data):
            if not self.left:
                return False
            table = pyarrow.parquet.read_table(self.left.pop(0))
            features = table.drop_columns("y")
            if settings.on_gpu:
                features = gpu.upload(np.stack(features.columns)).T
            input_data(data=features, label=np.asarray(table["y"]))
            return True

    xgboost.set_config(use_cuda_async_pool=settings.on_gpu and external)
    source = Files(cache_prefix=str(files[0].with_name("cache")) if external else None)
    source.reset()
    matrix = xgboost.ExtMemQuantileDMatrix if external else xgboost.QuantileDMatrix
    return matrix(source, max_bin=settings.bins, nthread=settings.threads)


MODES = {
    "gpuboost": (GPUBOOST, _read_gpuboost),
    "xgboost": (XGBOOST, _read_xgboost),
    "gpuboost-paged": (GPUBOOST, partial(_read_gpuboost, memory_limit=0)),
    "xgboost-external": (XGBOOST, partial(_read_xgboost, external=True)),
}
