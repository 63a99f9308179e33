"""A graph as a teacher would show it: the values worth naming, and the derivatives between them."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from minigrad.chain.names import Names, Speller, printable
from minigrad.chain.symbols import share_formula
from minigrad.chain.terms import ONE, ZERO, Term, partial, plus, times, words
from minigrad.core.kinds import Kind
from minigrad.engine.graph import Node
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import Tensor
from minigrad.engine.walks import between, history

MOST_NODES = 5000  # of a larger graph, only both ends are written out
_END = 30  # nodes at each of those ends
_LONGEST_FACTOR = 24  # parts; merging stops before a factor gets longer


@dataclass(frozen=True)
class Slope:
    """A local derivative. Between arrays, `formula` is the input's share, and `value` is None."""

    formula: Term
    value: Any = None
    is_cut: bool = False  # it is 0 because the input was not selected; even ∞ does not get past

    def __add__(self, other: "Slope") -> "Slope":
        value = None if self.value is None else self.value + other.value
        return Slope(plus(self.formula, other.formula), value, self.is_cut and other.is_cut)

    def __mul__(self, other: "Slope") -> "Slope":
        if self.is_cut or other.is_cut:
            return self if self.is_cut else other
        return Slope(times(self.formula, other.formula), self.value * other.value)


@dataclass(eq=False, repr=False)
class Station:
    """A value that is shown. A link's slope is None if there is none, or it is not shown."""

    name: Term
    node: Node | None = None
    value: Any = None
    grad: Any = None
    definition: Term | None = None
    caption: str = ""  # stands in for the value of a station that sums up many nodes
    is_finite: bool = True
    inputs: dict["Station", Slope | None] = field(default_factory=dict)
    outputs: dict["Station", Slope | None] = field(default_factory=dict)

    def feed(self, user: "Station", slope: Slope | None) -> None:
        if user is not self:
            other = self.outputs.get(user)
            self.outputs[user] = user.inputs[self] = other + slope if other and slope else slope

    def unlink(self) -> None:
        for source in self.inputs:
            del source.outputs[self]
        for user in self.outputs:
            del user.inputs[self]


class Paths:
    """The paths from `wrt` to `out`, or all of the graph. `stations` come oldest first."""

    def __init__(self, out: Any, wrt: Any, names: Mapping[str, Any] | None) -> None:
        self.names, self._notes = Names(names), list[str]()
        self.root = _root(out, needs_number=wrt is not None)
        self.start = None if wrt is None else self._find(wrt)
        nodes = history(self.root) if self.start is None else between(self.root, [self.start])
        self.nodes, self.values = _in_order_of_use(nodes, self.root)
        self.grads: dict[Node, Any] = {}
        if out.size == 1:
            seed = np.ones_like(self.root.value)[()]
            self.grads = sweep(self.root, seed, nodes, report=self.note)
        self.is_scalar = not any(node.value.ndim for node in nodes)
        self.gap: Station | None = None
        self.stations: list[Station] = []
        self.out = self.names.of(self.root, letter="y")
        if self.start is not None and not self.start.parents:
            self.names.of(self.start, letter="w" if self.start.value.ndim else "x")

    def gradient_of(self, station: Station) -> Term:
        return partial(self.out, station.name)

    def are_finite(self, nodes: Iterable[Node]) -> bool:
        found = [x for node in nodes for x in (self.values[node], self.grads.get(node, 0))]
        scalars = [x for x in found if type(x) is not np.ndarray]
        return all(np.isfinite(x).all() for x in (scalars, *found) if type(x) in (list, np.ndarray))

    @np.errstate(all="ignore")
    def follow(self, merge: bool = True) -> None:
        """Work out the stations, with unnamed steps merged if `merge`."""
        hidden = self.nodes[_END:-_END] if len(self.nodes) > MOST_NODES else []
        shown = [*self.nodes[:_END], *self.nodes[-_END:]] if hidden else self.nodes
        merge = merge and self.is_scalar
        kept = {node for node in shown if not (merge and node.parents) or self.names.given(node)}
        kept |= {self.root, self.start or self.root}
        stations = self._link(shown, hidden, kept)
        if merge:
            _merge({s for s in stations.values() if s.node and s.node not in kept}, stations)
        self.stations = list(dict.fromkeys(stations.values()))
        place = {station: i for i, station in enumerate(self.stations)}
        for station in self.stations:
            station.outputs = dict(sorted(station.outputs.items(), key=lambda x: place[x[0]]))

        speller = Speller(self.names, set(shown), set(stations))
        for node in shown:
            if node.parents and node is not self.start:
                definition = speller.definition(node)
                if node in stations:
                    stations[node].definition = definition
        terms = [self.out]
        for station in self.stations:
            terms += [station.name, station.definition or ONE]
            terms += [slope.formula for slope in station.inputs.values() if slope]
        self.names.settle(terms)
        if self.start and self.is_scalar and np.isfinite(self.grads[self.start]):
            slopes = [slope.value for s in self.stations for slope in s.inputs.values() if slope]
            if not np.isfinite(slopes).all():
                self.note("a branch that was not selected counts as 0, whatever it holds")

    def elide(self, most: int) -> None:
        """Replace the middle stations by one, if there are more than `most`."""
        stations, end = self.stations, (most - 1) // 2
        if len(stations) > most:
            at = stations.index(self.gap) if self.gap else len(stations) // 2
            first, last = min(end, at), max(len(stations) - end, at + 1)
            gap = Station(words("…"), is_finite=all(s.is_finite for s in stations[first:last]))
            for station in stations[first:last]:
                for source in list(station.inputs):
                    source.feed(gap, None)
                for user in station.outputs:
                    gap.feed(user, None)
                station.unlink()
            stations[first:last], self.gap = [gap], gap

    def note(self, remark: str) -> None:
        self._notes.append(remark)

    def notes(self) -> list[str]:
        elided = [f"the middle of these {len(self.nodes):,} nodes is left out"] if self.gap else []
        return [f"Note: {note}." for note in dict.fromkeys([*self._notes, *elided])]

    def _link(
        self, shown: Sequence[Node], hidden: Sequence[Node], kept: set[Node]
    ) -> dict[Any, Station]:
        """Make a station of each node and constant. Add to `kept` those that a formula names."""
        speller = Speller(self.names, set(shown), kept)
        stations: dict[Any, Station] = {}
        owners: dict[Term, Node] = {}
        for position, node in enumerate(shown):
            if hidden and position == _END:
                self.gap = Station(words("…"), is_finite=self.are_finite(hidden))
                for inner in hidden:
                    for parent in inner.parents:
                        stations.get(parent, self.gap).feed(self.gap, None)
                stations.update(dict.fromkeys(hidden, self.gap))
                kept.update(hidden)
            station = Station(self.names.of(node), node, self.values[node], self.grads.get(node))
            station.is_finite, owners[station.name] = self.are_finite([node]), node
            if node.parents and node is not self.start:
                out, args = speller.mention(node), speller.inputs(node)
                for i, parent in enumerate(node.parents):
                    if parent in self.values:
                        used, held = node.args[i], self.values[parent]
                        if used is not held and not np.array_equal(used, held, equal_nan=True):
                            name = printable(self.names.given(parent) or "a weight")
                            self.note(f"{name} changed between uses; each use has its own value")
                        slope = self._slope(station, node, i, out, args)
                        kept.update(owners[x] for x in slope.formula.walk() if x in owners)
                        stations[parent].feed(station, slope)
                    elif self.start is None and args[i].kind == "name":
                        constant = Station(args[i], None, node.args[i])
                        constant.is_finite = bool(np.isfinite(constant.value).all())
                        stations.setdefault(args[i], constant).feed(station, None)
            stations[node] = station
        return stations

    def _slope(self, user: Station, node: Node, i: int, out: Term, args: list[Term]) -> Slope:
        if not self.is_scalar:
            g = ONE if node is self.root and not node.value.ndim else self.gradient_of(user)
            return Slope(share_formula(node, i, g, out, args))
        value = float(node.primitive.pull(i, np.float64(1), node.value, node.args, node.params))
        is_cut = value == 0 and node.primitive.kind in (Kind.SELECT, Kind.REDUCE)
        return Slope(share_formula(node, i, ONE, out, args), value, is_cut)

    def _find(self, wrt: Any) -> Node:
        out = self.names.given(self.root) or "the output"
        if isinstance(wrt, str):
            found = [node for node in history(self.root) if self.names.given(node) == wrt]
            if len(found) > 1:
                raise ValueError(f"{len(found)} tensors are named {wrt!r}: pass the tensor itself")
            if not found:
                raise ValueError(f"{out} does not depend on a tracked tensor named {wrt!r}")
            return found[0]
        if not isinstance(wrt, Tensor):
            raise TypeError(f"wrt must be a tensor or a tensor's name, not a {type(wrt).__name__}")
        node, name = wrt.node, self.names.given(wrt.node) or "wrt"
        if not node.tracked:
            raise ValueError(f"{name} is a constant: make it with mg.scalar or requires_grad=True")
        if not between(self.root, [node]):
            advice = ""
            if node.parents and node.primitive.kind is Kind.VIEW:
                advice = ". A slice is a new tensor; for one weight of a network, use net.unroll(x)"
            raise ValueError(
                f"{out} does not depend on {name}: no recorded path joins them{advice}"
            )
        return node


def _root(out: Any, needs_number: bool) -> Node:
    if not isinstance(out, Tensor):
        raise TypeError(f"the output must be a tensor, not a {type(out).__name__}")
    if not out.requires_grad:
        raise ValueError(
            "the output has no graph: it was computed under no_grad, or from no tensor with "
            "requires_grad=True"
        )
    if needs_number and out.size != 1:
        raise ValueError(
            f"the output must be a single number, but has shape {out.shape}: pick an entry, or sum"
        )
    return out.node


def _in_order_of_use(nodes: Sequence[Node], root: Node) -> tuple[list[Node], dict[Node, Any]]:
    """Put `nodes` oldest first, each leaf just before its first use, with the value it had then."""
    inside, values = set(nodes), dict[Node, Any]()
    for node in reversed(nodes):
        if node.parents:
            for parent, value in zip(node.parents, node.args, strict=True):
                if parent in inside:
                    values.setdefault(parent, value)
            values[node] = node.value
    values.setdefault(root, root.current())
    return list(values), values


def _merge(loose: set[Station], stations: dict[Any, Station]) -> None:
    """Take out each `loose` station whose links can be joined without repeating a formula."""
    waiting = [station for station in stations.values() if station in loose]
    removed = set()
    while waiting:
        station = waiting.pop()
        if station in loose and (links := _bypass(station)):
            loose.remove(station)
            removed.add(station)
            station.unlink()
            for source, user, slope in links:
                source.feed(user, slope)
            waiting += [*station.inputs, *station.outputs]
    for node in [node for node, station in stations.items() if station in removed]:
        del stations[node]


def _bypass(station: Station) -> list[tuple[Station, Station, Slope | None]]:
    def is_single_number(links: Mapping[Station, Slope | None]) -> bool:
        return len(links) == 1 and all(s and s.formula.kind == "number" for s in links.values())

    inputs, outputs = station.inputs, station.outputs
    varying = {source: slope for source, slope in inputs.items() if slope}
    is_step = len(varying) == len(outputs) == 1
    if None in outputs.values() or not (
        is_step or is_single_number(inputs) or is_single_number(outputs)
    ):
        return []
    links = []
    for (source, inner), (user, outer) in product(inputs.items(), outputs.items()):
        slope = outer * inner if outer and inner else None
        beside = source.outputs.get(user) or Slope(ZERO)
        if slope and plus(slope.formula, beside.formula).size > _LONGEST_FACTOR:
            return []
        links.append((source, user, slope))
    return links
