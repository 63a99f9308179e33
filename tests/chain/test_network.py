from itertools import pairwise

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.chain.network import layers_of


class Own(nn.Module):
    """Keeps its matrices as (in, out), subtracts a threshold, and spells its sigmoid out."""

    def __init__(self):
        rng = np.random.default_rng(0)
        self.V, self.theta = nn.Parameter(rng.normal(size=(2, 2))), nn.Parameter([0.3, -0.2])
        self.w = nn.Parameter(rng.normal(size=2))

    def forward(self, x):
        return 1 / (1 + np.exp(-(x @ self.V - self.theta))) @ self.w


def sequential():
    return nn.Sequential(nn.Linear(2, 3, rng=0), nn.ReLU(), nn.Linear(3, 2, bias=False, rng=1))


def cnn():
    layers = nn.Conv2d(1, 2, 3, rng=0), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    return nn.Sequential(*layers, nn.Linear(8, 3, rng=0))


@pytest.mark.parametrize("x", [[1, 2], [[1.0, 2.0]]])
@pytest.mark.parametrize(
    ("model", "activations"),
    [
        (nn.BPNetwork([2, 2, 3], "tanh", "softmax", rng=0, init_range=1), ["tanh", "softmax"]),
        (sequential(), ["relu", ""]),
        (sequential().requires_grad_(False), ["relu", ""]),
        (Own(), ["sigmoid", ""]),
    ],
)
def test_dense_layers_are_found(model, activations, x):
    with mg.no_grad():
        layers = layers_of(model, x)
    assert [layer.activation for layer in layers[1:]] == activations
    for before, layer in pairwise(layers):
        z = layer.weight @ before.a.data.ravel() + (0 if layer.bias is None else layer.bias)
        np.testing.assert_allclose(layer.z.data.ravel(), z)
    np.testing.assert_allclose(layers[-1].a.data, model(np.array(x, float)).data)
    trained = [p.node for p in model.parameters() if p.requires_grad]
    assert [p.node for layer in layers for p in layer.parameters] == trained


def test_other_layers_are_named():
    layers = layers_of(cnn(), np.ones((1, 1, 6, 6)))
    assert [(x.name, x.activation, x.a.shape[1:]) for x in layers[1:]] == [
        ("Conv2d", "relu", (2, 4, 4)),
        ("maxpool", "", (2, 2, 2)),
        ("dense", "", (3,)),
    ]


def test_a_skip_is_not_taken_for_a_dense_layer():
    inner = nn.Linear(2, 2, rng=0)
    assert [x.weight for x in layers_of(lambda x: x + inner(x), [1, 2])] == [None, None]
