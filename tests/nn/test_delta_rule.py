"""The engine against the delta rule, coded here with loops and thresholds as in the textbooks."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import minigrad as mg
from minigrad import nn, optim

ACTIVATIONS = {
    "sigmoid": (lambda net: 1 / (1 + math.exp(-net)), lambda y: y * (1 - y)),
    "tanh": (math.tanh, lambda y: 1 - y * y),
}


@st.composite
def problems(draw):
    n, m, k, samples = (draw(st.integers(1, 4)) for _ in range(4))
    shapes = (n, m), (m,), (m, k), (k,), (samples, n), (samples, k)
    arrays = [
        draw(hnp.arrays(float, s, elements=st.floats(-2, 2), fill=st.nothing())) for s in shapes
    ]
    return draw(st.sampled_from(list(ACTIVATIONS))), draw(st.floats(0.01, 2)), *arrays


def delta_rule(name, eta, v, a, w, b, X, D):
    """Return δ_k and δ_j for each sample, then Δv, Δa, Δw and Δb summed over the samples."""
    f, slope = ACTIVATIONS[name]
    inputs, hidden, outputs = range(len(v)), range(len(a)), range(len(b))
    deltas_k, deltas_j, (dv, da, dw, db) = [], [], map(np.zeros_like, (v, a, w, b))
    for x, d in zip(X, D, strict=True):
        y = [f(sum(v[i, j] * x[i] for i in inputs) - a[j]) for j in hidden]
        o = [f(sum(w[j, k] * y[j] for j in hidden) - b[k]) for k in outputs]
        delta_k = [(d[k] - o[k]) * slope(o[k]) for k in outputs]
        delta_j = [sum(delta_k[k] * w[j, k] for k in outputs) * slope(y[j]) for j in hidden]
        for k in outputs:
            db[k] -= eta * delta_k[k]
            for j in hidden:
                dw[j, k] += eta * delta_k[k] * y[j]
        for j in hidden:
            da[j] -= eta * delta_j[j]
            for i in inputs:
                dv[i, j] += eta * delta_j[j] * x[i]
        deltas_k.append(delta_k)
        deltas_j.append(delta_j)
    return deltas_k, deltas_j, dv, da, dw, db


def assert_all_equal(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)


@given(problems())
def test_from_matrices(problem):
    name, eta, *start, X, D = problem
    f, params = getattr(mg, name), [nn.Parameter(value) for value in start]
    v, a, w, b = params
    net_j = (X @ v - a).retain_grad()
    net_k = (f(net_j) @ w - b).retain_grad()
    nn.squared_error(f(net_k), D).backward()
    optim.SGD(params, eta).step()
    changes = [p.data - value for p, value in zip(params, start, strict=True)]
    assert_all_equal([-net_k.grad, -net_j.grad, *changes], delta_rule(*problem))


@given(problems())
def test_from_scalars(problem):
    name, eta, *start, X, D = problem

    def each(function, array, kind=float):
        return np.vectorize(function, otypes=[kind])(array)

    def scalars(array):
        boxes = np.empty(array.shape, object)
        for index, value in np.ndenumerate(array):
            boxes[index] = mg.scalar(value)
        return boxes

    def layer(inputs, weights, thresholds):
        return [
            sum(weight * x for weight, x in zip(column, inputs, strict=True)) - threshold
            for column, threshold in zip(weights.T, thresholds, strict=True)
        ]

    f, params = getattr(mg, name), [scalars(value) for value in start]
    v, a, w, b = params
    nets_j = [layer(x, v, a) for x in X]
    nets_k = [layer([f(net) for net in nets], w, b) for nets in nets_j]
    nn.squared_error([[f(net) for net in nets] for nets in nets_k], D).backward()
    optim.SGD([p for array in params for p in array.flat], eta).step()
    deltas = [[[-net.grad for net in nets] for nets in layer] for layer in (nets_k, nets_j)]
    changes = [each(mg.Tensor.item, p) - value for p, value in zip(params, start, strict=True)]
    assert_all_equal([*deltas, *changes], delta_rule(*problem))


@given(problems())
def test_bp_network(problem):
    name, eta, v, a, w, b, X, D = problem
    net = nn.BPNetwork([*v.shape, len(b)], hidden=name, output=name)
    start = dict(zip(net.state_dict(), (v.T, -a, w.T, -b), strict=True))
    net.load_state_dict(start)
    nn.squared_error(net(X), D).backward()
    optim.SGD(net.parameters(), eta).step()
    dv, da, dw, db = (value - start[path] for path, value in net.state_dict().items())
    assert_all_equal([dv.T, -da, dw.T, -db], delta_rule(*problem)[2:])
