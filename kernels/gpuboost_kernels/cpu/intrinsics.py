"""Machine operations that Numba has no Python spelling for."""

import os
from importlib import import_module
from types import ModuleType
from typing import Any

from llvmlite import ir

from gpuboost_kernels.portable import maths
from gpuboost_kernels.portable.binning import GROUP
from gpuboost_kernels.sources import Intrinsic
from gpuboost_kernels.steps import Function, Scalar


class _Deferred(ModuleType):
    """A module of Numba's, which is imported only if a kernel has to be compiled."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Deferred, (self.__name__,)


types, cgutils = _Deferred("numba.core.types"), _Deferred("numba.core.cgutils")
I32, I64 = ir.IntType(32), ir.IntType(64)
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def element(context: Any, builder: Any, signature: Any, args: Any, at: int = 0) -> Any:
    """The address of `args[at].flat[args[at + 1]]`, with no test for a negative index."""
    data = context.make_array(signature.args[at])(context, builder, args[at]).data
    return builder.gep(data, [context.cast(builder, args[at + 1], signature.args[at + 1], types.int64)])


@Intrinsic
def scratch(typing: Any, size: Any, dtype: Any, rows: Any = None) -> Any:
    """An uninitialised array of constant size on the calling function's stack; 2-D if it has `rows`."""
    count, height = size.literal_value, getattr(rows, "literal_value", None)
    shape = [height, count // height] if height else [count]
    kind = types.Array(dtype.instance_type, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = context.get_data_type(kind.dtype)
        with builder.goto_entry_block():  # Numba's own helper would clear the memory in every call
            memory = builder.alloca(ir.ArrayType(item, count))
        memory.align = 64
        array, itemsize = context.make_array(kind)(context, builder), context.get_abi_sizeof(item)
        data = builder.bitcast(memory, item.as_pointer())
        strides = [shape[-1] * itemsize, itemsize][-len(shape) :]
        context.populate_array(
            array,
            data=data,
            shape=[*map(I64, shape)],
            strides=[*map(I64, strides)],
            itemsize=I64(itemsize),
            meminfo=None,
        )
        return array._getvalue()

    return kind(size, dtype, rows or types.none), generate


@Intrinsic
def add_lanes(typing: Any, target: Any, start: Any, cell: Any, source: Any, lanes: Any) -> Any:
    """`target[start + cell * lanes:][:lanes] += source[:lanes]` on int64, as one vector operation.

    The address of `target[start]` is found apart, so that a loop can keep it in a register.
    """
    pointer = ir.VectorType(I64, lanes.literal_value).as_pointer()

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        offset = builder.mul(context.cast(builder, args[2], cell, types.int64), I64(lanes.literal_value))
        into = builder.bitcast(builder.gep(element(context, builder, signature, args), [offset]), pointer)
        origin = builder.bitcast(context.make_array(source)(context, builder, args[3]).data, pointer)
        builder.store(builder.add(builder.load(into, align=8), builder.load(origin, align=8)), into, align=8)

    return types.void(target, start, cell, source, lanes), generate


@Intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(element(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, I32(0), I32(3), I32(1)])  # to read, into every cache, data

    return types.void(array, index), generate


@Intrinsic
def trailing_zeros(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, args: builder.cttz(args[0], ir.IntType(1)(0))


@Intrinsic
def count_ones(typing: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, args: builder.ctpop(args[0])


@Intrinsic
def _round(typing: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind, name = ir.FunctionType(I64, [args[0].type]), f"llvm.llrint.i64.f{value.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return types.int64(value), generate


def nearest(value: Scalar) -> Scalar:
    """One instruction, where `round` takes two."""
    return _round(value)


OVERRIDES: dict[Function, Function] = {maths.nearest: nearest}


def _atomic(operation: str) -> Any:
    """`f(array, index, value)` on an int64 that other threads share. It returns the old value."""

    @Intrinsic
    def update(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(
                operation, element(context, builder, signature, args), args[2], "acq_rel"
            )

        return types.int64(array, index, types.int64), generate

    return update


atomic_add, atomic_max, atomic_store = _atomic("add"), _atomic("max"), _atomic("xchg")


@Intrinsic
def atomic_load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(element(context, builder, signature, args), "acquire", 8, typ=I64)

    return types.int64(array, index), generate


@Intrinsic
def yield_thread(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, []), YIELD), [])

    return types.void(), generate


@Intrinsic
def call_entry(typing: Any, entry: Any, arguments: Any, index: Any, count: Any, worker: Any) -> Any:
    """Calls a compiled kernel by its address. It gives 1 if that failed."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.call(builder.inttoptr(args[0], ir.FunctionType(I64, [I64] * 4).as_pointer()), args[1:])

    return types.int64(*[types.int64] * 5), generate


@Intrinsic
def count_below(typing: Any, array: Any, first: Any, value: Any) -> Any:
    """How many of `array[first:first + GROUP]` are below the value: a vector comparison and a bit count."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.VectorType(args[2].type, GROUP)
        group = builder.bitcast(element(context, builder, signature, args), vector.as_pointer())
        single = builder.insert_element(vector(ir.Undefined), args[2], I32(0))
        repeated = builder.shuffle_vector(single, single, ir.VectorType(I32, GROUP)(None))
        below = builder.fcmp_ordered("<", builder.load(group, align=4), repeated)
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(GROUP)), I64))

    return types.int64(array, first, array.dtype), generate
