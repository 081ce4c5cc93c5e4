"""Another library's parameters, ticked off as they are translated."""

import difflib
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

Params = dict[str, Any]
TRUTHS = {"true": True, "+": True, "false": False, "-": False}


class Vocabulary(NamedTuple):
    library: str
    translated: str  # a line for each parameter: its name, and then its aliases
    dropped: str  # the same for those that concern only logging, speed or bookkeeping
    fixed: Mapping[str, tuple[Any, ...]]  # no equivalent; they pass at their default, or at what we do
    name_beats_alias: bool = False  # its estimators add their own defaults, under aliases


class Source:
    """Gathers every problem, so that one error can name them all. A value of None counts as not given."""

    def __init__(self, params: Mapping[str, Any], vocabulary: Vocabulary) -> None:
        self._library = vocabulary.library
        self._values: Params = {}
        self._spellings: dict[str, str] = {}
        self._problems: list[str] = []
        lines = [*vocabulary.translated.split("\n"), *vocabulary.fixed]
        names = {alias: line.split()[0] for line in lines for alias in line.split()}
        accepted = {line.split()[0]: values for line, values in vocabulary.fixed.items()}
        dropped = vocabulary.dropped.split()
        for spelling, value in params.items():
            if value is None or spelling in dropped:
                continue
            if (name := names.get(spelling)) is None:
                close = difflib.get_close_matches(str(spelling), [*names, *dropped], n=1, cutoff=0.8)
                self.complain(f"{spelling} has no equivalent" + (f" (is it {close[0]!r}?)" if close else ""))
            elif vocabulary.name_beats_alias and spelling != name and params.get(name) is not None:
                continue
            elif name in self._values and not _same(self._values[name], value):
                self.complain(f"{spelling} and {self._spellings[name]} are one parameter, but they differ")
            else:
                self._values[name], self._spellings[name] = value, spelling
        for name, values in accepted.items():
            self.require(name, *values)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def get(self, name: str, default: Any = None) -> Any:
        """Text, as from a configuration file, is read as the kind of value that the default is."""
        value = self._values.get(name, default)
        if isinstance(default, bool) and isinstance(value, str) and value.lower() in TRUTHS:
            return TRUTHS[value.lower()]
        if not isinstance(default, int | float):
            return value
        with suppress(TypeError, ValueError):
            number = float(value)
            return int(number) if isinstance(default, int) and number.is_integer() else number
        self.complain(f"{self._spellings[name]} must be a number, not {value!r}")
        return default

    def renamed(self, **defaults: tuple[str, Any]) -> Params:
        """For each of our names, the value of their (name, default)."""
        return {ours: self.get(*theirs) for ours, theirs in defaults.items()}

    def one_of(self, name: str, options: Collection[str], default: str, advice: str = "") -> str:
        value = self.get(name, default)
        if isinstance(value, str) and value in options:
            return value
        self.refuse(name, advice)
        return default

    def require(self, name: str, *accepted: Any) -> None:
        if name in self and not any(_same(self.get(name, each), each) for each in accepted):
            self.refuse(name)

    def refuse(self, name: str, advice: str = "") -> None:
        problem = f"{self._spellings[name]}={self._values[name]!r} has no equivalent"
        self.complain(f"{problem}: {advice}" if advice else problem)

    def complain(self, problem: str) -> None:
        self._problems.append(problem)

    def raise_problems(self) -> None:
        if self._problems:
            listed = "".join(f"\n- {problem}" for problem in dict.fromkeys(self._problems))
            raise ValueError(f"these {self._library} parameters cannot be translated:{listed}")


def _same(one: Any, other: Any) -> bool:
    """Libraries report their numbers rounded to float32."""
    if isinstance(one, int | float) and isinstance(other, int | float):
        return bool(np.isclose(one, other, rtol=1e-7, atol=0, equal_nan=True))
    return np.array_equal(np.array(one, object), np.array(other, object))
