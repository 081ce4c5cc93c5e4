"""Time binning and training on synthetic tables, with peak memory and held-out loss."""

import argparse
import itertools
import statistics
from dataclasses import dataclass, replace
from pathlib import Path

from benchmarks import options, report
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import GPUBOOST, Library
from benchmarks.memory import Memory, peak_memory, release_unused_memory
from benchmarks.report import figure
from benchmarks.settings import POLICIES, Settings
from benchmarks.synthetic import table_file
from benchmarks.table import TASKS, Table, loss_name
from benchmarks.timing import timed

WARM_UP_ROWS = 20_000
WARM_UP_ROUNDS = 5

METHOD = f"""\
Each library runs in its own process, and starts from NumPy arrays on the host: a copy to the GPU counts
as binning, and as memory. A fit on {WARM_UP_ROWS:,} rows warms it up. Peak memory, beyond the caller's
table, is sampled during an untimed fit of up to {WARM_UP_ROUNDS} rounds on all the rows. The timed fits
come last, and their medians are shown. A multi-class round counts as one tree per class. A speed is the
fastest peer's time divided by the row's: above 1 is faster than every peer.
"""


@dataclass(frozen=True)
class Measurement:
    binning_seconds: float
    training_seconds: float
    whole_seconds: float
    trees: int
    memory: Memory
    loss: float

    @property
    def seconds(self) -> tuple[float, float, float]:
        return self.binning_seconds, self.training_seconds, self.whole_seconds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_shape_options(parser)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["binary"], help="kinds of label")
    parser.add_argument("--policies", nargs="+", choices=POLICIES, default=["depthwise"], help="tree growth")
    parser.add_argument("--leaves", type=options.count, default=Settings.leaves, help="of a leaf-wise tree")
    parser.add_argument("--vector-leaves", action="store_true", help="one tree a round for all classes")
    parser.add_argument("--repeats", type=options.count, default=1, help="timed fits per library")
    options.add_library_options(parser)
    options.add_machine_options(parser)


def run(arguments: argparse.Namespace) -> None:
    libraries = options.chosen_libraries(arguments)
    report.print_heading("Training", libraries)
    print(METHOD)
    for shape, task in itertools.product(options.chosen_shapes(arguments), arguments.tasks):
        with table_file(shape, task) as path:
            for policy, device in itertools.product(arguments.policies, arguments.devices):
                settings = Settings(
                    device, arguments.threads, shape.rounds, shape.depth, policy, arguments.leaves
                )
                settings = replace(settings, vector_leaves=arguments.vector_leaves)
                if policy == "symmetric":  # CatBoost, whose method it is, has no such limit
                    settings = replace(settings, min_child_weight=0.0)
                print(f"## {shape}, {task}, {policy}, {device}\n\n{settings}.\n", flush=True)
                print_results(measure_all(libraries, path, settings, arguments), task, settings)


def measure_all(
    libraries: list[Library], path: Path, settings: Settings, arguments: argparse.Namespace
) -> dict[Library, Measurement | Failure]:
    results = {}
    for library in libraries:
        if library.supports(settings):
            report.print_progress(f"Measuring {library.name}")
            results[library] = run_isolated(
                measure, library, path, settings, arguments.repeats, timeout=arguments.timeout
            )
    return results


def measure(library: Library, path: Path, settings: Settings, repeats: int) -> Measurement:
    table = Table.load(path)
    brief = replace(settings, rounds=min(settings.rounds, WARM_UP_ROUNDS))
    library.fit(table.head(WARM_UP_ROWS), brief)
    memory = peak_memory(lambda: library.fit(table, brief), settings.on_gpu)
    times = []
    for _ in range(repeats):
        model = None  # a model can keep its training data on the device
        model, seconds = timed_fit(library, table, settings)
        times.append(seconds)
    return Measurement(
        *map(statistics.median, zip(*times, strict=True)),
        trees=settings.rounds * table.outputs,
        memory=memory,
        loss=library.held_out_loss(model, table),
    )


def timed_fit(library: Library, table: Table, settings: Settings) -> tuple[object, tuple[float, ...]]:
    """Return the model, and the seconds of binning, of training and of both."""
    release_unused_memory(settings.on_gpu)
    dataset, binning = timed(lambda: library.bin(table, settings), settings.on_gpu)
    model, training = timed(lambda: library.train(dataset, table, settings), settings.on_gpu)
    return model, (binning, training, binning + training)


def print_results(results: dict[Library, Measurement | Failure], task: str, settings: Settings) -> None:
    peers = [
        result
        for library, result in results.items()
        if library is not GPUBOOST and isinstance(result, Measurement)
    ]
    fastest = [min(phase) for phase in zip(*(peer.seconds for peer in peers), strict=True)]
    header = [
        *("Library", "Binning, s", "Training, s", "Whole, s", "ms per tree", "Host, MB", "Device, MB"),
        *(f"Held-out {loss_name(task)}", "Binning speed", "Training speed", "Whole speed"),
    ]
    rows = [[library.name, *cells(result, fastest, settings)] for library, result in results.items()]
    report.print_table(header, rows)
    for library in results:
        if caveat := library.caveat(task, settings):
            print(f"{library.name}: {caveat}.\n", flush=True)


def cells(result: Measurement | Failure, fastest: list[float], settings: Settings) -> list[str]:
    if isinstance(result, Failure):
        return [str(result)]
    return [
        *map(figure, result.seconds),
        figure(1000 * result.training_seconds / result.trees),
        f"{result.memory.host_bytes / 1e6:,.0f}",
        f"{result.memory.device_bytes / 1e6:,.0f}" if settings.on_gpu else "",
        figure(result.loss, digits=4),
        *(f"{best / own:.2f}x" for best, own in zip(fastest, result.seconds, strict=False)),
    ]
