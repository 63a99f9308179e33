"""scipy.stats for tensors. A distribution is a copy of SciPy's, with a few methods swapped."""

import copy
import inspect
import operator
from functools import cache, partial, reduce
from typing import Any

import numpy as np
import scipy.stats

from minigrad.core.arrays import plain, surely_all
from minigrad.rules.special import wide
from minigrad.scipy.families import CONTINUOUS, DISCRETE, Family
from minigrad.scipy.multivariate import multivariate_normal  # noqa: F401
from minigrad.scipy.swap import passing_on, swapped

__getattr__, __dir__ = passing_on(__name__)
# What each is below the support, and above it.
_TAILS = {"cdf": (0, 1), "sf": (1, 0), "logcdf": (-np.inf, 0), "logsf": (0, -np.inf)}


@cache
def _signature(name: str, method: str) -> inspect.Signature:
    real, kind = getattr(scipy.stats, name), inspect.Parameter.POSITIONAL_OR_KEYWORD
    variable = next(iter(inspect.signature(getattr(real, method)).parameters))
    required = [variable, *(real.shapes or "").replace(",", " ").split()]
    optional = {"loc": 0.0} if name in DISCRETE else {"loc": 0.0, "scale": 1.0}
    return inspect.Signature(
        [inspect.Parameter(x, kind) for x in required]
        + [inspect.Parameter(x, kind, default=value) for x, value in optional.items()]
    )


def _only(mask: Any, x: Any, otherwise: Any) -> Any:
    """Do as `np.where` does, but record nothing in the usual case that the mask is all true."""
    is_needless = surely_all(mask) and np.broadcast_shapes(mask.shape, x.shape) == x.shape
    return x if is_needless else np.where(mask, x, otherwise)


def _log_tail(tail: Any, rest: Any) -> Any:
    is_small = tail < 0.5
    small, large = np.where(is_small, tail, 1), np.where(is_small, 0, rest)
    return np.where(is_small, np.log(small), np.log1p(-large))


def _tail(family: Family, method: str, *args: Any) -> Any:
    if formula := getattr(family, method):
        return formula(*args)
    tails = family.cdf(*args), family.sf(*args)
    return _log_tail(*(tails if method == "logcdf" else tails[::-1]))


@np.errstate(divide="ignore", invalid="ignore")
def _evaluate(name: str, method: str, /, *args: Any, **options: Any) -> Any:
    try:
        (given := _signature(name, method).bind(*args, **options)).apply_defaults()
    except TypeError as error:
        raise TypeError(f"scipy.stats.{name}.{method}: {error}") from None
    is_discrete, family = name in DISCRETE, (CONTINUOUS | DISCRETE)[name]
    x, *shapes, loc, scale = wide(*given.args, *[1.0] * is_discrete)
    rules = [family.allows(*shapes)] if family.allows else [shape > 0 for shape in shapes]
    is_valid = reduce(operator.and_, rules, scale > 0)
    if method == "ppf":
        is_valid = is_valid & (x >= 0) & (x <= 1)
    if not surely_all(is_valid):  # the gradient is NaN as well as the value
        scale = scale * np.where(is_valid, 1, np.nan)
    if method == "ppf":
        return family.ppf(x, *shapes) * scale + loc  # type: ignore[misc]

    shifted, (low, high) = x - loc, family.support(*plain(shapes))
    z = plain(shifted) / plain(scale)
    if method in _TAILS:
        is_below, is_above = z < low if is_discrete else z <= low, z >= high
        is_outside = is_below | is_above
    else:
        is_outside = (z < low) | (z > high) | np.isinf(z)
        if is_discrete:
            is_outside = is_outside | (z > np.floor(z))
        elif family.vanishes:
            is_outside = is_outside | family.vanishes(z, *plain(shapes))
    # Outside, the formula gets a harmless point, so that no slope is NaN.
    is_inside = ~is_outside
    z = _only(is_inside, shifted, 0 if is_discrete else plain(scale) / 2) / scale
    if method in _TAILS:
        inside = _tail(family, method, np.floor(z) if is_discrete else z, *shapes)
        return _only(is_inside, inside, np.where(is_below, *map(float, _TAILS[method])))
    log = _only(is_inside, family.log_density(z, *shapes) - np.log(scale), -np.inf)
    return log if method.startswith("log") else np.exp(log)


def _freeze(distribution: Any, /, *args: Any, **options: Any) -> Any:
    frozen = type(distribution).freeze(distribution, *args, **options)
    vars(frozen.dist).update(_METHODS[distribution.name])
    return frozen


_METHODS: dict[str, dict[str, Any]] = {}
for _name, _family in (CONTINUOUS | DISCRETE).items():
    _real, _density = getattr(scipy.stats, _name), "pmf" if _name in DISCRETE else "pdf"
    _METHODS[_name] = {
        x: swapped(getattr(_real, x), partial(_evaluate, _name, x), __name__, f"{_name}.{x}")
        for x in (_density, f"log{_density}", *_TAILS, *["ppf"] * bool(_family.ppf))
    }
    globals()[_name] = _ours = copy.copy(_real)
    vars(_ours).update(_METHODS[_name], freeze=partial(_freeze, _ours))
