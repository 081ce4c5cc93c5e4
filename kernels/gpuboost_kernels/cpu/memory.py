"""The host's free memory, and what stands in for it: a file whose pages come in as they are read."""

import math
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

ZEROS_BYTES = 1 << 24
CONTROL_GROUP = Path("/sys/fs/cgroup")
CONTAINER_LIMITS = [("memory.max", "anon"), ("memory/memory.limit_in_bytes", "total_rss")]  # versions 2 and 1


def free_bytes() -> int:
    """What the machine has, or less if a container is nearer its limit. Cached files count as free."""
    free = psutil.virtual_memory().available
    for name, usage in CONTAINER_LIMITS:
        limit = CONTROL_GROUP / name
        with suppress(OSError, KeyError, ValueError):  # there is no such file, or it says "max"
            used = dict(map(str.split, limit.with_name("memory.stat").read_text().splitlines()))[usage]
            free = min(free, int(limit.read_text()) - int(used))
    return free


def paged(shape: tuple[int, ...]) -> np.ndarray:
    """The file has no name, and goes with the array.

    It is written out first: a full disk is then an error here, and not a signal in a kernel.
    """
    size = math.prod(shape)
    with tempfile.TemporaryFile(prefix="gpuboost-") as file:
        try:
            for start in range(0, size, ZEROS_BYTES):
                file.write(bytes(min(ZEROS_BYTES, size - start)))
            file.flush()
        except OSError as error:
            raise OSError(
                error.errno,
                f"{error.strerror}: the binned table does not fit in memory, and needs {size:,} bytes in "
                f"{tempfile.gettempdir()}. Set TMPDIR to a folder with that much room",
            ) from None
        return np.asarray(np.memmap(file, np.uint8, "r+", shape=shape))


def is_paged(array: np.ndarray) -> bool:
    return isinstance(array.base, np.memmap)
