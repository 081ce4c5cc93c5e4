"""The package imports its parts when they are first used, and each way in still works."""

import pickle
import subprocess
import sys

import numpy as np
import pytest

import gpuboost

INTERRUPTED_IMPORT = """
import signal, sys

class Finder:
    def find_spec(name, *_):
        if name == "numpy":
            signal.raise_signal(signal.SIGTERM)

sys.meta_path.insert(0, Finder)
from gpuboost.cli import main
sys.exit(main(["info"]))
"""


def in_new_process(script, folder=None):
    return subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)


def test_help_imports_no_dependency():
    blocked = "import sys; sys.modules.update(numpy=None, pyarrow=None, tqdm=None)"
    result = in_new_process(f"{blocked}; from gpuboost.cli import main; main(['train', '--help'])")
    assert result.stdout.startswith("usage: gpuboost train"), result.stderr


def test_an_interrupt_during_the_imports_shows_no_traceback():
    result = in_new_process(INTERRUPTED_IMPORT)
    assert (result.returncode, result.stderr) == (130, "gpuboost: interrupted\n")


@pytest.mark.parametrize("verbose", ["auto", True])
def test_a_fit_leaves_the_start_method_of_multiprocessing_open(verbose):
    fit = f"gpuboost.GPUBoostRegressor(n_estimators=2, verbose={verbose!r}).fit([[0], [1]], [0, 1])"
    result = in_new_process(f"import gpuboost, multiprocessing as m; {fit}; m.set_start_method('spawn')")
    assert result.returncode == 0, result.stderr


def test_names_are_listed_before_they_are_used():
    listed = in_new_process("import gpuboost; print(*dir(gpuboost))").stdout.split()
    scope = {}
    exec("from gpuboost import *", scope)
    assert {"GPUBoostRanker", "load", "math"} <= scope.keys() - {"__builtins__"} <= set(listed)
    assert not any(hasattr(gpuboost, name) for name in ("GPUBoost", "_private", "a.b"))


@pytest.mark.parametrize("opening", ["unpickled('load')('m.gpb')", "unpickled('model')"])
def test_a_model_opens_when_nothing_was_imported(tmp_path, opening):
    model = gpuboost.GPUBoostRegressor(n_estimators=2).fit(np.arange(8.0)[:, None], np.arange(8.0))
    model.save(tmp_path / "m.gpb")
    (tmp_path / "load").write_bytes(pickle.dumps(gpuboost.load))
    (tmp_path / "model").write_bytes(pickle.dumps(model))
    script = "import pickle; unpickled = lambda name: pickle.load(open(name, 'rb'))"
    result = in_new_process(f"{script}; print({opening}.predict([[7.0]]))", tmp_path)
    assert result.stdout == f"{model.predict([[7.0]])}\n", result.stderr


def test_the_estimators_load_no_optional_package():
    used = "gpuboost.GPUBoostRegressor, gpuboost.AdaBoostClassifier, gpuboost.plot.tree"
    loaded = set(in_new_process(f"import sys, gpuboost; {used}; print(*sys.modules)").stdout.split())
    assert {"gpuboost.estimators.base", "gpuboost.plot"} <= loaded
    assert not loaded & {"cupy", "numba", "matplotlib", "onnx", "shap", "xgboost", "dask"}


def test_a_model_predicts_without_the_gpu_libraries(tmp_path):
    x = np.arange(8.0)[:, None]
    model = gpuboost.AdaBoostClassifier(n_estimators=3, device="cpu").fit(x, x[:, 0] % 3 > 0)
    model.save(tmp_path / "m.gpb")
    script = "import sys, gpuboost; sys.modules['cupy'] = None"
    result = in_new_process(f"{script}; print(gpuboost.load('m.gpb').predict_raw([[7.0]]))", tmp_path)
    assert result.stdout == f"{model.predict_raw([[7.0]])}\n", result.stderr
