"""The codes of a column's levels, and what becomes of a value that is not exactly one of them."""

import re
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from gpuboost.data.values import Level, plain

FLAGS = {"true": True, "false": False}


class Numbering(dict[Any, int]):
    """Each level's code, from 1."""

    of_ids = False  # the levels are the few repeats in a column of ids, and say nothing of its type

    @classmethod
    def of(cls, levels: Iterable[Level], of_ids: bool = False) -> "Numbering":
        numbering = cls((level, code) for code, level in enumerate(levels, 1))
        numbering.of_ids = of_ids
        return numbering

    def code_of_unseen(self, value: Level | None) -> int:
        """It counts as missing, unless it shows that its column has changed its type.

        Readers disagree on whether "07" is text or 7, so text that spells a number matches that number.
        """
        if value is None or not self:
            return 0
        if isinstance(value, str):
            if True in self._are_texts:
                return 0
            if (number := _spelled(value)) is None and not self.of_ids:
                raise TypeError(f"{value!r} is text, but the categories were numbers or dates in training")
            return _look_up(self, number) or 0
        if False in self._are_texts:
            return _look_up(self, value) or 0
        code = _look_up(self._by_number, value)
        are_numbers = 2 * len(self._by_number) >= len(self)
        if code or self.of_ids or (code is None and are_numbers):
            return code or 0
        raise TypeError(f"{value!r} is a number or a date, but the categories were text in training")

    @cached_property
    def _are_texts(self) -> set[bool]:
        return {isinstance(level, str) for level in self}

    @cached_property
    def _by_number(self) -> dict[Level, int]:
        """The code of the text that spells each number, or 0 if several do."""
        codes: dict[Level, int] = {}
        for level, code in self.items():
            if (number := _spelled(str(level))) is not None:
                codes[number] = 0 if number in codes else code
        return codes


def _spelled(text: str) -> Level | None:
    if re.fullmatch(r"-?\d{1,40}", text):
        return int(text)
    return plain(float(text)) if re.fullmatch(r"-?\d+\.\d+", text) else FLAGS.get(text.lower())


def _look_up(codes: dict[Any, int], number: Level | None) -> int | None:
    """A fraction such as 0.1 is one level, whether it is held as float32 or as float64."""
    if number in codes or not isinstance(number, float):
        return codes.get(number)
    narrow = np.float32(number)
    return codes.get(float(str(narrow)) if float(narrow) == number else float(narrow))
