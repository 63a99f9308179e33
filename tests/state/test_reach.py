"""Parameters are trained and saved, however the module comes by them."""

import copy
import itertools
import logging
import pickle
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim

X = np.sin(np.arange(12.0)).reshape(6, 2)
GLOBAL = None


@dataclass(frozen=True, slots=True)
class Parts:
    layer: object
    owner: object = None


class Caller:
    def __init__(self, layer):
        self.layer = layer

    def __call__(self, x):
        return self.layer(x)


class Holding(nn.Module):
    def __init__(self, parts):
        self.parts = parts(self) if callable(parts) else parts

    def forward(self, x):
        return self.parts.layer(x)


def apply(layer, x):
    return layer(x)


def use_global(x):
    return GLOBAL(x)


def by_global(inner):
    global GLOBAL
    GLOBAL = inner
    return lambda x: use_global(x)


def by_forward(inner):
    class Closing(nn.Module):
        def forward(self, x):
            return self.helper(x)

        def helper(self, x):
            return inner(x)

    return Closing()


def by_class_attribute(inner):
    return type("Own", (nn.Module,), {"layer": inner, "forward": lambda s, x: s.layer(x)})()


WAYS = {
    "closure": lambda inner: lambda x: x + inner(x),
    "closure over a list": lambda inner: (lambda fs: lambda x: fs[0](x))([inner]),
    "default": lambda inner: lambda x, f=inner: f(x),
    "global": by_global,
    "method": lambda inner: inner.logits,
    "partial": lambda inner: partial(apply, inner),
    "decorated": lambda inner: np.errstate(all="raise")(lambda x: inner(x)),
    "object": Caller,
    "namespace": lambda inner: Holding(SimpleNamespace(layer=inner)),
    "dataclass": lambda inner: Holding(Parts(inner)),
    "holder with a link back": lambda inner: Holding(lambda owner: Parts(inner, owner)),
    "class as a namespace": lambda inner: (lambda c: lambda x: c.f(x))(type("C", (), {"f": inner})),
    "forward": by_forward,
    "class attribute": by_class_attribute,
}


def build(way, seed):
    inner = nn.BPNetwork([2, 2], rng=seed)
    return nn.Sequential(WAYS[way](inner), nn.Linear(2, 1, rng=seed)), inner


def fit(model, optimizer, **options):
    return mg.fit(model, X, X[:, 0], loss=nn.mse_loss, optimizer=optimizer, epochs=2, **options)


@pytest.mark.parametrize("way", WAYS)
def test_they_are_trained_and_saved(way, tmp_path):
    model, inner = build(way, 0)
    before = inner.layers[0].weight.tolist()
    fit(model, optim.SGD(model.parameters(), 0.1))
    assert (inner.layers[0].weight.tolist() != before, inner.training) == (True, False)
    assert len(model.state_dict()) == 4
    mg.save(tmp_path / "m.npz", model)
    expected = model(X).tolist()
    mg.load(tmp_path / "m.npz", other := build(way, 1)[0])
    assert other(X).tolist() == expected


@pytest.mark.parametrize("way", WAYS)
def test_a_compiled_step_trains_them_alike(way):
    def losses(wrap):
        model = build(way, 0)[0]
        sgd = optim.SGD(model.parameters(), 0.1)

        def step():
            model.zero_grad()
            (loss := nn.mse_loss(model(X), X[:, 0])).backward()
            sgd.step()
            return loss.item()

        step = wrap(step)
        return [step() for _ in range(4)]

    assert losses(mg.compile) == pytest.approx(losses(lambda step: step), rel=1e-12)


@pytest.mark.parametrize("way", WAYS)
def test_a_copy_has_its_own_or_says_that_it_has_not(way):
    model, inner = build(way, 0)
    if way in ("method", "partial", "object", "namespace", "dataclass", "holder with a link back"):
        assert not {*copy.deepcopy(model).parameters()} & {*inner.parameters()}
    else:
        with pytest.warns(RuntimeWarning, match="copy and pickle leave out the weights"):
            copy.deepcopy(model)


class Outer(nn.Module):
    def __init__(self):
        self.gain, self.head = nn.Parameter(2.0), nn.Linear(2, 1)
        self.block = nn.Sequential(lambda x: x * self.gain, self.halve, nn.Linear(2, 2))

    def halve(self, x):
        return x / 2


def test_a_part_that_refers_to_its_whole_gets_only_what_it_uses():
    outer = Outer()
    assert {*outer.block.parameters()} == {outer.gain, *outer.block[2].parameters()}
    assert len(outer.state_dict()) == 5
    with pytest.warns(RuntimeWarning, match="leave out"):
        copy.deepcopy(outer)


def test_what_only_refers_to_the_module_is_no_part_of_it():
    model = nn.Linear(2, 1)
    model.log, model.optimizer = logging.getLogger(), optim.SGD(model.parameters(), 0.1)
    model.trainer = SimpleNamespace(model=model, rival=nn.Linear(1, 1), data=X)
    assert list(model.state_dict()) == ["weight", "bias"]
    assert type(model.state_dict()) is dict
    pickle.dumps(model)


def test_fit_points_out_weights_that_no_walk_can_find():
    layers = itertools.repeat(nn.Linear(2, 2, bias=False))
    model = nn.Sequential(lambda x: next(layers)(x), nn.Linear(2, 1))
    with pytest.warns(
        RuntimeWarning, match=r"weight of shape \(2, 2\).* neither trained nor saved"
    ):
        fit(model, optim.SGD(model.parameters(), 0.1))


def two_layers():
    return nn.Sequential(nn.Linear(2, 2, rng=0), nn.Linear(2, 1, rng=1))


def step(model, optimizer):
    nn.mse_loss(model(X), X[:, 0]).backward()
    optimizer.step()


@pytest.mark.parametrize("part", ["all", "last"])
@pytest.mark.parametrize("train", [step, fit, mg.compile(step)])
@pytest.mark.parametrize("steps_before", [0, 2])
@pytest.mark.parametrize("how", ["item", "list", "parameter"])
def test_a_replacement_is_trained_in_place_of_the_old_layer(how, steps_before, train, part):
    train = mg.compile(step) if hasattr(train, "__wrapped__") else train
    model, new = two_layers(), nn.Linear(2, 1, rng=2)
    optimizer = optim.Adam((model if part == "all" or how == "list" else model[1]).parameters())
    for _ in range(steps_before):
        train(model, optimizer)
    if how == "parameter":
        model[1].weight = new.weight
    else:
        (model if how == "item" else model.layers)[1] = new
    before = new.weight.tolist()
    train(model, optimizer)
    assert new.weight.tolist() != before
    assert optimizer.params[-2:] == tuple(model[1].parameters())


@pytest.mark.parametrize("train", [step, fit])
def test_a_layer_that_replaces_none_is_pointed_out(train):
    model = two_layers()
    train(model, optimizer := optim.SGD(model.parameters(), 0.1))
    model.layers.append(nn.Linear(1, 1))
    with pytest.warns(RuntimeWarning, match=r"got \['2.weight', '2.bias'\] after the optimizer"):
        train(model, optimizer)


def steps(forward, optimizer, count=1):
    for _ in range(count):
        forward(X).sum().backward()
        optimizer.step()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_optimizer_follows_a_replacement_in_a_list(clone):
    net = nn.BPNetwork([2, 2, 1], rng=0)
    net, sgd = clone((net, optim.SGD(net.parameters(), 0.1)))
    net.layers[1] = nn.Linear(2, 1, rng=0)
    steps(net, sgd)
    assert {*sgd.params} == {*net.parameters()}


def test_a_replaced_layer_is_still_trained_for_another_model():
    a = two_layers()
    b = nn.Sequential(shared := a[0], nn.Linear(2, 1, rng=2))
    sgd = optim.SGD(a.parameters() + b.parameters(), 0.1)
    a[0], before = nn.Linear(2, 2, rng=3), shared.weight.tolist()
    steps(lambda x: a(x) + b(x), sgd)
    assert shared.weight.tolist() != before
    assert {*sgd.params} == {*a.parameters(), *b.parameters()}


def test_an_added_layer_that_is_older_than_the_optimizer_is_pointed_out():
    model, extra = two_layers(), nn.Linear(1, 1, rng=2)
    steps(model, sgd := optim.SGD(model.parameters(), 0.01), 5)
    model.layers.append(extra)
    with pytest.warns(match="2.weight"):
        steps(model, sgd, 5)


def test_a_replacement_that_an_earlier_optimizer_holds_is_pointed_out():
    model, pretrained = two_layers(), nn.Linear(2, 2, rng=2)
    steps(pretrained, earlier := optim.SGD(pretrained.parameters(), 0.1))
    sgd = optim.SGD(model.parameters(), 0.1)
    model[0] = pretrained
    with pytest.warns(match="0.weight"):
        steps(model, sgd)
    assert {*earlier.params}.isdisjoint(sgd.params)


@pytest.mark.parametrize("is_frozen", [True, False])
def test_a_frozen_network_that_is_only_used_stays_in_eval_mode(is_frozen):
    used, modes = nn.Sequential(nn.Linear(2, 2, rng=0), nn.Dropout()), set()
    used.eval().requires_grad_(not is_frozen)
    model = nn.Sequential(lambda x: modes.add(used[1].training) or used(x), nn.Linear(2, 1, rng=0))
    assert model.train().training
    assert used[1].training != is_frozen
    fit(model, optim.SGD(model.parameters(), 0.1))
    assert (True in modes) != is_frozen


def test_training_a_part_on_purpose_is_quiet():
    model = two_layers()
    first = optim.SGD(model.parameters()[:2], 0.1)
    step(model, first)
    model[1] = nn.Linear(2, 1).requires_grad_(False)
    step(model, first)
    model[1] = nn.Linear(2, 1)
    second = optim.SGD(model[1].parameters(), 0.1)
    step(model, first), step(model, second)
    assert (len(first.params), len(second.params)) == (2, 2)


def test_loading_a_value_that_is_being_differentiated_is_refused():
    layer = nn.Linear(1, 1, bias=False)

    def loss(w):
        layer.load_state_dict({"weight": w})
        return layer([1.0]).sum()

    with pytest.raises(TypeError, match="would lose the derivative"):
        mg.grad(loss)(np.ones((1, 1)))
    assert loss(nn.Parameter([[3.0]])).item() == 3


def test_a_module_class_made_by_exec_hides_no_weights():
    exec("class Own(Module): pass", {"Module": nn.Module})
    with pytest.warns(match="copy and pickle leave out the weights"):
        copy.deepcopy(build("closure", 0)[0])
