"""Functions that turn a function into its derivative, with JAX's names and arguments.

Arguments and results are numbers, arrays, and lists, tuples and dicts of them. A result is plain
NumPy, unless it depends on another tracked tensor: then it is a tensor, to be differentiated again.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import Params
from minigrad.engine.tape import Tape
from minigrad.engine.tensor import Tensor, is_tracked
from minigrad.engine.trees import argument_name, leaves, rebuild, walk
from minigrad.engine.values import enter
from minigrad.limits import require_room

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
        tape, chosen = _record(f, argnums, args, kwargs, has_aux)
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


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Return a function that gives all derivatives of `f`, in the shape output + argument.

    It takes one sweep for each output or for each input, whichever are fewer.

    >>> jacobian(lambda x: x * x[0])(np.array([2.0, 3.0]))
    array([[4., 0.],
           [3., 2.]])
    """
    return _jacobian(f, argnums, order=1)


def _jacobian(f: Function, argnums: Argnums, order: int) -> Function:
    """`order` is that of the derivative in which the result will end up."""

    @wraps(f, updated=())
    def derivatives(*args: Any, **kwargs: Any) -> Any:
        tape, chosen = _record(f, argnums, args, kwargs)
        inputs, outputs = sum(x.value.size for x in tape.inputs), tape.root.value.size
        require_room(
            f"the {'Jacobian' if order == 1 else 'Hessian'} for {inputs:,} inputs",
            outputs * inputs**order,
            "take its product with a vector, by mg.jvp or mg.vjp",
        )
        return rebuild(tape.out, [rebuild(chosen, row) for row in _blocks(tape)])

    return derivatives


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """Return a function that gives the second derivatives of `f`.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([2.0, 3.0]))
    array([[6., 4.],
           [4., 0.]])
    """
    return jacobian(_jacobian(f, argnums, order=2), argnums)


def vjp(f: Function, *primals: Any) -> tuple[Any, Function]:
    """Return `f(*primals)`, and a function that takes `v` to `v @ Jacobian` for each argument.

    >>> value, pull = vjp(np.multiply, 2.0, 3.0)
    >>> print(value, *pull(1.0))
    6.0 3.0 2.0
    """
    tape, chosen = _record(f, range(len(primals)), primals, {})
    chosen = rebuild(chosen, tape.inputs)  # the user's own lists may change

    def pull(cotangent: Any) -> Any:
        return rebuild(chosen, tape.pull(_fitted(tape.out, cotangent, "the cotangent")))

    return tape.result(), pull


def jvp(f: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """Return `f(*primals)` and `Jacobian @ tangents`: its rate of change in that direction.

    >>> print(*jvp(np.multiply, (2.0, 3.0), (1.0, 0.0)))
    6.0 3.0
    """
    if not isinstance(primals, list | tuple) or not isinstance(tangents, list | tuple):
        raise TypeError("jvp takes a tuple of arguments and one of tangents: jvp(f, (x,), (v,))")
    tape, chosen = _record(f, range(len(primals)), primals, {})
    tangents = _fitted(rebuild(chosen, tape.inputs), tangents, "tangents")
    return tape.result(), rebuild(tape.out, tape.transposed().pull(tangents))


def _record(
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


def _fitted(tree: Any, directions: Any, what: str) -> list[Any]:
    """Return the leaves of `directions`, which must have the shapes of those of `tree`."""

    def fit(path: str, like: Any, x: Any) -> Any:
        x = x if is_tracked(x := as_array(x)) else enter(plain(x))
        if x.shape != like.shape:
            raise ValueError(f"{path} must have shape {like.shape}, not {x.shape}")
        return x.astype(like.dtype)

    return leaves(walk(fit, tree, directions, path=what))


def _blocks(tape: Tape) -> list[list[Any]]:
    """Return the Jacobian of each output with respect to each input."""
    if sum(x.value.size for x in tape.inputs) + 2 < tape.root.value.size:  # 2 for the transposing
        with suppress(TypeError):  # a user's rule that cannot take a tensor only works in reverse
            columns = _rows(tape.transposed())
            return [
                [_swapped(row[k], y.ndim) for row in columns] for k, y in enumerate(tape.outputs)
            ]
    return _rows(tape)


def _rows(tape: Tape) -> list[list[Any]]:
    blocks: list[list[Any]] = []
    for y in tape.outputs:
        pulled = []
        for k in range(y.size):
            seeds = [np.zeros(other.shape, other.dtype) for other in tape.outputs]
            seeds[len(blocks)].flat[k] = 1
            pulled.append(tape.pull([seed[()] for seed in seeds]))
        blocks.append(
            [
                _stacked([row[i] for row in pulled], y.shape + x.shape, x.dtype)
                for i, x in enumerate(tape.inputs)
            ]
        )
    return blocks


def _stacked(rows: list[Any], shape: tuple[int, ...], dtype: Any) -> Any:
    if not rows:
        return np.zeros(shape, dtype)
    return rows[0] if rows[0].shape == shape else np.stack(rows).reshape(shape)


def _swapped(block: Any, last: int) -> Any:
    """Move the last few axes to the front."""
    return np.moveaxis(block, range(-last, 0), range(last)).copy()
