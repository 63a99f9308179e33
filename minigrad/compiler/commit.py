"""What a traced step has returned and changed, as the source that does the same in a replay."""

import weakref
from collections import defaultdict
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.attributes import attribute_code, attributes
from minigrad.compiler.graphs import Graph, Result, recipe_for
from minigrad.compiler.program import Var, mapped
from minigrad.compiler.purity import Unknown, has_plain_objects, is_constant
from minigrad.compiler.sandbox import CONTAINERS, MISSING, Sandbox, Space
from minigrad.compiler.tracer import Tracer
from minigrad.engine.graph import LITERAL, Constant, Node
from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor
from minigrad.rules.aliasing import follow


class Output(NamedTuple):
    var: Var
    is_writable: bool  # then it needs memory of its own
    is_sealed: bool


class Commit:
    """`builds` make the new objects from the `outputs`, r0, r1, ... Only `stores` change any."""

    def __init__(self, box: Sandbox, real_classes: dict[type, type], result: Any) -> None:
        self.box, self.const, self._real_classes = box, box.guards.const, real_classes
        self.outputs: list[Output] = []
        self.builds: list[str] = []
        self.stores: list[str] = []
        self.changed_types: set[type] = set()
        self.written: list[str] = []  # the arrays from outside that get new entries
        self._built: dict[int, tuple[str, Any]] = {}
        self._arrays: dict[int, list[tuple[str, Tracer]]] = defaultdict(list)  # by root
        self._tracked: dict[Node, str] = {}
        self._place = "returns"
        self.result = self._build(result)
        for space in box.spaces:
            self._store(space)
        self._store_entries()
        for code, added in box.logs:
            self._place = "appends"
            self.stores += [f"{code}.append({self._build(x)})" for x in added]
        later, self.builds = self.builds, []
        graph_lines = self._graph()
        middle, self.builds = self.builds, []
        self._build_arrays()
        self.builds += [*middle, *graph_lines, *later]

    def _store(self, space: Space) -> None:
        now, before, kind = space.now(), space.before, type(space.original)
        changes = {key: x for key, x in now.items() if before.get(key, MISSING) is not x}
        is_same_order = all(a is b or a == b for a, b in zip(before, now, strict=False))
        is_sequence = (
            issubclass(kind, CONTAINERS) and not issubclass(kind, dict) and space.has_items
        )
        if not changes and len(now) == len(before) and (is_same_order or not space.has_items):
            return
        self.changed_types.add(kind)
        self._place = f"sets a part of {space.path or 'its module'} to"
        if space.has_items and (
            kind is set
            or not is_same_order
            or len(now) < len(before)
            or (is_sequence and len(now) > len(before))
        ):
            items = [*now] if kind is set else [*now.values()] if is_sequence else now
            self.stores.append(self.box.guards.call(_refill, space.code, self._build(items)))
            return
        self.stores += [f"del {space.target(key)}" for key in before if key not in now]
        for key, x in changes.items():
            if space.has_items and not (
                is_sequence or is_constant(key) or id(key) in self.box.twins
            ):
                self.box.trace.fail(f"uses a new {key.__class__.__name__} as a key of {space.path}")
            self.stores.append(f"{space.target(key)} = {self._build(x)}")
            is_grad = key == "grad" and issubclass(kind, Leaf)
            old = before.get("value" if is_grad else key)
            _name(x, "d" if is_grad else "new", old.variable if type(old) is Tracer else None)

    def _store_entries(self) -> None:
        for var, (_, code, tracer) in self.box.inputs.items():
            if tracer.variable is not var:
                self.written.append(code)
                _name(tracer, "new", var)
                self.stores.append(f"{code}[...] = {self._output(tracer.variable, False, False)}")

    def _new(self, x: Any, code: str) -> str:
        name = f"b{len(self._built)}"
        self._built[id(x)] = name, x
        self.builds += [f"{name} = {code}"] * bool(code)
        return name

    def _build(self, x: Any) -> str:
        """Return the source for the real counterpart of `x`."""
        kind, call = type(x), self.box.guards.call
        if known := self.box.twins.get(id(x)):
            return known.code
        if id(x) in self._built:
            return self._built[id(x)][0]
        if kind is Tracer:
            name = self._new(x, "")
            self._arrays[id(x.root)].append((name, x))
            return name
        if kind is np.ndarray:
            return self._new(x, self._output(x, x.flags.writeable, not x.flags.writeable))
        if is_constant(x) or x is LITERAL:
            return self.const(x)
        if kind is weakref.ref:
            return self._new(x, call(weakref.ref, "set()" if x() is None else self._build(x())))
        if kind is dict:
            pairs = [f"{self._build(key)}: {self._build(item)}" for key, item in x.items()]
            return self._new(x, f"{{{', '.join(pairs)}}}")
        if issubclass(kind, Node) and not issubclass(kind, Leaf | Constant):
            if not x.tracked:
                return self._new(x, call(Constant, self._build(x.value)))
            self._tracked[x] = name = self._new(x, "")
            return name
        cls = self._real_classes.get(kind, kind)
        if cls in (list, tuple, set) or (issubclass(cls, tuple) and hasattr(cls, "_fields")):
            items = "".join(f"{self._build(item)}, " for item in x)
            if cls in (list, tuple):
                return self._new(x, f"[{items}]" if cls is list else f"({items})")
            return self._new(x, call(getattr(cls, "_make", cls), f"({items})"))
        return self._build_object(x, cls)

    def _build_object(self, x: Any, cls: Any) -> str:
        base = SimpleNamespace if issubclass(cls, SimpleNamespace) else object
        is_own = (
            type(x) in self._real_classes or cls.__module__.startswith("minigrad") or cls is base
        )
        if (
            not (is_own and has_plain_objects(cls) and cls.__new__ is base.__new__)
            or cls is Unknown
        ):
            self.box.trace.fail(f"{self._place} a new {cls.__name__}, which a program cannot build")
        if isinstance(x, Leaf):
            x.current()
        name = self._new(x, self.box.guards.call(base.__new__, self.const(cls)))
        for key, member in attributes(x).items():
            if key != "views" or not isinstance(x, Tensor):
                self.builds.append(f"{attribute_code(cls, name, key)} = {self._build(member)}")
        if isinstance(x, Tensor) and hasattr(x, "source"):
            self.builds.append(f"{name}.watch()")
        return name

    def _graph(self) -> list[str]:
        """Return the source of the tracked nodes, whose graph is made only if it is needed."""
        if not self._tracked:
            return []
        recipe, saved, numbers = recipe_for(list(self._tracked), self.box.twins)
        call = self.box.guards.call
        lines = [f"graph = {call(Graph, self.const(recipe), self._build(saved))}"]
        for node, name in self._tracked.items():
            parts = map(self._build, (node.value, node.grad))
            lines.append(f"{name} = {call(Result, 'graph', str(numbers[node]), *parts)}")
        return lines

    def _output(self, var: Any, is_writable: bool, is_sealed: bool) -> str:
        if type(var) is not Var:
            return self.const(var) + ".copy('K')" * is_writable
        self.outputs.append(Output(var, is_writable and var.type is np.ndarray, is_sealed))
        return f"r{len(self.outputs) - 1}"

    def _build_arrays(self) -> None:
        """A view stays one, if anything else could show that it is."""
        roots, views = list[str](), list[str]()
        for group in list(self._arrays.values()):
            root = group[0][1].root
            outer = self.box.twins.get(id(root))
            if not (outer and root.is_writable) and (len(group) == 1 or not root.is_writable):
                roots += [f"{name} = {self._array(x)}" for name, x in group]
                continue
            roots.append(f"root{id(root)} = {outer.code if outer else self._array(root)}")
            for name, x in group:
                steps = [
                    f"({self.const(op)}, {self._params(params)}), " for op, params in x.route()
                ]
                if any(step is self.box.trace.lost_way[0] for step, _ in x.route()):
                    self.box.trace.fail("keeps a view that np.einsum or the like has made")
                route = self.box.guards.call(follow, f"({''.join(steps)})", f"root{id(root)}")
                views.append(f"{name} = {route if steps else f'root{id(root)}'}")
        self.builds = [*roots, *views]

    def _array(self, x: Tracer) -> str:
        return self._output(x.variable, x.is_writable, not x.is_writable)

    def _params(self, params: Any) -> str:
        return self.const(mapped(self.box.trace.shaping, dict(params)))


def _name(x: Any, prefix: str, old: Any) -> None:
    if type(x) is Tracer and type(x.variable) is type(old) is Var:
        x.variable.name = x.variable.name or f"{prefix}_{old.name}"


def _refill(container: Any, items: Any) -> None:
    base: Any = next(base for base in type(container).__mro__ if base in CONTAINERS)
    base.clear(container)
    (base.update if isinstance(container, dict | set) else base.extend)(container, items)
