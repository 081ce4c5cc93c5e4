"""What rounds leave on the device, and how the host reads several rounds of it back at once."""

import numpy as np

from gpuboost.model.trees import Trees
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.finishing import Shelf
from gpuboost_kernels.portable.layout import CLOCK, SET_WORDS, Forest
from gpuboost_kernels.steps import Array, Launch

MOST_ROUNDS = 64
SHELF_BYTES = 32 << 20


class Journal:
    """Has room for `capacity` rounds, each of `trees` trees with up to `splits` splits."""

    def __init__(self, backend: Backend, trees: int, splits: int, leaf_outputs: int, sets: bool) -> None:
        xp, self.backend, nodes = backend.xp, backend, trees * (2 * splits + 1)
        node_bytes = 4 * (4 + leaf_outputs + sets * SET_WORDS)
        self.capacity = max(1, min(MOST_ROUNDS, SHELF_BYTES // (nodes * node_bytes)))
        nodes *= self.capacity
        forest = Forest(
            links=xp.empty((nodes, 2), np.int32),
            members=xp.empty((nodes if sets else 0, SET_WORDS), np.uint32),
            values=xp.empty((nodes, leaf_outputs), np.float32),
            gains=xp.empty(nodes, np.float32),
            weights=xp.empty(nodes, np.float32),
        )
        self.shelf = Shelf(forest, xp.zeros((self.capacity, trees), np.int64), xp.zeros(trees, np.int64))
        self.clock = backend.records((1,), CLOCK)
        self.trees_per_round, self.rounds_at_once = trees, self.capacity
        self.first_round, self.rate = 0, 0.0

    def open(self, round_: int, rate: float) -> None:
        """Starts a run of rounds, which overwrites the last."""
        self.first_round, self.rate = round_, rate
        self.clock.storage[:] = self.backend.to_device(np.array([(round_, 0, rate, 0)], CLOCK)).storage

    def log(self, totals: Array) -> tuple[Array, Launch]:
        """An array with an entry per round, and the step that moves `totals` there and zeroes them."""
        entries = self.backend.xp.empty((self.capacity, *totals.shape), totals.dtype)
        flat = totals.reshape(-1), entries.reshape(self.capacity, -1)
        return entries, self.backend.map(_move, totals.size, *flat, self.clock)

    def tick(self) -> Launch:
        return self.backend.map(_tick, 1, self.clock)

    def _has_diverged(self) -> bool:
        return bool(self.backend.to_host(self.clock.storage).view(CLOCK)["diverged"].any())

    def trees(self, rounds: int) -> Trees:
        sizes = self.backend.to_host(self.shelf.sizes[:rounds]).flatten()
        longest = sizes.max(initial=0)
        used = np.arange(longest) < sizes[:, None]

        def read(array: Array) -> np.ndarray:
            if not len(array):
                return self.backend.to_host(array)
            stretches = array.reshape(self.shelf.sizes.size, -1, *array.shape[1:])
            return self.backend.to_host(stretches[: len(sizes), :longest])[used]

        forest = Forest(*map(read, self.shelf.forest))
        if rounds and (self._has_diverged() or not np.isfinite(forest.values).all()):
            raise FloatingPointError(
                f"training diverged by round {self.first_round + rounds}: a gradient or a leaf is not "
                "finite. Lower learning_rate, or set max_delta_step or reg_lambda"
            )
        return Trees(forest, sizes)


def _move(index: int, totals: Array, entries: Array, clock: Array) -> None:
    entries[clock[0].entry, index], totals[index] = totals[index], 0


def _tick(index: int, clock: Array) -> None:
    clock[0].round += 1
    clock[0].entry += 1
