"""Walks rows down trees."""

from typing import Any

import numpy as np

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.intrinsics import scratch
from gpuboost_kernels.portable.layout import Bins, Forest
from gpuboost_kernels.portable.routing import next_node
from gpuboost_kernels.steps import Array, Launch, Steps

TOGETHER = 16  # rows that step down a tree side by side, so that their loads overlap
BLOCK_ROWS = 1024  # stay in the cache while every tree visits them


def add_trees(task: Task, rows: Array, forest: Forest, starts: Array, scores: Array) -> None:
    nodes, width = scratch(TOGETHER, np.int64), forest.values.shape[1]
    first, last = span(task, len(rows))
    for block in range(first, last, BLOCK_ROWS):
        end = min(block + BLOCK_ROWS, last)
        for tree in range(len(starts)):
            start, output = starts[tree], tree * width % len(scores)
            for base in range(block, end, TOGETHER):
                for lane in range(TOGETHER):
                    nodes[lane] = 0
                moved = 1
                while moved:
                    moved = 0
                    for lane in range(TOGETHER):
                        node = next_node(
                            forest, start, nodes[lane], rows[np.uint64(min(base + lane, end - 1))]
                        )
                        moved |= node ^ nodes[lane]
                        nodes[lane] = node
                for column in range(width):
                    target = scores[output + column, base:]
                    for lane in range(min(TOGETHER, end - base)):
                        target[lane] += forest.values[np.uint64(start + nodes[lane]), column]


def tree_steps(backend: Any, bins: Bins, forest: Forest, starts: Array, scores: Array) -> Steps:
    return Launch(
        add_trees, backend.tasks(4 * len(bins.rows) * len(starts)), (bins.rows, forest, starts, scores)
    )
