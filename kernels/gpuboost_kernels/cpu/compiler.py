"""Compiles a CPU kernel, `kernel(task, *args)`, to a C function that reads its arguments from memory."""

from collections.abc import Hashable
from functools import cache
from typing import Any, NamedTuple

import numba

from gpuboost_kernels.arguments import numba_type
from gpuboost_kernels.cpu.intrinsics import unpacker
from gpuboost_kernels.sources import Translator, digest, renamed
from gpuboost_kernels.steps import Function


class Task(NamedTuple):
    """One of the `total` parts of a launch. Tasks that run at the same time have different workers."""

    number: int
    total: int
    worker: int


def span(task: Task, count: int) -> tuple[int, int]:
    """The task's even share of `range(count)`."""
    return max(count * task.number // task.total, 0), count * (task.number + 1) // task.total


# Division by zero gives infinity, as on the GPU. Kernels never allocate, so they need no reference
# counts, which would cost an atomic operation wherever an array is passed.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
TRANSLATOR = Translator(
    numba.njit(forceinline=True, no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS), overrides={}
)
KERNEL: Any = None
UNPACK: Any = None


def _entry(arguments: int, number: int, total: int, worker: int) -> None:
    KERNEL(Task(number, total, worker), *UNPACK(arguments))


@cache
def compile_kernel(kernel: Function, signature: Hashable) -> Any:
    """Numba's disk cache sees only the outermost function, so the rest goes into that one's name."""
    name = f"{kernel.__name__}_{digest(TRANSLATOR.fingerprint(kernel), signature)}"
    bindings = {"KERNEL": TRANSLATOR.translate(kernel), "UNPACK": unpacker(numba_type(signature))}
    compiler = numba.cfunc(numba.void(*[numba.int64] * 4), cache=True, **OPTIONS)
    return compiler(renamed(_entry, name, bindings))
