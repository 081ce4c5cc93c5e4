"""One view of every kind of table, without copying it."""

import sys
from collections import Counter
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from gpuboost.data.arrays import as_array
from gpuboost.data.columns import FLOAT32, Column, Rows, array_column, pandas_column, precision_for
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.steps import Array

SMALL_FRAME_CELLS = 1 << 20  # up to here, copying a numeric frame costs less than visiting its columns
SHORT_FRAME_ROWS = 4096  # and so it does with so few rows, however many columns there are


@dataclass(frozen=True)
class Table:
    """Either a numeric matrix or separate columns."""

    names: list[str] | None
    n_features: int
    kept: range | np.ndarray  # the rows of the source that the table has
    matrix: Array | None = None
    columns: dict[int, Column] = field(default_factory=dict)
    xp: Any = np  # the module that holds the values

    def __len__(self) -> int:
        return len(self.kept)

    def precision(self, without: Container[int]) -> np.dtype:
        """The float type that holds the values of all but those features."""
        if self.matrix is not None:
            return precision_for(self.matrix.dtype)
        needed = {column.precision for feature, column in self.columns.items() if feature not in without}
        return np.result_type(FLOAT32, *needed)

    @property
    def is_row_major(self) -> bool:
        return self.matrix is not None and abs(self.matrix.strides[0]) >= abs(self.matrix.strides[1])

    def select(self, rows: Rows) -> "Table":
        return replace(self, kept=self.kept[rows] if isinstance(rows, slice) else self.source_rows(rows))

    def source_rows(self, rows: Rows) -> Any:
        """Where some of the table's rows are in its source, as an index."""
        if not isinstance(self.kept, range):
            return self.kept[rows]
        if isinstance(rows, slice):
            return slice(self.kept[rows].start, self.kept[rows].stop)
        return rows + self.kept.start

    def parts(self, features: Sequence[int]) -> Iterator[tuple[slice, "Table"]]:
        """Stretches of rows, in order, each with a table that has their values of those features."""
        yield slice(0, len(self)), self

    def column(self, feature: int) -> Column:
        if self.matrix is None:
            return self.columns[feature]
        return array_column(self.matrix[:, feature], self.xp)

    def host_cells(self, features: int) -> int:
        """The work in that many columns that threads can share: none, if they are on a GPU."""
        return len(self) * features if self.xp is np else 0

    def label(self, feature: int) -> str | int:
        return feature if self.names is None else self.names[feature]


@contextmanager
def blaming(label: str | int) -> Iterator[None]:
    """Names the column in an error about its values."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"column {label!r} of X: {error}") from error


def open_table(X: Any, backend: Backend, wanted: list[str] | None = None) -> Table:
    """If both the table and `wanted` have names, the result has just those columns, in that order."""
    if isinstance(X, Table):
        return X
    pandas, sparse = sys.modules.get("pandas"), sys.modules.get("scipy.sparse")
    if sparse is not None and sparse.issparse(X):
        from gpuboost.data.sparse_tables import SparseTable

        _check_shape(X.shape)
        return SparseTable.of(X)
    if pandas is not None and isinstance(X, pandas.DataFrame):
        return _from_pandas(X, wanted)
    if hasattr(type(X), "columns"):
        return _from_arrow(X, wanted)
    return _from_array(*as_array(X, "X", backend))


def _from_array(array: Array, xp: Any, names: list[str] | None = None) -> Table:
    _check_shape(array.shape)
    rows, features = array.shape
    if array.dtype.kind in "biuf":
        return Table(names, features, range(rows), array, xp=xp)
    return _from_columns(names, rows, list(array.T), array_column)


def _from_pandas(frame: Any, wanted: list[str] | None) -> Table:
    labels = frame.columns.tolist()
    names = [*map(column_name, labels)] if any(isinstance(label, str | tuple) for label in labels) else None
    if (positions := _positions(names, wanted)) is not None:
        columns = [frame.iloc[:, position] for position in positions]  # picking all at once would copy them
        return _from_columns(wanted, len(frame), columns, pandas_column)
    if frame.size <= SMALL_FRAME_CELLS or len(frame) <= SHORT_FRAME_ROWS:
        dtypes = set(frame.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and _is_exact_as_float(dtype) for dtype in dtypes):
            precision = np.result_type(FLOAT32, *map(precision_for, dtypes))
            return _from_array(frame.to_numpy(precision), np, names)
    return _from_columns(names, len(frame), [series for _, series in frame.items()], pandas_column)


def column_name(label: Any) -> str:
    """The parts of a pandas MultiIndex are joined as XGBoost joins them, so that exports match."""
    return " ".join(map(str, label)) if isinstance(label, tuple) else str(label)


def _is_exact_as_float(dtype: np.dtype) -> bool:
    """A 64-bit integer may be a category, whose every digit counts."""
    return dtype.kind in "bf" or (dtype.kind in "iu" and dtype.itemsize < 8)


def _from_arrow(frame: Any, wanted: list[str] | None) -> Table:
    import pyarrow

    from gpuboost.data.arrow_columns import arrow_column

    if isinstance(frame, pyarrow.Table | pyarrow.RecordBatch):
        names, columns = frame.column_names, frame.columns
    elif hasattr(frame, "get_columns"):  # Polars copies a chunked frame that it exports whole
        names, columns = frame.columns, frame.get_columns()
    else:
        import narwhals

        return _from_arrow(narwhals.from_native(frame, eager_only=True).to_arrow(), wanted)
    if (positions := _positions(names, wanted)) is not None:
        names, columns = wanted, [columns[position] for position in positions]
    return _from_columns(names, len(frame), columns, arrow_column)


def _from_columns(
    names: list[str] | None, rows: int, sources: Sequence[Any], adapt: Callable[[Any], Column]
) -> Table:
    _check_shape((rows, len(sources)))
    table = Table(names, len(sources), range(rows))
    for feature, source in enumerate(sources):
        with blaming(table.label(feature)):
            table.columns[feature] = adapt(source)
    return table


def _positions(names: list[str] | None, wanted: list[str] | None) -> list[int] | None:
    """Where the wanted columns are, or None if the table is to be taken as it is."""
    if names is None:
        return None
    counts, needed = Counter(names), names if wanted is None else wanted
    if absent := [name for name in needed if name not in counts]:
        more = f" and {len(absent) - 5} more" if len(absent) > 5 else ""
        raise ValueError(f"X lacks columns that training had: {', '.join(map(repr, absent[:5]))}{more}")
    if repeated := [name for name in needed if counts[name] > 1]:
        raise ValueError(f"X has more than one column named {repeated[0]!r}")
    places = {name: place for place, name in enumerate(names)}
    return None if needed == names else [places[name] for name in needed]


def _check_shape(shape: tuple[int, ...]) -> None:
    """The wording is that which scikit-learn's checks expect."""
    if len(shape) != 2:
        raise ValueError(
            f"X must be 2-D, but its shape is {shape}. Reshape your data with X.reshape(-1, 1) if it has "
            "one feature, or X.reshape(1, -1) if it is one row"
        )
    for size, unit in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"X has 0 {unit}(s) (shape={shape}) while a minimum of 1 is required.")
