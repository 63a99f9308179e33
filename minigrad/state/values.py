"""What decides a module's output besides its weights: running means, counters and generators."""

import copy
import hashlib
import inspect
import io
import pickle
from array import array
from collections import deque
from collections.abc import Callable, MutableMapping
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from numbers import Number
from typing import Any

import numpy as np

from minigrad.alerts import warn
from minigrad.state.contents import ATOMS, Contents, Holder, Place, is_data, is_weight
from minigrad.state.encoding import arrays_in, decode, encode, is_generator, set_state

Write = Callable[[], object]


def write_all(writes: list[Write]) -> None:
    """Make all of these writes, each of which may be repeated, even if Ctrl-C comes between."""
    try:
        for write in writes:
            write()
    except BaseException:
        for write in writes:
            write()
        raise


@lru_cache(1024)
def settings_of(cls: Any) -> frozenset[str]:
    """Return the arguments of the built-in layer that `cls` is or extends, if any."""
    own = (x for x in cls.__mro__ if issubclass(x, Holder) and x.__module__.startswith("minigrad."))
    return frozenset(name for x in own for name in inspect.signature(x.__init__).parameters)


class Values:
    """All that decides a module's output, sorted by how it is kept.

    `keyed` are the parameters and saved buffers. `own` values are copied and put back. `shared`
    ones, which the rest of the program may use, must be left alone, so they are only compared.
    """

    def __init__(self, module: Holder, with_buffers: bool = False) -> None:
        self.contents = contents = Contents(module, with_values=True)
        contents.weights()  # refuses two parameters with one path
        buffers = contents.buffers()
        saved = {path: x for path, x in buffers.items() if x.holder.registered_buffers[x.key]}
        self.keyed = {x.path: x for x in contents.places if is_weight(x.value)} | saved
        self.own = dict(buffers) if with_buffers else {}
        self.shared: dict[str, Any] = {}
        for place in contents.places:
            x = place.value
            if not (is_data(x) or is_generator(x)):
                if _is_foreign_data(x) and self.is_read(place):
                    self.shared[place.path] = x
            elif place.path in buffers or not self._counts(place):
                continue
            elif not place.is_shared and (is_generator(x) or _is_writable(place.holder)):
                self.own[place.path] = place
            elif not place.is_shared or _is_measured(x):
                self.shared[place.path] = x

    def is_read(self, place: Place) -> bool:
        reads = self.contents.reads
        return place.attribute in reads or not reads.isdisjoint(("getattr", "vars", "__dict__"))

    def _counts(self, place: Place) -> bool:
        x, holder = place.value, place.holder
        if is_generator(x):
            return True
        is_managed = isinstance(holder, Holder) and place.key in ("training", "registered_buffers")
        if is_managed or place.key in settings_of(holder.__class__):
            return False
        if self.is_read(place) or isinstance(holder, partial):
            return True
        # An array may be read by code that was not seen. One that is only written is a cache.
        return (
            type(x) not in ATOMS
            and place.attribute not in self.contents.writes
            and arrays_in(encode(x))
        )

    def copy(self, with_shared: bool = True) -> dict[str, Any]:
        shared = self.shared if with_shared else {}
        return {
            "own": {path: encode(place.value) for path, place in self.own.items()},
            "keys": {path: encode(x.key) for path, x in self.own.items() if is_data(x.key)},
            "shared": {path: _digest(x) for path, x in shared.items()},
        }

    def writes(self, saved: dict[str, Any] | None, is_undo: bool = False) -> list[Write]:
        """Return the writes that put back a `copy`, if there is one, and warn of what they cannot.

        `is_undo` says that the copy is of this very module, and not of one that was built alike.
        """
        if saved is None:
            updated = (x for x in self.own.values() if x.attribute in self.contents.writes)
            if paths := [x.path for x in updated if _is_measured(x.value)]:
                warn(
                    f"the state has nothing for {paths[:9]}, which the model computes with and "
                    "updates. They keep their values: use register_buffer to make them part of "
                    "every state"
                )
            return []
        places = {place.path: place for place in self.contents.places}
        digests = saved["shared"]
        lost = [p for p, x in self.shared.items() if p in digests and digests[p] != _digest(x)]
        writes: list[Write] = []
        new: dict[tuple[int, str], Any] = {}  # so that one array in two places stays one
        for path, tree in saved["own"].items():
            place = places.get(path) or _vacant(path, decode(saved["keys"].get(path)), places)
            old, value = place.value, decode(tree)
            if isinstance(tree, list) and tree[0] == "generator":
                if is_generator(old):
                    set_state(copy.deepcopy(old), value)  # refuses one of another kind
                    writes.append(partial(set_state, old, value))
            elif not _is_writable(place.holder) or not (old is ... or is_data(old)):
                lost += [path] * (tree is not None)
            elif (digest := _digest(value)) != _digest(old):
                is_set = old is not ... and old is not None
                is_atom = is_set and value is not None and {type(old), type(value)} <= ATOMS
                if is_atom and not is_undo and place.attribute not in self.contents.writes:
                    warn(f"{path} was {old!r:.40}, and is now {value!r:.40}, as in the saved model")
                value = new.setdefault((id(old), digest), value) if is_set else value
                writes.append(partial(put, place, value))
        if is_undo:
            writes += [
                partial(_remove, x) for path, x in self.own.items() if path not in saved["own"]
            ]
        if lost:
            warn(
                f"the model's output depends on {lost[:9]}, which had other values then, and "
                "cannot be put back. Keep such values in arrays, with register_buffer"
            )
        return writes


def _vacant(path: str, key: Any, places: dict[str, Place]) -> Place:
    """Return the place for a value that the module has not set yet. `...` stands for none."""
    above = places.get(path.removesuffix(str(key)).removesuffix("."))
    can_grow = above and key is not None and not isinstance(above.value, list | deque)
    return Place(path, ..., above.value if above and can_grow else None, key)


def put(place: Place, value: Any) -> None:
    """Bind the place to a new object. The old one may be the user's data, and stays as it is."""
    if isinstance(place.holder, list | deque | MutableMapping):
        place.holder[place.key] = value
    else:
        object.__setattr__(place.holder, place.key, value)


def _remove(place: Place) -> None:
    holder = place.holder
    (holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})).pop(place.key, None)


def _is_writable(holder: Any) -> bool:
    has_attributes = hasattr(holder, "__dict__") or hasattr(holder, "__slots__")
    is_fixed = isinstance(holder, tuple | partial | np.ndarray)
    return isinstance(holder, list | deque | MutableMapping) or (has_attributes and not is_fixed)


def _is_measured(x: Any) -> bool:
    """Tell data from the flags, counters and logs that a program keeps beside it."""
    if type(x) in (dict, tuple):
        return any(map(_is_measured, x.values() if type(x) is dict else x))
    return type(x) is float or hasattr(type(x), "dtype")


def _is_foreign_data(x: Any) -> bool:
    """Tell whether `x` is such as a DataFrame, a sparse matrix or a fitted scaler."""
    marks = "__array__", "toarray", "get_params"
    is_marked = any(hasattr(type(x), mark) for mark in marks) and not hasattr(type(x), "backward")
    return is_marked or isinstance(x, Enum | Number | array | bytearray)


def _digest(x: Any) -> str:
    pickler = pickle.Pickler(content := io.BytesIO(), 4)
    pickler.fast = True  # equal values then give equal bytes, whichever objects they share
    with suppress(Exception):
        pickler.dump(_as_bytes(encode(x)) if is_data(x) else x)
    return hashlib.sha256(content.getbuffer()).hexdigest()[:16]


def _as_bytes(tree: Any) -> Any:
    if type(tree) is np.ndarray:  # its own pickle varies with its layout and with NumPy's version
        return tree.dtype.str, tree.shape, tree.tobytes()
    return list(map(_as_bytes, tree)) if type(tree) is list else tree
