"""Gives a CPU kernel, `kernel(task, *args)`, as a C function that reads its arguments from memory.

Machine code from the disk cache is loaded by LLVM alone, since importing Numba takes longer than a small fit.
"""

import os
from collections.abc import Callable, Hashable
from ctypes import CFUNCTYPE, c_int64
from functools import cache
from importlib.metadata import version
from pathlib import Path
from platform import python_version_tuple
from typing import Any, NamedTuple

from llvmlite import binding as llvm

from gpuboost_kernels.cpu.intrinsics import OVERRIDES
from gpuboost_kernels.disk_cache import announce_compiling, cache_folder, fetch, store
from gpuboost_kernels.sources import Translator, digest
from gpuboost_kernels.steps import Function

SOURCES = Translator(lambda function: function, OVERRIDES)  # only for fingerprints
NUMBA_SETTINGS = "BOUNDSCHECK", "OPT", "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX"  # that change the code


class Task(NamedTuple):
    """One of the `total` parts of a launch. Tasks that run at the same time have different workers."""

    number: int
    total: int
    worker: int


def span(task: Task, count: int) -> tuple[int, int]:
    """The task's even share of `range(count)`."""
    return max(count * task.number // task.total, 0), count * (task.number + 1) // task.total


class Entry(NamedTuple):
    address: int  # of a function that gives 1 if the kernel raised
    ctypes: Callable[[int, int, int, int], None]  # takes the arguments' address and a task; owns the code


@cache
def compile_kernel(kernel: Function, signature: Hashable) -> Entry:
    path = _cache_path(kernel, signature)
    if stored := fetch(path):
        return _loaded(*stored)
    from gpuboost_kernels.cpu.lowering import lowered

    if is_cacheable := SOURCES.is_cacheable(kernel):
        announce_compiling()
    made = lowered(kernel, signature, path.stem)
    if is_cacheable and made.stands_alone:
        store(path, made.symbol, made.code)
    return _loaded(made.symbol, made.code)


def is_awaited(kernel: Function, signature: Hashable) -> bool:
    """Whether the disk cache should have the kernel, and does not."""
    return SOURCES.is_cacheable(kernel) and not os.path.exists(_cache_path(kernel, signature))


def _cache_path(kernel: Function, signature: Hashable) -> Path:
    """Numba's own disk cache would see only the outermost function."""
    key = digest(SOURCES.fingerprint((kernel, signature)), _toolchain())
    return cache_folder() / f"{kernel.__name__}_{key}.cpu"


def _loaded(symbol: str, code: bytes) -> Entry:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address(symbol)
    call: Any = CFUNCTYPE(*[c_int64] * 5)(address)
    call.errcheck, call.engine = _check, engine  # threads that load a kernel at once each get their own
    return Entry(address, call)


def _check(failed: Any, *_: Any) -> Any:
    if failed:
        raise RuntimeError("a compiled function raised an exception")


@cache
def _toolchain() -> str:
    versions = python_version_tuple()[:2], version("numba"), llvm.llvm_version_info
    processor = llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
    settings = [os.environ.get(f"NUMBA_{name}") for name in NUMBA_SETTINGS]
    return digest(versions, processor, settings, Path(__file__).with_name("lowering.py").read_bytes())
