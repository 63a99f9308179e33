"""`eig` at repeated eigenvalues, and `qr` at low rank: right or loud."""

import numpy as np
import pytest
from numpy import linalg

import minigrad as mg
from minigrad.rules.eig import SMALL
from tests import checks
from tests.checks import probe
from tests.rules.test_hard_matrices import assert_loud

BASIS = np.eye(4) + probe((4, 4), 1) ** 3 / 2


def radius(a):
    return abs(linalg.eigvals(a)).max()


def leading_vector(a):
    w, v = linalg.eig(a)
    v = v[:, np.argmax(abs(w))]
    return (v[0] / v.sum()).real


def disguised(a):
    return BASIS @ a @ linalg.inv(BASIS)


def test_results_are_numpys():
    for a in probe((4, 4), 0) ** 3, disguised(np.diag([1.0, 2, 3, 4])), probe((90, 90), 0) ** 99:
        for f in linalg.eig, linalg.qr, lambda a: linalg.qr(a[:3], "complete"):
            for ours, theirs in zip(f(mg.Tensor(a, True)), f(a), strict=True):
                np.testing.assert_allclose(ours.data, theirs, 1e-12, 1e-14, strict=True)


@pytest.mark.parametrize("n", [SMALL, SMALL + 1, 200])
def test_eigenvalues_come_in_numpys_order(n):
    a = np.random.default_rng(0).normal(size=(n, n))
    np.testing.assert_allclose(linalg.eigvals(mg.Tensor(a, True)).data, linalg.eigvals(a), 1e-9)
    slopes = mg.grad(lambda a: np.sum(linalg.eigvals(a) ** 2).real)(a)
    np.testing.assert_allclose(slopes, 2 * a.T, atol=1e-9)


@pytest.mark.parametrize("form", [np.array, np.transpose, disguised])
def test_a_simple_eigenvalue_beside_a_defective_one(form):
    a = np.eye(4, k=1)
    a[0, 0] = 2
    checks.check_jacobian(radius, radius, [form(a)])
    assert_loud(mg.grad(lambda a: linalg.eigvals(a).real.min()), form(a), "eig")
    assert_loud(mg.grad(leading_vector), form(a), "eig")
    assert_loud(mg.hessian(radius), form(a), "eig")


@pytest.mark.parametrize("form", [np.array, disguised])
def test_repeated_eigenvalues_with_independent_vectors(form):
    a = form(np.diag([3.0, 1, 1, 0]))
    slopes = mg.grad(lambda a: np.sum(linalg.eigvals(a) ** 3).real)(a)
    np.testing.assert_allclose(slopes, 3 * (a @ a).T, atol=1e-12)
    checks.check_jacobian(leading_vector, leading_vector, [a])
    assert_loud(mg.grad(lambda a: np.sum(abs(linalg.eig(a)[1])[0] ** 2)), a, "eig")
    assert_loud(mg.hessian(radius), a, "eig")


def test_equal_eigenvalues_share_and_small_ones_do_not():
    first = mg.grad(lambda a: linalg.eigvals(a)[0].real)
    np.testing.assert_allclose(first(np.eye(2)), np.eye(2) / 2)
    np.testing.assert_allclose(first(np.diag([1e-20, 2e-20, 1])), np.diag([1, 0, 0]))


def test_an_oscillator_in_very_different_units():
    def damping(p):
        a = np.stack([np.array([0, 1.0]), -p * [1e12, 1]])
        return linalg.eigvals(a).real.max()

    np.testing.assert_allclose(mg.grad(damping)(np.array([1.0, 3.0])), [0, -0.5], atol=1e-9)


def test_shares_that_cancel_are_loud():
    skewed = np.diag(np.arange(10) / 100) + np.eye(10, k=1)
    assert_loud(mg.grad(lambda a: linalg.eigvals(a).real.sum()), skewed, "eig")


@pytest.mark.parametrize("a", [np.zeros((3, 2)), np.ones((3, 2)), np.outer([1, 2.1, 3], [0.3, 1])])
def test_qr_at_low_rank_is_loud_unless_it_is_unused(a):
    assert_loud(mg.grad(lambda a: linalg.qr(a).Q.sum()), a, "qr")
    slopes = mg.grad(lambda a: linalg.qr(a).Q[1].sum())(np.stack([a, np.tri(3, 2)]))
    assert np.isfinite(slopes).all()


def test_qr_of_a_triangular_matrix():
    slopes = mg.grad(lambda a: np.sum(np.matmul(*linalg.qr(a)) * probe((3, 3), 0)))(np.eye(3))
    np.testing.assert_allclose(slopes, probe((3, 3), 0))


@pytest.mark.parametrize("mode", ["complete", "raw"])
def test_qr_refuses_its_other_modes(mode):
    with pytest.raises(TypeError, match="use 'reduced'"):
        linalg.qr(mg.Tensor(np.tri(3, 2), True), mode)


def test_a_root_has_a_slope_for_a_coefficient_of_zero():
    slopes = mg.grad(lambda p: np.roots(p).real.min())(np.array([1.0, -2, 0]))
    np.testing.assert_allclose(slopes, [0, 0, 0.5], atol=1e-15)
    with pytest.raises(ValueError, match="the first not 0"):
        np.roots(mg.Tensor([0.0, 1, 2], True))
