"""Training and prediction on Dask arrays and DataFrames. See docs/dask.md."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError("gpuboost.dask needs Dask: install gpuboost with the dask extra") from error

from gpuboost.dask.fitting import fit
from gpuboost.dask.links import WorkerLostError
from gpuboost.dask.prediction import predict

__all__ = ["WorkerLostError", "fit", "predict"]
