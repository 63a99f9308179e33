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
    "the spread of one entry": (lambda x: np.std(x[:1]), 0 * EYE),
    "one zero in a 3-norm": (lambda x: norm(x + EYE[1], 3), 0 * EYE),
}
CUSPS = {
    "abs": lambda x: abs(x).sum(),
    "two factors": lambda x: np.sum(abs(x) * abs(x)),
    "a smooth function of abs": lambda x: np.cosh(np.fabs(x)).sum(),
    "softplus in parts": lambda x: np.sum(mg.relu(x) + np.log1p(np.exp(-abs(x)))),
    "norm": norm,
    "a scaled norm": lambda x: (norm(x) / 2) ** 2,
    "a 3-norm": lambda x: norm(x, 3) ** 2,
    "one zero in a 1.5-norm": lambda x: norm(x + EYE[1], 1.5),
    "std": np.std,
    "hypot": lambda x: np.hypot(*x),
    "arctan2": lambda x: np.arctan2(*x),
    "sort": lambda x: np.exp(np.sort(x)).sum(),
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
