"""Checks of what a layer is built from and what it is given."""

from numbers import Integral, Real
from typing import Any

from minigrad.nn.module import Module


def size(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def pair(name: str, value: Any, least: int = 1) -> tuple[int, int]:
    """Return a height and a width. One number stands for both."""
    is_pair = isinstance(value, tuple | list) and len(value) == 2
    height, width = value if is_pair else (value, value)
    return size(name, height, least), size(name, width, least)


def probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a probability between 0 and 1, not {value!r}")
    return float(value)


def misfit(layer: Module, expected: Any, got: Any, what: str = "an input") -> ValueError:
    return ValueError(f"{layer._heading()} expects {what} of shape {expected}, but got {got.shape}")
