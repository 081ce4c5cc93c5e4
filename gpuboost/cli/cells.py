"""How a cell of text is spelled, and the number that it stands for."""

from contextlib import suppress
from decimal import Decimal
from enum import IntEnum, auto

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


class Form(IntEnum):
    MISSING = auto()  # among numbers; among text, "NA" may be Namibia
    POINT_OR_THOUSANDS = auto()  # 1.234
    COMMA_OR_THOUSANDS = auto()  # 1,234
    INTEGER = auto()
    PADDED = auto()  # 007
    UNMARKED = auto()  # 1e5, 1 000, inf
    POINT = auto()  # a number only if the decimal mark is a point: 1.5, 1,000,000
    COMMA = auto()  # and only if it is a comma: 1,5, 1.000.000
    BOOLEAN = auto()
    DATE = auto()
    LOCAL_DATE = auto()  # 01/02/2024, 1 Feb 2024
    FORMATTED = auto()  # $5, 5%, (5), 5 kg, 1,23,456
    TEXT = auto()


MINUS, SPACES = r"\x{2212}", r" '\x{a0}\x{202f}\x{2009}\x{2019}"  # any of the latter may group thousands
SIGN = rf"[-+{MINUS}]?"
MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
CLOCK = r"\d\d?[:.]\d\d(:\d\d)?( ?[ap]m)?"
CURRENCY = r"([a-z]{0,2}\p{Sc}|(usd|eur|gbp|chf|jpy|inr|cad|aud))"


def _number(mark: str, grouping: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping}{SPACES}]\d{{3}})+)"
    return rf"{SIGN}({whole}([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"


# The first that matches decides.
PATTERNS = {
    Form.INTEGER: rf"{SIGN}(0|[1-9]\d{{0,17}})",
    Form.POINT_OR_THOUSANDS: rf"{SIGN}[1-9]\d{{0,2}}\.\d{{3}}",
    Form.COMMA_OR_THOUSANDS: rf"{SIGN}[1-9]\d{{0,2}},\d{{3}}",
    Form.PADDED: r"0\d+",
    Form.UNMARKED: rf"{SIGN}((\d+|[1-9]\d{{0,2}}([{SPACES}]\d{{3}})+)(e[-+]?\d+)?|inf|infinity)",
    Form.POINT: _number(".", ","),
    Form.COMMA: _number(",", "."),
    Form.MISSING: r"na|n/a|#n/a|<na>|-?nan|nat|null|none|\\n|[?.\-\x{2013}\x{2014}]",
    Form.BOOLEAN: "true|false",
    Form.DATE: r"\d{4}-(0[1-9]|1[0-2])-[0-3]\d([t ]\d\d:\d\d(:\d\d(\.\d+)?)?(z| utc| ?[-+]\d\d(:?\d\d)?)?)?",
    Form.LOCAL_DATE: (
        rf"(\d\d?[-/.]\d\d?[-/.](\d\d|\d{{4}})|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[-. ]+{MONTH}[-., ]+\d{{2,4}}"
        rf"|\d\d{MONTH}\d{{4}}|{MONTH}[. ]+\d\d?,? \d{{4}})([t,: ]+{CLOCK}.*)?"
    ),
    Form.FORMATTED: (
        rf"[(<>~'=\x22]*{SIGN}{CURRENCY}?[{SPACES}]*{SIGN}[.,]?\d[\d.,{SPACES}]*"
        rf"(%|{CURRENCY}|[{SPACES}][\pL°/²³]{{1,4}})?[-)\x22]?"
    ),
}
WHOLE = r"[-+]?(\d{1,40}|\d(\.\d+)?e\+?\d\d?)"
NOT_TEXT = "|".join(PATTERNS.values())
MANY_CELLS = 1 << 13  # for fewer, compiling NOT_TEXT costs more than it saves
MARKED = {Form.POINT, Form.COMMA, Form.POINT_OR_THOUSANDS, Form.COMMA_OR_THOUSANDS}
NUMBERS = {Form.INTEGER, Form.PADDED, Form.UNMARKED, *MARKED}


def forms_of(cells: pa.Array) -> np.ndarray:
    """Each cell's `Form`. A null is missing."""
    forms = np.where(cells.is_valid().to_numpy(False), Form.TEXT, Form.MISSING)
    left = np.flatnonzero(_matches(cells, NOT_TEXT) if len(cells) > MANY_CELLS else forms == Form.TEXT)
    cells = cells.take(left)
    for form, pattern in PATTERNS.items():
        if not len(left):
            break
        found = _matches(cells, pattern)
        if found.any():
            forms[left[found]], left, cells = form, left[~found], cells.filter(~found)
    return forms


def without_placeholders(cells: pa.Array) -> pa.Array:
    """Null in place of NA and the like."""
    return pc.if_else(_matches(cells, PATTERNS[Form.MISSING]), None, cells)


def plain_integers(cells: pa.Array) -> pa.Array | None:
    """Their values, if all are of `Form.INTEGER` and are spelled as Python would. This is quick."""
    with suppress(pa.ArrowInvalid):
        values = cells.cast(pa.int64())
        is_plain = pc.and_(pc.equal(values.cast(pa.string()), cells), pc.less(pc.binary_length(cells), 19))
        return None if is_plain.false_count else values
    return None


def plain_floats(cells: pa.Array, decimal: str) -> pa.Array | None:
    """Their values, if all are numbers with that decimal mark or none, and no grouping. This is quick."""
    if decimal == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", " "), ",", ".")
    with suppress(pa.ArrowInvalid):
        values = cells.cast(pa.float64())
        return None if pc.is_nan(values).true_count else values
    return None


def without_zero_fraction(cells: pa.Array) -> pa.Array:
    """pandas writes the integer 7 as 7.0 in a column that has missing values."""
    return pc.replace_substring_regex(cells, r"^(-?\d+)[.,]0$", r"\1")


def as_numbers(cells: pa.Array, decimal: str, kind: pa.DataType) -> pa.Array:
    """The cells hold numbers with that decimal mark, or nulls."""
    grouping = "," if decimal == "." else "."
    cells = pc.replace_substring_regex(cells, rf"^\+|[{grouping}{SPACES}]", "")
    return pc.replace_substring(pc.replace_substring(cells, "\N{MINUS SIGN}", "-"), decimal, ".").cast(kind)


def as_whole_numbers(cells: pa.Array) -> pa.Array:
    """Int64, and null where a cell is anything else: 7, 007 and 7e+00 are one number, and true is 1."""
    if (values := plain_integers(cells)) is not None:
        return values
    encoded = pc.if_else(_matches(cells, WHOLE), cells, None).dictionary_encode()
    numbers = map(Decimal, encoded.dictionary.to_pylist())
    whole = [int(each) if each == int(each) and -(2**63) <= each < 2**63 else None for each in numbers]
    flags = pc.index_in(pc.utf8_lower(cells), pa.array(["false", "true"]))
    return pc.coalesce(pa.array(whole, pa.int64()).take(encoded.indices), flags)


def as_flags(cells: pa.Array) -> pa.Array:
    return pc.equal(pc.utf8_lower(cells), "true")


def is_date(kind: pa.DataType) -> bool:
    return pa.types.is_date(kind) or pa.types.is_timestamp(kind)


def as_times(cells: pa.Array) -> pa.Array:
    """From ISO 8601 dates and times. One that names no time zone is in UTC."""
    cells = pc.replace_substring_regex(pc.utf8_upper(cells), r"(\.\d{6})\d+", r"\1")
    cells = pc.replace_substring_regex(cells, r"(:[\d.]+) (UTC|([-+]))", r"\1\3")
    cells = pc.replace_substring_regex(cells, r"^.{10}$", r"\0T00:00")
    return pc.replace_substring_regex(cells, r"^.{11}[\d:.]+$", r"\0Z").cast(pa.timestamp("us", "UTC"))


def with_iso_dates(cells: pa.Array, date_format: str) -> pa.Array:
    """Respells the dates that are written in that `strptime` format."""
    dates = pc.if_else(_matches(cells, PATTERNS[Form.LOCAL_DATE]), cells, None)
    times = pc.strptime(dates, date_format, "s", error_is_null=True)
    times = pc.if_else(pc.less(pc.year(times), 100), None, times)  # %Y would take 24 for the year 24
    return pc.coalesce(times.cast(pa.string()), cells)


def _matches(cells: pa.Array, pattern: str) -> np.ndarray:
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
    return found.fill_null(False).to_numpy(False)
