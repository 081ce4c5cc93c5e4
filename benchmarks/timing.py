"""Wall-clock time of a call, including the GPU work that it leaves queued."""

import time
from collections.abc import Callable

from benchmarks import gpu


def timed[Result](job: Callable[[], Result], on_gpu: bool) -> tuple[Result, float]:
    """Return the job's result and its seconds."""
    start = time.perf_counter()
    result = job()
    if on_gpu:
        gpu.synchronize()
    return result, time.perf_counter() - start
