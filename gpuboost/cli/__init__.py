"""The `gpuboost` command. Results go to standard output; notes, progress and errors to standard error."""

import signal
import sys
from collections.abc import Sequence

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    # Being terminated unwinds as Ctrl-C does, so that temporary files are removed.
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        # The imports take most of a second, so they too may be interrupted.
        from gpuboost.cli.arguments import parser

        options = parser().parse_args(arguments)
        from gpuboost.cli.running import run

        return run(options)
    except KeyboardInterrupt:
        print("gpuboost: interrupted", file=sys.stderr)
        return INTERRUPTED
    finally:
        signal.signal(signal.SIGTERM, previous)
