"""Rows grouped by query, and what NDCG needs to know about them."""

from functools import cached_property

import numpy as np

from gpuboost.data.arrays import on_host
from gpuboost.losses.examples import Examples
from gpuboost.losses.ranks import SLOT_MASK, Groups, key_of, sort_groups
from gpuboost_kernels.portable.maths import F, log
from gpuboost_kernels.steps import Array, Steps

Gain = str | tuple[float, ...]
HIGHEST_EXPONENT = 60


class Queries:
    """The rows of a query take neighbouring slots, in the order that they came."""

    def __init__(self, examples: Examples) -> None:
        self.examples, self.backend = examples, examples.backend
        qid = examples.dataset.qid
        self.order, self.sizes = _grouped(np.zeros(examples.count, np.int64) if qid is None else on_host(qid))
        self.owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        self.rows = self.backend.to_device(self.order.astype(np.uint32))
        self.groups = Groups.of(self.backend, self.sizes)

    def totals(self, values: np.ndarray) -> np.ndarray:
        """Each query's sum, added in the order of the slots."""
        return np.bincount(self.owners, values)

    @cached_property
    def labels(self) -> np.ndarray:
        return on_host(self.examples.targets)[:, 0][self.order].astype(np.float64)

    @cached_property
    def row_weights(self) -> np.ndarray:
        weights = self.backend.to_host(self.examples.rows.weights)
        return weights[self.order] if len(weights) else np.ones(len(self.order), F)

    @cached_property
    def weights(self) -> np.ndarray:
        """A query weighs the mean of its rows' weights."""
        return self.totals(self.row_weights) / self.sizes

    @cached_property
    def discounts(self) -> Array:
        """1 / log2(rank + 2) on the device, for every rank from 0."""
        discounts = self.backend.xp.empty(int(self.sizes.max()), F)
        self.backend.run(self.backend.map(_discount, len(discounts), discounts))
        return discounts

    def ranked(self, scores: Array) -> tuple[Array, Steps]:
        """Each query's keys (see `ranks`) by decreasing score, and the steps that bring them up to date."""
        keys = self.backend.xp.empty(len(self.order), np.int64)
        ordered, sort = sort_groups(self.backend, self.sizes, self.groups, keys)
        return ordered, [self.backend.map(_write_key, len(keys), self.rows, scores, keys), sort]

    def slots_by(self, scores: Array) -> np.ndarray:
        """Each query's slots by decreasing score, on the host."""
        ordered, sort = self.ranked(scores)
        self.backend.run(sort)
        return self.backend.to_host(ordered) & SLOT_MASK

    def relative_gains(self, gain: Gain, top: int) -> np.ndarray:
        """Each slot's gain over the best DCG that its query's first `top` ranks can have."""
        backend, gains = self.backend, gains_of(self.examples, gain)
        ideal = self.slots_by(backend.to_device(gains.astype(F)[None]))
        gains, ranks = gains[self.order], ranks_within(self.sizes)
        discounts = backend.to_host(self.discounts)[ranks] * (ranks < top)
        best = self.totals(gains[ideal] * discounts)
        return gains / np.where(best > 0, best, 1)[self.owners]


def ranks_within(sizes: np.ndarray) -> np.ndarray:
    return np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)


def _grouped(ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows in slot order, and the queries' sizes. Only the head of each run of equal ids is looked up."""
    heads = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    lengths = np.diff(heads, append=len(ids))
    if ids.dtype == object:
        seen: dict[object, int] = {}
        numbers = np.array([seen.setdefault(each, len(seen)) for each in ids[heads].tolist()])
    else:
        numbers = np.unique(ids[heads], return_inverse=True)[1]
    if numbers.max() + 1 == len(heads):
        return np.arange(len(ids)), lengths
    numbers = np.repeat(numbers, lengths)
    return np.argsort(numbers, kind="stable"), np.bincount(numbers)


def gains_of(examples: Examples, gain: Gain) -> np.ndarray:
    labels = on_host(examples.targets).astype(np.float64)
    examples.require(labels >= 0, "must not be negative for NDCG")
    if gain == "linear":
        return labels[:, 0]
    table = np.ldexp(1.0, np.arange(HIGHEST_EXPONENT + 1)) - 1 if gain == "exponential" else np.array(gain)
    rule = f"must hold whole numbers up to {len(table) - 1} with this ndcg_gain ('linear' takes any)"
    examples.require((labels < len(table)) & (labels == np.floor(labels)), rule)
    return table[labels[:, 0].astype(np.intp)]


def _write_key(slot: int, rows: Array, scores: Array, keys: Array) -> None:
    keys[slot] = key_of(scores[0, rows[slot]], slot)


def _discount(rank: int, discounts: Array) -> None:
    discounts[rank] = log(F(2)) / log(F(rank + 2))
