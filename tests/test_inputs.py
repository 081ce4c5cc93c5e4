import datetime
import subprocess
import sys
from decimal import Decimal
from unittest.mock import Mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from binning_oracles import assert_same, codes_of, predicted_codes
from gpuboost import devices
from gpuboost.data import Dataset, arrow_columns, edges, levels

NUMBERS = np.random.default_rng(0).integers(0, 100, (200, 3)).astype(np.float64)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


def chunked(values, kind=None):
    """Three chunks, one of them empty, that begin at an offset."""
    array = pa.array([values[-1], *values], kind)
    return pa.chunked_array([array[1:3], array[3:3], array[3:]])


ARRAYS = {
    **{
        kind: lambda X, kind=kind: X.astype(kind)
        for kind in ["i1", "u2", "i4", "u8", "f2", "f4", "g", ">f8", "O"]
    },
    "fortran": np.asfortranarray,
    "strided": lambda X: np.repeat(np.repeat(X, 2, 0), 2, 1)[::2, ::2],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": read_only,
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "unnamed frame": pd.DataFrame,
}


@pytest.mark.parametrize("kind", ARRAYS)
def test_any_array_gives_the_bins_of_plain_float64(device, kind):
    assert_same(Dataset(ARRAYS[kind](NUMBERS), device=device), Dataset(NUMBERS, device="cpu"))


def test_masked_cells_are_missing():
    masked = np.ma.masked_greater(NUMBERS.astype(int), 90)
    assert_same(Dataset(masked, device="cpu"), Dataset(np.where(NUMBERS > 90, np.nan, NUMBERS), device="cpu"))


WHOLE, FLAGS, TENTHS = (
    [3, None, 1, 1800000001, 1800000000],
    [True, None, False, True, True],
    [0.1, None, 0.7, 1.1, 0.3],
)
DAYS = [None if day is None else datetime.datetime(2027, 1, day) for day in (3, None, 1, 9, 8)]
SECONDS = [day and day.replace(tzinfo=datetime.UTC).timestamp() for day in DAYS]
DECIMALS = [value and Decimal(str(value)) for value in TENTHS]
COLUMNS = {
    "nullable integers": (pd.array(WHOLE, "Int64"), WHOLE),
    "nullable booleans": (pd.array(FLAGS, "boolean"), FLAGS),
    "nullable floats": (pd.array(TENTHS, "Float64"), TENTHS),
    "arrow-backed": (pd.array(WHOLE, "int64[pyarrow]"), WHOLE),
    "sparse series": (pd.arrays.SparseArray(np.array(TENTHS, float)), TENTHS),
    "objects": (pd.Series([3, pd.NA, np.float32(1), Decimal(1800000001), 1.8e9], dtype=object), WHOLE),
    "dates in seconds": (pd.Series(DAYS).dt.as_unit("s"), SECONDS),
    "dates in nanoseconds": (pd.Series(DAYS).dt.as_unit("ns"), SECONDS),
    "dates with a zone": (pd.Series(DAYS).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), SECONDS),
    "date objects": (pd.Series([day and day.date() for day in DAYS]), SECONDS),
    "durations": (pd.to_timedelta(WHOLE, unit="s"), WHOLE),
    "arrow integers": (chunked(WHOLE), WHOLE),
    "arrow booleans": (chunked(FLAGS), FLAGS),
    "arrow decimals": (chunked(DECIMALS), TENTHS),
    "arrow dates": (chunked([day and day.date() for day in DAYS]), SECONDS),
    "arrow times": (chunked([datetime.time(0, minute) for minute in range(5)]), range(0, 300, 60)),
    "arrow nulls": (chunked([None] * 5), [None] * 5),
    "arrow slice": (pa.chunked_array([pa.array(range(9))[2:7]]), range(2, 7)),
    "polars integers": (pl.Series(WHOLE), WHOLE),
    "polars booleans": (pl.Series(FLAGS), FLAGS),
    "polars dates": (pl.Series(DAYS), SECONDS),
}


def table_of(column):
    if isinstance(column, pa.ChunkedArray):
        return pa.table({"x": column})
    return (pl if isinstance(column, pl.Series) else pd).DataFrame({"x": column})


@pytest.mark.parametrize("options", [{}, {"sample_weight": [1, 1, 0, 1, 1]}, {"categorical_features": ["x"]}])
@pytest.mark.parametrize("kind", COLUMNS)
def test_any_column_gives_the_bins_of_plain_float64(device, kind, options):
    column, values = COLUMNS[kind]
    expected = Dataset(table_of(np.array(values, np.float64)), device="cpu", **options)
    assert_same(Dataset(table_of(column), device=device, **options), expected)


def test_long_chunked_columns_are_sampled_and_counted_in_pieces(device, monkeypatch):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=900), "word": rng.geometric(0.1, 900).astype(str)})
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 300)
    expected = Dataset(frame, device="cpu")
    monkeypatch.setattr(arrow_columns, "WINDOW_ROWS", 50)
    monkeypatch.setattr(levels, "PIECE_ROWS", 70)
    assert_same(
        Dataset(pa.table({name: chunked(frame[name].tolist()) for name in frame}), device=device), expected
    )


def test_a_chunked_polars_frame_is_read_where_it_is():
    halves = [pl.DataFrame(NUMBERS[:100]), pl.DataFrame(NUMBERS[100:])]
    frame = pl.concat(halves, rechunk=False)
    np.testing.assert_array_equal(*(codes_of(Dataset(X, device="cpu")) for X in (frame, NUMBERS)))
    assert frame.n_chunks("all") == [2, 2, 2]


COLOURS = ["red", "blue", None, "green", "red", "nan"]
WORDS = {
    "objects": lambda words: pd.Series(words, dtype=object),
    "nan": lambda words: pd.Series([word or np.nan for word in words], dtype=object),
    "na": lambda words: pd.Series([word or pd.NA for word in words], dtype=object),
    "inferred": pd.Series,
    "python strings": lambda words: pd.Series(words, dtype="string[python]"),
    "category": lambda words: pd.Categorical(words, ["z", "red", "nan", "unused", "green", "blue"]),
    "arrow": lambda words: chunked(words, pa.string()),
    "arrow bytes": lambda words: chunked(words, pa.binary()),
    "dictionaries": lambda words: pa.chunked_array(
        [pa.array([w], pa.string()).dictionary_encode() for w in words]
    ),
    "null entry": lambda words: chunked(words, pa.string()).dictionary_encode("encode"),
    "polars": lambda words: pl.Series(words, dtype=pl.String),
    "polars categorical": lambda words: pl.Series(words, dtype=pl.Categorical),
    "polars enum": lambda words: pl.Series(words, dtype=pl.Enum(["z", "red", "nan", "green", "blue"])),
}


@pytest.mark.parametrize("kind", WORDS)
def test_categories_match_by_value(backend, device, kind):
    dataset = Dataset(table_of(WORDS[kind](COLOURS)), device=device)
    assert dataset.schema.levels == [["red", "blue", "green", "nan"]]
    assert codes_of(dataset).ravel().tolist() == [1, 2, 0, 3, 1, 4]
    for words, codes in [(["green", "z", None, "red"], [3, 0, 0, 1]), (["blue"], [2]), ([None], [0])]:
        new = table_of(WORDS[kind](words))
        assert predicted_codes(dataset.schema, new, backend).ravel().tolist() == codes
        assert codes_of(Dataset(new, reference=dataset)).ravel().tolist() == codes
    weighted = Dataset(table_of(WORDS[kind](COLOURS)), sample_weight=[0, 0, 1, 1, 1, 1], device=device)
    assert weighted.schema.levels == [["green", "nan", "red"]]


def test_lists_and_arrays_of_strings(device):
    mixed = Dataset([["a", 1.5, 1], [np.nan, None, "1"], ["b", 2, 1.0], ["b", 2, 0.5]], device=device)
    assert mixed.schema.levels == [["b", "a"], None, [1, 0.5, "1"]] and mixed.schema.names is None
    assert codes_of(mixed).tolist() == [[2, 1, 1], [0, 0, 3], [1, 2, 1], [1, 2, 2]]
    for kind in "U", "S", "T":
        assert Dataset(np.array([["b"], ["a"], ["b"]], kind), device=device).schema.levels == [["b", "a"]]


def test_numbers_as_categories(backend, device):
    X = np.array([[2**60 + 1, 5], [2**60, 6], [-1, 7], [-1, 8]])
    for table in X, pd.DataFrame(X), backend.to_device(X):
        dataset = Dataset(table, categorical_features=[0], device=device)
        assert dataset.schema.levels == [[-1, 2**60, 2**60 + 1], None] and dataset.categorical_features == [0]
        assert codes_of(dataset).tolist() == [[3, 1], [2, 2], [1, 3], [1, 4]]
    floats = np.array([[-1.0, 5], [np.nan, 5], [3, 5]])
    for table in floats, backend.to_device(floats):
        assert predicted_codes(dataset.schema, table, backend)[:, 0].tolist() == [1, 0, 0]


def test_intervals_are_categories():
    dataset = Dataset(table_of(pd.cut([1, 2, 9], [0, 5, 10])), device="cpu")
    assert dataset.schema.levels == [["(0, 5]", "(5, 10]"]]


@pytest.mark.parametrize("count", [31, 32, 33, 255, 256, 257, 50_000])
def test_level_counts(backend, device, count, monkeypatch):
    monkeypatch.setattr("gpuboost.data.levels.IDENTIFIER_SHARE", 2)  # so that every level is kept
    numbers = np.concatenate([np.arange(count), [count - 1]])
    frame = pd.DataFrame({"x": 0.0, "word": [*(f"{number:05}" for number in numbers), None]})
    dataset, level_codes = Dataset(frame, device=device), np.append((numbers + 1) % count + 1, 0)
    assert dataset.schema.widths.tolist() == [2, min(count, 255) + 1]
    np.testing.assert_array_equal(codes_of(dataset)[:, 1], np.minimum(level_codes, 255))
    assert dataset.schema.wide_categoricals == [1] * (count > 255)
    ((_, block),) = dataset.schema.blocks(frame[-9:], backend)
    wide = np.tile(level_codes, (int(count > 255), 1))
    np.testing.assert_array_equal(backend.to_host(dataset.level_codes), wide)
    np.testing.assert_array_equal(backend.to_host(block.level_codes), wide[:, -9:])
    np.testing.assert_array_equal(backend.to_host(dataset.subset([3, 1]).level_codes), wide[:, [3, 1]])


def test_only_the_used_entries_of_a_dictionary_are_levels():
    entries, indices = pa.array(np.arange(1_000_000)).cast(pa.string()), [999_999, 5, 5, 70]
    column = pa.chunked_array([pa.DictionaryArray.from_arrays(indices, entries)])
    for table in table_of(column), table_of(column).to_pandas():
        assert Dataset(table, device="cpu").schema.levels == [["5", "70", "999999"]]


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_columns_match_by_their_exact_names(backend, device, make):
    names = ["price, net", "x[0]", "age<30", "a b", "a_b", "年齢", "^.*$"]
    columns = {name: np.roll(np.arange(7.0), shift) for shift, name in enumerate(names)}
    dataset = Dataset(make(columns), device=device)
    assert dataset.schema.names == names
    shuffled = make({"extra": [[1]] * 7, **dict(reversed(columns.items()))})
    for table in shuffled, np.column_stack(list(columns.values())):
        np.testing.assert_array_equal(predicted_codes(dataset.schema, table, backend), codes_of(dataset))
    del columns["a_b"]
    with pytest.raises(ValueError, match=r"lacks.*'a_b'"):
        dataset.schema.blocks(make(columns), backend)


class Interface:
    def __init__(self, array):
        self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__


class Capsule:
    def __init__(self, array):
        self.__dlpack__ = getattr(array, "host", array).__dlpack__

    def __dlpack_device__(self):
        return 2, 0


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@pytest.mark.parametrize("wrap", [lambda array: array, Interface, Capsule])
def test_device_arrays(cuda, target, wrap):
    xp, weights = devices.open_gpu(0).xp, np.arange(len(NUMBERS)) % 3
    layouts = (
        xp.asarray(NUMBERS),
        xp.asarray(NUMBERS.T.astype(np.int16)).T,
        xp.asarray(NUMBERS.repeat(2, 1))[:, ::2],
    )
    for X in layouts:
        assert_same(Dataset(wrap(X), device=target), Dataset(NUMBERS, device="cpu"))
    y, on_device = wrap(xp.asarray(NUMBERS[:, 0])), wrap(xp.asarray(weights))
    dataset = Dataset(wrap(X), y, sample_weight=on_device, categorical_features=[1], device=target)
    assert_same(dataset, Dataset(NUMBERS[weights > 0], categorical_features=[1], device="cpu"))
    assert devices.is_on_gpu(dataset.y) == (target == "cuda")
    np.testing.assert_array_equal(dataset.backend.to_host(dataset.y), NUMBERS[weights > 0, 0])


@pytest.mark.parametrize("home, waits", [(0, 0), (1, 1)])
def test_an_array_on_another_gpu_is_waited_for(cuda, home, waits):
    array = Interface(devices.open_gpu(0).xp.asarray(NUMBERS))
    array.device = Mock(id=home)
    Dataset(array, device=cuda)
    assert array.device.synchronize.call_count == waits


def test_every_nan_in_a_device_array_is_the_missing_category(cuda):
    X = np.array([[3], [0], [1], [0], [-np.nan], [2], [np.nan]], np.float32)
    on_device = Dataset(devices.open_gpu(0).xp.asarray(X), categorical_features=[0], device=cuda)
    assert_same(on_device, Dataset(X, categorical_features=[0], device="cpu"))


@pytest.mark.parametrize("kind", ["<f4", ">i8", "?"])
def test_a_large_host_array_reaches_the_device_whole(backend, kind):
    values = np.random.default_rng(0).integers(3, size=(2000, 1100)).astype(kind).T[::2]
    np.testing.assert_array_equal(backend.to_host(backend.to_device(values)), values)


def test_a_device_array_does_not_visit_the_host(cuda, monkeypatch):
    xp, copied = devices.open_gpu(0).xp, []
    X, asnumpy = xp.asarray(np.tile(NUMBERS, (10, 1)).astype(np.int32)), xp.asnumpy
    monkeypatch.setattr(xp, "asnumpy", lambda array: copied.append(array.size) or asnumpy(array))
    Dataset(X, X[:, 0], sample_weight=X[:, 1] + 1, categorical_features=[2], device=cuda)
    assert max(copied) < len(X)


@pytest.mark.parametrize(
    "X, error, message",
    [
        (np.ones(3), ValueError, "Reshape your data"),
        (np.ones((2, 2, 2)), ValueError, "must be 2-D"),
        (None, ValueError, "must be 2-D"),
        (np.ones((0, 3)), ValueError, r"0 sample\(s\)"),
        (
            np.ones((12, 0)),
            ValueError,
            r"0 feature\(s\) \(shape=\(12, 0\)\) while a minimum of 1 is required.",
        ),
        (pd.DataFrame({"a": []}), ValueError, r"0 sample\(s\)"),
        (pd.DataFrame(index=[1]), ValueError, r"0 feature\(s\)"),
        (pa.table({"a": []}), ValueError, r"0 sample\(s\)"),
        ([[1, 2], [3]], ValueError, "X is not a rectangular"),
        (np.ones((2, 2), complex), ValueError, "Complex data not supported"),
        (pd.DataFrame({"a": [1j]}), ValueError, "'a'.*Complex data not supported"),
        (np.array([[1, {}]], object), TypeError, "column 1.*argument must be .* string.* number"),
        (pa.table({"a": [[1]]}), TypeError, "'a'.*list"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), ValueError, "more than one column named 'a'"),
        (pl.DataFrame({"a": [object()]}), TypeError, "'a'"),
        (pl.LazyFrame({"a": [1]}), TypeError, "eager"),
    ],
)
def test_bad_tables(X, error, message):
    with pytest.raises(error, match=message):
        Dataset(X, device="cpu")


def test_tables_that_do_not_fit_the_schema():
    reference = Dataset(pd.DataFrame({"a": [1.0], "b": [2.0]}), device="cpu")
    with pytest.raises(ValueError, match=r"X has 1 features, but \w+ is expecting 2 features as input"):
        Dataset([[1]], reference=reference)
    with pytest.raises(TypeError, match="'b' of X holds strings"):
        Dataset(pd.DataFrame({"a": [1.0], "b": ["2"]}), reference=reference)


def test_importing_loads_no_table_library_or_compiler():
    heavy = "{'pandas', 'pyarrow', 'polars', 'narwhals', 'numba', 'cupy'}"
    # scikit-learn is imported first, because what it loads is not ours to choose.
    script = "import sys, sklearn.base; known = set(sys.modules); import gpuboost.data; "
    subprocess.run(
        [sys.executable, "-c", script + f"assert not {heavy} & set(sys.modules) - known"], check=True
    )


def test_whole_decimals_are_exact_levels():
    ids = [2**60 + offset for offset in range(3)]
    table = pa.table({"id": pa.array([*map(Decimal, ids)], pa.decimal128(38))})
    assert Dataset(table, categorical_features=["id"], device="cpu").schema.levels == [ids]


def test_a_unit_of_time_may_have_a_multiplier():
    ticks = np.arange(5).astype("datetime64[10ms]")[:, None]
    assert Dataset(ticks, device="cpu").schema == Dataset(ticks.astype("datetime64[ms]"), device="cpu").schema
