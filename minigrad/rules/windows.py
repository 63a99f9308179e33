"""Laying out the windows of images side by side, and its adjoint: adding them back.

Both keep the batch as the innermost axis in memory, so that every copy moves long runs.
"""

import operator
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive

Pair = tuple[int, int]


class Windows(NamedTuple):
    """Each field is for the height, then the width."""

    size: Pair
    stride: Pair
    dilation: Pair
    padding: tuple[Pair, Pair]  # before and after

    def padded(self, image: Pair) -> list[int]:
        return [n + sum(pad) for n, pad in zip(image, self.padding, strict=True)]

    def counts(self, image: Pair) -> list[int]:
        sides = zip(self.padded(image), self.size, self.stride, self.dilation, strict=True)
        return [(n - gap * (k - 1) - 1) // step + 1 for n, k, step, gap in sides]

    def inside(self, image: Pair) -> tuple[slice, ...]:
        """Index the image within its padding."""
        pairs = zip(image, self.padding, strict=True)
        return slice(None), *(slice(before, before + n) for n, (before, _) in pairs)

    def patches(self, padded: Any, image: Pair) -> Any:
        """View a contiguous (C, H, W, N) as (C, window height, window width, rows, columns, N)."""
        channel, *pixel, sample = padded.strides
        shape = len(padded), *self.size, *self.counts(image), padded.shape[-1]
        steps = map(operator.mul, (*self.dilation, *self.stride), 2 * pixel)
        return np.ndarray(shape, padded.dtype, padded, 0, (channel, *steps, sample))


def _unfold(x: Any, windows: Windows, fill: float) -> Any:
    """From (N, C, H, W) to (C, window height, window width, rows, columns, N)."""
    (batch, channels), image, x = x.shape[:2], x.shape[2:], x.transpose(1, 2, 3, 0)
    if any(map(any, windows.padding)):
        padded = np.full((channels, *windows.padded(image), batch), fill, x.dtype)
        padded[windows.inside(image)] = x
    else:
        padded = np.ascontiguousarray(x)
    return windows.patches(padded, image).copy()


def _fold(patches: Any, windows: Windows, image: Pair) -> Any:
    out = np.zeros((len(patches), *windows.padded(image), patches.shape[-1]), patches.dtype)
    places = windows.patches(out, image)
    with np.errstate():  # restores the buffer's size
        np.setbufsize(1024)  # runs that are much shorter than the buffer get copied into it
        for i, j in product(*map(range, windows.size)):  # windows overlap, but not at one place
            places[:, i, j] += patches[:, i, j]
    return out[windows.inside(image)].transpose(3, 0, 1, 2)


unfold: Primitive = Primitive(
    _unfold,
    lambda g, out, x, windows, fill: fold(g, windows=windows, image=x.shape[2:]),
    kind=Kind.COPY,
)
fold: Primitive = Primitive(
    _fold,
    lambda g, out, patches, windows, image: unfold(g, windows=windows, fill=0),
    kind=Kind.SCATTER,
)
