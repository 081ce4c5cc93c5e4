"""The host's free memory, and what stands in for it: a file whose pages come in as they are read."""

import math
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

ZEROS_BYTES = 1 << 24
CONTROL_GROUP, OWN_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# By controller, in versions 2 and 1: the file with the limit, and the statistic that counts against it.
LIMITS = {"": ("memory.max", "anon"), "memory": ("memory.limit_in_bytes", "total_rss")}


def free_bytes() -> int:
    """What the machine has, or less if a container or a job is nearer its limit. Cached files are free."""
    free = psutil.virtual_memory().available
    for limit, usage in _limits():
        with suppress(OSError, KeyError, ValueError):  # there is no such file, or it says "max"
            used = dict(map(str.split, limit.with_name("memory.stat").read_text().splitlines()))[usage]
            free = min(free, int(limit.read_text()) - int(used))
    return free


def _limits() -> Iterator[tuple[Path, str]]:
    """Of the process's control group and of each above it. A container sees its own as the root."""
    for line in OWN_GROUPS.read_text().splitlines() if OWN_GROUPS.exists() else []:
        _, controller, own = line.split(":", 2)
        if controller in LIMITS:
            (name, usage), group = LIMITS[controller], Path(own.lstrip("/"))
            yield from ((CONTROL_GROUP / controller / each / name, usage) for each in (group, *group.parents))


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
