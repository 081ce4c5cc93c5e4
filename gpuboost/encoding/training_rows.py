"""Builds the codes that trees are grown on, in which no row's depend on its own label."""

from gpuboost.data import Block
from gpuboost.data.binning import transposed
from gpuboost.data.workers import Workers
from gpuboost.encoding.cells import Cells
from gpuboost.encoding.derived import COUNT, Derived
from gpuboost.encoding.ordered import Grouped, write_ordered
from gpuboost.encoding.residuals import Residuals
from gpuboost.encoding.writing import widened, write_looked_up
from gpuboost.losses.examples import Examples
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array


class TrainingRows:
    """Visits one grouping of the rows at a time, and writes the features that come from it."""

    def __init__(self, examples: Examples, residuals: Residuals, buckets: Array, features: int) -> None:
        self.backend, self.residuals, self._buckets = examples.backend, residuals, buckets
        self._dataset, self._features = examples.dataset, features
        self._rows = widened(self.backend, self._dataset.rows, features, len(examples.rows.scores))

    def visit(self, grouping: Cells) -> None:
        dataset = self._dataset
        self._cells = grouping.of_rows(self.backend, dataset.schema, Block(dataset.rows, dataset.level_codes))
        self._size = len(grouping) + 1

    def grouped(self, lane: int) -> Grouped:
        return Grouped(self.residuals.values[lane], self._buckets, self._cells, self._size)

    def write(self, feature: int, derived: Derived) -> None:
        if derived.kind == COUNT:
            write_looked_up(self.backend, derived, self._cells, self._rows, feature)
            return
        lane = derived.output or 0
        edges = derived.edges / self.residuals.units[lane]
        write_ordered(self.backend, self.grouped(lane), derived.prior, edges, self._rows, feature)

    def bins(self) -> Bins:
        with Workers(self.backend.threads) as workers:
            return Bins(self._rows, transposed(self._rows, self._features, self._dataset.room, workers))
