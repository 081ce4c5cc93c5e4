"""A CSV file as a header and blocks of rows, each row with its line number."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from gpuboost.cli.cells import NUMBERS, forms_of
from gpuboost.cli.csv_blocks import regular_columns, trimmed
from gpuboost.cli.messages import counted
from gpuboost.data.stored import require_distinct

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_CHARACTERS = 1 << 16
TITLE_ROWS = 50  # the header is looked for among this many
BLOCK_CHARACTERS = 1 << 24
CHARACTERS_PER_THREAD = 1 << 21  # PyArrow passes over them once for each column, so more are slower
CHARACTERS_PER_COLUMN = 1 << 13  # the least in a block, since each column of it has a fixed cost


class Row(NamedTuple):
    line: int  # that it begins on
    next_line: int
    cells: list[str]


class Block(NamedTuple):
    lines: Sequence[int]
    columns: list[pa.Array]  # text, trimmed and null where it is empty


class CsvFile:
    """The header is the first row that has the most of the `expected` names. Empty rows are skipped."""

    def __init__(self, path: Path, encoding: str, delimiter: str | None, expected: Sequence[str]) -> None:
        self.path, self._encoding = path, encoding
        self.first_gap: int | None = None  # an empty row that `blocks` has passed, save final blank lines
        with self._text() as text:
            sample = text.read(SAMPLE_CHARACTERS) + text.readline()
        if "\0" in sample:
            raise self._not_text()
        self.delimiter = delimiter or _sniffed(sample)
        with self._text() as text:
            head = list(islice((row for row in self._rows(text, 1) if _filled(row)), TITLE_ROWS))
        if not head:
            raise ValueError(f"{path} is empty")
        spellings = {name.strip(): name for name in expected}
        widest = max(map(_filled, head))

        def likeness(row: Row) -> tuple[int, bool]:
            return len(spellings.keys() & map(str.strip, row.cells)), 2 * _filled(row) > widest

        self.header_line, self._data_line, cells = max(head, key=likeness)
        self.header = [spellings.get(cell.strip(), cell.strip()) for cell in cells]
        if not expected:  # columns will match by position
            self._require_names()
        self.has_title = self.header_line > head[0].line
        require_distinct(filter(None, self.header), f"{path}, line {self.header_line},")

    def _require_names(self) -> None:
        """A row with numbers is data, unless they count the columns as pandas does."""
        forms = forms_of(pa.array(self.header, pa.string()))
        numbers = [cell for cell, form in zip(self.header, forms, strict=True) if form in NUMBERS]
        if all(numbers != [*map(str, range(first, first + len(numbers)))] for first in (0, 1)):
            raise ValueError(
                f"{self.path} seems to have no header: line {self.header_line} has numbers, such as "
                f"{numbers[0]!r}. Begin the file with a line that names the columns in words"
            )

    def blocks(self, threads: int) -> Iterator[Block]:
        """The first is small, as its cells are the ones that are looked at one by one."""
        width, line, empty = len(self.header), self._data_line, None
        size = CHARACTERS_PER_COLUMN * width
        with self._text() as text:
            for _ in range(line - 1):
                text.readline()
            while piece := text.read(size) + text.readline():
                size = max(size, min(CHARACTERS_PER_THREAD * threads, BLOCK_CHARACTERS))
                if columns := regular_columns(piece, self.delimiter, width, threads):
                    block = Block(range(line, line := line + len(columns[0])), columns)
                else:
                    block, line, gap = self._irregular_block(piece, text, line)
                    empty = empty or gap
                if block.lines:
                    self.first_gap = self.first_gap or (empty if empty and empty < block.lines[-1] else None)
                    yield block

    def _irregular_block(self, piece: str, rest: TextIO, line: int) -> tuple[Block, int, int | None]:
        """Also gives the line after it, and its first empty row. Its last cell may run on into the `rest`."""
        own, width, empty = io.StringIO(piece, newline=""), len(self.header), None
        lines, flat = [], []  # keeping a list for each row would keep the garbage collector busy
        for row in self._rows(chain(own, rest), line):
            if not any(map(str.strip, row.cells)):
                empty = empty or row.line
                self.first_gap = self.first_gap or (row.line if len(row.cells) == width > 1 else None)
            elif len(row.cells) != width:
                raise self._wrong_width(row)
            else:
                lines.append(row.line)
                flat.extend(row.cells)
            if own.tell() == len(piece):
                break
        cells = trimmed(pa.array(flat, pa.string()))
        columns = [cells.take(np.arange(place, len(cells), width)) for place in range(width)]
        return Block(lines, columns), row.next_line, empty

    def _rows(self, lines: Iterable[str], first_line: int) -> Iterator[Row]:
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        line = first_line
        try:
            for cells in reader:
                yield Row(line, line := first_line + reader.line_num, cells)
        except csv.Error as error:
            raise ValueError(
                f"{self.path}, line {line}: a quoted cell does not end properly ({error}). Close the "
                'quote, and write a quote inside a cell as ""'
            ) from error

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        try:
            codecs.lookup(self._encoding)
        except LookupError:
            raise ValueError(f"--encoding {self._encoding} is not a known encoding") from None
        try:
            with io.TextIOWrapper(pa.input_stream(self.path), self._encoding, newline="") as text:
                yield text
        except UnicodeError as error:
            raise self._not_text() from error

    def _wrong_width(self, row: Row) -> ValueError:
        return ValueError(
            f"{self.path}, line {row.line}: {self.delimiter.join(row.cells)[:80]!r} has "
            f"{counted(len(row.cells), 'cell')}, but the header (line {self.header_line}) has "
            f"{len(self.header)}. Remove the line, give it a cell for each column, or quote cells "
            f"that hold {self.delimiter!r}; if that is not the delimiter, pass --delimiter"
        )

    def _not_text(self) -> ValueError:
        return ValueError(
            f"{self.path} is not {self._encoding.removesuffix('-sig').upper()} text. Save it as CSV in "
            "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16. "
            "A Parquet file's name must end in .parquet"
        )


def _sniffed(sample: str) -> str:
    """A file of one column has no delimiter to find."""
    if {","} >= set(sample).intersection(DELIMITERS):
        return ","
    import clevercsv  # slow to import

    try:
        dialect = clevercsv.Detector().detect(sample, DELIMITERS, method="consistency")
    except clevercsv.Error as error:
        raise ValueError(f"cannot tell the delimiter ({error}); pass --delimiter") from error
    return (dialect and dialect.delimiter) or ","


def _filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)
