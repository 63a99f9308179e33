"""How entries lie in memory. That decides whether a reshape is a view, and so what a write hits."""

from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive

Steps = tuple[int, ...]


def steps_of(x: Any) -> Steps:
    """Return the strides of `x` in entries, with any gap in its memory cut down to a short one."""
    strides, steps, step, gapless = plain(x).strides, [0] * x.ndim, 1, x.dtype.itemsize
    for size, axis in sorted((abs(strides[i]), i) for i in range(x.ndim) if x.shape[i] > 1):
        step *= 1 if size == gapless else 2
        steps[axis] = -step if strides[axis] < 0 else step
        step, gapless = step * x.shape[axis], size * x.shape[axis]
    return tuple(steps)


def blank(shape: tuple[int, ...], dtype: Any, steps: Steps) -> Any:
    spans = [step * max(n - 1, 0) for step, n in zip(steps, shape, strict=True)]
    memory = np.empty(1 + sum(map(abs, spans)), dtype)
    start = -sum(span for span in spans if span < 0) * memory.itemsize
    return np.ndarray(shape, dtype, memory, start, [step * memory.itemsize for step in steps])


def _laid_out(x: Any, steps: Steps) -> Any:
    (out := blank(x.shape, x.dtype, steps))[...] = x
    return out


laid_out = Primitive(_laid_out, lambda g, out, x, steps: g, kind=Kind.COPY, name="copy")


def in_c_order(x: Any) -> Any:
    return laid_like(x, np.empty(x.shape, x.dtype))


def ordered_like(x: Any, model: Any) -> Any:
    """Return `x` without gaps, and with its axes in memory in the order of those of `model`."""
    return laid_like(x, np.empty_like(blank(model.shape, bool, steps_of(model)), shape=x.shape))


def laid_like(x: Any, model: Any) -> Any:
    """Return `x`, or a copy if it lies otherwise than `model`, which has its shape."""
    is_alike = plain(x).strides == plain(model).strides or steps_of(x) == steps_of(model)
    return x if is_alike else laid_out(x, steps=steps_of(model))
