"""The ops that networks are made of."""

import operator
from functools import partial

import numpy as np
import scipy.special
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minigrad as mg
from minigrad import nn
from minigrad.check import strategies as draws
from minigrad.rules import layers, shapes
from minigrad.rules.indexing import scatter_add
from tests.op_table.rows import POSITIVE, array, axes, entrywise, method, one_axis, reduction, row

for op in np.add, np.subtract, np.multiply, np.maximum, np.minimum:
    entrywise(op.__name__, op, inputs=2)
for op in np.divide, np.power:
    entrywise(op.__name__, op, inputs=2, **POSITIVE)
for op in operator.add, operator.sub, operator.mul, operator.truediv, operator.pow:
    entrywise(f"operator.{op.__name__}", op, inputs=2, **POSITIVE)
    entrywise(f"number on the left of {op.__name__}", lambda x, op=op: op(1.5, x), **POSITIVE)
    entrywise(f"number on the right of {op.__name__}", lambda x, op=op: op(x, 1.5), **POSITIVE)
for op in operator.neg, operator.pos, abs:
    entrywise(f"operator.{op.__name__}", op)
entrywise("whole powers of negatives", lambda x: x**3 + x**-2 + x**1 + x**0, low=-3, high=-0.5)
entrywise("negative", np.negative)
entrywise("positive", np.positive)
for name in "exp", "abs", "sin", "cos", "tanh", "log", "sqrt":
    domain = POSITIVE if name in ("log", "sqrt") else {}
    entrywise(name, getattr(np, name), **domain)
    entrywise(f".{name}", method(name), getattr(np, name), **domain)
for name in "maximum", "minimum":
    entrywise(
        f".{name}", lambda a, b, f=name: getattr(mg.Tensor, f)(a + 0 * b, b), getattr(np, name), 2
    )
for name, reference in {
    "sigmoid": scipy.special.expit,
    "relu": lambda x: np.maximum(x, 0),
    "softplus": lambda x: np.log1p(np.exp(x)),
}.items():
    entrywise(name, getattr(mg, name), reference)
    entrywise(f".{name}", method(name), reference)
entrywise("ReLU", nn.ReLU(), lambda x: np.maximum(x, 0))
entrywise("identity", shapes.identity, np.positive)
entrywise("astype", lambda x: np.astype(x.astype(np.float64), np.float64, copy=True))

for name in "sum", "mean", "max", "min":
    reduction(name, getattr(np, name), min_side=int(name != "sum"))
    reduction(f".{name}", method(name))
reduction("amax", np.amax)
reduction("amin", np.amin)


def plain_logsumexp(x, **options):
    return np.log(np.sum(np.exp(x), **options))


reduction("logsumexp", mg.logsumexp, plain_logsumexp)
reduction(".logsumexp", method("logsumexp"), plain_logsumexp)


@row
def softmax(draw):
    x = array(draw, min_dims=1, min_side=1)
    name, axis = draw(st.sampled_from(["softmax", "log_softmax"])), draw(axes(x))
    f = draw(st.sampled_from([getattr(mg, name), method(name)]))
    return lambda x: f(x, axis), lambda x: getattr(scipy.special, name)(x, axis), [x]


@row
def where(draw):
    *branches, shape = draw(draws.broadcastable_shapes(3))
    condition = draw(hnp.arrays(bool, shape))
    return lambda a, b: np.where(condition, a, b), draw(draws.operands(branches))


@row
def matmul(draw):
    shapes = hnp.mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_dims=2, max_side=3
    )
    f = draw(st.sampled_from([np.matmul, operator.matmul]))
    return f, draw(draws.operands(draw(shapes).input_shapes))


@row
def dot(draw):
    a, b = draw(draws.shapes()), list(draw(draws.shapes()))
    if a and b:
        b[-min(2, len(b))] = a[-1]
    is_deprecated = len(a) > 1 and len(b) > 2  # on arrays, since NumPy 2.6
    reference = partial(np.tensordot, axes=(-1, -2)) if is_deprecated else np.dot
    return np.dot, reference, draw(draws.operands([a, tuple(b)]))


@row
def linear(draw):
    *batch, n = draw(draws.shapes(1))
    m = draw(st.integers(1, 3))
    args = draw(draws.operands([(*batch, n), (m, n), (m,)]))
    return layers.linear, lambda x, weight, bias: x @ weight.T + bias, args


@row
def reshape(draw):
    x = array(draw, min_side=1)
    shape = draw(st.permutations([*x.shape[1:], 1, -1]))
    order = draw(st.sampled_from("CF"))
    forms = [lambda x: np.reshape(x, shape, order), lambda x: x.reshape(*shape, order=order)]
    return draw(st.sampled_from(forms)), [x]


@row
def transpose(draw):
    x = array(draw, min_dims=2)
    order = [i - x.ndim * draw(st.booleans()) for i in draw(st.permutations(range(x.ndim)))]
    forms = [
        lambda x: np.transpose(x, order),
        lambda x: np.swapaxes(x, *order[:2]).swapaxes(0, -1),
        lambda x: x.transpose(*order).transpose(order).transpose(),
        lambda x: x.T.mT,
    ]
    return draw(st.sampled_from(forms)), [x]


@row
def broadcast_to(draw):
    a, b = draw(draws.broadcastable_shapes(2))
    return lambda x: np.broadcast_to(x, np.broadcast_shapes(a, b)), [draw(draws.arrays(a))]


@row
def concatenate(draw):
    x = array(draw, min_dims=1)
    axis = draw(st.none() | one_axis(x))
    other = list(x.shape)
    other[axis or 0] = draw(st.integers(0, 2))
    return lambda a, b: np.concatenate([a, b, a], axis), [x, draw(draws.arrays(tuple(other)))]


@row
def stack(draw):
    shape = draw(draws.shapes(max_dims=2))
    axis = draw(st.integers(-len(shape) - 1, len(shape)))
    return lambda a, b: np.stack((a, b, a), axis=axis), draw(draws.operands([shape, shape]))


@st.composite
def any_index(draw, shape):
    """Slices, numbers, new axes, lists with repeats and masks, mixed."""
    if draw(st.booleans()):
        return draw(hnp.basic_indices(shape, allow_newaxis=True))
    if draw(st.booleans()):
        return draw(hnp.arrays(bool, shape[: draw(st.integers(0, len(shape)))]))
    parts = []
    for n in shape:
        place = st.integers(-n, n - 1)
        lists = st.lists(place, min_size=3, max_size=3)
        mask = st.permutations([True] + [False] * (n - 1)).map(np.array)
        parts.append(draw(st.slices(n) | place | lists | lists.map(lambda v: np.c_[v]) | mask))
    return tuple(parts)


@row
def getitem(draw):
    x = array(draw, min_side=1)
    index = draw(any_index(x.shape))
    return lambda x: x[index], [x]


@row
def integer_arrays(draw):
    x = array(draw, min_dims=1, min_side=1)
    index = draw(hnp.integer_array_indices(x.shape, result_shape=draws.shapes(1, 2, 1)))
    return lambda x: x[index], [x]


@row
def several_reads(draw):
    x = array(draw, min_dims=1, min_side=1)
    first, second = draw(any_index(x.shape)), draw(any_index(x.shape))
    return lambda x: x[first].sum() * x + sum(x) * x[second].sum(), [x]


@row
def scatter(draw):
    def reference(a, b):
        return np.stack([a[0] + a[1] + b, 0 * b, a[2]])

    places = [(np.array([0, 0, 2]),), (0,)]
    args = draw(draws.operands([(3, 2), (2,)]))
    return lambda a, b: scatter_add(a, b, places=places, shape=(3, 2)), reference, args


@row
def cross_entropy(draw):
    rows, classes = draw(draws.shapes(0, 2, 1)), draw(st.sampled_from([2, 3, 17]))
    labels = draw(hnp.arrays(int, rows, elements=st.integers(0, classes - 1)))

    def reference(z):
        return -np.take_along_axis(scipy.special.log_softmax(z, -1), labels[..., None], -1).mean()

    return lambda z: nn.cross_entropy(z, labels), reference, [draw(draws.arrays((*rows, classes)))]


@row
def known_softmax(draw):
    def f(x):
        return layers.known_softmax(x, log=mg.log_softmax(x.data))

    return f, lambda x: scipy.special.softmax(x, -1), [array(draw, min_dims=1, min_side=1)]
