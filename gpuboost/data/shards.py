"""Which rows of a table this process holds. Whatever depends on a row's number uses the table's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from gpuboost.data.arrays import on_host
from gpuboost.data.columns import Rows
from gpuboost_kernels.peers import ALONE, Peers
from gpuboost_kernels.steps import Array


@dataclass(frozen=True, eq=False)
class Shard:
    """The table is a sequence of partitions. A member's own rows are those of its partitions, in order.

    With `sizes` [2, 3, 1] and `owners` [0, 1, 0], member 0's rows 0, 1, 2 are the table's 0, 1, 5.
    """

    peers: Peers
    sizes: np.ndarray
    owners: np.ndarray  # ranks

    @classmethod
    def whole(cls, rows: int) -> Self:
        return cls(ALONE, np.array([rows]), np.zeros(1, np.int64))

    @property
    def is_whole(self) -> bool:
        return self.peers.size == 1

    @cached_property
    def total(self) -> int:
        """The table's rows."""
        return int(self.sizes.sum())

    @cached_property
    def count(self) -> int:
        """This member's rows."""
        return int(self._own_sizes.sum())

    def numbers(self) -> np.ndarray:
        """The table's number for each own row."""
        numbers = np.arange(self.count)
        return numbers if self.is_whole else numbers + np.repeat(self._others_before, self._own_sizes)

    def number_of(self, row: int) -> int:
        return int(row + self._others_before[self._own_sizes.cumsum().searchsorted(row, "right")])

    def own(self, rows: Rows) -> Rows:
        """Which own rows are among these of the table."""
        if self.is_whole:
            return rows
        numbers = np.r_[rows]
        partitions = self.sizes.cumsum().searchsorted(numbers, "right")
        return (numbers - self._others_before[partitions])[self.owners[partitions] == self.peers.rank]

    def select(self, rows: np.ndarray) -> Self:
        """The shard of the table that is left when each member keeps these, increasing, of its own rows."""
        if self.is_whole:
            return self.whole(len(rows))
        return replace(self, sizes=self.peers.total(_counts(rows, self._own_sizes)))

    def joined(self, values: Array, rows: Rows | None = None, axis: int = 0) -> Array:
        """All members' values in the table's order: those of every row, or else of these of its rows.

        They are on the host, unless there is only this member.
        """
        if self.is_whole:
            return values
        counts = self.sizes if rows is None else _counts(np.r_[rows], self.sizes)
        pieces = [
            iter(np.split(part, counts[self.owners == rank].cumsum()[:-1], axis))
            for rank, part in enumerate(self.peers.gather(on_host(values)))
        ]
        return np.concatenate([next(pieces[owner]) for owner in self.owners], axis)

    def sample(self, values: Array, rows: Rows) -> np.ndarray:
        """Given a value for each own row, those of these rows of the table."""
        return on_host(self.joined(values[self.own(rows)], rows))

    def limits(self, values: Array) -> tuple[float, float]:
        """The least and the greatest of all members' values."""
        own = [float(values.min()), float(values.max())] if values.size else []
        extremes = [value for part in self.peers.gather(own) for value in part]
        return min(extremes), max(extremes)

    @cached_property
    def _own_sizes(self) -> np.ndarray:
        return self.sizes * (self.owners == self.peers.rank)

    @cached_property
    def _others_before(self) -> np.ndarray:
        """For each own partition, how many earlier rows other members hold."""
        return np.cumsum(self.sizes - self._own_sizes)


def _counts(rows: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How many of the increasing rows fall in each of consecutive stretches."""
    return np.diff(rows.searchsorted(sizes.cumsum()), prepend=0)
