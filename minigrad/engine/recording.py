"""The switch that turns recording off."""

import inspect
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")

# What the switch was before each open block, so that one block object can be shared and nested.
_blocks: ContextVar[tuple[bool, ...]] = ContextVar("blocks", default=())
_recording = ContextVar("recording", default=True)
is_recording = _recording.get


class Recording:
    """A block or decorator that turns recording on or off, in this thread or asyncio task."""

    def __init__(self, on: bool) -> None:
        self.on = on

    def __enter__(self) -> None:
        _blocks.set((*_blocks.get(), is_recording()))
        _recording.set(self.on)

    def __exit__(self, *error: object) -> None:
        *outer, before = _blocks.get()
        _blocks.set(tuple(outer))
        _recording.set(before)

    def __call__(self, f: Callable[P, R]) -> Callable[P, R]:
        lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
        if any(test(f) for test in lazy):
            raise TypeError(
                f"{f.__name__} runs after its call returns, when a decorator has no effect: "
                "put `with mg.no_grad():` inside it"
            )

        @wraps(f)
        def wrapped(*args: P.args, **kwargs: P.kwargs) -> R:
            with self:
                return f(*args, **kwargs)

        return wrapped


def no_grad() -> Recording:
    """Record nothing inside the block or decorated function, in this thread or asyncio task.

    >>> import minigrad as mg
    >>> with mg.no_grad():
    ...     (mg.scalar(3.0) * 2).requires_grad
    False
    """
    return Recording(False)
