"""Laying stations out as a Graphviz graph."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import graphviz
import numpy as np

from minigrad.chain.notation import END_SUB, SUB, Typeset, summary
from minigrad.chain.stations import Slope, Station
from minigrad.chain.terms import number

# Okabe and Ito's colours, which stay apart under every common colour blindness.
BRANCHES = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#b07c00", "#3f97c9")
INK, TRUNK, FAINT, VALUE, GRADIENT = "#000000", "#334155", "#5b6675", "#111111", "#b91c1c"
FONT = "DejaVu Sans,Verdana,sans-serif"
WIDEST = 1900  # points; a wider picture's text would be tiny at 1600 pixels
_SLIDE, _ROW = 1250, 1000  # points; a wider chain winds, in rows of about this length
_LARGEST_SIDE = 4  # of an array that shows its numbers

_text = Typeset(digits=4)
_SIGNS = re.compile(r"(?= [+−⊙] )|(?<=\)·)")
# Graphviz reads a backslash as a command even in an HTML label, and stumbles on a bracket.
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", "\\": "\\\\", "]": "&#93;", '"': "&quot;"}
    | {SUB: "<sub>", END_SUB: "</sub>"}
)


def span(text: str, colour: str = INK, size: int = 14, bold: bool = False) -> str:
    """Return markup that shows `text` as it is."""
    text = re.sub("^ |^$", "\xa0", text.translate(_ESCAPES))  # SVG drops a leading space
    return f'<font color="{colour}" point-size="{size}">{f"<b>{text}</b>" if bold else text}</font>'


def table(rows: Iterable[Sequence[str]], padding: int = 1) -> str:
    cells = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f'<table border="0" cellspacing="0" cellpadding="{padding}">{cells}</table>'


def canvas(footer: Sequence[str], **attributes: str) -> graphviz.Digraph:
    """Return an empty graph with the markup in `footer` below it, line by line."""
    label = f"<{table(([line] for line in (span('', size=6), *footer)), padding=4)}>"
    return graphviz.Digraph(
        graph_attr={"fontname": FONT, "label": label, "pad": "0.15", **attributes},
        node_attr={"fontname": FONT, "color": TRUNK},
        edge_attr={"fontname": FONT, "color": TRUNK, "arrowsize": "0.8"},
    )


def branch_colours(stations: Sequence[Station]) -> dict[tuple[Station, Station], str]:
    """Give each branch of a fork on the trunk a colour, which lasts until it meets another."""
    colours: dict[tuple[Station, Station], str] = {}
    for station in stations:
        arriving = {colours[source, station] for source in station.inputs}
        colour = arriving.pop() if len(arriving) == 1 else TRUNK
        forks = colour == TRUNK and len(station.outputs) > 1
        for user, branch in zip(station.outputs, cycle(BRANCHES), strict=False):
            colours[station, user] = branch if forks else colour
    return colours


def depths(stations: Sequence[Station]) -> dict[Station, int]:
    """Count the links on the longest way from each station to the output."""
    depth: dict[Station, int] = {}
    for station in reversed(stations):
        depth[station] = max((depth[user] + 1 for user in station.outputs), default=0)
    return depth


class Diagram:
    """The graph of `stations`. With `colours` it shows one weight's paths, else both passes."""

    def __init__(
        self,
        stations: Sequence[Station],
        footer: Sequence[str],
        colours: Mapping[tuple[Station, Station], str] | None = None,
        clusters: Mapping[Station, str] | None = None,
    ) -> None:
        self.ids = {station: f"n{i}" for i, station in enumerate(stations)}
        self._colours, self._clusters = colours, clusters or {}
        across, down = self._widths(stations)
        is_chain = all(len(s.inputs) <= 1 and len(s.outputs) <= 1 for s in stations)
        winds = across > _SLIDE and is_chain and not clusters
        # Layers that are too wide in a row each run downward, and stand side by side.
        has_layers = len(set(self._clusters.values())) > 1
        self._has_columns = (
            across > _SLIDE and has_layers and any(np.ndim(s.value) for s in stations)
        )
        is_down = winds or self._has_columns or across > max(WIDEST, down)
        self.graph = canvas(
            footer,
            rankdir="TB" if is_down else "LR",
            nodesep="0.12" if colours is None else "0.3",
            ranksep="0.45" if colours is None else "0.1",
        )
        self.graph.node_attr.update(shape="box", style="rounded,filled", margin="0.1,0.04")
        self.graph.node_attr.update(height="0.3")
        groups: dict[str | None, list[Station]] = {}
        for station in stations:
            groups.setdefault(self._clusters.get(station), []).append(station)
        for i, (title, members) in enumerate(groups.items()):
            part = graphviz.Digraph(f"cluster_{i}") if title else self.graph
            for station in members:
                part.node(self.ids[station], id=self.ids[station], **self._box(station))
            if title:
                part.attr(label=f"<{span(title, TRUNK, bold=True)}>", labelloc="t", labeljust="r")
                part.attr(style="rounded,filled", fillcolor="#f8fafc", color="#cbd5e1")
                self.graph.subgraph(part)
        if self._has_columns:  # only a common parent keeps them in order
            self.graph.node("top", "", style="invis", ordering="out", height="0")
            for members in (members for title, members in groups.items() if title):
                first = next((s for s in members if s.inputs), members[0])
                self.graph.edge("top", self.ids[first], style="invis")
        self._leftward: set[Station] = set()
        if winds:
            self._fold(stations, per_row=math.ceil(len(stations) / math.ceil(across / _ROW)))
        for station in stations:
            for user, slope in station.outputs.items():
                self._arrows(station, user, slope)

    def _fold(self, stations: Sequence[Station], per_row: int) -> None:
        """Let a long chain wind from row to row, so that it fits on a slide."""
        self.graph.graph_attr.update(nodesep="0.5", ranksep="0.3")
        for k, start in enumerate(range(0, len(stations), per_row)):
            row = stations[start : start + per_row]
            line = graphviz.Digraph(graph_attr={"rank": "same"})
            for i, station in enumerate(row):
                line.node(self.ids[station], group=str(per_row - 1 - i if k % 2 else i))
            self.graph.subgraph(line)
            self._leftward.update(row[:-1] if k % 2 else ())

    def _lines(self, station: Station) -> list[tuple[str, str]]:
        """Return the text and colour of each line of a box."""
        lines = [(_text(station.name), INK)]
        shows_formula = self._colours is None or not getattr(station.name.value, "is_given", True)
        if station.definition and shows_formula:
            lines += [(line, FAINT) for line in _wrapped(_text(station.definition))]
        if station.caption:
            lines.append((station.caption, VALUE))
        elif station.value is not None and not _grid(station.value):
            shape, size = summary(station.value)
            lines.append(
                (shape or size, VALUE) if station.is_finite else (f"{shape} {size}", VALUE)
            )
        if station.grad is not None and not self._grids(station):
            lines.append((summary(station.grad)[1], GRADIENT))
        return lines

    def _grids(self, station: Station) -> list[tuple[list[list[str]], str]]:
        """Return the entries and the colour of a small array, and of its gradient."""
        pairs = (_grid(station.value), VALUE), (_grid(station.grad), GRADIENT)
        return [pair for pair in pairs if pair[0] and pairs[0][0]]

    def _is_row(self, station: Station) -> bool:
        """A network of numbers has dozens of weights, so each gets one line."""
        return (
            self._colours is None and not station.inputs and not getattr(station.value, "ndim", 1)
        )

    def _box(self, station: Station) -> dict[str, str]:
        (name, _), *rest = self._lines(station)
        cells = [span(name, INK, 15, bold=True)]
        cells += [span(text, colour, 12 if colour == FAINT else 14) for text, colour in rest]
        if grids := self._grids(station):
            boxes = [_tile(*grid) for grid in grids]
            cells += boxes if grids[0][0][0][1:] else [table([boxes], 3)]
        label = table([cells], 3) if self._is_row(station) else table([cell] for cell in cells)
        is_end = station.grad is not None and not (station.inputs and station.outputs)
        style = {"fillcolor": "#fef3c7" if is_end else "#eef2f7" if station.inputs else "#ffffff"}
        if not station.is_finite:
            style = {"fillcolor": "#fecaca", "color": GRADIENT, "penwidth": "3.5"}
        return {"label": f"<{label}>", **style}

    def _arrows(self, source: Station, user: Station, slope: Slope | None) -> None:
        ends = self.ids[source], self.ids[user]
        edge_id, forward, backward = "-".join(ends), "forward", "back"
        if source in self._leftward:  # Graphviz always puts an edge's first end on the left
            ends, forward, backward = ends[::-1], backward, forward
        if self._colours is None:
            # A layer's weights get a column of their own, so that layers stand side by side.
            titles = {self._clusters.get(source), self._clusters.get(user)}
            crosses = len(titles - {None}) == 2
            place = {"constraint": "false"} if crosses and self._has_columns else {}
            self.graph.edge(*ends, id=edge_id, minlen=str(1 + crosses), dir=forward, **place)
            if source.grad is not None or (source.value is None and user.grad is not None):
                back = {"dir": backward, "style": "dashed", "color": GRADIENT}
                self.graph.edge(*ends, id=f"{edge_id}-back", **back, **place)
            return
        colour = self._colours[source, user]
        # The padding keeps the label clear of its arrow and of the boxes.
        lines = table(([span(line, colour, 13)] for line in _label(slope)), padding=0)
        label = f"<{table([[lines]], padding=7)}>"
        self.graph.edge(*ends, label, id=edge_id, color=colour, penwidth="2", dir=forward)

    def _widths(self, stations: Sequence[Station]) -> tuple[int, int]:
        """Estimate the picture's width if it goes from left to right, and if it goes down."""
        across, down = Counter[int](), Counter[int]()
        for station, depth in depths(stations).items():
            lengths = [len(text) for text, _ in self._lines(station)]
            for rows, _ in self._grids(station):
                lengths.append(max(len("  ".join(row)) for row in rows) * (1 if rows[0][1:] else 2))
            width = 8 * (sum(lengths) + 4 if self._is_row(station) else max(lengths)) + 25
            slopes = station.outputs.values() if self._colours else ()
            label = max((8 * len(line) + 20 for s in slopes for line in _label(s)), default=40)
            across[depth] = max(across[depth], width + label)
            down[depth] += max(width, label * len(slopes))
        weights = 150 * len(set(self._clusters.values()))
        return across.total() + weights, max(down.values())


def _grid(value: Any) -> list[list[str]]:
    """Write an array's entries out, if they are few. A vector is a column."""
    if np.ndim(value) not in (1, 2) or not 0 < len(value) <= _LARGEST_SIDE:
        return []
    rows = np.reshape(value, (len(value), -1))
    is_small = 0 < rows.shape[1] <= _LARGEST_SIDE
    return [[Typeset(3)(number(x)) for x in row] for row in rows] if is_small else []


def _tile(rows: list[list[str]], colour: str) -> str:
    cells = table([[span(entry, colour, 13) for entry in row] for row in rows], padding=3)
    cells = cells.replace("<td>", '<td align="right">')
    return cells.replace('border="0"', 'border="1" cellborder="0" color="#cbd5e1" bgcolor="white"')


def _label(slope: Slope | None) -> list[str]:
    if slope is None:
        return [""]
    lines = _wrapped(_text(slope.formula))
    if slope.value is not None and lines != [value := _text(number(slope.value))]:
        lines.append(f"= {value}")
    return lines


def _wrapped(formula: str, width: int = 28) -> list[str]:
    """Break a long formula before its signs."""
    lines = [""]
    for piece in _SIGNS.split(formula):
        if lines[-1] and len(lines[-1] + piece) > width:
            lines.append("")
        lines[-1] += piece
    return [line.strip() for line in lines]
