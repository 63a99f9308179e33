"""Which nodes a node depends on."""

from collections.abc import Iterable
from operator import attrgetter

from minigrad.engine.graph import Node


def history(root: Node, since: int = 0) -> list[Node]:
    """List `root` and the tracked nodes that it depends on, each before its parents.

    Nodes made before the time `since` are left out.
    """
    nodes, seen = [root], {root}
    for node in nodes:
        for parent in node.parents:
            if parent not in seen and parent.tracked and parent.order >= since:
                seen.add(parent)
                nodes.append(parent)
    nodes.sort(key=attrgetter("order"), reverse=True)
    return nodes


def between(root: Node, targets: Iterable[Node]) -> list[Node]:
    """List the nodes on the paths from any of `targets` to `root`, each before its parents."""
    reached = {target for target in targets if target.tracked}
    if not reached or not root.tracked:
        return []
    nodes = history(root, since=min(target.order for target in reached))
    for node in reversed(nodes):
        if not reached.isdisjoint(node.parents):
            reached.add(node)
    return [node for node in nodes if node in reached]
