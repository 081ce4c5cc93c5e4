"""The `gpuboost` command. Results go to standard output; notes, progress and errors to standard error."""

import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence

from pyarrow import ArrowException

from gpuboost.cli.arguments import parser
from gpuboost.cli.messages import say

USER_ERRORS = ValueError, TypeError, OSError, RuntimeError, MemoryError, FloatingPointError, ArrowException
FAILED, INTERRUPTED, PIPE_CLOSED = 1, 130, 141


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A column's name may not be in the locale's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    # Being terminated unwinds as Ctrl-C does, so that temporary files are removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: say(f"warning: {message}")  # type: ignore[assignment]
            options.run(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit
        return PIPE_CLOSED
    except USER_ERRORS as error:
        say(f"error: {_described(error)}")
        return FAILED
    finally:
        signal.signal(signal.SIGTERM, previous)
    return 0


def _described(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or type(error).__name__
