"""Runs the command line in this process."""

from typing import NamedTuple

import pytest

from gpuboost.cli import main

QUICK = "--set", "n_estimators=4", "max_depth=4"


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture(name="run")
def runner(capsys, tmp_path, monkeypatch):
    """`run("train a.csv", ...)` splits its first argument, works in an empty folder, and checks the code."""
    monkeypatch.chdir(tmp_path)

    def run(words, *more, code=0):
        result = Result(main([*words.split(), *more]), *capsys.readouterr())
        assert result.code == code, result.err
        return result

    return run
