"""A loop that a trace records once, however often it runs. Only the native back end takes one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.compiler.attributes import attributes
from minigrad.compiler.errors import Retrace
from minigrad.compiler.program import Var, mapped, owners
from minigrad.compiler.sandbox import MISSING, Sandbox
from minigrad.compiler.tracer import Tracer, value_of
from minigrad.core.primitive import Primitive, interpreter

_UNREAD: Any = object()


class _Marker(Primitive):
    has_effects = True


begin = _Marker(lambda times: 0, name="begin")  # gives the number of each pass
collect = _Marker(lambda k, row, most: np.repeat(row[None], most, 0), name="collect")
end = _Marker(lambda k, stop, olds, news: None, name="end")  # each old input takes its new value


def repeat(body: Callable[[Any], tuple[Any, Any]], times: Any, most: int = 0) -> tuple[Any, Any]:
    """Call `body(k)` for k = 0, 1, …: at least once, and at most `times` times.

    `body` returns an array or None, and whether to stop. This returns those arrays, as the first
    of `most` rows, and the number of calls.
    """
    if not (trace := interpreter()):
        rows = None
        for k in range(times):
            row, stop = body(k)
            if row is not None:
                rows = collect.forward(k, row, most) if rows is None else rows
                rows[k] = row
            if stop:
                break
        return rows, k + 1

    def marked(primitive: Primitive, *args: Any) -> Any:
        result = primitive.forward(*map(value_of, args))
        trace.ops.append(var := Var(result, primitive, mapped(_variable, args)))
        var.is_varying = True
        return Tracer(trace, var, result)

    before, used = _state(trace.sandbox), {x for op in trace.ops for x in op.operands}
    row, stop = body(k := marked(begin, times))
    rows = None if row is None else marked(collect, k, row, most)
    carried = _carried(trace.sandbox, before, used)
    marked(end, k, stop, [*carried], [*carried.values()])
    return rows, k + 1


def _variable(x: Any) -> Any:
    return x.variable if type(x) is Tracer else x


def _state(box: Sandbox) -> dict[Any, tuple[Any, Any]]:
    """Return what each place that the step has reached held at first, and what it holds now."""
    found: dict[Any, Any] = {var: (var, x.twin.variable) for var, x in box.inputs.items()}
    found |= {code: (0, len(added) and added) for code, added in box.logs}
    for number, space in enumerate(box.spaces):
        now = space.now()
        for key in {*space.before, *now}:
            is_overwritten = key not in space.before and key in attributes(space.original)
            first = _UNREAD if is_overwritten else space.before.get(key, MISSING)
            found[number, key] = _variable(first), _variable(now.get(key, MISSING))
    return found


def _carried(box: Sandbox, before: dict[Any, Any], used: set[Var]) -> dict[Var, Var]:
    """Return the new value of each input. In nothing else may one pass differ from the next."""
    carried: dict[Var, Var] = {}
    for place, (first, new) in (after := _state(box)).items():
        if (old := before[place][1] if place in before else first) is new or old is _UNREAD:
            continue
        seen = box.experience.last_seen.items() if type(old) in (int, float) else ()
        if counters := {where for where, sign in seen if sign == repr(old)} - box.experience.moving:
            box.experience.moving |= counters
            box.trace.stop(Retrace())
        are_alike = type(old) is type(new) is Var and _form(old) == _form(new)
        if not are_alike or old.primitive or old in used or carried.setdefault(old, new) is not new:
            box.trace.fail("changes more than numbers in a loop")
    # Such a place would end with what the first pass put there, or would change along with another.
    of, kept = owners(box.trace.ops), (after[x][1] for x in after.keys() - box.inputs.keys())
    if any(carried.keys() & {x, *of(x)} for x in kept if type(x) is Var):
        box.trace.fail("keeps an old value in a loop")
    arrays = [x for x in carried.values() if x.type is np.ndarray]
    if len(set(arrays)) < len(arrays):
        box.trace.fail("makes two arrays one in a loop")
    return carried


def _form(x: Var) -> Any:
    return x.type, x.shape, x.dtype
