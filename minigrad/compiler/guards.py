"""The source that a replay starts with: it fetches the inputs, and tests that it still applies."""

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np


class Guards:
    def __init__(self) -> None:
        self.constants: dict[str, Any] = {}
        self.lines: dict[str, None] = {}
        self._names: dict[int | str, str] = {}

    def const(self, x: Any) -> str:
        """Return the source by which a replay knows the object `x`."""
        if x is None or type(x) is bool:
            return repr(x)
        name = self._names.setdefault(id(x), f"k{len(self.constants)}")
        self.constants[name] = x
        return name

    def local(self, code: str) -> str:
        """Return a variable that holds the value of `code`."""
        if code.isidentifier():
            return code
        name = self._names.setdefault(code, f"g{len(self.lines)}")
        self.lines[f"{name} = {code}"] = None
        return name

    def require(self, condition: str, unless: bool = False) -> None:
        if not unless:
            self.lines[f"if not ({condition}): return Retrace"] = None

    def call(self, function: Any, *codes: str) -> str:
        return f"{self.const(function)}({', '.join(codes)})"

    def require_same(self, code: str, x: Any) -> str:
        """Require this very object, or an equal number or text. Return its source."""
        name = self.const(x)
        is_value = type(x) in (int, float, complex, str, bytes, range, slice) or issubclass(
            type(x), np.dtype
        )
        otherwise = f" or {self.call(_is_equal, code, name)}" * is_value
        self.require(f"{code} is {name}{otherwise}", unless=code == name)
        return name


def _is_equal(a: Any, b: Any) -> bool:
    return type(a) is type(b) and a == b and (type(a) is not float or repr(a) == repr(b))


def are_identical(items: Any, others: Sequence[Any]) -> bool:
    return len(items) == len(others) and all(map(operator.is_, items, others))


def are_distinct(ids: frozenset[int], *objects: Any) -> bool:
    found = set(map(id, objects))
    return len(found) == len(objects) and found.isdisjoint(ids)


def are_apart(count: int, *arrays: Any) -> bool:
    """Tell whether none of the first few arrays shares memory with another one."""
    owners = [x if x.base is None else x.base for x in arrays]
    if all(type(x) is np.ndarray and x.flags.owndata for x in owners):
        ids = [*map(id, owners)]
        if len({*ids[:count]} - {*ids[count:]}) == count:
            return True
    pairs = ((a, b) for i, a in enumerate(arrays[:count]) for b in arrays[i + 1 :])
    return not any(np.may_share_memory(a, b) for a, b in pairs)
