"""Compiles kernels to cubins, and keeps them on disk."""

import os
import re
from collections import Counter
from collections.abc import Hashable
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from gpuboost_kernels.cuda import lowering
from gpuboost_kernels.cuda.lowering import Architecture, Lowered, lowered, translator
from gpuboost_kernels.disk_cache import cache_folder, fetch, store
from gpuboost_kernels.sources import digest
from gpuboost_kernels.steps import Function


class Cubin(NamedTuple):
    entry: str
    code: bytes


class Compilation:
    """One kernel, for one signature and block size."""

    def __init__(self, kernel: Function, signature: Hashable, threads: int) -> None:
        self._source = kernel, signature, threads

    @cached_property
    def lowered(self) -> Lowered:
        return lowered(*self._source)

    def key(self) -> str:
        """Covers the source, this module, `lowering` and the compilers, but not the architecture."""
        name, source = self._source[0].__name__, translator().fingerprint(self._source)
        return f"{name}-{digest(source, vars(self._source[0]).get('registers'), _toolchain())}"

    def is_cacheable(self) -> bool:
        return translator().is_cacheable(self._source[0])

    def is_awaited(self, architecture: Architecture) -> bool:
        """Whether the disk cache should have the cubin, and does not."""
        return self.is_cacheable() and not os.path.exists(self._cache_path(architecture))

    def _cache_path(self, architecture: Architecture) -> Path:
        return cache_folder() / f"{self.key()}-sm{architecture[0]}{architecture[1]}"

    def ptx(self, architecture: Architecture) -> str:
        return with_reductions(self.lowered.ptx(architecture))

    def cubin(self, architecture: Architecture) -> Cubin:
        """From the disk cache if it is there."""
        path = self._cache_path(architecture)
        if stored := fetch(path):
            return Cubin(*stored)
        cubin = Cubin(self.lowered.entry, _assemble(self.ptx(architecture), architecture))
        if self.is_cacheable():
            store(path, *cubin)
        return cubin


def with_reductions(ptx: str) -> str:
    """Turns each atomic add whose result is never read into a `red`, which Numba cannot spell.

    The assembler puts a YIELD in a loop with an `atom`, so the lanes that leave it may run on without
    the others.
    """
    uses = Counter(re.findall(r"%\w+", ptx))
    unread = r"\batom((?:\.global|\.shared)?\.add\.[us](?:32|64)\s+)(%\w+),\s*"
    return re.sub(unread, lambda found: f"red{found[1]}" if uses[found[2]] == 1 else found[0], ptx)


def _assemble(ptx: str, architecture: Architecture) -> bytes:
    from cuda.bindings import nvjitlink

    source = ptx.encode()
    linker = nvjitlink.create(1, [f"-arch=sm_{architecture[0]}{architecture[1]}"])
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel")
        nvjitlink.complete(linker)
        code = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, code)
    finally:
        nvjitlink.destroy(linker)
    return bytes(code)


@cache
def _toolchain() -> str:
    from cuda.bindings import nvjitlink, nvvm

    versions = version("numba"), version("numba-cuda"), nvvm.version(), nvjitlink.version()
    return digest(versions, Path(__file__).read_bytes(), Path(lowering.__file__).read_bytes())
