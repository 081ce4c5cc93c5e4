"""Monotone and interaction constraints, from columns to the features that trees split on."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.encoding import Encoding

UNLISTED = "together", "alone", "unused"


def directions(given: Any, encoding: Encoding) -> np.ndarray:
    """-1, 0 or 1 for each feature."""
    schema, result = encoding.schema, np.zeros(len(encoding.sources), np.int32)
    if given is None:
        return result
    if not isinstance(given, Mapping):
        if not _is_list(given) or len(given) != schema.n_features:
            raise ValueError(
                f"monotone_constraints must be a dict, or a list with one entry for each of the "
                f"{schema.n_features} columns, not {given!r}"
            )
        given = dict(enumerate(given))
    for column, direction in given.items():
        position = _position(column, schema, "monotone_constraints")
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotone_constraints must be -1, 0 or 1, but column {column!r} has {direction!r}"
            )
        if direction and schema.is_categorical[position]:
            raise ValueError(
                f"monotone_constraints has column {column!r}, which is categorical and has no order"
            )
        result[position] = direction
    return result


def interaction_groups(given: Any, encoding: Encoding) -> np.ndarray:
    """uint64 (features, words), with a bit for each group.

    A last word says what the columns in no group are: "together" in one, each "alone", or "unused".
    """
    schema = encoding.schema
    if given is None:
        return np.zeros((len(encoding.sources), 0), np.uint64)
    listed = [*given] if _is_list(given) else [given]
    rule = listed.pop() if len(listed) > 1 and str(listed[-1]) in UNLISTED else "together"
    if not all(map(_is_list, listed)):
        raise ValueError(
            f"interaction_constraints must be a list of lists of columns, which one of {UNLISTED} may end, "
            f"not {given!r}"
        )
    groups = [[_position(column, schema, "interaction_constraints") for column in each] for each in listed]
    others = sorted(set(range(schema.n_features)).difference(*groups))
    groups += {"together": [others], "alone": [[column] for column in others], "unused": []}[rule]
    member = np.zeros((schema.n_features, -(-len(groups) // 64) * 64), bool)
    for group, columns in enumerate(groups):
        member[columns, group] = True
    by_feature = [member[list(columns)].all(axis=0) for columns in encoding.sources]
    return np.packbits(by_feature, axis=1).view(np.uint64)


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | set | range | np.ndarray)


def _position(column: Any, schema: Schema, parameter: str) -> int:
    if isinstance(column, str) and column in (schema.names or ()):
        return (schema.names or []).index(column)
    if isinstance(column, Integral) and 0 <= int(column) < schema.n_features:
        return int(column)
    raise ValueError(f"{parameter} has {column!r}, which is neither the name nor the position of a column")
