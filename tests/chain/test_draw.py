import re

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.chain.diagram import BRANCHES
from tests.chain.reading import HARD_NAMES, texts


def test_one_weights_paths(worked):
    picture = mg.draw(worked["E"], wrt=worked["w1"])
    pieces, nodes = texts(picture)
    assert len(nodes) == 8
    assert {"h1", "0.9129", "0.03087", "h1(1−h1)", "= 0.07949", "o2−t2"} <= set(pieces)
    assert "∂E/∂w1 = (0.03420 − 0.003335) × 0.07949 × 5 = 0.01227" in "".join(pieces)
    assert [picture.graph.source.count(f' color="{c}" dir') for c in BRANCHES[:3]] == [3, 3, 0]


def test_the_whole_graph(worked):
    picture = mg.draw(worked["E"])
    pieces, _ = texts(picture)
    assert {"layer 1: sigmoid", "layer 2: sigmoid", "w12", "−0.007377", "t1"} <= set(pieces)
    assert picture.graph.source.count("style=dashed") == 12 + 3 + 6 + 2 + 2


def test_a_deep_network_collapses_by_layer():
    net = nn.BPNetwork([4, *[8] * 11, 1])
    error = net(np.ones((2, 4))).sum()
    pieces, nodes = texts(mg.draw(error))
    error.backward()
    norm = np.linalg.norm([*net.layers[-1].weight.grad.flat, *net.layers[-1].bias.grad])
    assert len(nodes) == 13
    assert {"layer 12", "9 weights", f"norm {norm:#.4g}"} <= set(pieces)
    assert "collapsed by layer" in "".join(pieces)


@pytest.mark.parametrize("wrt", [None, "x"])
def test_a_huge_graph_is_elided(wrt):
    y = x = mg.scalar(1.0, "x")
    for _ in range(50_000):
        y = np.sin(y) + x
    pieces, nodes = texts(mg.draw(y, wrt))
    assert len(nodes) <= 25
    assert "the middle of these 100,001 nodes is left out" in "".join(pieces)


def test_values_that_are_not_finite_stand_out():
    x = mg.scalar(0.0, "x")
    picture = mg.draw(np.sqrt(x).named("r") ** 2)
    assert len(re.findall(r"penwidth=3\.5", picture.graph.source)) == 1
    assert "it began in sqrt(0.)" in "".join(texts(picture)[0])


@pytest.mark.parametrize("name", HARD_NAMES)
def test_names_stay_text(name, renderer):
    x, twin = mg.scalar(3.0, name), mg.scalar(2.0, "twin")
    y = x * (twin + 1).named("twin")
    for wrt, count in (None, 4), (x, 2):
        pieces, nodes = texts(mg.draw(y, wrt))
        assert name in pieces
        assert len(nodes) == count


def test_the_neuron_diagram():
    net = nn.BPNetwork([2, 1, 30], hidden="tanh")
    net.layers[0].weight.data = [[-8.0, 4.0]]
    picture = mg.draw(net)
    assert {"x_2", "y_1", "o_30", "⋮", "1 × tanh"} <= set(texts(picture)[0])
    negative, positive = (re.search(rf"u0_{i} -> u1_0 .*", picture.graph.source)[0] for i in (0, 1))
    assert "penwidth=4.50 style=dashed" in negative
    assert "penwidth=2.40]" in positive


def test_an_infinite_slope_that_does_not_count_is_explained():
    x = mg.scalar(0.0, "x")
    picture = mg.draw(np.where(x > 0, np.sqrt(x).named("r"), 2 * x), wrt=x)
    assert "not selected counts as 0" in picture.graph.source
