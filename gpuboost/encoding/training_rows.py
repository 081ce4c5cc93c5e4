"""Builds the codes that trees are grown on, in which no row's depend on its own label."""

from gpuboost.data import Block
from gpuboost.data.binning import transposed
from gpuboost.data.workers import Workers
from gpuboost.encoding.cells import Cells
from gpuboost.encoding.derived import COUNT, Derived
from gpuboost.encoding.ordered import Statistics, ordered_statistics
from gpuboost.encoding.residuals import Residuals
from gpuboost.encoding.writing import widened, write_binned, write_looked_up
from gpuboost.losses.examples import Examples
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array


class TrainingRows:
    """Visits one grouping of the rows at a time, and writes the features that come from it."""

    def __init__(self, examples: Examples, residuals: Residuals, buckets: Array, features: int) -> None:
        self.backend, self.residuals, self.buckets = examples.backend, residuals, buckets
        self.shard = examples.dataset.shard
        self._dataset, self._features = examples.dataset, features
        self._rows = widened(self.backend, self._dataset.rows, features, len(examples.rows.scores))

    def visit(self, grouping: Cells) -> None:
        dataset = self._dataset
        self.cells = grouping.of_rows(self.backend, dataset.schema, Block(dataset.rows, dataset.level_codes))
        self.size = len(grouping) + 1

    def statistics(self, lane: int, prior: float) -> Statistics:
        values = self.residuals.values[lane]
        return ordered_statistics(self.backend, values, self.buckets, self.cells, self.size, prior)

    def write(self, feature: int, derived: Derived, statistics: Statistics | None = None) -> None:
        """`statistics` spares computing them again."""
        if derived.kind == COUNT:
            write_looked_up(self.backend, derived, self.cells, self._rows, feature)
            return
        lane = derived.output or 0
        by_row = (statistics or self.statistics(lane, derived.prior)).by_row
        write_binned(self.backend, by_row, derived.edges / self.residuals.units[lane], self._rows, feature)

    def bins(self) -> Bins:
        with Workers(self.backend.threads) as workers:
            return Bins(self._rows, transposed(self._rows, self._features, self._dataset.room, workers))
