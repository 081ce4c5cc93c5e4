import io
import json
import os
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

import gpuboost
from commands import QUICK, runner  # noqa: F401
from emulator import Emulator
from gpuboost import GPUBoostClassifier, GPUBoostRegressor, devices, load
from gpuboost.cli import csv_file, main, spool
from gpuboost.data import stored
from support import assert_same_model, classes_of, mixed_table

FRAME, SIGNAL = mixed_table(300, levels=5)
SAME = {"n_estimators": 4, "max_depth": 4}
TRAIN = "train t.csv --target y --out m.gpb"


def write(name="t.csv", **columns):
    table = FRAME.assign(**{"y": SIGNAL} | columns)
    getattr(table, {"csv": "to_csv", "gz": "to_csv", "parquet": "to_parquet"}[name.split(".")[-1]])(
        name, index=False
    )
    return table


def read(text):
    return pd.read_csv(io.StringIO(text), engine="pyarrow")


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(stored, "PART_ROWS", 128)
    monkeypatch.setattr(csv_file, "CHARACTERS_PER_COLUMN", 1024)
    monkeypatch.setattr(csv_file, "BLOCK_CHARACTERS", 0)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.feather", "stream.arrow", "folder"])
def test_every_format_gives_the_model_and_predictions_of_python(run, name):
    frame = FRAME.assign(day=pd.date_range("2024-01-01", periods=300, freq="7h"), flag=SIGNAL > 1)
    table = pa.table(write("t.csv.gz" if "gz" in name else "t.csv", day=frame["day"], flag=frame["flag"]))
    os.mkdir("folder")
    for path, part in [
        ("t.parquet", table),
        ("folder/0.parquet", table[:70]),
        ("folder/1.parquet", table[70:]),
    ]:
        pq.write_table(part, path)
    for path, opener in [("t.feather", pa.ipc.new_file), ("stream.arrow", pa.ipc.new_stream)]:
        with opener(path, table.schema) as writer:
            writer.write_table(table, 100)
    assert "Task: regression" in run(f"train {name} --target y --out m.gpb", *QUICK).out
    expected = GPUBoostRegressor(**SAME).fit(frame, SIGNAL)
    assert_same_model(load("m.gpb"), expected)
    np.testing.assert_array_equal(
        read(run(f"predict m.gpb {name}").out)["prediction"], expected.predict(frame)
    )


@pytest.mark.parametrize("compression", [None, "zstd"])
def test_an_arrow_file_of_any_types_gives_the_model_of_its_table(run, compression):
    codes = np.arange(300) % 7
    words = pa.array([f"w{code}" if code else None for code in codes])
    table = pa.table(
        {
            "unused": pa.array([[1]] * 300),
            "y": pa.array(np.where(SIGNAL + codes > 3, "yes", "no"), pa.string_view()),
            "view": words.cast(pa.string_view()),
            "polars": words.cast(pa.string_view()).dictionary_encode(),
            "bytes": words.cast(pa.binary()),
            "level": pa.array(codes * 5).dictionary_encode(),
            "second": pa.array(np.arange(300), pa.timestamp("s")),
            "price": pa.array(SIGNAL).cast(pa.decimal128(9, 2)),
            "nothing": pa.nulls(300),
        }
    )
    options = pa.ipc.IpcWriteOptions(compression=compression)
    with pa.ipc.new_file("t.arrow", table.schema, options=options) as writer:
        writer.write_table(table, 70)
    run("train t.arrow --target y --ignore unused --out m.gpb", *QUICK)
    expected = GPUBoostClassifier(**SAME).fit(table.drop_columns(["unused", "y"]), table["y"].to_pylist())
    assert_same_model(load("m.gpb"), expected)


def test_a_csv_files_temporary_copy_is_gone_before_boosting(run, monkeypatch):
    spools, fit, spooled = [], GPUBoostRegressor.fit, spool.mmap

    def mapped(*arguments, **options):
        spools.append(weakref.ref(mapping := spooled(*arguments, **options)))
        return mapping

    def checked(estimator, dataset):
        assert [each() for each in spools] == [None, None]
        return fit(estimator, dataset)

    monkeypatch.setattr(spool, "mmap", mapped)
    monkeypatch.setattr(GPUBoostRegressor, "fit", checked)
    write()
    run(TRAIN, *QUICK)


def test_each_device_gives_the_same_output(run, cuda):
    write(y=SIGNAL > 0)
    outputs = []
    for device in ("cpu", cuda):
        assert f"on {device}" in run(TRAIN, "--device", device, *QUICK).out
        outputs.append([run(f"{verb} m.gpb t.csv --device {device}").out for verb in ("predict", "evaluate")])
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize(
    "target, options, estimator, columns",
    [
        (classes_of(SIGNAL, 2), "", "GPUBoostClassifier", "prediction probability_0 probability_1"),
        (classes_of(SIGNAL, 9), "--task regression", "GPUBoostRegressor", "prediction"),
        (classes_of(SIGNAL, 9), "--set objective=poisson", "GPUBoostRegressor", "prediction"),
        (classes_of(SIGNAL, 100), "", "GPUBoostRegressor", "prediction"),
        (
            np.where(SIGNAL > 0, "a", "b"),
            "--adaboost",
            "AdaBoostClassifier",
            "prediction probability_a probability_b",
        ),
        (SIGNAL, "--adaboost", "AdaBoostRegressor", "prediction"),
        (
            SIGNAL,
            "--set objective=quantile quantile=[0.1,0.9]",
            "GPUBoostRegressor",
            "quantile_0.1 quantile_0.9",
        ),
        (SIGNAL, "--set objective=normal", "GPUBoostRegressor", "prediction variance"),
        (classes_of(SIGNAL, 3), "--query group", "GPUBoostRanker", "prediction"),
        (np.exp(SIGNAL), "--event seen", "GPUBoostSurvival", "prediction"),
    ],
)
def test_tasks(run, target, options, estimator, columns):
    table = write(y=target, group=[f"q{row % 20}" for row in range(300)], seen=np.arange(300) % 4 > 0)
    run(f"{TRAIN} {options}", *QUICK)
    assert f"Estimator: {estimator}" in run("info m.gpb").out
    assert list(read(run("predict m.gpb t.csv").out)) == columns.split()
    results = json.loads(run("evaluate m.gpb t.csv --json").out)
    assert np.isfinite([*results.values()]).all()
    if estimator != "AdaBoostRegressor":  # which has no `evaluate`
        model = load("m.gpb")
        roles = {"GPUBoostRanker": {"qid": table["group"]}, "GPUBoostSurvival": {"event": table["seen"]}}
        features = table[model.feature_names_in_]
        expected = model.evaluate(features, target, metrics=[*results], **roles.get(estimator, {}))
        assert results == pytest.approx(expected, 1e-5)


@pytest.mark.parametrize("classes, options", [(2, ""), (3, ""), (2, "--adaboost"), (3, "--adaboost")])
def test_classes_and_their_probabilities_are_those_of_the_library(run, classes, options):
    table = write(y=classes_of(SIGNAL, classes))
    run(f"{TRAIN} {options}", *QUICK)
    run("predict m.gpb t.csv --out p.parquet")
    model, written = load("m.gpb"), pd.read_parquet("p.parquet")
    assert np.array_equal(written.pop("prediction"), model.predict(table))
    assert np.array_equal(written, model.predict_proba(table))


def test_weights_offsets_and_column_choices(run):
    rng = np.random.default_rng(0)
    extra = {"w": rng.integers(3, size=300), "o": rng.normal(size=300), "zip": classes_of(SIGNAL, 4)}
    table = write(**extra)
    run(f"{TRAIN} --weight w --offset o --ignore a b --categorical zip --set max_bin=16", *QUICK)
    features = table.drop(columns=["y", "w", "o", "a", "b"])
    expected = GPUBoostRegressor(**SAME, max_bin=16, categorical_features=["zip"])
    expected.fit(features, SIGNAL, extra["w"], base_margin=extra["o"])
    assert_same_model(load("m.gpb"), expected)
    predicted = expected.predict(features, base_margin=extra["o"])
    np.testing.assert_array_equal(read(run("predict m.gpb t.csv").out)["prediction"], predicted)
    error = metrics.mean_absolute_error(SIGNAL, predicted, sample_weight=extra["w"])
    assert json.loads(run("evaluate m.gpb t.csv --metric mae --json").out) == {
        "mae": pytest.approx(error, 1e-5)
    }


def test_a_refitted_model_reports_its_best_held_out_round(run):
    write(y=SIGNAL)
    printed = run(TRAIN).out
    assert f"Validation rmse: {load('m.gpb').best_score_:.6g}" in printed


def test_evaluate_agrees_with_validation_and_with_scikit_learn(run):
    table = write(y=np.array(["007", "1", "x"])[classes_of(SIGNAL, 3)])
    valid = table[table["y"] != "x"]  # by itself, it would seem to hold numbers
    valid.to_csv("v.csv", index=False)
    trained = run(f"{TRAIN} --valid v.csv", *QUICK)
    model, results = load("m.gpb"), json.loads(run("evaluate m.gpb v.csv --json --metric log_loss error").out)
    assert f"Validation log_loss: {results['log_loss']:.6g}" in trained.out
    expected = metrics.log_loss(valid["y"], model.predict_proba(valid), labels=model.classes_)
    assert results == pytest.approx({"log_loss": expected, "error": 1 - model.score(valid, valid["y"])}, 1e-5)


def test_evaluate_keeps_the_precision_of_a_shifted_target(run):
    write(y=SIGNAL + 1e9)
    run(TRAIN, *QUICK)
    expected = metrics.root_mean_squared_error(SIGNAL + 1e9, load("m.gpb").predict(FRAME))
    assert json.loads(run("evaluate m.gpb t.csv --json").out)["rmse"] == pytest.approx(expected, 1e-5)


def test_models_saved_from_python(run):
    numbers = FRAME.select_dtypes("number")
    numbers.assign(y=SIGNAL > 0).to_csv("t.csv", index=False)
    model = GPUBoostClassifier(**SAME).fit(numbers, SIGNAL > 0)
    model.save("named.gpb")
    GPUBoostClassifier(**SAME).fit(numbers.to_numpy(), SIGNAL > 0).save("unnamed.gpb")
    named = run("evaluate named.gpb t.csv")
    assert "the target is 'y'" in named.err and named.out == run("evaluate unnamed.gpb t.csv --target y").out
    assert "6 unnamed features" in run("predict unnamed.gpb t.csv", code=1).err
    scores = read(run("predict unnamed.gpb t.csv --keep y --raw").out)["score"]
    np.testing.assert_array_equal(scores, model.predict_raw(numbers))


@pytest.mark.parametrize("name", ["p.csv", "p.tsv", "p.parquet", "p.arrow"])
def test_text_comes_back_unchanged(run, name):
    labels, ids = (
        np.array(["007", "=1+1", 'a,"b"'])[classes_of(SIGNAL, 3)],
        [f"{row:04}" for row in range(300)],
    )
    write(y=labels, id=ids)
    run(f"{TRAIN} --ignore id", *QUICK)
    result = run(f"predict m.gpb t.csv --keep id --out {name}")
    if is_text := name.endswith("sv"):
        written = pd.read_csv(name, dtype=str, sep="\t" if "tsv" in name else ",")
    else:
        written = pd.read_parquet(name) if "parquet" in name else pa.ipc.open_file(name).read_pandas()
    assert written["id"].tolist() == ids and list(written["prediction"]) == list(load("m.gpb").predict(FRAME))
    assert ("--escape-formulas" in result.err) == is_text


def test_formulas_can_be_escaped(run):
    write(y=np.where(SIGNAL > 0, "=1+1", "-5"))
    run(f"{TRAIN} --task classification", *QUICK)
    assert set(read(run("predict m.gpb t.csv --escape-formulas").out)["prediction"]) == {"'=1+1", "-5"}


@pytest.mark.parametrize(
    "command, message",
    [
        ("train none.csv --target y --out m.gpb", "none.csv: No such file"),
        ("train t.csv --target yy --out m.gpb", "no column 'yy'; did you mean 'y'"),
        ("train t.csv --target c --out m.gpb", "column 'c' must have no missing or infinite value, but line"),
        ("train t.csv --target name --out m.gpb", "pass --task classification"),
        ("train t.csv --target y --out t.csv", "also an input"),
        ("train t.csv --target y --out link.csv", "also an input"),
        ("train . --target y --out m.gpb", "inside the input folder"),
        ("train none.csv --target y --out none/m.gpb", "cannot write"),
        ("train none.csv --target y --out .", "not a plain file"),
        ("train none.csv --target y --out m.gpb --set num_leaves=3", "use 'max_leaves'"),
        ("train none.csv --target y --out m.gpb --set max_depth=deep", "max_depth must be"),
        ("train m.gpb --target y --out n.gpb", "not a CSV, Parquet or Arrow file"),
        (f"{TRAIN} --device gpu", "device must be"),
        (f"{TRAIN} --task ranking", "needs --query"),
        (f"{TRAIN} --task classification --set objective=poisson", "objective=poisson is for regression"),
        (f"{TRAIN} --set objective=poisson", f"but line {np.argmax(SIGNAL < 0) + 2} has -"),
        (f"{TRAIN} --weight y", "both --target and --weight"),
        (f"{TRAIN} --valid short.csv", "short.csv has no column 'b'"),
        ("predict m.gpb short.csv --out p.csv", "short.csv has no column 'b'"),
        ("predict t.csv t.csv --out p.csv", "not a gpuboost model"),
        ("predict m.gpb t.csv --out m.gpb", "also an input"),
        ("predict m.gpb t.csv --out p.xlsx", "must end in"),
        ("predict m.gpb bad.parquet --out p.csv", "cannot read bad.parquet as Parquet"),
        ("predict m.gpb bad.arrow --out p.csv", "cannot read bad.arrow as Arrow"),
        ("predict m.gpb t.csv --offset c --out p.csv", "column 'c' must have no missing"),
        ("evaluate m.gpb t.csv --metric auc", "not 'auc'"),
        ("evaluate m.gpb t.csv --query city", "--query is for ranking"),
    ],
)
def test_an_error_names_its_cause_and_changes_no_file(run, command, message):
    write().assign(name=[f"n{row}" for row in range(300)]).to_csv("t.csv", index=False)
    run(f"{TRAIN} --ignore name", *QUICK)
    for name in ("short.csv", "p.csv", "bad.parquet", "bad.arrow"):
        Path(name).write_text("a,y\n1,2\n")
    os.symlink("t.csv", "link.csv")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command, code=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_prediction_leaves_the_old_file(run, monkeypatch, number):
    write("t.parquet")
    run("train t.parquet --target y --out m.gpb", *QUICK)
    Path("p.csv").write_text("old")
    sizes = []

    def predict(self, table):
        sizes.append(len(table))
        if len(sizes) == 2:
            signal.getsignal(number)(number, None)
        return np.zeros(len(table))

    monkeypatch.setattr(GPUBoostRegressor, "predict", predict)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    assert run("predict m.gpb t.parquet --out p.csv", code=130).err == "gpuboost: interrupted\n"
    signal.signal(signal.SIGINT, previous)
    assert sizes == [128, 128] and Path("p.csv").read_text() == "old"
    assert sorted(os.listdir()) == ["m.gpb", "p.csv", "t.parquet"]


def test_a_model_of_several_targets_predicts_but_is_not_evaluated(run):
    write()
    GPUBoostRegressor(**SAME).fit(FRAME, np.column_stack([SIGNAL, -SIGNAL])).save("m.gpb")
    assert list(read(run("predict m.gpb t.csv").out)) == ["prediction_0", "prediction_1"]
    assert "several targets" in run("evaluate m.gpb t.csv", code=1).err


def test_a_target_of_lists_is_refused(run):
    write("t.parquet", y=[[0, 1]] * 300)
    assert "'y' must have one value a row" in run("train t.parquet --target y --out m.gpb", code=1).err


def test_progress(run):
    write()
    assert not run(TRAIN, *QUICK).err
    shown = run(f"{TRAIN} --progress", *QUICK).err + run("predict m.gpb t.csv --progress").err
    assert all(f"{stage}: 100%" in shown for stage in ("Converting", "Reading", "Boosting", "Predicting"))


def test_info_lists_the_gpus_or_says_why_there_are_none(run, monkeypatch):
    def open_gpu(number):
        if number >= count:
            raise RuntimeError("the driver is too old")
        return Emulator()

    monkeypatch.setattr(devices, "open_gpu", open_gpu)
    count = 0
    assert "cuda: not usable: the driver is too old\n--device auto: cpu" in run("info").out
    count = 2
    assert "cuda:1: compute capability 9.0, 16.0 GiB free\n--device auto: cuda:0" in run("info").out


@pytest.mark.parametrize("command", ["", "train", "predict", "evaluate", "info"])
def test_help(capsys, command):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert capsys.readouterr().out.startswith(f"usage: gpuboost {command}")


def test_as_a_process(tmp_path):
    command = [sys.executable, "-m", gpuboost.__name__, "info", "none.gpb"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "gpuboost: error: none.gpb: No such file or directory\n")


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_its_own_process_does_without_pandas_and_gives_the_same_model(run, name):
    numbers = np.random.default_rng(0).integers(0, 5, 200)
    frame = pd.DataFrame(
        {
            "when": pd.to_datetime(numbers * (10**15 + 1), utc=True),
            "kind": pd.Categorical(np.roll(numbers, 1)).rename_categories([*"abcde"]),
            "count": pd.array(np.where(numbers == 4, None, np.roll(numbers, 2)), "Int64"),
            "y": numbers + np.roll(numbers, 1) * np.roll(numbers, 2) / 2,
        }
    )
    (frame.to_csv if name == "t.csv" else frame.to_parquet)(name, index=False)
    words = ["train", name, "--target", "y", "--device", "cpu", *QUICK, "--out"]
    run(" ".join([*words, "here.gpb"]))
    command = [sys.executable, "-X", "importtime", "-m", gpuboost.__name__, *words, "there.gpb"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "pandas.core" not in imports
    assert run(f"predict here.gpb {name}").out == run(f"predict there.gpb {name}").out
