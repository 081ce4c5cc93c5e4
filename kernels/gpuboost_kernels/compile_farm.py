"""Fills the disk cache on several cores. Numba compiles under one lock, so that takes several processes."""

import os
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import DEVNULL
from tempfile import TemporaryDirectory

import cloudpickle

from gpuboost_kernels.disk_cache import announce_compiling, cache_folder

type Job = Callable[[], object]  # compiles a kernel, and stores it

JOBS_PER_PROCESS = 3  # fewer would not repay a process's start
MOST_PROCESSES = 4  # with more, the slowest kernel alone would set the time


def share_out(jobs: list[Job], cores: int) -> None:
    """Whatever is not stored in the end is compiled when it is needed, as if there had been no helpers."""
    pickled = cloudpickle.dumps(jobs)  # first, so that a kernel that cannot be sent fails on any machine
    helpers = min(cores, len(jobs) // JOBS_PER_PROCESS, MOST_PROCESSES) - 1
    if helpers < 1 or not Path(sys.executable or "").name.startswith("python"):  # as in a frozen program
        return
    announce_compiling()
    with suppress(OSError), ExitStack() as stack:
        cache_folder().mkdir(parents=True, exist_ok=True)
        folder = Path(stack.enter_context(TemporaryDirectory(dir=cache_folder())))
        (folder / "jobs").write_bytes(pickled)
        processes = [_start_helper(folder, stack) for _ in range(helpers)]
        _work(jobs, folder)
        for process in processes:
            process.wait()


def _start_helper(folder: Path, stack: ExitStack) -> subprocess.Popen[bytes]:
    """It imports what this process would, but not the program that called it."""
    command = sys.executable, "-P", "-m", __name__, folder
    settings = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    process = subprocess.Popen(command, env=settings, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
    stack.enter_context(process)
    stack.callback(process.kill)
    return process


def _work(jobs: list[Job], folder: Path) -> None:
    """A job belongs to the process that makes its file."""
    for number, job in enumerate(jobs):
        with suppress(FileExistsError):
            (folder / str(number)).touch(exist_ok=False)
            job()


if __name__ == "__main__":
    _work(cloudpickle.loads(Path(sys.argv[1], "jobs").read_bytes()), Path(sys.argv[1]))
    os._exit(0)  # taking Numba's objects apart would keep the caller waiting
