"""Runs the rounds, several at a time, so that the device seldom waits for the host."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from gpuboost.boosting.journal import Journal
from gpuboost.boosting.monitor import Monitor
from gpuboost.model.trees import Trees
from gpuboost_kernels.steps import Steps

BATCH_SECONDS = 0.1  # keeps Ctrl-C and the progress bar responsive
QUIET_SECONDS = 2  # a shorter fit shows no progress bar by default


def run_rounds(params: Mapping[str, Any], one_round: Steps, journal: Journal, monitor: Monitor) -> Trees:
    program = journal.backend.record([one_round, monitor.steps, journal.tick()])
    total, done, pace, parts = params["n_estimators"], 0, 1, []
    with _progress_bar(params["verbose"], total) as bar:
        while (rounds := int(min(pace, journal.capacity, total - done, monitor.rounds_left(done)))) > 0:
            began = time.perf_counter()
            journal.open(done, params["learning_rate"])
            program(rounds)
            parts.append(journal.trees(rounds))
            if journal.has_diverged() or not np.isfinite(parts[-1].forest.values).all():
                raise FloatingPointError(
                    f"training diverged by round {done + rounds}: a gradient or a leaf is not finite. "
                    "Lower learning_rate, or set max_delta_step or reg_lambda"
                )
            for metrics in monitor.read(rounds):
                monitor.note(done, metrics)
                done += 1
            pace = max(1, int(rounds * BATCH_SECONDS / (time.perf_counter() - began)))
            bar.set_postfix([*metrics.values()][-1] if metrics else {}, refresh=False)
            bar.update(rounds)
    return Trees.joined(parts)


def _progress_bar(verbose: bool | str, total: int) -> tqdm:
    automatic = verbose == "auto"
    disable, delay = (None, QUIET_SECONDS) if automatic else (not verbose, 0)
    return tqdm(total=total, unit="round", desc="Boosting", disable=disable, delay=delay, leave=not automatic)
