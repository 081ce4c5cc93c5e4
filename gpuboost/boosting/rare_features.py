"""Leaves out of the histograms the sparse features that too few rows store for any split.

One child of a split has only rows that store the feature. So the trees stay the same, and since most words
of a text are rare, the histograms become far smaller.
"""

from dataclasses import replace

import numpy as np

from gpuboost.boosting.shapes import Shape
from gpuboost.data.sparse_codes import stored_counts
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins, cell_offsets
from gpuboost_kernels.portable.sparse import SparseRows

MOST_ENTRIES_PER_CELL = 32  # with more, the histograms' size matters less than the copy of the entries
MOST_KEPT_SHARE = 0.8  # of the cells, for that copy to pay


def without_rare_features(backend: Backend, bins: Bins, shape: Shape) -> tuple[Bins, Shape]:
    """The new `bins.rows` serve only for histograms. `bins.columns` keep every feature."""
    if not isinstance(bins.rows, SparseRows):
        return bins, shape
    xp, whole, sizes = backend.xp, bins.rows.entries, np.diff(cell_offsets(shape.features["width"]))
    least, most_kept = max(shape.settings.min_child_samples, 1), MOST_KEPT_SHARE * sizes.sum()
    is_common = shape.features["width"] - 2 >= least  # each edge stands for a stored value
    if sizes[is_common].sum() > most_kept or len(whole.cells) > MOST_ENTRIES_PER_CELL * sizes.sum():
        return bins, shape
    is_kept = stored_counts(bins.rows, backend) >= least
    is_kept[0] = True
    if sizes[is_kept].sum() > most_kept:
        return bins, shape
    features = shape.features[is_kept]
    offsets = cell_offsets(features["width"])
    features["offset"] = offsets[:-1]
    targets = np.full(sizes.sum(), -1, np.int32)
    targets[np.repeat(is_kept, sizes)] = np.arange(offsets[-1])

    cells, kept_before = backend.to_device(targets)[whole.cells], xp.zeros(len(whole.cells) + 1, np.int64)
    kept_before[1:] = cells >= 0
    xp.cumsum(kept_before, out=kept_before)
    entries = whole._replace(
        starts=kept_before[whole.starts],
        cells=cells[cells >= 0].view(np.uint32),
        offsets=backend.to_device(offsets.astype(np.uint32)),
        zero_codes=whole.zero_codes[backend.to_device(features["column"])],
    )
    narrowed = replace(shape, features=features, interactions=shape.interactions[is_kept])
    return Bins(SparseRows(entries), bins.columns), narrowed
