"""A network solves u″ = −sin x with u(0) = u(π) = 0. It never sees the answer, which is sin x."""

import numpy as np

import minigrad as mg
from minigrad import nn, optim

net = nn.BPNetwork([1, 8, 1], hidden="tanh", output="linear", rng=0)


def u(x):
    return x * (np.pi - x) * net(x - np.pi / 2)  # zero at both ends, whatever the weights are


def derivative(f):
    return mg.grad(lambda x: f(x).sum())  # each row of f depends on its own row of x alone


points = np.linspace(0, np.pi, 32)[:, None]
optimizer = optim.SGD(net.parameters(), lr=0.005, momentum=0.98)
for step in range(1, 3001):
    loss = nn.mse_loss(derivative(derivative(u))(points), -np.sin(points))
    loss.backward()
    optimizer.step()
    if step % 500 == 0:
        print(f"step {step}: mean squared residual {loss:.1e}")

x = np.linspace(0, np.pi, 500)[:, None]
largest_error = np.abs(u(x).data - np.sin(x)).max()
print(f"largest error in u: {largest_error:.1e}")
