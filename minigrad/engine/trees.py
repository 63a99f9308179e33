"""Arguments and results that are lists, tuples and dicts of arrays, nested to any depth."""

from collections.abc import Callable, Iterable, Mapping, Sized
from typing import Any

import numpy as np

_CONTAINERS = dict, list, tuple


def walk(f: Callable[..., Any], tree: Any, *others: Any, path: str = "") -> Any:
    """Rebuild `tree` from `f(path, leaf, *that leaf of each other tree)`. None has no leaves."""
    if not isinstance(tree, _CONTAINERS):
        return None if tree is None else f(path, tree, *others)
    if isinstance(tree, dict):
        for other in others:
            if not isinstance(other, Mapping) or other.keys() != tree.keys():
                raise ValueError(f"{path} must be a dict with the keys {list(tree)}")
        return {
            key: walk(f, x, *(other[key] for other in others), path=f"{path}[{key!r}]")
            for key, x in tree.items()
        }
    for other in others:
        if isinstance(other, Mapping) or _length(other) != len(tree):
            raise ValueError(f"{path} must be a {type(tree).__name__} of {len(tree)}")
    rows = enumerate(zip(tree, *others, strict=True))
    items = [walk(f, *row, path=f"{path}[{i}]") for i, row in rows]
    return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)


def _length(x: Any) -> int | None:
    return len(x) if isinstance(x, Sized) and getattr(x, "shape", None) != () else None


def leaves(tree: Any) -> list[Any]:
    found: list[Any] = []
    walk(lambda path, leaf: found.append(leaf), tree)
    return found


def rebuild(tree: Any, new_leaves: Iterable[Any]) -> Any:
    """Return a tree of the same structure with other leaves."""
    supply = iter(new_leaves)
    if isinstance(tree, np.ndarray):
        return next(supply)
    return walk(lambda path, leaf: next(supply), tree)


def joined(arrays: list[Any]) -> Any:
    """Return one array with the entries of all."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [[]], axis=None)


def argument_name(f: Callable[..., Any], i: int) -> str:
    """Return what `f` calls a positional argument, for use in messages."""
    code = getattr(f := getattr(f, "__wrapped__", f), "__code__", None)
    place = i + hasattr(f, "__self__")
    return str(code.co_varnames[place]) if code and place < code.co_argcount else f"x{i or ''}"


def argument_places(argnums: Any, count: int) -> list[int]:
    """Return the positions that `argnums` names, in a call with so many arguments."""
    numbers: Any = [argnums] if isinstance(argnums, int | np.integer) else argnums
    places = [i % count for i in numbers if -count <= i < count]
    if len(set(places)) != len(numbers):
        raise TypeError(
            f"argnums={argnums} must name different positional arguments, of which "
            f"this call has {count}"
        )
    return places
