"""The manual's code and the examples run."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/adaboost.md", "docs/dask.md"])
def test_a_pages_code_runs(page, capsys):
    exec("".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.S)), {})
    assert capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "arguments", "expected"),
    [
        ("margins", ["--rounds", "20"], r"20 +0\.00%"),
        ("label_noise", ["--rounds", "20"], r"log_loss( +[\d.]+%){5}"),
        ("optuna_pruning", ["7"], r"best log loss 0\.[12]"),
    ],
)
def test_an_example_runs(name, arguments, expected, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
    assert re.search(expected, capsys.readouterr().out)


def test_every_parameter_is_in_the_manual():
    import gpuboost

    manual = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    estimators = [getattr(gpuboost, name)() for name in gpuboost.__all__ if "Boost" in name]
    assert not {name for each in estimators for name in each.get_params() if f"`{name}" not in manual}
