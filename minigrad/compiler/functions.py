"""The twins of functions and modules: the same code, with variables of their own."""

import builtins
import dis
import gc
import sys
from functools import lru_cache, partial
from itertools import pairwise
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from minigrad.compiler.errors import Retrace, is_library
from minigrad.compiler.program import mapped
from minigrad.compiler.purity import CALLED, is_constant, is_pure
from minigrad.compiler.sandbox import MISSING, Sandbox, Space
from minigrad.compiler.tracer import Tracer
from minigrad.engine.tensor import Tensor

_FORMULAS = "math", "numpy", "minigrad"


class Globals(dict[str, Any]):
    """A module's variables. Python asks `__missing__` for one that has not been read yet."""

    def __init__(self, box: Sandbox, real: dict[str, Any]) -> None:
        own = {"__import__": self._imported, "__build_class__": builtins.__build_class__}
        super().__init__(__name__=real.get("__name__"), __builtins__=own)
        self._box, self._real, self._code = box, real, box.guards.const(real)
        self._before: dict[str, Any] = {}
        box.spaces.append(Space(real, real, self._code, "", self._before, self._now, self._target))

    @staticmethod
    def of(box: Sandbox, real: dict[str, Any]) -> "Globals":
        if id(real) not in box.globals:
            box.globals[id(real)] = Globals(box, real)
        found: Globals = box.globals[id(real)]
        return found

    def _target(self, name: str) -> str:
        return f"{self._code}[{name!r}]"

    def _now(self) -> dict[str, Any]:
        return {name: x for name, x in self.items() if name in self._before or name[:2] != "__"}

    def get(self, name: str, default: Any = None, module: str = "") -> Any:
        if name not in self and name in self._real:
            twin = self._box.visit(self._real[name], self._target(name), module + name)
            self[name] = self._before[name] = twin
        self._box.guards.require(f"{name!r} not in {self._code}", unless=name in self)
        return super().get(name, default)

    def __missing__(self, name: str) -> Any:
        if (found := self.get(name, MISSING)) is not MISSING:
            return found
        if name in (*CALLED, "id") and _is_loading_a_callee(sys._getframe(1)):
            return CALLED.get(name, self._box.id)
        return self._box.visit_fixed(vars(builtins)[name], name)

    def _imported(self, name: str, _: Any, __: Any, names: Any, level: int) -> Any:
        module = self._box.untraced(__import__, name, self._real, None, names, level)
        return self._box.visit_fixed(module, name)


def module_twin(box: Sandbox, module: ModuleType, code: str, path: str) -> Any:
    variables = Globals.of(box, vars(module))

    class Module(ModuleType):
        def __getattribute__(self, name: str) -> Any:
            if name == "__dict__":
                return {key: getattr(self, key) for key in vars(module) if key[:2] != "__"}
            if name in vars(module) or name in variables:
                return variables.get(name, None, f"{path}.")
            lacks = f"not {box.guards.call(hasattr, code, repr(name))}"
            box.guards.require(lacks, unless=box.untraced(hasattr, module, name))
            place = box.guards.call(getattr, code, repr(name))  # it may load on first use
            return box.visit(getattr(module, name), place, f"{path}.{name}")

        def __setattr__(self, name: str, x: Any) -> None:
            variables[name] = x

    return box.register(module, code, Module(module.__name__))


def function_twin(box: Sandbox, f: FunctionType, code: str, path: str) -> Any:
    guards, is_users = box.guards, not is_library(f.__globals__.get("__name__"))
    if not is_users and is_library(f.__module__) and not is_pure(f):
        return MISSING
    if is_users and _tests_identity(f.__code__) and not box.experience.tests_identity:
        box.experience.tests_identity = True
        box.trace.stop(Retrace())
    guards.require_same(f"{code}.__code__", f.__code__)  # as %autoreload replaces it
    if is_loose := code not in guards.constants:
        guards.require_same(f"{code}.__globals__", f.__globals__)
    cells = []
    for i, cell in enumerate(f.__closure__ or ()):
        place = guards.local(f"{code}.__closure__[{i}]") if is_loose else guards.const(cell)
        twin_of = box.visit if id(cell) in box.known else partial(_cell_twin, box)
        cells.append(twin_of(cell, place, f.__code__.co_freevars[i]))
    if id(f) in box.known:  # a cell has led back here
        return box.visit(f, code, path)
    variables = Globals.of(box, f.__globals__) if is_users else f.__globals__
    for step in _steps(f.__code__).values() if is_users else ():
        if step.opname == "DELETE_GLOBAL":  # which does not ask `__missing__`
            variables.get(step.argval)
        elif step.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            require_method(box, Tensor, step.argval)
    twin = box.register(f, code, FunctionType(f.__code__, variables, closure=tuple(cells)))
    twin.__name__, twin.__module__ = f.__name__, f.__module__
    for name in "__defaults__", "__kwdefaults__":
        if defaults := getattr(f, name):
            setattr(twin, name, box.visit(defaults, f"{code}.{name}", f"{path}.{name}"))
    box.fill(vars(twin), vars(f), guards.local(f"{code}.__dict__"), path, False)
    return twin


def require_method(box: Sandbox, cls: type, name: str) -> None:
    """A library's class has no twin, so a patch to it must neither come later nor have a state."""
    if type(method := getattr(cls, name, None)) in (FunctionType, property):
        box.guards.require_same(f"{box.guards.const(cls)}.{name}", method)
        f: Any = getattr(method, "fget", method)
        if type(f) is FunctionType and not _is_formula(f):
            box.trace.fail(f"calls {cls.__name__}.{name}, which has been patched")


def _is_formula(f: FunctionType) -> bool:
    """Tell whether a function is a library's, or names nothing outside but its pure functions."""
    if is_library(f.__globals__.get("__name__")):
        return True
    outer, names = vars(builtins) | f.__globals__, {*f.__code__.co_names}
    return not (f.__closure__ or "random" in names) and all(
        x.__name__ in _FORMULAS if type(x) is ModuleType else callable(x) and is_constant(x)
        for x in map(outer.get, names & outer.keys())
    )


def dispatcher_twin(box: Sandbox, f: Any, path: str) -> Any:
    """A replay asks a `singledispatch` function for its choice again."""

    def call(x: Any, /, *args: Any, **options: Any) -> Any:
        kind = box.original(x.__class__)
        code = box.guards.call(f.dispatch, box.guards.const(kind))
        return box.visit(box.untraced(f.dispatch, kind), code, path)(x, *args, **options)

    return call


def cache_twin(box: Sandbox, f: Any, path: str) -> Any:
    """A `functools` cache is read like a dict. Only an uncompiled call may fill it."""
    guards = box.guards

    def real(x: Any) -> Any:
        if type(x) is Tracer:
            return box.trace.settle(x, f"passes a traced value to the cache {path}")
        if known := box.twins.get(id(x)):
            guards.require_same(known.code, known.original)
        elif not is_constant(x):
            box.trace.fail(f"passes a new {type(x).__name__} to the cache {path}")
        return box.original(x)

    def call(*args: Any, **options: Any) -> Any:
        args, options = mapped(real, (args, options))
        probe = lru_cache(None, f.cache_parameters()["typed"])(lambda *_, **__: None)
        box.untraced(partial(probe, *args, **options))
        [key], memory, look_up = _memory(probe), _memory(f), partial(f, *args, **options)
        if not box.untraced(memory.__contains__, key):
            box.trace.give_up(f"the cache {path} lacks its arguments")
        guards.require(f"{guards.const(key)} in {guards.const(memory)}")
        return box.visit(box.untraced(look_up), guards.local(guards.call(look_up)), f"{path}()")

    return call


def _memory(cached: Any) -> Any:
    """Return the dict of a cache, which has no public way to ask for a key without filling it."""
    return [x for x in gc.get_referents(cached) if type(x) is dict and x is not vars(cached)][-1]


def _cell_twin(box: Sandbox, cell: CellType, code: str, path: str) -> Any:
    twin, target = box.register(cell, code, CellType()), f"{code}.cell_contents"
    for x in _contents(cell).values():
        twin.cell_contents = box.visit(x, target, path)
    box.watch(cell, code, path, partial(_contents, twin), lambda _: target)
    return twin


def _contents(cell: CellType) -> dict[str, Any]:
    return {} if cell == CellType() else {"": cell.cell_contents}


@lru_cache(1024)
def _steps(code: CodeType) -> dict[int, dis.Instruction]:
    return {step.offset: step for step in dis.get_instructions(code)}


def _is_loading_a_callee(frame: FrameType) -> bool:
    step = _steps(frame.f_code).get(frame.f_lasti)
    return step is not None and "NULL" in step.argrepr


def _tests_identity(code: CodeType) -> bool:
    """Tell whether code uses `is` on more than None, which could tell a stand-in from its value."""
    return any(
        step.opname == "IS_OP" and before.argrepr != "None" and "COMMON" not in before.opname
        for before, step in pairwise(_steps(code).values())
    ) or any(_tests_identity(x) for x in code.co_consts if type(x) is CodeType)
