import numpy as np
import pytest

from gpuboost import AdaBoostClassifier, GPUBoostClassifier, GPUBoostRegressor, plot
from support import PLAIN, classes_of, mixed_table

pyplot = pytest.importorskip("matplotlib.pyplot")

BAD_MATHS = r"$\oops$"  # drawing it fails if it is taken for a formula
FRAME, SIGNAL = mixed_table(500)
FRAME = FRAME.rename(columns={"e": BAD_MATHS, "c": "_c"}).assign(colour=FRAME["colour"].str[-1] + BAD_MATHS)


@pytest.fixture(autouse=True)
def figures():
    """Every figure must render."""
    pyplot.switch_backend("agg")
    yield
    try:
        for number in pyplot.get_fignums():
            pyplot.figure(number).canvas.draw()
    finally:
        pyplot.close("all")


@pytest.fixture(scope="module")
def model():
    estimator = GPUBoostRegressor(**PLAIN, n_estimators=8, max_depth=4, eval_metric=["mae", "rmse"])
    parts = [(FRAME[:400], SIGNAL[:400]), (FRAME[400:], SIGNAL[400:])]
    return estimator.set_params(early_stopping_rounds=3).fit(*parts[0], eval_set=parts)


@pytest.fixture(scope="module")
def adaboost():
    return AdaBoostClassifier(n_estimators=25, max_depth=2, device="cpu").fit(FRAME, SIGNAL > 0)


def names(ax):
    return [label.get_text() for label in ax.get_yticklabels()]


def test_learning_curves(model):
    given = pyplot.subplots()[1]
    assert plot.learning_curves(model, "mae", ax=given) is given
    *curves, best = given.lines
    assert [list(line.get_ydata()) for line in curves] == [
        each["mae"] for each in model.evals_result_.values()
    ]
    assert best.get_xdata()[0] == model.best_iteration_ + 1
    assert plot.learning_curves(model).get_ylabel() == "rmse"


@pytest.mark.parametrize("kind", ["gain", "splits"])
def test_importances_are_ranked_from_the_top(model, kind):
    ax, values = plot.importances(model, kind, max_features=5), model.importances(kind)
    assert [bar.get_width() for bar in ax.patches] == sorted(values, reverse=True)[:5]
    assert [values[FRAME.columns.get_loc(name)] for name in names(ax)] == sorted(values, reverse=True)[:5]
    assert ax.yaxis_inverted()


def test_the_summary_has_a_dot_for_every_value():
    labels = np.array([BAD_MATHS, "b", "c"])[classes_of(SIGNAL, 3)]
    model = GPUBoostClassifier(**PLAIN, n_estimators=3).fit(FRAME, labels)
    ax, values = plot.shap_summary(model, FRAME, output=0), model.shap_values(FRAME)[:, 0]
    assert set(names(ax)) == set(FRAME.columns) and BAD_MATHS in ax.get_xlabel()
    for name, dots in zip(names(ax), ax.collections, strict=True):
        np.testing.assert_array_equal(dots.get_offsets()[:, 0], values[:, FRAME.columns.get_loc(name)])
        is_grey = FRAME[name].isna() | (name in ("city", "colour"))
        np.testing.assert_array_equal(np.ma.getmaskarray(dots.get_array()), is_grey)
    with pytest.raises(ValueError, match="output must be an integer from 0 to 2"):
        plot.shap_summary(model, FRAME)


def test_a_tree_shows_its_nodes_down_to_the_depth(model):
    nodes = [node for node in model.trees_to_table().to_pylist() if node["tree"] == 1]

    def boxes(depth):
        return [
            text.get_text() for text in plot.tree(model, 1, max_depth=depth).texts if text.get_bbox_patch()
        ]

    whole = boxes(None)
    assert len(whole) == len(nodes) and len(boxes(1)) == 3
    for node in nodes:
        assert any(box.startswith(node["feature"] or f"{node['value']:.4g}") for box in whole)
    assert any(box.startswith("colour in") and BAD_MATHS in box for box in whole)


def test_margin_distributions_pass_through_the_error(adaboost):
    *curves, _ = plot.margins(adaboost, FRAME, SIGNAL > 0).lines
    assert [line.get_label() for line in curves] == ["1 round", "5 rounds", "25 rounds"]
    assert np.interp(0, *curves[-1].get_data()) == pytest.approx(1 - adaboost.score(FRAME, SIGNAL > 0))
    assert all(line.get_ydata()[-1] == 1 for line in curves)


def test_the_bound_is_drawn_above_the_error(adaboost):
    bound, error = (line.get_ydata() for line in plot.error_bound(adaboost, FRAME, SIGNAL > 0).lines)
    np.testing.assert_array_equal(bound, adaboost.training_error_bound_)
    assert error[-1] == pytest.approx(1 - adaboost.score(FRAME, SIGNAL > 0)) and (error < bound).all()


def test_mistakes_are_named_before_a_figure_is_made(model, adaboost):
    for call, message in [
        (lambda: plot.learning_curves(adaboost), "fit with eval_set"),
        (lambda: plot.learning_curves(model, "auc"), "'mae', 'rmse'"),
        (lambda: plot.tree(model, 8), "index must be"),
        (lambda: plot.importances(model, max_features=0), "max_features must be"),
        (lambda: plot.margins(adaboost, FRAME, SIGNAL > 0, [26]), "from 1 to 25"),
        (lambda: plot.error_bound(adaboost, FRAME), "both X and y"),
        (lambda: plot.error_bound(model), "of an AdaBoostClassifier"),
        (lambda: plot.tree(GPUBoostRegressor()), "not fitted"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            call()
    assert not pyplot.get_fignums()


@pytest.mark.parametrize("offset", [40.7, 5000])
def test_close_thresholds_are_told_apart(offset):
    x = offset + np.linspace(0, 0.01, 200)[:, None]
    model = GPUBoostRegressor(n_estimators=1, max_depth=3, device="cpu").fit(x, x[:, 0])
    assert (
        len({text.get_text().split("\n")[0] for text in plot.tree(model).texts if "≤" in text.get_text()})
        == 7
    )
