"""A Graphviz graph that can be saved, and that shows itself in notebooks."""

import os
import re
import shutil
from pathlib import Path
from typing import Any

import graphviz

from minigrad.chain.walk import walk_page
from minigrad.files import write_atomically

_SUBSCRIPT = re.compile(rb'baseline-shift="sub"([^>]*) font-size="([\d.]+)"')


class NoRendererError(RuntimeError):
    """Neither Graphviz's `dot` program nor pygraphviz is installed."""


class Picture:
    """A drawing. `.graph` is its `graphviz.Digraph`, which may be restyled before `.save`."""

    def __init__(self, graph: graphviz.Digraph, steps: list[dict[str, Any]] | None = None) -> None:
        self.graph, self._steps = graph, steps
        self.suffixes = (".svg", ".png", ".pdf", ".dot") + (".html",) * (steps is not None)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the picture in the format that the suffix names, and return the path."""
        suffix = Path(path).suffix.lower()
        if suffix not in self.suffixes:
            raise ValueError(
                f"cannot save {os.fspath(path)!r}: its suffix is none of {', '.join(self.suffixes)}"
            )
        write_atomically(path, self._content(suffix))
        return Path(path)

    def _content(self, suffix: str) -> bytes:
        if suffix == ".dot":
            return str(self.graph.source).encode()
        if suffix == ".html":
            return walk_page(self._repr_svg_(), self._steps or []).encode()
        graph = self.graph.copy()
        if suffix == ".png":
            graph.graph_attr.setdefault("dpi", "144")
        content = render(graph, suffix[1:])
        return _SUBSCRIPT.sub(_lowered, content) if suffix == ".svg" else content

    def _repr_svg_(self) -> str:
        return self._content(".svg").decode()


def _lowered(tag: re.Match[bytes]) -> bytes:
    """Graphviz leaves room for a small subscript, but writes a full-sized one, far too low."""
    size = float(tag[2])
    return b'dy="%.1f"%b font-size="%.1f"' % (0.2 * size, tag[1], 0.78 * size)


def render(graph: graphviz.Digraph, file_format: str) -> bytes:
    """Lay a graph out with `dot` if that is on PATH, otherwise with pygraphviz."""
    if shutil.which("dot"):
        return bytes(graph.pipe(format=file_format))
    try:
        import pygraphviz
    except ImportError:
        raise NoRendererError(
            f"a .{file_format} picture needs Graphviz. Run `pip install pygraphviz` (minigrad's "
            "`render` extra), or install the `dot` program. Saving as .dot needs neither."
        ) from None
    return bytes(pygraphviz.AGraph(string=graph.source).draw(format=file_format, prog=graph.engine))
