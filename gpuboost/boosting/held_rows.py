"""Which rows early stopping holds out."""

from typing import Any

import numpy as np

from gpuboost.data import Dataset
from gpuboost.data.row_arrays import row_array
from gpuboost.losses.examples import on_host
from gpuboost_kernels.portable.hashing import HOLDOUT, draw_key, mix


def groups_of(dataset: Dataset, groups: Any) -> np.ndarray | None:
    """What must stay whole, by row of the dataset: the user's groups, or else queries.

    There may be a group for each of its rows, or for each row of its table, rows of weight 0 included.
    """
    if groups is None:
        return None if dataset.qid is None else on_host(dataset.qid)
    rows = (
        len(dataset) if hasattr(groups, "__len__") and len(groups) == len(dataset) else dataset.source_length
    )
    groups = on_host(row_array(groups, "groups", rows, dataset.backend))
    return groups if rows == len(dataset) else dataset.kept(groups)


def held_out(
    rows: int, share: float, split: str, seed: int, groups: np.ndarray | None, classes: np.ndarray | None
) -> np.ndarray:
    """A mask of about that share of the rows. Groups stay whole, and every class stays in training."""
    if groups is None:
        units = lasts = np.arange(rows)
    else:
        _, from_end, units = np.unique(groups[::-1], return_index=True, return_inverse=True)
        lasts, units = rows - 1 - from_end, units[::-1]
    with np.errstate(over="ignore"):
        keys = -lasts if split == "last" else mix(draw_key(seed, 0, HOLDOUT), lasts.view(np.uint64))
    held = np.zeros(len(lasts), bool)
    if groups is None and classes is not None and split == "random":
        order = np.argsort(classes, kind="stable")
        for members in np.split(order, np.flatnonzero(np.diff(classes[order])) + 1):
            held[members[_smallest(keys[members], share, 0)]] = True
    else:
        held[_smallest(keys, share, int(groups is not None))] = True
    if classes is not None:
        lost = np.setdiff1d(classes[held[units]], classes[~held[units]])
        held[units[np.isin(classes, lost)]] = False
    return held[units]


def _smallest(keys: np.ndarray, share: float, least: int) -> np.ndarray:
    count = min(max(round(share * len(keys)), least), len(keys) - 1)
    return np.argpartition(keys, count)[:count]
