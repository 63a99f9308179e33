"""From a tensor to a number, an array, text or a pickle. Losing a gradient is an error."""

import math
import operator
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np

from minigrad.core.shared import shared
from minigrad.engine.culprits import lost_gradient
from minigrad.engine.graph import Node
from minigrad.engine.leaf import Leaf
from minigrad.engine.recording import is_recording
from minigrad.engine.running import differentiating, expect_tensors
from minigrad.engine.values import enter
from minigrad.habits import advises, refuse_a_call_of_size
from minigrad.migration.formats import opened, stamped
from minigrad.rules.aliasing import Mutable
from minigrad.rules.methods import Methods
from minigrad.rules.shapes import identity
from minigrad.rules.sparse import declined


@advises("Tensor")
class Conversions(Methods, Mutable):
    __slots__ = ()

    node: Node
    shape = cast(tuple[int, ...], property(operator.attrgetter("node.shape")))
    dtype = cast(np.dtype[Any], property(operator.attrgetter("node.dtype")))

    @property
    def size(self) -> int:
        refuse_a_call_of_size()
        return math.prod(self.node.shape)

    def plain(self) -> Any:
        return self.node.current()

    @property
    def name(self) -> str | None:
        return self.node.name

    @name.setter
    def name(self, name: str | None) -> None:
        if name is not None and not isinstance(name, str):
            raise TypeError(f"a name must be text, not {name!r}")
        self.node.name = name

    def named(self, name: str) -> Self:
        """Name this tensor, for pictures and messages, and return it."""
        self.name = name
        return self

    def item(self) -> Any:
        """Return the only entry as a Python number.

        While a transform is differentiating it, the result is a tensor that keeps the derivative.
        """
        number = self._number()
        if not (call := differentiating(self.node)):
            return number
        call.numbers.append(tracked := identity(self.reshape(())))
        return tracked

    def tolist(self) -> Any:
        """Return the entries as nested lists of what `item` gives."""
        if not differentiating(self.node):
            return self.plain().tolist()
        return [part.tolist() for part in self] if self.shape else self.item()

    def _number(self) -> Any:
        value = self.plain()
        if value.size != 1:
            raise ValueError(f"item() needs a single number, not shape {value.shape}: use .data")
        return value.item()

    def _refuse_if_tracked(self) -> None:
        if self.node.tracked and is_recording():
            raise lost_gradient(".data" if differentiating(self.node) else ".item() or .data")

    def __float__(self) -> float:
        self._refuse_if_tracked()
        return float(self._number())

    def __complex__(self) -> complex:
        self._refuse_if_tracked()
        return complex(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __index__(self) -> int:
        return operator.index(self.plain())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number(), digits)

    if not TYPE_CHECKING:  # hidden, so that `array @ tensor` is typed as a Tensor

        def __array__(self, dtype=None, copy=None):
            if (answer := declined()) is not None:
                return answer
            self._refuse_if_tracked()
            return np.array(self.plain()[...], dtype, copy=copy is not False)

    def __format__(self, spec: str) -> str:
        return (
            format(self._number() if self.size == 1 else self.plain(), spec) if spec else str(self)
        )

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(self.plain()), separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.node.tracked:
            parts.append(
                f"op={self.node.primitive.name}" if self.node.parents else "requires_grad=True"
            )
        if self.node.name is not None:
            parts.append(f"name={self.node.name!r}")
        return prefix + ", ".join(parts) + ")"

    # A value that a transform is differentiating is copied as an array is, with its derivative.

    def __copy__(self) -> Self:
        if differentiating(self.node):
            return self.copy("K")
        (twin := object.__new__(type(self))).__setstate__(self.__getstate__())
        return twin

    @property
    def __deepcopy__(self) -> Any:
        return (lambda memo: self.copy("K")) if differentiating(self.node) else None

    def __getstate__(self) -> dict[str, Any]:
        node = self.node
        if node.parents:
            raise TypeError(
                "a tensor inside a graph cannot be copied or pickled: use .detach() or .data"
            )
        leaf = node if isinstance(node, Leaf) else Leaf(node.value, False, node.name)
        value = leaf.current()
        # A used gradient stays behind: it can give away the last rows of the data.
        is_used = leaf.applied is not None or (leaf.stale and not leaf.is_edited)
        return stamped(
            {
                "data": value,
                "requires_grad": leaf.tracked,
                "trainable": leaf.trainable,
                "name": leaf.name,
                "grad": None if is_used else leaf.grad,
                "stale": leaf.stale,
                "attributes": getattr(self, "__dict__", None),
            }
        )

    def __setstate__(self, state: Any) -> None:
        expect_tensors()
        state = opened(type(self), state)
        value = enter(state["data"], may_be_complex=not state["requires_grad"])
        self.node = leaf = Leaf(value, state["requires_grad"], state["name"])
        self.source = self.views = None
        leaf.set_grad(None if state["grad"] is None else enter(state["grad"]))
        leaf.trainable, leaf.stale, leaf.is_edited = state["trainable"], state["stale"], True
        if state.get("spent") or state.get("applied"):
            leaf.applied = -1 if state["spent"] else shared().passes
        if attributes := state.get("attributes"):  # of a subclass
            vars(self).update(attributes)
