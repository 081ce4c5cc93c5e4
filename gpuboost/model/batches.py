"""A table as the codes that trees split on, a bounded number of rows at a time."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gpuboost.data.arrays import module_of
from gpuboost.data.transfers import copied, copy_into
from gpuboost.data.workers import spans
from gpuboost.encoding import Encoding
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array

WORKING_BYTES = 64 << 20  # for the caller's arrays of one batch
GPU_BATCHES = 32  # a GPU takes up to this many at once: with few rows, most of it would be idle


class Batch(NamedTuple):
    rows: slice  # of the table
    codes: Array  # uint8 (rows, row_bytes(tree features)), on the backend

    @property
    def bins(self) -> Bins:
        return Bins.of_rows(self.codes)


Work = Callable[[Batch], Array]  # gives an array on the backend, whose first axis is the batch's rows
Finish = Callable[[Array], Array]  # condenses that array once it is where the table is, as into labels


class Batches:
    """Checks the table at once, and encodes it as it is iterated. Use it inside `backend.active()`.

    `bytes_per_row` is the memory that the caller needs to work on a row.
    """

    def __init__(self, encoding: Encoding, table: Any, backend: Backend, bytes_per_row: int) -> None:
        self._encoding, self._backend = encoding, backend
        self._blocks = encoding.schema.blocks(table, backend, backend.threads)
        self.n_rows = self._blocks.n_rows
        budget, bytes_per_row = WORKING_BYTES, max(1, bytes_per_row + len(encoding.derived))
        if backend.xp is not np and self.n_rows * bytes_per_row > budget:
            budget = max(budget, min(GPU_BATCHES * budget, backend.free_bytes() // 8))
        self._most_rows = max(1, budget // bytes_per_row)

    def __iter__(self) -> Iterator[Batch]:
        for first, block in self._blocks:
            for part in spans(0, len(block.rows), self._most_rows):
                level_codes = self._backend.to_device(block.level_codes[:, part])
                codes = self._encoding.apply(self._backend, block.rows[part], level_codes)
                yield Batch(slice(first + part.start, first + part.stop), codes)

    def gather(self, work: Work, finish: Finish | None = None) -> Array:
        return self.joined(((batch.rows, work(batch)) for batch in self), finish)

    def joined(self, parts: Iterable[tuple[slice, Array]], finish: Finish | None = None) -> Array:
        """One array for all the rows: on the GPU if both the table and the backend are."""
        backend, result = self._backend, None
        home = backend.xp if self._blocks.on_gpu else np
        with self._blocks.workers as workers:  # an error ends them here, though the blocks are unfinished
            for rows, part in parts:
                is_whole = len(part) == self.n_rows
                if (finish or is_whole) and module_of(part, backend.xp) is not home:
                    part = copied(part, backend, workers, home)
                part = finish(part) if finish else part
                if is_whole:
                    return part
                if result is None:
                    result = module_of(part, home).empty((self.n_rows, *part.shape[1:]), part.dtype)
                copy_into(result[rows], part, backend, workers)
        return result
