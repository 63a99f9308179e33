"""The solvers and matrix functions on ill-conditioned matrices: right by mpmath, or loud."""

import numpy as np
import pytest

import minigrad as mg
from minigrad.scipy import linalg
from tests.rules import exact
from tests.rules.test_nasty_matrices import KINDS, ROUNDS, SQUARE, draw, judge, rhs

UPPER = np.tri(3, dtype=bool).T
BANDS = np.array([[0, 0, 1], [0, 1, 2], [1, 2, 0]]), np.arange(3)


def mirrored(a):
    return np.where(UPPER, a, a.T)


def of_eigenvalues(f):
    def function(a):
        w, v = exact.eigh(a, "U")
        return v * [f(x).real for x in w] @ v.T

    return function


# name: (ours, the same in mpmath, whether the matrix is symmetric)
FUNCTIONS = {
    "cholesky": (linalg.cholesky, lambda a: exact.cholesky(a, True), True),
    "cho_solve": (
        lambda a: linalg.cho_solve(linalg.cho_factor(a), rhs(a)),
        lambda a: exact.solve(mirrored(a), rhs(a)),
        True,
    ),
    "solve_triangular": (
        lambda a: linalg.solve_triangular(a, rhs(a)),
        lambda a: exact.solve(a * UPPER, rhs(a)),
        False,
    ),
    "lu_solve": (
        lambda a: linalg.lu_solve(linalg.lu_factor(a), rhs(a)),
        lambda a: exact.solve(a, rhs(a)),
        False,
    ),
    "solve_banded": (
        lambda a: linalg.solve_banded((1, 1), a[BANDS], rhs(a)),
        lambda a: exact.solve(a * (1 - np.eye(3, k=2) - np.eye(3, k=-2)), rhs(a)),
        False,
    ),
    "sqrtm": (lambda a: linalg.sqrtm(mirrored(a)), of_eigenvalues(exact.mp.sqrt), True),
    "logm": (lambda a: linalg.logm(mirrored(a)), of_eigenvalues(exact.mp.log), True),
    "expm": (lambda a: linalg.expm(-mirrored(a)), of_eigenvalues(lambda x: exact.mp.exp(-x)), True),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_right_or_loud(name, dtype):
    ours, truth, is_symmetric = FUNCTIONS[name]
    rng, quiet = np.random.default_rng([*name.encode()]), dict.fromkeys(KINDS, 0)
    for kind in KINDS * ROUNDS:
        a = draw(kind, rng, SQUARE, dtype, is_symmetric)
        quiet[kind] += judge(lambda la, a: truth(a) if la is exact else ours(a), a, rng)
    assert quiet["ordinary"] == quiet["tie"] == 3 * ROUNDS or not is_symmetric
    assert sum(quiet.values()) >= 0.4 * 3 * ROUNDS * len(KINDS), quiet


def test_logm_comes_to_an_end_where_an_eigenvalue_overflows():
    assert np.isnan(linalg.logm(mg.Tensor(np.full((2, 2), 1.7e308))).data).all()
