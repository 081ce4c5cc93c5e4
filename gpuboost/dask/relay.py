"""Carries callbacks, checkpoints and progress between the first worker and the client.

They run on the client, so a callback may keep state, and a checkpoint outlives any worker.
"""

import io
import pickle
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from distributed import Client, Queue

from gpuboost.callbacks import Callback, Round, for_trials, repeatable
from gpuboost.dask.links import awaited
from gpuboost.paths import FilePath, replacing
from gpuboost_kernels.peers import Peers

BEFORE, AFTER = "before_round", "after_round"  # kinds of message, like the next
TEXT, SAVE, FILE, ANSWER, DONE = "text", "save", "file", "answer", "done"


class Line:
    """One end of a line between the two. While it waits, `check` raises if the other end has failed."""

    def __init__(self, fit: str, client: Client, on_worker: bool, check: Callable[[], None]) -> None:
        up, down = (Queue(f"{fit}-{way}", client) for way in ("up", "down"))
        (self._out, self._in), self._check = (up, down) if on_worker else (down, up), check

    def send(self, kind: str, content: Any = None) -> None:
        self._out.put(pickle.dumps((kind, content)))

    def receive(self) -> tuple[str, Any]:
        return pickle.loads(awaited(self._in.get(asynchronous=True), self._in.client.loop, self._check))

    def close(self) -> None:
        self._in.put(b"")  # the scheduler may still be serving a `get` that was given up
        self._out.close()
        self._in.close()


class ClientScreen(io.TextIOBase):
    """What a worker's progress bar writes to."""

    encoding = "utf-8"

    def __init__(self, line: Line, is_watched: bool) -> None:
        self._line, self._is_watched = line, is_watched

    def write(self, text: str) -> int:
        self._line.send(TEXT, text)
        return len(text)

    def isatty(self) -> bool:
        return self._is_watched


class ClientCallbacks(Callback):
    """Stands in for them on each worker. Only the first has a `line`."""

    def __init__(self, line: Line | None, peers: Peers, has_schedule: bool, in_trial: bool = False) -> None:
        self._line, self._peers, self._has_schedule, self._in_trial = line, peers, has_schedule, in_trial

    def before_round(self, state: Round) -> None:
        state.learning_rate, _ = self._ask(BEFORE, state)

    def after_round(self, state: Round) -> bool:
        return self._ask(AFTER, state)[1]

    def _in_trials(self) -> list[Callback]:
        return [ClientCallbacks(self._line, self._peers, True, in_trial=True)] * self._has_schedule

    def _ask(self, moment: str, state: Round) -> tuple[float, bool]:
        answer: Any = None
        if self._line is not None:
            self._line.send(moment, (self._in_trial, state.number, state.learning_rate, state.metrics))
            while (message := self._line.receive())[0] == SAVE:
                with tempfile.TemporaryDirectory() as folder:
                    state.save(path := Path(folder, "checkpoint"))
                    self._line.send(FILE, path.read_bytes())
            answer = message[1]
        return self._peers.gather(answer)[0]


def attend(line: Line, callbacks: list[Callback]) -> None:
    """On the client: serves the first worker until its fit is done."""
    callbacks = [*map(repeatable, callbacks)]

    def save(path: FilePath) -> None:
        line.send(SAVE)
        with replacing(path) as partial:
            partial.write_bytes(line.receive()[1])

    while (message := line.receive())[0] != DONE:
        kind, content = message
        if kind == TEXT:
            print(content, end="", file=sys.stderr, flush=True)
            continue
        in_trial, number, rate, metrics = content
        state = Round(number, rate, metrics, save)
        stops = [getattr(each, kind)(state) for each in (for_trials(callbacks) if in_trial else callbacks)]
        line.send(ANSWER, (state.learning_rate, any(stops)))
