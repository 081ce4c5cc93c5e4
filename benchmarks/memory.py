"""The peak memory of a job, on the host and on the GPU."""

import ctypes
import gc
import os
import re
import sys
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks import gpu
from benchmarks.isolation import PROCESSES

SAMPLING_SECONDS = 0.001


class Memory(NamedTuple):
    host_bytes: int
    device_bytes: int


def release_unused_memory(on_gpu: bool) -> None:
    """Empty the allocators' caches, which would otherwise serve the next job unseen and for free."""
    gc.collect()
    if on_gpu:
        gpu.release_cached_memory()
    if sys.platform == "linux" and hasattr(c_library := ctypes.CDLL(None), "malloc_trim"):
        c_library.malloc_trim(0)


def peak_memory(job: Callable[[], object], on_gpu: bool, interval: float = SAMPLING_SECONDS) -> Memory:
    """Run `job`, and return the most memory in use beyond what was in use before it.

    Another process takes the samples, because a thread would see nothing while the job holds the GIL.
    Frequent sampling slows the job, so do not time the same run.
    """
    release_unused_memory(on_gpu)
    connection, watcher_end = PROCESSES.Pipe()
    watcher = PROCESSES.Process(target=_watch, args=(watcher_end, os.getpid(), on_gpu, interval), daemon=True)
    watcher.start()
    watcher_end.close()
    before = connection.recv()
    job()
    connection.send("stop")
    peak = connection.recv()
    watcher.join()
    return Memory(peak.host_bytes - before.host_bytes, peak.device_bytes - before.device_bytes)


def _watch(connection: Connection, process_id: int, on_gpu: bool, interval: float) -> None:
    def sample() -> Memory:
        return Memory(_host_bytes(process_id), gpu.used_bytes() if on_gpu else 0)

    peak = sample()
    connection.send(peak)
    while not connection.poll(interval):
        peak = Memory(*map(max, peak, sample()))
    connection.send(peak)


def _host_bytes(process_id: int) -> int:
    """Pinned memory counts as shared. The pages of mapped files, which can be dropped, are left out."""
    status = Path(f"/proc/{process_id}/status").read_text() if sys.platform == "linux" else ""
    kibibytes = re.findall(r"Rss(?:Anon|Shmem):\s*(\d+)", status)
    return 1024 * sum(map(int, kibibytes)) if kibibytes else psutil.Process(process_id).memory_info().rss
