"""The workers of a fit as peers, over the connections and with the security that the cluster has."""

import asyncio
import concurrent.futures
import pickle
from collections import defaultdict
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import numpy as np
from distributed import Worker
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

from gpuboost.dask.packing import add_packed, most_words, packed
from gpuboost.data.arrays import on_host
from gpuboost_kernels.peers import Peers
from gpuboost_kernels.steps import Array

OPERATION = "gpuboost_link"
POLL_SECONDS = 0.2
SMALL_SUM_BYTES = 1 << 17  # up to here, a second round of messages costs more than it saves
INLINE_BYTES = 1 << 14  # up to here, a copy inside the message costs less than a frame of its own

# Connections that a worker has accepted, by fit, its own rank and the caller's.
_ARRIVED: dict[tuple[str, int, int], concurrent.futures.Future[Comm]] = defaultdict(concurrent.futures.Future)


class WorkerLostError(RuntimeError):
    """A worker died, or could no longer be reached, during a fit."""


def awaited[Value](work: Coroutine[Any, Any, Value], loop: Any, check: Callable[[], None]) -> Value:
    """Runs the work on Dask's event loop. Meanwhile `check` raises if waiting has become pointless."""
    future = asyncio.run_coroutine_threadsafe(work, loop.asyncio_loop)
    try:
        while not concurrent.futures.wait([future], POLL_SECONDS).done:
            check()
        return future.result()
    finally:
        future.cancel()


def accept_links(dask_worker: Worker) -> None:
    dask_worker.handlers[OPERATION] = _accept


async def _accept(comm: Comm, fit: str, callee: int, caller: int) -> None:
    """Hands the connection to the fit. The worker would read from it again if this returned."""
    _ARRIVED[fit, callee, caller].set_result(comm)
    while not comm.closed():
        await asyncio.sleep(POLL_SECONDS)
    _ARRIVED.pop((fit, callee, caller), None)


class Links(Peers):
    """A connection to each other worker. It is made and used inside a task, and closed after it."""

    def __init__(self, worker: Worker, fit: str, addresses: list[str]) -> None:
        self.rank, self.size = addresses.index(worker.address), len(addresses)
        self._worker, self._task = worker, worker.state.tasks[worker.get_current_task()]
        self._fit, self._addresses = fit, addresses
        self._buffers = [np.empty(0, np.int32)] * 2
        self._comms: dict[int, Comm] = {}

    def open(self) -> None:
        self._wait(self._connect())

    def close(self) -> None:
        for comm in self._comms.values():
            self._worker.loop.add_callback(comm.close)

    def check(self) -> None:
        """The task is cancelled if the client sees a fault, is interrupted, or goes away."""
        if self._task.state not in ("executing", "long-running") or self._worker.status.name == "closed":
            raise WorkerLostError("the fit was cancelled")

    def gather[Value](self, value: Value) -> list[Value]:
        received = self._exchange([pickle.dumps(value, pickle.HIGHEST_PROTOCOL)] * self.size)
        return [value if rank == self.rank else pickle.loads(each) for rank, each in enumerate(received)]

    def add(self, arrays: Sequence[Array]) -> None:
        """Each worker sums one slice and passes it on, unless it is quicker for each to sum everything."""
        in_place = len(arrays) == 1 and isinstance(arrays[0], np.ndarray)
        total = arrays[0] if in_place else np.concatenate([*map(on_host, arrays)])
        if self.size == 2 or total.nbytes <= SMALL_SUM_BYTES:
            self._add_theirs(self._packed([total]) * self.size, [total] * self.size)
        else:
            slices = np.array_split(total, self.size)
            own = slices[self.rank]
            sent = [each[:0] if each is own else each for each in slices]
            self._add_theirs(self._packed(sent), [own] * self.size)
            for other in slices[: self.rank] + slices[self.rank + 1 :]:
                other.fill(0)
            self._add_theirs(self._packed([own]) * self.size, slices)
        if in_place:
            return
        for array, part in zip(arrays, np.split(total, np.cumsum([*map(len, arrays)])[:-1]), strict=True):
            if isinstance(array, np.ndarray):
                array[:] = part
            else:
                array.set(part)

    def _packed(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        """Fresh pages would cost more than sending them does, so two buffers take turns.

        Dask may be sending from one until the exchange after its own has ended.
        """
        sizes = np.cumsum([most_words(len(part)) for part in parts])
        self._buffers.reverse()
        if len(self._buffers[0]) < sizes[-1]:
            self._buffers[0] = np.empty(sizes[-1], np.int32)
        return [*map(packed, parts, np.split(self._buffers[0], sizes))]

    def _add_theirs(self, messages: list[np.ndarray], totals: list[np.ndarray]) -> None:
        """Sends each rank its message, and adds the one that it sends here to its total."""
        for rank, words in enumerate(self._exchange([each.data.cast("B") for each in messages])):
            if rank != self.rank:
                add_packed(np.frombuffer(words, np.int32), totals[rank])

    def _exchange(self, messages: list[Any]) -> list[Any]:
        """Sends each rank its buffer, and returns the one that each sent here."""
        self.check()
        return self._wait(self._send_and_receive(messages)) if self._comms else messages

    async def _connect(self) -> None:
        for callee in range(self.rank):
            self._comms[callee] = comm = await connect(
                self._addresses[callee], **self._worker.connection_args
            )
            await comm.write(
                {"op": OPERATION, "reply": False, "fit": self._fit, "callee": callee, "caller": self.rank}
            )
        for caller in range(self.rank + 1, self.size):
            self._comms[caller] = await asyncio.wrap_future(_ARRIVED[self._fit, self.rank, caller])

    async def _send_and_receive(self, messages: list[Any]) -> list[Any]:
        for rank, comm in self._comms.items():
            buffer = memoryview(messages[rank])
            await comm.write(
                {"buffer": bytes(buffer) if buffer.nbytes <= INLINE_BYTES else to_serialize(buffer)}
            )
        return [
            messages[rank] if rank == self.rank else (await self._comms[rank].read())["buffer"]
            for rank in range(self.size)
        ]

    def _wait[Value](self, work: Coroutine[Any, Any, Value]) -> Value:
        try:
            return awaited(work, self._worker.loop, self.check)
        except OSError as error:
            raise WorkerLostError(
                f"{self._worker.address} lost contact with another worker: {error}"
            ) from None
