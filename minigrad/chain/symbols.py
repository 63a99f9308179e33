"""The formula of an op, and that of its derivative, found by running its own rule on symbols.

A formula says nothing of layout. Its arrays broadcast, and where that would not give the shape that
the next op needs, there is no formula: the value then gets a line, which states its shape.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from minigrad.chain.layers import ACTIVATIONS, ENTRYWISE, conv
from minigrad.chain.steps import Step
from minigrad.chain.terms import (
    ONE,
    ZERO,
    Shape,
    Term,
    call,
    dots,
    matmul,
    minus,
    number,
    over,
    plus,
    power,
    times,
    total,
    transposed,
    words,
)
from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Params, Primitive
from minigrad.rules import (
    activations,
    aliasing,
    arithmetic,
    elementary,
    indexing,
    products,
    reductions,
    selection,
    shapes,
    special,
)
from minigrad.rules.methods import Methods
from minigrad.rules.registry import differentiable

_LONGEST = 40  # parts; a longer formula says less than f′(x)
_PLUMBING = shapes.identity, shapes.copied, shapes.convert, shapes.broadcast, shapes.valued


def fits(term: Term, shape: Shape, may_broadcast: bool) -> bool:
    """Tell whether a reader would take `term` for an array of this shape."""
    if term.shape == shape or (not term.shape and math.prod(shape) == 1):
        return True
    extra = len(term.shape) - len(shape)
    sides = zip(term.shape[::-1], (*shape[::-1], *[1] * extra), strict=False)
    return may_broadcast and all(n in (1, m) for n, m in sides)


class Symbol(Methods):
    """A value together with its formula."""

    def __init__(self, term: Term, value: Any) -> None:
        self.term, self.value = term, np.asarray(value)[()]

    @property
    def shape(self) -> Shape:
        return np.shape(self.value)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.value)

    def plain(self) -> Any:
        return self.value

    def apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> "Symbol":
        values = plain(args)
        value = primitive.forward(*values, **{key: plain(x) for key, x in params.items()})
        terms = [_term(arg, primitive) for arg in args]
        return Symbol(spell(primitive, terms, values, params, np.shape(value)), value)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function is not np.sign and (implementation := differentiable(function)):
            return implementation(*args, **kwargs)
        value = function(*plain(args), **kwargs)
        if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "fc":
            return value
        terms = *(_term(arg, None) for arg in args), *_options(kwargs)
        return Symbol(call(function.__name__, *terms, shape=value.shape), value)


def _term(x: Any, op: Primitive | None) -> Term:
    """Return the formula of a rule's operand. A mask that the rule has worked out has none."""
    if not isinstance(x, Symbol):
        return dots() if np.ndim(x) or isinstance(x, np.bool_) else number(x)
    is_moved_number = op and op.kind is Kind.VIEW and not x.term.shape
    may_broadcast = bool(op and (op.kind in ENTRYWISE or op in _PLUMBING))
    return x.term if is_moved_number or fits(x.term, x.shape, may_broadcast) else dots()


def spell(
    op: Primitive, args: Sequence[Term], values: Sequence[Any], params: Params, shape: Shape
) -> Term:
    """Return the formula of one op whose result has `shape`, given those of its inputs."""
    first, last = args[0], args[-1]
    if op in _PLUMBING or op is arithmetic.positive or (op.kind is Kind.VIEW and not first.shape):
        return first
    match op:
        case arithmetic.add:
            return plus(first, last)
        case arithmetic.subtract:
            return plus(first, minus(last))
        case arithmetic.multiply:
            return times(first, last)
        case arithmetic.divide:
            return over(first, last)
        case arithmetic.negative:
            return minus(first)
        case arithmetic.power:
            return power(first, last)
        case elementary.square:
            return power(first, number(2))
        case elementary.absolute:
            return call("abs", first)
        case activations.sigmoid if shape:
            return call("σ", first)
        case activations.softmax_op if params["axis"] in (-1, len(shape) - 1):
            return call("softmax", first)
        case products.matmul:
            return matmul(first, last, shape)
        case shapes.reshaped | shapes.raveled:
            return _reshaped(first, shape)
        case shapes.transposed if params["axes"] == tuple(range(len(shape))):
            return first
        case shapes.transposed if params["axes"] == _last_two_swapped(len(shape)):
            return transposed(first)
        case reductions.summed | reductions.averaged:
            result = total(first, reductions.axes_of(np.empty(first.shape, []), params["axis"]))
            count = math.prod(first.shape) // max(math.prod(shape), 1)
            return result if op is reductions.summed else over(result, number(count))
        case selection.select if not np.ndim(values[0]):
            return args[1] if values[0] else last
        case selection.select if ZERO in args:
            return times(first, args[1]) if last == ZERO else times(plus(ONE, minus(first)), last)
        case indexing.getitem:
            if first.shape == shape and _only_adds_axes(params["index"]):
                return first
            return Term("index", _place(params["index"], np.ndim(values[0])), (first,), shape)
        case indexing.scatter_add if len(args) == 1:
            index = params["places"][0]
            sign = " += " if indexing.most_repeats(index) > 1 else " ← "
            return Term("write", _place(index, len(shape)) + sign, (words("zeros"), first), shape)
        case aliasing.assigned:
            index = _direct(shape, **params) if params["route"] else params["index"]
            return Term("write", _place(index, len(shape)) + " ← ", (first, last), shape)
        case special.sinc:
            return call("sinc" + "′" * params.get("n", 0), first)
    if len(args) > 4:
        args = [first, dots(), last]
    own_shape = None if op.kind in ENTRYWISE else shape
    return call(op.name, *args, *_options(params), shape=own_shape)


def _last_two_swapped(ndim: int) -> Shape:
    return (*range(ndim - 2), ndim - 1, ndim - 2)


def _reshaped(term: Term, shape: Shape) -> Term:
    """New axes of length 1 can be written as an index. Any other layout is left to be stated."""
    if fits(term, shape, True) or tuple(n for n in shape if n != 1) != term.shape:
        return term
    return Term("index", ", ".join("None" if n == 1 else ":" for n in shape), (term,), shape)


def _options(params: Params) -> list[Term]:
    """Write the keyword arguments that are short enough to show."""
    return [
        words(f"{key}={x!r}" if type(x) is str else f"{key}={x!s}")
        for key, x in params.items()
        if (np.isscalar(x) or type(x) is tuple) and key not in ("keepdims", "shape", "route")
        if len(str(x)) < 20
    ]


def _place(index: Sequence[Any], ndim: int) -> str:
    is_complete = sum(x is not None and x is not ... for x in index) == ndim > 0
    return _subscript(tuple(x for x in index if not (x is ... and is_complete)))


def _direct(shape: Shape, route: aliasing.Route, index: Any) -> tuple[Any, ...]:
    """Return the index into an array itself of a place in one of its views."""
    numbers = np.arange(math.prod(shape)).reshape(shape)
    chosen = aliasing.follow(route, numbers)[index]
    places, parts = np.unravel_index(chosen, shape or 1), list[Any]()
    for size, along in zip(shape if chosen.size else (), map(np.unique, places), strict=False):
        first, stop = int(along[0]), int(along[-1]) + 1
        step = int(along[1]) - first if along[1:].size else 0
        run = slice(first or None, stop if stop < size else None, step if step > 1 else None)
        parts.append(run if step else first)
    return tuple(parts) if np.array_equal(numbers[tuple(parts)], chosen) else places


def _subscript(part: Any) -> str:
    if isinstance(part, tuple):
        return ", ".join(map(_subscript, part)) or "()"
    if isinstance(part, slice):
        bounds = ["" if x is None else str(x) for x in (part.start, part.stop, part.step)]
        return ":".join(bounds if bounds[2] else bounds[:2])
    if np.ndim(part):
        return str(part.tolist()) if part.size <= 6 else "…"
    return "..." if part is Ellipsis else str(part)


def share_formula(step: Step, i: int, g: Term, out: Term, args: Sequence[Term]) -> Term | None:
    """Return the formula for input `i`'s share of `g`, or None if `g` needs a line of its own.

    For g = 1 that is the local derivative.
    """
    op, shape, options = step.op, np.shape(step.args[i]), _options(step.params)
    seed, is_exact = Symbol(g, np.ones_like(step.value)), fits(g, step.shape, False)
    name = f"{op.name}′" if len(args) == 1 else f"∂{i + 1} {op.name}"
    shown = args if len(args) <= 4 else [dots()]

    if op is indexing.getitem and _only_adds_axes(step.params["index"]):
        return g if is_exact or not g.shape else None
    # The rules of these two ops are laid out for speed, and not for a reader.
    if op is conv and is_exact:
        filters = call("corr", args[0], g, *options, shape=shape)
        images = call("convᵀ", g, args[1], *options, shape=shape)
        channels = len(g.shape) - len(args[1].shape) + 1
        return (images, filters, total(g, tuple(k for k in range(len(g.shape)) if k != channels)))[
            i
        ]
    if op is products.matmul and is_exact and (share := _product_share(i, g, *args)):
        return _summed_to(Symbol(share, np.empty(share.shape or shape)), shape)

    if op is selection.select and np.ndim(step.args[0]):
        mask = args[0] if i == 1 else plus(ONE, minus(args[0]))
        return _entrywise(seed, mask, shape)

    is_rearranged = op.kind is Kind.COPY and len(args) == 1 and op not in _PLUMBING
    if not is_rearranged and not (op in ACTIVATIONS and op.kind in ENTRYWISE and shape):
        pairs = zip(args, step.args, strict=True)
        symbols = [x if type(x) in (int, float) else Symbol(term, x) for term, x in pairs]
        params = {
            key: Symbol(Term("words", key, (), x.shape), x) if type(x) is np.ndarray else x
            for key, x in step.params.items()
        }
        # A user's rule may do what symbols cannot follow, and fail in any way.
        with suppress(Exception):
            share = _summed_to(op.pull(i, seed, Symbol(out, step.value), symbols, params), shape)
            if share and share.size <= _LONGEST + g.size and not share.contains("dots"):
                return share
        if not is_exact:
            return None

    if op.kind not in ENTRYWISE:
        return matmul(g, call(name, *shown, *options, shape=shape), shape) if is_exact else None
    slope = call("σ′" if op is activations.sigmoid else name, *shown, *options, shape=step.shape)
    return _entrywise(seed, slope, shape)


def _entrywise(g: Symbol, slope: Term, shape: Shape) -> Term | None:
    return _summed_to(g * Symbol(slope, g.value), shape) if fits(g.term, g.shape, True) else None


def _only_adds_axes(index: Sequence[Any]) -> bool:
    return all(x is None or x is ... or (type(x) is slice and x == slice(None)) for x in index)


def _summed_to(share: Symbol, shape: Shape) -> Term | None:
    """Undo broadcasting."""
    extra = len(share.shape) - len(shape)
    axes = tuple(k for k, n in enumerate(share.shape) if k < extra or shape[k - extra] == 1 != n)
    if not axes or math.prod(share.shape) == 1:
        return share.term
    return total(share.term, axes) if share.term.shape == share.shape else None


def _product_share(i: int, g: Term, a: Term, b: Term) -> Term | None:
    ranks, other = (len(a.shape), len(b.shape)), (b, a)[i]
    if min(ranks) > 1:
        stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        factors = (transposed(a), g) if i else (g, transposed(b))
        return matmul(*factors, (*stack, *(a, b)[i].shape[-2:]))
    match ranks, i:
        case (1, 1), _:
            return times(g, other)
        case (2, 1), 0:
            return matmul(g, transposed(b), a.shape)
        case (2, 1), 1:
            return matmul(transposed(a), g, b.shape)
        case (1, 2), 0:
            return matmul(b, g, a.shape)
        case (1, 2), 1:
            return matmul(a, transposed(g), b.shape)
    return None
