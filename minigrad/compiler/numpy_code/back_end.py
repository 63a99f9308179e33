"""All that a replay knows of this back end: the source that runs a program."""

import contextvars
from collections import Counter
from collections.abc import Mapping, Set
from functools import partial

import numpy as np

from minigrad.compiler.guards import Guards
from minigrad.compiler.numpy_code.calls import with_quick_calls
from minigrad.compiler.numpy_code.floats import with_floats
from minigrad.compiler.numpy_code.memory import owners
from minigrad.compiler.numpy_code.source import Source
from minigrad.compiler.program import WEAK, Code, Output, Program, Var
from minigrad.compiler.trace import STRICT
from minigrad.core.shared import ERRSTATE, context_with
from minigrad.engine.values import seal

_ONE = np.float64(1)  # a product with it is the quickest way to a NumPy number


def code_for(
    title: str,
    program: Program,
    inputs: Mapping[Var, str],
    sealed: Set[Var],
    outputs: list[Output],
    guards: Guards,
) -> Code:
    """`inputs` has the source of each input. Nobody can write to the `sealed` ones."""
    of = owners(program.ops)
    sharers = Counter(owner for var in program.outputs for owner in of(var))
    program = with_quick_calls(program)
    program, lowered = (program, {}) if program.minds_underflow else with_floats(program)
    finishing = []
    for var, (name, _, is_writable, is_sealed) in zip(program.outputs, outputs, strict=True):
        if (kind := lowered.get(var, float)) is np.float64:
            finishing.append(f"{name} = {guards.const(_ONE)} * {name}")
        elif kind is not float:
            finishing.append(
                f"{name} = {guards.call(np.array if kind is np.ndarray else kind, name)}"
            )
        elif var.type is np.ndarray:
            outer = {x for x in of(var) if x.primitive is None}
            is_shared = bool(outer) or any(sharers[x] > 1 for x in of(var))
            if is_shared if is_writable else not outer <= sealed:
                finishing.append(f"{name} = {name}.copy('K')")
            finishing += [guards.call(seal, name)] * is_sealed
    source = Source(title, program)
    arguments = [f"float({inputs[x]})" if x in lowered else inputs[x] for x in program.inputs]
    function = guards.const(source.function())
    if all(x.type in WEAK for x in (*program.inputs, *program.ops)):  # NumPy has no part in it
        call = f"{function}({', '.join(arguments)})"
    else:
        has_users_ops = any(op.primitive.has_effects for op in program.ops)
        strict = context_with(all="raise") if program.minds_underflow else STRICT
        context = guards.call(partial(_here, strict) if has_users_ops else strict.copy)
        call = f"{context}.run({', '.join([function, *arguments])})"
    return Code(source.text, f"[{', '.join(x.name for x in outputs)}] = {call}", finishing)


def _here(strict: contextvars.Context) -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(ERRSTATE.set, strict[ERRSTATE])
    return context
