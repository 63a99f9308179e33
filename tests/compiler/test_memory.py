"""A compiled step reuses only its own buffers, on both sides of the size at which it starts to."""

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler.numpy_code.memory import LARGE
from minigrad.training.trainer import Trainer
from tests.compiler.test_agreement import replayed

VIEWS = {
    "reshape": lambda x: x.reshape(-1),
    "ravel": lambda x: x.ravel(),
    "T": lambda x: x.T,
    "mT": lambda x: x.mT,
    "transpose": lambda x: x.transpose(1, 0),
    "swapaxes": lambda x: x.swapaxes(0, 1),
    "squeeze": lambda x: x[None].squeeze(),
    "real": lambda x: x.real,
    "astype": lambda x: x.T.astype(x.dtype, copy=False),
    "flip": np.flip,
    "slice": lambda x: x[::-1],
}
SHAPES = [(63, 65), (64, 64), (64, 65)]
assert [np.sign(a * b - LARGE) for a, b in SHAPES] == [-1, 0, 1]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_view_of_an_argument_is_neither_overwritten_nor_returned(view, shape):
    x = np.ones(shape)
    slope = mg.compile(mg.grad(lambda x: np.sum((view(x) - 3) ** 2)))
    shifted = mg.compile(lambda x: view(x) - 3)
    for _ in range(3):
        assert (replayed(slope, x) == -4).all()
        assert (replayed(shifted, x) == -2).all()
        assert (x == 1).all()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("view", VIEWS.values(), ids=VIEWS)
def test_a_buffer_that_is_still_needed_is_not_overwritten_through_a_view(view, shape):
    def step(x):
        y = np.exp(x)
        return view(y) * 2 + 1, y * y

    x = np.zeros(shape)
    first, second = replayed(mg.compile(step), x)
    assert (first == 3).all()
    assert (second == 1).all()


def test_a_compiled_cnn_with_dropout_trains_as_the_eager_one():
    X, y = np.random.default_rng(0).normal(size=(32, 1, 8, 8)), np.arange(32) % 2
    weights = []
    for wrap in (lambda step: step), mg.compile:
        mg.seed(0)
        net = nn.Sequential(nn.Conv2d(1, 4, 3), nn.Flatten(), nn.Dropout(), nn.Linear(144, 2))
        step = wrap(Trainer(net, nn.cross_entropy, optim.SGD(net.parameters(), 0.1), None).step)
        for _ in range(5):
            step(X, y, None, None)
        weights.append(net.state_dict())
    for name, expected in weights[0].items():
        np.testing.assert_allclose(weights[1][name], expected, rtol=1e-10)
