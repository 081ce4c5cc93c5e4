"""The commands, their options and their help. So that help is quick, it imports none of them."""

import ast
import json
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction, RawDescriptionHelpFormatter
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

TASKS = "classification", "regression", "ranking", "survival"
TABLE = "a CSV, Parquet or Arrow file, or a folder of Parquet files"
MODEL = "a file written by 'gpuboost train' or by an estimator's save()"
ROLES = {
    "target": "the labels, values, relevances or times",
    "weight": "each row's weight",
    "offset": "added to the score before the link, such as log exposure",
    "query": "each row's query, for ranking",
    "event": "1 where the time was observed and 0 where it is censored, for survival",
}
EXAMPLES = {
    "train": """
  gpuboost train houses.csv --target price --out model.gpb
  gpuboost train trips/ --target tip --valid june.parquet --ignore trip_id --out model.gpb
  gpuboost train claims.csv --target claims --set objective=poisson max_depth=4 --out model.gpb""",
    "predict": "\n  gpuboost predict model.gpb new.csv --keep id --out predictions.csv",
    "evaluate": "\n  gpuboost evaluate model.gpb test.csv --metric rmse --metric mae",
}


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="gpuboost",
        description="Boosted trees on a GPU or a CPU. 'gpuboost COMMAND --help' lists a command's options.",
        epilog="examples:" + "".join(EXAMPLES.values()),
        formatter_class=RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"gpuboost {version('gpuboost')}")
    commands = top.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)

    def command(name: str, summary: str) -> ArgumentParser:
        examples = EXAMPLES.get(name)
        return commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=examples and f"examples:{examples}",
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )

    _training(command("train", "Fit a model to a table and save it."))
    _prediction(command("predict", "Write a prediction for each row of a table."))
    _evaluation(command("evaluate", "Measure a model on a table that has the target."))
    described = command("info", "Show the versions and devices, or what a model holds.")
    described.add_argument("model", metavar="MODEL", type=Path, nargs="?", help=MODEL)
    return top


def _training(command: ArgumentParser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", type=Path, help=TABLE)
    add("--out", metavar="MODEL", type=Path, required=True, help="where to save the model")
    add("--task", choices=TASKS, help="by default, inferred from the target and the other options")
    add("--adaboost", action="store_true", help="AdaBoost in place of gradient boosting")
    add("--valid", metavar="FILE", type=Path, help="a table to measure after each round, for early stopping")
    add(
        "--set",
        metavar="NAME=VALUE",
        type=_setting,
        nargs="+",
        action="extend",
        default=[],
        help="estimator parameters, such as n_estimators=500 or 'quantile=[0.1, 0.9]'",
    )
    columns = command.add_argument_group("columns", "Any column that has no other use is a feature.")
    for role, meaning in ROLES.items():
        columns.add_argument(f"--{role}", metavar="COLUMN", required=role == "target", help=meaning)
    _repeatable(columns, "--ignore", "COLUMN", "leave these out")
    _repeatable(columns, "--categorical", "COLUMN", "treat these as categories, whatever they hold")
    _repeatable(columns, "--numeric", "COLUMN", "read these as numbers from CSV, even if written like 007")
    _shared(command)


def _prediction(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", type=Path, help=MODEL)
    add("file", metavar="FILE", type=Path, help=TABLE)
    add(
        "--out",
        metavar="FILE",
        type=Path,
        help=".csv, .tsv, .parquet or .arrow (default: CSV on the terminal)",
    )
    _repeatable(command, "--keep", "COLUMN", "copy these columns to the output, such as a row's id")
    add("--offset", metavar="COLUMN", help=f"{ROLES['offset']} (default: as in training)")
    add("--raw", action="store_true", help="write the scores before the link")
    add("--escape-formulas", action="store_true", help="put ' before text that a spreadsheet would run")
    _shared(command)


def _evaluation(command: ArgumentParser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL", type=Path, help=MODEL)
    add("file", metavar="FILE", type=Path, help=TABLE)
    _repeatable(
        command, "--metric", "NAME", "such as auc, mae or ndcg@5 (default: the usual ones for the model)"
    )
    add("--json", action="store_true", help="print one JSON object")
    columns = command.add_argument_group("columns", "By default, those given to 'gpuboost train'.")
    for role, meaning in ROLES.items():
        columns.add_argument(f"--{role}", metavar="COLUMN", help=meaning)
    _shared(command)


def _shared(command: ArgumentParser) -> None:
    text = command.add_argument_group("CSV input")
    add = text.add_argument
    add("--delimiter", metavar="MARK", type=_delimiter, help="one character, or 'tab' (default: detected)")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',' (default: as the numbers show)")
    add("--encoding", metavar="NAME", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--date-format", metavar="FORMAT", help="of dates that are not ISO 8601, such as %%d/%%m/%%Y")
    _repeatable(text, "--missing", "TEXT", "more spellings of a missing value")
    add = command.add_argument_group("running").add_argument
    add("--device", default="auto", help="auto (the default), cpu, cuda, or like cuda:1")
    add("--jobs", metavar="COUNT", type=int, help="CPU threads (default: all)")
    add(
        "--progress",
        action=BooleanOptionalAction,
        default="auto",
        help="by default, for long work on a terminal",
    )


def _repeatable(group: Any, flag: str, metavar: str, meaning: str) -> None:
    group.add_argument(flag, metavar=metavar, nargs="+", action="extend", default=[], help=meaning)


def _setting(text: str) -> tuple[str, Any]:
    """The value is JSON, a Python literal, or else a string."""
    name, separator, value = text.partition("=")
    if not (name and separator):
        raise ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError):
            return name, parse(value)
    return name, value


def _delimiter(text: str) -> str:
    if text in ("tab", r"\t"):
        return "\t"
    if len(text) != 1:
        raise ArgumentTypeError(f"{text!r} is not one character")
    return text
