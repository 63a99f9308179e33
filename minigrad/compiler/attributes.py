"""Decides which attributes a step may read: those that its running code mentions."""

import inspect
from collections import deque
from collections.abc import Callable, Iterable
from functools import cached_property
from types import FunctionType, MemberDescriptorType, ModuleType
from typing import Any

from minigrad.compiler.errors import is_library
from minigrad.compiler.guards import Guards
from minigrad.compiler.places import MISSING, Holder
from minigrad.engine.tensor import Tensor

ANY_NAME = "*"  # mentioned by code that calls getattr or the like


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
        self._holders.append(holder)
        names = sorted(self._names)
        if hasattr(type(holder.target), "parameters"):
            weights = [name for name, x in holder.members().items() if _holds_weights(x)]
            names = list(dict.fromkeys(weights + names))
        self._watch_names(holder, names)

    def _watch_names(self, holder: Holder, names: list[str]) -> None:
        x, members = holder.target, holder.members()
        if ANY_NAME in names and not isinstance(x, (type, ModuleType)):
            names = [*members, *names]
        inherited = {} if isinstance(x, ModuleType) else _class_members(x)
        for name in names:
            member = members.get(name, inherited.get(name, MISSING))
            if member is MISSING or (name.startswith("__") and name != "__wrapped__"):
                continue
            is_stored = name in members or isinstance(
                member, (MemberDescriptorType, cached_property)
            )
            if (is_stored and not isinstance(x, type)) or not hasattr(type(member), "__get__"):
                self._watch(holder, name)
            elif isinstance(member, FunctionType) and (
                name == "forward" or not is_library(member.__module__)
            ):
                method = f"{holder.code}.{name}"
                function = f"getattr({method}, '__func__', {method})"
                self._visit(member, function, f"{holder.path}.{name}")


def _class_members(x: Any) -> dict[str, Any]:
    classes = inspect.getmro(x if isinstance(x, type) else type(x))[-2::-1]
    return {name: member for cls in classes for name, member in vars(cls).items()}


def _holds_weights(x: Any) -> bool:
    if isinstance(x, (list, tuple, deque, dict)):
        return any(map(_holds_weights, x.values() if isinstance(x, dict) else x))
    return (isinstance(x, Tensor) and x._is_weight()) or hasattr(type(x), "named_parameters")
