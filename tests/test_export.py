import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn.exceptions import NotFittedError

from gpuboost import AdaBoostClassifier, AdaBoostRegressor, GPUBoostClassifier, GPUBoostRegressor, load
from gpuboost.export.splits import ExportError, used_features
from gpuboost_kernels.portable.routing import pack_rule
from problems import problems
from runtimes import Onnx, XGBoost
from support import PLAIN, classes_of, mixed_table, numeric_table

SMALL = PLAIN | {"n_estimators": 6, "max_depth": 4, "n_jobs": 1}
FLOAT32 = np.finfo(np.float32)


@pytest.fixture(params=[XGBoost, Onnx])
def runtime(request, tmp_path):
    return request.param(tmp_path)


@pytest.fixture
def booster(tmp_path):
    return XGBoost(tmp_path)


@pytest.fixture
def onnx(tmp_path):
    return Onnx(tmp_path)


def single(x):
    """Numbers in float32, which is all that the runtimes see of them."""
    if isinstance(x, pd.DataFrame):
        return x.astype(dict.fromkeys(x.select_dtypes(float), np.float32))
    return x.astype(np.float32)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=2e-6 * np.abs(expected).max())


def assert_reproduced(runtime, model, x, base_margin=None):
    x, predict = single(x), getattr(model, "predict_proba", model.predict)
    assert_close(runtime.linked(model, x, base_margin), predict(x, base_margin=base_margin))


def used_kinds(model):
    derived = model.model_.encoding.derived
    return {
        (derived[feature].kind, derived[feature].columns)
        for feature in used_features(model.model_.trees)
        if feature in derived
    }


def paired_table(rows=6000):
    """The target depends on a city, on a shop in that city, and on a day of a month."""
    rng = np.random.default_rng(0)
    city, shop = rng.integers(40, size=rows), np.minimum(rng.geometric(0.1, size=rows), 30)
    month, day = rng.integers(8, size=rows), rng.integers(20, size=rows)
    y = rng.normal(size=(8, 20))[month, day] + rng.normal(size=(40, 31))[city, shop] + np.cos(city)
    frame = pd.DataFrame({"city": city, "shop": shop}).astype(str).assign(month=month / 10, day=day * 1.0)
    return frame.mask(rng.random(frame.shape) < 0.02), y


# Losses


@pytest.mark.parametrize("problem", problems(), ids=str)
def test_every_objective_is_reproduced(runtime, problem):
    x, y, columns = problem.data()
    model = problem.estimator(**SMALL).fit(x, y, **columns)
    if problem.objective == "normal" and isinstance(runtime, XGBoost):
        with pytest.raises(ExportError, match="link of the Normal loss; use to_onnx"):
            runtime.load(model)
        return
    assert_reproduced(runtime, model, x)
    stretch = 2 if problem.objective == "exponential" and isinstance(runtime, XGBoost) else 1
    assert_close(runtime.raw(model, single(x)), stretch * model.predict_raw(single(x)))


def test_quantiles_that_cross_are_sorted(runtime):
    x, y = numeric_table(60)
    model = GPUBoostRegressor(objective="quantile", quantile=[0.45, 0.5, 0.55], **SMALL).fit(x, y)
    assert (np.diff(model.predict_raw(x)) < -0.01).any()
    assert_reproduced(runtime, model, x)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("algorithm", ["samme", "real"])
def test_adaboost_votes(runtime, algorithm, classes):
    x, signal = numeric_table(400)
    model = AdaBoostClassifier(n_estimators=8, max_depth=2, algorithm=algorithm, device="cpu")
    assert_reproduced(runtime, model.fit(x, classes_of(signal, classes)), x)


def test_a_model_without_trees(runtime):
    x = np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (5, 1))
    with pytest.warns(UserWarning):
        model = AdaBoostClassifier(device="cpu").fit(x, x[:, 0] != x[:, 1])
    assert_reproduced(runtime, model, x)


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
def test_outputs_keep_their_units_and_offsets(runtime, strategy):
    x, signal = numeric_table(400)
    y, offsets = np.column_stack([900 + 64 * signal, -32 * signal, 9 * x[:, 0]]), single(20 * x[:, 3:6])
    model = GPUBoostRegressor(multi_strategy=strategy, **SMALL).fit(x, y, base_margin=offsets)
    assert_reproduced(runtime, model, x, offsets)


def test_exposure_is_added_to_the_intercept(runtime):
    x, signal = numeric_table(400)
    offsets = single(x[:, 3] / 2)
    model = GPUBoostRegressor(objective="poisson", **SMALL)
    assert_reproduced(runtime, model.fit(x, np.rint(9 * np.exp(signal / 4)), base_margin=offsets), x, offsets)


# Routing


def neighbours(values):
    """Each value's nearest float32, and the next one on either side."""
    with np.errstate(over="ignore"):
        nearest = np.asarray(values).astype(np.float32)
        return np.concatenate(
            [nearest, *(np.nextafter(nearest, np.float32(end)) for end in (-np.inf, np.inf))]
        )


def test_every_threshold_routes_every_float32_as_we_do(runtime):
    """One stump for each threshold and side for missing values, adding a distinct whole number."""
    tiny, huge = float(FLOAT32.smallest_subnormal), float(FLOAT32.max)
    sizes = [
        1e-60,
        tiny,
        3 * tiny,
        1e-38,
        0.1,
        1,
        20270103,
        20270104,
        1.8e9,
        1.8e9 + 1,
        huge,
        1e39,
        1e300,
        np.inf,
    ]
    values = np.array([0, *sizes, *np.negative(sizes), np.nan])
    model = GPUBoostRegressor(**SMALL | {"n_estimators": 1, "max_depth": 1}).fit(values[:, None], values > 0)
    fitted, edges = model.model_, model.model_.schema.edges[0]
    stumps = []
    for number, (threshold, missing_left) in enumerate(np.ndindex(len(edges) + 2, 2), 1):
        links = fitted.trees.forest.links.copy()
        links[0, 0] = pack_rule(0, threshold, missing_left, 0)
        forest = fitted.trees.forest._replace(links=links, values=np.float32([[0], [0], [number]]))
        stumps.append(replace(fitted.trees, forest=forest))
    model.model_ = replace(fitted, trees=fitted.trees.joined(stumps), start=np.zeros(1, np.float32))
    x = neighbours([*edges, *values, -0.0])[:, None]
    np.testing.assert_array_equal(runtime.raw(model, x), model.predict_raw(x))


def test_being_missing_is_the_signal(runtime):
    x, signal = numeric_table(400)
    model = GPUBoostRegressor(**SMALL).fit(x, signal + 9 * np.isnan(x[:, 2]))
    x[:50, 2], x[50:100, 2], x[100:150, :2] = np.inf, -np.inf, np.nan
    assert_reproduced(runtime, model, x)


def test_onnx_in_float64_separates_close_dates(onnx):
    seconds = 1_800_000_000 + np.arange(200) % 8
    frame, y = pd.DataFrame({"when": pd.to_datetime(seconds, unit="s")}), 1e9 + seconds % 2
    model = GPUBoostRegressor(**SMALL).fit(frame, y)
    result = onnx.run(model, pd.DataFrame({"when": seconds}), precision="float64")["prediction"]
    assert np.ptp(result) > 0.5
    np.testing.assert_allclose(result, model.predict(frame), rtol=0, atol=1e-5)


# Categories


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_bin": 16},
        {"multi_strategy": "multi_output_tree"},
        {"category_encoding": "target"},
        {"category_encoding": "auto", "grow_policy": "symmetric", "min_child_weight": 0},
    ],
    ids=str,
)
def test_categories_match_by_value(runtime, params):
    frame, signal = mixed_table(1000, levels=90)
    frame["flag"] = np.where(frame["d"] > 0, "yes", None)
    everything = [[*frame]]  # a constraint, even this one, rules out pairs
    model = GPUBoostClassifier(**SMALL | params, interaction_constraints=everything)
    model.fit(frame, classes_of(signal, 3))
    assert_reproduced(runtime, model, frame)
    few = frame[frame["city"] > "city7"]
    assert_reproduced(runtime, model, few.assign(city=pd.Categorical(few["city"], few["city"].unique())))


@pytest.mark.parametrize(
    "levels",
    [
        ["", "nan", "é", "z", "東京", 'a "b"\n'],
        [-3, 0, 7, 2**24 + 1],
        [5, 2**60, 2**60 + 1],
        [0.1, 2, 3.5],
        [False, True],
    ],
    ids=str,
)
def test_kinds_of_level(runtime, levels):
    column = pd.Categorical(np.resize(np.array(levels, object), 120).tolist())
    frame = pd.DataFrame({"kind": column})
    model = GPUBoostRegressor(**SMALL).fit(frame, column.codes * 1.0)
    expected = model.predict(frame)
    assert len(np.unique(expected)) == len(levels)
    if isinstance(runtime, XGBoost) and not all(type(level) is int for level in levels):
        frame["kind"] = column.rename_categories({2: "2"}).rename_categories(str)
    assert_close(runtime.linked(model, frame), expected)


def test_a_matrix_with_categorical_columns(runtime):
    """XGBoost takes a level's place among the sorted levels, and ONNX the level itself."""
    x, signal = numeric_table(400)
    x[:, 1] = 10 * x[:, 1]
    model = GPUBoostRegressor(categorical_features=[1], **SMALL).fit(x, signal)
    levels, places = np.unique(x[:, 1], return_inverse=True)
    x[:40, 1], places[:40] = 12345, len(levels) + 3
    expected = model.predict(single(x))
    if isinstance(runtime, XGBoost):
        x[:, 1] = places
    assert_close(runtime.linked(model, single(x)), expected)


def test_xgboost_without_stored_levels_takes_sorted_codes(booster):
    frame, y = mixed_table(500)
    model = GPUBoostRegressor(**SMALL).fit(frame, y)
    model.to_xgboost(booster.path, store_levels=False)
    assert not any(
        json.loads(booster.path.read_bytes())["learner"]["gradient_booster"]["model"]["cats"].values()
    )
    codes = {
        name: frame[name].astype("category").cat.codes.replace(-1, np.nan) for name in ("city", "colour")
    }
    loaded = xgboost.Booster({"nthread": 1}, model_file=booster.path)
    assert_close(
        loaded.inplace_predict(frame.assign(**codes).to_numpy(np.float32)), model.predict(single(frame))
    )


def test_onnx_looks_up_statistics_counts_and_pairs(onnx):
    frame, y = paired_table()
    model = GPUBoostRegressor(n_estimators=30, device="cpu", n_jobs=1).fit(frame, y)
    assert {("target", (0,)), ("target", (0, 1)), ("target", (2, 3))} <= used_kinds(model)
    assert "count" in {kind for kind, _ in used_kinds(model)}
    others = frame.apply(np.random.default_rng(0).permutation)
    others.loc[:99, "city"], others.loc[50:149, "shop"], others.loc[120:199, "day"] = "new", "new", np.inf
    assert_reproduced(onnx, model, pd.concat([frame, others]))


def test_nothing_to_learn(runtime):
    frame = pd.DataFrame({"empty": pd.Categorical([None] * 20, ["a"]), "constant": 1.0})
    model = GPUBoostRegressor(**SMALL).fit(frame, np.arange(20))
    assert_close(runtime.linked(model, frame), np.full(20, 9.5))


# Names and labels


def test_column_names_are_kept_exactly(runtime):
    names = ["price, net", "x[0]", "age<30", "a b", "a_b", "価格"]
    x, y = numeric_table(300)
    frame = pd.DataFrame(x, columns=names)
    model = GPUBoostRegressor(**SMALL).fit(frame, y)
    loaded = runtime.load(model)
    kept = (
        loaded.feature_names if isinstance(runtime, XGBoost) else [each.name for each in loaded.get_inputs()]
    )
    assert kept == names
    assert_reproduced(runtime, model, frame)


def test_onnx_outputs_give_way_to_columns_of_the_same_name(onnx):
    x, y = numeric_table(300)
    frame = single(pd.DataFrame(x[:, :3], columns=["prediction", "raw", "constant_0"]))
    model = GPUBoostRegressor(**SMALL).fit(frame, y)
    results = onnx.run(model, frame)
    assert [*results] == ["prediction_", "raw_"]
    assert_close(results["prediction_"], model.predict(frame))


@pytest.mark.parametrize(
    "labels",
    [[0, 1, 3], [-1, 1], ["cat", "dög"], [False, True], [1.0, 2.0], ["only"], [[0, 1], [1, 1], [0, 0]]],
    ids=str,
)
def test_onnx_labels(onnx, labels):
    x, signal = numeric_table(300)
    model = GPUBoostClassifier(**SMALL).fit(x, np.array(labels)[classes_of(signal, len(labels))])
    results, expected = onnx.run(model, x), model.predict(single(x))
    assert results["label"].tolist() == expected.tolist()
    assert results["label"].dtype == (object if expected.dtype.kind == "U" else expected.dtype)
    assert_close(results["probabilities"], model.predict_proba(single(x)))


# XGBoost's own tools


@pytest.mark.parametrize("params", [{}, {"grow_policy": "symmetric", "min_child_weight": 0, "max_depth": 7}])
def test_xgboost_explains_the_model(booster, params):
    x, y = numeric_table(200)
    model = GPUBoostRegressor(**SMALL | params).fit(x, y)
    loaded, others = booster.load(model), single(numeric_table(200, seed=1)[0])
    contributions = loaded.predict(xgboost.DMatrix(others, nthread=1), pred_contribs=True)
    assert_close(contributions.sum(axis=1), model.predict_raw(others))
    np.testing.assert_allclose(contributions[:, -1], model.predict_raw(x).mean(), atol=1e-4)
    gains = loaded.get_score(importance_type="total_gain")
    ours = model.model_.trees.forest.gains.sum() * model.model_.units.scale**2
    assert sum(gains.values()) == pytest.approx(ours, rel=1e-4)


def test_xgboost_rounds_are_our_rounds(booster):
    x, signal = numeric_table(300)
    full, short = (
        GPUBoostClassifier(**SMALL | {"n_estimators": rounds}).fit(x, classes_of(signal, 3))
        for rounds in (6, 2)
    )
    first = booster.load(full).inplace_predict(single(x), iteration_range=(0, 2))
    assert_close(first, short.predict_proba(single(x)))


def test_xgboost_writes_back_the_trees_that_it_read(booster):
    loaded = booster.load(GPUBoostRegressor(**SMALL).fit(*mixed_table(500)))
    ours, theirs = (
        json.loads(text)["learner"]["gradient_booster"]["model"]
        for text in (booster.path.read_bytes(), loaded.save_raw("json"))
    )
    assert ours.keys() == theirs.keys()
    for mine, read in zip(ours["trees"], theirs["trees"], strict=True):
        assert mine.pop("tree_param") == read.pop("tree_param")
        assert mine.keys() == read.keys()
        for name, values in mine.items():
            with np.errstate(over="ignore"):
                np.testing.assert_allclose(np.float32(values), read[name], rtol=1e-6, atol=1e-40)


def test_the_xgboost_file_is_strict_json(booster):
    x, _ = numeric_table(300)
    booster.load(GPUBoostRegressor(**SMALL).fit(x, np.isnan(x[:, 2])))
    document = json.loads(booster.path.read_bytes(), parse_constant=pytest.fail)
    root = document["learner"]["gradient_booster"]["model"]["trees"][0]["split_conditions"][0]
    assert root < float(FLOAT32.min)


# Refusals


def test_a_refusal_leaves_the_old_file(runtime):
    runtime.path.write_text("old")
    with pytest.raises(ExportError, match="weighted median"):
        runtime.load(AdaBoostRegressor(n_estimators=2, device="cpu").fit(*numeric_table(100)))
    with pytest.raises(NotFittedError):
        runtime.load(GPUBoostRegressor())
    mixed = pd.DataFrame({"kind": pd.Categorical([1, "1"] * 10)})
    with pytest.raises(ExportError, match="'kind' has '1' both as a string and as a number"):
        runtime.load(GPUBoostRegressor(**SMALL).fit(mixed, np.arange(20) % 2))
    assert [path.read_text() for path in runtime.path.parent.iterdir()] == ["old"]


def test_what_xgboost_cannot_express(booster):
    with pytest.raises(ExportError, match=r"\(\w+, \w+\), which is looked up from two columns"):
        booster.load(GPUBoostRegressor(n_estimators=3, device="cpu").fit(*paired_table()))
    x, y = numeric_table(100)
    for factor in (1e60, 1e-60):
        with pytest.raises(ExportError, match="float32"):
            booster.load(GPUBoostRegressor(**SMALL).fit(x, y * factor))
    with pytest.raises(ExportError, match="control character"):
        booster.load(GPUBoostRegressor(**SMALL).fit(pd.DataFrame({"a\x01": y}), y))
    with pytest.raises(ValueError, match="UBJSON"):
        GPUBoostRegressor(**SMALL).fit(x, y).to_xgboost(booster.path.with_suffix(".ubj"))


def test_what_onnx_cannot_express(onnx):
    x, y = numeric_table(100)
    with pytest.raises(ExportError, match="column 1 has an empty name"):
        onnx.load(GPUBoostRegressor(**SMALL).fit(pd.DataFrame(x[:, :2], columns=["a", ""]), y))
    with pytest.raises(ValueError, match="precision must be"):
        onnx.load(GPUBoostRegressor(**SMALL).fit(x, y), precision="float16")


def test_xgboost_reads_a_sparse_matrix_as_gpuboost_does(tmp_path):
    rng = np.random.default_rng(0)
    x = scipy.sparse.csr_matrix(
        rng.integers(-1, 3, (500, 6)) * (rng.random((500, 6)) < 0.8), dtype=np.float32
    )
    GPUBoostRegressor(**SMALL).fit(x, x @ np.arange(6.0)).save(tmp_path / "m.gpb")
    model = load(tmp_path / "m.gpb")
    for table in x, x.toarray():
        assert XGBoost(tmp_path).load(model).inplace_predict(table) == pytest.approx(
            model.predict(x), abs=1e-4
        )
    model.to_xgboost(tmp_path / "dense.json", sparse=False)
    missing = np.full((1, 6), np.nan)
    found = xgboost.Booster(model_file=tmp_path / "dense.json").inplace_predict(missing)
    assert found == pytest.approx(model.predict(missing), abs=1e-4)
    model.set_params(warm_start=True, n_estimators=model.n_estimators_ + 1).fit(x.toarray(), np.arange(500))
    with pytest.raises(ExportError, match="warm start mixed"):
        model.to_xgboost(tmp_path / "dense.json")
    x.data[0], model.warm_start = np.nan, False
    with pytest.raises(ExportError, match="stored NaN"):
        model.fit(x, np.arange(500)).to_xgboost(tmp_path / "dense.json")


def test_xgboost_keeps_small_leaves_beside_a_large_offset(tmp_path):
    x, signal = numeric_table(500)
    x = x.astype(np.float32)
    model = GPUBoostRegressor(**SMALL | {"n_estimators": 100, "learning_rate": 0.02}).fit(x, 1e6 + signal)
    assert XGBoost(tmp_path).raw(model, x) == pytest.approx(model.predict(x), abs=2**-4)  # one float32 step


def test_xgboost_takes_a_column_of_ids_as_missing_categories(tmp_path):
    frame = pd.DataFrame({"x": np.arange(300.0), "id": [f"user{number}" for number in range(300)]})
    frame["kind"] = pd.Categorical(["a", "b"] * 150)
    model = GPUBoostRegressor(n_estimators=3, device="cpu").fit(frame, frame["x"])
    model.to_xgboost(tmp_path / "model.json")
    blank = frame.assign(id=pd.Categorical([None] * 300, [""]))
    found = xgboost.Booster(model_file=tmp_path / "model.json").inplace_predict(blank)
    np.testing.assert_allclose(found, model.predict(frame), 1e-5)


def test_onnx_takes_numeric_ids_as_numbers(onnx):
    frame = pd.DataFrame({"x": np.arange(300.0), "id": np.arange(300.0)})
    model = GPUBoostRegressor(**SMALL, categorical_features=["id"]).fit(frame, frame["x"])
    assert [each.type for each in onnx.load(model).get_inputs()] == ["tensor(float)"] * 2
    assert_reproduced(onnx, model, frame)
