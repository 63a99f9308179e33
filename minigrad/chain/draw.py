"""Drawing the graph behind a tensor."""

import html
from typing import Any

import graphviz
import numpy as np

from minigrad.chain.picture import Picture
from minigrad.engine.graph import LITERAL, Node, history, name_of
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor

MOST_NODES = 150


def draw(out: Tensor) -> Picture:
    """Return a picture of how `out` was computed: names, values, shapes and gradients."""
    if not isinstance(out, Tensor):
        raise TypeError(f"draw needs a tensor, not a {type(out).__name__}")
    root = out.node
    nodes = history(root)
    shown = nodes[:MOST_NODES]
    grads = sweep(root, np.ones_like(root.value)[()], shown) if out.size == 1 else {}
    graph = graphviz.Digraph(
        graph_attr={"rankdir": "LR"},
        node_attr={"shape": "box", "style": "rounded", "fontname": "Helvetica"},
    )
    if len(nodes) > len(shown):
        graph.attr(label=f"the last {len(shown)} of {len(nodes):,} nodes")
    ids: dict[Node, str] = {}

    def add(node: Node, value: Any) -> str:
        if node not in ids:
            ids[node] = f"n{len(ids)}"
            op = node.primitive.name if node.parents else ""
            lines = [name_of(node) or op, _brief(value)]
            if node in grads:
                lines.append(f"grad {_brief(grads[node])}")
            text = "<br/>".join(html.escape(line).replace("\\", "\\\\") for line in lines)
            graph.node(ids[node], f"<{text}>")
        return ids[node]

    add(root, root.value)
    for node in shown:
        for parent, value in zip(node.parents, node.args, strict=True) if node.parents else ():
            if parent is not LITERAL:
                graph.edge(add(parent, value), ids[node])
    return Picture(graph)


def _brief(value: Any) -> str:
    if np.ndim(value):
        return f"{value.shape}, norm {np.linalg.norm(value):.4g}"
    return f"{value:.4g}"
