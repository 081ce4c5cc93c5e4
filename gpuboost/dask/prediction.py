"""Prediction, a partition at a time."""

from typing import Any

import dask
import dask.array
import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuboost.data.arrays import on_host

METHODS = "predict", "predict_proba", "predict_raw"


def predict(estimator: Any, X: Any, *, method: str = "predict", base_margin: Any = None) -> Any:
    """What the estimator's `method` gives, lazily, and partitioned as X is.

    An array gives an array. A DataFrame gives a Series with its index, or a DataFrame if a row has
    several values. `base_margin` is a number, or a collection of the same kind as X.
    """
    if method not in METHODS or not hasattr(estimator, method):
        usable = [name for name in METHODS if hasattr(estimator, name)]
        raise ValueError(f"method must be one of {', '.join(map(repr, usable))}, not {method!r}")
    if not dask.is_dask_collection(X):
        raise TypeError(f"X must be a Dask array or DataFrame, not {type(X).__name__}")
    if not (base_margin is None or np.isscalar(base_margin) or dask.is_dask_collection(base_margin)):
        raise TypeError(
            f"base_margin must be a number or a Dask collection, not {type(base_margin).__name__}"
        )
    check_is_fitted(estimator)
    predictor = Predictor(estimator, method, base_margin is not None)
    shipped = dask.delayed(predictor, traverse=False)  # so that the model is in the graph once
    if not isinstance(X, dask.array.Array):
        meta = predictor.framed(predictor.nothing, X._meta)
        return X.map_partitions(_predict_frame, shipped, _partitioned_as(X, base_margin), meta=meta)
    X, empty = X.rechunk({1: -1}), predictor.nothing
    if dask.is_dask_collection(base_margin):
        base_margin = base_margin[:, None] if base_margin.ndim == 1 else base_margin
        base_margin = base_margin.rechunk({1: -1} if np.isnan(X.shape[0]) else (X.chunks[0], -1))
    return dask.array.map_blocks(
        _predict_block,
        X,
        shipped,
        base_margin,
        chunks=(X.chunks[0], *empty.shape[1:]),
        drop_axis=[1] if empty.ndim == 1 else [],
        meta=empty,
    )


def _partitioned_as(frame: Any, offsets: Any) -> Any:
    if not dask.is_dask_collection(offsets) or offsets.npartitions == frame.npartitions:
        return offsets
    raise ValueError(
        f"base_margin has {offsets.npartitions} partitions, but X has {frame.npartitions}. "
        "Make it a column of X, and pass that column"
    )


class Predictor:
    """Dask runs partitions side by side, so each takes one thread unless `n_jobs` says otherwise."""

    def __init__(self, estimator: Any, method: str, has_offsets: bool) -> None:
        self._estimator, self._method = estimator._without_callbacks(), method
        self._estimator.device = "cpu"  # the client may have no GPU
        self.nothing = self._of(np.full((1, estimator.n_features_in_), np.nan), 0.0 if has_offsets else None)[
            :0
        ]
        self._estimator.device, self._estimator.n_jobs = estimator.device, estimator.n_jobs or 1

    def __call__(self, table: Any, base_margin: Any) -> np.ndarray:
        return self._of(table, base_margin) if table.shape[0] else self.nothing

    def _of(self, table: Any, base_margin: Any) -> np.ndarray:
        offsets = {} if base_margin is None else {"base_margin": base_margin}
        return on_host(getattr(self._estimator, self._method)(table, **offsets))

    def framed(self, values: np.ndarray, frame: Any) -> Any:
        import pandas

        if values.ndim == 1:
            is_text = values.dtype.kind in "OU" and isinstance(self._estimator.classes_[0], str)
            return pandas.Series(values, frame.index, "string" if is_text else values.dtype, "prediction")
        return pandas.DataFrame(values, frame.index, getattr(self._estimator, "classes_", None))


def _predict_block(block: Any, predictor: Predictor, base_margin: Any) -> np.ndarray:
    return predictor(block, base_margin)


def _predict_frame(frame: Any, predictor: Predictor, base_margin: Any) -> Any:
    return predictor.framed(predictor(frame, base_margin), frame)
