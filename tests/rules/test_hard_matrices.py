"""Ill-conditioned matrices, ties, and products that leave the range of floats."""

import numpy as np
import pytest
from numpy import linalg

import minigrad as mg
from tests.checks import gradient, probe
from tests.rules import exact

DTYPES = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def rotated(values, seed=0):
    turn = linalg.qr(np.random.default_rng(seed).normal(size=(len(values),) * 2))[0]
    return turn * values @ turn.T


def assert_loud(derivative, x, op):
    with pytest.warns(RuntimeWarning, match=f"NaN: it began in {op}"):
        assert np.isnan(derivative(x)).any()


def forward_mode(f):
    return lambda x: mg.jvp(f, [x], [probe(x.shape, 1)])[1]


YEARS, VALUES = np.arange(2000.0, 2010), np.array([3.0, 1, 4, 1, 5, 9, 2, 6, 5, 3])


@pytest.mark.parametrize("powers", [[2, 1, 0], [0, 1, 2]])
@pytest.mark.parametrize(
    "residual",
    [
        lambda a: linalg.lstsq(a, VALUES)[1][0],
        lambda a: np.sum((a @ linalg.lstsq(a, VALUES)[0] - VALUES) ** 2),
        lambda a: np.sum((a @ (linalg.pinv(a) @ VALUES) - VALUES) ** 2),
        lambda a: np.sum((VALUES @ linalg.pinv(a.T) @ a.T - VALUES) ** 2),
    ],
)
def test_a_parabola_through_years(residual, powers):
    def f(t, centre=0):
        return residual((t[:, None] - centre) ** powers)

    expected = mg.grad(f)(YEARS, 2004.5)  # the same parabola, well-conditioned
    assert expected[0] == pytest.approx(-3.71, abs=0.005)
    np.testing.assert_allclose(mg.grad(f)(YEARS), expected, atol=1e-4)
    np.testing.assert_allclose(mg.compile(mg.grad(f))(YEARS), expected, atol=1e-4)
    assert forward_mode(f)(YEARS) == pytest.approx(expected @ probe((10,), 1), abs=1e-3)
    np.testing.assert_allclose(mg.hessian(f)(YEARS), mg.hessian(f)(YEARS, 2004.5), atol=1e-2)


@pytest.mark.parametrize("smallest", [1e-3, 1e-5, 1e-9])
def test_lstsq_does_not_square_the_condition_number(smallest):
    a, b = rotated([1, 0.5, smallest]), rotated([1, 0.5, smallest]) @ [1, 2, 3]
    expected = gradient(lambda a: a @ linalg.solve(a, b) * [1, 2, 4], a)
    found = gradient(lambda a: a @ linalg.lstsq(a, b)[0] * [1, 2, 4], a)
    np.testing.assert_allclose(found, expected, atol=1e-13 / smallest)


def test_a_cutoff_is_refused_only_for_the_matrixs_own_gradient():
    def f(a, b):
        return linalg.lstsq(a, b, rcond=0.1)[0].sum()

    a, b = np.diag([1, 0.01]), np.ones(2)
    assert mg.grad(f, 1)(a, b).tolist() == [1, 0]
    with pytest.raises(ValueError, match="drops real singular values"):
        mg.grad(f)(a, b)
    with pytest.raises(ValueError, match="drops real singular values"):
        gradient(lambda a: linalg.pinv(a, 5e-6), np.diag(np.float32([1, 1e-5, 3e-6])))


def test_a_kept_singular_value_that_is_only_rounding_is_loud():
    a = np.arange(1.0, 10).reshape(3, 3)
    assert_loud(mg.grad(lambda a: linalg.pinv(a, 0).sum()), a, "lstsq")


def test_a_rank_deficient_pinv_has_two_derivatives():
    def f(t):
        return linalg.pinv(np.outer([1, 2, 3], [1, -2]) + t * probe((3, 2), 0), 1e-2)[0, 1]

    second = mg.grad(mg.grad(f))
    assert second(0.0) == pytest.approx((f(1e-3) - 2 * f(0) + f(-1e-3)) / 1e-6, rel=1e-5)
    assert_loud(mg.grad(second), 0.0, "rcond")


@pytest.mark.parametrize(("dtype", "gap"), [(np.float32, 1e-4), (np.float32, 3e-7), (float, 1e-14)])
@pytest.mark.parametrize(
    "least",
    [
        lambda a: linalg.eigvalsh(a)[0],
        lambda a: linalg.eigh(a)[0][0],
        lambda a: linalg.svd(a)[1][-1],
        lambda a: linalg.norm(a, -2),
    ],
)
def test_close_values_are_no_tie(least, dtype, gap):
    d = (1 + gap * np.arange(200)).astype(dtype)
    np.testing.assert_allclose(gradient(lambda d: least(np.diag(d)), d), np.eye(200)[0], atol=1e-7)


def test_a_chain_of_ties_keeps_the_trace():
    a = np.diag(1 + 6 * np.finfo(float).eps * np.arange(3))
    np.testing.assert_allclose(gradient(linalg.eigvalsh, a), np.eye(3))


def rebuilt(a):
    u, s, vh = linalg.svd(a, full_matrices=False)
    return np.sum(u * s[..., None, :] @ vh)


@pytest.mark.parametrize(
    "a", [[[1, 0], [2, 0]], [[0]], [[1, 0], [2, 0], [2, 0]], [[0, 0]]], ids=str
)
@DTYPES
def test_the_vectors_of_a_singular_value_of_0_are_loud(a, dtype):
    for derivative in mg.grad(rebuilt), forward_mode(rebuilt):
        assert_loud(derivative, np.array(a, dtype), "svd")


@pytest.mark.parametrize("rows", [2, 3])
def test_a_null_vector_has_a_gradient(rows):
    a = np.array([[1.0, 0], [2, 0], [2, 0]])[:rows]
    mg.gradcheck(lambda a: np.prod(linalg.svd(a, full_matrices=False)[2][-1]), a)


def exponential(a):
    w, v = linalg.eigh(a)
    return np.sum(v * np.exp(w)[..., None, :] @ v.mT * probe(a.shape[-2:], 0).astype(a.dtype))


def series(a):
    a = np.where(np.tri(a.shape[-1], dtype=bool), a, a.mT).astype(float)
    total = term = np.eye(a.shape[-1])
    for k in range(1, 30):
        total = total + (term := term @ a / k)
    return np.sum(total * probe(a.shape[-2:], 0))


@pytest.mark.parametrize(
    ("dtype", "order", "sound", "lost", "error"),
    [
        (np.float64, 1, 1e-7, 1e-10, 1e-7),
        (np.float64, 2, 1e-3, 1e-6, 1e-7),
        (np.float64, 3, 3e-2, 1e-4, 1e-7),
        (np.float32, 1, 1e-3, 1e-5, 1e-3),
        (np.float32, 2, 1e-1, 1e-3, 1e-3),
    ],
)
def test_a_near_tie_is_right_until_it_is_loud(dtype, order, sound, lost, error):
    f, reference = mg.grad(exponential), mg.grad(series)
    for _ in range(order - 1):
        f, reference = forward_mode(f), forward_mode(reference)
    a = np.stack([rotated([1, 1 + sound, 2]), rotated([-1, 0, 1], 1)]).astype(dtype)
    np.testing.assert_allclose(f(a), reference(a), atol=error * abs(reference(a)).max())
    assert_loud(f, rotated([1, 1 + lost, 2]).astype(dtype), "eigh")


@pytest.mark.parametrize("values", [[1, 1 + 1e-14, 2], [1e-14, 2e-14, 3e-14]])
def test_a_near_tie_is_loud_in_every_mode(values):
    def step(a):
        return mg.grad(exponential)(a)

    compiled = mg.compile(step)
    compiled(rotated([1, 2, 3]))
    for derivative in step, forward_mode(exponential), compiled:
        assert_loud(derivative, rotated(values), "eigh")


def test_an_unused_near_tie_does_not_count():
    a = np.stack([rotated([1, 1 + 1e-14, 2]), rotated([1, 2, 3])])
    assert np.isfinite(mg.grad(lambda a: exponential(a[1]) + linalg.eigh(a)[1][0, 0, -1])(a)).all()


@pytest.mark.parametrize("n", [5, 300])
@DTYPES
def test_ordinary_matrices_raise_no_alarm(n, dtype):
    a = (np.random.default_rng(n).normal(size=(n, n)) / n**0.5).astype(dtype)
    error = 1e4 * np.finfo(dtype).eps
    np.testing.assert_allclose(mg.grad(rebuilt)(a), 1, atol=error)
    expected = mg.grad(series)(a)
    assert abs(mg.grad(exponential)(a) - expected).max() < error * abs(expected).max()
    for scale in 1e-20, 1, 1e20:
        assert np.isfinite(gradient(lambda a: linalg.eigh(a)[1] ** 4, a * scale)).all()


@DTYPES
def test_a_minimum_is_no_near_tie(dtype):
    a = rotated([1, 2, 4]).astype(dtype)
    target = linalg.eigh(a)[1][:, 0]

    def f(a):
        return 1 - (linalg.eigh(a)[1][:, 0] @ target) ** 2

    assert abs(mg.grad(f)(a)).max() < 1e-6
    assert np.isfinite(mg.hessian(f)(a)).all()


@pytest.mark.parametrize(
    "a", [np.zeros((2, 2)), np.zeros((1, 1)), np.zeros((3, 2)), np.eye(2)], ids=str
)
@pytest.mark.parametrize(
    "f",
    [
        lambda a: linalg.norm(a, 2),
        lambda a: linalg.norm(a, 2) ** 2,
        lambda a: linalg.norm(a, "nuc") ** 2,
        lambda a: np.sum(linalg.svdvals(a) ** 2),
        lambda a: np.sum(linalg.svd(a, full_matrices=False)[1] ** 2),
    ],
)
def test_a_second_derivative_at_a_cusp_is_loud(f, a):
    assert np.isfinite(mg.grad(f)(a)).all()
    assert_loud(mg.hessian(f), a, "svd")


@pytest.mark.parametrize(
    "a", [[[1.0, 0], [2, 0]], [[1.0, 2], [2, 4]], [[1.0, 2], [2, 4], [3, 6]]], ids=str
)
def test_only_the_singular_value_of_0_has_a_cusp(a):
    assert_loud(mg.hessian(lambda a: linalg.norm(a, "nuc")), np.array(a), "svd")
    mg.gradcheck(lambda a: linalg.norm(a, 2), np.array(a), order=2)


@pytest.mark.parametrize("n", [1, 4, 30])
@DTYPES
@pytest.mark.parametrize(
    "f",
    [
        lambda a: (*linalg.eigh(a), *linalg.eigh(a, "U"), *linalg.eigh(a, UPLO="u")),
        lambda a: (linalg.eigvalsh(a), linalg.eigvalsh(a, "U")),
        lambda a: (*linalg.svd(a), *linalg.svd(a[..., 1:], False), *linalg.svd(a[:, 1:], False)),
        lambda a: (linalg.svdvals(a), linalg.svd(a[:, 1:], compute_uv=False)),
        lambda a: [linalg.cholesky(a + 99 * np.eye(a.shape[-1]), upper=u) for u in (False, True)],
        lambda a: (linalg.pinv(a), linalg.pinv(a[:, 1:], 0.5), linalg.pinv(a[..., 1:], rtol=None)),
        lambda a: (*linalg.lstsq(a[0, :, 1:], a[1]), *linalg.lstsq(a[0], a[1, 0], rcond=0.5)),
        lambda a: (linalg.inv(a), linalg.det(a), *linalg.slogdet(a), linalg.solve(a, a[0, 0])),
        lambda a: [linalg.matrix_power(a, k) for k in range(-4, 12)],
        lambda a: [linalg.matrix_norm(a, ord=k) for k in ("nuc", 2, -2)],
    ],
)
def test_each_value_is_numpys_to_the_last_bit(f, dtype, n):
    a = np.random.default_rng(n).normal(size=(2, n, n)).astype(dtype)
    for found, expected in zip(f(mg.Tensor(a, requires_grad=True)), f(a), strict=True):
        found = found.data if isinstance(found, mg.Tensor) else found
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("f", [linalg.svd, linalg.pinv, lambda a: linalg.lstsq(a, np.ones(3))])
def test_an_infinite_entry_does_not_hang_the_svd(f):
    with pytest.raises(linalg.LinAlgError, match="infinite entry"):
        f(mg.Tensor(np.diag([np.inf, 1, 1]) + 1, requires_grad=True))


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize(
    ("dtype", "diagonal"),
    [
        *((np.float32, [x] * 3) for x in (1e-15, 1e-18, 1e15)),
        *((np.float64, [x] * 3) for x in (1e-107, 1e-150, 1e150)),
        (np.float32, [1e-25, 1e-25, 0, 1e30]),
        (np.float64, [1e-200, 1e-200, 0, 1e300]),
        (np.float64, [1e200, 1e200, 0, 1e-300]),
        (np.float64, [1e-310, 2, 3]),
    ],
)
def test_a_product_may_leave_the_float_range(dtype, diagonal):
    d = np.array(diagonal, dtype)
    expected = [float(np.prod(np.delete(exact.array(d), i))) for i in range(len(d))]
    rtol = 1e-12 if dtype is np.float64 else 1e-6
    with np.errstate(invalid="ignore"):
        for f in np.prod, lambda d: np.cumprod(d)[-1], lambda d: linalg.det(np.diag(d)):
            np.testing.assert_allclose(mg.grad(f)(d), expected, rtol)
            compiled = mg.compile(mg.grad(f))
            compiled(np.ones_like(d))
            np.testing.assert_allclose(compiled(d), expected, rtol)


@pytest.mark.parametrize("f", [np.prod, lambda d: linalg.det(np.diag(d))])
@pytest.mark.parametrize("x", [np.float32(1e-30), np.float64(1e-200)])
def test_a_second_derivative_may_be_in_range_though_the_first_is_not(f, x):
    np.testing.assert_allclose(mg.hessian(f)(np.full(3, x)), x * (1 - np.eye(3)), 1e-6)


def test_each_determinant_of_a_stack_takes_its_own_way():
    a = np.array([[[1, 2], [2, 4]], [[1e-170, 0], [0, 1e-170]], [[1, 2], [3, 4]], [[0, 0], [5, 6]]])
    np.testing.assert_allclose(
        gradient(linalg.det, a), a[:, ::-1, ::-1] * [[1, -1], [-1, 1]], 1e-13
    )


def test_forward_mode_notices_a_near_tie_when_ones_are_an_eigenvector():
    def exponential(a):
        w, v = np.linalg.eigh(a)
        return v * np.exp(w) @ v.T

    q = np.linalg.qr(np.c_[np.ones(3), [1, 2, 4], [3, 1, 1]])[0]
    with pytest.warns(RuntimeWarning, match="is NaN"):
        mg.jvp(exponential, (q * [0, 1, 1 + 1e-13] @ q.T,), (np.diag([1.0, 2, 4]),))
