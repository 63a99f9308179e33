"""The random generator that is used wherever `rng=None`."""

from __future__ import annotations  # naming np.random would import it at start-up

import numpy as np

from minigrad.core.shared import shared


def seed(n: int) -> None:
    """Make everything that takes `rng=None` repeatable. NumPy's global state is left alone."""
    shared().rng = np.random.default_rng(n)


def generator(rng: np.random.Generator | int | None) -> np.random.Generator:
    """Return the generator that an `rng` argument stands for."""
    if rng is None and shared().rng is None:
        shared().rng = np.random.default_rng()
    return np.random.default_rng(shared().rng if rng is None else rng)
