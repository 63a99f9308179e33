"""The sum of the shares that one value gets in a backward pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import float64

from minigrad.rules.indexing import Index, scatter_add
from minigrad.rules.shapes import LONG


@dataclass(slots=True)
class Part:
    """The share of `whole[place]`. Spreading each at once would make a loop over it quadratic."""

    share: Any
    place: Index
    whole: Any


class Total:
    __slots__ = ("_count", "_dtype", "_part_size", "_parts", "_sum")

    def __init__(self, first: Any) -> None:
        self._dtype = first.whole.dtype if type(first) is Part else first.dtype
        self._sum: Any = None
        self._parts: list[Part] = []
        self._count = self._part_size = 0
        self.add(first)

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
        parts, self._parts, self._part_size = self._parts, [], 0
        shares, places = [x.share for x in parts], [x.place for x in parts]
        return self.add(scatter_add(*shares, places=places, shape=parts[0].whole.shape))

    def result(self) -> Any:
        if self._parts:
            self._scatter()
        return self._sum if self._count < LONG else self._sum.astype(self._dtype)


UNFINISHED = {Part, Total}


def added(total: Any, share: Any) -> Any:
    if type(total) is type(share) is float64:
        return total + share
    return (total if type(total) is Total else Total(total)).add(share)


def finished(total: Part | Total) -> Any:
    return (Total(total) if isinstance(total, Part) else total).result()
