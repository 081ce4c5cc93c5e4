"""What the commands tell the user."""

import sys
from collections.abc import Sequence
from shlex import quote

from gpuboost.data.progress import Bar


def say(text: str) -> None:
    """On standard error, above any progress bar."""
    Bar.write(f"gpuboost: {text}", sys.stderr)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object], most: int = 12) -> str:
    return ", ".join(map(repr, items[:most])) + (f" and {len(items) - most} more" if items[most:] else "")


def option(name: str, value: str) -> str:
    """As it is typed in a shell."""
    return f"--{name}{'=' if value.startswith('-') else ' '}{quote(value)}"
