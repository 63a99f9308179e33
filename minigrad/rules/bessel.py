"""Bessel functions. Each slope is a sum over neighbouring orders, so none divides by x at 0."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.rules.special import no_slope, scipy_special, ufunc, wide

_TERMS = 30  # of the series for a large x


def _scaled_slope(v: Any, x: Any, n: int, name: str) -> Any:
    """Return the nth derivative of `ive` or `kve`."""
    dtype, (v, x) = np.result_type(v, x, 1.0), np.broadcast_arrays(*wide(v, x))
    sign = 1 if name == "ive" else -1
    rows = np.array([scipy_special(name)(v + k, x) for k in range(-n, n + 1)])
    for _ in range(n):
        rows = sign * ((rows[:-2] + rows[2:]) / 2 - np.sign(x) * rows[1:-1])
    slope = np.where((x == 0) & (n > abs(v) + 1), np.nan, rows[0])  # past the kink of exp(−|x|)
    # Far out, those rows cancel. Differentiate the asymptotic series, term by term.
    if (is_far := abs(x) > 25 + v * v).any():
        v, x, k = v[is_far, None], x[is_far, None], np.arange(_TERMS)
        steps = -sign * (4 * v * v - (2 * k - 1) ** 2) / (8 * np.maximum(k, 1)) / abs(x)
        terms = np.cumprod(np.where(k == 0, 1, steps), -1)
        for j in range(n):
            terms = terms * (-0.5 - k - j) / x
        height = (2 * np.pi) ** -0.5 if name == "ive" else (np.pi / 2) ** 0.5
        parity = np.sign(x) ** v if name == "ive" else np.where(x < 0, np.nan, 1)
        slope[is_far] = height * (terms * parity / np.sqrt(abs(x))).sum(-1)
    return slope.astype(dtype)[()]


def _slope(v: Any, x: Any, n: int, name: str) -> Any:
    """Return the nth derivative of `jv`, `yv`, `iv` or `kv`."""
    return scipy_special(f"{name}p")(*wide(v, x), n).astype(np.result_type(v, x, 1.0))[()]


def _family(name: str, zeroth: str, first: str, sign: int = 0) -> Primitive:
    """Declare a function of any order, and those of the orders 0 and 1. Return its derivatives.

    With a `sign`, the slope of the zeroth is that times the first, which is quicker to compute.
    """
    constant = no_slope(name, "order")
    slope: Primitive = Primitive(
        partial(_scaled_slope if name.endswith("e") else _slope, name=name),
        constant,
        lambda g, out, v, x, n: g * slope(v, x, n=n + 1),
        kind=Kind.MAP,
        name=f"{name}p",
    )
    ufunc(name, constant, lambda g, out, v, x: g * slope(v, x, n=1))
    one = ufunc(first, lambda g, out, x: g * slope(1, x, n=1))
    ufunc(zeroth, lambda g, out, x: g * (sign * one(x) if sign else slope(0, x, n=1)))
    return slope


jvp, yvp = _family("jv", "j0", "j1", -1), _family("yv", "y0", "y1", -1)
ivp, kvp = _family("iv", "i0", "i1", 1), _family("kv", "k0", "k1", -1)
ivep, kvep = _family("ive", "i0e", "i1e"), _family("kve", "k0e", "k1e")
yn = ufunc("yn", no_slope("yn", "order"), lambda g, out, n, x: g * yvp(np.trunc(n), x, n=1))
kn = ufunc("kn", no_slope("kn", "order"), lambda g, out, n, x: g * kvp(np.trunc(n), x, n=1))

# The signs of the orders below and above in a spherical function's slope.
SPHERICAL = {
    "spherical_jn": (1, -1),
    "spherical_yn": (1, -1),
    "spherical_in": (1, 1),
    "spherical_kn": (-1, -1),
}


def spherical_slope(n: Any, z: Any, name: str) -> Any:
    below, above = (spherical(k, z, name=name) for k in (np.maximum(n, 1) - 1, n + 1))
    (a, b), share = SPHERICAL[name], np.divide(n, 2 * n + 1).astype(below.dtype)
    return a * share * below + b * (1 - share) * above


spherical: Primitive = Primitive(
    lambda n, z, name: getattr(import_module("scipy.special"), name)(n, z),
    no_slope("spherical_jn", "order"),
    lambda g, out, n, z, name: g * spherical_slope(n, z, name),
    kind=Kind.MAP,
    name="spherical",
)
