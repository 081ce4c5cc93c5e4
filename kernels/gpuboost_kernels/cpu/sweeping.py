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

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import I32, cgutils, element, scratch, trailing_zeros, types
from gpuboost_kernels.portable.layout import CODES, SET_WORDS, Forest, record
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.routing import IS_SET, MISSING_LEFT, feature_of, threshold_of
from gpuboost_kernels.sources import Intrinsic
from gpuboost_kernels.steps import Array, Record, Scalar

TILE = 512  # rows: enough vectors to hide the wait between one sweep and the next
SHORT_TILE = 128  # too few for that, so the sweeps of a level are kept independent
VECTOR = 64  # bytes; the compiler splits it where registers are narrower
LABELS = 256
MOST_SWEEPS = 512
QUEUE = 2 * LABELS

# Rows with the label `old` and a code from `first` to `first + reach`, modulo 256, get the label `new`.
SWEEP = record(feature="u4", first="u1", reach="u1", old="u1", new="u1")
PLAN = record(sweeps="i4", is_whole="i4", levels="i4", level_ends=("u2", (LABELS,)))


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
        plan, sweeps, places = plans.trees[tree], plans.sweeps[tree], plans.places[tree]
        queue[0] = places[0] = 0
        count, labels, visited, is_whole = 0, 1, 0, 1
        level, next_level = 0, 1  # the place in the queue where it begins
        while visited < 2 * labels - 1:
            if visited == next_level:
                plan.level_ends[level] = count
                level, next_level = level + 1, 2 * labels - 1
            label = queue[U(visited)]
            visited += 1
            node = U(starts[tree] + places[label])
            rule, left = forest.links[node, 0], forest.links[node, 1]
            if left == places[label]:
                continue
            end = _write_runs(forest, node, sweeps, count) if labels < LABELS else MOST_SWEEPS + 1
            if end > MOST_SWEEPS:
                is_whole = 0
                continue
            for at in range(count, end):
                sweep = sweeps[U(at)]
                sweep.feature, sweep.old, sweep.new = feature_of(rule), label, labels
            places[label], places[U(labels)] = left, left + 1
            queue[U(2 * labels - 1)], queue[U(2 * labels)] = label, labels
            count, labels = end, labels + 1
        plan.sweeps, plan.is_whole, plan.levels, plan.level_ends[level] = count, is_whole, level + 1, count


def _write_runs(forest: Forest, node: Scalar, sweeps: Array, at: int) -> int:
    """Writes the runs of codes that go right from `sweeps[at]` on, and returns where they end."""
    rule = forest.links[node, 0]
    if not rule & IS_SET:
        first, end = threshold_of(rule) + 1, CODES if rule & MISSING_LEFT else CODES + 1
        sweeps[U(at)].first, sweeps[U(at)].reach = first, end - first - 1
        return at + (first < end)
    goes_right = 0
    for word in range(SET_WORDS):
        right = np.int64(forest.members[node, word]) ^ 0xFFFFFFFF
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


@Intrinsic
def _relabel(typing: Any, labels: Any, before: Any, codes: Any, at: Any, rule: Any, size: Any) -> Any:
    """One sweep over `codes.flat[at:at + size]`. It tests the labels in `before`, and changes `labels`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, values = ir.VectorType(ir.IntType(8), VECTOR), cgutils.unpack_tuple(builder, args[4])
        singles = (builder.insert_element(vector(ir.Undefined), value, I32(0)) for value in values)
        everywhere = ir.VectorType(I32, VECTOR)(None)
        first, reach, old, new = (builder.shuffle_vector(single, single, everywhere) for single in singles)
        bases = [context.make_array(signature.args[i])(context, builder, args[i]).data for i in range(2)]
        bases.append(element(context, builder, signature, args, 2))
        for part in range(size.literal_value // VECTOR):
            target, tested, source = (
                builder.gep(builder.bitcast(base, vector.as_pointer()), [I32(part)]) for base in bases
            )
            in_run = builder.icmp_unsigned("<=", builder.sub(builder.load(source, align=1), first), reach)
            moves = builder.and_(in_run, builder.icmp_unsigned("==", builder.load(tested, align=VECTOR), old))
            builder.store(
                builder.select(moves, new, builder.load(target, align=VECTOR)), target, align=VECTOR
            )

    return types.void(labels, before, codes, at, rule, size), generate


def label_rows(plans: Plans, tree: int, columns: Array, first: int, count: int, labels: Array) -> None:
    """Labels at least `count` of the `TILE` rows from `first` on. `labels` is a `scratch` array."""
    plan, sweeps, before = plans.trees[tree], plans.sweeps[tree], scratch(SHORT_TILE, np.uint8)
    for lane in range(TILE):
        labels[lane] = 0
    if count > SHORT_TILE:
        for at in range(plan.sweeps):
            origin, rule = _reading(sweeps[at], columns, first)
            _relabel(labels, labels, columns, origin, rule, TILE)
        return
    done = 0
    for level in range(plan.levels):
        for lane in range(SHORT_TILE):
            before[lane] = labels[lane]
        while done < plan.level_ends[level]:
            origin, rule = _reading(sweeps[U(done)], columns, first)
            _relabel(labels, before, columns, origin, rule, SHORT_TILE)
            done += 1


def _reading(sweep: Record, columns: Array, first: int) -> tuple[Scalar, Scalar]:
    return sweep.feature * columns.shape[1] + first, (sweep.first, sweep.reach, sweep.old, sweep.new)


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
