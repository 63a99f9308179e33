"""The one kind of instruction, and the one protocol for what stands in for its arrays."""

import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Self, TypeVar, overload

import numpy as np

from minigrad.core.kinds import Kind

Params = Mapping[str, Any]
Rule = Callable[..., Any]
F = TypeVar("F", bound=Callable[..., Any])


class StandIn:
    """Takes the place of an array, and decides for itself what applying a primitive means."""

    __slots__ = ()

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def apply(self, primitive: "Primitive", args: Sequence[Any], params: Params) -> Self:
        raise NotImplementedError


class Boxed(StandIn):
    """A stand-in that holds its value: an array, or a stand-in of the level below."""

    __slots__ = ()
    stays_boxed = False  # true of a batch, whose `plain` is one too

    def plain(self) -> Any:
        raise NotImplementedError


B = TypeVar("B", bound=StandIn | np.ndarray)

# Set only while `mg.compile` traces, or marking records. It gets each primitive in NumPy's place.
INTERPRETER: ContextVar[Any] = ContextVar("interpreter", default=None)
interpreter = INTERPRETER.get

# NumPy's function or ufunc -> what to call instead when an argument is boxed.
NUMPY: dict[Callable[..., Any], Callable[..., Any]] = {}


class Primitive:
    """A function of arrays, and for each input a rule `(g, out, *args, **params)`.

    A rule turns `g`, the gradient at the output, into that input's share, which may stay in
    broadcast form. It uses only NumPy's API and other primitives, so that it also runs on
    stand-ins, and never writes to an argument. An input that is never boxed has `None`. An op with
    any number of inputs has one rule, `each(i, g, out, args, params)`. Options go in `params`.

    A ufunc's kind is MAP by default, and with rules it is entered in `NUMPY` unasked.
    `forward` is a quicker way to compute `function`. A `fused` function is made of other
    primitives, and the compiler records those in its place.
    """

    has_effects = False  # true of a user's own op, which the compiler may not skip

    def __init__(
        self,
        function: Callable[..., Any],
        *rules: Rule | None,
        kind: Kind | None = None,
        name: str | None = None,
        each: Rule | None = None,
        forward: Callable[..., Any] | None = None,
        fused: bool = False,
    ) -> None:
        is_ufunc = isinstance(function, np.ufunc)
        self.function, self.forward = function, forward or function
        self.name = function.__name__.lstrip("_") if name is None else name
        self.kind = kind or (Kind.MAP if is_ufunc else Kind.OPAQUE)
        self.rules: tuple[Any, ...] = rules
        self.each, self.is_fused = each, fused
        if is_ufunc and rules:
            NUMPY.setdefault(function, self)

    @overload
    def __call__(self, first: B, /, *args: Any, **params: Any) -> B: ...
    @overload
    def __call__(
        self, first: float | np.generic | Sequence[Any], /, *args: Any, **params: Any
    ) -> Any: ...
    def __call__(self, /, *args: Any, **params: Any) -> Any:
        if self.rules and len(args) != len(self.rules):
            raise TypeError(f"{self.name} takes {len(self.rules)} input(s), but got {len(args)}")
        for arg in args:  # without rules, the caller unboxes
            if isinstance(arg, Boxed) and (self.rules or self.each or arg.stays_boxed):
                return arg.apply(self, args, params)
        return self.evaluate(args, params)

    def evaluate(self, args: Sequence[Any], params: Params) -> Any:
        """Compute the result for arguments that are not boxed."""
        if below := interpreter():
            return below(self, args, params)
        return self.forward(*args, **params) if params else self.forward(*args)

    def pull(self, i: int, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
        """Return the share of the gradient `g` that goes to input `i`."""
        if self.each:
            return self.each(i, g, out, args, params)
        return self.rules[i](g, out, *args, **params) if params else self.rules[i](g, out, *args)

    def __reduce__(self) -> Any:
        """Copy and pickle by reference, like a function: a model may hold one."""
        if "__module__" in vars(self):  # it is public
            return self.name
        home = sys.modules[self.rules[-1].__module__]
        name = next(name for name, x in vars(home).items() if x is self)
        return pkgutil.resolve_name, (f"{home.__name__}:{name}",)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def implements(*functions: Callable[..., Any]) -> Callable[[F], F]:
    """Register the decorated function as the differentiable form of NumPy's `functions`."""

    def register(implementation: F) -> F:
        NUMPY.update(dict.fromkeys(functions, implementation))
        return implementation

    return register
