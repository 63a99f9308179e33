"""Ways to add a row. A row draws `(f, reference, args)`: `f` takes tensors, `reference` arrays."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from minigrad.check import strategies as draws

OPS = {}
FIXED = set()  # rows in which only the values vary, so that few examples are enough
POSITIVE = {"low": 0.3, "high": 3.0}


def row(build, name=None):
    """Add a row. `build(draw)` returns `(f, args)`, or `(f, reference, args)` if they differ."""
    drawn = st.composite(build)()
    OPS[name or build.__name__] = drawn.map(lambda case: (case[0], case[-2], list(case[-1])))
    return build


def entrywise(name, f, reference=None, inputs=1, **domain):
    shapes = draws.broadcastable_shapes(inputs) if inputs > 1 else st.tuples(draws.shapes())
    args = shapes.flatmap(lambda drawn: draws.operands(drawn, **domain))
    OPS[name] = st.tuples(st.just(f), st.just(reference or f), args)


def array(draw, min_dims=0, max_dims=3, min_side=0, **domain):
    return draw(draws.arrays(draw(draws.shapes(min_dims, max_dims, min_side)), **domain))


def one_axis(x):
    return st.integers(-x.ndim, x.ndim - 1)


def axes(x):
    return st.none() | hnp.valid_tuple_axes(x.ndim) | (one_axis(x) if x.ndim else st.nothing())


def reduction(name, f, reference=None, min_side=1, **domain):
    def build(draw):
        x = array(draw, min_side=min_side, **domain)
        options = {"axis": draw(axes(x)), "keepdims": draw(st.booleans())}
        return lambda x: f(x, **options), lambda x: (reference or f)(x, **options), [x]

    row(build, name)


def method(name):
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def forms(shapes, *functions, name, values=draws.arrays, **domain):
    """Add a row for each way to call a function, on arguments of fixed shapes."""
    args = draws.operands(shapes, **domain)
    if values is not draws.arrays:
        args = st.tuples(values(shapes[0]), draws.operands(shapes[1:] or [()])).map(
            lambda drawn: [drawn[0], *drawn[1]][: len(shapes)]
        )
    for f in functions:
        key = f"{name} {sum(other.startswith(f'{name} ') for other in FIXED) + 1}"
        OPS[key] = st.tuples(st.just(f), st.just(f), args)
        FIXED.add(key)


def flat(arrays):
    """Join the several results of a function, and let their shapes count."""
    return np.concatenate([(1 + np.ndim(a)) * np.ravel(a) for a in arrays])


def together(f):
    """Make all arguments tensors if one is, where NumPy looks at only some or writes to one."""

    def of_tensors(*args):
        zero = 0 * sum(arg.sum() for arg in args)
        return f(*(arg + zero for arg in args))

    return of_tensors
