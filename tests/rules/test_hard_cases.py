"""Zeros, ties, extremes and awkward shapes. Each value is the gradient of the result's sum."""

import numpy as np
import pytest
from numpy import inf, nan

import minigrad as mg
from minigrad import nn
from tests.checks import gradient

CASES = {
    "reuse": (lambda x: (b := x * x) * b + b, 2.0, 36),
    "repeated reads": (lambda x: x[[0, 0, 2]], [1.0, 2, 3], [2, 0, 1]),
    "an empty list of indices": (lambda x: x[[]], [1.0, 2], [0, 0]),
    "a tensor of indices": (lambda x: x[mg.Tensor([1, 1])], [1.0, 2], [0, 2]),
    "a mask from a comparison": (lambda x: x[x > 1], [1.0, 2], [0, 1]),
    "a branch that broadcasts": (lambda x: np.where([True, False, True], x, 0), [5.0], [2]),
    "a tensor as the condition": (lambda x: np.where(x, x, 3 * x), [0.0, 2], [3, 1]),
    "a vector in matmul": (lambda x: x @ [5, 7], np.ones((3, 2)), [[5, 7]] * 3),
    "an array on the left": (lambda x: np.array([2.0, 3]) * x, 1.0, 5),
    "powers at zero": (lambda x: x ** [0.0, 1, 2], 0.0, 1),
    "the zeroth power": (lambda x: x**0, [0.0, 2], [0, 0]),
    "unsigned exponents": (lambda x: x ** np.uint8([0, 1, 2]), 30.0, 61),
    "zero to a power": (lambda x: 0.0**x, [0.5, 2], [0, 0]),
    "a narrow base": (lambda x: np.uint8([3]) ** x, 2.0, 9 * np.log(3)),
    "a float32 base": (lambda x: np.float32([3]) ** x, 2.0, 9 * np.log(3)),
    "a tiny divisor": (lambda x: 1e-200 / x, 1e-200, -1e200),
    "abs at zero": (abs, 0.0, 0),
    "relu at zero": (mg.relu, 0.0, 0),
    "sqrt at zero": (np.sqrt, 0.0, inf),
    "ties in max": (np.max, [4.0, 1, 4], [0.5, 0, 0.5]),
    "ties in min, by row": (lambda x: x.min(-1), [[1.0, 1], [2, 1]], [[0.5, 0.5], [0, 1]]),
    "infinite ties": (np.max, [-inf, -inf], [0.5, 0.5]),
    "a tie with itself": (lambda x: np.maximum(x, x), 3.0, 1),
    "a tie with a number": (lambda x: np.minimum(x, 3), 3.0, 0.5),
    "max picks a NaN": (np.max, [1.0, nan], [0, 1]),
    "sigmoid's tails": (mg.sigmoid, [-1e4, 1e4], [0, 0]),
    "softplus's tails": (mg.softplus, [-1e4, 0, 1e4], [0, 0.5, 1]),
    "a confident mistake": (lambda z: nn.cross_entropy(z, [0]), [[0.0, 800]], [[-1, 1]]),
    "a class ruled out": (lambda z: nn.cross_entropy(z, [0]), [[0, 0, -inf]], [[-0.5, 0.5, 0]]),
    "huge logits": (mg.logsumexp, [1e300, 1e300], [0.5, 0.5]),
    "an infinite logit": (mg.logsumexp, [inf, 1], [1, 0]),
    "log of zero": (
        lambda x: mg.logsumexp(np.stack([mg.logsumexp(x[:2]), x[2]])),
        [-inf, -inf, 1],
        [0, 0, 1],
    ),
    "softmax past a masked entry": (lambda x: mg.softmax(x)[0], [0, 0, -inf], [0.25, -0.25, 0]),
}


@pytest.mark.parametrize("name", CASES)
def test_gradient(name):
    f, x, expected = CASES[name]
    np.testing.assert_allclose(gradient(f, x), expected, rtol=1e-14)


def test_fused_forms_stay_finite_and_exact():
    x = np.array([-1e4, -40, 1e4])
    np.testing.assert_allclose(mg.sigmoid(x), [0, np.exp(-40), 1], rtol=1e-14)
    np.testing.assert_allclose(mg.softplus(x), [0, np.exp(-40), 1e4], rtol=1e-14)
    assert nn.cross_entropy([[0, 800]], [0]).item() == 800
    assert mg.logsumexp(np.empty(0)) == -inf
    assert mg.sigmoid(np.uint8([200]))[0] == 1
