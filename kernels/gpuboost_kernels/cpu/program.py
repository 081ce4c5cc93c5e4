"""The CPU's counterpart of a CUDA graph: a table of launches that threads run with no Python between.

The calling thread leads: it posts each launch's tasks and works on them too. Helpers from a standard
thread pool claim tasks while the program lasts. Nobody waits for a helper that is late or asleep,
only for tasks that were claimed. The leader comes back to Python now and then, where Ctrl-C can stop it.
"""

import os
import time
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np

from gpuboost_kernels.arguments import flatten, packed, signature
from gpuboost_kernels.cpu.compiler import Task, compile_kernel
from gpuboost_kernels.cpu.intrinsics import atomic_add, atomic_load, atomic_store, call_entry, yield_thread
from gpuboost_kernels.portable.layout import record
from gpuboost_kernels.steps import Array, Function, Launch, Record, Repeat, Steps, in_order

# After an instruction with `back` > 0, the leader goes back that far if `again` was set.
INSTRUCTION = record(entry="i8", arguments="i8", tasks="i8", back="i8")
# The board that the threads share. Each line here is a cache line.
UNCLAIMED, CURRENT, STOPPED, FAILED = range(4)
FINISHED = 16
NEXT, TIMES, STINT = range(32, 35)  # the leader's: where it is, the passes left, and how far to go at a time
BOARD_SIZE = 48
SPINS_PER_YIELD = 2048
STINT_SECONDS = 0.05
ADDRESS = attrgetter("ctypes.data")

Known = dict[int, tuple[Hashable, bytes]]  # by the id of an argument that is kept alive


class NativeProgram:
    def __init__(self, steps: Steps, threads: int) -> None:
        self._alive: list[object] = []  # what the table's addresses point into
        self._known: Known = {}
        self._again = np.zeros(1, np.int64)
        self._table = np.array(self._assemble(steps), INSTRUCTION)
        self._helpers = min(threads, self._table["tasks"].max()) - 1
        self._stint = 1  # instructions

    def __call__(self, times: int) -> None:
        board = np.zeros(BOARD_SIZE, np.int64)
        board[TIMES], arguments = times, (self._table, board, self._again)
        entry, words = prepare(_take_part, arguments)

        def take_part(worker: int, alive: object = arguments) -> None:
            entry.ctypes(words.ctypes.data, 0, 1, worker)

        helpers = []
        try:
            for helper in range(self._helpers):
                helpers.append(_pool().submit(take_part, helper + 1))
            while board[TIMES]:
                board[STINT], began = self._stint, time.perf_counter()
                take_part(0)
                if time.perf_counter() - began > STINT_SECONDS:
                    self._stint = max(1, self._stint // 2)
                elif board[TIMES]:
                    self._stint *= 2
        finally:
            board[STOPPED] = 1
            for late in helpers:
                late.cancel()

    def _assemble(self, steps: Steps) -> list[tuple[int, int, int, int]]:
        table = []
        for step in in_order(steps):
            if isinstance(step, Repeat):
                body = self._assemble([step.body, Launch(_test, (1,), (step.pending, self._again))])
                table += [*body[:-1], (*body[-1][:3], len(body))]
            elif isinstance(step, Launch):
                entry, words = prepare(step.kernel, step.args, self._known)
                self._alive.append((step, entry, words))
                table.append((entry.address, words.ctypes.data, step.grid[0], 0))
        return table


def call_in_turn(launches: list[Launch], times: int) -> None:
    """For launches of one task that are not replayed, which a table would only delay."""
    known: Known = {}
    for launch in launches * times:
        entry, words = prepare(launch.kernel, launch.args, known)
        entry.ctypes(words.ctypes.data, 0, 1, 0)


def prepare(kernel: Function, args: tuple[Any, ...], known: Known | None = None) -> tuple[Any, np.ndarray]:
    """The compiled kernel and its packed arguments. Launches share most, which `known` remembers."""
    described, words = _described(args, {} if known is None else known)
    return compile_kernel(kernel, described), np.frombuffer(words, np.int64)


def _described(value: Any, known: Known) -> tuple[Hashable, bytes]:
    if type(value) is tuple:
        kinds, words = zip((tuple, b""), *[_described(item, known) for item in value], strict=True)
        return kinds, b"".join(words)
    if id(value) not in known:
        known[id(value)] = signature(value), packed(flatten(value, ADDRESS))
    return known[id(value)]


@cache
def _pool() -> ThreadPoolExecutor:
    """A thread starts whenever none is idle, so busy cores would otherwise gather them without end."""
    return ThreadPoolExecutor(2 * (os.cpu_count() or 1), "gpuboost")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _test(task: Task, pending: Array, again: Array) -> None:
    again[0] = 0
    for value in pending:
        again[0] |= value


def _take_part(task: Task, table: Array, board: Array, again: Array) -> None:
    if task.worker:
        _work_until(STOPPED, 1, table, board, task.worker)
        return
    for _ in range(board[STINT]):
        step = table[board[NEXT]]
        if step.tasks == 1:
            _do(step, 0, board, 0)
        else:
            board[CURRENT], board[FINISHED] = board[NEXT], 0
            atomic_store(board, UNCLAIMED, step.tasks)
            _work_until(FINISHED, step.tasks, table, board, 0)
        if board[FAILED]:
            raise RuntimeError
        board[NEXT] += 1 - step.back if again[0] else 1
        if board[NEXT] == len(table):
            board[NEXT], board[TIMES] = 0, board[TIMES] - 1
            if not board[TIMES]:
                atomic_store(board, STOPPED, 1)
                return


def _do(step: Record, number: int, board: Array, worker: int) -> None:
    if call_entry(step.entry, step.arguments, number, step.tasks, worker):
        atomic_store(board, FAILED, 1)


def _work_until(counter: int, target: int, table: Array, board: Array, worker: int) -> None:
    idle = 0
    while atomic_load(board, counter) < target:
        left = atomic_add(board, UNCLAIMED, -1) if atomic_load(board, UNCLAIMED) > 0 else 0
        if left > 0:
            step = table[board[CURRENT]]
            _do(step, step.tasks - left, board, worker)
            atomic_add(board, FINISHED, 1)
        else:
            idle += 1
            if idle % SPINS_PER_YIELD == 0:
                yield_thread()
