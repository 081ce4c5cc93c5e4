"""The all-reduce between GPUs, through NCCL."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from gpuboost_kernels.peers import Peers
from gpuboost_kernels.steps import Array


class NcclPeers(Peers):
    """Each of the `hosts` has a `gpu` to itself. `check` raises once waiting has become pointless."""

    def __init__(self, hosts: Peers, gpu: Any, check: Callable[[], None]) -> None:
        self.rank, self.size = hosts.rank, hosts.size
        self._hosts, self._cuda, self._nccl, self._check = hosts, gpu.xp.cuda, gpu.nccl(), check
        group = hosts.gather(None if self.rank else self._nccl.get_unique_id())[0]
        self._communicator = self._nccl.NcclCommunicator(self.size, group, self.rank)

    def gather[Value](self, value: Value) -> list[Value]:
        return self._hosts.gather(value)

    def add(self, arrays: Sequence[Array]) -> None:
        """NCCL waits for a lost member for ever, so the host polls instead of waiting for the stream."""
        nccl, stream = self._nccl, self._cuda.get_current_stream()
        nccl.groupStart()
        for array in arrays:
            place = array.data.ptr
            self._communicator.allReduce(place, place, array.size, nccl.NCCL_INT64, nccl.NCCL_SUM, stream.ptr)
        nccl.groupEnd()
        summed = stream.record()
        try:
            while not summed.done:
                self._check()
                time.sleep(0)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Ends any sum that is under way, without waiting for the others."""
        if self._communicator is not None:
            self._communicator.abort()
        self._communicator = None
