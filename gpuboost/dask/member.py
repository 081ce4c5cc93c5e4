"""One worker's part in a fit: the estimator's own `fit`, on its rows and among its peers."""

import copy
import os
import platform
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from distributed import Client, get_worker

from gpuboost.dask.links import Links
from gpuboost.dask.relay import DONE, ClientCallbacks, ClientScreen, Line
from gpuboost.dask.shares import opened
from gpuboost.data.progress import showing_on
from gpuboost.devices import backend_for
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.cuda.nccl import NcclPeers


@dataclass(frozen=True)
class Order:
    """What every worker is told."""

    name: str
    workers: list[str]  # addresses, by rank
    estimator: Any  # without its callbacks
    has_callbacks: bool
    has_schedule: bool  # which the trials follow too
    is_watched: bool  # someone would see a progress bar


def take_part(order: Order, shares: list[dict[str, Any]]) -> tuple[Any, list[Warning | str]] | None:
    """`shares` are of the training table and the eval sets. Rank 0 returns the fit and its warnings."""
    worker, estimator = get_worker(), copy.copy(order.estimator)
    with ExitStack() as stack:
        links = stack.enter_context(closing(Links(worker, order.name, order.workers)))
        links.open()
        line, caught = None, []
        if links.rank == 0:
            client = Client(
                worker.scheduler.address, worker.loop, security=worker.security, set_as_default=False
            )
            line = stack.enter_context(
                closing(Line(order.name, stack.enter_context(closing(client)), True, links.check))
            )
            stack.enter_context(showing_on(ClientScreen(line, order.is_watched)))
            caught = stack.enter_context(warnings.catch_warnings(record=True))
        else:
            estimator.verbose = False
        if order.has_callbacks:
            estimator.callbacks = ClientCallbacks(line, links, order.has_schedule)
        backend = stack.enter_context(_own_backend(estimator.device, links))
        estimator.device, estimator.n_jobs = backend.name, estimator.n_jobs or worker.state.nthreads
        _fit(estimator, shares, backend)
        if line is None:
            return None
        line.send(DONE)
        return estimator._without_callbacks(), [each.message for each in caught]


def _fit(estimator: Any, shares: list[dict[str, Any]], backend: Backend) -> None:
    earlier = estimator._continued()
    with backend.active():
        training = opened(shares[0], backend, earlier.model.schema.names if earlier else None)
        others = [opened(share, backend, training["X"].names) for share in shares[1:]]
    estimator.fit(**training, eval_set=others)


@contextmanager
def _own_backend(device: str, links: Links) -> Iterator[Backend]:
    """Workers that see the same GPUs take one each, in turn. If none has to share, they sum through NCCL."""
    backend: Any = backend_for(device)
    view = platform.node(), os.environ.get("CUDA_VISIBLE_DEVICES")
    turn = links.gather(view)[: links.rank].count(view)
    if backend.xp is not np and ":" not in device:
        backend = backend_for(f"cuda:{turn % backend.device.count}")
    has_nccl = links.size > 1 and backend.xp is not np and backend.device.nccl() is not None
    gpus = links.gather((platform.node(), backend.device.bus_id) if has_nccl else None)
    if None in gpus or len(set(gpus)) < links.size:
        yield backend.among(links)
        return
    with backend.active(), closing(NcclPeers(links, backend.device, links.check)) as peers:
        yield backend.among(peers)
