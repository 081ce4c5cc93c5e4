"""Importances, the table of nodes, and working with scikit-learn's and shap's tools."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.inspection import partial_dependence, permutation_importance

from gpuboost import AdaBoostClassifier, AdaBoostRegressor, GPUBoostClassifier, GPUBoostRegressor
from support import PLAIN, classes_of, mixed_table, numeric_table

SMALL = PLAIN | {"n_estimators": 4, "max_depth": 5}


def leaf_from_table(nodes, row):
    """Follows a row of raw values down one tree's rows of `trees_to_table`."""
    node = nodes[0]
    while node["feature"] is not None:
        value = row[node["feature"]]
        if pd.isna(value):
            side = node["missing"]
        elif node["categories"] is not None:
            side = "left" if value in node["categories"] else "right"
        else:
            side = "left" if node["threshold"] is not None and value <= node["threshold"] else "right"
        assert nodes[node[side]]["depth"] == node["depth"] + 1
        node = nodes[node[side]]
    return node


@pytest.mark.parametrize("strategy", ["one_output_per_tree", "multi_output_tree"])
@pytest.mark.parametrize("levels", [40, 400])
def test_the_table_alone_reproduces_the_predictions(strategy, levels):
    frame, signal = mixed_table(levels=levels)
    targets = np.column_stack([500 + 90 * signal, 200 * frame["c"].isna() + 50 * frame["d"], -signal])
    model = GPUBoostRegressor(**SMALL, multi_strategy=strategy).fit(frame, targets)
    nodes, rows = model.trees_to_table().to_pylist(), frame[:200]
    added, leaves = np.zeros((len(rows), 3)), model.apply(rows)
    for tree in range(leaves.shape[1]):
        own = [node for node in nodes if node["tree"] == tree]
        for number, row in enumerate(rows.to_dict("records")):
            leaf = leaf_from_table(own, row)
            assert leaf["node"] == leaves[number, tree]
            added[number, slice(None) if leaf["output"] is None else leaf["output"]] += leaf["value"]
    assert nodes[-1]["round"] == 3
    np.testing.assert_allclose(added + targets.mean(axis=0), model.predict(rows), atol=1e-3)


def test_gain_and_cover_are_in_the_users_units():
    x, signal = numeric_table()
    y, unshrunk = 300 * signal, {"n_estimators": 1, "learning_rate": 1.0, "reg_lambda": 0.0}
    model = GPUBoostRegressor(**SMALL | unshrunk).fit(x, y)
    table = model.trees_to_table().to_pandas()
    assert table["gain"].sum() == pytest.approx(len(y) * (y.var() - (y - model.predict(x)).var()), rel=1e-4)
    assert table["cover"][0] == table["cover"][table["feature"].isna()].sum() == len(y)
    by_name = table.groupby("feature")["gain"].agg(["sum", "count"])
    by_name = by_name.reindex([f"x{column}" for column in range(6)], fill_value=0)
    np.testing.assert_allclose(model.feature_importances_, by_name["sum"] / table["gain"].sum())
    np.testing.assert_array_equal(model.importances("splits"), by_name["count"])
    with pytest.raises(ValueError, match="'gain' or 'splits'"):
        model.importances("weight")


def test_a_pairs_columns_share_its_importance():
    rng = np.random.default_rng(0)
    shop, day = rng.integers(30, size=6000), rng.integers(7, size=6000)
    frame = pd.DataFrame({"shop": shop.astype(str), "x": rng.normal(size=6000), "day": day.astype(str)})
    stump = {"n_estimators": 1, "max_depth": 1, "category_encoding": "target"}
    model = GPUBoostRegressor(**PLAIN | stump).fit(frame, rng.normal(size=(30, 7))[shop, day])
    root = model.trees_to_table().to_pylist()[0]
    assert root["feature"] in ("target(shop, day)", "target(day, shop)")
    assert abs(root["threshold"]) < 1 and root["missing"] is None
    assert model.feature_importances_.tolist() == model.importances("splits").tolist() == [0.5, 0, 0.5]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("kind", [GPUBoostClassifier, AdaBoostClassifier])
def test_a_model_without_splits_has_nothing_to_explain(kind):
    x, y = np.ones((8, 2)), np.arange(8) % 2
    model = kind(n_estimators=2, device="cpu").fit(x, y)
    assert model.feature_importances_.tolist() == [0, 0]
    assert not any(model.trees_to_table()["feature"].to_pylist())
    np.testing.assert_array_equal(model.shap_values(x), np.c_[np.zeros((8, 2)), model.predict_raw(x)])


def test_an_unfitted_model_has_no_importances():
    assert not hasattr(GPUBoostRegressor(), "feature_importances_")


@pytest.mark.parametrize(
    "model",
    [
        GPUBoostRegressor(**SMALL),
        GPUBoostClassifier(**SMALL),
        AdaBoostClassifier(n_estimators=10, device="cpu"),
        AdaBoostRegressor(n_estimators=5, device="cpu"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_scikit_learns_inspection_finds_what_matters(model):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=400), "noise": rng.normal(size=400)})
    frame["size"] = rng.choice(["large", "small"], size=400)
    model.fit(frame, (frame["x"] + (frame["size"] == "large") > 0.5).astype(int))
    rising = partial_dependence(model, frame, ["x"], grid_resolution=3)["average"][0]
    large, small = partial_dependence(model, frame, ["size"], categorical_features=["size"])["average"][0]
    assert rising[0] < rising[-1] and small < large
    assert (
        permutation_importance(model, frame, model.predict(frame), random_state=0).importances_mean.argmin()
        == 1
    )
    assert model.feature_importances_.argmin() == 1


@pytest.mark.parametrize("classes", [2, 3])
def test_the_shap_packages_plots_take_an_explanation(classes):
    shap, pyplot = pytest.importorskip("shap"), pytest.importorskip("matplotlib.pyplot")
    pyplot.switch_backend("agg")
    frame, signal = mixed_table(300)
    model = GPUBoostClassifier(**SMALL).fit(frame, np.array(["p", "q", "r"])[classes_of(signal, classes)])
    whole = model.explain(frame[frame.columns[::-1]])
    np.testing.assert_allclose(
        whole.values.sum(axis=1) + whole.base_values, model.predict_raw(frame), atol=1e-5
    )
    np.testing.assert_array_equal(whole.data[:, :6], frame[list("abcdef")])
    explanation = whole if classes == 2 else whole[:, :, "q"]

    def labels(plot, shown, axis):
        plot(shown, show=False)
        texts = [label.get_text() for label in getattr(pyplot.gcf().axes[0], axis).get_ticklabels()]
        pyplot.close("all")
        return texts

    for plot in (shap.plots.beeswarm, shap.plots.bar, shap.plots.violin):
        assert set(labels(plot, explanation, "yaxis")) == set(frame.columns)
    assert f"{frame['city'][0]} = city" in labels(shap.plots.waterfall, explanation[0], "yaxis")
    levels = {"(missing)", "colour0", "colour1", "colour2"}
    assert set(labels(shap.plots.scatter, explanation[:, "colour"], "xaxis")) == levels


def test_explain_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    x, signal = numeric_table(100)
    with pytest.raises(ImportError, match="shap extra"):
        GPUBoostRegressor(**SMALL).fit(x, signal).explain(x)
