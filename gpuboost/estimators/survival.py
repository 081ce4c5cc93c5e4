"""Survival analysis."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from gpuboost.boosting.training import Labelled
from gpuboost.data import Dataset
from gpuboost.estimators.base import Encoder, estimator
from gpuboost.estimators.regressor import NumericTargets
from gpuboost.losses.base import Loss
from gpuboost_kernels.backend import Backend


@estimator
class GPUBoostSurvival(NumericTargets):
    """Gradient-boosted trees for right-censored times. See docs/losses.md.

    It predicts a hazard ratio under "cox", and a time under "aft".
    """

    objective: Any = "cox"
    aft_distribution: str = "normal"
    aft_scale: float = 1.0

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        event: Any = None,
        eval_set: Any = None,
        base_margin: Any = None,
        groups: Any = None,
    ) -> Self:
        """`y` is the time, and `event` is 1 where it was observed and 0 where it is censored.

        Without `event` no row is censored. With it, `eval_set` is a list of `Dataset`s with their own.
        """
        return self._fit(
            X, eval_set, groups, y=y, sample_weight=sample_weight, base_margin=base_margin, event=event
        )

    def _labelled(self, dataset: Dataset, backend: Backend) -> Labelled:
        if dataset.event is None and self._history.had_events:
            raise ValueError(
                "the model was fitted with event, so it needs one to be scored. scikit-learn passes it to "
                "score only with metadata routing: see set_score_request, or use gpuboost.cross_validate"
            )
        return super()._labelled(dataset, backend)

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend, classes: np.ndarray | None = None
    ) -> tuple[Loss, Encoder, None]:
        return self._numeric_problem("survival", params, 1)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None, base_margin: Any = None
    ) -> float:
        """Harrell's concordance."""
        return self._measure(
            "concordance", X, y=y, sample_weight=sample_weight, base_margin=base_margin, event=event
        )
