"""The command line: one subcommand for each module of `benchmarks.commands`."""

import argparse
import importlib
import pkgutil

from benchmarks import commands


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Measure gpuboost beside other boosting libraries."
    )
    subcommands = parser.add_subparsers(required=True, metavar="BENCHMARK")
    for found in pkgutil.iter_modules(commands.__path__):
        command = importlib.import_module(f"{commands.__name__}.{found.name}")
        subparser = subcommands.add_parser(
            found.name,
            help=command.__doc__,
            description=command.__doc__,
            formatter_class=argparse.ArgumentDefaultsHelpFormatter,
        )
        command.add_arguments(subparser)
        subparser.set_defaults(run=command.run)
    arguments = parser.parse_args()
    arguments.run(arguments)


if __name__ == "__main__":
    main()
