"""sinc, and SciPy's special functions. SciPy is loaded by whoever calls one, never by minigrad."""

import inspect
import math
import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, Rule, implements
from minigrad.rules.activations import sigmoid, softplus
from minigrad.rules.complexes import COMPLEX
from minigrad.rules.shapes import doubles


def _sinc(x: Any, n: int = 0) -> Any:
    """Return the nth derivative of sinc."""
    value, u = np.sinc(x), np.pi * x
    if not n:
        return value
    is_small = abs(u) < 2  # there the recurrence cancels, and the Taylor series is quick
    small, large = np.where(is_small, u, 0), np.where(is_small, 1, u)
    for k in range(1, n + 1):  # from differentiating u·sinc = sin u, k times
        value = ((-1) ** (k // 2) * (np.cos if k % 2 else np.sin)(large) - k * value) / large
    series = sum(
        (-1) ** ((n + k) // 2) / ((n + k + 1) * math.factorial(k)) * small**k
        for k in range(n % 2, 28, 2)
    )
    return np.pi**n * np.where(is_small, series, value)


sinc: Primitive = Primitive(_sinc, lambda g, out, x, n=0: g * sinc(x, n=n + 1), kind=Kind.MAP)
implements(np.sinc)(sinc)
COMPLEX.add(sinc)

# The name of a ufunc in scipy.special -> what to call instead when an argument is boxed.
SCIPY: dict[str, Callable[..., Any]] = {
    "expit": sigmoid,
    "log_expit": lambda x: -softplus(-x),
    "expm1": np.expm1,
    "log1p": np.log1p,
}


@cache
def scipy_special(name: str) -> Any:
    """Return a function of scipy.special, without the wrapper that SCIPY_ARRAY_API gives it."""
    return inspect.unwrap(getattr(import_module("scipy.special"), name))


def array_namespace(array: Any, *, api_version: str | None = None) -> Any:
    """With SCIPY_ARRAY_API, SciPy calls its ufuncs only on what shares the namespace of arrays."""
    return getattr(sys.modules.get("scipy._lib._array_api"), "np_compat", np)


def ufunc(name: str, *rules: Rule) -> Primitive:
    """Declare the ufunc of this name in scipy.special."""
    SCIPY[name] = op = Primitive(
        lambda *args: scipy_special(name)(*args), *rules, kind=Kind.MAP, name=name
    )
    return op


def no_slope(name: str, parameter: str) -> Rule:
    """Return the rule of an input that must be a constant."""

    def refuse(*args: Any, **params: Any) -> Any:
        raise TypeError(
            f"scipy.special.{name} has no gradient rule for its {parameter}. Keep that constant, "
            "or give the function a rule with mg.primitive."
        )

    return refuse


def wide(*args: Any) -> list[Any]:
    """Return float64 arrays, for a formula that would cancel all the digits of float32."""
    return [doubles(x) for x in args]


# The error function and its kin.


def _erfcx_slope(x: Any, n: int) -> Any:
    """Return the nth derivative, by y[k+1] = 2x·y[k] + 2k·y[k−1]. That cancels for a large x."""
    [z] = wide(x)
    near, far = np.minimum(z, 2), np.maximum(z, 2)
    before = scipy_special("erfcx")(near)
    y = 2 * near * before - _BELL
    for k in range(1, n):
        before, y = y, 2 * near * y + 2 * k * before
    tail, ratio = scipy_special("erfcx")(far), 0.0
    for k in range(80 + 8 * n if (z > 2).any() else 0, 0, -1):  # backwards, it converges
        ratio = k / (ratio / 2 - far)
        tail = tail * ratio if k <= n else tail
    return np.where(z > 2, tail, y).astype(x.dtype)[()]


def _wofz_rule(g: Any, out: Any, z: Any) -> Any:
    """Far out the exact slope cancels, and a series holds wherever exp(−z²) does not count."""
    is_far = (abs(z) > 50) & ((z.imag >= 0) | (z.real**2 - z.imag**2 > 100))
    u = np.where(is_far, z, 1) ** -2
    series = -0.5j * _BELL * u * (1 + u * (3 / 2 + u * (15 / 4 + u * (105 / 8 + u * 945 / 16))))
    return g * np.where(is_far, series, 1j * _BELL - 2 * z * out)


def _log_ndtr_rule(g: Any, out: Any, x: Any) -> Any:
    is_left = x < 0  # there the density and the tail both underflow
    left = 2 / _ROOT_2PI / erfcx(np.where(is_left, -_ROOT_HALF * x, 0))
    return g * np.where(is_left, left, np.exp(np.where(is_left, 0, -(x**2) / 2 - out)) / _ROOT_2PI)


_BELL, _ROOT_2PI, _ROOT_HALF = 2 / math.sqrt(math.pi), math.sqrt(2 * math.pi), math.sqrt(0.5)
erf = ufunc("erf", lambda g, out, x: g * _BELL * np.exp(-(x**2)))
erfc = ufunc("erfc", lambda g, out, x: -g * _BELL * np.exp(-(x**2)))
erfi = ufunc("erfi", lambda g, out, x: g * _BELL * np.exp(x**2))
erfcx = ufunc("erfcx", lambda g, out, x: g * erfcx_slope(x, n=1))
erfcx_slope: Primitive = Primitive(
    _erfcx_slope, lambda g, out, x, n: g * erfcx_slope(x, n=n + 1), kind=Kind.MAP
)
wofz = ufunc("wofz", _wofz_rule)
COMPLEX.add(wofz)
erfinv = ufunc("erfinv", lambda g, out, y: g / _BELL * np.exp(out**2))
erfcinv = ufunc("erfcinv", lambda g, out, y: -g / _BELL * erfcx(out) / y)
ndtr = ufunc("ndtr", lambda g, out, x: g / _ROOT_2PI * np.exp(-(x**2) / 2))
log_ndtr = ufunc("log_ndtr", _log_ndtr_rule)
ndtri = ufunc("ndtri", lambda g, out, p: g * (_ROOT_2PI / 2) * erfcx(-_ROOT_HALF * out) / p)

# Logarithms and exponentials.

# x / y, and 0 wherever x is 0. Unlike a `where`, it still has a slope by x there.
over: Primitive = Primitive(
    lambda x, y: x / np.where((x == 0) & (y == 0), np.result_type(x, y).type(1), y),
    lambda g, out, x, y: g / y,
    lambda g, out, x, y: -g * over(out, y),
    kind=Kind.MAP,
    name="over",
    fused=True,
)
logit = ufunc("logit", lambda g, out, x: g / (x * (1 - x)))
xlogy = ufunc("xlogy", lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * over(x, y))
xlog1py = ufunc(
    "xlog1py", lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * over(x, 1 + y)
)
entr = ufunc("entr", lambda g, out, x: -g * (np.log(x) + 1))
rel_entr = ufunc(
    "rel_entr",
    lambda g, out, x, y: g * (np.log(x) - np.log(y) + 1),
    lambda g, out, x, y: -g * over(x, y),
)
exp1 = ufunc("exp1", lambda g, out, x: -g * np.exp(-x) / x)
expi = ufunc("expi", lambda g, out, x: g * np.exp(x) / x)

# The gamma function and its kin.


def _polygamma(x: Any, n: Any) -> Any:
    return scipy_special("polygamma")(n, x).astype(np.result_type(x, 1.0))[()]


def _psi_rise(x: Any, step: Any, n: int) -> Any:
    """Return ψ⁽ⁿ⁾(x + step) − ψ⁽ⁿ⁾(x). For a short step that cancels, so integrate the slope."""
    dtype, (x, step) = np.result_type(x, step, 1.0), np.broadcast_arrays(*wide(x, step))
    f = scipy_special("psi") if n == 0 else lambda x: _polygamma(x, n)
    rise, is_short = np.array(f(x + step) - f(x)), abs(step) < x / 16
    x, step, (nodes, weights) = x[is_short, None], step[is_short, None], gauss_legendre(6)
    rise[is_short] = (step * _polygamma(x + step * nodes, n + 1)) @ weights if len(x) else 0
    return rise.astype(dtype)[()]


@cache
def gauss_legendre(count: int) -> tuple[Any, Any]:
    """Return the nodes and weights for an integral from 0 to 1."""
    nodes, weights = np.polynomial.legendre.leggauss(count)
    return (nodes + 1) / 2, weights / 2


gamma = ufunc("gamma", lambda g, out, x: g * out * psi(x))
gammaln = ufunc("gammaln", lambda g, out, x: g * psi(x))
loggamma = ufunc("loggamma", *gammaln.rules)
psi: Primitive = ufunc("psi", lambda g, out, x: g * polygamma(x, n=1))
polygamma: Primitive = Primitive(
    _polygamma, lambda g, out, x, n: g * polygamma(x, n=n + 1), kind=Kind.MAP
)
psi_rise: Primitive = Primitive(
    _psi_rise,
    lambda g, out, x, step, n: g * psi_rise(x, step, n=n + 1),
    lambda g, out, x, step, n: g * polygamma(x + step, n=n + 1),
    kind=Kind.MAP,
)
poch = ufunc(
    "poch",
    lambda g, out, z, m: g * out * psi_rise(z, m, n=0),
    lambda g, out, z, m: g * out * psi(z + m),
)
betaln = ufunc(
    "betaln",
    lambda g, out, a, b: -g * psi_rise(a, b, n=0),
    lambda g, out, a, b: -g * psi_rise(b, a, n=0),
)
beta = ufunc(
    "beta",
    lambda g, out, a, b: -g * out * psi_rise(a, b, n=0),
    lambda g, out, a, b: -g * out * psi_rise(b, a, n=0),
)

# The incomplete functions, whose slopes are densities.


def gamma_logpdf(x: Any, a: Any) -> Any:
    return xlogy(a - 1, x) - x - gammaln(a)


def beta_logpdf(x: Any, a: Any, b: Any) -> Any:
    return xlog1py(b - 1, -x) + xlogy(a - 1, x) - betaln(a, b)


def t_logpdf(x: Any, df: Any) -> Any:
    is_normal = np.isinf(df)
    df = np.where(is_normal, 1, df)
    height = np.log(poch(df / 2, 0.5)) - (np.log(df) + math.log(math.pi)) / 2
    return np.where(
        is_normal, -(x**2) / 2 - math.log(_ROOT_2PI), height - (df + 1) / 2 * np.log1p(x * x / df)
    )


def _incomplete(name: str, logpdf: Callable[..., Any], sign: int, *shapes: str) -> Primitive:
    def rule(g: Any, out: Any, *args: Any) -> Any:
        return sign * g * np.exp(logpdf(*wide(args[-1], *args[:-1])))

    return ufunc(name, *(no_slope(name, f"shape parameter {x}") for x in shapes), rule)


gammainc = _incomplete("gammainc", gamma_logpdf, 1, "a")
gammaincc = _incomplete("gammaincc", gamma_logpdf, -1, "a")
betainc = _incomplete("betainc", beta_logpdf, 1, "a", "b")
betaincc = _incomplete("betaincc", beta_logpdf, -1, "a", "b")
stdtr = _incomplete("stdtr", t_logpdf, 1, "df")
