"""The names of the `gpuboost` namespace, which imports this module when one of them is first used."""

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
