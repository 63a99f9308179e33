"""Computes single float64 numbers as Python floats, which is several times faster.

Where NumPy would warn, Python raises or quietly gives ∞, which a check then finds. Either way the
call runs uncompiled.
"""

import math
from typing import Any

import numpy as np

from minigrad.compiler.numpy_code.source import OPERATORS, Spelled
from minigrad.compiler.program import WEAK, Program, Var, mapped
from minigrad.core.arrays import array, asanyarray
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.engine.nans import all_finite
from minigrad.rules.activations import sigmoid
from minigrad.rules.indexing import getitem

_FLOAT = np.dtype(float)
_SAME, _SQUARE = Spelled("{}"), Spelled("{0} * {0}")
_ONE_IF = Spelled("1.0 if {} else 0.0")
_ARITHMETIC = {f: OPERATORS[f] for f in (np.add, np.subtract, np.multiply, np.divide, np.negative)}
_KEEP_INFINITY = "log", "log1p", "sqrt", "sin", "cos", "tan", "sinh", "cosh"  # or raise
_MATH = {
    getattr(np, name): Spelled("{1}({0})", getattr(math, name))
    for name in (*_KEEP_INFINITY, "exp", "expm1", "tanh")
}
_FORMULAS: dict[Any, Spelled] = {
    **_ARITHMETIC,
    **_MATH,
    **dict.fromkeys([array.function, asanyarray.function, getitem.function], _SAME),
    np.arctan: Spelled("{1}({0})", math.atan),
    np.absolute: Spelled("{1}({0})", abs),
    np.power: Spelled("{2}({0}, {1})", math.pow),
    np.maximum: Spelled("{1} if {0} <= {1} or {1} != {1} else {0}"),
    np.minimum: Spelled("{1} if {0} >= {1} or {1} != {1} else {0}"),
    np.where: Spelled("{1} if {0} else {2}"),
    sigmoid.function: Spelled("1.0 / (1.0 + {1}(-{0}))", math.exp),
}
_WITH_A_NUMBER = {
    np.maximum: Spelled("{1} if {0} <= {1} else {0}"),
    np.minimum: Spelled("{1} if {0} >= {1} else {0}"),
}
_COMPARISONS = np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal
_OVERFLOWING = {*_ARITHMETIC.values(), _SQUARE} - {OPERATORS[np.negative]}
_PASSING = {*_ARITHMETIC.values(), _SQUARE, _SAME, *(_MATH[getattr(np, f)] for f in _KEEP_INFINITY)}
_CONVERT: dict[type, Primitive] = {
    kind: Primitive(kind, kind=Kind.COPY) for kind in (float, np.float64, np.bool_)
}


def with_floats(program: Program) -> tuple[Program, dict[Var, type]]:
    """Return the new program, and the type that each variable had which is a Python number now."""
    lowered: dict[Var, type] = {x: x.type for x in program.inputs if x.type is np.float64}
    converted: dict[tuple[Var, Any], Var] = {}
    ops, watched = list[Var](), set[Var]()

    def convert(x: Var, how: Primitive) -> Var:
        if (x, how) not in converted:
            like = 0.0 if how in (_ONE_IF, _CONVERT[float]) else np.float64()
            ops.append(made := Var(like, how, (x,)))
            converted[x, how], made.phase = made, op.phase
        return converted[x, how]

    def for_python(x: Any) -> Any:
        if type(x) is not Var:
            return float(x)
        if x.dtype == bool and x is not condition:
            return convert(x, _ONE_IF)
        return x if x in lowered or x.type in (float, bool) else convert(x, _CONVERT[float])

    def for_numpy(x: Any) -> Any:
        if type(x) is not Var or lowered.get(x, float) is float:
            return x
        return convert(x, _CONVERT.get(lowered[x], array))

    for op in program.ops:
        if formula := _formula(op):
            condition = op.args[0] if op.primitive.function is np.where else None
            op.take(tuple(map(for_python, op.args[: 1 if formula is _SAME else None])), {})
            op.primitive, lowered[op] = formula, op.type
            shrinks = formula is OPERATORS[np.multiply] and any(map(_is_fraction, op.args))
            if op.can_fail and formula in _OVERFLOWING and not shrinks:
                watched.add(op)
        elif op.primitive is all_finite:
            watched.update(x for x in op.operands if x in lowered)
            op.take(tuple(x for x in op.operands if x not in lowered), {})
        elif op.primitive.kind is not Kind.CHECK and not lowered.keys().isdisjoint(op.operands):
            op.take(mapped(for_numpy, op.args), mapped(for_numpy, op.params))
        if op.operands or op.primitive is not all_finite:
            ops.append(op)
    for x in lowered:
        x.type = float if x.dtype == _FLOAT else bool
    if unseen := _unseen(program.inputs + ops, watched):
        ops.append(check := Var(True, all_finite, unseen))
        check.phase = ops[-2].phase if len(ops) > 1 else ""
    return program._replace(ops=ops), lowered


def _unseen(variables: list[Var], watched: set[Var]) -> tuple[Var, ...]:
    """Return those of the `watched` whose ∞ or NaN would not show in a later one."""
    seen, unseen = set[Var](), []
    for x in reversed(variables):
        if x in watched and x not in seen:
            unseen.append(x)
            seen.add(x)
        if x in seen and x.primitive in _PASSING:
            is_quotient = x.primitive is OPERATORS[np.divide]
            seen.update(y for y in x.args[: 1 if is_quotient else None] if type(y) is Var)
    return tuple(unseen[::-1])


def _formula(op: Var) -> Spelled | None:
    if op.shape or op.dtype is None or op.has_effects:
        return None
    function, args = op.primitive.function, op.args
    if op.dtype == _FLOAT:
        formula = _SAME if op.primitive.name == "item" else _FORMULAS.get(function)
    else:
        has_float = any(type(x) is Var and x.dtype == _FLOAT for x in args)
        formula = OPERATORS[function] if has_float and function in _COMPARISONS else None
    if formula is _SAME:
        return formula if _is_exact(args[0]) and len(op.operands) == 1 else None
    if formula is None or op.params or op.type in WEAK or not all(map(_is_exact, args)):
        return None
    if function is np.power and type(args[1]) is int and args[1] == 2:
        return _SQUARE
    has_number = type(args[-1]) is not Var and args[-1] == args[-1]
    return _WITH_A_NUMBER.get(function, formula) if has_number else formula


def _is_exact(x: Any) -> bool:
    """Tell whether `x` is one number that means the same as a Python float."""
    if type(x) is Var:
        return not x.shape and x.dtype is not None and (x.dtype == _FLOAT or x.dtype.kind in "bi")
    return type(x) in (int, float, bool, np.float64, np.int64, np.bool_)


def _is_fraction(x: Any) -> bool:
    return type(x) is float and 0 < abs(x) <= 1
