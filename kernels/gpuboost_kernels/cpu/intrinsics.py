"""Machine operations that Numba has no Python spelling for."""

import os
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

I32, I64 = ir.IntType(32), ir.IntType(64)
YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


def element(context: Any, builder: Any, signature: Any, args: Any, at: int = 0) -> Any:
    """The address of `args[at].flat[args[at + 1]]`, with no test for a negative index."""
    data = context.make_array(signature.args[at])(context, builder, args[at]).data
    return builder.gep(data, [context.cast(builder, args[at + 1], signature.args[at + 1], types.int64)])


@intrinsic(prefer_literal=True)
def scratch(typing: Any, size: Any, dtype: Any, rows: Any = None) -> Any:
    """An uninitialised array of constant size on the calling function's stack; 2-D if it has `rows`."""
    count, height = size.literal_value, getattr(rows, "literal_value", None)
    shape = [height, count // height] if height else [count]
    kind = types.Array(dtype.instance_type, len(shape), "C")

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        item = context.get_data_type(kind.dtype)
        memory = cgutils.alloca_once(builder, ir.ArrayType(item, count))
        memory.align = 64
        array, itemsize = context.make_array(kind)(context, builder), context.get_abi_sizeof(item)
        data = builder.bitcast(memory, item.as_pointer())
        strides = [shape[-1] * itemsize, itemsize][-len(shape) :]
        populate_array(array, data, [*map(I64, shape)], [*map(I64, strides)], I64(itemsize), meminfo=None)
        return array._getvalue()

    return kind(size, dtype, rows or types.none), generate


@intrinsic(prefer_literal=True)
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


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(element(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, I32(0), I32(3), I32(1)])  # to read, into every cache, data

    return types.void(array, index), generate


def _atomic(operation: str) -> Any:
    """`f(array, index, value)` on an int64 that other threads share. It returns the old value."""

    @intrinsic
    def update(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.atomic_rmw(
                operation, element(context, builder, signature, args), args[2], "acq_rel"
            )

        return types.int64(array, index, types.int64), generate

    return update


atomic_add, atomic_max, atomic_store = _atomic("add"), _atomic("max"), _atomic("xchg")


@intrinsic
def atomic_load(typing: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(element(context, builder, signature, args), "acquire", 8, typ=I64)

    return types.int64(array, index), generate


@intrinsic
def yield_thread(typing: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(I32, []), YIELD), [])

    return types.void(), generate


@intrinsic
def call_entry(typing: Any, entry: Any, arguments: Any, index: Any, count: Any, worker: Any) -> Any:
    """Calls a compiled kernel by its address."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [I64] * 4)
        builder.call(builder.inttoptr(args[0], kind.as_pointer()), args[1:])

    return types.void(*[types.int64] * 5), generate


def unpacker(kind: Any) -> Any:
    """An intrinsic that reads a value of this Numba type from an address (see `arguments.packed`)."""

    @intrinsic
    def unpack(typing: Any, address: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            packer = context.get_arg_packer([kind])
            words = [
                builder.load(builder.inttoptr(builder.add(args[0], I64(8 * index)), word.as_pointer()))
                for index, word in enumerate(packer.argument_types)
            ]
            return packer.from_arguments(builder, words)[0]

        return kind(types.int64), generate

    return unpack
