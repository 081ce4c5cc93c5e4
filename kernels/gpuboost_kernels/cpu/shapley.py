"""Shapley values: the rows of a tile walk each tree together, as the lanes of vectors."""

from functools import cache
from typing import Any

from gpuboost_kernels.arguments import Records
from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.cpu.prediction import aligned
from gpuboost_kernels.portable.shapley import (
    TILE_ROWS,
    VECTOR_ROWS,
    Lanes,
    Stack,
    Tiles,
    Walks,
    frame_record,
    part_walker,
    tile_width,
)
from gpuboost_kernels.steps import Array, Function, Launch


@cache
def credit_kernel(interactions: bool) -> Function:
    walk_part = part_walker(interactions)

    def credit_tiles(task: Task, walks: Walks, tiles: Tiles, stacks: Stack) -> None:
        count, parts = tiles.credits.shape[:2]
        first, last = span(task, count * parts)
        stack = Stack(stacks.own[task.worker], stacks.above[task.worker])
        for job in range(first, last):
            part, tile = job // count, job % count
            width = tile_width(tiles.rows - tile * TILE_ROWS)
            walk_part(walks, part, Lanes(0, width, tiles.codes[tile], tiles.credits[tile, part]), stack)

    return credit_tiles


def frames_for(backend: Any, depth: int) -> Array:
    """The spare vector keeps a frame's arrays out of each other's cache sets."""
    frame = frame_record(TILE_ROWS + VECTOR_ROWS)
    return Records(aligned((backend.threads, depth + 1, frame.itemsize)), frame)


def credit_launch(
    backend: Any, walks: Walks, tiles: Tiles, depth: int, interactions: bool, frames: Array = None
) -> Launch:
    frames = frames or frames_for(backend, depth)
    grid = backend.tasks(tiles.rows * len(walks.forest.links))
    return Launch(credit_kernel(interactions), grid, (walks, tiles, Stack(frames, frames)))
