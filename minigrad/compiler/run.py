"""One traced run of a step: what it computed, returned and changed. It is then undone."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.errors import CompileError
from minigrad.compiler.observer import name_nodes, observing
from minigrad.compiler.places import ATOMS, MISSING, Contents, Place, is_data
from minigrad.compiler.program import Var, key
from minigrad.compiler.trace import OuterLeaf, Trace
from minigrad.compiler.tracer import Tracer
from minigrad.compiler.world import World
from minigrad.engine.leaf import PASSES, Leaf
from minigrad.engine.tensor import Tensor
from minigrad.engine.trees import argument_name
from minigrad.tracing import TRACE


class Part(NamedTuple):
    var: Var
    is_kept: bool  # by the engine; else the user gets it, and may write to it


class Value(NamedTuple):
    """How to build an object after a replay: source with a {} for each of `parts`."""

    code: str
    parts: tuple[Part, ...] = ()


class Write(NamedTuple):
    target: str
    value: Value


class Run:
    def __init__(
        self,
        step: Callable[..., Any],
        args: Any,
        kwargs: Any,
        moving: set[str],
        seen: dict[str, Any],
    ) -> None:
        self.trace = Trace()
        self.world = World(self.trace, moving, seen)
        self.writes: list[Write] = []
        self.counters: dict[Var, str] = {}  # each with its path
        self._entry_pass = PASSES.latest
        token = TRACE.set(self.trace)
        try:
            self.result = self._value(self._call(step, args, kwargs), "returns")
            self._find_writes()
            name_nodes(self.trace)
        except Exception as error:
            if self.trace.problem in (None, error):
                raise
            raise self.trace.problem from None
        finally:
            TRACE.reset(token)
            self.world.restore()
            PASSES.latest = self._entry_pass

    def outputs(self) -> list[Var]:
        return [part.var for value in self._values() for part in value.parts]

    def fingerprint(self) -> list[Hashable]:
        """Return what two runs must have in common, if all that the step depends on is watched."""
        labels: dict[Var, Any] = {var: i for i, var in enumerate(self.trace.ops)}
        labels |= {var: var.name for var in self.world.inputs}
        ops = [(op.function, op.args, op.kwargs) for op in self.trace.ops]
        constants = [self.world.guards.constants_in(value.code) for value in self._values()]
        return [key(x, labels.__getitem__) for x in (*ops, self.outputs(), constants)]

    def _values(self) -> list[Value]:
        return [self.result, *(write.value for write in self.writes)]

    def _call(self, step: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        world = self.world
        names = [f"a{i}" for i in range(len(args))]
        world.guards.execute(f"[{', '.join(names)}] = args")
        args = [
            world.visit(x, names[i], argument_name(step, i), given=True) for i, x in enumerate(args)
        ]
        if kwargs:
            kwargs = world.visit(dict(kwargs), "kwargs", "", given=True)
        else:
            world.guards.require("not kwargs")
        step = world.visit(step, world.const(step), "step")
        with observing(world):
            result = step(*args, **kwargs)
        if self.trace.problem:
            raise self.trace.problem
        world.generators.require_unused()
        return result

    def _value(self, x: Any, verb: str, is_kept: bool = False) -> Value:
        const = self.world.const
        if isinstance(x, (Tracer, np.ndarray)):
            var = self.trace.capture(x)
            return Value("{}", (Part(var, is_kept),)) if type(var) is Var else Value(const(var))
        if known := self.world.known.get(id(x)):
            return Value(known.code)
        if type(x) in ATOMS or isinstance(x, (np.generic, np.dtype, type, Leaf)):
            return Value(const(x))
        if isinstance(x, Tensor) and not (type(x.node) is Leaf and x.node.tracked):
            value = self._value(x._plain(), verb, is_kept=True)
            node = f"{const(x.node.tracked)}, {const(x.node.maker())}, {const(x.name)}"
            return Value(f"tensor({value.code}, {node})", value.parts)
        if type(x) in (tuple, list, dict) or hasattr(x, "_fields"):
            return self._container(x, verb)
        raise CompileError(
            f"the step {verb} a new {type(x).__name__}, which a replay cannot build: use arrays, "
            "numbers, computed tensors, and lists, tuples and dicts of them"
        )

    def _container(self, x: Any, verb: str) -> Value:
        values = [self._value(item, verb) for item in (x.values() if type(x) is dict else x)]
        items = "".join(f"{value.code}, " for value in values)
        if type(x) is dict:
            code = f"dict(zip({self.world.const(tuple(x))}, ({items})))"
        elif type(x) is list:
            code = f"[{items}]"
        elif type(x) is tuple:
            code = f"({items})"
        else:
            code = f"{self.world.const(type(x))}({items})"
        return Value(code, tuple(part for value in values for part in value.parts))

    def _find_writes(self) -> None:
        for contents in self.world.contents:
            self._check_contents(contents)
        for place in self.world.changed_places():
            self._write_place(place)
        if any(tensor.node is not node for tensor, node in self.world.tensors):
            raise CompileError(
                "the step assigns into a tensor from outside: make that a Parameter and write "
                "to its .data, or return the new value"
            )
        if PASSES.latest != self._entry_pass:
            self.writes.append(Write("PASSES.latest = now", Value("tick()")))
        for leaf, outer in self.trace.leaves.items():
            self._guard_gradient(leaf, outer)
            self._write_leaf(leaf, outer)

    def _check_contents(self, contents: Contents) -> None:
        moving, path = self.world.moving, contents.path
        if contents.is_unchanged() if contents.is_bulk else not contents.growth():
            return
        if not contents.growth() and not isinstance(contents.container, set):
            moving.add(path)  # the next run watches each item
        elif not contents.is_log():
            raise CompileError(
                f"the step adds to or takes from {path}, and a replay would not: return "
                "the value, and do that outside"
            )
        elif contents.is_bulk or (is_data(contents.before) and path not in moving):
            self.world.guards.waive(contents.guard_lines)  # a log is no part of the step
        else:
            self.world.guards.waive(contents.guard_lines[:1])

    def _write_place(self, place: Place) -> None:
        now = place.get()
        if now is MISSING:
            raise CompileError(f"the step deletes {place.path}, and a replay would not")
        if type(place.during) in (int, float) and isinstance(now, (int, float)):
            self.world.moving.add(place.path)  # the next run shows what it is computed from
        if self._is_counter(place, now):
            self.counters[place.during._var] = place.path
            place.before = now._value  # it counts the traces
        else:
            self.writes.append(Write(place.code, self._value(now, f"sets {place.path} to")))

    def _is_counter(self, place: Place, now: Any) -> bool:
        """Tell whether the step has computed an integer from its own old value, and no data."""
        if type(place.before) is not int or not isinstance(place.during, Tracer):
            return False
        if not isinstance(now, Tracer) or now._var.kind is not int or now._var.is_varying:
            return False
        derived = {place.during._var}
        for op in self.trace.ops:
            if not derived.isdisjoint(op.operands()):
                derived.add(op)
        return now._var in derived

    def _guard_gradient(self, leaf: Leaf, outer: OuterLeaf) -> None:
        """Require the state that the step found the gradient in, as far as that played a part."""
        applied = {None: "is None", self._entry_pass: "== latest"}
        tests = {
            "stale": f"is {outer.during['stale']}",
            "grad": "is None" if outer.during["grad"] is None else "is not None",
            "_applied": applied.get(outer.during["_applied"], "not in (None, latest)"),
        }
        for field, test in tests.items():
            if field not in self.trace.overwritten.get(leaf, ()):
                self.world.guards.require(f"{outer.code}.{field} {test}")

    def _write_leaf(self, leaf: Leaf, outer: OuterLeaf) -> None:
        overwritten = self.trace.overwritten.get(leaf, ())
        for field in "value", "grad", "tracked", "stale", "_applied":
            now = getattr(leaf, field)
            if now is outer.during[field] and field not in overwritten:
                continue
            if field == "_applied" and now is not None:
                value = Value(self._pass_code(now))
            else:
                value = self._value(now, "keeps", is_kept=True)
            self.writes.append(Write(f"{outer.code}.{field}", value))
            if field == "value" and leaf.shape:
                self.writes.append(Write(f"{outer.code}.loan", Value("None")))
            if field == "grad" and leaf.shape:
                self.writes.append(Write(f"{outer.code}.grad_is_private", Value("False")))
            if isinstance(now, Tracer) and now._var.function and not now._var.name:
                prefix = "new_" if field == "value" else "d_"
                now._var.name = prefix + outer.during["value"]._var.name

    def _pass_code(self, number: int) -> str:
        """Return the source for a backward pass's number, which differs in each replay."""
        if number == self._entry_pass:
            return "latest"
        return "now" if number == PASSES.latest else "-1"
