import re
from itertools import pairwise

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.chain.network import layers_of
from tests.chain.reading import texts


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


def test_a_module_of_several_steps_is_one_layer():
    layers = layers_of(nn.Sequential(nn.Linear(2, 3), nn.LayerNorm(3)), [1, 2])
    assert [(x.name, len(x.parameters)) for x in layers[1:]] == [("dense", 2), ("LayerNorm", 2)]


def test_a_skip_is_not_taken_for_a_dense_layer():
    inner = nn.Linear(2, 2, rng=0)
    assert [x.weight for x in layers_of(lambda x: x + inner(x), [1, 2])] == [None, None]


def shown(picture, node):
    """Return where a node stands, and the last number on each of its lines."""
    line = next(x for x in picture.graph.body if x.startswith(f"\t{node} [label"))
    numbers = re.findall(r"[> ](−?[\d.]+(?:e−\d+)?)</font>", line)
    place = re.search(r'pos="(.*),(.*)!"', line).groups()
    return tuple(map(float, place)), [float(x.replace("−", "-")) for x in numbers]


@pytest.mark.parametrize("loss", [None, nn.squared_error])
def test_the_diagram_shows_the_delta_rule(loss, renderer):
    net, x = nn.BPNetwork([2, 3, 1], rng=0, init_range=1), np.array([0.5, -1.0])
    picture = mg.draw(net, x=x, y=[1.0], loss=loss)
    V, b, W, c = (p.data for p in net.parameters())
    h = 1 / (1 + np.exp(-(z := V @ x + b)))
    o = 1 / (1 + np.exp(-(W @ h + c)))
    delta = W.T @ ((o - 1) * o * (1 - o)) * h * (1 - h)
    for j in range(3):
        nodes = f"u1_{j}", f"b1_{j}", f"d1_{j}", f"w1_{j}_0", f"w1_{j}_1", f"w2_0_{j}"
        numbers = [n for node in nodes for n in shown(picture, node)[1]]
        np.testing.assert_allclose(numbers, [h[j], b[j], z[j], delta[j], *V[j], W[0, j]], 5e-3)
    svg = picture._repr_svg_()
    places = [re.search(rf'x="(\S+)" y="(\S+)"[^>]*>y{j}<', svg).groups() for j in "₁₂₃"]
    across, down = np.array(places, float).T
    assert np.ptp(across) < 1
    assert (np.diff(down) > 50).all()
    assert all(p.grad is None for p in net.parameters())


def test_values_need_a_sample_and_deltas_a_target():
    bare, valued = ("".join(texts(mg.draw(Own(), x=x))[0]) for x in (None, [1, 2]))
    assert ["z =" in bare, "z =" in valued, "δ" in valued] == [False, True, False]
    assert "b = −0.3" in bare


@pytest.mark.parametrize("inputs", [5, 6])
def test_only_a_small_network_has_its_weights_written(inputs):
    source = mg.draw(nn.Linear(inputs, 4, rng=0)).graph.source
    assert source.count("\tw1_") == (20 if inputs == 5 else 0)


def test_dropout_rests_while_a_model_is_drawn():
    net = nn.Sequential(nn.Linear(2, 3, rng=0), nn.Dropout(1.0), nn.Linear(3, 1, rng=0))
    assert shown(mg.draw(net, x=[1, 2]), "u1_0")[1] == pytest.approx(
        [net[0]([1, 2])[0].item()], 5e-3
    )
    assert all(module.training for module in net.modules())


def test_other_models_get_a_box_for_each_layer():
    pieces, nodes = texts(mg.draw(cnn(), x=np.ones((1, 1, 6, 6)), y=[1], loss=nn.cross_entropy))
    assert {"Conv2d", "relu, 20 weights", "(1, 2, 2, 2)"} <= set(pieces)
    assert len(nodes) == 4


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (cnn(), {}, "x=sample"),
        (nn.Embedding(3, 2), {"x": [1]}, "draw its output"),
        (sequential(), {"y": [1, 0]}, "pass x= and y="),
        (sequential(), {"x": [1, 2], "y": 1}, "1 entries for 2 outputs"),
        (sequential(), {"x": [1, 2], "y": 1, "loss": np.subtract}, "one number"),
        (sequential(), {"x": [1, 2, 3]}, "Linear"),
        (mg.scalar(1.0), {"x": [1]}, "go with a model"),
    ],
)
def test_what_cannot_be_drawn_is_explained(model, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mg.draw(model, **options)
