"""Zeros, ties, extremes and awkward shapes. Each value is the gradient of the result's sum."""

import numpy as np
import pytest
from numpy import inf, nan

import minigrad as mg
from minigrad import nn
from minigrad.core.primitive import NUMPY
from tests.checks import gradient

CASES = {
    "reuse": (lambda x: (b := x * x) * b + b, 2.0, 36),
    "repeated reads": (lambda x: x[[0, 0, 2]], [1.0, 2, 3], [2, 0, 1]),
    "an empty list of indices": (lambda x: x[[]], [1.0, 2], [0, 0]),
    "a tensor of indices": (lambda x: x[mg.Tensor([1, 1])], [1.0, 2], [0, 2]),
    "a mask from a comparison": (lambda x: x[x > 1], [1.0, 2], [0, 1]),
    "a branch that broadcasts": (lambda x: np.where([True, False, True], x, 0), [5.0], [2]),
    "a tensor as the condition": (lambda x: np.where(x, x, 3 * x), [0.0, 2], [3, 1]),
    "a vector in matmul": (lambda x: x @ [5, 7], np.ones((3, 2)), [[5, 7]] * 3),
    "an array on the left": (lambda x: np.array([2.0, 3]) * x, 1.0, 5),
    "powers at zero": (lambda x: x ** [0.0, 1, 2], 0.0, 1),
    "the zeroth power": (lambda x: x**0, [0.0, 2], [0, 0]),
    "unsigned exponents": (lambda x: x ** np.uint8([0, 1, 2]), 30.0, 61),
    "zero to a power": (lambda x: 0.0**x, [0.5, 2], [0, 0]),
    "a narrow base": (lambda x: np.uint8([3]) ** x, 2.0, 9 * np.log(3)),
    "a float32 base": (lambda x: np.float32([3]) ** x, 2.0, 9 * np.log(3)),
    "a tiny divisor": (lambda x: 1e-200 / x, 1e-200, -1e200),
    "abs at zero": (abs, 0.0, 0),
    "relu at zero": (mg.relu, [-1.0, 0, 1], [0, 0.5, 1]),
    "a ReLU layer at zero": (nn.ReLU(), [-1.0, 0, 1], [0, 0, 1]),
    "a BP network's relu at zero": (nn.BPNetwork([1, 1], output="relu"), [0.0], 0),
    "smooth through relu": (lambda z: mg.relu(z) - z + np.log1p(np.exp(-abs(z))), 0.0, -0.5),
    "ties in max": (np.max, [4.0, 1, 4], [0.5, 0, 0.5]),
    "ties in min, by row": (lambda x: x.min(-1), [[1.0, 1], [2, 1]], [[0.5, 0.5], [0, 1]]),
    "infinite ties": (np.max, [-inf, -inf], [0.5, 0.5]),
    "a tie with itself": (lambda x: np.maximum(x, x), 3.0, 1),
    "a tie with a number": (lambda x: np.minimum(x, 3), 3.0, 0.5),
    "max picks a NaN": (np.max, [1.0, nan], [0, 1]),
    "sigmoid's tails": (mg.sigmoid, [-1e4, 1e4], [0, 0]),
    "softplus's tails": (mg.softplus, [-1e4, 0, 1e4], [0, 0.5, 1]),
    "a confident mistake": (lambda z: nn.cross_entropy(z, [0]), [[0.0, 800]], [[-1, 1]]),
    "a class ruled out": (lambda z: nn.cross_entropy(z, [0]), [[0, 0, -inf]], [[-0.5, 0.5, 0]]),
    "huge logits": (mg.logsumexp, [1e300, 1e300], [0.5, 0.5]),
    "an infinite logit": (mg.logsumexp, [inf, 1], [1, 0]),
    "log of zero": (
        lambda x: mg.logsumexp(np.stack([mg.logsumexp(x[:2]), x[2]])),
        [-inf, -inf, 1],
        [0, 0, 1],
    ),
    "a zero factor": (np.prod, [5.0, 0, 7], [0, 35, 0]),
    "two zero factors": (np.prod, [0.0, 0, 7], [0, 0, 0]),
    "a zero in a running product": (np.cumprod, [2.0, 0, 3], [1, 8, 0]),
    "a singular determinant": (np.linalg.det, [[1.0, 2], [2, 4]], [[4, -2], [-2, 1]]),
    "norm at zero": (np.linalg.norm, [0.0, 0], [0, 0]),
    "a 3-norm at zero": (lambda x: np.linalg.norm(x, 3), [0.0, 0], [0, 0]),
    "the spectral norm at zero": (lambda x: np.linalg.norm(x, 2), np.zeros((2, 3)), 0),
    "a huge norm": (np.linalg.norm, [3e200, 4e200], [0.6, 0.8]),
    "a tiny norm": (np.linalg.norm, [3e-200, 4e-200], [0.6, 0.8]),
    "a norm of high order": (lambda x: np.linalg.norm(x, 200), np.float32([0.1, 1.9]), [0, 1]),
    "a norm of order ½": (lambda x: np.linalg.norm(x, 0.5), [0.0, 1, 4], [0, 3, 1.5]),
    "a negative order at zero": (lambda x: np.linalg.norm(x, -1), [0.0, 0], [0, 0]),
    "a negative order with one zero": (lambda x: np.linalg.norm(x, -2), [0.0, 3], [0, 0]),
    "clip between equal bounds": (lambda x: np.clip(x, 1, [1, 1, 2]), [1.0, 0, 1], [0, 0, 0.5]),
    "clip to one moving bound": (lambda c: np.clip(c * 0 + [0, 1, 2], c, c), 1.0, 3),
    "no spread": (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "a spread far from zero": (np.var, [1e15, 1e15 + 1, 1e15 + 1], [-4 / 9, 2 / 9, 2 / 9]),
    "hypot at zero": (lambda x: np.hypot(x, x), 0.0, 0),
    "arctan2 at zero": (lambda x: np.arctan2(x, x), 0.0, 0),
    "arctan2 far out": (lambda x: np.arctan2(x, 1e200), 1e200, 5e-201),
    "arcsinh far out": (np.arcsinh, 1e200, 1e-200),
    "arccosh far out": (np.arccosh, 1e200, 1e-200),
    "arctanh near 1": (np.arctanh, 1 - 2.0**-40, 2.0**39 / (1 - 2.0**-41)),
    "expm1 far down": (np.expm1, -50.0, np.exp(-50)),
    "sinc near zero": (np.sinc, [0, 1e-9], [0, -(np.pi**2) / 3e9]),
    "logaddexp of nothing": (
        lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]),
        [-inf, -inf, 1],
        [0, 0, 1],
    ),
    "logaddexp of huge numbers": (lambda x: np.logaddexp2(*x), [1e300, 1e300], [0.5, 0.5]),
    "ties in sort": (lambda x: np.sort(x) * [1, 2, 4], [3.0, 3, 1], [3, 3, 1]),
    "ties in the median": (np.median, [2.0, 2, 2, 9, 1], [1 / 3, 1 / 3, 1 / 3, 0, 0]),
    "ties in partition": (lambda x: np.partition(x, 1) * [1, 2, 4], [3.0, 3, 1], [3, 3, 1]),
    "the median of a NaN": (np.median, [1.0, nan, 2], [0, 1, 0]),
    "clip at its bounds": (lambda x: np.clip(x, 0, 1), [-1.0, 0, 0.5, 1], [0, 0.5, 1, 0.5]),
    "fmax skips a NaN": (lambda x: np.fmax(*x), [nan, 1], [0, 1]),
    "equal eigenvalues": (lambda x: np.linalg.eigvalsh(x)[-1], np.eye(2), np.eye(2) / 2),
    "the unread triangle": (lambda x: np.linalg.cholesky(x)[1, 0], np.eye(2), [[0, 0], [1, 0]]),
    "interp at a knot": (lambda x: np.interp(x, [0, 1, 2], [0, 1, 4]), [1.0, 5, inf], [2, 0, 0]),
    "interp at a step": (lambda f: np.interp(1, [0, 1, 1, 2], f), [1.0, 2, 3, 4], [0, 0, 1, 0]),
    "a diagonal in einsum": (lambda x: np.einsum("ii,i->", x, [2, 3]), np.eye(2), np.diag([2, 3])),
    "softmax past a masked entry": (lambda x: mg.softmax(x)[0], [0, 0, -inf], [0.25, -0.25, 0]),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient(name):
    f, x, expected = CASES[name]
    np.testing.assert_allclose(gradient(f, x), expected, rtol=1e-14)


def test_fused_forms_stay_finite_and_exact():
    x = np.array([-1e4, -40, 1e4])
    np.testing.assert_allclose(mg.sigmoid(x), [0, np.exp(-40), 1], rtol=1e-14)
    np.testing.assert_allclose(mg.softplus(x), [0, np.exp(-40), 1e4], rtol=1e-14)
    assert nn.cross_entropy([[0, 800]], [0]).item() == 800
    assert mg.logsumexp(np.empty(0)) == -inf
    assert mg.sigmoid(np.uint8([200]))[0] == 1


@pytest.mark.parametrize(
    ("f", "order", "expected"),
    [
        (lambda x: np.exp(x**2), 4, 12),
        (np.sinc, 2, -(np.pi**2) / 3),
        (np.sinc, 4, np.pi**4 / 5),
        (lambda x: np.prod(np.stack([x, x, x + 1])), 3, 6),
        (lambda x: np.linalg.det(x * np.eye(3)), 3, 6),
    ],
)
def test_higher_derivatives_at_zero(f, order, expected):
    for _ in range(order):
        f = mg.grad(f)
    assert f(0.0) == pytest.approx(expected, rel=1e-13)


@pytest.mark.parametrize("vectors", [lambda a: np.linalg.eigh(a)[1], lambda a: np.linalg.svd(a)[0]])
def test_the_vectors_of_equal_values_have_no_gradient(vectors):
    turn = np.linalg.qr(np.arange(9.0).reshape(3, 3) ** 2)[0]
    with pytest.warns(RuntimeWarning, match="NaN: it began in (eigh|svd)"):
        assert np.isnan(gradient(vectors, turn * [1, 1, 2] @ turn.T)).any()


@pytest.mark.parametrize(
    "system", [np.linalg.eigh, lambda a: np.linalg.svd(a)[1::-1]], ids=["eigh", "svd"]
)
def test_a_gradient_that_happens_to_be_zero_does_not_hide_a_tie(system):
    def logarithm(a):
        w, v = system(a)
        return (v * np.log(w) @ v.T)[1, 0]

    def energy(d, select=np.sum):
        return select((system(np.diag(d))[0] - 1) ** 2)

    for derivative, x in (mg.grad(logarithm), np.eye(2)), (mg.hessian(energy), np.ones(2)):
        with pytest.warns(RuntimeWarning, match="NaN: it began in (eigh|svd)"):
            assert np.isnan(derivative(x)).any()
    assert mg.grad(energy)(np.full(2, 3.0)).tolist() == [4, 4]
    np.testing.assert_allclose(
        mg.hessian(energy)(np.array([1.0, 1, 3]), np.max), np.diag([0, 0, 2])
    )


UFUNCS = [f for f in NUMPY if getattr(f, "nout", 0) == 1 and not f.signature and f is not np.ldexp]


@pytest.mark.filterwarnings("ignore:.* encountered in")
@pytest.mark.parametrize("function", UFUNCS, ids=str)
@pytest.mark.parametrize("bad", [nan, inf, -inf, 0, -1])
def test_an_unselected_entry_of_any_ufunc_does_not_count(function, bad):
    def f(x):
        return function(*[x] * function.nin)[-1]

    good = 1.5 if function is np.arccosh else 0.5
    for derivative in mg.grad(f), mg.hessian(f):
        alone, both = derivative(np.array([good])), derivative(np.array([bad, good]))
        assert both.ravel().tolist() == [0] * (both.size - 1) + [pytest.approx(alone.item())]


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.zeros_like(x, order="C") + x,
        lambda x: np.hstack(np.linspace(x[0, 0], x[1, 1], 4, retstep=True, dtype=float)),
        lambda x: np.linspace(x[0], [5, 6], 3, False, True)[1],
        lambda x: np.meshgrid(*x, copy=False)[0],
        lambda x: np.linalg.pinv(x, None) + np.linalg.pinv(x, rtol=1e-9),
        lambda x: np.nan_to_num(x, copy=True),
        lambda x: np.nanmax(x, 0, initial=2.5),
        lambda x: np.quantile(x, [0.1, 0.4], method="hazen"),
        lambda x: np.percentile(x, 40, method="nearest"),
    ],
)
def test_usual_options_work_as_in_numpy(f):
    x = np.array([[2.0, 1], [0.5, 3]])
    np.testing.assert_allclose(f(mg.Tensor(x, requires_grad=True)).data, f(x))
    mg.gradcheck(f, x, order=2)


@pytest.mark.filterwarnings("ignore:.* encountered in")
@pytest.mark.parametrize("gap", [nan, -inf])
def test_interp_at_a_knot_ignores_a_neighbour_that_is_not_finite(gap):
    def f(fp):
        return np.interp([-1, 0, 2, 3], [0, 1, 2], fp)

    assert f(mg.Tensor([5, gap, 7])).tolist() == [5, 5, 7, 7]
    assert gradient(f, [5, gap, 7]).tolist() == [2, 0, 2]


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda x: np.einsum("ii", x), "label 'i'"),
        (lambda x: np.einsum("ij,jk", x, x), "label 'j'"),
        (lambda x: np.einsum("ii", x[:1]), "dimensions"),
        (lambda x: np.hstack([x, x], dtype=int), "Cannot cast"),
        (lambda x: np.concatenate([x, np.float32([[1, 2, 3]])], casting="no"), "Cannot cast"),
        (lambda x: np.percentile(x, 101), "range"),
        (lambda x: np.linalg.eigh(x[:, :2], "X"), "UPLO"),
    ],
)
def test_what_numpy_refuses_is_refused(f, message):
    with pytest.raises((TypeError, ValueError), match=message):
        f(mg.Tensor(np.ones((2, 3)), requires_grad=True))


@pytest.mark.parametrize("count", [64, 65])
@pytest.mark.parametrize("order", "CF")
def test_rows_that_are_picked_often(count, order):
    x, rows = np.ones((5, 2, 3), order=order), np.arange(count).reshape(-1, 1) % 7 - 4
    weights = np.random.default_rng(0).normal(size=(count, 1, 2, 3))
    np.add.at(expected := np.zeros(x.shape), rows, weights)
    np.testing.assert_allclose(mg.grad(lambda x: np.sum(x[rows, :] * weights))(x), expected)
