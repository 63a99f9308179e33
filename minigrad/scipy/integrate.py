"""scipy.integrate's rules for samples, for tensors."""

from typing import Any

import numpy as np

from minigrad.rules.shapes import floats
from minigrad.scipy.swap import passing_on, swaps

__getattr__, __dir__ = passing_on(__name__)


def _samples(y: Any, x: Any, dx: Any, axis: int) -> tuple[Any, Any]:
    """Return the samples and the steps between them, both along the last axis."""
    y = np.moveaxis(floats(y), axis, -1)
    if x is None:
        return y, dx * np.ones(max(y.shape[-1] - 1, 0), y.dtype)
    x = floats(x)
    x = x if x.ndim == 1 else np.moveaxis(x, axis, -1)
    if x.ndim not in (1, y.ndim) or x.shape[-1] != y.shape[-1]:
        raise ValueError("x must be 1-D or have the axes of y, and be as long as y along the axis")
    return y, np.diff(x)


def _trapezoids(y: Any, h: Any) -> Any:
    return h * (y[..., 1:] + y[..., :-1]) / 2


@swaps
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    return _trapezoids(*_samples(y, x, dx, axis)).sum(-1)


@swaps
def cumulative_trapezoid(
    y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1, initial: Any = None
) -> Any:
    if initial not in (None, 0):
        raise ValueError("`initial` must be `None` or `0`.")
    sums = np.cumsum(_trapezoids(*_samples(y, x, dx, axis)), -1)
    if initial is not None:
        sums = np.concatenate([np.zeros((*sums.shape[:-1], 1), sums.dtype), sums], -1)
    return np.moveaxis(sums, -1, axis)


@swaps
def simpson(y: Any, x: Any = None, *, dx: Any = 1.0, axis: int = -1) -> Any:
    y, h = _samples(y, x, dx, axis)
    total = _trapezoids(y, h).sum(-1)
    if y.shape[-1] < 3:
        return total
    # Under a parabola with the second divided difference c, a trapezoid is too large by c·h³/6.
    bends = np.diff(np.diff(y) / h) / (h[..., 1:] + h[..., :-1])
    parabolas = np.minimum(np.arange(h.shape[-1]) // 2 * 2, h.shape[-1] - 2)
    return total - (bends[..., parabolas] * h**3).sum(-1) / 6
