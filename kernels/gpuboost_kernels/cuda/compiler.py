"""Compiles kernels to cubins, with no GPU needed. All knowledge of numba-cuda's insides is here."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gpuboost_kernels.arguments import numba_type
from gpuboost_kernels.disk_cache import announce_compiling, cache_folder, fetch, store
from gpuboost_kernels.garbage import collection_paused
from gpuboost_kernels.sources import Translator, digest
from gpuboost_kernels.steps import Function

Architecture = tuple[int, int]
OLDEST_ARCHITECTURE = (7, 5)
REGISTER_FILE = 65536  # of a multiprocessor
REGISTERS = 64  # for a thread, unless its kernel has a `registers` attribute


class Cubin(NamedTuple):
    entry: str
    code: bytes


@cache
def _translator() -> Translator:
    """numba-cuda is slow to import, and looking for a GPU does not need it."""
    from numba import cuda

    from gpuboost_kernels.cuda.team import OVERRIDES

    return Translator(cuda.jit(device=True, forceinline=True), OVERRIDES)


@contextmanager
def _compiling() -> Iterator[None]:
    from unittest.mock import patch

    from numba.cuda.core.compiler_lock import global_compiler_lock

    target = SimpleNamespace(compute_capability=OLDEST_ARCHITECTURE)
    with (
        global_compiler_lock,
        collection_paused(),
        # NumPy 2.5 removed a name that numba-cuda 0.30 still refers to.
        patch.object(np, "row_stack", np.vstack, create=True),
        # Device functions ask the driver which GPU to compile for; there may be none.
        patch("numba.cuda.dispatcher.get_current_device", lambda: target),
    ):
        yield


def _lower(kernel: Function, signature: Hashable, threads: int) -> Any:
    """Python to LLVM, which is the same for every architecture."""
    announce_compiling()
    with _compiling():
        from numba.cuda.compiler import _compile_pyfunc_with_fixup

        library, _ = _compile_pyfunc_with_fixup(
            _translator().bind(kernel),
            tuple(numba_type(signature)),
            device=False,
            abi="numba",
            cc=OLDEST_ARCHITECTURE,
            launch_bounds=(threads, REGISTER_FILE // getattr(kernel, "registers", REGISTERS) // threads),
        )
    library._nvvm_options["fma"] = False  # a fused multiply-add rounds once, the CPU twice
    # A function that is reached along two ways is listed twice, and its shared arrays would clash.
    library._llvm_strs = [str(module) for module in {id(each): each for each in library.modules}.values()]
    return library


class Compilation:
    """One kernel, for one signature and block size."""

    def __init__(self, kernel: Function, signature: Hashable, threads: int) -> None:
        self._source = kernel, signature, threads

    @cached_property
    def _library(self) -> Any:
        return _lower(*self._source)

    def key(self) -> str:
        """Covers the source, this module and the compilers, but not the architecture."""
        name, source = self._source[0].__name__, _translator().fingerprint(self._source)
        return f"{name}-{digest(source, vars(self._source[0]).get('registers'), _toolchain())}"

    def is_cacheable(self) -> bool:
        return _translator().is_cacheable(self._source[0])

    def is_awaited(self, architecture: Architecture) -> bool:
        """Whether the disk cache should have the cubin, and does not."""
        return self.is_cacheable() and not os.path.exists(self._cache_path(architecture))

    def _cache_path(self, architecture: Architecture) -> Path:
        return cache_folder() / f"{self.key()}-sm{architecture[0]}{architecture[1]}"

    def llvm(self) -> tuple[str, list[str]]:
        """The entry's name, and the LLVM modules that go to NVVM."""
        return self._library._entry_name, self._library.llvm_strs

    def ptx(self, architecture: Architecture) -> str:
        return with_reductions(self._library.get_asm_str(cc=architecture))

    def cubin(self, architecture: Architecture) -> Cubin:
        """From the disk cache if it is there."""
        path = self._cache_path(architecture)
        if stored := fetch(path):
            return Cubin(*stored)
        cubin = Cubin(self.llvm()[0], _assemble(self.ptx(architecture), architecture))
        if self.is_cacheable():
            store(path, *cubin)
        return cubin


def with_reductions(ptx: str) -> str:
    """Turns each atomic add whose result is never read into a `red`, which Numba cannot spell.

    The assembler takes a loop with an `atom` for one that may spin, and lets the lanes that leave it
    run on without the others. The warp then stays in pieces.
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
    return digest(versions, Path(__file__).read_bytes())
