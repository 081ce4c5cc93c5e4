"""The workers of a fit as peers, over the connections and with the security that the cluster has."""

import asyncio
import concurrent.futures
import pickle
from collections import defaultdict, deque
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

import numpy as np
from distributed import Worker
from distributed.comm import Comm, connect
from distributed.protocol import to_serialize

from gpuboost.data.arrays import on_host
from gpuboost_kernels.peers import Peers, Value
from gpuboost_kernels.steps import Array

OPERATION = "gpuboost_link"
POLL_SECONDS = 0.2
SMALL_SUM_BYTES = 1 << 17  # up to here, a second round of messages costs more than it saves
INLINE_BYTES = 1 << 14  # up to here, a copy inside the message costs less than a frame of its own

# Connections that a worker has accepted, by fit, its own rank and the caller's.
_ARRIVED: dict[tuple[str, int, int], concurrent.futures.Future[Comm]] = defaultdict(concurrent.futures.Future)


class WorkerLostError(RuntimeError):
    """A worker died, or could no longer be reached, during a fit."""


def awaited(work: Coroutine[Any, Any, Value], loop: Any, check: Callable[[], None]) -> Value:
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
        self._buffers = deque([np.empty(0, np.int64)] * 3)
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

    def gather(self, value: Value) -> list[Value]:
        received = self._exchange([pickle.dumps(value, pickle.HIGHEST_PROTOCOL)] * self.size)
        return [value if rank == self.rank else pickle.loads(each) for rank, each in enumerate(received)]

    def add(self, arrays: Sequence[Array]) -> None:
        """Each worker sums one slice and passes it on, unless it is quicker for each to sum everything."""
        own = np.concatenate([*map(on_host, arrays)], out=self._buffer(sum(map(len, arrays))))
        if self.size == 2 or own.nbytes <= SMALL_SUM_BYTES:
            total = self._summed([own] * self.size)
        else:
            slices = self._swapped([self._summed(np.array_split(own, self.size))] * self.size)
            total = np.concatenate(slices, out=self._buffer(len(own)))
        for array, part in zip(arrays, np.split(total, np.cumsum([*map(len, arrays)])[:-1]), strict=True):
            if isinstance(array, np.ndarray):
                array[:] = part
            else:
                array.set(part)

    def _buffer(self, size: int) -> np.ndarray:
        """Fresh pages would cost more than sending them does, so three buffers take turns.

        Dask may still be sending one until the exchange after its own has ended, which is before its turn.
        """
        if len(buffer := self._buffers.popleft()) < size:
            buffer = np.empty(size, np.int64)
        self._buffers.append(buffer)
        return buffer[:size]

    def _summed(self, parts: list[np.ndarray]) -> np.ndarray:
        first, second, *others = self._swapped(parts)
        total = np.add(first, second, out=self._buffer(len(first)))
        for other in others:
            total += other
        return total

    def _swapped(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        return [
            np.frombuffer(each, np.int64) for each in self._exchange([each.data.cast("B") for each in parts])
        ]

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

    def _wait(self, work: Coroutine[Any, Any, Value]) -> Value:
        try:
            return awaited(work, self._worker.loop, self.check)
        except OSError as error:
            raise WorkerLostError(
                f"{self._worker.address} lost contact with another worker: {error}"
            ) from None
