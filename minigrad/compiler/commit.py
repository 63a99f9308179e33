"""What a traced step has returned and changed, as the source that does the same in a replay."""

import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterator
from enum import Flag
from types import SimpleNamespace
from typing import Any

import numpy as np

from minigrad.compiler.attributes import attributes, target_of
from minigrad.compiler.graphs import Graph, Result, recipe_for
from minigrad.compiler.program import Var, mapped, owners
from minigrad.compiler.purity import has_plain_objects, is_constant
from minigrad.compiler.sandbox import MISSING, Sandbox, Space, container_base
from minigrad.compiler.tracer import Tracer
from minigrad.engine.graph import LITERAL, Constant, Node
from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import seal
from minigrad.rules.aliasing import follow

CHEAP_TO_COPY = 2**16  # entries


class Commit:
    """`builds` make the new objects from the `outputs`. Only `stores` change an old one.

    Few stores are calls, and Python takes a Ctrl-C only at a call.
    """

    def __init__(self, box: Sandbox, result: Any) -> None:
        self.box, self._const, self._call = box, box.guards.const, box.guards.call
        self._fail = box.trace.fail
        self.outputs: dict[str, Any] = {}  # each a variable, or a constant array
        self._writable, self._sealed = set[str](), set[str]()
        self.stores: list[str] = []
        self.changed_types: set[type] = {list, deque} if any(x for _, x in box.logs) else set()
        self.written: dict[str, Any] = {}  # the outer arrays that get new entries, by code
        self._built: dict[int, tuple[str, Any]] = {}
        self._lines, self._blanks = list[str](), list[str]()
        self._homes = Counter(id(space.home) for space in box.spaces)
        self._arrays: dict[int, list[tuple[str, Tracer]]] = defaultdict(list)  # by root
        self._plain: dict[int, np.ndarray] = {}  # by the owner of the memory
        self._tracked: dict[Node, str] = {}
        self._action = "returns"
        self.result = self._build(result)
        self._action = "appends"
        appends = [f"{code}.append({self._build(x)})" for code, added in box.logs for x in added]
        for space in box.spaces:
            self._store(space)
        for var, (x, code, tracer) in box.inputs.items():
            if type(x) is np.ndarray and x.flags.writeable != tracer.is_writable:
                box.trace.fail(f"sets the flags of {var.name}")
            if tracer.written:
                self._store_entries(var, code, tracer)
        self.stores += [f"if {code}.views: {code}.expire_views()" for code in box.changed_tensors]
        self.stores += appends
        # Each part is found through the one before it, but must be made ahead of that.
        for part in self._build_graph, self._build_arrays:
            later, self._lines = self._lines, []
            part()
            self._lines += later
        self.builds = [*self._own_memory(), *self._blanks, *self._lines]

    def _store(self, space: Space) -> None:
        now, before, kind = space.now(), space.before, type(space.original)
        base = container_base(kind) if space.has_items else None
        changes = {key: x for key, x in now.items() if before.get(key, MISSING) is not x}
        # Assigning cannot change the order of a dict, nor the length of anything else.
        kept = [*now][: len(before)] if base and issubclass(base, dict) else [*now]
        is_rearranged = bool(base) and kept != [*before]
        if not (changes or is_rearranged or len(now) != len(before)):
            return
        if self._homes[id(space.home)] > 1:
            self._fail(f"changes {space.path}, whose __dict__ it also reaches another way")
        self.changed_types.add(kind)
        self._action = f"sets a part of {space.path or 'a module'} to"
        if is_rearranged or not all(key in before or is_constant(key) for key in changes):
            items = now if isinstance(space.original, dict | set) else [*now.values()]
            self.stores.append(self._call(_refill, space.code, self._build(items)))
            return
        self.stores += [f"del {space.target(key)}" for key in before if key not in now]
        for key, x in changes.items():
            self.stores.append(f"{space.target(key)} = {self._build(x)}")
            is_grad = issubclass(kind, Leaf) and key == "grad"
            if type(old := before.get("value" if is_grad else key)) is Tracer:
                _name(x, "d" if is_grad else "new", old.variable)

    def _store_entries(self, var: Var, code: str, tracer: Tracer) -> None:
        if tracer.known.size > max(CHEAP_TO_COPY, 16 * tracer.written):
            self._fail(f"writes a small part of {var.name}, which a replay would copy whole", var)
        _name(tracer, "new", var)
        name = f"entries{len(self.written)}"
        self.written[code] = var
        self.outputs[name] = tracer.variable
        self.stores.append(f"{code}[...] = {name}")

    def _new(self, x: Any, code: str | None) -> str:
        if id(x) not in self._built:  # or else one of its parts has led back to it
            self._built[id(x)] = (name := f"b{len(self._built)}"), x
            self._lines += [f"{name} = {code}"] if code else []
        return self._built[id(x)][0]

    def _build(self, x: Any) -> str:
        """Return the source for the real counterpart of `x`."""
        kind = self.box.real_classes.get(type(x), type(x))
        if known := self.box.twins.get(id(x)):
            return known.code
        if id(x) in self._built:
            return self._built[id(x)][0]
        if kind is Tracer:
            name = self._new(x, None)
            if x.is_number():
                self.outputs[name] = x.variable
            else:
                self._arrays[id(x.root)].append((name, x))
            return name
        if kind is np.ndarray and not x.dtype.hasobject:
            if any(np.may_share_memory(x, lent) for lent in self.box.trace.lent):
                self._fail(f"{self._action} an array that has passed through plain code")
            owner = id(x if x.base is None else x.base)
            if x.flags.writeable and self._plain.setdefault(owner, x) is not x:
                self._fail(f"{self._action} two views of one constant array")
            return self._new(x, self._const(x) + ".copy('K')" * x.flags.writeable)
        if kind.__module__ == "minigrad.numpy.buffers":
            return self._build(x.array)
        if kind is slice:
            return self._call(slice, *map(self._build, (x.start, x.stop, x.step)))
        if is_constant(x) or x is LITERAL:
            return self._const(x)
        if issubclass(kind, Flag):  # a combination
            return self._const(kind(x.value))
        if kind is weakref.ref:
            return self._new(x, self._call(kind, "set()" if x() is None else self._build(x())))
        if kind is dict:
            pairs = [f"{self._build(key)}: {self._build(item)}" for key, item in x.items()]
            return self._new(x, f"{{{', '.join(pairs)}}}")
        if kind in (OrderedDict, Counter, defaultdict):
            factory = [self._build(x.default_factory)] if kind is defaultdict else []
            return self._new(x, self._call(kind, *factory, self._build(dict(x))))
        if kind in (list, tuple, set) or (issubclass(kind, tuple) and hasattr(kind, "_make")):
            items = f"({''.join(f'{self._build(item)}, ' for item in x)})"
            make = getattr(kind, "_make", kind)
            return self._new(x, items if kind is tuple else self._call(make, items))
        if issubclass(kind, Node) and not issubclass(kind, Leaf | Constant):
            if not x.tracked:
                return self._new(x, self._call(Constant, self._build(x.value)))
            self._tracked[x] = name = self._new(x, None)
            return name
        return self._build_object(x, kind)

    def _build_object(self, x: Any, cls: Any) -> str:
        base = SimpleNamespace if issubclass(cls, SimpleNamespace) else object
        is_known = cls is not type(x) or cls is base or cls.__module__.startswith("minigrad")
        if not (is_known and has_plain_objects(cls) and cls.__new__ is base.__new__):
            self._fail(f"{self._action} a new {cls.__name__}, which it cannot make again")
        if isinstance(x, Leaf):
            x.current()
        name = self._new(x, None)
        self._blanks.append(f"{name} = {self._call(base.__new__, self._const(cls))}")
        for key, member in attributes(x).items():
            self._lines.append(f"{target_of(self.box, cls, name, key)} = {self._build(member)}")
        if isinstance(x, Tensor):
            self._lines += [f"{name}.views = None", *[f"{name}.watch()"] * bool(x.source)]
        return name

    def _build_graph(self) -> None:
        if self._tracked:
            recipe, saved, numbers = recipe_for([*self._tracked], self.box.twins)
            graph = self._new(recipe, self._call(Graph, self._const(recipe), self._build(saved)))
            for node, name in self._tracked.items():
                parts = str(numbers[node]), self._build(node.value), self._build(node.grad)
                self._lines.append(f"{name} = {self._call(Result, graph, *parts)}")

    def _build_arrays(self) -> None:
        """A view stays one wherever that could show: in an array from outside, or another view."""
        for number, group in enumerate(self._arrays.values()):
            root, name = group[0][1].root, f"root{number}"
            outer = self.box.twins.get(id(root))
            if outer and (root.written or root.variable not in self.box.sealed):
                name = outer.code
            elif len(group) > 1 and root.is_writable:
                self.outputs[name] = root.variable
                self._writable.add(name)
            else:
                for name, x in group:
                    self.outputs[name] = x.variable
                    (self._writable if x.is_writable else self._sealed).add(name)
                continue
            made = {id(root): name}
            for view, x in group:
                self._lines.append(f"{view} = {self._view(x, made)}")

    def _view(self, x: Tracer, made: dict[int, str]) -> str:
        """Views share their parents, since a leaf watches its `.data` only while that is alive."""
        if id(x) not in made:
            _, parent, step = x.source
            if step is self.box.trace.lost_way:
                self._fail("keeps a view that np.einsum or the like has made")
            route = self._build(mapped(lambda part: part, (step,)))
            code = self._call(follow, route, self._view(parent, made))
            made[id(x)] = self._new(object(), code)
        return made[id(x)]

    def _own_memory(self) -> Iterator[str]:
        """Copy each output that a write could reach by another way."""
        of = owners(self.box.trace.ops)
        sharers = Counter(x for var in self.outputs.values() if type(var) is Var for x in of(var))
        for name, var in [*self.outputs.items()]:
            if type(var) is not Var:
                del self.outputs[name]
                yield f"{name} = {self._const(var)}" + ".copy('K')" * (name in self._writable)
            elif var.type is np.ndarray:
                outer = {x for x in of(var) if x.primitive is None}
                is_shared = outer or any(sharers[x] > 1 for x in of(var))
                if is_shared if name in self._writable else not outer <= self.box.sealed:
                    # With another layout, a reshape that copied here might have been a view.
                    self.box.trace.uses_layouts |= name in self._writable and len(of(var)) > 1
                    yield f"{name} = {name}.copy('K')"
                if name in self._sealed:
                    yield self._call(seal, name)


def _name(x: Any, prefix: str, old: Any) -> None:
    if type(x) is Tracer and type(x.variable) is type(old) is Var:
        x.variable.name = x.variable.name or f"{prefix}_{old.name}"


def _refill(container: Any, items: Any) -> None:
    base = container_base(type(container))
    base.clear(container)
    if issubclass(base, dict):
        for key, x in items.items():
            base.__setitem__(container, key, x)
    else:
        (base.update if base is set else base.extend)(container, items)
