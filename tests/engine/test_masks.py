"""Entries that were not selected do not count; a real NaN stays, and is explained."""

import warnings

import numpy as np
import pytest
from numpy import nan

import minigrad as mg
from minigrad import nn
from tests.checks import gradient

pytestmark = pytest.mark.filterwarnings("ignore:.* encountered in")  # NumPy's, in the forward pass

UNSELECTED = {
    "where": (lambda x: np.where(x > 0, np.sqrt(x), 2 * x), [-1, 0, 4], [2, 2, 0.25]),
    "where, on a scalar": (lambda x: np.where(x > 0, np.sqrt(x), 2 * x), -1, 2),
    "x log x": (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 1], [0, 1]),
    "a shared divisor": (lambda s: np.where([False, True], np.array([nan, 4]) / s, 0), 2, -1),
    "a slice": (lambda x: np.sqrt(x)[1:], [0, 4], [0, 0.25]),
    "a mask": (lambda x: np.log(x)[x > 0], [0, 4], [0, 0.25]),
    "maximum": (lambda x: np.maximum(np.log(x), -5), [0, 4], [0, 0.25]),
    "max": (lambda x: np.sqrt(x).max(), [0, 4], [0, 0.25]),
    "relu after": (lambda x: mg.relu(np.log(x)), [0, 4], [0, 0.25]),
    "relu before": (lambda x: np.sqrt(mg.relu(x)), [-1, 4], [0, 0.25]),
    "a row of a sum": (lambda x: np.sqrt(x).sum(1)[1], [[0, 0], [4, 4]], [[0, 0], [0.25, 0.25]]),
    "after moves": (lambda x: np.stack([np.sqrt(x), x]).T.reshape(-1)[1:3], [0, 4], [1, 0.25]),
    "a row of a product": (
        lambda x: (np.sqrt(x) @ [1, 2])[1],
        [[0, 0], [4, 4]],
        [[0, 0], [0.25, 0.5]],
    ),
    "a row of missing data": (lambda w: (np.array([[nan, 1], [2, 3]]) @ w)[1], [1, 1], [2, 3]),
    "nansum": (lambda x: np.nansum(np.sqrt(x)), [-1, 4], [0, 0.25]),
    "clip": (lambda x: np.clip(np.log(x), -5, 5), [0, 4], [0, 0.25]),
    "sort": (lambda x: np.sort(np.sqrt(x))[1], [4, 0], [0.25, 0]),
    "a triangle": (lambda x: np.tril(np.sqrt(x)), [[4, 0]], [[0.25, 0]]),
    "the start of a running sum": (lambda x: np.sqrt(x).cumsum()[0], [4, 0], [0.25, 0]),
    "the start of a running product": (lambda x: np.sqrt(x).cumprod()[0], [4, -1], [0.25, 0]),
    "a row of a norm": (
        lambda x: np.linalg.norm(np.sqrt(x), axis=1)[0],
        [[4], [-1]],
        [[0.25], [0]],
    ),
    "a window": (lambda x: np.convolve(np.sqrt(x), [1, 2])[0], [4, 0], [0.25, 0]),
    "einsum's diagonal": (lambda x: np.einsum("ii", np.sqrt(x)), 4 * np.eye(2), np.eye(2) / 4),
    "one of a stack of matrices": (
        lambda x: np.linalg.slogdet(x)[1][0],
        [[[2]], [[0]]],
        [[[0.5]], [[0]]],
    ),
    "a row of a softmax": (
        lambda x: mg.softmax(np.log(x))[1, 0],
        [[0, 0], [1, 1]],
        [[0, 0], [0.25, -0.25]],
    ),
}


@pytest.mark.parametrize("name", UNSELECTED)
def test_unselected_entries_do_not_count(name):
    f, x, expected = UNSELECTED[name]
    np.testing.assert_allclose(gradient(f, x), expected, rtol=1e-14)


def test_a_network_ignores_rows_that_the_loss_leaves_out():
    net, X = nn.BPNetwork([2, 3, 1], hidden="relu"), np.array([[nan, 1], [2, 3]])
    net(X[1:]).sum().backward()
    expected = [p.grad for p in net.parameters()]
    net.zero_grad()
    net(X)[1:].sum().backward()
    for p, grad in zip(net.parameters(), expected, strict=True):
        np.testing.assert_allclose(p.grad, grad)


def test_a_zero_in_the_seed_leaves_an_entry_out():
    x = mg.Tensor([0.0, 4.0], requires_grad=True)
    np.sqrt(x).backward([0, 1])
    assert x.grad.tolist() == [0, 0.25]


REAL = {
    "zero times infinity": (lambda x: np.sqrt(x) ** 2, 0.0, r"sqrt\(0\.\)"),
    "a zero factor is no selection": (lambda x: 0 * np.sqrt(x), 0.0, r"sqrt\(0\.\)"),
    "one entry": (lambda x: np.sqrt(x) ** 2, [1.0, 0.0], r"sqrt\(0\.\), at index \[1\]"),
    "made going forward": (lambda x: np.exp(np.log(x) * 2), [1.0, -3.0], r"log\(-3\.\)"),
    "through a product": (lambda x: (np.log(x) @ [1, 2]) ** 2, [1.0, -3.0], r"log\(-3\.\)"),
    "infinities that cancel": (lambda x: np.sqrt(x) - np.sqrt(x), 0.0, r"sqrt\(0\.\)"),
    "not the unselected one": (
        lambda x: np.where(x > 5, np.log(x), 0) + np.sqrt(x) ** 2,
        0.0,
        r"sqrt\(0\.\)",
    ),
    "in the data": (lambda x: x * np.array([1, nan]), [1.0, 2.0], r"multiply\(2\., nan\)"),
}


@pytest.mark.parametrize("name", REAL)
def test_a_real_nan_stays_and_is_explained(name):
    f, value, cause = REAL[name]
    x = mg.Tensor(value, requires_grad=True, name="depth")
    y = f(x).sum()
    with pytest.warns(RuntimeWarning, match=f"{cause}.*'depth'") as caught:
        y.backward()
    assert np.isnan(x.grad).any()
    assert [warning.filename for warning in caught] == [__file__]


def test_a_nan_warning_turned_into_an_error_changes_no_gradient():
    a, b = mg.scalar(0.0), mg.scalar(1.0)
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning):
        (b * 2 + np.sqrt(a) ** 2).backward()
    assert (a.grad, b.grad) == (None, None)


def test_an_overflow_on_the_way_is_explained():
    x = mg.Tensor(np.float32([-90, 1]), requires_grad=True)  # the true gradient is about [1, 0.27]
    with pytest.warns(RuntimeWarning, match=r"infinite: it began in log\(8\.\d+e-40\)"):
        np.log(mg.sigmoid(x)).sum().backward()


@pytest.mark.parametrize("f", [np.sqrt, np.log, np.cbrt, lambda x: x**0.5, lambda x: x * np.inf])
def test_an_infinite_gradient_is_explained(f):
    with pytest.warns(RuntimeWarning, match=r"a gradient is infinite: it began in \w+\(0\."):
        assert gradient(f, 0.0) == np.inf


def logistic(x):
    return 1 / (1 + np.exp(-x))


UNFELT = {
    "the logistic function": (logistic, -800, 0),
    "as a power": (lambda x: (1 + np.exp(-x)) ** -0.5, -1600, 0),
    "with a rate": (lambda k: 1 / (1 + k * np.exp(800 * k)), 1, 0),
    "tanh": (lambda x: 2 / (1 + np.exp(-2 * x)) - 1, -800, 0),
    "swish": (lambda x: x / (1 + np.exp(-x)), -800, 0),
    "mish": (lambda x: x * np.tanh(np.log(1 + np.exp(x))), 800, 1),
    "Gumbel's": (lambda x: np.exp(-np.exp(x)), 800, 0),
    "sech²": (lambda x: 1 / np.cosh(x) ** 2, 800, 0),
    "Hill's": (lambda x: 1 / (1 + x**400), 10, 0),
    "through a sum": (
        lambda x: 1 / (np.exp(x * np.ones(2, x.dtype)) @ np.ones(2, x.dtype)),
        800,
        0,
    ),
    "a guarded logarithm": (lambda x: np.log(logistic(x) + 1e-6), -800, 0),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", UNFELT)
def test_an_overflow_that_the_output_does_not_feel_does_not_count(name, dtype):
    f, x, slope = UNFELT[name]
    assert gradient(f, dtype(x)) == mg.jvp(f, (dtype(x),), (1,))[1] == slope
    assert mg.hessian(f)(dtype(x)) == 0
    assert mg.compile(mg.grad(f))(dtype(x)) == slope


def test_the_other_entries_keep_their_gradients_beside_an_overflow():
    assert gradient(lambda w: logistic(np.array([[-800.0], [1]]) @ w - [0, 1]), [1.0]) == [0.25]


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.log(1 + np.exp(x)), 800),
        (lambda x: 1 / np.log(1 + np.exp(x)), 800),
        (lambda x: np.log(logistic(x)), -800),
        (lambda x: np.exp(x) ** -0.001, 800),
        (lambda x: 1 / (1 + 1 / x), 0),
        (lambda x: 1 / (1 + 1 / x), 1e-320),
        (lambda x: np.exp(np.log(x)), 0),
    ],
)
def test_a_pole_or_an_overflow_that_shows_is_loud(f, x):
    with pytest.warns(RuntimeWarning, match="a gradient is NaN"):
        assert np.isnan(gradient(f, x))
