"""Sends a tile of rows down a tree node by node, with byte-wide vector instructions.

Each row carries a one-byte label, which is 0 at the root. A split leaves its label to the rows that
go left, and gives a new one to those that go right:

        0: a <= 5            sweeps:   label 0 and a in 6..255 -> label 1
        /       \\                      label 1 and b in 3..255 -> label 2
    leaf     1: b <= 2
              /     \\        places:   label 0, 1, 2 -> node 1, 3, 4
           leaf     leaf

A set split takes one sweep for each run of codes. Labels cover the top of a tree that is too large
for them, and a walk does the rest.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros
from numba.extending import intrinsic

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import I32, element, scratch
from gpuboost_kernels.portable.layout import CODES, SET_WORDS, Forest, record
from gpuboost_kernels.portable.routing import IS_SET, MISSING_LEFT, feature_of, threshold_of
from gpuboost_kernels.steps import Array, Scalar

U = np.uint64  # an unsigned index needs no test for wrapping
TILE = 512  # rows: enough vectors to hide the wait between one sweep and the next
VECTOR = 64  # bytes; the compiler splits it where registers are narrower
LABELS = 256
MOST_SWEEPS = 512
QUEUE = 2 * LABELS

# Rows with the label `old` and a code from `first` to `first + reach`, modulo 256, get the label `new`.
SWEEP = record(feature="u4", first="u1", reach="u1", old="u1", new="u1")
PLAN = record(sweeps="i8", is_whole="i8")


class Plans(NamedTuple):
    """The first axis is the tree."""

    trees: Array  # PLAN
    sweeps: Array  # SWEEP (trees, MOST_SWEEPS + CODES // 2): with room for a set that turns out not to fit
    places: Array  # uint32 (trees, LABELS): the node that each label stands for

    @classmethod
    def empty(cls, trees: int) -> "Plans":
        sweeps = np.empty((trees, MOST_SWEEPS + CODES // 2), SWEEP)
        return cls(np.empty(trees, PLAN), sweeps, np.empty((trees, LABELS), np.uint32))


def plan_trees(task: Task, forest: Forest, starts: Array, plans: Plans) -> None:
    """Goes breadth first from each root, and so reads no node that is not in use."""
    queue = scratch(QUEUE, np.uint8)
    first, last = span(task, len(starts))
    for tree in range(first, last):
        sweeps, places = plans.sweeps[tree], plans.places[tree]
        queue[0] = places[0] = 0
        count, labels, visited, is_whole = 0, 1, 0, 1
        while visited < 2 * labels - 1:
            label = queue[U(visited)]
            visited += 1
            node = U(starts[tree] + places[label])
            rule, left = forest.links[node, 0], forest.links[node, 1]
            if left == places[label]:
                continue
            end = (
                _write_runs(rule, forest.members[node], sweeps, count) if labels < LABELS else MOST_SWEEPS + 1
            )
            if end > MOST_SWEEPS:
                is_whole = 0
                continue
            for at in range(count, end):
                sweep = sweeps[U(at)]
                sweep.feature, sweep.old, sweep.new = feature_of(rule), label, labels
            places[label], places[U(labels)] = left, left + 1
            queue[U(2 * labels - 1)], queue[U(2 * labels)] = label, labels
            count, labels = end, labels + 1
        plans.trees[tree].sweeps, plans.trees[tree].is_whole = count, is_whole


def _write_runs(rule: Scalar, members: Array, sweeps: Array, at: int) -> int:
    """Writes the runs of codes that go right from `sweeps[at]` on, and returns where they end."""
    if not rule & IS_SET:
        first, end = threshold_of(rule) + 1, CODES if rule & MISSING_LEFT else CODES + 1
        sweeps[U(at)].first, sweeps[U(at)].reach = first, end - first - 1
        return at + (first < end)
    goes_right = 0
    for word in range(SET_WORDS):
        right = np.int64(members[word]) ^ 0xFFFFFFFF
        changes = (right ^ (right << 1 | goes_right)) & 0xFFFFFFFF
        while changes:
            code = 32 * word + trailing_zeros(changes)
            changes, goes_right = changes & (changes - 1), goes_right ^ 1
            if goes_right:
                sweeps[U(at)].first, sweeps[U(at)].reach = code, CODES - 1 - code
                at += 1
            else:
                sweeps[U(at - 1)].reach = code - 1 - sweeps[U(at - 1)].first
    return at


@intrinsic
def _relabel(
    typing: Any, labels: Any, codes: Any, at: Any, first: Any, reach: Any, old: Any, new: Any
) -> Any:
    """One sweep over `labels[:TILE]` and `codes.flat[at:at + TILE]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = ir.VectorType(ir.IntType(8), VECTOR)
        singles = (builder.insert_element(vector(ir.Undefined), value, I32(0)) for value in args[3:])
        everywhere = ir.VectorType(I32, VECTOR)(None)
        first, reach, old, new = (builder.shuffle_vector(single, single, everywhere) for single in singles)
        data = context.make_array(signature.args[0])(context, builder, args[0]).data
        bases = data, element(context, builder, signature, args, 1)
        for part in range(TILE // VECTOR):
            target, source = (
                builder.gep(builder.bitcast(base, vector.as_pointer()), [I32(part)]) for base in bases
            )
            labels, codes = builder.load(target, align=VECTOR), builder.load(source, align=1)
            in_run = builder.icmp_unsigned("<=", builder.sub(codes, first), reach)
            moves = builder.and_(in_run, builder.icmp_unsigned("==", labels, old))
            builder.store(builder.select(moves, new, labels), target, align=VECTOR)

    return types.void(labels, codes, at, *[types.uint8] * 4), generate


def label_rows(plans: Plans, tree: int, columns: Array, first: int, labels: Array) -> None:
    """Labels the `TILE` rows from `first` on. `labels` is a `scratch` array."""
    for lane in range(TILE):
        labels[lane] = 0
    for at in range(plans.trees[tree].sweeps):
        sweep = plans.sweeps[tree, at]
        origin = sweep.feature * columns.shape[1] + first
        _relabel(labels, columns, origin, sweep.first, sweep.reach, sweep.old, sweep.new)


def transpose(words: Array, first: int, count: int, columns: Array) -> None:
    """Copies `count` rows, given as uint64, to the start of `columns`."""
    column = scratch(TILE, np.uint64)
    for start in range(0, count, TILE):
        size = min(TILE, count - start)
        for word in range(words.shape[1]):
            for row in range(size):
                column[row] = words[U(first + start + row), word]
            for byte in range(8):
                target = columns[8 * word + byte, start:]
                for row in range(size):
                    target[row] = column[row] >> U(8 * byte)
