from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.optimize

import minigrad as mg
from minigrad import limits, nn
from minigrad.engine import tape

X = np.array([0.5, -1.0, 2.0])


def test_results_are_plain_private_and_of_the_arguments_dtype():
    a, b = mg.grad(lambda a, b: (a + b).sum(), (0, -1))(X, X.astype(np.float32))
    a *= 0
    assert (type(a), b.dtype, b.tolist()) == (np.ndarray, np.float32, [1, 1, 1])
    assert type(mg.grad(np.square)(3)) is np.float64
    assert type(mg.hessian(np.square)(3)) is np.float64


def test_containers_keep_their_structure():
    Pair = namedtuple("Pair", "a b")
    grads = mg.grad(lambda p: p["w"][0] * p["w"][1].a.sum())({"w": [2, Pair(X, None)], "idle": 1})
    assert (grads["idle"], grads["w"][0], grads["w"][1].b) == (0, 1.5, None)
    assert grads["w"][1].a.tolist() == [2, 2, 2]


def test_other_arguments_and_extra_results_pass_through():
    def f(label, x, *, scale):
        return scale * x**2, {"label": label, "double": 2 * x}

    assert mg.grad(f, 1, has_aux=True)("a", 3.0, scale=2) == (12, {"label": "a", "double": 6})
    (value, aux), _ = mg.value_and_grad(f, 1, has_aux=True)("a", 3.0, scale=2)
    assert (type(value), type(aux["double"])) == (np.float64, np.float64)


def test_a_constant_has_zero_derivatives():
    assert mg.grad(lambda x: 1)(X).tolist() == [0, 0, 0]
    assert mg.grad(mg.grad(mg.grad(np.square)))(1.0) == 0
    assert not mg.jacobian(lambda x: np.ones(9))(X).any()
    assert mg.jacobian(lambda x: x[:0])(X).shape == (0, 3)


def test_nested_derivatives_keep_their_variables_apart():
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert mg.grad(lambda x: x * mg.grad(lambda y: x + y)(x))(1.0) == 1
    assert mg.grad(lambda x: mg.jvp(lambda y: x * y**2, (x,), (x,))[1])(2.0) == 24
    assert mg.grad(lambda x: mg.value_and_grad(lambda y: x * x)(x)[0])(3.0) == 6
    assert type(mg.grad(lambda x: mg.grad(lambda y: x * y * y)(2.0))(1.0)) is np.float64


def test_a_pullback_is_linear_also_at_zero():
    _, pull = mg.vjp(np.exp, X)
    np.testing.assert_allclose(mg.jacobian(lambda v: pull(v)[0])(0 * X), np.diag(np.exp(X)))


def test_a_derivative_can_be_part_of_a_loss():
    w = mg.scalar(3.0)
    slope = mg.grad(lambda x: w * x**2)(2.0)
    assert w.grad is None
    w.data = 100.0  # too late to matter
    (slope**2).backward()
    assert w.grad == 96
    with mg.no_grad():
        assert type(mg.grad(lambda x: w * x**2)(2.0)) is np.float64


def test_a_later_pull_uses_the_values_of_the_call():
    w, x = mg.scalar(3.0), X.copy()
    _, pull = mg.vjp(lambda x: (w * w * x * x).sum(), x)
    w.data, x[:] = 100.0, 0
    pull(1.0)[0].sum().backward()
    assert w.grad == 2 * 3 * 2 * X.sum()


def test_the_derivative_of_a_network_by_its_input_has_right_gradients():
    net = nn.BPNetwork([1, 3, 1], hidden="tanh")
    slope = mg.grad(lambda x: net(x).sum())
    assert len(mg.gradcheck(lambda: slope(X[:, None])).inputs) == 4


@pytest.mark.parametrize("outputs", [1, 40])
def test_both_modes_give_the_same_blocks(outputs):
    t = np.arange(2.0 * outputs).reshape(outputs, 2)
    blocks = mg.jacobian(lambda a, b: {"y": a * t * b, "z": a**2}, (0, 1))(2.0, X[:2])
    np.testing.assert_array_equal(blocks["y"][0], t * X[:2], strict=True)
    np.testing.assert_array_equal(blocks["y"][1], 2 * t[..., None] * np.eye(2), strict=True)
    assert (type(blocks["z"][0]), blocks["z"][0], blocks["z"][1].tolist()) == (
        np.float64,
        4,
        [0, 0],
    )


def test_the_number_of_sweeps_follows_the_smaller_side(monkeypatch):
    calls, sweep = [], tape.sweep
    monkeypatch.setattr(tape, "sweep", lambda *args: calls.append(1) or sweep(*args))
    A = np.ones((2000, 3))
    assert mg.jacobian(lambda x: A @ x)(X).shape == (2000, 3)
    assert mg.jacobian(lambda x: x @ A)(A[:, 0]).shape == (3, 2000)
    assert len(calls) == 2 + 1  # forwards, the first sweep is there to be transposed


def test_an_infinite_slope_stays_in_its_own_entry_in_both_modes():
    for copies in 1, 9:
        with pytest.warns(RuntimeWarning, match=r"infinite: it began in sqrt\(0\.\)"):
            rows = mg.jacobian(lambda x, n=copies: np.tile(np.sqrt(x), n))(np.array([0.0, 4]))
        assert rows[:2].tolist() == [[np.inf, 0], [0, 0.25]]


def test_an_unselected_entry_does_not_count_at_second_order():
    hessian = mg.hessian(lambda x: np.where(x > 0, x**1.5, x * x).sum())(np.array([0.0, 1]))
    assert hessian.tolist() == [[2, 0], [0, 0.75]]


@pytest.mark.parametrize("transform", [mg.grad, lambda f: lambda x: mg.jvp(f, (x,), (1.0,))[1]])
def test_a_real_nan_names_the_op_and_the_argument(transform):
    with pytest.warns(RuntimeWarning, match=r"sqrt\(0\.\).*'depth'"):
        assert np.isnan(transform(lambda depth: np.sqrt(depth) ** 2)(0.0))


def test_results_go_straight_into_scipy():
    t = np.linspace(0, 1, 30)

    def residuals(p):
        return p[0] * np.exp(p[1] * t) - 2 * np.exp(-t)

    found = scipy.optimize.least_squares(residuals, [1, 0], mg.jacobian(residuals))
    np.testing.assert_allclose(found.x, [2, -1])
    cost = mg.value_and_grad(lambda p: np.sum(residuals(p) ** 2))
    np.testing.assert_allclose(scipy.optimize.minimize(cost, [1, 0], jac=True).x, [2, -1], 1e-4)


def into_a_plain_array(x):
    np.zeros(3)[0] = x[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.grad(np.sin)(X), r"single number, not shape \(3,\).*jacobian"),
        (lambda: mg.grad(lambda x: None)(X), "not a NoneType"),
        (lambda: mg.grad(np.sum, 1)(X), "argnums=1"),
        (lambda: mg.grad(np.add, (0, 0))(1, 2), "different"),
        (lambda: mg.grad(np.sum, has_aux=True)(X), "must return a pair"),
        (lambda: mg.grad(lambda p: 1)({"unit": "kg"}), r"p\['unit'\].*text"),
        (lambda: mg.grad(np.sum)(X * 1j), "complex"),
        (lambda: mg.jvp(np.sin, X, X), "tuple of arguments"),
        (lambda: mg.jvp(np.sin, (X,), (1.0,)), r"tangents\[0\] must have shape \(3,\)"),
        (lambda: mg.vjp(lambda x: {"a": x}, X)[1](X), "dict with the keys"),
        (lambda: mg.grad(into_a_plain_array)(X), "zeros_like"),
        (
            lambda: mg.grad(lambda x: np.quantile(x, 0.5, overwrite_input=True))(X),
            "quantile.*overwrite",
        ),
        (lambda: mg.grad(lambda x: np.pad(x, 1, "mean"))(X), "np.pad.*modes"),
        (lambda: mg.grad(scipy.special.dawsn)(1.0), "dawsn has no gradient rule"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_item_and_tolist_keep_a_transforms_derivative():
    x = np.array([1.0, 2.0])
    assert mg.grad(lambda x: (x @ x).item())(x).tolist() == [2, 4]
    assert mg.grad(lambda x: sum(y * y for y in x[None].tolist()[0]))(x).tolist() == [2, 4]
    assert mg.hessian(lambda x: x.item() ** 3)(2.0) == 12
    assert mg.grad(lambda a: mg.grad(lambda b: a.item() * b.item())(1.0))(3.0) == 1
    assert mg.compile(mg.grad(lambda x: (x @ x).item()))(x).tolist() == [2, 4]
    with ThreadPoolExecutor(1) as pool:
        assert mg.grad(lambda x: pool.submit((x * x).item).result())(3.0) == 6
    assert mg.grad(lambda x: x * x.data + x * x.detach().item())(3.0) == 6


def test_item_is_a_plain_number_where_no_transform_needs_more():
    w, log = mg.scalar(2.0), []

    def f(x):
        log.extend([(w * w).item(), (x * w).item()])
        with mg.no_grad():
            log.append(x.item())
        assert f"{log[1]:.1f}" == "6.0"
        with pytest.raises(TypeError, match=r"Use \.data for the value"):
            float(log[1])
        return x

    mg.grad(f)(3.0)
    assert (type(log[0]), type(log[2])) == (float, float)
    assert np.array(log).tolist() == [4, 6, 3]


def test_a_derivative_cannot_be_lost_in_an_assignment_to_data():
    w = mg.scalar(2.0)

    def f(x):
        w.data = x
        return w * w

    with pytest.raises(TypeError, match="would lose the derivative"):
        mg.grad(f)(3.0)


@pytest.mark.parametrize(
    ("derivative", "size", "message"),
    [
        (mg.hessian(np.sum), 10**6, r"Hessian for 1,000,000 inputs .*\(8,000 GB"),
        (mg.hessian(np.sin), 1001, "Hessian .* 1,003,003,001 entries"),
        (mg.jacobian(np.sin), 31623, "Jacobian .* 1,000,014,129 entries"),
    ],
)
def test_a_result_beyond_the_limit_is_refused(derivative, size, message):
    with pytest.raises(ValueError, match=message):
        derivative(np.ones(size))


def test_a_result_at_the_limit_is_computed(monkeypatch):
    monkeypatch.setattr(limits, "MOST_ENTRIES", 27)
    assert mg.hessian(np.sin)(np.ones(3)).size == 27


@pytest.mark.parametrize(
    "backward", [lambda w, x: (w * w * x).backward(), lambda w, x: (w * w).backward(x)]
)
def test_backward_cannot_take_a_value_out_of_a_transform(backward):
    def f(x, used):
        w = mg.scalar(1.0)
        backward(w, used(x))
        return w.grad * x

    with pytest.raises(TypeError, match=r"use mg\.grad here too"):
        mg.grad(f)(3.0, lambda x: x)
    assert mg.grad(f)(3.0, mg.Tensor.detach) == 6


def test_item_keeps_float32():
    assert mg.jvp(lambda x: x / x.max().item(), *[(np.ones(2, "f"),)] * 2)[0].dtype == np.float32
