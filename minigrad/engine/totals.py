"""The sum of the shares that one value gets in a backward pass."""

from typing import Any

import numpy as np

from minigrad.rules.indexing import Index, scatter_add
from minigrad.rules.shapes import LONG


class Total:
    __slots__ = ("_count", "_like", "_part_size", "_parts", "_places", "_sum")

    def __init__(self, like: Any, first: Any) -> None:
        self._like, self._sum, self._count = like, first, int(first is not None)
        self._parts: list[Any] = []
        self._places: list[Index] = []
        self._part_size = 0

    def add(self, share: Any) -> None:
        self._count += 1
        if self._count == LONG:  # from here on, float32 would drift
            share = share.astype(np.float64)
        self._sum = share if self._sum is None else self._sum + share

    def add_part(self, share: Any, place: Index) -> None:
        """Hold parts back until they outweigh the array, or a loop over it would be quadratic."""
        self._parts.append(share)
        self._places.append(place)
        self._part_size += int(share.size)
        if self._part_size > self._like.size:
            self._scatter()

    def _scatter(self) -> None:
        self.add(scatter_add(*self._parts, places=self._places, shape=self._like.shape))
        self._parts, self._places, self._part_size = [], [], 0

    def result(self) -> Any:
        if self._parts:
            self._scatter()
        return self._sum if self._count < LONG else self._sum.astype(self._like.dtype)
