"""Measures what a grouping of rows explains, by predicting each half of the buckets from the other."""

import numpy as np

from gpuboost.encoding.ordered import ONE, add_row, shrunk
from gpuboost.encoding.residuals import MASS, RESIDUAL
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.peers import ALONE
from gpuboost_kernels.portable import exact_sum
from gpuboost_kernels.portable.maths import F
from gpuboost_kernels.steps import Array, Scalar

PRIORS = 1.0, 4.0, 16.0, 64.0, 256.0
RUN = 16  # cells whose gains are added in order, as float32


class HeldOut:
    """The sums of `values` by cell and half, and the prior under which they predict best.

    `gain` is the fall in squared error that it brings, as a share of the residuals' original variance.
    All the peers together have that many `rows`.
    """

    def __init__(
        self, backend: Backend, values: Array, buckets: Array, cells: Array, size: int, rows: int
    ) -> None:
        xp, count = backend.xp, len(cells)
        self._backend, self._args = backend, (xp.zeros((size, 2, 2), np.int64), values, buckets, cells)
        limbs, priors = (
            xp.zeros((len(PRIORS), exact_sum.LIMBS), np.int64),
            backend.to_device(np.array(PRIORS, F)),
        )
        backend.run(
            backend.scatter(_add_to_half, count, self._args[0].reshape(-1), values, buckets, cells),
            backend.among(ALONE).sum(_gain, -(-size // RUN), limbs, self._args[0], priors),
        )
        gains = [exact_sum.total(lane) / rows for lane in backend.to_host(limbs).tolist()]
        self.gain, self.prior = max(zip(gains, PRIORS, strict=True))

    def take_out(self) -> None:
        """Leaves in `values` only what the cells do not explain."""
        table, values, _, cells = self._args
        self._backend.run(self._backend.map(_take_out, len(cells), table, values, cells, F(self.prior)))


def _add_to_half(row: int, table: Array, values: Array, buckets: Array, cells: Array) -> None:
    add_row(table, 2 * np.int64(cells[row]) + (buckets[row] & 1), values, row)


def _gain(number: int, lane: int, table: Array, priors: Array) -> Scalar:
    """Of a run of cells. A step s lowers the squared error of residuals R and masses M by s (2 R - s M)."""
    gain = F(0)
    for cell in range(number * RUN, min((number + 1) * RUN, len(table))):
        sums = table[np.uint64(cell)]
        for half in range(2 if sums[0, MASS] and sums[1, MASS] else 0):
            step = shrunk(sums[1 - half, RESIDUAL], sums[1 - half, MASS], priors[lane])
            gain += step * (F(2) * F(sums[half, RESIDUAL]) - step * F(sums[half, MASS]))
    return gain / ONE


def _take_out(row: int, table: Array, values: Array, cells: Array, prior: Scalar) -> None:
    sums = table[cells[row]]
    step = shrunk(sums[0, RESIDUAL] + sums[1, RESIDUAL], sums[0, MASS] + sums[1, MASS], prior)
    values[RESIDUAL, row] -= step * values[MASS, row]
