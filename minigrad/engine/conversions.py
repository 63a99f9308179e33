"""From a tensor to a number, an array or text. Losing a gradient unasked is an error."""

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from minigrad.engine.graph import Node
from minigrad.engine.recording import is_recording
from minigrad.engine.running import differentiating
from minigrad.rules.operators import Operators


class Conversions(Operators):
    __slots__ = ("node",)

    node: Node

    def item(self) -> Any:
        """Return the only entry as a Python number.

        While a transform is differentiating it, the result is a tensor that keeps the derivative.
        """
        number = self._number()
        if not (call := differentiating(self.node)):
            return number
        call.numbers.append(tracked := self.reshape(()))
        return tracked

    def tolist(self) -> Any:
        """Return the entries as nested lists of what `item` gives."""
        if not differentiating(self.node):
            return self._plain().tolist()
        return [part.tolist() for part in self] if self.shape else self.item()

    def _number(self) -> Any:
        value = self._plain()
        if value.size != 1:
            raise ValueError(f"item() needs a single number, not shape {value.shape}: use .data")
        return value.item()

    def _refuse_if_tracked(self, target: str) -> None:
        if self.node.tracked and is_recording():
            alone = ".data" if differentiating(self.node) else ".item() or .data"
            raise TypeError(
                f"converting a tracked tensor to {target} would lose its gradient. Use {alone} for "
                "the value alone, np.exp in place of math.exp and its kin, np.stack to join "
                "tensors, or np.zeros_like(t) for an array to assign them into."
            )

    def __float__(self) -> float:
        self._refuse_if_tracked("float")
        return float(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __index__(self) -> int:
        return operator.index(self._plain())

    def __round__(self, digits: int | None = None) -> Any:
        return round(self._number(), digits)

    if not TYPE_CHECKING:  # hidden, so that `array @ tensor` is typed as a Tensor

        def __array__(self, dtype=None, copy=None):
            self._refuse_if_tracked("an array")
            return np.array(self._plain()[...], dtype, copy=copy is not False)

    def __format__(self, spec: str) -> str:
        return (
            format(self._number() if self.size == 1 else self._plain(), spec) if spec else str(self)
        )

    def __repr__(self) -> str:
        prefix = f"{type(self).__name__}("
        parts = [np.array2string(np.asarray(self._plain()), separator=", ", prefix=prefix)]
        if self.dtype not in (np.float64, np.int64, np.bool_):
            parts.append(f"dtype={self.dtype}")
        if self.node.tracked:
            parts.append(
                f"op={self.node.primitive.name}" if self.node.parents else "requires_grad=True"
            )
        if self.node.name is not None:
            parts.append(f"name={self.node.name!r}")
        return prefix + ", ".join(parts) + ")"
