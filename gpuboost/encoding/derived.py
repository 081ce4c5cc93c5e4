"""A tree feature that is looked up from one or two columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost.encoding.cells import Cells

COUNT, TARGET, MIXTURE = KINDS = "count", "target", "mixture"


@dataclass(frozen=True, eq=False)
class Derived:
    """A row whose key is `cells.keys[i]` has the code `codes[i]`, and any other has `unseen`.

    As for a number, a code is 1 + the count of `edges` below the statistic, so `code <= t` means
    `statistic <= edges[t - 1]`. No row has the missing code 0. The statistic is, by `kind`:

    - "count": the cell's training rows, and for one column less than a half more, which parts equal counts;
    - "target": the shrunken Newton step of `output` in the cell, from the start, in raw-score units;
    - "mixture": the same for random mixture number `output` of the outputs, when they are many.
    """

    cells: Cells  # shared by the features of the same columns
    kind: str
    output: int | None  # None for a count, and where the model has one output
    codes: np.ndarray  # uint8 (len(cells),)
    unseen: int
    edges: np.ndarray  # float64, increasing
    prior: float = 0.0  # a target statistic is shrunk as if by this many rows that show no effect

    @property
    def columns(self) -> tuple[int, ...]:
        return self.cells.columns

    @property
    def width(self) -> int:
        return len(self.edges) + 2

    def code(self, first: int, second: int = 0) -> int:
        """The code of a row with these level codes (see `Cells`)."""
        keys, key = self.cells.keys, int(first) * self.cells.stride + int(second)
        cell = keys.searchsorted(key)
        return int(self.codes[cell]) if cell < len(keys) and keys[cell] == key else self.unseen

    def name(self, names: Sequence[str]) -> str:
        """Such as "count(city)", "target(city, month)" or "target[2](city)"."""
        output = "" if self.output is None else f"[{self.output}]"
        return f"{self.kind}{output}({', '.join(str(names[column]) for column in self.columns)})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Derived) and all(
            np.array_equal(mine, theirs) if isinstance(mine, np.ndarray) else mine == theirs
            for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)
        )
