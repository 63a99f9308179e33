"""A module's state as a dict of arrays, and the way back."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import plain, unnest
from minigrad.engine.nans import warn
from minigrad.engine.running import refuse_if_differentiated
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import enter
from minigrad.state.contents import Contents, Holder, Place, buffer_names
from minigrad.state.values import Values, Write, put


def saved_buffers(contents: Contents) -> dict[str, Place]:
    return {path: x for path, x in contents.buffers().items() if buffer_names(x.holder)[x.key]}


def state_of(module: Holder) -> dict[str, np.ndarray]:
    values = Values(module)
    buffers = {path: place.value for path, place in saved_buffers(values.contents).items()}
    named = values.contents.weights() | buffers
    state = {path: np.array(plain(x)) for path, x in named.items() if x is not None}
    return with_values(state, values.copy() if values.own or values.shared else None)


def with_values(state: dict[str, Any], values: dict[str, Any] | None) -> dict[str, Any]:
    """Attach the unregistered values to a state. Its keys stay those that PyTorch expects."""
    if values is not None:
        state = OrderedDict(state)
        vars(state)["unregistered"] = values
    return state


def writes_for(module: Holder, state: Mapping[str, Any]) -> list[Write]:
    """Check `state`, and return the writes that give it to `module`."""
    values = Values(module)
    weights, buffers = values.contents.weights(), saved_buffers(values.contents)
    needed = [*weights, *(path for path, place in buffers.items() if place.value is not None)]
    missing = [path for path in needed if path not in state]
    unexpected = [path for path in state if path not in weights and path not in buffers]
    if missing or unexpected:
        raise ValueError(
            f"the state does not fit this {type(module).__name__}: "
            f"missing {missing}, unexpected {unexpected}"
        )
    writes: list[Write] = []
    found: dict[Any, tuple[str, Any]] = {}
    for path in state:
        old = weights[path] if path in weights else buffers[path].value
        value = _fitted(state[path], old, f"state[{path!r}]")
        is_one_object = isinstance(old, Tensor | np.ndarray)
        other, first = found.setdefault(id(old) if is_one_object else path, (path, value))
        is_same = other == path or np.array_equal(first, value, equal_nan=True)
        if path in buffers:
            writes.append(partial(put, buffers[path], first if is_same else value))
        elif is_same:
            writes.append(partial(setattr, old, "data", value))
        else:
            raise ValueError(
                f"{other} and {path} are one shared parameter, but the state has two "
                "different values for it"
            )
    if (saved := getattr(state, "unregistered", None)) is not None:
        return writes + values.writes(saved)
    if changing := values.changing():
        warn(
            f"the state has nothing for {changing[:9]}, which the model computes with and updates. "
            "They keep their values: use register_buffer to make them part of every state"
        )
    return writes


def _fitted(given: Any, old: Any, what: str) -> Any:
    """Return `given` in the form of the parameter or buffer `old`."""
    refuse_if_differentiated(unnest([given]), f"loading {what}", "compute with that value itself")
    value = enter(np.asanyarray(plain(given)))
    if isinstance(old, Tensor) and old.is_weight():
        return old.conformed(value, what)
    if old is not None:
        like = np.asarray(plain(old))
        if value.shape != like.shape:
            raise ValueError(f"{what} has shape {value.shape}, but the buffer has {like.shape}")
        value = value.astype(like.dtype) if like.dtype.kind == value.dtype.kind == "f" else value
    if isinstance(old, Tensor):
        return Tensor(value, name=old.name)
    return np.array(value) if value.ndim or type(old) is np.ndarray else value
