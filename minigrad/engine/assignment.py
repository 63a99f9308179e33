"""Item assignment. Values never change, so `t[i] = v` gives the tensor `t` a new node."""

from bisect import bisect_right
from functools import partial
from typing import Any
from weakref import ref

import numpy as np

from minigrad.engine.graph import Node
from minigrad.engine.recording import Recording, is_recording
from minigrad.rules.indexing import Index, getitem
from minigrad.rules.joining import concatenate
from minigrad.rules.primitive import Params, Primitive, Reach

_ASSIGNED = Primitive("setitem", lambda x: x, lambda g, out, x: g, reach=Reach.COPY)


class Patchwork(Node):
    """An array that is being assigned into: its pieces, and which of their entries lies where.

    It becomes an ordinary node when the whole value is first needed. Until then a write or a
    read costs only its own size, so a loop that fills an array is linear in time and memory.
    """

    __slots__ = ("_origins", "_pieces", "_starts", "dtype", "shape", "tracked")

    def __init__(self, start: Any, name: str | None) -> None:
        self.shape, self.dtype, self.tracked = start.shape, start.dtype, False
        self.name, self.grad, self.retains = name, None, False
        self._pieces: list[Any] = []
        self._starts = [0]
        self._origins = np.empty(self.shape, np.intp)  # numbers the entries of all pieces in a row
        self.write((...,), start)

    @property
    def is_open(self) -> bool:
        return bool(self._pieces)

    def write(self, index: Index, piece: Any) -> None:
        """Take a tensor that nobody else holds. NumPy broadcasts it and settles repeats."""
        first, end = self._starts[-1], self._starts[-1] + piece.size
        self._origins[index] = np.arange(first, end).reshape(piece.shape)
        with Recording(True):
            self._pieces.append(piece.reshape(-1))
        self._starts.append(end)
        self.tracked = self.tracked or piece.requires_grad
        if end > 4 * self._origins.size + 1024:  # most entries of the pieces are overwritten
            self._sew()

    def read(self, index: Index) -> tuple[Any, bool] | None:
        """Return the entries, if there are any, and whether NumPy would give a view."""
        origins = self._origins[index]
        if not origins.size:
            return None
        is_view = np.may_share_memory(origins, self._origins)
        k = bisect_right(self._starts, origins.min()) - 1
        if origins.max() < self._starts[k + 1]:
            return self._pieces[k][origins - self._starts[k]], is_view
        piece = self._gathered(origins)
        self.write(index, piece)  # so that a sliding window meets few pieces next time
        return piece.copy(), is_view

    def _gathered(self, origins: Any) -> Any:
        numbers, places = np.unique(origins, return_inverse=True)
        parts = []
        with Recording(True):
            while numbers.size:
                k = bisect_right(self._starts, numbers[0]) - 1
                mine, numbers = np.split(numbers, [numbers.searchsorted(self._starts[k + 1])])
                parts.append(self._pieces[k][mine - self._starts[k]])
            return concatenate(parts)[places.reshape(origins.shape)]

    def _sew(self) -> None:
        with Recording(True):
            whole = concatenate(self._pieces)[self._origins].node
        notes = self.name, self.grad, self.retains
        parents, args = ((whole,), (whole.value,)) if self.tracked else ((), ())
        Node.__init__(self, _ASSIGNED, parents, args, {}, whole.value)
        self.name, self.grad, self.retains = notes
        self._pieces, self._origins = [], np.empty(0, np.intp)

    def __getattr__(self, name: str) -> Any:
        """Called for the slots that are still empty."""
        if name in Node.__slots__ and self._pieces:
            self._sew()
        return object.__getattribute__(self, name)


def note_view(view: Any, base: Any, primitive: Primitive, params: Params) -> None:
    """Remember that NumPy would share memory between these two tensors."""
    view._source = base, primitive, params, is_recording()
    views = base._views = getattr(base, "_views", {})
    views[id(view)] = ref(view, partial(views.pop, id(view)))


def refresh_views(tensor: Any) -> None:
    """After an assignment, let the tensor's views show the new entries, as NumPy's would."""
    changed = [tensor]
    for base in changed:
        for view in [link() for link in list(getattr(base, "_views", {}).values())]:
            _, primitive, params, was_recording = view._source
            with Recording(was_recording):
                fresh = base[params["index"]] if primitive is getitem else primitive(base, **params)
            view.node = fresh.named(view.name).node
            changed.append(view)
