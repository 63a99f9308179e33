"""Finite differences that know how far they can be trusted. Nothing here uses the engine."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

EPS = float(np.finfo(np.float64).eps)
_FIRST_STEP, _SHRINK = 0.03, 6.1  # no round numbers, which a periodic function could hide behind


class Slopes(NamedTuple):
    """The slope of each output along a line, and how much a right answer may differ from it."""

    value: Any
    error: Any
    is_kink: Any  # the slopes to the left and right differ; `error` then spans both
    step: Any


def noise(line: Callable[[float], Any], eps: float) -> Any:
    """Estimate the rounding error of each output, from how it wobbles over a very short stretch.

    `eps` is the precision of the narrowest type that the function computes in.
    """

    def wobble(step: float) -> Any:
        values = np.array([line(k * step) for k in range(1, 16)])
        return np.nan_to_num(np.median(abs(np.diff(values, 4, axis=0)), axis=0) / 2, posinf=0)

    size, found = abs(line(0)), wobble(1.1e-5)
    for step in (1.1e-9, 1.1e-13) if eps <= EPS else ():
        if (is_large := found > 1e4 * EPS * size).any():  # that may be the function's own bending
            found = np.where(is_large & ((closer := wobble(step)) > 0), closer, found)
    return found + eps * size


def slopes(line: Callable[[float], Any], noise: Any, longest: float, shortest: float) -> Slopes:
    """Differentiate `line` at 0 with shrinking steps, and keep each output's best estimate.

    `longest` and `shortest` are the scales on which the line may bend. An output that is not
    finite on both sides gets an infinite error.
    """
    centre, step = line(0), _FIRST_STEP * longest
    best = Slopes(*(np.full(centre.shape, x) for x in (np.nan, np.inf, False, step)))
    value, gap, blur = _estimate(line, centre, noise, step)
    is_settled = ~np.isfinite(centre)
    while not is_settled.all() and step > 1e-9 * shortest:
        step /= _SHRINK
        finer, finer_gap, finer_blur = _estimate(line, centre, noise, step)
        error = 2 * abs(value - finer) + gap + blur
        is_kink = (finer_gap > gap / 2) & (gap > 10 * blur)
        is_kink |= (abs(finer) > 3 * abs(value)) & (abs(value) > 10 * blur)  # a jump
        is_better = (error < 0.99 * best.error) | (abs(value - best.value) > error + best.error)
        found = value, error, is_kink, step * _SHRINK
        best = Slopes(*map(partial(np.where, is_better & ~is_settled), found, best))
        value, gap, blur = finer, finer_gap, finer_blur
        is_settled |= ~best.is_kink & (best.error <= np.fmax(1e-8 * abs(best.value), blur))
    return best


def _estimate(
    line: Callable[[float], Any], centre: Any, noise: Any, step: float
) -> tuple[Any, ...]:
    """Return the slope, half the gap between those to the left and right, and what noise adds."""
    far_left, left, right, far_right = (line(k * step) - centre for k in (-2, -1, 1, 2))
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
    gap = abs(4 * (left + right) - (far_left + far_right)) / (4 * step)
    return slope, gap, 4 * (noise + EPS * (abs(far_left) + abs(far_right))) / step
