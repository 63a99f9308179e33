"""Matrix functions against mpmath, SciPy's options, and sparse matrices."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse

import minigrad as mg
from minigrad.rules.linalg import inv, solved
from minigrad.scipy import integrate, linalg
from minigrad.scipy.spatial import distance
from tests.checks import assert_close_to_differences, numeric_jacobians, probe
from tests.rules import exact

HARD = {
    "a multiple of the identity": 2 * np.eye(2),
    "a near tie": np.diag([7, 7 + 1e-13]),
    "a Jordan block": np.array([[2.0, 30], [0, 2]]),
    "a rotation": np.array([[-1.0, -2], [2, -1]]),
    "graded": np.array([[1e-7, 1e-8], [1e-8, 1.0]]),
    "tiny": 1e-15 * np.array([[2.0, 1], [0.5, 3]]),
}
SCALARS = {"expm": exact.mp.exp, "sqrtm": exact.mp.sqrt, "logm": exact.mp.log}


def exactly(name, a):
    """Return f(a) of a 2×2 matrix with distinct eigenvalues, by Sylvester's formula."""
    mean = np.trace(a) / 2
    gap = exact.mp.sqrt(mean**2 - exact.det(a))
    high, low = (SCALARS[name](mean + k * gap) for k in (1, -1))
    return (a - np.eye(2) * mean) * ((high - low) / (2 * gap)) + np.eye(2) * ((high + low) / 2)


@pytest.mark.parametrize("name", SCALARS)
@pytest.mark.parametrize("case", HARD)
def test_matrix_functions_to_the_third_order(name, case):
    a, direction = HARD[case], probe((2, 2), 1) * (1 if name == "expm" else abs(HARD[case]).max())
    weights, h = 1e20 * probe((2, 2), 2), exact.mp.mpf(2) ** -80
    points = [exact.array(a) + exact.array(direction) * (k * h) for k in (-1.5, -0.5, 0.5, 1.5)]
    y = [np.sum(exactly(name, x) * weights).real for x in points]

    def f(t):
        return np.sum(getattr(linalg, name)(a + t * direction) * weights)

    for n in 1, 2, 3:
        f = mg.grad(f)
        assert f(0.0) == pytest.approx(float(np.mean(np.diff(y, n)) / h**n), rel=1e-9, abs=0)


@pytest.mark.parametrize("f", [linalg.sqrtm, linalg.logm])
def test_singular_and_negative_matrices_are_loud(f):
    with pytest.warns(Warning, match="singular|NaN"):
        assert np.isnan(mg.grad(lambda a: f(a).sum())(np.diag([1.0, 0.0]))).all()
    with pytest.raises(np.linalg.LinAlgError, match="negative"):
        mg.grad(lambda a: f(a).sum())(np.diag([1.0, -1.0]))


STRUCTURES = [None, "gen", "sym", "her", "pos", "diagonal", "tridiagonal", "upper triangular"]
CALLS = [
    *(lambda a, b, k=k: linalg.solve(a, b, assume_a=k) for k in STRUCTURES),
    lambda a, b: linalg.solve(a, b, lower=True, assume_a="pos"),
    lambda a, b: linalg.solve(a.real, b.real, transposed=True),
    *(lambda a, b, k=k: linalg.solve_triangular(a, b, k) for k in (0, 1, "C")),
    *(lambda a, b, k=k: linalg.lu_solve(linalg.lu_factor(a[::-1]), b, k) for k in (0, 1, 2)),
    lambda a, b: linalg.lu_factor(a[::-1])[0],
    lambda a, b: linalg.cho_solve(linalg.cho_factor(a), b),
    lambda a, b: linalg.solve_banded((0, 2), a[::-1] + 9, b),
    lambda a, b: linalg.eigvalsh(a, a @ a.conj().T + np.diag([0, 9, 30])),
    lambda a, b: linalg.eigh(a.real, subset_by_index=[1, 2])[1],
    lambda a, b: linalg.eigh(a.real, np.diag([1, 2, 4]) + 0.5)[1],
    lambda a, b: linalg.toeplitz(a[0]) * linalg.det(a) * linalg.inv(a) * linalg.norm(a),
    lambda a, b: linalg.qr(a)[1] @ linalg.qr(a[:, :2], mode="economic")[0],
    lambda a, b: linalg.eigvals(a),
    lambda a, b: linalg.expm([a, a.T])[1] + linalg.pinv(a),
]


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("unit", [1, 1 + 0.5j])
def test_options_and_complex_matrices(call, unit):
    def f(a):
        z = call(a * np.where(np.eye(3), 1, unit), probe((3,), 0) * unit)
        return np.real(z * (1 + 2j))

    a = np.random.default_rng(0).uniform(-0.5, 0.5, (3, 3)) + np.diag([2, 3, 4])
    np.testing.assert_allclose(f(mg.Tensor(a)).data, f(a), 1e-12, 1e-13)
    jacobian = mg.jacobian(f)(a).reshape(-1, 9)
    assert_close_to_differences(jacobian, numeric_jacobians(f, [a])[0], abs(f(a)).max())


def test_solves_with_a_factor_never_factor_again(monkeypatch):
    factor = linalg.cho_factor(np.eye(3) + 1)
    for op in solved, inv:
        monkeypatch.setattr(op, "forward", None)
    slopes = mg.grad(lambda c, b: linalg.cho_solve((c, factor[1]), b).sum(), (0, 1))
    np.testing.assert_allclose(slopes(factor[0], np.ones(3))[1], 0.25)


@pytest.mark.parametrize("count", [1, 2, 3, 6, 7])
def test_integrals_are_scipys(count):
    y, x = probe((count, 2), 0), np.cumsum(2 + probe((count, 2), 1), 0)
    for f in integrate.simpson, integrate.trapezoid, integrate.cumulative_trapezoid:
        for options in {"x": x}, {"x": x[:, 0]}, {"dx": 0.3}:
            found = f(mg.Tensor(y), axis=0, **options).data
            np.testing.assert_allclose(found, f(y, axis=0, **options), 1e-13, 1e-15, strict=True)


def test_distances():
    x = probe((3, 2), 0)
    for metric in "euclidean", "cityblock", "chebyshev":
        found = distance.cdist(mg.Tensor(x), x, metric)
        np.testing.assert_allclose(found.data, distance.cdist(x, x, metric))
    whole = mg.grad(lambda x: distance.cdist(x, x, "minkowski", p=3).sum())(x)
    half = mg.grad(lambda x: distance.pdist(x, "minkowski", p=3).sum())(x)
    np.testing.assert_allclose(whole, 2 * half)
    with pytest.raises(TypeError, match=r"pdist has no gradient rule .* metric="):
        distance.pdist(mg.Tensor(x), "cosine")
    with pytest.raises(ValueError, match="symmetric"):
        distance.squareform(mg.Tensor(x[:2]))


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "dia", "bsr", "lil", "dok"])
@pytest.mark.parametrize("kind", ["array", "matrix"])
def test_sparse_formats(form, kind):
    dense = np.array([[1.0, 0, 2], [0, 3, 0]])
    a = getattr(scipy.sparse, f"{form}_{kind}")(dense)
    assert np.array_equal(mg.jacobian(lambda x: a @ x)(np.ones(3)), dense)
    assert np.array_equal(mg.jacobian(lambda x: x @ a)(np.ones(2)), dense.T)
    with pytest.raises(ValueError, match=r"\(2, 3\) and \(2,\)"):
        a @ mg.Tensor(np.ones(2))


def test_a_later_change_to_a_sparse_matrix_is_seen_only_by_later_products():
    a, x = scipy.sparse.csr_array(np.eye(2)), mg.Tensor([1.0, 2.0], requires_grad=True)
    y, ones = (a @ x).sum(), np.ones(2)
    steps = [mg.compile(f, strict=True) for f in (lambda x: a @ x, mg.grad(lambda x: sum(a @ x)))]
    assert [step(ones).tolist() for step in steps] == [[1, 1]] * 2
    a.data *= 3
    y.backward()
    assert x.grad.tolist() == [1, 1]
    assert [step(ones).tolist() for step in steps] == [[3, 3]] * 2


def test_large_structured_matrices_are_never_made_dense():
    n = 20_000
    a, bands = scipy.sparse.eye_array(n, format="csr"), np.ones((3, n)) * [[0], [2], [0]]
    tracemalloc.start()
    slopes = mg.grad(lambda ab: (a @ linalg.solve_banded((1, 1), ab, np.ones(n))).sum())(bands)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100 * 8 * n
    assert (slopes[1] == -0.25).all()
