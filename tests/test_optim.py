import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn, optim


@given(st.floats(0, 1), st.floats(0, 0.99))
def test_sgd_follows_its_formula(lr, momentum):
    value, velocity = np.array([1.0, -2.0]), 0
    p = nn.Parameter(value)
    optimizer = optim.SGD([p], lr, momentum)
    for _ in range(5):
        np.sin(p).sum().backward()
        optimizer.step()
        p.grad *= 0  # must not reach the velocity
        velocity = momentum * velocity + np.cos(value)
        value = value - lr * velocity
    np.testing.assert_allclose(p.data, value, rtol=1e-12)


def test_a_parameter_listed_twice_gets_one_update():
    w = mg.scalar(1.0)
    (w + w).backward()
    optim.SGD([w, w], lr=0.25).step()
    assert w.item() == 0.5


def test_a_forgotten_zero_grad_does_no_harm_to_an_unused_branch():
    def train(zero_grad):
        branches = [mg.scalar(1.0), mg.scalar(2.0)]
        optimizer = optim.SGD(branches, lr=0.1, momentum=0.5)
        for i in 0, 1, 1, 0:
            if zero_grad:
                optimizer.zero_grad()
            (branches[i] ** 2).backward()
            optimizer.step()
        return [w.item() for w in branches]

    assert train(False) == train(True)


def test_a_change_by_hand_before_the_step_keeps_the_gradient():
    w = mg.scalar(2.0)
    (3 * w).backward()
    w.data *= 0.5
    optim.SGD([w], lr=1).step()
    assert w.item() == -2


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda w: optim.SGD([], 0.1), "empty"),
        (lambda w: optim.SGD(w, 0.1), "list of tensors"),
        (lambda w: optim.SGD(nn.Linear(1, 1), 0.1), r"parameters\(\)"),
        (lambda w: optim.SGD([w, w * 2], 0.1), r"params\[1\]"),
        (lambda w: optim.SGD([mg.Tensor(1.0)], 0.1), "requires_grad"),
        (lambda w: optim.SGD([w], -0.1), "lr .*-0.1"),
        (lambda w: optim.SGD([w], np.nan), "lr .*nan"),
        (lambda w: optim.SGD([w], 0.1, momentum="0.9"), "momentum"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build(mg.scalar(1.0))
