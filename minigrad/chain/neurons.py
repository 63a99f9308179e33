"""A network as textbooks draw it: a circle for each unit, and a line for each weight."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import pairwise, product
from typing import Any

import graphviz
import numpy as np

from minigrad.chain.diagram import (
    BRANCHES,
    FAINT,
    GRADIENT,
    INK,
    VALUE,
    Diagram,
    canvas,
    span,
    table,
)
from minigrad.chain.network import Layer, layers_of
from minigrad.chain.notation import Typeset
from minigrad.chain.stations import Station
from minigrad.chain.terms import number, words
from minigrad.engine.recording import Recording
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor

_MOST_UNITS = 10  # of a larger layer, only the first and the last few are drawn
_MOST_WRITTEN = 20  # weights between two layers, if each is to show its number
_POSITIVE, _NEGATIVE = BRANCHES[:2]

_text = Typeset(digits=3)
Loss = Callable[[Any, Any], Any]


@np.errstate(all="ignore")
def draw_network(model: Any, x: Any, y: Any, loss: Loss | None) -> graphviz.Digraph:
    if (y is not None and x is None) or (loss and y is None):
        raise TypeError("δ needs both a sample and its target: pass x= and y=")
    modes = [(module, module.training) for module in getattr(model, "modules", list)()]
    try:
        for module, _ in modes:  # so that no unit drops out, and no running mean moves
            module.training = False
        layers = _layers_of_any_sample(model) if x is None else layers_of(model, x)
    finally:
        for module, mode in modes:
            module.training = mode
    deltas, footer = [None] * len(layers), []
    if y is not None:
        with Recording(True):
            error = (loss or _squared_error)(layers[-1].a, y)
        if not isinstance(error, Tensor) or error.size != 1 or not error.requires_grad:
            raise ValueError("loss(output, y) must return one number, computed from the output")
        grads = sweep(error.node, np.ones_like(error.node.value)[()], {k.z.node for k in layers})
        deltas[1:] = [grads.get(layer.z.node, np.zeros(layer.z.shape)) for layer in layers[1:]]
        total = span(f"E = {_number(error.item())}", size=16)
        footer = [total + span("     δ = ∂E/∂z, where z is the net input", GRADIENT, 16)]
    if layers[1:] and all(layer.name == "dense" for layer in layers[1:]):
        return _neurons(model, layers, x is not None, deltas, footer)
    return _boxes(layers, deltas, footer)


def _layers_of_any_sample(model: Any) -> list[Layer]:
    """Try the sides of the model's matrices for the number of its inputs."""
    matrices = [p for p in getattr(model, "parameters", list)() if p.ndim in (1, 2)]
    for size in dict.fromkeys(n for matrix in matrices for n in matrix.shape[::-1]):
        with suppress(ValueError, TypeError, IndexError):
            return layers_of(model, np.ones((1, size)))
        with suppress(ValueError, TypeError, IndexError):
            return layers_of(model, np.ones(size))
    raise ValueError(
        "cannot tell what input this model takes: pass one, as in draw(model, x=sample). "
        "If it takes indices or several inputs, draw its output: draw(model(...))"
    )


def _squared_error(out: Tensor, y: Any) -> Any:
    if np.size(y) != out.size:
        raise ValueError(
            f"y has {np.size(y)} entries for {out.size} outputs. For a label, pass loss="
        )
    return ((out - np.reshape(y, out.shape)) ** 2).sum() / 2


def _boxes(layers: Sequence[Layer], deltas: Sequence[Any], footer: list[str]) -> graphviz.Digraph:
    stations = []
    for layer, delta in zip(layers, deltas, strict=True):
        count = sum(p.size for p in layer.parameters)
        about = ", ".join(filter(None, [layer.activation, f"{count:,} weights" * bool(count)]))
        box = Station(words(layer.name), grad=delta, caption=str(layer.a.shape))
        box.definition = words(about) if about else None
        stations.append(box)
    for source, user in pairwise(stations):
        source.feed(user, None)
    return Diagram(stations, [*footer, span("black: shape of the output", FAINT, 12)]).graph


def _neurons(
    model: Any, layers: Sequence[Layer], has_values: bool, deltas: Sequence[Any], footer: list[str]
) -> graphviz.Digraph:
    weights, shown = [layer.weight for layer in layers[1:]], [_units(k.a.size) for k in layers]
    largest = max(np.max(np.abs(w), initial=0, where=np.isfinite(w)) for w in weights)
    tallest = max(map(len, shown))
    is_small = len(weights) <= 4 and tallest <= 6 and all(w.size <= _MOST_WRITTEN for w in weights)
    legend = span("solid: positive weight     ", _POSITIVE, 12) + span(
        "dashed: negative", _NEGATIVE, 12
    )
    legend += span(f"     width: size, up to {_number(largest)}", FAINT, 12)
    if not all(np.isfinite(w).all() for w in weights):
        legend += span("     thick dotted: not finite", INK, 12)
    graph = canvas([*footer, legend], layout="neato", inputscale="72", outputorder="edgesfirst")
    graph.node_attr.update(shape="plain")
    graph.edge_attr.update(arrowhead="none")
    across, down = max(130, min(450, 1100 / len(weights))), 82 if footer else 66
    if is_small:
        across, down = 78 * max(3, *(min(w.shape) + 1 for w in weights)), 140 if footer else 120

    def put(name: str, k: float, row: float, lines: Sequence[str], **style: str) -> None:
        label = table([line] for line in lines)
        if not style:  # it hides the lines that pass behind it
            label = label.replace("<table", '<table bgcolor="white"', 1)
        graph.node(name, f"<{label}>", pos=f"{k * across:.1f},{-row * down:.1f}!", **style)

    rows = [{j: i - (len(units) - 1) / 2 for i, j in enumerate(units)} for units in shown]
    for k, layer in enumerate(layers):
        role = "output" if k == len(weights) else "hidden" if k else "input"
        size = f"{layer.a.size} × {layer.activation or 'linear'}" if k else str(layer.a.size)
        title = [span(role, size=16, bold=True), span(size, FAINT, 13)]
        put(f"u{k}_title", k, (1 - tallest) / 2 - 80 / down, title)
        z, a = np.ravel(layer.z.node.value), np.ravel(layer.a.node.value)
        for j, row in rows[k].items():
            if j is None:
                put(f"u{k}_more", k, row, [span("⋮", size=20)])
                continue
            name = _text.name(_unit_name(model, k, j, len(weights)))
            inside = [
                span(name, size=15, bold=True),
                *[span(_number(a[j]), VALUE, 12)] * has_values,
            ]
            fill = "#eef2f7" if role == "hidden" else "#fef3c7"
            circle = {"shape": "circle", "style": "filled", "fixedsize": "shape", "width": "0.82"}
            put(f"u{k}_{j}", k, row, inside, fillcolor=fill, **circle)
            if is_small and layer.bias is not None:
                bias = span(f"b = {_number(layer.bias[j])}", FAINT, 12)
                put(f"b{k}_{j}", k, row - 40 / down, [bias])
            below = (
                [span(f"z = {_number(z[j])}", VALUE, 12)] if is_small and has_values and k else []
            )
            if deltas[k] is not None:
                below.append(span(f"δ = {_number(np.ravel(deltas[k])[j])}", GRADIENT, 12))
            if below:
                put(f"d{k}_{j}", k, row + (33 + 8 * len(below)) / down, below)

    for k, (matrix, (sources, users)) in enumerate(zip(weights, pairwise(rows), strict=True)):
        # At this share of their way, the lines are evenly spaced, and so their numbers never meet.
        n, m = len(sources), len(users)
        share = 0.5 if min(n, m) == 1 else 1 / (m + 1) if m <= n else n / (n + 1)
        for i, j in product(sources, users):
            if i is not None and j is not None:
                stroke = _stroke(matrix[j, i], largest)
                graph.edge(f"u{k}_{i}", f"u{k + 1}_{j}", **stroke)
                if is_small:
                    row = sources[i] + share * (users[j] - sources[i])
                    text = span(_number(matrix[j, i]), stroke["color"], 13)
                    put(f"w{k + 1}_{j}_{i}", k + share, row, [text])
    return graph


def _number(value: Any) -> str:
    return _text(number(value))


def _units(size: int) -> Sequence[int | None]:
    return range(size) if size <= _MOST_UNITS else [*range(4), None, *range(size - 4, size)]


def _unit_name(model: Any, layer: int, unit: int, depth: int) -> str:
    if hasattr(model, "unit_name"):
        return str(model.unit_name(layer, unit))
    letter = "y_hat" if layer == depth else "x" if not layer else "h" + str(layer) * (depth > 2)
    return f"{letter}_{unit + 1}"


def _stroke(weight: float, largest: float) -> dict[str, str]:
    if not np.isfinite(weight):
        return {"color": INK, "style": "dotted", "penwidth": "6"}
    width = f"{0.5 + 2.5 * abs(weight) / (largest or 1):.2f}"
    if weight < 0:
        return {"color": _NEGATIVE, "style": "dashed", "penwidth": width}
    return {"color": _POSITIVE, "penwidth": width}
