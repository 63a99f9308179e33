"""A float32 gradient that is the sum of many terms does not drift."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.rules.shapes import LONG


def column(n):
    return np.full((n, 1), 1, np.float32)


# Each is the mean of n × 2 entries, in which each entry of w stands n times.
MEANS = {
    "broadcasting": lambda w, n: (column(n) + w).mean(),
    "a bias": lambda w, n: nn.layers.affine(column(n), w.detach()[:, None], w).mean(),
    "a weight": lambda w, n: nn.layers.affine(column(n), w[:, None], w.detach()).mean(),
    "a matrix on the right": lambda w, n: (column(n) @ w[None]).mean(),
    "a matrix on the left": lambda w, n: (w[:, None] @ column(n).T).mean(),
    "a vector": lambda w, n: (column(n).repeat(2, 1) @ w).mean() / 2,
    "einsum": lambda w, n: np.einsum("ik,j->ij", column(n), w).mean(),
    "an embedding": lambda w, n: w[None][np.zeros(n, int)].mean(),
    "tile": lambda w, n: np.tile(w, n).mean(),
}


@pytest.mark.parametrize("n", [LONG - 1, LONG + 1, 1_000_003])
@pytest.mark.parametrize("name", MEANS)
def test_a_long_sum(name, n):
    w = mg.Tensor(np.float32([1, 2]), requires_grad=True)
    MEANS[name](w, n).backward()
    np.testing.assert_allclose(w.grad, np.float32([0.5, 0.5]), rtol=1e-4, strict=True)


@pytest.mark.parametrize("n", [LONG - 1, LONG, 40_000])
@pytest.mark.parametrize("use", [lambda w: w, lambda w: w[0]])
def test_a_weight_that_a_loop_uses_often(use, n):
    w = mg.Tensor(np.float32([1]), requires_grad=True)
    (gradient,) = mg.grad(lambda w: sum(use(w) for _ in range(n)).sum() * 0.1)(w.data)
    assert gradient.dtype == np.float32
    assert gradient == pytest.approx(n / 10, rel=1e-4)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: mg.logsumexp(x, 0).sum(),
        lambda x: mg.log_softmax(x, 0)[0].sum(),
        lambda x: mg.softmax(x, 0)[0].sum(),
        lambda x: np.linalg.norm(x, axis=0).sum(),
        lambda x: np.cumsum(x, 0).mean(),
    ],
)
def test_the_sums_inside_a_rule(f):
    x = np.tile([[0.3, 0.1], [0.1, 0.7]], (500_000, 1))
    np.testing.assert_allclose(mg.grad(f)(np.float32(x)), mg.grad(f)(x), rtol=1e-5)
