"""Right, or loud: gradients over the whole range of floats, judged by mpmath."""

import operator
import warnings
from itertools import pairwise, product

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn
from minigrad.core.primitive import NUMPY
from tests.checks import probe


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def logsumexp(x):
    return max(x) + mp.log(mp.fsum(mp.exp(y - max(x)) for y in x))


def variance(x):
    return mp.fsum((y - mp.fsum(x) / len(x)) ** 2 for y in x) / len(x)


def p_norm(p):
    return lambda x: mp.fsum(abs(y) ** p for y in x) ** (1 / mp.mpf(p))


SAME_NAME = "sqrt exp expm1 log log10 log1p sin cos tan sinh cosh tanh radians degrees fabs"
UNARY = {getattr(np, name): getattr(mp, name) for name in SAME_NAME.split()}
UNARY |= {
    getattr(np, f"arc{name}"): getattr(mp, f"a{name}")
    for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
}
UNARY |= {
    np.negative: operator.neg,
    np.positive: operator.pos,
    np.conjugate: operator.pos,
    np.absolute: abs,
    np.deg2rad: mp.radians,
    np.rad2deg: mp.degrees,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.cbrt: lambda x: mp.sign(x) * mp.cbrt(abs(x)),
    np.exp2: lambda x: 2**x,
    np.log2: lambda x: mp.log(x, 2),
    np.sinc: mp.sincpi,
    mg.sigmoid: sigmoid,
    mg.softplus: lambda x: logsumexp([0, x]),
    mg.relu: lambda x: max(x, 0),
    scipy.special.expit: sigmoid,
    scipy.special.log_expit: lambda x: -logsumexp([0, -x]),
    scipy.special.logit: lambda x: mp.log(x / (1 - x)),
    scipy.special.erf: mp.erf,
    scipy.special.erfc: mp.erfc,
    scipy.special.ndtr: mp.ncdf,
    scipy.special.gamma: mp.gamma,
    scipy.special.gammaln: lambda x: mp.re(mp.loggamma(x)),
    scipy.special.psi: mp.digamma,
}
BINARY = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.float_power: operator.pow,
    np.hypot: mp.hypot,
    np.arctan2: mp.atan2,
    np.remainder: lambda a, b: a - b * mp.floor(a / b),
    np.fmod: lambda a, b: a - b * int(a / b),
    np.copysign: lambda a, b: abs(a) * mp.sign(b) * b / b,
    np.logaddexp: lambda a, b: logsumexp([a, b]),
    np.logaddexp2: lambda a, b: logsumexp([a * mp.ln2, b * mp.ln2]) / mp.ln2,
    **dict.fromkeys([np.maximum, np.fmax], max),
    **dict.fromkeys([np.minimum, np.fmin], min),
}
WEIGHTS = probe((3,), 1).astype(np.float32).tolist()
# Each row is a function of one vector, the same in mpmath, and the vector's length.
ROWS = {getattr(f, "__name__", None) or f.name: f for f in UNARY | BINARY}
ROWS = {
    name: (lambda x, f=f: f(*x), lambda x, f=f: (UNARY | BINARY)[f](*x), 1 + (f in BINARY))
    for name, f in ROWS.items()
}
ROWS |= {
    f"power {p}": (lambda x, p=p: x[0] ** p, lambda x, p=p: x[0] ** p, 1)
    for p in (0, 1, 2, 3, 50, -1, -2, 0.5, -0.5, 0.125)
}
VECTORS = {
    "sum": (np.sum, mp.fsum),
    "mean": (np.mean, lambda x: mp.fsum(x) / 3),
    "max": (np.max, max),
    "median": (np.median, lambda x: sorted(x)[1]),
    "sort": (lambda x: np.sort(x) @ np.float32(WEIGHTS), lambda x: mp.fdot(sorted(x), WEIGHTS)),
    "var": (np.var, variance),
    "std": (np.std, lambda x: mp.sqrt(variance(x))),
    "logsumexp": (mg.logsumexp, logsumexp),
    "softmax": (lambda x: mg.softmax(x)[0], lambda x: mp.exp(x[0] - logsumexp(x))),
    "log_softmax": (lambda x: mg.log_softmax(x)[0], lambda x: x[0] - logsumexp(x)),
    "cross_entropy": (lambda x: nn.cross_entropy(x, 0), lambda x: logsumexp(x) - x[0]),
    "binary cross-entropy": (
        lambda x: nn.binary_cross_entropy_with_logits(x, [0, 1, 0.25]),
        lambda x: (mp.fsum(logsumexp([0, z]) for z in x) - x[1] - x[2] / 4) / 3,
    ),
    "average": (
        lambda x: np.average(np.float32([1, 2, 4]), weights=abs(x)),
        lambda x: mp.fdot([1, 2, 4], map(abs, x)) / mp.fsum(map(abs, x)),
    ),
    "corrcoef": (
        lambda x: np.corrcoef(x, [-1, 0, 1])[0, 1],
        lambda x: (x[2] - x[0]) / mp.sqrt(6 * variance(x)),
    ),
    **{
        f"norm {p}": (lambda x, p=p: np.linalg.norm(x, p), p_norm(p))
        for p in (2, 1, 3, 200, 1.5, 0.5, -1, -7)
    },
}
ROWS |= {name: (*pair, 3) for name, pair in VECTORS.items()}
# These subtract numbers near 1, as the textbooks do, so their error is one of 1's last place.
TEXTBOOK = {"tanh", "sigmoid", "expit", "softmax", "log_softmax", "cross_entropy"}
TEXTBOOK |= {"binary cross-entropy"}
SLOW = {"gamma", "gammaln", "psi", "erf", "erfc", "ndtr"}


@st.composite
def nasty(draw, size, dtype):
    limits = np.finfo(dtype)
    edges = [0, 1, 2, 0.5, limits.max, limits.tiny, limits.smallest_subnormal, np.inf]
    edges += [np.sqrt(limits.max) * 2, np.sqrt(limits.tiny) / 2, np.log(limits.max) + 1]
    exponents = st.integers(int(limits.minexp - limits.nmant), int(limits.maxexp - 1))
    anywhere = st.builds(np.ldexp, st.floats(1, 1.99), exponents | st.integers(-8, 8))
    x = []
    for _ in range(size):
        number = dtype(draw(anywhere | st.sampled_from(edges + x)))
        for _ in range(draw(st.sampled_from([0, 0, 1, 5]))):  # a near tie
            number = np.nextafter(number, dtype(0))
        x.append(number * draw(st.sampled_from([1, 1, -1])))
    return np.array(x, dtype)


def true_slope(f, x, i):
    """Return the slope by entry i, or None where there is none: at a kink or outside the domain."""
    # Short beside the entry, and beside the least float, on whose scale any other may bend it.
    step = mp.ldexp(1, -mp.mp.prec // 3)
    try:
        values = [f([*x[:i], x[i] + k * step, *x[i + 1 :]]) for k in (-2, -1, 0, 1)]
    except (ZeroDivisionError, ValueError):
        return None
    if not all(mp.isfinite(y) and not mp.im(y) for y in values):
        return None
    slopes = [(b - a) / step for a, b in pairwise(values)]
    is_smooth = max(slopes) - min(slopes) <= 1e-9 * abs(slopes[0]) + step
    return (slopes[1] + slopes[2]) / 2 if is_smooth else None


def judge(name, x):
    """Fail if a gradient is wrong and quiet. Return whether it was loud."""
    f, exact, _ = ROWS[name]
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        value, gradient = mg.value_and_grad(f)(x)
    assert bool(caught) == (not np.isfinite(gradient).all())
    has_no_limit = np.isinf(x).sum() + np.isinf(value) > 1
    is_triple_tie = len(x) == 3 and len(set(x)) == 1  # no single entry moves a median there
    if caught or np.isnan(value) or has_no_limit or (is_triple_tie and name == "median"):
        return bool(caught)
    limits = np.finfo(x.dtype)
    eps, tiny = float(limits.eps), float(limits.tiny)
    with mp.workprec(6 * limits.maxexp):
        far = mp.ldexp(1, limits.maxexp * 3 // 2)  # stands for infinity
        point = [mp.mpf(float(y)) if np.isfinite(y) else far * int(np.sign(y)) for y in x]
        slopes = {i: s for i in range(len(x)) if (s := true_slope(exact, point, i)) is not None}
        for i, slope in slopes.items():
            scale = max(map(abs, slopes.values())) if name in VECTORS else abs(slope)
            room = 16 * eps * (scale + (name in TEXTBOOK)) + tiny
            error = abs(float(gradient[i]) - slope)
            # Allow for the rounding of the inputs. Far out, it spans periods of a wave.
            for j, ulps in product(range(len(x)), [mp.pi, -mp.e, mp.phi]) if error > room else ():
                moved = [y + (k == j) * ulps * eps * (abs(y) + tiny) for k, y in enumerate(point)]
                room += 2 * abs((true_slope(exact, moved, i) or slope) - slope)
            assert error <= room, f"{name} at {x!r}: {gradient}, not {mp.nstr(slope)} at {i}"
    return False


@pytest.mark.parametrize("name", ROWS)
def test_right_or_loud(name):
    # mpmath takes too long over a special function at the 6,000 bits that float64 needs.
    for dtype, share in [(np.float32, 1), (np.float64, 3)][: 1 + (name not in SLOW)]:

        @given(nasty(ROWS[name][2], dtype))
        @settings(max_examples=settings().max_examples // share)
        def passes(x):
            judge(name, x)

        passes()


@pytest.mark.parametrize("name", ROWS)
def test_ordinary_numbers_are_right_and_quiet(name):
    x = np.float32([0.7, 0.3, 0.9])[: ROWS[name][2]] + (name == "arccosh")
    assert not judge(name, x)


def test_a_wrong_slope_is_noticed(monkeypatch):
    monkeypatch.setattr(NUMPY[np.arcsinh], "rules", [lambda g, out, x: g / np.sqrt(1 + x * x)])
    with pytest.raises(AssertionError, match=r"not 1\.0e-30"):
        judge("arcsinh", np.float32([1e30]))


def test_every_entrywise_op_with_a_slope_of_its_own_has_a_row():
    ufuncs = {f for f in NUMPY if isinstance(f, np.ufunc) and f.nout == 1 and not f.signature}
    assert ufuncs - {*UNARY, *BINARY} == {np.ldexp, np.nextafter, np.heaviside, np.sign}
