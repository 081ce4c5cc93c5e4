"""Bins the statistics and the counts of one grouping's cells."""

import math
from collections.abc import Iterator

import numpy as np

from gpuboost.data.edges import codes_between, midpoints
from gpuboost.encoding.cells import Cells
from gpuboost.encoding.derived import COUNT, MIXTURE, TARGET, Derived
from gpuboost.encoding.ordered import Statistics, cell_statistics
from gpuboost.encoding.training_rows import TrainingRows

RESOLUTION = 0.25  # of a statistic's standard error. Narrower bins would only give trees more noise to scan
LEAST_NOISE = 1e-6  # of the variance
FEWEST_UNTIED = 8  # rows; trees would only learn the noise of a smaller level by heart


def features_of(
    rows: TrainingRows, cells: Cells, counts: np.ndarray, max_bin: int, has_copies: bool
) -> Iterator[Derived]:
    """A target statistic for each lane, and then the count.

    Where rows were copied, perhaps by their label, counts mislead, so they get a single bin.
    """
    residuals = rows.residuals
    for lane, unit in enumerate(residuals.units):
        statistics = cell_statistics(rows.backend, rows.grouped(lane))
        values, width = statistics.by_cell * unit, RESOLUTION * _standard_error(statistics, counts) * unit
        edges = _edges(values[:-1], counts, max_bin)
        edges = edges[_starts_of_runs(np.floor(edges / width))]
        kind, output = MIXTURE if residuals.mixed else TARGET, lane if residuals.lanes > 1 else None
        yield Derived(cells, kind, output, *_coded(values, edges), statistics.prior)
    values = counts if len(cells.columns) > 1 else _untied(counts)
    edges = np.empty(0) if has_copies else _edges(values, counts, max_bin)
    yield Derived(cells, COUNT, None, *_coded(np.append(values, 0), edges))


def _untied(counts: np.ndarray) -> np.ndarray:
    """Trees can then single out a level whose mean effect is nil, but which interacts with other columns."""
    return counts + (counts >= FEWEST_UNTIED) * np.arange(len(counts)) / (2 * len(counts))


def _standard_error(statistics: Statistics, counts: np.ndarray) -> float:
    """In the cell of an average row."""
    total = int(counts.sum())
    rows = int(np.square(counts.astype(np.uint64)).sum()) / total
    return math.sqrt(max(1 - statistics.gain / total, LEAST_NOISE) * rows) / (rows + statistics.prior)


def _edges(values: np.ndarray, counts: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles over the rows.

    They lie between the values of cells, never among the passing values that one cell shows to
    successive buckets: a tree would take those for different levels.
    """
    order = values.argsort()
    ranked = values[order]
    above = np.flatnonzero(_starts_of_runs(ranked))[1:]
    if len(above) >= bins:
        rows_up_to = counts[order].cumsum()
        quantiles = ranked[rows_up_to.searchsorted(np.arange(1, bins) * rows_up_to[-1] // bins, "right")]
        above = np.maximum(ranked.searchsorted(quantiles), above[0])
        above = above[_starts_of_runs(above)]
    return midpoints(ranked[above - 1], ranked[above])


def _starts_of_runs(ranked: np.ndarray) -> np.ndarray:
    starts = np.ones(len(ranked), bool)
    starts[1:] = ranked[1:] != ranked[:-1]
    return starts


def _coded(values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, int, np.ndarray]:
    """The codes of the cells' values, that of the last (which is for unseen cells), and the edges."""
    codes = codes_between(edges, values)
    return codes[:-1], int(codes[-1]), edges
