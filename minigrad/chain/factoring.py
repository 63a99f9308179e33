"""The chain rule as one expression: a product along a path, and a sum where paths fork."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from minigrad.chain.stations import Slope, Station
from minigrad.chain.terms import Term, infix, series

MOST_LINKS = 20  # a longer expression no longer fits on a line or two


@dataclass(frozen=True)
class Link:
    source: Station
    user: Station
    slope: Slope
    has_detour: bool = False  # other paths join the same two stations


@dataclass(frozen=True)
class Group:
    """A sum of branches, or a product of factors that starts at the output."""

    is_sum: bool
    members: tuple["Link | Group", ...]


Route = Link | Group


def factor(stations: Sequence[Station]) -> Route | None:
    """Return an expression that uses each link once, or None if there is no short one."""
    links = [(source, user, s) for source in stations for user, s in source.outputs.items()]
    routes: dict[tuple[Station, Station], Route] = {
        (source, user): Link(source, user, slope) for source, user, slope in links if slope
    }
    if not len(routes) == len(links) <= MOST_LINKS:
        return None
    while len(routes) > 1:
        for middle in stations:
            before = [ends for ends in routes if ends[1] is middle]
            after = [ends for ends in routes if ends[0] is middle]
            if len(before) == len(after) == 1:
                break
        else:
            return None
        ends = before[0][0], after[0][1]
        route = _group(False, routes.pop(after[0]), routes.pop(before[0]))
        routes[ends] = _group(True, routes[ends], route) if ends in routes else route
    return next(iter(routes.values()), None)


def _group(is_sum: bool, *routes: Route) -> Group:
    if is_sum:
        routes = tuple(replace(r, has_detour=True) if isinstance(r, Link) else r for r in routes)
    return Group(is_sum, tuple(member for route in routes for member in members(route, is_sum)))


def members(route: Route, is_sum: bool) -> Sequence[Route]:
    """Return the terms of a route if `is_sum`, and otherwise its factors."""
    return route.members if isinstance(route, Group) and route.is_sum == is_sum else [route]


def written(route: Route, write: Callable[[Link], Term], sign: str) -> Term:
    """Return the expression with `write(link)` for each link, and `sign` between factors."""
    if isinstance(route, Link):
        return write(route)
    terms = [written(member, write, sign) for member in route.members]
    return series(*terms) if route.is_sum else infix(sign, *terms)


def value_of(route: Route) -> Slope:
    if isinstance(route, Link):
        return route.slope
    total, *rest = map(value_of, route.members)
    for slope in rest:
        total = total + slope if route.is_sum else total * slope
    return total
