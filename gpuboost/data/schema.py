"""What training learned about a table's columns: all that is needed to give new rows their codes."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpuboost.data.binning import level_edges, search_tables
from gpuboost.data.blocks import Blocks
from gpuboost.data.numbering import Numbering
from gpuboost.data.sparse_binning import SparseCoding
from gpuboost.data.values import Level
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import CODES

INFINITE_LEVELS: dict[Level, Any] = {np.inf: ["inf"], -np.inf: ["-inf"]}  # JSON has no number for them


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """Code 0 is a missing value.

    A number's code is 1 + the count of `edges[feature]` below it. `levels[feature]` is None for a
    numeric feature; otherwise there are no edges, and level i has the code min(i + 1, max_bin).
    """

    names: list[str] | None
    max_bin: int
    edges: list[np.ndarray]
    levels: list[list[Level] | None]
    identifiers: dict[int, bool] = field(default_factory=dict)  # columns of ids, and whether any was text

    @property
    def n_features(self) -> int:
        return len(self.edges)

    @cached_property
    def is_categorical(self) -> np.ndarray:
        return np.array([levels is not None for levels in self.levels])

    @cached_property
    def widths(self) -> np.ndarray:
        """How many codes each feature has, the missing one included. That is at least 2."""
        return np.array([len(edges) + 2 for edges in self._code_edges])

    @cached_property
    def wide_categoricals(self) -> list[int]:
        """The features that have more levels than codes."""
        return [feature for feature, levels in enumerate(self.levels) if len(levels or ()) > self.max_bin]

    @cached_property
    def numberings(self) -> dict[int, Numbering]:
        """For each categorical feature, the level code of each level."""
        return {
            at: Numbering.of(own, at in self.identifiers)
            for at, own in enumerate(self.levels)
            if own is not None
        }

    def thresholds(self, precision: np.dtype) -> np.ndarray:
        """The edges as the binning kernels search them."""
        if precision not in self._thresholds:
            self._thresholds[precision] = search_tables(self._code_edges, precision)
        return self._thresholds[precision]

    @cached_property
    def sparse_coding(self) -> SparseCoding:
        return SparseCoding.of(self.edges, self.widths)

    def picked(self, columns: np.ndarray) -> "Schema":
        """Of just those columns, which are then matched by position."""
        edges, levels = [self.edges[at] for at in columns], [self.levels[at] for at in columns]
        ids = {place: self.identifiers[at] for place, at in enumerate(columns) if at in self.identifiers}
        return Schema(None, self.max_bin, edges, levels, ids)

    def blocks(self, X: Any, backend: Backend, n_jobs: int | None = None) -> Blocks:
        """Checks X at once, and bins it as the result is iterated. Use both inside `backend.active()`."""
        return Blocks(self, X, backend, n_jobs)

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        levels = [own and [INFINITE_LEVELS.get(level, level) for level in own] for own in self.levels]
        counts = np.array([len(edges) for edges in self.edges], np.int32)
        meta: dict[str, Any] = {"names": self.names, "max_bin": self.max_bin, "levels": levels}
        meta |= {"identifiers": [*map(list, self.identifiers.items())]} if self.identifiers else {}
        return meta, {"edges": np.concatenate(self.edges), "edge_counts": counts}

    @classmethod
    def from_state(cls, meta: Any, arrays: Any) -> Self:
        """The inverse of `to_state`. Raises ValueError for a state that it could not have given."""
        _require(isinstance(meta, dict) and {"names", "max_bin", "levels"} <= set(meta), "a field is absent")
        _require("edges" in arrays and "edge_counts" in arrays, "an array is absent")
        names, max_bin, levels = meta["names"], meta["max_bin"], meta["levels"]
        _require(type(max_bin) is int and 2 <= max_bin < CODES, "max_bin is out of range")
        edges = _checked_edges(np.asarray(arrays["edges"]), np.asarray(arrays["edge_counts"]), max_bin)
        _require(names is None or _is_distinct_list(names, {str}), "the names are not distinct strings")
        _require(names is None or len(names) == len(edges), "there is not one name for each feature")
        _require(isinstance(levels, list) and len(levels) == len(edges), "the levels are not by feature")
        for own_edges, own_levels in zip(edges, levels, strict=True):
            _require(own_levels is None or not len(own_edges), "a categorical feature has edges")
        levels = [None if own is None else _checked_levels(own) for own in levels]
        return cls(names, max_bin, edges, levels, _checked_identifiers(meta.get("identifiers", [])))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Schema)
            and (self.names, self.max_bin, self.levels) == (other.names, other.max_bin, other.levels)
            and all(map(np.array_equal, self.edges, other.edges))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Leaves out what is cached."""
        return type(self), (self.names, self.max_bin, self.edges, self.levels, self.identifiers)

    def __repr__(self) -> str:
        return f"Schema({self.n_features} features, {self.is_categorical.sum()} categorical)"

    @cached_property
    def _thresholds(self) -> dict[np.dtype, np.ndarray]:
        return {}

    @property
    def _code_edges(self) -> list[np.ndarray]:
        return [
            edges if levels is None else level_edges(len(levels), self.max_bin)
            for edges, levels in zip(self.edges, self.levels, strict=True)
        ]


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(f"the schema is invalid: {problem}")


def _is_distinct_list(items: Any, types: set[type]) -> bool:
    return isinstance(items, list) and set(map(type, items)) <= types and len(set(items)) == len(items)


def _checked_edges(joined: np.ndarray, counts: np.ndarray, max_bin: int) -> list[np.ndarray]:
    _require(joined.ndim == 1 and joined.dtype == np.float64, "the edges are not a float64 vector")
    _require(counts.ndim == 1 and counts.dtype.kind == "i" and len(counts), "the edge counts are malformed")
    _require(counts.min() >= 0 and counts.max() < max_bin, "an edge count is out of range")
    _require(counts.sum() == len(joined), "the edge counts do not add up")
    edges = np.split(joined.copy(), np.cumsum(counts)[:-1])
    increasing = all((own[:-1] < own[1:]).all() for own in edges)
    _require(increasing and (joined < np.inf).all(), "the edges do not increase")
    return edges


def _checked_identifiers(stored: Any) -> dict[int, bool]:
    _require(isinstance(stored, list), "the columns of ids are not a list")
    for pair in stored:
        is_pair = isinstance(pair, list) and [*map(type, pair)] == [int, bool]
        _require(is_pair, "a column of ids is malformed")
    return dict(stored)


def _checked_levels(stored: Any) -> list[Level]:
    _require(isinstance(stored, list), "levels are not a list")
    levels = [float(level[0]) if level in INFINITE_LEVELS.values() else level for level in stored]
    valid = _is_distinct_list(levels, {str, int, float, bool}) and all(level == level for level in levels)
    _require(valid, "levels are not distinct strings and numbers")
    return levels
