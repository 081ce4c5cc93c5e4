"""Time a new process that imports gpuboost and fits a small table, with an empty cache and a warm one."""

import argparse
import os
import subprocess
import sys
from tempfile import TemporaryDirectory

from benchmarks import options, report
from benchmarks.libraries import GPUBOOST

# Each script times itself, so that starting and ending the interpreter are left out.
BASELINE = """
from time import perf_counter
start = perf_counter()
import sklearn.ensemble
print(perf_counter() - start)
"""
FIT = """
from time import perf_counter
start = perf_counter()
import numpy as np
from gpuboost import GPUBoostClassifier
random = np.random.default_rng(0)
table = random.random(({rows}, {columns}))
labels = table[:, 0] * table[:, -1] + 0.2 * random.random({rows}) > 0.35
categorical = "auto"
if {mixed}:
    labels, categorical = labels + 1 * (table[:, 1] > 0.5), [2, 3]
    table[:, categorical] = np.floor(table[:, categorical] * [300, 5])
model = GPUBoostClassifier(device={device!r}, n_jobs={threads}, categorical_features=categorical)
model.fit(table, labels)
first = perf_counter()
model.fit(table, labels)
print(first - start, perf_counter() - first)
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--table", type=options.shape, default="10000x20", help="a name or ROWSxCOLUMNS")
    parser.add_argument(
        "--repeats", type=options.count, default=5, help="warm runs, of which the best counts"
    )
    parser.add_argument("--mixed", action="store_true", help="three classes, and two categorical columns")
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("Start-up", [GPUBOOST])
    size = {"rows": arguments.table.rows, "columns": arguments.table.columns, "mixed": arguments.mixed}
    print(
        "Seconds to import gpuboost and fit a classifier with default parameters to "
        f"{size['rows']:,} rows of {size['columns']} columns. The baseline is `import sklearn.ensemble`.\n"
    )
    # "auto" also pays for finding out whether there is a GPU.
    rows = [
        [device, *measure(FIT.format(device=device, threads=arguments.threads, **size), arguments)]
        for device in ("auto", *arguments.devices)
    ]
    header = ["Device", "Empty cache", "Warm cache", "Baseline", "Over the baseline", "A second fit"]
    report.print_table(header, rows)


def measure(fit: str, arguments: argparse.Namespace) -> list[str]:
    with TemporaryDirectory() as cache:
        # An installed package has its bytecode, and a first-ever fit has no kernels.
        settings = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTHONDONTWRITEBYTECODE": ""}

        def seconds(script: str) -> list[float]:
            command = [sys.executable, "-c", script]
            printed = subprocess.check_output(command, env=settings, timeout=arguments.timeout)
            return [*map(float, printed.split())]

        cold, _ = seconds(fit)
        runs = [(*seconds(fit), *seconds(BASELINE)) for _ in range(arguments.repeats)]
    warm, second, baseline = map(min, zip(*runs, strict=True))
    return [f"{each:.2f}" for each in (cold, warm, baseline, warm - baseline, second)]
