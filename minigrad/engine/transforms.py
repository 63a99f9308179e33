"""Functions that turn a function into its derivative, with JAX's names and arguments.

Arguments and results are numbers, arrays, and lists, tuples and dicts of them. A result is plain
NumPy, unless it depends on another tracked tensor: then it is a tensor, to be differentiated again.
"""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import numpy as np

from minigrad.core.primitive import Params
from minigrad.engine.tape import Tape
from minigrad.engine.tensor import Tensor
from minigrad.engine.trees import argument_name, rebuild

Function = Callable[..., Any]
Argnums = int | Sequence[int]


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the number `f(...)` and its gradient for `argnums`.

    With `has_aux`, `f` returns `(number, anything)`, and the value is that pair.

    >>> print(*value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0])))
    5.0 [2. 4.]
    """

    @wraps(f, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        tape, chosen = record(f, argnums, args, kwargs, has_aux)
        out = tape.out
        if not isinstance(out, Tensor) or out.size != 1:
            what = f"shape {out.shape}" if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise TypeError(
                f"a gradient needs a function that returns a single number, not {what}: "
                "reduce it with .sum(), or use mg.jacobian, or has_aux=True for extra results"
            )
        grads = rebuild(
            chosen, tape.pull([np.ones(out.shape, out.dtype) if out.shape else out.dtype.type(1)])
        )
        return (tape.result(), tape.extras()) if has_aux else tape.result(), grads

    return evaluate


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the gradient of the number `f(...)` for the arguments `argnums`.

    With `has_aux`, `f` returns `(number, anything)`, and the result is `(gradient, anything)`.

    >>> print(grad(grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(f, argnums, has_aux)

    @wraps(f, updated=())
    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, grads = both(*args, **kwargs)
        return (grads, value[1]) if has_aux else grads

    return gradient


def record(
    f: Function, argnums: Argnums, args: Sequence[Any], kwargs: Params, has_aux: bool = False
) -> tuple[Tape, Any]:
    """Call `f`. Return its tape, and the argument or the tuple of arguments that was chosen."""
    is_single = isinstance(argnums, (int, np.integer))
    numbers: Any = [argnums] if is_single else argnums
    places = [i % len(args) for i in numbers if -len(args) <= i < len(args)]
    if len(set(places)) != len(numbers):
        raise TypeError(
            f"argnums={argnums} must name different positional arguments, of which "
            f"this call has {len(args)}"
        )

    def of_chosen(*boxed: Any) -> tuple[Any, Any]:
        given = list(args)
        for i, x in zip(places, boxed, strict=True):
            given[i] = x
        result = f(*given, **kwargs)
        if has_aux and not (isinstance(result, tuple) and len(result) == 2):
            raise TypeError("with has_aux=True, the function must return a pair (number, anything)")
        return result if has_aux else (result, None)

    chosen = [args[i] for i in places]
    tape = Tape(of_chosen, chosen, [argument_name(f, i) for i in places])
    return tape, chosen[0] if is_single else tuple(chosen)
