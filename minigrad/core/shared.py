"""The little that all tensors and models share. A context may have a copy of its own."""

from contextvars import ContextVar
from typing import Any


class Shared:
    __slots__ = ("passes", "rng")
    scheduled = ("passes",)

    def __init__(self) -> None:
        self.passes = 0  # backward passes so far
        self.rng: Any = None  # the generator that `rng=None` stands for


SHARED = ContextVar("shared", default=Shared())  # noqa: B039
shared = SHARED.get
