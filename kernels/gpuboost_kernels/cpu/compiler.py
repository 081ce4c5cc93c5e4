"""Compiles a CPU kernel, `kernel(task, *args)`, to a C function that reads its arguments from memory."""

import re
from collections.abc import Hashable
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

import numba
from numba.core import event

from gpuboost_kernels.arguments import numba_type
from gpuboost_kernels.cpu.intrinsics import unpacker
from gpuboost_kernels.sources import PRIVATE, Translator, announce_compiling, digest, renamed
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
    entry, compiler = renamed(_entry, name, bindings), partial(numba.cfunc, numba.void(*[numba.int64] * 4))
    if TRANSLATOR.is_cacheable(kernel):
        # Numba raises these when it has no folder to write to, or the disk is full.
        with suppress(RuntimeError, OSError), event.install_listener("numba:compile", _Announcer()):
            return compiler(cache=True, **OPTIONS)(entry)
    return compiler(**OPTIONS)(entry)


class _Announcer(event.Listener):
    def on_start(self, compilation: Any) -> None:
        announce_compiling()

    def on_end(self, compilation: Any) -> None:
        pass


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
