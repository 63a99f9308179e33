"""Models with their data, losses and optimizers. Each function returns a new, equal set."""

from functools import partial

import numpy as np

import minigrad as mg
from minigrad import nn, optim

XOR = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
CASES = {}


def case(function):
    def build():
        mg.seed(1)
        model, X, y, loss, optimizer = function(np.random.default_rng(0))
        return model, X, y, {"loss": loss, "optimizer": optimizer(model.parameters())}

    CASES[function.__name__] = build
    return build


@case
def xor(rng):
    return nn.BPNetwork([2, 3, 1]), *XOR, nn.squared_error, partial(optim.SGD, lr=2)


@case
def curve(rng):
    X = rng.uniform(-3, 3, (30, 1))
    model = nn.Sequential(nn.Linear(1, 6), nn.Tanh(), nn.Linear(6, 1, bias=False))
    sgd = partial(optim.SGD, lr=0.01, momentum=0.9, nesterov=True, weight_decay=1e-4)
    return model, X, np.sin(X), nn.mse_loss, sgd


@case
def classes(rng):
    model = nn.BPNetwork([4, 5, 3], hidden="relu", output="softmax")
    return model, rng.normal(size=(9, 4)), np.arange(9) % 3, nn.cross_entropy, optim.Adam


@case
def dropout(rng):
    model = nn.Sequential(
        *(nn.Linear(2, 5), nn.LayerNorm(5), nn.ReLU(), nn.Dropout(0.3)),
        *(nn.Linear(5, 3), nn.Dropout(0.2, rng=3), nn.Linear(3, 1)),
    )
    return model, *XOR, nn.binary_cross_entropy_with_logits, partial(optim.AdamW, lr=0.01)


@case
def images(rng):
    model = nn.Sequential(
        *(nn.Conv2d(1, 2, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2, padding=1)),
        *(nn.Conv2d(2, 2, 2), nn.AvgPool2d(2, 1), nn.Flatten(), nn.Linear(8, 3)),
    )
    loss = partial(nn.cross_entropy, class_weight=[1, 2, 3])
    return model, rng.normal(size=(6, 1, 6, 6)), np.arange(6) % 3, loss, optim.Adam


class Reader(nn.Module):
    def __init__(self):
        self.words, self.head = nn.Embedding(7, 4, padding_idx=0), nn.Linear(3, 2)
        self.attention = nn.MultiheadAttention(4, 2)
        self.rnn, self.lstm = nn.RNNCell(4, 3), nn.LSTMCell(3, 3)

    def forward(self, ids):
        x, h, state = self.words(ids), None, None
        x = x + self.attention(x, x, x, is_causal=True)[0]
        for t in range(x.shape[1]):
            h = self.rnn(x[:, t], h)
            state = self.lstm(h, state)
        return self.head(state[0])


@case
def sentences(rng):
    adam = partial(optim.Adam, lr=0.01)
    return Reader(), rng.integers(0, 7, (8, 3)), np.arange(8) % 2, nn.cross_entropy, adam


class Centred(nn.Module):
    """A user's layer, with a running mean, a tied weight, and a frozen one."""

    def __init__(self, rng):
        self.w, self.gain = nn.Parameter(rng.normal(size=(2, 2))), nn.Parameter(0.7, False)
        self.register_buffer("mean", np.zeros(2))

    def forward(self, x):
        h = np.sin(x @ self.w)
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * h.detach().mean(0)
        h = np.concatenate([h - self.mean, x], axis=1)[:, ::2]
        return mg.softmax(h @ self.w * self.gain)[:, :1]


class Fading(optim.Optimizer):
    """A user's optimizer, with a counter of its own, and state that it writes into."""

    def __init__(self, params):
        super().__init__(params, 0.1)
        self.count = 0

    def step(self):
        self.count += 1
        super().step()

    def change(self, value, grad, state):
        if "sum" not in state:
            state["sum"] = np.zeros_like(value)
        state["sum"] += grad**2
        return -self.lr * grad / np.sqrt(state["sum"] + 1e-3) / self.count**0.1


def huber(out, target):
    gap = abs(out.ravel() - target)
    return np.where(gap < 0.5, gap**2, gap - 0.25).mean()


@case
def own(rng):
    return Centred(rng), rng.normal(size=(5, 2)), rng.random(5), huber, Fading


@case
def groups(rng):
    def rmsprop(params):
        first = {"params": params[:2], "centered": True, "momentum": 0.5}
        return optim.RMSprop([first, {"params": params[2:], "lr": 0.003}], eps=1e-3)

    return nn.BPNetwork([2, 3, 1], rng=rng), *XOR, nn.mse_loss, rmsprop
