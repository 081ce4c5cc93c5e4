"""Pictures of fitted estimators. Each function draws on `ax`, or on a new figure, and returns the axes."""

from gpuboost.plot.adaboost import error_bound, margins
from gpuboost.plot.columns import importances, shap_summary
from gpuboost.plot.curves import learning_curves
from gpuboost.plot.diagram import tree

__all__ = ["error_bound", "importances", "learning_curves", "margins", "shap_summary", "tree"]
