import re

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.chain.diagram import BRANCHES
from minigrad.chain.notation import Typeset
from tests.chain import cases
from tests.chain.reading import HARD_NAMES, texts


def test_one_weights_paths(worked):
    picture = mg.draw(worked["E"], wrt=worked["w1"])
    pieces, nodes = texts(picture)
    assert len(nodes) == 8
    assert {"h₁", "netₒ₁", "0.9129", "0.03087", "h₁(1−h₁)", "= 0.07949", "o₂−t₂"} <= set(pieces)
    assert "∂E/∂w₁ = (0.03420 − 0.003335) × 0.07949 × 5 = 0.01227" in "".join(pieces)
    assert [picture.graph.source.count(f' color="{c}" dir') for c in BRANCHES[:3]] == [3, 3, 0]


def test_the_whole_graph(worked):
    picture = mg.draw(worked["E"])
    pieces, _ = texts(picture)
    assert {"layer 1: sigmoid", "layer 2: sigmoid", "w₁₂", "−0.007377", "t₁"} <= set(pieces)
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
    assert {"x₂", "y₁", "o₃₀", "⋮", "1 × tanh"} <= set(texts(picture)[0])
    negative, positive = (re.search(rf"u0_{i} -> u1_0 .*", picture.graph.source)[0] for i in (0, 1))
    assert "penwidth=3.00 style=dashed" in negative
    assert "penwidth=1.75]" in positive


def test_an_infinite_slope_that_does_not_count_is_explained():
    x = mg.scalar(0.0, "x")
    picture = mg.draw(np.where(x > 0, np.sqrt(x).named("r"), 2 * x), wrt=x)
    assert "not selected counts as 0" in picture.graph.source


def page_size(picture):
    return map(int, re.search(r'width="(\d+)pt" height="(\d+)pt"', picture._repr_svg_()).groups())


@pytest.mark.parametrize(
    "case", [cases.two_layers, cases.cnn, cases.long_lstm, cases.loop, cases.views]
)
def test_pictures_of_arrays_fit_a_slide(case, renderer):
    out, weight, names = case()
    for wrt in None, weight:
        picture = mg.draw(out, wrt, names)
        width, height = page_size(picture)
        assert width < 1800
        assert height < 800
        assert not re.search("setitem|scatter| 0 weights", picture.graph.source)


@pytest.mark.parametrize("case", [cases.one_lstm_step, cases.recurrent_numbers])
def test_deep_paths_that_fork_fit_a_slide(case):
    width, height = page_size(mg.draw(*case()))
    assert width < 1900
    assert height < 800


def test_a_weight_feeds_only_the_steps_that_use_it():
    picture = mg.draw(*cases.recurrent_with_outputs())
    assert picture.graph.source.count("n0 ->") == 5
    assert [x for x in texts(picture)[0] if "step" in x] == [f"step {k}" for k in range(1, 6)]


def test_layers_side_by_side_are_in_order(renderer):
    svg = mg.draw(cases.cnn()[0])._repr_svg_()
    titles = re.findall(r'x="([\d.]+)"[^>]*>layer.(\d)', svg)
    assert [k for _, k in sorted(titles, key=lambda title: float(title[0]))] == ["1", "2", "3"]


def test_a_recurrent_network_is_drawn_step_by_step():
    out, weight, _ = cases.lstm()
    for wrt, first in (None, "shared"), (weight, "weightᵢₕ"):
        pieces, nodes = texts(mg.draw(out, wrt))
        assert {first, "step 1", "step 2", "step 3"} <= set(pieces)
        assert len(nodes) == 6


@pytest.mark.parametrize("side", [4, 5])
def test_only_small_matrices_show_their_numbers(side):
    W = mg.Tensor(np.full((2, side), 1.5), True, "W")
    pieces, _ = texts(mg.draw((W**3).sum(), W))
    assert pieces.count("1.5") == pieces.count("6.75") == (8 if side == 4 else 0)
    assert ("(2, 5)" in pieces) == (side == 5)


def test_a_subscript_that_unicode_lacks_is_small_and_a_little_lower(renderer):
    b = mg.scalar(1.0, "b_y1")
    svg = mg.draw(b * b)._repr_svg_()
    assert re.search(r'dy="3.0"[^>]* font-size="11.7"[^>]*>y1<', svg)
    assert "baseline-shift" not in svg


def test_a_network_with_a_penalty_on_every_weight():
    o = nn.BPNetwork([2, 8, 8, 1], rng=0).unroll([1, 2])
    pieces, _ = texts(mg.draw(o[0] + sum(w * w for w in o.weights.values())))
    assert {"layer 1", "layer 2", "layer 3"} <= set(pieces)


def test_a_made_up_name_of_a_number_is_the_same_in_text_picture_and_page(tmp_path):
    w = mg.scalar(0.5, "w")
    fork = np.sin(np.exp(w) * w + np.cos(w))
    out = (np.exp(fork) + np.log(fork + 2) * np.tanh(fork)).named("E")
    [name] = re.findall(r"^(\w+) += sin\(", str(mg.explain(out, w)), re.MULTILINE)
    value, typeset = f"{fork.item():#.4g}", Typeset().name(name)
    for wrt in None, w:
        picture = mg.draw(out, wrt)
        box = next(line for line in picture.graph.body if f">{value}<" in line)
        assert f"<b>{typeset}</b>" in box
        assert f">{typeset}</text>" in picture.save(tmp_path / "walk.html").read_text("utf-8")
