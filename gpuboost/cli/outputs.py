"""Output files: checked before the work starts, and in place only once they are whole."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from gpuboost.cli.formats import ARROW, PARQUET
from gpuboost.cli.messages import say
from gpuboost.paths import replacing

DELIMITERS = {".csv": ",", ".txt": ",", ".tsv": "\t"}
FORMULA = r"^[=+\-@\t\r]"
SIGNED_NUMBER = r"^[-+]?[\d.,]*$"  # begins as a formula does, but runs nothing


def check_output(path: Path, inputs: Sequence[Path | None]) -> None:
    target = path.resolve()
    for source in (each for each in inputs if each is not None and each.exists()):
        if target.exists() and target.samefile(source):
            raise ValueError(f"--out {path} is also an input; choose another name")
        if source.resolve() in target.parents:
            raise ValueError(f"--out {path} is inside the input folder {source}; choose a place outside it")
    if target.exists() and not (target.is_file() and os.access(target, os.W_OK)):
        raise ValueError(
            f"cannot write {path}: it is {'read-only' if target.is_file() else 'not a plain file'}"
        )
    try:
        with TemporaryDirectory(prefix=".partial-", dir=target.parent) as folder:
            Path(folder, target.name).touch()
    except OSError as error:
        raise ValueError(f"cannot write {path} in {target.parent}: {error.strerror}") from None


def check_table_name(path: Path) -> None:
    if path.suffix.lower() not in (*DELIMITERS, *PARQUET, *ARROW):
        raise ValueError(f"--out {path} must end in .csv, .tsv, .parquet or .arrow")


def write_table(parts: Iterator[pa.Table], path: Path | None, escape_formulas: bool) -> int:
    """Writes CSV to standard output if there is no path. Returns the number of rows."""
    parts, count = map(_without_dictionaries, parts), 0
    if escape_formulas:
        parts = map(_escaped, parts)
    elif path is None or path.suffix.lower() in DELIMITERS:
        parts = _warning_of_formulas(parts)
    first = next(parts)
    with _writer(path, first.schema) as writer:
        for part in chain([first], parts):
            writer.write_table(part)
            count += len(part)
    return count


@contextmanager
def _writer(path: Path | None, schema: pa.Schema) -> Iterator[Any]:
    if path is None:
        with pyarrow.csv.CSVWriter(sys.stdout.buffer, schema) as writer:
            yield writer
        return
    with replacing(path) as partial, _file_writer(str(partial), path.suffix.lower(), schema) as writer:
        yield writer


def _file_writer(path: str, suffix: str, schema: pa.Schema) -> Any:
    if suffix in PARQUET:
        return pyarrow.parquet.ParquetWriter(path, schema)
    if suffix in ARROW:
        return (pa.ipc.new_stream if suffix == ".arrows" else pa.ipc.new_file)(path, schema)
    return pyarrow.csv.CSVWriter(
        path, schema, write_options=pyarrow.csv.WriteOptions(delimiter=DELIMITERS[suffix])
    )


def _without_dictionaries(part: pa.Table) -> pa.Table:
    """Each part has dictionaries of its own, which an Arrow file cannot hold. Text gets one type."""
    kinds = [kind.value_type if pa.types.is_dictionary(kind) else kind for kind in part.schema.types]
    kinds = [pa.string() if kind in (pa.large_string(), pa.string_view()) else kind for kind in kinds]
    return part.cast(pa.schema(zip(part.column_names, kinds, strict=True)))


def _are_formulas(text: Any) -> Any:
    return pc.and_not(pc.match_substring_regex(text, FORMULA), pc.match_substring_regex(text, SIGNED_NUMBER))


def _escaped(part: pa.Table) -> pa.Table:
    def escaped(text: Any) -> Any:
        return pc.if_else(_are_formulas(text), pc.binary_join_element_wise("'", text, ""), text)

    columns = [escaped(column) if column.type == pa.string() else column for column in part.columns]
    return pa.table(columns, escaped(pa.array(part.column_names)).to_pylist())


def _warning_of_formulas(parts: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """CSV cannot mark a cell as text, so one that is unchanged may be run by a spreadsheet."""
    for part in parts:
        yield part
        texts = [pa.array(part.column_names), *(each for each in part.columns if each.type == pa.string())]
        if found := [cell for text in texts for cell in text.filter(_are_formulas(text))[:1].to_pylist()]:
            say(
                f"warning: {found[0]!r} is written unchanged, and a spreadsheet would run it as a formula; "
                "to open the output in one, pass --escape-formulas"
            )
            break
    yield from parts
