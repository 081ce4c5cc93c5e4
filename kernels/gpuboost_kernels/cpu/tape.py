"""A CPU backend that notes its launches instead of running them, to replay them with one native call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuboost_kernels.cpu.backend import CpuBackend
from gpuboost_kernels.cpu.compiler import Task
from gpuboost_kernels.cpu.intrinsics import call_entry
from gpuboost_kernels.cpu.program import prepare
from gpuboost_kernels.steps import Array, Steps, in_order


class Tape(CpuBackend):
    """It has one thread, so each launch is one task."""

    def __init__(self) -> None:
        super().__init__(threads=1)
        self._launches: list[Any] = []

    def run(self, *steps: Steps) -> None:
        self._launches += in_order(steps)

    def program(self) -> Callable[[], None]:
        """It keeps the launches' arrays alive, and releases the interpreter lock while it runs."""
        prepared = [prepare(launch.kernel, launch.args) for launch in self._launches]
        table = np.array([(entry.address, words.ctypes.data) for entry, words in prepared], np.int64)
        entry, words = prepare(_call_each, (table,))
        call, address = entry.ctypes, words.ctypes.data

        def replay(alive: object = (self._launches, prepared, table, words)) -> None:
            call(address, 0, 1, 0)

        return replay


def _call_each(task: Task, table: Array) -> None:
    for at in range(len(table)):
        call_entry(table[at, 0], table[at, 1], 0, 1, 0)
