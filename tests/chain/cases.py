"""Graphs that a lecture might show. Each function returns an output, a weight and names."""

import numpy as np

import minigrad as mg
from minigrad import nn


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def two_layers():
    W1, W2, b1 = (mg.Tensor(normal(*shape), True) for shape in [(3, 2), (2, 3), (3,)])
    x, y = np.array([1.0, 2.0]), np.array([1.0, 0.0])
    a1 = mg.sigmoid(z1 := W1 @ x + b1)
    y_hat = mg.sigmoid(z2 := W2 @ a1)
    C = np.sum((y_hat - y) ** 2) / 2
    return C, W1, locals()


def one_entry():
    out, weight, names = two_layers()
    return out, weight[0, 1], names


def wide_matrices():
    net = nn.BPNetwork([6, 6, 6, 6], rng=0)
    return 1e-6 * nn.squared_error(net(normal(6, 6)), np.eye(6)), None, None


def unrolled():
    outputs = nn.BPNetwork([2, 3, 3, 4], rng=0).unroll([0.5, 1.0])
    return nn.squared_error(outputs, np.eye(4)[0]), next(iter(outputs.weights.values())), None


def long_fractions():
    alpha, rate = mg.scalar(0.5, "alpha"), mg.scalar(2.0, "a_rather_long_learning_rate")
    top = np.sin(alpha * rate) + np.cos(rate) * rate + np.exp(rate * alpha)
    return top / (rate**2 + np.tanh(rate) + alpha * rate), alpha, None


def cnn():
    net = nn.Sequential(
        *(nn.Conv2d(1, 4, 3, rng=0), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(4, 8, 3, rng=0), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32, 10, rng=0)),
    )
    return nn.cross_entropy(net(normal(2, 1, 14, 14)), [1, 2]), net[0].weight, None


def lstm(steps=3):
    cell, state = nn.LSTMCell(3, 4, rng=0), None
    for x in normal(steps, 3):
        state = cell(x, state)
    return nn.mse_loss(nn.Linear(4, 1, rng=0)(state[0]), [1.0]), cell.weight_ih, None


def long_lstm():
    return lstm(12)


def one_lstm_step():
    return lstm(1)


def recurrent_numbers():
    w, h = mg.scalar(0.5), 0.1
    for t in range(8):
        h = np.tanh(w * h + t).named(f"h{t + 1}")
    return (h - 1) ** 2, w, locals()


def recurrent_with_outputs():
    W, V, h, out = mg.Tensor(normal(3, 3), True), mg.Tensor(normal(2, 3), True), np.ones(3), 0
    for x in normal(5, 3):
        h = np.tanh(W @ h + x)
        out = out + nn.cross_entropy(V @ h, 0)
    return out, W, locals()


def loop():
    k, u = mg.scalar(0.5), mg.Tensor(np.ones(20))
    for i in range(1, 20):
        u[i] = u[i - 1] * k + 1
    return (u**2).sum(), k, locals()


def views():
    A, w = mg.Tensor(normal(2, 3), True), mg.Tensor(normal(2), True)
    B = A * A
    B.T[1] = w
    B[0][1:] += w
    return (B**2).sum(), w, locals()
