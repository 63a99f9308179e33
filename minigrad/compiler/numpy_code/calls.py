"""Chooses the quickest call of NumPy for each primitive."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from minigrad.compiler.numpy_code.source import Spelled
from minigrad.compiler.program import Method, Program, Var, key
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.rules import joining, products, shapes

_METHODS = {
    op: Method(op.name, op.kind)
    for op in (shapes.reshaped, shapes.raveled, shapes.transposed, shapes.convert, shapes.copied)
}
_JOINS = {
    joining.concatenated: Primitive(np.concatenate, kind=Kind.COPY),
    joining.stacked: Primitive(np.stack, kind=Kind.COPY),
}
_T, _DOT = Spelled("{}.T", kind=Kind.VIEW), Method("dot", Kind.MATMUL)
_AS_ARRAY = Primitive(np.asarray, kind=Kind.COPY)
_SMALL = 1024  # entries; `dot` is the cheaper call, but clears its output first


def with_quick_calls(program: Program) -> Program:
    ops: list[Var] = []
    arrays: dict[Hashable, Any] = {}
    for op in program.ops:
        primitive = op.primitive
        if primitive is shapes.transposed and op.params["axes"] == (1, 0):
            op.primitive, op.params = _T, {}
        elif primitive in _METHODS:
            op.primitive = _METHODS[primitive]
            op.take((*op.args, *op.params.values()), {})
        elif primitive in _JOINS:
            op.primitive, op.args, op.params = _JOINS[primitive], (op.args, op.params["axis"]), {}
        elif primitive is products.matmul and all(_is_small(x, op) for x in op.args):
            op.primitive = _DOT
        elif op.shape and primitive.kind in (Kind.MAP, Kind.SELECT) and len(op.args) == 2:
            _give_arrays(op, ops, arrays)
        ops.append(op)
    return program._replace(ops=ops)


def _is_small(x: Any, op: Var) -> bool:
    is_array = type(x) in (Var, np.ndarray) and 0 < len(x.shape) < 3 and x.dtype == op.dtype
    return is_array and (x is not op.args[0] or int(np.prod(x.shape)) < _SMALL)


def _give_arrays(op: Var, ops: list[Var], made: dict[Hashable, Any]) -> None:
    """Give a ufunc its single number as a 0-d array, which it takes in half the time."""
    function = op.primitive.function
    if not isinstance(function, np.ufunc) or function in (np.power, np.ldexp) or op.params:
        return
    for i, (x, like) in enumerate([op.args, op.args[::-1]]):
        kind = x.type if type(x) is Var else type(x)
        if (
            type(like) is not Var
            or like.dtype.kind != "f"
            or kind not in (int, float, like.dtype.type)
        ):
            continue
        if function is np.subtract and x == 1:  # y * (1 - y) stays legible
            continue
        if (which := (key(x), like.dtype)) not in made:
            if type(x) is Var:
                ops.append(number := Var(np.zeros((), like.dtype), _AS_ARRAY, (x, like.dtype)))
                number.phase = op.phase
            with np.errstate(all="ignore"):
                made[which] = number if type(x) is Var else np.array(x, like.dtype)
        return op.take((like, made[which]) if i else (made[which], like), {})
