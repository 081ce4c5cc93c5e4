"""What a model file remembers about the table's columns, beyond the features' names and bins."""

from argparse import Namespace
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from gpuboost.cli.source import Roles
from gpuboost.estimators import saving
from gpuboost.model import file

OPTIONS = {
    "y": "target",
    "sample_weight": "weight",
    "base_margin": "offset",
    "qid": "query",
    "event": "event",
}


class Columns(NamedTuple):
    """A model that was saved from Python has none of these."""

    roles: Roles
    dates: Collection[str] | None = None  # the features that held dates or times
    missing: Collection[str] = ()  # the words of --missing
    decimal: str | None = None  # the mark of --decimal

    def applied_to(self, options: Namespace) -> Namespace:
        """The options for reading another file as the training file was read."""
        remembered = {"missing": [*self.missing, *options.missing], "trained_decimal": self.decimal}
        return Namespace(**vars(options) | remembered)


def given_roles(options: Namespace) -> dict[str, str]:
    named = {role: getattr(options, option, None) for role, option in OPTIONS.items()}
    return {role: name for role, name in named.items() if name is not None}


def save_with_columns(estimator: Any, columns: Columns, path: Path) -> None:
    saving.save(estimator, path, columns=columns._asdict())


def saved_columns(path: Path) -> Columns:
    with file.reading(path) as (document, _):
        return Columns(**document.get("columns", {"roles": {}}))
