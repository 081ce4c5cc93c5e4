"""A model reads a later file as it read its training table, whichever tool and format each came from."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from commands import QUICK, runner  # noqa: F401
from gpuboost import Dataset, GPUBoostRegressor, load
from gpuboost.cli.missing import without_words
from support import PLAIN, assert_same_model

PLACES = np.arange(120) % 4
DAYS = pd.to_datetime(["2023-01-31", "2023-06-01", "2024-02-29", "2024-12-24"])


def saved_from_python(levels, **params):
    """Gives the table, and what the model predicts for it."""
    frame = pd.DataFrame({"c": np.asarray(levels)[PLACES], "x": 0})
    model = GPUBoostRegressor(**PLAIN | {"n_estimators": 5} | params).fit(frame, PLACES)
    model.save("m.gpb")
    assert len(set(model.predict(frame))) == 4
    return frame, model.predict(frame)


def predicted(run, words):
    result = run(f"predict m.gpb {words}")
    return np.array(result.out.split()[1:], float), result.err


def write_cells(cells):
    Path("t.csv").write_text("c,x\n" + "".join(f"{cell},0\n" for cell in cells))


@pytest.mark.parametrize(
    "levels, cells, options",
    [
        ([2134, 1002, 100000, -7], ["02134", "1002.0", "1e+05", "-7"], ""),
        ([2**62, 2**62 + 1, -(2**63), 3], None, ""),
        (np.array([2**64 - 1, 2**64 - 2, 0, 3], np.uint64), None, ""),
        (DAYS, DAYS.strftime("%Y-%m-%d"), ""),
        (DAYS, DAYS.strftime("%Y-%m-%d 00:00:00.000000 UTC"), ""),
        (DAYS, DAYS.strftime("%Y-%m-%d 01:00:00 +0100"), ""),
        (DAYS, DAYS.strftime("%d%b%Y").str.upper(), "--date-format %d%b%Y"),
        (DAYS, DAYS.strftime("%d/%m/%y"), "--date-format %d/%m/%y"),
        (["a  ", " b", "c", "d d "], None, ""),
    ],
)
def test_levels_are_known_however_a_csv_file_spells_them(run, levels, cells, options):
    _, expected = saved_from_python(levels, categorical_features=["c"])
    write_cells(levels if cells is None else cells)
    found, notes = predicted(run, f"t.csv {options}")
    assert (found.tolist(), notes) == (expected[:4].tolist(), "")


@pytest.mark.parametrize(
    "levels, note",
    [
        ([1, 2, 3, 4], "'A' in column 'c'"),
        (["", "a", "b", "A"], "'' of 'c'"),
        (["a ", "a", "b", "A"], "'a '"),
    ],
)
def test_a_level_that_cannot_be_matched_is_named(run, levels, note):
    saved_from_python(levels, categorical_features=["c"])
    write_cells(["1", "A"])
    assert note in predicted(run, "t.csv")[1]


def test_a_short_year_is_not_one_of_the_first_century(run):
    saved_from_python(DAYS)
    write_cells(["15/04/24"])
    assert "two digits" in run("predict m.gpb t.csv --date-format %d/%m/%Y", code=1).err


def test_sparks_timestamps_reach_the_year_9999(run):
    frame, expected = saved_from_python(np.array(["1900", "2000", "2024", "9999-12-31"], "M8[us]"))
    pq.write_table(pa.table(frame), "t.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert predicted(run, "t.parquet")[0].tolist() == expected.tolist()


def test_a_folders_name_may_be_a_number(run):
    frame, expected = saved_from_python([2021, 2022, 2023, 2024])
    frame.to_parquet("folder", partition_cols=["c"])
    assert predicted(run, "folder")[0].tolist() == sorted(expected)
    frame.assign(y=PLACES / 2).to_csv("t.csv", index=False)
    frame.assign(y=PLACES / 2, c="0" + frame["c"].astype(str)).to_parquet("padded", partition_cols=["c"])
    reports = [
        run(f"train t.csv --target y --out m.gpb --valid {name}", *QUICK).out for name in ("t.csv", "padded")
    ]
    assert reports[0] == reports[1]


def test_a_folder_with_a_log_of_deletions_is_refused(run):
    saved_from_python([1, 2, 3, 4])[0].to_parquet("folder", partition_cols=["x"])
    Path("folder/_delta_log").mkdir()
    assert "Delta Lake" in run("predict m.gpb folder", code=1).err


def test_no_row_is_lost_in_silence(run):
    table = np.arange(40.0).reshape(20, 2)
    GPUBoostRegressor(**PLAIN).fit(table, table[:, 0]).save("m.gpb")
    np.savetxt("t.csv", table, delimiter=",")
    assert "no header" in run("predict m.gpb t.csv", code=1).err
    pd.DataFrame([*table, [np.nan, np.nan]]).to_csv("t.csv", index=False)
    found, notes = predicted(run, "t.csv")
    assert len(found) == 20 and "line 22" in notes


@pytest.mark.parametrize("name", ["t.csv", "t.parquet", "t.feather"])
def test_missing_words_match_by_value_in_any_format(run, name):
    def write(number, word):
        frame = pd.DataFrame({"whole": [1, 2, 3, number], "text": ["a", word, "b", "c"]}).iloc[PLACES]
        frame = frame.assign(part=np.resize([0.5, number or np.nan, 1.5], 120), y=PLACES + np.arange(120) / 9)
        getattr(frame, f"to_{name[2:]}")(name, **{"index": False} if name != "t.feather" else {})

    write(None, None)
    run(f"train {name} --target y --out clean.gpb", *QUICK)
    expected = run(f"predict clean.gpb {name}").out
    write(-999, "unknown")
    run(f"train {name} --target y --out m.gpb --missing=-999 --missing unknown", *QUICK)
    assert_same_model(load("m.gpb"), load("clean.gpb"))
    assert run(f"predict m.gpb {name}").out == expected


@pytest.mark.parametrize(
    "values, word",
    [
        (pa.array(["a", "NA"], pa.string_view()), "NA"),
        (pa.array(["a", "NA"]).dictionary_encode(), "NA"),
        (pa.array([1, -999]).dictionary_encode(), "-999"),
        (pa.array([1, -999]), "-999.0"),
        (pa.array([1, -999], pa.int16()), "-999,0"),
        (pa.array([1, -99.9], pa.float32()), "-99.9"),
        (pa.array(np.float16([1, -999])), "-999"),
        (pa.array(["1", "-99.9"]).cast(pa.decimal128(5, 1)), "-99.9"),
        (pa.array(np.array(["2024", "1900"], "M8[D]")), "1900-01-01 00:00:00 UTC"),
        (pa.array(np.array(["2024", "1900"], "M8[ms]"), pa.timestamp("ms", "UTC")), "1900-01-01"),
    ],
)
def test_a_missing_word_matches_in_a_column_of_any_type(values, word):
    column = without_words(pa.chunked_array([values, values]), ["other", "0000-01-39", "1e99", word])
    assert column.to_pylist() == [values[0].as_py(), None] * 2


def test_a_stray_word_leaves_true_and_false_their_levels(run):
    _, expected = saved_from_python(np.array([True, False, None, 2], object), categorical_features=["c"])
    write_cells(["TRUE", "false", "unknown"])
    found, notes = predicted(run, "t.csv")
    assert found.tolist() == expected[:3].tolist() and "'unknown'" in notes


def test_a_null_among_text_labels_is_no_class(run):
    pd.DataFrame({"x": PLACES, "y": np.array(["a", "b"])[PLACES % 2]}).to_parquet("t.parquet")
    run("train t.parquet --target y --out m.gpb", *QUICK)
    pd.DataFrame({"x": [0, 1, 1], "y": ["a", "b", None]}).to_parquet("t.parquet")
    assert "missing" in run("evaluate m.gpb t.parquet", code=1).err
    with pytest.raises(ValueError, match="must not contain"):
        Dataset(np.ones((3, 1)), pq.read_table("t.parquet", read_dictionary=["y"], columns=["y"]))


def test_labels_may_be_a_dictionary_of_string_views():
    labels = pa.chunked_array(
        [pa.DictionaryArray.from_arrays([1, 0], pa.array(["a", "b"], pa.string_view()))]
    )
    assert Dataset(np.ones((2, 1)), labels).y.tolist() == ["b", "a"]


def test_a_true_or_false_target_is_the_same_in_any_spelling(run):
    frame = pd.DataFrame({"x": PLACES, "y": PLACES > 1})
    frame.to_parquet("t.parquet")
    text = frame.to_csv(index=False)
    Path("t.csv").write_text(text)
    Path("r.csv").write_text(text.replace("True", "TRUE").replace("False", "FALSE"))
    run("train t.csv --target y --out m.gpb", *QUICK)
    assert len({run(f"evaluate m.gpb {name}").out for name in ("t.csv", "r.csv", "t.parquet")}) == 1
    Path("r.csv").write_text(text + "1,NA\n")
    assert "line 122" in run("train r.csv --target y --out m.gpb", code=1).err
