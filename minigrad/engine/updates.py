"""How a tensor changes. Values never do: a leaf takes another, and any other tensor a new node."""

from typing import Any, Self

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import Params, Primitive
from minigrad.engine.conversions import Conversions
from minigrad.engine.leaf import Leaf
from minigrad.engine.patchwork import Patchwork, View, draft, is_plain, open_patchwork
from minigrad.engine.recording import Recording, is_recording
from minigrad.engine.running import expect_tensors, refuse_if_differentiated
from minigrad.engine.values import Value, enter, seal
from minigrad.rules.aliasing import (
    WRITING,
    Handle,
    Route,
    assigned,
    follow,
    is_whole,
    replaces,
    write,
)
from minigrad.rules.indexing import Index
from minigrad.rules.layouts import laid_like
from minigrad.rules.shapes import broadcast, convert, identity, wide_enough


class Updates(Conversions):
    __slots__ = ()
    _is_recorded: Any = vars(Handle)["made_in"]

    @property
    def requires_grad(self) -> bool:
        """Whether gradients flow to this tensor. Assign to it to freeze or unfreeze a leaf."""
        return self.node.tracked

    @requires_grad.setter
    def requires_grad(self, tracked: bool) -> None:
        if not isinstance(tracked, bool | np.bool_):
            raise TypeError(f"requires_grad must be True or False, not {tracked!r}")
        expect_tensors()
        if tracked != self.node.tracked:
            leaf = self.as_leaf("change requires_grad of")
            if wide_enough(leaf.current().dtype).kind != "f":
                leaf.assign(enter(leaf.value, np.float64))
            leaf.tracked, leaf.trainable = bool(tracked), True

    def retain_grad(self) -> Self:
        """Keep this intermediate array's gradient in later backward passes. Returns the tensor."""
        if not self.node.tracked:
            raise RuntimeError("retain_grad(): no gradient flows to this tensor")
        self.node.retains = True
        return self

    @property
    def data(self) -> Any:
        """The value, as NumPy. A leaf's may be written to; a computed tensor's is read-only."""
        node = self.node
        if isinstance(node, Leaf):
            self.expire_views()  # a write may follow
            return node.lend()
        return node.value[...] if self.shape else node.value

    @data.setter
    def data(self, data: Any) -> None:
        refuse_if_differentiated([data], "assigning to .data", "compute with the new value itself")
        value = self.conformed(plain(data), "the new value")
        if self.root is self or self.node.parents:
            self.as_leaf("assign to the data of").assign(value)
            self.expire_views()
        else:
            self[...] = value

    def is_weight(self) -> bool:
        return isinstance(self.node, Leaf) and self.node.trainable

    def as_leaf(self, action: str) -> Leaf:
        node = self.node
        if node.parents:
            raise RuntimeError(
                f"cannot {action} a tensor that {node.primitive.name} computed inside a graph: "
                "only a leaf can change. Use .detach() for a tensor outside the graph."
            )
        if not isinstance(node, Leaf):
            node = self.node = Leaf(node.value, False, node.name)
        return node

    def conformed(self, data: Any, what: str) -> Value:
        """Return `data` as a value of this tensor's shape and dtype."""
        value = enter(data, may_be_complex=True)
        if value.shape != self.shape:
            raise ValueError(f"{what} has shape {value.shape}, but the tensor has {self.shape}")
        if not np.can_cast(value.dtype, self.dtype, "same_kind"):
            raise TypeError(f"{what} is {value.dtype}, but the tensor holds {self.dtype}")
        return seal(value.astype(self.dtype, copy=False))

    # Writes and views.

    def is_number(self) -> bool:
        return not self.shape and not self.is_weight() and self.root is self

    @property
    def root(self) -> Any:
        return self.source[0] if self.source and not self.is_weight() else self

    def store(self, value: Any, route: Route, index: Index) -> None:
        value, node = as_array(value), self.node
        value = value if isinstance(value, Updates) else enter(value, may_be_complex=True)
        is_tracked = isinstance(value, Updates) and value.node.tracked and is_recording()
        if self.is_weight() and is_recording():
            raise RuntimeError(
                "this would change a trainable tensor while recording. To update it, use `with "
                "mg.no_grad():`, `p.data -= x` or `p.data[i] = x`; for a new one, `p = p - x` or "
                "`p = p.copy()`."
            )
        if is_tracked and self.dtype.kind not in "fc":
            raise TypeError(f"a tensor of {self.dtype} cannot hold tracked numbers: make it float")
        if isinstance(node, Leaf) and not is_tracked:
            value = plain(value)
            if is_whole(route, index) or not self.shape:
                node.assign(seal(assigned(node.current(), value, route=route, index=index)))
            else:
                write(node.lend(), value, route, index)
            return
        if is_whole(route, index) and replaces(value, self):
            self.node = self.apply(identity, (value,), {}).node
        elif Patchwork.pays(self.size, value, index) and is_plain((index, route)):
            piece = self.apply(convert, (value,), {"dtype": self.dtype})
            patchwork = open_patchwork(self, route) or Patchwork(self, self.name)
            patchwork.write(piece, route, index)
            self.node = patchwork
        else:
            value = value if is_tracked else plain(value)
            with Recording(True):  # the other entries stay tracked
                self.node = assigned(self, value, route=route, index=index).node
        self.node.name = node.name

    def is_shared(self, value: Value, primitive: Primitive, params: Params) -> bool:
        """Tell whether this VIEW of the tensor, which gave `value`, is a view in NumPy."""
        if self.shape:
            return primitive is broadcast or np.may_share_memory(value, self.node.value)
        if self.is_number():
            return primitive is broadcast  # which is read-only
        return np.may_share_memory(primitive.forward(entry := np.zeros(()), **params), entry)

    def become_view(self, parent: Self, primitive: Primitive, params: Params) -> None:
        self.source, self._is_recorded = (parent.root, parent, (primitive, params)), is_recording()
        self.watch()

    def expire(self) -> None:
        if not self.is_weight():
            old, self.node = self.node, View(self, self.node, self.node.name, self._is_recorded)
            if getattr(old, "retains", False):
                self.node.set_grad(old.grad)
                self.node.retains = True

    def lends_pieces(self, result: "Updates", primitive: Primitive, params: Params) -> bool:
        """If the root is being filled, make `result` this VIEW of it without joining its pieces."""
        root = self.root
        if type(root.node) is not Patchwork and root.node.loan is None:
            return False
        with WRITING:
            if not (found := draft(root, route := (*self.route(), (primitive, params)))):
                return False
            whole, read = found
            if np.may_share_memory(part := follow(route, whole), whole):
                result.node = View(result, self, None, is_recording())
                result.node.shape = part.shape
                result.become_view(self, primitive, params)
            else:
                result.node = laid_like(read(part), part).node
        return True
