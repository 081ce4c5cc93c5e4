"""An estimator, to and from a model file."""

from dataclasses import asdict
from typing import Any

import numpy as np

from gpuboost.boosting.monitor import History
from gpuboost.devices import backend_for
from gpuboost.model import file
from gpuboost.model.file import FilePath

ESTIMATORS: dict[str, type] = {}


def save(estimator: Any, path: FilePath) -> None:
    document, arrays = file.model_state(estimator.model_)
    history = History(estimator.evals_result_, estimator.best_iteration_, estimator.best_score_)
    document |= {
        "estimator": type(estimator).__name__,
        "given": estimator.get_params(deep=False),
        "resolved": estimator.params_,
        "history": asdict(history),
    }
    if (classes := getattr(estimator, "classes_", None)) is not None:
        (document if classes.dtype == object else arrays)["classes"] = classes
    file.write(path, document, arrays)


def load(path: FilePath, device: str = "auto", n_jobs: int | None = None) -> Any:
    """The estimator that `save` wrote, ready to predict on `device` whichever one it was fitted on."""
    backend, machine = backend_for(device, n_jobs), {"device": device, "n_jobs": n_jobs}
    with file.reading(path) as (document, arrays):
        estimator = ESTIMATORS[document["estimator"]](**document["given"] | machine)
        estimator._adopt(
            model=file.model_from_state(document, arrays),
            history=History(**document["history"]),
            params=document["resolved"] | machine,
            classes=np.array(document["classes"], object) if "classes" in document else arrays.get("classes"),
            device=backend.name,
        )
    return estimator
