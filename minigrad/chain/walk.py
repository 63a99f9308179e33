"""A page that steps through the forward pass of a picture, and then through its backward pass."""

from collections.abc import Iterator
from string import Template
from typing import Any

from minigrad.chain.diagram import GRADIENT, VALUE, Diagram
from minigrad.chain.explain import shares
from minigrad.chain.notation import Html, summary
from minigrad.chain.page import asset, page
from minigrad.chain.paths import Paths
from minigrad.chain.stations import Slope, Station
from minigrad.chain.terms import ONE, number, series

_text = Html(digits=4)


def walk_page(svg: str, steps: list[dict[str, Any]]) -> str:
    body = Template(asset("chain/walk.html")).substitute(svg=svg[svg.index("<svg") :])
    data = {"steps": steps, "colours": {"value": VALUE, "gradient": GRADIENT}}
    return page(body, data, asset("chain/walk.js"))


def steps(diagram: Diagram, paths: Paths) -> Iterator[dict[str, Any]]:
    ids = diagram.ids
    for station in paths.stations:
        if station.inputs or paths.subject.start:
            sides = [_text(term) for term in (station.name, station.definition) if term]
            yield {
                "pass": "forward",
                "node": ids[station],
                "edges": [f"{ids[source]}-{ids[station]}" for source in station.inputs],
                "shows": [ids[s] for s in (station, *station.inputs)],
                "lines": [" = ".join(sides) + _amount(station.value, station.caption)],
            }
    for station in reversed(paths.stations):
        if station.grad is None:
            continue
        users = list(station.outputs)
        for count in range(1, len(users) + 1) or [0]:
            edge = f"{ids[station]}-{ids[users[count - 1]]}" if users else ""
            yield {
                "pass": "backward",
                "node": ids[station],
                "edges": [edge, f"{edge}-back"],
                "shows": [ids[station]] * (count == len(users)),
                "lines": _sum_so_far(paths, station, count),
            }


def _sum_so_far(paths: Paths, station: Station, count: int) -> list[str]:
    """Write a station's gradient with only the shares of its first `count` users."""
    formulas, numbers = zip(*shares(paths, station)[:count] or [(ONE, None)], strict=True)
    left, more = _text(paths.gradient_of(station)), " + …" * (count < len(station.outputs))
    lines = [f"{left} = {_text(series(*formulas))}{more}"]
    if all(numbers):
        lines.append(f"= {_text(series(*numbers))}{more}")
    links = list(station.outputs.items())[:count]
    if not more:
        lines.append(_amount(station.grad).strip(", "))
    elif all(slope and slope.value is not None for _, slope in links):
        total = sum((Slope(ONE, float(user.grad)) * slope).value for user, slope in links if slope)
        lines.append(f"= {_text(number(total))} so far")
    return list(dict.fromkeys(lines)) if station.outputs else lines[:1]


def _amount(value: Any, caption: str = "") -> str:
    """Return what follows a name: a number after "=", and anything else after a comma."""
    if value is None:
        return f", {_text.words(caption)}" if caption else ""
    shape, size = summary(value)
    return f", {shape}, {size}" if shape else f" = {size}"
