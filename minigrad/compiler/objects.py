"""The twins of functions, classes, modules and their objects. Attributes load when they are read."""

import abc
import builtins
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from types import (
    BuiltinMethodType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from minigrad.compiler.attributes import Attributes
from minigrad.compiler.errors import is_library
from minigrad.compiler.program import mapped
from minigrad.compiler.purity import (
    CALLED,
    Unknown,
    has_plain_objects,
    is_being_called,
    is_librarys,
    is_pure,
    tests_identity,
)
from minigrad.compiler.sandbox import MISSING, Experience, Sandbox, Space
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
_CACHED = type(lru_cache(print))


class Globals(dict[str, Any]):
    """A module's variables. Python asks `__missing__` for one that has not been read yet."""

    load: Callable[..., Any]

    def __missing__(self, name: str) -> Any:
        if (found := self.load(name)) is not MISSING:
            return found
        return CALLED[name] if name in CALLED and is_being_called(1) else self.load(f".{name}")

    def get(self, name: str, default: Any = None) -> Any:
        found = self[name] if name in self else self.load(name)
        return default if found is MISSING else found


class Objects:
    def __init__(self, experience: Experience) -> None:
        self.box = Sandbox(experience, self._twin)
        self.visit, self.guards = self.box.visit, self.box.guards
        self.real_classes: dict[type, type] = {}
        self._subclasses: dict[type, type] = {}
        self._loaders: dict[int, Callable[[str], None]] = {}
        self._globals: dict[int, Globals] = {}

    def _twin(self, x: Any, code: str, path: str, is_given: bool) -> Any:
        kind = type(x)

        def part(name: str) -> Any:
            return self.visit(getattr(x, name), f"{code}.{name}", path)

        if kind is FunctionType:
            return self._function(x, code, path)
        if issubclass(kind, type | ModuleType):
            code = self.guards.require_same(code, x)
            return self._class(x, code) if issubclass(kind, type) else self._module(x, code, path)
        if kind in _WRAPPERS:
            twin = kind(*map(part, _WRAPPERS[kind]))
        elif kind is partial:
            twin = partial(part("func"), *part("args"), **part("keywords"))
        elif kind is cached_property:
            (twin := cached_property(part("func"))).attrname = x.attrname
        elif kind is BuiltinMethodType and not isinstance(x.__self__, ModuleType):
            owner, name = part("__self__"), part("__name__")
            twin = lambda *args, **options: getattr(owner, name)(*args, **options)  # noqa: E731
        elif kind is _CACHED:
            twin = lambda *args, **options: self._cached(x, code, path, args, options)  # noqa: E731
        elif kind is Custom:  # its functions get real arrays, but for a rule that is differentiated
            twin, code = Custom(*x.parts), self.guards.require_same(code, x)
            twin.on_tensors = lambda rule: self.visit(rule, self.guards.const(rule), path)  # type: ignore[method-assign]
        elif kind.__module__ == "minigrad.compiler.compile":
            return part("__wrapped__")
        elif issubclass(kind, Node) and kind is not Leaf and x.tracked:
            twin = Unknown(kind, partial(self.box.trace.give_up, f"{path} is part of a graph"))
        else:
            return self._object(x, code, path, is_given)
        return self.box.register(x, code, twin, kind not in (MethodType, BuiltinMethodType))

    def _cached(self, f: Any, code: str, path: str, args: Any, options: Any) -> Any:
        """Each replay asks the cache too, which runs the function only once."""
        args, options = mapped(
            lambda x: self.box.original(self.box.trace.shaping(x)), (args, options)
        )
        call = f"{code}(*{self.guards.const(args)}, **{self.guards.const(options)})"
        return self.visit(self.box.trace.outside(f, *args, **options), call, f"{path}()")

    def _function(self, f: FunctionType, code: str, path: str) -> Any:
        is_users, box = not is_library(f.__globals__.get("__name__")), self.box
        if not is_users and is_library(f.__module__) and not is_pure(f):
            return MISSING
        if is_users and tests_identity(f.__code__) and not box.experience.tests_identity:
            box.experience.tests_identity = True
            box.start_again()
        self.guards.require_same(f"{code}.__code__", f.__code__)  # as %autoreload replaces it
        if is_loose := code not in self.guards.constants:
            self.guards.require_same(f"{code}.__globals__", f.__globals__)
        cells, unfilled = [], []
        for i, cell in enumerate(f.__closure__ or ()):
            place = self.guards.local(
                f"{code}.__closure__[{i}]" if is_loose else self.guards.const(cell)
            )
            if id(cell) not in box.known:
                unfilled.append((box.register(cell, place, CellType()), cell, place, i))
            cells.append(self.visit(cell, place, path))
        variables = self._variables(f.__globals__) if is_users else f.__globals__
        twin = box.register(f, code, FunctionType(f.__code__, variables, closure=tuple(cells)))
        twin.__name__, twin.__module__ = f.__name__, f.__module__
        for new, cell, place, i in unfilled:
            self._fill_cell(new, cell, place, f.__code__.co_freevars[i])
        for name in "__defaults__", "__kwdefaults__":
            if getattr(f, name):
                setattr(
                    twin, name, self.visit(getattr(f, name), f"{code}.{name}", f"{path}.{name}")
                )
        place = f"{code}.__dict__"
        if vars(f):
            box.fill(vars(twin), vars(f), self.guards.local(place), path, False)
        else:
            box.spaces.append(
                Space(f, code, path, {}, vars(twin).copy, lambda k: f"{place}[{k!r}]")
            )
        return twin

    def _fill_cell(self, twin: CellType, cell: CellType, code: str, path: str) -> None:
        def contents(x: CellType) -> dict[str, Any]:
            return {} if x == CellType() else {"": x.cell_contents}

        target = f"{code}.cell_contents"
        for x in contents(cell).values():
            twin.cell_contents = self.visit(x, target, path)
        self.box.spaces.append(
            Space(cell, code, path, contents(twin), partial(contents, twin), lambda _: target)
        )

    def _variables(self, real: dict[str, Any]) -> Globals:
        if id(real) in self._globals:
            return self._globals[id(real)]
        code, before = self.guards.const(real), dict[str, Any]()

        def load(name: str, module: str = "") -> Any:
            if name[0] == ".":  # a builtin
                x = getattr(builtins, name[1:])
                return self.visit(x, self.guards.const(x), name[1:])
            if name not in real:
                self.guards.require(f"{name!r} not in {code}")
                return MISSING
            twin[name] = before[name] = self.visit(real[name], f"{code}[{name!r}]", module + name)
            return twin[name]

        def imported(name: str, _: Any, __: Any, names: Any, level: int) -> Any:
            module = self.box.trace.outside(__import__, name, real, None, names, level)
            return self.visit(module, self.guards.const(module), name)

        own = {"__import__": imported, "__build_class__": builtins.__build_class__}
        twin = self._globals[id(real)] = Globals(__name__=real.get("__name__"), __builtins__=own)
        twin.load = load
        now = lambda: {k: x for k, x in twin.items() if k in before or k[:2] != "__"}  # noqa: E731
        self.box.spaces.append(Space(real, code, "", before, now, lambda k: f"{code}[{k!r}]"))
        return twin

    def _module(self, module: ModuleType, code: str, path: str) -> Any:
        variables, visit, call = self._variables(vars(module)), self.visit, self.guards.call

        class Module(ModuleType):
            def __getattribute__(self, name: str) -> Any:
                if name == "__dict__":
                    return {key: getattr(self, key) for key in vars(module) if key[:2] != "__"}
                if name[:2] == "__" or name in variables:
                    return variables[name] if name in variables else getattr(module, name)
                if name not in vars(module):  # it may load on first use
                    found = getattr(module, name)
                    return visit(found, call(getattr, code, repr(name)), f"{path}.{name}")
                return variables.load(name, f"{path}.")

            def __setattr__(self, name: str, x: Any) -> None:
                variables[name] = x

        return self.box.register(module, code, Module(module.__name__))

    def _with_loading(self, cls: type, bases: tuple[type, ...], **members: Any) -> type:
        """Return a class like `cls`, whose objects ask their loaders before they read."""
        loaders, is_own = self._loaders, is_librarys(cls)

        def get(twin: Any, name: str) -> Any:
            if load := loaders.get(id(twin)):
                load(name)
            return cls if is_own and name == "__class__" else object.__getattribute__(twin, name)

        members |= {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
        twin: type = type(cls)(cls.__name__, bases, {"__getattribute__": get, **members})  # type: ignore[misc]
        self.real_classes[twin] = cls
        return twin

    def _class(self, cls: type, code: str) -> Any:
        members, const = vars(cls), self.guards.const
        if is_librarys(cls) or not is_librarys(type(cls)) or "__getattribute__" in members:
            return MISSING
        bases = tuple(self.visit(base, const(base), base.__name__) for base in cls.__bases__)
        if Unknown in map(type, bases) or type(members.get("__new__")) is BuiltinMethodType:
            return MISSING
        if known := self.box.known.get(id(cls)):  # a method of a base has led here
            return known.twin
        generic = {name: members[name] for name in ["__orig_bases__"] if name in members}
        twin = self.box.register(cls, code, self._with_loading(cls, bases, **generic))
        self.guards.require(f"len({const(members)}) == {len(members)}")
        for name, x in members.items():
            if name not in _NOT_COPIED and type(x) is not MemberDescriptorType:
                if name[:2] != "__" or hasattr(type(x), "__get__"):
                    x = self.visit(x, f"{const(members)}[{name!r}]", f"{cls.__name__}.{name}")
                setattr(twin, name, x)
        abc.update_abstractmethods(twin)

        def now() -> dict[str, Any]:
            return {
                name: x
                for name, x in vars(twin).items()
                if name.isidentifier() and name[:2] != "__"
            }

        self.box.spaces.append(Space(cls, code, cls.__name__, now(), now, f"{code}.{{}}".format))
        return twin

    def _object(self, x: Any, code: str, path: str, is_given: bool) -> Any:
        kind, box = type(x), self.box
        if not has_plain_objects(kind) or (
            hasattr(kind, "__array__") and not issubclass(kind, Tensor)
        ):
            return MISSING
        if not is_librarys(kind):
            cls = self.visit(kind, self.guards.const(kind), kind.__name__)
        elif (cls := self._subclasses.get(kind)) is None:
            cls = self._subclasses[kind] = self._with_loading(kind, (kind,))
        base: Any = next(
            b for b in (tuple, list, dict, SimpleNamespace, object) if issubclass(kind, b)
        )
        reads = (getattr(kind, name, None) for name in ("__getitem__", "__setitem__", "__iter__"))
        if type(cls) is Unknown or (
            base in (tuple, list, dict) and FunctionType in map(type, reads)
        ):
            return MISSING
        try:
            twin = base.__new__(
                cls, *([box.items(x, code, path, is_given)] if base is tuple else [])
            )
        except TypeError:  # a part of it is written in C
            return MISSING
        box.register(x, code, twin)
        if base in (list, dict):
            box.fill(twin, x, code, path, is_given)
        self._loaders[id(twin)] = Attributes(box, x, twin, code, path, is_given).load
        if base is SimpleNamespace:  # its own methods read past any loader
            cls.__repr__ = cls.__eq__ = lambda *_: box.trace.fail(f"prints or compares {path}")
        return twin
