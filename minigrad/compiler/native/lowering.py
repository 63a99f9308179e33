"""Applying primitives to values. This file does the entrywise ones, which only build a tree."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from minigrad.compiler.native.formulas import C_FUNCTIONS, FORMULAS, Watched
from minigrad.compiler.native.registers import BOOL, FLOAT, INT
from minigrad.compiler.native.schedule import Schedule
from minigrad.compiler.native.values import Shape, Unsupported, Value, is_supported, order_of
from minigrad.compiler.program import WEAK, Method
from minigrad.core.kinds import Kind
from minigrad.core.primitive import F, Primitive
from minigrad.rules import layouts, shapes
from minigrad.rules.activations import sigmoid
from minigrad.rules.rearranging import rearrangement
from minigrad.rules.registry import differentiable

HEAVIEST = 32  # ops in one expression
MOST_CALLS_OF_C = 256  # entries; NumPy's own vector code is quicker on more
MOST_KEPT_WHOLE = 2**12  # entries of a constant
HIGHEST_POWER = 16  # that is taken as a product, whose rounding grows with it
_FAULTLESS = {np.maximum, np.minimum, np.absolute, np.negative, np.positive, np.sign}
_METHODS = "take", "any", "all", "sum", "mean", "max", "min", "var", "std", "clip"
_FORMS: dict[Any, Callable[..., Any]] = {}


def lowers(*ops: Any) -> Callable[[F], F]:
    """Register `form(lowering, *args, **params)` for primitives or functions."""

    def register(form: F) -> F:
        _FORMS.update((getattr(op, "function", op), form) for op in ops)
        return form

    return register


class Lowering(Schedule):
    def __init__(self) -> None:
        super().__init__()
        self.slots: list[Any] = [None]  # the arena, and then each array or object outside it
        self.is_watched = False  # whether each op is to check itself for faults
        self.factored: dict[Any, tuple[Value, Value]] = {}  # matrices, by their place in memory
        self._constants: dict[int, tuple[Any, Value]] = {}

    def lower(self, op: Any, args: Sequence[Any], params: Any) -> Any:
        """Apply a primitive, or a function of NumPy."""
        function, kind = getattr(op, "function", op), getattr(op, "kind", None)
        if type(op) is Method:
            function = getattr(np, op.name) if op.name in _METHODS else op.name
        elif "options" in params:  # a rearrangement
            if op.name != "take_along_axis":  # whose indices may vary
                return _FORMS[rearrangement](self, partial(function, **params), *args)
            function, args, params = np.take_along_axis, (*args, *params["args"]), params["options"]
        if form := _FORMS.get(function):
            return form(self, *args, **params)
        if isinstance(function, np.ufunc) and not params:
            return self.map(function, *args)
        if getattr(function, "__name__", "").endswith("_like"):  # its checks would be lost
            self.ready(self.value(args[0]))
        if kind is Kind.VIEW:
            return self.view(args[0], lambda x: function(x, *args[1:], **params))
        # Anything else may be written in terms of the above.
        is_own = kind in (Kind.MAP, Kind.MIX) and function.__module__.startswith("minigrad")
        composed = function if is_own else differentiable(function)
        is_circular = not is_own and getattr(op, "rules", None)  # it is composed of this very op
        if composed is None or isinstance(composed, Primitive) or is_circular:
            raise Unsupported
        return composed(*args, **params)

    def value(self, x: Any) -> Any:
        """Return a value for a constant too, or for a list of values."""
        if isinstance(x, Value):
            return x
        if type(x) in (list, tuple) and any(isinstance(item, Value) for item in x):
            return np.stack([self.value(item) for item in x])
        if not is_supported((array := np.asarray(x)).dtype) or not array.size:
            raise Unsupported
        if array.size == 1 or array.tobytes() == array.flat[0].tobytes() * array.size:
            number = Value(self.lower, "number", (), array.shape, array.dtype)
            return number.but(number=array.flat[0], is_weak=type(x) in WEAK)
        if id(x) not in self._constants:
            self._constants[id(x)] = x, self._stored(array.copy("K"))
        return self._constants[id(x)][1]

    def _stored(self, array: np.ndarray) -> Value:
        """A band matrix, such as a Jacobian's seeds, needs just one entry of each diagonal."""
        if array.ndim > 1 and array.size > MOST_KEPT_WHOLE and array.flags.c_contiguous:
            rows = array.reshape(-1, array.shape[-1])
            if rows[1:, 1:].tobytes() == rows[:-1, :-1].tobytes():
                line = np.concatenate([rows[:0:-1, 0], rows[0]])
                x = self.outside(line, line.shape, line.dtype, line.strides)
                x = x.but(shape=rows.shape, steps=(-1, 1), offset=len(rows) - 1)
                return x.viewed(lambda y: y.reshape(array.shape))
        return self.outside(array, array.shape, array.dtype, array.strides)

    def outside(self, source: Any, shape: Shape, dtype: Any, strides: Shape) -> Value:
        """Return an array that has a slot, with its axes in the order of `strides`."""
        x = self.empty(shape, dtype, order_of(strides))
        x.buffer.slot = len(self.slots)
        self.slots.append(source)
        return x

    def node(self, op: Any, dtype: Any, *args: Value) -> Value:
        sizes = {x.shape for x in args}
        shape = np.broadcast_shapes(*sizes) if len(sizes) > 1 else args[0].shape
        for x in args:
            if x.shape != shape or x.weight > HEAVIEST:
                self.ready(x)
        return Value(self.lower, op, [x.spread(shape) for x in args], shape, dtype)

    def view(self, x: Any, view: Callable[[Any], Any]) -> Value:
        x = self.value(x)
        try:
            result: Value = x.viewed(view)
            # An expression is worked out once for each entry, and so are its checks.
            return result if result.size == x.size or x.is_ready else self.ready(x).viewed(view)
        except Unsupported:
            return self.laid(x, range(x.ndim)).viewed(view)

    def cast(self, x: Any, dtype: Any = None) -> Any:
        if dtype is None or (x := self.value(x)).dtype == (dtype := np.dtype(dtype)):
            return self.value(x)
        if x.op == "number" and is_supported(dtype):
            with np.errstate(all="raise"):
                return x.but(dtype=dtype, number=dtype.type(x.number.item()))
        if x.dtype.kind == "f" and dtype == INT:
            return self.node("truncated", dtype, x)
        if not is_supported(dtype) or (dtype.kind == "i" and not np.can_cast(x.dtype, dtype)):
            raise Unsupported
        return self.node("narrowed" if x.dtype == FLOAT and dtype.kind == "f" else "cast", dtype, x)

    def map(self, ufunc: np.ufunc, *args: Any) -> Value:
        values = list(map(self.value, args))
        *dtypes, dtype = ufunc.resolve_dtypes((*_types(values), None))
        is_slow = ufunc in C_FUNCTIONS and max(x.size for x in values) > MOST_CALLS_OF_C
        if is_slow or not is_supported(dtype) or ufunc not in FORMULAS[dtypes[-1].kind]:
            raise Unsupported
        # Arrays of whole numbers wrap around, but a single one grows, or warns.
        is_count = dtype.kind == "i" and not any(x.shape for x in values) and ufunc in FORMULAS["f"]
        may_fault = is_count or (self.is_watched and dtype.kind == "f" and ufunc not in _FAULTLESS)
        operands = map(self.cast, values, dtypes)
        return self.node(Watched(ufunc) if may_fault else ufunc, dtype, *operands)


def _types(values: Sequence[Value]) -> list[Any]:
    """Return the dtypes, with Python's own type for a number that yields to the others."""
    weak = {} if all(x.is_weak for x in values) else {"f": float, "i": int}
    return [weak.get(x.dtype.kind, x.dtype) if x.is_weak else x.dtype for x in values]


lowers(np.array, np.asanyarray, shapes.convert, shapes.identity)(Lowering.cast)
lowers(shapes.copied, layouts.laid_out, "conj")(lambda to, x, **layout: x)
lowers(float)(partial(Lowering.cast, dtype=FLOAT))
lowers(abs)(lambda to, x: abs(x))
lowers(sigmoid)(lambda to, x: to.node(sigmoid.function, (x := shapes.floats(x)).dtype, x))
for _ufunc in np.exp, np.log, np.sqrt, np.sin, np.cos, np.tanh:
    lowers(getattr(math, _ufunc.__name__))(lambda to, x, f=_ufunc: f(to.cast(x, FLOAT)))


@lowers("item")
def _item(to: Lowering, x: Value) -> Any:
    return to.cast(x.reshape(()), {"f": FLOAT, "i": INT, "b": BOOL}[x.dtype.kind])


@lowers(np.where)
def _where(to: Lowering, condition: Any, *branches: Any) -> Value:
    types = _types(values := list(map(to.value, branches)))
    dtype = np.result_type(*(x() if type(x) is type else x for x in types))
    return to.node(np.where, dtype, to.cast(condition, BOOL), *(to.cast(x, dtype) for x in values))


def _pick(to: Lowering, condition: Any, *branches: Any) -> Value:
    """Python's `min` returns one of its arguments, and so a type that may vary."""
    if len({(x.dtype, x.is_weak) for x in map(to.value, branches)}) > 1:
        raise Unsupported
    return _where(to, condition, *branches)


lowers(min)(lambda to, a, b: _pick(to, b < a, b, a))
lowers(max)(lambda to, a, b: _pick(to, b > a, b, a))


@lowers(np.ldexp)
def _ldexp(to: Lowering, x: Any, n: Any) -> Any:
    x, n = to.value(x), to.value(n)
    dtype = np.ldexp.resolve_dtypes((*_types([x, n]), None))[-1]
    scale = to.node("power_of_two", FLOAT, to.cast(n, INT))
    return to.cast(to.map(np.multiply, to.cast(to.cast(x, dtype), FLOAT), scale), dtype)


@lowers(np.frexp)
def _frexp(to: Lowering, x: Value) -> Any:
    n = to.ready(to.node("exponent", np.dtype(np.intc), to.cast(to.ready(x), FLOAT)))
    return _ldexp(to, x.but(is_weak=False), -n), n


@lowers(np.power)
def _power(to: Lowering, base: Any, exponent: Any) -> Any:
    """Small whole and half powers are products and roots."""
    base, exponent = to.value(base), to.value(exponent)
    size = abs(float(exponent.number)) if exponent.op == "number" and not exponent.shape else 0
    if 2 * size not in range(1, 2 * HIGHEST_POWER + 1):
        return to.map(np.power, base, exponent)
    dtype = np.power.resolve_dtypes((*_types([base, exponent]), None))[-1]
    x = to.cast(base, dtype).but(is_weak=False)
    if size % 1 or int(size).bit_count() > 1:  # it is read more than once
        to.ready(x)
    factors = [np.sqrt(x)] if size % 1 else []
    for k in range(int(size).bit_length()):
        factors += [x] * (int(size) >> k & 1)
        x = np.square(x)
    result = reduce(np.multiply, factors)
    return np.reciprocal(result) if exponent.number < 0 else result
