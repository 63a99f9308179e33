"""Three slips from published back-propagation tutorials. Each network still seems to learn."""

import numpy as np

import minigrad as mg

x, target, rate = np.array([5.0, 10.0]), np.array([0.01, 0.99]), 0.5
V = np.array([[0.10, 0.15], [0.20, 0.25], [0.30, 0.35]])  # input to hidden
W = np.array([[0.40, 0.50, 0.60], [0.45, 0.55, 0.65]])  # hidden to output


def forward(V, W):
    h = 1 / (1 + np.exp(-(V @ x + 0.35)))
    o = 1 / (1 + np.exp(-(W @ h + 0.65)))
    return h, o


def error(V, W):
    _, o = forward(V, W)
    return np.sum((o - target) ** 2) / 2


def right(V, W):
    h, o = forward(V, W)
    delta = (o - target) * o * (1 - o)
    return np.outer(delta @ W * h * (1 - h), x), np.outer(delta, h)


def updated_weights(V, W, target=target):
    h, o = forward(V, W)
    delta = (o - target) * o * (1 - o)
    W -= rate * np.outer(delta, h)  # too early: the hidden layer's δ needs the old W
    return np.outer(delta @ W * h * (1 - h), x), np.outer(delta, h)


def wrong_target(V, W):
    return updated_weights(V, W, target=target[0])  # the first output's, for both


def wrong_index(V, W):
    h, o = forward(V, W)
    delta = (o - target) * o * (1 - o)
    hidden = delta @ W * h * (1 - h)
    return [[hidden[j] * x[0] for i in range(2)] for j in range(3)], np.outer(delta, h)  # x[i]


# The first two slips are changed rules, which gradcheck names. The third reads the wrong data.
verdicts = {}
for backprop in right, updated_weights, wrong_target, wrong_index:
    try:
        verdicts[backprop] = mg.gradcheck(error, V, W, against=backprop)
    except mg.GradientError as wrong:
        verdicts[backprop] = wrong
    w1 = V[0, 0] - rate * backprop(V, W.copy())[0][0][0]
    print(f"{backprop.__name__}: w1 = {w1:.6f} after one step\n{verdicts[backprop]}\n")
