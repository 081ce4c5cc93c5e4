import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from binning_oracles import assert_same, codes_of
from gpuboost.data import Dataset, Schema

X = np.arange(8.0).reshape(4, 2)
FRAME = pd.DataFrame(
    {"x": [-np.inf, 2, 5, np.nan], "mixed": ["a", np.inf, 0.5, True], "none": pd.Categorical([None] * 4)}
)


@pytest.mark.parametrize(
    "y, kind",
    [
        (["cat", "dog"] * 2, "U"),
        ([True, False] * 2, "b"),
        (np.uint8([0, 1, 3, 3]), "u"),
        (pd.Series(["cat", "dog"] * 2, dtype="category"), "O"),
        (pd.Series([-1, 1] * 2, dtype="Int64"), "i"),
        (pl.Series([-1, 1] * 2), "i"),
        (pa.chunked_array([[True], [False] * 3]), "b"),
        (pa.array(["cat", "dog"] * 2), "O"),
        (pd.DataFrame(X), "f"),
    ],
)
def test_labels_keep_their_type(device, y, kind):
    labels = Dataset(X, y, device=device).y
    assert labels.dtype.kind == kind and labels.tolist() == np.asarray(y).tolist()


@pytest.mark.parametrize(
    "argument, value, message",
    [
        ("y", [0, 1, np.nan, np.nan], "NaN.*row 2"),
        ("y", [[0, 1], [1, -np.inf], [0, 0], [0, 0]], "row 1 has -inf"),
        ("y", ["a", np.nan, "b", "b"], "row 1"),
        ("y", ["a", "b", "b", None], "row 3"),
        ("y", pd.array([True, None, True, True]), "row 1"),
        ("y", pa.array([1, 2, None, 3]), "row 2"),
        ("y", [1, 2, 3], "4 and 3"),
        ("y", np.ones((4, 1, 1)), "1-D or 2-D"),
        ("y", 1, "1-D or 2-D"),
        ("sample_weight", [1, np.inf, 1, 1], "row 1"),
        ("sample_weight", [1, 0, -1, -1], "negative.*row 2"),
        ("sample_weight", [0, 0, 0, 0], "zero"),
        ("sample_weight", [1, "2", 1, 1], "numbers.*row 1"),
        ("sample_weight", np.ones((4, 2)), "1-D"),
        ("base_margin", [0, 0, 0, None], "row 3"),
        ("qid", [np.nan, 1, 1, 1], "row 0"),
        ("event", [True], "4 and 1"),
    ],
)
def test_bad_row_arguments_are_named_with_their_first_row(argument, value, message):
    with pytest.raises(ValueError, match=f"{argument}.*{message}"):
        Dataset(X, device="cpu", **{argument: value})


def test_bad_labels_on_a_device(backend, device):
    with pytest.raises(ValueError, match=r"y .*row 2 has inf"):
        Dataset(X, backend.to_device(np.array([0, 1, np.inf, np.nan])), device=device)
    with pytest.raises(ValueError, match=r"sample_weight .*row 3 has -1"):
        Dataset(X, sample_weight=backend.to_device(np.array([0, 1, 1, -1])), device=device)


@pytest.mark.parametrize(
    "parameter, value",
    [
        *(("max_bin", value) for value in (1, 256, 31.0, True, None)),
        *(("categorical_features", value) for value in ("x", 0, None, ["y"], [3], [-1], [0.0], [True])),
        ("reference", X),
    ],
)
def test_bad_parameters(parameter, value):
    with pytest.raises((ValueError, TypeError), match=parameter):
        Dataset(FRAME, device="cpu", **{parameter: value})


@pytest.mark.parametrize("chosen", [["x"], [0], np.array([0, 1]), [True, False, False]])
def test_categorical_features_add_to_the_typed_ones(chosen):
    assert Dataset(FRAME, device="cpu").categorical_features == [1, 2]
    assert Dataset(FRAME, categorical_features=chosen, device="cpu").categorical_features == [0, 1, 2]


def test_a_reference_settles_the_parameters(device):
    reference = Dataset(X, max_bin=3, device=device)
    for given in reference, reference.schema:
        dataset = Dataset(X, reference=given, device=device)
        assert dataset.max_bin == 3 and not len(dataset._bins.columns)
        assert_same(dataset, reference)
    with pytest.raises(ValueError, match="max_bin is 4"):
        Dataset(X, max_bin=4, reference=reference)
    with pytest.raises(ValueError, match="numeric in the reference"):
        Dataset(X, categorical_features=[0], reference=reference)


def test_rows_of_weight_zero_leave_no_trace(device):
    extreme = pd.DataFrame({"x": [1e30] * 10, "mixed": ["z", 0.5] * 5, "none": "z"})
    weights, numbers = np.repeat([0, 2, 0], [3, 4, 7]), np.arange(14)
    padded = pd.concat([extreme[:3], FRAME.astype({"none": object}), extreme[3:]])
    dataset = Dataset(padded, numbers, sample_weight=weights, qid=numbers.astype(str), device=device)
    assert_same(dataset, Dataset(FRAME, device="cpu"))
    assert dataset.y.tolist() == [*map(dataset.source_row, range(len(dataset)))] == [3, 4, 5, 6]
    assert dataset.qid.tolist() == ["3", "4", "5", "6"] and dataset.sample_weight.tolist() == [2] * 4


@pytest.mark.parametrize("rows", [[2, 0, 0, -1], slice(1, None), np.array([True, False, True])])
def test_subsets(backend, device, rows):
    whole = Dataset(X, backend.to_device(X), sample_weight=[1, 0, 1, 1], event=[0, 1, 2, 3], device=device)
    subset, sources = whole.subset(rows), np.array([0, 2, 3])[rows]
    assert subset.schema is whole.schema and len(whole) == 3
    np.testing.assert_array_equal(codes_of(subset), codes_of(whole)[rows])
    np.testing.assert_array_equal(backend.to_host(subset.y), X[sources])
    assert subset.event.tolist() == [*map(subset.source_row, range(len(subset)))] == sources.tolist()


@pytest.mark.parametrize("rows", [[], [0.5], [[0]], [4], [True], slice(0)])
def test_bad_subsets(rows):
    with pytest.raises((ValueError, IndexError)):
        Dataset(X, device="cpu").subset(rows)


def test_a_schema_survives_pickle_and_strict_json():
    dataset = Dataset(FRAME, device="cpu")
    meta, arrays = dataset.schema.to_state()
    loaded = Schema.from_state(json.loads(json.dumps(meta, allow_nan=False)), arrays)
    for schema in loaded, pickle.loads(pickle.dumps(dataset.schema)):
        assert schema.levels == [None, [0.5, True, np.inf, "a"], []] and schema.widths.tolist() == [4, 5, 2]
        assert_same(Dataset(FRAME, reference=schema, device="cpu"), dataset)
    assert loaded != Dataset(FRAME.assign(x=[1, 2, 3, 3]), device="cpu").schema and loaded != meta


@pytest.mark.parametrize(
    "field, value",
    [
        *(("names", value) for value in (["a"], ["a", "a", "b"], [1, 2, 3], "abc")),
        *(("max_bin", value) for value in (2, 256, "255")),
        *(("levels", value) for value in (None, [None], [[], [], []], [None, "a", []], [None, [1, 1.0], []])),
        *(("levels", [None, [level], []]) for level in (None, np.nan, ["x"], {})),
        *(("edges", np.array(value)) for value in ([2.0, 1], [1, np.nan], [1, np.inf], [1.0], [1, 2], 1.0)),
        *(("edge_counts", np.array(value)) for value in ([3, -1, 0], [2.0, 0, 0], [2, 0], [])),
    ],
)
def test_invalid_states_are_refused(field, value):
    meta, arrays = Dataset(FRAME, device="cpu").schema.to_state()
    part = meta if field in meta else arrays
    part[field] = value
    with pytest.raises(ValueError, match="schema is invalid"):
        Schema.from_state(meta, arrays)
    del part[field]
    with pytest.raises(ValueError, match="schema is invalid"):
        Schema.from_state(meta, arrays)
