"""Sums rows into histograms, through 32-bit integer atomics in shared memory.

A block sums two planes of 32 features, each laid out [code][feature], so a feature owns a bank.
Four lanes share a row, eight features each, and each of a warp's eight rows starts on another
feature: the 32 lanes always hit 32 different banks. With 16 or 8 features, two lanes or one take
a row, and the spare banks hold further copies of those features.

The rare add that wraps sends its carry to the 64-bit sum in global memory, so every total is exact.
"""

from functools import cache

import numpy as np
from numba import cuda

from gpuboost_kernels.cuda.team import block_team
from gpuboost_kernels.portable.fixed_point import floored, plane_scale
from gpuboost_kernels.portable.layout import CODES, IN_ORDER, Growth, Search
from gpuboost_kernels.portable.maths import U32, U, nearest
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


def _cell(word: Scalar, step: int, quarter: Scalar, turn: Scalar) -> Scalar:
    return U32(GROUP * U32((word >> U(8 * step)) & U(255)) + 8 * quarter + ((step + turn) & 7))


@cache
def histogram_kernel(search: Search) -> Function:
    planes, gradients, pairs = search.planes, search.gradients, search.planes // 2

    def spill(
        target: Array,
        features: Array,
        first: Scalar,
        turn: Scalar,
        word: Scalar,
        pair: Scalar,
        x: Scalar,
        y: Scalar,
        spills: Scalar,
    ) -> None:
        """Sends to the global sums a carry for each bit of `spills`, or else the whole of a huge row."""
        a, b = floored(nearest(x), pair), nearest(y)
        if spills != HUGE_ROW:
            a, b = CARRY if a > 0 else -CARRY, CARRY if b > 0 else -CARRY
        spills = U32(spills & 0xFFFF)
        while spills:
            bit = U32(cuda.ffs(spills) - 1)
            feature, code = U32(first + ((bit + turn) & 7)), U32((word >> U(8 * (bit & 7))) & U(255))
            if feature < len(features):
                cell = (features[feature].offset + np.int64(code)) * planes + 2 * pair + (bit >> 3)
                cuda.atomic.add(target, U(cell), b if bit >> 3 else a)
            spills = U32(spills & (spills - 1))

    def add_row(shared: Array, word: Scalar, a: Scalar, b: Scalar, quarter: Scalar, turn: Scalar) -> Scalar:
        """Adds to eight features, and returns a bit for each of the 16 sums that wrapped.

        All the atomics are issued before the one test for a wrap.
        """
        old_a, old_b = cuda.local.array(8, np.uint32), cuda.local.array(8, np.uint32)
        flip_a, flip_b = U32(a >> 31 if pairs > 1 else 0), U32(b >> 31)  # Hessians are positive
        room_a, room_b = U32(~abs(a)), U32(~abs(b))
        top_a = top_b = wraps = U32(0)
        for step in range(8):
            cell = _cell(word, step, quarter, turn)
            old_a[step] = cuda.atomic.add(shared, cell, U32(a)) ^ flip_a
            old_b[step] = cuda.atomic.add(shared, U(cell) + U(PLANE), U32(b)) ^ flip_b
            top_a, top_b = max(top_a, old_a[step]), max(top_b, old_b[step])
        if (top_a > room_a) | (top_b > room_b):
            for step in range(8):
                wraps = U32(wraps | ((old_a[step] > room_a) << step) | ((old_b[step] > room_b) << (8 + step)))
        return wraps

    def histogram(growth: Growth, words: Array, statistics: Array) -> None:
        """Blocks take equal shares of all the rows to be summed, whichever nodes they are in.

        `words` holds eight codes in each uint64, and `statistics` two float32 planes.
        """
        shared = cuda.shared.array(0, np.uint32)
        codes, values = cuda.local.array(IN_FLIGHT, np.uint64), cuda.local.array(IN_FLIGHT, np.uint64)
        at, pair = U32(cuda.blockIdx.z // pairs), U32(cuda.blockIdx.z % pairs if pairs > 1 else 0)
        tree, offsets, features = growth.trees[at], growth.offsets[at], growth.features
        fresh = tree.size - tree.fresh
        size = max((offsets[fresh] + cuda.gridDim.y - 1) // cuda.gridDim.y, SMALLEST_SHARE)
        position = cuda.blockIdx.y * size
        stop = min(position + size, offsets[fresh])
        if position >= stop:
            return
        thread, group = U32(cuda.threadIdx.x), U32(cuda.blockIdx.x)
        lane_bits = min(words.shape[1] - 4 * group - 1, 2)  # 1, 2 or 4 lanes share a row
        quarter, turn = U32(thread & 3), U32((thread >> 2) & 7)
        own_word = U32(4 * group + (thread & ((1 << lane_bits) - 1)))
        own_words, rotation = words[0, U32(min(own_word, words.shape[1] - 1)) :], U(8 * turn)
        own_statistics = statistics[at, 0, pair:]  # both run on through the later rows
        scale_a, scale_b = plane_scale(tree, 2 * pair, gradients), plane_scale(tree, 2 * pair + 1, gradients)
        for cell in range(2 * PLANE // THREADS):
            shared[U32(cell * THREADS + thread)] = MIDDLE
        while position < stop:
            place = owner(offsets, fresh, position)
            node, end = growth.nodes[at, tree.fresh + place], min(stop, offsets[place + 1])
            target, rows = growth.histograms[at, node.slot], growth.rows[at, U32(node.buffer & 1)]
            in_order, shift = node.buffer == IN_ORDER, node.begin - offsets[place]
            stride, last = U32(THREADS >> lane_bits), U32(end + shift)
            index = U32(position + shift + (thread >> lane_bits))
            cuda.syncthreads()
            while index < last:
                for flight in range(IN_FLIGHT):
                    spot = U32(min(U32(index + flight * stride), U32(last - 1)))
                    row = spot if in_order else rows[spot]
                    codes[flight] = own_words[U(row) * U(words.shape[1])]
                    values[flight] = own_statistics[U(row) * U(pairs)]
                for flight in range(IN_FLIGHT):
                    if U32(index + flight * stride) < last:
                        word = (codes[flight] >> rotation) | (codes[flight] << ((U(64) - rotation) & U(63)))
                        x = U32(values[flight]).view(np.float32) * scale_a
                        y = U32(values[flight] >> U(32)).view(np.float32) * scale_b
                        spills = HUGE_ROW
                        if (abs(x) < HUGE) & (abs(y) < HUGE):
                            a, b = np.int32(floored(np.int32(nearest(x)), pair)), np.int32(nearest(y))
                            spills = add_row(shared, word, a, b, quarter, turn)
                        if spills:
                            spill(target, features, 8 * own_word, turn, word, pair, x, y, spills)
                index = U32(index + IN_FLIGHT * stride)
            cuda.syncthreads()
            flush(shared, target, features, group, lane_bits, pair)
            position = end

    def flush(
        shared: Array, target: Array, features: Array, group: Scalar, lane_bits: int, pair: Scalar
    ) -> None:
        """Empties shared memory. Four lanes cover two codes of a feature: one sector of the global sums."""
        thread = cuda.threadIdx.x
        plane, bank, code = thread & 1, (thread >> 2) & 31, 2 * (thread >> 7) + ((thread >> 1) & 1)
        number = GROUP * group + (bank & ((8 << lane_bits) - 1))
        if number < len(features):
            first, width = features[number].offset, features[number].width
            while code < width:
                cell = U32(plane * PLANE + code * GROUP + bank)
                partial, shared[cell] = np.int64(shared[cell]) - MIDDLE, MIDDLE
                if partial != 0:
                    cuda.atomic.add(target, U((first + code) * planes + 2 * pair + plane), partial)
                code += THREADS // 64

    return histogram
