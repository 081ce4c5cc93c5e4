import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from binning_oracles import assert_same
from gpuboost import Dataset, GPUBoostClassifier
from gpuboost.data import parquet_files, stored
from gpuboost.data.edges import SAMPLE_ROWS, sample_rows
from support import PLAIN, assert_same_model, mixed_table


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(stored, "PART_ROWS", 700)


def write(table, folder, cuts=(), row_group_size=None):
    folder.mkdir(exist_ok=True)
    for number, (start, stop) in enumerate(zip([0, *cuts], [*cuts, len(table)], strict=True)):
        pq.write_table(table[start:stop], folder / f"{number}.parquet", row_group_size=row_group_size)
    return folder


def varied_table(rows=2000):
    frame, signal = mixed_table(rows, levels=300)
    rng = np.random.default_rng(1)
    frame["zip"] = rng.integers(2**60, 2**60 + 9, rows)
    frame["day"] = pd.to_datetime(rng.integers(10**9, size=rows), unit="s")
    frame["flag"] = pd.array(rng.choice([True, False, None], rows), "boolean")
    frame["size"] = pd.Categorical(rng.choice(["s", "m"], rows), ["unused", "m", "s"])
    frame["nothing"] = None
    weights = rng.integers(3, size=rows) * (np.arange(rows) // 700 != 1)
    frame.loc[weights == 0, ["a", "colour"]] = 1e30, "only without weight"
    labels = np.where(signal > 0, "007", "no")
    return pa.table(frame.assign(y=labels, w=weights, offset=signal, q=np.arange(rows) // 9, seen=signal > 1))


def assert_identical(streamed, expected):
    assert_same(streamed, expected)
    np.testing.assert_array_equal(*(each.backend.to_host(each.level_codes) for each in (streamed, expected)))
    for name in ("y", "sample_weight", "base_margin", "qid", "event"):
        np.testing.assert_array_equal(getattr(streamed, name), getattr(expected, name), strict=True)


@pytest.mark.parametrize("cuts, row_group_size", [((), None), ((0, 1, 1, 1500), 97)])
@pytest.mark.parametrize("weight", [None, "w"])
def test_it_is_the_table_in_memory(device, small_parts, tmp_path, cuts, row_group_size, weight):
    table = varied_table()
    roles = {"base_margin": "offset", "qid": "q", "event": "seen"} | (
        {"sample_weight": weight} if weight else {}
    )
    options = {"categorical_features": ["zip"], "max_bin": 63, "device": device}
    features = table.drop_columns(["y", *roles.values()])
    expected = Dataset(features, table["y"], **{role: table[name] for role, name in roles.items()}, **options)
    streamed = Dataset.from_parquet(write(table, tmp_path, cuts, row_group_size), "y", **roles, **options)
    assert_identical(streamed, expected)
    assert len(streamed.level_codes) == 1 and streamed.source_row(500) == expected.source_row(500)


@pytest.mark.parametrize("weighted", [False, True])
def test_values_that_the_sample_missed_get_bins(tmp_path, weighted):
    rows, rng = 3 * SAMPLE_ROWS, np.random.default_rng(0)
    weights = rng.integers(0 if weighted else 1, 5, rows)
    kept = np.flatnonzero(weights)
    rare = np.zeros(rows)
    rare[np.delete(kept, sample_rows(len(kept)))[[3, -3]]] = 1, 2
    table = pa.table({"x": rng.normal(size=rows), "rare": rare, "text": rare.astype(str), "w": weights})
    streamed = Dataset.from_parquet(write(table, tmp_path, [70_000], 30_000), sample_weight="w", device="cpu")
    assert_identical(streamed, Dataset(table.drop_columns("w"), sample_weight=weights, device="cpu"))
    assert streamed.schema.edges[1].tolist() == [0.5, 1.5]


def test_a_wide_table_is_read_in_blocks_of_columns(small_parts, tmp_path):
    values = np.random.default_rng(0).integers(9, size=(900, 150)).astype(np.float32)
    table = pa.table(
        {f"x{i}": column.astype(str) if 64 <= i < 130 else column for i, column in enumerate(values.T)}
    )
    assert_identical(Dataset.from_parquet(write(table, tmp_path), device="cpu"), Dataset(table, device="cpu"))


def test_the_default_model_is_the_same(small_parts, tmp_path):
    table = varied_table().select(["a", "c", "city", "colour", "y"])
    model = GPUBoostClassifier(n_estimators=5, device="cpu")
    streamed = Dataset.from_parquet(write(table, tmp_path, [333]), "y", device="cpu")
    expected = GPUBoostClassifier(**model.get_params()).fit(table.drop_columns("y"), table["y"])
    assert_same_model(model.fit(streamed), expected)
    assert model.classes_.tolist() == ["007", "no"]


def test_a_reference_settles_the_features(small_parts, tmp_path):
    table = varied_table()
    train = Dataset(table.select(["city", "a"])[:500], table["y"][:500], device="cpu")
    valid = Dataset.from_parquet(write(table, tmp_path), "y", reference=train)
    assert_identical(valid, Dataset(table, table["y"], reference=train))
    assert GPUBoostClassifier(n_estimators=2, **PLAIN).fit(train, eval_set=[valid]).evals_result_
    with pytest.raises(ValueError, match="those of the reference"):
        Dataset.from_parquet(tmp_path, "y", features=["a"], reference=train)


def test_chosen_features_and_several_targets(tmp_path):
    table = varied_table()
    streamed = Dataset.from_parquet(write(table, tmp_path) / "0.parquet", ["b", "a"], features=["e", "city"])
    assert_identical(
        streamed, Dataset(table.select(["e", "city"]), np.column_stack([table["b"], table["a"]]))
    )


def test_files_may_type_a_column_differently(tmp_path):
    pd.DataFrame({"n": [1, 2], "s": [None, None]}, index=[7, 3]).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"n": [0.5, None], "s": pd.Categorical(["u", "v"])}).to_parquet(tmp_path / "b.parquet")
    pl.DataFrame({"s": ["v"], "n": np.int8([4])}).write_parquet(tmp_path / "c.parquet")
    (tmp_path / "_SUCCESS").touch()
    table = pa.table({"n": [1, 2, 0.5, None, 4], "s": [None, None, "u", "v", "v"]})
    assert_identical(Dataset.from_parquet(tmp_path), Dataset(table))
    listed = [tmp_path / "c.parquet", tmp_path / "b.parquet"]
    assert_identical(Dataset.from_parquet(listed, features=["n", "s"]), Dataset(table.take([4, 2, 3])))


def test_partition_folders_are_columns(tmp_path):
    table = pa.table({"x": range(6), "year": [2, 10, 2, 10, 3, 3], "kind": list("aabbab")})
    pq.write_to_dataset(table, tmp_path, ["year", "kind"])
    table = pq.read_table(tmp_path)
    assert_identical(
        Dataset.from_parquet(tmp_path, "kind"), Dataset(table.drop_columns("kind"), table["kind"])
    )


def test_partition_folders_keep_their_leading_zeros(tmp_path):
    table = pa.table({"x": range(4), "code": ["01", "1", "001", "10"], "year": [1, 1, 2, 2]})
    pq.write_to_dataset(table, tmp_path, ["code", "year"])
    assert Dataset.from_parquet(tmp_path).schema.levels == [None, ["001", "01", "1", "10"], [1, 2]]


def test_parts_are_bounded_and_columns_are_read_at_most_twice(small_parts, tmp_path, monkeypatch):
    scan, reads = parquet_files.ParquetFiles.scan, []

    def watched(files, names):
        reads.extend(names)
        for part in scan(files, names):
            assert len(part) <= 700
            yield part

    monkeypatch.setattr(parquet_files.ParquetFiles, "scan", watched)
    Dataset.from_parquet(write(varied_table(), tmp_path), "y", features=["a", "city"])
    assert sorted(reads) == ["a", "a", "city", "y"]


def test_the_progress_bar(tmp_path, capsys):
    Dataset.from_parquet(write(varied_table(), tmp_path), "y")
    assert not capsys.readouterr().err
    Dataset.from_parquet(tmp_path, "y", verbose=True)
    assert "Reading: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    "second, arguments, message",
    [
        ({"x": [1], "y": [1]}, {"target": "yy"}, "no column 'yy'; did you mean 'y'"),
        ({"x": [1], "y": [1]}, {"target": "y", "features": ["x", "y"]}, "both the target and a feature"),
        ({"x": [1], "y": [1]}, {"target": ["x", "y"]}, "no column to use"),
        ({"x": [1], "y": [1]}, {"features": "x"}, "a list"),
        ({"x": [1], "y": [1]}, {"target": np.ones(3)}, "names of columns"),
        ({"x": [1], "y": [None]}, {"target": "y"}, "y must not contain NaN.*row 2"),
        ({"y": [1]}, {}, r"b\.parquet has no column 'x'"),
        ({"x": ["one"], "y": [1]}, {}, r"'x' is int64 in .*a\.parquet but text in .*b\.parquet"),
    ],
)
def test_errors_name_the_cause(tmp_path, second, arguments, message):
    pq.write_table(pa.table({"x": [1, 2], "y": [0, 1]}), tmp_path / "a.parquet")
    pq.write_table(pa.table(second), tmp_path / "b.parquet")
    with pytest.raises((ValueError, TypeError), match=message):
        Dataset.from_parquet(tmp_path, **arguments)


def test_unusable_files(tmp_path):
    with pytest.raises(ValueError, match="has no rows"):
        Dataset.from_parquet(tmp_path)
    with pytest.raises(FileNotFoundError):
        Dataset.from_parquet(tmp_path / "a.parquet")
    pq.write_table(pa.table({"x": [[1]]}), tmp_path / "a.parquet")
    with pytest.raises(TypeError, match=r"'x'.*not supported"):
        Dataset.from_parquet(tmp_path)
    (tmp_path / "notes.txt").write_text("not a table at all")
    with pytest.raises(ValueError, match=r"cannot read .*notes\.txt as Parquet"):
        Dataset.from_parquet(tmp_path)
