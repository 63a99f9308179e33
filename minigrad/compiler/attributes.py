"""Decides which attributes a step may read: those that its running code mentions."""

from collections import deque
from collections.abc import Callable, Iterable
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from minigrad.compiler.errors import is_library
from minigrad.compiler.guards import Guards
from minigrad.compiler.places import Holder, is_data
from minigrad.engine.tensor import Tensor

# Mentioned by code that computes a name, as getattr may, and by code that asks which names exist.
ANY_NAME, NEW_NAMES = "*", "?"


class Attributes:
    def __init__(
        self,
        guards: Guards,
        watch: Callable[[Holder, str], None],
        visit: Callable[[Any, str, str], Any],
    ) -> None:
        self._guards, self._watch, self._visit = guards, watch, visit
        self._holders: list[Holder] = []
        self._names = {"forward", "_parts", "__wrapped__"}

    def learn(self, names: Iterable[str]) -> None:
        """Watch these attributes too, on every object met so far."""
        if new := sorted(set(names) - self._names):
            self._names.update(new)
            for holder in list(self._holders):
                self._watch_names(holder, new)

    def add(self, holder: Holder) -> None:
        """Watch an object's weights, and its attributes that have been mentioned so far."""
        for cls in _classes(holder.target):
            if not is_library(cls.__module__):
                self._visit(cls, self._guards.const(cls), cls.__name__)
        self._holders.append(holder)
        names = sorted(self._names)
        if hasattr(type(holder.target), "parameters"):
            weights = [name for name, x in holder.members().items() if _holds_weights(x)]
            names = list(dict.fromkeys(weights + names))
        self._watch_names(holder, names)

    def _watch_names(self, holder: Holder, names: list[str]) -> None:
        x, members = holder.target, holder.members()
        lists_parameters = "_contents" in names and hasattr(type(x), "_contents")
        if lists_parameters or NEW_NAMES in names:
            keys = self._guards.const(set(members))
            self._guards.require(f"getattr({holder.code}, '__dict__', {{}}).keys() == {keys}")
        if lists_parameters:  # a parameter may be put in an empty place
            names = [*names, *(name for name, member in members.items() if _is_empty(member))]
        if ANY_NAME in names:
            names = [*names, *_settings(holder)]
        inherited = {} if isinstance(x, ModuleType) else _owners(x)
        for name in names:
            if name in members and isinstance(x, type):
                self._watch_class_member(holder, name)
            elif _is_special(name):
                continue
            elif name in members:
                self._watch(holder, name)
            elif name in inherited:
                self._watch_inherited(holder, name, inherited[name])

    def _watch_class_member(self, cls: Holder, name: str) -> None:
        member, const = cls.members()[name], self._guards.const
        if not hasattr(type(member), "__get__"):
            if not _is_special(name):
                self._watch(cls, name)
        elif not _is_special(name) or isinstance(member, FunctionType):
            path = f"{cls.path}.{name}"
            self._visit(member, f"{const(cls.members())}[{const(name)}]", path)
            for wrapped in "__func__", "fget", "fset", "func":  # of a classmethod, a property, ...
                if isinstance(function := getattr(member, wrapped, None), FunctionType):
                    self._visit(function, const(function), path)

    def _watch_inherited(self, holder: Holder, name: str, owner: type) -> None:
        """Watch it in the class that defines it, and require that nothing has come to hide it."""
        member, const = vars(owner)[name], self._guards.const
        found = f"{holder.code}.{name}" if name.isidentifier() else None
        is_librarys = is_library(owner.__module__)
        if isinstance(member, MemberDescriptorType) and not isinstance(holder.target, type):
            self._watch(holder, name)
        elif not hasattr(type(member), "__get__"):
            self._watch(Holder(owner, const(owner), owner.__name__), name)
            if found:
                self._guards.require(f"{found} is {const(owner)}.{name}")
        elif isinstance(member, FunctionType) and found and (name == "forward" or not is_librarys):
            self._visit(member, f"getattr({found}, '__func__', {found})", f"{holder.path}.{name}")


def _classes(x: Any) -> tuple[type, ...]:
    """Return the classes that `x` inherits from, nearest first, but for `object`."""
    return x.__mro__[1:-1] if isinstance(x, type) else type(x).__mro__[:-1]


def _owners(x: Any) -> dict[str, type]:
    return {name: cls for cls in reversed(_classes(x)) for name in vars(cls)}


def _settings(holder: Holder) -> list[str]:
    """Return the attributes that a computed name may stand for."""
    members = holder.members()
    if isinstance(holder.target, ModuleType):
        return [name for name, x in members.items() if is_data(x) or type(x) is np.ndarray]
    is_compiled_step = type(holder.target).__module__.startswith("minigrad.compiler")
    return [] if is_compiled_step else list(members)


def _is_special(name: str) -> bool:
    return name.startswith("__") and name != "__wrapped__"


def _is_empty(x: Any) -> bool:
    return x is None or (isinstance(x, (list, tuple, deque, dict)) and not x)


def _holds_weights(x: Any) -> bool:
    if isinstance(x, (list, tuple, deque, dict)):
        return any(map(_holds_weights, x.values() if isinstance(x, dict) else x))
    return (isinstance(x, Tensor) and x._is_weight()) or hasattr(type(x), "named_parameters")
