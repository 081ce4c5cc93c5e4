"""A CSV file as typed columns.

A column's type depends on all of its cells, so the blocks wait in a temporary file until it is known.
"""

from argparse import Namespace
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from gpuboost.cli.csv_columns import CsvColumn, decimal_mark
from gpuboost.cli.csv_file import Block, CsvFile
from gpuboost.cli.messages import say
from gpuboost.cli.missing import without_words
from gpuboost.cli.source import Request, Source
from gpuboost.cli.spool import NOTHING, spooled
from gpuboost.data.workers import Workers
from gpuboost.devices import thread_count

TOTALS = "total", "totals", "grand total", "sum"


class CsvSource(Source):
    def __init__(self, path: Path, options: Namespace, expected: Sequence[str]) -> None:
        super().__init__(path, options)
        self._file = file = CsvFile(path, options.encoding, options.delimiter, expected)
        self._decimal = options.decimal
        self._trained_decimal = getattr(options, "trained_decimal", None)
        self._date_format, self._threads = options.date_format, thread_count(options.jobs)
        self.names = [name for name in file.header if name]
        if file.has_title:
            say(f"{path}: the header is line {file.header_line}, and what is above it is skipped")
        if "" in file.header:
            say(f"{path}: columns without a name are left out, such as column {file.header.index('') + 1}")

    def place(self, row: int) -> str:
        lines = chain.from_iterable(block.lines for block in self._file.blocks(self._threads))
        return f"line {next(islice(lines, row, None))}"

    def require(self, names: Sequence[str]) -> None:
        try:
            super().require(names)
        except ValueError as error:
            line, delimiter = self._file.header_line, self._file.delimiter
            raise ValueError(
                f"{error} (with line {line} as the header, and --delimiter {delimiter!r})"
            ) from None

    def _read(self, requests: Sequence[Request]) -> Iterator[pa.Table]:
        columns = [CsvColumn(request, self._date_format) for request in requests]
        names = [request.name for request in requests]

        def each(method: Callable[..., pa.Array], cells: list[pa.Array], *more: Any) -> list[pa.Array]:
            """Calls the method of each column on its own cells."""
            work, size = [*zip(columns, cells, strict=True)], len(cells) * len(cells[0])
            return workers.map(lambda own: method(*own, *more), work, size)

        def surveyed() -> Iterator[list[pa.Array]]:
            count = 0
            with self._progress("Checking") as bar:
                for block in self._file.blocks(self._threads):
                    yield each(CsvColumn.survey, self._cells(block, requests), block.lines)
                    count += len(block.lines)
                    bar.update(len(block.lines))
            if count:
                self.n_rows = count
                self._remark_on_rows(block)

        parts: Iterable[list[pa.Array]]
        with Workers(self._threads) as workers:
            parts, self._mapped = spooled(surveyed())
            if not parts:
                return
            decimal = self._decide(columns)
            if any(column.needs_text_again() for column in columns):
                self._mapped = NOTHING
                parts = (self._cells(block, requests) for block in self._file.blocks(self._threads))
            for part in parts:
                yield pa.table(each(CsvColumn.convert, part, decimal), names)
        self._mapped = NOTHING

    def _cells(self, block: Block, requests: Sequence[Request]) -> list[pa.Array]:
        """Of those columns, and null where they hold a word of --missing."""
        by_name = dict(zip(self._file.header, block.columns, strict=True))

        def cells_of(request: Request) -> pa.Array:
            cells = by_name[request.name]
            return cells if request.is_kept else without_words(cells, self._missing)

        return [*map(cells_of, requests)]

    def _remark_on_rows(self, last: Block) -> None:
        if self._file.first_gap:
            say(f"{self.path}: empty rows are skipped, such as line {self._file.first_gap}")
        line, cells = last.lines[-1], [column[-1].as_py() or "" for column in last.columns]
        if totals := [cell for cell in cells if cell.strip(" :").lower() in TOTALS]:
            say(f"warning: {self.path}: line {line} has {totals[0]!r}; if it is a row of totals, remove it")

    def _decide(self, columns: list[CsvColumn]) -> str:
        """Settles how each column is read, and returns the decimal mark."""
        try:
            for column in columns:
                column.decide()
            expects_point = self._file.delimiter == "," and self._trained_decimal != ","
            return decimal_mark(columns, self._decimal, expects_point)
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
