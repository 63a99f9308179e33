"""The attributes of one twin. Each is copied and guarded when the step first reads it."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import FunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from minigrad.compiler.errors import is_library
from minigrad.compiler.purity import is_librarys
from minigrad.compiler.sandbox import MISSING, Sandbox, Space
from minigrad.engine.graph import Node
from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor

_WHOLE = "__dict__", "__reduce_ex__", "__getstate__"  # these read all attributes at once


def _find_slots(cls: type) -> tuple[str, ...]:
    members = {k: x for base in reversed(cls.__mro__) for k, x in vars(base).items()}
    return tuple(k for k, x in members.items() if type(x) is MemberDescriptorType and k[:2] != "__")


_slots: Callable[[type], tuple[str, ...]] = lru_cache(256)(_find_slots)


def _dict(x: Any) -> dict[str, Any]:
    with suppress(AttributeError):
        return object.__getattribute__(x, "__dict__")  # type: ignore[no-any-return]
    return {}


def attributes(x: Any) -> dict[str, Any]:
    """Return what an object holds now, past any code of its class."""
    found = dict(_dict(x))
    for name in _slots(type(x)):
        with suppress(AttributeError):
            found[name] = object.__getattribute__(x, name)
    if isinstance(x, Tensor):  # its views are none of its own state
        found.pop("views", None)
    return found


def target_of(box: Sandbox, cls: Any, code: str, name: str) -> str:
    """Return the source by which an attribute is assigned, past any code of its class."""
    if name not in _slots(cls):
        return f"{code}.__dict__[{name!r}]"
    if (cls.__setattr__, cls.__delattr__) != (object.__setattr__, object.__delattr__):
        box.trace.fail(f"sets the slot {cls.__name__}.{name}, which a __setattr__ guards")
    return f"{code}.{name}"


class Attributes:
    def __init__(
        self, box: Sandbox, x: Any, twin: Any, code: str, path: str, is_given: bool
    ) -> None:
        self.box, self.x, self.twin, self.code, self.path = box, x, twin, code, path
        self.is_given = is_given and isinstance(x, Tensor | Node)
        self.seen, self.before = set[str](), dict[str, Any]()
        box.spaces.append(Space(x, _dict(x), code, path, self.before, self._now, self._target))
        if isinstance(x, Tensor):
            # A write to a tensor tells its views, and so this one that poses as such.
            alarm = SimpleNamespace(expire=partial(box.changed_tensors.update, {code: (x, path)}))
            self.seen.update(["source", "views"])
            twin.views, twin.source, self.before["source"] = {0: lambda: alarm}, None, None
        self.is_fixed_leaf = isinstance(x, Leaf) and code in box.guards.constants
        if self.is_fixed_leaf and not x.shape:  # a number is never lent out
            self.seen.add("loan")
            twin.loan = self.before["loan"] = None
        elif isinstance(x, Leaf):  # it takes in what has been written to `.data`
            x.current()
            box.guards.lines[f"if {code}.loan is not None: {code}.current()"] = None

    def _now(self) -> dict[str, Any]:
        if isinstance(self.x, Leaf) and attributes(self.twin).get("loan") is not None:
            self.twin.current()
        return attributes(self.twin)

    def _code(self, name: str) -> str:
        if name in _slots(type(self.x)):
            return f"{self.code}.{name}"
        return f"{self.box.guards.local(f'{self.code}.__dict__')}[{name!r}]"

    def _target(self, name: str) -> str:
        is_slot = name in _slots(type(self.x))
        return target_of(self.box, type(self.x), self.code, name) if is_slot else self._code(name)

    def load(self, name: str) -> None:
        if name not in self.seen:
            self.box.untraced(self._load, name)

    def _load(self, name: str) -> None:
        self.seen.add(name)
        x, guards, own = self.x, self.box.guards, _dict(self.twin)
        if name in _WHOLE:
            keys = [*_dict(x)]
            guards.require(f"[*getattr({self.code}, '__dict__', ())] == {guards.const(keys)}")
            for key in () if isinstance(x, Tensor | Node) else attributes(x):
                self.load(key)
            for key in [*filter(own.__contains__, keys), *(k for k in own if k not in _dict(x))]:
                own[key] = own.pop(key)
        elif name[:2] == "__" and name not in _dict(x):
            return
        elif name in own or (name in _slots(type(x)) and name in attributes(self.twin)):
            return  # the step has set it
        elif (value := self._real(name)) is MISSING:
            self._require_absent(name)
        else:
            self.before[name] = value = self._visit(name, value)
            if name in _slots(type(self.twin)):
                object.__setattr__(self.twin, name, value)
            else:
                own[name] = value

    def before_deleting(self, name: str) -> None:
        self.load(name)
        if name not in self.before:  # the step has set it
            if self._real(name) is not MISSING:
                self.box.trace.fail(f"sets and then deletes {self.path}.{name}")
            self._require_absent(name)

    def _real(self, name: str) -> Any:
        is_slot = name in _slots(type(self.x))
        return getattr(self.x, name, MISSING) if is_slot else _dict(self.x).get(name, MISSING)

    def _visit(self, name: str, value: Any) -> Any:
        x, box, code, path = self.x, self.box, self._code(name), f"{self.path}.{name}"
        if type(value) in (int, float) and name in getattr(type(x), "scheduled", ()):
            return box.input(value, code, path, is_varying=False)
        if isinstance(x, Tensor) and name == "node":
            is_fixed = x.is_weight() and self.code in box.guards.constants
            code = box.guards.const(value) if is_fixed else code
            return box.visit(value, code, self.path, self.is_given)
        if isinstance(x, Node) and name == "order":  # all that counts is that it is in the past
            return value
        if isinstance(x, Node) and name in ("value", "grad") and value is not None:
            return self._node_input(name, value, box.guards.local(code))
        return box.visit(value, code, path)

    def _node_input(self, name: str, value: Any, code: str) -> Any:
        x, box = self.x, self.box
        label = x.name if x.name and not self.path.endswith(f".{x.name}") else self.path
        if self.is_fixed_leaf and name == "grad":  # it has the shape and dtype of the value
            self.load("value")
            box.guards.require(f"{code} is not None")
        elif self.is_fixed_leaf and value.shape:  # a leaf keeps its shape
            box.guards.require_same(f"{code}.dtype", value.dtype)
        is_known = self.is_fixed_leaf and (name == "grad" or bool(value.shape))
        is_varying = self.is_given or getattr(x, "trainable", False)
        tracer = box.input(value, code, label + ".grad" * (name == "grad"), is_varying, is_known)
        box.sealed |= {tracer.variable} if name == "value" else set()
        return tracer

    def _require_absent(self, name: str) -> None:
        kind, guards = type(self.x), self.box.guards
        if name in _slots(kind) and not is_librarys(kind):
            guards.require(f"not hasattr({self.code}, {name!r})")
        if not hasattr(self.x, "__dict__"):
            return
        guards.require(f"{name!r} not in {guards.local(f'{self.code}.__dict__')}")
        owner = next((base for base in kind.__mro__ if name in vars(base)), None)
        member = vars(owner)[name] if owner and is_librarys(owner) else MISSING
        if type(member) is FunctionType and not is_library(member.__globals__.get("__name__")):
            self.box.trace.fail(f"calls {kind.__name__}.{name}, which has been patched")
        if type(member) in (FunctionType, bool):
            guards.require_same(f"{guards.const(kind)}.{name}", getattr(kind, name))
