"""Finds all that a module holds, also inside functions and other objects."""

from collections import UserList, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, is_dataclass
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, ClassVar

import numpy as np

from minigrad.core.primitive import Primitive
from minigrad.engine.tensor import Tensor
from minigrad.migration.formats import Stored, merged
from minigrad.state.code import PACKAGES, class_code, is_users, mentions

ATOMS = frozenset({type(None), bool, int, float, str})
_WEIGHTLESS = ATOMS | {ModuleType, type, np.ufunc, Primitive}
_CONTAINERS = frozenset({list, tuple, deque, dict, set})
_CALLS = frozenset({"forward", "logits", "__call__", "__getitem__", "__iter__"})
_LONG = 1000  # items; a longer container that is not the module's own is taken for a data set
_HEAP_TYPE = 1 << 9  # the flag that Python's own types, such as list, lack
Names = frozenset[str]


class Holder(Stored):
    """What this floor knows of `nn.Module`."""

    registered_buffers: Mapping[str, bool] = {}  # for each name, whether it is saved
    stored_form_keys: ClassVar = {"registered_buffers": "registered buffers"}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        PACKAGES.add(cls.__module__.partition(".")[0])
        is_users.cache_clear()

    def members_by_path_step(self) -> Mapping[str, Any]:
        """Return what it holds, each under the key that stands for it in a dotted path."""
        return _attributes(self)


@dataclass(slots=True)
class Place:
    path: str
    value: Any
    holder: Any = None
    key: Any = None
    attribute: str = ""  # the last one on the way, if it is of a module or another object
    is_direct: bool = True  # reached through modules and containers alone
    is_shared: bool = False  # a function's variable or a class's, which other code may use too


class Contents:
    """The places in a module. Those that are reached directly come first, under all their paths.

    Plain data is listed whole, and only `with_values`: a step may ask for the weights each time.
    """

    def __init__(self, root: Holder, with_values: bool = False) -> None:
        self.places: list[Place] = []
        self.borrowed: list[str] = []  # the paths at which shared variables lead to weights
        self.reads: set[str] = set()  # the attributes that the user's code mentions
        self.writes: set[str] = set()
        self._root, self._skipped = root, frozenset() if with_values else _WEIGHTLESS
        self._seen: dict[int, Any] = {}
        self._later: deque[tuple[Place, Names]] = deque()
        self._add(Place("", root), frozenset(), ())
        while self._later:
            self._enter(*self._later.popleft())

    def weights(self) -> dict[str, Tensor]:
        """Map every dotted path to its parameter. A shared parameter has several."""
        weights: dict[str, Tensor] = {}
        for place in self.places:
            if is_weight(x := place.value) and weights.setdefault(place.path, x) is not x:
                raise ValueError(f"two parameters have the path {place.path!r}: rename a key")
        return weights

    def buffers(self) -> dict[str, Place]:
        held = (x for x in self.places if isinstance(x.holder, Holder) and not is_weight(x.value))
        return {x.path: x for x in held if x.key in x.holder.registered_buffers}

    def _add(self, place: Place, names: Names, above: tuple[int, ...]) -> None:
        """List a place and what it holds directly. `names` are those that its user mentions."""
        x, is_known = place.value, id(place.value) in self._seen
        if place.is_shared and type(x) in _CONTAINERS and len(x) > _LONG:
            if not _holds_weights(next(iter(x.values() if type(x) is dict else x))):
                return
        elif not isinstance(x, Holder) and is_data(x):
            self.places.append(place)
            return
        if place.is_shared and (is_known or isinstance(x, Holder | Tensor)) and _holds_weights(x):
            self.borrowed.append(place.path)
        if is_known and (not place.is_direct or id(x) in above):
            return
        self._seen[id(x)] = x
        if not (is_owner := not place.is_direct and self._is_owner(x)):
            self.places.append(place)
        if isinstance(x, Holder) and not is_owner:
            place.is_shared = False  # what a module holds is its own
            if is_users(type(x).__module__):
                self._later.append((place, names))
            self._add_all(place, x.members_by_path_step(), names, (*above, id(x)))
        elif (items := _items(place)) is not None:
            self._add_all(place, items, names, (*above, id(x)))
        elif type(x) is FunctionType:  # first, since its names say what counts in an object
            self._later.appendleft((place, names))
        elif not isinstance(x, Tensor):
            self._later.append((place, names))

    def _add_all(
        self,
        owner: Place,
        members: Mapping[Any, Any],
        names: Names,
        above: tuple[int, ...] = (),
        is_shared: bool = False,
    ) -> None:
        """Add what `owner` holds. The ids `above` are given for a module or a container."""
        is_direct, is_shared = owner.is_direct and bool(above), is_shared or owner.is_shared
        holder, prefix, skipped = owner.value, f"{owner.path}." if owner.path else "", self._skipped
        has_items = bool(above) and not isinstance(holder, Holder)
        for key, x in members.items():
            if type(x) not in skipped:
                name = owner.attribute if has_items else key
                place = Place(f"{prefix}{key}", x, holder, key, name, is_direct, is_shared)
                if is_direct and isinstance(x, Tensor):  # the commonest case, in short
                    self.places.append(place)
                    self._seen[id(x)] = x
                else:
                    self._add(place, names, above)

    def _enter(self, place: Place, names: Names) -> None:
        """Look into a function, a method, another object, or a module's class."""
        x = place.value
        kind: Any = type(x)
        if kind is FunctionType:
            self._add_all(place, _variables(x), self._note(x) or names, is_shared=True)
        elif kind in (MethodType, BuiltinMethodType):
            function = getattr(x, "__func__", None)
            self._add_all(place, {"function": function}, names, is_shared=True)
            self._add_all(place, {"self": x.__self__}, self._note(function))
        elif issubclass(kind, partial):
            parts = {"func": x.func, **dict(enumerate(x.args)), **x.keywords}
            self._add_all(place, parts, self._note(x.func) or names)
        elif isinstance(x, Holder) or _is_open(kind):
            self._enter_object(place, names)
        elif callable(x) and "__wrapped__" in getattr(x, "__dict__", ()):  # as of mg.compile(f)
            self._add_all(place, {"wrapped": x.__wrapped__}, names, is_shared=True)

    def _enter_object(self, place: Place, names: Names) -> None:
        # A link up to what holds the root, such as a trainer, counts only as far as it is used.
        x = place.value
        is_owner = not (place.is_direct and isinstance(x, Holder)) and self._is_owner(x)
        kind: Any = type(x)
        code = class_code(kind, names if is_owner else _CALLS)
        self.reads |= code.all_reads
        self.writes |= code.all_writes
        names, members = code.reads | names, _attributes(x)
        for name, member in code.used.items():
            if name in members:
                continue
            if type(member) is FunctionType:
                self._enter(Place(f"{place.path}.{name}".lstrip("."), member), names)
            else:
                self._add_all(place, {name: member}, names, is_shared=True)
        if is_owner or place.is_shared:
            used = names if is_owner else self.reads
            members = {name: member for name, member in members.items() if name in used}
        elif isinstance(x, Holder):
            return
        self._add_all(place, members, names)

    def _is_owner(self, x: Any) -> bool:
        return any(y is self._root for y in _inside(x, set()))

    def _note(self, function: Any) -> Names:
        if type(function) is not FunctionType or not is_users(function.__module__):
            return frozenset()
        found = mentions(function.__code__)
        self.reads.update(found.reads, found.globals, function.__code__.co_freevars)
        self.writes |= found.writes
        return found.reads


def is_weight(x: Any) -> bool:
    return isinstance(x, Tensor) and x.is_weight()


def is_data(x: Any, depth: int = 20) -> bool:
    """Tell whether `x` is made of numbers, text, arrays and constant tensors alone."""
    kind = type(x)
    if kind in _CONTAINERS:
        items = [*x.values(), *x] if kind is dict else x
        if not ATOMS.issuperset(map(type, items)):
            for item in items:
                if not depth or not is_data(item, depth - 1):
                    return False
        return True
    if kind is np.ndarray or issubclass(kind, np.generic):
        return x.dtype.kind in "biufcU"
    return kind in ATOMS or (issubclass(kind, Tensor) and not x.is_weight())


def _is_open(kind: type) -> bool:
    """Tell whether such objects are entered. A library's, such as a logger, lead anywhere."""
    if issubclass(kind, type | Stored):
        return False
    is_namespace = issubclass(kind, SimpleNamespace) or kind.__name__ == "Namespace"  # argparse's
    # A class that `exec` has made claims the module "builtins" too.
    is_own = is_users(kind.__module__) and bool(kind.__flags__ & _HEAP_TYPE)
    return is_namespace or is_own or is_dataclass(kind)


def _attributes(x: Any) -> dict[str, Any]:
    attributes: dict[str, Any] = getattr(x, "__dict__", {})
    return attributes | merged(object.__getstate__(x)) if hasattr(x, "__slots__") else attributes


def _items(place: Place) -> Mapping[Any, Any] | None:
    """Return what a container holds, and None for anything else."""
    x, kind = place.value, type(place.value)
    if issubclass(kind, (list, tuple, deque, UserList)):
        return dict(enumerate(x))
    if kind is np.ndarray and any(isinstance(y, Holder | Tensor) for y in x.flat[:1]):
        return dict(enumerate(x.flat))
    if kind in (set, frozenset) and any(isinstance(y, Holder | Tensor) for y in x):
        raise TypeError(
            f"{place.path} is a set, which has no order: keep layers in a list, tuple or dict"
        )
    is_mapping = issubclass(kind, dict if place.is_shared else Mapping)
    return x if is_mapping else None


def holds_model(x: Any) -> bool:
    return any(isinstance(y, Holder) or is_weight(y) for y in _inside(x, set()))


def _holds_weights(x: Any) -> bool:
    return any(map(is_weight, _inside(x, set())))


def _inside(x: Any, seen: set[int]) -> Iterator[Any]:
    """Yield `x` and what it holds in attributes and containers."""
    if type(x) in ATOMS or id(x) in seen:
        return
    seen.add(id(x))
    yield x
    members = _attributes(x) if isinstance(x, Holder) or _is_open(type(x)) else x
    if isinstance(members, dict | list | tuple | deque) and not is_data(members):
        for member in members.values() if isinstance(members, dict) else members:
            yield from _inside(member, seen)


def _variables(f: FunctionType) -> dict[str, Any]:
    found = {}
    for i, cell in enumerate(f.__closure__ or ()):
        with suppress(ValueError):  # it has no value yet
            found[f.__code__.co_freevars[i]] = cell.cell_contents
    if is_users(f.__globals__.get("__name__")):
        if f.__defaults__:
            names = f.__code__.co_varnames[: f.__code__.co_argcount]
            found |= dict(zip(names[::-1], f.__defaults__[::-1], strict=False))
        found |= f.__kwdefaults__ or {}
        used = mentions(f.__code__)
        for name in used.globals:
            found[name] = f.__globals__.get(name)
        for name, x in list(found.items()):  # a class or Python module that serves as a namespace
            home = (
                x.__name__ if issubclass(type(x), ModuleType) else type(x) is type and x.__module__
            )
            if home and name != "__class__" and is_users(home):
                found |= {f"{name}.{key}": y for key, y in vars(x).items() if key in used.reads}
    return found
