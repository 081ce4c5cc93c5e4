"""Compiled code is kept on disk, and a cache that is shared or cannot be written still works."""

import gc
import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from gpuboost import GPUBoostRegressor
from gpuboost_kernels import compile_farm, running
from gpuboost_kernels.arguments import signature
from gpuboost_kernels.cpu.compiler import compile_kernel
from gpuboost_kernels.cpu.program import prepare

SCRIPT = """
import sys
import numpy as np
from gpuboost_kernels.cpu.backend import CpuBackend

backend, values = CpuBackend(1), np.ones(3)
backend.run(backend.clear(values))
print(values.sum())
print("with Numba" * ("numba" in sys.modules), end="", file=sys.stderr)
"""
MAPPED = """
import numpy as np
from collections import namedtuple
from gpuboost_kernels.cpu.backend import CpuBackend
from gpuboost_kernels.sources import mark_private

Pair = namedtuple("Pair", {fields!r})

def callee(pair):
    return pair.left - pair.right + {constant}

def item(index, values, pair):
    values[index] = callee(pair)

if {private}:
    mark_private(callee)
backend, values = CpuBackend(1), np.ones(1)
backend.run(backend.map(item, 1, values, Pair(left=5, right=3)))
print(values[0])
"""


def run_together(folder, count, script=SCRIPT, expected=0.0):
    settings = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    running = [subprocess.Popen([sys.executable, "-c", script], env=settings, **pipes) for _ in range(count)]
    printed, notices = zip(*(process.communicate() for process in running), strict=True)
    assert printed == (f"{expected}\n",) * count, notices
    return "".join(notices)


def run_mapped(folder, fields="left right", constant=0, private=False):
    run_together(folder, 1, MAPPED.format(fields=fields, constant=constant, private=private), 2.0 + constant)
    return len(list(folder.glob("gpuboost/map_items*")))


def test_processes_say_when_they_compile_and_need_no_numba_once_they_have(tmp_path):
    assert "is compiling" in run_together(tmp_path, 2)
    assert run_together(tmp_path, 1) == ""


def test_an_entry_is_not_used_for_another_callee_or_order_of_fields(tmp_path):
    assert run_mapped(tmp_path) == 1
    assert run_mapped(tmp_path, constant=10) == 2
    assert run_mapped(tmp_path, fields="right left") == 3


def test_a_users_code_is_never_stored(tmp_path):
    assert run_mapped(tmp_path, private=True) == 0


def test_an_entry_that_was_cut_short_is_replaced(tmp_path):
    run_together(tmp_path, 1)
    for path in (tmp_path / "gpuboost").iterdir():
        path.write_bytes(path.read_bytes()[:1000])
    assert "is compiling" in run_together(tmp_path, 1)
    assert run_together(tmp_path, 1) == ""


def test_a_cache_that_cannot_be_written_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    run_together(tmp_path / "file" / "cache", 1)
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


def awaited_jobs(device, monkeypatch):
    """What the rounds of a fit would have compiled."""
    jobs, table = [], np.arange(40.0).reshape(20, 2)
    monkeypatch.setattr(running, "_MET", set())
    monkeypatch.setattr(running, "share_out", lambda found, cores: jobs.extend(found))
    GPUBoostRegressor(n_estimators=1, device=device).fit(table, table[:, 0])
    return jobs


@pytest.fixture
def helpers(monkeypatch):
    monkeypatch.setattr(compile_farm, "MOST_PROCESSES", 2)
    monkeypatch.setattr(compile_farm, "JOBS_PER_PROCESS", 1)


def test_a_helper_stores_kernels_where_the_caller_looks(device, helpers, tmp_path):
    with pytest.MonkeyPatch.context() as monkeypatch:
        awaited_jobs(device, monkeypatch)  # from here on, this process compiles nothing
        monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
        monkeypatch.setattr(compile_farm, "_work", lambda jobs, folder: None)
        jobs = awaited_jobs(device, monkeypatch)
        compile_farm.share_out(jobs[:3], cores=2)
        assert len(awaited_jobs(device, monkeypatch)) == len(jobs) - 3 > 0
    assert len(list((tmp_path / "gpuboost").iterdir())) == 3


def note(path, number):
    with path.open("a") as file:
        print(number, file=file)


def test_each_job_is_done_once_and_leaves_nothing_behind(helpers, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    compile_farm.share_out([partial(note, tmp_path / "done", number) for number in range(5)], cores=2)
    assert sorted((tmp_path / "done").read_text().split()) == list("01234")
    assert not list((tmp_path / "gpuboost").iterdir())


@pytest.mark.parametrize("program", ["frozen-app", "python-that-is-gone"])
def test_without_an_interpreter_to_start_the_jobs_are_left(program, helpers, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / program))
    compile_farm.share_out([partial(note, tmp_path / "done", 0)] * 2, cores=2)
    assert not (tmp_path / "done").exists()


def mark(task, values):
    values[0] = 7


def test_a_kernel_that_lost_a_race_to_be_remembered_can_still_be_called():
    args = (np.zeros(1),)
    _, words = prepare(mark, args)
    call = compile_kernel.__wrapped__(mark, signature(args)).ctypes
    gc.collect()
    call(words.ctypes.data, 0, 1, 0)
    assert args[0][0] == 7
