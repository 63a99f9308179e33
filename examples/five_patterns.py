"""A 3-3-1 tanh network learns five patterns, one at a time, with an optimizer of our own."""

import minigrad as mg
from minigrad import nn, optim


class OneStepMomentum(optim.Optimizer):
    """Δw(t) = η·c(t) + m·c(t−1), where c = −∂E/∂w."""

    def __init__(self, params, lr, momentum):
        super().__init__(params, lr)
        self.momentum = momentum

    def change(self, value, grad, state):
        before, state["c"] = state.get("c", 0), -grad
        return self.lr * state["c"] + self.momentum * before


X, targets = [[1, 2, 5], [1, 3, 4], [1, 6, 2], [1, 5, 1], [1, 8, 4]], [0, 1, 1, 0, 1]
net = nn.BPNetwork([3, 3, 1], hidden="tanh", output="tanh", init_range=0.2, rng=0)
history = mg.fit(
    net,
    X,
    targets,
    loss=nn.squared_error,
    optimizer=OneStepMomentum(net.parameters(), lr=0.1, momentum=0.1),
    epochs=100_000,
    batch_size=1,
    shuffle=False,
    goal=1e-3,
)
outputs = net(X).data.ravel()
print(history)
print("outputs:", outputs.round(3), "targets:", targets)
