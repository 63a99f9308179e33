"""A copy of all that a step reaches, made as it goes, with a guard for each thing that it reads.

The step runs on these twins, so a trace changes nothing that the user or another thread can see.
Throughout, `code` is the source that reaches an object in a replay, `path` is its name for the
user, and `is_given` says that it came as an argument.
"""

import copy
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from minigrad.compiler.errors import Retrace, RunEagerly, users_line
from minigrad.compiler.guards import Guards, are_identical
from minigrad.compiler.program import Method
from minigrad.compiler.purity import ATOMS, REPLACED, Unknown, is_constant
from minigrad.compiler.trace import Trace
from minigrad.compiler.tracer import Tracer
from minigrad.core.kinds import Kind
from minigrad.core.primitive import interpreter
from minigrad.state.contents import holds_model

MISSING: Any = object()
_CONTAINERS = tuple, list, dict, deque, set, OrderedDict, defaultdict, Counter
_MOST_GUARDS = 1_000_000
_FEW = 8  # numbers in a list; more get one guard together


class Known(NamedTuple):
    original: Any
    code: str
    twin: Any


class Space(NamedTuple):
    """A twin's attributes, items or variables: as they were read, and a way to see them now."""

    original: Any
    home: Any  # what holds them: the original, or its __dict__
    code: str
    path: str
    before: dict[Any, Any]
    now: Callable[[], Mapping[Any, Any]]
    target: Callable[[Any], str]  # the source for one of them
    has_items: bool = False


@dataclass
class Experience:
    """What earlier traces have shown. A thing is taken for a constant until it has changed."""

    last_seen: dict[Any, Any] = field(default_factory=dict)
    moving: set[Any] = field(default_factory=set)
    read: set[str] = field(default_factory=set)  # the paths of growing lists that are no mere logs
    tests_identity: bool = False
    cause: tuple[str, str] = "a setting, layer or function", ""  # of the last trace, and its line


class Sandbox:
    def __init__(self, experience: Experience, twin_of: Callable[..., Any]) -> None:
        self.experience, self._twin_of = experience, twin_of
        self.assume = partial(self.has_moved, is_assumed=True)  # for what needs a new trace
        self.guards, self.trace = Guards(), Trace(self)
        self.trace.replaced = REPLACED
        self.trace.tests_identity = experience.tests_identity
        self.known: dict[int, Known] = {}  # by the original's id
        self.twins: dict[int, Known] = {}  # by the twin's
        self.inputs: dict[Any, Known] = {}  # by variable
        self.sealed: set[Any] = set()  # those of them that nobody can write to
        self.spaces: list[Space] = []
        self.logs: list[tuple[str, list[Any]]] = []
        self.changed_tensors: dict[str, tuple[Any, str]] = {}  # each with its path, by code
        self.globals: dict[int, Any] = {}  # by the id of a module's variables
        self.real_classes: dict[type, type] = {}  # by twin
        self.loaders: dict[int, Any] = {}  # of attributes, by the twin's id
        self._visits, self._outside = Counter[str](), copy_context()

    def original(self, twin: Any) -> Any:
        known = self.twins.get(id(twin))
        return known.original if known else twin

    def twin(self, original: Any) -> Any:
        known = self.known.get(id(original))
        return known.twin if known else original

    def has_moved(self, path: str, sign: Any, is_assumed: bool = False) -> bool:
        """Tell whether this sign has ever differed from that at the same place in another trace."""
        self._visits[path] += 1
        place, experience = (path, self._visits[path]), self.experience
        if experience.last_seen.setdefault(place, sign) != sign:
            experience.last_seen[place] = sign
            experience.moving.add(place)
            experience.cause = (path, users_line()) if is_assumed else experience.cause
        return place in experience.moving

    def untraced(self, function: Callable[..., Any], *args: Any) -> Any:
        """Run code on real objects, which must never come to hold a stand-in."""
        return self._outside.run(function, *args) if interpreter() else function(*args)

    def visit(self, x: Any, code: str, path: str, is_given: bool = False) -> Any:
        """Guard `x`, and return what the step gets in its place."""
        if interpreter():
            return self.untraced(self.visit, x, code, path, is_given)
        kind, guards = type(x), self.guards
        if self.trace.is_closed:
            raise RunEagerly("a function that the step has made is called after its trace")
        if len(guards.lines) > _MOST_GUARDS:
            self.trace.fail(f"reads more than {_MOST_GUARDS:,} objects: keep data in arrays")
        if known := self.known.get(id(x)):
            if code != known.code:
                guards.require(f"{code} is {known.code}")
            return known.twin
        is_number = kind in (int, float) and (is_given or self.has_moved(path, repr(x)))
        if is_number or (
            (kind is np.ndarray or issubclass(kind, np.generic)) and x.dtype.kind in "biufc"
        ):
            return self.input(x, code, path, is_given and kind is not int)
        if id(x) not in REPLACED and is_constant(x):
            name = guards.require_same(code, x)
            if kind in (int, float) and self.experience.tests_identity:
                guards.require(f"{code} is {name}")
                self.register(x, name, x)
            return x
        is_fleeting = hasattr(kind, "__self__")  # as a method is
        is_fleeting |= is_given and kind in _CONTAINERS
        if code not in guards.constants and (is_fleeting or self.has_moved(path, id(x))):
            code = guards.local(code)
            guards.require(f"type({code}) is {guards.const(kind)}")
        else:
            code = guards.require_same(code, x)
        if id(x) in REPLACED:
            return self.register(x, guards.require_same(code, x), REPLACED[id(x)])
        if kind in _CONTAINERS:
            return self._container(x, code, path, is_given)
        if kind is np.random.Generator:
            return self._generator(x, code, path)
        if kind is weakref.ref:
            target = self.visit(x(), f"{code}()", path)
            return self.register(x, code, weakref.ref(set() if target is None else target))
        twin = self._twin_of(self, x, code, path, is_given)
        return self.register(x, code, self.unknown(x, path)) if twin is MISSING else twin

    def visit_fixed(self, x: Any, path: str) -> Any:
        """Visit something that a replay finds by no way but knowing it."""
        return self.visit(x, self.guards.const(x), path)

    def unknown(self, x: Any, path: str) -> Unknown:
        action = f"uses {path}, a {type(x).__name__} that is not known to be free of hidden state"
        fail = partial(self.trace.fail, action)
        return Unknown(type(x), fail, search=lambda: holds_model(x) and fail())

    def id(self, twin: Any) -> int:
        if type(twin) is Tracer or not (known := self.twins.get(id(twin))):
            self.trace.fail("takes the id() of an array or a new object")
        self.guards.require_same(known.code, known.original)
        return id(known.original)

    def register(self, x: Any, code: str, twin: Any, has_identity: bool = True) -> Any:
        self.twins[id(twin)] = known = Known(x, code, twin)
        if has_identity or self.experience.tests_identity:
            self.known[id(x)] = known
        return twin

    def input(self, x: Any, code: str, path: str, is_varying: bool, is_known: bool = False) -> Any:
        """Return a stand-in. If it `is_known`, the caller guards its type, shape and dtype."""
        guards, is_array, code = self.guards, type(x) is np.ndarray, self.guards.local(code)
        guards.require(f"type({code}) is {guards.const(type(x))}", unless=is_known)
        if is_array and not is_known:
            self.assume(f"the shape of {path}", x.shape)
            guards.require(f"{code}.shape == {x.shape}")
            guards.require_same(f"{code}.dtype", x.dtype)
        tracer = self.trace.input(x, path, is_varying)
        self.inputs[tracer.variable] = Known(x, code, tracer)
        return self.register(x, code, tracer, is_array)

    def _container(self, x: Any, code: str, path: str, is_given: bool) -> Any:
        if type(x) in (list, deque) and self._may_be_a_log(x, path):
            return self._log(x, code, path)
        if type(x) is tuple:
            return self.register(x, code, tuple(self.items(x, code, path, is_given)), False)
        twin = self.register(x, code, copy.copy(x))
        if type(x) is defaultdict:
            twin.default_factory = self.visit(x.default_factory, f"{code}.default_factory", path)
        if type(x) is deque:
            self.guards.require(f"{code}.maxlen == {x.maxlen}")
        self.fill(twin, x, code, path, is_given)
        return twin

    def items(self, x: Any, code: str, path: str, is_given: bool = False) -> list[Any]:
        """Guard a sequence, and return the twins of its items."""
        guards, is_fixed = self.guards, isinstance(x, tuple) and code in self.guards.constants
        is_table = len(x) > _FEW and not is_given and ATOMS.issuperset(map(type, x))
        if is_table and not self.has_moved(path, hash(tuple(x))):
            guards.require(
                guards.call(are_identical, code, guards.const(tuple(x))), unless=is_fixed
            )
            return list(x)
        codes = [guards.const(y) if is_fixed else f"{code}[{i}]" for i, y in enumerate(x)]
        guards.require(f"len({code}) == {len(x)}", unless=is_fixed)
        return [self.visit(y, codes[i], f"{path}[{i}]", is_given) for i, y in enumerate(x)]

    def fill(self, twin: Any, x: Any, code: str, path: str, is_given: bool) -> None:
        """Put the twins of a container's items in `twin`, and watch that for changes."""
        guards, kind = self.guards, container_base(type(x))
        self.assume(f"the length of {path}", len(x))
        kind.clear(twin)
        if kind in (list, deque):
            kind.extend(twin, self.items(x, code, path, is_given))
            self.watch(x, code, path, lambda: dict(enumerate(twin)), f"{code}[{{}}]".format, True)
            return
        if all(type(key) is str for key in x):
            is_short = len(x) < 2 and kind is dict  # a single key is tested by looking it up
            guards.require(f"len({code}) == {len(x)}" if is_short else f"[*{code}] == {[*x]!r}")
            keys = [*x]
        else:
            keys = self.items([*x], guards.local(f"[*{code}]"), f"a key of {path}")

        def target(key: Any) -> str:
            return f"{code}[{repr(key) if type(key) is str else guards.const(self.original(key))}]"

        for key, original in zip(keys, x, strict=True):
            if kind is set:
                twin.add(key)
            else:
                label = f"{path}[{original!r}]" if type(original) in ATOMS else path
                kind.__setitem__(twin, key, self.visit(x[original], target(key), label, is_given))
        now = partial(dict.fromkeys if kind is set else dict, twin)
        self.watch(x, code, path, now, target, has_items=True)

    def watch(
        self, x: Any, code: str, path: str, now: Any, target: Any, has_items: bool = False
    ) -> None:
        self.spaces.append(Space(x, x, code, path, now(), now, target, has_items))

    def _may_be_a_log(self, x: Any, path: str) -> bool:
        is_growing = self.has_moved(f"len({path})", len(x)) or len(x) > 1000
        return is_growing and path not in self.experience.read and _is_record(x, [0])

    def _log(self, x: Any, code: str, path: str) -> Any:
        """A list that the step only adds to needs no guard."""

        def read() -> None:
            self.experience.read.add(path)
            self.trace.stop(Retrace())

        def search() -> None:
            self.guards.require(self.guards.call(_is_record, code, checked))

        def extended(items: Any) -> Any:
            added.extend(items)
            return log

        self.logs.append((code, added := list[Any]()))
        checked = self.guards.const([len(x)])
        log = Unknown(
            type(x),
            read,
            search=search,
            append=added.append,
            extend=added.extend,
            __iadd__=extended,
            __getitem__=lambda i: added[-1] if added and type(i) is int and i == -1 else read(),
        )
        return self.register(x, code, log)

    def _generator(self, x: Any, code: str, path: str) -> Any:
        shadow = self.trace.input(copy.deepcopy(x), path, is_varying=True)
        self.inputs[shadow.variable] = Known(x, code, shadow)
        unknown = self.unknown(x, f"an attribute of {path}")

        class Generator(np.random.Generator):
            def __getattribute__(self, name: str) -> Any:
                if name in ("__class__", "shuffle", "spawn") or not callable(getattr(x, name)):
                    return getattr(unknown, name)
                return partial(Method(name, Kind.RANDOM), shadow)

        return self.register(x, code, Generator(np.random.PCG64(0)))


def container_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if base in _CONTAINERS)


def _is_record(x: Any, checked: list[int]) -> bool:
    """Tell whether a list has gained no layer or weight since it had the `checked` length."""
    for i in range(max(min(checked[0], len(x) - 1), 0), len(x)):
        if type(x[i]) not in ATOMS and (callable(x[i]) or holds_model(x[i])):
            return False
    checked[0] = len(x)
    return True
