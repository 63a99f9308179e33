"""The stand-in for an array or a number. It holds the real value, and records what is done."""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from minigrad.compiler.program import Member, Var, mapped
from minigrad.engine.dispatch import FLAT
from minigrad.rules.primitive import NUMPY, Boxed, unnest
from minigrad.tracing import NUMBERS, Traced, array

_FORM_ONLY = {
    *(np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.isrealobj, np.iscomplexobj),
    *(np.may_share_memory, np.shares_memory, np.tril_indices_from, np.triu_indices_from),
}
_SHAPED_BY_SHAPES = {np.where, np.ravel_multi_index, np.take, np.take_along_axis, Member("take")}
_SHAPED_BY_VALUES = {
    *(np.nonzero, np.flatnonzero, np.argwhere, np.unique, np.extract, np.compress, np.trim_zeros),
    *(Member("nonzero"), Member("compress")),
}


def _binary(ufunc: np.ufunc, python: Callable[..., Any], is_reflected: bool = False) -> Any:
    def method(self: "Tracer", other: Any) -> Any:
        if type(other) not in NUMBERS and not isinstance(other, (np.ndarray, np.generic)):
            if not isinstance(other, (list, tuple)) or not isinstance(self._value, np.ndarray):
                return NotImplemented
            other = array(other)
        args = (other, self) if is_reflected else (self, other)
        return self._trace.record(ufunc, args, evaluate=python)

    return method


def _arithmetic(ufunc: np.ufunc, python: Callable[..., Any]) -> tuple[Any, Any, Any]:
    forward = _binary(ufunc, python)

    def in_place(self: "Tracer", other: Any) -> Any:
        if not self._var.shape or isinstance(other, Boxed):
            return NotImplemented if not self._var.shape else ufunc(self, other, out=self)
        return self._write(forward(self, other))

    return forward, _binary(ufunc, python, True), in_place


def _unary(ufunc: np.ufunc, python: Callable[..., Any]) -> Any:
    return lambda self: self._trace.record(ufunc, (self,), evaluate=python)


def assigned(x: Any, index: Any, value: Any) -> Any:
    x = x.copy()
    x[index] = value
    return x


class Tracer(Traced):
    """A write gives it a new variable. `_base` is the tracer it views, and that one's variable."""

    __slots__ = ("_base", "_loan", "_on_write", "_trace", "_value", "_var")
    __array_priority__ = 1.0

    def __init__(self, trace: Any, var: Var, value: Any) -> None:
        self._trace, self._var, self._value = trace, var, value
        self._base: Any = None
        self._loan: Any = None
        self._on_write: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self._var.kind

    __add__, __radd__, __iadd__ = _arithmetic(np.add, operator.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract, operator.sub)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply, operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide, operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide, operator.floordiv)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder, operator.mod)
    __pow__, __rpow__, __ipow__ = _arithmetic(np.power, operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _arithmetic(np.matmul, operator.matmul)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and, operator.and_)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or, operator.or_)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor, operator.xor)
    __eq__, __ne__ = _binary(np.equal, operator.eq), _binary(np.not_equal, operator.ne)
    __lt__, __le__ = _binary(np.less, operator.lt), _binary(np.less_equal, operator.le)
    __gt__, __ge__ = _binary(np.greater, operator.gt), _binary(np.greater_equal, operator.ge)
    __neg__, __pos__ = _unary(np.negative, operator.neg), _unary(np.positive, operator.pos)
    __abs__, __invert__ = _unary(np.absolute, abs), _unary(np.invert, operator.invert)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(x, Boxed) for x in args):
            return NotImplemented
        args = tuple(array(x) if isinstance(x, (list, tuple)) else x for x in args)
        (out,) = kwargs.pop("out", (None,))
        if method == "at" or (out is not None and (type(out) is not Tracer or "where" in kwargs)):
            self._trace.fail(
                "writes a traced value into a plain array: write `a = a + b`, not `+=`"
            )
        if method == "__call__":
            result = self._trace.record(ufunc, args, kwargs)
        else:
            result = self._call(getattr(ufunc, method), args, kwargs)
        return result if out is None else out._write(result)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if any(issubclass(kind, Boxed) for kind in types):
            return NotImplemented
        if function in _FORM_ONLY:
            return function(*mapped(value_of, args), **kwargs)
        return self._call(function, args, kwargs)

    def _call(self, function: Any, args: Any, kwargs: Any) -> Any:
        """Record a call whose result's shape might follow from more than its arguments' shapes."""
        if kwargs.get("out") is not None:
            self._trace.fail("passes out=: use the result that the function returns")
        if function in _SHAPED_BY_VALUES or (function is np.where and len(args) == 1):
            args = mapped(self._shaping, args)
            return function(*args, **kwargs)
        args, kwargs = mapped(self._settle_count, (args, kwargs))
        result = self._trace.record(function, args, kwargs)
        others = [x for x in unnest([*args[1:], *kwargs.values()]) if isinstance(x, Tracer)]
        is_known = function in NUMPY or function in FLAT or type(function) is Member
        is_fixed = is_known and all(x._var.dtype.kind == "f" for x in others)
        if function not in _SHAPED_BY_SHAPES and not (is_fixed and isinstance(result, Tracer)):
            for part in unnest([result]):
                self._trace.require_form(part)
        return result

    def _settle_count(self, x: Any) -> Any:
        """A Python integer among a function's arguments may be an axis or a length."""
        return (
            x._settled("uses an axis or a length")
            if type(x) is Number and x._var.kind is int
            else x
        )

    def _shaping(self, x: Any) -> Any:
        if isinstance(x, Tracer) and x._var.is_varying:
            self._trace.fail("makes an array whose shape depends on traced values: use np.where")
        return x._settled("") if isinstance(x, Tracer) else x

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self._value, name)
        if name in ("shape", "dtype", "ndim", "size", "itemsize", "nbytes"):
            return member
        if name in ("T", "mT", "real", "imag"):
            return self._trace.record(Member(name, False), (self,))
        if callable(member):
            return lambda *args, **kwargs: self._call(Member(name), (self, *args), kwargs)
        return getattr(self._settled(f"reads .{name} of a traced value"), name)

    def __getitem__(self, index: Any) -> Any:
        def part(x: Any) -> Any:
            if type(x) is slice:
                return mapped(self._shaping, x)
            x = array(x) if isinstance(x, (list, Boxed)) else x
            return self._shaping(x) if isinstance(x, Tracer) and x._var.dtype == bool else x

        index = tuple(map(part, index)) if type(index) is tuple else part(index)
        return self._trace.record(operator.getitem, (self, index))

    def __setitem__(self, index: Any, value: Any) -> None:
        value = np.asarray(value) if isinstance(value, Boxed) else value
        self._write(self._trace.record(assigned, (self, index, value)))

    def _write(self, new: Any) -> "Tracer":
        if self._base or self._var.function is None:
            what = "a slice of another array" if self._base else "an array from outside the step"
            self._trace.fail(f"writes into {what}: bind the name to a new array instead")
        if new.shape != self._var.shape:
            raise ValueError(f"cannot write shape {new.shape} into shape {self._var.shape}")
        new = new.astype(self._var.dtype, casting="same_kind", copy=False)
        self._var, self._value = new._var, new._value
        if self._on_write:
            self._on_write()
        return self

    def _lend(self, on_write: Callable[[Any], None]) -> Any:
        if not self._var.shape:
            return self
        if self._loan is None:
            loan = self._loan = array(self)

            def report() -> None:
                if on_write.__self__.value._loan is loan:  # type: ignore[attr-defined]
                    (value := array(loan))._loan = loan
                    on_write(value)

            loan._on_write = report
        return self._loan

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return iter([self[i] for i in range(len(self))])

    def __contains__(self, other: Any) -> bool:
        return bool(np.any(self == other))

    def __copy__(self) -> Any:
        return array(self) if self._var.shape else self

    def __deepcopy__(self, memo: Any) -> Any:
        return self.__copy__()

    # Each of these needs the value itself, which a replay would not look at again.

    def _settled(self, action: str) -> Any:
        return self._trace.settle(self, action)

    def __bool__(self) -> bool:
        truth = self if self._var.dtype == bool else self != 0
        return bool(truth._settled("branches on a traced value: use np.where"))

    def __index__(self) -> int:
        operator.index(self._value)  # NumPy tries this on any index, and expects a TypeError
        return int(self._settled("uses a traced value as a plain integer"))

    def __int__(self) -> int:
        return int(self._settled("turns a traced value into an int: use .astype(int)"))

    def __float__(self) -> float:
        return float(
            self._settled("turns a traced value into a float: use .item(), and np.* for math.*")
        )

    def __round__(self, digits: int | None = None) -> Any:
        return self._trace.record(round, (self, digits))

    def __hash__(self) -> int:
        return hash(self._settled("uses a traced value as a key"))

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        action = (
            "turns a traced value into a plain array: leave out np.asarray, use np.stack for "
            "np.array, and make a table that it indexes outside the step"
        )
        return np.array(self._settled(action), dtype)

    def __format__(self, spec: str) -> str:
        return format(self._settled("prints a traced value: return it, and print it outside"), spec)

    def __str__(self) -> str:
        return format(self)

    def __repr__(self) -> str:
        return f"<traced {self._var.dtype} of shape {self._var.shape}>"


class Number(Tracer):
    """The stand-in for a Python number."""

    __slots__ = ()


NUMBERS.add(Number)


def value_of(x: Any) -> Any:
    return x._value if isinstance(x, Tracer) else x
