"""Running sums and products, and the product of all entries."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Params, Primitive, implements
from minigrad.rules.complexes import COMPLEX
from minigrad.rules.indexing import along, one_axis
from minigrad.rules.recurrences import gradient, in_range, slopes
from minigrad.rules.reductions import Axis, lined_up, reduce, with_dims
from minigrad.rules.shapes import LONG, astype


def _backwards(x: Any, axis: int) -> Any:
    return x[along(axis, slice(None, None, -1))]


def _slopes_rule(i: int, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
    """It is one call, within which nothing leaves the range of floats."""
    return product_gradient(g, *_without(args, i, 1), **params)


def _gradient_rule(i: int, g: Any, out: Any, args: Sequence[Any], params: Params) -> Any:
    """The gradient at the result is one more direction."""
    if i:
        return product_gradient(*_without(args, i, 2), g, **params)
    share, axis = product_slopes(*args[1:], g, **params), params["axis"]
    if share.shape == args[0].shape:
        return share
    return share[along(axis, slice(-1, None))].sum(axis, keepdims=True)  # there may be none


def _without(args: Sequence[Any], i: int, first: int) -> list[Any]:
    """Leave out argument `i` if it is a direction, in which the op is linear."""
    return [x for k, x in enumerate(args) if k != i or k < first]


def _running_sum_rule(g: Any, out: Any, x: Any, axis: int) -> Any:
    dtype = (
        np.promote_types(g.dtype, float) if g.shape[axis] > LONG else None
    )  # float32 would drift
    return _backwards(np.cumsum(_backwards(g, axis), axis, dtype), axis)


def _product_slopes(*arrays: Any, axis: int) -> Any:
    return in_range(slopes, *(x.swapaxes(0, axis) for x in arrays)).swapaxes(0, axis)


def _product_gradient(*arrays: Any, axis: int) -> Any:
    return in_range(gradient, *(x.swapaxes(0, axis) for x in arrays)).swapaxes(0, axis)


product_slopes = Primitive(_product_slopes, each=_slopes_rule, kind=Kind.MIX)
product_gradient = Primitive(_product_gradient, each=_gradient_rule, kind=Kind.MIX)
running_sum = Primitive(np.cumsum, _running_sum_rule, kind=Kind.REDUCE)
running_product = Primitive(
    np.cumprod, lambda g, out, x, axis: product_gradient(g, x, axis=axis), kind=Kind.MIX
)
product = Primitive(
    lambda x: np.prod(x, -1),
    lambda g, out, x: product_gradient(g[..., None], x, axis=x.ndim - 1),
    kind=Kind.MIX,
    name="prod",
)
COMPLEX |= {product_slopes, product_gradient, running_product, product}


def _scan(op: Primitive, a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a, axis = one_axis(a if dtype is None else astype(a, dtype), axis)
    return op(a, axis=axis)


def accumulate(function: np.ufunc, a: Any, axis: int) -> Any:
    """Each entry takes in twice as many of those before it in each round."""
    a, axis = one_axis(a, axis)
    for reach in (2**k for k in range(max(a.shape[axis] - 1, 1).bit_length())):
        parts = (a[along(axis, x)] for x in (slice(reach), slice(-reach), slice(reach, None)))
        a = np.concatenate([next(parts), function(*parts)], axis)
    return a


def _product(a: Any, axis: Axis, keepdims: bool) -> Any:
    result = product(lined_up(a, axis))
    return with_dims(result, a, axis) if keepdims else result


cumsum = implements(np.cumsum)(partial(_scan, running_sum))
cumprod = implements(np.cumprod)(partial(_scan, running_product))
prod = implements(np.prod)(partial(reduce, _product, 1))
