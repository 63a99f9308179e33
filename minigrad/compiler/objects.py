"""The twins of classes and their objects, and the choice among all kinds of twin."""

import abc
import gc
from contextlib import suppress
from enum import Enum
from functools import cache, cached_property, partial, partialmethod, singledispatch
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    new_class,
)
from typing import Any, cast

import numpy as np

from minigrad.compiler.attributes import Attributes
from minigrad.compiler.errors import Abandon
from minigrad.compiler.functions import (
    cache_twin,
    dispatcher_twin,
    function_twin,
    module_twin,
    require_method,
)
from minigrad.compiler.purity import Unknown, has_plain_objects, is_librarys
from minigrad.compiler.sandbox import MISSING, Sandbox
from minigrad.compiler.tracer import Tracer
from minigrad.engine.custom import Custom
from minigrad.engine.graph import Node
from minigrad.engine.leaf import Leaf
from minigrad.engine.tensor import Tensor

# Each of these is rebuilt from the twins of its parts.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    MethodType: ("__func__", "__self__"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset", "fdel"),
}
_NOT_COPIED = "__dict__", "__weakref__", "__slots__", "__init_subclass__", "__del__", "_abc_impl"
_IS_IMMUTABLE = 1 << 8
_CACHE, _DISPATCHER = type(cache(print)), cast(Any, singledispatch(print)).__code__


def twin_of(box: Sandbox, x: Any, code: str, path: str, is_given: bool) -> Any:
    """Return the twin of anything that is no array or container, or MISSING if it can have none."""
    kind = type(x)

    def part(name: str) -> Any:
        return box.visit(getattr(x, name), f"{code}.{name}", path)

    if kind is _CACHE:
        return box.register(x, box.guards.require_same(code, x), cache_twin(box, x, path))
    if kind is FunctionType and x.__code__ is _DISPATCHER:
        return box.register(x, box.guards.require_same(code, x), dispatcher_twin(box, x, path))
    if kind is FunctionType:
        return function_twin(box, x, code, path)
    if issubclass(kind, ModuleType):
        return module_twin(box, x, box.guards.require_same(code, x), path)
    if issubclass(kind, type):
        return _class_twin(box, x, box.guards.require_same(code, x))
    if issubclass(kind, Enum):  # its class has made the twins of all that have a name
        cls, code = box.visit_fixed(kind, kind.__name__), box.guards.require_same(code, x)
        return box.twin(x) if id(x) in box.known else box.register(x, code, cls(x.value))
    if kind.__module__ == "minigrad.compiler.compile":
        return part("__wrapped__")
    if kind.__module__ == "minigrad.numpy.buffers":  # one that has outlived its transform
        return part("array")
    if kind in _WRAPPERS:
        twin = kind(*map(part, _WRAPPERS[kind]))
    elif kind is partial:
        twin = partial(part("func"), *part("args"), **part("keywords"))
    elif kind is MappingProxyType:
        [items], code = gc.get_referents(x), box.guards.require_same(code, x)
        twin = kind(box.visit_fixed(items, path))
    elif kind is cached_property:
        (twin := cached_property(part("func"))).attrname = x.attrname
    elif kind is BuiltinMethodType and not isinstance(x.__self__, ModuleType):
        twin = partial(_call_method, part("__self__"), part("__name__"))
    elif kind is Custom:  # its functions get real arrays, but for a rule that is differentiated
        twin, code = Custom(*x.parts), box.guards.require_same(code, x)
        vars(twin)["on_tensors"] = partial(box.visit_fixed, path=path)
    elif issubclass(kind, Node) and kind is not Leaf and x.tracked:

        def value() -> Any:  # all that `detach` needs
            tracer = box.input(box.untraced(x.current), f"{code}.current()", path, is_varying=True)
            box.sealed.add(tracer.variable)
            return tracer

        leave = partial(box.trace.give_up, f"{path} is part of a graph")
        twin = Unknown(kind, leave, current=cache(value))
    else:
        return _object_twin(box, x, code, path, is_given)
    return box.register(x, code, twin, kind not in (MethodType, BuiltinMethodType))


def _call_method(owner: Any, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(owner, name)(*args, **options)


def _loading_class(box: Sandbox, cls: Any, bases: tuple[type, ...]) -> Any:
    """Return a class like `cls`, whose objects copy an attribute just before they read it."""
    loaders, is_own = box.loaders, is_librarys(cls)

    def get(twin: Any, name: str) -> Any:
        if loader := loaders.get(id(twin)):
            loader.load(name)
        return cls if is_own and name == "__class__" else object.__getattribute__(twin, name)

    def delete(x: Any, name: str) -> None:
        if (loader := loaders.get(id(x))) and not isinstance(x, Tensor | Node):
            loader.before_deleting(name)
        super(twin, x).__delattr__(name)

    members: dict[str, Any] = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    members |= {name: x for name, x in vars(cls).items() if name == "__orig_bases__" and not is_own}
    members |= {} if issubclass(cls, type) else {"__getattribute__": get, "__delattr__": delete}
    # The user's own metaclass has done its work on `cls`, and must not run again.
    maker: Any = next(filter(is_librarys, type(cls).__mro__))
    twin: Any = maker.__new__(_base_twin(box, type(cls)), cls.__name__, bases, members)
    box.real_classes[twin] = cls
    return twin


def _base_twin(box: Sandbox, cls: type) -> Any:
    is_pythons = issubclass(cls, type) and is_librarys(cls)
    return cls if is_pythons else box.visit_fixed(cls, cls.__name__)


def _class_twin(box: Sandbox, cls: type, code: str) -> Any:
    members, meta = vars(cls), type(cls)
    is_watched = (meta.__setattr__, meta.__delattr__) != (type.__setattr__, type.__delattr__)
    if is_librarys(cls) or (is_watched and not is_librarys(meta)) or "__getattribute__" in members:
        return MISSING
    if cls.__flags__ & _IS_IMMUTABLE:  # it is written in C
        return MISSING
    bases = tuple(_base_twin(box, base) for base in cls.__bases__)
    is_unknown = Unknown in map(type, (*bases, _base_twin(box, meta)))
    if is_unknown or type(members.get("__new__")) is BuiltinMethodType:
        return MISSING
    if id(cls) in box.known:  # a method of a base has led here
        return box.twin(cls)
    if issubclass(cls, Enum):
        return MISSING if "__new_member__" in members else _enum_twin(box, cls, code, bases)
    twin = box.register(cls, code, _loading_class(box, cls, bases))
    place = box.guards.const(members)
    box.guards.require(f"len({place}) == {len(members)}")
    for name, x in members.items():
        if name not in _NOT_COPIED and type(x) is not MemberDescriptorType:
            if name[:2] != "__" or hasattr(type(x), "__get__"):
                x = box.visit(x, f"{place}[{name!r}]", f"{cls.__name__}.{name}")
            setattr(twin, name, x)
    abc.update_abstractmethods(twin)
    if "__del__" in members:
        twin.__del__ = lambda x: _finalise(box, x)

    def now() -> dict[str, Any]:
        return {k: x for k, x in vars(twin).items() if k.isidentifier() and k[:2] != "__"}

    box.watch(cls, code, cls.__name__, now, f"{code}.{{}}".format)
    return twin


def _finalise(box: Sandbox, x: Any) -> None:
    if id(x) not in box.twins:
        with suppress(Abandon):  # the trace keeps the problem
            box.trace.fail(f"finalises a {type(x).__name__}")


def _enum_twin(box: Sandbox, cls: Any, code: str, bases: tuple[type, ...]) -> Any:
    values = {name: x.value for name, x in cls.__members__.items()}
    values |= {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    twin: Any = new_class(cls.__name__, bases, exec_body=lambda body: body.update(values))
    box.register(cls, code, twin)
    box.real_classes[twin] = cls
    members = {id(x): (x, twin[name]) for name, x in cls.__members__.items()}.values()
    for x, member in members:
        box.register(x, box.guards.const(x), member)
    for x, member in members:
        box.fill(vars(member), vars(x), box.guards.const(vars(x)), str(x), False)
    for name, x in vars(cls).items():
        if name not in (*values, "__new__", *_NOT_COPIED) and hasattr(type(x), "__get__"):
            setattr(twin, name, box.visit(x, f"{code}.__dict__[{name!r}]", name))
    return twin


def _adapt_scipys(twin: Any, cls: Any) -> None:
    def freezing(x: Any, name: str, /, *args: Any, **options: Any) -> Any:
        frozen = getattr(cls, name)(x, *args, **options)
        frozen.random_state = x.random_state  # NumPy's global one, which must stay unknown
        return frozen

    def times(a: Any, b: Any) -> Any:  # SciPy would take a tracer for the array that it poses as
        return b.__rmatmul__(a) if type(b) is Tracer else cls.__matmul__(a, b)

    if hasattr(cls, "rvs"):
        for name in {"__call__", "freeze"} & {*dir(cls)}:
            setattr(twin, name, partialmethod(freezing, name))
    elif hasattr(cls, "tocsr"):
        twin.__matmul__ = times


def _object_twin(box: Sandbox, x: Any, code: str, path: str, is_given: bool) -> Any:
    kind = type(x)
    base: Any = next(b for b in (tuple, list, dict, SimpleNamespace, object) if issubclass(kind, b))
    reads = (getattr(kind, name, None) for name in ("__getitem__", "__setitem__", "__iter__"))
    hides_items = base in (tuple, list, dict) and FunctionType in map(type, reads)
    is_table = hasattr(kind, "__array__") and not issubclass(kind, Tensor)
    if hides_items or is_table or kind is type(np.sum) or not has_plain_objects(kind):
        return MISSING
    if is_librarys(kind):
        made = (twin for twin, real in box.real_classes.items() if real is kind)
        cls = next(made, None) or _loading_class(box, kind, (kind,))
        _adapt_scipys(cls, kind)
    elif type(cls := box.visit_fixed(kind, kind.__name__)) is Unknown:
        return MISSING
    elif id(x) in box.known:  # its class holds it, as a singleton's does
        return box.visit(x, code, path)
    box.guards.require(f"type({code}) is {box.guards.const(kind)}", unless=is_librarys(kind))
    require_method(box, next(filter(is_librarys, kind.__mro__)), "__call__")
    items = [box.items(x, code, path, is_given)] if base is tuple else []
    try:
        twin = box.register(x, code, base.__new__(cls, *items))
    except TypeError:  # a part of it is written in C
        return MISSING
    if base in (list, dict):
        box.fill(twin, x, code, path, is_given)
    box.loaders[id(twin)] = Attributes(box, x, twin, code, path, is_given)
    if base is SimpleNamespace:  # these would read past the loader
        for name in "__repr__", "__eq__":
            setattr(cls, name, lambda *_: box.trace.fail(f"prints or compares {path}"))
    return twin
