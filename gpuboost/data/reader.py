"""Brings a table to the backend as floats, one bounded tile at a time."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np

from gpuboost.data.arrays import moved
from gpuboost.data.columns import Rows
from gpuboost.data.tables import Table, blaming
from gpuboost.data.workers import COPY_CELLS, Workers, spans
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.cuda.upload import PINNED_BYTES, Uploader
from gpuboost_kernels.portable.binning import Tile
from gpuboost_kernels.steps import Array

TILE_BYTES = PINNED_BYTES
TILE_COLUMNS = 64  # of a table stored by column: whole cache lines of codes, and long runs of each column
TRANSPOSE_CELLS = 1 << 17  # what a thread transposes at a time, within the cache


class Reader:
    """`level_codes`, by feature, stand in for the categorical columns."""

    def __init__(
        self,
        table: Table,
        level_codes: dict[int, Array],
        backend: Backend,
        workers: Workers,
        precision: np.dtype | None = None,
    ) -> None:
        self.table, self.backend, self.workers = table, backend, workers
        self.precision = table.precision(without=level_codes) if precision is None else precision
        self._level_codes = level_codes
        cells = len(table) * max(table.n_features, 2)  # a weighted sample has up to twice the rows
        self._capacity = min(TILE_BYTES // self.precision.itemsize, cells)
        self._uploader: Uploader | None = None
        self._buffer: Array | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._uploader is not None:
            self._uploader.close()
        self._uploader = self._buffer = None

    def tiles(self, features: slice) -> Iterator[Tile]:
        """Covers every row of those features. A tile is valid until the next one is made."""
        table, width = self.table, features.stop - features.start
        if self._is_usable_in_place():
            yield self._in_place(features)
            return
        if not table.is_row_major or (self._level_codes and table.xp is not np):  # copied a column at a time
            width = min(width, TILE_COLUMNS)
        for columns in spans(features.start, features.stop, width):
            for rows in spans(0, len(table), max(1, self._capacity // width)):
                height, count = rows.stop - rows.start, columns.stop - columns.start
                values = self._stage(rows, height, columns, table.is_row_major)
                down, across = (count, 1) if table.is_row_major else (1, height)
                yield Tile(values, down, across, height, count, rows.start, columns.start)

    def columns(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        """Blocks of features, and a (features, rows) array that may be overwritten."""
        height = len(self.table.select(rows))
        for features in spans(0, self.table.n_features, max(1, self._capacity // height)):
            if self.backend.xp is not np and self.table.is_row_major:  # a GPU transposes faster
                values = self._stage(rows, height, features, row_major=True)
                yield features, self.backend.xp.ascontiguousarray(values.reshape(height, -1).T)
            else:
                yield features, self._stage(rows, height, features, row_major=False).reshape(-1, height)

    def _is_usable_in_place(self) -> bool:
        table, matrix = self.table, self.table.matrix
        return (
            matrix is not None
            and table.xp is self.backend.xp
            and matrix.dtype == self.precision
            and (matrix.flags.c_contiguous or matrix.flags.f_contiguous)
            and getattr(matrix.flags, "aligned", True)
            and isinstance(table.kept, range)
            and not self._level_codes
        )

    def _in_place(self, features: slice) -> Tile:
        matrix: Array = self.table.matrix
        by_row = matrix.flags.c_contiguous
        down, across = (matrix.shape[1], 1) if by_row else (1, matrix.shape[0])
        origin = int(self.table.kept[0]) * down + features.start * across
        values = (matrix if by_row else matrix.T).reshape(-1)[origin:]
        return Tile(values, down, across, len(self.table), features.stop - features.start, 0, features.start)

    def _stage(self, rows: Rows, height: int, features: slice, row_major: bool) -> Array:
        """Copies a rectangle to a flat array on the backend."""
        xp, width = self.backend.xp, features.stop - features.start

        def fill(flat: Array) -> None:
            out = flat.reshape(height, width) if row_major else flat.reshape(width, height).T
            self._fill(out, rows, features)

        home = xp if self.table.xp is np else self.table.xp
        if self._buffer is None:  # one is enough: a GPU bins a tile in a small part of the time of its copy
            self._buffer = home.empty(self._capacity, self.precision)
        flat = self._buffer[: height * width]
        if home is self.table.xp:
            fill(flat)
        else:
            self._uploader = self._uploader or Uploader(xp, self._capacity, self.precision)
            self._uploader.send(flat, fill)
        return moved(flat, home, xp)

    def _fill(self, out: Array, rows: Rows, features: slice) -> None:
        """CuPy's device, stream and allocator belong to this thread, so only host copies are shared out."""
        table, (height, width) = self.table, out.shape
        on_host, numbers = table.xp is np, range(features.start, features.stop)
        if table.matrix is not None:
            cells = COPY_CELLS if out.flags.c_contiguous == table.is_row_major else TRANSPOSE_CELLS
            pieces = spans(0, height, max(1, cells // width) if on_host else height)
            self.workers.map(partial(self._copy_rows, out, rows, features), pieces, out.size)
        parts = [
            (out[piece, column], _part(rows, piece), feature)
            for column, feature in enumerate(numbers)
            if table.matrix is None or feature in self._level_codes
            for piece in spans(0, height, COPY_CELLS if on_host else height)
        ]
        self.workers.map(self._copy_column, parts, out.size if on_host else 0)

    def _copy_rows(self, out: Array, rows: Rows, features: slice, piece: slice) -> None:
        matrix: Array = self.table.matrix
        out[piece] = matrix[:, features][self.table.source_rows(_part(rows, piece))]

    def _copy_column(self, part: tuple[Array, Rows, int]) -> None:
        out, rows, feature = part
        if feature in self._level_codes:
            codes = self._level_codes[feature][rows]
            out[...] = self.table.xp.where(codes, codes, np.float32(np.nan))
        else:
            with blaming(self.table.label(feature)):
                out[...] = self.table.columns[feature].numbers(self.table.source_rows(rows))


def _part(rows: Rows, piece: slice) -> Any:
    return (
        slice(rows.start + piece.start, rows.start + piece.stop) if isinstance(rows, slice) else rows[piece]
    )
