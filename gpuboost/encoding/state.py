"""An encoding as plain values and arrays, and the checks that make a stored one safe to use."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gpuboost.data import Schema
from gpuboost.encoding.cells import Cells, sides_of
from gpuboost.encoding.derived import COUNT, KINDS, Derived
from gpuboost.encoding.residuals import Standard
from gpuboost_kernels.portable.layout import CODES
from gpuboost_kernels.portable.routing import MAX_FEATURES

ARRAYS = {"cell_keys": np.int64, "cell_codes": np.uint8, "statistic_edges": np.float64}
KEYS, CELL_CODES, EDGES = ARRAYS
SCALARS = "kind", "output", "unseen", "prior"


def flattened(
    groups: Sequence[Sequence[tuple[int, Derived]]],
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The features of a group share their cells. Each kind of array is joined into one."""
    parts: dict[str, list[np.ndarray]] = {name: [np.empty(0, dtype)] for name, dtype in ARRAYS.items()}
    described = []
    for group in groups:
        cells, features = group[0][1].cells, []
        parts[KEYS].append(cells.keys)
        for feature, derived in group:
            parts[CELL_CODES].append(derived.codes)
            parts[EDGES].append(derived.edges)
            scalars = {name: getattr(derived, name) for name in SCALARS}
            features.append({"feature": feature, "edges": len(derived.edges), **scalars})
        described.append({"columns": list(cells.columns), "cells": len(cells), "features": features})
    return {"groups": described}, {name: np.concatenate(own) for name, own in parts.items()}


def checked_fields(schema: Schema, meta: Any, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The fields of an `Encoding`, but for its schema."""
    _require_fields(meta, groups=list, sets=bool, seed=int, standards=list)
    _require(-(1 << 63) <= meta["seed"] < 1 << 64, "the seed is out of range")
    standards, stored = tuple(map(_checked_standard, meta["standards"])), _Arrays(arrays)
    derived: dict[int, Derived] = {}
    for group in meta["groups"]:
        cells = _checked_cells(schema, group, stored)
        for entry in group["features"]:
            own, feature = _checked_derived(entry, cells, len(standards), stored), entry["feature"]
            _require(0 <= feature < MAX_FEATURES and feature not in derived, "a feature's number is wrong")
            _require(feature >= schema.n_features or cells.columns == (feature,), "a column is out of place")
            derived[feature] = own
    further = sorted(feature for feature in derived if feature >= schema.n_features)
    _require(further == [*range(schema.n_features, schema.n_features + len(further))], "a feature is absent")
    distinct = {own.columns for own in derived.values()}
    _require(len(distinct) == len(meta["groups"]), "a group is empty or repeated")
    _require(not any(map(len, stored.rest.values())), "an array is too long")
    return {"derived": derived, "sets": meta["sets"], "seed": meta["seed"], "standards": standards}


class _Arrays:
    """Hands out the joined arrays piece by piece."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        _require(all(name in arrays for name in ARRAYS), "an array is absent")
        self.rest = {name: np.asarray(arrays[name]) for name in ARRAYS}
        for name, array in self.rest.items():
            _require(array.ndim == 1 and array.dtype == ARRAYS[name], f"{name} has the wrong type or shape")

    def take(self, name: str, count: int) -> np.ndarray:
        _require(0 <= count <= len(self.rest[name]), f"{name} is too short")
        piece, self.rest[name] = np.split(self.rest[name], [count])
        return piece.copy()


def _checked_standard(stored: Any) -> Standard:
    _require(isinstance(stored, list) and len(stored) == len(Standard._fields), "a standard is malformed")
    _require(
        all(type(value) is float and math.isfinite(value) for value in stored), "a standard is not finite"
    )
    standard = Standard(*stored)
    _require(standard.spread > 0 and standard.mass > 0, "a standard's scale is not positive")
    return standard


def _checked_cells(schema: Schema, group: Any, stored: _Arrays) -> Cells:
    _require_fields(group, columns=list, cells=int, features=list)
    columns = tuple(group["columns"])
    known = all(type(column) is int and 0 <= column < schema.n_features for column in columns)
    _require(known and len(columns) in (1, 2) and len({*columns}) == len(columns), "the columns are wrong")
    _require(len(columns) == 2 or schema.is_categorical[columns[0]], "a numeric column is encoded")
    (first, second), keys = sides_of(schema, columns), stored.take(KEYS, group["cells"])
    _require(len(keys) and (keys[:-1] < keys[1:]).all(), "the keys do not increase")
    _require(keys[0] >= 0 and keys[-1] < first.size * second.size, "a key is out of range")
    return Cells(columns, second.size, keys)


def _checked_derived(entry: Any, cells: Cells, lanes: int, stored: _Arrays) -> Derived:
    _require_fields(entry, feature=int, edges=int, kind=str, unseen=int, prior=float)
    kind, output, unseen, prior = map(entry.get, SCALARS)
    _require(kind in KINDS and (output is None or type(output) is int), "a statistic is of no known kind")
    _require(
        kind == COUNT or (0 <= (output or 0) < lanes and 0 < prior < math.inf), "a statistic is malformed"
    )
    codes, edges = stored.take(CELL_CODES, len(cells)), stored.take(EDGES, entry["edges"])
    _require(len(edges) <= CODES - 2 and np.isfinite(edges).all(), "the edges are too many or not finite")
    _require((edges[:-1] < edges[1:]).all(), "the edges do not increase")
    lowest, highest = min(int(codes.min()), unseen), max(int(codes.max()), unseen)
    _require(lowest >= 1 and highest <= len(edges) + 1, "a code is out of range")
    return Derived(cells, kind, output, codes, unseen, edges, prior)


def _require_fields(stored: Any, **types: type) -> None:
    _require(isinstance(stored, dict), "a record is malformed")
    for name, expected in types.items():
        _require(type(stored.get(name)) is expected, f"{name} is absent or of the wrong type")


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(f"the category encoding is invalid: {problem}")
