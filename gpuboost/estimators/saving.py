"""An estimator, to and from a model file."""

from collections.abc import Mapping
from dataclasses import asdict, fields
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from gpuboost.boosting.monitor import History
from gpuboost.devices import backend_for
from gpuboost.losses.user_arrays import CUSTOM, name_of
from gpuboost.model import file
from gpuboost.model.state import model_from_state, model_state
from gpuboost.paths import FilePath

ESTIMATORS: dict[str, type] = {}


def save(estimator: Any, path: FilePath, **entries: Any) -> None:
    """`entries` join the file's document."""
    check_is_fitted(estimator)
    document, arrays = model_state(estimator.model_)
    kind = next(each for each in type(estimator).__mro__ if each in ESTIMATORS.values())  # not a subclass
    document |= entries | {
        "estimator": kind.__name__,
        "given": _stored({field.name: getattr(estimator, field.name) for field in fields(kind)}),
        "resolved": _stored(estimator.params_),
        "history": asdict(estimator._history),
    }
    if (classes := getattr(estimator, "classes_", None)) is not None:
        (document if classes.dtype == object else arrays)["classes"] = classes
    file.write(path, document, arrays)


def load(path: FilePath, device: str = "auto", n_jobs: int | None = None) -> Any:
    """The estimator that `save` wrote, ready to predict on `device` whichever one it was fitted on."""
    import_module("gpuboost.public")  # fills ESTIMATORS
    backend, machine = backend_for(device, n_jobs), {"device": device, "n_jobs": n_jobs}
    with file.reading(path) as (document, arrays):
        classes = np.array(document["classes"], object) if "classes" in document else arrays.get("classes")
        estimator = ESTIMATORS[document["estimator"]](**_restored(document["given"]) | machine)
        model = model_from_state(document, arrays)
        if classes is not None and (classes.ndim != 1 or model.loss.link()[1] != max(len(classes), 2)):
            raise ValueError("the classes do not match the loss")
        if is_classifier(estimator) != (classes is not None):
            raise ValueError("the classes do not match the estimator")
        estimator._adopt(
            model=model,
            history=History(**document["history"]),
            params=_restored(document["resolved"]) | machine,
            classes=classes,
            device=backend.name,
        )
    return estimator


def stored(value: Any) -> Any:
    """A parameter as JSON can hold it. Code cannot go in the file, so a function leaves its name."""
    if isinstance(value, Mapping):
        return {"items": [*value.items()]}  # JSON's own keys are only strings
    if callable(value):
        return CUSTOM + name_of(value)
    return [*map(stored, value)] if np.iterable(value) and not isinstance(value, str) else value


def _stored(params: dict[str, Any]) -> dict[str, Any]:
    return {name: None if name == "callbacks" else stored(value) for name, value in params.items()}


def _restored(params: dict[str, Any]) -> dict[str, Any]:
    return {
        name: dict(value["items"]) if isinstance(value, dict) else value for name, value in params.items()
    }
