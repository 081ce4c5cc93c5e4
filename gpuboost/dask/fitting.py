"""The client's side of a fit: it starts a task on each worker that has rows, and watches them."""

import logging
import sys
import time
import uuid
import warnings
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from inspect import signature
from typing import Any

from distributed import Client, Future, LocalCluster, Lock, default_client

from gpuboost.callbacks import as_callbacks, for_trials
from gpuboost.dask.links import POLL_SECONDS, WorkerLostError, accept_links
from gpuboost.dask.member import Order, take_part
from gpuboost.dask.relay import Line, attend
from gpuboost.dask.shares import LOST_EARLY, Arguments, spread
from gpuboost.data.progress import QUIET_SECONDS
from gpuboost.devices import backend_for
from gpuboost.estimators.base import Estimator
from gpuboost.estimators.inputs import eval_items
from gpuboost.estimators.parameters import check_values

CLIENTS_OWN = "device", "n_jobs", "callbacks"  # parameters that differ on a worker
GRACE_SECONDS = 5  # after a worker loses contact, for the cause to show
LOOPBACK = "127.0.0.1:0"
ADVICE = "To resume from a Checkpoint, load it and fit again with warm_start=True"


def fit[Fitted: Estimator](
    estimator: Fitted, X: Any, y: Any, client: Client | None = None, *, eval_set: Any = None, **columns: Any
) -> Fitted:
    """Fits the estimator on a Dask array or DataFrame, whose rows stay on their workers, and returns it.

    The model is the one that `estimator.fit` gives on the same rows in memory. `columns` are that
    method's other arguments, such as `sample_weight`. They and `y` may be Dask collections, partitioned
    in any way, or arrays. Without a `client`, the current one is used, or else a `LocalCluster` starts.
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(f"estimator must be one of gpuboost's, not {type(estimator).__name__}")
    check_values(estimator.get_params(deep=False))
    signature(estimator.fit).bind(X, y, **columns)
    tables = [{"X": X, "y": y, **columns}, *eval_items(eval_set)]
    if not all(isinstance(table, Mapping) for table in tables):
        raise ValueError("a Dataset in eval_set cannot be distributed: pass Dask collections")
    with _connected(client, estimator.device) as client, _turn(client):
        fitted, messages = _run(client, estimator, tables)
    own = {name: value for name, value in estimator.get_params(deep=False).items() if name in CLIENTS_OWN}
    classes = getattr(fitted, "classes_", None)
    estimator._adopt(fitted.model_, fitted._history, fitted.params_ | own, classes, fitted.device_)
    for message in messages:
        warnings.warn(message, stacklevel=2)
    return estimator


@contextmanager
def _connected(client: Client | None, device: str) -> Iterator[Client]:
    """A cluster of its own has a worker for each GPU. One worker needs no other process."""
    with suppress(ValueError):
        client = client or default_client()
    if client is not None:
        yield client
        return
    backend: Any = backend_for(device)
    workers = 1 if backend.name == "cpu" or ":" in device else backend.device.count
    with (
        LocalCluster(
            n_workers=workers,
            processes=workers > 1,
            dashboard_address=LOOPBACK,
            worker_dashboard_address=LOOPBACK,
            scheduler_kwargs={"dashboard": False},
        ) as cluster,
        Client(cluster) as own,
    ):
        yield own


@contextmanager
def _turn(client: Client) -> Iterator[None]:
    """Two fits that each held some workers' only threads would wait for each other for ever."""
    lock, waits = Lock("gpuboost-fit", scheduler_rpc=client.scheduler, loop=client.loop), 0
    while not lock.acquire(timeout=1):
        if (waits := waits + 1) == QUIET_SECONDS:
            logging.getLogger("gpuboost").warning(
                "gpuboost is waiting for another fit on this cluster; a minute at most, if its client died"
            )
    try:
        yield
    finally:
        lock.release()


def _run(client: Client, estimator: Any, tables: list[Arguments]) -> tuple[Any, list[Warning | str]]:
    callbacks, bare = as_callbacks(getattr(estimator, "callbacks", None)), estimator._without_callbacks()
    spreads, workers = spread(client, tables)
    is_watched = sys.stderr.isatty() or "ipykernel" in sys.modules
    order = Order(
        f"gpuboost-{uuid.uuid4().hex}",
        workers,
        bare,
        bool(callbacks),
        bool(for_trials(callbacks)),
        is_watched,
    )
    try:
        client.run(accept_links, workers=workers)
    except OSError as error:
        raise WorkerLostError(LOST_EARLY) from error
    tasks = {
        worker: client.submit(
            take_part,
            order,
            [each.share_of(worker, workers) for each in spreads],
            key=f"{order.name}-{rank}",
            workers=[worker],
        )
        for rank, worker in enumerate(workers)
    }
    watch = _Watch(client, tasks)
    try:
        with closing(Line(order.name, client, False, watch.check)) as line:
            attend(line, callbacks)
        return watch.result()
    finally:
        client.cancel([*tasks.values()])


class _Watch:
    """Raises what went wrong first, and not the loss of contact that the other workers then report."""

    def __init__(self, client: Client, tasks: dict[str, Future]) -> None:
        self._client, self._tasks, self._deadline = client, tasks, float("inf")

    def check(self) -> None:
        errors = [task.exception() for task in self._tasks.values() if task.status == "error"]
        present = self._client.nthreads()
        if lost := [
            worker for worker, task in self._tasks.items() if worker not in present or task.cancelled()
        ]:
            raise WorkerLostError(f"the worker {lost[0]} was lost during the fit. {ADVICE}")
        for task in self._tasks.values():
            if task.status == "error" and not isinstance(task.exception(), WorkerLostError):
                task.result()
        if errors:
            self._deadline = min(self._deadline, time.monotonic() + GRACE_SECONDS)
        if time.monotonic() > self._deadline:
            raise WorkerLostError(f"{errors[0]}. {ADVICE}")

    def result(self) -> Any:
        first = next(iter(self._tasks.values()))
        while True:
            with suppress(TimeoutError):
                return first.result(POLL_SECONDS)
            self.check()
