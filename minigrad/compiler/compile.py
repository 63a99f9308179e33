"""`mg.compile`: when to replay, when to trace, and when to leave a call to the engine."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import update_wrapper
from types import MethodType
from typing import Any

import numpy as np

from minigrad.compiler.errors import CompileError, Retrace, RunEagerly
from minigrad.compiler.replay import build
from minigrad.compiler.run import Run
from minigrad.engine.nans import warn
from minigrad.tracing import current_trace

MOST_PROGRAMS = 16
# Tracing costs as much as many eager calls. After this many traces, each needs 100 such calls.
FREE_TRACES = 32
_tracing = threading.Lock()


@contextmanager
def _without_collection() -> Iterator[None]:
    """The collector would run other code amid the step, and take ever longer as the trace grows."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


class Compiled:
    """Callable like the step. `source` is the code that ran last."""

    def __init__(self, step: Callable[..., Any]) -> None:
        update_wrapper(self, step, updated=())
        self.__wrapped__ = step
        self._replays: tuple[Callable[[Any, Any], Any], ...] = ()  # the last one used comes first
        self._credit = float(FREE_TRACES)
        self._has_warned = False
        self._moving: set[str] = set()
        self._seen: dict[str, Any] = {}
        self._why_eager = "it has not been called yet"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for replay in (replays := self._replays):
            result = replay(args, kwargs)
            if result is not Retrace:
                if replay is not replays[0]:
                    self._replays = replay, *(other for other in replays if other is not replay)
                return self.__wrapped__(*args, **kwargs) if result is RunEagerly else result
        return self._first_call(args, kwargs)

    def _first_call(self, args: Any, kwargs: Any) -> Any:
        step, failure = self.__wrapped__, None
        self._credit += 0.01
        if self._credit >= 1 and not current_trace():
            try:
                replay = self._trace(args, kwargs)
            except CompileError:
                raise
            except Exception as error:  # if the step itself is at fault, it fails again below
                self._why_eager = f"{type(error).__name__}: {error}"
                failure = None if isinstance(error, RunEagerly) else self._why_eager
            else:
                self._replays = replay, *self._replays[: MOST_PROGRAMS - 1]
                if (result := replay(args, kwargs)) is not Retrace and result is not RunEagerly:
                    self._credit -= 1
                    return result
            self._credit -= 1
        elif self._replays and not self._has_warned and not current_trace():
            self._has_warned = True
            warn(
                f"the step was traced {FREE_TRACES} times, and now runs uncompiled when no program "
                "fits: it meets ever new shapes, objects or settings. Pass what changes as array "
                "or float arguments"
            )
        result = step(*args, **kwargs)
        if failure:
            warn(f"the step could not be traced, and ran uncompiled ({failure})")
        return result

    def _trace(self, args: Any, kwargs: Any) -> Callable[[Any, Any], Any]:
        runs: list[Run] = []
        with _tracing, _without_collection(), np.errstate(all="ignore"):
            while len(runs) < 2:
                known = len(self._moving)
                runs.append(Run(self.__wrapped__, args, kwargs, self._moving, self._seen))
                if len(self._moving) > known:
                    runs.clear()
            if runs[0].fingerprint() != runs[1].fingerprint():
                raise CompileError(
                    "two traces of the step differ, so it depends on randomness, a counter, the "
                    "clock or another changing state: compute that outside, and pass it in"
                )
            replay, source = build(runs[1], str(getattr(self, "__name__", "step")))
        vars(replay)["source"] = source
        return replay

    @property
    def source(self) -> str:
        if not self._replays:
            raise RuntimeError(f"the step has no source: {self._why_eager}")
        return str(vars(self._replays[0])["source"])

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return compile, (self.__wrapped__,)


def compile(step: Callable[..., Any]) -> Compiled:
    """Return a faster form of `step`, with the same results and the same effects on weights.

    It traces the step once for each signature, and then replays straight-line code, which
    `.source` shows. A step that a replay could not repeat faithfully raises CompileError.

    >>> from minigrad import grad
    >>> slope = compile(grad(lambda x: x * np.sin(x)))
    >>> print(slope(0.0))
    0.0
    """
    if not callable(step):
        raise TypeError(f"compile takes a function, not a {type(step).__name__}")
    return Compiled(step)


compile.__module__ = "minigrad"  # a pickled step names it
