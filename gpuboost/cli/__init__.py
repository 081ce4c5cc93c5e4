"""The `gpuboost` command. Results go to standard output; notes, progress and errors to standard error."""

import gc
import signal
import sys
from collections.abc import Sequence

INTERRUPTED = 130
GARBAGE_INTERVAL = 500_000  # new objects between searches for garbage: more than the imports make


class _WithoutPandas:
    """No command needs pandas, but PyArrow imports it wherever it is installed."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def command() -> int:
    """`main`, in a process of its own. On a small file, imports take longer than the work."""
    sys.meta_path.insert(0, _WithoutPandas())
    gc.set_threshold(GARBAGE_INTERVAL)
    status = main()
    gc.freeze()  # spares the search for garbage at exit
    return status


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
