"""Boosted trees for large tables on NVIDIA GPUs, with the same model on every device."""

from gpuboost.data import Dataset
from gpuboost.estimators.adaboost import AdaBoostClassifier, AdaBoostRegressor
from gpuboost.estimators.classifier import GPUBoostClassifier
from gpuboost.estimators.regressor import GPUBoostRegressor
from gpuboost.estimators.saving import load
from gpuboost.model.file import ModelFileError

__all__ = [
    "AdaBoostClassifier",
    "AdaBoostRegressor",
    "Dataset",
    "GPUBoostClassifier",
    "GPUBoostRegressor",
    "ModelFileError",
    "load",
]
