"""The sum of the shares that one value gets in a backward pass."""

from typing import Any, NamedTuple

import numpy as np
from numpy import float64

from minigrad.rules.indexing import Index, scatter_add
from minigrad.rules.shapes import LONG


class Part(NamedTuple):
    """The share of `whole[place]`. Spreading each at once would make a loop over it quadratic."""

    share: Any
    place: Index
    whole: Any


def added(total: Any, share: Any) -> Any:
    if type(share) is not Part and (total is None or type(total) is float64):
        return share if total is None else total + share
    if type(total) is not Total:
        total = Total(share.whole if type(share) is Part else share, total)
    return total.add(share)


class Total:
    __slots__ = ("_count", "_dtype", "_part_size", "_parts", "_sum")

    def __init__(self, like: Any, first: Any) -> None:
        self._dtype, self._sum, self._count = like.dtype, first, int(first is not None)
        self._parts: list[Part] = []
        self._part_size = 0

    def add(self, share: Any) -> "Total":
        if type(share) is Part:  # held back until the parts outweigh the whole
            self._parts.append(share)
            self._part_size += share.share.size
            return self._scatter() if self._part_size > share.whole.size else self
        self._count += 1
        if self._count == LONG:  # from here on, float32 would drift
            share = share.astype(np.float64)
        self._sum = share if self._sum is None else self._sum + share
        return self

    def _scatter(self) -> "Total":
        shares, places, wholes = zip(*self._parts, strict=True)
        self._parts, self._part_size = [], 0
        return self.add(scatter_add(*shares, places=places, shape=wholes[0].shape))

    def result(self) -> Any:
        if self._parts:
            self._scatter()
        return self._sum if self._count < LONG else self._sum.astype(self._dtype)
