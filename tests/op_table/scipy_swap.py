"""minigrad.scipy, and sparse matrices. On arrays each function is SciPy's, and so the reference."""

import numpy as np
import scipy.sparse

import minigrad as mg
from minigrad.check import strategies as draws
from minigrad.scipy import fft, integrate, linalg, signal, special, stats
from minigrad.scipy.spatial import distance
from tests.op_table.rows import POSITIVE, flat, forms


def each(names, *first):
    functions = [getattr(special, name) for name in names.split()]
    return lambda *xs: flat([f(*first, *xs) for f in functions])


def slope(f):
    return mg.grad(lambda *xs: f(*xs).sum())


forms(
    [(3,)],
    each("erfi erfcx log_ndtr expm1 softplus"),
    slope(lambda x: special.erfcx(2 * x)),
    each("j0 j1 i0 i1"),
    each("spherical_jn spherical_in", 2),
    name="scipy special",
)
forms(
    [(3,)],
    each("y0 y1 k0 k1 i0e i1e k0e k1e"),
    each("jv yv iv kv ive kve", 1.5),
    each("yn kn jvp yvp ivp kvp spherical_yn spherical_kn", 1),
    slope(each("i0e k1e")),
    lambda x: special.spherical_jn(np.arange(3), x, derivative=True),
    each("entr exp1 expi loggamma log1p digamma"),
    lambda x: special.polygamma(2, x + 1) + special.multigammaln(x + 1, 3),
    each("gammainc gammaincc stdtr", 2.5),
    name="scipy positive",
    **POSITIVE,
)
forms(
    [(3,)],
    each("erfinv erfcinv ndtri"),
    each("betainc betaincc", 2.5, 0.75),
    name="scipy fractions",
    low=0.1,
    high=0.9,
)
forms(
    [(2, 2), (2,)],
    each("xlogy xlog1py rel_entr"),
    each("beta betaln poch"),
    slope(lambda a, b: special.betaln(20 + a, b) + special.xlogy(a, b).sum()),
    slope(lambda a, b: special.xlogy(b, a)),
    lambda a, b: flat([special.logsumexp(a, 1, b), special.logsumexp(a * b, keepdims=True)]),
    lambda a, b: special.logsumexp(a, 0, -b, return_sign=True)[0],
    lambda a, b: special.softmax(a * b) + special.log_softmax(a, 0),
    name="scipy pairs",
    **POSITIVE,
)

EYE = np.eye(3, dtype=np.float32)
forms(
    [(3, 3), (3,)],
    lambda a, b: flat([linalg.cholesky(a) @ b, linalg.cholesky(a, lower=True)]),
    lambda a, b: flat([linalg.cho_solve(linalg.cho_factor(a, low), b) for low in (False, True)]),
    lambda a, b: flat(
        [linalg.solve_triangular(a, b), linalg.solve_triangular(a, a * b, "T", True, True)]
    ),
    lambda a, b: flat([linalg.solve(a, b, assume_a=kind) for kind in (None, "pos", "sym")]),
    lambda a, b: linalg.inv(a) * linalg.norm(b),
    lambda a, b: linalg.det(a * b),
    lambda a, b: flat(
        [abs(linalg.eigh(a)[1]) ** 2, linalg.eigvalsh(a, subset_by_index=[1, 1]) * b]
    ),
    lambda a, b: abs(linalg.eigh(a, EYE + b[:, None] * b / 40, lower=False)[1].ravel()) ** 2,
    name="scipy definite",
    values=draws.positive_definite,
)


def root_and_log(a):
    a = np.tanh(a) / 2 + 2 * np.eye(2)  # SciPy's logm never ends on an infinite entry
    return linalg.sqrtm(a) * linalg.logm(a)


forms([(2, 2)], root_and_log, slope(root_and_log), name="scipy roots")
forms(
    [(3, 3), (3, 2)],
    lambda a, b: linalg.expm(a / 2) @ b,
    slope(lambda a, b: linalg.expm(a / 4) ** 2 @ b),
    lambda a, b: flat(
        [linalg.lu_solve(linalg.lu_factor(a + 9 * EYE[[1, 2, 0]]), b, k) for k in (0, 1)]
    ),
    lambda a, b: linalg.lu_factor(a + 20 * EYE[[2, 0, 1]])[0] @ b,
    lambda a, b: linalg.solve_banded((1, 1), a + np.float32([[0], [9], [0]]), b),
    lambda a, b: linalg.solve_banded((2, 0), a + np.float32([[9], [0], [0]]), b[:, 0]),
    lambda a, b: flat([linalg.block_diag(a, b[0]), linalg.toeplitz(a[0], b[0])]),
    lambda a, b: flat([linalg.pinv(b) @ a, linalg.svd(b, compute_uv=False)]),
    lambda a, b: abs(linalg.expm(0.5j * a) @ b + 9).ravel() + fft.irfft(fft.rfft(b.ravel()) ** 2),
    lambda a, b: linalg.circulant(a[0]) + linalg.toeplitz(b[:, 0]),
    name="scipy matrices",
)

STEPS = 9 * np.arange(4, dtype=np.float32)
forms(
    [(2, 4), (4,)],
    lambda y, x: flat([integrate.trapezoid(y, x), integrate.trapezoid(y, dx=x[0], axis=0)]),
    lambda y, x: integrate.cumulative_trapezoid(y, x, initial=0),
    lambda y, x: distance.cdist(y, x[None] + STEPS) + distance.cdist(y, y, "sqeuclidean"),
    lambda y, x: distance.squareform(distance.pdist(y.T + (x + STEPS)[:, None])),
    name="scipy samples",
)
forms(
    [(2, 4), (4,)],
    lambda y, x: integrate.simpson(y, x + np.float64(STEPS)),
    lambda y, x: integrate.simpson(y[:, :3], dx=x[0] + 9),
    name="scipy simpson",
)


def of_distribution(name, methods):
    distribution = getattr(stats, name)
    shapes = [1.5, 2.5][: distribution.numargs]
    return lambda x, s: flat(
        [getattr(distribution, f)(x, *shapes, s / 9, 1 + s) for f in methods.split()]
    )


forms(
    [(2,), ()],
    *(of_distribution(name, "logpdf logsf") for name in ("laplace", "weibull_min", "gamma")),
    of_distribution("norm", "pdf cdf ppf"),
    lambda x, s: stats.t(3 * s).logpdf(x) + stats.beta.logpdf(x, s, 2 * s),
    lambda p, s: stats.poisson.logpmf([0, 3], p * s) + stats.binom.cdf([1, 4], 4, p),
    lambda p, s: stats.nbinom.logpmf([0, 3], 5 * s, p) + stats.bernoulli.logpmf([0, 1], p),
    lambda x, s: stats.multivariate_normal.logpdf([[0, 1], [2, 3]], x, [[1, s / 2], [s / 2, 2]]),
    name="scipy stats",
    low=0.2,
    high=0.9,
)

SPARSE = scipy.sparse.csr_array(np.float32([[1, 0, 2], [0, 0, -3]]))
BY_COLUMNS = scipy.sparse.csc_matrix(SPARSE.T)
forms(
    [(3, 2)],
    lambda x: SPARSE @ x,
    lambda x: x @ SPARSE,
    lambda x: BY_COLUMNS.dot(x[0]) * (x[:, 0] @ BY_COLUMNS)[0],
    name="sparse",
)
forms(
    [(5, 2), (3,)],
    lambda x, p: signal.lfilter(p, [2, p[0] / 2, p[1] / 4], x, axis=0),
    lambda x, p: signal.lfilter([1, 2], p + 3, x),
    lambda x, p: abs(special.wofz(x + 0.5j * p[0])),
    name="scipy signals",
)
