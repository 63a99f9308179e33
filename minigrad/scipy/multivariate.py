"""The multivariate normal distribution for tensors."""

from functools import partial
from typing import Any

import numpy as np
import scipy.stats

from minigrad.core.arrays import kinds_in, plain
from minigrad.core.primitive import interpreter
from minigrad.numpy.buffers import has_tensors
from minigrad.rules.factors import cholesky, substitute
from minigrad.rules.special import wide
from minigrad.scipy.families import LOG_2PI
from minigrad.scipy.swap import swapped

_REAL = scipy.stats.multivariate_normal
_NIL = 1e6 * np.finfo(float).eps  # SciPy takes a smaller share of the largest variance for 0


def _logpdf(x: Any, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Any:
    x, cov = wide(x, 1 if cov is None else getattr(cov, "covariance", cov))
    [mean] = wide(np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else mean)
    n = mean.size
    cov = cov * np.eye(n) if cov.shape in ((), (n,)) else cov
    if (mean.ndim != 1 and n > 1) or cov.shape != (n, n):
        raise ValueError(f"a mean of shape {mean.shape} does not fit a cov of shape {cov.shape}")
    if allow_singular and (w := np.linalg.eigvalsh(plain(cov)))[0] <= _NIL * w[-1]:
        raise np.linalg.LinAlgError("multivariate_normal has no gradient for a singular cov")
    steps = (x[:, None] if x.ndim == 1 == n else x) - mean.reshape(n)
    low = cholesky(cov, lower=True)
    z = substitute(low, steps.reshape(-1, n).T, lower=True)
    log = -((z * z).sum(0) + n * LOG_2PI) / 2 - np.log(low.diagonal()).sum()
    return log.reshape([k for k in steps.shape[:-1] if k != 1])[()]


def _pdf(*args: Any, **options: Any) -> Any:
    return np.exp(_logpdf(*args, **options))


def _frozen_logpdf(own: Any, parameters: tuple[Any, ...], x: Any) -> Any:
    """SciPy's `own` method has factored the covariance, but it takes only plain arrays."""
    is_plain = not (interpreter() or has_tensors(kinds_in([x])))
    return own(x) if is_plain else multivariate_normal.logpdf(x, *parameters)


class FrozenNormal:
    """Takes the place of SciPy's frozen distribution, which would convert its parameters."""

    def __init__(self, mean: Any, cov: Any, allow_singular: bool) -> None:
        self.mean, self.cov, self.allow_singular = mean, cov, allow_singular

    def logpdf(self, x: Any) -> Any:
        return multivariate_normal.logpdf(x, self.mean, self.cov, self.allow_singular)

    def pdf(self, x: Any) -> Any:
        return np.exp(self.logpdf(x))


class MultivariateNormal(type(_REAL)):  # type: ignore[misc]
    logpdf, pdf = (
        staticmethod(swapped(getattr(_REAL, name), f, __name__, f"multivariate_normal.{name}"))
        for name, f in [("logpdf", _logpdf), ("pdf", _pdf)]
    )

    def __call__(
        self, mean: Any = None, cov: Any = 1, allow_singular: bool = False, *args: Any, **rest: Any
    ) -> Any:
        if interpreter() or has_tensors(kinds_in([mean, cov])):
            return FrozenNormal(mean, cov, allow_singular)
        frozen = _REAL(mean, cov, allow_singular, *args, **rest)
        parameters = frozen.mean, np.array(frozen.cov), allow_singular
        frozen.logpdf = partial(_frozen_logpdf, partial(type(frozen).logpdf, frozen), parameters)
        return frozen


multivariate_normal = MultivariateNormal()
