"""What a benchmark asks of a library."""

import importlib.metadata
import importlib.util
from abc import ABC, abstractmethod
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks import gpu
from benchmarks.settings import POLICIES, Settings
from benchmarks.table import Table


class Library(ABC):
    name: str
    package: str
    devices: tuple[str, ...] = ("cuda", "cpu")
    policies: tuple[str, ...] = POLICIES
    takes_cupy = False
    has_vector_leaves = False

    @abstractmethod
    def bin(self, table: Table, settings: Settings) -> Any:
        """Build the library's binned form of the training rows, leaving nothing to be done lazily."""

    @abstractmethod
    def train(self, dataset: Any, table: Table, settings: Settings) -> Any:
        """Train a model on the result of `bin`."""

    @abstractmethod
    def predict(self, model: Any, features: np.ndarray, task: str) -> np.ndarray:
        """Predict in the form that `Table.held_out_loss` takes."""

    def save(self, model: Any, path: Path) -> None:
        model.save_model(str(path))

    def caveat(self, task: str, settings: Settings) -> str | None:
        """How this library's job differs from the others', if it does."""
        return None

    @property
    def module(self) -> ModuleType:
        """The package, imported on first use so that a process loads only the library that it measures."""
        return importlib.import_module(self.package)

    def is_installed(self) -> bool:
        return importlib.util.find_spec(self.package) is not None

    def version(self) -> str:
        return getattr(self.module, "__version__", None) or importlib.metadata.version(self.package)

    def supports(self, settings: Settings) -> bool:
        if settings.vector_leaves and not self.has_vector_leaves:
            return False
        return settings.device in self.devices and settings.policy in self.policies

    def training_features(self, table: Table, settings: Settings) -> Any:
        uploads = settings.on_gpu and self.takes_cupy and not table.categorical
        return gpu.upload(table.features) if uploads else table.features

    def fit(self, table: Table, settings: Settings) -> Any:
        return self.train(self.bin(table, settings), table, settings)

    def held_out_loss(self, model: Any, table: Table) -> float:
        return table.held_out_loss(self.predict(model, table.held_out_features, table.task))
