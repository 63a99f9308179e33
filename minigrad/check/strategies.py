"""Hypothesis strategies for inputs on which finite differences can be trusted."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from minigrad.extras import extra

with extra("dev", "hypothesis"):
    from hypothesis import strategies as st

__all__ = ["arrays", "broadcastable_shapes", "matrices", "operands", "positive_definite", "shapes"]

Shape = tuple[int, ...]
_GENERATORS = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def shapes(
    min_dims: int = 0, max_dims: int = 3, min_side: int = 0, max_side: int = 3
) -> st.SearchStrategy[Shape]:
    """Draw a shape. It shrinks to sides of 2, since sides of 0 and 1 hide most mistakes."""
    sides = st.sampled_from(sorted(range(min_side, max_side + 1), key=lambda n: n < 2))
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


@st.composite
def broadcastable_shapes(
    draw: st.DrawFn, count: int, max_dims: int = 3, min_side: int = 0, max_side: int = 3
) -> tuple[Shape, ...]:
    """Draw `count` shapes that broadcast against each other."""
    full = draw(shapes(0, max_dims, min_side, max_side))
    return tuple(
        tuple(draw(st.sampled_from([n, n, 1])) for n in full[draw(st.integers(0, len(full))) :])
        for _ in range(count)
    )


@st.composite
def operands(
    draw: st.DrawFn,
    shapes: Sequence[Shape] | st.SearchStrategy[Sequence[Shape]],
    low: float = -2.0,
    high: float = 2.0,
) -> list[np.ndarray]:
    """Draw an array for each shape, with entries between `low` and `high`.

    All entries keep apart from each other, from the ends and from the middle of that interval,
    so there are no ties, and by default no zeros.
    """
    if not -math.inf < low < high < math.inf:
        raise ValueError(f"the domain must be finite, with low < high, not {low} to {high}")
    drawn = draw(shapes) if isinstance(shapes, st.SearchStrategy) else shapes
    sizes, rng = [math.prod(shape) for shape in drawn], draw(_GENERATORS)
    cells = 2 * sum(sizes) + 8
    places = rng.permutation(cells)[: sum(sizes)] + rng.uniform(0.25, 0.75, sum(sizes))
    parts = np.split(low + (high - low) * places / cells, np.cumsum(sizes)[:-1])
    return [part.reshape(shape) for part, shape in zip(parts, drawn, strict=True)]


def arrays(
    shape: Shape | st.SearchStrategy[Shape], low: float = -2.0, high: float = 2.0
) -> st.SearchStrategy[np.ndarray]:
    """Draw one array, as `operands` does."""
    shape = shape if isinstance(shape, st.SearchStrategy) else st.just(shape)
    return operands(st.tuples(shape), low, high).map(lambda drawn: drawn[0])


@st.composite
def matrices(draw: st.DrawFn, shape: Shape) -> np.ndarray:
    """Draw a matrix, or a stack of them, whose singular values lie apart between 1 and 3."""
    u, s, vh = _factors(draw, shape)
    return np.asarray(u * s @ vh)


@st.composite
def positive_definite(draw: st.DrawFn, shape: Shape) -> np.ndarray:
    """Draw a symmetric matrix, or a stack of them, whose eigenvalues lie apart between 1 and 3."""
    u, s, _ = _factors(draw, shape)
    return np.asarray(u * s @ u.mT)


def _factors(draw: st.DrawFn, shape: Shape) -> tuple[Any, Any, Any]:
    u, s, vh = np.linalg.svd(draw(_GENERATORS).normal(size=shape), full_matrices=False)
    return u, draw(arrays(s.shape[-1:], 1, 3)), vh
