"""Records of the user's objects as a trace found them, from which they can be put back."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.tracer import Tracer
from minigrad.engine.tensor import Tensor

MISSING: Any = object()
ATOMS = {type(None), bool, int, float, complex, str, bytes, range, frozenset, type(...)}


@dataclass
class Holder:
    """An object's attributes, or its items. `code` reaches it in a replay, and `path` names it."""

    target: Any
    code: str
    path: str
    has_items: bool = False

    def members(self) -> Any:
        return self.target if self.has_items else getattr(self.target, "__dict__", {})

    def address(self, key: Any) -> tuple[int, Any]:
        """Return what identifies one of its places. A module's attribute is also a global."""
        is_in_dict = not self.has_items and isinstance(getattr(self.target, "__dict__", 0), dict)
        return id(self.target.__dict__ if is_in_dict else self.target), key


@dataclass
class Place:
    """An item or attribute, with what it held before the step, and what the step found there."""

    holder: Holder
    key: Any
    code: str
    path: str
    before: Any = MISSING
    during: Any = MISSING

    def get(self) -> Any:
        target = self.holder.target
        try:
            if not self.holder.has_items:
                return getattr(target, self.key)
            return target.get(self.key, MISSING) if isinstance(target, dict) else target[self.key]
        except (AttributeError, LookupError, ValueError):  # the last is from an empty cell
            return MISSING

    def set(self, value: Any) -> None:
        target = self.holder.target
        if self.holder.has_items:
            if value is MISSING:
                del target[self.key]
            else:
                target[self.key] = value
        elif value is MISSING:
            delattr(target, self.key)
        elif isinstance(target, type):
            setattr(target, self.key, value)
        else:  # past any check or side effect of the object's own
            object.__setattr__(target, self.key, value)


class Contents(NamedTuple):
    """What a list, tuple, deque or set held before the step."""

    container: Any
    before: Collection[Any]
    path: str
    is_bulk: bool  # whether one guard compares it as a whole; else each item is a place
    guard_lines: range  # the first of them tests its length

    def growth(self) -> int:
        return len(self.container) - len(self.before)

    def is_unchanged(self) -> bool:
        return not is_traced(self.container) and bool(self.container == self.before)

    def is_log(self) -> bool:
        """Tell whether the step at most added plain values, as when it counts its traces."""
        if self.growth() < 0 or any(map(is_traced, self.container)):
            return False
        old = set(map(id, self.before))
        return not self.growth() or all(id(x) in old or _is_plain(x) for x in self.container)

    def restore(self) -> None:
        was_overwritten = self.is_bulk and not self.growth() and not self.is_unchanged()
        if was_overwritten or not self.is_log():
            _refill(self.container, self.before)


def is_data(x: Any) -> bool:
    return type(x) in ATOMS or (type(x) in (list, tuple) and all(map(is_data, x)))


def _is_plain(x: Any) -> bool:
    """Tell whether `x` surely hides no stand-in."""
    if type(x) in (list, tuple, dict):
        return all(map(_is_plain, x.values() if type(x) is dict else x))
    return type(x) in ATOMS or issubclass(type(x), (np.ndarray, np.generic, np.dtype, type))


def is_traced(x: Any) -> bool:
    if isinstance(x, (list, tuple, dict)):
        return any(map(is_traced, x.values() if isinstance(x, dict) else x))
    return isinstance(x, Tracer) or (isinstance(x, Tensor) and isinstance(x.node.value, Tracer))


def _refill(x: Any, before: Any) -> None:
    """Put the old contents back, in the same nested lists."""
    if isinstance(x, set):
        x.clear()
        x |= before
        return
    items = list(before)
    for i, (now, was) in enumerate(zip(x, before, strict=False)):
        if type(now) is type(was) and type(now) in (list, tuple) and now is not was:
            _refill(now, was)
            items[i] = now
    if not isinstance(x, tuple):
        x.clear()
        x.extend(items)
