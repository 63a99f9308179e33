"""A graph computed again a little to each side, to see which of its cusps and ties count.

Sharing a gradient evenly at a tie makes a good first derivative, but a wrong second one. On one
side all ties break consistently, so a second derivative is the mean of both sides.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.engine.graph import Node
from minigrad.engine.walks import history
from minigrad.rules.kinks import TIES

Side = dict[Node, tuple[Any, Sequence[Any]]]  # each node's output and inputs there
_NUDGE = 1e-3  # well above the rounding of float32
_HAIR = 1e-7  # of a nudge: it breaks ties in float64, and leaves the order of all else
_MEAN = Primitive(lambda a, b: a, *[lambda g, *_: g / 2] * 2, kind=Kind.REDUCE, name="mean")


class Nearby:
    def __init__(self, root: Node) -> None:
        self._root = root

    @cached_property
    def _sides(self) -> list[Side]:
        return [_nudged(self._root, _NUDGE), _nudged(self._root, -_NUDGE)]

    def passing(self, test: Callable[..., Any], node: Node) -> Any:
        """Return where `test` holds at `node`, but not on both sides, as a distance of 0 may."""
        if not np.any(here := test(node.value, *node.args, **node.params)):
            return here
        one, other = (test(side[node][0], *side[node][1], **node.params) for side in self._sides)
        return here & np.logical_not(one & other)

    def without_ties(self, paths: Collection[Node]) -> Node:
        """Return a node of the root's value, whose graph has a copy for each side of the ties."""
        nodes = sorted(paths, key=attrgetter("order"))
        picks = (node for node in nodes if node.parents and node.primitive in TIES)
        tied = {node for node in picks if np.any(self.passing(TIES[node.primitive], node))}
        if not tied:
            return self._root
        roots = []
        for side in self._sides:
            copies: dict[Node, Node] = {}
            for x in nodes:
                if x in tied or not copies.keys().isdisjoint(x.parents):
                    op = _decided(x, side[x][1]) if x in tied else x.primitive
                    parents = [copies.get(parent, parent) for parent in x.parents]
                    copies[x] = Node(op, parents, x.args, x.params, x.value)
            roots.append(copies[self._root])
        return Node(_MEAN, roots, [self._root.value] * 2, {}, self._root.value)


def _decided(node: Node, nudged: Sequence[Any]) -> Primitive:
    """Return the node's op, as one that picks the entries that win on the way to `nudged`."""
    shifts = (np.subtract(y, x, dtype=np.float64) for x, y in zip(node.args, nudged, strict=True))
    pairs = zip(node.args, shifts, strict=True)
    args = [x + _HAIR * np.where(np.isfinite(shift), shift, 0) for x, shift in pairs]
    op, out = node.primitive, node.primitive(*args, **node.params)
    rules = [
        lambda g, *_, i=i, **params: op.pull(i, g, out, args, params) for i in range(len(args))
    ]
    return Primitive(op.forward, *rules, kind=op.kind, name=op.name)


def _nudged(root: Node, size: float) -> Side:
    rng, found = np.random.default_rng(0), Side()
    for node in reversed(history(root)):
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
