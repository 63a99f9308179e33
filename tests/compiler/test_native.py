"""The native back end is as right and as safe as the engine, at any size."""

import gc
import math
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler import choice, replay
from minigrad.compiler.compile import Compiled
from minigrad.compiler.native import (
    back_end,
    formulas,
    linking,
    lowering,
    machine,
    matrices,
    moves,
    reductions,
    schedule,
    tiling,
    translation,
)
from minigrad.compiler.native.schedule import Pause
from minigrad.rules.shapes import LONG

FLOATS = [np.float32, np.float64]


@pytest.fixture
def pauses(monkeypatch, only_native):
    """For each native program so far, how often it hands work back to NumPy."""
    counts, module_text = [], back_end.module_text

    def counted(steps):
        counts.append(sum(type(step) is Pause for step in steps))
        return module_text(steps)

    monkeypatch.setattr(back_end, "module_text", counted)
    return counts


def natively(f, *args):
    """Fails unless native code gives the result, given the fixture `only_native`."""
    compiled = mg.compile(f, backend="native", strict=True)
    compiled(*args)
    compiled.__wrapped__ = None
    return compiled(*args)


def normal(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(dtype)


def every_size(dtype):
    info = np.finfo(dtype)
    sizes = 2.0 ** np.linspace(math.log2(info.smallest_subnormal), info.maxexp - 0.01, 3000)
    sizes = np.concatenate([sizes, np.linspace(0, 760, 3000), np.linspace(0, 2, 1000), [np.inf]])
    return np.concatenate([sizes, -sizes, [np.nan]]).astype(dtype)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(
    "f",
    [
        np.exp,
        np.log,
        np.log1p,
        np.tanh,
        np.sqrt,
        np.sign,
        np.sin,
        np.cos,
        mg.sigmoid,
        mg.softplus,
        mg.relu,
    ],
)
def test_a_function_is_right_over_the_whole_range(f, dtype, pauses):
    x, info = every_size(dtype), np.finfo(dtype)
    found = natively(np.errstate(all="ignore")(lambda x: f(x)), x)
    with np.errstate(all="ignore"):
        exact = f(x.astype(np.longdouble)).astype(dtype)
    np.testing.assert_allclose(found, exact, 4 * info.eps, 2 * info.smallest_subnormal, strict=True)
    assert pauses == [0]


@pytest.mark.parametrize("f", [np.sin, np.cos])
def test_a_sine_is_right_beside_its_zeros(f, pauses):
    x = np.concatenate([[-0.0], np.arange(1, 700_000, 7) * (np.pi / 2)])
    np.testing.assert_allclose(found := natively(lambda x: f(x), x), f(x), 1e-15)
    assert np.signbit(found[0]) == np.signbit(f(-0.0))


def test_a_small_power_is_a_product(pauses):
    x, highest = np.linspace(0.5, 2, lowering.MOST_CALLS_OF_C + 1), lowering.HIGHEST_POWER
    for powers in [k / 2 for k in range(-2 * highest, 2 * highest + 1) if k], [highest + 1]:
        found = natively(lambda x, powers=tuple(powers): [x**n for n in powers], x)
        np.testing.assert_allclose(found, [x**n for n in powers], 3e-15)
    assert pauses == [0, 1]


def assert_native(f, *args, tolerance=1e-11):
    for found, expected in zip(natively(f, *args), f(*args), strict=True):
        np.testing.assert_allclose(found, expected, tolerance, tolerance, strict=True)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("stack", "size"), [((), 1), ((2, 3), 2), ((), 7), ((3,), 9), ((), 37)])
def test_linear_algebra_is_native(stack, size, dtype, pauses, monkeypatch):
    def f(a, b):
        positive = np.tril(a @ a.mT) + np.eye(size, dtype=dtype)  # its other half is never read
        return (
            *(np.linalg.solve(a, b), np.linalg.solve(a.mT, b[0, 0, 0, :, 0]), np.linalg.inv(a.mT)),
            *(*np.linalg.slogdet(a), np.linalg.det(a)),
            *(np.linalg.cholesky(positive), np.linalg.cholesky(positive.mT, upper=True)),
        )

    monkeypatch.setattr(matrices, "_LANES", 8 if dtype is np.float64 else 2)
    a = np.linalg.qr(normal(*stack, size, size))[0] * np.linspace(-1.2, -0.8, size)
    b = normal(2, 1, 1, size, size + 1, dtype=dtype, seed=1)
    assert_native(f, a.astype(dtype), b, tolerance=300 * np.finfo(dtype).eps)
    assert pauses == [0]


@pytest.mark.parametrize("lower", [False, True])
@pytest.mark.parametrize("dtype", FLOATS)
def test_scipys_triangles_are_native(lower, dtype, pauses):
    linalg = pytest.importorskip("minigrad.scipy.linalg")

    def f(a, b):
        x = linalg.cho_solve(linalg.cho_factor(a, lower), b)
        return x, linalg.solve_triangular(a, b[:, 0], "T", lower, unit_diagonal=True)

    def both(a, b):
        results, pull = mg.vjp(f, a, b)
        return *results, *pull(results)

    a = normal(11, 11, dtype=dtype) / 9 + 2 * np.eye(11, dtype=dtype)
    assert_native(both, a, normal(11, 3, dtype=dtype), tolerance=100 * np.finfo(dtype).eps)
    assert pauses == [0]


@pytest.mark.parametrize("dtype", FLOATS)
def test_powers_of_two_are_exact(dtype, pauses):
    def f(x):
        return *np.frexp(x), np.ldexp(x, -130), np.ldexp(0.5, np.frexp(x)[1]), x.max(initial=7)

    x = every_size(dtype)
    assert_native(f, x[(x == 0) | (abs(x) > 1e-300) & (abs(x) < 1e38)], tolerance=0)
    assert pauses == [0]


@pytest.mark.parametrize("more", [0, 1])
def test_large_sums_of_slices_and_large_band_matrices(more, pauses):
    def f(x):
        return np.sum(np.sin(x[1:] * x[:-1])) + np.sum(x[:, 5:-9] ** 3) + np.sum(x[:2] ** 2)

    side = math.isqrt(moves.MOST_ADDED_IN_TURN) + more
    band = np.eye(side, k=2) - 3 * np.tri(side)
    assert side == math.isqrt(lowering.MOST_KEPT_WHOLE) + more
    spoilt_band = np.where(np.arange(side * side).reshape(side, side) == 700, 9, band)
    slope = mg.jacobian(lambda x: np.diff(x.ravel()) ** 3)

    def step(x):
        return mg.grad(f)(x), x @ band, x * spoilt_band, (x + band).ravel(), slope(x[:2])

    assert_native(step, normal(side, side))
    assert pauses == [0]


@pytest.mark.parametrize("size", [1, 2, 3, 4])
def test_a_determinants_hessian_needs_no_regular_matrices(size, pauses):
    curvature = mg.hessian(lambda a: np.sum(np.linalg.det(a) ** 2))
    assert_native(curvature, normal(2, size, size))
    assert (pauses == [0]) == (size in (2, 3))


def test_a_large_matrix_goes_to_lapack(pauses):
    for size in matrices.MOST_ROWS, matrices.MOST_ROWS + 1:
        a = normal(size, size) + 40 * np.eye(size)[::-1]
        assert_native(lambda a: (np.linalg.inv(a), np.linalg.cholesky(a @ a.T)), a)
    assert pauses == [0, 2]


@pytest.mark.parametrize("name", ["inv", "det", "slogdet", "cholesky"])
def test_lapack_decides_about_a_matrix_that_is_nearly_singular(name):
    f = getattr(np.linalg, name)
    compiled = mg.compile(lambda a: f(a), backend="native")
    compiled(np.eye(3))
    halves = np.random.default_rng(0).integers(-9, 9, (60, 3, 2)) / 10
    for a in *(halves @ halves.mT), np.diag([1, np.inf, 1]), np.diag([1, np.nan, 1]):
        assert outcome(compiled, a) == outcome(f, a)


@pytest.mark.parametrize("shape", [(3, 3), (40,), (7, 12), (4, 4, 4)])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.roll(x, 1) + np.roll(x, (2, -1), (0, -1)),
        lambda x: np.pad(x, 1) * np.pad(x, 1, "wrap") + np.pad(x, 1, "edge"),
        lambda x: np.pad(x, 2, "reflect") + np.pad(x, 2, constant_values=3),
        lambda x: np.tile(x.T, 2) + np.repeat(x.T, 2, -1),
        lambda x: np.linalg.diagonal(np.triu(x)) + np.diagflat(x).sum(),
        lambda x: np.lib.stride_tricks.sliding_window_view(x, 2, 0) * 2,
        lambda x: x.ravel()[np.arange(-5, 6)] + x.ravel()[np.arange(11)[::-1] // 2],
        lambda x: np.convolve(x.ravel()[:4], x.ravel()) * np.correlate(x.ravel(), [1.0, 2.0])[3],
        lambda x: np.linalg.norm(x, axis=0),
        lambda x: np.cumsum(x, 0) * np.cumsum(x[::-1], -1) + np.cumsum(x > 0)[-1],
    ],
)
def test_moves_and_running_sums_are_native(f, shape, pauses):
    assert_native(lambda x: (f(x), mg.grad(lambda x: np.sin(f(x)).sum())(x)), normal(*shape))
    assert pauses == [0]


@pytest.mark.parametrize("more", [0, 1])
def test_a_long_program_is_a_table(more, made):
    def f(x):
        for _ in range(linking.MOST_WRITTEN_OUT + more - 1):  # and one call for the check
            x = x @ turn
        return x

    turn = np.linalg.qr(normal(3, 3))[0]
    np.testing.assert_allclose(natively(f, x := normal(3)), f(x))
    assert ["constant" in text for text in made] == [more]


def test_a_table_holds_any_call_and_finds_any_fault(pauses, monkeypatch):
    def f(a, i):
        return np.linalg.inv(np.exp(a[:5, :5])), np.tanh(a @ a)[i]

    monkeypatch.setattr(linking, "MOST_WRITTEN_OUT", 1)
    assert_native(f, a := normal(200, 200), PLACES)
    compiled = mg.compile(f, backend="native")
    compiled(a, PLACES)
    for args in (a * 1e3, PLACES), (a, spoilt(PLACES, 200)):
        assert outcome(compiled, *args) == outcome(f, *args)


@pytest.mark.parametrize("function", formulas.C_FUNCTIONS)
def test_the_c_library_serves_small_arrays_and_numpy_large_ones(function, pauses):
    for size in lowering.MOST_CALLS_OF_C, lowering.MOST_CALLS_OF_C + 1:
        args = [np.linspace(0.1 * k, 0.9, size, dtype="f4") for k in range(1, function.nin + 1)]
        np.testing.assert_allclose(natively(lambda *x: function(*x), *args), function(*args), 1e-6)
    assert pauses == [0, 1]


@pytest.fixture(params=[(16, 16), (32, 16), (64, 32)], ids=["SSE", "AVX", "AVX-512"])
def any_registers(request, monkeypatch):
    monkeypatch.setattr(schedule, "REGISTER_BYTES", request.param[0])
    monkeypatch.setattr(tiling, "REGISTERS", request.param[1])


SIDES = st.sampled_from([1, 2, 3, 5, 8, 15, 16, 17, 32, 33, 70])


def test_products_and_reductions_of_any_shape_and_layout(any_registers, pauses):
    def f(a, b, c):
        z = np.tanh(a @ b) + c
        return z, z.sum(0), z.max(-1), (z * z).mean(), a[..., ::-1].T @ z[..., ::2], (z > 0).any(1)

    @given(SIDES, SIDES, SIDES, st.sampled_from(FLOATS), st.text("CF", min_size=2, max_size=2))
    @settings(max_examples=settings().max_examples // 2)
    def passes(m, k, n, dtype, orders):
        a, b = normal(m, k, dtype=dtype), normal(k, n, dtype=dtype, seed=1)
        args = a.copy(orders[0]), b.copy(orders[1]), normal(n, dtype=dtype)
        for found, expected in zip(natively(f, *args), f(*args), strict=True):
            np.testing.assert_allclose(found, expected, 0, 900 * np.finfo(dtype).eps, strict=True)
            assert found.flags.c_contiguous == expected.flags.c_contiguous

    passes()
    assert not any(pauses)


@pytest.mark.parametrize("shape", [(300, 256, 512), (130, 515, 200), (70, 1024, 3), (2, 70_000, 5)])
def test_large_kernels_are_shared_among_cores(shape, pauses, monkeypatch):
    def f(a, b):
        z = np.tanh(a @ b / 30)
        return z, a.T @ z, z @ b.T, (z.T + 1).copy(), a.max(0), a[np.arange(len(a))[::-1] // 2] * 2

    args, results = (normal(*shape[:2]), normal(*shape[1:], seed=1)), []
    for cores in "1", "4":
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        results.append(natively(f, *args))
    for alone, shared, expected in zip(*results, f(*args), strict=True):
        np.testing.assert_array_equal(alone, shared)
        np.testing.assert_allclose(shared, expected, 0, 1e-10)


@pytest.mark.parametrize("place", [0, 500_000, -1])
def test_a_fault_in_any_part_is_found(place):
    compiled, x = mg.compile(lambda x: 1 / np.exp(x), backend="native"), np.zeros(10**6 + 3)
    compiled(x)
    x[place] = 1e3
    with pytest.warns(RuntimeWarning, match="overflow"):
        compiled(x)


def test_a_broadcast_that_one_kernel_turns_stays_as_it_was_for_another(pauses):
    def f(x, y):
        wide = np.broadcast_to(x[:, ::2], (40, 3, 20))
        return wide.sum(2), (wide * y).sum(0), (wide + y).T.copy()

    args = normal(3, 40), normal(40, 3, 20)
    for found, expected in zip(natively(f, *args), f(*args), strict=True):
        np.testing.assert_allclose(found, expected)


def test_only_large_products_go_to_blas(pauses, monkeypatch):
    short, side = reductions.SHORT_SIDE, 128
    monkeypatch.setattr(reductions, "LARGE_PRODUCT", side**3)
    for m, k, n in (side,) * 3, (side + 1,) * 3, (short, 600, 600), (short + 1, 600, 600):
        a, b = normal(m, k), normal(k, n, seed=1)
        np.testing.assert_allclose(natively(lambda a, b: a @ b + 1, a, b), a @ b + 1, 0, 1e-11)
    assert pauses == [0, 1, 0, 1]


@pytest.mark.parametrize("size", [LONG, LONG + 1, 500 * LONG])
def test_a_long_float32_sum_does_not_drift(size, pauses):
    x = np.full((size, 2), 0.1, np.float32)
    total = natively(lambda x: (x.sum(), x[:, 0] @ x[:, 1]), x)
    np.testing.assert_allclose(total, [0.2 * size, 0.01 * size], 2e-5)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [LONG, LONG + 1, 2 * LONG])
def test_a_long_product_has_every_term(size, dtype, pauses):
    a, b = normal(2, size, 3, dtype=dtype).round(), normal(size, 5, dtype=dtype, seed=1).round()
    np.testing.assert_array_equal(natively(lambda a, b: a.mT @ b, a, b), a.mT @ b, strict=True)
    assert pauses == [0]


@pytest.mark.parametrize("length", [lowering.HEAVIEST // 2, 30 * lowering.HEAVIEST])
@pytest.mark.parametrize("x", [0.5, normal(3)], ids=["number", "array"])
def test_a_long_chain(length, x, pauses):
    def f(x):
        for _ in range(length):
            x = x * 0.99 + 0.1
        return x

    np.testing.assert_array_equal(natively(f, x), f(x))


def test_any_index_reads_and_adds_as_in_numpy(pauses):
    arrays = hnp.arrays(
        np.intp,
        hnp.array_shapes(min_dims=0, max_dims=1, min_side=2, max_side=2),
        elements=st.integers(-3, 2),
    )
    basic = st.sampled_from([1, -1, None, slice(None), slice(None, None, -2), slice(1, 3)])

    @given(st.lists(arrays | basic, min_size=1, max_size=3), st.integers(0, 4))
    @settings(max_examples=2 * settings().max_examples)
    def passes(parts, ellipsis):
        parts = [*parts[:ellipsis], ..., *parts[ellipsis:]] if ellipsis < 3 else parts
        given = {k: x for k, x in enumerate(parts) if isinstance(x, np.ndarray)}
        fixed = [None if k in given else x for k, x in enumerate(parts)]

        def f(x, given):
            index = tuple(given.get(k, part) for k, part in enumerate(fixed))
            return x[index], mg.grad(lambda x: np.sum(x[index] ** 2))(x)

        x = normal(3, 4, 5, 3)
        for found, expected in zip(natively(f, x, given), f(x, given), strict=True):
            np.testing.assert_allclose(found, expected, strict=True)

    passes()
    assert not any(pauses)


def outcome(f, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = repr(f(*args))
        except Exception as error:
            result = type(error), str(error)
    return result, [(x.category, str(x.message)) for x in caught]


ONES, BIG = np.ones(20), np.full(20, 1e200)
PLACES, MASK = np.arange(20), np.where(np.arange(20) % 2, -np.inf, 0)


def spoilt(array, value):
    return np.where(np.arange(len(array)) == 18, value, array)


@pytest.mark.parametrize(
    ("f", "good", "bad"),
    [
        (lambda x: (1 / (x * x)).sum(), ONES, spoilt(ONES, 1e200)),
        (lambda x: np.tanh(x * x), ONES, spoilt(ONES, 1e200)),
        (lambda x: np.minimum(np.exp(x), 1)[:3], ONES, spoilt(ONES, 1e3)),
        (lambda x: np.where(x > 0, np.log(x), 0), ONES, spoilt(ONES, -1)),
        (lambda x: (1 / x, x)[1] + 1, ONES, spoilt(ONES, 0)),
        (lambda x: (x @ x) > 0, ONES, BIG),
        (lambda x: np.isfinite(x.sum()), ONES, BIG * 1e108),
        (lambda x: 1 / x.astype(np.float32), ONES, BIG),
        (lambda x: x.astype(int), ONES, spoilt(ONES, np.nan)),
        (lambda x: x + 1, ONES, spoilt(ONES, np.nan)),
        (lambda x: mg.softmax(x)[0] > 0, ONES, spoilt(-BIG * 1e108, 1e308)),
        (lambda x: np.exp(x * x + MASK) > 0, ONES, spoilt(ONES, 1e200)),
        (lambda x: (np.cumsum(x) > 0, x + MASK), ONES, BIG * 1e108),
        (lambda x: np.frexp(x), ONES, spoilt(ONES, 1e-310)),
        (lambda x: np.ldexp(x, 900) > 0, ONES, BIG),
        (lambda n: np.ldexp(ONES, n), PLACES, spoilt(PLACES, -1070)),
        (lambda x: np.sin(x) > 0, ONES, spoilt(ONES, np.inf)),
        (lambda x: x**9 > 0, ONES, spoilt(ONES, 1e40)),
        (lambda x: np.isnan(x + MASK), ONES, BIG * np.inf),
        (lambda x: np.linalg.inv(np.diag(x) * 2).sum(), ONES, spoilt(ONES, 0)),
        (mg.grad(lambda x: np.sqrt(x).sum()), ONES, spoilt(ONES, 0)),
        (lambda i: mg.Tensor(np.arange(20.0))[i].sum(), PLACES, spoilt(PLACES, 20)),
        (lambda i: np.take(i * 2, i), PLACES, spoilt(PLACES, -21)),
        (lambda i: np.take(i * 2, i), PLACES, spoilt(PLACES, 2**62)),
        (lambda i: np.take(i * 2, i), PLACES, spoilt(PLACES, -(2**63))),
        (lambda i: nn.cross_entropy(np.eye(20), i).item() > 0, PLACES, spoilt(PLACES, -1)),
        (lambda x: x * x + 1j, ONES, BIG),
        (lambda x: x * x + np.ones((0, 1)), ONES, BIG),
        (lambda x: np.sum(x * x, where=PLACES < 9), ONES, spoilt(ONES, 1e200)),
        (lambda x: np.zeros_like(x * x), ONES, BIG),
        (lambda x: np.linalg.norm(x), ONES, BIG),
        (lambda x: (np.dot(x, x) > 0, x + MASK), ONES, BIG),
        (lambda n: -n, 3, -(2**63)),
        (lambda n: n * n, 3, 2**40),
        (lambda n: n + 1, 3, 2**70),
        (lambda n: n * n, np.int64(3), np.int64(2**40)),
        (lambda x: 1 / x, 2.0, 0.0),
        (lambda x: (math.log(x), 1)[1], 2.0, -1.0),
        (lambda x: x**0.5, 2.0, -1.0),
        (lambda x: x**3, 2.0, 1e200),
    ],
)
def test_a_fault_has_the_engines_outcome(f, good, bad):
    compiled = Compiled(f, "native", report=lambda problem: None)
    compiled(good)
    assert compiled.source
    assert outcome(compiled, bad) == outcome(f, bad)


def test_a_mask_of_infinities_is_no_fault(pauses):
    x = normal(20)
    np.testing.assert_allclose(natively(lambda x: mg.softmax(x + MASK), x), mg.softmax(x + MASK))


def test_an_argument_may_lie_in_any_way(pauses):
    compiled, whole = mg.compile(lambda x: x.T * 2, backend="native"), normal(8, 12)
    compiled(whole[:4, :6].copy())
    compiled.__wrapped__ = None
    unaligned = np.ndarray((4, 6), float, b"\0" + whole.tobytes(), 1)
    spread = np.broadcast_to(whole[0, :6], (4, 6))
    for x in whole[::2, ::2], whole[:6, :4].T, whole[:3:-1, 6:], spread, unaligned:
        np.testing.assert_array_equal(compiled(x), x.T * 2)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.ravel(x.T, "A") + 1,
        lambda x: x.T[::2].reshape(-1, order="a") + 1,
        lambda x: np.broadcast_to(x[:, :1], (3, 4)).flatten("K") + 1,
    ],
)
def test_an_order_that_follows_the_layout_follows_numpys(f):
    compiled = mg.compile(f, backend="native", strict=True)
    for order in "CF":
        np.testing.assert_array_equal(compiled(x := normal(3, 4).copy(order)), f(x))


def test_what_it_cannot_hold_stays_with_numpy(pauses):
    def f(z, empty, small):
        return abs(z) + empty.sum(), empty * 2, small + small, np.linalg.eigh(np.diag(abs(z)))[0]

    args = np.array([3 + 4j, 1j]), np.ones((0, 2)), np.arange(3, dtype=np.uint8)
    for found, expected in zip(natively(f, *args), f(*args), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("kind", [np.random.PCG64, np.random.MT19937, np.random.Philox])
def test_draws_are_numpys_own(kind, pauses):
    def draws(rng):
        return rng.random(3, np.float32), rng.permutation(1000), rng.random(), rng.permutation(2)

    ours, theirs = (np.random.Generator(kind(0)) for _ in range(2))
    compiled = mg.compile(draws, backend="native")
    for _ in range(3):
        np.testing.assert_equal(compiled(ours), draws(theirs))
        compiled.__wrapped__ = draws if not pauses else None
    assert ours.random() == theirs.random()
    assert pauses == [0]


def test_a_bad_label_leaves_the_weights_and_the_generator_alone():
    def train(wrap):
        net = nn.Sequential(nn.Dropout(rng=0), nn.Linear(2, 3, rng=0))
        adam = optim.Adam(net.parameters())

        @wrap
        def step(labels):
            nn.cross_entropy(net(np.ones((2, 2))), labels).backward()
            adam.step()

        outcomes = [outcome(step, np.array([0, k])) for k in (1, 2, 1, 3, 2)]
        return outcomes, net[0].rng.random(), net[1].weight.data

    *found, weights = train(lambda step: mg.compile(step, backend="native"))
    *expected, exact = train(lambda step: step)
    assert found == expected
    np.testing.assert_allclose(weights, exact, 1e-12)


def spiral(x):
    return np.tanh(x @ x.T).sum(0)


def test_threads_share_a_step_and_keep_their_results(pauses):
    compiled, xs = mg.compile(spiral, backend="native"), [normal(300, 9, seed=k) for k in range(99)]
    compiled(xs[0])
    compiled.__wrapped__ = None
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_allclose(list(pool.map(compiled, xs)), list(map(spiral, xs)), 0, 1e-11)


def test_another_thread_runs_beside_native_code(pauses):
    """Without a forced switch, the other thread gets a turn only if the GIL is released."""
    compiled, x = mg.compile(spiral, backend="native"), normal(900, 9)
    compiled(x)
    go, seen, interval = threading.Event(), [], sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        (other := threading.Thread(target=lambda: seen.append(go.wait()))).start()
        go.set()
        for _ in range(500):
            if not seen:
                compiled(x)
        assert seen
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.skipif(sys.platform != "linux", reason="fork is safe only on Linux")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*fork:RuntimeWarning")
def test_a_forked_process_uses_the_code_and_makes_more(pauses):
    compiled, x = mg.compile(spiral, backend="native"), normal(5, 3)
    expected = compiled(x)

    def child():
        np.testing.assert_array_equal(compiled(x), expected)
        np.testing.assert_allclose(natively(spiral, x.T), spiral(x.T))

    (process := multiprocessing.get_context("fork").Process(target=child)).start()
    process.join()
    assert process.exitcode == 0


def test_a_pickled_step_keeps_its_back_end(pauses):
    copy = pickle.loads(pickle.dumps(mg.compile(spiral, backend="native")))
    np.testing.assert_allclose(copy(normal(4, 2)), spiral(normal(4, 2)))
    assert pauses == [0]


@pytest.fixture
def made(monkeypatch):
    """The texts that have gone to LLVM."""
    texts, compiled = [], back_end.compiled
    monkeypatch.setattr(back_end, "compiled", lambda text: texts.append(text) or compiled(text))
    return texts


@pytest.mark.parametrize(
    ("f", "backend", "turns"),
    [(spiral, None, True), (spiral, "numpy", False), (lambda x: np.sort(x @ x.T), None, False)],
)
def test_a_step_turns_native_once_that_pays(f, backend, turns, made, monkeypatch):
    counts, compiled, x = [], mg.compile(f, backend=backend), normal(200, 3)
    monkeypatch.setattr(choice, "START_UP", 0)
    monkeypatch.setattr(
        replay, "calls_to_repay", lambda p: counts.append(choice.calls_to_repay(p)) or counts[0]
    )
    compiled(x)
    for _ in range(counts[0] - 1 if counts else 999):
        compiled(x)
    assert not made
    np.testing.assert_allclose(compiled(x), f(x), 0, 1e-12)
    assert bool(made) == turns
    assert "def " in compiled.source


def test_each_shape_earns_its_own_native_code(made, monkeypatch):
    monkeypatch.setattr(replay, "calls_to_repay", lambda program: 5)
    compiled = mg.compile(spiral)
    for rows in [2, 3] * 4 + [3] * 9 + [4, 5, 6]:
        np.testing.assert_allclose(compiled(x := normal(rows, 2)), spiral(x))
    assert len(made) == 1


@pytest.mark.parametrize(("columns", "turns"), [(101, True), (100, False)])
def test_a_step_stays_with_numpy_if_it_would_copy_a_table(columns, turns, made, monkeypatch):
    monkeypatch.setattr(replay, "calls_to_repay", lambda p: min(choice.calls_to_repay(p), 1))
    compiled, table = mg.compile(lambda x: (x[:9] * 2 + 1).sum() / 3), normal(999, 101)
    for _ in range(3):
        compiled(table[:, :columns])
    assert bool(made) == turns


@pytest.mark.parametrize("more", [-2, 0])
def test_a_step_that_always_meets_a_nan_is_left_to_numpy(more, monkeypatch):
    calls, compiled = [], back_end.compiled
    monkeypatch.setattr(
        back_end, "compiled", lambda text: lambda *x: calls.append(0) or compiled(text)(*x)
    )
    step, most = mg.compile(lambda x: x + 1, backend="native"), back_end.MOST_MISSES
    for x in [ONES, *[ONES * np.nan] * (most + 1 + more)] * 2:
        np.testing.assert_array_equal(step(x), x + 1)
    assert len(calls) == (2 * most if more else most + 2)


def test_ctrl_c_does_not_wait_for_llvm(monkeypatch):
    is_over, waits = threading.Event(), []

    def slow(text):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        waits.append(threading.current_thread() is not threading.main_thread())
        is_over.wait(60)

    monkeypatch.setattr(machine, "_compiled", slow)
    with pytest.raises(KeyboardInterrupt):
        mg.compile(lambda x: x * 0.123456, backend="native")(ONES)
    is_over.set()
    assert waits == [True]


def test_a_long_step_pauses_for_ctrl_c(pauses, monkeypatch):
    for cycles in 1e9, 1e4:
        monkeypatch.setattr(translation, "CYCLES_BETWEEN_PAUSES", cycles)
        np.testing.assert_allclose(natively(spiral, x := normal(200, 9)), spiral(x), 0, 1e-11)
    assert pauses[0] == 0 < pauses[1]


@pytest.mark.parametrize("keeps_rows", [False, True])
def test_filling_an_array_copies_it_only_while_its_past_is_read(keeps_rows, pauses, monkeypatch):
    def f(x):
        a, total = x * 2, 0
        for k in range(1, len(x)):
            old = a.copy() if keeps_rows else x
            a[k] = np.tanh(a[k - 1]) + a[k, ::-1]
            a[:, k] = a[::-1, k]
            total = total + old[k]
        return a + total

    starts, module_text = [], back_end.module_text

    def noted(steps):
        copies = (step for step in steps if isinstance(step.kernel, str))
        starts.extend([x.buffer.start for x in step.places] for step in copies)
        return module_text(steps)

    monkeypatch.setattr(back_end, "module_text", noted)
    np.testing.assert_allclose(natively(f, x := normal(6, 7)), f(x))
    assert [a != b for a, b in starts] == [keeps_rows, False] * 5


def test_without_llvmlite_all_else_works():
    code = """
import sys
sys.modules["llvmlite"] = None
import numpy as np, minigrad as mg
line = mg.nn.Linear(1, 1)
sgd = mg.optim.SGD(line.parameters(), 0.1)
x, options = np.ones((99, 1)), dict(loss=mg.nn.mse_loss, optimizer=sgd, epochs=99, batch_size=1)
print(mg.fit(line, x, x, **options).loss[-1] < 1e-9)
mg.compile(abs, backend="native")
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "True\n"
    assert "comes with minigrad's extra `native`" in result.stderr
    with pytest.raises(ValueError, match="backend must be"):
        mg.compile(abs, backend="llvm")
    mg.compile(spiral)(np.ones((1, 1)))


def test_machine_code_is_freed_before_its_context(monkeypatch):
    closed, close = [], machine._close
    monkeypatch.setattr(machine, "_close", lambda *parts: closed.append(close(*parts) or parts))
    texts, compiled = [], machine._compiled
    monkeypatch.setattr(machine, "_compiled", lambda text: texts.append(text) or compiled(text))
    assert mg.compile(lambda x: x * 7.125, backend="native")(np.ones(9))[0] == 7.125
    compiled(texts[0])  # and dropped
    gc.collect()
    assert closed
    assert all(engine.closed and context.closed for engine, context in closed)
