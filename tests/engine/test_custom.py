import copy

import numpy as np
import pytest
import scipy.special

import minigrad as mg
from tests.checks import gradient

X = np.array([0.5, -1.0, 2.0])
cube = mg.primitive(lambda x: x**3, lambda g, out, x: g * 3 * x**2, name="cube")


def test_it_works_in_backward_higher_orders_pictures_and_gradcheck():
    assert gradient(cube, X).tolist() == [0.75, 3, 12]
    assert mg.grad(mg.grad(mg.grad(copy.deepcopy(cube))))(1.0) == 6
    assert mg.gradcheck(cube, X, order=3).checked
    x = mg.scalar(2.0, "x")
    y = cube(x).named("y")
    assert "cube" in mg.draw(y).graph.source
    assert "3x²" in str(mg.explain(y, wrt=x)).replace("·", "")
    assert type(cube(X)) is np.ndarray


def test_rules_may_broadcast_and_take_options():
    op = mg.primitive(
        lambda a, b, k: k * a * b, lambda g, y, a, b, k: g * k * b, lambda g, y, a, b, k: g * k * a
    )
    a, b, k = mg.scalar(2.0), mg.Tensor(X, requires_grad=True), np.ones(3)
    y = op(a, b, k=k).sum()
    k[:] = 0
    y.backward()
    assert (a.grad, b.grad.tolist()) == (1.5, [2, 2, 2])
    with pytest.raises(TypeError, match="k= gets no gradient"):
        op(a, b, k=a)


def test_a_users_buffers_are_copied():
    buffer = np.zeros(3)
    op = mg.primitive(
        lambda x: np.exp(x, out=buffer), lambda g, y, x: np.multiply(g, y, out=buffer)
    )
    np.testing.assert_allclose(
        gradient(lambda x: op(x) + op(2 * x), X), np.exp(X) + 2 * np.exp(2 * X)
    )


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda g, out, x: g.sum(), r"rule of double for input 0 returned shape \(\), .* \(3,\)"),
        (lambda g, out, x: g[:, None] * x, r"double.*\(3, 3\)"),
        (lambda g, out, x: None, "rule of double"),
        (lambda g, out, x: np.multiply(g, 2, out=g), "read-only"),
        (None, "rule of double for input 0 is None"),
    ],
)
def test_a_bad_rule_is_named(rule, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gradient(mg.primitive(lambda x: 2 * x, rule, name="double"), X)


def test_a_gradient_cannot_slip_past_the_rules():
    w = mg.scalar(2.0)
    with pytest.raises(TypeError, match=r"scale.*arguments alone"):
        gradient(mg.primitive(lambda x: w * x, lambda g, out, x: g * w, name="scale"), X)
    op = mg.primitive(np.exp, lambda g, out, x: g.data * out)
    with pytest.raises(TypeError, match="must compute its result from g"):
        mg.jvp(op, (1.0,), (1.0,))


def test_a_rule_for_plain_arrays_gives_first_derivatives_only():
    ber, berp = scipy.special.ber, scipy.special.berp
    op = mg.primitive(ber, lambda g, out, x: np.asarray(g) * berp(x))
    np.testing.assert_allclose(mg.jacobian(lambda x: op(x * np.ones(9)))(1.0), berp(1))
    with pytest.raises(TypeError, match="berp has no gradient rule"):
        mg.hessian(op)(1.0)


@pytest.mark.parametrize("forward", [np.cbrt, lambda x: np.cbrt(x)])
def test_an_entrywise_op_ignores_unselected_entries(forward):
    op = mg.primitive(forward, lambda g, y, x: g / (3 * y**2), entrywise=forward is not np.cbrt)
    assert gradient(lambda x: op(x)[1:], [0.0, 1]).tolist() == [0, 1 / 3]


def saving_in_a_dict():
    saved = {}

    def forward(x):
        saved["x"] = x
        return x * x

    return mg.primitive(forward, lambda g, out, x: 2 * g * saved["x"])


def saving_in_a_name():
    slope = 0.0

    def forward(x):
        nonlocal slope
        slope = 2 * x
        return x * x

    def recalled():
        return slope

    return mg.primitive(forward, lambda g, out, x: g * recalled())


class SavingInAnObject:
    def forward(self, x):
        self.x = x
        return x * x

    def backward(self, g, out, x):
        return 2 * g * self.x

    def __call__(self, x):
        return mg.primitive(self.forward, self.backward)(x)


@pytest.mark.parametrize("make", [saving_in_a_dict, saving_in_a_name, SavingInAnObject])
def test_a_rule_may_read_what_its_forward_saved(make):
    square = make()

    def f(x):
        return square(x) + square(3 * x)

    assert gradient(f, 1.0) == mg.grad(f)(1.0) == mg.jvp(f, (1.0,), (1.0,))[1] == 20
    y = square(x := mg.scalar(1.0))
    square(5.0)
    y.backward()
    assert x.grad == 2
    with pytest.raises(TypeError, match="reads what its forward saved"):
        mg.hessian(square)(0.0)


def test_a_rule_whose_surroundings_have_changed_is_refused():
    ops = [mg.primitive(lambda x: k * x, lambda g, out, x: g * k) for k in [2]]  # noqa: B023
    assert mg.grad(mg.grad(lambda x: ops[0](x) * ops[0](x)))(1.0) == 8
    x, total = mg.scalar(1.0), 0
    for k in 2, 3:
        total = total + mg.primitive(lambda x: k * x, lambda g, out, x: g * k)(x)  # noqa: B023
    with pytest.raises(ValueError, match="another result for the same arguments"):
        total.backward()


def test_the_forward_of_a_rule_that_reads_only_its_arguments_runs_once():
    calls = []
    op = mg.primitive(lambda x: calls.append(x) or np.sin(x), lambda g, out, x: g * np.cos(x))
    mg.hessian(lambda x: op(op(x)))(1.0)
    assert len(calls) == 2


def test_a_saved_value_is_noticed_whatever_its_symmetry_or_its_place():
    saved = {}

    def softmax(x):
        saved["y"] = np.exp(x) / np.exp(x).sum()
        return saved["y"]

    def square(x, ctx):
        ctx["x"] = x
        return x * x

    op = mg.primitive(softmax, lambda g, out, x: saved["y"] * (g - np.sum(g * saved["y"])))
    by_keyword = mg.primitive(square, lambda g, out, x, ctx: 2 * g * ctx["x"])
    for f in op, lambda x: by_keyword(x, ctx={}):
        with pytest.raises(TypeError, match="reads what its forward saved"):
            mg.hessian(lambda x, f=f: f(x)[0])(np.array([0.3, 1.2]))


def test_a_rule_notices_any_change_to_what_it_reads():
    buffer, setting = np.zeros(1), [2.0]

    def sine(x):
        buffer[:] = np.cos(x)
        return np.sin(x)

    x = mg.scalar(1.0)
    y = mg.primitive(sine, lambda g, out, x: g * buffer[0])(x)
    z = mg.primitive(lambda x: setting[0] * x, lambda g, out, x: g * setting[0])(x)
    sine(2.0)
    setting[0] = 5.0
    y.backward()
    assert x.grad == np.cos(1)
    with pytest.raises(ValueError, match="reads from outside has changed"):
        z.backward()


def test_a_random_op_whose_rule_reads_a_setting_runs_once():
    rng, slope = np.random.default_rng(0), 0.5
    noisy = mg.primitive(lambda x: x + rng.random(), lambda g, out, x: g * slope)
    assert mg.grad(lambda x: noisy(x) + noisy(x))(1.0) == 1
