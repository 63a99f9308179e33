"""Layers with state or loops, in the rest of minigrad: fitting, compiling and storing."""

import copy
import pickle
import re

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from tests.checks import probe
from tests.training.test_epochs import both_ways, native_epochs  # noqa: F401


def last_time(pair):
    return pair[0][:, -1]


class Residual(nn.Module):
    def __init__(self):
        self.blocks = nn.ModuleList([nn.Linear(2, 2), nn.GELU("tanh")])

    def forward(self, x):
        for block in self.blocks:
            x = x + block(x)
        return x


# Each maps (N, 2, 3) to (N, 2).
BODIES = {
    "dense": lambda: [
        nn.Flatten(),
        nn.Linear(6, 2, False),
        nn.BatchNorm1d(2),
        nn.GELU(),
        Residual(),
    ],
    "signals": lambda: [
        *(nn.Conv1d(2, 2, 2, bias=False), nn.BatchNorm1d(2, momentum=None), nn.LeakyReLU()),
        *(nn.Flatten(), nn.Linear(4, 2)),
    ],
    "sequences": lambda: [nn.GRU(3, 1, 2, True, True, 0.3, True), last_time],
}


def model(name, dtype=float):
    return nn.Sequential(*BODIES[name](), nn.Linear(2, 1)).astype(dtype)


def fitted(net, rows=13, loss=nn.huber_loss, lr=0.05, **options):
    X = probe((rows, 2, 3), 0)
    options = {"epochs": 4, "batch_size": 4, "optimizer": optim.SGD(net.parameters(), lr)} | options
    return mg.fit(net, X, X[:, 0, 0], loss=loss, **options)


@pytest.mark.parametrize("name", BODIES)
def test_native_epochs_end_as_single_batches_do(name, native_epochs):  # noqa: F811
    def train():
        loss = nn.l1_loss if name == "signals" else nn.huber_loss
        history = fitted(net := model(name), loss=loss, sample_weight=np.arange(1, 14))
        return history, *net.state_dict().values()

    both_ways(train)
    assert sum(native_epochs) == 3


@pytest.mark.parametrize("name", BODIES)
def test_a_compiled_step_keeps_float32_and_the_statistics(name, backend):
    def trained(wrap):
        mg.seed(0)
        net = model(name, np.float32)
        sgd = optim.SGD(net.parameters(), 0.1)

        @wrap
        def step(x):
            nn.huber_loss(net(x), x[:, 0, 0]).backward()
            sgd.step()

        for k in range(4):
            step(np.float32(probe((5, 2, 3), k)))
        return net.state_dict().values()

    found = trained(lambda step: mg.compile(step, backend=backend, strict=True))
    for a, b in zip(found, trained(lambda step: step), strict=True):
        assert a.dtype in (np.float32, np.int64)
        np.testing.assert_allclose(a, b, 1e-4, 1e-5, strict=True)


@pytest.mark.parametrize("name", BODIES)
def test_copies_and_checkpoints_predict_alike(name, tmp_path):
    fitted(net := model(name))
    mg.save(tmp_path / "net.npz", net)
    mg.load(tmp_path / "net.npz", loaded := model(name))
    x = probe((1, 2, 3), 1)
    for other in loaded.eval(), copy.deepcopy(net), pickle.loads(pickle.dumps(net)):
        assert other(x).item() == net(x).item()
        np.testing.assert_equal(dict(other.state_dict()), dict(net.state_dict()))


@pytest.mark.parametrize(("rows", "sizes"), [(5, [5]), (8, [4, 4]), (9, [4, 5]), (10, [4, 4, 2])])
def test_a_last_row_joins_the_batch_before(rows, sizes):
    def note(x):
        seen.extend([len(x)] * net.training)
        return x

    seen, net = [], model("dense")
    fitted(net.append(note), rows, epochs=1)
    assert seen == sizes


def test_no_row_is_measured_alone():
    net = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(6, track_running_stats=False), nn.Linear(6, 1))
    assert fitted(net, 1025, epochs=1, batch_size=512).reason == "epochs"


def test_patience_restores_the_statistics_of_the_best_epoch():
    X = probe((9, 2, 3), 1)
    history = fitted(net := model("dense"), epochs=99, validation=(X, X[:, 0, 0]), patience=2)
    assert 0 < history.best_epoch < history.epochs
    assert net[2].num_batches_tracked == 3 * history.best_epoch
    assert nn.huber_loss(net(X), X[:, 0, 0]).item() == pytest.approx(min(history.val_loss))


def test_an_optimizer_hears_of_an_appended_layer():
    layers = nn.ModuleList([nn.Linear(1, 1)])
    sgd = optim.SGD(layers.parameters(), 0.1)
    layers.append(nn.Linear(1, 1))
    nn.Sequential(*layers)([1.0]).sum().backward()
    with pytest.warns(RuntimeWarning, match=r"1\.weight"):
        sgd.step()


def test_derivations_show_each_layer_as_one_op():
    x = probe((4, 2, 3), 0)
    signals, sequences = (str(mg.explain(model(name)(x).sum())) for name in list(BODIES)[1:])
    assert re.search(r"= batchnorm\(z1, w, b\d?\)", signals)
    assert "= gru(x, …" in sequences
    assert "= Σ(δ, axis=(0, 2))" in str(mg.explain((nn.Conv1d(2, 1, 2)(x) ** 2).sum()))


@pytest.mark.parametrize("sample", [None, np.ones((1, 2)), np.ones(2)])
def test_a_diagram_of_batch_norm_takes_one_sample_and_moves_no_statistics(sample):
    net = nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3), nn.GELU())
    source = mg.draw(net, x=sample).graph.source
    assert "BatchNorm1d" in source
    assert "gelu" in source
    assert net[1].num_batches_tracked == 0
