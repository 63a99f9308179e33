"""All that a step can reach from outside: its arguments, closures, globals and their contents.

Each array and parameter gets a stand-in while the step is traced. For everything else, a guard
tests that it is still what it was. Throughout, `code` is the source that reaches an object in a
replay, `path` is its name for the user, and `given` says that it came as an argument.
"""

import array
import copy
import keyword
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MappingView
from contextlib import suppress
from dataclasses import is_dataclass
from functools import partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.attributes import Attributes
from minigrad.compiler.errors import RunEagerly, is_library
from minigrad.compiler.generators import Generators, is_generator
from minigrad.compiler.guards import Guards
from minigrad.compiler.places import ATOMS, MISSING, Contents, Holder, Place, is_data
from minigrad.compiler.program import Var
from minigrad.compiler.trace import OuterLeaf, Trace
from minigrad.compiler.tracer import Tracer
from minigrad.engine.graph import Constant
from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor, handle

_LEAF_FIELDS = "value", "grad", "loan", "tracked", "stale", "_applied", "grad_is_private"
_OPAQUE = Iterator, MappingView, MappingProxyType, array.array, bytearray, memoryview
_MOST_SETTINGS = 100  # in a list; a longer one is data
_MOST_PLACES = 1_000_000


class Known(NamedTuple):
    original: Any
    code: str
    stand_in: Any


class Unwatched:
    """Takes the place of something whose changes a replay could not notice. Any use is an error."""

    def __init__(self, complain: Callable[[], Any]) -> None:
        self.complain = complain

    def _use(self, *args: Any, **kwargs: Any) -> Any:
        self.complain()

    __getattr__ = __getitem__ = __iter__ = __next__ = __len__ = __array__ = __call__ = _use


class World:
    def __init__(self, trace: Trace, moving: set[str], seen: dict[str, Any]) -> None:
        """`moving` has the paths of numbers and lists that change; `seen` helps to find more."""
        self.trace, self.moving, self.seen = trace, moving, seen
        self.guards = Guards()
        self.const, self._require = self.guards.const, self.guards.require
        self.attributes = Attributes(self.guards, self.watch, self.visit)
        self.generators = Generators()
        self.inputs: dict[Var, str] = {}  # each with its code
        self.borrowed: set[Var] = set()  # inputs whose memory the user can write to
        self.known: dict[int, Known] = {}  # by id
        self.contents: list[Contents] = []
        self.tensors: list[tuple[Tensor, Any]] = []  # each with the node that it had
        self._places: dict[tuple[int, Any], Place] = {}  # by address
        self._old_keys: list[tuple[Holder, set[Any]]] = []

    def watch(self, holder: Holder, key: Any, path: str = "", given: bool = False) -> None:
        """Guard an item or attribute, and put its stand-in there."""
        if holder.address(key) in self._places:
            return
        place = self._place(holder, key, path)
        place.before = place.during = place.get()
        if place.before is MISSING:
            self._require_absent(place)
            return
        place.during = self.visit(place.before, place.code, place.path, given)
        if place.during is not place.before:
            place.set(place.during)

    def changed_places(self) -> list[Place]:
        """Return the places that the step has written to, new ones included."""
        for holder, old_keys in self._old_keys:
            for key in holder.members():
                if key not in old_keys and holder.address(key) not in self._places:
                    self._require_absent(self._place(holder, key))
        return [place for place in self._places.values() if place.get() is not place.during]

    def restore(self) -> None:
        """Take the stand-ins out again, and undo what the step has changed."""
        self.changed_places()  # so that the new ones are known
        for place in reversed(self._places.values()):
            if place.get() is not place.before:
                with suppress(IndexError):  # its list has shrunk, and is refilled below
                    place.set(place.before)
        self.generators.restore()
        for contents in self.contents:
            contents.restore()
        for tensor, node in self.tensors:
            tensor.node = node
        for leaf, outer in self.trace.leaves.items():
            for field, value in outer.before.items():
                setattr(leaf, field, value)

    def _place(self, holder: Holder, key: Any, path: str = "") -> Place:
        if holder.has_items:
            code = f"{holder.code}[{key if type(key) is int else self.const(key)}]"
            path = path or f"{holder.path}[{repr(key) if is_data(key) else '...'}]"
        else:
            is_plain = key.isascii() and key.isidentifier() and not keyword.iskeyword(key)
            code = f"{holder.code}.{key}" if is_plain else f"vars({holder.code})[{self.const(key)}]"
            path = path or f"{holder.path}.{key}"
        place = self._places[holder.address(key)] = Place(holder, key, code, path)
        if len(self._places) > _MOST_PLACES:
            self.trace.fail(f"reaches more than {_MOST_PLACES:,} objects: keep data in arrays")
        return place

    def _require_absent(self, place: Place) -> None:
        holder, key = place.holder, self.const(place.key)
        if holder.has_items:
            self._require(f"{key} not in {holder.code}")
        elif hasattr(holder.target, "__dict__") and place.key in holder.members():
            self._require(f"{key} not in vars({holder.code})")
        elif not isinstance(holder.target, CellType):
            self._require(f"not hasattr({holder.code}, {key})")

    def visit(self, x: Any, code: str, path: str, given: bool = False) -> Any:
        """Guard `x`, and return what the step gets in its place."""
        kind = type(x)
        if kind in (int, float) and (given or self._is_moving(x, path)):
            return self._input(x, code, path, is_varying=given and kind is float)
        if kind in ATOMS or isinstance(x, (np.dtype, slice)):
            self._require(f"{code} is {self.const(x)} or same({code}, {self.const(x)})")
            return x
        if (kind is np.ndarray or isinstance(x, np.generic)) and x.dtype.kind in "biuf":
            tracer = self._input(x, code, path, is_varying=given)
            self.borrowed.add(tracer._var)
            return tracer
        if id(x) in self.known and not isinstance(x, tuple):
            self._require(f"{code} is {self.known[id(x)].code}")
            return self.known[id(x)].stand_in
        if isinstance(x, (tuple, list, deque, dict, set)):
            return self._container(x, self.guards.local(code), path, given)
        if isinstance(x, Tensor):
            return self._tensor(x, code, path, given)
        if _is_opaque(x):
            self._require(f"type({code}) is {self.const(kind)}")
            action = f"uses {path}, a {kind.__name__}: pass its data as NumPy arrays of numbers"
            is_file = hasattr(x, "write")
            return x if is_file else Unwatched(partial(self.trace.fail, action))
        if given and (kind is SimpleNamespace or is_dataclass(kind)) and not callable(x):
            return self._record(x, self.guards.local(code), path)
        name = self.const(x)
        is_method = kind in (MethodType, BuiltinMethodType)  # made anew at each look-up
        self._require(f"{code} == {name}" if is_method else f"{code} is {name}")
        self.known[id(x)] = Known(x, name, x)  # for now, since it may contain itself
        stand_in = self._object(x, name, path)
        self.known[id(x)] = Known(x, name, stand_in)
        return stand_in

    def _is_moving(self, x: Any, path: str) -> bool:
        """Tell whether a number, or an item of a short list, has changed since an earlier trace."""
        is_number = type(x) in (int, float)
        if is_number or len(x) <= _MOST_SETTINGS:
            # A list that grows is a log, and not a setting.
            key, now = (path, x) if is_number else (f"{path} of {len(x)}", list(x))
            if self.seen.setdefault(key, now) != now:
                self.moving.add(path)
        return path in self.moving or path.endswith("._lr")

    def _input(self, x: Any, code: str, path: str, is_varying: bool) -> Tracer:
        code = self.guards.local(code)
        self._require(f"type({code}) is {self.const(type(x))}")
        if type(x) is np.ndarray:
            self._require(f"{code}.shape == {x.shape} and {code}.dtype == {self.const(x.dtype)}")
            if not x.ndim:
                x, code = x[()], f"{code}[()]"
        tracer = self.trace.input(x, path, is_varying)
        self.inputs[tracer._var] = code
        return tracer

    def _container(self, x: Any, code: str, path: str, given: bool) -> Any:
        self.known[id(x)] = Known(x, code, x)
        self._require(f"type({code}) is {self.const(type(x))}")
        if hasattr(x, "__dict__") and not isinstance(x, tuple):
            self._watch_attributes(Holder(x, code, path))
        holder = Holder(x, code, path, has_items=True)
        if isinstance(x, dict):
            self._dict(holder, given)
            return x
        first_line = len(self.guards)
        is_table = not given and len(x) > 1 and is_data(x) and not self._is_moving(x, path)
        is_bulk = is_table or isinstance(x, set)
        before = copy.deepcopy(x) if is_table else copy.copy(x)
        if is_bulk:
            self._require(f"{code} == {self.const(before)}")
            if not is_table:
                self._visit_keys(x, path)
        elif isinstance(x, tuple):
            return self._tuple(x, code, path, given)
        else:
            self._require(f"len({code}) == {len(x)}")
            for i in range(len(x)):
                self.watch(holder, i, given=given)
        lines = range(first_line, len(self.guards))
        self.contents.append(Contents(x, before, path, is_bulk, lines))
        return x

    def _dict(self, holder: Holder, given: bool) -> None:
        keys = list(holder.target)
        if len(keys) > 1 or type(holder.target) is not dict:
            self._require(f"[*{holder.code}] == {self.const(keys)}")
        else:  # quicker, and a single key is tested by looking it up
            self._require(f"len({holder.code}) == {len(keys)}")
        self._old_keys.append((holder, set(keys)))
        self._visit_keys(keys, holder.path)
        for key in keys:
            self.watch(holder, key, given=given)

    def _visit_keys(self, keys: Iterable[Any], path: str) -> None:
        """A dict's keys, or a set's items, may be parameters or layers."""
        for key in keys:
            if not is_data(key):
                self.visit(key, self.const(key), f"a key of {path}")

    def _record(self, x: Any, code: str, path: str) -> Any:
        """Watch an argument, such as a batch, that may be a new object in each call."""
        self.known[id(x)] = Known(x, code, x)
        self._require(f"type({code}) is {self.const(type(x))}")
        self._watch_attributes(holder := Holder(x, code, path))
        for name, member in list(holder.members().items()):
            if type(member) in ATOMS:  # a comparison reads it without a mention
                self.watch(holder, name)
        return x

    def _tuple(self, x: Any, code: str, path: str, given: bool) -> Any:
        self._require(f"len({code}) == {len(x)}")
        items = [self.visit(y, f"{code}[{i}]", f"{path}[{i}]", given) for i, y in enumerate(x)]
        if all(new is old for new, old in zip(items, x, strict=True)):
            return x
        return x._make(items) if hasattr(x, "_make") else type(x)(items)

    def _tensor(self, x: Tensor, code: str, path: str, given: bool) -> Any:
        node = x.node
        if type(node) is Leaf and (node.trainable or not given):
            self.known[id(x)] = Known(x, self.const(x), x)
            self._require(f"{code} is {self.const(x)}")
            if not node.trainable:
                self._require(f"{self.const(x)}.node is {self.const(node)}")
            self.tensors.append((x, node))
            self._leaf(node, path)
            return x
        code = self.guards.local(code)
        self._require(f"type({code}) is {self.const(type(x))}")
        self._require(f"{code}.node.tracked is {node.tracked}")
        if node.tracked:  # gradients would have to flow on into its graph
            problem = RunEagerly(f"{path} is part of a graph")
            graph: Any = Unwatched(partial(self.trace.stop, problem))
            return handle(graph)
        self._require(f"{code}.node.maker() is {self.const(node.maker())}")
        value = self._input(x._plain(), f"{code}._plain()", x.name or path, given)
        stand_in = handle(Constant(value, node.maker()))
        self.tensors.append((stand_in, stand_in.node))
        return stand_in

    def _leaf(self, leaf: Leaf, path: str) -> None:
        if leaf in self.trace.leaves:
            return
        leaf.current()
        code, before = self.const(leaf), _fields(leaf)
        name = leaf.name if leaf.name and not path.endswith(f".{leaf.name}") else path
        # A leaf keeps its shape, and a gradient has its leaf's, so neither shape is tested.
        if type(leaf.value) is np.ndarray:
            value = self.guards.local(f"{code}.value if {code}.loan is None else {code}.current()")
            self._require(f"{value}.dtype == {self.const(leaf.dtype)}")
        else:
            value = self.guards.local(f"{code}.value")
            self._require(f"type({value}) is {self.const(type(leaf.value))}")
        self._require(f"{code}.tracked is {leaf.tracked}")
        leaf.value = self.trace.input(leaf.value, name, is_varying=leaf.trainable)
        leaf.loan = None
        self.inputs[leaf.value._var] = value
        if leaf.grad is not None:
            leaf.grad = self.trace.input(leaf.grad, f"{name}.grad", is_varying=True)
            leaf.grad_is_private = False
            self.inputs[leaf.grad._var] = f"{code}.grad"
            self.borrowed.add(leaf.grad._var)
        self.trace.leaves[leaf] = OuterLeaf(code, before, during=_fields(leaf))

    def _object(self, x: Any, code: str, path: str) -> Any:
        if isinstance(x, partial):
            return self._partial(x, code, path)
        if isinstance(x, (MethodType, BuiltinMethodType)):
            return self._method(x, path)
        if isinstance(x, Leaf):
            self._leaf(x, path)
        elif is_generator(x):
            self.generators.watch(x, path)
        elif isinstance(x, FunctionType):
            self._function(x, code, path)
        elif not _is_librarys_namespace(x):
            self._watch_attributes(Holder(x, code, path))
        return x

    def _partial(self, x: partial[Any], code: str, path: str) -> Any:
        function = self.visit(x.func, f"{code}.func", f"{path}.func")
        args = self.visit(x.args, f"{code}.args", f"{path}.args")
        options = self.visit(x.keywords, f"{code}.keywords", f"{path}.keywords")
        return x if function is x.func and args is x.args else partial(function, *args, **options)

    def _method(self, x: Any, path: str) -> Any:
        if isinstance(x, MethodType):
            self.visit(x.__func__, self.const(x.__func__), path)
            path = "self"
        owner = self.visit(x.__self__, self.const(x.__self__), path)
        return x if owner is x.__self__ else getattr(owner, x.__name__)

    def _function(self, x: FunctionType, code: str, path: str) -> None:
        for name, cell in zip(x.__code__.co_freevars, x.__closure__ or (), strict=True):
            self.watch(Holder(cell, self.const(cell), name), "cell_contents", name)
        if is_library(x.__module__):
            return
        holder = Holder(x, code, path)
        for name in "__defaults__", "__kwdefaults__":
            if getattr(x, name):
                self.watch(holder, name)
        self._require(f"{code}.__code__ is {self.const(x.__code__)}")  # as %autoreload replaces it
        self._watch_attributes(holder)

    def _watch_attributes(self, holder: Holder) -> None:
        self._old_keys.append((holder, set(holder.members())))
        self.attributes.add(holder)


def _fields(leaf: Leaf) -> dict[str, Any]:
    return {field: getattr(leaf, field) for field in _LEAF_FIELDS}


def _is_opaque(x: Any) -> bool:
    """Tell whether `x` has contents that no guard could follow."""
    return isinstance(x, _OPAQUE) or (hasattr(type(x), "__array__") and not isinstance(x, type))


def _is_librarys_namespace(x: Any) -> bool:
    if isinstance(x, ModuleType):
        return is_library(x.__name__)
    return isinstance(x, type) and is_library(x.__module__)
