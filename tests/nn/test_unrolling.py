import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn

ACTIVATIONS = st.sampled_from(
    ["sigmoid", "tanh", "relu", "linear", "softmax", np.sin, lambda z: z - z.mean(-1)]
)


@given(st.lists(st.integers(1, 4), min_size=2, max_size=4), ACTIVATIONS, ACTIVATIONS)
def test_the_unrolled_network_has_the_same_outputs_and_gradients(sizes, hidden, output):
    net = nn.BPNetwork(sizes, hidden, output, rng=0, init_range=1)
    x, d = np.cos(np.arange(sizes[0])), np.sin(np.arange(sizes[-1]))
    outputs = net.unroll(x)
    nn.squared_error(outputs, d).backward()
    assert all(p.grad is None for p in net.parameters())
    nn.squared_error(net(x), d).backward()
    np.testing.assert_allclose([o.item() for o in outputs], net(x).data, 1e-12, 1e-14)
    expected = [np.c_[layer.weight.grad, layer.bias.grad].ravel() for layer in net.layers]
    found = [w.grad for w in outputs.weights.values()]
    np.testing.assert_allclose(found, np.concatenate(expected), 1e-10, 1e-14)


def test_textbook_names():
    net = nn.BPNetwork([2, 3, 1])
    outputs = net.unroll([1.0, 2.0])
    assert outputs.weights["v_23"].item() == net.layers[0].weight.data[2, 1]
    derivation = mg.explain(nn.squared_error(outputs, [1]).named("E"), wrt="v_23")
    assert "= (o_1−d_1)·o_1(1−o_1)·w_31·y_3(1−y_3)·x_2\n" in str(derivation)


def test_names_stay_distinct_in_wide_layers():
    assert len(nn.BPNetwork([12, 12, 1]).unroll(np.ones(12)).weights) == 13 * 13


def test_only_one_sample_of_a_network_of_sensible_size():
    with pytest.raises(ValueError, match=r"one sample of 2 numbers, not shape \(4, 2\)"):
        nn.BPNetwork([2, 1]).unroll(np.ones((4, 2)))
    with pytest.raises(ValueError, match="up to 1,000,000 weights"):
        nn.BPNetwork([1001, 1000]).unroll(np.ones(1001))
