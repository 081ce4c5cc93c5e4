"""Command-line options that benchmarks share."""

import argparse
import math
import re
from dataclasses import replace

from benchmarks import machine
from benchmarks.libraries import LIBRARIES, Library
from benchmarks.synthetic import SHAPES, Shape

DEVICES = ("cuda", "cpu")


def add_machine_options(parser: argparse.ArgumentParser) -> None:
    present = list(DEVICES) if machine.gpu_description() else ["cpu"]
    parser.add_argument("--devices", nargs="+", choices=DEVICES, default=present, help="where to run")
    parser.add_argument("--threads", type=count, default=machine.usable_cores(), help="CPU threads")
    parser.add_argument("--timeout", type=positive, help="seconds after which a measurement has failed")


def add_library_options(parser: argparse.ArgumentParser) -> None:
    installed = [name for name, library in LIBRARIES.items() if library.is_installed()]
    parser.add_argument(
        "--libraries", nargs="+", choices=LIBRARIES, default=installed, metavar="NAME", help="what to measure"
    )


def chosen_libraries(arguments: argparse.Namespace) -> list[Library]:
    return [LIBRARIES[name] for name in arguments.libraries]


def add_shape_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tables",
        nargs="+",
        type=shape,
        default=[SHAPES["small"], SHAPES["mid"]],
        metavar="TABLE",
        help=f"{', '.join(SHAPES)}, or ROWSxCOLUMNS",
    )
    parser.add_argument("--row-scale", type=positive, default=1.0, help="multiplies each table's rows")
    parser.add_argument("--rounds", type=count, help="replaces each table's own rounds")
    parser.add_argument("--depth", type=count, help="replaces each table's own depth")


def chosen_shapes(arguments: argparse.Namespace) -> list[Shape]:
    return [
        replace(
            table.scaled(arguments.row_scale),
            rounds=arguments.rounds or table.rounds,
            depth=arguments.depth or table.depth,
        )
        for table in arguments.tables
    ]


def shape(text: str) -> Shape:
    if text in SHAPES:
        return SHAPES[text]
    if size := re.fullmatch(r"(\d+)x(\d+)", text):
        return Shape("custom", rows=count(size[1]), columns=count(size[2]))
    raise argparse.ArgumentTypeError(f"{text!r} is neither ROWSxCOLUMNS nor one of {', '.join(SHAPES)}")


def positive(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError(f"{text} is not a positive number")
    return float(text)


def count(text: str) -> int:
    positive(text)
    return int(text)
