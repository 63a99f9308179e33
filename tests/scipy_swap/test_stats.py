"""The distributions give SciPy's values everywhere, and quiet gradients at the edges."""

import itertools

import numpy as np
import pytest
import scipy.stats

import minigrad as mg
import minigrad.numpy as mnp
from minigrad.scipy import stats
from minigrad.scipy.families import CONTINUOUS, DISCRETE

POINTS = np.array([-np.inf, -300, -1, 0, 1e-9, 0.25, 0.5, 1, 2, 2.5, 4, 30, 300, np.inf, np.nan])
SHAPES = {"poisson": [[-1, 0, 3.5]], "bernoulli": [[0, 0.3, 1, 2]]}
SHAPES |= {"binom": [[0, 4, 2.5], [0, 0.3, 1, 2]], "nbinom": [[-1, 0.5, 4], [0, 0.3, 1]]}
SHAPES |= {"t": [[0, 0.5, 4, 1e9, np.inf]]}


@pytest.mark.parametrize("name", CONTINUOUS | DISCRETE)
def test_values(name):
    ours, real = getattr(stats, name), getattr(scipy.stats, name)
    shapes = np.array([*itertools.product(*SHAPES.get(name, [[-1, 0.5, 1, 2, 7]] * real.numargs))])
    places = [{}, {"loc": -1}] + [{"loc": 0.5, "scale": [[[2]], [[-1]]]}] * (name in CONTINUOUS)
    methods = [x for x in vars(ours) if x.endswith(("df", "sf", "mf", "ppf")) and x[0] != "_"]
    for method, place in itertools.product(methods, places):
        args = shapes.T[..., None]
        found = getattr(ours(*args, **place), method)(mg.Tensor(POINTS))
        with np.errstate(all="ignore"):
            expected = getattr(real, method)(POINTS, *args, **place)
        # SciPy's formulas meet ∞ − ∞ at infinity, and may underflow before their logarithm.
        found, is_known = np.asarray(found), ~(np.isnan(expected) & np.isinf(POINTS))
        is_known &= ~(np.isneginf(expected) & (found < -700))
        if name in DISCRETE:  # its logcdf is 0 at the top even for an invalid parameter
            expected[np.isnan(real.cdf(POINTS, *args, **place))] = np.nan
        room = 1e-15 * (name in DISCRETE and method.startswith("log"))  # SciPy's log of nearly 1
        assert found.shape == expected.shape
        np.testing.assert_allclose(found[is_known], expected[is_known], 1e-11, room, err_msg=method)


@pytest.mark.parametrize("name", CONTINUOUS)
@pytest.mark.parametrize("method", ["pdf", "cdf", "sf"])
def test_edges_and_the_outside_are_quiet(name, method):
    distribution, x = getattr(stats, name), np.array([-np.inf, -1, 0, 0.5, 1.5, np.inf])

    def total(scale):
        return getattr(distribution, method)(x, *[3] * distribution.numargs, scale=scale).sum()

    h, slope = 1e-5, mg.grad(total)
    with np.errstate(invalid="ignore"):
        values = [total(mg.Tensor(1.2 + k * h)).item() for k in (-1, 1)]
    assert slope(1.2) == pytest.approx(np.diff(values)[0] / (2 * h), 1e-6, 1e-9)
    bend = (slope(1.2 + h) - slope(1.2 - h)) / (2 * h)
    assert mg.grad(slope)(1.2) == pytest.approx(bend, 1e-6, 1e-9)


def test_far_tails():
    assert mg.grad(stats.norm.logsf)(1e5) == pytest.approx(-1e5 - 1e-5, 1e-14)
    assert mg.grad(stats.weibull_min.logsf)(1e3, 2) == pytest.approx(-2e3)
    assert mg.grad(stats.gamma.logcdf)(50.0, 1) == pytest.approx(np.exp(-50), 1e-12, 0)


def test_an_invalid_parameter_is_loud():
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert np.isnan(mg.grad(lambda scale: stats.norm.logpdf(1, 0, scale))(-1.0))
    with pytest.raises(TypeError, match=r"stats\.norm\.pdf: .* 'sigma'"):
        mg.grad(lambda x: stats.norm.pdf(x, sigma=1))(1.0)


@pytest.mark.parametrize(
    ("shape", "mean", "cov"),
    [
        ((), None, 2),
        ((3,), 1, 2),
        ((2,), [1, 2], [2, 3]),
        ((1, 2), None, [[2, 9], [1, 3]]),
        ((3, 1, 2), [1, 2], scipy.stats.Covariance.from_diagonal([1, 4])),
    ],
)
def test_multivariate_normal(shape, mean, cov):
    x = np.random.default_rng(0).normal(size=shape)
    for method in "pdf", "logpdf":
        expected = getattr(scipy.stats.multivariate_normal, method)(x, mean, cov)
        for found in (
            getattr(stats.multivariate_normal, method)(mg.Tensor(x), mean, cov),
            getattr(stats.multivariate_normal(mean, cov), method)(mg.Tensor(x)),
        ):
            np.testing.assert_allclose(found.data, expected, 1e-13, strict=True)


def test_a_singular_covariance_is_refused():
    with pytest.raises(np.linalg.LinAlgError, match="singular cov"):
        stats.multivariate_normal.pdf(mg.Tensor([0.0, 0.0]), None, np.diag([1, 1e-12]), True)


def test_new_arrays_inside_a_transform_are_no_tensors():
    def f(x):
        draw = stats.multivariate_normal(mnp.zeros(2)).rvs(random_state=0)
        assert isinstance(stats.norm.pdf(mnp.zeros(2)), np.ndarray)
        return stats.multivariate_normal([x, 0], mnp.eye(2)).logpdf(0 * draw)

    assert mg.grad(f)(3.0) == -3


PRIOR = stats.norm(0, 2)


def test_frozen_distributions_compile():
    def cost(p):
        joint = stats.multivariate_normal([p[0], 1], p[1]).logpdf([0, 1])
        return joint + PRIOR.logpdf(p[0]) + stats.gamma(2, scale=p[1]).logsf(1)

    for f in cost, mg.grad(cost):
        compiled = mg.compile(f, strict=True)
        for p in np.array([[1.0, 2.0], [0.5, 3.0]]):
            np.testing.assert_allclose(compiled(p), f(p), 1e-13)


@pytest.mark.parametrize("module", [stats, scipy.stats], ids=["ours", "scipy's"])
@pytest.mark.parametrize("name", ["norm", "skewnorm", "multivariate_normal"])
def test_a_compiled_step_never_takes_a_draw_for_a_constant(module, name):
    distribution = getattr(module, name)
    with pytest.raises(mg.CompileError):
        mg.compile(lambda x: x + distribution(1).rvs(), strict=True)(np.ones(1))
