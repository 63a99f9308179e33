"""`mg.vmap`: one run of a function for all samples, or else a run for each."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from minigrad.core.arrays import as_array
from minigrad.core.primitive import Boxed, StandIn
from minigrad.engine.batches.batch import Batch, Level
from minigrad.engine.batches.forms import batched, read_only
from minigrad.engine.running import Transforming, without_buffers
from minigrad.engine.trees import leaves, walk
from minigrad.engine.values import enter
from minigrad.rules.shapes import identity

MOST_TO_COPY = 2**15  # entries


def at_once(size: int, work: Callable[[Level], Any]) -> tuple[Any] | None:
    """Return what `work` does with so many samples, or None if that cannot be done as a batch."""
    with Level(size, batched) as level:
        try:
            result = work(level)
        except MemoryError:
            raise
        except Exception:  # if the fault is the function's, a single sample will show it
            return None
    return None if level.has_failed else (result,)


def vmap(f: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0) -> Callable[..., Any]:
    """Return a function that applies `f` to each slice along `in_axes`, and stacks the results.

    `in_axes` is an axis, or a tuple with one for each argument; None leaves an argument whole.
    Like `out_axes`, each may be a list, tuple or dict that is shaped as its argument is.

    >>> from minigrad import grad
    >>> slope = grad(lambda w, x: (w * x) ** 2)
    >>> vmap(slope, in_axes=(None, 0))(1.0, np.array([1.0, 2.0, 3.0]))
    array([ 2.,  8., 18.])
    """
    if not callable(f):
        raise TypeError(f"vmap takes a function, not a {type(f).__name__}")

    @wraps(f, updated=())
    def mapped(*args: Any, **kwargs: Any) -> Any:
        sizes: dict[int, str] = {}

        def moved(path: str, axis: Any, x: Any) -> Any:
            if axis is None:
                has_arrays = any(map(_is_array, leaves(x)))
                return walk(lambda path, part: _Whole(part), x) if has_arrays else _Whole(x)
            x = x if isinstance(x, Boxed) else enter(x, may_be_complex=True)
            if not x.ndim:
                raise ValueError(
                    f"{path} is one number, not samples. Pass a shared value by position, with "
                    "None in in_axes, and samples as an array"
                )
            x = np.moveaxis(x, normalize_axis_index(axis, x.ndim, path), -1)
            sizes.setdefault(x.shape[-1], path)
            return x

        given = (
            _by_axes(moved, in_axes, args, "in_axes", "args"),
            _by_axes(moved, 0, kwargs, "in_axes", "kwargs"),
        )
        if len(sizes) != 1:
            found = " and ".join(f"{size} in {path}" for size, path in sizes.items()) or "none"
            raise ValueError(f"vmap needs one number of samples, but finds {found}")
        [size] = sizes

        def call(taken: Callable[[Any], Any], shared: Callable[[Any], Any] = _own) -> Any:
            trees = walk(lambda path, x: shared(x.value) if type(x) is _Whole else taken(x), given)
            with Transforming():
                return without_buffers(f(*trees[0], **trees[1]))

        def together(level: Level) -> Any:
            def lowered(path: str, axis: Any, y: Any) -> Any:
                if axis is None and type(y) is Batch:
                    level.fail("be one result")
                return y if axis is None else _placed(path, axis, level.lowered(y))

            return _by_axes(lowered, out_axes, call(level.raised), "out_axes", "the result")

        def alone(k: int) -> Any:
            def taken(x: Any) -> Any:
                return _own(x[..., k][()])

            try:
                return call(taken, _lent)
            except ValueError as error:
                if "read-only" not in str(error):
                    raise
            return call(taken)

        def stacked(path: str, axis: Any, *ys: Any) -> Any:
            if len(shapes := [*dict.fromkeys(map(np.shape, ys))]) > 1:
                raise ValueError(
                    f"{path} has the shape {shapes[0]} for one sample, and {shapes[1]} for another"
                )
            if axis is not None:
                return _placed(path, axis, np.stack([as_array(y) for y in ys], -1))
            if not all(np.array_equal(y, ys[0]) for y in ys[1:]):
                raise ValueError(f"out_axes has None for {path}, which differs between samples")
            return ys[0]

        if batch := at_once(size, together):
            return batch[0]
        if not size:
            raise ValueError("vmap has no samples, and this function takes them one by one")
        columns = walk(lambda path, *ys: _Whole(ys), *map(alone, range(size)), path="the result")
        return _by_axes(
            lambda path, axis, x: stacked(path, axis, *x.value),
            out_axes,
            columns,
            "out_axes",
            "the result",
        )

    return mapped


class _Whole:
    """Keeps `walk` out of a value."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _by_axes(f: Callable[..., Any], axes: Any, tree: Any, name: str, path: str) -> Any:
    """Rebuild `tree` from `f(path, axis, leaf)`. One axis may stand for a whole branch."""
    if axes is None and name == "in_axes":
        return f(path, None, tree)
    if axes is None or (isinstance(axes, int | np.integer) and not isinstance(axes, bool)):
        return walk(lambda path, x: f(path, axes, x), tree, path=path)
    if isinstance(axes, dict) and isinstance(tree, dict) and axes.keys() == tree.keys():
        return {key: _by_axes(f, axes[key], x, name, f"{path}[{key!r}]") for key, x in tree.items()}
    if isinstance(axes, list | tuple) and isinstance(tree, list | tuple) and len(axes) == len(tree):
        items = [_by_axes(f, axes[i], x, name, f"{path}[{i}]") for i, x in enumerate(tree)]
        return type(tree)(*items) if hasattr(tree, "_fields") else type(tree)(items)
    raise ValueError(
        f"{name} has {axes!r} for {path}: it needs an axis, None, or one for each part"
    )


def _placed(path: str, axis: int, value: Any) -> Any:
    return np.moveaxis(value, -1, normalize_axis_index(axis, value.ndim, path)).copy("K")


def _is_array(x: Any) -> bool:
    return isinstance(x, np.ndarray | StandIn)


def _own(x: Any) -> Any:
    """`f` may write to its argument. Neither the caller nor another sample must see that."""
    return identity(x) if isinstance(x, Boxed) else x.copy("K") if _is_array(x) else x


def _lent(x: Any) -> Any:
    """To copy a large table for each sample could take far longer than `f` does."""
    return read_only(x) if type(x) is np.ndarray and x.size > MOST_TO_COPY else _own(x)
