"""A table split into training and held-out rows, and the loss that scores it."""

import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

TASKS = ("binary", "regression", "multiclass")


@dataclass(frozen=True)
class Table:
    """Features are row-major float32 unless a benchmark converts them. Classes are float32, from 0."""

    task: str
    outputs: int  # scores per row: the number of classes if multiclass, else 1
    features: Any
    labels: np.ndarray
    held_out_features: Any
    held_out_labels: np.ndarray
    categorical: tuple[str, ...] = ()  # columns, where the features are a pandas frame

    def head(self, rows: int) -> "Table":
        return replace(self, features=self.features[:rows], labels=self.labels[:rows])

    def held_out_loss(self, predictions: np.ndarray) -> float:
        """Score values `(rows,)`, probabilities of class 1 `(rows,)` or of each class `(rows, classes)`."""
        predictions, labels = np.asarray(predictions, np.float64), self.held_out_labels
        if self.task == "regression":
            return float(np.sqrt(np.mean((predictions - labels) ** 2)))
        if self.task == "binary":
            likelihoods = np.where(labels == 1, predictions, 1 - predictions)
        else:
            likelihoods = predictions[np.arange(len(labels)), labels.astype(np.intp)]
        return float(-np.mean(np.log(np.maximum(likelihoods, 1e-15))))

    def save(self, path: Path) -> None:
        """Write a scratch file, from which each measuring process reads the same table."""
        with path.open("wb") as file:
            pickle.dump(self, file, protocol=5)

    @staticmethod
    def load(path: Path) -> "Table":
        with path.open("rb") as file:
            return pickle.load(file)


def loss_name(task: str) -> str:
    return "RMSE" if task == "regression" else "log loss"
