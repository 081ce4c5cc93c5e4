"""Some of a table's columns, so that the others need not be binned."""

from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from gpuboost.data.columns import ObjectColumn
from gpuboost.data.reader import COPY_CELLS
from gpuboost.data.sparse_tables import SparseTable
from gpuboost.data.tables import Table, blaming
from gpuboost.data.workers import Workers, spans


class Picks(NamedTuple):
    columns: np.ndarray  # increasing
    places: np.ndarray  # int32: each column's place among those, or -1

    @classmethod
    def of(cls, is_picked: np.ndarray) -> Self:
        places = np.where(is_picked, np.cumsum(is_picked) - 1, -1)
        return cls(np.flatnonzero(is_picked), places.astype(np.int32))


@dataclass(frozen=True, kw_only=True)
class PickedMatrix(Table):
    """Its columns are copied only once a bounded run of rows has been selected."""

    source: Any  # NumPy's
    picks: Picks

    def copied(self, workers: Workers) -> Table:
        rows, columns = self.source[self.source_rows(slice(None))], self.picks.columns
        if not rows.flags.c_contiguous:  # `take` would first copy all the columns
            return Table(None, len(columns), range(len(rows)), rows[:, columns])
        matrix = np.empty((len(rows), len(columns)), rows.dtype)
        pieces = spans(0, len(rows), max(1, COPY_CELLS // rows.shape[1]))
        workers.map(lambda piece: rows[piece].take(columns, 1, matrix[piece], "clip"), pieces, matrix.size)
        return Table(None, len(columns), range(len(rows)), matrix)


@dataclass(frozen=True, kw_only=True)
class PickedSparse(Table):
    """Its entries are picked as they are binned, into dense codes."""

    source: Any  # as in `SparseTable`
    picks: Picks

    def compressed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Views of where its rows begin in the source, and of their entries' columns and values."""
        starts = self.source.indptr[self.kept[0] : self.kept[-1] + 2]
        entries = slice(starts[0], starts[-1])
        return starts, self.source.indices[entries], self.source.data[entries]


def is_plain(table: Table) -> bool:
    """It is a run of rows that are all in the host's memory, and not sparse."""
    return type(table) is Table and table.xp is np and isinstance(table.kept, range)


def picked(table: Table, picks: Picks, categorical: Container[int]) -> Table:
    """Of a plain table, or of a run of sparse rows. A bad value is reported even if it is not picked."""
    count = len(picks.columns)
    if isinstance(table, SparseTable):
        return PickedSparse(None, count, table.kept, source=table.source, picks=picks)
    if table.matrix is not None:
        return PickedMatrix(None, count, table.kept, source=table.matrix, picks=picks)
    for feature, column in table.columns.items():
        if isinstance(column, ObjectColumn) and picks.places[feature] < 0:  # no other kind can hold one
            read = column.factorize if feature in categorical else column.numbers
            with blaming(table.label(feature)):
                read(table.source_rows(slice(None)))
    features = picks.columns.tolist()
    labels: list[Any] = [*map(table.label, features)]
    return Table(labels, count, table.kept, columns=dict(enumerate(map(table.columns.__getitem__, features))))
