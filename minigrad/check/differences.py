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


def noise(line: Callable[[float], Any]) -> Any:
    """Estimate the rounding error of each output, from how it wobbles over a very short stretch."""
    size = abs(line(0))
    wobble = np.full(size.shape, np.inf)
    for step in 1.1e-6, 1.1e-10, 1.1e-14:  # a large wobble may be the function's own: look closer
        values = np.array([line(k * step) for k in range(1, 16)])
        closer = np.nan_to_num(np.median(abs(np.diff(values, 4, axis=0)), axis=0) / 2, posinf=0)
        is_large = wobble > 1e-3 * np.fmax(size, np.max(abs(values), axis=0))
        wobble = np.where(np.isinf(wobble) | (is_large & (closer > 0)), closer, wobble)
        if not is_large.any():
            break
    return wobble + EPS * size


def slopes(line: Callable[[float], Any], noise: Any, longest: float, shortest: float) -> Slopes:
    """Differentiate `line` at 0 with shrinking steps, and keep each output's best estimate.

    `longest` and `shortest` are the scales on which the line may bend. An output that is not
    finite on both sides gets an infinite error.
    """
    centre, step = line(0), _FIRST_STEP * longest
    best = Slopes(centre * np.nan, np.full(centre.shape, np.inf), np.zeros(centre.shape, bool))
    value, gap, blur = _estimate(line, centre, noise, step)
    while step > 1e-9 * shortest:
        step /= _SHRINK
        finer, finer_gap, finer_blur = _estimate(line, centre, noise, step)
        error = 2 * abs(value - finer) + gap + blur
        is_kink = (finer_gap > gap / 2) & (gap > 10 * blur)
        is_kink |= (abs(finer) > 3 * abs(value)) & (abs(value) > 10 * blur)  # a jump
        is_better = (error < 0.99 * best.error) | (abs(value - best.value) > error + best.error)
        best = Slopes(*map(partial(np.where, is_better), (value, error, is_kink), best))
        value, gap, blur = finer, finer_gap, finer_blur
        is_settled = ~best.is_kink & (best.error <= np.fmax(1e-8 * abs(best.value), blur))
        if np.all(is_settled | ~np.isfinite(centre)):
            break
    return best


def _estimate(
    line: Callable[[float], Any], centre: Any, noise: Any, step: float
) -> tuple[Any, ...]:
    """Return the slope, half the gap between those to the left and right, and what noise adds."""
    far_left, left, right, far_right = (line(k * step) - centre for k in (-2, -1, 1, 2))
    slope = (8 * (right - left) - (far_right - far_left)) / (12 * step)
    gap = abs(4 * (left + right) - (far_left + far_right)) / (4 * step)
    return slope, gap, 4 * (noise + EPS * (abs(far_left) + abs(far_right))) / step
