"""Reads a file as a fitted model needs it, so that a column means what it meant in training."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gpuboost.cli.cells import is_date
from gpuboost.cli.messages import say
from gpuboost.cli.source import Kind, Request, Roles, Source
from gpuboost.data import Schema
from gpuboost.data.arrow_columns import arrow_column
from gpuboost.data.numbering import Numbering


class Part(NamedTuple):
    first_row: int
    features: pa.Table
    others: list[pa.ChunkedArray]


def feature_requests(schema: Schema, names: Sequence[str]) -> list[Request]:
    return [
        Request(name, _kind_of(schema, feature), levels=schema.numberings.get(feature, ()))
        for feature, name in enumerate(names)
    ]


def label_kind(classes: np.ndarray | None) -> Kind:
    return Kind.TEXT if classes is not None and isinstance(classes[0], str) else Kind.NUMBER


def role_requests(roles: Roles, label: Kind) -> list[Request]:
    kinds = {"y": label, "qid": Kind.CATEGORY}
    return [Request(name, kinds.get(role, Kind.NUMBER)) for role, name in roles.items()]


def offset_role(estimator: Any, roles: Roles) -> Roles:
    if "base_margin" in roles:
        return {"base_margin": roles["base_margin"]}
    if estimator.model_.needs_offsets:
        raise ValueError("the model was fitted with offsets, so name their column with --offset")
    return {}


def feature_names(schema: Schema, source: Source, others: Collection[str]) -> list[str]:
    """A model that was fitted on an array takes all but the `others`, by position."""
    names = schema.names or [name for name in source.names if name not in others]
    if len(names) != schema.n_features:
        raise ValueError(
            f"the model has {schema.n_features} unnamed features, which are matched by position, "
            f"but {source.path} has {len(names)} columns for them"
        )
    return names


def require_same_dates(source: Source, dates: Collection[str] | None, name: str, kind: pa.DataType) -> None:
    """Dates are numbers to a model, so it would take a spreadsheet's serial numbers for them."""
    if dates is not None and is_date(kind) != (name in dates):
        now, then = ("dates", "none") if is_date(kind) else ("no dates", "dates")
        raise ValueError(f"{source.path}: column {name!r} holds {now}, but in training it held {then}")


def model_parts(
    schema: Schema, dates: Collection[str] | None, source: Source, names: list[str], others: Sequence[Request]
) -> Iterator[Part]:
    """Ends by naming what may have been misread: a row without values, and new levels."""
    first_row, unseen = 0, {feature: _Unseen(numbering) for feature, numbering in schema.numberings.items()}
    blank_row = None
    for part in source.parts([*feature_requests(schema, names), *others], "Predicting"):
        features, is_blank = part.select(range(len(names))), np.ones(len(part), bool)
        for name, column in zip(names, features.columns, strict=True):
            if column.null_count < len(column):
                require_same_dates(source, dates, name, column.type)
                is_blank &= column.is_null().to_numpy() if column.null_count else False
        if blank_row is None and is_blank.any():
            blank_row = first_row + int(is_blank.argmax())
        yield Part(first_row, features, part.columns[len(names) :])
        first_row += len(part)
        for feature, tally in unseen.items():
            tally.add(part.column(feature))
    if blank_row is not None:
        say(f"{source.path}: {source.place(blank_row)} has no value for any feature")
    for feature, tally in unseen.items():
        if tally.rows and schema.levels[feature] and feature not in schema.identifiers:
            say(
                f"{tally.rows:,} of {first_row:,} rows have a value of {names[feature]!r} that "
                f"training did not have, such as {tally.example!r}; such values count as missing"
            )


class _Unseen:
    def __init__(self, levels: Numbering) -> None:
        self._levels, self.rows = levels, 0
        self.example: Any = None

    def add(self, column: pa.ChunkedArray) -> None:
        places, values = arrow_column(column).factorize(slice(None))
        new = [place for place, value in enumerate(values) if value is not None and not self._is_known(value)]
        if new:
            self.rows += int(np.bincount(places, minlength=len(values))[new].sum())
            self.example = values[new[0]]

    def _is_known(self, value: Any) -> bool:
        return value in self._levels or self._levels.code_of_unseen(value) > 0


def _kind_of(schema: Schema, feature: int) -> Kind:
    levels: list[Any] | None = schema.levels[feature]
    if levels is None:
        return Kind.NUMBER
    if not levels or schema.identifiers.get(feature) or any(isinstance(level, str) for level in levels):
        return Kind.TEXT
    if not all(isinstance(level, int) for level in levels):
        return Kind.NUMBER
    return Kind.INTEGER_LEVEL if -(2**63) <= min(levels) <= max(levels) < 2**63 else Kind.TEXT
