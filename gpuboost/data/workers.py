"""Threads for the NumPy and Arrow calls that release the interpreter lock."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Self

from gpuboost.devices import thread_count

CELLS_PER_THREAD = 1 << 16  # less work than this is not worth handing to another thread
COPY_CELLS = 1 << 19  # what a thread copies at a time: enough that threads rarely meet at the interpreter


class Workers:
    """They start when first needed and end with the `with` block, so none is left to be forked."""

    def __init__(self, n_jobs: int | None) -> None:
        self._n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None

    @cached_property
    def _threads(self) -> int:
        return thread_count(self._n_jobs)

    def map[Item, Result](
        self, function: Callable[[Item], Result], items: Sequence[Item], cells: int
    ) -> list[Result]:
        """Calls the function on each item. Together, the calls touch about that many cells."""
        shares = min(len(items), cells // CELLS_PER_THREAD)
        if shares <= 1 or self._threads == 1:
            return [*map(function, items)]
        shares = min(shares, self._threads)
        self._pool = self._pool or ThreadPoolExecutor(self._threads - 1, "gpuboost-data")
        results: dict[int, Result] = {}
        queue = iter(range(len(items)))

        def work() -> None:
            try:
                for index in queue:
                    results[index] = function(items[index])
            finally:
                for _ in queue:  # after an error or an interrupt, the other threads stop too
                    pass

        helpers = [self._pool.submit(work) for _ in range(shares - 1)]
        work()
        for helper in helpers:
            helper.result()
        return [results[index] for index in range(len(items))]


def spans(first: int, last: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, last)) for start in range(first, last, step)]
