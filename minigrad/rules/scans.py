"""Running sums and products, and the product of all entries. No rule here divides."""

from functools import partial
from typing import Any

import numpy as np

from minigrad.rules.indexing import along, one_axis
from minigrad.rules.primitive import Primitive, Reach, implements
from minigrad.rules.reductions import Axis, lined_up, reduce, with_dims
from minigrad.rules.shapes import LONG, astype


def _backwards(x: Any, axis: int) -> Any:
    return x[along(axis, slice(None, None, -1))]


def _delayed(x: Any, steps: int, axis: int, fill: int) -> Any:
    """Move the entries `steps` places on along `axis`, and put `fill` where they began."""
    gap = np.full(x[along(axis, slice(steps))].shape, fill, x.dtype)
    return np.concatenate([gap, x[along(axis, slice(-steps))]], axis)


def _running_product_rule(g: Any, out: Any, x: Any, axis: int) -> Any:
    # Entry i gets the product before it, times s[i] = g[i] + x[i+1]·s[i+1]. That recurrence takes
    # log n array steps if each step doubles the stretch that it covers.
    s, factor = _backwards(g, axis), _delayed(_backwards(x, axis), 1, axis, 1)
    for k in range((x.shape[axis] - 1).bit_length()):
        s = s + factor * _delayed(s, 2**k, axis, 0)
        factor = factor * _delayed(factor, 2**k, axis, 1)
    return _delayed(out, 1, axis, 1) * _backwards(s, axis)


def product_of_others(x: Any) -> Any:
    """Return for each entry the product of the others along the last axis."""
    last = x.ndim - 1
    before, after = (_delayed(np.cumprod(y, last), 1, last, 1) for y in (x, x[..., ::-1]))
    return before * after[..., ::-1]


def _running_sum_rule(g: Any, out: Any, x: Any, axis: int) -> Any:
    dtype = np.float64 if g.shape[axis] > LONG else None  # float32 would drift
    return _backwards(np.cumsum(_backwards(g, axis), axis, dtype), axis)


running_sum = Primitive("cumsum", np.cumsum, _running_sum_rule, reach=Reach.SELECT)
running_product = Primitive("cumprod", np.cumprod, _running_product_rule, reach=Reach.MIX)
product = Primitive(
    "prod",
    lambda x: np.prod(x, -1),
    lambda g, out, x: g[..., None] * product_of_others(x),
    reach=Reach.MIX,
)


def _scan(op: Primitive, a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    a, axis = one_axis(a if dtype is None else astype(a, dtype), axis)
    return op(a, axis=axis)


def _product(a: Any, axis: Axis, keepdims: bool) -> Any:
    result = product(lined_up(a, axis))
    return with_dims(result, a, axis) if keepdims else result


cumsum = implements(np.cumsum)(partial(_scan, running_sum))
cumprod = implements(np.cumprod)(partial(_scan, running_product))
prod = implements(np.prod)(partial(reduce, _product, 1))
