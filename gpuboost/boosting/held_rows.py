"""Which rows early stopping holds out."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost.data import Dataset
from gpuboost.data.arrays import first_true, on_host
from gpuboost.data.row_arrays import row_array
from gpuboost.data.shards import Shard
from gpuboost.data.workers import spans
from gpuboost_kernels.portable.hashing import HOLDOUT, draw_key, mix
from gpuboost_kernels.steps import Array

PIECE_ROWS = 1 << 16  # keeps the hash's temporary arrays in the cache
OVERSHOOT = 2  # groups of over so many times the rows to hold out come last, the shortest first
SPARE_DRAWS = 10  # with these, a small class hardly ever has too few contenders


def groups_of(dataset: Dataset, groups: Any) -> np.ndarray | None:
    """What must stay whole, by row of the dataset: the user's groups, or else queries.

    There may be a group for each of its rows, or for each row of its table, rows of weight 0 included.
    """
    if groups is None:
        return None if dataset.qid is None else comparable(dataset.qid)
    are_kept = hasattr(groups, "__len__") and len(groups) == len(dataset)
    shard = dataset.shard if are_kept else dataset.source
    groups = comparable(row_array(groups, "groups", shard.count, dataset.backend, shard.number_of))
    groups = groups if are_kept else dataset.kept(groups)
    if dataset.qid is not None:
        _require_whole(*(dataset.shard.joined(each) for each in (comparable(dataset.qid), groups)))
    return groups


def comparable(names: Array) -> np.ndarray:
    """On the host. Ids that mix numbers with text all become text, so that they can be sorted."""
    if names.dtype == object and len({isinstance(name, str) for name in names}) > 1:
        return np.array([*map(str, names)], object)
    return on_host(names)


def group_keys(shard: Shard, groups: np.ndarray) -> np.ndarray:
    """A number for each row's group, which all peers agree on.

    It is -1 for a group of one row, and for one with most rows, which the rest could teach little.
    """
    lasts, lengths, units = _extents(shard, groups, last=True)
    return np.where((lengths > 1) & (2 * lengths <= shard.total), lasts, -1)[units]


def _require_whole(qid: np.ndarray, groups: np.ndarray) -> None:
    _, firsts, queries = np.unique(qid, return_index=True, return_inverse=True)
    if cell := first_true(groups != groups[firsts][queries]):
        raise ValueError(f"groups must keep each query whole, but they part the query {qid[cell]}")


def held_out(
    shard: Shard,
    share: float,
    split: str,
    seed: int,
    groups: np.ndarray | None,
    classes: np.ndarray | None,
    find_keys: Callable[[], np.ndarray | None] = lambda: None,
) -> np.ndarray:
    """A mask of about that share of the rows. Groups stay whole, and every class stays in training.

    Without groups, rows stay together if `find_keys` gives them the same number. Such copies are as old as
    the first of them.
    """
    classes = np.zeros(shard.count, np.uint8) if classes is None else classes
    sizes = shard.peers.total(np.bincount(classes, minlength=int(shard.limits(classes)[1]) + 1))
    keys = find_keys() if groups is None else groups
    if groups is None and split == "random":
        draws = _draws(shard.numbers() if keys is None else keys, seed)
        counts = _count(sizes, share)
        rows = _contenders(shard, draws, classes, counts, sizes)
        held = np.zeros(shard.count, bool)
        held[rows] = _lowest_of_each_class(shard, draws[rows], classes[rows], counts)
        return held

    def is_in_lost_class(held: np.ndarray) -> np.ndarray:
        return (shard.peers.total(np.bincount(classes[held], minlength=len(sizes))) == sizes)[classes]

    if keys is None:
        held = shard.numbers() >= shard.total - _count(shard.total, share)
        return held & ~is_in_lost_class(held)
    ends, lengths, units = _extents(shard, keys, last=groups is not None)
    too_long = np.maximum(lengths, OVERSHOOT * share * shard.total)
    queue = np.argsort(-ends) if split == "last" else np.lexsort((_draws(ends, seed), too_long))
    while True:
        held = np.zeros(len(ends), bool)
        held[queue[: _nearest_count(lengths[queue], shard.total, share)]] = True
        needed = np.concatenate(shard.peers.gather(np.unique(units[is_in_lost_class(held[units])])))
        if not len(needed):
            return held[units]
        queue = queue[~np.isin(queue, needed)]


def _nearest_count(lengths: np.ndarray, rows: int, share: float) -> int:
    """How many of these groups come nearest to that share of the rows, by the ratio of the odds."""
    taken = lengths.cumsum()
    taken = taken[taken < rows]
    ratios = taken * (1 - share) / ((rows - taken) * share)
    return 1 + int(np.maximum(ratios, 1 / ratios).argmin()) if len(taken) else 0


def _count(sizes: Any, share: float) -> Any:
    return np.minimum(np.rint(share * sizes), np.maximum(sizes - 1, 0)).astype(np.int64)


def _draws(numbers: np.ndarray, seed: int) -> np.ndarray:
    """They are equal only where the numbers are."""
    draws = numbers.astype(np.uint64)
    with np.errstate(over="ignore"):
        for piece in spans(0, len(draws), PIECE_ROWS):
            draws[piece] = mix(draw_key(seed, 0, HOLDOUT), draws[piece])
    return draws


def _contenders(
    shard: Shard, draws: np.ndarray, classes: np.ndarray, counts: np.ndarray, sizes: np.ndarray
) -> np.ndarray | slice:
    """Rows among which are the `counts` lowest draws of each class: few of a long table, to spare a sort."""
    needed = counts > 0
    reach = max((2 * counts[needed] + SPARE_DRAWS) / sizes[needed], default=1)
    if reach < 0.5:
        rows = np.flatnonzero(draws < np.uint64(reach * 2**64))
        if (shard.peers.total(np.bincount(classes[rows], minlength=len(sizes))) > counts)[needed].all():
            return rows
    return slice(None)


def _lowest_of_each_class(
    shard: Shard, draws: np.ndarray, classes: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Each class's limit is found a bit at a time, so that peers exchange only counts."""
    by_class = draws[np.argsort(classes, kind="stable")]
    members = np.split(by_class, np.bincount(classes, minlength=len(counts)).cumsum()[:-1])
    for own in members:
        own.sort()
    limits = np.zeros(len(counts), np.uint64)
    for bit in reversed(range(64)):
        trials = limits | np.uint64(1 << bit)
        below = shard.peers.total(np.array([*map(np.ndarray.searchsorted, members, trials)]))
        limits = np.where(below <= counts, trials, limits)
        if (below == counts).all():
            break
    return draws < limits[classes]


def _extents(shard: Shard, groups: np.ndarray, last: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each group's first or last row and its length, over all peers, and each own row's group."""
    step = -1 if last else 1
    own, from_end, units = np.unique(groups[::step], return_index=True, return_inverse=True)
    names, numbers = map(
        np.concatenate, zip(*shard.peers.gather((own, shard.numbers()[::step][from_end])), strict=True)
    )
    known, places = np.unique(names, return_inverse=True)
    ends = np.full(len(known), 0 if last else shard.total)
    (np.maximum if last else np.minimum).at(ends, places, numbers)
    units = known.searchsorted(own)[units[::step]]
    return ends, shard.peers.total(np.bincount(units, minlength=len(ends))), units
