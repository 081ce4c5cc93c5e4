"""Shapley values: the rows of a tile walk each tree together, as the lanes of vectors."""

from functools import cache
from typing import Any

from gpuboost_kernels.cpu.compiler import Task, span
from gpuboost_kernels.portable.shapley import TILE_ROWS, Lanes, Tiles, Walks, frame_record, part_walker
from gpuboost_kernels.steps import Array, Function, Launch

FEWEST_VECTOR_ROWS = 10  # for fewer, entering a node's vector loops costs more than they save
SCALAR_ROWS = 3  # too few to enter them


@cache
def credit_kernel(interactions: bool) -> Function:
    walk_part = part_walker(interactions)

    def credit_tiles(task: Task, walks: Walks, tiles: Tiles, frames: Array) -> None:
        count, parts = tiles.credits.shape[:2]
        first, last = span(task, count * parts)
        for job in range(first, last):
            part, tile = job // count, job % count
            rows = min(TILE_ROWS, tiles.rows - tile * TILE_ROWS)
            together = rows if rows >= FEWEST_VECTOR_ROWS else SCALAR_ROWS
            for row in range(0, rows, together):
                lanes = Lanes(row, min(together, rows - row), tiles.codes[tile], tiles.credits[tile, part])
                walk_part(walks, part, lanes, frames[task.worker])

    return credit_tiles


def frames_for(backend: Any, depth: int) -> Array:
    return backend.records((backend.threads, depth + 1), frame_record(TILE_ROWS))


def credit_launch(
    backend: Any, walks: Walks, tiles: Tiles, depth: int, interactions: bool, frames: Array = None
) -> Launch:
    frames = frames or frames_for(backend, depth)
    grid = backend.tasks(tiles.rows * len(walks.forest.links))
    return Launch(credit_kernel(interactions), grid, (walks, tiles, frames))
