"""Traces one call, and turns it into a function: test the guards, compute, and only then commit."""

import contextvars
import inspect
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np

from minigrad.compiler.choice import calls_to_repay, native
from minigrad.compiler.commit import Commit
from minigrad.compiler.errors import (
    Abandon,
    CompileError,
    Retrace,
    RunEagerly,
    definition_of,
    without_warnings,
)
from minigrad.compiler.guards import are_apart, are_distinct
from minigrad.compiler.loops import begin
from minigrad.compiler.numpy_code.back_end import code_for
from minigrad.compiler.objects import twin_of
from minigrad.compiler.optimise import live
from minigrad.compiler.program import Program
from minigrad.compiler.sandbox import Experience, Sandbox
from minigrad.compiler.trace import STRICT, faults_watched
from minigrad.core.primitive import INTERPRETER
from minigrad.core.shared import ERRSTATE, SHARED, shared
from minigrad.engine.recording import is_recording, open_pauses
from minigrad.engine.tensor import Tensor
from minigrad.engine.trees import argument_name
from minigrad.seeding import generator

# Called with (args, kwargs). It returns Retrace or RunEagerly, the classes, if it does not apply.
Replay = Callable[[Any, Any], Any]


class TurnNative:
    """What a replay returns once, when it has been used so often that native code will pay."""


class Run:
    """One traced call. If it has a `problem`, its replay only tells when that would recur.

    `backend` is "numpy", "native", or "best" for native code unless NumPy has too much to do in it.
    "auto" is "numpy" until TurnNative. With None there is only the trace.
    """

    def __init__(
        self, step: Any, args: Any, kwargs: Any, experience: Experience, backend: str | None
    ) -> None:
        self.box, self._backend = Sandbox(experience, twin_of), backend
        self.source: Callable[[], str] = str
        self.guards, trace = self.box.guards, self.box.trace
        try:
            with without_warnings():
                commit = contextvars.copy_context().run(self._trace, step, args, kwargs)
        except (Abandon, Exception) as error:
            trace.problem = trace.problem or error  # type: ignore[assignment]
        finally:
            trace.close()
        self.problem = trace.problem
        if backend and not self.problem:
            self.replay = self._function(self._body(commit, str(getattr(step, "__name__", "step"))))
        elif isinstance(self.problem, CompileError):
            self.replay = self._function(["return RunEagerly"])

    def _trace(self, step: Any, args: Any, kwargs: Any) -> Commit:
        box, guards = self.box, self.guards
        recording = f"(not {guards.call(open_pauses)} or {guards.call(is_recording)})"
        guards.require(recording if is_recording() else f"not {recording}")
        errstate = guards.local(guards.call(ERRSTATE.get, "None"))
        guards.require(f"not {errstate} or 'under' not in {guards.call(faults_watched, errstate)}")
        if "under" in faults_watched(ERRSTATE.get(None)):
            box.trace.give_up("NumPy is to report underflows")
        generator(None)
        SHARED.set(box.visit_fixed(shared(), ""))
        ERRSTATE.set(STRICT[ERRSTATE])
        INTERPRETER.set(box.trace)
        names = [f"a{i}" for i in range(len(args))]
        guards.lines[f"[{', '.join(names)}] = args"] = None
        args = [box.visit(x, names[i], argument_name(step, i), True) for i, x in enumerate(args)]
        guards.require(f"[*kwargs] == {[*kwargs]!r}" if kwargs else "not kwargs")
        kwargs = {key: box.visit(x, f"kwargs[{key!r}]", key, True) for key, x in kwargs.items()}
        box.trace.observer.top = inspect.currentframe()
        result = box.visit_fixed(step, "step")(*args, **kwargs)
        self.twins = args, result
        box.trace.observer.name_variables()
        box.trace.line = box.untraced(definition_of, step)
        commit = Commit(box, result)
        _guard_aliases(box, commit)
        return commit

    def _body(self, commit: Commit, title: str) -> list[str]:
        box = self.box
        outputs = [*commit.outputs.values()]
        program = live(Program([*box.inputs], box.trace.ops, outputs, box.trace.minds_underflow))
        for op in program.ops if not commit.stores else ():
            op.phase = "backward" if op.phase == "update" else op.phase
        inputs = {x: box.inputs[x].code for x in program.inputs}
        states = [f"{code}.bit_generator.state" for x, code in inputs.items() if x.dtype is None]
        rewinds = [f"    {state} = s{i}" for i, state in enumerate(states)]
        function, countdown = None, []
        if self._backend == "auto" and (calls := calls_to_repay(program)) > 0:
            left = self.guards.call(next, self.guards.const(count(calls, -1)))
            countdown = [f"if not {left}: return {self.guards.const(TurnNative)}"]
        elif self._backend in ("native", "best"):
            arguments = [box.inputs[x].original for x in program.inputs]
            function = native().function_for(program, arguments, must_pay=self._backend == "best")
        run = ["raise RunEagerly"]
        if all(op.primitive is not begin for op in program.ops):
            self.source, run = code_for(title, program, inputs, [*commit.outputs], self.guards)
        if function:  # it only knows that something is amiss, so NumPy then finds out what
            call = f"[{', '.join(commit.outputs)}] = {self.guards.call(function, *inputs.values())}"
            run = ["try:", f"    {call}", "except Exception:", *rewinds, *(f"    {x}" for x in run)]
        return [
            *countdown,
            *(f"s{i} = {state}" for i, state in enumerate(states)),
            "try:",
            *(f"    {line}" for line in run),
            "except Exception as error:",
            *rewinds,
            "    return Retrace if type(error) is Retrace else RunEagerly",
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


def _guard_aliases(box: Sandbox, commit: Commit) -> None:
    """Things that had twins of their own must still be apart, wherever that could show."""
    guards, is_compared = box.guards, box.experience.tests_identity
    loose = {code: x for x, code, _ in box.known.values() if code not in guards.constants}
    loose = {code: x for code, x in loose.items() if is_compared or type(x) in commit.changed_types}
    if loose:
        kinds, own = set(map(type, loose.values())), set(map(id, loose.values()))
        fixed = frozenset(id(x) for x, *_ in box.known.values() if type(x) in kinds) - own
        guards.require(guards.call(are_distinct, guards.const(fixed), *loose))
    open_inputs = (x for var, x in box.inputs.items() if var not in box.sealed)
    arrays = {code: x for x, code, _ in open_inputs if type(x) is np.ndarray}
    for var, x in box.inputs.items() if box.trace.uses_layouts else ():
        if var.shape:
            guards.require(f"{x.code}.strides == {var.strides}")
    if commit.written:
        ordered = {code: arrays[code] for code in commit.written} | arrays
        if not are_apart(len(commit.written), *ordered.values()):
            for code, var in commit.written.items():
                if not are_apart(1, *({code: arrays[code]} | arrays).values()):
                    name = var.name.replace("._window", ".data")
                    box.trace.fail(f"writes to {name}, which shares memory with another array", var)
        guards.require(guards.call(are_apart, str(len(commit.written)), *ordered))
        guards.require(" and ".join(f"{code}.flags.writeable" for code in commit.written))
    for x, code, _ in [*box.known.values()] if box.changed_tensors else ():
        if issubclass(type(x), Tensor) and not (x.is_weight() and code in guards.constants):
            guards.require(f"{code}.source is None", unless=bool(x.source))
            for changed, (other, path) in box.changed_tensors.items() if x.source else ():
                guards.require(f"{code}.root is not {changed}.root")
                if x.root is other.root:
                    box.trace.fail(f"changes {path}, and uses a view of it that was made outside")
