"""One traced run of a step: what it computed, returned and changed. It is then undone."""

import pickle
import random
import re
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.errors import CompileError
from minigrad.compiler.observer import observing
from minigrad.compiler.program import Var, key
from minigrad.compiler.trace import Trace
from minigrad.compiler.tracer import Tracer
from minigrad.compiler.world import ATOMS, MISSING, Place, World, is_data
from minigrad.engine.leaf import PASSES, Leaf
from minigrad.engine.tensor import Tensor
from minigrad.engine.trees import argument_name
from minigrad.seeding import generator
from minigrad.tracing import TRACE

_AUTOMATIC = {
    "linear": "net",
    "sigmoid": "y",
    "tanh": "y",
    "relu": "y",
    "softplus": "y",
    "softmax": "y",
}


class Value(NamedTuple):
    """How to build an object after a replay: source with a {} for each of `parts`.

    A part is a variable, and whether the engine keeps it; else the user gets it to write to.
    """

    code: str
    parts: tuple[tuple[Any, bool], ...] = ()


class Run:
    def __init__(
        self,
        step: Callable[..., Any],
        args: Any,
        kwargs: Any,
        moving: set[str],
        seen: dict[str, Any],
    ) -> None:
        self.trace = trace = Trace()
        self.world = world = World(trace, moving, seen)
        self.writes: list[tuple[str, Value]] = []
        self.counters: dict[Var, str] = {}
        self.entry_pass, token = PASSES.latest, TRACE.set(trace)
        try:
            world.guards += [f"[{''.join(f'a{i}, ' for i in range(len(args)))}] = args"]
            args = [
                world.visit(x, f"a{i}", argument_name(step, i), True) for i, x in enumerate(args)
            ]
            if kwargs:
                kwargs = world.visit(dict(kwargs), "kwargs", "", True)
            else:
                world.guards.append("not kwargs?")
            step = world.visit(step, world.const(step), "step")
            self._run(step, args, kwargs)
        except Exception as error:
            raise (trace.problem or error) from (
                None if trace.problem is error else error.__cause__
            )
        finally:
            TRACE.reset(token)
            self._undo()

    def _run(self, step: Callable[..., Any], args: Any, kwargs: Any) -> None:
        shared = [(np.random, "np.random"), (random, "random"), (generator(None), "rng=None")]
        self.world.generators = _States(shared + self.world.generators)
        with observing(self.world):
            result = step(*args, **kwargs)
        if self.trace.problem:
            raise self.trace.problem
        if path := self.world.generators.changed():
            raise CompileError(
                f"the step draws random numbers from {path}, and a replay would repeat them: "
                "draw them outside and pass them in, or use nn.Dropout"
            )
        self.result = self._value(result, "returns")
        self._find_writes()
        self._find_leaf_writes()
        self._name_nodes()

    def _value(self, x: Any, verb: str, kept: bool = False) -> Value:
        const = self.world.const
        if isinstance(x, (Tracer, np.ndarray)):
            var = self.trace.capture(x)
            return Value("{}", ((var, kept),)) if type(var) is Var else Value(const(var))
        if id(x) in self.world.known and self.world.known[id(x)][0] is x:
            return Value(self.world.known[id(x)][1])
        if type(x) in ATOMS or isinstance(x, (np.generic, np.dtype, type, Leaf)):
            return Value(const(x))
        if isinstance(x, Tensor) and not (type(x.node) is Leaf and x.node.tracked):
            value = self._value(x._plain(), verb, kept=True)
            node = f"{const(x.node.tracked)}, {const(x.node.maker())}, {const(x.name)}"
            return Value(f"tensor({value.code}, {node})", value.parts)
        if type(x) in (tuple, list, dict) or hasattr(x, "_fields"):
            items = [self._value(item, verb) for item in (x.values() if type(x) is dict else x)]
            code = "".join(f"{item.code}, " for item in items)
            if type(x) is dict:
                code = f"dict(zip({const(tuple(x))}, ({code})))"
            else:
                code = (
                    f"[{code}]"
                    if type(x) is list
                    else f"{const(type(x)) * (type(x) is not tuple)}({code})"
                )
            return Value(code, tuple(part for item in items for part in item.parts))
        raise CompileError(
            f"the step {verb} a new {type(x).__name__}, which a replay cannot build: use arrays, "
            "numbers, computed tensors, and lists, tuples and dicts of them"
        )

    def _find_writes(self) -> None:
        world = self.world
        for x, before, is_bulk, path, lines in world.lists:
            if is_bulk and _is_same_data(x, before):
                continue
            if (
                is_bulk
                and not isinstance(x, set)
                and len(x) == len(before)
                and path not in world.moving
            ):
                world.moving.add(path)  # the next run watches each item
            elif is_bulk or len(x) != len(before):
                if len(x) < len(before) or any(map(_is_traced, x)):
                    raise CompileError(
                        f"the step adds to or takes from {path}, and a replay would not: return "
                        "the value, and do that outside"
                    )
                # A log of plain values, such as a count of the traces. It is no part of the step.
                for line in (
                    lines
                    if is_bulk or (is_data(before) and path not in world.moving)
                    else lines[:1]
                ):
                    world.guards[line] = (
                        "" if world.guards[line].endswith("?") else world.guards[line]
                    )
        for place in self._changed_places():
            now = place.get()
            if now is MISSING:
                raise CompileError(f"the step deletes {place.path}, and a replay would not")
            if type(place.during) in (int, float) and isinstance(now, (int, float)):
                world.moving.add(place.path)  # the next run shows what it is computed from
            if (
                type(place.before) in (int, float)
                and isinstance(now, Tracer)
                and not now._var.is_varying
                and isinstance(place.during, Tracer)
            ):
                self.counters[place.during._var], place.before = place.path, now._value
            else:
                self.writes.append((place.code, self._value(now, f"sets {place.path} to")))
        for tensor, node in world.tensors:
            if tensor.node is not node:
                raise CompileError("the step assigns into a tensor from outside: use its .data")

    def _changed_places(self) -> list[Place]:
        world = self.world
        for x, code, path, keys in world.objects:
            for name in [
                k
                for k in (x if isinstance(x, dict) else getattr(x, "__dict__", ()))
                if k not in keys
            ]:
                keys.add(name)
                if (id(x), name) not in world._watched:
                    world.place(x, code, name, isinstance(x, dict), f"{path}.{name}")
        return [place for place in world.places if place.get() is not place.during]

    def _find_leaf_writes(self) -> None:
        has_passed = PASSES.latest != self.entry_pass
        if has_passed:
            self.writes.append(("PASSES.latest = now", Value("tick()")))
        for leaf, (code, _, during) in self.trace.leaves.items():
            unread = self.trace.overwritten.get(leaf, ())
            applied = {None: "is None", self.entry_pass: "== latest"}
            tests = {
                "stale": f"is {during['stale']}",
                "grad": "is None" if during["grad"] is None else "is not None",
                "_applied": applied.get(during["_applied"], "not in (None, latest)"),
            }
            self.world.guards += [
                f"{code}.{x} {test}?" for x, test in tests.items() if x not in unread
            ]
            for field in "value", "grad", "tracked", "stale", "_applied":
                if (now := getattr(leaf, field)) is during[field] and field not in unread:
                    continue
                value = self._value(now, "keeps", kept=True)
                if field == "_applied" and now is not None:
                    passes = (
                        {self.entry_pass: "latest"} | {PASSES.latest: "now"}
                        if has_passed
                        else {self.entry_pass: "latest"}
                    )
                    value = Value(passes.get(now, "-1"))
                self.writes.append((f"{code}.{field}", value))
                if field in ("value", "grad") and leaf.shape:
                    flag, state = (
                        ("loan", "None") if field == "value" else ("grad_is_private", "False")
                    )
                    self.writes.append((f"{code}.{flag}", Value(state)))
                if field in ("value", "grad") and isinstance(now, Tracer) and now._var.function:
                    prefix = "new_" if field == "value" else "d_"
                    now._var.name = now._var.name or prefix + during["value"]._var.name

    def _name_nodes(self) -> None:
        counts: dict[str, int] = {}
        for node, grad, is_root in self.trace.named:
            if isinstance(node.value, Tracer):
                var = node.value._var
                stem = _AUTOMATIC.get(node.primitive.name) if node.parents and node.shape else None
                if stem and not var.name and not node.name:
                    counts[stem] = counts.get(stem, 0) + 1
                    var.name = f"{stem}{counts[stem]}"
                var.name = (node.parents and node.name) or var.name or node.name
                var.name = var.name or ("loss" if is_root and not node.shape else None)
                if var.name and isinstance(grad, Tracer) and grad._var.function:
                    grad._var.name = grad._var.name or f"d_{var.name}"
        self.trace.named.clear()

    def _undo(self) -> None:
        for place in reversed(self._changed_places() + self.world.places):
            if place.get() is not place.before:
                try:
                    place.set(place.before)
                except IndexError:  # its list is put back below
                    continue
        for x, before, is_bulk, _, _ in self.world.lists:
            if (
                len(x) < len(before)
                or any(map(_is_traced, x))
                or (is_bulk and len(x) == len(before) and not _is_same_data(x, before))
            ):
                _refill(x, before)
        for tensor, node in self.world.tensors:
            tensor.node = node
        for leaf, (_, before, _) in self.trace.leaves.items():
            for field, value in before.items():
                setattr(leaf, field, value)
        PASSES.latest = self.entry_pass

    def outputs(self) -> list[Any]:
        values = [self.result, *(value for _, value in self.writes)]
        return [var for value in values for var, _ in value.parts]

    def fingerprint(self) -> list[Hashable]:
        """Return what two runs must have in common, if all that the step depends on is watched."""
        numbers: dict[Var, Any] = {var: i for i, var in enumerate(self.trace.ops)}
        numbers |= {var: var.name for var in self.world.inputs}
        ops = [(op.function, op.args, op.kwargs) for op in self.trace.ops]
        constants = [
            [self.world.constants[name] for name in _CONSTANT.findall(value.code)]
            for value in (self.result, *(value for _, value in self.writes))
        ]
        return [key(x, numbers.__getitem__) for x in (*ops, self.outputs(), constants)]


_CONSTANT = re.compile(r"\bk\d+\b")


class _States(list[tuple[Any, str]]):
    """Random generators, each with its state from when it was first met."""

    def __init__(self, generators: list[tuple[Any, str]]) -> None:
        self.states: list[bytes] = []
        for pair in generators:
            self.append(pair)

    def append(self, pair: tuple[Any, str]) -> None:
        super().append(pair)
        self.states.append(_state(pair[0]))

    def changed(self) -> str | None:
        return next(
            (
                path
                for (x, path), state in zip(self, self.states, strict=True)
                if _state(x) != state
            ),
            None,
        )


def _state(rng: Any) -> bytes:
    if isinstance(rng, np.random.Generator):
        return pickle.dumps(rng.bit_generator.state)
    return pickle.dumps(rng.get_state() if hasattr(rng, "get_state") else rng.getstate())


def _is_traced(x: Any) -> bool:
    if isinstance(x, (list, tuple, dict)):
        return any(map(_is_traced, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Tracer) or (isinstance(x, Tensor) and isinstance(x.node.value, Tracer))


def _is_same_data(x: Any, before: Any) -> bool:
    return not _is_traced(x) and bool(x == before)


def _refill(x: Any, before: Any) -> None:
    """Put the old contents back, in the same nested lists."""
    if isinstance(x, set):
        x &= before
        return
    old = list(x)
    items = list(before)
    for i, (now, was) in enumerate(zip(old, items, strict=False)):
        if type(now) is type(was) and type(now) in (list, tuple) and now is not was:
            _refill(now, was)
            items[i] = now
    if not isinstance(x, tuple):
        x.clear()
        x.extend(items)
