"""Moves codes to mended edges without reading the table again.

Each old code of such a feature stood for one sampled value, and binning listed the cells with any other.
"""

import numpy as np

from gpuboost.data.edges import Quantiles, codes_between
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.binning import Coding
from gpuboost_kernels.portable.layout import MISSING, Bins
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.steps import Array, Scalar


def recode(backend: Backend, coding: Coding, quantiles: Quantiles, changed: list[int], bins: Bins) -> bool:
    """Does nothing, and returns False, if binning could not list all those cells."""
    strays = backend.to_host(coding.strays)
    if strays[0, 0] >= len(strays) or not backend.to_host(coding.watched)[changed].all():
        return False
    tables = np.array([codes_between(quantiles.edges[each], quantiles.values[each]) for each in changed])
    tables[:, MISSING] = MISSING
    features = backend.to_device(np.array(changed, np.uint32))
    strays = strays[1 : 1 + strays[0, 0]]
    strays = strays[np.isin(strays[:, 1], changed)]
    for feature in changed:
        own = strays[:, 1] == feature
        strays[own, 2] = codes_between(quantiles.edges[feature], strays[own, 2].view(np.float64))
    backend.run(
        backend.map(
            _recode_row, len(bins.rows), bins, features, backend.to_device(tables), cost=len(changed)
        ),
        backend.map(_place_stray, len(strays), bins, backend.to_device(strays)),
    )
    return True


def _recode_row(row: int, bins: Bins, features: Array, tables: Array) -> None:
    for place in range(len(features)):
        _write(bins, U(row), features[place], tables[place, bins.rows[row, features[place]]])


def _place_stray(index: int, bins: Bins, strays: Array) -> None:
    _write(bins, U(strays[index, 0]), U(strays[index, 1]), np.uint8(strays[index, 2]))


def _write(bins: Bins, row: Scalar, feature: Scalar, code: Scalar) -> None:
    bins.rows[row, feature] = code
    if len(bins.columns):
        bins.columns[feature, row] = code
