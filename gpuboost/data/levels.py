"""Categories: their levels in order of frequency, and each row's level code (0 if missing, or 1, 2, ...)."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from gpuboost.data.arrays import moved
from gpuboost.data.tables import Table, blaming
from gpuboost.data.values import Level
from gpuboost.data.workers import spans
from gpuboost_kernels.steps import Array

PIECE_ROWS = 1 << 19

Piece = tuple[slice, Array, list[Level | None]]  # rows, their places in a list of values, and that list


def learn_levels(table: Table, feature: int) -> tuple[list[Level], Array]:
    """The levels, most frequent first and ties by value (numbers before strings), and the level codes."""
    xp, pieces, counts = table.xp, [], np.zeros(1, np.int64)
    arrivals: dict[Any, int] = {None: 0}  # numbers the values until their frequencies are known
    for rows, places, values in _pieces(table, feature):
        numbers = [arrivals.setdefault(value, len(arrivals)) for value in values]
        counts = np.pad(counts, (0, len(arrivals) - len(counts)))
        np.add.at(counts, numbers, moved(xp.bincount(places, minlength=len(values)), xp, np))
        pieces.append((rows, _renumbered(xp, places, numbers, len(arrivals))))
    levels = sorted(value for value in arrivals if not isinstance(value, str | None))
    levels += sorted(value for value in arrivals if isinstance(value, str))
    levels.sort(key=dict(zip(arrivals, counts.tolist(), strict=True)).__getitem__, reverse=True)
    numbering = number_levels(levels)
    lookup = xp.asarray(
        np.array([numbering.get(value, 0) for value in arrivals], np.min_scalar_type(len(levels)))
    )
    codes = xp.empty(len(table), lookup.dtype)
    for rows, places in pieces:
        codes[rows] = lookup.take(places)
    return levels, codes


def match_levels(table: Table, feature: int, numbering: Mapping[Any, int]) -> Array:
    """The level codes under a known numbering, in which unseen values are missing."""
    codes = table.xp.empty(len(table), np.min_scalar_type(len(numbering)))
    for rows, places, values in _pieces(table, feature):
        codes[rows] = _renumbered(
            table.xp, places, [numbering.get(each, 0) for each in values], len(numbering)
        )
    return codes


def number_levels(levels: list[Level]) -> dict[Level, int]:
    return {level: code for code, level in enumerate(levels, 1)}


def _pieces(table: Table, feature: int) -> Iterator[Piece]:
    for stretch, part in table.parts([feature]):
        column = part.column(feature)
        with blaming(table.label(feature)):
            for rows in spans(0, len(part), PIECE_ROWS):
                in_table = slice(stretch.start + rows.start, stretch.start + rows.stop)
                yield in_table, *column.factorize(part.source_rows(rows))


def _renumbered(xp: Any, places: Array, numbers: list[int], largest: int) -> Array:
    return xp.asarray(np.array(numbers, np.min_scalar_type(largest))).take(places)
