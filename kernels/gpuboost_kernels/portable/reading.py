"""One way to read a cell's code, however the bins are stored."""

from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.portable.maths import U
from gpuboost_kernels.portable.sparse import SparseRows, sparse_code
from gpuboost_kernels.steps import Array, Function, Scalar


def column_code(columns: Array, row: Scalar, feature: Scalar) -> Scalar:
    return columns[feature, row]


def row_code(rows: Array, row: Scalar, feature: Scalar) -> Scalar:
    return rows[U(row), U(feature)]


def code_reader(bins: Bins) -> tuple[Function, Array]:
    """`code(table, row, feature)` for any bins, and the table to give it."""
    if isinstance(bins.columns, SparseRows):
        return sparse_code, bins.columns.entries
    return (column_code, bins.columns) if len(bins.columns) else (row_code, bins.rows)
