"""Where both devices keep compiled kernels. A file's name covers all that its content depends on."""

import hashlib
import logging
import os
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path


def cache_folder() -> Path:
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user, "gpuboost")


def store(path: Path, symbol: str, code: bytes) -> None:
    """Other processes see the whole file or none. A cache that cannot be written is merely slow."""
    content = symbol.encode() + b"\n" + code
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (partial := Path(folder, path.name)).write_bytes(hashlib.sha256(content).digest() + content)
            partial.replace(path)


def fetch(path: Path) -> tuple[str, bytes] | None:
    """What was stored, unless the file is absent or was damaged, as by a crash."""
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:
            symbol, _, code = stored[32:].partition(b"\n")
            return symbol.decode(), code
    return None


@cache
def announce_compiling() -> None:
    """Once in a process, so that the wait is not taken for a hang."""
    logging.getLogger("gpuboost").warning("gpuboost is compiling kernels; later runs load them from disk")
