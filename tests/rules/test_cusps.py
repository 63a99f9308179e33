"""Second derivatives where the first is only a convention."""

import numpy as np
import pytest
from numpy.linalg import norm

import minigrad as mg

M, ZERO, EYE = np.array([[1.0, 2], [3, 5], [0, 1]]), np.zeros(2), np.eye(2)
HESSIANS = {
    "reverse over reverse": mg.hessian,
    "forward over reverse": lambda f: lambda x: [mg.jvp(mg.grad(f), (x,), (v,))[1] for v in EYE],
    "forward over forward": lambda f: (
        lambda x: [
            [mg.jvp(lambda y, u=u: mg.jvp(f, (y,), (u,))[1], (x,), (v,))[1] for u in EYE]
            for v in EYE
        ]
    ),
    "compiled": lambda f: mg.compile(mg.hessian(f)),
}
SMOOTH = {
    "an exact fit": (lambda x: norm(M @ (x + 1) - M.sum(1)) ** 2, 2 * M.T @ M),
    "np.square": (lambda x: np.square(norm(x)), 2 * EYE),
    "a product": (lambda x: (n := norm(x)) * n, 2 * EYE),
    "rows": (lambda x: np.sum(norm(M * x, axis=1) ** 2.0), np.diag([20, 60])),
    "Frobenius": (lambda x: norm(M * x, "fro") ** 2, np.diag([20, 60])),
    "std": (lambda x: np.std(x, ddof=1) ** 2, [[1, -1], [-1, 1]]),
    "abs": (lambda x: np.sum(abs(x) ** 2), 2 * EYE),
    "a cube": (lambda x: np.sum(abs(x) ** 3) + norm(x) ** 4, 0 * EYE),
    "hypot": (lambda x: np.hypot(*x) ** 2, 2 * EYE),
    "both sides of relu": (lambda x: np.sum(mg.relu(x) ** 2 + np.minimum(x, 0) ** 2), 2 * EYE),
    "sort": (lambda x: np.sum(np.sort(x) ** 2), 2 * EYE),
    "max and min": (lambda x: x.max() ** 2 + x.min() ** 2, 2 * EYE),
    "Huber's loss": (lambda x: np.where(abs(x) < 1, x * x / 2, abs(x) - 0.5).sum(), EYE),
    "a maximum that cancels": (
        lambda x: x.max() + np.log(np.exp(x - x.max()).sum()),
        EYE / 2 - 0.25,
    ),
    "a function of a sort": (lambda x: np.exp(np.sort(x)).sum(), EYE),
    "a sort of ones, cubed": (lambda x: np.sum(np.sort(x + 1) ** 3), 6 * EYE),
    "two clips": (lambda x: np.sum(np.clip(x, 0, 5) ** 2 + np.clip(x, -5, 0) ** 2), 2 * EYE),
    "the range": (lambda x: np.ptp(x) ** 2, [[2, -2], [-2, 2]]),
    "max times min": (lambda x: x.max() * x.min(), 1 - EYE),
    "softplus by maxima": (
        lambda x: np.sum(mg.relu(x) + np.log1p(np.exp(-np.maximum(x, -x)))),
        EYE / 4,
    ),
    "Huber's, from one abs": (lambda x: np.where((a := abs(x)) < 1, a**2 / 2, a - 0.5).sum(), EYE),
    "a distance that stays 0": (
        lambda x: np.exp(-abs(EYE[1] * (x + 1))).sum(),
        EYE * [0, 1 / np.e],
    ),
    "a point and itself": (lambda x: norm(x - x) + x @ x, 2 * EYE),
    "one zero in a 2.5-norm": (lambda x: norm(x + EYE[1], 2.5), 0 * EYE),
    "the spread of one entry": (lambda x: np.std(x[:1]), 0 * EYE),
    "one zero in a 3-norm": (lambda x: norm(x + EYE[1], 3), 0 * EYE),
}
CUSPS = {
    "abs": lambda x: abs(x).sum(),
    "two factors": lambda x: np.sum(abs(x) * abs(x)),
    "a smooth function of abs": lambda x: np.cosh(np.fabs(x)).sum(),
    "softplus in parts": lambda x: np.sum(mg.relu(x) + np.log1p(np.exp(-abs(x)))),
    "norm": norm,
    "abs of a square": lambda x: abs(x * x).sum(),
    "a scaled norm": lambda x: (norm(x) / 2) ** 2,
    "a 3-norm": lambda x: norm(x, 3) ** 2,
    "one zero in a 1.5-norm": lambda x: norm(x + EYE[1], 1.5),
    "std": np.std,
    "hypot": lambda x: np.hypot(*x),
    "arctan2": lambda x: np.arctan2(*x),
    "a power of zero": lambda x: x[0] ** (x[1] + 1),
}


@pytest.mark.parametrize("mode", HESSIANS)
@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_function_is_right(name, mode):
    f, expected = SMOOTH[name]
    np.testing.assert_allclose(HESSIANS[mode](f)(ZERO), expected, rtol=1e-14, atol=1e-15)


@pytest.mark.parametrize("mode", HESSIANS)
@pytest.mark.parametrize("name", CUSPS)
def test_any_other_is_loud(name, mode):
    with pytest.warns(RuntimeWarning, match="a gradient is NaN: it began in"):
        assert np.isnan(HESSIANS[mode](CUSPS[name])(ZERO)).any()


def test_a_cusp_stays_in_its_own_entry():
    with pytest.warns(RuntimeWarning, match=r"absolute\(0\.\), at index \[0\]"):
        hessian = mg.hessian(lambda x: np.sum(abs(x) + x * x))(np.array([0.0, 1]))
    np.testing.assert_array_equal(hessian, [[np.nan, 0], [0, 2]])


def test_higher_powers_are_right_to_their_order():
    assert mg.hessian(mg.hessian(lambda x: abs(x) ** 4))(0.0) == 24


@pytest.mark.parametrize("name", SMOOTH)
def test_the_rules_of_the_squares_hold_elsewhere_too(name):
    mg.gradcheck(SMOOTH[name][0], np.array([0.3, -0.7]), order=3)


def test_ties_share_a_gradient_evenly_also_if_it_is_differentiated_again():
    w = mg.scalar(2.0)
    slopes = mg.grad(lambda x: w * x.max())(np.ones(3))
    np.testing.assert_allclose(slopes.data, 2 / 3)


def test_a_high_norm_does_not_amplify_its_own_rounding():
    np.testing.assert_allclose(mg.grad(norm)(np.float32([2, 2]), 1e7), 0.5, rtol=1e-6)
