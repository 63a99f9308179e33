"""`mg.compile`: when to replay, when to trace, and when to leave a call to the engine."""

import gc
import threading
from collections.abc import Callable
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

from minigrad.alerts import warn
from minigrad.compiler.choice import native
from minigrad.compiler.errors import CompileError, Retrace, RunEagerly, definition_of, users_line
from minigrad.compiler.replay import Replay, Run, TurnNative
from minigrad.compiler.sandbox import Experience
from minigrad.core.primitive import interpreter
from minigrad.engine.batches.batch import Levels

MOST_PROGRAMS = 16
# Tracing costs as much as many eager calls. After this many traces, each needs 100 such calls.
FREE_TRACES = 32
MOST_FALLBACKS = 100  # in a row, before the user is told
_tracing = threading.RLock()


class Compiled:
    """Callable like the step. `source` is the code that ran last."""

    def __init__(
        self,
        step: Callable[..., Any],
        backend: str | None = None,
        strict: bool = False,
        report: Callable[[str], Any] = warn,
    ) -> None:
        update_wrapper(self, step, updated=())
        self.__wrapped__, self._strict, self._report = step, strict, report
        self._backend = backend
        self._replays: tuple[Replay, ...] = ()  # the last one used comes first
        self._refusals: tuple[Replay, ...] = ()
        self._experience, self._credit = Experience(), float(FREE_TRACES)
        self._fallbacks = 0
        self._has_reported, self._why_eager = False, "it has not been called yet"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        for replay in (replays := self._replays):
            result = replay(args, kwargs)
            if result is not Retrace:
                if replay is not replays[0]:
                    self._replays = replay, *(other for other in replays if other is not replay)
                if result is RunEagerly:
                    return self._fall_back(args, kwargs)
                if result is TurnNative:
                    self._replays, self._credit = self._replays[1:], self._credit + 1
                    return self._first_call(args, kwargs, "best")
                self._fallbacks = 0
                return result
        is_inner = interpreter() or Levels().open  # it is part of a trace, or of a `vmap`
        if is_inner or any(refusal(args, kwargs) is RunEagerly for refusal in self._refusals):
            return self.__wrapped__(*args, **kwargs)
        return self._first_call(args, kwargs, self._backend or "auto")

    def _first_call(self, args: Any, kwargs: Any, backend: str) -> Any:
        self._credit += 0.01
        if self._credit < 1:
            if not self._why_eager:
                cause, line = self._experience.cause
                self._complain(
                    f"the step was traced {FREE_TRACES} times, since {cause} keeps changing. "
                    f"Pass what changes as array or float arguments{line}"
                )
            return self._fall_back(args, kwargs)
        run = self._traced(args, kwargs, backend)
        problem = run.problem
        self._why_eager = "" if problem is None else f"{type(problem).__name__}: {problem}"
        if isinstance(problem, CompileError):
            self._complain(str(problem))
            self._refusals = run.replay, *self._refusals[: MOST_PROGRAMS - 1]
        self._credit -= 1
        if problem is None:
            self._replays = run.replay, *self._replays[: MOST_PROGRAMS - 1]
            result = run.replay(args, kwargs)
            if all(result is not sign for sign in (Retrace, RunEagerly, TurnNative)):
                self._fallbacks = 0
                return result
        result = self._fall_back(args, kwargs)  # if the step itself is at fault, it fails here
        if not isinstance(problem, CompileError | RunEagerly | FloatingPointError | None):
            cause = f"its trace ends in {self._why_eager}{users_line(problem)}"
            self._complain(f"the step cannot be compiled, since {cause}")
        return result

    def _fall_back(self, args: Any, kwargs: Any) -> Any:
        self._fallbacks += 1
        if self._fallbacks % MOST_FALLBACKS == 0 and not self._has_reported:
            problem = self._traced(args, kwargs, "numpy").problem
            cause = str(problem or "it meets a NaN, an infinity or a warning")
            if "\n" not in cause:
                cause += (problem and users_line(problem)) or definition_of(self.__wrapped__)
            self._complain(f"the step has not been replayed in {MOST_FALLBACKS} calls: {cause}")
        return self.__wrapped__(*args, **kwargs)

    def _traced(self, args: Any, kwargs: Any, backend: str) -> Run:
        with _tracing:
            # The collector would run other code amid the step, and take ever longer as it grows.
            was_collecting = gc.isenabled()
            gc.disable()
            try:
                while True:
                    run = Run(self.__wrapped__, args, kwargs, self._experience, backend)
                    if type(run.problem) is not Retrace:
                        return run
            finally:
                if was_collecting:
                    gc.enable()

    def _complain(self, problem: str) -> None:
        if self._strict:
            raise CompileError(problem)
        if not self._has_reported:
            self._has_reported = True
            first, newline, line = problem.partition("\n")
            self._report(f"{first}. It runs uncompiled{newline}{line}")

    @property
    def source(self) -> str:
        if not self._replays:
            raise RuntimeError(f"the step has no source: {self._why_eager}")
        return str(vars(self._replays[0])["source"]())

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        return partial(compile, backend=self._backend, strict=self._strict), (self.__wrapped__,)


def ignore(problem: str) -> None:
    """The `report` for minigrad's own steps: one that cannot be compiled is only slower."""


def compile(
    step: Callable[..., Any], *, backend: str | None = None, strict: bool = False
) -> Compiled:
    """Return a faster form of `step`, with the same results, effects, warnings and errors.

    It traces the step, and then replays straight-line code, which `.source` shows. A step that is
    not known to be safe runs uncompiled with one warning, or raises CompileError if `strict`.
    `backend` is "numpy" or "native". By default it turns native once that has come to pay.

    >>> import numpy as np
    >>> from minigrad import grad
    >>> slope = compile(grad(lambda x: x * np.sin(x)))
    >>> print(slope(0.0))
    0.0
    """
    if not callable(step):
        raise TypeError(f"compile takes a function, not a {type(step).__name__}")
    if backend not in (None, "numpy", "native"):
        raise ValueError(f'backend must be "numpy", "native" or None, not {backend!r}')
    if backend == "native":
        native()
    return Compiled(step, backend, strict)


compile.__module__ = "minigrad"  # a pickled step names it
