"""Recall the first symbol of a sequence, after a varying number of other symbols."""

import numpy as np
from matplotlib import pyplot as plt

import minigrad as mg
from minigrad import metrics, nn, optim

SYMBOLS, UNITS = 4, 32


def sequences(rng, longest, count=64):
    symbols = rng.integers(SYMBOLS, size=(count, rng.integers(longest // 2, longest + 1)))
    symbols[:, 1:] += SYMBOLS  # those to ignore are from another alphabet
    return np.eye(2 * SYMBOLS)[symbols], symbols[:, 0]


class Reader(nn.Module):
    def __init__(self, kind, forget_bias=5):
        self.cell, self.head = kind(2 * SYMBOLS, UNITS), nn.Linear(UNITS, SYMBOLS)
        if kind is nn.LSTMCell:
            self.cell.bias_hh.data[UNITS : 2 * UNITS] = forget_bias  # 5 holds the forget gate open

    def forward(self, x):
        state = None
        for t in range(x.shape[1]):
            state = self.cell(x[:, t], state)
        return self.head(state[0] if isinstance(state, tuple) else state)


def gradient_by_step(reader, x, first):
    x = mg.Tensor(x, requires_grad=True)
    nn.cross_entropy(reader(x), first).backward()
    return np.linalg.norm(x.grad, axis=(0, 2))


def main(longest=100, steps=600):
    accuracy = {}
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    for kind in nn.RNNCell, nn.LSTMCell:
        mg.seed(0)
        rng, reader, losses = np.random.default_rng(0), Reader(kind), []
        test, answers = sequences(rng, longest, count=500)
        left.semilogy(gradient_by_step(reader, test, answers), label=kind.__name__)
        optimizer = optim.Adam(reader.parameters(), lr=0.005)
        for _ in range(steps):
            x, first = sequences(rng, longest)
            optimizer.zero_grad()
            (loss := nn.cross_entropy(reader(x), first)).backward()
            optim.clip_grad_norm_(reader.parameters(), 1)
            optimizer.step()
            losses.append(loss.item())
        right.plot(losses, label=kind.__name__)
        accuracy[kind] = metrics.accuracy(answers, reader(test).argmax(axis=1))
        print(f"{kind.__name__}: accuracy {accuracy[kind]:.3f} over {test.shape[1]} time steps")
    # The open gate is what carries the gradient: half shut, it halves it in each step.
    half_shut = gradient_by_step(Reader(nn.LSTMCell, forget_bias=0), test, answers)
    left.semilogy(half_shut, "--", label="LSTMCell, forget bias 0")
    left.set(xlabel="time step t", ylabel="‖∂loss/∂x(t)‖", title="Gradient before training")
    right.set(xlabel="update", ylabel="loss", title="Training")
    left.legend()
    right.legend()
    figure.savefig("lstm.png")
    return accuracy


if __name__ == "__main__":
    main()
