"""The random generator that is used wherever `rng=None`."""

from __future__ import annotations  # naming np.random would import it at start-up

from typing import cast

import numpy as np

from minigrad.tracing import current_trace

_default: np.random.Generator | None = None


def seed(n: int) -> None:
    """Make everything that takes `rng=None` repeatable. NumPy's global state is left alone."""
    global _default
    _default = np.random.default_rng(n)


def generator(rng: np.random.Generator | int | None) -> np.random.Generator:
    """Return the generator that an `rng` argument stands for."""
    global _default
    if rng is not None:
        return np.random.default_rng(rng)
    if _default is None:
        _default = np.random.default_rng()
    return _default


def uniform(rng: np.random.Generator | None, shape: tuple[int, ...]) -> np.ndarray:
    """Draw numbers between 0 and 1, as part of a forward pass: a compiled step draws anew."""
    if trace := current_trace():
        return cast(np.ndarray, trace.draw(rng, shape))
    return generator(rng).random(shape, np.float32)
