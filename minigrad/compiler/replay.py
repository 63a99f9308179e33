"""Turns a run into a function: test the guards, compute, and only then make the changes."""

import contextvars
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from minigrad.compiler.errors import CompileError, Retrace, RunEagerly
from minigrad.compiler.floats import with_floats
from minigrad.compiler.memory import is_fresh, owners
from minigrad.compiler.optimise import live, simplified, with_array_scalars
from minigrad.compiler.run import Run, Value
from minigrad.compiler.source import Source
from minigrad.engine.graph import Constant, Node, tick
from minigrad.engine.leaf import PASSES, Leaf
from minigrad.engine.recording import is_recording
from minigrad.engine.tensor import Tensor, handle
from minigrad.engine.values import seal
from minigrad.rules.primitive import Primitive
from minigrad.seeding import generator


def _no_graph(*_: Any) -> Any:
    raise RuntimeError(
        "a compiled step keeps no graph, so no gradient can flow through its result: "
        "call backward() inside the step, or .detach() the result"
    )


_COMPILED = Primitive("compiled", lambda x: x, _no_graph)
_PARENTS = (Leaf(np.float64(0), tracked=True),)


def tensor(value: Any, is_tracked: bool, maker: Primitive | None, name: str | None) -> Tensor:
    """Return a result. If it was tracked, a gradient that reaches it later is an error."""
    node = Node(_COMPILED, _PARENTS, (value,), {}, value) if is_tracked else Constant(value, maker)
    node.name = name
    return handle(node)


def same(a: Any, b: Any) -> bool:
    return type(a) is type(b) and a == b


def build(run: Run, title: str) -> tuple[Callable[[Any, Any], Any], str]:
    """Return the replay and its source. It returns Retrace or RunEagerly if it does not apply."""
    world = run.world
    ops, replaced = simplified(run.trace.ops)
    outputs = list(dict.fromkeys(replaced.get(var, var) for var in run.outputs()))
    ops = live(ops, outputs)
    used = {x for op in ops for x in op.operands()} | set(outputs)
    inputs = [var for var in world.inputs if var in used]
    if counters := [path for var, path in run.counters.items() if var in used]:
        raise CompileError(
            f"the step changes the Python number {counters[0]} and depends on it, but a replay "
            "would not count on: pass it as an argument, or hold it as a NumPy number"
        )
    if not run.writes:
        for op in ops:
            op.phase = "backward" if op.phase == "update" else op.phase
    of = owners(ops)
    sharers = Counter(owner for var in run.outputs() for owner in of(replaced.get(var, var)))
    ops, lowered = with_floats(inputs, with_array_scalars(ops))
    source = Source(title, inputs, ops, outputs)
    numbers = {var: i for i, var in enumerate(outputs)}

    def built(value: Value) -> str:
        parts = []
        for var, is_kept in value.parts:
            var = replaced.get(var, var)
            code = f"r{numbers[var]}"
            if var in lowered:
                code = (
                    f"ONE * {code}"
                    if lowered[var] is np.float64
                    else f"{world.const(lowered[var])}({code})"
                )
            elif var.shape:
                is_safe = (
                    world.borrowed.isdisjoint(of(var))
                    if is_kept
                    else is_fresh(var) and sharers[var] == 1
                )
                code = code if is_safe else f"{code}.copy('K')"
                code = f"seal({code})" if is_kept else code
            parts.append(code)
        return value.code.format(*parts)

    arguments = "".join(
        f", float({world.inputs[var]})" if var in lowered else f", {world.inputs[var]}"
        for var in inputs
    )
    rngs = [
        f"generator({world.const(rng)}).bit_generator"
        for rng in dict.fromkeys(run.trace.generators)
    ]
    lines = [
        "def replay(args, kwargs):",
        "    latest = PASSES.latest",
        "    try:",
        f"        if is_recording() is not {is_recording()}: return Retrace",
        *(f"        {line}" for line in world.guards.source()),
        "    except Exception: return Retrace",
        *(f"    s{i} = {rng}.state" for i, rng in enumerate(rngs)),
        f"    try: [{', '.join(f'r{i}' for i in numbers.values())}] = strictly(compute{arguments})",
        "    except Exception as error:",
        *(f"        {rng}.state = s{i}" for i, rng in enumerate(rngs)),
        "        return Retrace if type(error) is Retrace else RunEagerly",
        *(f"    {target} = {built(value)}" for target, value in run.writes),
        f"    return {built(run.result)}",
    ]
    exec(compile(source.text, "<compiled step>", "exec"), source.namespace)
    # Here any floating-point fault raises, so that eager mode can deal with it in its own way.
    strict = contextvars.Context()
    strict.run(np.seterr, all="raise", under="ignore")
    namespace = dict(world.guards.constants)
    namespace |= {"compute": source.namespace[source.name], "strictly": strict.run}
    namespace |= {f.__name__: f for f in (Retrace, RunEagerly, tensor, same, seal, generator)}
    namespace |= {
        "is_recording": is_recording,
        "tick": tick,
        "PASSES": PASSES,
        "ONE": np.float64(1),
    }
    exec(compile("\n".join(lines), "<guards>", "exec"), namespace)
    return namespace["replay"], source.text
