"""Arrow arrays that wait in a temporary file, and are mapped from there."""

from collections.abc import Iterable, Iterator
from mmap import ACCESS_READ, mmap
from tempfile import TemporaryFile
from typing import NamedTuple

import pyarrow as pa

from gpuboost.data.arrow_columns import without_views
from gpuboost.data.stored import StoredTable, scanned_type

NOTHING = pa.py_buffer(b"")


class Spool(NamedTuple):
    """Its file lasts as long as any of its arrays."""

    blocks: list[list[pa.Array]]
    mapping: pa.Buffer


def spooled(blocks: Iterable[list[pa.Array]], mapped: pa.Buffer = NOTHING) -> Spool:
    """Arrays that lie in what is `mapped` already stay there. None may have a dictionary."""
    written = []
    with TemporaryFile(prefix="gpuboost-") as file:
        for arrays in blocks:
            staying = [array if _lies_in(mapped, array) else None for array in arrays]
            others = [array for array, stays in zip(arrays, staying, strict=True) if stays is None]
            batch = pa.record_batch(others, [""] * len(others))
            written.append((staying, file.write(batch.serialize()), batch.schema))
        file.flush()
        mapping = pa.py_buffer(mmap(file.fileno(), 0, access=ACCESS_READ)) if written else NOTHING
    reader, found = pa.BufferReader(mapping), []
    for staying, size, schema in written:
        moved = iter(pa.ipc.read_record_batch(reader.read_buffer(size), schema).columns)
        found.append([next(moved) if array is None else array for array in staying])
    return Spool(found, mapping)


def _lies_in(mapped: pa.Buffer, array: pa.Array) -> bool:
    return all(0 <= each.address - mapped.address < mapped.size for each in array.buffers() if each)


class SpooledTable(StoredTable):
    """Its columns have the types that they would have in a Parquet file."""

    def __init__(self, label: str, names: list[str], parts: Iterable[pa.Table], mapped: pa.Buffer) -> None:
        blocks = spooled(([*map(_plain, part.columns)] for part in parts), mapped).blocks
        self._columns = dict(zip(names, map(pa.chunked_array, zip(*blocks, strict=True)), strict=True))
        self.label, self.names, self.n_rows = label, names, len(self._columns[names[0]])

    def type_of(self, name: str) -> pa.DataType:
        return scanned_type(self._columns[name].type)

    def _batches(self, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        for batch in pa.table({name: self._columns[name] for name in schema.names}).to_batches(size):
            yield batch.cast(schema)


def _plain(column: pa.ChunkedArray) -> pa.Array:
    column = without_views(column)
    column = column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
