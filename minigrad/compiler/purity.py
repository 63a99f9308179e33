"""What a traced step may use as it is. Whatever is not known to be safe ends the trace."""

import math
import re
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from functools import partial, partialmethod, wraps
from operator import attrgetter, itemgetter
from types import BuiltinFunctionType, FunctionType, GenericAlias, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from minigrad.compiler.errors import is_library, minigrad_asks
from minigrad.compiler.program import mapped
from minigrad.compiler.tracer import Tracer, primitive_for, settled_count, value_of
from minigrad.core.arrays import array, asanyarray, unnest
from minigrad.core.primitive import Primitive, interpreter
from minigrad.engine.saved import outer_state
from minigrad.engine.tensor import Tensor, is_tracked

ATOMS = {type(None), bool, int, float, complex, str, bytes, range, type(...), type(NotImplemented)}
_SCALARS = np.number, np.bool_, np.character, np.datetime64  # np.void may be a view
_IMMUTABLE = slice, np.dtype, np.ufunc, re.Pattern, attrgetter, itemgetter, *_SCALARS
_PURE = re.compile(
    r"_?(builtins|c?math|operator|itertools|functools|collections|abc|numbers|typing|types|copy"
    r"|dataclasses|contextlib|enum|re|string|bisect|heapq|minigrad|numpy(?!\.random|\.testing)"
    r"|fractions|scipy\.(special|linalg|fft|signal|ndimage|sparse|interpolate|integrate|spatial))\b"
)
# In those modules, these read or change more than their arguments.
_IMPURE = re.compile(
    r"print|input|open|eval|exec|compile|globals|id|type|dir|help|breakpoint|memoryview|memmap|seed"
    r"|(save|load|seterr|geterr|set_|rand|datetime).*|genfromtxt|fromfile|fit|draw|explain|gradcheck"
)
_MARKERS = "_tuplegetter", "_unspecified", "_NoValueType"  # libraries know them by identity
_MADE_AT_RUN_TIME = 1 << 9
_OPEN = re.compile(r"(collections|contextlib|minigrad|numpy(?!\.random)|scipy)\b")


def is_librarys(cls: type) -> bool:
    """A class that `exec` or `make_dataclass` has made claims a module of Python's own."""
    is_stray = cls.__module__ in ("builtins", "types") and bool(cls.__flags__ & _MADE_AT_RUN_TIME)
    return is_library(cls.__module__) and (not is_stray or cls is ExceptionGroup)


def is_pure(x: Any) -> bool:
    """Tell whether a library's function or class depends on its arguments alone."""
    module = getattr(x, "__module__", None) or getattr(x, "__objclass__", type(x)).__module__
    name = getattr(x, "__name__", "")
    return is_library(module) and bool(_PURE.match(module)) and not _IMPURE.fullmatch(name)


def is_constant(x: Any) -> bool:
    """Tell whether `x` can neither change, nor lead to anything that can."""
    kind = type(x)
    if kind in ATOMS or kind in (object, type(sys.float_info)) or issubclass(kind, _IMMUTABLE):
        return kind is not np.ufunc or x.types != ["O" * x.nin + "->" + "O" * x.nout]
    if kind.__module__ == "minigrad.numpy.calls":  # it asks the trace for what is REPLACED
        return is_constant(getattr(x.__wrapped__, "__func__", x.__wrapped__))
    if issubclass(kind, Primitive):
        return not x.has_effects
    if issubclass(enum := x if issubclass(kind, type) else kind, Enum):
        return is_librarys(enum)
    if kind is frozenset:
        return all(is_constant(y) and id(y) not in REPLACED for y in x)
    if kind is BuiltinFunctionType and not isinstance(x.__self__, ModuleType | None):
        return is_constant(x.__self__)
    if kind is FunctionType:
        return not x.__closure__ and is_library(x.__globals__.get("__name__")) and is_pure(x)
    is_function = kind in (BuiltinFunctionType, type(np.sum)) or hasattr(kind, "__objclass__")
    if is_function or issubclass(kind, type):
        return is_pure(x) and (is_function or is_librarys(x))
    return kind.__module__ == "typing" or kind.__name__ in _MARKERS


def has_plain_objects(cls: type) -> bool:
    """Tell whether a class keeps all that its objects hold in their attributes or items."""
    return all(
        not is_librarys(base)
        or base in (object, dict, list, tuple, SimpleNamespace, *Namespace.__mro__)
        or base.__module__ in ("abc", "typing")
        or _OPEN.match(base.__module__)
        for base in cls.__mro__
    )


class Unknown:
    """Takes the place of what a program could not follow. Any use of it calls `complain`."""

    def __new__(cls, kind: type, complain: Callable[[], Any], **methods: Any) -> "Unknown":
        # `match` tells a sequence or a mapping by its class, without asking the object.
        self = object.__new__(next((x for base, x in _MATCHED if issubclass(kind, base)), cls))
        object.__getattribute__(self, "__dict__").update(methods, __class__=kind, use=complain)
        return self

    def __getattribute__(self, name: str) -> Any:
        own = object.__getattribute__(self, "__dict__")
        if name == "__dict__" and minigrad_asks():  # in its search for parameters
            return own.get("search", own["use"])() or {}
        return own[name] if name in own and name not in ("use", "search") else own["use"]()


def _use(self: Unknown, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(self, name)(*args, **options)


_MATCHED: Any = [(x, x.register(type("Unknown", (Unknown,), {}))) for x in (Sequence, Mapping)]
for _name in (
    *("setattr", "getitem", "setitem", "delitem", "iter", "next", "len", "call", "contains"),
    *("bool", "hash", "eq", "lt", "gt", "le", "ge", "float", "index", "repr", "format", "enter"),
    *("exit", "delattr", "add", "radd", "iadd", "sub", "rsub", "mul", "rmul", "truediv", "or"),
):
    setattr(Unknown, f"__{_name}__", partialmethod(_use, f"__{_name}__"))


def _on_numbers(function: Any, *args: Any, **options: Any) -> Any:
    """Record a function of Python's own, if it is given single traced numbers."""
    if function in (min, max) and len(args) == 1 and not options:
        args = items if len(items := (*args[0],)) > 1 else (items,)
    is_loose = [isinstance(x, Tensor) and not (x.shape or is_tracked(x)) for x in args]
    given = [x.plain() if loose else x for x, loose in zip(args, is_loose, strict=True)]
    numbers = args if function in (min, max) else given
    are_numbers = all(isinstance(value_of(x), int | float | np.number | np.bool_) for x in numbers)
    if are_numbers and not options and Tracer in map(type, numbers):
        return primitive_for(function)(*numbers)
    return function(*args, **options)


def _of_real(function: Any, x: Any, *args: Any) -> Any:
    return function(value_of(x), *args)


def _is_instance(x: Any, classes: Any) -> bool:
    """Only the real classes know what `ABC.register` was told."""
    real = interpreter().original
    return isinstance(x := value_of(x), classes) or isinstance(real(x), mapped(real, classes))


def _attribute(x: Any, name: str, *default: Any) -> Any:
    """A stand-in has special methods that its value may lack."""
    is_lacking = type(x) is Tracer and not hasattr(x.known, name)
    return getattr(x.known if is_lacking else x, name, *default)


def _new_array(function: Any, *args: Any, **options: Any) -> Any:
    """Make an array into which traced values may be written."""
    if Tracer not in map(type, unnest([*args, *options.values()])):
        made = function(*args, **options)
        is_new = all(made is not x for x in args) and made.dtype.kind in "biuf"
        return array(made) if is_new and made.base is None else made
    if own := {np.array: array, np.asarray: asanyarray, np.asanyarray: asanyarray}.get(function):
        return own(*args, **options)
    return primitive_for(function)(*mapped(settled_count, args[:1]), *args[1:], **options)


def _seeing_into_lists(function: Any) -> Any:
    """NumPy does not look for stand-ins in a list, as in `np.sum([a, b])`."""

    def call(*args: Any, **options: Any) -> Any:
        items = [*unnest(args)]
        tracer = next((x for x in items if type(x) is Tracer), None)
        if tracer is None or Tracer in map(type, args) or any(isinstance(x, Tensor) for x in items):
            return function(*args, **options)
        return tracer.__array_function__(function, (), args, options)

    return wraps(function)(call)


def _along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **options: Any) -> Any:
    """A function that reads more than its arguments is traced row by row."""
    is_traced, f = type(arr) is Tracer, interpreter().original(func1d)
    # One that the step has made has not fetched its globals yet.
    named = map(f.__globals__.get, f.__code__.co_names) if type(f) is FunctionType else ()
    if not (is_traced and outer_state([f, *named])):
        return np.apply_along_axis(func1d, axis, arr, *args, **options)
    rows, axis = np.moveaxis(arr, axis, -1), axis % arr.ndim
    parts = [asanyarray(func1d(rows[i], *args, **options)) for i in np.ndindex(rows.shape[:-1])]
    whole = array(parts, dtype=parts[0].dtype).reshape(rows.shape[:-1] + parts[0].shape)
    added = range(parts[0].ndim)
    return np.moveaxis(whole, [arr.ndim - 1 + i for i in added], [axis + i for i in added])


class _Type(type):
    """The class of what stands in for `type`, which would show a stand-in's own class."""

    def __call__(cls, x: Any) -> Any:
        return cls if x.__class__ is type else x.__class__

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, type)

    def __getitem__(cls, x: Any) -> Any:
        return GenericAlias(type, x)


_MATH = [f for f in vars(math).values() if type(f) is BuiltinFunctionType]
_NUMPYS = [f for x in (np, np.linalg) for f in vars(x).values() if type(f) is type(np.sum)]
_CONVERTERS = np.array, np.asarray, np.asanyarray, np.ascontiguousarray
_MAKERS = *_CONVERTERS, np.zeros, np.ones, np.empty, np.full, np.eye, np.identity
# Forms of these functions that know about stand-ins, by id.
REPLACED: dict[int, Any] = {
    **{id(f): partial(_on_numbers, f) for f in (min, max, *_MATH)},
    **{id(f): partial(_of_real, f) for f in (hasattr, callable)},
    **{id(f): partial(_new_array, f) for f in _MAKERS},
    **{id(f): _seeing_into_lists(f) for f in _NUMPYS if is_pure(f)},
    id(isinstance): _is_instance,
    id(getattr): _attribute,
    id(np.apply_along_axis): _along_axis,
    id(type): _Type("type", (), {}),
}
# The same for classes, which are replaced only where they are called.
CALLED: dict[str, Any] = {kind.__name__: partial(_on_numbers, kind) for kind in (float, int)}
