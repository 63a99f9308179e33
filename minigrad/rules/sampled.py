"""Functions that are given by samples: their slopes, interpolation and convolution."""

from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive, implements
from minigrad.rules.complexes import COMPLEX, conj, is_complex
from minigrad.rules.layouts import ordered_like
from minigrad.rules.reductions import Axis, axes_of
from minigrad.rules.shapes import astype, doubles, floats, valued


@implements(np.gradient)
def gradient(f: Any, *spacings: Any, axis: Axis = None, edge_order: int = 1) -> Any:
    f = floats(f)
    axes = axes_of(f, axis)
    if len(spacings) < 2 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1,)) * len(axes)
    if edge_order not in (1, 2) or any(f.shape[i] <= edge_order for i in axes):
        raise ValueError("gradient: edge_order must be 1 or 2, and less than each axis is long")
    results = []
    for i, x in zip(axes, map(as_array, spacings), strict=True):
        if x.shape not in ((), (f.shape[i],)):
            raise ValueError(f"gradient: axis {i} has {f.shape[i]} points, not {x.shape}")
        h = astype(np.diff(x) if x.ndim else np.broadcast_to(x, f.shape[i] - 1), f.dtype)
        slopes = np.diff(np.swapaxes(f, i, -1)) / h
        bends = np.diff(slopes) / (h[:-1] + h[1:])  # of the parabola through three neighbours
        first, last = slopes[..., :1], slopes[..., -1:]
        if edge_order == 2:
            first, last = first - h[0] * bends[..., :1], last + h[-1] * bends[..., -1:]
        joined = np.concatenate([first, slopes[..., :-1] + h[:-1] * bends, last], -1)
        results.append(ordered_like(np.swapaxes(joined, i, -1), f))
    return results[0] if len(results) == 1 else tuple(results)


@implements(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    x, xp, fp = map(doubles, (x, xp, fp))
    if is_complex(x) or is_complex(xp):
        raise TypeError("interp needs real x and xp: only fp may be complex")
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp needs xp and fp of one length, not {xp.shape} and {fp.shape}")
    if period is not None:
        period = abs(period)
        x, xp, left, right = x % period, xp % period, None, None
        order = np.argsort(xp)
        xp, fp = xp[order], fp[order]
        xp, fp = np.hstack([xp[-1] - period, xp, xp[0] + period]), np.hstack([fp[-1], fp, fp[0]])

    def on_segment(side: Any) -> Any:
        k = np.searchsorted(plain(xp), plain(x), side)
        i, j = np.maximum(k - 1, 0), np.minimum(k, len(xp) - 1)
        t = np.where(i == j, 0, x - xp[i]) / np.where(i == j, 1, xp[j] - xp[i])
        return fp[i] * (1 - t) + fp[j] * t

    # At a knot the two segments tie, and share the gradient.
    before, after = on_segment("left"), on_segment("right")
    y = np.where(before == after, before / 2 + after / 2, after)
    k = np.maximum(np.searchsorted(plain(xp), plain(x), "right") - 1, 0)
    is_held = (x == xp[k]) | (k == len(xp) - 1) | (x < xp[0])
    y = np.where(np.isnan(y) & is_held, fp[k], y)  # a neighbour of weight 0 may be NaN or infinite
    y = y if left is None else np.where(x < xp[0], left, y)
    y = y if right is None else np.where(x > xp[-1], right, y)
    return np.where(np.isnan(x), x, y)


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = np.diff(as_array(ary).ravel())
    parts = [as_array(x) for x in (to_begin, steps, to_end) if x is not None]
    return np.concatenate(parts, None, dtype=steps.dtype)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    value = np.unwrap(plain(p), plain(discont), axis, period=plain(period))
    return valued(p + np.rint((value - plain(p)) / plain(period)) * period, value)


def _convolution_rule(g: Any, mine: Any, other: Any, mode: str) -> Any:
    is_longer = mode == "valid" and len(mine) >= len(other)
    return convolution(g, other[::-1], mode="full" if is_longer else "valid")


convolution = Primitive(
    np.convolve,
    lambda g, out, a, v, mode: _convolution_rule(g, a, v, mode),
    lambda g, out, a, v, mode: _convolution_rule(g, v, a, mode),
    kind=Kind.MIX,
)
COMPLEX.add(convolution)


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    a, v = np.atleast_1d(as_array(a), as_array(v))
    if mode not in ("full", "same", "valid"):
        raise ValueError(f"mode must be 'full', 'same' or 'valid', not {mode!r}")
    if mode != "same":
        return convolution(a, v, mode=mode)
    short, long = sorted([len(a), len(v)])
    return convolution(a, v, mode="full")[(short - 1) // 2 :][:long]


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = as_array(a), as_array(v)
    if len(a) < len(v):
        return conj(correlate(v, a, mode))[::-1].copy()
    return convolve(a, conj(v)[::-1], mode)
