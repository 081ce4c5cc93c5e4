"""A table that is binned once, for any number of fits."""

import copy
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from gpuboost import devices
from gpuboost.data.arguments import (
    MAX_BIN,
    categorical_positions,
    check_agreement,
    checked_max_bin,
    row_positions,
)
from gpuboost.data.arrays import rows_of
from gpuboost.data.binning import transposed
from gpuboost.data.blocks import encode, open_matching
from gpuboost.data.learning import learn_schema
from gpuboost.data.room import Room
from gpuboost.data.row_arrays import row_array, weighted_rows
from gpuboost.data.schema import Schema
from gpuboost.data.shards import Shard
from gpuboost.data.sparse_codes import take_rows, with_columns
from gpuboost.data.sparse_tables import SparseTable
from gpuboost.data.streams import shard_of
from gpuboost.data.tables import open_table
from gpuboost.data.transfers import copied
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.peers import ALONE
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.portable.sparse import SparseRows
from gpuboost_kernels.steps import Array

if TYPE_CHECKING:
    from gpuboost.data.parquet_files import Paths
    from gpuboost.data.stored import StoredTable

ROW_ARRAYS = "y", "sample_weight", "base_margin", "qid", "event"
TAKEN_BYTES = 8 << 20  # of codes at a time, since all of them may not fit on the device


class Dataset:
    """The codes of a table on one device, with its labels and whatever else belongs to its rows.

    Parameters
    ----------
    X : array, list of rows, SciPy sparse matrix, or pandas, Polars or Arrow table
        It is not kept. On a GPU, a device array is binned without passing through the host.
    y, sample_weight, base_margin, qid, event : arrays with a value for each row, optional
        `y` and `base_margin` may have several columns. Rows of weight 0 are dropped.
    categorical_features : "auto", or names and positions
        Columns to treat as categories, besides those of strings, dictionaries and categories.
    max_bin : int, from 2 to 255
        The most bins that a column's values get. Missing values have one more.
    reference : Dataset or Schema, optional
        Bins the table as that one was binned, as a validation set must be.
    device, n_jobs, memory_limit
        As for the estimators. With a reference Dataset, "auto" is its device.
    """

    y: Array | None
    sample_weight: Array | None
    base_margin: Array | None
    qid: Array | None
    event: Array | None
    sparse: bool | None  # whether X was; None if it was, and stored NaN too
    schema: Schema
    shard: Shard
    level_codes: Array  # int32 (len(schema.wide_categoricals), rows), on the backend

    def __init__(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        base_margin: Any = None,
        qid: Any = None,
        event: Any = None,
        categorical_features: Any = "auto",
        max_bin: int = MAX_BIN,
        reference: "Dataset | Schema | None" = None,
        device: str = "auto",
        n_jobs: int | None = None,
        memory_limit: int | None = None,
    ) -> None:
        max_bin, schema = checked_max_bin(max_bin), _schema_of(reference)
        if isinstance(reference, Dataset) and device == "auto":
            device = reference.backend.name
        self.backend: Backend = devices.backend_for(device, n_jobs, memory_limit).among(shard_of(X).peers)
        self.room = Room(self.backend)
        with self.backend.active(), Workers(self.backend.threads) as workers:
            table = open_table(X, self.backend) if schema is None else open_matching(X, schema, self.backend)
            self.sparse = isinstance(table, SparseTable) and (None if table.stores_nan() else True)
            self.shard = self.source = shard_of(table, len(table))  # the source has the rows of weight 0 too
            for name, value in zip(ROW_ARRAYS, (y, sample_weight, base_margin, qid, event), strict=True):
                array = row_array(value, name, len(table), self.backend, self.source.number_of)
                # A copy, as the caller may reuse theirs.
                setattr(self, name, None if array is None else copied(array, self.backend, workers))
            self._source_rows = weighted_rows(self.sample_weight, self.source)
            if self._source_rows is not None:
                table = table.select(self._source_rows)
                self._select(self._source_rows)
            categorical = categorical_positions(categorical_features, table.names, table.n_features)
            if schema is None:
                learned = learn_schema(
                    table, self.shard, self.sample_weight, categorical, max_bin, self.backend, workers
                )
                self.schema, self._bins, self.level_codes = learned
            else:
                check_agreement(schema, categorical, None if max_bin == MAX_BIN else max_bin, "reference")
                rows, self.level_codes = encode(table, schema, self.backend, workers)
                self.schema, self._bins = schema, Bins.of_rows(rows)

    @classmethod
    def from_parquet(
        cls,
        path: "Paths | StoredTable",
        target: str | Sequence[str] | None = None,
        *,
        features: Sequence[str] | None = None,
        sample_weight: str | None = None,
        base_margin: str | Sequence[str] | None = None,
        qid: str | None = None,
        event: str | None = None,
        categorical_features: Any = "auto",
        max_bin: int = MAX_BIN,
        reference: "Dataset | Schema | None" = None,
        device: str = "auto",
        n_jobs: int | None = None,
        memory_limit: int | None = None,
        verbose: bool | str = "auto",
    ) -> Self:
        """Bins a Parquet file, a folder or a list of files, without ever holding the table in memory.

        `target`, `sample_weight`, `base_margin`, `qid` and `event` name columns. `features` are by default
        those of the reference, or else all the other columns. The result is that of the table in memory.
        """
        from gpuboost.data.parquet_files import stored_at
        from gpuboost.data.scanning import feature_names, opened

        files, schema = stored_at(path, devices.thread_count(n_jobs) > 1), _schema_of(reference)
        roles = dict(zip(ROW_ARRAYS, (target, sample_weight, base_margin, qid, event), strict=True))
        if schema is not None and schema.names is not None:
            if features is not None and sorted(features) != sorted(schema.names):
                raise ValueError(f"features must be those of the reference, {schema.names}, not {features}")
            features = schema.names
        names = feature_names(files, features, roles)
        with opened(files, names, roles, schema is None, verbose) as (stream, arrays):
            return cls(
                stream,
                **arrays,
                categorical_features=categorical_features,
                max_bin=max_bin,
                reference=reference,
                device=device,
                n_jobs=n_jobs,
                memory_limit=memory_limit,
            )

    def __len__(self) -> int:
        return self.shard.count

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("a Dataset holds only bins, for fit, eval_set and evaluate: pass the table itself")

    def __repr__(self) -> str:
        return f"Dataset({len(self)} rows, {self.schema.n_features} features, on {self.backend.name})"

    @property
    def max_bin(self) -> int:
        return self.schema.max_bin

    @property
    def categorical_features(self) -> list[int]:
        """The positions of all the categorical columns."""
        return np.flatnonzero(self.schema.is_categorical).tolist()

    @property
    def rows(self) -> Array:
        """As in `Bins`, on the backend."""
        return self._bins.rows

    @property
    def bins(self) -> Bins:
        """Both copies of the codes. Only training needs the column-major one, which may be made here."""
        rows, columns = self._bins
        if not len(columns):
            with self.backend.active(), Workers(self.backend.threads) as workers:
                if isinstance(rows, SparseRows):
                    columns = with_columns(rows, self.backend)
                else:
                    columns = transposed(rows, self.schema.n_features, self.room, workers)
            self._bins = Bins(rows, columns)
        return self._bins

    def make_room(self, room: Room) -> None:
        """Gives up what does not fit in it. Sparse codes always stay where they are."""
        self.room = room
        if not isinstance(self.rows, SparseRows):
            self._bins = room.vacated(self._bins)

    def release(self, rows_too: bool) -> None:
        """Frees the column-major copy until it is next needed; with `rows_too`, all codes for good."""
        self._bins = Bins.of_rows(self.rows)
        if rows_too:
            del self._bins, self.level_codes

    def source_row(self, row: int) -> int:
        """The number that a row had in X."""
        return self.source.number_of(row if self._source_rows is None else self._source_rows[row])

    def kept(self, values: np.ndarray) -> np.ndarray:
        """Of values for each row of X, those of the rows that are here."""
        return values if self._source_rows is None else values[self._source_rows]

    def subset(self, rows: Any) -> Self:
        """Some rows, by position, slice or boolean mask, in that order and with the same schema."""
        return self.take(row_positions(rows, len(self), self.backend))

    def take(self, picked: np.ndarray) -> Self:
        subset = copy.copy(self)
        with self.backend.active():
            index = self.backend.to_device(picked)
            subset._bins = Bins.of_rows(self._codes_of(index))
            subset.level_codes = self.level_codes.take(index, axis=1)
            subset._select(picked)
        subset._source_rows = picked if self._source_rows is None else self._source_rows[picked]
        return subset

    def labels_of_all_peers(self) -> Self:
        """The labels and the like of every peer's rows, as if they were all here."""
        whole, shard = copy.copy(self), self.shard
        whole.release(rows_too=True)
        for name in ROW_ARRAYS:
            if (array := getattr(self, name)) is not None:
                setattr(whole, name, shard.joined(array))
        whole._source_rows = shard.joined(self.kept(self.source.numbers()))
        whole.shard, whole.source = Shard.whole(shard.total), Shard.whole(self.source.total)
        whole.backend = self.backend.among(ALONE)
        return whole

    def _codes_of(self, rows: Array) -> Array:
        if isinstance(self.rows, SparseRows):
            return take_rows(self.rows, rows, self.backend)
        codes = self.room.rows(len(rows), self.rows.shape[1])
        for piece in spans(0, len(rows), max(1, TAKEN_BYTES // codes.shape[1])):
            codes[piece] = self.rows.take(rows[piece], axis=0)
        return codes

    def _select(self, rows: np.ndarray) -> None:
        self.shard = self.shard.select(rows)
        for name in ROW_ARRAYS:
            if (array := getattr(self, name)) is not None:
                setattr(self, name, rows_of(array, rows))


def _schema_of(reference: Any) -> Schema | None:
    if reference is not None and not isinstance(reference, Dataset | Schema):
        raise TypeError(f"reference must be a Dataset or a Schema, not {type(reference).__name__}")
    return reference.schema if isinstance(reference, Dataset) else reference
