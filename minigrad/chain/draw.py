"""Drawing the graph behind a tensor: all of it, or the paths from one weight."""

from collections import Counter, defaultdict
from collections.abc import Mapping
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
from minigrad.chain.factoring import Group, Link, Route, factor, value_of
from minigrad.chain.layers import ACTIVATIONS, find_layers
from minigrad.chain.neurons import Network, draw_neurons
from minigrad.chain.notation import Text
from minigrad.chain.paths import Paths
from minigrad.chain.picture import Picture
from minigrad.chain.stations import Station
from minigrad.chain.steps import Step
from minigrad.chain.subject import Subject
from minigrad.chain.terms import number, words
from minigrad.chain.walk import steps
from minigrad.engine.tensor import Tensor

_EVERY_OP = 12  # nodes; a graph this small is drawn without merging
_MOST_BOXES, _MOST_COLUMNS, _MOST_LINKS = 80, 13, 160
_MOST_ON_PATHS = 25
_MOST_TERMS = 8

_text = Text(digits=4)


def draw(
    out: Tensor | Network, wrt: Tensor | str | None = None, names: Mapping[str, Any] | None = None
) -> Picture:
    """Return a picture of how `out` was computed, or with `wrt` of the chain rule for ∂out/∂wrt.

    For a `BPNetwork` it is the diagram of its neurons.

    >>> import minigrad as mg
    >>> w = mg.scalar(3.0, "w")
    >>> "2·w" in draw(w * w, wrt=w).graph.source
    True
    """
    if isinstance(out, Network) and wrt is None:
        return Picture(draw_neurons(out))
    subject = Subject(out, wrt, names)
    if subject.entry is not None:
        subject = Entries(subject).scalars or subject
    paths = Paths(subject, True, merges=wrt is not None or len(subject.steps) > _EVERY_OP)
    diagram = _whole(paths) if wrt is None else _one_weight(paths)
    return Picture(diagram.graph, list(steps(diagram, paths)))


def _one_weight(paths: Paths) -> Diagram:
    paths.elide(_MOST_ON_PATHS)
    colours, out = branch_colours(paths.stations), _text(paths.out)
    legend = f"black: value     red: ∂{out}/∂(node)     on arrows: local derivative"
    footer = [_sum(paths, colours)] if paths.subject.is_scalar else []
    if not paths.subject.is_scalar:
        legend = f"black: shape     red: ∂{out}/∂(node)     on arrows: what flows back"
    return Diagram(paths.stations, [*footer, *_remarks(paths, legend)], colours)


def _sum(paths: Paths, colours: Mapping[tuple[Station, Station], str]) -> str:
    """Return the markup of the chain rule's sum, with each branch's total in its colour."""
    start = paths.stations[0]

    def amount(value: float, colour: str, is_first: bool, sign: str) -> list[tuple[str, str]]:
        text = _text(number(value))
        if is_first:
            return [(text, colour)]
        if sign == "+":
            return [(" − " if value < 0 else " + ", INK), (text.removeprefix("−"), colour)]
        return [(" × ", INK), (f"({text})" if value < 0 else text, colour)]

    def total(branches: list[tuple[float, str]]) -> list[tuple[str, str]]:
        shown = enumerate(branches[:_MOST_TERMS])
        pieces = [x for i, (value, colour) in shown for x in amount(value, colour, not i, "+")]
        return pieces + [(" + …", INK)] * (len(branches) > _MOST_TERMS)

    def colour_of(route: Route) -> str:
        while isinstance(route, Group):
            route = route.members[-1]
        return colours[route.source, route.user]

    pieces: list[tuple[str, str]] = []
    if route := factor(paths.stations):
        factors = route.members if isinstance(route, Group) and not route.is_sum else [route]
        for i, part in enumerate(factors if len(factors) <= _MOST_TERMS else ()):
            if isinstance(part, Link):
                pieces += amount(part.slope.value, TRUNK, not i, "×")
            else:
                terms = total([(value_of(r).value, colour_of(r)) for r in part.members])
                brackets = (" × (" if i else "(", INK), (")", INK)
                pieces += [brackets[0], *terms, brackets[1]] if len(factors) > 1 else terms
    elif start.outputs and all(start.outputs.values()):
        links = [(user, slope.value) for user, slope in start.outputs.items() if slope]
        pieces = total([(float(user.grad) * slope, colours[start, user]) for user, slope in links])
        if len(links) == 1:
            user, slope = links[0]
            pieces = amount(user.grad, GRADIENT, True, "×") + amount(slope, TRUNK, False, "×")
    pieces = [(_text(paths.gradient_of(start)) + " = ", INK)] + (
        [*pieces, (" = ", INK)] if len(pieces) > 1 else []
    )
    markup = "".join(span(text, colour, 18) for text, colour in pieces)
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
    ops: dict[int, Counter[str]] = {layer: Counter() for layer in layers.values()}
    for node, layer in layers.items():
        if node.parents and node.op in ACTIVATIONS:
            ops[layer][node.op.name] += 1
    return {
        layer: f"layer {k}" + (f": {', '.join(ops[layer])}" if ops[layer] else "")
        for k, layer in enumerate(sorted(ops), 1)
    }


def _collapse(paths: Paths, layers: Mapping[Step, int], titles: Mapping[int, str]) -> None:
    """Make one station of each layer, with its weights' gradient, and one of the rest."""
    members: defaultdict[int | None, list[Step]] = defaultdict(list)
    for node in paths.subject.steps:
        members[layers.get(node)].append(node)
    stations: dict[int | None, Station] = {}
    for layer in sorted(titles):
        weights = [node for node in members[layer] if not node.parents]
        name, _, activations = titles[layer].partition(": ")
        station = stations[layer] = Station(words(name), definition=words(activations or "linear"))
        station.caption = f"{sum(node.value.size for node in weights):,} weights"
        if weights and paths.subject.grads:
            station.grad = np.concatenate([np.ravel(paths.subject.grads[node]) for node in weights])
    root = paths.subject.root
    stations[None] = Station(paths.out, None, root.value, paths.subject.grads.get(root))
    stations[layers.get(root)].feed(stations[None], None)
    for key, station in stations.items():
        station.is_finite = paths.subject.are_finite(members[key])
        feeding = {layers.get(parent) for node in members[key] for parent in node.parents}
        for source in sorted(filter(None, feeding)):
            stations[source].feed(station, None)
    paths.stations, paths.gap = list(stations.values()), None
    paths.note(f"the {len(paths.subject.steps):,} nodes are collapsed by layer")


def _remarks(paths: Paths, legend: str) -> list[str]:
    if not all(station.is_finite for station in paths.stations):
        legend += "     thick red frame: not finite"
    return [span(legend, FAINT, 12), *(span(note, INK, 13) for note in paths.notes())]
