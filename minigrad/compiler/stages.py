"""A step as pure programs, `(state, arguments) -> (state, results)`, to run away from Python.

State may change its form at first, as an optimizer's does when it is empty. Each form has a stage.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.errors import CompileError, Retrace
from minigrad.compiler.program import Var, form_of, mapped
from minigrad.compiler.replay import Run
from minigrad.compiler.sandbox import MISSING, Experience, Sandbox
from minigrad.compiler.tracer import Tracer, value_of
from minigrad.core.arrays import plain
from minigrad.core.shared import shared
from minigrad.engine.graph import Node
from minigrad.engine.tensor import Tensor

MOST_STAGES = 4
_NUMERIC = Tracer, Tensor, np.ndarray, np.generic, int, float


class Place(NamedTuple):
    """An attribute or an item of an object. The key `...` is all of an array or a list."""

    home: Any
    key: Any


class Recording(NamedTuple):
    inputs: list[Var]  # the state's numbers, then the arguments
    ops: list[Var]
    state: list[Any]  # afterwards. Like the results, these are variables and constants
    results: list[Any]
    fixed: dict[Var, Any]  # the values of all other inputs, generators among them
    returned: Any  # as the step gave it


def stages(
    step: Callable[..., Any], args: Sequence[Any], state: Sequence[tuple[Place, Any]]
) -> list[tuple[Any, Recording]]:
    """Return each stage's state and recording. The last stage follows itself.

    `state` lists places with their values. Any other place that the step changes is added.
    """
    found: list[tuple[Any, Recording]] = []
    places, values = [place for place, _ in state], [value for _, value in state]
    while len(found) < MOST_STAGES:
        run = _run(step, args, places, values)
        if news := _changed(run.box, places):
            return stages(
                step, args, [*state, *((place, mapped(_own, _read(*place))) for place in news)]
            )
        found.append(((places, values), _recording(run)))
        after = mapped(_real, run.twins[1][0])
        moving = [p for p, a, b in zip(places, values, after, strict=True) if _form(a) != _form(b)]
        if not moving:
            return found
        values = after
    home, key = moving[0]
    what = f"a {type(home).__name__}" if key is ... else f"{key!r} of a {type(home).__name__}"
    raise CompileError(f"the step cannot be compiled, since it keeps changing the size of {what}")


def record(step: Callable[..., Any], args: Sequence[Any], state: Any) -> Recording:
    """Record a step that reads a stage's `state`."""
    return _recording(_run(step, args, *state))


def numbers(tree: Any) -> list[Any]:
    """List the arrays and numbers in nested lists, tuples and dicts."""
    found: list[Any] = []
    mapped(found.append, tree)
    return [plain(x) for x in found if issubclass(type(x), _NUMERIC) and type(x) is not bool]


def _run(step: Any, args: Sequence[Any], places: list[Place], values: list[Any]) -> Run:
    carried = partial(_carried, step, [tuple(place) for place in places])
    experience = Experience()
    while (run := Run(carried, (values, *args), {}, experience, backend=None)).problem:
        if type(run.problem) is not Retrace:
            raise run.problem
    return run


def _carried(step: Any, places: list[Any], values: list[Any], *args: Any) -> Any:
    for (home, key), value in zip(places, mapped(_own, values), strict=True):
        if key is ...:
            home[... if isinstance(home, np.ndarray) else slice(None)] = value
        elif value is not _Absent:
            (dict.__setitem__ if isinstance(home, dict) else object.__setattr__)(home, key, value)
    result = step(*args)
    return mapped(_own, [_read(home, key) for home, key in places]), result


class _Absent:
    """The value of a place that the step has not made yet."""


def _read(home: Any, key: Any) -> Any:
    if key is ...:
        return home.copy()
    return home.get(key, _Absent) if isinstance(home, dict) else getattr(home, key, _Absent)


class _TensorOfAnEarlierStep:
    """Takes the place of a kept result. It may be overwritten, but gradients cannot go back."""


def _own(x: Any) -> Any:
    """A copy, since the step may write to it, and an input must stay an input."""
    if isinstance(x, Tensor):
        return _TensorOfAnEarlierStep() if x.requires_grad else Tensor(x.plain())
    return x.copy() if isinstance(x, np.ndarray) else x


def _changed(box: Sandbox, places: list[Place]) -> list[Place]:
    found = [Place(x, ...) for x, _, tracer in box.inputs.values() if tracer.written]
    for space in box.spaces:
        home = space.original
        keys = [key for key, x in space.now().items() if space.before.get(key, MISSING) is not x]
        if isinstance(home, Node):  # the rest is the engine's bookkeeping
            keys = [key for key in keys if key == "value"]
        if keys and home is not shared():
            found += [Place(home, key) for key in ([...] if isinstance(home, list) else keys)]
    known = {(id(home), key) for home, key in places}
    return [place for place in found if (id(place.home), place.key) not in known]


def _recording(run: Run) -> Recording:
    given, (state, result) = run.twins
    inputs, after, results = (
        [x.variable if type(x) is Tracer else x for x in numbers(tree)]
        for tree in (given, state, result)
    )
    fixed = {var: known.original for var, known in run.box.inputs.items() if var not in inputs}
    return Recording(inputs, run.box.trace.ops, after, results, fixed, result)


def _real(x: Any) -> Any:
    value = value_of(plain(x))
    if issubclass(type(x), Tensor):
        return Tensor(value)
    return value.copy() if type(value) is np.ndarray else value


def _form(tree: Any) -> Any:
    return mapped(
        lambda x: form_of(x) if numbers(x) or type(x) is _TensorOfAnEarlierStep else x, tree
    )
