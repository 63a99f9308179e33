"""The activations of neural networks, in forms that neither overflow nor cancel."""

from typing import Any, Never

import numpy as np

from minigrad.core.arrays import plain, surely_all
from minigrad.core.kinds import Kind
from minigrad.core.primitive import B, Boxed, Primitive
from minigrad.habits import unexpected
from minigrad.rules.reductions import Axis, unreduce
from minigrad.rules.shapes import steady_sum


def _floats(x: Any) -> Any:
    x = x if isinstance(x, Boxed) else np.asanyarray(x)
    return x if x.dtype.kind == "f" else x.astype(np.float64, casting="safe")


def _sigmoid(x: Any) -> Any:
    x = _floats(x)
    return np.exp(np.minimum(x, 0)) / (1 + np.exp(-abs(x)))


def _softplus(x: Any) -> Any:
    if type(x := _floats(x)) is np.ndarray and x.size > 256:  # logaddexp takes one at a time
        return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))
    return np.logaddexp(0, x)


sigmoid = Primitive(_sigmoid, lambda g, out, x: g * (out * (1 - out)), kind=Kind.MAP)
softplus = Primitive(_softplus, lambda g, out, x: g * sigmoid(x), kind=Kind.MAP, name="softplus")
# A ufunc takes a 0-d array in half the time of a Python number.
_ZEROS = {np.dtype(kind): np.zeros((), kind) for kind in (np.float32, np.float64)}


def _zero(x: Any) -> Any:
    return _ZEROS.get(x.dtype, 0) if type(x) is np.ndarray else 0


# `out != 0` and not `x > 0`: relu passes a NaN on, so the gradient must go back to it.
def _flat_at_zero(g: Any, out: Any, x: Any) -> Any:
    return g * (out != _zero(out))


def _half_at_zero(g: Any, out: Any, x: Any) -> Any:
    share = _flat_at_zero(g, out, x)
    return share if surely_all(plain(x)) else np.where(x == 0, g / 2, share)


# With the slope ½, a smooth formula that is built from relu comes out right at 0. The layers take
# PyTorch's 0, so that a unit whose inputs are all 0 trains alike in both.
relu = Primitive(
    lambda x: np.maximum(x, _zero(x)), _half_at_zero, kind=Kind.SELECT, fused=True, name="relu"
)
layer_relu = Primitive(relu.forward, _flat_at_zero, kind=Kind.SELECT, fused=True, name="relu")


def _leak(y: Any, x: Any, slope: float) -> Any:
    """Scale `y` by `slope` where `x` is not positive. `np.where` takes several times as long."""
    is_on = x > 0
    return y * (is_on + ~is_on * y.dtype.type(slope))


leaky_relu = Primitive(
    lambda x, slope: _leak(x, x, slope),
    lambda g, out, x, slope: _leak(g, x, slope),
    kind=Kind.SELECT,
    fused=True,
    name="leaky_relu",
)


def _shifted(x: Any, axis: Axis) -> Any:
    x = _floats(x)
    return x - np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf)


def _softmax(x: Any, axis: Axis) -> Any:
    e = np.exp(_shifted(x, axis))
    return e / steady_sum(e, axis, keepdims=True)


def _log_softmax(x: Any, axis: Axis) -> Any:
    z = _shifted(x, axis)
    return z - np.log(steady_sum(np.exp(z), axis, keepdims=True)) if z.size else z


def _logsumexp(x: Any, axis: Axis, keepdims: bool) -> Any:
    x = _floats(x)
    top = np.max(x, axis, keepdims=keepdims, initial=-np.inf)
    top = np.where(np.isfinite(top), top, 0)
    with np.errstate(divide="ignore", over="ignore"):  # an infinite result is the right one
        return top + np.log(steady_sum(np.exp(x - unreduce(top, x, axis)), axis, keepdims))


def _logsumexp_rule(g: Any, out: Any, x: Any, axis: Axis, keepdims: bool) -> Any:
    # Where the result is infinite, the entries that equal it share the gradient.
    out = unreduce(out, x, axis)
    x = np.where(np.isinf(out), np.where(x == out, 0, -np.inf).astype(x.dtype), x)
    return unreduce(g, x, axis) * softmax_op(x, axis=axis)


softmax_op = Primitive(
    _softmax,
    lambda g, out, x, axis: out * (g - steady_sum(g * out, axis, keepdims=True)),
    kind=Kind.MIX,
)
log_softmax_op = Primitive(
    _log_softmax,
    lambda g, out, x, axis: g - np.exp(out) * steady_sum(g, axis, keepdims=True),
    kind=Kind.MIX,
)
logsumexp_op = Primitive(_logsumexp, _logsumexp_rule, kind=Kind.MIX)


def softmax(x: B, axis: Axis = -1, **others: Never) -> B:
    """Return exp(x) scaled to sum to 1 along `axis`.

    >>> softmax([1000.0, 1000.0])
    array([0.5, 0.5])
    """
    if others:
        raise unexpected("softmax", others)
    return softmax_op(x, axis=axis)


def log_softmax(x: B, axis: Axis = -1, **others: Never) -> B:
    """Return log(softmax(x)), finite even where the softmax rounds to 0.

    >>> log_softmax([0.0, 800.0])
    array([-800.,    0.])
    """
    if others:
        raise unexpected("log_softmax", others)
    return log_softmax_op(x, axis=axis)


def logsumexp(x: B, axis: Axis = None, keepdims: bool = False, **others: Never) -> B:
    """Return log(sum(exp(x))) along `axis`, without overflow.

    >>> print(logsumexp([1000.0, -np.inf]))
    1000.0
    """
    if others:
        raise unexpected("logsumexp", others)
    return logsumexp_op(x, axis=axis, keepdims=keepdims)
