"""The classic diagram of a BP network: a circle for each unit, and a line for each weight."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Protocol, runtime_checkable

import graphviz
import numpy as np

from minigrad.chain.diagram import BRANCHES, FAINT, INK, canvas, span
from minigrad.chain.notation import Text
from minigrad.chain.terms import number

_MOST_UNITS = 10  # of a larger layer, only the first and the last few are drawn
_POSITIVE, _NEGATIVE = BRANCHES[:2]


@runtime_checkable
class Network(Protocol):
    sizes: tuple[int, ...]
    layers: Any
    activations: Any

    def unit_name(self, layer: int, unit: int) -> str: ...


def draw_neurons(net: Network) -> graphviz.Digraph:
    weights = [np.array(layer.weight.data) for layer in net.layers]
    largest = max(np.max(np.abs(w), initial=0, where=np.isfinite(w)) for w in weights)
    shown = [_units(size) for size in net.sizes]
    legend = (
        span("solid: positive weight     ", _POSITIVE, 12)
        + span("dashed: negative     ", _NEGATIVE, 12)
        + span(f"width: size, up to {Text(3)(number(largest))}", FAINT, 12)
    )
    if not all(np.isfinite(w).all() for w in weights):
        legend += span("     thick dotted: not finite", INK, 12)
    graph = canvas([legend], rankdir="LR", splines="line", nodesep="0.2")
    graph.attr(ranksep=str(min(2.2, 14 / len(weights))))
    graph.attr(outputorder="edgesfirst")
    graph.node_attr.update(shape="circle", style="filled", fixedsize="true", width="0.7")
    graph.edge_attr.update(arrowhead="none")

    words = {"shape": "plain", "style": "", "fixedsize": "false"}
    for k, units in enumerate(shown):
        column = graphviz.Digraph(graph_attr={"rank": "same"})
        column.node(f"u{k}_title", f"<{_title(net, k)}>", **words)
        for j in units:
            if j is None:
                column.node(f"u{k}_{j}", f"<{span('⋮', size=20)}>", **words)
            else:
                fill = "#eef2f7" if 0 < k < len(weights) else "#fef3c7"
                name = net.unit_name(k, j)
                label = span(name, size=min(13, 48 // len(name)))
                column.node(f"u{k}_{j}", f"<{label}>", fillcolor=fill)
        for above, below in pairwise(["title", *units]):
            column.edge(f"u{k}_{above}", f"u{k}_{below}", style="invis")
        graph.subgraph(column)
    for k, (matrix, (sources, users)) in enumerate(zip(weights, pairwise(shown), strict=True)):
        for i in sources:
            for j in users:
                if i is not None and j is not None:
                    graph.edge(f"u{k}_{i}", f"u{k + 1}_{j}", **_stroke(matrix[j, i], largest))
    return graph


def _units(size: int) -> Sequence[int | None]:
    return range(size) if size <= _MOST_UNITS else [*range(4), None, *range(size - 4, size)]


def _title(net: Network, k: int) -> str:
    role = "output" if k == len(net.layers) else "hidden" if k else "input"
    f = net.activations[k - 1]
    name = getattr(f, "name", getattr(f, "__name__", type(f).__name__)).strip("_<>")
    size = f"{net.sizes[k]} × {name}" if k else str(net.sizes[k])
    return f"{span(role, bold=True)}<br/>{span(size, FAINT, 12)}"


def _stroke(weight: float, largest: float) -> dict[str, str]:
    if not np.isfinite(weight):
        return {"color": INK, "style": "dotted", "penwidth": "6"}
    width = f"{0.3 + 4.2 * abs(weight) / (largest or 1):.2f}"
    if weight < 0:
        return {"color": _NEGATIVE, "style": "dashed", "penwidth": width}
    return {"color": _POSITIVE, "penwidth": width}
