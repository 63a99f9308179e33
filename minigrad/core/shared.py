"""The little that all tensors and models share. A context may have a copy of its own."""

from contextvars import Context, ContextVar
from typing import Any

import numpy as np


class Shared:
    __slots__ = ("passes", "rng")
    scheduled = ("passes",)

    def __init__(self) -> None:
        self.passes = 0  # backward passes so far
        self.rng: Any = None  # the generator that `rng=None` stands for


SHARED = ContextVar("shared", default=Shared())  # noqa: B039
shared = SHARED.get


def context_with(**errstate: Any) -> Context:
    """Return a context in which only NumPy's handling of floating-point faults is set."""
    (context := Context()).run(np.seterr, **errstate)
    return context


# Setting NumPy's own variable takes a fifth of the time of `np.errstate`.
ERRSTATE, QUIET = next(iter(context_with(all="ignore").items()))
