"""Compiled code is kept on disk, and a cache that is shared or cannot be written still works."""

import os
import subprocess
import sys

SCRIPT = """
import numpy as np
from gpuboost_kernels.cpu.backend import CpuBackend

backend, values = CpuBackend(1), np.ones(3)
backend.run(backend.clear(values))
print(values.sum())
"""


def run_together(folder, count):
    settings = {"NUMBA_CACHE_DIR": str(folder), "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    running = [
        subprocess.Popen([sys.executable, "-c", SCRIPT], env=os.environ | settings, **pipes)
        for _ in range(count)
    ]
    printed, notices = zip(*(process.communicate() for process in running), strict=True)
    assert printed == ("0.0\n",) * count, notices
    return "".join(notices)


def test_processes_share_a_cache_and_say_when_they_compile(tmp_path):
    assert "is compiling" in run_together(tmp_path, 2)
    assert run_together(tmp_path, 1) == ""


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    run_together(tmp_path / "file" / "cache", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]
