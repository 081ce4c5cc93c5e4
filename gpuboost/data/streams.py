"""Tables that are read from storage a part at a time, again for each pass."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost.data.columns import Column, Rows
from gpuboost.data.reader import TILE_COLUMNS, Reader
from gpuboost.data.tables import Table
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.binning import Tile
from gpuboost_kernels.steps import Array

Scan = Callable[[Sequence[int]], Iterator[tuple[int, list[Column]]]]


@dataclass(frozen=True, kw_only=True)
class Stream(Table):
    """`columns` only tell the types. `scan(features)` yields a count of rows and their values, in order."""

    scan: Scan

    def parts(self, features: Sequence[int]) -> Iterator[tuple[slice, Table]]:
        start = 0
        for count, columns in self.scan(features):
            rows, kept = self._kept_between(start, start + count)
            if len(kept):
                loaded = self.columns | dict(zip(features, columns, strict=True))
                yield rows, Table(self.names, self.n_features, kept, columns=loaded)
            start += count

    def _kept_between(self, start: int, stop: int) -> tuple[slice, range | np.ndarray]:
        """The rows that come from that stretch of the source, and where they are in it."""
        if isinstance(self.kept, range):
            first, last = max(start, self.kept.start), min(stop, self.kept.stop)
            return slice(first - self.kept.start, last - self.kept.start), range(first - start, last - start)
        rows = slice(*np.searchsorted(self.kept, [start, stop]).tolist())
        return rows, self.kept[rows] - start


class StreamReader(Reader):
    """Gives each part to a `Reader` of its own. Categorical columns are not read again."""

    def tiles(self, features: slice) -> Iterator[Tile]:
        for columns in spans(features.start, features.stop, TILE_COLUMNS):
            for rows, reader in self._readers(slice(None), columns):
                for tile in reader.tiles(columns):
                    yield tile._replace(first_row=rows.start + tile.first_row)

    def columns(self, rows: Rows, height: int) -> Iterator[tuple[slice, Array]]:
        for features in spans(0, self.table.n_features, TILE_COLUMNS):
            values = np.empty((features.stop - features.start, height), self.precision)
            for places, reader in self._readers(rows, features):
                reader._fill(values[:, places].T, slice(0, len(reader.table)), features)
            yield features, self.backend.to_device(values)

    def _readers(self, rows: Rows, features: slice) -> Iterator[tuple[slice, Reader]]:
        codes = {feature: own[rows] for feature, own in self._level_codes.items()}
        numeric = [feature for feature in range(features.start, features.stop) if feature not in codes]
        for places, part in self.table.select(rows).parts(numeric):
            own_codes = {feature: own[places] for feature, own in codes.items()}
            with Reader(part, own_codes, self.backend, self.workers) as reader:
                yield places, reader


def open_reader(table: Table, level_codes: dict[int, Array], backend: Backend, workers: Workers) -> Reader:
    return (StreamReader if isinstance(table, Stream) else Reader)(table, level_codes, backend, workers)
