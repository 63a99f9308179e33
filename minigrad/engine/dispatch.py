"""What happens when a NumPy function meets a tensor."""

import inspect
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain, unnest
from minigrad.core.primitive import Boxed, Params, Primitive
from minigrad.engine.culprits import SWAP, lost_gradient
from minigrad.habits import BORROWED
from minigrad.rules.aliasing import Mutable, follow, into, moves_of
from minigrad.rules.registry import differentiable
from minigrad.rules.shapes import hollow

# Results that are not numbers, or are flat wherever they have a slope: plain NumPy is right.
FLAT = {
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not, np.any, np.all),
    *(np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.signbit, np.isreal),
    *(np.iscomplex, np.isrealobj, np.iscomplexobj, np.isclose, np.allclose, np.isin),
    *(np.array_equal, np.array_equiv),
    *(np.sign, np.floor, np.ceil, np.trunc, np.rint, np.fix, np.round, np.around, np.floor_divide),
    *(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.argwhere),
    *(np.nonzero, np.flatnonzero, np.count_nonzero, np.searchsorted, np.digitize),
    *(np.result_type, np.array2string, np.array_str, np.array_repr),
    *(np.spacing, np.tril_indices_from, np.triu_indices_from, np.diag_indices_from),
    np.linalg.matrix_rank,
}
_OF_SHAPE, _OF_MEMORY = {np.shape, np.ndim, np.size}, {np.shares_memory, np.may_share_memory}


def dispatch(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Params,
    tracked: Callable[[Any], bool],
) -> Any:
    """Call the differentiable form of a NumPy function, or NumPy itself if no gradient is lost."""
    if function in _OF_SHAPE and args:  # an array that is being filled stays so
        return function(hollow(args[0]), *args[1:], **kwargs)
    if function in _OF_MEMORY:
        a, b = args[:2]
        if not (isinstance(a, Mutable) and isinstance(b, Mutable) and a.root is b.root):
            return False
        memory = plain(a.root)[...]
        return function(*(follow(moves_of(x.route()), memory) for x in (a, b)))
    implementation = differentiable(function)
    if len(args) > 2:
        args, kwargs = with_named_out(function, args, kwargs)
    if kwargs:
        kwargs = {key: value for key, value in kwargs.items() if key != "out" or value is not None}
        if (
            implementation
            and isinstance(function, np.ufunc)
            and (dtype := kwargs.pop("dtype", None)) is not None
        ):
            args = [as_array(x).astype(dtype) for x in args]
        if any(isinstance(x, Boxed) for x in unnest([kwargs.get("out")])):
            return into(kwargs["out"], function, args, kwargs)
    misfit = None
    if implementation and "out" not in kwargs:
        if kwargs and isinstance(implementation, Primitive):
            misfit = f"it does not take {', '.join(kwargs)}="
        else:
            try:
                return implementation(*args, **kwargs)
            except TypeError:
                if not (misfit := _misfit(implementation, args, kwargs)):
                    raise

    name, owner = _name(function), getattr(function, "__self__", function)
    if function == getattr(owner, "at", None) and isinstance(args[0], Boxed):
        raise TypeError(f"{name} cannot write into a tensor")
    if owner in FLAT or not any(map(tracked, unnest([*args, *kwargs.values()]))):
        return function(*plain(tuple(args)), **{key: plain(x) for key, x in kwargs.items()})
    if "out" in kwargs:
        raise lost_gradient(".data", written_by=name)
    if misfit:
        raise TypeError(f"{name} has no gradient rule for these arguments: {misfit}")
    if function is np.trim_zeros:
        raise TypeError(f"np.poly1d and {name} have no gradient rule. Write np.polyval(c, x)")
    if BORROWED.fullmatch(function.__name__) or function is np.apply_along_axis:
        raise TypeError(f"{name} has no gradient rule on plain `numpy`. Write {SWAP}")
    raise TypeError(
        f"{name} has no gradient rule in minigrad. Give it one with mg.primitive, or call it on "
        ".data if no gradient should flow through it."
    )


def with_named_out(function: Any, args: Sequence[Any], kwargs: Params) -> tuple[Any, Params]:
    """Turn an `out` that came by position, and the arguments after it, into keywords."""
    names = _parameters(function)[: len(args)]
    if "out" not in names or len(names) < len(args):
        return args, kwargs
    at = names.index("out")
    return args[:at], dict(zip(names[at:], args[at:], strict=True), **kwargs)


@lru_cache(256)
def _parameters(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # before NumPy 2.4, one that is written in C has no signature
        return ["a", "b", "out"] if function in (np.dot, np.concatenate) else []
    return [x.name for x in parameters if x.kind <= x.POSITIONAL_OR_KEYWORD]


def blame(primitive: Primitive, error: Exception, args: Sequence[Any]) -> Exception:
    """Return an error of the same kind as NumPy's, which also names the op and its shapes."""
    kinds = np.exceptions.AxisError, np.linalg.LinAlgError, IndexError, ValueError, TypeError
    kind = next(kind for kind in kinds if isinstance(error, kind))
    shapes = [str(np.shape(arg)) for arg in args]
    listed = " and ".join(shapes if len(shapes) <= 4 else dict.fromkeys(shapes))
    return kind(f"{primitive.name} of shape{'s' * (len(shapes) > 1)} {listed}: {error}")


def _misfit(implementation: Callable[..., Any], args: Sequence[Any], kwargs: Params) -> str | None:
    """Say why the arguments do not fit the function's signature, if they do not."""
    try:
        inspect.signature(implementation).bind(*args, **kwargs)
    except TypeError as error:
        return str(error)
    return None


def _name(function: Any) -> str:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{_name(owner)}.{function.__name__}"
    module = getattr(function, "__module__", None) or (
        "numpy" if hasattr(np, function.__name__) else ""
    )
    return f"{module.replace('numpy', 'np')}.{function.__name__}".lstrip(".")
