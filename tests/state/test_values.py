"""All else that decides the output is saved, restored and copied, or the user is told."""

import copy
import pickle
import random
from array import array
from collections import defaultdict, deque
from fractions import Fraction
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import minigrad as mg
from minigrad import nn, optim

rng = np.random.default_rng(0)
X = rng.normal(3, 1, size=(12, 2))
Y = X @ [1.0, -2.0]


class Centred(nn.Module):
    """Subtracts a running mean, which each subclass keeps in its own way."""

    def __init__(self):
        self.line = nn.Linear(2, 1, rng=0)
        self.start()

    def start(self):
        self.mean = np.zeros(2)

    def update(self, mean):
        self.mean = 0.9 * self.mean + 0.1 * mean

    def centre(self):
        return self.mean

    def forward(self, x):
        if self.training:
            self.update(x.mean(axis=0))
        return self.line(x - self.centre())


class InPlace(Centred):
    def update(self, mean):
        self.mean[:] = 0.9 * self.mean + 0.1 * mean


class Buffer(Centred):
    def start(self):
        self.register_buffer("mean", np.zeros(2))
        self.register_buffer("count", 0)

    def update(self, mean):
        self.count += 1
        self.mean = self.mean + (mean - self.mean) / (self.count + 5)


class TensorBuffer(Centred):
    def start(self):
        self.register_buffer("mean", mg.Tensor(np.zeros(2)))


class Frozen(Centred):
    def start(self):
        self.mean = nn.Parameter(np.zeros(2), requires_grad=False)

    def update(self, mean):
        self.mean.data = 0.9 * self.mean.data + 0.1 * mean


class Counter(Centred):
    steps = 0

    def update(self, mean):
        self.steps += 1

    def centre(self):
        return self.steps / 20


class Lazy(Centred):
    def start(self):
        self.mean = None

    def update(self, mean):
        self.mean = mean / 9 if self.mean is None else 0.9 * self.mean + 0.1 * mean

    def centre(self):
        return 0 if self.mean is None else self.mean


class Window(Centred):
    def start(self):
        self.stats = SimpleNamespace(recent={1: deque([0.0], 50)})

    def update(self, mean):
        self.stats.recent[1].append(mean)

    def centre(self):
        return sum(self.stats.recent[1]) / 50


class Keyed(Centred):
    def start(self):
        self.sums = defaultdict(float)

    def update(self, mean):
        self.sums[1.5] += mean / 20

    def centre(self):
        return self.sums.get(1.5, 0)


KINDS = Centred, InPlace, Buffer, TensorBuffer, Frozen, Counter, Lazy, Window, Keyed


def fit(model, lr=0.02, **options):
    optimizer = optim.SGD(model.line.parameters(), lr)
    options = {"epochs": 3, "batch_size": 4, "rng": 0} | options
    return mg.fit(model, X, Y, loss=nn.mse_loss, optimizer=optimizer, **options)


def by_checkpoint(model, fresh, folder):
    mg.save(folder / "m.npz", model)
    mg.load(folder / "m.npz", fresh)
    return fresh


def by_state_dict(model, fresh, folder):
    fresh.load_state_dict(pickle.loads(pickle.dumps(model.state_dict())))
    return fresh


def by_pickle(model, fresh, folder):
    return pickle.loads(pickle.dumps(model))


CARRIERS = by_checkpoint, by_state_dict, by_pickle


@pytest.mark.parametrize("carry", CARRIERS)
@pytest.mark.parametrize("kind", KINDS)
def test_it_is_saved(kind, carry, tmp_path):
    fit(model := kind())
    other = carry(model, kind(), tmp_path).eval()
    assert other(X).tolist() == model(X).tolist()
    assert fit(other).loss == fit(model).loss


@pytest.mark.parametrize("lr", [0.02, 0.5])
@pytest.mark.parametrize("kind", KINDS)
def test_patience_restores_it(kind, lr):
    model = kind()
    first = nn.mse_loss(model.eval()(X), Y + 1).item()
    history = fit(model, lr, epochs=40, validation=(X, Y + 1), patience=4)
    assert history.best_epoch < history.epochs
    assert nn.mse_loss(model(X), Y + 1).item() == min(first, *history.val_loss)


def test_divergence_restores_it():
    with pytest.warns(RuntimeWarning, match="diverged"):
        history = fit(model := Centred(), lr=1e9, epochs=99)
    assert nn.mse_loss(model(X), Y).item() == history.loss[-1]


@pytest.mark.parametrize("kind", [Centred, Buffer, TensorBuffer])
def test_a_compiled_step_updates_it_and_sees_it_loaded(kind):
    def run(wrap):
        model = kind()
        sgd, start = optim.SGD(model.parameters(), 0.01), model.state_dict()

        def step(x):
            (loss := nn.mse_loss(model(x), Y)).backward()
            sgd.step()
            return loss.item()

        step = wrap(step)
        losses = [step(X + i) for i in range(5)]
        model.load_state_dict(start)
        return [*losses, step(X), *np.array(model.mean)]

    assert run(mg.compile) == pytest.approx(run(lambda step: step), rel=1e-12)


class Noisy(nn.Module):
    def __init__(self):
        shared = np.random.default_rng(0)
        self.drops = nn.Sequential(nn.Dropout(rng=shared), nn.Dropout(rng=shared))
        self.others = np.random.RandomState(0), random.Random(0)

    def forward(self, x):
        return self.drops(x) + self.others[0].normal() + self.others[1].gauss()


@pytest.mark.parametrize("carry", CARRIERS)
def test_generators_go_on_where_they_were(carry, tmp_path):
    (model := Noisy())(X)
    assert np.array_equal(carry(model, Noisy(), tmp_path)(X), model(X))


class Scaled(nn.Module):
    def __init__(self, scale, name="first"):
        self.scale, self.name = scale, name

    def forward(self, x):
        self.last = x
        return x * np.asarray(self.scale)


def test_a_setting_is_restored_aloud_and_a_cache_or_label_is_left_alone(tmp_path):
    (model := Scaled(2))(X)
    with pytest.warns(RuntimeWarning, match="scale was 3, and is now 2"):
        other = by_checkpoint(model, Scaled(3, "second"), tmp_path)
    assert (other.scale, other.name) == (2, "second")
    assert X.tobytes() not in (tmp_path / "m.npz").read_bytes()


def test_loading_never_writes_into_the_users_array(tmp_path):
    mine = np.ones(2)
    other = by_checkpoint(Scaled(np.array([2.0, 3.0])), Scaled(mine), tmp_path)
    assert (other.scale.tolist(), mine.tolist()) == ([2, 3], [1, 1])


@pytest.mark.parametrize(
    "build",
    [
        lambda a: nn.Sequential(lambda x: x * a),
        lambda a: nn.Sequential(partial(np.multiply, a)),
        lambda a: Scaled(pd.Series(a)),
    ],
)
def test_what_cannot_be_put_back_is_pointed_out(build, tmp_path):
    by_checkpoint(build(np.ones(2)), build(np.ones(2)), tmp_path)
    with pytest.warns(RuntimeWarning, match="cannot be put back"):
        by_checkpoint(build(np.ones(2)), build(np.zeros(2)), tmp_path)


def test_patience_points_out_what_it_cannot_put_back():
    mean = np.zeros(2)

    class Closing(Centred):
        def update(self, now):
            mean[:] = 0.9 * mean + 0.1 * now

        def centre(self):
            return mean

    with pytest.warns(RuntimeWarning, match="mean.*cannot be put back"):
        fit(Closing(), epochs=40, validation=(X, Y + 1), patience=4)


@pytest.mark.parametrize("kind", [Centred, InPlace])
def test_a_plain_dict_has_no_running_mean_and_says_so(kind):
    with pytest.warns(RuntimeWarning, match=r"nothing for \['mean'\]"):
        kind().load_state_dict(dict(kind().state_dict()))


def test_buffers_are_as_in_pytorch():
    model = nn.Sequential(Buffer())
    model[0].register_buffer("mask", [True, False], persistent=False)
    model[0].register_buffer("later", None)
    assert [path for path, _ in model.named_buffers()] == ["0.mean", "0.count", "0.mask"]
    assert set(model.state_dict()) == {"0.line.weight", "0.line.bias", "0.mean", "0.count"}
    assert [x.dtype for x in model.astype(np.float32).buffers()] == ["f4", int, bool]
    assert copy.deepcopy(model).state_dict().keys() == model.state_dict().keys()
    with pytest.raises(ValueError, match=r"'0.mean'.* shape \(3,\)"):
        model.load_state_dict(model.state_dict() | {"0.mean": np.ones(3)})
    model.load_state_dict(model.state_dict() | {"0.later": np.ones(3)})
    assert model[0].later.tolist() == [1, 1, 1]


def test_a_buffer_that_was_computed_in_a_graph_is_stored_by_its_value():
    (model := TensorBuffer())(nn.Parameter(X))
    assert copy.deepcopy(model).mean.tolist() == model.state_dict()["mean"].tolist()


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("a.b", 0, "without a dot"),
        ("weight", 0, "exists already"),
        ("a", "text", "works on numbers"),
        ("a", nn.Parameter(1.0), "never be trained"),
    ],
)
def test_a_bad_buffer_names_its_cause(name, value, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        nn.Linear(1, 1).register_buffer(name, value)


class Logging(nn.Module):
    def __init__(self, offset=0.0):
        self.layer, self.log, self.offset = nn.Linear(1, 1, rng=0), [], offset

    def forward(self, x):
        self.log.append(np.mean(x))
        return self.layer(x) + float(abs(np.sum(self.offset)))


def test_a_log_is_not_rolled_back():
    model = Logging()
    state = model.state_dict()
    model(np.ones(1))
    model.load_state_dict(state)
    assert model.log == [1]


@pytest.mark.parametrize("kind", [Fraction, complex, lambda n: array("d", [n]), bytearray])
def test_other_kinds_of_numbers_are_compared(kind):
    state = Logging(kind(1)).state_dict()
    Logging(kind(1)).load_state_dict(state)
    with pytest.warns(match="offset"):
        Logging(kind(2)).load_state_dict(state)


@pytest.mark.parametrize("other", [lambda x: x**3, lambda x: x * 2])
def test_lambdas_differ_by_their_arithmetic(other, tmp_path):
    mg.save(path := tmp_path / "m.npz", nn.Sequential(nn.Linear(1, 1), lambda x: x**2))
    mg.load(path, nn.Sequential(nn.Linear(1, 1), lambda z: z**2))
    with pytest.raises(ValueError, match="another architecture"):
        mg.load(path, nn.Sequential(nn.Linear(1, 1), other))
