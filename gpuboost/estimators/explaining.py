"""An estimator's explanations. See docs/explanations.md."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost.data.arrays import on_host
from gpuboost.estimators.fitted import Fitted
from gpuboost.explain import shap_package
from gpuboost.explain.columns import column_names, column_values
from gpuboost.explain.importances import importances
from gpuboost.explain.shapley import shapley_values
from gpuboost.explain.table import node_table
from gpuboost_kernels.steps import Array


class Explaining(Fitted):
    def shap_values(self, X: Any, *, base_margin: Any = None) -> Array:
        """Exact path-dependent TreeSHAP values: (rows, features + 1), or (rows, outputs, features + 1).

        The last column is the expected score, offset included, so each row sums to `predict_raw`.
        """
        return self._shapley(X, base_margin, interactions=False)

    def shap_interaction_values(self, X: Any, *, base_margin: Any = None) -> Array:
        """`shap_values` with one more axis of features + 1, over which they sum to those.

        Main effects are on the diagonal, and each of two columns has half of their interaction.
        """
        return self._shapley(X, base_margin, interactions=True)

    def explain(self, X: Any, *, base_margin: Any = None) -> Any:
        """`shap_values` as a `shap.Explanation`: (rows, features), or (rows, features, outputs)."""
        shap_package.import_shap()  # before the work is done
        values, schema = on_host(self.shap_values(X, base_margin=base_margin)), self.model_.schema
        columns = column_values(schema, X, self._backend())
        return shap_package.explanation(values, columns, column_names(schema), self._output_names())

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits. All zeros if no tree splits."""
        return self.importances("gain")

    def importances(self, kind: str = "gain") -> np.ndarray:
        """By column: its share of the "gain", or its number of "splits"."""
        check_is_fitted(self)
        return importances(self.model_, kind)

    def trees_to_table(self) -> Any:
        """A `pyarrow.Table` with a row for each node. Its `to_pandas()` gives a data frame."""
        check_is_fitted(self)
        return node_table(self.model_, np.arange(len(self.model_.trees)))

    def _shapley(self, table: Any, base_margin: Any, interactions: bool) -> Array:
        backend = self._predicting_backend(table, visits_every_node=True)
        values = shapley_values(self.model_, table, backend, base_margin, interactions)
        return values[:, 0] if values.shape[1] == 1 else values

    def _output_names(self) -> list[str]:
        """The classes, if there is a score for each; otherwise the scores' numbers."""
        numbers, classes = range(self.model_.loss.outputs), getattr(self, "classes_", ())
        return [*map(str, classes if len(classes) == len(numbers) else numbers)]
