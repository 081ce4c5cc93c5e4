"""What happens to an exception on its way out of work on a GPU."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def explaining_faults(device: Any) -> Iterator[None]:
    """Lets go of the arrays that a traceback would keep alive, and says what memory was lacking."""
    try:
        yield
    except BaseException as error:
        out_of_memory = isinstance(error, MemoryError) and type(error).__name__ == "OutOfMemoryError"
        free = device.free_bytes() if out_of_memory else 0
        traceback.clear_frames(error.__traceback__)
        if out_of_memory:
            raise MemoryError(
                f"GPU {device.number} has too little memory. {error} Only {free:,} more bytes were free. "
                "Free some, use fewer rows or columns, or pass device='cpu'"
            ) from None
        raise
