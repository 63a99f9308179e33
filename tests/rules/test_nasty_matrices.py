"""On nasty input a derivative is right, as far as the problem's condition allows, or it is loud."""

import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import settings

import minigrad as mg
from minigrad.core.primitive import NUMPY
from tests.checks import probe
from tests.rules import exact

NUMPYS = SimpleNamespace(**vars(np.linalg), exp=np.exp, real=np.real)
ROUNDS = settings().max_examples // 25
SQUARE, TALL, WIDE = (3, 3), (4, 3), (2, 3)


def rhs(a):
    return probe((len(a),), 1).astype(np.float32)


def of_eigenvalues(la, a, f):
    w, v = la.eigh(a, "U")
    return v * f(w) @ v.T


def of_singular_values(la, a, f):
    u, s, vh = la.svd(a, full_matrices=False)
    return u * f(s) @ vh


def of_qr(la, a, f):
    q, r = la.qr(a)
    return f(q, r, np.diagonal(r) / abs(np.diagonal(r)))


def of_eigenpairs(la, a):
    w, v = la.eig(a)
    return la.real(v * w @ la.inv(v))


def leading_eigenvector(la, a):
    w, v = la.eig(a)
    squares = abs(v[:, np.argmax(abs(w))]) ** 2
    return squares / squares.sum()


# name: (a function of `np.linalg` or its exact twin, and of a matrix; the shapes to try)
GENERAL = {
    "solve": (lambda la, a: la.solve(a, rhs(a)), [SQUARE]),
    "inv": (lambda la, a: la.inv(a), [SQUARE]),
    "det": (lambda la, a: la.det(a), [SQUARE, (4, 4)]),
    "slogdet": (lambda la, a: la.slogdet(a)[1], [SQUARE]),
    "matrix_power": (lambda la, a: la.matrix_power(a, 3), [SQUARE]),
    "matrix_power, inverse": (lambda la, a: la.matrix_power(a, -2), [SQUARE]),
    "pinv": (lambda la, a: la.pinv(a, 1e-14), [TALL, WIDE, SQUARE]),
    "lstsq": (lambda la, a: la.lstsq(a, rhs(a), 1e-14)[0], [TALL, WIDE, SQUARE]),
    "lstsq, residuals": (lambda la, a: la.lstsq(a, rhs(a), 1e-14)[1][0], [TALL]),
    "svdvals": (lambda la, a: la.svdvals(a), [TALL, WIDE, SQUARE]),
    "matrix_norm, nuclear": (lambda la, a: la.matrix_norm(a, ord="nuc"), [WIDE, SQUARE]),
    "matrix_norm, spectral": (lambda la, a: la.matrix_norm(a, ord=2), [WIDE, SQUARE]),
    "svd, rebuilt": (lambda la, a: of_singular_values(la, a, lambda s: s), [TALL, WIDE, SQUARE]),
    "svd, polar": (lambda la, a: of_singular_values(la, a, lambda s: 1), [SQUARE, TALL, WIDE]),
    "qr, rebuilt": (lambda la, a: of_qr(la, a, lambda q, r, signs: q @ r), [TALL, WIDE, SQUARE]),
    "qr, Q": (lambda la, a: of_qr(la, a, lambda q, r, signs: q * signs), [TALL, WIDE, SQUARE]),
    "qr, R": (lambda la, a: of_qr(la, a, lambda q, r, signs: r.T * signs), [TALL, WIDE, SQUARE]),
    "eigvals, radius": (lambda la, a: abs(la.eigvals(a)).max(), [SQUARE]),
    "eigvals, trace": (lambda la, a: la.real(la.eigvals(a)).sum(), [SQUARE]),
    "eig, rebuilt": (of_eigenpairs, [SQUARE]),
    "eig, one vector": (leading_eigenvector, [SQUARE]),
    "svd, one vector": (lambda la, a: la.svd(a, False)[2][0] ** 2, [WIDE, SQUARE]),
}
SYMMETRIC = {
    "cholesky": (lambda la, a: la.cholesky(a, upper=True), [SQUARE]),
    "eigvalsh": (lambda la, a: la.eigvalsh(a), [SQUARE]),
    "eigh, rebuilt": (lambda la, a: of_eigenvalues(la, a, lambda w: w), [SQUARE]),
    "eigh, exp": (lambda la, a: of_eigenvalues(la, a, lambda w: la.exp(-w)), [SQUARE]),
    "eigh, one vector": (lambda la, a: la.eigh(a)[1][:, -1] ** 2, [SQUARE]),
}
FUNCTIONS = GENERAL | SYMMETRIC


def draw(kind, rng, shape, dtype, is_symmetric):
    k, info = min(shape), np.finfo(dtype)
    s = np.linspace(2, 1, k) * rng.uniform(0.9, 1.1, k)
    if kind == "ill-conditioned":
        s = np.geomspace(1, info.eps ** rng.uniform(0.3, 0.8), k)
    if kind in ("tie", "near tie"):
        s[1] = s[0] * (1 - (kind == "near tie") * info.eps ** rng.uniform(0.2, 1))
    u, v = (np.linalg.qr(rng.normal(size=(n, k)))[0] for n in shape)
    if kind == "tie" and rng.random() < 0.5:
        u, v = (np.eye(n, k) for n in shape)
    if kind == "low rank":
        s, u, v = np.arange(k) < rng.integers(1, k), np.rint(4 * u), np.rint(4 * v)
    if kind == "mixed units":
        v = v * 10 ** rng.uniform(-2.5, 2.5, (len(v), 1))
    a = (v if is_symmetric else u) * s @ v.T
    if kind in ("tiny", "huge"):
        a *= float(info.tiny if kind == "tiny" else info.max / 4) ** rng.random()
    if kind == "zeros":
        a *= rng.random(shape) < rng.choice([0, 0.4, 0.7])
    if kind == "not finite":
        a[(rng.integers(k),) * 2] = rng.choice([np.inf, -np.inf, np.nan])
    return a.astype(dtype)


def quietly(derivative):
    """Return a derivative, or None if it is loud. Without a word, it must be finite."""
    with warnings.catch_warnings(record=True) as heard, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        try:
            result = derivative()
        except (np.linalg.LinAlgError, ValueError, IndexError):
            return None
    assert heard or np.isfinite(result).all()
    return None if heard else exact.array(result)


def derivatives(f, x, direction):
    """Return the gradient, the slope in forward mode, and the Hessian times `direction`."""
    return (
        quietly(lambda: mg.grad(f)(x)),
        quietly(lambda: mg.jvp(f, [x], [direction])[1]),
        quietly(lambda: mg.grad(lambda x: np.sum(mg.grad(f)(x) * direction))(x)),
    )


def differences(f, x, direction, top):
    h = top * exact.mp.mpf(10) ** -30
    left, centre, right = (f(x + direction * (k * h)) for k in (-1, 0, 1))
    return np.array([(right - left) / (2 * h), (right - 2 * centre + left) / h**2])


def weighted(f, la):
    def total(a):
        out = f(la, a)
        return np.sum(out * probe(np.shape(out), 0.3).astype(np.float32))

    return total


def judge(f, a, rng):
    """Fail if a derivative is finite and wrong. Return how many of the three were quiet."""
    info, top = np.finfo(a.dtype), float(abs(np.where(np.isfinite(a), a, 0)).max()) or 1
    direction = rng.uniform(-1, 1, a.shape).astype(a.dtype)
    found = derivatives(weighted(f, NUMPYS), a, direction)
    quiet = sum(x is not None for x in found)
    if not quiet:
        return 0
    assert not np.isnan(a).any()
    f, direction = weighted(f, exact), exact.array(direction)
    a = np.where(np.isinf(a), exact.array(np.sign(a)) * 10**20, exact.array(a))  # as a limit
    try:
        truth = differences(f, a, direction, top)
    except (ZeroDivisionError, ValueError):  # singular, though LAPACK's rounding has hidden it
        return quiet

    def misses(allowance):
        sizes = [np.sum(abs(x * direction)) if x is not None else 0 for x in found[::2]]
        share, floor = 1e-6 if info.bits == 64 else 3e-3, float(info.tiny) * a.size
        return [
            (order + 1, float(claim), float(truth[order]))
            for order, x in zip((0, 0, 1), found, strict=True)
            if x is not None
            and not abs((claim := np.sum(x * direction) if x.ndim else x[()]) - truth[order])
            <= share * (abs(truth[order]) + sizes[order] + order * sizes[0] / top)
            + floor
            + allowance[order]
        ]

    allowance = np.zeros(2)
    for k in range(20):  # LAPACK answers for a matrix nearby: see how much that can matter
        if not misses(allowance):
            return quiet
        rounding = abs(a) * (k % 2 * float(info.eps) / 2) + exact.mp.mpf(top) / 2**50
        nearby = a + exact.array(rng.normal(size=a.shape)) * rounding
        allowance = np.maximum(allowance, 4 * abs(differences(f, nearby, direction, top) - truth))
    assert not misses(allowance), a.astype(float).tolist()
    return quiet


KINDS = [
    *("ordinary", "ill-conditioned", "mixed units", "low rank", "tie", "near tie"),
    *("tiny", "huge", "zeros", "not finite"),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_right_or_loud(name, dtype):
    f, shapes = FUNCTIONS[name]
    rng, quiet = (
        np.random.default_rng([*name.encode(), np.finfo(dtype).bits]),
        dict.fromkeys(KINDS, 0),
    )
    for kind in KINDS * ROUNDS:
        a = draw(kind, rng, shapes[rng.integers(len(shapes))], dtype, name in SYMMETRIC)
        quiet[kind] += judge(f, a, rng)
    assert quiet["ordinary"] == 3 * ROUNDS
    assert sum(quiet.values()) >= 0.4 * 3 * ROUNDS * len(KINDS), quiet


def test_every_decomposition_and_solver_is_tried():
    homes = {
        f"minigrad.rules.{name}" for name in ("linalg", "least_squares", "spectral", "qr", "eig")
    }
    ours = {f.__name__ for f, rule in NUMPY.items() if getattr(rule, "__module__", "") in homes}
    assert len(ours) > 8
    assert ours <= {name.split(",")[0] for name in FUNCTIONS}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("f", [np.prod, np.cumprod])
def test_each_entry_of_a_products_derivatives_is_right_if_it_is_in_range(f, dtype):
    rng, info, quiet = np.random.default_rng(0), np.finfo(dtype), 0
    for _ in range(40 * ROUNDS):
        n, reach = rng.integers(1, 8), rng.choice([0.3, 0.6, 1]) * (info.maxexp - 1)
        x = (2 ** rng.uniform(-reach, reach, n) * (rng.random(n) < 0.9)).astype(dtype)
        weights, direction = rng.uniform(1, 2, (2, n)).astype(dtype)
        weights[: n - 1] *= f is np.cumprod

        def total(x, weights=weights):
            return np.sum(f(x) * weights[-1 if f is np.prod else ...])

        def slopes(*places, x=x, weights=weights):
            factors = exact.array(x)
            factors[list(places)] = 1
            terms = (np.cumprod(factors) * exact.array(weights))[max(places) :]
            return sum(terms) if len(set(places)) == len(places) else exact.mp.mpf(0)

        gradient = np.array([slopes(i) for i in range(n)])
        hessian = np.array([[slopes(i, j) for i in range(n)] for j in range(n)])
        along = exact.array(direction)
        expected = gradient, gradient @ along, hessian @ along
        for found, truth in zip(derivatives(total, x, direction), expected, strict=True):
            if found is None:
                assert max(np.max(truth), gradient.max()) > float(info.max) / 2
            else:
                quiet += 1
                room = truth * float(10 * info.eps) + 4 * float(info.smallest_subnormal)
                assert np.all(abs(found - truth) <= room), x
    assert quiet > 60 * ROUNDS
