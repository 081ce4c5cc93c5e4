"""A CSV file as typed columns. It is read twice: to see what each column holds, and to convert it."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.csv_columns import CsvColumn, decimal_mark
from gpuboost.cli.csv_file import CsvFile
from gpuboost.cli.messages import say
from gpuboost.cli.source import Request, Source

PART_CELLS = 1 << 19  # they are Python strings for a while
FEWEST_ROWS = 1 << 10
TOTALS = "total", "totals", "grand total", "sum"


class CsvSource(Source):
    def __init__(self, path: Path, options: Namespace, expected: Sequence[str]) -> None:
        super().__init__(path, options.progress)
        self._file = file = CsvFile(path, options.encoding, options.delimiter, expected)
        self._decimal, self._missing = options.decimal, pa.array(["", *options.missing])
        self._date_format = options.date_format
        self.names = [name for name in file.header if name]
        if file.has_title:
            say(f"{path}: the header is line {file.header_line}, and what is above it is skipped")
        if "" in file.header:
            say(f"{path}: columns without a name are left out, such as column {file.header.index('') + 1}")

    def place(self, row: int) -> str:
        line, _ = next(islice(self._file.rows(), row, None))
        return f"line {line}"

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
        count = 0
        with self._progress("Checking") as bar:
            for lines, texts in self._texts(names):
                for column, cells in zip(columns, texts, strict=True):
                    column.survey(cells, lines)
                count += len(lines)
                bar.update(len(lines))
        self.n_rows = count
        if self._file.first_gap:
            say(f"{self.path}: empty rows are skipped, such as line {self._file.first_gap}")
        line, cells = self._file.last_row
        if totals := [cell for cell in cells if cell.strip(" :").lower() in TOTALS]:
            say(f"warning: {self.path}: line {line} has {totals[0]!r}; if it is a row of totals, remove it")
        try:
            for column in columns:
                column.decide()
            decimal = decimal_mark(columns, self._decimal, self._file.delimiter)
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None
        return (
            pa.table(
                [column.convert(cells, decimal) for column, cells in zip(columns, texts, strict=True)], names
            )
            for _, texts in self._texts(names)
        )

    def _texts(self, names: list[str]) -> Iterator[tuple[Sequence[int], list[pa.Array]]]:
        """Line numbers, and the cells of those columns, trimmed and null where they are empty."""
        rows, header = self._file.rows(), self._file.header
        places = {name: place for place, name in enumerate(header)}
        while True:
            lines, flat = [], []  # keeping a list for each row would keep the garbage collector busy
            for line, row in islice(rows, max(FEWEST_ROWS, PART_CELLS // len(header))):
                lines.append(line)
                flat.extend(row)
            if not lines:
                return
            cells = pc.utf8_trim_whitespace(pa.array(flat, pa.string()))
            cells = pc.if_else(pc.is_in(cells, self._missing), None, cells)
            yield lines, [cells.take(np.arange(places[name], len(cells), len(header))) for name in names]
