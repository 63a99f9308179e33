"""Gathers, scatters and joins. Each is a read or a write through strides and checked offsets."""

import math
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from minigrad.compiler.native.lowering import Lowering, lowers
from minigrad.compiler.native.registers import FLOAT, INT
from minigrad.compiler.native.tiling import Call
from minigrad.compiler.native.values import Shape, Unsupported, Value, order_of, strides_for
from minigrad.rules import aliasing, indexing, joining, layers, windows
from minigrad.rules.rearranging import rearrangement
from minigrad.rules.shapes import LONG

MOST_BLOCKS = 9  # as a padded image has
MOST_ADDED_IN_TURN = 2**12  # entries; on more, each further pass leaves the first cache
_COPY = """define internal i64 @NAME(ptr %from, ptr %to) #0 {{
  %is.same = icmp eq ptr %from, %to
  %bytes = select i1 %is.same, i64 0, i64 {bytes}
  call void @llvm.memcpy(ptr %to, ptr %from, i64 %bytes, i1 false)
  ret i64 0
}}"""


def _is_advanced(part: Any) -> bool:
    return isinstance(part, Value | np.ndarray | np.generic | list | tuple | bool)


def _as_a_view(index: Sequence[Any]) -> Any:
    """Return a function that applies a basic index, and gives even one entry as an array."""
    return lambda x: x[(*index, *[...] * all(part is not ... for part in index))]


def _within(to: Lowering, index: Any, size: int, how: str = "wrapped") -> Value:
    return to.node(how, INT, to.cast(index, INT), to.value(size))


def place(to: Lowering, x: Value, index: Sequence[Any]) -> Value:
    """Return the load that `x[index]` names, given a load."""
    if not any(map(_is_advanced, index)):
        return x.viewed(_as_a_view(index))
    picks = {k: to.value(p) for k, p in enumerate(index) if _is_advanced(p) or type(p) is int}
    if any(part.dtype.kind != "i" for part in picks.values()):
        raise Unsupported
    x = x.viewed(_as_a_view([slice(None) if k in picks else p for k, p in enumerate(index)]))
    axes = [k + (x.ndim - len(index)) * any(p is ... for p in index[:k]) for k in picks]
    offset: Any = None
    for axis, part in zip(axes, picks.values(), strict=True):
        step = _within(to, part, x.shape[axis]) * x.steps[axis]
        offset = step if offset is None else offset + step
    # The axes of the picks come where they stood if they stood together, and otherwise first.
    at = axes[0] if max(picks) - min(picks) < len(picks) else 0
    sides = [side for k, side in enumerate(zip(x.shape, x.steps, strict=True)) if k not in axes]
    offset = offset.viewed(lambda y: y[(..., *[None] * len(sides[at:]))])
    sides[at:at] = [(n, 0) for n in offset.shape[: offset.ndim - len(sides[at:])]]
    shape, steps = (tuple(side[k] for side in sides) for k in (0, 1))
    return x.but(shape=shape, steps=steps, args=[offset.spread(shape)])


def _blocks(
    to: Lowering, x: Value, index: Sequence[Any], must_differ: bool = False
) -> list[tuple[Any, Value]]:
    """If `x[index]` is a few strided views, as a roll is, return each with its place in that."""
    *before, picks = index or [None]
    if type(picks) is not np.ndarray or picks.dtype.kind != "i" or picks.size <= MOST_BLOCKS:
        return []
    if any(type(part) is not slice or part != slice(None) for part in before):
        return []
    axis, blocks = len(before), []
    picks = picks.astype(np.int64) % x.shape[axis]
    cuts = [_even_stretches(picks, k) for k in range(picks.ndim)]
    for part in product(*cuts) if math.prod(map(len, cuts)) <= MOST_BLOCKS else ():
        block = picks[part]
        gaps = [np.unique(np.diff(block, axis=k)) for k in range(block.ndim)]
        is_repeating = must_differ and np.unique(block).size < block.size
        if is_repeating or any(len(gap) > 1 for gap in gaps):
            view = place(to, x, (*before, block))
        else:
            steps = [int(gap.sum()) * x.steps[axis] for gap in gaps]
            view = x.but(
                shape=(*x.shape[:axis], *block.shape, *x.shape[axis + 1 :]),
                steps=(*x.steps[:axis], *steps, *x.steps[axis + 1 :]),
                offset=x.offset + int(block.flat[0]) * x.steps[axis],
            )
        blocks.append(((*before, *part), view))
    return blocks


def _even_stretches(picks: np.ndarray, axis: int) -> list[slice]:
    """Cut an axis wherever the gap from one pick to the next changes."""
    gaps = np.moveaxis(np.diff(picks, axis=axis), axis, 0)
    changes = (gaps[1:] != gaps[:-1]).any(tuple(range(1, gaps.ndim)))
    cuts = [0]
    for start, stop in pairwise([0, *(np.flatnonzero(changes) + 1).tolist(), len(gaps)]):
        if stop - start == 1 < len(gaps) or start > cuts[-1]:
            cuts.append(start + 1)
    return [slice(*ends) for ends in pairwise([*cuts, picks.shape[axis]])]


def write(to: Lowering, target: Value, x: Any, adds: bool = False) -> None:
    x = to.cast(x, target.dtype)
    x = x.viewed(lambda y: y.reshape(y.shape[max(x.ndim - target.ndim, 0) :]))
    x = (x if x.shape == target.shape else to.ready(x)).spread(target.shape)
    to.compute(to.node(np.add, target.dtype, target, x) if adds else x, target)


def _blank(to: Lowering, shape: Shape, dtype: Any, like: Value, fill: Any = None) -> Value:
    """Return new memory, laid out as `like` is."""
    loads = [x for x in like.walk() if x.buffer and all(x.steps) and x.ndim == len(shape)]
    out = to.empty(shape, np.dtype(dtype), order_of(loads[0].steps) if loads else None)
    if fill is not None:
        write(to, out, fill)
    return out


@lowers(indexing.getitem)
def _getitem(to: Lowering, x: Any, index: Sequence[Any]) -> Value:
    if not any(map(_is_advanced, index)):
        return to.view(x, _as_a_view(index))
    x = to.ready(to.value(x))
    whole = place(to, x := x if x.buffer else to.copy(x), index)
    if not (blocks := _blocks(to, x, index)):
        return to.compute(whole)
    out = to.empty(whole.shape, x.dtype)
    for part, block in blocks:
        write(to, out[part], block)
    return out


@lowers(rearrangement)
def _rearranged(to: Lowering, function: Any, x: Any) -> Any:
    """Run it on the entries' numbers, to see where each one goes. 0 is a gap."""
    x = to.value(x)
    origins = function(numbers := np.arange(1, x.size + 1).reshape(x.shape))
    if np.may_share_memory(origins, numbers):
        return to.view(x, function)
    if origins.all():
        return x.reshape(-1)[origins - 1]
    return np.concatenate([np.zeros(1, x.dtype), x.reshape(-1)])[origins]


@lowers(np.take)
def _take(to: Lowering, x: Any, indices: Any, axis: int | None = None) -> Value:
    x, axis = indexing.one_axis(to.value(x), axis)
    return _getitem(to, x, indexing.along(axis, to.value(indices)))


@lowers(np.take_along_axis)
def _take_along_axis(to: Lowering, x: Any, indices: Any, axis: int = -1) -> Value:
    index: list[Any] = list(np.indices(to.value(x).shape, sparse=True))
    index[axis] = indices
    return _getitem(to, x, index)


@lowers(np.ravel_multi_index)
def _flat_index(to: Lowering, indices: Sequence[Any], shape: Shape) -> Any:
    first, *others = (_within(to, x, n, "within") for x, n in zip(indices, shape, strict=True))
    for index, size in zip(others, shape[1:], strict=True):
        first = first * size + index
    return first


@lowers(joining.concatenated, joining.stacked)
def _join(to: Lowering, *pieces: Any, axis: int, places: Sequence[Any]) -> Value:
    values: list[Value] = list(map(to.value, pieces))
    if len(values) == 1 and type(places[0][axis]) is slice:
        return values[0]
    shape, last = list(values[0].shape), places[-1][axis]
    shape[axis : axis + (type(last) is slice)] = [getattr(last, "stop", len(values))]
    out = _blank(to, tuple(shape), np.result_type(*(x.dtype for x in values)), values[0])
    for x, index in zip(values, places, strict=True):
        write(to, place(to, out, index), x)
    return out


@lowers(indexing.scatter_add)
def _scatter_add(to: Lowering, *pieces: Any, places: Sequence[Any], shape: Shape) -> Any:
    first = to.value(pieces[0])
    is_long = first.dtype.kind == "f" and sum(map(indexing.most_repeats, places)) > LONG
    if not is_long and math.prod(shape) > MOST_ADDED_IN_TURN:
        with suppress(Unsupported):
            return _sum_of_boxes(to, list(map(to.value, pieces)), _boxes(places, shape), shape)
    out = _blank(to, shape, FLOAT if is_long else first.dtype, first, 0)
    for x, index in zip(pieces, places, strict=True):
        blocks = _blocks(to, out, index, must_differ=True)
        x = to.ready(to.value(x)).spread(place(to, out, index).shape) if blocks else to.value(x)
        for part, block in blocks or [((), place(to, out, index))]:
            write(to, block, x[part] if part else x, adds=True)
    return to.cast(out, first.dtype)


def _boxes(places: Sequence[Any], shape: Shape) -> list[list[range]]:
    """Return what each place covers of each axis, given plain slices."""
    if any(type(x) is not slice or x.step not in (None, 1) for index in places for x in index):
        raise Unsupported
    wholes = [slice(None)] * len(shape)
    return [[range(n)[x] for n, x in zip(shape, (*p, *wholes), strict=False)] for p in places]


def _sum_of_boxes(to: Lowering, pieces: list[Value], boxes: Any, shape: Shape) -> Any:
    """Cut the result along all edges. Each part is then one sum, and is written just once."""
    edges = [
        sorted({0, n, *(end for box in boxes for end in (box[k].start, box[k].stop))})
        for k, n in enumerate(shape)
    ]
    is_spread = any(x.shape != tuple(map(len, box)) for x, box in zip(pieces, boxes, strict=True))
    if is_spread or math.prod(len(ends) - 1 for ends in edges) > MOST_BLOCKS:
        raise Unsupported
    out = _blank(to, shape, pieces[0].dtype, pieces[0])
    for part in product(*map(pairwise, edges)):
        total = to.value(np.zeros((), out.dtype)).spread(tuple(b - a for a, b in part))
        for x, box in zip(pieces, boxes, strict=True):
            sides = [*zip(part, box, strict=True)]
            if all(a in side for (a, _), side in sides):
                index = [slice(a - side.start, b - side.start) for (a, b), side in sides]
                share = to.cast(x, out.dtype).viewed(_as_a_view(index))
                total = to.node(np.add, out.dtype, total, share)
        write(to, place(to, out, [slice(*ends) for ends in part]), total)
    return out


@lowers(layers.one_hot_at)
def _ones_at(to: Lowering, places: Value, shape: Shape, dtype: Any) -> Value:
    out = _blank(to, (math.prod(shape),), dtype, places, 0)
    write(to, place(to, out, (places,)), 1)
    return out.reshape(shape)


def _successor(to: Lowering, x: Value) -> Value:
    """Return a copy, which costs nothing if it is the last use of `x`."""
    order = order_of(x.steps) if x.is_ready and x.buffer else None
    if not order or x.buffer.size != x.size or x.steps != strides_for(x.shape, order):
        return to.copy(x)
    out = to.empty(x.shape, x.dtype, order)
    out.buffer.copy_of = x.buffer
    to.steps.append(Call(_COPY.format(bytes=x.buffer.bytes), [x, out]))
    to.cycles += x.size / 4
    return out


@lowers(aliasing.assigned)
def _assigned(to: Lowering, x: Any, value: Any, route: Any, index: Sequence[Any]) -> Value:
    if any(_is_advanced(part) and to.value(part).shape for part in index):  # the last write wins
        raise Unsupported
    value = to.copy(to.value(value))  # it may read `x`, which is better not read after its copy
    out = _successor(to, to.value(x))
    write(to, place(to, out.viewed(partial(aliasing.follow, route)), index), value)
    return out


@lowers(windows.unfold)
def _unfold(to: Lowering, x: Value, windows: Any, fill: float) -> Value:
    image, x = x.shape[2:], x.transpose(1, 2, 3, 0)
    padded = to.empty((len(x), *windows.padded(image), x.shape[-1]), x.dtype)
    if padded.shape == x.shape:
        padded = to.laid(x, range(4))
    else:
        write(to, padded, fill)
        write(to, place(to, padded, windows.inside(image)), x)
    return padded.viewed(lambda y: windows.patches(y, image))


@lowers(windows.fold)
def _fold(to: Lowering, patches: Value, windows: Any, image: Any) -> Value:
    shape = len(patches), *windows.padded(image), patches.shape[-1]
    write(to, out := to.empty(shape, patches.dtype), 0)
    places = out.viewed(lambda y: windows.patches(y, image))
    for at in product([slice(None)], *map(range, windows.size)):
        write(to, place(to, places, at), place(to, patches, at), adds=True)
    return place(to, out, windows.inside(image)).transpose(3, 0, 1, 2)
