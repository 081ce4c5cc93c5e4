"""A stored table as the arguments of a `Dataset`: a stream of the features, and the per-row arrays."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from gpuboost.data.arrow_columns import arrow_column
from gpuboost.data.columns import Column
from gpuboost.data.progress import progress_bar
from gpuboost.data.shards import Shard
from gpuboost.data.stored import StoredTable, require_distinct
from gpuboost.data.streams import Stream
from gpuboost.data.tables import Table, blaming

type Names = str | Sequence[str] | None

BAR_FORMAT = "{l_bar}{bar}| [{elapsed}<{remaining}]"


def feature_names(table: StoredTable, chosen: Sequence[str] | None, roles: Mapping[str, Names]) -> list[str]:
    """By default, every column that has no other role and is not a pandas index."""
    if isinstance(chosen, str):
        raise ValueError(f"features must be a list of column names, not {chosen!r}")
    taken = {name for names in roles.values() for name in _listed(names)}
    if chosen is None:
        chosen = [name for name in table.names if name not in taken and name not in table.index_names]
    if both := [name for name in _listed(roles["y"]) if name in chosen]:
        raise ValueError(f"{both[0]!r} is both the target and a feature")
    if not len(chosen):
        raise ValueError(f"{table.label} has no column to use as a feature")
    require_distinct(chosen, "features")
    return list(chosen)


@contextmanager
def opened(
    table: StoredTable, features: list[str], roles: Mapping[str, Names], samples: bool, verbose: bool | str
) -> Iterator[tuple[Stream, dict[str, np.ndarray]]]:
    """The stream is valid inside the block. `samples` says that its numbers will be read twice."""
    types = {feature: _placeholder(table, name) for feature, name in enumerate(features)}
    others = [name for names in roles.values() for name in _listed(names)]
    for name in others:
        table.type_of(name)
    scans = len(others) + sum(2 if samples and not each.is_categorical else 1 for each in types.values())
    cells = scans * table.n_rows  # a column that gets new edges may be read once more
    with progress_bar(verbose, desc="Reading", total=cells, bar_format=BAR_FORMAT) as bar:

        def counted(names: list[str]) -> Iterator[pa.Table]:
            for part in table.scan(names):
                yield part
                bar.update(min(len(part) * len(names), cells - bar.n))

        def scan(wanted: Sequence[int]) -> Iterator[Table]:
            if not wanted:
                yield Table(features, len(features), range(table.n_rows))
                return
            for part in counted([features[feature] for feature in wanted]):
                columns = dict(zip(wanted, map(arrow_column, part.columns), strict=True))
                yield Table(features, len(features), range(len(part)), columns=columns)

        def whole(name: str) -> np.ndarray:
            return np.concatenate([_values(chunk) for part in counted([name]) for chunk in part[0].chunks])

        arrays = {
            role: whole(names) if isinstance(names, str) else np.column_stack([*map(whole, names)])
            for role, names in roles.items()
            if names is not None
        }
        shard = Shard.whole(table.n_rows)
        yield (
            Stream(features, len(features), range(shard.count), columns=types, scan=scan, shard=shard),
            arrays,
        )
        bar.update(cells - bar.n)


def _listed(names: Any) -> list[str]:
    if names is None or isinstance(names, str):
        return [] if names is None else [names]
    if not (isinstance(names, list | tuple) and names and all(isinstance(name, str) for name in names)):
        raise TypeError(f"from_parquet takes the names of columns, not {type(names).__name__} values")
    return list(names)


def _placeholder(table: StoredTable, name: str) -> Column:
    kind = table.type_of(name)
    with blaming(name):
        return arrow_column(pa.nulls(1, kind))


def _values(chunk: pa.Array) -> np.ndarray:
    """Rows with the same text share one string."""
    if pa.types.is_dictionary(chunk.type) and not chunk.null_count:
        return _values(chunk.dictionary)[chunk.indices.to_numpy()]
    return (chunk.dictionary_decode() if pa.types.is_dictionary(chunk.type) else chunk).to_numpy(False)
