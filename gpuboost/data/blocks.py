"""Bins a table under a schema that is already known."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gpuboost.data.arrays import moved
from gpuboost.data.binning import apply_edges, empty_bins
from gpuboost.data.columns import ArrayColumn, Column
from gpuboost.data.levels import match_levels
from gpuboost.data.picking import PickedMatrix, PickedSparse
from gpuboost.data.sparse_binning import ENTRY_BYTES, bin_picked, bin_sparse
from gpuboost.data.sparse_tables import SparseTable, refuse_categories
from gpuboost.data.streams import Stream, open_reader
from gpuboost.data.tables import Table, open_table
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import row_bytes
from gpuboost_kernels.steps import Array

if TYPE_CHECKING:
    from gpuboost.data.schema import Schema

BLOCK_BYTES = 64 << 20
BLOCK_ROWS = 1 << 21


class Block(NamedTuple):
    """Some rows, on the backend."""

    rows: Array  # as in `Bins`
    level_codes: Array  # int32 (wide categorical features, rows)


class Blocks:
    """Yields `(first_row, Block)` over a table of `n_rows`, in bounded memory."""

    def __init__(self, schema: "Schema", X: Any, backend: Backend, n_jobs: int | None) -> None:
        self._table = open_matching(X, schema, backend)
        self._schema, self._backend, self.workers = schema, backend, Workers(n_jobs)
        self.n_rows = len(self._table)
        self.on_gpu = self._table.xp is not np  # X is a device array

    def __iter__(self) -> Iterator[tuple[int, Block]]:
        schema = self._schema
        bytes_per_row = row_bytes(schema.n_features) + 4 * len(schema.wide_categoricals)
        if isinstance(self._table, SparseTable):
            bytes_per_row = ENTRY_BYTES * (1 + self._table.source.nnz // self.n_rows)
        elif isinstance(self._table, PickedSparse):  # a GPU gets a copy of each entry's column and value
            bytes_per_row += 16 * (self._table.source.nnz // self.n_rows)
        elif isinstance(self._table, PickedMatrix):
            bytes_per_row += schema.n_features * self._table.source.itemsize
        with self.workers as workers:
            for rows in spans(0, self.n_rows, min(BLOCK_ROWS, max(1, BLOCK_BYTES // bytes_per_row))):
                yield rows.start, encode(self._table.select(rows), schema, self._backend, workers)


def open_matching(X: Any, schema: "Schema", backend: Backend) -> Table:
    """The table's columns in the schema's order: by name if both have names, or else by position."""
    table = open_table(X, backend, schema.names)
    if table.n_features != schema.n_features:
        raise ValueError(
            f"X has {table.n_features} features, but gpuboost is expecting {schema.n_features} "
            "features as input"
        )
    if isinstance(table, SparseTable):
        refuse_categories(schema.numberings)
    decoded = {
        feature: _as_numbers(table, feature)
        for feature, column in table.columns.items()
        if column.is_categorical and not schema.is_categorical[feature]
    }
    return replace(table, columns=table.columns | decoded) if decoded else table


def _as_numbers(table: Table, feature: int) -> Column:
    """Readers of files give a blank column as text, and the numbers in folders' names as categories."""
    if not isinstance(table, Stream):
        places, values = table.columns[feature].factorize(slice(None))
        if not any(isinstance(value, str) for value in values):
            return ArrayColumn(np.array(values, np.float64)[places])
    raise TypeError(
        f"column {table.label(feature)!r} of X holds strings or categories, but it held numbers in training"
    )


def encode(table: Table, schema: "Schema", backend: Backend, workers: Workers) -> Block:
    if isinstance(table, SparseTable):
        rows = bin_sparse(table.rows(), schema.sparse_coding, backend)
        return Block(rows, wide_level_codes(table, {}, schema, backend))
    if isinstance(table, PickedSparse):
        rows = bin_picked(table.compressed(), table.picks.places, schema.sparse_coding, backend)
        return Block(rows, wide_level_codes(table, {}, schema, backend))
    table = table.copied(workers) if isinstance(table, PickedMatrix) else table
    codes = level_codes_of(table, schema, workers)
    bins = empty_bins(len(table), table.n_features, backend, by_column=False)
    with open_reader(table, codes, backend, workers) as reader:
        apply_edges(reader, schema.thresholds(reader.precision), bins)
    return Block(bins.rows, wide_level_codes(table, codes, schema, backend))


def level_codes_of(table: Table, schema: "Schema", workers: Workers) -> dict[int, Array]:
    numberings = schema.numberings
    matched = workers.map(
        lambda feature: match_levels(table, feature, numberings[feature]),
        list(numberings),
        table.host_cells(len(numberings)),
    )
    return dict(zip(numberings, matched, strict=True))


def wide_level_codes(table: Table, codes: dict[int, Array], schema: "Schema", backend: Backend) -> Array:
    """Moves the wide categorical features out of `codes`, into one array on the backend."""
    stacked = backend.xp.empty((len(schema.wide_categoricals), len(table)), np.int32)
    for place, feature in enumerate(schema.wide_categoricals):
        stacked[place] = moved(codes.pop(feature), table.xp, backend.xp)
    return stacked
