"""Numba makes so many objects that looking for garbage would take a tenth of its time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collection_paused() -> Iterator[None]:
    """Then it collects what was made meanwhile: Numba's cycles hold its callers' frames, and their arrays."""
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.collect(0)
        if was_collecting:
            gc.enable()
