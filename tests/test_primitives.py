import itertools
import math
from fractions import Fraction

import numpy as np
import pytest

from gpuboost.devices import backend_for
from gpuboost_kernels.arguments import signature
from gpuboost_kernels.cpu.backend import CpuBackend
from gpuboost_kernels.cuda.compiler import Compilation
from gpuboost_kernels.portable import exact_sum, maths
from gpuboost_kernels.portable.fixed_point import exponent_of, scale_for
from gpuboost_kernels.portable.hashing import shuffled, uniform
from gpuboost_kernels.portable.team import fetch_add, prefix_sum
from gpuboost_kernels.sources import Translator, references
from gpuboost_kernels.steps import OnHost, Repeat

exp, log, log1p = maths.exp, maths.log, maths.log1p


def evaluate(index, x, out):
    out[0, index], out[1, index], out[2, index] = exp(x[index]), log(exp(x[index])), log1p(exp(x[index]))


def test_exp_and_log_are_accurate_and_give_numpy_float32_bits(backend):
    x = np.linspace(-79, 79, 2001, dtype=np.float32)
    out = backend.xp.empty((3, len(x)), np.float32)
    backend.run(backend.map(evaluate, len(x), backend.to_device(x), out))
    out = backend.to_host(out)
    wide = out[0].astype(float)
    np.testing.assert_allclose(out, [np.exp(x.astype(float)), np.log(wide), np.log1p(wide)], rtol=3e-7)
    interpreted = np.empty_like(out)
    for index in range(len(x)):
        evaluate(index, x, interpreted)
    np.testing.assert_array_equal(out, interpreted)


def read(index, lane, values):
    return values[lane, index]


def test_sums_are_exact(backend):
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(3, 9001)) * 10.0 ** rng.integers(-44, 37, (3, 9001))).astype(np.float32)
    values[2, 5] = np.inf
    limbs = backend.xp.zeros((3, exact_sum.LIMBS), np.int64)
    backend.run(backend.sum(read, values.shape[1], limbs, backend.to_device(values)))
    limbs = backend.to_host(limbs)
    for lane in range(2):
        exact = sum(Fraction(int(limb)) * Fraction(2) ** (8 * i - 150) for i, limb in enumerate(limbs[lane]))
        assert exact == sum(map(Fraction, values[lane].tolist()))
        assert exact_sum.total(limbs[lane]) == pytest.approx(math.fsum(values[lane]), rel=1e-14)
    assert math.isnan(exact_sum.total(limbs[2]))


def exponents(index, lane, values):
    return exponent_of(values[lane, index]), index & 1


def choose_scale(lane, counts, scales):
    scales[lane] = scale_for(counts[lane, 0])


def test_scale_ignores_outliers_until_the_total_would_overflow(backend):
    values = np.full((3, 10_000), 1.5, np.float32)
    values[1, 0], values[2, 0] = 1e9, 1e30
    counts, scales = backend.xp.zeros((3, 2, 256), np.int64), backend.xp.empty(3, np.float32)
    backend.run(
        backend.tally(exponents, 10_000, counts, backend.to_device(values)),
        backend.map(choose_scale, 3, counts, scales),
    )
    scales = backend.to_host(scales)
    assert backend.to_host(counts)[:, 1, :2].tolist() == [[5000, 5000]] * 3
    assert scales[0] == scales[1] == 2**23
    assert 2**59 < values[2].sum(dtype=float) * scales[2] < 2**62


def add_to_slot(index, table, slots):
    fetch_add(table, slots[index], index)


@pytest.mark.parametrize("size", [3, 100_000])
def test_scatter_adds_each_time_it_runs(backend, size):
    slots, table = np.random.default_rng(0).integers(size, size=20_000), backend.xp.zeros(size, np.int64)
    backend.record(backend.scatter(add_to_slot, len(slots), table, backend.to_device(slots)))(2)
    np.testing.assert_array_equal(backend.to_host(table), 2 * np.bincount(slots, np.arange(len(slots)), size))


def offsets_of(team, sizes, count):
    prefix_sum(team, sizes[team.number], count)


@pytest.mark.parametrize("count", [0, 1, 31, 32, 511, 512, 1500])
def test_prefix_sum(backend, count):
    sizes = np.random.default_rng(count).integers(0, 2**31 // (count + 1), (2, count + 1))
    offsets = backend.to_device(sizes.copy())
    backend.run(backend.team(offsets_of, 2, offsets, count))
    np.testing.assert_array_equal(backend.to_host(offsets), sizes.cumsum(1) - sizes)


def draw(index, key, count, places, numbers):
    places[key, index], numbers[key, index] = shuffled(key, index, count), uniform(key, index)


@pytest.mark.parametrize("count", [1, 5, 17, 300])
def test_hashed_permutations_and_numbers_are_uniform(backend, count):
    places, numbers = backend.xp.empty((400, count), np.int64), backend.xp.empty((400, count), np.float32)
    backend.run(backend.map(draw, (count, 400), count, places, numbers))
    places = backend.to_host(places)
    assert (np.sort(places) == np.arange(count)).all()
    assert np.abs((places < count // 2).mean(0) - count // 2 / count).max() < 0.1
    assert abs(backend.to_host(numbers).mean() - 0.5) < 0.05


@pytest.mark.parametrize("count", [2, 3, 5, 9])
def test_a_few_features_are_sampled_equally_often(count):
    cpu, keys = CpuBackend(1), 20_000
    places, numbers = np.empty((keys, count), np.int64), np.empty((keys, count), np.float32)
    cpu.run(cpu.map(draw, (count, keys), count, places, numbers))
    np.testing.assert_allclose((places == 0).mean(0), 1 / count, atol=0.01)


def count_down(index, pending, runs):
    runs[index] += pending[index] > 0
    pending[index] = max(pending[index] - 1, 0)


def test_recorded_programs_loop_and_call_the_host(backend):
    pending, runs = backend.xp.zeros(2, np.int64), backend.xp.zeros(2, np.int64)
    loop = Repeat(backend.map(count_down, 2, pending, runs), pending)
    backend.record([OnHost(lambda: pending.fill(4)), loop])(3)
    assert backend.to_host(runs).tolist() == [12, 12]


def test_fingerprints_follow_callees_and_constants():
    def caller_of(constant):
        def callee():
            return constant

        return lambda: callee()

    one, same, other = (Translator(lambda f: f, {}).fingerprint(caller_of(n)) for n in (1, 1, 2))
    assert one == same != other


def test_a_function_refers_to_the_globals_that_it_loads_however_many():
    loaded = {f"g{number}": number for number in range(300)}
    scope = loaded | {"real": "only an attribute's name"}
    exec(f"def total(): return ({' + '.join(loaded)}).real, lambda: inner", scope)
    scope["inner"] = 1
    assert references(scope["total"]) == loaded | {"inner": 1}


def count_twice(index, counts, places):
    fetch_add(counts, 0, 1)
    places[index] = fetch_add(counts, 1, 1)


def test_only_an_atomic_add_whose_result_is_unread_becomes_a_reduction(cuda):
    kernel, _, args, threads, _ = backend_for(cuda).map(count_twice, 1, *np.zeros((2, 2), np.int64))
    ptx = Compilation(kernel, signature(args), threads).ptx((9, 0))
    assert ptx.count("red.global.add") == ptx.count("atom.global.add") > 0


def refuse_one(index, values):
    if values[index]:
        raise ValueError


@pytest.mark.parametrize("count", [3, 100_000])
def test_an_exception_in_a_cpu_kernel_reaches_the_caller(count):
    backend, values = CpuBackend(2), np.zeros(count)
    backend.run(backend.map(refuse_one, count, values))
    values[-1] = 1
    with pytest.raises(RuntimeError, match="raised an exception"):
        backend.run(backend.map(refuse_one, count, values))


def walk_range(index, bounds, out):
    for value in range(bounds[index, 0], bounds[index, 1], bounds[index, 2]):
        out[index] = 3 * out[index] + value


def test_ranges_run_as_in_python(backend):
    bounds = np.array([*itertools.product([-7, 0, 5], [-7, 0, 6], [-3, -1, 1, 2, 20])])
    expected, out = np.zeros(len(bounds), np.int64), backend.xp.zeros(len(bounds), np.int64)
    for index in range(len(bounds)):
        walk_range(index, bounds, expected)
    backend.run(backend.map(walk_range, len(bounds), backend.to_device(bounds), out))
    np.testing.assert_array_equal(backend.to_host(out), expected)


def wrap_around(index, values, places):
    places[index] = values[places[index]]


def test_code_from_outside_the_kernels_package_may_index_from_the_end(backend):
    places = backend.to_device(np.array([-1, -3, 1]))
    backend.run(backend.map(wrap_around, 3, backend.to_device(np.array([10, 20, 30])), places))
    assert backend.to_host(places).tolist() == [30, 10, 20]
