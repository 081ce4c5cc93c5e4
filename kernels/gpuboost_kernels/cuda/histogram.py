"""Sums rows into histograms, through 32-bit integer atomics in shared memory.

A block sums two planes of 32 features, each laid out [code][feature], so a feature owns a bank.
Four lanes share a row, eight features each, and each of a warp's eight rows takes them in another
order: the 32 lanes always hit 32 different banks. With 16 or 8 features, two lanes or one take
a row, and the spare banks hold further copies of those features.

An add that wraps sends its carry to the 64-bit sum in global memory, so every total is exact.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda import libdevice

from gpuboost_kernels.cuda.team import WHOLE_WARP, block_team
from gpuboost_kernels.portable.fixed_point import floored, plane_scale
from gpuboost_kernels.portable.layout import CODES, IN_ORDER, Growth, Search
from gpuboost_kernels.portable.maths import U32, U, nearest, smaller
from gpuboost_kernels.portable.team import owner
from gpuboost_kernels.portable.waves import built_slots, place_children
from gpuboost_kernels.steps import Array, Function, Scalar

GROUP = 32  # features
THREADS = 512
PLANE = CODES * GROUP
SHARED_BYTES = 2 * PLANE * 4
MIDDLE = 1 << 31  # where a sum starts, far from either wrap
CARRY = 1 << 32
HUGE = np.float32(2.0**30)  # a larger value goes straight to the global sum
HUGE_ROW = U32(0x1FFFF)
IN_FLIGHT = 2  # rows that a lane loads before its first atomic
SMALLEST_SHARE = 1024  # rows
NODE_COST = 256  # in rows: half a flush, as one of two siblings is built
FLUSHED_CODES = THREADS // (2 * GROUP)  # at a time


def place_and_clear(growth: Growth, by_weight: bool) -> None:
    """A tree's first block places its children, while the others zero the slots that those may get."""
    at, block, thread = np.int64(cuda.blockIdx.y), np.int64(cuda.blockIdx.x), np.int64(cuda.threadIdx.x)
    if block == 0:
        place_children(block_team(at), growth, by_weight)
        return
    tree, cells = growth.trees[at], growth.histograms[at, 0]  # it runs on through the later slots
    for first, last in built_slots(tree.fresh, tree.size, growth.settings.stored_slots):
        cell = first * len(cells) + (block - 1) * cuda.blockDim.x + thread
        while cell < last * len(cells):
            cells[U(cell)] = 0
            cell += (cuda.gridDim.x - 1) * cuda.blockDim.x


def _held(value: Scalar) -> Scalar:
    """The value, hidden from the compiler, which would work it out again in every turn of a loop."""
    return U(cuda.shfl_xor_sync(WHOLE_WARP, np.int64(value), 0))


def _held32(value: Scalar) -> Scalar:
    return U32(_held(value))


def _code(halves: tuple[Scalar, Scalar], step: Scalar) -> Scalar:
    return U32((halves[1] if step & 4 else halves[0]) >> (8 * (step & 3))) & 255


@cache
def histogram_kernel(search: Search) -> Function:
    planes, gradients, pairs = search.planes, search.gradients, search.planes // 2

    def spill(
        target: Array,
        features: Array,
        first: Scalar,
        halves: Any,
        pair: Scalar,
        x: Scalar,
        y: Scalar,
        spills: Scalar,
    ) -> None:
        """Sends to the global sums a carry for each bit of `spills`, or else the whole of a huge row."""
        a, b = CARRY if x > 0 or pair == 0 else -CARRY, CARRY if y > 0 else -CARRY
        if spills == HUGE_ROW:
            a, b, spills = floored(nearest(x), pair), nearest(y), U32(0xFFFF)
        while spills:
            bit = U32(cuda.ffs(spills) - 1)
            feature = U32(first ^ (bit & 7))
            if feature < len(features):
                cell = U(U32(features[feature].offset + _code(halves, bit))) * U(planes)
                cuda.atomic.add(target, cell + U(U32(2 * pair + (bit >> 3))), b if bit >> 3 else a)
            spills = U32(spills & (spills - 1))

    def add_row(shared: Array, halves: Any, a: Scalar, b: Scalar, bank: Scalar) -> Scalar:
        """Adds to eight features, and returns a bit for each of the 16 sums that wrapped.

        All the atomics are issued before the one test for a wrap.
        """
        old_a, old_b = cuda.local.array(8, np.uint32), cuda.local.array(8, np.uint32)
        flip_a, flip_b = U32(a >> 31 if pairs > 1 else 0), U32(b >> 31)  # Hessians are positive
        room_a, room_b = U32(~abs(a) if pairs > 1 else ~a), U32(~abs(b))
        top_a = top_b = wraps = U32(0)
        for step in range(8):
            cell = U32(GROUP * _code(halves, step) + (bank ^ step))
            old_a[step] = cuda.atomic.add(shared, cell, U32(a)) ^ flip_a
            old_b[step] = cuda.atomic.add(shared, U(cell) + U(PLANE), U32(b)) ^ flip_b
            top_a, top_b = max(top_a, old_a[step]), max(top_b, old_b[step])
        if top_a > room_a:
            for step in range(8):
                wraps = U32(wraps | ((old_a[step] > room_a) << step))
        if top_b > room_b:
            for step in range(8):
                wraps = U32(wraps | ((old_b[step] > room_b) << (8 + step)))
        return wraps

    def histogram(growth: Growth, words: Array, statistics: Array) -> None:
        """Blocks take equal shares of the work on all the rows to be summed, whichever nodes they are in.

        `words` holds eight codes in each uint64, and `statistics` two float32 planes. Arrays are
        indexed from their first row, which runs on through the later ones.
        """
        shared, coming = cuda.shared.array(0, np.uint32), cuda.local.array(IN_FLIGHT, np.uint32)
        codes, values = cuda.local.array(IN_FLIGHT, np.uint64), cuda.local.array(IN_FLIGHT, np.uint64)
        at, pair = U32(cuda.blockIdx.z // pairs), U32(cuda.blockIdx.z % pairs if pairs > 1 else 0)
        tree, offsets, features = growth.trees[at], growth.offsets[at], growth.features
        fresh = tree.size - tree.fresh
        size = max(U(offsets[fresh] + NODE_COST * fresh) // U(cuda.gridDim.y) + U(1), U(SMALLEST_SHARE))
        position = _rows_within(offsets, fresh, cuda.blockIdx.y * np.int64(size))
        stop = _rows_within(offsets, fresh, (cuda.blockIdx.y + 1) * np.int64(size))
        if position >= stop:
            return
        thread, group, width = U32(cuda.threadIdx.x), U32(cuda.blockIdx.x), U32(words.shape[1])
        lane_bits = U32(smaller(width - 4 * group - 1, 2))  # 1, 2 or 4 lanes share a row
        word, turn = U32(4 * group + (thread & ((1 << lane_bits) - 1))), U32((thread >> 2) & 7)
        bank, order = _held32(8 * (thread & 3) + turn) & 31, _held32(0x3210 ^ 0x1111 * turn)
        first_feature, first_word = U32(8 * word + turn), _held32(min(word, width - 1))
        first_value = _held(at * statistics.shape[1] * pairs + pair)
        stride = _held32(THREADS >> lane_bits)
        scale_a, scale_b = plane_scale(tree, 2 * pair, gradients), plane_scale(tree, 2 * pair + 1, gradients)
        for cell in range(2 * PLANE // THREADS):
            shared[U32(cell * THREADS + thread)] = MIDDLE
        while position < stop:
            place = owner(offsets, fresh, position)
            node, end = growth.nodes[at, tree.fresh + place], min(stop, offsets[place + 1])
            slot = _held32(at * growth.histograms.shape[1] + node.slot)
            target, shift = growth.histograms[0, slot], node.begin - offsets[place]
            first_row = _held((2 * at + (node.buffer & 1)) * growth.rows.shape[2])
            rows = growth.rows[0, 0], first_row, node.buffer == IN_ORDER, U32(end + shift - 1)
            index, last = U32(position + shift + (thread >> lane_bits)), U32(end + shift)
            _list_rows(coming, *rows, index, stride)
            cuda.syncthreads()
            while index < last:
                for flight in range(IN_FLIGHT):
                    codes[flight] = words[0, U(coming[flight]) * U(width) + U(first_word)]
                    values[flight] = statistics[0, 0, U(coming[flight]) * U(pairs) + first_value]
                _list_rows(coming, *rows, U32(index + IN_FLIGHT * stride), stride)
                for flight in range(IN_FLIGHT):
                    if flight == 0 or U32(index + flight * stride) < last:
                        halves = _reordered(codes[flight], order)
                        x = U32(values[flight]).view(np.float32) * scale_a
                        y = U32(values[flight] >> U(32)).view(np.float32) * scale_b
                        spills = HUGE_ROW
                        if (abs(x) < HUGE) & (abs(y) < HUGE):
                            a, b = (
                                np.int32(floored(libdevice.float2int_rn(x), pair)),
                                libdevice.float2int_rn(y),
                            )
                            spills = add_row(shared, halves, a, b, bank)
                        if spills:
                            spill(target, features, first_feature, halves, pair, x, y, spills)
                index = U32(index + IN_FLIGHT * stride)
            cuda.syncthreads()
            flush(shared, target, features, group, lane_bits, pair)
            position = end

    def flush(
        shared: Array, target: Array, features: Array, group: Scalar, lane_bits: Scalar, pair: Scalar
    ) -> None:
        """Empties shared memory. Four lanes cover two codes of a feature: one sector of the global sums."""
        thread = U32(cuda.threadIdx.x)
        plane, bank, code = thread & 1, (thread >> 2) & 31, 2 * (thread >> 7) + ((thread >> 1) & 1)
        number = U32(GROUP * group + (bank & ((8 << lane_bits) - 1)))
        if number < len(features):
            own = U(U32(plane * PLANE + code * GROUP + bank))
            first = U(U32(features[number].offset + code)) * U(planes) + U(U32(2 * pair + plane))
            for run in range(0, CODES, FLUSHED_CODES):  # a code past the feature's last has no sum
                cell = own + U(run * GROUP)
                if shared[cell] != MIDDLE:
                    partial, shared[cell] = np.int64(shared[cell]) - MIDDLE, MIDDLE
                    cuda.atomic.add(target, first + U(run * planes), partial)

    return histogram


def _rows_within(offsets: Array, nodes: Scalar, work: Scalar) -> Scalar:
    """How far into the queue that much work gets, where each node costs more than its rows."""
    place = owner(offsets, nodes, work, NODE_COST)
    return min(work - NODE_COST * place, offsets[place + 1]) if nodes else 0


def _list_rows(
    out: Array, rows: Array, first: Scalar, in_order: bool, final: Scalar, index: Scalar, stride: Scalar
) -> None:
    """A turn before they are needed, so that the loads of their codes need not wait for them."""
    for flight in range(IN_FLIGHT):
        spot = U32(min(U32(index + flight * stride), final))
        out[flight] = spot if in_order else rows[first + U(spot)]


def _reordered(word: Scalar, order: Scalar) -> tuple[Scalar, Scalar]:
    """Byte `step` of the two halves is byte `step ^ turn` of the word."""
    low, high = np.int32(word), np.int32(word >> U(32))
    return (
        U32(libdevice.byte_perm(low, high, np.int32(order))),
        U32(libdevice.byte_perm(low, high, np.int32(order ^ 0x4444))),
    )
