"""XOR: the smallest problem that one layer cannot learn and two can."""

import numpy as np

from minigrad import nn, optim

X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
targets = np.array([0, 1, 1, 0])


def train(sizes):
    net = nn.BPNetwork(sizes, rng=0)
    optimizer = optim.SGD(net.parameters(), lr=0.5, momentum=0.9)
    for _ in range(1000):
        optimizer.zero_grad()
        nn.squared_error(net(X), targets).backward()
        optimizer.step()
    return net(X).data.ravel()


one_layer, two_layers = train([2, 1]), train([2, 4, 1])
print("targets   ", targets)
print("one layer ", one_layer.round(3))
print("two layers", two_layers.round(3))
