"""The distributions of one variable in their standard forms, each inside its support."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from minigrad.rules.activations import sigmoid, softplus
from minigrad.rules.special import (
    beta_logpdf,
    betainc,
    betaincc,
    betaln,
    gamma_logpdf,
    gammainc,
    gammaincc,
    gammaln,
    log_ndtr,
    logit,
    ndtr,
    ndtri,
    stdtr,
    t_logpdf,
    xlog1py,
    xlogy,
)

Formula = Callable[..., Any]
LOG_2, LOG_2PI = math.log(2), math.log(2 * math.pi)


class Family(NamedTuple):
    """Each formula takes the variable, then the shape parameters."""

    log_density: Formula
    cdf: Formula
    sf: Formula
    logcdf: Formula | None = None  # only where the logarithm of `cdf` would underflow
    logsf: Formula | None = None
    ppf: Formula | None = None
    support: Formula = lambda *shapes: (-np.inf, np.inf)
    vanishes: Formula | None = None  # marks an edge of the support at which the density is 0
    allows: Formula | None = None  # by default, positive shape parameters


def _positive(*shapes: Any) -> tuple[float, float]:
    return 0, np.inf


def _unit(*shapes: Any) -> tuple[float, float]:
    return 0, 1


def _symmetric(log_density: Formula, cdf: Formula, logcdf: Any = None, ppf: Any = None) -> Family:
    logsf = logcdf and (lambda z: logcdf(-z))
    return Family(log_density, cdf, lambda z, *shapes: cdf(-z, *shapes), logcdf, logsf, ppf)


def _laplace_cdf(z: Any) -> Any:
    tail = np.exp(np.where(z > 0, -z, z)) / 2
    return np.where(z > 0, 1 - tail, tail)


def _laplace_logcdf(z: Any) -> Any:
    return np.where(z > 0, np.log1p(-_laplace_cdf(np.where(z > 0, -z, 0))), z - LOG_2)


def _is_chance(p: Any) -> Any:
    return (p >= 0) & (p <= 1)


def _log_choose(n: Any, k: Any) -> Any:
    return gammaln(n + 1) - (gammaln(k + 1) + gammaln(n - k + 1))


CONTINUOUS = {
    "norm": _symmetric(lambda z: -(z * z + LOG_2PI) / 2, ndtr, log_ndtr, ndtri),
    "t": _symmetric(t_logpdf, lambda z, df: stdtr(df, z)),
    "cauchy": _symmetric(
        lambda z: -2 * np.log(np.hypot(1, z)) - math.log(math.pi),
        lambda z: np.arctan2(1, -z) / math.pi,
    ),
    "laplace": _symmetric(lambda z: -abs(z) - LOG_2, _laplace_cdf, _laplace_logcdf),
    "logistic": _symmetric(
        lambda z: -softplus(z) - softplus(-z), sigmoid, lambda z: -softplus(-z), logit
    ),
    "gumbel_r": Family(
        lambda z: -z - np.exp(-z),
        cdf=lambda z: np.exp(-np.exp(-z)),
        sf=lambda z: -np.expm1(-np.exp(-z)),
        logcdf=lambda z: -np.exp(-z),
        ppf=lambda q: -np.log(-np.log(q)),
    ),
    "uniform": Family(
        lambda z: 0 * z, cdf=lambda z: z, sf=lambda z: 1 - z, ppf=lambda q: q, support=_unit
    ),
    "expon": Family(
        lambda z: -z,
        cdf=lambda z: -np.expm1(-z),
        sf=lambda z: np.exp(-z),
        logsf=lambda z: -z,
        ppf=lambda q: -np.log1p(-q),
        support=_positive,
    ),
    "weibull_min": Family(
        lambda z, c: np.log(c) + xlogy(c - 1, z) - z**c,
        cdf=lambda z, c: -np.expm1(-(z**c)),
        sf=lambda z, c: np.exp(-(z**c)),
        logsf=lambda z, c: -(z**c),
        ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c),
        support=_positive,
        vanishes=lambda z, c: (z == 0) & (c > 1),
    ),
    "lognorm": Family(
        lambda z, s: -((np.log(z) / s) ** 2 + LOG_2PI) / 2 - np.log(s * z),
        cdf=lambda z, s: ndtr(np.log(z) / s),
        sf=lambda z, s: ndtr(-np.log(z) / s),
        logcdf=lambda z, s: log_ndtr(np.log(z) / s),
        logsf=lambda z, s: log_ndtr(-np.log(z) / s),
        ppf=lambda q, s: np.exp(s * ndtri(q)),
        support=_positive,
        vanishes=lambda z, s: z == 0,
    ),
    "gamma": Family(
        gamma_logpdf,
        cdf=lambda z, a: gammainc(a, z),
        sf=lambda z, a: gammaincc(a, z),
        support=_positive,
        vanishes=lambda z, a: (z == 0) & (a > 1),
    ),
    "chi2": Family(
        lambda z, df: gamma_logpdf(z / 2, df / 2) - LOG_2,
        cdf=lambda z, df: gammainc(df / 2, z / 2),
        sf=lambda z, df: gammaincc(df / 2, z / 2),
        support=_positive,
        vanishes=lambda z, df: (z == 0) & (df > 2),
    ),
    "invgamma": Family(
        lambda z, a: -(a + 1) * np.log(z) - gammaln(a) - 1 / z,
        cdf=lambda z, a: gammaincc(a, 1 / z),
        sf=lambda z, a: gammainc(a, 1 / z),
        support=_positive,
        vanishes=lambda z, a: z == 0,
    ),
    "beta": Family(
        beta_logpdf,
        cdf=lambda z, a, b: betainc(a, b, z),
        sf=lambda z, a, b: betaincc(a, b, z),
        support=_unit,
        vanishes=lambda z, a, b: ((z == 0) & (a > 1)) | ((z == 1) & (b > 1)),
    ),
}
DISCRETE = {
    "poisson": Family(
        lambda k, mu: xlogy(k, mu) - gammaln(k + 1) - mu,
        cdf=lambda k, mu: gammaincc(k + 1, mu),
        sf=lambda k, mu: gammainc(k + 1, mu),
        support=_positive,
        allows=lambda mu: mu >= 0,
    ),
    "bernoulli": Family(
        lambda k, p: xlogy(k, p) + xlog1py(1 - k, -p),
        cdf=lambda k, p: 1 - p + 0 * k,
        sf=lambda k, p: p + 0 * k,
        support=_unit,
        allows=_is_chance,
    ),
    "binom": Family(
        lambda k, n, p: _log_choose(n, k) + xlogy(k, p) + xlog1py(n - k, -p),
        cdf=lambda k, n, p: betaincc(k + 1, n - k, p),
        sf=lambda k, n, p: betainc(k + 1, n - k, p),
        support=lambda n, p: (0, n),
        allows=lambda n, p: (n >= 0) & (n == np.floor(n)) & _is_chance(p),
    ),
    "nbinom": Family(
        lambda k, n, p: n * np.log(p) + xlog1py(k, -p) - betaln(n, k + 1) - np.log(n + k),
        cdf=lambda k, n, p: betainc(n, k + 1, p),
        sf=lambda k, n, p: betaincc(n, k + 1, p),
        support=_positive,
        allows=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    ),
}
