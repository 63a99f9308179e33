"""A single sigmoid layer learns AND and OR. Each step of the engine is the delta rule's."""

import numpy as np

import minigrad as mg
from minigrad import nn

X = np.array([[0, 0, -1], [0, 1, -1], [1, 0, -1], [1, 1, -1]])  # the −1 carries the threshold
t = np.array([[0, 0], [0, 1], [0, 1], [1, 1]])
rate = 2.0

W = mg.Tensor(np.zeros((3, 2)), requires_grad=True)
W_by_hand = np.zeros((3, 2))

for _ in range(1000):
    nn.squared_error(mg.sigmoid(X @ W), t).backward()
    W.data -= rate * W.grad

    y = 1 / (1 + np.exp(-X @ W_by_hand))
    delta = (t - y) * y * (1 - y)
    W_by_hand += rate * X.T @ delta

outputs = mg.sigmoid(X @ W).data
print("AND and OR:", outputs.round(2), sep="\n")
print(f"largest gap between the two sets of weights: {np.abs(W.data - W_by_hand).max():.1e}")
