"""All that a replay knows of this back end: the source that runs a program."""

from collections.abc import Callable
from functools import partial

import numpy as np

from minigrad.compiler.guards import Guards
from minigrad.compiler.numpy_code.calls import with_quick_calls
from minigrad.compiler.numpy_code.floats import with_floats
from minigrad.compiler.numpy_code.source import Source, tidied
from minigrad.compiler.program import WEAK, Program, Var
from minigrad.compiler.trace import strict_contexts

_ONE = np.float64(1)  # a product with it is the quickest way to a NumPy number


def code_for(
    title: str, program: Program, inputs: dict[Var, str], outputs: list[str], guards: Guards
) -> tuple[Callable[[], str], list[str]]:
    """Return a way to the text for the user, and statements that compute the named `outputs`.

    `inputs` has the source of each input. The statements change nothing, and may raise.
    """
    program = with_quick_calls(program)
    program, lowered = (program, {}) if program.minds_underflow else with_floats(program)
    source = Source(title, program)
    arguments = [f"float({inputs[x]})" if x in lowered else inputs[x] for x in program.inputs]
    function = guards.const(source.function())
    if all(x.type in WEAK for x in (*program.inputs, *program.ops)):  # NumPy has no part in it
        call = f"{function}({', '.join(arguments)})"
    else:
        context = guards.call(strict_contexts(program))
        call = f"{context}.run({', '.join([function, *arguments])})"
    lines = [f"[{', '.join(outputs)}] = {call}"]
    for name, var in zip(outputs, program.outputs, strict=True):
        if (kind := lowered.get(var, float)) is np.float64:
            lines.append(f"{name} = {guards.const(_ONE)} * {name}")
        elif kind is not float:
            lines.append(f"{name} = {guards.call(np.array if kind is np.ndarray else kind, name)}")
    return partial(tidied, source.text), lines
