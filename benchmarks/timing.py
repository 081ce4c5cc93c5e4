"""Wall-clock time of a call, including the GPU work that it leaves queued."""

import time
from collections.abc import Callable
from typing import TypeVar

from benchmarks import gpu

Result = TypeVar("Result")


def timed(job: Callable[[], Result], on_gpu: bool) -> tuple[Result, float]:
    """Return the job's result and its seconds."""
    start = time.perf_counter()
    result = job()
    if on_gpu:
        gpu.synchronize()
    return result, time.perf_counter() - start
