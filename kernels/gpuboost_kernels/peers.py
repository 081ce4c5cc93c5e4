"""The processes that share the rows of one fit."""

from collections.abc import Sequence
from typing import Any

from gpuboost_kernels.steps import Array


class Peers:
    """This class is a process on its own. Every member of a group must make the same calls, in one order."""

    rank, size = 0, 1

    def gather[Value](self, value: Value) -> list[Value]:
        """Every member's value, by rank. They are host objects, and must not be changed afterwards."""
        return [value]

    def add(self, arrays: Sequence[Array]) -> None:
        """The all-reduce: makes each flat int64 device array its sum over the members."""

    def total(self, value: Any) -> Any:
        """The sum of the members' integers, or host arrays of them."""
        return sum(self.gather(value))


ALONE = Peers()
