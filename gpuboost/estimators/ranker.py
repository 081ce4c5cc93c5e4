"""Learning to rank."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from gpuboost.data import Dataset
from gpuboost.estimators.base import Encoder, estimator
from gpuboost.estimators.regressor import NumericTargets
from gpuboost.losses.base import Loss
from gpuboost_kernels.backend import Backend


@estimator
class GPUBoostRanker(NumericTargets):
    """Gradient-boosted trees that order the rows of each query. See docs/losses.md."""

    objective: Any = "lambdarank"
    ndcg_gain: Any = "exponential"
    lambdarank_truncation: int = 32

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        qid: Any = None,
        eval_set: Any = None,
        base_margin: Any = None,
        groups: Any = None,
    ) -> Self:
        """`y` is each row's relevance and `qid` its query. The ids may be of any type, in any order.

        `eval_set` is a list of `Dataset`s with their own `qid`.
        """
        return self._fit(
            X, eval_set, groups, y=y, sample_weight=sample_weight, base_margin=base_margin, qid=qid
        )

    def _problem(
        self, params: Mapping[str, Any], dataset: Dataset, backend: Backend, classes: np.ndarray | None = None
    ) -> tuple[Loss, Encoder, None]:
        return self._numeric_problem("ranking", params, 1)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, qid: Any = None, base_margin: Any = None
    ) -> float:
        """NDCG at 10, averaged over the queries."""
        return self._measure("ndcg@10", X, y=y, sample_weight=sample_weight, base_margin=base_margin, qid=qid)
