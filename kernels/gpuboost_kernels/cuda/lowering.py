"""Turns a kernel into LLVM and PTX, with no GPU needed. All knowledge of numba-cuda's insides is here."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import cache, partial, partialmethod
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from gpuboost_kernels.arguments import numba_type
from gpuboost_kernels.disk_cache import announce_compiling
from gpuboost_kernels.garbage import collection_paused
from gpuboost_kernels.sources import Translator
from gpuboost_kernels.steps import Function

Architecture = tuple[int, int]
OLDEST_ARCHITECTURE = (7, 5)
OWN_SYMBOLS = "_ZN16gpuboost_kernels"  # how the mangled names of this package's functions begin
REGISTER_FILE = 65536  # of a multiprocessor
REGISTERS = 64  # for a thread, unless its kernel has a `registers` attribute


class Lowered(NamedTuple):
    entry: str
    modules: list[str]  # the LLVM that goes to NVVM
    ptx: Callable[[Architecture], str]


@cache
def translator() -> Translator:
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
        from numba.cuda.lowering import Lower
        from numba.cuda.np import arrayobj

        with (
            patch.object(arrayobj, "fix_integer_index", partial(_index, arrayobj.fix_integer_index)),
            patch.object(Lower, "lower_expr", partialmethod(_expression, Lower.lower_expr)),
        ):
            yield


def _index(general: Function, context: Any, builder: Any, kind: Any, index: Any, size: Any) -> Any:
    """This package never indexes from the end, so it is spared the test for that. The emulator makes it."""
    from numba import types

    if not (kind.signed and builder.function.name.startswith(OWN_SYMBOLS)):
        return general(context, builder, kind, index, size)
    index = context.cast(builder, index, kind, types.intp)
    builder.assume(builder.icmp_signed(">=", index, index.type(0)))
    return index


def _expression(lower: Any, general: Function, kind: Any, expression: Any) -> Any:
    """Steps through a range as C would. Numba counts down beside it, in a way that NVVM cannot simplify."""
    from numba import types

    context, builder = lower.context, lower.builder
    iterator = lower.typeof(expression.value.name) if expression.op == "iternext" else None
    if iterator != types.range_iter64_type:
        return general(lower, kind, expression)
    loop = context.make_helper(builder, iterator, lower.loadvar(expression.value.name))
    turn, value = context.make_helper(builder, kind), builder.load(loop.iter)
    builder.store(builder.add(value, loop.step, flags=["nsw"]), loop.iter)
    rises = builder.icmp_signed(">", loop.step, value.type(0))
    tests = (builder.icmp_signed(order, value, loop.stop) for order in "<>")
    turn.first, turn.second = value, builder.select(rises, *tests)
    return turn._getvalue()


def lowered(kernel: Function, signature: Hashable, threads: int) -> Lowered:
    """Python to LLVM, which is the same for every architecture."""
    announce_compiling()
    with _compiling():
        from numba.cuda.compiler import _compile_pyfunc_with_fixup

        library, _ = _compile_pyfunc_with_fixup(
            translator().bind(kernel),
            tuple(numba_type(signature)),
            device=False,
            abi="numba",
            cc=OLDEST_ARCHITECTURE,
            launch_bounds=(threads, REGISTER_FILE // getattr(kernel, "registers", REGISTERS) // threads),
        )
    library._nvvm_options["fma"] = False  # a fused multiply-add rounds once, the CPU twice
    # A function that is reached along two ways is listed twice, and its shared arrays would clash.
    library._llvm_strs = [str(module) for module in {id(each): each for each in library.modules}.values()]
    return Lowered(library._entry_name, library.llvm_strs, library.get_asm_str)
