"""All that a replay knows of this back end: a Python function that runs a program."""

import struct
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np

from minigrad.compiler.errors import RunEagerly
from minigrad.compiler.guards import Guards
from minigrad.compiler.native.helpers import helped
from minigrad.compiler.native.linking import LINE, lay_out, module_text
from minigrad.compiler.native.machine import compiled
from minigrad.compiler.native.pauses import ByNumpy, Held, blank, in_order
from minigrad.compiler.native.translation import Translation
from minigrad.compiler.native.values import Unsupported, Value
from minigrad.compiler.program import WEAK, Program, Var
from minigrad.compiler.trace import strict_contexts

OPS_PER_PAUSE = 8  # handing an op back to NumPy takes as long as native code saves on so many
MOST_MISSES = 100  # faults in a row. Then a NaN is likely to be meant, and NumPy keeps the work
# Each call has an arena of its own, so that threads may share the function.
_SOURCE = """def run({inputs}):
    try:
        arena = {spare}.pop()
    except IndexError:
        arena = {new_arena}()
    {pack}(arena, 0, {given})
    table = [arena, {slots}]
    if at := {call}(table, 0):
        {resume}(table, at)
    [{numbers}] = {unpack}(arena, {start})
    {spare}.append(arena)
    {misses}.clear()
    return [{results}]"""


def function_for(program: Program, arguments: Sequence[Any], must_pay: bool) -> Any:
    """Return a function from the inputs to the outputs, which raises at any fault, or else None."""
    try:
        made = Translation(program, arguments)
    except Unsupported:
        return None
    works = [getattr(step, "work", None) for step in made.steps]
    pauses = sum(type(work) is ByNumpy for work in works)
    if program.minds_underflow or (must_pay and pauses * OPS_PER_PAUSE > len(program.ops)):
        return None

    names, known = {x: f"x{k}" for k, x in enumerate(program.inputs)}, Guards()
    given = {names[var]: x for var, x in made.inputs.items() if _is_number(x)}
    for var, address in made.generators.items():
        given[f"{names[var]}.bit_generator.ctypes.bit_generator.value"] = address
    outputs = list(zip(program.outputs, made.results, strict=True))
    numbers = {var: x for var, x in outputs if var not in names and _is_number(x)}
    names |= {var: f"n{k}" for k, var in enumerate(numbers)}
    size = lay_out(made.steps, [x.buffer for x in (*given.values(), *numbers.values())])
    call = compiled(module_text(made.steps))
    if any(getattr(step, "parts", 1) > 1 for step in made.steps):
        call = partial(helped, call)
    if made.generators:
        call = partial(_with_locks, call, [made.inputs[var].slot for var in made.generators])

    def slot(source: Any) -> str:
        if type(source) is Value:  # an output
            if blank(source).flags.c_contiguous:
                return known.call(np.empty, str(source.shape), known.const(source.dtype))
            return known.call(blank, known.const(source))
        if type(source) is not Var:
            return "arena" if source is None else known.const(source)
        if type(x := made.inputs[source]) is Held:
            return names[source]
        sides = zip(x.steps, source.strides, strict=True)
        strides = tuple(step * x.dtype.itemsize or any_will_do for step, any_will_do in sides)
        ordered = known.call(in_order, name := names[source], known.const(x))
        return f"{name} if {name}.strides == {strides} else {ordered}"

    def result(var: Var, x: Any) -> str:
        if var in numbers and var.type not in WEAK:
            number = known.call(var.dtype.type, names[var])
            return known.call(np.array, number) if var.type is np.ndarray else number
        return names.get(var) or f"table[{x.slot if type(x) is Held else x.buffer.slot}]"

    text = _SOURCE.format(
        inputs=", ".join(names[x] for x in program.inputs),
        spare=known.const([]),
        misses=known.const(misses := list[None]()),
        new_arena=known.const(partial(_arena, size, misses)),
        pack=known.const(_packing(given.values()).pack_into),
        given=", ".join(given),
        slots=", ".join(map(slot, made.slots[1:])),
        call=known.const(call),
        resume=known.const(partial(_resume, call, works, strict_contexts(program))),
        numbers=", ".join(names[var] for var in numbers),
        unpack=known.const(_packing(numbers.values()).unpack_from),
        start=_packing(given.values()).size,
        results=", ".join(result(var, x) for var, x in outputs),
    )
    exec(compile(text, "<native step>", "exec"), known.constants)
    return known.constants["run"]


def _is_number(x: Any) -> bool:
    return type(x) is Value and not x.shape


def _packing(numbers: Iterable[Value]) -> struct.Struct:
    codes = {"i1": "b", "i2": "h", "i4": "i", "i8": "q", "f4": "f", "f8": "d", "b1": "?"}
    return struct.Struct("=" + "".join(codes[x.dtype.str[1:]] for x in numbers))


def _arena(size: int, misses: list[None]) -> np.ndarray:
    """A call that fails does not give its arena back, so the next one comes here."""
    if len(misses) >= MOST_MISSES:
        raise RunEagerly
    misses.append(None)
    memory = np.zeros(size + 2 * LINE, np.uint8)
    return memory[-memory.ctypes.data % LINE :]


def _with_locks(call: Any, slots: list[int], table: list[Any], at: int) -> Any:
    with ExitStack() as stack:
        for lock in sorted({table[slot].bit_generator.lock for slot in slots}, key=id):
            stack.enter_context(lock)
        return call(table, at)


def _resume(call: Any, works: list[Any], contexts: Any, table: list[Any], at: int) -> None:
    context = contexts()
    while at > 0:
        if work := works[at - 1]:
            context.run(work, table)
        at = call(table, at)
    if at:
        raise RunEagerly
