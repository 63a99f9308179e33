"""Functions whose groups depend on the values, which the op table's small steps would change."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
from tests.science.test_programs import differences

X = np.array([[0.9, -1.3, 2.1], [0.47, 0.15, -0.6]])


@pytest.mark.parametrize(
    "f",
    [
        lambda x: [np.unique(x)],
        lambda x: np.unique(np.append(x, x[0]), True, True, True),
        lambda x: np.unique(x[:, [0, 1, 0]], return_counts=True, axis=-1),
        lambda x: np.histogram(x, 3, density=True),
        lambda x: np.histogram(x, "sturges"),
        lambda x: np.histogram(x, 4, (-1, 1), True, x**2),
        lambda x: np.histogram(X, 2, weights=x),
        lambda x: np.histogram(X, np.sort(x[0]) * 1.1, density=True),
        lambda x: [np.add.reduceat(x, [0, 0, 1]), np.add.reduceat(x, [2, 0], -1)],
    ],
)
def test_values_and_gradients(f):
    def total(x):
        return sum(np.sin(y.ravel() + np.arange(y.size)).sum() for y in f(x.reshape(X.shape)))

    for found, expected in zip(f(mg.Tensor(X, requires_grad=True)), f(X), strict=True):
        found = found.data if isinstance(found, mg.Tensor) else found
        assert_array_equal(found, expected, strict=True)
    assert_allclose(mg.grad(total)(X.ravel()), differences(total, X.ravel()), 1e-6, 1e-8)


def test_equal_entries_share_the_gradient_of_unique():
    slope = mg.grad(lambda x: np.unique(x) @ [1, 4])(np.array([2.0, 1.0, 2.0]))
    assert slope.tolist() == [2, 1, 2]
