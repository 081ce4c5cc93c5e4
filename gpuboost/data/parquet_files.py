"""A Parquet file, a folder or a list of files, as one table whose columns can be scanned."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet

from gpuboost.data.stored import TEXT, StoredTable, require_columns, require_distinct, scanned_type

type Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

BUFFER_BYTES = 1 << 18  # for each column; without a buffer, PyArrow reads a row group's column whole
LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
INT96_UNIT = "us"  # of Spark's timestamps; in nanoseconds, years from 2262 on would wrap around
FORMAT = pyarrow.dataset.ParquetFileFormat(coerce_int96_timestamp_unit=INT96_UNIT)


class ParquetFiles(StoredTable):
    """The rows are in the order of `pyarrow.parquet.read_table`, and `key=value` folders are columns."""

    def __init__(self, paths: Paths, use_threads: bool = True) -> None:
        source = (
            os.fspath(paths) if isinstance(paths, str | os.PathLike) else [os.fspath(each) for each in paths]
        )
        self.label, self._use_threads = str(source), use_threads
        for path in [source] if isinstance(source, str) else source:
            os.stat(path)  # PyArrow's own error is only the path
            _refuse_logged_table(path)
        with _blaming(self.label):
            folders = "hive" if isinstance(source, str) and os.path.isdir(source) else None
            found = pyarrow.dataset.dataset(source, format=FORMAT, partitioning=folders)
            if retyped := _with_padded_keys_as_text(found):
                found = pyarrow.dataset.dataset(source, format=FORMAT, partitioning=retyped)
        self._files = [_File(fragment, found.schema.names) for fragment in found.get_fragments()]
        self.n_rows = sum(file.n_rows for file in self._files)
        if not self.n_rows:
            raise ValueError(f"{self.label} has no rows")
        self._files = [file for file in self._files if file.n_rows]
        self.names = list(dict.fromkeys(name for file in self._files for name in file.types))
        self.folder_keys = list(self._files[0].keys)
        self.index_names = (found.schema.pandas_metadata or {}).get("index_columns", [])
        self._types: dict[str, pa.DataType] = {}

    def type_of(self, name: str) -> pa.DataType:
        """One that holds the column's values in every file."""
        if name not in self._types:
            require_columns([name], self.names, self.label)
            for file in self._files:
                require_columns([name], file.types, file.path)
            self._types[name] = _common_type(name, {file.types[name]: file.path for file in self._files})
        return self._types[name]

    def _batches(self, schema: pa.Schema, size: int) -> Iterator[pa.RecordBatch]:
        for file in self._files:
            yield from file.batches(schema, size, self._use_threads)


def stored_at(paths: Paths | StoredTable, use_threads: bool) -> StoredTable:
    """The command line passes tables that it has opened itself."""
    return paths if isinstance(paths, StoredTable) else ParquetFiles(paths, use_threads)


class _File:
    def __init__(self, fragment: Any, order: list[str]) -> None:
        self.path: str = fragment.path
        keys = pyarrow.dataset.get_partition_keys(fragment.partition_expression)  # in no particular order
        with _blaming(self.path):
            schema, self._metadata = fragment.physical_schema, fragment.metadata
        require_distinct(schema.names, self.path)
        self.n_rows: int = self._metadata.num_rows
        self.keys = {
            name: pa.scalar(keys[name]) for name in order if name in keys and name not in schema.names
        }
        self.types = {field.name: scanned_type(field.type) for field in schema}
        self.types |= {name: _key_type(key) for name, key in self.keys.items()}

    def batches(self, schema: pa.Schema, size: int, use_threads: bool) -> Iterator[pa.RecordBatch]:
        stored = [name for name in schema.names if name not in self.keys]
        with _blaming(self.path), self._open(stored) as file:
            for batch in file.iter_batches(size, columns=stored, use_threads=use_threads):
                yield pa.record_batch([self._column(batch, field) for field in schema], schema)

    def _open(self, names: list[str]) -> pyarrow.parquet.ParquetFile:
        text = [name for name in names if self.types[name] == TEXT]
        return pyarrow.parquet.ParquetFile(
            self.path,
            metadata=self._metadata,
            read_dictionary=text,
            buffer_size=BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit=INT96_UNIT,
        )

    def _column(self, batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if self.types[field.name] == pa.null():
            return pa.nulls(len(batch), field.type)
        if field.name in self.keys:
            return pa.repeat(self.keys[field.name], len(batch)).dictionary_encode().cast(field.type)
        return batch.column(field.name).cast(field.type)


def _refuse_logged_table(folder: str) -> None:
    for log, product in LOGS.items():
        if os.path.isdir(os.path.join(folder, log)):
            raise ValueError(
                f"{folder} is a {product} table, whose files also hold rows that were deleted or replaced. "
                "Export its current rows as plain Parquet"
            )


def _with_padded_keys_as_text(found: Any) -> Any:
    """Another partitioning, if PyArrow took a folder such as `key=007` for a number and lost its zeros."""
    padded = {
        name
        for fragment in found.get_fragments()
        for name, key in pyarrow.dataset.get_partition_keys(fragment.partition_expression).items()
        if isinstance(key, int) and f"/{name}={key}/" not in unquote(fragment.path)
    }
    if not padded:
        return None
    fields = [key.with_type(pa.string()) if key.name in padded else key for key in found.partitioning.schema]
    return pyarrow.dataset.partitioning(pa.schema(fields), flavor="hive")


def _key_type(key: pa.Scalar) -> pa.DataType:
    """A folder's name is a category, even if it is a number."""
    return pa.dictionary(pa.int32(), key.type) if pa.types.is_integer(key.type) else scanned_type(key.type)


def _common_type(name: str, paths: dict[pa.DataType, str]) -> pa.DataType:
    try:
        schemas = [pa.schema([(name, kind)]) for kind in paths]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        found = " but ".join(f"{'text' if kind == TEXT else kind} in {path}" for kind, path in paths.items())
        raise ValueError(f"column {name!r} is {found}") from None


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"cannot read {path} as Parquet: {error}") from error
