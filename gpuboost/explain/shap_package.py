"""SHAP values as the `shap` package's plots want them."""

from types import ModuleType
from typing import Any

import numpy as np

MISSING_LABEL = "(missing)"


def import_shap() -> ModuleType:
    try:
        import shap
    except ImportError as error:
        raise ImportError(
            "explain needs the shap package: install gpuboost with the shap extra, or use shap_values"
        ) from error
    return shap


def explanation(values: np.ndarray, columns: list[np.ndarray], names: list[str], outputs: list[str]) -> Any:
    """`values` is what `shap_values` gives; the package has the outputs on the last axis."""
    data = np.column_stack([_labels(column) if column.dtype == object else column for column in columns])
    return import_shap().Explanation(
        np.moveaxis(values[..., :-1], -1, 1),
        base_values=values[..., -1],
        data=data,
        feature_names=names,
        output_names=outputs if values.ndim == 3 else None,
    )


def _labels(levels: np.ndarray) -> np.ndarray:
    """All strings, since the plots sort a column's values."""
    return np.array([MISSING_LABEL if level is None else str(level) for level in levels], object)
