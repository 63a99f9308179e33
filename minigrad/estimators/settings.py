"""Refuses settings that make no sense, and points out those that will have no effect."""

import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from minigrad.alerts import warn

MOMENTUM = 0.9
_SCIKIT_LEARNS = {"logistic": "sigmoid", "identity": "linear"}
_USED_BY = {"learning_rate": ("adam", "sgd"), "batch_size": ("adam", "sgd"), "momentum": ("sgd",)}


def _is_number(x: Any) -> bool:
    return isinstance(x, Real) and not isinstance(x, bool) and math.isfinite(x)


def _is_count(x: Any) -> bool:
    return _is_number(x) and isinstance(x, Integral) and int(x) >= 1


_RULES: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "hidden_layer_sizes": (
        "None, a whole number from 1, or a list of them",
        lambda x: x is None or all(map(_is_count, layout(x))),
    ),
    "alpha": ("None or a number, at least 0", lambda x: x is None or (_is_number(x) and x >= 0)),
    "max_iter": ("None or a whole number from 1", lambda x: x is None or _is_count(x)),
    "batch_size": ("None or a whole number from 1", lambda x: x is None or _is_count(x)),
    "learning_rate": ("None or a number above 0", lambda x: x is None or (_is_number(x) and x > 0)),
    "momentum": ("a number from 0 to below 1", lambda x: _is_number(x) and 0 <= x < 1),
}


def check(model: Any, solvers: tuple[str, ...]) -> None:
    if model.solver not in solvers:
        raise ValueError(f"solver must be one of {solvers}, not {model.solver!r}")
    for name, (expected, is_valid) in _RULES.items():
        if not is_valid(value := getattr(model, name)):
            raise ValueError(f"{name} must be {expected}, not {value!r}")


def warn_of_unused(model: Any, solver: str) -> None:
    for name, users in _USED_BY.items():
        value = getattr(model, name)
        if solver not in users and value != (MOMENTUM if name == "momentum" else None):
            warn(
                f"{name}={value} has no effect on the solver {solver!r}: leave it out, or set "
                f"solver={' or '.join(map(repr, users))}",
                UserWarning,
            )
    if model.activation is not None and not layout(model.hidden_layer_sizes):
        warn("activation has no effect without hidden layers: leave it out", UserWarning)


def layout(sizes: Any) -> list[Any]:
    return list(np.atleast_1d(np.array(sizes, object)))


def activation(given: Any) -> Any:
    """Return the activation as `BPNetwork` names it."""
    if isinstance(given, list | tuple):
        return list(map(activation, given))
    return _SCIKIT_LEARNS.get(given.strip().lower(), given) if isinstance(given, str) else given
