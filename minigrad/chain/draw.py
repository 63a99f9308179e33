"""Drawing the graph behind a tensor: all of it, or the paths from one weight."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from minigrad.chain.diagram import (
    FAINT,
    GRADIENT,
    INK,
    TRUNK,
    Diagram,
    branch_colours,
    depths,
    span,
)
from minigrad.chain.entries import Entries
from minigrad.chain.factoring import Group, Route, factor, members, value_of
from minigrad.chain.layers import ACTIVATIONS, find_layers, viewed
from minigrad.chain.neurons import Loss, draw_network
from minigrad.chain.notation import Typeset
from minigrad.chain.paths import Paths
from minigrad.chain.picture import Picture
from minigrad.chain.stations import Station
from minigrad.chain.steps import Step
from minigrad.chain.subject import Subject
from minigrad.chain.terms import number, words
from minigrad.chain.walk import steps
from minigrad.engine.tensor import Tensor

_EVERY_OP, _EVERY_ARRAY_OP = 12, 7  # nodes; a graph this small is drawn without merging
_MOST_BOXES, _MOST_COLUMNS, _MOST_LINKS = 80, 13, 160
_MOST_ON_PATHS, _MOST_ARRAYS = 25, 15
_DEEPEST, _DEEPEST_ARRAYS = 8, 6  # links in a row that fit a slide
_MOST_TERMS = 8
_MOST_WRITES, _MOST_TURNS = 4, 7  # more writes make a loop, which gets this many boxes

_text = Typeset(digits=4)


def draw(
    out: Tensor | Callable[[Any], Any],
    wrt: Tensor | str | None = None,
    names: Mapping[str, Any] | None = None,
    *,
    x: Any = None,
    y: Any = None,
    loss: Loss | None = None,
) -> Picture:
    """Return a picture of how `out` was computed, or with `wrt` of the chain rule for ∂out/∂wrt.

    For a model it is the diagram of its neurons or layers. A sample `x` adds each value, and its
    target `y` each δ of `loss(output, y)`, by default ½ Σ (output − y)².

    >>> import minigrad as mg
    >>> w = mg.scalar(3.0, "w")
    >>> "2·w" in draw(w * w, wrt=w).graph.source
    True
    """
    if callable(out) and wrt is None:
        return Picture(draw_network(out, x, y, loss))
    if any(option is not None for option in (x, y, loss)):
        raise TypeError("x, y and loss go with a model and no wrt, as in draw(model, x=sample)")
    subject = Subject(out, wrt, names)
    if subject.entry is not None:
        subject.notes.append("one entry has too many paths to draw, so this is its whole array")
        subject = Entries(subject).scalars or subject
    is_small = len(subject.steps) <= (_EVERY_OP if subject.is_scalar else _EVERY_ARRAY_OP)
    paths = Paths(subject, True, merges=wrt is not None or not is_small)
    if wrt is not None and not subject.is_scalar and _is_too_deep(paths):
        paths = Paths(subject, is_picture=False)  # activations lose their boxes
    if len(subject.names.overwritten) > _MOST_WRITES:
        paths.elide(_MOST_TURNS)
    diagram = _whole(paths) if wrt is None else _one_weight(paths)
    return Picture(diagram.graph, list(steps(diagram, paths)))


def _one_weight(paths: Paths) -> Diagram:
    subject, layers = paths.subject, find_layers(paths.subject.steps)
    footer = [_sum(paths)] if subject.is_scalar else []
    is_recurrent = len({layers.get(x) for x in subject.steps[0].users} - {None}) > 2
    is_large = not subject.is_scalar and len(paths.stations) > _MOST_ARRAYS
    if (is_recurrent and _is_too_deep(paths)) or (is_large and len(set(layers.values())) > 2):
        _collapse(paths, layers, _titles(layers))
    paths.elide(_MOST_ON_PATHS if subject.is_scalar else _MOST_ARRAYS)
    black, arrows = ("", "local derivative") if footer else (" or shape", "what flows back")
    legend = f"black: value{black}     red: ∂{_text(paths.out)}/∂(node)"
    if any(paths.stations[-1].inputs.values()):
        legend += f"     on arrows: {arrows}"
    footer += _remarks(paths, legend)
    return Diagram(paths.stations, footer, branch_colours(paths.stations))


def _is_too_deep(paths: Paths) -> bool:
    """A chain can wind from row to row, but paths that fork need a column for each link."""
    deepest = _DEEPEST if paths.subject.is_scalar else _DEEPEST_ARRAYS
    forks = any(len(station.outputs) > 1 for station in paths.stations)
    return forks and max(depths(paths.stations).values()) > deepest


def _sum(paths: Paths) -> str:
    """Return the markup of the chain rule's sum, with each branch's total in its colour."""
    start, colours = paths.stations[0], branch_colours(paths.stations)

    def coloured(route: Route) -> tuple[float, str]:
        link = route
        while isinstance(link, Group):
            link = link.members[-1]
        return value_of(route).value, colours[link.source, link.user]

    sums: list[list[tuple[float, str]]] = []  # their product is the gradient
    if route := factor(paths.stations):
        sums = [list(map(coloured, members(x, True))) for x in members(route, False)]
    elif all(start.outputs.values()):
        links = [
            (user.grad, s.value, colours[start, user]) for user, s in start.outputs.items() if s
        ]
        sums = [[(float(grad) * slope, colour) for grad, slope, colour in links]]
        if len(links) == 1:
            sums = [[(links[0][0], GRADIENT)], [(links[0][1], TRUNK)]]
    pieces = [(_text(paths.gradient_of(start)), INK)]
    for i, terms in enumerate(sums if sum(map(len, sums)) > 1 and not sums[_MOST_TERMS:] else ()):
        has_brackets = len(sums) > 1 and (len(terms) > 1 or (i > 0 and terms[0][0] < 0))
        pieces.append(((" × " if i else " = ") + "(" * has_brackets, INK))
        for k, (value, colour) in enumerate(terms[:_MOST_TERMS]):
            pieces += [(" − " if value < 0 else " + ", INK)] * (k > 0)
            pieces.append((_text(number(abs(value) if k else value)), colour))
        pieces.append((" + …" * (len(terms) > _MOST_TERMS) + ")" * has_brackets, INK))
    markup = "".join(span(text, colour, 18) for text, colour in [*pieces, (" = ", INK)] if text)
    return markup + span(_text(number(start.grad)), INK, 18, bold=True)


def _whole(paths: Paths) -> Diagram:
    layers = find_layers(paths.subject.steps)
    titles = _titles(layers)
    stations = paths.stations
    if (
        paths.gap
        or len(stations) > _MOST_BOXES
        or max(depths(stations).values()) >= _MOST_COLUMNS
        or sum(len(station.outputs) for station in stations) > _MOST_LINKS
    ):
        if layers:
            _collapse(paths, layers, titles)
        paths.elide(_MOST_COLUMNS)
    clusters = {s: titles[layers[s.step]] for s in paths.stations if s.step in layers and s.step}
    for station in paths.stations:
        homes = {clusters.get(user) for user in station.outputs}
        if not station.inputs and len(homes) == 1 and (home := homes.pop()):
            clusters[station] = home
    legend = "solid: forward     black: value"
    if paths.subject.grads:
        legend += f"     dashed: backward     red: ∂{_text(paths.out)}/∂(node)"
    return Diagram(paths.stations, _remarks(paths, legend), clusters=clusters)


def _titles(layers: Mapping[Step, int]) -> dict[int, str]:
    names: dict[int, list[str]] = {layer: [] for layer in sorted(layers.values())}
    for step, layer in layers.items():
        if step.op in ACTIVATIONS and step.op.name not in names[layer]:
            names[layer].append(step.op.name)
    return {
        layer: f"layer {k}: {', '.join(activations)}".removesuffix(": ")
        for k, (layer, activations) in enumerate(names.items(), 1)
    }


def _collapse(paths: Paths, layers: Mapping[Step, int], titles: Mapping[int, str]) -> None:
    """Make one station of each layer, with its weights' gradient, and one of the rest."""
    subject = paths.subject
    homes = {node: 0 if _stands_apart(node, layers, subject) else k for node, k in layers.items()}
    members: defaultdict[int | None, list[Step]] = defaultdict(list)
    for node in subject.steps:
        members[homes.get(node)].append(node)
    stations: dict[int | None, Station] = {}
    for layer in sorted(set(homes.values())):
        weights = [node for node in members[layer] if not node.parents]
        name, _, activations = titles.get(layer, "shared").partition(": ")
        station = stations[layer] = Station(words(name))
        station.definition = words(activations or "linear") if layer else None
        if count := sum(node.value.size for node in weights):
            station.caption = f"{count:,} weight" + "s" * (count > 1)
        if weights and subject.grads:
            station.grad = np.concatenate([np.ravel(subject.grads[node]) for node in weights])
        elif z := next(filter(paths.names.net_inputs.__contains__, members[layer][::-1]), None):
            station.caption, station.grad = _text(paths.names.of(z)), subject.grads.get(z)
            station.caption += f": {z.shape}" * bool(z.shape)
        if subject.start in weights:
            station.name, station.caption = paths.names.of(subject.start), ""
            station.value, station.grad = subject.start.value, subject.grads[subject.start]
    root = subject.root
    stations[None] = Station(paths.out, None, root.value, subject.grads.get(root))
    stations[homes.get(root)].feed(stations[None], None)
    for key, station in stations.items():
        station.is_finite = subject.are_finite(members[key])
        feeding = {homes[x] for node in members[key] for x in node.parents if x in homes}
        for source in sorted(feeding):
            stations[source].feed(station, None)
    paths.stations, paths.gap = list(stations.values()), None
    paths.remarks.append(f"the {len(subject.steps):,} nodes are collapsed by layer")
    if 0 in stations and len(stations[0].outputs) > 1:
        heads = words("linear"), words("softmax")
        for k, station in enumerate(
            (x for x in stations[0].outputs if x.definition not in heads), 1
        ):
            station.name = words(f"step {k}")
        paths.elide(_MOST_TERMS + 2)


def _stands_apart(node: Step, layers: Mapping[Step, int], subject: Subject) -> bool:
    """Tell whether this is `wrt`, or a weight that several layers share, or a view of either."""
    weight = viewed(node)
    is_shared = len({layers.get(x) for x in weight.users} - {None}) > 1
    return weight.is_weight and (weight is subject.start or is_shared)


def _remarks(paths: Paths, legend: str) -> list[str]:
    if not all(station.is_finite for station in paths.stations):
        legend += "     thick red frame: not finite"
    return [span(legend, FAINT, 12), *(span(note, INK, 13) for note in paths.notes())]
