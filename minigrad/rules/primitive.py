"""What a primitive is, and how NumPy's own functions find one."""

import pkgutil
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, Self, TypeVar, overload

import numpy as np

from minigrad.tracing import asanyarray

Params = Mapping[str, Any]
Rule = Callable[..., Any]
_SEQUENCES = tuple, list, deque


class Boxed:
    """A stand-in for an array, which decides for itself what applying a primitive means."""

    __slots__ = ()

    def _apply(self, primitive: "Primitive", args: Sequence[Any], params: Params) -> Self:
        raise NotImplementedError

    def _plain(self) -> Any:
        """Return the value, for results that have no slope, such as comparisons."""
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        raise NotImplementedError

    @property
    def dtype(self) -> np.dtype[Any]:
        raise NotImplementedError

    @property
    def ndim(self) -> int:
        return len(self.shape)


B = TypeVar("B", bound=Boxed | np.ndarray)
F = TypeVar("F", bound=Callable[..., Any])


class Reach(Enum):
    """Which input entries an output entry depends on. The masked sweep needs to know."""

    ENTRYWISE = auto()  # those in the same place, after broadcasting
    VIEW = auto()  # the one that it is; NumPy may share its memory
    COPY = auto()  # the one that it is, in new memory
    SELECT = auto()  # those that the rule sends gradient to: the op only picks or sums
    MIX = auto()  # a row, a column or a slice, whatever the values are
    MATRIX = auto()  # the matrix in the same place of a stack of matrices
    ALL = auto()


class Primitive:
    """A NumPy function, and for each input a rule `(g, out, *args, **params)`.

    A rule turns `g`, the gradient at the output, into that input's share. It may leave the share
    in broadcast form. It uses only NumPy's API and other primitives, so that it also runs on
    boxed values, and it never writes to an argument. An input that is always plain has `None`.
    """

    def __init__(
        self, name: str, forward: Callable[..., Any], *rules: Rule | None, reach: Reach = Reach.ALL
    ) -> None:
        self.name = name
        self.forward = forward
        self.rules: tuple[Any, ...] = rules
        self.reach = reach

    @overload
    def __call__(self, first: B, /, *args: Any, **params: Any) -> B: ...
    @overload
    def __call__(
        self, first: float | np.generic | Sequence[Any], /, *args: Any, **params: Any
    ) -> Any: ...
    def __call__(self, /, *args: Any, **params: Any) -> Any:
        if len(args) != len(self.rules) and self.rules:
            raise TypeError(f"{self.name} takes {len(self.rules)} input(s), but got {len(args)}")
        for arg in args:
            if isinstance(arg, Boxed):
                return arg._apply(self, args, params)
        return self.forward(*args, **params)

    def pull(self, i: int, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
        """Return the share of the gradient `g` that goes to input `i`."""
        return self.rules[i](g, out, *args, **params)

    def blame(self, error: Exception, args: Sequence[Any]) -> Exception:
        """Return an error of the same kind as NumPy's, which also names this op and its shapes."""
        kinds = np.exceptions.AxisError, np.linalg.LinAlgError, IndexError, ValueError, TypeError
        kind = next(kind for kind in kinds if isinstance(error, kind))
        shapes = [str(np.shape(arg)) for arg in args]
        listed = " and ".join(shapes if len(shapes) <= 4 else dict.fromkeys(shapes))
        return kind(f"{self.name} of shape{'s' * (len(shapes) > 1)} {listed}: {error}")

    def __reduce__(self) -> Any:
        """Copy and pickle by reference, like a function: a model may hold one."""
        if "__module__" in vars(self):  # it is public
            return self.name
        home = sys.modules[self.rules[-1].__module__]
        name = next(name for name, x in vars(home).items() if x is self)
        return pkgutil.resolve_name, (f"{home.__name__}:{name}",)

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


# NumPy's function or ufunc -> what to call instead when an argument is boxed.
NUMPY: dict[Callable[..., Any], Callable[..., Any]] = {}


def implements(*functions: Callable[..., Any]) -> Callable[[F], F]:
    """Register the decorated function as the differentiable form of NumPy's `functions`."""

    def register(implementation: F) -> F:
        NUMPY.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def ufunc(
    function: np.ufunc,
    *rules: Rule | None,
    forward: Callable[..., Any] | None = None,
    reach: Reach = Reach.ENTRYWISE,
) -> Primitive:
    """Declare the primitive for one of NumPy's ufuncs."""
    primitive = Primitive(function.__name__, forward or function, *rules, reach=reach)
    return implements(function)(primitive)


def as_array(x: Any) -> Any:
    """Return `x` with an array's attributes: boxed if any part of it was, otherwise an ndarray."""
    if type(x) is np.ndarray or isinstance(x, Boxed):
        return x
    if isinstance(x, _SEQUENCES) and any(isinstance(item, Boxed) for item in unnest(x)):
        return np.stack([as_array(item) for item in x])
    return asanyarray(x)  # a mask stays, to be refused


def plain(x: Any) -> Any:
    """Return `x` with every boxed value in it, also in lists and tuples, replaced by its value."""
    if type(x) is np.ndarray:
        return x
    if isinstance(x, Boxed):
        return x._plain()
    if isinstance(x, _SEQUENCES):
        return (tuple if isinstance(x, tuple) else list)(map(plain, x))
    return x


def unnest(items: Iterable[Any]) -> Iterator[Any]:
    """Yield what `items` holds, looking inside lists and tuples."""
    for item in items:
        yield from unnest(item) if isinstance(item, _SEQUENCES) else (item,)
