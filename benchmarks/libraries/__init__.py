"""One adapter per library. Where a library has two candidates for its fastest mode, both are listed."""

from benchmarks.libraries.base import Library
from benchmarks.libraries.bonsai import Bonsai, BonsaiFromCuPy
from benchmarks.libraries.catboost import CatBoost
from benchmarks.libraries.falcata import Falcata, FalcataFromCuPy
from benchmarks.libraries.gpuboost import GPUBoost
from benchmarks.libraries.lightgbm import LightGBM, QuantizedLightGBM
from benchmarks.libraries.xgboost import XGBoost

GPUBOOST = GPUBoost()
LIBRARIES: dict[str, Library] = {
    library.name: library
    for library in (
        GPUBOOST,
        XGBoost(),
        LightGBM(),
        QuantizedLightGBM(),
        CatBoost(),
        Falcata(),
        FalcataFromCuPy(),
        Bonsai(),
        BonsaiFromCuPy(),
    )
}
