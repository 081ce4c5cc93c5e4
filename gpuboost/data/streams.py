"""Tables that come a part at a time, again for each pass: from storage, or a worker's partitions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuboost.data.arrays import moved
from gpuboost.data.columns import Rows
from gpuboost.data.reader import TILE_COLUMNS, Reader
from gpuboost.data.shards import Shard
from gpuboost.data.tables import Table
from gpuboost.data.workers import Workers, spans
from gpuboost_kernels.backend import Backend
from gpuboost_kernels.portable.binning import Tile
from gpuboost_kernels.steps import Array

Scan = Callable[[Sequence[int]], Iterator[Table]]


@dataclass(frozen=True, kw_only=True)
class Stream(Table):
    """`columns` only tell the types. `scan(features)` yields the parts in order, with those features."""

    scan: Scan
    shard: Shard

    def parts(self, features: Sequence[int]) -> Iterator[tuple[slice, Table]]:
        start = 0
        for part in self.scan(features):
            rows, kept = self._kept_between(start, start + len(part))
            if len(kept):
                yield rows, replace(part, kept=kept)
            start += len(part)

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

    def columns(self, rows: Rows) -> Iterator[tuple[slice, Array]]:
        xp, height = self.table.xp, len(self.table.select(rows))
        for features in spans(0, self.table.n_features, TILE_COLUMNS):
            values = xp.empty((features.stop - features.start, height), self.precision)
            for places, reader in self._readers(rows, features):
                reader._fill(values[:, places].T, slice(0, len(reader.table)), features)
            yield features, moved(values, xp, self.backend.xp)

    def _readers(self, rows: Rows, features: slice) -> Iterator[tuple[slice, Reader]]:
        codes = {feature: own[rows] for feature, own in self._level_codes.items()}
        numeric = [feature for feature in range(features.start, features.stop) if feature not in codes]
        for places, part in self.table.select(rows).parts(numeric):
            own_codes = {feature: own[places] for feature, own in codes.items()}
            with Reader(part, own_codes, self.backend, self.workers, self.precision) as reader:
                yield places, reader


def shard_of(table: object, rows: int = 0) -> Shard:
    """Any table but a stream is whole, and has that many rows."""
    return table.shard if isinstance(table, Stream) else Shard.whole(rows)


def open_reader(table: Table, level_codes: dict[int, Array], backend: Backend, workers: Workers) -> Reader:
    return (StreamReader if isinstance(table, Stream) else Reader)(table, level_codes, backend, workers)
