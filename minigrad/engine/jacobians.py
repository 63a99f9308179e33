"""Jacobians, Hessians, and their products with a vector."""

from collections.abc import Sequence
from contextlib import suppress
from functools import wraps
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.engine.tape import Argnums, Function, Tape
from minigrad.engine.tensor import is_tracked
from minigrad.engine.trees import leaves, rebuild, walk
from minigrad.engine.values import enter
from minigrad.limits import require_room

# Numbers without a pattern. A rule that checks its own rounding may see none in ones.
_UNEVEN = 2 + np.cos(np.arange(251) ** 2.0)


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
        tape = Tape(f, argnums, args, kwargs)
        inputs, outputs = sum(x.value.size for x in tape.inputs), tape.root.value.size
        require_room(
            f"the {'Jacobian' if order == 1 else 'Hessian'} for {inputs:,} inputs",
            outputs * inputs**order,
            "take its product with a vector, by mg.jvp or mg.vjp",
        )
        return rebuild(tape.out, [rebuild(tape.chosen, row) for row in _blocks(tape)])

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
    tape = Tape(f, range(len(primals)), primals, {})
    chosen = rebuild(tape.chosen, tape.inputs)  # the user's own lists may change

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
    tape = Tape(f, range(len(primals)), primals, {})
    tangents = _fitted(rebuild(tape.chosen, tape.inputs), tangents, "tangents")
    return tape.result(), rebuild(tape.out, _transposed(tape).pull(tangents))


def _transposed(tape: Tape) -> Tape:
    """Return the tape of `tape.pull`. That is linear, so pulling through it pushes tangents on."""
    faults, report = list[str](), tape.report
    tape.report = faults.append
    anywhere = [np.resize(_UNEVEN, y.shape).astype(y.dtype) for y in tape.outputs]
    pushing = Tape(tape.pull, 0, [anywhere], {})
    for node in pushing.inputs:
        node.name = None  # for messages, since the user has never seen it
    tape.report = report
    # The first sweep knows the user's op; the second would name one in its rule.
    pushing.report = lambda fault: report(faults[0] if faults else fault)
    return pushing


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
            columns = _rows(_transposed(tape))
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
