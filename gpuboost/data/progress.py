"""Progress bars, as the `verbose` parameter asks for them."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from tqdm.auto import tqdm
from tqdm.std import TqdmDefaultWriteLock

QUIET_SECONDS = 2  # shorter work shows no progress bar by default

_screen: ContextVar[Any] = ContextVar("screen", default=None)


class Bar(tqdm):
    """tqdm's own lock would start a process and fix multiprocessing's start method; its monitor, a thread."""

    _lock, monitor_interval = TqdmDefaultWriteLock.th_lock, 0


@contextmanager
def showing_on(screen: Any) -> Iterator[None]:
    """Sends this thread's bars to a text file other than the standard error stream."""
    token = _screen.set(screen)
    try:
        yield
    finally:
        _screen.reset(token)


def progress_bar(verbose: bool | str, **options: Any) -> Bar:
    """With "auto", only long work shows one, and only on a terminal or in a notebook."""
    options |= {"file": _screen.get(), "miniters": 1}
    if verbose == "auto":
        return Bar(disable=None, delay=QUIET_SECONDS, leave=False, **options)
    return Bar(disable=not verbose, **options)
