"""The formula of a local derivative, found by running the op's own rule on symbols.

There is no second table of derivatives that could disagree with the first.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minigrad.chain.notation import TRANSPOSED
from minigrad.chain.terms import (
    ONE,
    Term,
    call,
    dots,
    infix,
    minus,
    number,
    over,
    plus,
    power,
    times,
    words,
)
from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Params, Primitive
from minigrad.engine.graph import Node
from minigrad.rules import (
    arithmetic,
    elementary,
    indexing,
    layers,
    products,
    selection,
    shapes,
    special,
)
from minigrad.rules.methods import Methods
from minigrad.rules.registry import differentiable

_LONGEST = 40  # parts; a longer formula says less than f′(x)


class Symbol(Methods):
    """A value together with its formula."""

    def __init__(self, term: Term, value: Any) -> None:
        self.term, self.value = term, np.asarray(value)[()]

    @property
    def shape(self) -> tuple[int, ...]:
        return np.shape(self.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.value)

    def plain(self) -> Any:
        return self.value

    def apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> "Symbol":
        values = plain(args)
        value = primitive.forward(*values, **{key: plain(x) for key, x in params.items()})
        return Symbol(spell(primitive, [_term(arg) for arg in args], values, params), value)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if implementation := differentiable(function):
            return implementation(*args, **kwargs)
        value = function(*plain(args), **kwargs)
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind != "f":
            return value
        return Symbol(call(function.__name__, *map(_term, args), *_options(kwargs)), value)


def _term(x: Any) -> Term:
    """Return the formula of a rule's operand. A mask, say, has none."""
    if isinstance(x, Symbol):
        return x.term
    return dots() if np.ndim(x) or isinstance(x, np.bool_) else number(x)


def spell(
    primitive: Primitive, args: Sequence[Term], values: Sequence[Any], params: Params
) -> Term:
    """Return the formula of one op, given those of its inputs."""
    first, last = args[0], args[-1]
    are_arrays = all(map(np.ndim, values)) and "number" not in (first.kind, last.kind)
    match primitive:
        case arithmetic.add:
            return plus(first, last)
        case arithmetic.subtract:
            return plus(first, minus(last))
        case arithmetic.multiply if _is_outer(first, last, *map(np.ndim, values)):
            row = last if np.ndim(values[1]) == 1 else last.parts[0]
            return infix("·", first.parts[0], power(row, TRANSPOSED))
        case arithmetic.multiply:
            return infix(" ⊙ ", first, last) if are_arrays else times(first, last)
        case arithmetic.divide:
            return over(first, last)
        case arithmetic.negative:
            return minus(first)
        case arithmetic.power:
            return power(first, last)
        case arithmetic.positive | shapes.identity | shapes.copied | shapes.convert:
            return first
        case indexing.getitem | shapes.reshaped | shapes.raveled if first.kind == "number":
            return first
        case shapes.reshaped if values[0].reshape(params["shape"]).shape == values[0].shape:
            return first
        case elementary.absolute:
            return call("abs", first)
        case products.matmul:
            return infix("·", first, last)
        case layers.linear:
            return plus(infix("·", first, power(args[1], TRANSPOSED)), last)
        case shapes.transposed if params["axes"] == (1, 0):
            return power(first, TRANSPOSED)
        case selection.select if not np.ndim(values[0]):
            return args[1] if values[0] else last
        case indexing.getitem:
            return Term("index", _subscript(params["index"]), (first,))
        case indexing.scatter_add if len(args) == 1:
            return call(primitive.name, first, words(f"at=[{_subscript(params['places'][0])}]"))
        case special.sinc:
            return call("sinc" + "′" * params.get("n", 0), first)
    if len(args) > 4:
        args = [first, dots(), last]
    return call(primitive.name, *args, *_options(params))


def _is_outer(a: Term, b: Term, *ndims: int) -> bool:
    """Say whether these are two vectors, set up as a column and a row."""
    is_row = ndims == (2, 1) or (ndims == (2, 2) and (b.kind, b.value) == ("index", "..., None, :"))
    return is_row and a.kind == "index" and a.value in ("..., None", ":, None")


def _options(params: Params) -> list[Term]:
    """Write the keyword arguments that are short enough to show."""
    return [
        words(f"{key}={x!r}" if type(x) is str else f"{key}={x!s}")
        for key, x in params.items()
        if (np.isscalar(x) and key not in ("keepdims", "shape"))
        or (key == "axis" and x is not None)
    ]


def _subscript(part: Any) -> str:
    if isinstance(part, tuple):
        return ", ".join(map(_subscript, part)) or "()"
    if isinstance(part, slice):
        bounds = ["" if x is None else str(x) for x in (part.start, part.stop, part.step)]
        return ":".join(bounds if bounds[2] else bounds[:2])
    return "..." if part is Ellipsis else "…" if np.ndim(part) else str(part)


def share_formula(node: Node, i: int, g: Term, out: Term, args: Sequence[Term]) -> Term:
    """Return the formula for input `i`'s share of `g`. For g = 1 that is the local derivative."""
    primitive, shape = node.primitive, np.shape(node.args[i])
    pairs = zip(args, node.args, strict=True)
    symbols = [x if type(x) in (int, float) else Symbol(term, x) for term, x in pairs]
    params = {
        key: Symbol(words(key), x) if type(x) is np.ndarray else x for key, x in node.params.items()
    }
    seed = Symbol(g, np.ones_like(node.value))
    # A user's rule may do what symbols cannot follow, and fail in any way.
    with suppress(Exception):
        share = primitive.pull(i, seed, Symbol(out, node.value), symbols, params)
        if share.term.size <= _LONGEST and not share.term.contains("dots"):
            return share.term if share.shape == shape else call("Σ", share.term)

    name = f"{primitive.name}′" if len(args) == 1 else f"∂{i + 1} {primitive.name}"
    slope = call(name, *(args if len(args) <= 4 else [dots()]), *_options(node.params))
    if g == ONE:
        return slope
    is_entrywise = primitive.kind in (Kind.MAP, Kind.SELECT) and shape == node.value.shape
    return infix(" ⊙ " if is_entrywise and shape else "·", g, slope)
