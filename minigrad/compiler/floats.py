"""Computes single float64 numbers as Python floats, which is several times faster.

Where NumPy would give ∞ or NaN with a warning, Python raises, and the step then runs eagerly.
"""

import math
import operator
from typing import Any

import numpy as np

from minigrad.compiler.program import Formula, Member, Var, mapped
from minigrad.compiler.source import OPERATORS
from minigrad.compiler.trace import FINITE
from minigrad.rules.activations import sigmoid

_SAME = Formula("{}", 9)
_NAMES = "exp", "expm1", "log", "log1p", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh"
_MATH = {getattr(np, name): getattr(math, name) for name in _NAMES}
_MATH |= {np.arctan: math.atan, np.power: math.pow, np.absolute: abs}
_ARITHMETIC: dict[Any, Formula] = {
    **{f: OPERATORS[f] for f in (np.add, np.subtract, np.multiply, np.divide, np.negative)},
    **{
        f: Formula("{2}({0}, {1})" if f.nin == 2 else "{1}({0})", 9, (g,)) for f, g in _MATH.items()
    },
    **dict.fromkeys([np.array, np.asanyarray, operator.getitem, Member("item")], _SAME),
    np.maximum: Formula("{1} if {0} < {1} or {1} != {1} else {0}"),
    np.minimum: Formula("{1} if {0} > {1} or {1} != {1} else {0}"),
    np.where: Formula("{1} if {0} else {2}"),
    sigmoid.forward.__wrapped__: Formula("1.0 / (1.0 + {1}(-{0}))", 6, (math.exp,)),  # type: ignore[attr-defined]
}
_WITH_A_NUMBER = {
    np.maximum: Formula("{1} if {0} < {1} else {0}"),
    np.minimum: Formula("{1} if {0} > {1} else {0}"),
}
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
_FLOAT = np.dtype(float)


def with_floats(inputs: list[Var], ops: list[Var]) -> tuple[list[Var], dict[Var, type]]:
    """Return the new steps, and the type that each variable had which is a Python number now."""
    lowered: dict[Var, type] = {var: var.kind for var in inputs if var.kind is np.float64}
    converted: dict[tuple[Var, Any], Var] = {}
    result: list[Var] = []

    def convert(x: Var, kind: Any, op: Var) -> Var:
        if (x, kind) not in converted:
            result.append(made := Var(kind(0), kind, (x,)))
            converted[x, kind], made.phase = made, op.phase
        return converted[x, kind]

    def for_python(x: Any) -> Any:
        if type(x) is not Var:
            return float(x)
        return x if x in lowered or x.is_weak else convert(x, float, op)

    def for_numpy(x: Any) -> Any:
        if type(x) is not Var or x not in lowered or lowered[x] in (float, bool):
            return x
        return convert(x, np.float64 if x.dtype == _FLOAT else np.bool_, op)

    for op in ops:
        if formula := _formula(op):
            args = op.args[:1] if formula is _SAME else op.args
            op.function, op.args, lowered[op] = formula, tuple(map(for_python, args)), op.kind
        elif op.function is not FINITE:
            op.args, op.kwargs = (
                mapped(for_numpy, op.args),
                op.kwargs and mapped(for_numpy, op.kwargs),
            )
        result.append(op)
    for var in lowered:
        var.kind = float if var.dtype == _FLOAT else bool
    return result, lowered


def _formula(op: Var) -> Formula | None:
    if op.shape or op.kwargs or op.dtype is None:
        return None
    formula = (
        _ARITHMETIC.get(op.function)
        if op.dtype == _FLOAT
        else OPERATORS[op.function]
        if op.function in _COMPARISONS
        else None
    )
    args = op.args[:1] if formula is _SAME else op.args
    if formula is None or not all(map(_is_exact, args)):
        return None
    if op.dtype != _FLOAT and not any(type(x) is Var and x.dtype == _FLOAT for x in args):
        return None
    if op.function is np.power and type(args[1]) is int and args[1] == 2:
        return Formula("{0} * {0}", 6)
    has_number = type(args[-1]) is not Var and args[-1] == args[-1]
    return _WITH_A_NUMBER.get(op.function, formula) if has_number else formula


def _is_exact(x: Any) -> bool:
    """Tell whether `x` is one number that means the same as a Python float."""
    if type(x) is Var:
        return not x.shape and x.dtype is not None and (x.dtype == _FLOAT or x.dtype.kind in "bi")
    return type(x) in (int, float, bool, np.float64, np.int64, np.bool_)
