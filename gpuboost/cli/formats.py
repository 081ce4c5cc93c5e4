"""Opens an input by its name: Parquet and Arrow here, and anything else as CSV."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa

from gpuboost.cli.csv_source import CsvSource
from gpuboost.cli.source import Kind, Request, Source
from gpuboost.data.parquet_files import ParquetFiles
from gpuboost.data.stored import StoredTable, part_rows, require_distinct
from gpuboost.devices import thread_count

PARQUET = ".parquet", ".pq", ".parq"
ARROW = ".arrow", ".arrows", ".feather", ".ipc"
UNSUPPORTED = ".xlsx", ".xls", ".ods", ".json", ".jsonl", ".zip", ".gpb"
ARROW_SIGNATURE = b"ARROW1"  # of the file format; the stream format has none


def open_source(path: Path, options: Namespace, expected: Sequence[str]) -> Source:
    """The `expected` column names tell a CSV file's header from a title above it."""
    path.stat()
    if path.is_dir() or path.suffix.lower() in PARQUET:
        return ParquetSource(path, options)
    if not path.is_file():
        raise ValueError(f"{path} is a pipe or a device, which cannot be read twice; save it to a file")
    if path.suffix.lower() in UNSUPPORTED:
        raise ValueError(f"{path} is not a CSV, Parquet or Arrow file; save the table as one of those")
    if path.suffix.lower() in ARROW:
        return ArrowSource(path, options)
    return CsvSource(path, options, expected)


class ParquetSource(Source):
    def __init__(self, path: Path, options: Namespace) -> None:
        super().__init__(path, options)
        self._files = files = ParquetFiles(path, thread_count(options.jobs) > 1)
        self.index_names = [name for name in files.names if name in files.index_names]
        self.names, self.n_rows = [name for name in files.names if name not in self.index_names], files.n_rows

    def dictionary_columns(self) -> list[str]:
        return self._files.folder_keys

    def _read(self, requests: Sequence[Request]) -> Iterator[pa.Table]:
        names = [request.name for request in requests]
        for part in self._files.scan(list(dict.fromkeys(names))):
            for name in self._numeric_keys(requests):
                with suppress(pa.ArrowInvalid):  # the model will name a column that is not numbers
                    numbers = part[name].cast(pa.string()).cast(pa.float64())
                    part = part.set_column(part.column_names.index(name), name, numbers)
            yield part.select(names)

    def _numeric_keys(self, requests: Sequence[Request]) -> list[str]:
        """Names of folders, as in `month=01`, that are wanted as numbers."""
        return [
            each.name
            for each in requests
            if each.kind is Kind.NUMBER and each.name in self._files.folder_keys
        ]

    def stored(self, requests: Sequence[Request]) -> StoredTable:
        return super().stored(requests) if self._missing or self._numeric_keys(requests) else self._files


class ArrowSource(Source):
    def __init__(self, path: Path, options: Namespace) -> None:
        super().__init__(path, options)
        with self._batches() as (self._schema, _):
            require_distinct(self._schema.names, str(path))
        index = (self._schema.pandas_metadata or {}).get("index_columns", [])
        self.index_names = [name for name in self._schema.names if name in index]
        self.names = [name for name in self._schema.names if name not in index]

    def dictionary_columns(self) -> list[str]:
        return [field.name for field in self._schema if pa.types.is_dictionary(field.type)]

    def _read(self, requests: Sequence[Request]) -> Iterator[pa.Table]:
        names, size = [request.name for request in requests], part_rows(len(requests))
        with self._batches() as (_, batches):
            for batch in batches:
                for start in range(0, len(batch), size):
                    yield pa.table(batch.select(names)[start : start + size])

    @contextmanager
    def _batches(self) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
        try:
            with pa.memory_map(str(self.path)) as file:
                self._mapped = file.read_buffer()
                file.seek(0)
                if file.read_at(len(ARROW_SIGNATURE), 0) == ARROW_SIGNATURE:
                    reader = pa.ipc.open_file(file)
                    yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))
                else:
                    reader = pa.ipc.open_stream(file)
                    yield reader.schema, iter(reader)
        except (pa.ArrowException, OSError) as error:
            raise ValueError(f"cannot read {self.path} as Arrow: {error}") from error
