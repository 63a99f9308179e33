"""The stand-in for an array or a number. It knows the real value, and records what is done."""

import operator
import re
from collections.abc import Sequence
from contextlib import suppress
from contextvars import Context
from functools import cache, partial
from typing import Any

import numpy as np

from minigrad.compiler.errors import users_line, without_warnings
from minigrad.compiler.program import WEAK, Method, Var, mapped
from minigrad.core.arrays import array, unnest
from minigrad.core.kinds import Kind
from minigrad.core.primitive import NUMPY, Boxed, Params, Primitive, interpreter
from minigrad.engine.dispatch import with_named_out
from minigrad.rules import shapes
from minigrad.rules.aliasing import (
    Mutable,
    Route,
    assigned,
    follow,
    in_place,
    into,
    is_whole,
    replaces,
)
from minigrad.rules.elementary import absolute
from minigrad.rules.indexing import Index
from minigrad.rules.operators import binary, unary
from minigrad.rules.selection import select

_OPERANDS = int, float, complex, np.ndarray, np.generic, Boxed, type(None)
_FORM_ONLY = {
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.isrealobj, np.iscomplexobj),
    *(np.tril_indices_from, np.triu_indices_from),
}
_SHAPED_BY_VALUES = {"nonzero", "flatnonzero", "argwhere", "unique", "extract", "compress"}
# With up to this many arguments, minigrad's own form of these computes just what NumPy's does.
_EXACT: dict[Any, int] = {
    **dict.fromkeys([np.sum, np.mean, np.max, np.min, np.add.reduce, np.maximum.reduce], 2),
    **dict.fromkeys([np.concatenate, np.stack, np.cumsum, np.copy, np.astype, np.broadcast_to], 2),
    **dict.fromkeys([np.reshape, np.ravel, np.transpose, np.squeeze, np.expand_dims, np.flip], 2),
    **dict.fromkeys([np.swapaxes, np.moveaxis, np.split, np.array_split, np.diagonal], 3),
    **dict.fromkeys([np.atleast_1d, np.atleast_2d, np.atleast_3d], 1),
}
_EXACT_OPTIONS = {"axis", "keepdims", "order", "copy"}
_WRITERS = {"copyto", "put", "putmask", "place", "put_along_axis", "fill_diagonal", "at"}
_WARNING = re.compile("nan[^_]|polyfit|cov|corrcoef")  # these warn about some values
_KINDS = {
    **dict.fromkeys(["any", "all", "argmax", "argmin", "argsort"], Kind.REDUCE),
    **dict.fromkeys(["take", "item", "flatten", "zeros_like", "ones_like"], Kind.COPY),
    **dict.fromkeys(["ravel_multi_index", "clip"], Kind.MAP),
}


@cache
def primitive_for(function: Any) -> Primitive:
    """Return any function of NumPy, or the method of that name, as a primitive without rules."""
    if isinstance(function, str):
        return Method(function, _KINDS.get(function, Kind.OPAQUE))
    if _WARNING.match(function.__name__):
        return Primitive(function, forward=without_warnings()(function))
    is_map = isinstance(function, np.ufunc) and function.nout == 1 and not function.signature
    return Primitive(
        function, kind=Kind.MAP if is_map else _KINDS.get(function.__name__, Kind.OPAQUE)
    )


def _bitwise(ufunc: np.ufunc, forward: Any) -> tuple[Any, Any, Any]:
    return *binary(Primitive(ufunc, forward=forward)), in_place(forward)


def _settled(convert: Any, result: str) -> Any:
    action = f"turns a traced value into {result}"
    return lambda x, *args, **options: convert(x.recorder.settle(x, action), *args, **options)


class Tracer(Mutable):
    """`variable` is a Var, or the value itself if that is a constant. A write gives it another."""

    __slots__ = ("is_writable", "known", "recorder", "variable", "written")
    __array_priority__ = 1.0

    def __init__(self, recorder: Any, variable: Any, known: Any) -> None:
        self.recorder, self.variable, self.known, self.is_writable = recorder, variable, known, True
        self.source = self.views = None
        self.written = 0  # entries

    __class__ = property(lambda self: type(self.known))
    shape = property(operator.attrgetter("known.shape"))
    dtype = property(operator.attrgetter("known.dtype"))

    def apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if interpreter() is not self.recorder or self.recorder.is_busy:
            self.recorder.fail("uses a traced value in a function that NumPy calls back")
        is_pythons = type(self.known) in WEAK and primitive.kind is Kind.MAP
        if is_pythons and not all(isinstance(x, _OPERANDS) for x in args):
            return NotImplemented  # the other one's class decides, as a list does by repeating
        return primitive(*args, **params)

    def apply_flat(self, primitive: Primitive, args: Sequence[Any]) -> Any:
        return self.apply(primitive, [x.plain() if isinstance(x, Boxed) else x for x in args], {})

    __and__, __rand__, __iand__ = _bitwise(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _bitwise(np.bitwise_or, operator.or_)
    __xor__, __rxor__, __ixor__ = _bitwise(np.bitwise_xor, operator.xor)
    __lshift__, __rlshift__, __ilshift__ = _bitwise(np.left_shift, operator.lshift)
    __rshift__, __rrshift__, __irshift__ = _bitwise(np.right_shift, operator.rshift)
    __invert__ = unary(Primitive(np.invert, forward=operator.invert))

    def __abs__(self) -> Any:
        return self.apply(primitive_for(abs) if type(self.known) in WEAK else absolute, (self,), {})

    def __len__(self) -> int:
        return len(self.known)

    def __iter__(self) -> Any:
        iter(self.known)  # a number raises its own error
        return (self[i] for i in range(len(self)))

    def __round__(self, digits: int | None = None) -> Any:
        return self.apply(primitive_for(round), (self, digits), {})

    def __copy__(self, memo: Any = None) -> Any:
        return self if self.is_number() else array(self)

    __deepcopy__ = __copy__

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(isinstance(x, Boxed) for x in unnest([*args, *kwargs.values()])):
            return NotImplemented
        if len(args) > 2:
            args, kwargs = with_named_out(function, args, kwargs)
        is_writer = function.__name__ in _WRITERS and function in NUMPY
        if (is_writer and type(args[0]) is Tracer) or _is_einsum_view(function, *args):
            return NUMPY[function](*args, **kwargs)
        outs = [x for x in unnest([kwargs.get("out")]) if x is not None]
        if outs and all(type(x) is Tracer for x in outs):
            return into(kwargs["out"], function, args, kwargs)
        if outs or function.__name__ in _WRITERS:
            self.recorder.fail(f"lets np.{function.__name__} write into a plain array")
        if function in _FORM_ONLY:
            return function(*mapped(value_of, args), **kwargs)
        if function in (np.shares_memory, np.may_share_memory):
            return self.recorder.share_memory(*args)
        if isinstance(function, np.ufunc):
            is_weak = all(type(value_of(x)) in WEAK for x in args)  # then an operator is Python's
            own = None if kwargs or is_weak else NUMPY.get(function)
            return self.apply(
                own if type(own) is Primitive else primitive_for(function), args, kwargs
            )
        if function is np.where and len(args) == 3:
            return self.apply(select, args, {})
        if function is np.dot and all(0 < getattr(x, "ndim", 0) < 3 for x in args) and not kwargs:
            return np.matmul(*args)
        return self._call(function, function, args, kwargs)

    def _call(self, function: Any, called: Any, args: Any, kwargs: Any) -> Any:
        """Record `called`, which is NumPy's `function` or a method that does the same."""
        if getattr(called, "__name__", called) in _SHAPED_BY_VALUES or function is np.where:
            args = mapped(self.recorder.shaping, args)
            return primitive_for(called).forward(*args, **kwargs)
        args = args[0], *mapped(settled_count, tuple(args[1:]))
        is_exact = len(args) <= _EXACT.get(function, 0) and kwargs.keys() <= _EXACT_OPTIONS
        if is_exact and type(value_of(args[0])) not in WEAK:
            with suppress(TypeError, ValueError):  # NumPy's own may take more
                return NUMPY[function](*args, **kwargs)
        return self.apply(primitive_for(called), args, kwargs)

    def _method(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if name in ("reshape", "transpose") and len(args) > 1:
            args = (args,)
        if name == "copy" and not args:
            kwargs.setdefault("order", "C")
        function = (
            getattr(np, name, None) if isinstance(self.known, np.ndarray | np.generic) else None
        )
        named = with_named_out(function, (self, *args), kwargs)[1] if function else {}
        if name == "dot" or named.get("out") is not None:
            return self.__array_function__(function, (), (self, *args), kwargs)
        return self._call(function, name, (self, *args), kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in ("variable", "known"):  # it is a view, and its root has been written to
            now = follow(self.route(), self.root)
            self.variable, self.known = now.variable, now.known
            self.watch()
            return getattr(self, name)
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self.known, name)
        if callable(member):
            return partial(self._method, name)
        if name in ("T", "mT"):
            return shapes.transpose(self) if name == "T" else shapes.swapaxes(self, -1, -2)
        self.recorder.uses_layouts |= name == "strides"
        if name in ("strides", "itemsize", "nbytes"):
            return member
        if name in ("real", "imag"):
            return getattr(np, name)(self) if self.dtype.kind == "c" or name == "imag" else self
        return self.recorder.fail(f"reads .{name} of an array")

    # Writes and views.

    def is_number(self) -> bool:
        return type(self.known) is not np.ndarray

    def setflags(self, write: bool) -> None:
        self.is_writable = write

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.is_number() or not (self.is_writable and self.root.is_writable):
            self.recorder.give_up("it writes to what is read-only")
        super().__setitem__(index, value)

    def store(self, value: Any, route: Route, index: Index) -> None:
        self.recorder.uses_layouts = True
        if type(self.variable) is Var and not self.variable.primitive:
            self.recorder.first_writes.setdefault(self.variable, users_line())
        if not (is_whole(route, index) and type(value) is Tracer and replaces(value, self)):
            value = assigned.evaluate((self, value), {"route": route, "index": index})
        way, place = mapped(value_of, (route, index))
        self.written += np.size(Context().run(follow, way, self.known)[place]) or 1
        if value.is_number():
            value = array(value)
        self.variable, self.known = value.variable, value.known

    def expire(self) -> None:
        with suppress(AttributeError):
            del self.variable, self.known

    # Each of these needs the value itself, which a replay would not look at again.

    def __bool__(self) -> bool:
        truth = self if np.result_type(self.known) == np.bool_ else self != 0
        return bool(self.recorder.settle(truth, "branches on a traced value: use np.where"))

    def __index__(self) -> int:
        operator.index(self.known)  # NumPy tries this on any index, and expects a TypeError
        return int(self.recorder.settle(self, "uses a traced value as a length or a position"))

    __int__, __float__ = _settled(int, "an int"), _settled(float, "a float")
    __str__, __repr__ = _settled(str, "text"), _settled(repr, "text")
    __hash__, __format__ = _settled(hash, "a key"), _settled(format, "text")
    __array__ = _settled(np.asarray, "a plain array")


def _is_einsum_view(function: Any, *args: Any) -> bool:
    is_lone = function is np.einsum and len(args) == 2
    return is_lone and np.may_share_memory(np.einsum(args[0], args[1].known), args[1].known)


def value_of(x: Any) -> Any:
    return x.known if type(x) is Tracer else x


def is_varying(x: Any) -> bool:
    return type(x) is Tracer and type(x.variable) is Var and x.variable.is_varying


def settled_count(x: Any) -> Any:
    """A single integer among a function's arguments may be an axis or a length."""
    is_count = type(x) is Tracer and isinstance(x.known, int | np.integer)
    return x.recorder.settle(x, "") if is_count else x
