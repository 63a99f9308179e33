"""Writes and views as in NumPy, for stand-ins whose values never change.

A VIEW whose result shares memory notes its route from the array that owns it, the root. A write
through it gives the root a new value, and each view then takes its route again.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial
from threading import RLock
from typing import Any, Self
from weakref import ref

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Params, Primitive
from minigrad.rules.complexes import from_parts, imag_part, real_part
from minigrad.rules.indexing import Index, getitem, last_naming, most_repeats, own_index
from minigrad.rules.layouts import laid_like
from minigrad.rules.operators import Method, Operators

Route = tuple[tuple[Primitive, Params], ...]
# A write replaces the whole value, so threads that fill different entries must take turns.
WRITING = RLock()


def follow(route: Route, x: Any) -> Any:
    for primitive, params in route:
        x = primitive(x, **params)
    return x


def write(x: Any, value: Any, route: Route, index: Index) -> None:
    """Assign to a view of `x`, also where the layout of `x` would make that view a copy."""
    part = follow(route, x)
    if np.may_share_memory(part, x) or not part.size:
        part[index] = value
    else:
        numbers = follow(route, np.arange(x.size).reshape(x.shape))
        x[np.unravel_index(numbers[index], x.shape)] = value


def _assigned(x: Any, value: Any, route: Route, index: Index) -> Any:
    write(x := laid_like(np.array(x), x), value, route, index)
    return x


def _written_share(g: Any, out: Any, x: Any, value: Any, route: Route, index: Index) -> Any:
    part = (view := follow(route, g))[index]
    if most_repeats(index) > 1:  # of several writes to one entry, the last counts
        last = last_naming(view.shape, index=index)
        part = np.where(last == np.arange(part.size).reshape(part.shape), part, 0)
    extra = np.ndim(value) - part.ndim
    return part[(None,) * extra] if extra > 0 else part


assigned: Primitive = Primitive(
    _assigned,
    lambda g, out, x, value, **place: assigned(g, 0, **place),
    _written_share,
    kind=Kind.COPY,
    name="setitem",
)


def is_whole(route: Route, index: Index) -> bool:
    return not route and all(x is ... or (type(x) is slice and x == slice(None)) for x in index)


def replaces(value: Any, x: Any) -> bool:
    """Tell whether `value` as it is can be the new value of all of `x`."""
    is_alike = np.shape(value) == x.shape and getattr(value, "dtype", None) == x.dtype
    return bool(is_alike and plain(value).strides == plain(x).strides)


def moves_of(route: Route) -> Route:
    """Leave out `.real` and `.imag`, the only views that do not move entries."""
    return tuple(step for step in route if step[0] not in (real_part, imag_part))


def _with_other_part(root: Any, value: Any, route: Route, index: Index) -> tuple[Any, Route]:
    moves = moves_of(route)
    old, value = follow(moves, root)[index], as_array(value).astype(np.finfo(root.dtype).dtype)
    is_real = any(step[0] is real_part for step in route)
    return from_parts(value, old.imag) if is_real else from_parts(old.real, value), moves


def in_place(operation: Callable[[Any, Any], Any]) -> Method:
    def method(self: "Mutable", other: Any) -> Any:
        if self.is_number():
            return NotImplemented  # Python then rebinds the name
        with WRITING:
            return self.take_result(operation(self, other), broadcasts=False)

    return method


class Handle:
    """The slots of a stand-in. A buffer can turn into any that has no others.

    `node` is what it holds, and `made_in` the recording mode or the batch that it belongs to.
    """

    __slots__ = ("__weakref__", "made_in", "node", "source", "views")
    source: Any
    views: Any


class Mutable(Operators, Handle):
    """`source` is a view's root, parent and last step. `views` are a root's that are up to date."""

    __slots__ = ()
    views: dict[int, Callable[[], Any]] | None

    def is_number(self) -> bool:
        raise NotImplementedError

    def store(self, value: Any, route: Route, index: Index) -> None:
        """As a root, take the value that follows from `follow(route, self)[index] = value`."""
        raise NotImplementedError

    def expire(self) -> None:
        """As a view, forget the value. Whoever finds it again calls `watch`."""
        raise NotImplementedError

    @property
    def root(self) -> Any:
        return self.source[0] if self.source else self

    def route(self) -> Route:
        steps, x, root = [], self, self.root
        while x is not root:
            _, x, step = x.source
            steps.append(step)
        return tuple(reversed(steps))

    def become_view(self, parent: Self, primitive: Primitive, params: Params) -> None:
        self.source = parent.root, parent, (primitive, params)
        self.watch()

    def watch(self) -> None:
        root = self.source[0]
        views = root.views = root.views or {}
        views[id(self)] = ref(self, partial(views.pop, id(self)))

    def expire_views(self) -> None:
        while views := self.views:
            if (view := views.popitem()[1]()) is not None:
                view.expire()

    def __setitem__(self, index: Any, value: Any) -> None:
        with WRITING:
            self._write(own_index(index), value)

    def _write(self, index: Index, value: Any) -> None:
        root = self.root
        is_expired = isinstance(value, Mutable) and id(value) not in (root.views or ())
        match value.source if is_expired and value.root is root else None:
            case _, parent, (_, {"index": same}) if parent is self and _are_same(same, index):
                return  # the second half of `t[i] += x`
        route = self.route()
        if root.dtype != self.dtype:  # it is `.real` or `.imag`, so the other part must stay
            value, route = _with_other_part(root, value, route, index)
        root.store(value, route, index)
        root.expire_views()

    def take_result(self, result: Any, broadcasts: bool = True) -> Self:
        """Take an op's result, under the rules of NumPy's `out=`."""
        if (
            np.broadcast_shapes(result.shape, self.shape) if broadcasts else result.shape
        ) != self.shape:
            raise ValueError(f"a result of shape {result.shape} does not fit into {self.shape}")
        if not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise TypeError(f"a result of {result.dtype} cannot be written into {self.dtype}")
        self[...] = result
        return self

    __iadd__, __isub__ = in_place(operator.add), in_place(operator.sub)
    __imul__, __itruediv__ = in_place(operator.mul), in_place(operator.truediv)
    __ipow__, __imod__ = in_place(operator.pow), in_place(operator.mod)
    __imatmul__, __ifloordiv__ = in_place(operator.matmul), in_place(operator.floordiv)

    def fill(self, value: Any) -> None:
        """Set all entries to one number."""
        self[...] = as_array(value).reshape(())

    def sort(self, axis: int = -1, **options: Any) -> None:
        """Sort the entries in place."""
        self[...] = np.sort(self, operator.index(axis), **options)  # type: ignore[call-overload]

    def partition(self, kth: Any, axis: int = -1, **options: Any) -> None:
        """Partition the entries in place."""
        self[...] = np.partition(self, kth, operator.index(axis), **options)  # type: ignore[call-overload]

    @property
    def flat(self) -> "Flat":
        """The entries in a row, to read or to assign to."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value


def _are_same(a: Index, b: Index) -> bool:
    return len(a) == len(b) and all(
        x is y or (type(x) is type(y) in (int, slice) and x == y) for x, y in zip(a, b, strict=True)
    )


class Flat:
    def __init__(self, base: Any) -> None:
        self.base = base

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        return (self.base[place] for place in np.ndindex(self.base.shape))

    def _places(self, index: Any) -> Index:
        n, (index,) = len(self), own_index(slice(None) if index is ... else index)
        if isinstance(index, slice):
            index = np.arange(*index.indices(n))
        getitem(np.broadcast_to(0, n), index=(index,))  # checks the bounds
        numbers = np.flatnonzero(index) if np.result_type(index).kind == "b" else index % max(n, 1)
        return np.unravel_index(numbers, self.base.shape or 1)

    def __getitem__(self, index: Any) -> Any:
        return np.atleast_1d(self.base)[self._places(index)]

    def __setitem__(self, index: Any, value: Any) -> None:
        places, value = self._places(index), as_array(value)
        if value.size:
            value = np.resize(value, np.shape(places[0])) if value.ndim else value
            self.base[places if self.base.shape else ...] = value


def into(outs: Any, function: Any, args: Any, kwargs: Params) -> Any:
    """Call a NumPy function that was given these stand-ins as `out=`."""
    outs, options = outs if isinstance(outs, tuple) else (outs,), dict(kwargs)
    del options["out"]
    is_entrywise = isinstance(function, np.ufunc) and not function.signature
    where = options.pop("where", True) if is_entrywise else True
    if where is not True:  # the other entries must raise no warning. A bool changes no dtype
        harmless = function is not np.arctanh
        args = [np.where(where, x, harmless) if np.ndim(x) else x for x in args]
    results, taken = function(*args, **options), []
    for out, x in zip(outs, results if len(outs) > 1 else (results,), strict=True):
        if out is not None:
            x = as_array(x if where is True else np.where(where, x, out))
            x = out.take_result(x, broadcasts=is_entrywise)
        taken.append(x)
    return tuple(taken) if len(outs) > 1 else taken[0]
