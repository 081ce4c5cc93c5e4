"""Where a table's codes go when the device is short of memory.

The column-major copy is given up first. Then the rows go to pages outside the device's memory.
"""

from dataclasses import dataclass

import numpy as np

from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array

ROW_STATE_BYTES = 48  # what a fit holds for each row and output
WORKSPACE_BYTES = 512 << 20  # for histograms, node tables and binning
NEGLIGIBLE_BYTES = 16 << 20  # not worth asking the device about


@dataclass(frozen=True)
class Room:
    """The memory that is left for codes beside a fit with this many outputs."""

    backend: Backend
    outputs: int = 1

    def holds(self, n_rows: int, bytes_per_row: int, already: int = 0) -> bool:
        """Whether these codes fit. `already` bytes of them are on the device now."""
        size, state = n_rows * bytes_per_row, n_rows * self.outputs * ROW_STATE_BYTES
        if self.backend.memory_limit is not None and size > self.backend.memory_limit:
            return False
        if size + state <= NEGLIGIBLE_BYTES:
            return True
        return size + state + WORKSPACE_BYTES <= self.backend.free_bytes() + already

    def rows(self, n_rows: int, width: int) -> Array:
        """Zeroed row-major codes."""
        if self.holds(n_rows, width):
            return self.backend.xp.zeros((n_rows, width), np.uint8)
        return self.backend.paged((n_rows, width))

    def columns(self, rows: Array, n_features: int) -> Array:
        """An unfilled column-major copy for these rows; one of no features, if it does not fit."""
        fits = not self.backend.is_paged(rows) and self.holds(
            len(rows), rows.shape[1] + n_features, rows.nbytes
        )
        return self.backend.xp.empty((n_features * fits, len(rows)), np.uint8)

    def vacated(self, bins: Bins) -> Bins:
        """The same codes, with whatever does not fit given up."""
        (rows, columns), held = bins, bins.rows.nbytes + bins.columns.nbytes
        if self.backend.is_paged(rows) or self.holds(len(rows), rows.shape[1] + len(columns), held):
            return bins
        if not self.holds(len(rows), rows.shape[1], held):
            rows = self.backend.paged(rows.shape)
            rows[...] = bins.rows
        return Bins(rows, self.columns(rows, 0))
