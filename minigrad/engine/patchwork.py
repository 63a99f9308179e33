"""Nodes that are made when first needed, so that a loop that fills an array stays linear."""

from bisect import bisect_right
from collections.abc import Callable
from typing import Any
from weakref import ref

import numpy as np

from minigrad.core.arrays import unnest
from minigrad.core.primitive import StandIn
from minigrad.engine.graph import Node
from minigrad.engine.recording import Recording, is_recording
from minigrad.rules.aliasing import WRITING, Route, follow, moves_of, write
from minigrad.rules.indexing import Index
from minigrad.rules.joining import concatenate
from minigrad.rules.layouts import blank, laid_like, steps_of
from minigrad.rules.shapes import identity

SMALL = 256  # entries; copying this many for one write costs less than keeping track


class Deferred(Node):
    """Becomes the node that `make` returns, as soon as anything is asked that it has not set."""

    __slots__ = ("dtype", "is_open", "shape", "tracked")

    def __init__(self, like: Any, name: str | None) -> None:
        self.shape, self.dtype, self.is_open = like.shape, like.dtype, True
        self.name, self.grad, self.retains = name, None, False

    def make(self) -> Node:
        raise NotImplementedError

    def __getattr__(self, name: str) -> Any:
        with WRITING:
            if name in _FIELDS and self.is_open:
                made = self.make()
                for field in _FIELDS:
                    setattr(self, field, getattr(made, field, None))
                self.is_open = False
        return object.__getattribute__(self, name)


_FIELDS = "primitive", "parents", "args", "params", "value", "order", "tracked"


class Patchwork(Deferred):
    """An array that is being assigned into: its pieces, and which of their entries lies where.

    Until the whole value is needed, a write or a read costs only its own size.
    """

    __slots__ = ("_pieces", "_starts", "origins")

    def __init__(self, start: Any, name: str | None) -> None:
        super().__init__(start, name)
        self.tracked, self._pieces, self._starts = False, list[Any](), [0]
        # It numbers the entries of all pieces in a row, and has the layout that NumPy's would.
        self.origins = blank(start.shape, np.intp, steps_of(start))
        with Recording(True):
            self.write(identity(start), (), (...,))

    @staticmethod
    def pays(size: int, value: Any, index: Index) -> bool:
        return size > SMALL + 16 * max(getattr(x, "size", 1) for x in (value, *index))

    def write(self, piece: Any, route: Route, index: Index) -> None:
        """Take a tensor that nobody else holds. NumPy broadcasts it and settles repeats."""
        write(self.origins, self._numbers(piece), route, index)
        self._add(piece)
        if self._starts[-1] > 4 * self.origins.size:  # most entries of the pieces are overwritten
            self.__getattr__("value")

    def _numbers(self, piece: Any) -> Any:
        return self._starts[-1] + np.arange(piece.size).reshape(piece.shape)

    def _add(self, piece: Any) -> None:
        with Recording(True):
            self._pieces.append(piece.reshape(-1))
        self._starts.append(self._starts[-1] + piece.size)
        self.tracked = self.tracked or piece.requires_grad

    def read(self, origins: Any) -> Any:
        """Return a new tensor of the entries that have these numbers."""
        k = bisect_right(self._starts, origins.min()) - 1 if origins.size else 0
        if not origins.size or origins.max() < self._starts[k + 1]:
            return self._pieces[k][origins - self._starts[k]]
        numbers, places = np.unique(origins, return_inverse=True)
        parts = []
        with Recording(True):
            while numbers.size:
                k = bisect_right(self._starts, numbers[0]) - 1
                mine, numbers = np.split(numbers, [numbers.searchsorted(self._starts[k + 1])])
                parts.append(self._pieces[k][mine - self._starts[k]])
            piece = concatenate(parts)[places.reshape(origins.shape)]
        if origins.flags.writeable and np.may_share_memory(origins, self.origins):
            origins[...] = self._numbers(piece)  # so that a sliding window meets few pieces
            self._add(piece)
        return identity(piece)

    def make(self) -> Node:
        with Recording(True):
            whole: Node = laid_like(concatenate(self._pieces)[self.origins], self.origins).node
        del self._pieces, self.origins
        return whole


def open_patchwork(root: Any, route: Route) -> Patchwork | None:
    """Return the root's node if it is being filled, and the route has plain indices."""
    node = root.node
    if type(node) is not Patchwork or not node.is_open or len(moves_of(route)) < len(route):
        return None
    return node if is_plain([list(params.values()) for _, params in route]) else None


def draft(root: Any, route: Route) -> tuple[Any, Callable[[Any], Any]] | None:
    """If `root` is being filled, return an array in its place, and what reads a part of that."""
    if patchwork := open_patchwork(root, route):
        return patchwork.origins, patchwork.read
    if root.node.loan is None or root.size <= SMALL or (root.node.tracked and is_recording()):
        return None
    return root.node.loan, lambda part: root.apply(identity, (part,), {})


def is_plain(index: Any) -> bool:
    return not any(isinstance(x, StandIn) for x in unnest(index))


class View(Deferred):
    """The entries of a view, as its root has them when they are needed."""

    __slots__ = ("_view", "is_recorded")

    def __init__(self, view: Any, like: Any, name: str | None, is_recorded: bool) -> None:
        super().__init__(like, name)
        self._view, self.is_recorded = ref(view), is_recorded

    def make(self) -> Node:
        view: Any = self._view()
        root, route = view.root, view.route()
        with Recording(self.is_recorded):
            if found := draft(root, route):
                now = laid_like(found[1](part := follow(route, found[0])), part)
            else:
                now = follow(route, root)
        view.watch()
        node: Node = now.node
        return node
