"""Checks of what a layer is built from and what it is given."""

from numbers import Integral, Real
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array
from minigrad.core.primitive import Boxed
from minigrad.engine.tensor import Tensor
from minigrad.nn.module import Module, heading


def size(name: str, value: Any, least: int = 1) -> int:
    if not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def sizes(name: str, value: Any, count: int, least: int = 1) -> tuple[int, ...]:
    """Return a size for each of `count` axes. One number stands for all."""
    is_each = isinstance(value, tuple | list) and len(value) == count
    return tuple(size(name, n, least) for n in (value if is_each else [value] * count))


def finite(name: str, value: Any, above: float = -np.inf) -> float:
    if not isinstance(value, Real) or not above < float(value) < np.inf:
        limit = f" above {above}" * (above > -np.inf)
        raise ValueError(f"{name} must be a finite number{limit}, not {value!r}")
    return float(value)


def one_of(name: str, value: str, *choices: str) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a probability between 0 and 1, not {value!r}")
    return float(value)


def misfit(layer: Module, expected: Any, got: Any, what: str = "an input") -> ValueError:
    return ValueError(f"{heading(layer)} expects {what} of shape {expected}, but got {got.shape}")


def one_array(layer: Module, x: Any) -> Any:
    """Do `as_array`, but refuse the pair that some layers return, which it would stack."""
    if isinstance(x, Boxed):
        return x
    if type(x) is tuple and any(isinstance(part, Tensor) and part.ndim for part in x):
        raise TypeError(
            f"{heading(layer)} expects one array, but got a tuple of {len(x)}. "
            "RNN, LSTM and GRU return (outputs, state), LSTMCell (h, c) and MultiheadAttention "
            "(output, weights): pass on the first."
        )
    return x if type(x) is np.ndarray else as_array(x)
