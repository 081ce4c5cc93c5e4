"""What a backend runs. A program is a nested list of these steps, built once and replayed."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

type Array = Any  # on the backend's device: NumPy's, CuPy's or, inside a kernel, Numba's
type Record = Any  # one element of a structured array, inside a kernel
type Scalar = Any  # a number whose machine type Numba infers
type Function = Callable[..., Any]


class Launch(NamedTuple):
    """One kernel call. Scalar arguments are frozen here; what changes must live in an array."""

    kernel: Function
    grid: tuple[int, ...]  # CUDA blocks, or CPU tasks
    args: tuple[Any, ...]
    threads: int = 1
    shared_bytes: int = 0


class Repeat(NamedTuple):
    """Runs `body` until `pending` (int64) is all zeros. Further runs must be harmless."""

    body: "Steps"
    pending: Array


class OnHost(NamedTuple):
    """Python code between launches: a sort, a user's function, an exchange between workers."""

    action: Callable[[], object]


type Step = Launch | Repeat | OnHost
type Steps = Step | Sequence[Steps]


def in_order(steps: Any) -> Iterator[Step]:
    if isinstance(steps, Launch | Repeat | OnHost):
        yield steps
    else:
        for step in steps:
            yield from in_order(step)


def launches(steps: Steps) -> Iterator[Launch]:
    """Those in loops too."""
    for step in in_order(steps):
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Repeat):
            yield from launches(step.body)
