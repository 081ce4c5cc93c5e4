"""SciPy's sparse matrices as tables. A cell that is not stored is 0."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.data.columns import ArrayColumn, Column, precision_for
from gpuboost.data.tables import Table
from gpuboost.data.values import COMPLEX_DATA


@dataclass(frozen=True, kw_only=True)
class SparseTable(Table):
    source: Any  # CSR of floats, with increasing indices in each row; it may share the caller's arrays

    @classmethod
    def of(cls, matrix: Any) -> "SparseTable":
        if matrix.dtype.kind == "c":
            raise ValueError(f"{COMPLEX_DATA}: X is {matrix.dtype}")
        try:
            source = _canonical(matrix)
        except ValueError as error:
            raise ValueError(f"X is not a valid sparse matrix: {error}") from None
        source.data = source.data.astype(precision_for(source.dtype), copy=False)
        return cls(None, matrix.shape[1], range(matrix.shape[0]), source=source)

    def rows(self) -> Any:
        """The rows that the table has, as CSR that must not be changed."""
        is_whole = isinstance(self.kept, range) and len(self) == self.source.shape[0]
        return self.source if is_whole else self.source[self.source_rows(slice(None))]

    def stores_nan(self) -> bool:
        return bool(np.isnan(self.source.data.max(initial=0)))

    def column(self, feature: int) -> Column:
        return ArrayColumn(self._by_column[:, feature : feature + 1].toarray()[:, 0])

    @cached_property
    def _by_column(self) -> Any:
        return self.source.tocsc()


def refuse_categories(categorical: Collection[int]) -> None:
    if categorical:
        raise ValueError(
            f"categorical_features cannot be used with a sparse X, but column {min(categorical)} is "
            "categorical: one-hot encode it, or pass a dense table"
        )


def _canonical(matrix: Any) -> Any:
    """SciPy changes a matrix as it checks and sorts it, so the work is done on another with the same arrays.

    Transposing sorts stably, so duplicates are summed in the order that `toarray` sums them.
    """
    from scipy import sparse

    if matrix.format in ("csr", "csc"):
        kind = sparse.csr_array if matrix.format == "csr" else sparse.csc_array
        own = kind((matrix.data, matrix.indices, matrix.indptr), matrix.shape)
        own.check_format()
        if own.has_canonical_format:
            return own.tocsr()
    else:
        listed = matrix.tocoo(copy=False)
        own = sparse.coo_array((listed.data, (listed.row, listed.col)), matrix.shape)
        own.has_canonical_format = True  # or the conversion would sum duplicates, in another order
    own = own.tocsc().tocsr()
    own.sum_duplicates()
    return own
