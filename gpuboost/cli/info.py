"""`gpuboost info`."""

import platform
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from itertools import count
from pathlib import Path

from gpuboost import devices, load
from gpuboost.cli.messages import counted, listed
from gpuboost.cli.roles import OPTIONS, saved_columns

PACKAGES = (
    "gpuboost",
    "numpy",
    "numba",
    "pyarrow",
    "scikit-learn",
    "numba-cuda",
    "cupy",
    "cupy-cuda12x",
    "cupy-cuda13x",
)


def info(options: Namespace) -> None:
    for name, value in list(_model(options.model) if options.model else _machine()):
        print(f"{name}: {value}")


def _machine() -> Iterator[tuple[str, object]]:
    yield "Python", f"{platform.python_version()} on {platform.system()} {platform.machine()}"
    for package in PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            yield package, metadata.version(package)
    yield "cpu", counted(devices.thread_count(None), "thread")
    for number in count():
        try:
            devices.backend_for(f"cuda:{number}")
        except RuntimeError as error:
            if not number:
                yield "cuda", "not usable: " + str(error).partition(": ")[2]
            break
        gpu = devices.open_gpu(number)
        capability, memory = "{}.{}".format(*gpu.architecture), gpu.free_bytes() / 2**30
        yield f"cuda:{number}", f"compute capability {capability}, {memory:.1f} GiB free"
    yield "--device auto", "cuda:0" if number else "cpu"


def _model(path: Path) -> Iterator[tuple[str, object]]:
    estimator = load(path, "cpu")
    schema = estimator.model_.schema
    names = schema.names or range(schema.n_features)
    yield "Estimator", type(estimator).__name__
    yield "Rounds", estimator.n_estimators_
    if hasattr(estimator, "classes_"):
        yield "Classes", listed(estimator.classes_.tolist())
    for role, name in saved_columns(path).roles.items():
        yield OPTIONS[role].capitalize(), repr(name)
    for kind, wanted in ("Numeric", False), ("Categorical", True):
        own = [name for name, flag in zip(names, schema.is_categorical, strict=True) if flag == wanted]
        yield kind, listed(own, len(own)) or "none"
    params = {name: value for name, value in estimator.params_.items() if name not in ("device", "n_jobs")}
    yield "Parameters", " ".join(f"{name}={value!r}" for name, value in sorted(params.items()))
