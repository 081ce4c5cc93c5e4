"""Decides which features to derive, and learns them from the training rows."""

import numpy as np

from gpuboost.data import Block
from gpuboost.encoding.cells import Cells
from gpuboost.encoding.derived import COUNT, MIXTURE, TARGET, Derived
from gpuboost.encoding.encoding import Encoding
from gpuboost.encoding.ordered import buckets_of, ordered_statistics
from gpuboost.encoding.residuals import MOST_OUTPUTS, Residuals, lanes_for, sample_of
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost_kernels.portable.layout import Bins

MODES = "auto", "sets", "target"


def learn_encoding(
    examples: Examples, loss: Loss, mode: str, seed: int, allow_sets: bool, allow_pairs: bool
) -> tuple[Encoding, Bins]:
    """The encoding, and the training rows' codes under it. The examples' scores are at the start."""
    backend, dataset, schema = examples.backend, examples.dataset, examples.dataset.schema
    if mode == "sets" and not allow_sets and schema.is_categorical.any():
        raise ValueError('these trees cannot split by sets, so category_encoding must be "auto" or "target"')
    every = mode == "target" or not allow_sets
    columns = [] if mode == "sets" else dataset.categorical_features if every else schema.wide_categoricals
    if not columns:
        return Encoding.plain(schema), dataset.bins
    residuals, buckets = Residuals(examples, loss), buckets_of(examples, seed)
    standards = tuple(map(residuals.load, range(lanes_for(loss.outputs))))
    block, derived, further = Block(dataset.rows, dataset.level_codes), {}, []
    for column in columns:
        found = Cells.found_in(backend, schema, block, (column,))
        cells, own = found.of_rows(backend, schema, block), []
        for lane, standard in enumerate(standards):
            residuals.load(lane, standard)
            by_row, by_cell = ordered_statistics(backend, residuals.values, buckets, cells, len(found), 10.0)
            edges = _edges(sample_of(backend, by_row), schema.max_bin)
            codes = (1 + edges.searchsorted(np.append(backend.to_host(by_cell), 0))).astype(np.uint8)
            unit = standard.spread / standard.mass * examples.units.scale
            kind, output = (
                MIXTURE if loss.outputs > MOST_OUTPUTS else TARGET,
                lane if loss.outputs > 1 else None,
            )
            own.append(Derived(found, kind, output, codes[:-1], int(codes[-1]), edges * unit, 10.0))
        counts = np.bincount(backend.to_host(cells))
        edges = _edges(np.sort(counts).astype(np.float64), schema.max_bin)
        own.append(Derived(found, COUNT, None, (1 + edges.searchsorted(counts)).astype(np.uint8), 1, edges))
        derived[column] = own[0]
        further += own[1:]
    derived |= dict(enumerate(further, schema.n_features))
    encoding = Encoding(schema, derived, allow_sets, int(seed), standards)
    return encoding, encoding.training_bins(examples, loss)


def _edges(sample: np.ndarray, bins: int) -> np.ndarray:
    edges = np.unique(sample[np.arange(1, bins) * len(sample) // bins])
    return edges[edges < sample[-1]]
