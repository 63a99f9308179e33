"""The values that are shown, the slopes between them, and merging steps between numbers."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import product
from typing import Any

from minigrad.chain.steps import Step
from minigrad.chain.terms import ZERO, Term, plus, times

LONGEST_FACTOR = 24  # parts; merging stops before a factor gets longer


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
    step: Step | None = None  # None for a constant, and for a station that stands for many
    value: Any = None
    grad: Any = None
    definition: Term | None = None
    caption: str = ""  # stands in for the value of a station that sums up many steps
    is_finite: bool = True
    inputs: dict["Station", Slope | None] = field(default_factory=dict)
    outputs: dict["Station", Slope | None] = field(default_factory=dict)

    def feed(self, user: "Station", slope: Slope | None) -> None:
        if user is not self:
            other = self.outputs.get(user)
            self.outputs[user] = user.inputs[self] = other + slope if other and slope else slope

    def replace_by(self, links: Iterable[tuple["Station", "Station", Slope | None]]) -> None:
        """Leave the graph, and let these links join its neighbours."""
        for source in self.inputs:
            del source.outputs[self]
        for user in self.outputs:
            del user.inputs[self]
        for source, user, slope in links:
            source.feed(user, slope)


def merge(loose: list[Station]) -> set[Station]:
    """Take out and return each station whose links can be joined without repeating a formula."""
    waiting, left = loose[:], set(loose)
    while waiting:
        station = waiting.pop()
        if station in left and (links := _bypass(station)):
            left.remove(station)
            station.replace_by(links)
            waiting += [*station.inputs, *station.outputs]
    return set(loose) - left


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
        if slope and plus(slope.formula, beside.formula).size > LONGEST_FACTOR:
            return []
        links.append((source, user, slope))
    return links
