"""Jacobians, Hessians, and their products with a vector."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial, wraps
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, plain
from minigrad.core.primitive import interpreter
from minigrad.engine.batches.batch import Batch, Level
from minigrad.engine.batches.vmap import at_once
from minigrad.engine.tape import Argnums, Function, Tape
from minigrad.engine.tensor import is_tracked
from minigrad.engine.trees import leaves, rebuild, walk
from minigrad.engine.values import enter
from minigrad.limits import require_room

CACHE, MOST_AT_ONCE = 2**18, 2**25  # entries
FEWEST_ROWS = 8  # NumPy is slow along a shorter axis, and such large arrays need no batch
# Numbers without a pattern. A rule that checks its own rounding may see none in ones.
_UNEVEN = 2 + np.cos(np.arange(251) ** 2.0)


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """Return a function that gives all derivatives of `f`, in the shape output + argument.

    One sweep takes many outputs at once, or many inputs if those are fewer.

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
        inputs, outputs = _forms(tape, tape.inputs), _forms(tape, tape.outputs)
        count = sum(x.size for x in inputs)
        require_room(
            f"the {'Jacobian' if order == 1 else 'Hessian'} for {count:,} inputs",
            tape.root.value.size * count**order,
            "take its product with a vector, by mg.jvp or mg.vjp",
        )
        blocks = _blocks(tape, inputs, outputs)
        return rebuild(tape.out, [rebuild(tape.chosen, row) for row in blocks])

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
    chosen = rebuild(tape.chosen, _forms(tape, tape.inputs))  # the user's own lists may change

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
    tangents = _fitted(rebuild(tape.chosen, _forms(tape, tape.inputs)), tangents, "tangents")
    return tape.result(), rebuild(tape.out, _transposed(tape).pull(tangents))


def _transposed(tape: Tape) -> Tape:
    """Return the tape of `tape.pull`. That is linear, so pulling through it pushes tangents on."""
    faults, report = list[str](), tape.report
    tape.report = faults.append
    anywhere = [np.resize(_UNEVEN, y.shape).astype(y.dtype) for y in _forms(tape, tape.outputs)]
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
        x = x if is_tracked(x := as_array(x)) or type(x) is Batch else enter(plain(x))
        if x.shape != like.shape:
            raise ValueError(f"{path} must have shape {like.shape}, not {x.shape}")
        return x.astype(like.dtype)

    return leaves(walk(fit, tree, directions, path=what))


def _forms(tape: Tape, nodes: Sequence[Any]) -> list[Any]:
    """Return an empty array of each one's shape and dtype, as the function has seen it."""
    return [np.broadcast_to(np.zeros((), x.dtype), tape.levels.shape_of(x)) for x in nodes]


def _blocks(tape: Tape, inputs: list[Any], outputs: list[Any]) -> list[list[Any]]:
    """Return the Jacobian of each output with respect to each input."""
    if sum(x.size for x in inputs) + 2 < sum(y.size for y in outputs):  # 2 for the transposing
        with suppress(TypeError):  # a user's rule that cannot take a tensor only works in reverse
            columns = _rows(_transposed(tape), outputs, inputs, is_transposed=True)
            return [list(row) for row in zip(*columns, strict=True)]
    return _rows(tape, inputs, outputs)


def _rows(
    tape: Tape, inputs: list[Any], outputs: list[Any], is_transposed: bool = False
) -> list[list[Any]]:
    spans = list(pairwise(accumulate((y.size for y in outputs), initial=0)))
    count, size = sum(y.size for y in outputs), _rows_at_once(tape)
    size = math.ceil(count / math.ceil(count / size)) if count else 1  # even chunks

    def seeds(start: int, rows: int) -> list[Any]:
        """Each has a last axis, with a place for each row."""
        return [
            np.eye(y.size, rows, first - start, y.dtype).reshape(*y.shape, rows)
            for y, (first, _) in zip(outputs, spans, strict=True)
        ]

    def chunk(level: Level, start: int) -> list[Any]:
        return [*map(level.lowered, tape.pull([*map(level.raised, seeds(start, level.size))]))]

    chunks, axis = [], -1 if is_transposed else 0
    for start in range(0, count, size):
        rows = min(size, count - start)
        if rows > 2 and (found := at_once(rows, partial(chunk, start=start))):
            chunks.append([np.moveaxis(x, -1, axis) for x in found[0]])
            continue
        for k in range(start, start + rows):
            pulled = tape.pull([seed[..., 0][()] for seed in seeds(k, 1)])
            chunks.append([as_array(x)[..., None] if is_transposed else x[None] for x in pulled])
    wholes = [
        np.concatenate([found[i] for found in chunks], axis)
        if chunks
        else np.moveaxis(np.zeros((0, *x.shape), x.dtype), 0, axis)
        for i, x in enumerate(inputs)
    ]
    return [
        [
            (
                whole[..., first:last].reshape(x.shape + y.shape)
                if is_transposed
                else whole[first:last].reshape(y.shape + x.shape)
            )[()]
            for whole, x in zip(wholes, inputs, strict=True)
        ]
        for y, (first, last) in zip(outputs, spans, strict=True)
    ]


def _rows_at_once(tape: Tape) -> int:
    """Keep each gradient within the cache, and all of them together within a bound."""
    sizes = [1, *(node.value.size for node in (*tape.paths, *tape.inputs))]
    cache = MOST_AT_ONCE if interpreter() else CACHE  # a compiled program repeats each chunk
    most = min(cache // max(sizes), MOST_AT_ONCE // sum(sizes))
    return most if most >= FEWEST_ROWS else 1
