"""Whole epochs in native code do what epochs in Python do."""

import math
import signal
import threading
import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler.native import translation
from minigrad.training import epochs, trainer
from tests.stored.models import SCHEDULES, scheduled

RNG = np.random.default_rng(0)
X = RNG.normal(size=(70, 3))
LABELS = (X[:, 0] * X[:, 1] > 0).astype(int)


@pytest.fixture
def native_epochs(monkeypatch):
    """Makes any run native from its second epoch, and lists the epochs of each native call."""
    counts, losses = [], epochs.Epochs._losses
    monkeypatch.setattr(epochs, "WORTH_NATIVE", 5)
    monkeypatch.setattr(epochs.Epochs, "_losses", lambda *a: counts.append(a[1][1]) or losses(*a))
    return counts


def both_ways(train):
    """Return what `train` gives and warns, natively and in Python."""
    results = []
    for has_llvm in True, False:
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            patch.setattr(epochs, "has_llvm", lambda answer=has_llvm: answer)
            mg.seed(0)
            history, *rest = train()
        next_draw = nn.Linear(1, 1).weight.data
        facts = history.reason, history.best_epoch, [str(x.message) for x in caught]
        results.append((facts, [history.loss, history.val_loss, next_draw, *rest]))
    (facts, found), (expected_facts, expected) = results
    assert facts == expected_facts
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, 1e-8, 1e-10)
    return facts


def fitted(net=None, make=lambda p: optim.Adam(p, 0.02), X=X, y=LABELS, **options):
    net = net or nn.BPNetwork([3, 6, 2], "tanh", "softmax")
    optimizer = make(net.parameters())
    options = {"loss": nn.cross_entropy, "epochs": 40, "batch_size": 16} | options
    history = mg.fit(net, X, y, optimizer=optimizer, **options)
    assert not net.training
    state = [x for each in optimizer.state for x in each.values()]
    return history, *net.state_dict().values(), *state


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({}, "epochs"),
        ({"batch_size": 1, "shuffle": False, "epochs": 5}, "epochs"),
        ({"batch_size": None, "clip_norm": 0.05}, "epochs"),
        ({"batch_size": 35, "sample_weight": RNG.random(70), "class_weight": [1, 3]}, "epochs"),
        ({"goal": 0.3, "epochs": 500, "rng": 3}, "goal"),
        ({"validation": (X[:20] + 1, LABELS[:20]), "patience": 9, "epochs": 500}, "patience"),
        ({"callback": lambda epoch, history: epoch == 7}, "callback"),
    ],
)
def test_every_option_holds(options, reason, native_epochs):
    assert both_ways(lambda: fitted(**options))[0] == reason
    assert max(native_epochs) == 1 if "callback" in options else max(native_epochs) > 1


def test_dropout_draws_the_same_numbers_between_the_shuffles(native_epochs):
    both_ways(lambda: fitted(nn.Sequential(nn.Linear(3, 9), nn.Dropout(0.3), nn.Linear(9, 2))))
    assert sum(native_epochs) >= 39


def test_a_callback_sets_the_rate(native_epochs):
    def train():
        sgd = optim.SGD((net := nn.Linear(3, 2)).parameters(), 0.5)
        return fitted(net, lambda _: sgd, callback=lambda *_: setattr(sgd, "lr", sgd.lr * 0.9))

    both_ways(train)
    assert sum(native_epochs) >= 39


@pytest.mark.parametrize("name", SCHEDULES)
def test_groups_and_schedules_give_the_same_rates(name, native_epochs):
    def train():
        net, optimizer, scheduler = scheduled(name)
        options = {"loss": nn.mse_loss, "y": X[:, 0], "validation": 0.2, "scheduler": scheduler}
        results = fitted(net, lambda _: optimizer, X[:, [0, 1, 2, 2]], epochs=21, **options)
        return *results, np.log(scheduler.get_last_lr()), scheduler.last_epoch

    both_ways(train)
    assert max(native_epochs) > 1


class Centred(nn.Module):
    def __init__(self):
        self.linear, self.steps = nn.Linear(3, 1), 0
        self.register_buffer("mean", np.zeros(3))

    def forward(self, x):
        if self.training:
            self.steps += 1
            self.mean += (x.mean(0) - self.mean) / self.steps
        return np.sort(self.linear(x - self.mean), axis=1)  # NumPy does that


class OneStepMomentum(optim.Optimizer):
    def change(self, value, grad, state):
        before, state["c"] = state.get("c", 0), -grad
        return self.lr * state["c"] + 0.1 * before


def test_a_users_module_loss_and_optimizer(native_epochs):
    def train():
        net, options = Centred(), {"loss": lambda out, y: np.mean(abs(out[:, 0] - y) ** 1.5)}
        return *fitted(net, lambda p: OneStepMomentum(p, 0.05), y=X[:, 0], **options), net.steps

    both_ways(train)
    assert sum(native_epochs) >= 39


class Remembering(nn.Module):
    def __init__(self, in_training, in_eval):
        self.linear, self.rules = nn.Linear(3, 2), {True: in_training, False: in_eval}
        self.a, self.b = np.array([1.0]), np.array([0.5])

    def forward(self, x):
        self.a, self.b = self.rules[self.training](self.a, self.b)
        return self.linear(x * self.a + self.b)


@pytest.mark.parametrize(
    "rules",
    [
        (lambda a, b: (b, a), lambda a, b: (a, b)),
        (lambda a, b: (b, b * 0.9), lambda a, b: (a, b)),
        (lambda a, b: (b[::-1], b * 0.9), lambda a, b: (a, b)),
        (lambda a, b: (a * 0.9, b), lambda a, b: (a, a)),
    ],
    ids=["swapped", "handed on", "viewed", "shared"],
)
@pytest.mark.parametrize("batch_size", [None, 35])
def test_state_that_holds_an_earlier_value(rules, batch_size, native_epochs):
    both_ways(lambda: fitted(Remembering(*rules), batch_size=batch_size, epochs=9))


def test_a_loss_is_never_traced_on_outputs_that_the_model_did_not_give(native_epochs, monkeypatch):
    def loss(out, y):
        return -np.mean(np.log(out[np.arange(len(y)), y]))

    monkeypatch.setattr(trainer, "CHUNK", 16)
    both_ways(lambda: fitted(loss=loss, epochs=5))
    assert sum(native_epochs) >= 4


@pytest.mark.parametrize(("loop", "each"), [(1, 1), (1, 1e9), (1e9, 1)])
def test_a_long_epoch_of_slow_steps_goes_batch_by_batch(loop, each, native_epochs, monkeypatch):
    monkeypatch.setattr(translation, "LONG_LOOP", loop)
    monkeypatch.setattr(translation, "SLOW_PASS", each)
    assert fitted(epochs=5)[0].epochs == 5
    assert bool(native_epochs) == (loop != each)


def test_a_step_that_keeps_a_log_runs_batch_by_batch(native_epochs):
    def train():
        seen = []

        def loss(out, y):
            seen.append(len(y))
            return nn.cross_entropy(out, y)

        return *fitted(nn.Linear(3, 2), loss=loss), seen

    both_ways(train)
    assert not native_epochs


def test_divergence_is_found_in_its_own_epoch(native_epochs):
    def train():
        options = {"loss": nn.mse_loss, "y": X[:, 0], "epochs": 3000, "batch_size": 35}
        history, *weights = fitted(nn.Linear(3, 1), lambda p: optim.SGD(p, 1.5), **options)
        return history, *weights

    reason, _, [warning] = both_ways(train)
    assert (reason, "training diverged in epoch" in warning) == ("diverged", True)
    assert sum(native_epochs) > 50


@pytest.mark.parametrize("rows", [2 * trainer.CHUNK - 1, 2 * trainer.CHUNK, 3 * trainer.CHUNK + 5])
def test_many_rows_are_measured_in_chunks(rows, native_epochs):
    many = RNG.normal(size=(rows, 3))
    net = nn.Linear(3, 1)
    history, *_ = fitted(net, X=many, y=many[:, 1], loss=nn.mse_loss, epochs=2, batch_size=200)
    assert history.loss[-1] == pytest.approx(nn.mse_loss(net(many), many[:, 1]).item(), 1e-12)
    assert sum(native_epochs) == 2


def test_more_epochs_than_one_call_takes_with_pauses_between(native_epochs, monkeypatch):
    monkeypatch.setattr(epochs, "MOST_AT_ONCE", 8)
    monkeypatch.setattr(translation, "CYCLES_BETWEEN_PAUSES", 1)
    both_ways(fitted)
    assert max(native_epochs) == 8


def test_the_bar_counts_every_update(native_epochs, capsys):
    fitted(progress=True)
    assert "100%" in capsys.readouterr().err.split("\r")[-1]


@pytest.mark.parametrize("share", [0.99, 1.01])
def test_only_a_long_run_is_native(share, native_epochs, monkeypatch):
    monkeypatch.setattr(epochs, "WORTH_NATIVE", 900)
    fitted(epochs=math.floor(share * 100))
    assert bool(native_epochs) == (share > 1)


def test_the_same_seed_gives_the_same_run_however_the_clock_divides_it(native_epochs, monkeypatch):
    runs = []
    for seconds in 0, 100:
        monkeypatch.setattr(epochs, "_LONGEST_CALL", seconds)
        mg.seed(0)
        runs.append(fitted()[0].loss)
    assert runs[0] == runs[1]


def test_ctrl_c_ends_a_run_that_would_last_for_days(native_epochs):
    def interrupt():
        while not is_over.wait(0.01):
            if native_epochs:
                return signal.raise_signal(signal.SIGINT)

    is_over = threading.Event()
    (other := threading.Thread(target=interrupt)).start()
    try:
        history, *weights = fitted(epochs=10**11)
    finally:
        is_over.set()
        other.join()
    assert history.reason == "interrupted"
    assert all(np.isfinite(x).all() for x in weights)
