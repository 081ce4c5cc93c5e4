"""What the commands ask of an input file, whatever its format."""

import re
from abc import ABC, abstractmethod
from argparse import Namespace
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from gpuboost.cli.missing import without_words
from gpuboost.cli.spool import NOTHING, SpooledTable
from gpuboost.data.progress import progress_bar
from gpuboost.data.stored import StoredTable, require_columns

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


class Source(ABC):
    names: list[str]  # of the columns, without a pandas index
    index_names: Sequence[str] = ()
    n_rows: int | None = None  # if it is known
    _mapped = NOTHING  # while `_read` runs, the mapping of a file that its arrays may lie in

    def __init__(self, path: Path, options: Namespace) -> None:
        self.path, self._verbose, self._missing = path, options.progress, options.missing

    @abstractmethod
    def _read(self, requests: Sequence[Request]) -> Iterator[pa.Table]:
        """The columns in that order, a bounded number of rows at a time."""

    def place(self, row: int) -> str:
        """Where the user finds a row."""
        return f"row {row + 1:,}"

    def require(self, names: Sequence[str]) -> None:
        require_columns(names, [*self.names, *self.index_names], str(self.path))

    def dictionary_columns(self) -> list[str]:
        """Those that are categories by their type, which Parquet does not keep for numbers."""
        return []

    def parts(self, requests: Sequence[Request], activity: str) -> Iterator[pa.Table]:
        self.require([request.name for request in requests])
        parts = filter(len, self._read(requests))
        if (first := next(parts, None)) is None:
            raise ValueError(f"{self.path} has no rows")
        with self._progress(activity) as bar:  # by now a CSV file's rows are counted
            for part in chain([first], parts):
                yield self._without_missing(part, requests)
                bar.update(len(part))

    def _without_missing(self, part: pa.Table, requests: Sequence[Request]) -> pa.Table:
        for place, request in enumerate(requests if self._missing else ()):
            if not request.is_kept:
                part = part.set_column(place, request.name, without_words(part[place], self._missing))
        return part

    def stored(self, requests: Sequence[Request]) -> StoredTable:
        """For binning, which makes several passes over a few columns at a time."""
        parts, names = self.parts(requests, "Converting"), [request.name for request in requests]
        first = next(parts)  # by now the file is mapped
        return SpooledTable(str(self.path), names, chain([first], parts), self._mapped)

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


def with_column_name(message: str, roles: Roles) -> str:
    """For a message that begins with the name of a per-row argument."""
    argument, _, rest = message.partition(" ")
    rest = re.sub(r"must not contain NaN, None or infinity", "must have no missing or infinite value", rest)
    return f"column {roles[argument]!r} {rest}" if argument in roles else message
