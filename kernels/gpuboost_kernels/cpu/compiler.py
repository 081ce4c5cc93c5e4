"""Compiles a CPU kernel, `kernel(task, *args)`, to a C function that reads its arguments from memory."""

import gc
import pickle
import re
import sys
from collections.abc import Callable, Hashable
from ctypes import CFUNCTYPE, c_int64
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from gpuboost_kernels.arguments import numba_type
from gpuboost_kernels.cpu.intrinsics import unpacker
from gpuboost_kernels.disk_cache import announce_compiling, cache_folder, fetch, store
from gpuboost_kernels.sources import PRIVATE, Translator, digest, renamed
from gpuboost_kernels.steps import Function


class Task(NamedTuple):
    """One of the `total` parts of a launch. Tasks that run at the same time have different workers."""

    number: int
    total: int
    worker: int


def span(task: Task, count: int) -> tuple[int, int]:
    """The task's even share of `range(count)`."""
    return max(count * task.number // task.total, 0), count * (task.number + 1) // task.total


class _InlinedLibrary(JITCodeLibrary):
    """Numba would make machine code for each function on its own too, which nothing here calls."""

    def _optimize_final_module(self) -> None:
        """Left to the kernel's entry. Otherwise a callee is optimised again in each function above it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # keeps a copy for the callers
        for function in self.get_defined_functions():
            function.linkage = "available_externally"
        super()._finalize_final_module()


class _Inlined(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


# Division by zero gives infinity, as on the GPU. Kernels never allocate, so they need no reference
# counts, which would cost an atomic operation wherever an array is passed.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
TRANSLATOR = Translator(numba.njit(pipeline_class=_Inlined, **INLINED, **OPTIONS), overrides={})
KERNEL: Any = None
UNPACK: Any = None


def _entry(arguments: int, number: int, total: int, worker: int) -> None:
    KERNEL(Task(number, total, worker), *UNPACK(arguments))


class Loaded(NamedTuple):
    """A kernel from the disk cache, which is used as a `CFunc` is."""

    address: int
    ctypes: Callable[[int, int, int, int], None]
    library: Any  # owns the machine code


@cache
def compile_kernel(kernel: Function, signature: Hashable) -> CFunc | Loaded:
    """Numba's own disk cache would see only the outermost function, and loads its whole compiler first."""
    name = f"{kernel.__name__}_{digest(TRANSLATOR.fingerprint((kernel, signature)), _toolchain())}"
    if not TRANSLATOR.is_cacheable(kernel):
        return _compiled(kernel, signature, name)
    path = cache_folder() / f"{name}-cpu"
    if stored := fetch(path):
        return _loaded(*pickle.loads(stored))
    announce_compiling()
    compiled = _compiled(kernel, signature, name)
    if not compiled._library.has_dynamic_globals:  # those are addresses in this process
        store(path, pickle.dumps((compiled.native_name, compiled._library.serialize_using_object_code())))
    return compiled


def _compiled(kernel: Function, signature: Hashable, name: str) -> CFunc:
    bindings = {"KERNEL": TRANSLATOR.translate(kernel), "UNPACK": unpacker(numba_type(signature))}
    was_collecting = gc.isenabled()
    gc.disable()  # Numba makes so many objects that looking for garbage would take a tenth of the time
    try:
        return numba.cfunc(numba.void(*[numba.int64] * 4), **OPTIONS)(renamed(_entry, name, bindings))
    finally:
        if was_collecting:
            gc.enable()


@global_compiler_lock
def _loaded(symbol: str, serialized: Any) -> Loaded:
    rtsys.initialize(cpu_target.target_context)  # code that raises an exception is linked against it
    library = cpu_target.target_context.codegen().unserialize_library(serialized)
    address = library.get_pointer_to_function(symbol)
    return Loaded(address, CFUNCTYPE(None, *[c_int64] * 4)(address), library)


@cache
def _toolchain() -> str:
    versions = sys.version_info[:2], numba.__version__, llvmlite.__version__
    processor = (
        cpu_target.target_context.codegen().magic_tuple(),
        numba.config.BOUNDSCHECK,
        int(numba.config.OPT),
    )
    return digest(versions, processor, Path(__file__).read_bytes(), TRANSLATOR.fingerprint(unpacker))


def pair_function_fault(function: Function) -> str | None:
    """Why the function does not compile from two float32 values to two numbers, if it does not."""
    dispatcher, types = TRANSLATOR.translate(function), numba.types
    try:
        result = dispatcher.get_call_template((types.float32, types.float32), {})[0].cases[-1].return_type
    except Exception as error:
        return _gist(str(error))
    is_pair = isinstance(result, types.BaseTuple) and len(result) == 2
    if is_pair and all(isinstance(each, types.Integer | types.Float | types.Boolean) for each in result):
        return None
    return f"it returns {result}"


def _gist(message: str) -> str:
    """Numba's message without colours, fingerprints, passes and lists of candidate overloads."""
    message = re.sub(rf"\x1b\[\d+m|_({PRIVATE})?[0-9a-f]{{24}}", "", message)
    message = re.sub(r"(?s)There are \d+ candidate.*?(?=\nFile |$)", "", message)
    lines = (line for line in message.splitlines() if not line.startswith(("Failed in", "During")))
    return "\n".join(filter(str.strip, lines))
