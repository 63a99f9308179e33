"""The switch that turns recording off."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_recording = ContextVar("recording", default=True)
is_recording = _recording.get


@contextmanager
def no_grad() -> Iterator[None]:
    """Record nothing inside the block or decorated function, in this thread or asyncio task.

    >>> import minigrad as mg
    >>> with mg.no_grad():
    ...     (mg.scalar(3.0) * 2).requires_grad
    False
    """
    token = _recording.set(False)
    try:
        yield
    finally:
        _recording.reset(token)
