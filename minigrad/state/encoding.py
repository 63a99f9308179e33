"""Plain data and random generators, as trees of JSON's types and arrays, and back."""

import random
from collections import deque
from typing import Any

import numpy as np

from minigrad.core.arrays import plain
from minigrad.engine.tensor import Tensor
from minigrad.state.contents import ATOMS

_BUILD: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "dict": dict}


def is_generator(x: Any) -> bool:
    kind = type(x)
    is_numpys = kind.__module__.startswith("numpy.random")  # asked first, since it loads slowly
    return kind is random.Random or (
        is_numpys and kind in (np.random.Generator, np.random.RandomState)
    )


def encode(x: Any) -> Any:
    """Return a copy of `x` in which all but atoms are lists that start with their kind."""
    if type(x) in ATOMS:
        return x
    if isinstance(x, np.ndarray | np.generic | Tensor):
        kind = "tensor" if isinstance(x, Tensor) else "array" if type(x) is np.ndarray else "number"
        return [kind, np.array(plain(x))]
    if type(x) is random.Random:
        return ["generator", encode(x.getstate())]
    if is_generator(x):
        return [
            "generator",
            encode(x.get_state(False) if hasattr(x, "get_state") else x.bit_generator.state),
        ]
    items = list(x.items() if type(x) is dict else x)
    items = items if ATOMS.issuperset(map(type, items)) else list(map(encode, items))
    return [type(x).__name__, items, *([x.maxlen] if type(x) is deque else [])]


def decode(tree: Any) -> Any:
    """Return a new object. For a generator, return its state."""
    if type(tree) in ATOMS:
        return tree
    match tree:
        case ["array" | "number" | "tensor" as kind, np.ndarray() as x]:
            return Tensor(x) if kind == "tensor" else x.copy() if kind == "array" else x[()]
        case ["generator", state]:
            return decode(state)
        case ["deque", items, length]:
            return deque(map(decode, items), length)
        case [str() as kind, items] if kind in _BUILD:
            return _BUILD[kind](map(decode, items))
    raise ValueError(f"{tree!r:.60} is no stored value")


def set_state(generator: Any, state: Any) -> None:
    if type(generator) is random.Random:
        generator.setstate(state)
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state


def arrays_in(tree: Any) -> bool:
    """Tell whether an encoded value holds an array."""
    return type(tree) is np.ndarray or (type(tree) is list and any(map(arrays_in, tree)))
