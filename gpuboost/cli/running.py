"""Runs a command, and turns its warnings and errors into lines and an exit code."""

import io
import os
import sys
import warnings
from argparse import Namespace

from pyarrow import ArrowException

from gpuboost.cli.evaluate import evaluate
from gpuboost.cli.info import info
from gpuboost.cli.messages import say
from gpuboost.cli.predict import predict
from gpuboost.cli.train import train

COMMANDS = {"train": train, "predict": predict, "evaluate": evaluate, "info": info}
USER_ERRORS = ValueError, TypeError, OSError, RuntimeError, MemoryError, FloatingPointError, ArrowException
FAILED, PIPE_CLOSED = 1, 141


def run(options: Namespace) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name may not be in the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"warning: {message}")  # type: ignore[assignment]
            COMMANDS[options.command](options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit
        return PIPE_CLOSED
    except USER_ERRORS as error:
        say(f"error: {_described(error)}")
        return FAILED
    return 0


def _described(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
