"""A float array that is made during a transform, and turns into a tensor when it is given one.

It is no subclass of ndarray, whose memory C code would go on reading after that.
"""

import gc
import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from numpy import float64, ndarray

from minigrad.core.arrays import as_array, holds_boxed, kinds_in, unnest
from minigrad.core.primitive import Boxed, Params, Primitive, StandIn
from minigrad.engine.culprits import is_calling
from minigrad.engine.dispatch import with_named_out
from minigrad.engine.recording import Recording
from minigrad.engine.running import is_transforming
from minigrad.engine.tensor import Tensor
from minigrad.rules.aliasing import WRITING, Handle, Mutable
from minigrad.rules.layouts import laid_like
from minigrad.rules.shapes import identity
from minigrad.rules.writing import WRITERS

_NUMBERS = {float, int, bool, float64}
_ATOMS = {*_NUMBERS, complex, str, slice, type, type(None), type(...)}
_WITHOUT_MEMORY = {*_ATOMS, list, tuple}
FINAL = {*_NUMBERS, Tensor}  # neither is nor holds anything to wrap


def _part(name: str) -> property:
    def get(z: Any) -> Any:
        return call(getattr, (z, name), {})

    return property(get, lambda z, value: get(z).__setitem__(..., value))


class Buffer(Boxed, Handle):
    """Hands all that is asked of it to its array.

    A view's `source` is its parent, and the call that made it. `views` holds a
    buffer's own views, and for a root also the plain arrays that other code has been lent.
    """

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]
    __pandas_priority__ = 0  # as for an array

    array: Any = vars(Handle)["node"]
    __class__ = property(lambda self: ndarray)
    dtype: Any = property(operator.attrgetter("array.dtype"))
    flat, real, imag = Mutable.flat, _part("real"), _part("imag")

    def __init__(self, array: Any, source: Any = None) -> None:
        self.array, self.source, self.views = array, source, None
        if source:
            source[0].note(self)

    def note(self, view: Any) -> None:
        if self.views is None:
            self.views = WeakValueDictionary()
        self.views[id(view)] = view

    def lend(self, array: Any) -> None:
        """Note a plain array on this memory."""
        self._root().note(array)

    def _root(self) -> "Buffer":
        while self.source:
            self = self.source[0]
        return self

    @property
    def shape(self) -> Any:
        return self.array.shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        if self.source or self.views:
            raise TypeError(
                "during a transform, write `a = a.reshape(shape)` for `a.shape = shape`"
            )
        self.array = self.array.reshape(shape)

    def plain(self) -> Any:
        return self.array

    def apply(self, primitive: Primitive, args: Sequence[Any], params: Params) -> Any:
        if any(isinstance(x, Boxed) and type(x) is not Buffer for x in args):
            return primitive(*map(unwrapped, args), **params)
        return call(primitive, args, params)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("data", "ctypes", "base"):
            return getattr(self.__array__(), name)
        if callable(getattr(ndarray, name)):
            return partial(self._method, name)
        return call(getattr, (self, name), {})

    def _method(self, name: str, /, *args: Any, **options: Any) -> Any:
        if name in ("dot", "clip") and has_tensors(kinds_in([*args, *options.values()])):
            return call(getattr(np, name), (self, *args), options)
        if name in ("fill", "put") and self.meets(args):
            return getattr(self, name)(*args, **options)
        return call(lambda x, *a, **k: getattr(x, name)(*a, **k), (self, *args), options)

    def __len__(self) -> int:
        if self.ndim > 1 and is_calling("shuffle", sys._getframe(1)):  # it would duplicate rows
            raise TypeError("during a transform, write `a = rng.permutation(a)` to shuffle rows")
        return len(self.array)

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))  # it may have turned by the next one

    def __getitem__(self, index: Any) -> Any:
        with WRITING:
            if type(self) is not Buffer:
                return self[index]
            if type(part := self.array[index]) is float64:
                return part
            return wrapped(part, [self], lambda: self[index])

    def __setitem__(self, index: Any, value: Any) -> None:
        with WRITING:  # another thread may have turned it meanwhile
            if type(self) is Buffer and type(value) in _NUMBERS:
                self.array[index] = value
            elif type(self) is not Buffer or self.meets([value]):
                self[index] = value
            else:
                self.array[index] = unwrapped(value)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = np.asarray(self.array)
        if not copy:  # each view of an array over a memoryview keeps that array alive
            self.lend(array := np.asarray(array.data))
        return np.array(array, dtype, copy=copy)

    def __buffer__(self, flags: int) -> memoryview:
        return memoryview(self.__array__())

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **options: Any) -> Any:
        return call(ufunc if method == "__call__" else getattr(ufunc, method), args, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        """Code on plain `numpy`, such as SciPy's, gets the true arrays that it counts on."""
        if any(issubclass(kind, StandIn) and kind is not Buffer for kind in types) or (
            type(self.array) is not ndarray
        ):
            return call(function, args, options)
        lent = partial(unwrapped, unwrap=Buffer.__array__)
        return function(*lent(args), **{key: lent(x) for key, x in options.items()})

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.array.__reduce_ex__(protocol)

    def __copy__(self, memo: Any = None) -> Any:
        return self.copy("K")

    __deepcopy__ = __copy__

    def meets(self, values: Sequence[Any]) -> bool:
        """If there is a tensor among `values`, become one, and so do all that share the memory."""
        if not has_tensors(kinds_in(values)):
            return False
        like = next(x for x in unnest(values) if has_tensors({type(x)}))
        with WRITING, Recording(True):
            if type(self) is Buffer:
                self._root().turn(like)
        return True

    def turn(self, like: Any) -> None:
        if {*map(type, self.family())} != {Buffer}:
            gc.collect()
            if {*map(type, self.family())} != {Buffer}:
                raise TypeError(
                    "this array cannot take a tensor while a plain array shares its memory, and "
                    "would miss the write. Give SciPy, pandas or plain `numpy` a .copy() of it"
                )
        for x in self.family():
            x.become(x.again() if x.source else _boxed(x.array, like))

    def family(self) -> list[Any]:
        """Return this buffer and all on its memory, each after its parent."""
        found: list[Any] = [self]
        for x in found:
            found += x.views.values() if type(x) is Buffer and x.views else ()
        return found

    def again(self) -> Any:
        """Take this view once more, of a parent that is a tensor by now."""
        parent, step = self.source
        try:
            view = step()
        except AttributeError:  # as for `a.view()`
            view = None
        if getattr(view, "root", None) is not parent.root or view.dtype != self.dtype:
            raise TypeError("this array has a view that a tensor cannot have: .copy() that view")
        return view[...] if view is parent else view

    def become(self, tensor: Any) -> None:
        steps = [partial(setattr, self, x, getattr(tensor, x, None)) for x in Handle.__slots__[1:]]
        steps.append(partial(vars(object)["__class__"].__set__, self, type(tensor)))
        list(map(operator.call, steps))  # all in C, so that no thread sees it half turned
        if self.source:
            self.watch()


def _operator(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: _fresh(function(*map(unwrapped, args)))


_WITHOUT_TENSORS = {*_WITHOUT_MEMORY, ndarray, Buffer}


def _define_binary(name: str, function: Callable[..., Any]) -> None:
    def method(a: Any, b: Any) -> Any:
        return _fresh(function(_operand(a), _operand(b)))

    setattr(Buffer, f"__{name}__", method)
    setattr(Buffer, f"__r{name}__", lambda self, other: method(other, self))


def _operand(x: Any) -> Any:
    if type(x) is Buffer:
        return x.array
    return as_array(unwrapped(x)) if holds_boxed(x) else x


def _in_place(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(self: Buffer, other: Any) -> Any:
        with WRITING:
            if type(self) is not Buffer or self.meets([other := _operand(other)]):
                return function(self, other)
            function(self.array, other)
            return self

    return method


_define_binary("divmod", divmod)
for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul"):
    _define_binary(_name, getattr(operator, _name))
    setattr(Buffer, f"__i{_name}__", _in_place(getattr(operator, f"i{_name}")))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "pos", "abs", "contains"):
    setattr(Buffer, f"__{_name}__", _operator(getattr(operator, _name)))
for _function in (bool, int, float, complex, str, repr, format):
    setattr(Buffer, f"__{_function.__name__}__", _operator(_function))


def has_tensors(kinds: set[type]) -> bool:
    return Tensor in kinds or any(issubclass(x, Boxed) for x in kinds - _WITHOUT_TENSORS)


def unwrapped(x: Any, unwrap: Callable[[Buffer], Any] = Buffer.plain) -> Any:
    """Return `x` with each buffer in it, also in lists and tuples, replaced by its array."""
    if type(x) is Buffer:
        return unwrap(x)
    if isinstance(x, (list, tuple)) and Buffer in kinds_in(x):
        return (tuple if isinstance(x, tuple) else list)([unwrapped(item, unwrap) for item in x])
    return x


def _boxed(array: Any, like: Any) -> Any:
    if not array.shape:  # as a view, it is an array that `+=` writes into, and no number
        return _boxed(array.reshape(1), like).reshape(())
    if any(n > 1 and not step for n, step in zip(array.shape, array.strides, strict=True)):
        raise TypeError("this array's entries share memory, as after broadcasting: .copy() it")
    return laid_like(like.apply(identity, (array,), {}), array)


def _is_array(x: Any) -> bool:
    return type(x) is not Buffer and x.__class__ is ndarray


def _fresh(x: Any) -> Any:
    """Wrap a result whose memory nobody else has."""
    is_for_floats = _is_array(x) and x.dtype.kind in "fc"
    return Buffer(x) if is_for_floats and is_transforming() else x


def _shares(result: Any, x: Any) -> bool:
    if isinstance(result, Mutable):
        return isinstance(x, Mutable) and result.root is x.root
    return not isinstance(x, StandIn) and np.may_share_memory(result, x)


def wrapped(result: Any, given: Sequence[Any], again: Callable[[], Any]) -> Any:
    """Return a call's result as a view of the buffer whose memory it has, or as a new one."""
    if type(result) in FINAL:
        return result
    if isinstance(result, tuple | list) and any(map(_is_array, result)):
        parts = [wrapped(x, given, partial(_item, again, i)) for i, x in enumerate(result)]
        return type(result)(*parts) if hasattr(result, "_fields") else type(result)(parts)
    if type(result) is Buffer or not isinstance(result, ndarray):
        return result
    for x in given:
        if type(x) in _ATOMS:
            continue
        if result is (array := x.array if type(x) is Buffer else x):
            return x
        if _shares(result, array):
            if type(x) is Buffer and not _is_array(result):  # such as a matrix
                x.lend(result)
            return Buffer(result, (x, again)) if type(x) is Buffer and _is_array(result) else result
    return _fresh(result)


def _item(compute: Callable[[], Any], i: int) -> Any:
    return compute()[i]


def call(function: Any, args: Sequence[Any], options: Params, computes: Any = None) -> Any:
    """Call NumPy's `function`, or what `computes` it, on the arrays of any buffers."""
    values = [*args, *options.values()]
    kinds = kinds_in(values)
    if Buffer in kinds and has_tensors(kinds):
        for x in unnest(_written(function, args, options)):
            if type(x) is Buffer:
                x.meets(values)

    def compute() -> Any:
        if Buffer not in kinds:
            return (computes or function)(*args, **options)
        named = {key: unwrapped(x) for key, x in options.items()}
        return (computes or function)(*map(unwrapped, args), **named)

    return wrapped(compute(), [] if kinds <= _WITHOUT_MEMORY else [*unnest(values)], compute)


def _written(function: Any, args: Sequence[Any], options: Params) -> list[Any]:
    if type(function) is np.ufunc:
        return [args[function.nin :], options.get("out")]
    named = with_named_out(function, args, options)[1] if len(args) > 2 else options
    return [named.get("out"), args[:1] if function in WRITERS else ()]
