"""The switch that turns recording off."""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import wraps
from types import FrameType
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


class _Pause:
    """One stay in a `no_grad` block. In a generator, it holds only while that is running."""

    def __init__(self, block: object, generator: FrameType | None) -> None:
        self.block, self.generator, self.is_over = block, generator, False

    def holds(self) -> bool:
        return not self.is_over and (self.generator is None or self.generator in _stack())


_pauses: ContextVar[tuple[_Pause, ...]] = ContextVar("pauses", default=())
open_pauses = _pauses.get  # if there are none, a hot path need not call `is_recording`


def is_recording() -> bool:
    pauses = _pauses.get()
    return not pauses or not any(map(_Pause.holds, pauses))


class Recording:
    """A block of minigrad's own that sets the switch, whatever blocks are open around it."""

    def __init__(self, on: bool) -> None:
        self.pauses = () if on else (_Pause(self, None),)

    def __enter__(self) -> None:
        self.token = _pauses.set(self.pauses)

    def __exit__(self, *error: object) -> None:
        _pauses.reset(self.token)


class no_grad:
    """Record nothing inside the block or decorated function, in this thread or asyncio task.

    >>> import minigrad as mg
    >>> with mg.no_grad():
    ...     (mg.scalar(3.0) * 2).requires_grad
    False
    """

    def __enter__(self) -> None:
        _pauses.set((*_pauses.get(), _Pause(self, _entering_generator())))

    def __exit__(self, *error: object) -> None:
        # Generators leave their blocks in any order, and tasks keep a copy of the tuple.
        for pause in reversed(_pauses.get()):
            if pause.block is self and pause.holds():
                pause.is_over = True
                break
        _pauses.set(tuple(pause for pause in _pauses.get() if not pause.is_over))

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


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _entering_generator() -> FrameType | None:
    """Return the frame of the nearest running generator, whose `yield` suspends the block.

    One that `contextmanager` runs, or any other context manager, enters for its caller.
    """
    found, is_driven = None, False
    for frame in _stack():
        if frame.f_code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR):
            found, is_driven = found or frame, True
        elif is_driven and frame.f_code.co_name not in ("__enter__", "__aenter__"):
            return found
        else:
            found, is_driven = None, False
    return found
