"""Small tables on the CPU, where describing and launching kernels would cost more than running them.

The kernels of a request are noted once, on buffers that are kept. Later calls fill the buffers and replay
them in one native call. Sizes are rounded up, so a few recordings serve tables of any length.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from gpuboost.data import Block
from gpuboost.data.binning import empty_bins, unwatched
from gpuboost.data.blocks import level_codes_of
from gpuboost.data.columns import FLOAT64, precision_for
from gpuboost.data.picking import PickedMatrix, PickedSparse, is_plain
from gpuboost.data.reader import Reader
from gpuboost.data.sparse_binning import bin_picked
from gpuboost.data.tables import Table
from gpuboost.data.workers import Workers
from gpuboost.encoding import Encoding
from gpuboost.encoding.writing import widened
from gpuboost.losses.examples import check_offsets_shape
from gpuboost.model.batches import Batch, Work
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.binning import Tile
from gpuboost_kernels.steps import Array

MOST_BYTES = 4 << 20  # of a table and the work on it
MOST_SHAPES = 64  # a model keeps the recordings of those that it used last
WORK_PER_THREAD = 3 << 16  # less is done before another thread wakes
SERIAL = Workers(1)


WorkFor = Callable[[Backend, Array], Work]  # given the offsets or None; all its computing is in `backend.run`


class Request(NamedTuple):
    name: Hashable  # tells it from the model's other requests
    work_for: WorkFor
    bytes_per_row: int
    cost: int  # of a row, in walks down a tree


class Sizes(NamedTuple):
    rows: int
    precision: np.dtype
    entries: int = 0  # if the table is sparse
    has_offsets: bool = True
    threads: int = 1


class Pool:
    """Copies of a program. A thread takes one out while it uses it, so no lock can be caught in a fork."""

    def __init__(self) -> None:
        self._idle: list[Callable[..., np.ndarray]] = []

    def call(self, make: Callable[[], Callable[..., np.ndarray]], *arguments: Any) -> np.ndarray:
        try:
            program = self._idle.pop()
        except IndexError:
            program = make()
        try:
            return program(*arguments)
        finally:
            self._idle.append(program)


class Recording:
    """For one thread at a time. Rows that a call does not fill keep earlier values, which do no harm."""

    def __init__(self, replays: "Replays", work_for: WorkFor, shape: Sizes, places: Array = None) -> None:
        from gpuboost_kernels.cpu.tape import Tape  # LLVM is slow to import

        self._schema = replays.encoding.schema
        self.tape, encoding, rows = Tape(shape.threads, replays.plans), replays.encoding, shape.rows
        if shape.entries:
            self.values = np.zeros(shape.entries, shape.precision)
            self.starts, self.columns = np.zeros(rows + 1, np.int32), np.zeros(shape.entries, np.int32)
            compressed = self.starts, self.columns, self.values
            codes = bin_picked(compressed, places, encoding.schema.sparse_coding, self.tape)
        else:
            self.values = np.zeros((rows, encoding.schema.n_features), shape.precision)
            codes = _codes(self.values, encoding, self.tape)
        self.offsets = np.zeros((rows * shape.has_offsets, replays.outputs))
        work = work_for(self.tape, self.offsets if shape.has_offsets else None)
        self._out, self._replay = work(Batch(slice(0, rows), codes)), self.tape.program()

    def __call__(self, table: Table, offsets: Array | None) -> np.ndarray:
        rows = len(table)
        self._load(table)
        if offsets is not None:
            check_offsets_shape(offsets, rows, self.offsets.shape[1])
            self.offsets[:rows] = offsets.reshape(rows, -1)
        return self.result(rows)

    def result(self, rows: int) -> np.ndarray:
        self._replay()
        return self._out[:rows].copy()

    def _load(self, table: Table) -> None:
        rows, schema = len(table), self._schema
        if isinstance(table, PickedSparse):
            starts, columns, values = table.compressed()
            self.starts[: rows + 1], self.starts[rows + 1 :] = starts, starts[-1]
            self.columns[: len(values)], self.values[: len(values)] = columns, values
            return
        table = table.copied(SERIAL) if isinstance(table, PickedMatrix) else table
        if table.matrix is not None and not schema.numberings:
            self.values[:rows] = table.matrix[table.source_rows(slice(None))]
            return
        with Reader(table, level_codes_of(table, schema, SERIAL), self.tape, SERIAL) as reader:
            for features, values in reader.columns(slice(0, rows)):
                self.values[:rows, features] = values.T


class Replays:
    """A model's recordings."""

    def __init__(self, encoding: Encoding, outputs: int) -> None:
        self.encoding, self.outputs = encoding, outputs
        self.plans: dict[int, Any] = {}
        self._pool: Callable[[Hashable, Sizes], Pool] = lru_cache(MOST_SHAPES)(lambda *_: Pool())

    def run(
        self, request: Request, table: Table, backend: Backend, offsets: Array | None
    ) -> np.ndarray | None:
        """The request's result, or None if the table is not a small one for the CPU."""
        if backend.xp is not np or not (shape := self._shape(request, table, backend, offsets is not None)):
            return None
        places = table.picks.places if isinstance(table, PickedSparse) else None
        make = partial(Recording, self, request.work_for, shape, places)
        return self._pool(request.name, shape).call(make, table, offsets)

    def _shape(self, request: Request, table: Table, backend: Any, has_offsets: bool) -> Sizes | None:
        schema, entries = self.encoding.schema, 0
        if is_plain(table):
            precision = table.precision(without=schema.numberings)
        elif isinstance(table, PickedMatrix):
            precision = precision_for(table.source.dtype)
        elif isinstance(table, PickedSparse):
            precision, entries = table.source.dtype, 1 << len(table.source.data).bit_length()
        else:
            return None
        precision = FLOAT64 if schema.wide_categoricals else precision  # it must hold every level code
        rows = _rounded_up(len(table))
        values = entries or rows * table.n_features
        if rows * (table.n_features + request.bytes_per_row) + values * precision.itemsize > MOST_BYTES:
            return None
        threads = min(backend.threads, (rows * request.cost + values) // WORK_PER_THREAD) or 1
        return Sizes(rows, precision, entries, has_offsets, threads)


def _rounded_up(rows: int) -> int:
    """To three significant bits."""
    step = 1 << max(rows.bit_length() - 3, 0)
    return -(-rows // step) * step


def _codes(values: np.ndarray, encoding: Encoding, backend: Backend) -> Array:
    """Runs, in kernels alone, what turns numbers and level codes into the codes that trees split on."""
    schema, (rows, features) = encoding.schema, values.shape
    coding = unwatched(schema.thresholds(values.dtype), np)
    bins = empty_bins(rows, features, backend, by_column=False)
    backend.run(backend.bin_values(Tile(values.reshape(-1), features, 1, rows, features, 0, 0), coding, bins))
    if not encoding.derived:
        return bins.rows
    wide = np.array(schema.wide_categoricals, np.int64)
    block = Block(bins.rows, np.empty((len(wide), rows), np.int32))
    codes = widened(backend, bins.rows, len(encoding.sources))
    backend.run(backend.map(_complete, rows, values, wide, block, codes))
    encoding.write_derived(backend, block, codes)
    return codes


def _complete(row: int, values: Array, wide: Array, block: Block, codes: Array) -> None:
    """Fills in the block's level codes, and copies its bins to `codes`."""
    for place in range(len(wide)):
        level = values[row, wide[place]]
        block.level_codes[place, row] = level if level == level else 0
    for feature in range(values.shape[1]):
        codes[row, feature] = block.rows[row, feature]
