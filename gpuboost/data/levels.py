"""Categories: their levels in order of frequency, and each row's level code (0 if missing, or 1, 2, ...)."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from operator import countOf
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gpuboost.data.arrays import moved
from gpuboost.data.numbering import Numbering
from gpuboost.data.tables import Table, blaming
from gpuboost.data.values import Level
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.peers import Peers
from gpuboost_kernels.portable.layout import CODES
from gpuboost_kernels.steps import Array

PIECE_ROWS = 1 << 19
IDENTIFIER_SHARE = 0.98  # values that occur once and fill so much of a column teach nothing: they are dropped

Piece = tuple[slice, Array, list[Level | None]]  # rows, their places in a list of values, and that list


class Census(NamedTuple):
    """A column's values, numbered as they arrive until their frequencies are known."""

    counts: dict[Level | None, int]  # in order of arrival
    pieces: list[tuple[slice, Array]]  # rows, and their values' places in that order


def learn_levels(
    table: Table, features: list[int], peers: Peers, workers: Workers
) -> tuple[dict[int, list[Level]], dict[int, bool], dict[int, Array]]:
    """By feature: the levels, `Schema.identifiers`, and the level codes."""
    cells = table.host_cells(len(features))
    censuses = dict(zip(features, workers.map(partial(_census, table), features, cells), strict=True))
    counts = peers.gather({feature: census.counts for feature, census in censuses.items()})
    levels, identifiers = {}, {}
    for feature in features:
        totals = _totals([own[feature] for own in counts])
        if countOf(totals.values(), 1) >= max(CODES, IDENTIFIER_SHARE * totals.total()):
            identifiers[feature] = any(isinstance(value, str) for value in totals)
            totals = Counter({value: count for value, count in totals.items() if count > 1})
        levels[feature] = _by_frequency(totals)
    codes = workers.map(
        lambda feature: _codes(table, censuses.pop(feature), levels[feature]), features, cells
    )
    return levels, identifiers, dict(zip(features, codes, strict=True))


def _census(table: Table, feature: int) -> Census:
    xp, pieces, counts = table.xp, [], np.zeros(1, np.int64)
    arrivals: dict[Level | None, int] = {None: 0}
    for rows, places, values in _pieces(table, feature):
        numbers = np.array([arrivals.setdefault(value, len(arrivals)) for value in values])
        counts = np.append(counts, np.zeros(len(arrivals) - len(counts), np.int64))
        np.add.at(counts, numbers, moved(xp.bincount(places, minlength=len(values)), xp, np))
        pieces.append((rows, _renumbered(xp, places, numbers, len(arrivals))))
    return Census(dict(zip(arrivals, counts.tolist(), strict=True)), pieces)


def _totals(parts: list[dict[Any, int]]) -> Counter[Any]:
    counts: Counter[Any] = Counter()
    for part in parts:
        counts.update(part)
    counts.pop(None, None)
    return counts


def _by_frequency(counts: Counter[Any]) -> list[Level]:
    """The most frequent first, and ties by value: numbers before strings."""
    levels = sorted([value for value in counts if not isinstance(value, str)])
    levels += sorted([value for value in counts if isinstance(value, str)])
    return sorted(levels, key=counts.__getitem__, reverse=True)


def _codes(table: Table, census: Census, levels: list[Level]) -> Array:
    numbering: dict[Any, int] = Numbering.of(levels)
    numbers = np.array([numbering.get(value, 0) for value in census.counts], np.min_scalar_type(len(levels)))
    codes, lookup = table.xp.empty(len(table), numbers.dtype), table.xp.asarray(numbers)
    for rows, places in census.pieces:
        codes[rows] = lookup.take(places)
    return codes


def match_levels(table: Table, feature: int, numbering: Numbering) -> Array:
    """The level codes under a known numbering, in which unseen values are missing."""
    codes = table.xp.empty(len(table), np.min_scalar_type(len(numbering)))
    for rows, places, values in _pieces(table, feature):
        with blaming(table.label(feature)):
            numbers = [numbering.get(each) or numbering.code_of_unseen(each) for each in values]
        codes[rows] = _renumbered(table.xp, places, numbers, len(numbering))
    return codes


def _pieces(table: Table, feature: int) -> Iterator[Piece]:
    for stretch, part in table.parts([feature]):
        column = part.column(feature)
        with blaming(table.label(feature)):
            for rows in spans(0, len(part), PIECE_ROWS):
                in_table = slice(stretch.start + rows.start, stretch.start + rows.stop)
                yield in_table, *column.factorize(part.source_rows(rows))


def _renumbered(xp: Any, places: Array, numbers: ArrayLike, largest: int) -> Array:
    return xp.asarray(np.array(numbers, np.min_scalar_type(largest))).take(places)
