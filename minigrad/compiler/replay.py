"""Traces one call, and turns it into a function: test the guards, compute, and only then commit."""

import contextvars
import inspect
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from minigrad.compiler.commit import Commit
from minigrad.compiler.errors import Abandon, CompileError, Retrace, RunEagerly
from minigrad.compiler.guards import are_apart, are_distinct
from minigrad.compiler.numpy_code.calls import with_quick_calls
from minigrad.compiler.numpy_code.floats import with_floats
from minigrad.compiler.numpy_code.memory import owners
from minigrad.compiler.numpy_code.source import Source
from minigrad.compiler.objects import Objects
from minigrad.compiler.optimise import optimised
from minigrad.compiler.program import Program
from minigrad.compiler.sandbox import Experience, Sandbox
from minigrad.compiler.trace import ERRSTATE, STRICT, faults_watched
from minigrad.core.primitive import INTERPRETER, interpreter
from minigrad.core.shared import SHARED, shared
from minigrad.engine.recording import is_recording
from minigrad.engine.trees import argument_name
from minigrad.engine.values import seal
from minigrad.seeding import generator

# Called with (args, kwargs). It returns Retrace or RunEagerly, the classes, if it does not apply.
Replay = Callable[[Any, Any], Any]


class _InATrace(type):
    """Any warning is a subclass of this in a thread that is tracing, and in no other."""

    def __subclasscheck__(cls, other: type) -> bool:
        if trace := interpreter():
            trace.problem = trace.problem or RunEagerly(f"it gives a {other.__name__}")
        return trace is not None


_TracedWarning: Any = _InATrace("TracedWarning", (Warning,), {})


@contextmanager
def _without_warnings() -> Iterator[None]:
    warnings.simplefilter("error", _TracedWarning)
    try:
        yield
    finally:
        with suppress(ValueError):
            warnings.filters.remove(("error", None, _TracedWarning, None, 0))  # type: ignore[attr-defined]


class Run:
    """One traced call. If it has a `problem`, its replay only tells when that would recur."""

    def __init__(self, step: Any, args: Any, kwargs: Any, experience: Experience) -> None:
        objects = Objects(experience)
        self.box, self.guards, self.source = objects.box, objects.guards, ""
        trace = self.box.trace
        try:
            with _without_warnings():
                commit = contextvars.copy_context().run(self._trace, objects, step, args, kwargs)
        except (Abandon, Exception) as error:
            trace.problem = trace.problem or error  # type: ignore[assignment]
        finally:
            trace.close()
        self.problem = trace.problem
        if not self.problem:
            self.replay = self._function(self._body(commit, str(getattr(step, "__name__", "step"))))
        elif isinstance(self.problem, CompileError):
            self.replay = self._function(["return RunEagerly"])

    def _trace(self, objects: Objects, step: Any, args: Any, kwargs: Any) -> Commit:
        box, guards = self.box, self.guards
        guards.require(f"{guards.call(is_recording)} is {is_recording()}")
        guards.require(
            f"'under' not in {guards.call(faults_watched, guards.call(ERRSTATE.get, 'None'))}"
        )
        if "under" in faults_watched(ERRSTATE.get(None)):
            box.trace.give_up("NumPy is to report underflows")
        generator(None)
        SHARED.set(box.visit(shared(), guards.const(shared()), ""))
        ERRSTATE.set(STRICT[ERRSTATE])
        INTERPRETER.set(box.trace)
        names = [f"a{i}" for i in range(len(args))]
        guards.lines[f"[{', '.join(names)}] = args"] = None
        args = [box.visit(x, names[i], argument_name(step, i), True) for i, x in enumerate(args)]
        guards.require(f"[*kwargs] == {[*kwargs]!r}" if kwargs else "not kwargs")
        kwargs = {key: box.visit(x, f"kwargs[{key!r}]", key, True) for key, x in kwargs.items()}
        box.trace.observer.top = inspect.currentframe()
        result = box.visit(step, guards.const(step), "step")(*args, **kwargs)
        box.trace.observer.name_variables()
        commit = Commit(box, objects.real_classes, result)
        _guard_aliases(box, commit)
        return commit

    def _body(self, commit: Commit, title: str) -> list[str]:
        box, const, call = self.box, self.guards.const, self.guards.call
        program = optimised(Program([*box.inputs], box.trace.ops, [x.var for x in commit.outputs]))
        for op in program.ops if not commit.stores[1:] else ():
            op.phase = "backward" if op.phase == "update" else op.phase
        of = owners(program.ops)
        sharers = Counter(owner for var in program.outputs for owner in of(var))
        program, lowered = with_floats(with_quick_calls(program))
        source = Source(title, program)
        self.source = source.text
        finishing = []
        for i, (var, output) in enumerate(zip(program.outputs, commit.outputs, strict=True)):
            if lowered.get(var, float) is not float:
                kind = np.array if lowered[var] is np.ndarray else lowered[var]
                finishing.append(
                    f"r{i} = {call(kind, f'r{i}') if kind is not np.float64 else f'{const(kind(1))} * r{i}'}"
                )
            elif var.type is np.ndarray:
                outer = {x for x in of(var) if x.primitive is None}
                is_shared = bool(outer) or any(sharers[x] > 1 for x in of(var))
                if is_shared if output.is_writable else not outer <= box.sealed:
                    finishing.append(f"r{i} = r{i}.copy('K')")
                finishing += [call(seal, f"r{i}")] * output.is_sealed
        codes = [box.inputs[x].code for x in program.inputs]
        arguments = [
            f"float({code})" if x in lowered else code
            for x, code in zip(program.inputs, codes, strict=True)
        ]
        rngs = [code for x, code in zip(program.inputs, codes, strict=True) if x.dtype is None]
        # The user's own ops see the caller's context, but with NumPy strict.
        context = (
            call(_strict_here)
            if any(op.primitive.has_effects for op in program.ops)
            else call(STRICT.copy)
        )
        results = ", ".join(f"r{i}" for i in range(len(program.outputs)))
        return [
            *(f"s{i} = {rng}.bit_generator.state" for i, rng in enumerate(rngs)),
            f"try: [{results}] = {context}.run({', '.join([const(source.function()), *arguments])})",
            "except Exception as error:",
            *(f"    {rng}.bit_generator.state = s{i}" for i, rng in enumerate(rngs)),
            "    return Retrace if type(error) is Retrace else RunEagerly",
            *finishing,
            *commit.builds,
            *commit.stores,
            f"return {commit.result}",
        ]

    def _function(self, body: list[str]) -> Replay:
        lines = ["try:", *(f"    {line}" for line in self.guards.lines)]
        lines += ["except Exception: return Retrace", *body]
        namespace = self.guards.constants | {"Retrace": Retrace, "RunEagerly": RunEagerly}
        text = "\n    ".join(["def replay(args, kwargs):", *lines])
        exec(compile(text, "<guards>", "exec"), namespace)
        replay: Replay = namespace["replay"]
        vars(replay)["source"] = self.source
        return replay


def _strict_here() -> contextvars.Context:
    context = contextvars.copy_context()
    context.run(ERRSTATE.set, STRICT[ERRSTATE])
    return context


def _guard_aliases(box: Sandbox, commit: Commit) -> None:
    """Things that had twins of their own must still be apart, wherever that could show."""
    guards, is_compared = box.guards, box.experience.tests_identity
    loose = {
        x.code: x.original
        for x in box.loose
        if is_compared or type(x.original) in commit.changed_types
    }
    if loose:
        kinds, own = set(map(type, loose.values())), set(map(id, loose.values()))
        fixed = frozenset(
            i for i, x in box.known.items() if type(x.original) in kinds and i not in own
        )
        guards.require(guards.call(are_distinct, guards.const(fixed), *loose))
    arrays = {
        x.code: x.original
        for var, x in box.inputs.items()
        if var.type is np.ndarray and var not in box.sealed
    }
    for var, x in box.inputs.items() if box.trace.uses_layouts else ():
        if var.shape:
            guards.require(f"{x.code}.strides == {var.strides}")
    if commit.written:
        ordered = {code: arrays[code] for code in commit.written} | arrays
        if not are_apart(len(commit.written), *ordered.values()):
            box.trace.fail("writes to an array that shares memory with another one from outside")
        guards.require(guards.call(are_apart, str(len(commit.written)), *ordered))
        guards.require(" and ".join(f"{code}.flags.writeable" for code in commit.written))
