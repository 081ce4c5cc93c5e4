"""Threads that stand in for workers, and for NCCL between them."""

import ctypes
import pickle
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from sklearn.base import clone

from gpuboost.data.arrays import on_host
from gpuboost.data.partitions import open_partitions
from gpuboost.data.shards import Shard
from gpuboost.devices import backend_for
from gpuboost_kernels.peers import Peers


class ThreadPeers(Peers):
    def __init__(self, rank, board, barrier):
        self.rank, self.size, self.board, self.barrier = rank, len(board), board, barrier
        self.numbers_summed = 0

    @classmethod
    def group(cls, size):
        board, barrier = [None] * size, threading.Barrier(size, timeout=300)
        return [cls(rank, board, barrier) for rank in range(size)]

    def gather(self, value):
        self.board[self.rank] = pickle.dumps(value)
        self.barrier.wait()
        values = [*map(pickle.loads, self.board)]
        self.barrier.wait()
        return values

    def add(self, arrays):
        for array, *parts in zip(arrays, *self.gather([*map(on_host, arrays)]), strict=True):
            assert {(part.shape, part.dtype) for part in parts} == {((array.size,), np.dtype(np.int64))}
            if isinstance(array, np.ndarray):
                array[:] = sum(parts)
            else:
                array.set(sum(parts))
            self.numbers_summed += array.size


def on_each(group, work):
    """Raises a member's own error, and not the broken barrier that the others meet."""

    def run(peers):
        try:
            return work(peers)
        except threading.BrokenBarrierError:
            return None
        except BaseException:
            peers.barrier.abort()
            raise

    with ThreadPoolExecutor(len(group)) as pool:
        return list(pool.map(run, group))


def fit_on_threads(estimator, table, cuts, owners, eval_set=(), devices=None, group=None):
    """Each worker's estimator. `table` holds the arguments of `fit`; `cuts` are shares of its rows."""
    group = group or ThreadPeers.group(max(owners) + 1)

    def share(arguments, backend, names):
        rows = len(arguments["X"])
        parts = zip(np.split(np.arange(rows), (np.array(cuts) * rows).astype(int)), owners, strict=True)
        parts = [(part, owner) for part, owner in parts if len(part)]
        shard = Shard(backend.peers, *map(np.array, zip(*[(len(p), o) for p, o in parts], strict=True)))
        x = getattr(arguments["X"], "iloc", arguments["X"])
        own = [x[part[0] : part[-1] + 1] for part, owner in parts if owner == backend.peers.rank]
        columns = {name: np.asarray(v)[shard.numbers()] for name, v in arguments.items() if name != "X"}
        return columns | {"X": open_partitions(own, shard, backend, names)}

    def work(peers):
        own = clone(estimator).set_params(
            device=devices[peers.rank] if devices else "cpu", n_jobs=1 + peers.rank % 2
        )
        backend = backend_for(own.device).among(peers)
        training = share(table, backend, None)
        return own.fit(**training, eval_set=[share(each, backend, training["X"].names) for each in eval_set])

    return on_each(group, work)


class Nccl:
    """The part of `cupy.cuda.nccl` that is used, for emulated GPUs in one process."""

    NCCL_INT64, NCCL_SUM = 4, 0

    def __init__(self):
        self.groups, self.aborted = {}, 0

    def get_unique_id(self):
        return uuid.uuid4().bytes

    def groupStart(self):
        pass

    groupEnd = groupStart

    def NcclCommunicator(self, size, group, rank):
        peers, library = self.groups.setdefault(group, ThreadPeers.group(size))[rank], self

        class Communicator:
            def allReduce(self, source, target, count, kind, operation, stream):
                assert (source, kind, operation) == (target, library.NCCL_INT64, library.NCCL_SUM)
                peers.add([np.frombuffer((ctypes.c_int64 * count).from_address(source), np.int64)])

            def abort(self):
                library.aborted += 1

        return Communicator()
