"""Functions that move entries about, run along an axis, or assign."""

import numpy as np
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from minigrad.check import strategies as draws
from minigrad.rules.layouts import laid_out
from minigrad.rules.windows import Windows, fold, unfold
from tests.op_table.core import any_index
from tests.op_table.rows import array, flat, forms, one_axis, row, together


def along_an_axis(function):
    def build(draw):
        x = array(draw, min_dims=1)
        axis = draw(st.none() | one_axis(x))
        return lambda x: function(x, axis=axis), [x]

    row(build, function.__name__)


for function in np.cumsum, np.cumprod, np.sort, np.flip:
    along_an_axis(function)
forms([(9,)], lambda x: x.cumprod() + x.cumsum(), name="long scans", low=0.5, high=1.5)
forms(
    [(5, 1)],
    lambda x: flat([np.maximum.accumulate(x), np.minimum.accumulate(x[:4].T, 1)]),
    lambda x: np.logaddexp.accumulate(x) + np.logaddexp.accumulate(x, -1),
    name="accumulate",
)

forms(
    [(2, 1, 3)],
    *(np.ravel, np.squeeze, np.copy, np.real, np.matrix_transpose, np.linalg.matrix_transpose),
    *(np.fliplr, np.flipud, np.rot90, np.tril, np.diagflat, np.linalg.diagonal, np.atleast_2d),
    lambda x: x.squeeze(-2).ravel("F"),
    lambda x: x.flatten(),
    lambda x: flat([x.T.ravel("K"), x[::-1].mT.flatten("K"), np.ravel(x[0, 0, 0], "K")]),
    lambda x: np.ravel(np.broadcast_to(x, (2, 2, 3)).transpose(2, 0, 1), "K"),
    lambda x: flat([np.partition(x, 1), np.partition(x, [1, 4], None)]),
    lambda x: x.copy().conj().real,
    lambda x: np.expand_dims(x, (0, -1)),
    lambda x: np.moveaxis(x, [0, 1], [-1, 0]),
    lambda x: flat([*np.atleast_1d(x[0, 0, 0], x), np.atleast_3d(x[0, 0])]),
    lambda x: flat(np.broadcast_arrays(x, x[..., :1])),
    lambda x: np.roll(x, (1, -2), (0, 2)) + np.roll(x, 1),
    lambda x: np.tile(A=x, reps=(2, 1)),
    lambda x: flat([np.repeat(x, [2, 0, 1], -1), x.repeat(2)]),
    lambda x: flat([np.resize(x, (2, 4)), np.delete(x, [0, 2], 2)]),
    lambda x: flat([np.diag(x[:, 0], 1), np.diag(x[0, 0], -1), x.diagonal(1, 0, 2)]),
    lambda x: np.triu(x[:, 0], k=1),
    lambda x: np.take(x, 1, 0),
    lambda x: flat(
        [x.take([[0, 5], [0, -1]]), *(x.take([4, -4], 2, mode=m) for m in ("wrap", "clip"))]
    ),
    lambda x: np.take_along_axis(x, np.array([[[2, 2]], [[0, 1]]]), axis=2),
    lambda x: sliding_window_view(x, 2, -1),
    lambda x: flat([np.pad(x[:, 0], (1, 2), m) for m in ("edge", "reflect", "symmetric", "wrap")]),
    lambda x: np.pad(x[0], 1) + np.pad(x[1], 1, constant_values=((1, 2), (3, 4))),
    name="moves",
)
forms(
    [(2, 4, 2)],
    lambda x: np.split(x, 2, 1)[1],
    lambda x: flat([*np.split(x, [1, 1, 9], -2), *np.array_split(x, 3, axis=1)]),
    lambda x: flat(
        [*np.hsplit(x, 2), *np.vsplit(x, 2), *np.dsplit(x, [1]), *np.hsplit(x[0, 0], 2)]
    ),
    lambda x: flat(np.unstack(x, axis=-1)),
    lambda x: flat([b * a for a, b in x.mT]),
    lambda x: np.linalg.diagonal(x[:, :2]),
    name="splits",
)
forms(
    [(2, 3), (3,), ()],
    lambda m, v, s: flat([np.hstack([v, s, 1]), np.hstack([m, m]), np.vstack([m, v])]),
    lambda m, v, s: flat([np.dstack([m, m]), np.column_stack([m.T, v])]),
    together(lambda m, v, s: np.concatenate([[s, m[0, 0]], v], dtype=np.float64)),
    together(lambda m, v, s: flat([np.append(m, s), np.append(m, [v], 0)])),
    lambda m, v, s: np.block([[m, m[:, :1]], [v, s]]),
    lambda m, v, s: flat([np.insert(m, 1, v, 0), np.insert(v, [0, 2], s)]),
    lambda m, v, s: flat([np.linspace(s, v, 4, axis=1), np.linspace(s, 3, 3, endpoint=False)]),
    lambda m, v, s: flat(
        [*np.meshgrid(v, m[:, 0]), *np.meshgrid(v, s, sparse=True, indexing="ij")]
    ),
    name="joins",
)
forms(
    [(2, 4), (4,), ()],
    lambda y, x, h: flat([np.diff(y, 2), np.diff(y, axis=0, prepend=h, append=x[None])]),
    lambda y, x, h: flat([np.trapezoid(y, x), np.trapezoid(y, dx=h, axis=0)]),
    lambda y, x, h: flat([np.trapezoid(y.T, x, axis=0), np.trapezoid(x, y)]),
    lambda y, x, h: flat([*np.gradient(y, h), np.gradient(x)]),
    lambda y, x, h: flat([np.gradient(y, np.cumsum(x), axis=1, edge_order=k) for k in (1, 2)]),
    lambda y, x, h: np.polyval(x, y) + np.polyval(y[0], h),
    together(lambda y, x, h: np.interp(y, np.sort(x), x**2, left=h)),
    together(lambda y, x, h: np.interp(y[0], np.sort(x), y[1], right=h)),
    lambda y, x, h: np.interp(y[0] + 6, x, y[1], period=-3),
    lambda y, x, h: flat([np.vander(x * h), np.vander(y[0], 2, increasing=True)]),
    together(lambda y, x, h: flat([np.unwrap(4 * x), np.unwrap(y, axis=0, period=h / 9 + 1)])),
    together(lambda y, x, h: flat([np.ediff1d(y), np.ediff1d(x, [h, 1], to_begin=y)])),
    lambda y, x, h: flat([np.polymul(x, y[0]), np.polyadd(x, y[0, :2]), np.polysub(h, x)]),
    together(lambda y, x, h: flat([np.polyint(x), np.polyint(y[0], 2, [1, 2])])),
    lambda y, x, h: abs(np.roots(x / 30 + np.float32([1, -5, 2, -10]))).max(),
    lambda y, x, h: flat([np.geomspace(h, x, 3, axis=1), np.geomspace(-h, -9, 3, False)]),
    lambda y, x, h: flat(
        [np.choose([2, 0, 1, 0], [y, x, h]), np.choose([0, 3, 1, 1], y, mode="wrap")]
    ),
    lambda y, x, h: flat([np.compress([1, 0, 1], y, 1), np.compress([True, False], y)]),
    name="samples",
    low=0.3,
    high=3,
)


@row
def convolve(draw):
    f = draw(st.sampled_from([np.convolve, np.correlate]))
    mode = draw(st.sampled_from(["full", "same", "valid"]))
    shapes = st.lists(st.tuples(st.integers(1, 5)), min_size=2, max_size=2)
    return lambda a, v: f(a, v, mode), draw(draws.operands(shapes))


@row
def setitem(draw):
    x = array(draw, min_side=1)
    first, second, third = (draw(any_index(x.shape)) for _ in range(3))

    def f(x, v):
        y = np.copy(x)
        y[first] = v
        read = y[second].sum()
        y[third] *= read
        return y

    return together(f), [x, draw(draws.arrays(np.shape(x[first])[draw(st.integers(0, 1)) :]))]


def filled(x, v):
    out = np.zeros_like(x)
    for i in range(1, len(out)):
        out[i] = out[i - 1] * v + x[i]
    return out


def with_a_view(x, v):
    y = np.ones_like(x) * x
    inner = y[1:].T
    before = inner * 2
    y[-1] = v
    return before * inner


def accumulated(x, v):
    out = np.full_like(x, v[0])
    np.add.at(out, ([0, 0, 2], [1, 1, 0]), v)
    np.add.at(out, 1, v)
    np.fill_diagonal(out, out[0] * v)
    return out


def unfilled(x, v):
    out = np.empty_like(v, shape=2)
    out[0], out[1] = x.sum(), 1
    return out


forms(
    [(3, 3), (3,)], *map(together, [filled, with_a_view, accumulated, unfilled]), name="assignment"
)

CHECKERED = np.arange(9).reshape(3, 3) % 2 == 0


def writing(write):
    def f(x, v):
        y = np.copy(x)
        write(y, v)
        return y * x

    return together(f)


forms(
    [(3, 3), (3,)],
    *map(
        writing,
        [
            lambda y, v: (np.copyto(y[1:], v), np.copyto(y, v * v, where=CHECKERED)),
            lambda y, v: (np.put(y, [0, -1, 4, 0], v), y.put([11, 5], v[1:], mode="wrap")),
            lambda y, v: (np.putmask(y, CHECKERED, v[:2]), np.place(y.T, ~CHECKERED, v)),
            lambda y, v: np.put_along_axis(y, np.array([[2], [0], [2]]), v[:, None], 1),
            lambda y, v: np.put(y, [1], v[:0]),
            lambda y, v: np.subtract.at(y.T, (slice(None), [1, 1, -2]), v),
            lambda y, v: (y.sort(0), y[0].fill(v[1])),
            lambda y, v: y.T.partition(1),
            lambda y, v: (np.divide(v, 9 + y, out=y, where=CHECKERED), y.clip(0, out=y)),
            lambda y, v: (np.matmul(y, v, out=y[0]), np.sum(y, 0, out=y[:, 1])),
            lambda y, v: np.nan_to_num(np.add(y, np.where(CHECKERED, np.nan, 0), out=y), False),
        ],
    ),
    name="writes",
)
forms([(2, 3)], lambda x: laid_out(x, steps=(-1, 4)), name="laid out")

WINDOWS = Windows(size=(2, 2), stride=(1, 2), dilation=(2, 1), padding=((1, 0), (0, 1)))
forms([(2, 1, 3, 3)], lambda x: unfold(x, windows=WINDOWS, fill=1), name="unfold")
forms([(1, 2, 2, 2, 2, 2)], lambda x: fold(x, windows=WINDOWS, image=(3, 3)), name="fold")
