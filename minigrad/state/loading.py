"""A module's state as a dict of arrays, and the way back."""

from collections import OrderedDict
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from minigrad.core.arrays import array, plain, unnest
from minigrad.engine.running import refuse_if_differentiated
from minigrad.engine.tensor import Tensor
from minigrad.engine.values import enter
from minigrad.state.contents import Place, is_weight
from minigrad.state.values import Values, Write, put


def state_of(values: Values) -> dict[str, np.ndarray]:
    """The unregistered values travel in an attribute, so that the keys are PyTorch's."""
    state = {k: array(plain(x.value)) for k, x in values.keyed.items() if x.value is not None}
    if values.own or values.shared:
        state = OrderedDict(state)
        vars(state)["unregistered"] = values.copy()
    return state


def writes_for(places: dict[str, Place], state: Mapping[str, Any]) -> list[Write]:
    """Check `state`, and return the writes that give it to these parameters and buffers."""
    missing = [path for path, x in places.items() if x.value is not None and path not in state]
    unexpected = [path for path in state if path not in places]
    if missing or unexpected:
        raise ValueError(
            f"the state does not fit this model: missing {missing}, unexpected {unexpected}"
        )
    writes: list[Write] = []
    found: dict[Any, tuple[str, Any]] = {}
    for path in state:
        old = places[path].value
        value = _fitted(state[path], old, f"state[{path!r}]")
        is_one_object = isinstance(old, Tensor | np.ndarray)
        other, first = found.setdefault(id(old) if is_one_object else path, (path, value))
        is_same = other == path or np.array_equal(first, value, equal_nan=True)
        if not is_weight(old):
            writes.append(partial(put, places[path], first if is_same else value))
        elif is_same:
            writes.append(partial(setattr, old, "data", value))
        else:
            raise ValueError(
                f"{other} and {path} are one shared parameter, but the state has two "
                "different values for it"
            )
    return writes


def _fitted(given: Any, old: Any, what: str) -> Any:
    """Return `given` in the form of the parameter or buffer `old`."""
    refuse_if_differentiated(unnest([given]), f"loading {what}", "compute with that value itself")
    value = enter(np.asanyarray(plain(given)))
    if is_weight(old):
        return old.conformed(value, what)
    if old is not None:
        like = np.asarray(plain(old))
        if value.shape != like.shape:
            raise ValueError(f"{what} has shape {value.shape}, but the buffer has {like.shape}")
        value = value.astype(like.dtype) if like.dtype.kind == value.dtype.kind == "f" else value
    if isinstance(old, Tensor):
        return Tensor(value, name=old.name)
    return np.array(value) if value.ndim or type(old) is np.ndarray else value
