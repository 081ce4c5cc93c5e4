"""Which worker holds which rows, and the labels that go with them."""

from bisect import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

import dask
import dask.array
import numpy as np
from distributed import Client, Future, futures_of

from gpuboost.dask.links import WorkerLostError
from gpuboost.data.arrays import as_array, on_host
from gpuboost.data.partitions import open_partitions
from gpuboost.data.shards import Shard
from gpuboost_kernels.backend import Backend

Arguments = Mapping[str, Any]  # "X", and those with a value for each of its rows


LOST_EARLY = "a worker was lost before the fit began"


class Partition(NamedTuple):
    future: Future
    rows: slice  # of the whole


class Spread:
    """A table and its per-row arguments, computed on the cluster."""

    def __init__(
        self, client: Client, label: str, futures: Mapping[str, list[Future]], load: Counter[str]
    ) -> None:
        """`load` counts each worker's rows; a partition with several copies goes to the least loaded."""
        for future in futures["X"]:
            future.exception()  # waits; any error is raised when the rows are counted
        copies = client.who_has(futures["X"])  # before counting rows makes any more
        self._columns = {name: _partitions(client, own) for name, own in futures.items()}
        rows = {name: own[-1].rows.stop if own else 0 for name, own in self._columns.items()}
        if not rows["X"]:
            raise ValueError(f"{label} has 0 sample(s) while a minimum of 1 is required.")
        for name, count in rows.items():
            if count != rows["X"]:
                raise ValueError(
                    f"{label} and {name} have inconsistent numbers of samples: {rows['X']} and {count} rows"
                )
        self._table, self._holders = self._columns.pop("X"), []
        for part in self._table:
            if not copies[part.future.key]:
                raise WorkerLostError(LOST_EARLY)
            self._holders.append(holder := min(sorted(copies[part.future.key]), key=load.__getitem__))
            load[holder] += part.rows.stop - part.rows.start

    def share_of(self, worker: str, workers: list[str]) -> dict[str, Any]:
        """Plain containers, in which Dask replaces each future by its value. See `opened`."""
        own = [part for part, holder in zip(self._table, self._holders, strict=True) if holder == worker]
        return {
            "sizes": np.array([part.rows.stop - part.rows.start for part in self._table]),
            "owners": np.array([*map(workers.index, self._holders)]),
            "X": [part.future for part in own],
            "columns": {name: _pieces(parts, own) for name, parts in self._columns.items()},
        }


def spread(client: Client, tables: Sequence[Arguments]) -> tuple[list[Spread], list[str]]:
    """The tables, and the workers that hold any of their rows.

    Everything is computed in one graph, unoptimised: a shuffle that ran once for X and once for y
    could order their rows differently.
    """
    labels = ["X", *(f"X of eval_set[{place}]" for place in range(len(tables) - 1))]
    for label, table in zip(labels, tables, strict=True):
        if not dask.is_dask_collection(table["X"]):
            raise TypeError(f"{label} must be a Dask array or DataFrame, not {type(table['X']).__name__}")
    lazy = [{name: _delayed(value) for name, value in table.items() if value is not None} for table in tables]
    everything = [part for table in lazy for parts in table.values() for part in parts]
    computed = (futures_of(part)[0] for part in client.persist(everything, optimize_graph=False))
    futures = [{name: [next(computed) for _ in parts] for name, parts in table.items()} for table in lazy]
    load: Counter[str] = Counter()
    try:
        spreads = [Spread(client, *each, load) for each in zip(labels, futures, strict=True)]
    except CancelledError as error:  # scattered data cannot be computed again
        raise WorkerLostError(LOST_EARLY) from error
    return spreads, sorted(load)


def opened(share: dict[str, Any], backend: Backend, names: list[str] | None) -> dict[str, Any]:
    """On a worker: its share as the arguments of `fit`, with the columns that are named, if any are."""
    shard = Shard(backend.peers, share["sizes"], share["owners"])
    return {"X": open_partitions(share["X"], shard, backend, names)} | {
        name: np.concatenate([on_host(as_array(values, name, backend)[0][rows]) for values, rows in pieces])
        for name, pieces in share["columns"].items()
    }


def _delayed(value: Any) -> list[Any]:
    if isinstance(value, dask.array.Array):
        whole_rows = value.rechunk(dict.fromkeys(range(1, value.ndim), -1))
        return whole_rows.to_delayed(optimize_graph=False).ravel().tolist()
    if hasattr(value, "to_delayed"):
        return value.to_delayed(optimize_graph=False)
    return [dask.delayed(value, traverse=False)]


def _partitions(client: Client, futures: list[Future]) -> list[Partition]:
    """Those that have rows."""
    sizes = client.gather(client.map(_row_count, futures))
    ends = np.cumsum(sizes).tolist()
    return [
        Partition(each, slice(end - size, end))
        for each, size, end in zip(futures, sizes, ends, strict=True)
        if size
    ]


def _row_count(partition: Any) -> int:
    return partition.shape[0] if hasattr(partition, "shape") else len(partition)


def _pieces(parts: list[Partition], wanted: list[Partition]) -> list[list[Any]]:
    """Each part that has some of the wanted rows, and where in it they are. With none, an empty piece."""
    starts, pieces = [part.rows.start for part in parts], []
    for _, rows in wanted:
        for future, own in parts[bisect(starts, rows.start) - 1 : bisect(starts, rows.stop - 1)]:
            pieces.append([future, slice(max(rows.start - own.start, 0), rows.stop - own.start)])
    return pieces or [[parts[0].future, slice(0)]]
