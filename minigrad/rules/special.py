"""sinc, and SciPy's special functions. SciPy is loaded by whoever calls one, never by minigrad."""

import math
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, Rule, implements
from minigrad.rules.activations import sigmoid, softplus
from minigrad.rules.complexes import COMPLEX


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
SCIPY: dict[str, Callable[..., Any]] = {"expit": sigmoid, "log_expit": lambda x: -softplus(-x)}


def scipy_special(name: str) -> Any:
    """Return a function of scipy.special, or None while nobody has imported that."""
    return getattr(sys.modules.get("scipy.special"), name, None)


def _special(name: str, rule: Rule) -> Primitive:
    SCIPY[name] = op = Primitive(lambda x: scipy_special(name)(x), rule, kind=Kind.MAP, name=name)
    return op


def _polygamma(x: Any, n: int) -> Any:
    return scipy_special("polygamma")(n, x).astype(x.dtype)[()]


_BELL = 2 / math.sqrt(math.pi)
erf = _special("erf", lambda g, out, x: g * _BELL * np.exp(-(x**2)))
erfc = _special("erfc", lambda g, out, x: -g * _BELL * np.exp(-(x**2)))
ndtr = _special("ndtr", lambda g, out, x: g / math.sqrt(2 * math.pi) * np.exp(-(x**2) / 2))
logit = _special("logit", lambda g, out, x: g / (x * (1 - x)))
gamma = _special("gamma", lambda g, out, x: g * out * psi(x))
gammaln = _special("gammaln", lambda g, out, x: g * psi(x))
psi: Primitive = _special("psi", lambda g, out, x: g * polygamma(x, n=1))
polygamma: Primitive = Primitive(
    _polygamma, lambda g, out, x, n: g * polygamma(x, n=n + 1), kind=Kind.MAP
)
