"""The features that trees split on, and how rows get their codes."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from gpuboost.data import Block, Schema
from gpuboost.data.copies import keys_of_copies
from gpuboost.encoding import state
from gpuboost.encoding.derived import Derived
from gpuboost.encoding.ordered import buckets_of
from gpuboost.encoding.residuals import Residuals, Standard
from gpuboost.encoding.training_rows import TrainingRows
from gpuboost.encoding.writing import widened, write_looked_up
from gpuboost.losses.base import Loss
from gpuboost.losses.examples import Examples
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.layout import Bins
from gpuboost_kernels.steps import Array


@dataclass(frozen=True)
class Encoding:
    """Feature f < `schema.n_features` comes from column f alone: it is its code, unless it is `derived`.

    All further features are derived.
    """

    schema: Schema
    derived: dict[int, Derived] = field(default_factory=dict)
    sets: bool = True  # categories that keep their own codes are split by sets, and not by thresholds
    seed: int = 0  # of the order of the training rows
    standards: tuple[Standard, ...] = ()  # by lane

    @cached_property
    def sources(self) -> list[tuple[int, ...]]:
        """The one or two columns that each feature comes from."""
        count = max(self.schema.n_features, max(self.derived, default=0) + 1)
        return [self.derived[f].columns if f in self.derived else (f,) for f in range(count)]

    @cached_property
    def widths(self) -> np.ndarray:
        """How many codes each feature has, the missing one included."""
        widths = np.resize(self.schema.widths, len(self.sources))
        widths[[*self.derived]] = [derived.width for derived in self.derived.values()]
        return widths

    @cached_property
    def is_set(self) -> np.ndarray:
        is_set = np.resize(self.schema.is_categorical & self.sets, len(self.sources))
        is_set[[*self.derived]] = False
        return is_set

    def apply(self, backend: Backend, rows: Array, level_codes: Array) -> Array:
        """The row-major codes of rows that took no part in training."""
        if not self.derived:
            return rows
        encoded = widened(backend, rows, len(self.sources))
        self.write_derived(backend, Block(rows, level_codes), encoded)
        return encoded

    def write_derived(self, backend: Backend, block: Block, encoded: Array) -> None:
        for group in self._by_columns():
            cells = group[0][1].cells.of_rows(backend, self.schema, block)
            for feature, derived in group:
                write_looked_up(backend, derived, cells, encoded, feature)

    def training_bins(self, examples: Examples, loss: Loss, groups: np.ndarray | None = None) -> Bins:
        """The codes of rows to train on, whose scores are at the start.

        A row's target statistics come from the rows before it among these, whichever rows they are.
        """
        if not self.derived:
            return examples.dataset.bins
        buckets = buckets_of(examples, self.seed, keys_of_copies(examples.dataset, examples.targets), groups)
        residuals = Residuals(examples, loss, self.standards)
        rows = TrainingRows(examples, residuals, buckets, len(self.sources))
        for group in self._by_columns():
            rows.visit(group[0][1].cells)
            for feature, derived in group:
                rows.write(feature, derived)
        return rows.bins()

    def to_state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        meta, arrays = state.flattened(self._by_columns())
        return meta | {
            "sets": self.sets,
            "seed": self.seed,
            "standards": [*map(list, self.standards)],
        }, arrays

    @classmethod
    def from_state(cls, schema: Schema, meta: Any, arrays: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `to_state`. Raises ValueError for a state that it could not have given."""
        return cls(schema, **state.checked_fields(schema, meta, arrays))

    def _by_columns(self) -> list[list[tuple[int, Derived]]]:
        groups = defaultdict(list)
        for feature, derived in sorted(self.derived.items()):
            groups[derived.columns].append((feature, derived))
        return [*groups.values()]
