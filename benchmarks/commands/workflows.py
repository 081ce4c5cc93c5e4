"""Time everyday jobs through the scikit-learn estimators, beside XGBoost's and LightGBM's."""

import argparse
import tempfile
from pathlib import Path

from benchmarks import options, report
from benchmarks.isolation import Failure, attempt, run_isolated
from benchmarks.libraries import LIBRARIES
from benchmarks.settings import Settings
from benchmarks.synthetic import Shape, make_table
from benchmarks.timing import timed
from benchmarks.workflows import JOBS, WORKFLOWS, Workflows

METHOD = """\
Milliseconds for each job: the least of the repeats, after a warm-up, with each library in its own process.
A fit includes binning. The speed is the faster peer's time over gpuboost's. On a GPU, XGBoost's estimator
bins a host table on the CPU.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS, metavar="JOB", help="to time")
    parser.add_argument("--repeats", type=options.count, default=2, help="timed runs of each job")
    options.add_shape_options(parser)
    options.add_machine_options(parser)
    parser.set_defaults(tables=[options.shape("2000x30"), options.shape("100000x30")], rounds=50, depth=6)


def run(arguments: argparse.Namespace) -> None:
    report.print_heading("Everyday jobs", [LIBRARIES[name] for name in WORKFLOWS])
    print(METHOD)
    for device in arguments.devices:
        for shape in options.chosen_shapes(arguments):
            settings = Settings(device, arguments.threads, shape.rounds, shape.depth)
            print(f"## {shape}, {device}\n\n{settings}.\n", flush=True)
            common = shape, settings, arguments.jobs, arguments.repeats
            found = [run_isolated(time_all, name, *common, timeout=arguments.timeout) for name in WORKFLOWS]
            columns = [[each] * len(arguments.jobs) if isinstance(each, Failure) else each for each in found]
            rows = [
                [job, *report.with_speed(times)] for job, *times in zip(arguments.jobs, *columns, strict=True)
            ]
            report.print_table(["Job", *WORKFLOWS, "Speed"], rows)


def time_all(name: str, shape: Shape, settings: Settings, jobs: list[str], repeats: int) -> list:
    report.print_progress(f"Timing {name} on {shape}")
    with tempfile.TemporaryDirectory() as folder:
        workflows = WORKFLOWS[name](make_table(shape, "binary"), settings, Path(folder))
        return [attempt(milliseconds, workflows, job, repeats) for job in jobs]


def milliseconds(workflows: Workflows, job: str, repeats: int) -> float:
    work = getattr(workflows, job)()
    work()
    return 1000 * min(timed(work, workflows.settings.on_gpu)[1] for _ in range(repeats))
