"""All that a step can reach from outside: its arguments, closures, globals and their contents.

Each array and parameter gets a stand-in while the step is traced. For everything else, a line of
`guards` tests that it is still what it was. Attributes count only if running code mentions them.
"""

import copy
import inspect
import keyword
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from minigrad.compiler.errors import RunEagerly, is_library
from minigrad.compiler.program import Var
from minigrad.compiler.trace import Trace
from minigrad.compiler.tracer import Tracer
from minigrad.engine.graph import Constant
from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor, handle

MISSING: Any = object()
ATOMS = {type(None), bool, int, float, complex, str, bytes, range, frozenset, type(...)}
LEAF_STATE = "value", "grad", "loan", "tracked", "stale", "_applied", "grad_is_private"
_MOST_PLACES = 1_000_000


@dataclass
class Place:
    """An item or attribute. `code` reaches it in a replay, and `path` names it."""

    holder: Any
    key: Any
    is_item: bool
    code: str
    path: str
    before: Any = MISSING
    during: Any = MISSING

    def get(self) -> Any:
        try:
            if self.is_item:
                return (
                    self.holder.get(self.key, MISSING)
                    if isinstance(self.holder, dict)
                    else self.holder[self.key]
                )
            return getattr(self.holder, self.key)
        except (AttributeError, LookupError, ValueError):  # the last is from an empty cell
            return MISSING

    def set(self, value: Any) -> None:
        if self.is_item:
            self.holder.pop(self.key) if value is MISSING else self.holder.__setitem__(
                self.key, value
            )
        elif value is MISSING:
            delattr(self.holder, self.key)
        else:  # past any check or side effect of the holder's own
            (setattr if isinstance(self.holder, type) else object.__setattr__)(
                self.holder, self.key, value
            )


class Unwatched:
    """Takes the place of something whose changes a replay could not notice. Any use is an error."""

    def __init__(self, complain: Any) -> None:
        self.complain = complain

    def _use(self, *args: Any, **kwargs: Any) -> Any:
        self.complain()

    __getattr__ = __getitem__ = __iter__ = __next__ = __len__ = __array__ = __call__ = _use


class World:
    def __init__(self, trace: Trace, moving: set[str], seen: dict[str, Any]) -> None:
        """`moving` has the paths of numbers and lists that change; `seen` helps to find more."""
        self.trace, self.moving, self.seen = trace, moving, seen
        self.guards: list[str] = []  # source lines; one that ends in "?" is a condition
        self.constants: dict[str, Any] = {}
        self.inputs: dict[Var, str] = {}
        self.borrowed: set[Var] = set()  # inputs whose memory the user can write to
        self.places: list[Place] = []
        self.known: dict[int, tuple[Any, str, Any]] = {}  # id -> the object, its code, its stand-in
        self.lists: list[
            tuple[Any, Any, Any, str, range]
        ] = []  # each as it was, and during the step
        self.objects: list[tuple[Any, str, str, set[Any]]] = []  # with the keys that they had
        self.tensors: list[tuple[Tensor, Any]] = []
        self.generators: list[tuple[Any, str]] = []
        self.names = {"forward", "_parts", "__wrapped__"}
        self._watched: set[tuple[int, Any]] = set()
        self._names_by_id: dict[int, str] = {}

    def const(self, x: Any) -> str:
        name = self._names_by_id.setdefault(id(x), f"k{len(self.constants)}")
        self.constants[name] = x
        return name

    def _local(self, code: str) -> str:
        if code.isidentifier():
            return code
        self.guards.append(f"g{len(self.guards)} = {code}")
        return f"g{len(self.guards) - 1}"

    def _require(self, condition: str) -> None:
        if not re.fullmatch(r"(\w+) (is|==) \1", condition):
            self.guards.append(f"{condition}?")

    def place(self, holder: Any, code: str, key: Any, is_item: bool, path: str) -> Place:
        if is_item:
            code = f"{code}[{key if type(key) is int else self.const(key)}]"
        elif key.isascii() and key.isidentifier() and not keyword.iskeyword(key):
            code = f"{code}.{key}"
        else:
            code = f"vars({code})[{self.const(key)}]"
        self.places.append(place := Place(holder, key, is_item, code, path))
        if len(self.places) > _MOST_PLACES:
            self.trace.fail(f"reaches more than {_MOST_PLACES:,} objects: keep data in arrays")
        return place

    def watch(
        self, holder: Any, code: str, key: Any, is_item: bool, path: str, given: bool = False
    ) -> None:
        if (id(holder), key) not in self._watched:
            self._watched.add((id(holder), key))
            place = self.place(holder, code, key, is_item, path)
            place.before = place.during = place.get()
            if place.before is not MISSING:
                place.during = self.visit(place.before, place.code, path, given)
                if place.during is not place.before:
                    place.set(place.during)

    def learn(self, attributes: Iterable[str]) -> None:
        """Watch these attributes too, on every object met so far."""
        new = sorted(set(attributes) - self.names)
        self.names.update(new)
        for x, code, path, _ in list(self.objects) if new else ():
            self._watch_attributes(x, code, path, new)

    def visit(self, x: Any, code: str, path: str, given: bool = False) -> Any:
        """Guard `x`, and return what the step gets in its place. `given` marks an argument."""
        kind = type(x)
        if kind in (int, float) and not given and self.seen.setdefault(path, x) != x:
            self.moving.add(path)
        if kind in (int, float) and (given or path in self.moving or path.endswith("._lr")):
            return self._input(x, code, path, given and kind is float)
        if kind in ATOMS or isinstance(x, np.dtype):
            self._require(f"({code} is {self.const(x)} or same({code}, {self.const(x)}))")
            return x
        if (kind is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "biuf":
            self.borrowed.add((tracer := self._input(x, code, path, given))._var)
            return tracer
        if id(x) in self.known and not isinstance(x, tuple):
            self._require(f"{code} is {self.known[id(x)][1]}")
            return self.known[id(x)][2]
        if isinstance(x, (tuple, list, deque, dict, set)):
            return self._container(x, self._local(code), path, given)
        if isinstance(x, Tensor):
            return self._tensor(x, code, path, given)
        if isinstance(x, Iterator) or (hasattr(kind, "__array__") and not isinstance(x, type)):
            self._require(f"type({code}) is {self.const(kind)}")
            action = f"uses {path}, a {kind.__name__}: pass its data as NumPy arrays of numbers"
            return Unwatched(partial(self.trace.fail, action)) if not hasattr(x, "write") else x
        self._require(
            f"{code} {'==' if kind in (MethodType, BuiltinMethodType) else 'is'} {self.const(x)}"
        )
        self.known[id(x)] = x, self.const(x), x
        self.known[id(x)] = x, self.const(x), (stand_in := self._object(x, self.const(x), path))
        return stand_in

    def _input(self, x: Any, code: str, path: str, is_varying: bool) -> Tracer:
        name = self._local(code)
        self._require(f"type({name}) is {self.const(type(x))}")
        if type(x) is np.ndarray:
            self._require(f"{name}.shape == {x.shape} and {name}.dtype == {self.const(x.dtype)}")
            x, name = (x, name) if x.ndim else (x[()], f"{name}[()]")
        tracer = self.trace.input(x, path, is_varying)
        self.inputs[tracer._var] = name
        return tracer

    def _container(self, x: Any, code: str, path: str, given: bool) -> Any:
        self.known[id(x)] = x, code, x
        self._require(f"type({code}) is {self.const(type(x))}")
        if isinstance(x, dict):
            self._require(
                f"[*{code}] == {self.const([*x])}" if len(x) > 1 else f"len({code}) == {len(x)}"
            )
            self.objects.append((x, code, path, set(x)))
            for key in list(x):
                self.watch(x, code, key, True, f"{path}[{key!r}]", given)
            return x
        first = len(self.guards)
        is_bulk = isinstance(x, set) or (
            not given and len(x) > 1 and path not in self.moving and is_data(x)
        )
        before = copy.deepcopy(x) if is_bulk and not isinstance(x, set) else copy.copy(x)
        self._require(f"{code} == {self.const(before)}" if is_bulk else f"len({code}) == {len(x)}")
        if isinstance(x, tuple):
            items = (
                x
                if is_bulk
                else [self.visit(y, f"{code}[{i}]", f"{path}[{i}]", given) for i, y in enumerate(x)]
            )
            if not is_bulk and any(a is not b for a, b in zip(items, x, strict=True)):
                return getattr(type(x), "_make", type(x))(items)
        elif not is_bulk:
            for i in range(len(x)):
                self.watch(x, code, i, True, f"{path}[{i}]", given)
        self.lists.append((x, before, is_bulk, path, range(first, len(self.guards))))
        return x

    def _tensor(self, x: Tensor, code: str, path: str, given: bool) -> Any:
        node = x.node
        if type(node) is Leaf and (node.trainable or not given):
            self.known[id(x)] = x, self.const(x), x
            self._require(f"{code} is {self.const(x)}")
            if not node.trainable:
                self._require(f"{self.const(x)}.node is {self.const(node)}")
            self.tensors.append((x, node))
            self._adopt(node, path)
            return x
        code = self._local(code)
        self._require(
            f"type({code}) is {self.const(type(x))} and {code}.node.tracked is {node.tracked}"
        )
        if node.tracked:  # gradients would have to flow on into its graph
            graph: Any = Unwatched(
                partial(self.trace.stop, RunEagerly(f"{path} is part of a graph"))
            )
            return handle(graph)
        self._require(f"{code}.node.maker() is {self.const(node.maker())}")
        value = self._input(x._plain(), f"{code}._plain()", x.name or path, given)
        stand_in = handle(Constant(value, node.maker()))
        self.tensors.append((stand_in, stand_in.node))
        return stand_in

    def _adopt(self, leaf: Leaf, path: str) -> None:
        if leaf in self.trace.leaves:
            return
        leaf.current()
        code, name = (
            self.const(leaf),
            leaf.name if leaf.name and not path.endswith(f".{leaf.name}") else path,
        )
        before = {field: getattr(leaf, field) for field in LEAF_STATE}
        is_array = type(leaf.value) is np.ndarray
        fetch = f"{code}.value" + f" if {code}.loan is None else {code}.current()" * is_array
        value = self._local(fetch)
        # A leaf keeps its shape, and a gradient has its leaf's.
        self._require(
            f"{value}.dtype == {self.const(leaf.dtype)}"
            if is_array
            else f"type({value}) is {self.const(type(leaf.value))}"
        )
        self._require(f"{code}.tracked is {leaf.tracked}")
        leaf.value, leaf.loan = self.trace.input(leaf.value, name, leaf.trainable), None
        self.inputs[leaf.value._var] = value
        if leaf.grad is not None:
            leaf.grad, leaf.grad_is_private = (
                self.trace.input(leaf.grad, f"{name}.grad", True),
                False,
            )
            self.inputs[leaf.grad._var] = f"{code}.grad"
            self.borrowed.add(leaf.grad._var)
        self.trace.leaves[leaf] = (
            code,
            before,
            {field: getattr(leaf, field) for field in LEAF_STATE},
        )

    def _object(self, x: Any, code: str, path: str) -> Any:
        if isinstance(x, Leaf):
            self._adopt(x, path)
        elif isinstance(x, (np.random.Generator, np.random.RandomState)) or hasattr(
            type(x), "getrandbits"
        ):
            self.generators.append((x, path))
        elif isinstance(x, FunctionType):
            for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
                self.watch(cell, self.const(cell), "cell_contents", False, name)
            for name in "__defaults__", "__kwdefaults__":
                if getattr(x, name) and not is_library(x.__module__):
                    self.watch(x, code, name, False, f"{path}.{name}")
            if vars(x) and not is_library(x.__module__):
                self._attributes(x, code, path)
        elif isinstance(x, partial):
            function, args, options = (
                self.visit(getattr(x, k), f"{code}.{k}", f"{path}.{k}")
                for k in ("func", "args", "keywords")
            )
            return (
                x if function is x.func and args is x.args else partial(function, *args, **options)
            )
        elif isinstance(x, (MethodType, BuiltinMethodType)):
            if isinstance(x, MethodType):
                self.visit(x.__func__, self.const(x.__func__), path)
            owner = self.visit(
                x.__self__, self.const(x.__self__), "self" if isinstance(x, MethodType) else path
            )
            return x if owner is x.__self__ else getattr(owner, x.__name__)
        elif not (
            isinstance(x, (type, ModuleType))
            and is_library(x.__module__ if isinstance(x, type) else x.__name__)
        ):
            self._attributes(x, code, path)
        return x

    def _attributes(self, x: Any, code: str, path: str) -> None:
        members = getattr(x, "__dict__", {})
        self.objects.append((x, code, path, set(members)))
        weights = [
            name
            for name, member in members.items()
            if hasattr(type(x), "parameters") and _holds_weights(member)
        ]
        everything = (
            list(members) if "*" in self.names and not isinstance(x, (type, ModuleType)) else []
        )
        self._watch_attributes(x, code, path, [*weights, *everything, *sorted(self.names)])

    def _watch_attributes(self, x: Any, code: str, path: str, names: list[str]) -> None:
        if isinstance(x, dict):
            return
        members = getattr(x, "__dict__", {})
        if "*" in names and not isinstance(x, (type, ModuleType)):
            names = [*members, *names]
        inherited = {} if isinstance(x, ModuleType) else _class_members(x)
        for name in names:
            member = members.get(name, inherited.get(name, MISSING))
            if member is MISSING or (name.startswith("__") and name != "__wrapped__"):
                continue
            is_own = name in members and not isinstance(x, type)
            is_stored = isinstance(
                member, (MemberDescriptorType, cached_property)
            ) and not isinstance(x, type)
            if is_own or is_stored or not hasattr(type(member), "__get__"):
                self.watch(x, code, name, False, f"{path}.{name}")
            elif isinstance(member, FunctionType) and (id(x), name) not in self._watched:
                self._watched.add((id(x), name))
                if name == "forward" or not is_library(member.__module__):  # it may be replaced
                    self.visit(
                        member,
                        f"getattr({code}.{name}, '__func__', {code}.{name})",
                        f"{path}.{name}",
                    )


def _class_members(x: Any) -> dict[str, Any]:
    classes = inspect.getmro(x if isinstance(x, type) else type(x))[-2::-1]
    return {name: member for cls in classes for name, member in vars(cls).items()}


def is_data(x: Any) -> bool:
    return type(x) in ATOMS or (type(x) in (list, tuple) and all(map(is_data, x)))


def _holds_weights(x: Any) -> bool:
    if isinstance(x, (list, tuple, deque, dict)):
        return any(map(_holds_weights, x.values() if isinstance(x, dict) else x))
    return (isinstance(x, Tensor) and x._is_weight()) or hasattr(type(x), "named_parameters")
