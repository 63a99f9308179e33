"""A straight-line program: each variable is an input, or one primitive of earlier variables."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Params, Primitive
from minigrad.engine.values import identical

WEAK = {kind: np.dtype(kind) for kind in (float, int, bool)}  # take the dtype of what they meet
_SHARING = Kind.VIEW, Kind.OPAQUE
_NESTS = {tuple, list, dict, slice}


class Var:
    """`args` and `params` hold variables and constants. An input has no `primitive`."""

    __slots__ = (
        *("primitive", "args", "params", "operands", "type", "shape", "strides", "dtype"),
        *("name", "phase", "is_varying", "can_fail"),
    )

    def __init__(
        self, like: Any, primitive: Any = None, args: Any = (), params: Any = None
    ) -> None:
        self.primitive, self.type = primitive, type(like)
        self.take(args, params or {})
        self.shape: tuple[int, ...] = getattr(like, "shape", ())
        self.strides = like.strides if self.shape else ()
        self.dtype: Any = getattr(like, "dtype", None) if self.type not in WEAK else WEAK[self.type]
        self.name: str | None = None
        self.phase = ""
        self.is_varying = False  # whether it is expected to differ from call to call
        self.can_fail = False  # whether it may warn or raise, and so must run even if unused

    def take(self, args: tuple[Any, ...], params: Params) -> None:
        self.args, self.params = args, params
        self.operands: list[Var] = []
        for x in (*args, params) if params else args:
            if type(x) is Var:
                self.operands.append(x)
            elif type(x) in _NESTS:
                mapped(lambda y: type(y) is Var and self.operands.append(y), x)  # type: ignore[func-returns-value]

    @property
    def has_effects(self) -> bool:
        return bool(self.primitive.has_effects or self.primitive.kind is Kind.RANDOM)

    @property
    def is_fresh(self) -> bool:
        return self.primitive is not None and self.primitive.kind not in _SHARING


class Program(NamedTuple):
    inputs: list[Var]
    ops: list[Var]
    outputs: list[Var]
    minds_underflow: bool  # as it does any other floating-point fault


class Method(Primitive):
    """The method of this name, of the first input."""

    def __init__(self, name: str, kind: Kind) -> None:
        def call(x: Any, /, *args: Any, **params: Any) -> Any:
            return getattr(x, name)(*args, **params)

        super().__init__(call, kind=kind, name=name)


def _is_still(x: Any, value: Any, error: type[Exception]) -> bool:
    return bool(identical.forward(np.asarray(x), np.asarray(value)))


def form_of(x: Any) -> Any:
    if isinstance(x, tuple | list):
        return [*map(form_of, x)]
    return type(x), getattr(x, "shape", ()), getattr(x, "dtype", None)


# A program raises `error` if one of these is false, and RunEagerly for any other CHECK.
is_still = Primitive(_is_still, kind=Kind.CHECK)
has_form = Primitive(lambda x, form, error: form_of(x) == form, kind=Kind.CHECK, name="has_form")
is_same = Primitive(operator.is_, kind=Kind.CHECK)
part_of = Primitive(operator.getitem, kind=Kind.VIEW, name="part")  # of a tuple of results


def owners(ops: list[Var]) -> Callable[[Var], set[Var]]:
    """Return a function that gives the variables whose memory a variable may lie in."""
    found: dict[Var, set[Var]] = {}

    def of(var: Var) -> set[Var]:
        holds_memory = var.type is np.ndarray or var.dtype is None
        return found.get(var, {var}) if holds_memory else set()

    for op in ops:
        if not op.is_fresh:
            found[op] = {op}.union(*map(of, op.operands))
    return of


def mapped(f: Callable[[Any], Any], x: Any) -> Any:
    """Apply `f` to what lies in nested tuples, lists, dicts and slices."""
    kind = type(x)
    if kind is tuple or kind is list:
        return kind([mapped(f, item) if type(item) in _NESTS else f(item) for item in x])
    if kind is dict:
        return {key: mapped(f, item) for key, item in x.items()}
    return slice(f(x.start), f(x.stop), f(x.step)) if kind is slice else f(x)


def key(x: Any) -> Any:
    """Return something hashable that is equal for arguments that mean the same."""
    kind = type(x)
    if kind is Var:
        return x
    if kind in _NESTS:
        items = (x.start, x.stop, x.step) if kind is slice else x.items() if kind is dict else x
        return kind, *map(key, items)
    if isinstance(x, np.ndarray | np.generic):
        return kind, x.dtype, x.shape, x.strides, x.tobytes()
    return kind, repr(x) if kind is float else x if isinstance(x, Hashable) else id(x)
