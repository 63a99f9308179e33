"""Drawing the graph behind a tensor: all of it, or the paths from one weight."""

from collections import Counter, defaultdict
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
from minigrad.chain.factoring import Group, Link, Route, factor, value_of
from minigrad.chain.layers import ACTIVATIONS, find_layers, is_weights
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
        subject = Entries(subject).scalars or subject
    is_small = len(subject.steps) <= (_EVERY_OP if subject.is_scalar else _EVERY_ARRAY_OP)
    paths = Paths(subject, True, merges=wrt is not None or not is_small)
    if len(subject.names.overwritten) > _MOST_WRITES:
        paths.elide(_MOST_TURNS)
    diagram = _whole(paths) if wrt is None else _one_weight(paths)
    return Picture(diagram.graph, list(steps(diagram, paths)))


def _one_weight(paths: Paths) -> Diagram:
    most = _MOST_ON_PATHS if paths.subject.is_scalar else _MOST_ARRAYS
    if not paths.subject.is_scalar and len(paths.stations) > most:
        layers = find_layers(paths.subject.steps)
        if len(set(layers.values())) > 2:
            _collapse(paths, layers, _titles(layers))
    paths.elide(most)
    colours, out = branch_colours(paths.stations), _text(paths.out)
    legend = f"black: value     red: ∂{out}/∂(node)     on arrows: local derivative"
    footer = [_sum(paths, colours)] if paths.subject.is_scalar else []
    if not paths.subject.is_scalar:
        legend = f"black: value or shape     red: ∂{out}/∂(node)     on arrows: what flows back"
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
        elif z := next((x for x in members[layer] if x in paths.names.net_inputs), None):
            station.caption, station.grad = _text(paths.names.of(z)), subject.grads.get(z)
            station.caption += f": {z.shape}" * bool(z.shape)
        if subject.start in weights:
            station.name = paths.names.of(subject.start)
    root = paths.subject.root
    stations[None] = Station(paths.out, None, root.value, paths.subject.grads.get(root))
    stations[homes.get(root)].feed(stations[None], None)
    for key, station in stations.items():
        station.is_finite = paths.subject.are_finite(members[key])
        feeding = {homes[x] for node in members[key] for x in node.parents if x in homes}
        for source in sorted(feeding):
            stations[source].feed(station, None)
    paths.stations, paths.gap = list(stations.values()), None
    paths.note(f"the {len(subject.steps):,} nodes are collapsed by layer")
    if 0 in stations and len(stations[0].outputs) > 1:
        for k, station in enumerate(stations[0].outputs, 1):
            station.name = words(f"step {k}") if station.definition else station.name
        paths.elide(_MOST_TURNS + 2)


def _stands_apart(node: Step, layers: Mapping[Step, int], subject: Subject) -> bool:
    """Tell whether this is `wrt`, or a weight that several layers share, or a view of either."""
    if not is_weights(node):
        return False
    while node.parents:
        node = node.parents[0]
    return node is subject.start or len({layers.get(x) for x in node.users} - {None}) > 1


def _remarks(paths: Paths, legend: str) -> list[str]:
    if not all(station.is_finite for station in paths.stations):
        legend += "     thick red frame: not finite"
    return [span(legend, FAINT, 12), *(span(note, INK, 13) for note in paths.notes())]
