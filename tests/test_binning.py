import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from binning_oracles import assert_same, codes_of, predicted_codes, searched
from emulator.arrays import DeviceArray
from gpuboost.data import Dataset, Schema, binning, blocks, edges, reader, workers
from gpuboost_kernels.portable.binning import Tile
from gpuboost_kernels.portable.layout import Bins

LARGEST = np.finfo(np.float64).max


def varied(rows, features, dtype=np.float32):
    """Smooth, tied, sparse, gappy, constant and empty columns, with infinities and both zeros."""
    rng = np.random.default_rng(rows)
    X = rng.normal(size=(rows, features)).astype(np.float32)
    X[:, 1::7] = np.round(X[:, 1::7] * 3)
    X[:, 2::7] *= rng.random((rows, 1)) < 0.1
    X[::3, 3::7], X[::50, 3::7], X[1::50, 3::7] = np.nan, np.inf, -np.inf
    X[:, 4::7] = np.round(np.exp(X[:, 4::7] * 4))
    X[:, 5::14], X[:, 6::14] = 7, np.nan
    return X.astype(dtype)


@pytest.fixture
def small_sample(monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 512)


@pytest.fixture
def small_tiles(monkeypatch):
    monkeypatch.setattr(reader, "TILE_BYTES", 40_000)
    monkeypatch.setattr(reader, "COPY_CELLS", 100)
    monkeypatch.setattr(reader, "TRANSPOSE_CELLS", 300)
    monkeypatch.setattr(workers, "CELLS_PER_THREAD", 10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", [(1, 1), (2, 9), (129, 33), (1500, 13), (300, 70)])
def test_codes_are_those_of_searchsorted_and_edges_those_of_the_cpu(device, shape, dtype):
    X = varied(*shape, dtype)
    dataset = Dataset(X, device=device)
    np.testing.assert_array_equal(codes_of(dataset), searched(X, dataset.schema))
    assert_same(dataset, Dataset(X.astype(np.float32), device="cpu", n_jobs=1))


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray, pd.DataFrame])
def test_tiles_threads_and_sampling_do_not_change_the_bins(device, layout, small_sample, request):
    X = varied(1100, 70)
    expected = Dataset(X, device="cpu", n_jobs=1)
    np.testing.assert_array_equal(codes_of(expected), searched(X, expected.schema))
    request.getfixturevalue("small_tiles")
    request.getfixturevalue("monkeypatch").setattr("gpuboost.data.tables.SMALL_FRAME_CELLS", 0)
    doubled = layout(np.repeat(X, 2, axis=0))
    assert_same(Dataset(doubled, sample_weight=[0, 1] * len(X), device=device, n_jobs=3), expected)
    assert_same(Dataset(layout(X), device=device, n_jobs=3), expected)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(arrays(np.float64, st.integers(1, 60), elements=st.floats()), st.integers(2, 20))
def test_any_floats_get_as_many_bins_as_they_can_fill(values, max_bin):
    dataset = Dataset(values[:, None], max_bin=max_bin, device="cpu", n_jobs=1)
    codes, (own,) = codes_of(dataset), dataset.schema.edges
    np.testing.assert_array_equal(codes, searched(values[:, None], dataset.schema))
    distinct = len(np.unique(values[~np.isnan(values)]))
    assert (own[:-1] < own[1:]).all() and len(np.unique(codes[codes > 0])) == min(distinct, len(own) + 1)
    assert len(own) + 1 == max(distinct, 1) if distinct <= max_bin else max_bin - 1 <= len(own) + 1 <= max_bin


def test_edges_of_float64_values_separate_neighbouring_float32_values(device):
    values = np.float32([-1e-45, 0, 1e-45, 1, 1 + 2**-23, 1 + 2**-22, 3.4028235e38, np.inf, -np.inf])[:, None]
    wide = np.concatenate([values.astype(float), [[1 + 2**-30], [1e300], [-1e300], [1e-300]]])
    reference = Dataset(wide, device=device)
    np.testing.assert_array_equal(
        codes_of(Dataset(values, reference=reference)), searched(values, reference.schema)
    )


@pytest.mark.parametrize(
    "values, expected",
    [
        ([20270103, 20270104], [20270103.5]),
        ([1800000000, 1800000001], [1800000000.5]),
        ([2.0**-170, 3 * 2.0**-170], [2.0**-169]),
        ([1.0, 1 + 2.0**-52], [1.0]),
        ([1 - 2.0**-53, 1.0], [1 - 2.0**-53]),
        ([-np.inf, 2, 5, np.inf], [-LARGEST / 2, 3.5, LARGEST / 2]),
        ([-np.inf, -LARGEST, LARGEST, np.inf], [-np.inf, 0, LARGEST]),
    ],
)
def test_edges_lie_between_neighbouring_values(device, values, expected):
    dataset = Dataset(np.array(values)[:, None], device=device)
    assert dataset.schema.edges[0].tolist() == expected
    assert codes_of(dataset).ravel().tolist() == list(range(1, len(values) + 1))


@pytest.mark.parametrize("max_bin", [2, 100, 255])
@pytest.mark.parametrize("rows", [256, 300, 5000])
def test_distinct_values_fill_every_bin_evenly(device, rows, max_bin):
    values = np.random.default_rng(0).permutation(rows).astype(np.float32)
    sizes = np.bincount(codes_of(Dataset(values[:, None], max_bin=max_bin, device=device)).ravel())[1:]
    assert len(sizes) == max_bin and sizes.max() - sizes.min() <= 1


@pytest.mark.parametrize("heavy", [[-9], [0], [9], [-9, 0, 1, 9]])
def test_repeated_values_waste_no_bins_and_share_none(device, heavy):
    values = np.concatenate([np.random.default_rng(0).normal(size=2000), np.repeat(heavy, 5000)])
    codes = codes_of(Dataset(values[:, None], device=device)).ravel()
    sizes = np.bincount(codes)[1:]
    assert len(sizes) == 255 and sizes.min() > 0
    assert sorted(sizes)[-len(heavy) :] == [5000] * len(heavy) and sorted(sizes)[-len(heavy) - 1] <= 9


def test_the_sample_gives_quantiles_of_sorted_and_periodic_tables():
    rows = 4 * edges.SAMPLE_ROWS
    X = np.column_stack([np.arange(rows), np.arange(rows) % 4 * rows + np.arange(rows)])
    for codes in codes_of(Dataset(X, device="cpu")).T:
        np.testing.assert_allclose(np.bincount(codes)[1:], np.full(255, rows / 255), rtol=0.25)


def test_a_rare_zero_has_a_bin_to_itself(device):
    values = np.random.default_rng(0).normal(size=(5000, 2))
    values[:, 1], values[:3] = np.exp(values[:, 1]), [[0.0], [-0.0], [0.0]]
    codes = codes_of(dataset := Dataset(values, device=device))
    np.testing.assert_array_equal(codes == codes[0], values == 0)
    assert_same(dataset, Dataset(values, device="cpu"))


@pytest.mark.parametrize("rows", [500, 4000])
def test_heavy_rows_get_narrower_bins(device, rows, small_sample, monkeypatch):
    monkeypatch.setattr(edges, "WEIGHED_ROWS", 1024)
    values = np.arange(1.0, rows + 1)[:, None]
    weights = np.where(
        values[:, 0] > 0.9 * rows, 91.0, 1
    )  # the mean is 10, so the excess is 0.81 of the total
    dataset = Dataset(values, sample_weight=weights, max_bin=20, device=device)
    assert np.mean(dataset.schema.edges[0] > 0.9 * rows) == pytest.approx(0.91 / 1.81, abs=0.08)
    for table in values, pd.DataFrame(values), scipy.sparse.csr_array(values):
        assert Dataset(table, sample_weight=3 * weights, max_bin=20, device="cpu").schema == dataset.schema
    assert_same(
        Dataset(values, sample_weight=np.full(rows, 0.1), device=device), Dataset(values, device="cpu")
    )


def test_a_flag_in_25_of_two_million_rows_has_a_bin():
    flags = np.zeros(2_000_000, np.float32)
    flags[np.setdiff1d(np.arange(0, len(flags), 50_000), edges.sample_rows(len(flags)))[:25]] = 1
    dataset = Dataset(flags[:, None], device="cpu")
    assert dataset.schema.edges[0].tolist() == [0.5]
    np.testing.assert_array_equal(codes_of(dataset).ravel(), flags + 1)


@pytest.mark.parametrize("most_strays", [1019, 1020])  # the table has 1,020
@pytest.mark.parametrize(("dtype", "order"), [(np.float32, "C"), (np.float64, "C"), (np.float64, "F")])
def test_values_that_the_sample_missed_get_bins(device, dtype, order, most_strays, small_sample, monkeypatch):
    passes, one_pass = [], binning._bin
    monkeypatch.setattr(binning, "MOST_STRAYS", most_strays)
    monkeypatch.setattr(binning, "_bin", lambda *arguments: passes.append(one_pass(*arguments)))
    X = np.zeros((2000, 36), dtype, order)
    unsampled = np.setdiff1d(np.arange(len(X)), edges.sample_rows(len(X), edges.SAMPLE_ROWS))
    X[:, 0], X[:, 32] = np.arange(len(X)), np.nan
    X[unsampled[:2], 32] = -0.0, 0.0
    X[unsampled[:1016], 33] = np.arange(1016) % 254 + 1
    X[unsampled[:3], 34] = -np.inf, np.nan, np.inf
    X[:, 35] = np.arange(len(X)) % 3
    dataset = Dataset(X, device=device, n_jobs=2)
    assert dataset.schema.widths[[0, 1, 32, 33, 34, 35]].tolist() == [256, 2, 2, 256, 4, 4]
    assert len(passes) == (1 if most_strays == 1020 else 2)
    assert dataset.schema.edges[33].tolist() == (np.arange(254) + 0.5).tolist()
    np.testing.assert_array_equal(codes_of(dataset), searched(X, dataset.schema))


@pytest.mark.parametrize("others", [255, 1400])
def test_a_common_value_is_fenced_off_from_too_many_unsampled_ones(device, others, small_sample):
    values = np.zeros(2000, np.float32)
    unsampled = np.setdiff1d(np.arange(len(values)), edges.sample_rows(len(values), edges.SAMPLE_ROWS))
    values[unsampled[:others]] = np.random.default_rng(0).normal(size=others)
    codes = codes_of(Dataset(values[:, None], device=device))
    np.testing.assert_array_equal(codes.ravel(), np.sign(values) + 2)


def test_blocks_cover_the_table_in_order(backend, device, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 1000)
    X = varied(300, 9)
    schema = Dataset(X[:100], device=device).schema
    parts = schema.blocks(X, backend)
    assert parts.n_rows == 300 and [first for first, _ in parts] == [0, 62, 124, 186, 248]
    for layout in X, np.asfortranarray(X), backend.to_device(X), backend.to_device(X.T).T, pd.DataFrame(X):
        np.testing.assert_array_equal(predicted_codes(schema, layout, backend), searched(X, schema))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_any_number_of_edges_is_searched_in_any_shape(backend, dtype):
    rng = np.random.default_rng(0)
    counts = rng.permutation([0, 1, 7, 8, 14, 15, 16, 17, 31, 32, 33, 239, 240, 241, 254] * 3)
    X = rng.integers(-2, 2 * counts + 2, (600, len(counts))).astype(dtype) / 2  # on and between the edges
    X[1::5][rng.random(X[1::5].shape) < 0.3], X[2], X[3] = np.nan, np.inf, -np.inf
    for rows, features in [(600, 45), (7, 45), (8, 16), (70, 17), (70, 7)]:
        own, part = [np.arange(float(count)) for count in counts[:features]], X[:rows, :features]
        schema = Schema(None, 255, own, [None] * features)
        for table in np.ascontiguousarray(part), np.asfortranarray(part):
            np.testing.assert_array_equal(predicted_codes(schema, table, backend), searched(part, schema))


def test_offsets_past_32_bits(backend):
    def untouched_zeros(shape, dtype):
        """The system gives such an array memory only where it is written."""
        is_emulated = backend.xp is not np and backend.xp.ndarray is DeviceArray
        try:
            return DeviceArray(np.zeros(shape, dtype)) if is_emulated else backend.xp.zeros(shape, dtype)
        except MemoryError:
            pytest.skip("there is not enough memory")

    xp, rows, stride = backend.xp, 2**29 + 5, 2**31 + 1
    values = untouched_zeros(stride + 8, np.float32)
    values[stride + 7] = 1
    thresholds = backend.to_device(binning.search_tables([np.array([0.5])] * 8, values.dtype))
    bins = Bins(untouched_zeros((rows, 8), np.uint8), untouched_zeros((8, rows), np.uint8))
    backend.run(
        backend.bin_values(
            Tile(values, stride, 1, 2, 8, rows - 2, 0), binning.unwatched(thresholds, xp), bins
        )
    )
    for last in bins.rows[-3:], bins.columns[:, -3:].T:
        assert backend.to_host(last).tolist() == [[0] * 8, [1] * 8, [1] * 7 + [2]]


@pytest.mark.parametrize("kind", ["integers", "frame", "categories"])
def test_memory_is_the_bins_and_a_fixed_workspace(kind, monkeypatch):
    monkeypatch.setattr(reader, "TILE_BYTES", 1 << 20)
    X = np.random.default_rng(0).integers(0, 200, (200_000, 64), np.int32)
    X = {"integers": X, "frame": pd.DataFrame(X), "categories": pd.DataFrame(X).astype("category")}[kind]
    Dataset(X[:10], device="cpu")
    tracemalloc.start()
    try:
        bins = Dataset(X, device="cpu", n_jobs=1).bins
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < bins.rows.nbytes + bins.columns.nbytes + (5 << 20)


def test_a_decimal_between_two_others_gets_one_code_in_either_precision():
    values = np.arange(400)[:, None] / 100
    training = Dataset(values[::2], device="cpu")
    wide, narrow = (Dataset(values.astype(kind), reference=training, device="cpu") for kind in ("f8", "f4"))
    np.testing.assert_array_equal(wide.rows, narrow.rows)
