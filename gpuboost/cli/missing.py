"""Applies `--missing` to a column of any type."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuboost.cli.cells import NUMBERS, Form, as_numbers, as_times, forms_of, is_date
from gpuboost.data.arrow_columns import arrow_column, without_views


def without_words(column: Any, words: Sequence[str]) -> Any:
    """Null where the column holds one of the words. Numbers and dates match by their values."""
    if not words or pa.types.is_boolean(column.type):
        return column
    numbers, times = _values(tuple(words))
    if column.type == pa.string():
        found = pc.is_in(column, pa.array(words))
    elif (reader := arrow_column(column)).is_categorical:
        column, (places, values) = without_views(column), reader.factorize(slice(None))
        found = np.array([value in words or value in numbers for value in values])[places]
    else:
        values = reader.numbers(slice(None))
        kind = values.dtype if values.dtype.kind == "f" else np.float64
        with np.errstate(over="ignore"):
            found = np.isin(values, np.array(times if is_date(column.type) else numbers, kind))
    return column.take(pa.array(np.arange(len(column)), mask=np.asarray(found))) if np.any(found) else column


@cache
def _values(words: tuple[str, ...]) -> tuple[list[float], list[float]]:
    """The numbers among the words, and the times in seconds."""
    numbers, times = [], []
    for word, form in zip(words, forms_of(pa.array(words)), strict=True):
        cell = pa.array([word])
        if form in NUMBERS:
            numbers += as_numbers(cell, "," if form == Form.COMMA else ".", pa.float64()).to_pylist()
        elif form == Form.DATE:
            with suppress(pa.ArrowInvalid):  # a day that does not exist
                times += [*arrow_column(as_times(cell)).numbers(slice(None))]
    return numbers, times
