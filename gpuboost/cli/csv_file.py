"""A CSV file as a header and rows of text, each with its line number."""

import codecs
import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import dropwhile, islice
from pathlib import Path
from typing import TextIO

import clevercsv
import pyarrow as pa

from gpuboost.cli.messages import counted
from gpuboost.data.parquet_files import require_distinct

Row = tuple[int, list[str]]  # the line that it begins on, and its cells

DELIMITERS = [",", ";", "\t", "|"]
SAMPLE_CHARACTERS = 1 << 16
TITLE_ROWS = 50  # the header is looked for among this many


class CsvFile:
    """The header is the first row that has the most of the `expected` names. Empty rows are skipped."""

    def __init__(self, path: Path, encoding: str, delimiter: str | None, expected: Sequence[str]) -> None:
        self.path, self._encoding = path, encoding
        self.first_gap: int | None = None  # the first empty row among the data, once `rows` has passed it
        self.last_row: Row = 0, []  # that `rows` has given
        with self._text() as text:
            sample = text.read(SAMPLE_CHARACTERS) + text.readline()
        if "\0" in sample:
            raise self._not_text()
        self.delimiter = delimiter or _sniffed(sample)
        if not (head := list(islice((row for row in self._all_rows() if _filled(row[1])), TITLE_ROWS))):
            raise ValueError(f"{path} is empty")
        spellings = {name.strip(): name for name in expected}
        widest = max(_filled(cells) for _, cells in head)

        def likeness(row: Row) -> tuple[int, bool]:
            return len(spellings.keys() & map(str.strip, row[1])), 2 * _filled(row[1]) > widest

        self.header_line, cells = max(head, key=likeness)
        self.header = [spellings.get(cell.strip(), cell.strip()) for cell in cells]
        self.has_title = self.header_line > head[0][0]
        require_distinct(filter(None, self.header), f"{path}, line {self.header_line},")

    def rows(self) -> Iterator[Row]:
        empty = None
        for line, cells in dropwhile(lambda row: row[0] <= self.header_line, self._all_rows()):
            if not any(map(str.strip, cells)):
                empty = empty or line
                continue
            if len(cells) != len(self.header):
                raise ValueError(
                    f"{self.path}, line {line}: {self.delimiter.join(cells)[:80]!r} has "
                    f"{counted(len(cells), 'cell')}, but the header (line {self.header_line}) has "
                    f"{len(self.header)}. Remove the line, give it a cell for each column, or quote cells "
                    f"that hold {self.delimiter!r}; if that is not the delimiter, pass --delimiter"
                )
            self.first_gap, self.last_row = empty, (line, cells)
            yield line, cells

    def _all_rows(self) -> Iterator[Row]:
        with self._text() as text:
            reader, line = csv.reader(text, delimiter=self.delimiter, skipinitialspace=True, strict=True), 1
            try:
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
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

    def _not_text(self) -> ValueError:
        return ValueError(
            f"{self.path} is not {self._encoding.removesuffix('-sig').upper()} text. Save it as CSV in "
            "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16"
        )


def _sniffed(sample: str) -> str:
    """A file of one column has no delimiter to find."""
    try:
        dialect = clevercsv.Detector().detect(sample, DELIMITERS, method="consistency")
    except clevercsv.Error as error:
        raise ValueError(f"cannot tell the delimiter ({error}); pass --delimiter") from error
    return (dialect and dialect.delimiter) or ","


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)
