"""Runs the rounds, several at a time, so that the device seldom waits for the host."""

import time
from collections.abc import Callable
from typing import Any

from gpuboost.boosting.method import Method
from gpuboost.boosting.monitor import Monitor
from gpuboost.callbacks import Round, as_callbacks
from gpuboost.data.progress import progress_bar

BATCH_SECONDS = 0.1  # keeps Ctrl-C and the progress bar responsive


def run_rounds(method: Method, monitor: Monitor, done: int, save: Callable[[Any], None]) -> None:
    """`done` rounds are in the model already. Callbacks get `save`, which writes the model so far."""
    params, journal = method.setup.params, method.journal
    steps = method.steps, monitor.steps, journal.tick()
    journal.backend.compile_ahead(steps)
    program = journal.backend.record(steps)
    total, callbacks = params["n_estimators"], as_callbacks(params.get("callbacks"))
    most, pace, going = 1 if callbacks else journal.rounds_at_once, 1, True
    with progress_bar(params["verbose"], desc="Boosting", initial=done, total=total, unit="round") as bar:
        while going and (rounds := int(min(pace, most, total - done, monitor.rounds_left(done)))) > 0:
            began, state = time.perf_counter(), Round(done, params["learning_rate"], {}, save)
            for callback in callbacks:
                callback.before_round(state)
            journal.open(done, state.learning_rate)
            program(rounds)
            rounds, going = method.collect(rounds)
            for state.metrics in monitor.read(rounds):
                if monitor.note(done, state.metrics):
                    method.mark_best()
                done += 1
            going &= not any([callback.after_round(state) for callback in callbacks])
            pace = max(1, int(rounds * BATCH_SECONDS / (time.perf_counter() - began)))
            pace = min(journal.backend.peers.gather(pace))
            bar.set_postfix([{}, *state.metrics.values()][-1], refresh=False)
            bar.update(rounds)
