"""One form for each value, whatever container or type it came in."""

import datetime
import numbers
import sys
from decimal import Decimal
from typing import Any

import numpy as np

type Level = str | int | float

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
TICKS_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}
COMPLEX_DATA = "Complex data not supported"  # scikit-learn's wording


def is_missing(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def plain(value: Any) -> Level | None:
    """A string, a number (an int if it is whole; seconds if it is a time), or None if it is missing."""
    if type(value) is int or type(value) is str:  # the usual cases, first
        return value
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        return plain(seconds(np.array([value]))[0])
    if isinstance(value, int | np.integer):
        return int(value)
    if not hasattr(value, "__len__") and is_missing(value):
        return None
    if isinstance(value, Decimal) and value.is_finite() and value == int(value):
        return int(value)
    if isinstance(value, float | Decimal | numbers.Real):
        number = float(value)
        return int(number) if number.is_integer() else number
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return plain(_duration(value))
    if isinstance(value, numbers.Complex):
        raise ValueError(COMPLEX_DATA)
    raise TypeError(f"each value of the argument must be a string or a number, not {type(value).__name__}")


def seconds(times: np.ndarray) -> np.ndarray:
    """Durations, or dates since 1970, as float64 seconds that do not depend on the unit."""
    unit = np.datetime_data(times.dtype)[0]
    per_second = TICKS_PER_SECOND.get(unit, 1)
    ticks = times.astype(f"{times.dtype.kind}8[{unit if per_second > 1 else 's'}]", copy=False)
    whole, part = np.divmod(ticks.astype(np.int64), per_second)
    return np.where(np.isnat(times), np.nan, whole + part / per_second)


def _duration(value: datetime.date | datetime.time | datetime.timedelta) -> np.timedelta64:
    if isinstance(value, datetime.timedelta):
        return np.timedelta64(value)
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(EPOCH, value)
    elif not isinstance(value, datetime.datetime):
        value = datetime.datetime.combine(value, datetime.time())
    return np.timedelta64((value if value.tzinfo else value.replace(tzinfo=datetime.UTC)) - EPOCH)
