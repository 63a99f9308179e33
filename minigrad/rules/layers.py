"""Steps that most networks take, each fused into one op for speed.

On small arrays a NumPy call costs more than its arithmetic, and `dot` is the cheapest call: a
third of `sum`, and half of `@`.
"""

from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from minigrad.rules.activations import softmax_op
from minigrad.rules.methods import Methods
from minigrad.rules.products import rows, steady_product
from minigrad.rules.shapes import LONG

T = TypeVar("T", bound=Methods)

_SMALL = 1024  # entries; `dot` clears its output first, so `@` is quicker on large arrays


@lru_cache(maxsize=64)
def _ones(shape: int | tuple[int, int], dtype: np.dtype[Any]) -> ndarray:
    return np.ones(shape, dtype)


_row_numbers = lru_cache(maxsize=64)(np.arange)


def _times(x: Any, matrix: Any) -> Any:
    if x.ndim > 2:
        return steady_product(rows(x), matrix).reshape(*x.shape[:-1], matrix.shape[1])
    is_small = x.size < _SMALL and type(matrix) is type(x)
    return x.dot(matrix) if is_small else steady_product(x, matrix)


def _linear(x: Any, weight: Any, bias: Any) -> Any:
    out = _times(x, weight.T)
    is_reusable = type(out) is type(bias) is ndarray and out.dtype == bias.dtype
    return np.add(out, bias, out) if is_reusable else out + bias


def _linear_bias(g: Any, out: Any, x: Any, weight: Any, bias: Any) -> Any:
    is_small_batch = isinstance(g, ndarray) and g.size < _SMALL and g.ndim == 2 > bias.ndim
    return g.T.dot(_ones(len(g), g.dtype)) if is_small_batch else g


linear = Primitive(
    _linear,
    lambda g, out, x, weight, bias: _times(g, weight),
    lambda g, out, x, weight, bias: _times(g.T, x) if g.ndim == 2 else _times(rows(g).T, rows(x)),
    _linear_bias,
    kind=Kind.MATMUL,
    fused=True,
)


def _huber(r: Any, delta: float) -> Any:
    slope = np.clip(r, -delta, delta)
    return slope * (r - slope / 2)


huber = Primitive(
    _huber, lambda g, out, r, delta: g * np.clip(r, -delta, delta), kind=Kind.MAP, fused=True
)

# softmax(x), for a caller that has its logarithm already. It differentiates like any softmax.
known_softmax = Primitive(
    lambda x, log: np.exp(log),
    lambda g, out, x, log: softmax_op.rules[0](g, out, x, -1),
    kind=Kind.MIX,
    fused=True,
    name="softmax",
)


def _cross_entropy(logits: Any, labels: Any, one_hot: Any, log: Any) -> Any:
    picked, n = log.take(labels), len(labels)
    return 0 - (picked.dot(_ones(n, log.dtype)) if n <= LONG else picked.sum()) / n


cross_entropy_op = Primitive(
    _cross_entropy,
    lambda g, out, logits, labels, one_hot, log: (
        (known_softmax(logits, log=log) - one_hot) * (g / len(labels))
    ),
    fused=True,
)


@partial(Primitive, kind=Kind.SCATTER)
def one_hot_at(places: Any, shape: tuple[int, int], dtype: np.dtype[Any]) -> ndarray:
    out = np.zeros(shape, dtype)
    out.put(places, 1)
    return out


def mean_cross_entropy(logits: T, labels: Any) -> T:
    """Return the mean of −log softmax(logits)[label], for a matrix and a label for each row.

    Raises ValueError if a label is out of range.
    """
    z = logits.plain()
    samples, classes = shape = z.shape
    flat = np.ravel_multi_index((_row_numbers(samples), labels), shape)
    one_hot = one_hot_at.evaluate((flat, shape, z.dtype), {})
    # A maximum along short rows is slow, unless the columns are contiguous.
    z = z - np.maximum.reduce(z.copy("F") if classes < 16 else z, 1, keepdims=True)
    e, ones = np.exp(z), _ones((classes, 1), z.dtype)
    z = z - np.log(e.dot(ones) if classes <= LONG else steady_product(e, ones))
    return logits.apply(cross_entropy_op, (logits,), {"labels": flat, "one_hot": one_hot, "log": z})
