"""Layers that slide a window over signals (N, C, L) or images (N, C, H, W). N may be left out."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from minigrad.engine.readings import read_as
from minigrad.limits import require_room
from minigrad.nn.arguments import misfit, one_array, size, sizes
from minigrad.nn.module import Module, Parameter
from minigrad.rules.shapes import floats
from minigrad.rules.windows import Pair, Windows, unfold
from minigrad.seeding import generator


class _Sliding(Module):
    in_channels: int | None = None
    _fill = 0.0
    _axes: tuple[str, ...] = "H", "W"

    def __init__(self, kernel_size: Any, stride: Any, padding: Any, dilation: Any) -> None:
        n = len(self._axes)
        self.kernel_size = sizes("kernel_size", kernel_size, n)
        self.stride, self.dilation = sizes("stride", stride, n), sizes("dilation", dilation, n)
        self.padding = padding if padding in ("same", "valid") else sizes("padding", padding, n, 0)
        if padding == "same" and max(self.stride) > 1:
            raise ValueError('padding="same" needs a stride of 1')

    def _combine(self, patches: Any) -> Any:
        """From (C, window height, window width, rows, columns, N) to (C′, rows, columns, N)."""
        raise NotImplementedError

    def forward(self, x: Any) -> Any:
        x, n = floats(one_array(self, x)), len(self._axes)
        if x.ndim - n not in (1, 2) or self.in_channels not in (None, x.shape[-n - 1]):
            raise misfit(self, f"(N, {self.in_channels or 'C'}, {', '.join(self._axes)})", x)
        images = x if x.ndim == n + 2 else x[None]
        settings: Any = self.kernel_size, self.stride, self.dilation, self._margins()
        if n == 1:  # a signal is an image of one row
            images = images[:, :, None]
            settings = [(row, *x) for row, x in zip((1, 1, 1, (0, 0)), settings, strict=True)]
        windows = Windows(*settings)
        if min(windows.counts(images.shape[2:])) < 1:
            room = f"with room for one window in {' × '.join(self._axes)}"
            raise misfit(self, f"(N, C, {', '.join(self._axes)}), {room}", x)
        out = self._combine(unfold(images, windows=windows, fill=self._fill))
        out = out[:, 0] if n == 1 else out
        return self._read(out.transpose(n + 1, *range(n + 1)) if x.ndim > n + 1 else out[..., 0], x)

    def _read(self, out: Any, x: Any) -> Any:
        """Let derivations and pictures show the layer as one op."""
        raise NotImplementedError

    def _options(self, **usual: Any) -> dict[str, Any]:
        """Return the settings that differ from the `usual` ones, as a user would write them."""
        pairs = {name: getattr(self, name) for name in usual}
        short = {name: x[0] if len(set(x)) == 1 else x for name, x in pairs.items()}
        return {name: x for name, x in short.items() if x != usual[name]}

    def _margins(self) -> Any:
        if not isinstance(self.padding, str):
            return tuple((n, n) for n in self.padding)
        spans = [(k - 1) * gap for k, gap in zip(self.kernel_size, self.dilation, strict=True)]
        return tuple((n // 2, n - n // 2) if self.padding == "same" else (0, 0) for n in spans)


class _Convolution(_Sliding):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Pair,
        stride: int | Pair = 1,
        padding: int | Pair | str = 0,
        dilation: int | Pair = 1,
        *,
        bias: bool = True,
        rng: np.random.Generator | int | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, dilation)
        self.in_channels = size("in_channels", in_channels)
        self.out_channels = size("out_channels", out_channels)
        shape = self.out_channels, self.in_channels, *self.kernel_size
        name = f"{type(self).__name__}{shape[1], shape[0], kernel_size}"
        require_room(name, math.prod(shape) + shape[0] * bool(bias))
        draw, bound = generator(rng).uniform, np.prod(shape[1:]) ** -0.5
        self.weight = Parameter(draw(-bound, bound, shape), name="weight")
        self.bias = Parameter(draw(-bound, bound, out_channels), name="bias") if bias else None

    def _combine(self, patches: Any) -> Any:
        filters = self.weight.reshape(self.out_channels, -1)
        out = filters @ patches.reshape(filters.shape[1], -1)
        out = out if self.bias is None else out + self.bias.reshape(-1, 1)
        return out.reshape(self.out_channels, *patches.shape[3:])

    def _read(self, out: Any, x: Any) -> Any:
        weights = (self.weight,) if self.bias is None else (self.weight, self.bias)
        return read_as(out, "conv", x, *weights, **self._options(stride=1, padding=0, dilation=1))


class Conv1d(_Convolution):
    """Multiplies each window by `weight`, of shape (out, in, length), and adds `bias`."""

    _axes = ("L",)


class Conv2d(_Convolution):
    """Multiplies each window by `weight`, of shape (out, in, height, width), and adds `bias`.

    >>> Conv2d(1, 8, kernel_size=5, stride=2, padding=2)(np.ones((10, 1, 28, 28))).shape
    (10, 8, 14, 14)
    """


class _Pooling(_Sliding):
    _name = ""

    def __init__(
        self, kernel_size: int | Pair, stride: int | Pair | None = None, padding: int | Pair = 0
    ) -> None:
        margins = sizes("padding", padding, 2, 0)
        super().__init__(kernel_size, kernel_size if stride is None else stride, margins, 1)
        if any(2 * n > k for n, k in zip(margins, self.kernel_size, strict=True)):
            raise ValueError(f"padding={padding} is more than half of kernel_size={kernel_size}")

    def _read(self, out: Any, x: Any) -> Any:
        options = self._options(kernel_size=None, stride=self.kernel_size[0], padding=0)
        return read_as(out, self._name, x, size=options.pop("kernel_size"), **options)


class MaxPool2d(_Pooling):
    """The largest entry of each window. Entries that tie share the gradient evenly."""

    _fill, _name = -np.inf, "maxpool"

    def _combine(self, patches: Any) -> Any:
        return patches.max((1, 2))


class AvgPool2d(_Pooling):
    """The mean of each window, in which padding counts as zeros."""

    _name = "avgpool"

    def _combine(self, patches: Any) -> Any:
        return patches.mean((1, 2))
