"""Boosted trees for large tables on NVIDIA GPUs, with the same model on every device."""

import importlib
from types import ModuleType

from gpuboost import callbacks, math
from gpuboost.cross_validation import cross_validate
from gpuboost.data import Dataset
from gpuboost.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuboost.estimators.classifier import GPUBoostClassifier
from gpuboost.estimators.ranker import GPUBoostRanker
from gpuboost.estimators.regressor import GPUBoostRegressor
from gpuboost.estimators.saving import load
from gpuboost.estimators.survival import GPUBoostSurvival
from gpuboost.export.splits import ExportError
from gpuboost.losses.custom import loss
from gpuboost.model.file import ModelFileError
from gpuboost.translation import translate_params

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "Dataset",
    "ExportError",
    "GPUBoostClassifier",
    "GPUBoostRanker",
    "GPUBoostRegressor",
    "GPUBoostSurvival",
    "ModelFileError",
    "callbacks",
    "cross_validate",
    "load",
    "loss",
    "math",
    "translate_params",
]


def __getattr__(name: str) -> ModuleType:
    """Modules that need an extra are imported when first used."""
    if name == "plot":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
