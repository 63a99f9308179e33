"""Functions of each entry, and statistics."""

import operator

import numpy as np
import scipy.special

import minigrad as mg
from minigrad.rules.activations import leaky_relu
from minigrad.rules.layers import huber
from minigrad.rules.normal import gelu, gelu_tanh, normal_cdf
from tests.op_table.rows import POSITIVE, entrywise, flat, forms, method, reduction, together

for op in (
    *(np.square, np.fabs, np.conjugate, np.exp2, np.expm1, np.arctan, np.sinh, np.cosh, np.arcsinh),
    *(np.radians, np.degrees, np.deg2rad, np.rad2deg, np.sinc),
    *(getattr(scipy.special, name) for name in ("expit", "log_expit", "erf", "erfc", "ndtr")),
):
    entrywise(op.__name__, op)
for op in (
    *(np.cbrt, np.reciprocal, np.log2, np.log10, np.log1p),
    *(scipy.special.gamma, scipy.special.gammaln, scipy.special.psi),
):
    entrywise(op.__name__, op, **POSITIVE)
for op in np.tan, np.arcsin, np.arccos, np.arctanh:
    entrywise(op.__name__, op, low=-0.9, high=0.9)
entrywise("polygamma", mg.grad(lambda x: scipy.special.psi(x).sum()), **POSITIVE)
for op in normal_cdf, gelu, gelu_tanh:
    entrywise(op.name, op)
entrywise("leaky_relu", lambda x: leaky_relu(x, slope=0.1))
entrywise("huber", lambda x: huber(x, delta=0.77))
entrywise("arccosh", np.arccosh, low=1.2, high=4)
entrywise("logit", scipy.special.logit, low=0.1, high=0.9)
entrywise("gammaln of negatives", scipy.special.gammaln, low=-1.9, high=-1.1)
for op in np.logaddexp, np.logaddexp2, np.fmax, np.fmin, np.copysign, np.nextafter, np.heaviside:
    entrywise(op.__name__, op, inputs=2)
for op in np.hypot, np.arctan2, np.float_power:
    entrywise(op.__name__, op, inputs=2, **POSITIVE)
for op in np.remainder, np.fmod, operator.mod:
    entrywise(
        op.__name__, lambda a, b, op=op: op(-a - 1, b) + op(7, b), inputs=2, low=2.5, high=2.9
    )
forms(
    [(2, 2), (2,)],
    lambda a, b: flat(np.divmod(a + 1, b)),
    lambda a, b: flat([*divmod(a + 1, b), *divmod(7, b)]),
    lambda a, b: flat([*np.modf(a), *np.modf(-b)]),
    lambda a, b: np.frexp(a)[0] * np.ldexp(b, np.frexp(a)[1]),
    lambda a, b: np.heaviside(0 * a, b) * np.arctan2(a, -b),
    lambda a, b: np.multiply(a, b, dtype=np.float64),
    np.subtract.outer,
    name="other ufuncs",
    low=2.5,
    high=2.9,
)
forms(
    [(2, 3), (3,), ()],
    lambda x, a, b: np.clip(x, a, b),
    lambda x, a, b: x.clip(min=a) + np.clip(x, None, b) + x.clip(0),
    together(lambda x, a, b: np.select([x > a, x > b], [x, a], b)),
    lambda x, a, b: np.nan_to_num(x + np.float32([np.nan, np.inf, 0]), nan=2, posinf=3) * a * b,
    name="selection",
)

for name in "prod", "var", "std":
    reduction(name, getattr(np, name))
    reduction(f".{name}", method(name))
for name in "median", "ptp", "average":
    reduction(name, getattr(np, name))
SOME = np.array([[True, False, True], [True, True, True]])
GAPS = np.where(SOME, 0, np.nan).astype(np.float32)
forms(
    [(2, 3)],
    lambda x: flat([x.sum(1, where=SOME), x.prod(1, where=SOME), x.mean(0, where=SOME)]),
    lambda x: flat([x.sum(initial=2), x.prod(0, initial=2, keepdims=True)]),
    lambda x: flat([x.max(1, initial=0.0), x.min(0, initial=0.0, where=SOME)]),
    lambda x: flat([x.var(1, ddof=1, where=SOME), np.std(x, 1, correction=1, where=SOME)]),
    lambda x: flat([f(x + GAPS, 1) for f in (np.nansum, np.nanprod, np.nanmean, np.nanvar)]),
    lambda x: flat([f(x + GAPS, axis=1) for f in (np.nanstd, np.nanmax, np.nanmin)]),
    lambda x: flat([f.reduce(x) for f in (np.add, np.multiply, np.maximum, np.minimum)]),
    lambda x: flat([np.logaddexp.reduce(x, 1), np.add.accumulate(x), np.multiply.accumulate(x, 1)]),
    lambda x: np.quantile(x, 0.3, 1, keepdims=True),
    lambda x: np.percentile(x, 75),
    lambda x: flat([np.cov(x), np.cov(x[0], x[1], bias=True), np.cov(x, rowvar=False, ddof=0)]),
    lambda x: np.cov(x, fweights=[1, 2, 1], aweights=[0.5, 1, 2]),
    np.corrcoef,
    lambda x: flat([np.nanmedian(x + GAPS, 1, keepdims=True), np.nanmedian(x + GAPS)]),
    lambda x: flat([np.bincount([2, 0, 2], x[0]), np.bincount(SOME[0], x[1], minlength=4)]),
    lambda x: flat([np.nancumsum(x + GAPS), np.nancumprod(x + GAPS, axis=1)]),
    name="statistics",
)
forms(
    [(2, 3)],
    lambda x: flat([np.add.reduceat(x, [0, 2, 1], 1), np.add.reduceat(x[0], [1])]),
    lambda x: flat(np.histogram([3, 0, 9], [0, 1, 3], weights=x[0])),
    # Of traced values, its shape does not compile. tests/science checks its gradient.
    lambda x: x * np.unique(mg.Tensor([3.0, 1.0, 2.0, 1.0])),
    name="groups",
)
forms(
    [(2, 3, 2), (3,), (2, 3)],
    lambda x, w, v: flat(np.average(x, 1, w, returned=True)),
    lambda x, w, v: np.average(x, (2, 1), v, keepdims=True) * np.average(w, weights=v[0]),
    name="average",
    **POSITIVE,
)
