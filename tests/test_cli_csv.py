"""CSV as people save it gives the clean file's model, or a message that names the cause."""

import csv
import io
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from commands import QUICK, runner  # noqa: F401
from gpuboost import GPUBoostRegressor, load
from gpuboost.cli import cells, csv_file
from gpuboost.cli.arguments import parser
from gpuboost.cli.csv_blocks import regular_columns
from gpuboost.cli.csv_source import CsvSource
from gpuboost.cli.source import Kind, Request
from support import assert_same_model

CLEAN = """area,income,change,city,code,sold,garden,price
134.65,12500,-0.755,Zürich,007,2024-07-23,true,17272.5
68.5,1250,0.25,New York,012,2024-01-02,false,9100.25
,88000,1.125,O'Fallon,120,2024-03-14,true,12000.75
27.25,900,-1.5,Zürich,007,2024-11-30,false,4300.5
190.75,43210,0.5,,120,2024-05-06,false,15800.5
99.5,7000,2.25,New York,012,2024-02-29,true,11050.25
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
DAY_FIRST = re.sub(r"(\d{4})-(\d\d)-(\d\d)", r"\3/\2/\1", CLEAN)
TRAIN = "train t.csv --target price --out m.gpb"


@pytest.fixture(autouse=True, params=["one block", "a block for each row"])
def blocks(request, monkeypatch):
    """What earlier blocks have shown lets later ones take short cuts, which must change nothing."""
    if request.param != "one block":
        monkeypatch.setattr(csv_file, "CHARACTERS_PER_COLUMN", 0)
        monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 0)
        monkeypatch.setattr(cells, "MANY_CELLS", 0)


def inserted(line):
    return "".join([HEADER, *ROWS[:2], line, *ROWS[2:]])


def grouped(text, spelling):
    return re.sub(r"(?<![\d-])(\d{1,2})(\d{3})(?=[,;])(?![,;]\d+\n)", spelling, text)


def save(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2).replace("5\n", "5\r", 1).rstrip(),
    "title": "Sales by price, 2024\n\n" + CLEAN,
    "padded title": "price;;;;;;;\n;;;;;;;\n" + EUROPEAN,
    "separator line": "sep=;\n" + EUROPEAN,
    "empty rows": "\n" + inserted("\n,,,,,,,\n  \n") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "quotes": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "pandas index": "".join([f",{HEADER}", *(f"{number},{row}" for number, row in enumerate(ROWS))]),
    "thousands commas": grouped(CLEAN, r'"\1,\2"'),
    "thousands points": grouped(EUROPEAN, r"\1.\2"),
    "thousands spaces": grouped(EUROPEAN, "\\1\N{NO-BREAK SPACE}\\2"),
    "signs and exponents": CLEAN.replace(",-", ",\N{MINUS SIGN}").replace("900", "+9E+02"),
    "NA": CLEAN.replace("\n,", "\nN/A,"),
    "capital booleans": CLEAN.replace("true", "TRUE"),
    "times": CLEAN.replace("07-23", "07-23T02:00:00.000000000+02:00").replace("01-02", "01-02 00:00"),
}
WITH_OPTIONS = {
    "--encoding cp1252": CLEAN.encode("cp1252"),
    "--encoding utf-16": CLEAN.encode("utf-16"),
    "--delimiter ~": CLEAN.replace(",", "~"),
    "--missing unknown": CLEAN.replace("\n,", "\nunknown,"),
    "--date-format %d/%m/%Y": DAY_FIRST,
}


@pytest.mark.parametrize(
    "content, options",
    [pytest.param(content, "", id=name) for name, content in SAME.items()]
    + [pytest.param(content, options, id=options) for options, content in WITH_OPTIONS.items()],
)
def test_the_same_model_and_predictions(run, content, options):
    assert content != CLEAN
    save(CLEAN, "clean.csv")
    frame = pd.read_csv("clean.csv", dtype={"code": str}, parse_dates=["sold"])
    expected = GPUBoostRegressor(n_estimators=4, max_depth=4).fit(frame.iloc[:, :-1], frame["price"])
    save(content)
    run(f"{TRAIN} {options}", *QUICK)
    assert_same_model(load("m.gpb"), expected)
    assert load("m.gpb").model_.schema == expected.model_.schema
    assert run(f"predict m.gpb t.csv {options}").out == run("predict m.gpb clean.csv").out


@pytest.mark.parametrize(
    "content, message",
    [
        (CLEAN.replace("68.5", "about 68"), "line 3 has 'about 68' in column 'area'.*--missing 'about 68'"),
        (CLEAN.replace("68.5", "#DIV/0!"), "line 3 has '#DIV/0!'"),
        (re.sub(r"\n(\d)", r"\n$\1", CLEAN), r"line 2 has '\$134.65'.*plain numbers"),
        (CLEAN.replace("-1.5", "(1.5)"), r"line 5 has '\(1.5\)'"),
        (CLEAN.replace("68.5", "2024-05-06"), "line 3 has '2024-05-06'.*numbers are expected"),
        (CLEAN.replace("68.5", '"68,5"'), "line 2 has '134.65'.*but line 3 has '68,5'"),
        (CLEAN.replace("68.5", "68,5"), "line 3: .* has 9 cells, but the header .* has 8"),
        (CLEAN + "Exported on Monday\n", "line 8: 'Exported on Monday' has 1 cell"),
        (CLEAN.replace("New", '"New', 1), "line 3: a quoted cell does not end"),
        (DAY_FIRST, "line 2 has '23/07/2024'.*--date-format"),
        (CLEAN.replace("02-29", "02-30"), "'sold' has a date that does not exist.*2024-02-30"),
        (CLEAN.replace("income", "area"), "more than one column named 'area'"),
        (CLEAN.encode("cp1252"), "not UTF-8.*--encoding"),
        (CLEAN.encode("utf-16-le").replace(b"\xfc", b"u"), "not UTF-8.*--encoding"),
        (HEADER, "has no rows"),
        ("", "is empty"),
    ],
    ids=lambda value: "" if len(value) > 60 else None,
)
def test_the_same_message_from_train_and_predict(run, content, message):
    save(CLEAN)
    run(TRAIN, *QUICK)
    save(content)
    for command in (TRAIN, "predict m.gpb t.csv"):
        assert re.search(message, run(command, code=1).err)


def edges(feature=0):
    return load("m.gpb").model_.schema.edges[feature].tolist()


@pytest.mark.parametrize("mark, other", [".,", ",."])
def test_ambiguous_numbers_need_an_option(run, mark, other):
    save(f"x;price\n1{mark}000;1\n2{mark}000;2\n")
    assert f"line 2 has '1{mark}000' in column 'x', which could be" in run(TRAIN, code=1).err
    run(f"{TRAIN} --decimal {mark}", *QUICK)
    assert edges() == [1.5]
    run(f"{TRAIN} --decimal {other}", *QUICK)
    assert edges() == [1500]


def test_what_settles_ambiguous_numbers_is_reported(run):
    save("x,price\n1.000,1\n2.000,2\n")
    assert "read as a fraction" in run(TRAIN, *QUICK).err and edges() == [1.5]
    save("x;price\n1.000;1,5\n2.000;2\n")
    assert "read as thousands, since line 2 has '1,5'" in run(TRAIN, *QUICK).err and edges() == [1500]
    assert "not a number with --decimal '.'" in run(f"{TRAIN} --decimal .", code=1).err


def test_semicolons_when_every_cell_has_a_comma(run):
    save("Report, May\nx;price\n1,5;2,5\n2,5;3,5\n")
    run(TRAIN, *QUICK)
    assert edges() == [2]


def test_a_code_reads_the_same_in_a_file_where_it_looks_like_a_number(run):
    save("code,price\n" + "007,1.5\n7,5.5\n120,9.5\nNA,20.5\n" * 2)
    trained = run(TRAIN, *QUICK, "reg_lambda=0", "category_encoding=sets")
    assert "read as categories; for numbers, pass --numeric code" in trained.err
    everything = run("predict m.gpb t.csv").out.splitlines()[1:5]
    assert len(set(everything)) == 4
    for code, expected in zip(["007", "7", "120", "NA"], everything, strict=True):
        save(f"code\n{code}\n", "one.csv")
        assert run("predict m.gpb one.csv").out.splitlines()[1:] == [expected]
    run(f"{TRAIN} --numeric code", *QUICK)
    assert edges() == [63.5]


def test_integer_categories_are_exact(run):
    save(f"id,price\n{2**53},1.5\n{2**53 + 1},5.5\n3.0,9.5\n,7.5\n")
    run(f"{TRAIN} --categorical id", *QUICK)
    assert load("m.gpb").model_.schema.levels == [[3, 2**53, 2**53 + 1]]
    save(f"id\n{2**53}\n{2**53 + 1}\n3\nnew\n", "new.csv")
    assert run("predict m.gpb new.csv").out == run("predict m.gpb t.csv").out


def test_numbers_among_many_placeholders_are_not_categories(run):
    save("x,price\n" + "unknown,1.5\n" * 5 + "3,2.5\n")
    assert "--missing unknown" in run(TRAIN, code=1).err
    save("x,price\na,1.5\nb,1.5\nc,1.5\n3,2.5\n")
    assert "line 5 has '3' in column 'x', but most of the column is text" in run(TRAIN, *QUICK).err


@pytest.mark.parametrize(
    "content, code, message",
    [
        (
            re.sub(r"2024-(\d\d)-(\d\d)", r"45\1", CLEAN),
            1,
            "'sold' holds no dates, but in training it held dates",
        ),
        (CLEAN.replace("007", "7"), 0, "2 of 6 rows have a value of 'code' that training did not have"),
        (inserted("-,-,,,,,,$\n"), 0, "line 4 has no value for any feature"),
        (inserted("\n"), 0, "empty rows are skipped, such as line 4"),
        (CLEAN + "520,1,1,Total,,,,69524.75\n", 0, "line 8 has 'Total'"),
    ],
    ids=["serial dates", "lost zeros", "units row", "empty row", "totals"],
)
def test_what_a_spreadsheet_did_is_reported(run, content, code, message):
    save(CLEAN)
    run(TRAIN, *QUICK)
    save(content)
    assert message in run("predict m.gpb t.csv", code=code).err


def test_line_numbers_count_titles_gaps_and_line_breaks_in_cells(run):
    save('Title\n\nx,note,price\n1,"two\nlines",1.5\n\n2,b,\n')
    assert "'price' must have no missing or infinite value, but line 7 has" in run(TRAIN, code=1).err


def column_of(texts):
    save("x;y\n" + "".join(f"{text};0\n" for text in texts))
    source = CsvSource(Path("t.csv"), parser().parse_args(["predict", "m", "t", "--delimiter", ";"]), [])
    return pa.concat_tables(source.parts([Request("x", Kind.FEATURE)], "")).column(0).to_pylist()


@pytest.mark.parametrize(
    "texts, expected",
    [
        (["1", "2", f"{2**53 + 1}"], [1, 2, 2**53 + 1]),
        (["1", "2", "0.5", "3"], [1.0, 2.0, 0.5, 3.0]),
        (["1", "2", "007"], ["1", "2", "007"]),
        (["0.5", "1.50", *"abcd"], ["0.5", "1.50", *"abcd"]),
        (["0.5", "nan", "NA", "", "1,000.5", "1e3"], [0.5, None, None, None, 1000.5, 1000.0]),
        (["0,5", "1,250", "1.250"], [0.5, 1.25, 1250.0]),
    ],
)
def test_a_late_cell_still_decides_the_type(run, texts, expected):
    assert repr(column_of(texts)) == repr(expected)


@pytest.mark.parametrize("first, last", [("1", "0x10"), ("0.5", "nan(1)"), ("0.5", "+nan")])
def test_what_only_pyarrow_takes_for_a_number_is_refused(run, first, last):
    with pytest.raises(ValueError, match=re.escape(f"line 4 has '{last}'")):
        column_of([first, first, last])


@settings(max_examples=300, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.sampled_from(["a", ",", "a,b\n", '"', '"a"', " ", "\xa0", "\r", "\n"]), min_size=1).map(
        "".join
    )
)
def test_pyarrow_splits_a_block_as_python_does_or_declines(text):
    if columns := regular_columns(text, ",", 2, threads=1):
        reader = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True, strict=True)
        expected = [tuple(cell.strip() or None for cell in row) for row in reader]
        assert [*zip(*(column.to_pylist() for column in columns), strict=True)] == expected
        assert reader.line_num == len(expected)


def test_a_block_with_plain_quotes_is_left_to_pyarrow():
    columns = regular_columns('"a,""b""", 1\r\n"",2', ",", 2, threads=1)
    assert [column.to_pylist() for column in columns] == [['a,"b"', None], ["1", "2"]]


def test_the_model_remembers_how_its_file_was_read(run):
    Path("t.csv").write_text("x,price\n" + "-999,100\n1.500,1\n2.500,2\n3.500,3\n" * 20)
    run(f"{TRAIN} --task regression --missing=-999 --decimal , --set n_estimators=20 learning_rate=1")
    assert "Pass --decimal" in run("predict m.gpb t.csv --out p.csv", code=1).err
    run("predict m.gpb t.csv --decimal , --keep x --out p.csv")
    assert pd.read_csv("p.csv")["x"][0] == -999
    assert pd.read_csv("p.csv")["prediction"][:4].round().tolist() == [100, 1, 2, 3]
