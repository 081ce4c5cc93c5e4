"""Run a function in a new process, so that libraries share no memory, threads or crashes."""

import multiprocessing
import os
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection

# A forked process would inherit the parent's threads and CUDA state.
PROCESSES = multiprocessing.get_context("spawn")


class UnsupportedError(Exception):
    """The installed build of a library cannot do this job."""


@dataclass(frozen=True)
class Failure:
    reason: str
    verdict: str = "failed"

    def __str__(self) -> str:
        return f"{self.verdict}: {self.reason}"


def run_isolated[Result](
    function: Callable[..., Result], *arguments: object, timeout: float | None = None
) -> Result | Failure:
    """Return `function(*arguments)`, or a `Failure` if it raises, crashes or outlasts `timeout` seconds."""
    receiver, sender = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=_call, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        if not receiver.poll(timeout):
            return Failure(f"no result within {timeout:g} s")
        result = receiver.recv()
        process.join(timeout)
        return result
    except EOFError:
        process.join()
        return Failure(f"the process ended with status {process.exitcode}")
    finally:
        process.kill()
        process.join()


def attempt[Result](function: Callable[..., Result], *arguments: object) -> Result | Failure:
    """Return `function(*arguments)`, or a `Failure` if it raises."""
    try:
        return function(*arguments)
    except UnsupportedError as error:
        return Failure(str(error), verdict="unsupported")
    except Exception as error:
        if "not enabled in this build" in str(error):  # LightGBM's wheel
            return Failure("this build has no CUDA", verdict="unsupported")
        traceback.print_exc()
        first_line = str(error).strip().partition("\n")[0]
        return Failure(f"{type(error).__name__}: {first_line}")


def _call(sender: Connection, function: Callable, arguments: tuple) -> None:
    os.dup2(2, 1)  # what a library prints must stay out of the report
    sender.send(attempt(function, *arguments))
