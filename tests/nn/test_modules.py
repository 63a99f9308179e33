import copy
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim


class Nested(nn.Module):
    def __init__(self):
        shared = nn.Linear(2, 2)
        self.blocks = [shared, (nn.Linear(2, 2, bias=False), {"again": shared})]
        self.gain = mg.scalar(1.0)
        self.constant = mg.Tensor(3.0)
        shared.owner = self


def test_parameters_are_found_in_containers_and_listed_once():
    model = Nested()
    paths = ["blocks.0.weight", "blocks.0.bias", "blocks.1.0.weight", "gain"]
    assert [path for path, _ in model.named_parameters()] == paths
    assert len(model.parameters()) == 4
    assert "blocks.1.1.again.bias" in model.state_dict()


def test_layers_in_a_set_are_refused_and_not_skipped():
    model = nn.Module()
    model.layers = {nn.Linear(1, 1)}
    with pytest.raises(TypeError, match="layers is a set"):
        model.parameters()


def test_train_and_eval_reach_every_submodule():
    model = Nested().eval()
    assert not model.blocks[1][0].training
    assert model.train().blocks[1][0].training


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda state: state.pop("bias"), r"missing \['bias'\]"),
        (lambda state: state.update(extra=1), r"unexpected \['extra'\]"),
        (lambda state: state.update(bias=np.zeros(5)), r"'bias'.* shape \(5,\)"),
    ],
)
def test_loading_is_all_or_nothing(change, cause):
    layer, state = nn.Linear(2, 3), nn.Linear(2, 3).state_dict()
    before = layer.weight.tolist()
    change(state)
    with pytest.raises(ValueError, match=cause):
        layer.load_state_dict(state)
    assert layer.weight.tolist() == before


def test_a_state_is_a_copy_both_ways():
    layer = nn.Linear(1, 1)
    state = layer.state_dict()
    layer.load_state_dict(state)
    state["bias"][0] = 99
    assert layer.bias.item() != 99


def test_astype_converts_in_place():
    net = nn.BPNetwork([2, 3, 1])
    optimizer = optim.SGD(net.parameters(), np.float64(0.1), momentum=0.9)
    for dtype in np.float64, np.float32:
        assert net.astype(dtype) is net
        loss = nn.mse_loss(net(np.ones((4, 2), dtype)), np.ones(4))
        loss.backward()
        optimizer.step()
        assert {loss.dtype, *(p.dtype for p in net.parameters())} == {np.dtype(dtype)}


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_modules_round_trip(clone):
    net, x = nn.BPNetwork([2, 3, 3, 2], hidden=["relu", "linear"], output="softmax"), np.ones(2)
    twin = clone(net)
    assert twin(x).tolist() == net(x).tolist()
    assert twin.activations == net.activations
    twin(x)[0].backward()
    assert net.layers[0].weight.grad is None
    model = clone(Nested())
    assert model.blocks[0] is model.blocks[1][1]["again"]


def test_a_frozen_parameter_stays_a_parameter_and_stays_put():
    layer = nn.Linear(1, 1)
    optimizer, before = optim.SGD(layer.parameters(), 0.1), layer.weight.item()
    layer([1.0]).backward()
    layer.weight.requires_grad = False
    optimizer.step()
    assert (layer.weight.item(), len(layer.parameters())) == (before, 2)


def test_sequential_equals_its_layers_in_turn():
    first, x = nn.Linear(2, 3), np.array([[1.0, -2.0]])
    model = nn.Sequential(first, nn.ReLU(), nn.Tanh(), np.sin, nn.Sigmoid(), nn.Softmax())
    net = x @ first.weight.data.T + first.bias.data
    e = np.exp(1 / (1 + np.exp(-np.sin(np.tanh(np.maximum(net, 0))))))
    np.testing.assert_allclose(model(x).data, e / e.sum())
    assert (model[0], len(model[1:])) == (first, 5)


def test_large_layers_agree_with_the_unfused_product():
    layer, x = nn.Linear(40, 50), nn.Parameter(np.random.default_rng(0).normal(size=(60, 40)))
    grads = []
    for out in layer(x), x @ layer.weight.T + layer.bias:
        np.sin(out).sum().backward()
        for p in x, *layer.parameters():
            grads.append(p.grad)
            p.grad = None
    for fused, plain in zip(grads[:3], grads[3:], strict=True):
        np.testing.assert_allclose(fused, plain, atol=1e-12)


def test_an_activation_for_each_layer():
    net, x = nn.BPNetwork([2, 3, 3, 1], hidden=["tanh", np.sin], output="linear"), np.ones(2)
    first, second, third = net.layers
    assert net(x).item() == net.logits(x).item() == third(np.sin(second(first(x).tanh()))).item()


@pytest.mark.parametrize("hidden", ["relu", nn.ReLU(), "tanh", "sigmoid"])
def test_the_default_weights_carry_a_gradient_through_ten_layers(hidden):
    net = nn.BPNetwork([100] * 11, hidden=hidden, output="linear")
    x = nn.Parameter(np.random.default_rng(0).normal(size=(50, 100)))
    net(x).backward(np.random.default_rng(1).normal(size=(50, 100)))
    assert (0.005 if hidden == "sigmoid" else 0.2) < x.grad.std() < 5


@pytest.mark.parametrize(("init_range", "low", "high"), [(0.2, -0.2, 0.2), ((1, 2), 1, 2)])
def test_a_uniform_range_can_be_asked_for(init_range, low, high):
    for value in nn.BPNetwork([50, 200], init_range=init_range).state_dict().values():
        assert low <= value.min() < low + 0.05
        assert high - 0.05 < value.max() <= high


def test_seeds():
    def weights(**options):
        return nn.BPNetwork([2, 2], **options).layers[0].weight.tolist()

    assert weights(rng=1) == weights(rng=np.random.default_rng(1)) != weights(rng=2)
    first, second = weights(), weights()
    mg.seed(0)
    assert weights() == first != second


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (
            lambda: nn.Linear(3, 2)(np.ones((5, 4))),
            r"Linear\(3, 2\) expects .*3\), but got \(5, 4\)",
        ),
        (lambda: nn.BPNetwork([3]), "sizes"),
        (lambda: nn.BPNetwork([3, 0, 1]), "not 0"),
        (lambda: nn.BPNetwork([3, 2.5]), "not 2.5"),
        (lambda: nn.BPNetwork([3, 1], hidden="sigmod"), "'sigmod'.*'sigmoid'"),
        (lambda: nn.BPNetwork([3, 2, 1], hidden=["tanh"] * 2), "2 activations.* 1 hidden"),
        (lambda: nn.BPNetwork([3, 1], output=nn.ReLU), r"ReLU\(\)"),
        (lambda: nn.BPNetwork([3, 1], init_range=-1), "init_range"),
        (lambda: nn.Sequential([nn.ReLU()]), "one by one"),
        (lambda: nn.Sequential(nn.ReLU), r"ReLU\(\)"),
        (lambda: nn.Linear(1, 1).astype(int), "floating-point"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build()


def test_two_values_for_a_shared_parameter_are_refused():
    tied = nn.Sequential(*[nn.Linear(1, 1)] * 2)
    tied.load_state_dict(before := tied.state_dict())
    with pytest.raises(ValueError, match=r"0\.weight and 1\.weight are one shared"):
        tied.load_state_dict(nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)).state_dict())
    assert tied.state_dict() == before


def test_a_layer_of_a_sequential_can_be_replaced():
    net = nn.Sequential(nn.Linear(2, 3), nn.Linear(3, 10))
    net[-1] = nn.Linear(3, 5)
    assert (net(np.ones(2)).shape, net.state_dict()["1.bias"].shape) == ((5,), (5,))


@pytest.mark.parametrize(
    "build",
    [
        lambda: nn.Linear(3, 5),
        lambda: nn.BPNetwork([3, 4, 2]),
        lambda: nn.Embedding(7, 3),
        lambda: nn.Conv2d(2, 3, (4, 5)),
        lambda: nn.LayerNorm((3, 4)),
        lambda: nn.RNNCell(3, 4),
        lambda: nn.LSTMCell(3, 4, bias=False),
        lambda: nn.MultiheadAttention(4, 2),
    ],
)
def test_the_limit_counts_each_weight(build, monkeypatch):
    count = sum(p.size for p in build().parameters())
    monkeypatch.setattr("minigrad.limits.MOST_ENTRIES", count)
    build()
    monkeypatch.setattr("minigrad.limits.MOST_ENTRIES", count - 1)
    with pytest.raises(ValueError, match=f"would have {count} entries"):
        build()


@pytest.mark.parametrize(
    "sizes", [[10**6] * 2, [10**4] * 1000, np.array([2**32] * 2), [1] * 100_002], ids=len
)
def test_a_network_beyond_the_limit_is_refused_before_any_of_it_is_made(sizes, monkeypatch):
    monkeypatch.setattr("minigrad.nn.bp.Linear", None)
    with pytest.raises(ValueError, match="the limit is"):
        nn.BPNetwork(sizes)
