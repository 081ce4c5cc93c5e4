"""Decides what a CSV column holds from all of its cells, and refuses to guess."""

from collections import Counter
from collections.abc import Collection, Sequence
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli import cells as spelling
from gpuboost.cli.cells import MARKED, NUMBERS, Form
from gpuboost.cli.messages import option, say
from gpuboost.cli.source import Kind, Request

FEW_WORDS = 2  # numbers among this many distinct words are a numeric column with placeholders
DECIMALS = {Form.POINT: ".", Form.COMMA: ","}
LEVELS = Kind.CATEGORY, Kind.INTEGER_LEVEL
WHOLE_FORMS = {Form.INTEGER, Form.PADDED, Form.UNMARKED, Form.BOOLEAN}
DATES = {Form.DATE, Form.LOCAL_DATE}
FAMILIES: dict[str, Collection[Form]] = {
    "numbers": NUMBERS,
    "dates": {Form.DATE},
    "true or false": {Form.BOOLEAN},
}
FIXES = {
    Form.LOCAL_DATE: (
        "Write dates as 2024-01-31, or give their format, as in --date-format %d/%m/%Y, "
        "where %y would be a year of two digits"
    ),
    Form.FORMATTED: "Write plain numbers, without units or symbols",
}


class Reading(Enum):
    TEXT = auto()
    INTEGERS = auto()
    FLOATS = auto()
    FLAGS = auto()
    TIMES = auto()


class Cell(NamedTuple):
    line: int
    column: str
    text: str

    def __str__(self) -> str:
        return f"line {self.line} has {self.text!r} in column {self.column!r}"


class CsvColumn:
    """Is shown every cell, then `decide`s, and then converts them. Its errors do not name the file."""

    reading: Reading

    def __init__(self, request: Request, date_format: str | None) -> None:
        self.name, self._kind = request.name, request.kind
        self._date_format, self._padded = date_format, _padded_levels(request)
        self.first: dict[Form, Cell] = {}
        self._counts = Counter[Form]()
        self._words: set[str] = set()
        self._has_placeholders = False
        self._has_dropped_text = False

    def survey(self, cells: pa.Array, lines: Sequence[int]) -> pa.Array:
        """Returns what `convert` needs: the cells, or their values if those were quicker to find."""
        if self._kind is Kind.TEXT:
            return cells
        if (values := self._more_of_the_same(cells)) is not None:
            self._has_dropped_text = True
            return values
        forms = spelling.forms_of(self._prepared(cells))
        for form in map(Form, np.flatnonzero(np.bincount(forms)).tolist()):
            rows = np.flatnonzero(forms == form)
            self._counts[form] += len(rows)
            self.first.setdefault(form, Cell(lines[rows[0]], self.name, cells[rows[0]].as_py()))
            if form is Form.TEXT and len(self._words) <= FEW_WORDS:
                self._words.update(cells.take(rows).unique()[: FEW_WORDS + 1].to_pylist())
            self._has_placeholders |= form is Form.MISSING and len(rows) > cells.null_count
        return cells

    def _more_of_the_same(self, cells: pa.Array) -> pa.Array | None:
        """The values of plain numbers, in a column of numbers that has already shown their form.

        Once it has shown its decimal mark, `decide` has no use for the exact forms of such cells.
        """
        shown = next((form for form in (*DECIMALS, Form.INTEGER) if form in self.first), None)
        if shown is None or self.first.keys() - NUMBERS - {Form.MISSING}:
            return None
        if shown in DECIMALS and self._kind in LEVELS:
            return None
        if self._has_placeholders:
            cells = spelling.without_placeholders(cells)
        if shown in DECIMALS:
            values = spelling.plain_floats(cells, DECIMALS[shown])
        else:
            values = spelling.plain_integers(cells)
        if values is not None:
            self._counts[shown] += len(values) - values.null_count
        return values

    def needs_text_again(self) -> bool:
        """Whether it began as numbers, of which `survey` returned only the values, but is text."""
        return self._has_dropped_text and self.reading is Reading.TEXT

    def decide(self) -> None:
        forms = set(self._counts) - {Form.MISSING}
        if forms == {Form.BOOLEAN}:
            self.reading = Reading.FLAGS
        elif self._kind is Kind.INTEGER_LEVEL and (not forms or forms - DATES):
            self.reading = Reading.INTEGERS
            if others := [self.first[form] for form in forms - WHOLE_FORMS]:
                say(f"{min(others)}, which training did not have; such values count as missing")
        elif self._kind is Kind.CATEGORY:
            self.reading = Reading.INTEGERS if forms == {Form.INTEGER} else Reading.TEXT
        elif self._kind is Kind.TEXT or (self._kind in (Kind.FEATURE, Kind.LABEL) and self._is_text(forms)):
            self.reading = Reading.TEXT
        else:
            self._require_one_family(forms)
            readings = {Form.DATE: Reading.TIMES, Form.INTEGER: Reading.INTEGERS}
            self.reading = readings.get(forms.pop(), Reading.FLOATS) if len(forms) == 1 else Reading.FLOATS

    def convert(self, cells: pa.Array, decimal: str) -> pa.Array:
        if self.reading is Reading.TEXT:
            return self._with_spaces(cells)
        if set(self._counts) == {Form.MISSING}:
            return pa.nulls(len(cells))
        number = pa.int64() if self.reading is Reading.INTEGERS else pa.float64()
        if cells.type != pa.string():
            return cells.cast(number, safe=False)
        cells = self._prepared(cells)
        if self._kind is Kind.INTEGER_LEVEL and self.reading is Reading.INTEGERS:
            return spelling.as_whole_numbers(cells)
        if self._has_placeholders:
            cells = spelling.without_placeholders(cells)
        if self.reading is Reading.FLAGS:
            return spelling.as_flags(cells)
        if self.reading is Reading.TIMES:
            try:
                return spelling.as_times(cells)
            except pa.ArrowInvalid as error:
                raise ValueError(f"column {self.name!r} has a date that does not exist: {error}") from None
        return spelling.as_numbers(cells, decimal, number)

    def _with_spaces(self, cells: pa.Array) -> pa.Array:
        """Gives back the spaces that levels had in training, and that cells have lost."""
        if not self._padded:
            return cells
        places = pc.index_in(cells, pa.array([*self._padded]))
        return pc.coalesce(pa.array([*self._padded.values()]).take(places), cells)

    def _prepared(self, cells: pa.Array) -> pa.Array:
        if self._kind in LEVELS:
            cells = spelling.without_zero_fraction(cells)
        return spelling.with_iso_dates(cells, self._date_format) if self._date_format else cells

    def _is_text(self, forms: set[Form]) -> bool:
        """Says so if any of the cells could be taken for a number."""
        if Form.PADDED in forms and not forms & MARKED:
            fix = "--task regression" if self._kind is Kind.LABEL else option("numeric", self.name)
            say(f"{self.first[Form.PADDED]}, so it is read as categories; for numbers, pass {fix}")
            return True
        measured = forms - {Form.TEXT, Form.BOOLEAN}
        if not measured:
            return Form.TEXT in forms
        count = sum(self._counts[form] for form in measured)
        if count >= self._counts[Form.TEXT] or len(self._words) <= FEW_WORDS:
            return False
        cell = min(self.first[form] for form in measured)
        say(f"{cell}, but most of the column is text, so it is read as categories")
        return True

    def _require_one_family(self, forms: set[Form]) -> None:
        family = max(FAMILIES, key=lambda name: sum(self._counts[form] for form in FAMILIES[name]))
        if not (strays := forms - set(FAMILIES[family])):
            return
        form = min(strays, key=self.first.__getitem__)
        cell = self.first[form]
        fix = FIXES.get(
            form,
            f"Correct it or remove the line, or pass {option('missing', cell.text)} if it means no value",
        )
        if self._kind is Kind.FEATURE:
            fix += f"; or pass {option('categorical', self.name)} or {option('ignore', self.name)}"
        elif self._kind is Kind.LABEL:
            fix += "; or pass --task classification if these are classes"
        problem = "a date in an unknown format" if form is Form.LOCAL_DATE else f"where {family} are expected"
        raise ValueError(f"{cell}, {problem}. {fix}")


def _padded_levels(request: Request) -> dict[str, str]:
    """By their text without the spaces. Warns of a level that no cell can stand for."""
    padded, lost = {}, {}
    for level in request.levels:
        if isinstance(level, str) and (bare := level.strip()) != (level or None):
            if bare and bare not in request.levels and bare not in padded:
                padded[bare] = level
            else:
                lost[level] = repr(padded.get(bare, bare)) if bare else "a missing value"
    for level, other in islice(lost.items(), 1):
        say(f"warning: CSV cannot tell the level {level!r} of {request.name!r} from {other}; Parquet can")
    return padded


def decimal_mark(columns: Sequence[CsvColumn], given: str | None, expects_point: bool) -> str:
    """The one that all the numbers of the file agree on."""
    numeric = [column.first for column in columns if column.reading is Reading.FLOATS]

    def examples(*forms: Form) -> list[Cell]:
        return sorted(first[form] for first in numeric for form in forms if form in first)

    point, comma = examples(Form.POINT), examples(Form.COMMA)
    ambiguous = examples(Form.POINT_OR_THOUSANDS, Form.COMMA_OR_THOUSANDS)
    if given and (others := comma if given == "." else point):
        raise ValueError(
            f"{others[0]}, which is not a number with --decimal {given!r}. Correct one or the other"
        )
    if point and comma:
        raise ValueError(f"{point[0]}, but {comma[0]}. Write all numbers with the same decimal mark")
    if mark := given or ("." if point else "," if comma else None):
        if not given and (grouped := [cell for cell in ambiguous if mark not in cell.text]):
            say(f"{grouped[0]}, which is read as thousands, since {(point or comma)[0]}")
        return mark
    if doubtful := [cell for cell in ambiguous if not expects_point or "," in cell.text]:
        raise ValueError(
            f"{doubtful[0]}, which could be a fraction or thousands. Pass --decimal . or --decimal , "
            "to name the decimal mark"
        )
    if ambiguous:
        say(f"{ambiguous[0]}, which is read as a fraction; if it is thousands, pass --decimal ,")
    return "."
