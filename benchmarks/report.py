"""Print results as Markdown on standard output, and progress on standard error."""

import math
import platform
import shlex
import sys
from collections.abc import Iterable, Sequence

import numpy as np

from benchmarks import machine
from benchmarks.isolation import Failure, run_isolated
from benchmarks.libraries import Library


def print_heading(title: str, libraries: Sequence[Library]) -> None:
    """Say what is needed to repeat the run."""
    one_per_package = {library.package: library for library in libraries}
    versions = [f"{package} {run_isolated(library.version)}" for package, library in one_per_package.items()]
    print(f"# {title}\n")
    print(f"- Command: `python -m benchmarks {shlex.join(sys.argv[1:])}`")
    print(f"- Hardware: {machine.description()}")
    print(f"- Versions: Python {platform.python_version()}, numpy {np.__version__}, {', '.join(versions)}\n")


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Short rows are padded with empty cells."""
    for row in (header, ["---"] * len(header), *rows):
        cells = [cell.replace("|", r"\|") for cell in row] + [""] * (len(header) - len(row))
        print(f"| {' | '.join(cells)} |")
    print(flush=True)


def with_speed(times: Sequence[float | Failure | None]) -> list[str]:
    """Cells for gpuboost's time and then the peers', and one for the fastest peer's time over gpuboost's."""
    ours, peers = times[0], [each for each in times[1:] if isinstance(each, float)]
    speed = f"{min(peers) / ours:.2f}x" if peers and isinstance(ours, float) else ""
    return [*(figure(each) if isinstance(each, float) else str(each or "") for each in times), speed]


def print_progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def figure(value: float, digits: int = 3) -> str:
    """At least `digits` significant digits, with no exponent."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    return f"{value:,.{decimals}f}"
