"""Which nodes a node depends on."""

from collections.abc import Container, Iterable, Sequence
from operator import attrgetter

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.engine.graph import Node

_MOVES = Kind.VIEW, Kind.COPY


def ancestors(root: Node, since: int = 0, known: Container[Node] = ()) -> list[Node]:
    """List `root` and the tracked nodes that it depends on, the nearest first.

    The search does not look behind a `known` node, or one from before the time `since`.
    """
    nodes, seen = [root], {root}
    for node in nodes:
        for parent in node.parents if node.order >= since and node not in known else ():
            if parent.tracked and parent not in seen:
                seen.add(parent)
                nodes.append(parent)
    return nodes


def oldest_first(nodes: Iterable[Node]) -> list[Node]:
    return sorted(nodes, key=attrgetter("order"))


def history(root: Node) -> list[Node]:
    """List the ancestors, each before its parents."""
    return oldest_first(ancestors(root))[::-1]


def between(root: Node, targets: Iterable[Node]) -> list[Node]:
    """List the nodes on the paths from any of `targets` to `root`, each before its parents."""
    reached = {target for target in targets if target.tracked}
    if not reached or not root.tracked:
        return []
    since = min(target.order for target in reached)
    nodes = oldest_first(ancestors(root, since))
    for node in nodes:
        if node.order > since and not reached.isdisjoint(node.parents):
            reached.add(node)
    return [node for node in reversed(nodes) if node in reached]


def maker_of(primitive: Primitive | None, parents: Sequence[Node]) -> Primitive | None:
    """Return the one op behind the entries of a result, looking through ops that only move them.

    A loss asks what made its logits.
    """
    if not primitive or primitive.kind not in _MOVES:
        return primitive
    nodes, seen, makers = list(parents), set(parents), set()
    for node in nodes:
        if node.parents and node.primitive.kind in _MOVES:
            nodes.extend(parent for parent in node.parents if parent not in seen)
            seen.update(node.parents)
        else:
            makers.add(node.primitive)
    return makers.pop() if len(makers) == 1 else None
