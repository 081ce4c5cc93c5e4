"""A worker's partitions of a table as one stream, whose columns all the workers agree on."""

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

from gpuboost.data.columns import Column, precision_for
from gpuboost.data.shards import Shard
from gpuboost.data.sparse_tables import SparseTable
from gpuboost.data.streams import Stream
from gpuboost.data.tables import Table, open_table
from gpuboost_kernels.backend import Backend


class ColumnType(Column):
    """What a stream knows of a column before it reads it."""

    def __init__(self, precision: np.dtype, is_categorical: bool) -> None:
        self.precision, self._is_categorical = precision, is_categorical

    @property
    def is_categorical(self) -> bool:
        return self._is_categorical

    def numbers(self, rows: Any) -> NoReturn:
        raise TypeError("a column's type has no values")

    factorize = numbers


def open_partitions(parts: Sequence[Any], shard: Shard, backend: Backend, wanted: list[str] | None) -> Stream:
    """As `open_table` would open all the workers' partitions, joined. None of `parts` is empty.

    A column is categorical if any partition's is, since another may hold only missing values.
    """
    tables = [open_table(part, backend, wanted) for part in parts]
    if any(isinstance(table, SparseTable) for table in tables):
        raise ValueError("X has sparse partitions, which cannot be distributed: fit it on one machine")
    if len({table.xp for table in tables}) > 1:
        raise ValueError("X has some partitions on a GPU and some on the host")
    layouts = [each for own in shard.peers.gather([*map(_layout, tables)]) for each in own]
    names, precisions, _ = layouts[0]
    for own_names, own_precisions, _ in layouts:
        if (own_names, len(own_precisions)) != (names, len(precisions)):
            raise ValueError(
                f"the partitions of X have different columns: {names or len(precisions)} and "
                f"{own_names or len(own_precisions)}"
            )
    sizes = np.max([layout[1] for layout in layouts], axis=0)
    categorical = np.max([layout[2] for layout in layouts], axis=0)
    types = [
        ColumnType(np.dtype(f"f{size}"), bool(flag)) for size, flag in zip(sizes, categorical, strict=True)
    ]
    return Stream(
        names,
        len(types),
        range(shard.count),
        columns=dict(enumerate(types)),
        xp=tables[0].xp if tables else np,
        scan=lambda features: iter(tables),
        shard=shard,
    )


def _layout(table: Table) -> tuple[list[str] | None, np.ndarray, np.ndarray]:
    """The names, and for each column the bytes of its precision and whether it is categorical."""
    if table.matrix is not None:
        size = precision_for(table.matrix.dtype).itemsize
        return table.names, np.full(table.n_features, size, np.uint8), np.zeros(table.n_features, bool)
    columns = table.columns.values()
    sizes = np.array([column.precision.itemsize for column in columns], np.uint8)
    return table.names, sizes, np.array([column.is_categorical for column in columns])
