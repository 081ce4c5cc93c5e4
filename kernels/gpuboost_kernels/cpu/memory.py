"""Codes in a temporary file, whose pages the operating system brings in as they are read."""

import math
import tempfile

import numpy as np

ZEROS_BYTES = 1 << 24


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
