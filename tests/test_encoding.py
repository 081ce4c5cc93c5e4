"""Ordered target statistics, counts and pairs."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest

from gpuboost import Dataset, GPUBoostRegressor, load
from gpuboost.encoding import Encoding, cells, learn_encoding, ordered
from gpuboost.encoding.learning import encoded_columns
from gpuboost.encoding.residuals import Residuals
from gpuboost.encoding.sample import Sample
from gpuboost.losses.cox import Cox
from gpuboost.losses.examples import Examples, Units
from gpuboost.losses.log_loss import BinaryLogLoss, SoftmaxLogLoss
from gpuboost.losses.ranking import Pairwise
from gpuboost.losses.squared_error import SquaredError
from gpuboost.losses.tweedie import Poisson
from gpuboost.model.model import add_start
from support import PLAIN, classes_of, fit_on_every_device

SHOP, COLOUR, SIZE = range(3)


def shops(rows=3000, levels=300, seed=0):
    """A category with more levels than codes, a small one and a number. Both categories have gaps."""
    rng = np.random.default_rng(seed)
    shop, colour, size = rng.integers(levels, size=rows), rng.integers(5, size=rows), rng.normal(size=rows)
    frame = pd.DataFrame({"shop": shop.astype(str), "colour": colour.astype(str), "size": size})
    frame.loc[::29, "shop"] = frame.loc[::31, "colour"] = None
    return frame, np.cos(shop * 2.4) + colour / 3 + size / 2 + rng.normal(size=rows) / 2


def crossed(rows=4000, strength=1.0, seed=0):
    """An effect that shows only in the pair of columns 0 and 2, beside effects of single columns."""
    rng = np.random.default_rng(seed)
    shop, colour, day = (rng.integers(count, size=rows) for count in (40, 30, 6))
    frame = pd.DataFrame({"shop": shop.astype(str), "colour": colour.astype(str), "day": day})
    pair = np.random.default_rng(1).normal(size=(40, 6))
    return frame, strength * pair[shop, day] + np.cos(colour) + np.sin(shop) + rng.normal(size=rows) / 2


def problem(frame, y, loss=None, device="cpu", start=None, units=None, **options):
    """Examples whose scores are at the start, and their loss."""
    loss, targets = loss or SquaredError(), np.reshape(y, (len(y), -1)).astype(float)
    dataset = Dataset(frame, y, device=device, **options)
    backend, units = dataset.backend, units or loss.units(targets, dataset.shard)
    examples = Examples(backend, dataset, targets, dataset.sample_weight, loss.outputs, units)
    start = np.asarray(loss.start(examples) if start is None else start, np.float32)
    backend.run(add_start(backend, start, examples.rows.scores))
    return examples, loss


def learned(examples, loss, mode="target", seed=0, sets=True, pairs=True):
    encoding, bins = learn_encoding(examples, loss, mode, seed, sets, pairs)
    return encoding, examples.backend.to_host(bins.rows)


def applied(encoding, frame, device="cpu"):
    dataset = Dataset(frame, reference=encoding.schema, device=device)
    return dataset.backend.to_host(encoding.apply(dataset.backend, dataset.rows, dataset.level_codes))


def pairs_of(encoding):
    return {columns for columns in encoding.sources if len(columns) == 2}


def assert_codes(codes, values, edges, more=0):
    """Each code's bin holds the value, or one up to that much `more`, within rounding."""
    bounds = np.concatenate([[-np.inf], edges, [np.inf]])
    assert (bounds[codes - 1] <= values + more + 1e-5).all() and (values - 1e-5 <= bounds[codes]).all()


def derivatives_at_start(y, weights, classes):
    """Residuals and Hessians (rows, outputs), from the textbook."""
    if not classes:
        return y[:, None] - np.average(y, weights=weights), np.ones((len(y), 1))
    indicators = np.eye(classes)[y][:, 1 if classes == 2 else 0 :]
    shares = np.average(indicators, axis=0, weights=weights)
    residuals = indicators - shares
    return residuals, np.abs(residuals) if classes > 2 else np.tile(shares * (1 - shares), (len(y), 1))


def loss_of(classes):
    return SoftmaxLogLoss(outputs=classes) if classes > 2 else BinaryLogLoss() if classes else SquaredError()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("table", [shops, crossed])
def test_against_brute_force(classes, table):
    frame, y = table(2000)
    y, weights = classes_of(y, classes) if classes else 1000 * y / 1024, 1.0 + np.arange(len(y)) % 3
    examples, loss = problem(frame, y, loss_of(classes), sample_weight=weights)
    encoding, training = learned(examples, loss)
    new, buckets = applied(encoding, frame), ordered.buckets_of(examples, 0)
    residuals, hessians = derivatives_at_start(y, weights := weights / weights.mean(), classes)
    groups = {derived.columns for derived in encoding.derived.values()}
    assert groups == {(0,), (1,)} | ({(0, 2)} if table is crossed else set())
    assert len(encoding.derived) == len(groups) * (loss.outputs + 1)
    for feature, derived in encoding.derived.items():
        cell = frame.groupby([*frame.columns[[*derived.columns]]], dropna=False).ngroup().to_numpy()
        same = cell[:, None] == cell
        for codes, seen in [(training, same & (buckets < buckets[:, None])), (new, same)]:
            residual, hessian = residuals[:, derived.output or 0], hessians[:, derived.output or 0]
            values = same.sum(axis=1)
            if derived.kind == "target":
                prior = derived.prior * np.average(hessian, weights=weights)
                values = seen @ (weights * residual) / (seen @ (weights * hessian) + prior)
            untied = 0.5 * (values >= 8) * (derived.kind == "count" and len(derived.columns) == 1)
            assert_codes(codes[:, feature].astype(int), values, derived.edges, untied)
            assert len(set(codes[:, feature])) > 2
    np.testing.assert_array_equal(training[:, SIZE], examples.dataset.rows[:, SIZE])


def test_a_rows_codes_never_depend_on_its_own_label_or_weight():
    frame, y = shops()
    fixed = {"start": [0.5], "units": Units()}
    examples, loss = problem(frame, y, sample_weight=np.resize([1.0, 3.0], len(y)), **fixed)
    encoding, before = learned(examples, loss)
    buckets, moved_others = ordered.buckets_of(examples, 0), 0
    for bucket in range(ordered.BUCKETS):
        own, weights = np.flatnonzero(buckets == bucket), examples.dataset.sample_weight.copy()
        weights[own] = weights[own[::-1]]
        labels = np.where(buckets == bucket, 3 - y, y)
        changed = problem(frame, labels, sample_weight=weights, reference=examples.dataset, **fixed)
        after = encoding.training_bins(*changed).rows
        np.testing.assert_array_equal(after[buckets <= bucket], before[buckets <= bucket])
        moved_others += (after != before).any()
    assert moved_others == ordered.BUCKETS - 1


def test_a_querys_rows_share_a_bucket():
    frame, y = shops()
    qid = (np.arange(len(y)) % 500).astype(str)
    buckets = pd.Series(ordered.buckets_of(problem(frame, y, qid=qid)[0], 0))
    assert (buckets.groupby(qid).nunique() == 1).all() and buckets.nunique() > ordered.BUCKETS / 2


def test_training_bins_are_rebuilt_exactly_and_follow_the_seed():
    examples, loss = problem(*crossed())
    encoding, bins = learn_encoding(examples, loss, "target", 7, True, True)
    restored = Encoding.from_state(encoding.schema, *encoding.to_state())
    for mine, theirs in zip(bins, restored.training_bins(examples, loss), strict=True):
        np.testing.assert_array_equal(mine, theirs)
    np.testing.assert_array_equal(bins.columns, bins.rows.T[: len(encoding.widths)])
    assert (bins.columns.max(axis=1) < encoding.widths).all()
    assert (learned(examples, loss, seed=8)[1] != bins.rows).any()
    with pytest.raises(ValueError, match="another number of outputs"):
        encoding.training_bins(examples, SquaredError(outputs=2))


@pytest.mark.parametrize("table_bytes", [1, 30_000])
def test_bounded_tables_and_sorted_keys_change_nothing(monkeypatch, table_bytes):
    frame, y = crossed(60_000)
    frame["shop"] += (np.arange(len(y)) % 8).astype(str).astype(object)
    frame["day"] = frame["day"].astype(str).where(np.arange(len(y)) % 100 > 0, frame.index.astype(str))
    examples, loss = problem(frame, y)
    encoding, rows = learned(examples, loss)
    assert pairs_of(encoding) == {(0, 2)}
    monkeypatch.setattr(ordered, "TABLE_BYTES", table_bytes)
    monkeypatch.setattr(cells, "DENSE_KEYS", 0)
    other, other_rows = learned(examples, loss)
    assert other == encoding
    np.testing.assert_array_equal(other_rows, rows)


def test_unseen_levels_are_missing_and_unseen_cells_get_the_prior():
    frame, y = crossed()
    frame.loc[::20, "colour"] = None
    kept = (frame["shop"] != "3") | (frame["day"] != 2)
    encoding, _ = learned(*problem(frame[kept], y[kept]))
    new = pd.DataFrame(
        {"shop": ["new", None, "3", "3"], "colour": ["new", None, "1", "1"], "day": [1, 1, 2, 3]}
    )
    codes, levels = applied(encoding, new), Dataset(new, reference=encoding.schema, device="cpu").rows
    np.testing.assert_array_equal(codes[0], codes[1])
    for feature, derived in encoding.derived.items():
        assert [derived.code(*row[[*derived.columns]]) for row in levels] == codes[:, feature].tolist()
        assert derived.unseen == 1 + (derived.edges < 0).sum()
        assert (derived.cells.keys[0] == 0) == (derived.columns == (1,))
        if len(derived.columns) == 2:
            assert codes[0, feature] == codes[2, feature] == derived.unseen


def test_names_and_sources():
    frame, y = crossed()
    encoding, _ = learned(*problem(frame, classes_of(y, 3), loss_of(3)))
    names = [encoding.derived[feature].name(frame.columns) for feature in (0, 3, 5, 9, 12)]
    assert names == [
        "target[0](shop)",
        "target[1](shop)",
        "count(shop)",
        "target[0](shop, day)",
        "count(shop, day)",
    ]
    assert encoding.sources[:3] == [(0,), (1,), (2,)] and not encoding.is_set.any()


@pytest.mark.parametrize("outliers", [[1e4], [1e9], [1e15], [1e9, -1e7, 1e8]])
def test_outlying_labels_spoil_only_their_own_levels(outliers):
    frame, y = shops(levels=50)
    clean = applied(learned(*problem(frame, y))[0], frame)[:, SHOP]
    y[1 : 1 + len(outliers)] = outliers
    codes = applied(learned(*problem(frame, y))[0], frame)[:, SHOP]
    assert np.corrcoef(clean, codes)[0, 1] > 0.99


def test_a_rare_class_with_offsets_is_not_taken_for_outliers():
    rng = np.random.default_rng(0)
    shop, offsets = rng.integers(40, size=50_000), rng.normal(size=50_000)
    y = (rng.random(len(shop)) < np.exp(offsets) * np.where(shop < 4, 0.01, 0.0002)).astype(int)
    frame = pd.DataFrame({"shop": shop.astype(str)})
    encoding, _ = learned(*problem(frame, y, BinaryLogLoss(), start=[-6.5], base_margin=offsets))
    codes = applied(encoding, frame)[:, 0]
    assert codes[shop < 4].min() > codes[shop >= 4].max()
    assert encoding.derived[0].edges[-1] > 2


def test_offsets_are_not_taken_for_effects():
    frame, y = shops(levels=50)
    offsets = 100.0 * frame["shop"].fillna("0").astype(int).to_numpy()
    plain = applied(learned(*problem(frame, y))[0], frame)
    examples, loss = problem(frame, y + offsets, start=[y.mean()], units=Units(), base_margin=offsets)
    assert np.corrcoef(applied(learned(examples, loss)[0], frame)[:, SHOP], plain[:, SHOP])[0, 1] > 0.999


@pytest.mark.parametrize("task", ["counts", "survival", "ranking", "targets"])
def test_other_losses_order_the_levels_by_their_effects(task):
    rng, rows = np.random.default_rng(0), 20_000
    shop, exposure = rng.integers(30, size=rows), rng.lognormal(size=rows)
    effect, noise = shop / 15 - 1, rng.normal(size=rows)
    exposure *= np.exp(-2 * effect)  # on its own, it would reverse the order
    loss, y, options = {
        "counts": (Poisson(), rng.poisson(exposure * np.exp(effect)), {"base_margin": np.log(exposure)}),
        "survival": (Cox(), rng.exponential(np.exp(-effect)), {"event": rng.random(rows) < 0.7}),
        "ranking": (Pairwise(gain="linear"), classes_of(effect + noise, 4), {"qid": np.arange(rows) // 20}),
        "targets": (SquaredError(outputs=2), np.stack([effect + noise, 1e6 * noise], axis=1), {}),
    }[task]
    frame = pd.DataFrame({"shop": shop.astype(str)})
    codes = applied(learned(*problem(frame, y, loss, **options))[0], frame)
    assert np.corrcoef(codes[:, 0], effect)[0, 1] > 0.97


def test_many_classes_are_summarised_by_mixtures():
    shop = np.arange(6000) % 300
    frame, y = pd.DataFrame({"shop": shop.astype(str)}), shop % 100
    encoding, _ = learned(*problem(frame, y, loss_of(100)))
    assert [derived.kind for derived in encoding.derived.values()] == ["mixture"] * 16 + ["count"]
    codes = applied(encoding, frame)[:300, :16].astype(float)
    distances = np.square(codes[100:, None] - codes[:100]).sum(axis=2)
    np.testing.assert_array_equal(distances.argmin(axis=1), y[100:300])


def test_pairs_only_where_they_pay_and_are_allowed():
    assert pairs_of(learned(*problem(*crossed()))[0]) == {(0, 2)}
    assert not pairs_of(learned(*problem(*crossed()), pairs=False)[0])
    for rows, seed in [(60, 0), (300, 1), (4000, 2), (80_000, 3)]:
        assert not pairs_of(learned(*problem(*crossed(rows, strength=0, seed=seed)))[0])


def test_the_gain_of_a_grouping_is_its_held_out_fall_in_error():
    frame, y = crossed()
    examples, loss = problem(frame, y)
    values, buckets = Residuals(examples, loss).values, ordered.buckets_of(examples, 0)
    sample = Sample(examples.backend, examples.dataset, [0, 1, 2], values, buckets, len(y))
    residuals, odd = (y - y.mean()) / y.std(), buckets % 2 == 1
    for columns, gain in sample.gains([(0,), (2,), (0, 2), (0, 1)]).items():
        cell = frame.groupby([*frame.columns[[*columns]]]).ngroup().to_numpy()
        others = 2 * cell + ~odd
        sums, counts = (
            np.bincount(2 * cell + odd, each, others.max() + 1)[others] for each in (residuals, None)
        )
        errors = [np.mean((residuals - sums / (counts + prior)) ** 2) for prior in (1, 4, 16, 64, 256)]
        assert gain == pytest.approx(1 - min(errors), abs=1e-4)
    sample.take_out([(0, 2)])
    after = sample.gains([(0, 2), (1,)])
    assert after[0, 2] < 0.01 and after[(1,)] > 0.1


def test_a_statistic_has_as_many_bins_as_its_noise_warrants():
    rng = np.random.default_rng(0)
    shop = rng.integers(500, size=20_000)
    frame, effect = pd.DataFrame({"shop": shop.astype(str)}), rng.normal(size=500)[shop]
    clean, noisy = (
        learned(*problem(frame, effect + noise * rng.normal(size=len(shop))))[0].widths[0]
        for noise in (0, 10)
    )
    assert clean > 240 and 8 < noisy < 40


def test_a_pair_is_not_chosen_again_through_a_copy_of_a_column():
    frame, y = crossed()
    assert len(pairs_of(learned(*problem(frame.assign(copy=-frame["day"]), y))[0])) == 1


def test_modes():
    frame, y = shops()
    examples, loss = problem(frame.assign(flag=np.where(y > 1, "a", "b")), y)
    schema = examples.dataset.schema
    assert encoded_columns(schema, 3000, "auto", True) == encoded_columns(schema, 10**9, "auto", True) == [0]
    assert encoded_columns(schema, 3000, "target", True) == [0, 1, 3]
    assert learned(examples, loss, "auto")[0].is_set.nonzero()[0].tolist() == [1, 3]
    symmetric, _ = learned(examples, loss, "auto", sets=False)
    assert not symmetric.is_set.any() and 3 not in symmetric.derived
    medium = problem(*shops(levels=50))[0].dataset.schema
    assert [encoded_columns(medium, rows, "auto", True) for rows in (3000, 10**6)] == [[0], []]
    with pytest.raises(ValueError, match="cannot split by sets"):
        learned(examples, loss, "sets", sets=False)


def test_nothing_is_copied_when_nothing_is_encoded():
    examples, loss = problem(*shops())
    dataset, (encoding, bins) = examples.dataset, learn_encoding(examples, loss, "sets", 5, True, True)
    assert encoding == Encoding(dataset.schema) == Encoding.from_state(dataset.schema, *encoding.to_state())
    assert bins.rows is dataset.rows is encoding.apply(dataset.backend, dataset.rows, dataset.level_codes)
    assert bins.columns is encoding.training_bins(examples, loss).columns


@pytest.mark.parametrize("rows", [1, 2, 50])
@pytest.mark.parametrize("max_bin", [2, 255])
def test_tables_with_little_to_learn(rows, max_bin):
    frame = pd.DataFrame({"one": ["a"] * rows, "none": np.nan, "own": np.arange(rows).astype(str)})
    for y in (np.ones(rows), np.arange(rows)):
        encoding, codes = learned(*problem(frame, y, max_bin=max_bin, categorical_features=["none"]))
        assert Encoding.from_state(encoding.schema, *encoding.to_state()) == encoding
        assert (codes == codes[0]).all() and encoding.widths.max() <= max_bin + 1


def stored_encoding():
    encoding, _ = learned(*problem(*crossed()))
    meta, arrays = encoding.to_state()
    return encoding, json.loads(json.dumps(meta, allow_nan=False)), arrays


def test_state_and_pickle():
    encoding, meta, arrays = stored_encoding()
    assert (
        Encoding.from_state(encoding.schema, meta, arrays) == pickle.loads(pickle.dumps(encoding)) == encoding
    )
    assert len(arrays["cell_keys"]) == 40 + 30 + 40 * 6
    arrays["cell_codes"][0] = 1 + (arrays["cell_codes"][0] == 1)
    assert Encoding.from_state(encoding.schema, meta, arrays) != encoding


def places(value):
    """Each (container, key) of a JSON value."""
    for key in value if isinstance(value, dict) else range(len(value) if isinstance(value, list) else 0):
        yield value, key
        yield from places(value[key])


def test_a_damaged_state_is_refused_or_harmless():
    (encoding, meta, arrays), frame = stored_encoding(), crossed(50)[0]

    def is_refused(arrays):
        try:
            loaded = Encoding.from_state(encoding.schema, meta, arrays)
        except ValueError as error:
            assert "category encoding is invalid" in str(error)
            return True
        assert (applied(loaded, frame)[:, : len(loaded.widths)] < loaded.widths).all()
        return False

    for container, key in [*places(meta)]:
        sound, refusals = container[key], 0
        for container[key] in (None, -1, 0, 2, 300, 1 << 70, 0.5, float("nan"), "x", [], {}):
            refusals += is_refused(arrays)
        container[key] = sound
        assert refusals >= 4
    for name, array in arrays.items():
        extreme = np.inf if array.dtype.kind == "f" else np.iinfo(array.dtype).max
        spoilt = np.append(array[:-1], array.dtype.type(extreme))
        for damaged in (array[:-1], np.tile(array, 2), array[None], array.astype("f4"), 0 * array, spoilt):
            assert is_refused(arrays | {name: damaged})


@pytest.mark.parametrize("classes", [0, 40])
def test_the_same_codes_on_every_device(cuda, monkeypatch, classes):
    frame, y = crossed(1500, strength=3)
    frame["id"] = (np.arange(len(y)) // 2).astype(str)
    y, weights = classes_of(y, classes) if classes else y, np.random.default_rng(0).lognormal(size=len(y))
    monkeypatch.setattr(ordered, "TABLE_BYTES", 200_000)
    results = []
    for device in ("cpu", cuda):
        examples, loss = problem(
            frame, y, loss_of(classes), device, sample_weight=weights, qid=np.arange(1500)
        )
        encoding, rows = learned(examples, loss)
        results.append((encoding, rows.tobytes(), applied(encoding, frame, device).tobytes()))
    assert results[0] == results[1] and (classes or pairs_of(encoding))


def test_the_same_cells_from_sorting_on_every_device(device, monkeypatch):
    monkeypatch.setattr(cells, "DENSE_KEYS", 0)
    frame = shops(1000, levels=600)[0].fillna("none")
    dataset = Dataset(frame, device=device)
    backend, block = dataset.backend, cells.Block(dataset.rows, dataset.level_codes)
    found, counts = cells.Cells.found_in(backend, dataset.schema, block, (SHOP, COLOUR))
    own = backend.to_host(found.of_rows(backend, dataset.schema, block))
    np.testing.assert_array_equal(counts[own], frame.groupby(["shop", "colour"])["size"].transform("size"))


# Through the estimators


@pytest.mark.parametrize("repeats", [1, 2, 10])
def test_ids_with_random_labels_gain_nothing(repeats, monkeypatch):
    monkeypatch.setattr("gpuboost.data.levels.IDENTIFIER_SHARE", 2)  # so that the ids are kept
    rng = np.random.default_rng(0)
    frame, y = pd.DataFrame({"id": (np.arange(20_000) // repeats).astype(str)}), rng.integers(2, size=20_000)
    train = rng.random(len(y)) < 0.5
    model = GPUBoostRegressor(n_estimators=30, max_depth=4, **PLAIN | {"category_encoding": "auto"})
    errors = np.square(model.fit(frame[train], y[train]).predict(frame) - y)
    assert model.model_.encoding.derived
    assert errors[~train].mean() == pytest.approx(0.25, abs=0.004)
    if repeats == 1:  # or else predictions for training rows come from their own labels, for good or ill
        assert errors[train].mean() == pytest.approx(0.25, abs=0.001)


@pytest.mark.parametrize(("table", "options"), [(shops, {"levels": 2000}), (crossed, {})])
def test_statistics_beat_sets(table, options):
    frame, y = table(20_000, **options)
    errors = {}
    for mode in ("auto", "sets"):
        model = GPUBoostRegressor(n_estimators=20, max_depth=3, **PLAIN | {"category_encoding": mode})
        model.fit(frame[5000:], y[5000:], eval_set=[(frame[:5000], y[:5000])])
        errors[mode] = np.sqrt(np.mean((model.predict(frame[:5000]) - y[:5000]) ** 2))
        assert model.evals_result_["validation_0"]["rmse"][-1] == pytest.approx(errors[mode], rel=1e-5)
    assert errors["auto"] < 0.9 * errors["sets"]


def test_the_same_model_on_every_device_and_after_loading(cuda, tmp_path):
    frame, y = crossed(2000)
    estimator = GPUBoostRegressor(n_estimators=2, max_depth=3, **PLAIN | {"category_encoding": "target"})
    model, new = fit_on_every_device(estimator, frame, y), crossed(200, seed=1)[0]
    model.save(tmp_path / "model.gpb")
    loaded = load(tmp_path / "model.gpb")
    assert loaded.model_.encoding == model.model_.encoding and pairs_of(loaded.model_.encoding)
    np.testing.assert_array_equal(loaded.predict(new), model.predict(new))
