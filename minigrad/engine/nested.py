"""A sweep whose result will be differentiated again, so that cusps and ties matter.

Sharing a gradient evenly at a tie makes a good first derivative, but a wrong second one. On one
side all ties break consistently, so a second derivative is the mean of both sides. To see which
cusps and ties count, the graph is computed again a little to each side.
"""

from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, Rule
from minigrad.engine.careful import Lift, careful_sweep
from minigrad.engine.chain_rule import Gradients
from minigrad.engine.graph import Node
from minigrad.engine.nans import Report
from minigrad.engine.walks import ancestors, between, oldest_first
from minigrad.rules.arithmetic import multiply, power
from minigrad.rules.elementary import square
from minigrad.rules.kinks import CUSPS, HALF_SQUARES, STEADY, TIES, power_share
from minigrad.rules.shapes import doubles

Side = dict[Node, tuple[Any, Sequence[Any]]]  # each node's output and inputs there
Sides = Callable[[], list[Side]]
_NUDGE = 1e-3  # well above the rounding of float32
_HAIR = 1e-7  # of a nudge: it breaks ties in float64, and leaves the order of all else
_MEAN = Primitive(lambda a, b: a, *[lambda g, *_: g / 2] * 2, kind=Kind.REDUCE, name="mean")


def lifted_sweep(
    root: Node, seed: Any, targets: Iterable[Node], paths: Any, lift: Lift, report: Report
) -> Gradients:
    """Return gradients that can be differentiated again. An ∞ may only come with that."""
    sides = cache(lambda: [_nudged(root, _NUDGE), _nudged(root, -_NUDGE)])
    if tied := {node for node in paths if np.any(_passing(TIES, node, sides))}:
        roots = [_one_side(root, paths, tied, side) for side in sides()]
        mean = Node(_MEAN, roots, [root.value] * 2, {}, root.value)
        sided = lifted_sweep(mean, seed, targets, set(between(mean, targets)), lift, report)
        # Three entries that tie still share the gradient evenly, though only two sides are tried.
        even = careful_sweep(root, plain(seed), targets, paths, lambda fault: None)
        return {x: g + (even[x] - plain(g)) for x, g in sided.items()}
    twin = cache(lambda node: _smooth_power(node, paths) or _loud_cusp(node, sides) or node)
    return careful_sweep(root, seed, targets, paths, report, lift, twin)


def _passing(tests: dict[Primitive, Callable[..., Any]], node: Node, sides: Sides) -> Any:
    """Return where its op's test holds at `node`, but not on both sides, as a distance of 0 may."""
    test = tests.get(node.primitive)
    if not test or not np.any(here := test(node.value, *node.args, **node.params)):
        return False
    one, other = (test(side[node][0], *side[node][1], **node.params) for side in sides())
    return here & np.logical_not(one & other)


def _with_rule(node: Node, each: Rule) -> Node:
    """Return a copy of `node` that has another rule."""
    op = Primitive(
        node.primitive.forward, each=each, kind=node.primitive.kind, name=node.primitive.name
    )
    return Node(op, node.parents, node.args, node.params, node.value)


def _smooth_power(node: Node, paths: Container[Node]) -> Node | None:
    """Return `abs(x) ** 2` and its kin, for constant powers from 2 up, as one step."""
    op, base, last = node.primitive, node.parents[0], node.parents[-1]
    if base not in paths or base.primitive not in HALF_SQUARES:
        return None
    if op is square or (op is multiply and base is last):
        exponent = 2
    elif op is power and not last.tracked and _is_two_or_more(node.args[1]):
        exponent = node.args[1]
    else:
        return None
    return _with_rule(base, partial(power_share, base.primitive, exponent))


def _is_two_or_more(x: Any) -> bool:
    return not np.ndim(x) and np.isrealobj(x) and bool(x >= 2)


def _loud_cusp(node: Node, sides: Sides) -> Node | None:
    """If `node` is at a cusp, return it as a step whose second derivative is NaN there."""
    op = node.primitive
    is_smooth = op is power and not all(parent.tracked for parent in node.parents)
    if is_smooth or not np.any(is_cusp := _passing(CUSPS, node, sides)):
        return None
    steady = partial(STEADY[op], is_cusp=is_cusp)
    return _with_rule(node, lambda i, g, out, *rest: op.pull(i, g * steady(out), out, *rest))


def _one_side(root: Node, paths: Iterable[Node], tied: Container[Node], side: Side) -> Node:
    """Return the root of a copy of the graph, in which ties fall as they do on this side."""
    copies: dict[Node, Node] = {}
    for x in oldest_first(paths):
        if x in tied or not copies.keys().isdisjoint(x.parents):
            op = _decided(x, side[x][1]).primitive if x in tied else x.primitive
            parents = [copies.get(parent, parent) for parent in x.parents]
            copies[x] = Node(op, parents, x.args, x.params, x.value)
    return copies[root]


def _decided(node: Node, nudged: Sequence[Any]) -> Node:
    """Return `node` as a step that picks the entries that win on the way to `nudged`."""
    shifts = (doubles(y) - x for x, y in zip(node.args, nudged, strict=True))
    pairs = zip(node.args, shifts, strict=True)
    args = [x + _HAIR * np.where(np.isfinite(shift), shift, 0) for x, shift in pairs]
    op, out = node.primitive, node.primitive(*args, **node.params)
    return _with_rule(node, lambda i, g, *_: op.pull(i, g, out, args, node.params))


def _nudged(root: Node, size: float) -> Side:
    rng, found = np.random.default_rng(0), Side()
    for node in oldest_first(ancestors(root)):
        out, args = node.value, list[Any]()
        if any(parent.tracked for parent in node.parents):
            for x, arg in zip(node.parents, node.args, strict=True):
                is_changed = x.tracked and not x.parents  # a leaf may hold another value by now
                moved = found[x][0] if x.tracked else arg
                args.append(arg + (moved - x.value) if is_changed else moved)
            with suppress(Exception):  # it may have left the domain of a user's op
                out = node.primitive(*args, **node.params)
        else:
            noise = rng.uniform(1, 2, out.shape).astype(out.dtype)[()]
            out = out + size * noise * np.where(out == 0, 1, abs(out))
        found[node] = out, args
    return found
