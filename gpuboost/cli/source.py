"""What the commands ask of an input file, whatever its format."""

import re
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from gpuboost.cli.missing import without_words
from gpuboost.data.arrow_columns import without_views
from gpuboost.data.progress import progress_bar
from gpuboost.data.stored import StoredTable, require_columns, scanned_type

Roles = Mapping[str, str]  # the column for each per-row argument of a Dataset: y, sample_weight, ...


class Kind(Enum):
    """How a column of text is to be read. Formats that have types of their own keep those."""

    FEATURE = auto()  # numbers or text, as its cells show
    LABEL = auto()  # the same, with other advice in messages
    CATEGORY = auto()  # integers, or true and false, if all its cells are; or else text
    NUMBER = auto()
    INTEGER_LEVEL = auto()  # anything but an integer is a level that training did not have
    TEXT = auto()


class Request(NamedTuple):
    name: str
    kind: Kind
    is_kept: bool = False  # it is copied to the output, so no word of it means a missing value
    levels: Collection[Any] = ()  # those of training


type Read = Callable[[Sequence[Request]], Iterator[pa.Table]]  # a bounded number of rows at a time


class Source(ABC):
    names: list[str]  # of the columns, without a pandas index
    index_names: Sequence[str] = ()
    n_rows: int | None = None  # if it is known

    def __init__(self, path: Path, options: Namespace) -> None:
        self.path, self._verbose, self._missing = path, options.progress, options.missing

    @abstractmethod
    def _reader(self, requests: Sequence[Request]) -> Read:
        """What reads any of these columns, as often as it is called."""

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return f"row {row + 1:,}"

    def require(self, names: Sequence[str]) -> None:
        require_columns(names, [*self.names, *self.index_names], str(self.path))

    def dictionary_columns(self) -> list[str]:
        """Those that are categories by their type, which Parquet does not keep for numbers."""
        return []

    def parts(self, requests: Sequence[Request], activity: str) -> Iterator[pa.Table]:
        parts = self._checked_reader(requests)(requests)
        with self._progress(activity) as bar:  # by now a CSV file's rows are counted
            for part in parts:
                yield part
                bar.update(len(part))

    def stored(self, requests: Sequence[Request]) -> StoredTable:
        """For binning, which makes several passes over a few columns at a time."""
        return _Requested(self, requests, self._checked_reader(requests))

    def _checked_reader(self, requests: Sequence[Request]) -> Read:
        """It refuses a file without rows, and applies --missing."""
        self.require([request.name for request in requests])
        plain = self._reader(requests)

        def read(chosen: Sequence[Request]) -> Iterator[pa.Table]:
            parts = filter(len, plain(chosen))
            if (first := next(parts, None)) is None:
                raise ValueError(f"{self.path} has no rows")
            return (self._without_missing(part, chosen) for part in chain([first], parts))

        return read

    def _without_missing(self, part: pa.Table, requests: Sequence[Request]) -> pa.Table:
        for place, request in enumerate(requests if self._missing else ()):
            if not request.is_kept:
                part = part.set_column(place, request.name, without_words(part[place], self._missing))
        return part

    @contextmanager
    def blamed(self, roles: Roles, first_row: int = 0) -> Iterator[None]:
        """Rewords an error about a per-row argument in terms of this file's columns and lines."""
        try:
            yield
        except ValueError as error:
            if (text := with_column_name(str(error), roles)) == str(error):
                raise
            text = re.sub(r"\brow (\d+)", lambda found: self.place(first_row + int(found[1])), text, count=1)
            raise ValueError(f"{self.path}: {text}") from error

    def _progress(self, activity: str) -> Any:
        return progress_bar(self._verbose, desc=activity, total=self.n_rows, unit=" rows", unit_scale=True)


class _Requested(StoredTable):
    """Columns of a source, with the types that they would have in a Parquet file."""

    def __init__(self, source: Source, requests: Sequence[Request], read: Read) -> None:
        self._read, self._requests = read, {request.name: request for request in requests}
        self._types = {field.name: scanned_type(field.type) for field in next(read(requests)).schema}
        self.label, self.names = str(source.path), [*self._requests]
        self.n_rows = source.n_rows or sum(map(len, read(requests[:1])))

    def type_of(self, name: str) -> pa.DataType:
        return self._types[name]

    def _batches(self, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        for part in self._read([self._requests[name] for name in schema.names]):
            plain = pa.table([*map(without_views, part.columns)], schema.names)
            yield from plain.cast(schema).to_batches(size)


def with_column_name(message: str, roles: Roles) -> str:
    """For a message that begins with the name of a per-row argument."""
    argument, _, rest = message.partition(" ")
    rest = re.sub(r"must not contain NaN, None or infinity", "must have no missing or infinite value", rest)
    return f"column {roles[argument]!r} {rest}" if argument in roles else message
