"""The stand-in that looks like one sample and holds them all.

The samples lie along the last axis of its value. Options that count axes from the front then keep
their meaning, and samples of different ranks broadcast as they are.
"""

import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar
from itertools import count
from typing import Any, Never, Self

import numpy as np

from minigrad.core.arrays import as_array, plain, unnest
from minigrad.core.kinds import Kind
from minigrad.core.primitive import NUMPY, Params, Primitive
from minigrad.engine.dispatch import FLAT, dispatch, with_named_out
from minigrad.rules.aliasing import Handle, Mutable, Route, assigned, follow, in_place, moves_of
from minigrad.rules.indexing import Index, getitem, is_basic
from minigrad.rules.methods import Methods
from minigrad.rules.operators import flat
from minigrad.rules.registry import differentiable
from minigrad.rules.shapes import transposed
from minigrad.rules.sparse import declined

_levels: ContextVar[tuple["Level", ...]] = ContextVar("levels", default=())
_tick = count().__next__


class Level:
    """A block with one axis of samples. `batched` applies a primitive to all of them."""

    def __init__(self, size: int, batched: Any) -> None:
        self.size, self.batched, self.depth = size, batched, _tick()
        self.is_open, self.has_failed = True, False
        self.functions: list[Any] = []  # of NumPy, whose differentiable forms are running

    def __enter__(self) -> Self:
        self.token = _levels.set((*_levels.get(), self))
        return self

    def __exit__(self, *error: object) -> None:
        _levels.reset(self.token)
        self.is_open = False

    def fail(self, what: str) -> Never:
        """Give up, so that the caller takes the samples one by one, even if this is caught."""
        self.has_failed = True
        if not self.is_open:
            raise RuntimeError("a value from inside vmap is used after it: return that value")
        raise TypeError(f"a batch of samples cannot {what}")

    def holds(self, x: Any) -> bool:
        return type(x) is Batch and x.level is self

    def lowered(self, x: Any) -> Any:
        """Return `x` with these samples along a last axis of its own."""
        if type(x) is Batch and x.level.depth > self.depth:
            return Batch(self.lowered(x.value).mT, x.level)
        if self.holds(x):
            return x.value
        x = as_array(x)
        return np.broadcast_to(x[..., None], (*x.shape, self.size))

    def raised(self, x: Any) -> "Batch":
        """Undo `lowered`."""
        if type(x) is Batch and x.level.depth > self.depth:
            return Batch(self.raised(x.value.mT), x.level)
        return Batch(x, self)


class Levels:
    """Those that are open now. A tape records all their samples as one array."""

    def __init__(self) -> None:
        self.open = _levels.get()

    def lowered(self, x: Any) -> Any:
        for level in reversed(self.open):
            x = level.lowered(x)
        return x

    def raised(self, x: Any) -> Any:
        for level in self.open:
            x = level.raised(x)
        return x

    def drawn(self, draw: Callable[[tuple[int, ...]], Any], shape: tuple[int, ...]) -> Any:
        """Return `draw(shape)` with other numbers for each sample."""
        if not (n := len(self.open)):
            return draw(shape)
        numbers = draw((*(level.size for level in self.open), *shape))
        return self.raised(numbers.transpose(*range(n, numbers.ndim), *reversed(range(n))))

    def shape_of(self, node: Any) -> tuple[int, ...]:
        """Return the shape of one sample."""
        return tuple(node.shape[: len(node.shape) - len(self.open)])


def innermost(x: Any) -> Any:
    return innermost(x.value) if type(x) is Batch else x


def _is_view(primitive: Primitive, params: Params) -> bool:
    """Tell whether the op gives a view, however its input lies in memory."""
    return primitive is transposed or (primitive is getitem and is_basic(params["index"]))


def _may_be_view(primitive: Primitive, params: Params, result: Any) -> bool:
    if primitive is not getitem:
        return primitive.kind is Kind.VIEW
    index = tuple(0 if type(x) is Batch and not x.ndim else x for x in params["index"])
    return is_basic(index) and bool(result.shape or any(x is ... for x in index))


def _refusal(what: str) -> Any:
    return lambda x, *args, **options: x.level.fail(what)


class Batch(Methods, Mutable):
    __slots__ = ()
    value: Any
    level: Level
    stays_boxed = True

    def __init__(self, value: Any, level: Level) -> None:
        self.value, self.level = value, level  # type: ignore[misc]
        self.source = self.views = None

    shape = property(lambda self: self.value.shape[:-1])
    dtype = property(operator.attrgetter("value.dtype"))
    ndim = property(lambda self: self.value.ndim - 1)

    @property
    def strides(self) -> tuple[int, ...]:
        """To rules that mind the layout, each sample lies in C order."""
        return np.empty(self.shape, self.dtype).strides

    @property
    def requires_grad(self) -> bool:
        return bool(getattr(self.value, "requires_grad", False))

    def plain(self) -> Self:
        return type(self)(plain(self.value), self.level)

    def __deepcopy__(self, memo: Any = None) -> Self:
        return type(self)(self.value, self.level)

    data, detach, __copy__ = property(plain), plain, __deepcopy__

    def apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        level, is_read = self.level, primitive is getitem
        for x in (*args, *params["index"]) if is_read else args:
            if type(x) is Batch and x.level.depth > level.depth:
                level = x.level
        if not level.is_open:
            level.fail("be used")
        if args[0] is not self and len(args) == 1 and not is_read:  # as in `zeros_like`
            args = (level.raised(level.lowered(args[0].copy())),)
        result = level.batched(level, primitive, args, params)
        if _may_be_view(primitive, params, result) and isinstance(args[0], Mutable):
            result.become_view(args[0], primitive, params)
        return result

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method == "__call__" and not kwargs and type(op := NUMPY.get(ufunc)) is Primitive:
            return self.apply(op, args, kwargs)  # the same, sooner
        return super().__array_ufunc__(ufunc, method, *args, **kwargs)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        levels = (x.level for x in unnest([*args, *kwargs.values()]) if type(x) is Batch)
        level = max(levels, key=operator.attrgetter("depth"), default=self.level)
        args, kwargs = with_named_out(function, args, kwargs)
        outs = [x for x in unnest([kwargs.get("out")]) if x is not None]
        if not all(map(level.holds, outs)):
            level.fail("be written into an outer array")
        # Our form of a function may ask for NumPy's own result, which each sample has to give.
        is_asked = function in level.functions and not isinstance(args[0], list)
        has_form = differentiable(function) or function in (np.shape, np.ndim, np.size)
        if is_asked or not (has_form or outs):
            if function.__name__ == "at":  # it writes even to a read-only array
                level.fail("take this write")
            is_flat = getattr(function, "__self__", function) in FLAT
            return level.batched(level, function, plain(args) if is_flat else args, kwargs)
        level.functions.append(function)
        try:
            return dispatch(function, args, kwargs, lambda x: True)
        finally:
            level.functions.remove(function)

    __and__, __rand__ = flat(np.bitwise_and, operator.and_)
    __or__, __ror__ = flat(np.bitwise_or, operator.or_)
    __xor__, __rxor__ = flat(np.bitwise_xor, operator.xor)
    __iand__, __ior__, __ixor__ = map(in_place, (operator.and_, operator.or_, operator.xor))

    def __invert__(self) -> Any:
        return np.invert(self)

    def __bool__(self) -> bool:
        truth = plain(self.value)
        if self.size == 1 and ((are_all := bool(np.all(truth))) or not np.any(truth)):
            return are_all
        self.level.fail("take different branches")

    __float__ = __int__ = __index__ = __round__ = _refusal("be one number")
    __reduce_ex__ = _refusal("be copied")
    __format__ = __str__ = __repr__ = _refusal("be one text")
    __hash__ = _refusal("be a key")

    def __array__(self, *args: Any, **options: Any) -> Any:
        return self.level.fail("be a plain array") if (answer := declined()) is None else answer

    # Writes and views. Whether a reshape or the like is a view is left to the single samples.

    def is_number(self) -> bool:
        return not self.shape and self.root is self

    def store(self, value: Any, route: Route, index: Index) -> None:
        value = assigned(self, as_array(value), route=route, index=index)
        if not self.level.holds(value):
            value.level.fail("be written into an outer array")
        self.value = value.value

    def expire(self) -> None:
        with suppress(AttributeError):
            del self.value

    def __getattr__(self, name: str) -> Any:
        if name == "value":  # it is a view, and its root has been written to
            self.value = follow(self.route(), self.root).value
            self.watch()
            return self.value
        if name.startswith("_") or not hasattr(innermost(self), name):
            raise AttributeError(name)
        self.level.fail(f"give .{name}")

    def route(self) -> Route:
        route = super().route()
        if not all(_is_view(*step) for step in moves_of(route)):
            self.level.fail("tell a view from a copy")
        return route


# It has no slots of its own, so that a buffer of `minigrad.numpy` can turn into a batch.
Batch.value, Batch.level = vars(Handle)["node"], vars(Handle)["made_in"]
