"""What happens when a NumPy function meets a tensor."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.rules.operators import plain
from minigrad.rules.primitive import NUMPY, Boxed, Params

# Results that are not numbers, or are flat wherever they have a slope: plain NumPy is right.
FLAT = {
    *(np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal),
    *(np.logical_and, np.logical_or, np.logical_xor, np.logical_not, np.any, np.all),
    *(np.isnan, np.isinf, np.isfinite, np.isposinf, np.isneginf, np.signbit, np.isreal),
    *(np.iscomplex, np.isrealobj, np.iscomplexobj, np.isclose, np.allclose, np.isin),
    *(np.array_equal, np.array_equiv, np.shares_memory, np.may_share_memory),
    *(np.sign, np.floor, np.ceil, np.trunc, np.rint, np.fix, np.round, np.around, np.floor_divide),
    *(np.argmax, np.argmin, np.nanargmax, np.nanargmin, np.argsort, np.argpartition, np.argwhere),
    *(np.nonzero, np.flatnonzero, np.count_nonzero, np.searchsorted, np.digitize),
    *(np.shape, np.ndim, np.size, np.result_type, np.array2string, np.array_str, np.array_repr),
    *(np.zeros_like, np.ones_like, np.empty_like),
}


def dispatch(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Params,
    tracked: Callable[[Any], bool],
) -> Any:
    """Call the differentiable form of a NumPy function, or NumPy itself if no gradient is lost."""
    implementation = NUMPY.get(function)
    if implementation and not kwargs:
        return implementation(*args)
    kwargs = {key: value for key, value in kwargs.items() if key != "out" or value is not None}
    is_ufunc = isinstance(function, np.ufunc)
    if implementation and "out" not in kwargs and not is_ufunc:
        return implementation(*args, **kwargs)

    name = _name(function)
    if any(isinstance(x, Boxed) for x in _flatten([kwargs.get("out")])):
        raise TypeError(f"{name} cannot write into a tensor with out=: use the value it returns")
    if function in FLAT or not any(map(tracked, _flatten([*args, *kwargs.values()]))):
        return function(*plain(tuple(args)), **{key: plain(x) for key, x in kwargs.items()})
    if "out" in kwargs:
        raise TypeError(
            f"{name} with out= (also `array += tensor`) would write to a plain array and lose the "
            "gradient. Write `array = array + tensor`, or use .data for the values alone."
        )
    if implementation:
        raise TypeError(f"{name} on a tensor does not take {', '.join(kwargs)}=")
    raise TypeError(
        f"{name} has no gradient rule in minigrad. Give it one with mg.primitive, or call it on "
        ".data if no gradient should flow through it."
    )


def _flatten(items: Sequence[Any]) -> list[Any]:
    return [
        x
        for item in items
        for x in (_flatten(item) if isinstance(item, tuple | list | deque) else [item])
    ]


def _name(function: Any) -> str:
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return f"{_name(owner)}.{function.__name__}"
    module = getattr(function, "__module__", None) or (
        "numpy" if hasattr(np, function.__name__) else ""
    )
    return f"{module.replace('numpy', 'np')}.{function.__name__}".lstrip(".")
