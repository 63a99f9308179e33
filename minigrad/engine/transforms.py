"""Functions that turn a function into its derivative, with JAX's names and arguments.

Arguments and results are numbers, arrays, and lists, tuples and dicts of them. A result is plain
NumPy, unless it depends on another tracked tensor: then it is a tensor, to be differentiated again.
"""

from functools import wraps
from typing import Any

import numpy as np

from minigrad.engine.tape import Argnums, Function, Tape
from minigrad.engine.trees import rebuild
from minigrad.rules.methods import Methods


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Return a function that gives the number `f(...)` and its gradient for `argnums`.

    With `has_aux`, `f` returns `(number, anything)`, and the value is that pair.

    >>> print(*value_and_grad(lambda x: np.sum(x**2))(np.array([1.0, 2.0])))
    5.0 [2. 4.]
    """

    @wraps(f, updated=())
    def evaluate(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        tape = Tape(f, argnums, args, kwargs, has_aux)
        out = tape.out
        if not isinstance(out, Methods) or (out.shape and out.size != 1):
            what = f"shape {out.shape}" if isinstance(out, Methods) else f"a {type(out).__name__}"
            raise TypeError(
                f"a gradient needs a function that returns a single number, not {what}: "
                "reduce it with .sum(), or use mg.jacobian, or has_aux=True for extra results"
            )
        seed = np.ones(out.shape, out.dtype) if out.shape else out.dtype.type(1)
        grads = rebuild(tape.chosen, tape.pull([seed]))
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
