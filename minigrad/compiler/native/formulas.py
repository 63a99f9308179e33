"""Each entrywise function, on registers. A call of the C library would end all vectorising."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.native.registers import FLOAT, INT, Register, joined
from minigrad.rules.activations import sigmoid

_LN2, _LN2_HIGH = math.log(2), 0.693145751953125  # its product with any exponent is exact
_LN2_LOW = 1.4286068203094172e-06
# π/2 in parts of 33 bits, whose products with the quarter turns of such an angle are exact.
_QUARTER_TURN = (
    1.5707963267341256,
    6.077100506303966e-11,
    2.0222662487111665e-21,
    8.4784276603689e-32,
)
_FARTHEST_ANGLE = 1e6


def _whole(x: Register) -> np.dtype[Any]:
    return np.dtype(f"i{x.dtype.itemsize}")


def _series(x: Register, coefficients: list[float]) -> Register:
    """Return c0 + c1·x + c2·x² + …, as two sums that the processor can work on side by side."""
    square, sums = x * x, []
    for *others, last in coefficients[1::2], coefficients[::2]:
        total = x.like(last)
        for coefficient in reversed(others):
            total = total.call("fmuladd", square, coefficient)
        sums.append(total)
    return sums[0].call("fmuladd", x, sums[1])


def _split_exp(x: Register) -> tuple[Register, Register]:
    """Return the whole number n and the small q for which exp(x) = 2ⁿ·(1 + q)."""
    rounder = x.like(1.5 * 2.0 ** np.finfo(x.dtype).nmant)  # a sum with it has no fraction
    rounded = x.call("fmuladd", 1 / _LN2, rounder)
    n = rounded - rounder
    rest = n.call("fmuladd", -_LN2_LOW, n.call("fmuladd", -_LN2_HIGH, x))
    terms = [1 / math.factorial(k) for k in range(2, 14 if x.dtype == FLOAT else 8)]
    q = (rest * rest).call("fmuladd", _series(rest, terms), rest)
    return rounded.to(_whole(x), "bitcast") - rounder.to(_whole(x), "bitcast"), q


def _power_of_two(n: Register, dtype: np.dtype[Any]) -> Register:
    return ((n + (np.finfo(dtype).maxexp - 1)) << np.finfo(dtype).nmant).to(dtype, "bitcast")


def _exp(x: Register) -> Register:
    limit = 1.25 * math.log(np.finfo(x.dtype).max)
    n, q = _split_exp(x.unless(x > limit, limit).unless(x < -limit, -limit))
    # In two halves, since 2ⁿ may be out of range.
    return (q + 1) * _power_of_two(n >> 1, x.dtype) * _power_of_two(n - (n >> 1), x.dtype)


def _tanh(x: Register) -> Register:
    n, q = _split_exp(abs(x).unless(abs(x) > 20, 20) * 2)
    scale = _power_of_two(n, x.dtype)
    expm1 = scale.call("fmuladd", q, scale - 1)
    return (expm1 / (expm1 + 2)).call("copysign", x)


def _log(x: Register) -> Register:
    digits, is_tiny = np.finfo(x.dtype).nmant, x < np.finfo(x.dtype).tiny
    bits = x.unless(is_tiny, x * 2.0**digits).to(_whole(x), "bitcast")
    n = (bits - x.like(0.5**0.5).to(_whole(x), "bitcast")) >> digits
    near_one = (bits - (n << digits)).to(x.dtype, "bitcast")
    s = (near_one - 1) / (near_one + 1)
    terms = [2 / (2 * k + 1) for k in range(11 if x.dtype == FLOAT else 5)]
    result = (
        n.unless(is_tiny, n - digits).to(x.dtype).call("fmuladd", _LN2, s * _series(s * s, terms))
    )
    return result.unless(~(x < math.inf), x).unless(x.equals(0), -math.inf).unless(x < 0, math.nan)


def _log1p(x: Register) -> Register:
    rounded = (x + 1) - 1
    return (_log(x + 1) * (x / rounded)).unless(rounded.equals(0) | x.equals(math.inf), x)


def _sigmoid(x: Register) -> Register:
    small = _exp(-abs(x))
    return small.unless(x >= 0, 1) / (1 + small)


def _maximum(a: Register, b: Register) -> Register:
    return b.unless((a > b) | a.differs(a), a)


def _logaddexp(a: Register, b: Register) -> Register:
    return _maximum(a, b) + _log1p(_exp(-abs((a - b).unless(a.equals(b), 0))))


def _from_c(name: str, *args: Register) -> Register:
    results = []
    for k in range(args[0].width):
        operands = [x.lane(k).to(FLOAT) for x in args]
        results.append(operands[0].result(f"call double @{name}({', '.join(map(str, operands))})"))
    return joined(results).to(args[0].dtype)


def _sine(quarters: int, x: Register) -> Register:
    """Return the sine of an angle that is so many quarter turns further on."""
    name = "cos" if quarters else "sin"
    if x.width == 1:
        return _from_c(name, x)
    rest = x.to(FLOAT)
    rounded = rest.call("fmuladd", 2 / math.pi, rounder := 1.5 * 2.0**52)
    for part in _QUARTER_TURN:
        rest = (rounded - rounder).call("fmuladd", -part, rest)
    terms = [(-1) ** (k // 2) / math.factorial(k) for k in range(18 if x.dtype == FLOAT else 10)]
    turns, square = rounded.to(INT, "bitcast") + quarters, rest * rest
    y = (rest * _series(square, terms[1::2])).unless(turns & 1 > 0, _series(square, terms[::2]))
    y = y.unless(turns & 2 > 0, -y).to(x.dtype)
    is_far = abs(x) > _FARTHEST_ANGLE
    passes = is_far.bits().differs(0).to(INT)
    return x.code.fold(passes, [y], lambda *_: [y.unless(is_far, _from_c(name, x))])[0]


def _is_finite(x: Register) -> Register:
    return abs(x) < math.inf


def _checked(x: Register, is_bad: Register) -> Register:
    x.code.fail_if(is_bad)
    return x


def _within(index: Register, size: Register) -> Register:
    """An index that is out of bounds is a fault, and is never used."""
    is_outside = (index < 0) | (index >= size)
    return _checked(index, is_outside).unless(is_outside, 0)


def _truncated(x: Register) -> Register:
    is_outside = ~(abs(x) < 2.0**62)
    return _checked(x, is_outside).unless(is_outside, 0).to(INT, "fptosi")


def _exponent(x: Register) -> Register:
    n = (abs(x).to(INT, "bitcast") >> 52) - 1022
    return n.unless(x.equals(0) | ~_is_finite(x), 0).to(np.intc)


class Watched(NamedTuple):
    """A function that checks itself for what NumPy calls a fault."""

    function: np.ufunc

    def __call__(self, *args: Register) -> Register:
        x = FORMULAS[args[0].dtype.kind][self.function](*args)
        if x.dtype.kind == "i":
            exact = FORMULAS["f"][self.function](*(arg.to(FLOAT) for arg in args))
            return _checked(x, abs(exact) >= min(2**53, np.iinfo(x.dtype).max))
        return _checked(
            x, x.differs(x) | reduce(operator.and_, map(_is_finite, args), ~_is_finite(x))
        )


def _intrinsic(name: str) -> Callable[..., Register]:
    return lambda x, *others: x.call(name, *others)


C_FUNCTIONS: dict[np.ufunc, str] = {
    **{getattr(np, x): x for x in ("tan", "sinh", "cosh", "expm1", "log2", "log10")},
    **{np.arcsin: "asin", np.arccos: "acos", np.arctan: "atan", np.arctan2: "atan2"},
    **{np.hypot: "hypot", np.power: "pow"},
}
_ON_FLOATS: dict[Any, Callable[..., Register]] = {
    **{ufunc: partial(_from_c, name) for ufunc, name in C_FUNCTIONS.items()},
    **{getattr(np, x): _intrinsic(x) for x in ("sqrt", "floor", "ceil", "trunc", "copysign")},
    **{np.exp: _exp, np.log: _log, np.log1p: _log1p, np.tanh: _tanh, np.logaddexp: _logaddexp},
    **{np.sin: partial(_sine, 0), np.cos: partial(_sine, 1)},
    **{np.divide: operator.truediv, np.reciprocal: lambda x: 1 / x, sigmoid.function: _sigmoid},
    **{np.isfinite: _is_finite, np.isinf: lambda x: abs(x).equals(math.inf)},
    np.isnan: lambda x: x.differs(x),
    "finite": lambda x: _checked(x, ~_is_finite(x)),
    "narrowed": lambda x: _checked(y := x.to(np.float32), _is_finite(x) & ~_is_finite(y)),
    "truncated": _truncated,
    "exponent": _exponent,
}
_ON_NUMBERS: dict[Any, Callable[..., Register]] = {
    **{np.add: operator.add, np.subtract: operator.sub, np.multiply: operator.mul},
    **{np.negative: operator.neg, np.positive: lambda x: x, np.absolute: abs},
    **{np.less: operator.lt, np.less_equal: operator.le, np.greater: operator.gt},
    **{np.greater_equal: operator.ge, np.square: lambda x: x * x},
    np.maximum: _maximum,
    np.minimum: lambda a, b: b.unless((a < b) | a.differs(a), a),
    np.sign: lambda x: x.unless(x > 0, 1).unless(x < 0, -1).unless(x.equals(0), 0),
}
_ON_BITS: dict[Any, Callable[..., Register]] = {
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.invert: operator.invert,
}
_ON_ALL: dict[Any, Callable[..., Register]] = {
    **{np.equal: Register.equals, np.not_equal: Register.differs},
    **{np.where: lambda condition, a, b: b.unless(condition, a)},
}
_ON_TRUTHS: dict[Any, Callable[..., Register]] = {
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_not: operator.invert,
    "fail_if": lambda x: _checked(x, x),
}
_ON_WHOLE_NUMBERS: dict[Any, Callable[..., Register]] = {
    "within": _within,
    # The fault also leaves subnormal numbers, whose "exponent" is wrong, to NumPy.
    "power_of_two": lambda n: _power_of_two(_checked(n, (n < -1000) | (n > 1000)), FLOAT),
    "wrapped": lambda index, size: _within(index.unless(index < 0, index + size), size),
    "fraction": lambda bits: ((bits >> 8) & 0xFFFFFF).to(np.float32) * 2.0**-24,
}
# By the kind of the last operand.
FORMULAS = {
    "f": _ON_FLOATS | _ON_NUMBERS | _ON_ALL,
    "i": _ON_WHOLE_NUMBERS | _ON_NUMBERS | _ON_BITS | _ON_ALL,
    "b": _ON_TRUTHS | _ON_BITS | _ON_ALL,
}
COSTLY = {*C_FUNCTIONS, np.exp, np.log, np.log1p, np.tanh, np.logaddexp, sigmoid.function}
COSTLY |= {np.sin, np.cos}
