"""Turns a CPU kernel into machine code. All knowledge of Numba's compiler is here."""

import re
from collections.abc import Hashable
from functools import cache
from types import SimpleNamespace
from typing import Any, NamedTuple

import numba
from llvmlite import ir
from numba import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from gpuboost_kernels.arguments import numba_type
from gpuboost_kernels.cpu.compiler import Task
from gpuboost_kernels.cpu.intrinsics import I64, OVERRIDES, YIELD
from gpuboost_kernels.garbage import collection_paused
from gpuboost_kernels.sources import PRIVATE, Translator, renamed
from gpuboost_kernels.steps import Function


class _InlinedLibrary(JITCodeLibrary):
    """Numba would make machine code for each function on its own too, which nothing here calls."""

    codegen: Any = SimpleNamespace(set_env=lambda name, environment: None)  # there is no code to tell

    def _optimize_final_module(self) -> None:
        """Left to the kernel's entry. Otherwise a callee is optimised again in each function above it."""

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Inlined(Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = _InlinedLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


# Division by zero gives infinity, as on the GPU. Kernels never allocate, so they need no reference
# counts, which would cost an atomic operation wherever an array is passed.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
TRANSLATOR = Translator(numba.njit(pipeline_class=_Inlined, **INLINED, **OPTIONS), OVERRIDES)
CALL: Any = None


class Lowered(NamedTuple):
    symbol: str
    code: bytes  # an object file
    stands_alone: bool  # whether a process without Numba can run it


@global_compiler_lock
@cache  # for threads that waited for the same kernel
def lowered(kernel: Function, signature: Hashable, name: str) -> Lowered:
    with collection_paused():
        entry = renamed(_entry, name, {"CALL": _caller(TRANSLATOR.translate(kernel), numba_type(signature))})
        compiled = numba.cfunc(types.int64(*[types.int64] * 4), **OPTIONS)(entry)
    library = compiled._library
    needed = (each.name for each in library._final_module.functions if each.is_declaration)
    stands_alone = not library.has_dynamic_globals and all(
        each.startswith(("llvm.", YIELD)) for each in needed
    )
    return Lowered(compiled.native_name, library._get_compiled_object(), stands_alone)


def _entry(arguments: int, number: int, total: int, worker: int) -> int:
    return CALL(Task(number, total, worker), arguments)


def _caller(kernel: Any, kinds: Any) -> Any:
    """Reads the kernel's arguments from an address (see `arguments.packed`), and gives 1 if it raised."""

    @intrinsic
    def call(typing: Any, task: Any, address: Any) -> Any:
        kernel.compile((task, *kinds))
        callee = kernel.overloads[task, *kinds]

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            packer = context.get_arg_packer(kinds)
            words = [
                builder.load(builder.inttoptr(builder.add(args[1], I64(8 * index)), ir.PointerType(word)))
                for index, word in enumerate(packer.argument_types)
            ]
            context.add_linking_libs([callee.library])
            values = args[0], *packer.from_arguments(builder, words)
            status, _ = context.call_internal_no_propagate(builder, callee.fndesc, callee.signature, values)
            return builder.zext(status.is_error, I64)

        return types.int64(task, types.int64), generate

    return call


def pair_function_fault(function: Function) -> str | None:
    """Why the function does not compile from two float32 values to two numbers, if it does not."""
    dispatcher = TRANSLATOR.translate(function)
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
