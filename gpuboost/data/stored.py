"""A table in storage, any of whose columns can be scanned any number of times."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

import pyarrow as pa

PART_CELLS = 1 << 22
PART_ROWS = 1 << 19
TEXT = pa.dictionary(pa.int32(), pa.large_string())  # as Parquet stores it, so that it is not hashed again


class StoredTable(ABC):
    label: str  # for messages
    names: list[str]
    index_names: Sequence[str] = ()  # those that hold a pandas index
    n_rows: int

    @abstractmethod
    def type_of(self, name: str) -> pa.DataType:
        """As the column is scanned."""

    @abstractmethod
    def _batches(self, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        """Those columns, at most `size` rows at a time."""

    def scan(self, names: Sequence[str]) -> Iterator[pa.Table]:
        """Those columns, in parts of a bounded size however the table is divided in storage."""
        schema = pa.schema([(name, self.type_of(name)) for name in names])
        size = part_rows(len(names))
        batches: list[pa.RecordBatch] = []
        count = 0
        for batch in self._batches(schema, size):
            if count + len(batch) > size:
                yield pa.Table.from_batches(batches)
                batches, count = [], 0
            batches.append(batch)
            count += len(batch)
        yield pa.Table.from_batches(batches)


def part_rows(columns: int) -> int:
    return max(1, min(PART_ROWS, PART_CELLS // columns))


def scanned_type(kind: pa.DataType) -> pa.DataType:
    kind = kind.value_type if pa.types.is_dictionary(kind) else kind
    return TEXT if kind in (pa.string(), pa.large_string(), pa.string_view()) else kind


def require_columns(wanted: Iterable[str], names: Any, source: str) -> None:
    for name in wanted:
        if name not in names:
            close = get_close_matches(str(name), names, n=1)
            advice = f"did you mean {close[0]!r}?" if close else f"it has {_first_few(list(names))}"
            raise ValueError(f"{source} has no column {name!r}; {advice}")


def require_distinct(names: Iterable[str], source: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{source} has more than one column named {name!r}")


def _first_few(names: list[str], most: int = 12) -> str:
    return ", ".join(map(repr, names[:most])) + (f" and {len(names) - most} more" if names[most:] else "")
