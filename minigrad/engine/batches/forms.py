"""How each kind of primitive is applied to all samples at once. The rest take them one by one."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from minigrad.core.arrays import as_array, unnest
from minigrad.core.kinds import Kind
from minigrad.core.primitive import F, Params, Primitive, StandIn
from minigrad.engine.batches.batch import Batch, Level
from minigrad.rules import factors, joining, layers, layouts, linalg, scans, shapes, sparse, windows
from minigrad.rules.aliasing import assigned
from minigrad.rules.indexing import Index, getitem, scatter_add
from minigrad.rules.reductions import axes_of

# `form(level, op, *args, **params)` returns the result's value, or None if it does not fit.
_FORMS: dict[Any, Callable[..., Any]] = {}
_ALL, _NUMBERS = slice(None), {float, int, bool, complex, np.float64}


def batches(*ops: Any) -> Callable[[F], F]:
    """Register a form for these primitives, functions or kinds."""

    def register(form: F) -> F:
        _FORMS.update(dict.fromkeys(ops, form))
        return form

    return register


def batched(level: Level, op: Any, args: Sequence[Any], params: Params) -> Any:
    """Apply a primitive, or a function of NumPy that has no gradient rule."""
    if isinstance(op, Primitive):
        if op.kind is Kind.CHECK:
            return op(*(x.value if level.holds(x) else x for x in args), **params)
        # A user's op may hold arrays of its own that broadcast against one sample.
        form = None if op.has_effects else _FORMS.get(op) or _FORMS.get(op.kind)
    else:
        is_entrywise = isinstance(op, np.ufunc) and op.nout == 1 and not op.signature
        form = _FORMS.get(Kind.MAP if is_entrywise else op)
    if params and op is not getitem and Batch in map(type, unnest(params.values())):
        form = None
    if form and (value := form(level, op, *args, **params)) is not None:
        if value.shape[-1:] != (level.size,):  # the op has only looked at an operand they share
            value = np.broadcast_to(value, (*value.shape[:-1], level.size))
        return Batch(value, level)
    return _one_by_one(level, op, args, params)


def read_only(x: Any) -> Any:
    if type(x) is np.ndarray:
        (x := x.view()).flags.writeable = False
    return x


def _is_borrowed(x: Any) -> bool:
    return not x.flags.writeable if type(x) is np.ndarray else bool(getattr(x, "source", None))


def _one_by_one(level: Level, op: Any, args: Sequence[Any], params: Params) -> Any:
    """A function of NumPy gets read-only arrays. That stops a write, and betrays a view."""
    is_foreign = not isinstance(op, Primitive)

    def sample(x: Any, k: int) -> Any:
        if type(x) in (list, tuple):
            return type(x)(sample(item, k) for item in x)
        if type(x) is dict:
            return {key: sample(item, k) for key, item in x.items()}
        x = x.value[..., k][()] if level.holds(x) else x
        return read_only(x) if is_foreign else x

    def joined(results: Sequence[Any]) -> Any:
        if isinstance(first := results[0], tuple | list):
            parts = map(joined, zip(*results, strict=True))
            return type(first)(*parts) if hasattr(first, "_fields") else type(first)(parts)
        if isinstance(first, np.dtype):
            return first
        batch = Batch(np.stack([as_array(x) for x in results], -1), level)
        if is_foreign and _is_borrowed(first):
            if [*map(level.holds, args)] != [True] + [False] * (len(args) - 1):
                level.fail("tell which argument a view is of")
            batch.become_view(args[0], op, {})  # so a write to either gives the batch up
        return batch

    return joined(
        [op(*sample(list(args), k), **sample(dict(params), k)) for k in range(level.size)]
    )


def _aligned(level: Level, x: Any) -> Any:
    """Return an operand that broadcasts against the values of batches."""
    if type(x) in _NUMBERS:
        return x
    if level.holds(x):
        return x.value
    x = as_array(x)
    return x[..., None] if x.ndim else x


def _has_arrays(params: Params) -> bool:
    return any(isinstance(x, np.ndarray | StandIn) and x.ndim for x in unnest(params.values()))


@batches(Kind.MAP, Kind.SELECT, shapes.identity, shapes.convert)
@batches(np.round, np.around, np.isclose, np.isposinf, np.isneginf)
def _entrywise(level: Level, op: Any, /, *args: Any, **params: Any) -> Any:
    return (
        None
        if params and _has_arrays(params)
        else op(*[_aligned(level, x) for x in args], **params)
    )


@batches(shapes.copied, layouts.laid_out)
def _copy(level: Level, op: Any, x: Batch, **layout: Any) -> Any:
    return x.value  # no write ever changes a value


@batches(Kind.REDUCE, Kind.MIX)
def _along_axes(level: Level, op: Any, /, *args: Any, **params: Any) -> Any:
    if "axis" not in params or _has_arrays(params):
        return None
    if not args[0].ndim and params["axis"] not in (None, ()):  # NumPy lets a number have axis 0
        return None
    axes, is_one = axes_of(args[0], params["axis"]), isinstance(params["axis"], int | np.integer)
    return op(*map(level.lowered, args), **params | {"axis": axes[0] if is_one else axes})


@batches(np.any, np.all, np.count_nonzero, np.argmax, np.argmin)
def _flat_reduction(level: Level, op: Any, a: Any, axis: Any = None, **options: Any) -> Any:
    if axis is None and not options:
        return op(a.reshape(-1).value, 0)
    return _along_axes(level, op, a, axis=axis, **options)


@batches(np.argsort)
def _argsort(level: Level, op: Any, a: Any, axis: Any = -1, **options: Any) -> Any:
    return None if axis is None else _along_axes(level, op, a, axis=axis, **options)


@batches(scans.product)
def _product(level: Level, op: Any, x: Batch) -> Any:
    return op(x.value.mT)


@batches(Kind.MATMUL)
def _matmul(level: Level, op: Any, a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    if not (a.ndim and b.ndim):
        return None
    if not level.holds(b):  # the samples are the columns of each row of `a`
        if b.ndim == 1:
            return b @ a.value
        return b.mT @ a.value if a.ndim == 1 else b.mT[..., None, :, :] @ a.value
    if not level.holds(a):
        return _on_columns(op, a, b.value) if b.ndim > 1 else a @ b.value
    if a.ndim == 1 or b.ndim == 1:
        product = (a[None] if a.ndim == 1 else a) @ (b[:, None] if b.ndim == 1 else b)
        return product[..., 0 if a.ndim == 1 else _ALL, 0 if b.ndim == 1 else _ALL].value
    return _stacks(level, op, a, b)


def _on_columns(op: Any, a: Any, columns: Any, **params: Any) -> Any:
    """Take all samples of a second operand as further columns of it."""
    *stack, width, size = columns.shape
    result = op(a, columns.reshape(*stack, width * size), **params)
    return result.reshape(*result.shape[:-1], width, size)


@batches(linalg.solved, factors.substitute, factors.solve_banded)
def _solve(level: Level, op: Any, a: Any, b: Any, /, **params: Any) -> Any:
    if level.holds(a):
        return _stacks(level, op, a, b, **params)
    return _on_columns(op, a, b.value, **params)


@batches(sparse.sparse_matmul)
def _sparse(level: Level, op: Any, x: Batch, /, *arrays: Any, **params: Any) -> Any:
    return _on_columns(lambda _, columns: op(columns, *arrays, **params), None, x.value)


@batches(layers.linear)
def _linear(level: Level, op: Any, x: Any, weight: Any, bias: Any) -> Any:
    return (x @ weight.T + bias).value


@batches(Kind.MATRIX)
def _stacks(level: Level, op: Any, /, *args: Any, **params: Any) -> Any:
    if min(ranks := [np.ndim(x) for x in args]) < 2 or _has_arrays(params):
        return None
    stacks = [_first(level.lowered(x)[(None,) * (max(ranks) - np.ndim(x))]) for x in args]
    result = op(*stacks, **params)
    return result.transpose(*range(1, result.ndim), 0)


def _first(value: Any) -> Any:
    return value.transpose(value.ndim - 1, *range(value.ndim - 1))


def _place(index: Index) -> Index:
    return (*index, _ALL)  # so that neither an Ellipsis nor a surplus part reaches the samples


@batches(getitem)
def _read(level: Level, op: Any, x: Any, index: Index) -> Any:
    if not any(map(level.holds, index)):
        return x.value[_place(index)]
    is_whole = [isinstance(part, int) or getattr(part, "dtype", None) == np.intp for part in index]
    if not all(is_whole) or len(index) > x.ndim:
        return None
    rows = [_aligned(level, part) for part in index]
    picked = _first(x.value)[(np.arange(level.size), *rows)] if level.holds(x) else x[tuple(rows)]
    return np.moveaxis(picked, max(np.ndim(part) for part in index), -1)


@batches(scatter_add)
def _scatter(level: Level, op: Any, /, *pieces: Any, places: Sequence[Index], shape: Any) -> Any:
    places = [*map(_place, places)]
    return op(*map(level.lowered, pieces), places=places, shape=(*shape, level.size))


@batches(assigned)
def _write(level: Level, op: Any, x: Any, value: Any, route: Any, index: Index) -> Any:
    view, steps = shapes.hollow(x), []
    for step, params in route:
        if step is shapes.transposed:
            steps.append((step, {"axes": (*params["axes"], view.ndim)}))
        elif step is getitem:
            steps.append((step, {"index": _place(params["index"])}))
        else:
            return None
        view = step.forward(view, **params)
    whole = level.lowered(x) if level.holds(x) else level.lowered(x).copy()
    return op(whole, _aligned(level, value), route=tuple(steps), index=_place(index))


@batches(joining.concatenated, joining.stacked)
def _join(level: Level, op: Any, /, *parts: Any, **params: Any) -> Any:
    return op(*map(level.lowered, parts), **params)


@batches(shapes.reshaped, shapes.raveled)
def _reshape(level: Level, op: Any, x: Batch, shape: Any = -1, order: str = "C") -> Any:
    return x.value.reshape(*np.empty(x.shape, []).reshape(shape).shape, level.size)


@batches(shapes.transposed)
def _transpose(level: Level, op: Any, x: Batch, axes: Any) -> Any:
    return op(x.value, axes=(*axes, x.ndim))


@batches(shapes.broadcast)
def _broadcast(level: Level, op: Any, x: Batch, shape: Any) -> Any:
    return op(x.value, shape=(*(shape if np.iterable(shape) else [shape]), level.size))


@batches(Kind.VIEW)
def _rearrange(level: Level, op: Any, x: Batch, **params: Any) -> Any:
    """Run the op on the entries' numbers to see where each one goes. 0 is a gap."""
    origins = op(np.arange(1, x.size + 1).reshape(x.shape), **params)
    entries = np.concatenate(
        [np.zeros((1, level.size), x.dtype), x.value.reshape(x.size, level.size)]
    )
    return entries[origins]


@batches(windows.unfold)
def _unfold(level: Level, op: Any, x: Batch, **params: Any) -> Any:
    images = x.value.transpose(0, 4, 1, 2, 3).reshape(len(x) * level.size, *x.shape[1:])
    patches = op(images, **params)
    return patches.reshape(*patches.shape[:-1], len(x), level.size)


@batches(windows.fold)
def _fold(level: Level, op: Any, x: Batch, **params: Any) -> Any:
    images = op(x.value.reshape(*x.shape[:-1], x.shape[-1] * level.size), **params)
    return images.reshape(x.shape[-1], level.size, *images.shape[1:]).transpose(0, 2, 3, 4, 1)
