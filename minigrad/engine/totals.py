"""The sum of the shares that one value gets in a backward pass."""

from typing import Any, Self

from minigrad.rules.indexing import Index, scatter_add
from minigrad.rules.shapes import LONG, doubles


class Total:
    """A sum that does not drift in float32, and to which a few entries are cheap to add."""

    __slots__ = ("_count", "_held", "_parts", "_places", "_sum", "_value")

    def __init__(self, value: Any, first: Any) -> None:
        self._value, self._sum, self._count = value, first, 1
        self._parts: list[Any] = []
        self._places: list[Index] = []
        self._held = 0  # entries in the parts

    def add(self, share: Any) -> Self:
        self._count += 1
        if self._count == LONG:
            share = doubles(share)
        self._sum = share if self._sum is None else self._sum + share
        return self

    def add_at(self, place: Index, share: Any) -> Self:
        """Add the share of `value[place]`. Spreading each at once would make a loop quadratic."""
        self._parts.append(share)
        self._places.append(place)
        self._held += share.size
        return self._spread() if self._held > 2 * self._value.size else self

    def _spread(self) -> Self:
        whole = scatter_add(*self._parts, places=self._places, shape=self._value.shape)
        self._parts, self._places, self._held = [], [], 0
        return self.add(whole)

    def result(self) -> Any:
        if self._parts:
            self._spread()
        return self._sum if self._count < LONG else self._sum.astype(self._value.dtype)
