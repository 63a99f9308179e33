"""Hypothesis strategies for inputs on which finite differences can be trusted."""

import math

import numpy as np
from hypothesis import strategies as st


def shapes(min_dims=0, max_dims=3, min_side=0, max_side=3):
    sides = st.sampled_from(sorted(range(min_side, max_side + 1), key=lambda n: n < 2))
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


@st.composite
def broadcastable_shapes(draw, count, max_dims=3, min_side=0, max_side=3):
    full = draw(shapes(0, max_dims, min_side, max_side))
    return tuple(
        tuple(draw(st.sampled_from([n, n, 1])) for n in full[draw(st.integers(0, len(full))) :])
        for _ in range(count)
    )


@st.composite
def operands(draw, shapes, low=-2.0, high=2.0):
    sizes = [math.prod(shape) for shape in shapes]
    cells = 2 * sum(sizes) + 8
    rng = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    places = rng.permutation(cells)[: sum(sizes)] + rng.uniform(0.25, 0.75, sum(sizes))
    parts = np.split(low + (high - low) * places / cells, np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]


def arrays(shape, low=-2.0, high=2.0):
    return operands([shape], low, high).map(lambda drawn: drawn[0])
