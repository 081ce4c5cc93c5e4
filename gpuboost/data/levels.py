"""Categories: their levels in order of frequency, and each row's level code (0 if missing, or 1, 2, ...)."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gpuboost_kernels.steps import Array

from gpuboost.data.arrays import moved
from gpuboost.data.tables import Table, blaming
from gpuboost.data.values import Level
from gpuboost.data.workers import spans

PIECE_ROWS = 1 << 19

Piece = tuple[slice, Array, list[Level | None]]  # rows, their places in a list of values, and that list


def learn_levels(table: Table, feature: int) -> tuple[list[Level], Array]:
    """The levels, most frequent first and ties by value (numbers before strings), and the level codes."""
    pieces, counts = [], Counter[Any]()
    for rows, places, values in _pieces(table, feature):
        tally = moved(table.xp.bincount(places, minlength=len(values)), table.xp, np)
        for value, count in zip(values, tally.tolist(), strict=True):
            counts[value] += count
        pieces.append((rows, places.astype(np.min_scalar_type(len(values))), values))
    del counts[None]
    levels = sorted(value for value in counts if not isinstance(value, str))
    levels += sorted(value for value in counts if isinstance(value, str))
    levels.sort(key=counts.__getitem__, reverse=True)
    return levels, _level_codes(table, iter(pieces), number_levels(levels))


def match_levels(table: Table, feature: int, numbering: Mapping[Any, int]) -> Array:
    """The level codes under a known numbering, in which unseen values are missing."""
    return _level_codes(table, _pieces(table, feature), numbering)


def number_levels(levels: list[Level]) -> dict[Level, int]:
    return {level: code for code, level in enumerate(levels, 1)}


def _pieces(table: Table, feature: int) -> Iterator[Piece]:
    column = table.column(feature)
    with blaming(table.label(feature)):
        for rows in spans(0, len(table), PIECE_ROWS):
            yield rows, *column.factorize(table.source_rows(rows))


def _level_codes(table: Table, pieces: Iterator[Piece], numbering: Mapping[Any, int]) -> Array:
    codes = table.xp.empty(len(table), np.min_scalar_type(len(numbering)))
    for rows, places, values in pieces:
        lookup = np.array([numbering.get(value, 0) for value in values], codes.dtype)
        codes[rows] = table.xp.asarray(lookup).take(places)
    return codes
