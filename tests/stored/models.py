"""The objects that are pinned, and how each is used. The pickles name this module's classes."""

from functools import partial

import numpy as np

import minigrad as mg
from minigrad import nn, optim


class Residual(nn.Module):
    def __init__(self):
        self.inner, self.gain, self.shift = nn.Linear(4, 4), mg.scalar(0.5), np.arange(4.0)
        self.tied = {"again": [self.inner]}
        self.inner.owner = self
        self.functions = [mg.tanh, mg.log_softmax, partial(mg.softmax, axis=0), mg.softplus, mg.exp]
        self.loss = nn.mse_loss

    def forward(self, x):
        x = x + self.gain * self.tied["again"][0](self.inner(x)) + self.shift
        for f in self.functions:
            x = f(x)
        return x


class Signs(optim.Optimizer):
    def change(self, value, grad, state):
        state["sum"] = state.get("sum", 0) + np.sign(grad)
        return -self.lr * state["sum"]


def cube(x):
    return x**3


def cube_rule(g, out, x):
    return g * 3 * x**2


def rows(*shape):
    x = np.sin(np.arange(np.prod(shape), dtype=float)).reshape(shape)
    x[0] = 0  # a BP network's first net input is then 0, where the slopes of relu differ
    return x


def tensors():
    w = mg.Tensor([1.0, 2.0], requires_grad=True, name="w")
    (w * w).sum().backward()
    return {
        "with a gradient": w,
        "constant": mg.Tensor([[1, 2]]),
        "computed constant": mg.Tensor([1.0, 4.0]) * 2,
        "scalar": mg.scalar(3.0, "x"),
        "float32": nn.Parameter([0.5], dtype=np.float32),
        "frozen": nn.Parameter([0.25], requires_grad=False),
    }


def modules():
    """Return each module with its arguments."""
    x, images = rows(3, 4), rows(2, 1, 4, 4)
    names = "linear", "sigmoid", "tanh", "relu", "softplus", "softmax"
    own_op = mg.primitive(cube, cube_rule)
    return {
        **{name: (nn.BPNetwork([4, 3, 2], name, name), x) for name in names},
        "callables": (nn.BPNetwork([4, 2, 2, 2], [nn.ReLU(), np.sin], own_op), x),
        "float32": (nn.Linear(4, 2).astype(np.float32), x.astype(np.float32)),
        "Linear": (nn.Linear(4, 2, bias=False), x),
        "Sequential": (
            nn.Sequential(nn.Linear(4, 3), nn.ReLU(), nn.Tanh(), nn.Sigmoid(), nn.Softmax(0)),
            x,
        ),
        "Dropout": (nn.Sequential(nn.Linear(4, 3), nn.Dropout(0.3, rng=1)), x),
        "eval": (nn.Sequential(nn.Linear(4, 3), nn.Dropout()).eval(), x),
        "Conv2d": (nn.Sequential(nn.Conv2d(1, 2, 2, padding="same"), nn.Flatten()), images),
        "pools": (nn.Sequential(nn.Conv2d(1, 1, 1), nn.AvgPool2d(2, 1), nn.MaxPool2d(2)), images),
        "Embedding": (nn.Embedding(4, 2, padding_idx=0), np.array([0, 3, 1])),
        "LayerNorm": (nn.LayerNorm(4), x),
        "RNNCell": (nn.RNNCell(4, 2, nonlinearity="relu"), x),
        "LSTMCell": (nn.LSTMCell(4, 2), x),
        "MultiheadAttention": (nn.MultiheadAttention(4, 2), x, x, x),
        "own": (Residual(), x),
    }


OPTIMIZERS = {
    "SGD": lambda params: optim.SGD(params, 0.1, 0.9, nesterov=True, weight_decay=0.01),
    "Adam": lambda params: optim.Adam(params, 0.02, (0.8, 0.9)),
    "AdamW": lambda params: optim.AdamW(params, 0.02),
    "own": lambda params: Signs(params, 0.01),
}


def output(model, *args):
    out = model(*args)
    return out[0] if isinstance(out, tuple) else out


def train(model, optimizer, *args):
    """Take two steps, and return the weights."""
    for _ in range(2):
        np.sin(output(model, *args) + 1).sum().backward()
        optimizer.step()
    return [p.tolist() for p in model.parameters()]


def in_training(name):
    model = nn.BPNetwork([4, 3, 2], "relu")
    optimizer = OPTIMIZERS[name](model.parameters())
    train(model, optimizer, rows(3, 4))
    optimizer.lr /= 2
    return model, optimizer


SCHEDULES = {
    "step": lambda optimizer: optim.lr_scheduler.StepLR(optimizer, 2, 0.5),
    "cosine": lambda optimizer: optim.lr_scheduler.CosineAnnealingLR(optimizer, 4, 1e-3),
    "plateau": lambda optimizer: optim.lr_scheduler.ReduceLROnPlateau(
        optimizer, patience=1, threshold=0.5, min_lr=[0, 0.01]
    ),
}


def scheduled(name):
    model = nn.Linear(4, 1)
    groups = [{"params": model.weight, "centered": True}, {"params": model.bias, "lr": 0.05}]
    optimizer = optim.RMSprop(groups, momentum=0.5)
    return model, optimizer, SCHEDULES[name](optimizer)


def follow(model, optimizer, scheduler):
    """Train for three epochs, and return the weights and rates."""
    x = rows(9, 4)
    mg.fit(model, x, x[:, 0], loss=nn.mse_loss, optimizer=optimizer, scheduler=scheduler, epochs=3)
    return [*(p.tolist() for p in model.parameters()), scheduler.get_last_lr()]


def history():
    model, x = nn.Linear(4, 1), rows(9, 4)
    options = {"loss": nn.mse_loss, "epochs": 3, "validation": 0.3, "patience": 2}
    return mg.fit(model, x, x[:, 0], optimizer=optim.SGD(model.parameters(), 0.1), **options)
