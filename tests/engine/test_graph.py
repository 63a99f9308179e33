"""Graphs of any shape and size."""

import gc
import operator
import tracemalloc
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn, optim
from minigrad.check import strategies
from minigrad.rules import indexing, products
from tests.checks import check_forward, check_jacobian

# Smooth and bounded, so that any composition suits finite differences.
STEPS = [
    operator.add,
    operator.sub,
    lambda a, b: np.tanh(a * b),
    lambda a, b: a / (1 + b * b),
    lambda a, b: np.sin(a) * np.cos(b),
    lambda a, b: mg.sigmoid(a) ** mg.sigmoid(b),
    lambda a, b: np.log(1 + mg.softplus(a)) - b.mean(),
    lambda a, b: np.stack([a + b, a - b])[[1, 1, 0]].mean(0),
]


@given(
    st.lists(
        st.tuples(st.sampled_from(STEPS), st.integers(0, 30), st.integers(0, 30)), max_size=12
    ),
    strategies.broadcastable_shapes(3, 2, 1).flatmap(strategies.operands),
)
@settings(max_examples=settings().max_examples * 4)
def test_random_graphs_with_shared_nodes(program, args):
    def f(*values):
        values = list(values)
        for step, i, j in program:
            values.append(step(values[-1 - i % len(values)], values[-1 - j % len(values)]))
        return values[-1] + values[len(values) // 2]

    check_forward(f, f, args)
    check_jacobian(f, f, args)


def test_a_million_steps_deep():
    y = x = mg.scalar(1.0)
    for _ in range(1_000_000):
        y = y + x
    y.backward()
    del y
    assert x.grad == 1_000_001


def test_shared_nodes_are_visited_once():
    y = x = mg.scalar(1.0)
    for _ in range(100):
        y = y + y
    y.backward()
    assert x.grad == 2.0**100


def peak_bytes(run):
    tracemalloc.start()
    try:
        run()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_scalar_op_takes_under_500_bytes():
    def chain():
        y = x = mg.scalar(1.0)
        for _ in range(50_000):
            y = y + x
        y.backward()

    assert peak_bytes(chain) / 50_000 < 500


@pytest.mark.parametrize("kind", ["parameter", "lent parameter", "plain array", "slice"])
def test_a_matrix_used_100_times_is_held_once(kind):
    matrix = np.eye(300)
    weight = matrix if kind == "plain array" else nn.Parameter(matrix)
    loan = weight.data if kind == "lent parameter" else None

    def run():
        h = nn.Parameter(np.ones(300))
        for _ in range(100):
            h = (weight[:] if kind == "slice" else weight) @ h
        h.sum().backward()

    assert peak_bytes(run) < 6 * matrix.nbytes
    del loan


def test_memory_is_flat_while_training():
    net, X = nn.BPNetwork([2, 3, 1]), np.ones((4, 2))
    optimizer = optim.SGD(net.parameters(), lr=0.1, momentum=0.5)

    def train(steps):
        for _ in range(steps):
            nn.mse_loss(net(X), X[:, 0]).backward()
            optimizer.step()

    train(200)
    assert peak_bytes(lambda: train(2000)) < peak_bytes(lambda: train(200)) + 20_000


def test_a_graph_is_freed_without_the_cycle_collector():
    gc.disable()
    try:
        hidden = nn.Parameter(np.ones(3)).exp()
        value, out = weakref.ref(hidden.node.value), hidden.sum()
        out.backward()
        del hidden, out
        assert value() is None
    finally:
        gc.enable()


def test_no_gradient_is_computed_for_a_constant(monkeypatch):
    monkeypatch.setattr(products.matmul, "rules", (None, products.matmul.rules[1]))
    w = nn.Parameter([1.0, 2.0])
    (mg.Tensor(np.eye(2)) @ w + np.eye(2) @ w).sum().backward()
    assert w.grad.tolist() == [2, 2]


def test_a_loop_over_an_array_scatters_once(monkeypatch):
    calls, forward = [], indexing.scatter_add.forward
    monkeypatch.setattr(
        indexing.scatter_add, "forward", lambda *a, **k: calls.append(len(a)) or forward(*a, **k)
    )
    x = nn.Parameter(np.arange(50.0))
    sum(entry * entry for entry in x).backward()
    assert calls == [50]
    assert np.array_equal(x.grad, 2 * x.data)


@pytest.mark.parametrize("reads", [1, 2, 3, 7])
def test_shares_of_parts_and_of_the_whole_add_up(reads):
    x = mg.Tensor(np.ones(4), requires_grad=True)
    (sum(x[1:].sum() + x.sum() for _ in range(reads)) + x[0]).backward()
    assert x.grad.tolist() == [reads + 1] + [2 * reads] * 3
