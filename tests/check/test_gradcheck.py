"""The checker passes what is right, and catches and explains what is wrong."""

import math

import numpy as np
import pytest
from hypothesis import given

import minigrad as mg
from minigrad import nn
from minigrad.check import strategies

rng = np.random.default_rng(0)
X, A, LARGE = rng.normal(size=4), rng.normal(size=(3, 3)), rng.normal(size=(40, 40))


def sine(slope):
    return mg.primitive(np.sin, lambda g, out, x: g * slope(x))


@pytest.mark.parametrize("x", [X, X.astype(np.float32), LARGE, 1e-9, 1e5, [1, 2]])
def test_it_tells_right_from_off_by_1e_5(x):
    x = np.asarray(x)
    assert mg.gradcheck(sine(np.cos), x).checked
    with pytest.raises(mg.GradientError, match="derivatives are wrong") as caught:
        mg.gradcheck(sine(lambda x: np.cos(x) * (1 + 1e-5)), x)
    assert caught.value.slips == []
    assert "hint" not in str(caught.value)


@given(strategies.arrays(strategies.shapes(0, 2), 1e-3, 50))
def test_right_functions_pass(x):
    assert mg.gradcheck(lambda x: np.log(x) * np.sin(x).sum(), x).kinks == 0


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.exp(x.astype(np.float32)).sum(),
        lambda x: mg.softmax(x).sum(),
        lambda x: (x - x.mean()).sum(),
        lambda x: {"a": [x * 1e-12], "b": 1e12 * x},
        lambda x: np.exp(-(((x - X - 1e-6) / 1e-6) ** 2)),
    ],
)
def test_rounding_and_scale_raise_no_false_alarm(f):
    assert mg.gradcheck(f, X, order=2).checked


def test_one_entry_of_the_jacobian_is_enough():
    wrong = np.array(A)
    wrong[2, 0] *= 1 + 1e-5
    with pytest.raises(AssertionError, match=r"1 of 9 .*\n.*\n  out\[2\] by x\[0\]"):
        mg.gradcheck(mg.primitive(lambda x: A @ x, lambda g, out, x: g @ wrong), X[:3])


def test_it_checks_to_the_order_asked():
    op = sine(mg.primitive(np.cos, lambda g, out, x: g * np.sin(x)))
    mg.gradcheck(op, X)
    with pytest.raises(mg.GradientError, match=r"(?s)of order 2.*wrong sign"):
        mg.gradcheck(op, X, order=2)


def test_the_report_says_what_was_left_out():
    report = str(mg.gradcheck(lambda w, rows: np.tanh(w)[rows], LARGE, np.arange(9)))
    assert "w is large: checked along 8 random directions" in report
    assert "held fixed, as whole numbers: rows" in report
    assert "limits the check" in str(mg.gradcheck(lambda x: 1e9 + np.sin(x), 1.0))
    assert "no finite slope at x[0]" in str(mg.gradcheck(np.sqrt, np.array([0.0, 1])))


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (mg.relu, [0, 1e-7]),
        (np.max, [4, 1, 4]),
        (np.median, [1, 1, 1]),
        (np.sign, 0),
        (np.floor, 1),
    ],
)
def test_a_kink_is_no_fault(f, x):
    report = mg.gradcheck(f, np.array(x, float), order=2)
    assert report.kinks
    assert "a kink at" in str(report)


@pytest.mark.parametrize("slope", [lambda x: 2 * np.sign(x), lambda x: np.where(x, np.sign(x), 5)])
def test_a_kink_hides_no_fault(slope):
    with pytest.raises(mg.GradientError):
        mg.gradcheck(mg.primitive(np.abs, lambda g, out, x: g * slope(x)), 0.0)


def test_a_special_case_at_a_smooth_point_is_a_fault():
    with pytest.raises(mg.GradientError, match="are 0"):
        mg.gradcheck(lambda x: np.where(x == 0, 0, x), 0.0)


def test_parameters_are_checked_and_left_as_they_were():
    net, labels = nn.BPNetwork([3, 2, 2]).astype(np.float32), np.array([0, 1, 1])
    net(A).sum().backward()
    before = [(p.data.copy(), p.grad.copy()) for p in net.parameters()]
    assert mg.gradcheck(net, A).inputs[:2] == ["layers.0.weight", "layers.0.bias"]
    assert len(mg.gradcheck(lambda: nn.cross_entropy(net.logits(A), labels)).inputs) == 4
    for p, (value, grad) in zip(net.parameters(), before, strict=True):
        np.testing.assert_array_equal(p.data, value, strict=True)
        np.testing.assert_array_equal(p.grad, grad, strict=True)


def test_a_parameter_that_is_cut_off_is_caught():
    class Leaky(nn.Linear):
        def forward(self, x):
            return x @ self.weight.T + self.bias.data

    with pytest.raises(mg.GradientError, match="hint for bias: the wrong entries are 0"):
        mg.gradcheck(Leaky(3, 2), A)


def plain_loss(w, b):
    return math.fsum(np.array(A * w).ravel()) + math.exp(b)


@pytest.mark.parametrize(
    ("by_hand", "message"),
    [
        (lambda w, b: (-A, np.exp(b)), "hint for w: wrong sign\nright: b"),
        (lambda w, b: (A.T, None), r"w\[0, 1\].*(?s:.*)hint for w: transposed"),
        (lambda w, b: (A, 2 * np.exp(b)), "right: w\nno known slip"),
        (lambda w, b: (A[0], None), r"shape \(3,\), not \(3, 3\)"),
        (lambda w, b: (A, np.nan), "NaN"),
    ],
)
def test_it_marks_hand_derived_gradients(by_hand, message):
    assert mg.gradcheck(plain_loss, A, 1, against=lambda w, b: (A, np.exp(b))).checked == 10
    with pytest.raises(mg.GradientError, match=message):
        mg.gradcheck(plain_loss, A, 1, against=by_hand)


def test_hand_derived_gradients_of_a_module_and_of_a_list():
    def by_hand(layer, x):
        return [np.tile(x, (2, 1)), np.ones(2)], None

    assert mg.gradcheck(lambda m, x: m(x).sum(), nn.Linear(4, 2), X, against=by_hand).checked == 10
    assert mg.gradcheck(math.prod, [2.0, 3.0], against=lambda w: np.array(w[::-1])).checked == 2
    with pytest.raises(mg.GradientError, match="transposing the gradient"):
        mg.gradcheck(np.sum, A[:2], against=lambda w: np.ones((3, 2)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.gradcheck(lambda x: x * rng.random(), X), "two results"),
        (lambda: mg.gradcheck(lambda x: 1e20 + x, 1.0), "can tell nothing"),
        (lambda: mg.gradcheck(np.log, -1.0), "can tell nothing"),
        (lambda: mg.gradcheck(lambda: 1.0), "nothing to check"),
        (lambda: mg.gradcheck(np.sin, X, order=0), "order"),
        (lambda: mg.gradcheck(np.sin, X, against=np.cos), "one number"),
        (lambda: mg.gradcheck(plain_loss, A, 1.0, against=lambda w, b: A), "tuple.*w, b"),
    ],
)
def test_a_check_that_could_not_fail_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(
    strategies.operands(strategies.broadcastable_shapes(2), 1, 2), strategies.matrices((2, 3, 2))
)
def test_the_strategies_keep_their_promises(operands, matrices):
    entries = np.sort(np.concatenate([[1, 2], *operands], axis=None))
    assert (entries[0], entries[-1]) == (1, 2)
    assert np.diff(entries).min() > 1e-3
    np.broadcast_arrays(*operands)
    assert np.linalg.cond(matrices).max() < 3


@pytest.mark.parametrize("slope", [np.ones_like, np.zeros_like])
def test_a_kink_is_checked_on_both_sides(slope):
    with pytest.raises(mg.GradientError, match="just beside"):
        mg.gradcheck(lambda x: np.maximum(x, 0).sum(), np.zeros(3), against=slope)


def test_a_function_that_returns_nothing_does_not_pass():
    with pytest.raises(TypeError, match="returned None"):
        mg.gradcheck(lambda x: None, 1.0)


def test_a_slope_that_rounding_drowns_is_reported():
    assert "rounding limits" in str(mg.gradcheck(lambda x: np.exp(x).sum(), np.array([30.0, 0])))


@pytest.mark.parametrize("other", [np.float64, np.array(["cat", "dog"])])
def test_arguments_that_are_not_numbers_are_passed_on(other):
    assert mg.gradcheck(lambda x, other: x**2, 1.0, other).checked == 1


@pytest.mark.parametrize(
    ("f", "x"),
    [
        (lambda x: np.tanh(1e12 * x), 0.0),
        (lambda x: np.tanh(1e200 * x).sum(), np.zeros(300)),
        (lambda x: mg.sigmoid(1e20 * (x - 1)), 1.0),
        (lambda x: np.sin(1e12 * x), 1.0),
        (lambda x: 1 + x * np.exp(-((1e4 * x) ** 2)), 0.0),
    ],
)
def test_a_function_finer_than_the_steps_is_no_fault(f, x):
    with pytest.raises(ValueError, match="cannot tell the slope by x"):
        mg.gradcheck(f, x)


def test_a_fine_function_hides_no_fault_that_can_be_seen():
    with pytest.raises(mg.GradientError):
        mg.gradcheck(lambda x: np.tanh(1e6 * x), 0.0, against=lambda x: 2e6 / np.cosh(1e6 * x) ** 2)
    with pytest.raises(mg.GradientError, match="hint for b"):
        mg.gradcheck(lambda a, b: np.tanh(1e12 * a) + b.data, 0.0, 1.0)
