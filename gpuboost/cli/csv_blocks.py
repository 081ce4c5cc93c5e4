"""Splits blocks of CSV with PyArrow, where that is certain to give what Python's `csv` module would.

PyArrow is far faster, but it gives no line numbers and accepts broken quotes.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

QUOTE, LINE_FEED, RETURN, SPACE = b'"\n\r '


def regular_columns(text: str, delimiter: str, width: int, threads: int) -> list[pa.Array] | None:
    """The `trimmed` columns, if each line is one row of that width that is not empty."""
    if not delimiter.isascii() or delimiter in ' "' or text.startswith("\ufeff"):
        return None
    content, names = text.encode(), [*map(str, range(width))]
    if QUOTE in content and not _has_plain_quotes(np.frombuffer(content, np.uint8), ord(delimiter)):
        return None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(content),
            pyarrow.csv.ReadOptions(
                use_threads=threads > 1, block_size=len(content) // threads + 1024, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(names, pa.string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pa.ArrowInvalid:
        return None
    columns = [trimmed(column.combine_chunks()) for column in table.columns]
    return None if _has_empty_row(columns) else columns


def trimmed(cells: pa.Array) -> pa.Array:
    """Without spaces around them, and null where nothing is left."""
    # As signed bytes, all that is not ASCII is below the space too.
    if np.frombuffer(cells.buffers()[2], np.int8).min(initial=SPACE + 1) <= SPACE:
        cells = pc.utf8_trim_whitespace(cells)
    is_empty = pc.equal(cells, "")
    return pc.if_else(is_empty, None, cells) if is_empty.true_count else cells


def _has_plain_quotes(content: np.ndarray, delimiter: int) -> bool:
    """Whether quotes only enclose whole cells of one line, or are doubled inside those."""
    marks = np.flatnonzero(content <= QUOTE)
    marks = marks[np.isin(content[marks], [QUOTE, LINE_FEED, RETURN])]
    is_quote = content[marks] == QUOTE
    is_open = np.logical_xor.accumulate(is_quote)
    # At either end of the block, a quote stands in for its own neighbour.
    outside = content.take(np.where(is_open, marks - 1, marks + 1)[is_quote], mode="clip")
    are_at_edges = np.isin(outside, [delimiter, QUOTE, LINE_FEED, RETURN]).all()
    return bool(are_at_edges and not is_open[-1] and not is_open[~is_quote].any())


def _has_empty_row(columns: list[pa.Array]) -> bool:
    if not all(column.null_count for column in columns):
        return False
    return bool(np.all([column.is_null().to_numpy(False) for column in columns], axis=0).any())
