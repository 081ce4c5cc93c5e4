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
    """`values` is what `shap_values` gives; the package has the outputs on the last axis.

    Its plots compute on `data`, so there a category is its number in alphabetical order, and they
    print `display_data`.
    """
    shown = [_labels(column) if column.dtype == object else column for column in columns]
    numbers = [np.unique(each, return_inverse=True)[1] if each.dtype == object else each for each in shown]
    display = np.column_stack(shown)
    return import_shap().Explanation(
        np.moveaxis(values[..., :-1], -1, 1),
        base_values=values[..., -1],
        data=np.column_stack(numbers).astype(np.float64),
        display_data=display if display.dtype == object else None,
        feature_names=names,
        output_names=outputs if values.ndim == 3 else None,
    )


def _labels(levels: np.ndarray) -> np.ndarray:
    return np.array([MISSING_LABEL if level is None else str(level) for level in levels], object)
