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
        out_of_memory = isinstance(error, MemoryError) and (
            type(error).__name__ == "OutOfMemoryError" or "bad_alloc" in str(error)  # the second, in a sort
        )
        free = device.free_bytes() if out_of_memory else 0
        _release_frames(error)
        if out_of_memory:
            raise MemoryError(
                f"GPU {device.number} has too little memory. {error} Only {free:,} more bytes were free. "
                "Free some, use fewer rows or columns, or pass device='cpu'"
            ) from None
        raise


def _release_frames(error: BaseException) -> None:
    """Clearing a closure's frame keeps its variables, so from there on the traceback becomes text."""
    entry = error.__traceback__
    while entry is not None and entry.tb_next is not None:
        if entry.tb_next.tb_frame.f_code.co_freevars:
            error.add_note("".join(["Raised below that, in:\n", *traceback.format_tb(entry.tb_next)]))
            entry.tb_next = None
        entry = entry.tb_next
    traceback.clear_frames(error.__traceback__)
