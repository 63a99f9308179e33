import copy
import functools
import io
import random
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.training import progress
from minigrad.training.samples import Samples

rng = np.random.default_rng(0)
X = rng.normal(size=(20, 2))
Y, LABELS = X @ [1.0, -2.0] + rng.normal(size=20), (X[:, 0] > 0).astype(int)


def fit(model=None, X=X, y=Y, lr=0.05, loss=nn.mse_loss, epochs=5, **options):
    model = model or nn.Linear(2, 1, rng=0)
    optimizer = optim.SGD(model.parameters(), lr)
    return model, mg.fit(model, X, y, loss=loss, optimizer=optimizer, epochs=epochs, **options)


def weights(model):
    return np.concatenate(list(model.state_dict().values()), axis=None)


@pytest.mark.parametrize("size", [1, 8, None])
def test_it_is_the_loop_that_one_would_write(size):
    model, history = fit(batch_size=size, shuffle=False)
    mine = nn.Linear(2, 1, rng=0)
    optimizer, size = optim.SGD(mine.parameters(), 0.05), size or 20
    for start in [*range(0, 20, size)] * 5:
        nn.mse_loss(mine(X[start : start + size]), Y[start : start + size]).backward()
        optimizer.step()
    np.testing.assert_allclose(weights(model), weights(mine), rtol=1e-12)
    assert history.loss[-1] == pytest.approx(nn.mse_loss(mine(X), Y).item())
    assert ({*map(type, history.loss)}, history.epochs, history.reason) == ({float}, 5, "epochs")


def test_shuffling_is_seeded():
    a, b, c = (fit(batch_size=4, rng=seed)[1].loss for seed in (1, 1, 2))
    assert a == b != c


def test_it_stops_at_the_goal_or_when_the_callback_says():
    history = fit(epochs=999, goal=2)[1]
    assert (history.reason, history.loss[-1] <= 2 < history.loss[-2]) == ("goal", True)
    history = fit(callback=lambda epoch, history: epoch == 3)[1]
    assert (history.reason, history.epochs) == ("callback", 3)


@pytest.mark.parametrize("epochs", [5, 999])
def test_patience_restores_the_best_weights(epochs):
    model, history = fit(epochs=epochs, lr=0.2, validation=(X, Y / 3), patience=7)
    assert history.epochs == min(epochs, history.best_epoch + 7) > history.best_epoch
    assert nn.mse_loss(model(X), Y / 3).item() == pytest.approx(min(history.val_loss))


def test_a_validation_fraction_takes_its_share_of_each_class():
    train, held = Samples(np.arange(100), np.arange(100) % 10 == 0).split(0.2, rng)
    assert (len(held), held.y.sum(), len({*train.X, *held.X})) == (20, 2, 100)


@pytest.mark.parametrize(
    "loss", [nn.cross_entropy, functools.partial(nn.cross_entropy, class_weight=[1, 2])]
)
def test_a_softmax_network_trains_on_its_logits(loss):
    net = nn.BPNetwork([2, 2], output="softmax", init_range=900)
    assert np.isfinite(fit(net, y=LABELS, loss=loss)[1].loss).all()


@pytest.mark.parametrize("size", [1, None])
@pytest.mark.parametrize("loss", [nn.mse_loss, nn.squared_error])
def test_weights_count_at_any_batch_size(size, loss):
    options = {"class_weight": {1: 3}, "batch_size": size, "loss": loss, "shuffle": False}
    model, _ = fit(
        X=np.zeros((3, 2)), y=[0, 1, 9], sample_weight=[1, 1, 0], epochs=600, lr=0.01, **options
    )
    assert model.bias.item() == pytest.approx(0.75, abs=0.01)


def test_class_weights_in_a_series_are_read_by_label():
    a, b = (fit(y=LABELS, class_weight=w)[1].loss for w in ([1, 3], pd.Series({1: 3, 0: 1})))
    assert a == b


def test_clipping_limits_each_step():
    model, _ = fit(y=1e6 * Y, lr=1, epochs=1, clip_norm=0.5)
    assert np.linalg.norm(weights(model) - weights(nn.Linear(2, 1, rng=0))) == pytest.approx(0.5)


@pytest.mark.parametrize("size", [1, None])
def test_divergence_names_the_epoch_and_rate_and_keeps_finite_weights(size):
    with pytest.warns(RuntimeWarning, match=r"diverged in epoch \d+ at the learning rate 30 "):
        model, history = fit(lr=30, epochs=999, batch_size=size)
    assert history.reason == "diverged"
    assert nn.mse_loss(model(X), Y).item() == pytest.approx(history.loss[-1])


def test_a_loss_on_its_way_to_infinity_is_reported():
    with pytest.warns(RuntimeWarning, match="has grown.*rate 30 is too high"):
        fit(lr=30)


def test_ctrl_c_leaves_a_usable_model():
    class Impatient(nn.Linear):
        steps = 0

        def forward(self, x):
            self.steps += self.training
            if self.steps == 13 and self.training:
                raise KeyboardInterrupt
            return super().forward(x)

    model, history = fit(Impatient(2, 1), batch_size=4)
    assert (history.reason, history.epochs, model.training) == ("interrupted", 2, False)
    assert nn.mse_loss(model(X), Y).item() < history.loss[0]


def holed(table, hole):
    table = copy.deepcopy(table)
    getattr(table, "iloc", table)[3, 1] = hole
    return table


FRAME = pd.DataFrame(X, columns=["age", "mass"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"X": holed(X, np.nan)}, "X has nan in row 3, column 1"),
        ({"X": holed(FRAME.astype("Float64"), pd.NA)}, "row 3, column 'mass'"),
        ({"validation": (holed(X, np.inf), Y)}, "validation X has inf in row 3"),
        ({"X": FRAME.assign(age="old")}, r"columns \['age'\].*text|columns \['age'\].*'old'"),
        ({"y": Y[1:]}, "20 rows, but y has 19"),
        (
            {"y": np.arange(20), "loss": nn.binary_cross_entropy_with_logits, "batch_size": 1},
            "target 2",
        ),
        ({"patience": 3}, "pass validation"),
        ({"validation": 20}, "fraction"),
        ({"batch_size": 0}, "batch_size"),
        ({"loss": "mse"}, "loss must be a function"),
    ],
)
def test_bad_input_is_refused_before_any_weight_changes(options, message):
    model = nn.Linear(2, 1, rng=0)
    with pytest.raises((ValueError, TypeError), match=message):
        fit(model, **options)
    assert np.array_equal(weights(model), weights(nn.Linear(2, 1, rng=0)))


def test_another_models_optimizer_is_refused():
    other = optim.SGD(nn.Linear(2, 1).parameters(), 0.1)
    with pytest.raises(ValueError, match="no trainable parameter of this model"):
        mg.fit(nn.Linear(2, 1), X, Y, loss=nn.mse_loss, optimizer=other, epochs=1)


@pytest.mark.parametrize("place", ["terminal", "pipe"])
def test_the_bar_shows_only_where_someone_watches(place, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: place == "terminal"
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "_LONG", 0)
    fit()
    assert ("epoch 5, loss" in stream.getvalue()) if place != "pipe" else not stream.getvalue()


@pytest.mark.parametrize("is_long", [False, True])
def test_in_a_notebook_the_bar_is_one_output(is_long, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "IPython", ipython := Mock())
    monkeypatch.setattr(progress, "_LONG", 0 if is_long else 1000)
    fit()
    handle = ipython.display.DisplayHandle()
    assert capsys.readouterr() == ("", "")
    assert handle.display.call_count == is_long
    if is_long:
        (line,) = handle.update.call_args.args[0]["text/plain"].splitlines()
        assert line.startswith("100%")
        assert "epoch 5, loss" in line


def test_validation_columns_in_another_order_are_refused():
    table, line = pd.DataFrame({"a": [1.0, 2.0], "b": [5.0, 3.0]}), nn.Linear(2, 1)
    options = {"loss": nn.mse_loss, "optimizer": optim.SGD(line.parameters(), 0.01), "epochs": 1}
    with pytest.raises(ValueError, match=r"must be in the order of \['a', 'b'\]"):
        mg.fit(line, table, [0, 1], validation=(table[["b", "a"]], [0, 1]), **options)


def test_one_hot_classes_are_held_out_evenly():
    y = np.eye(3)[np.repeat([0, 1, 2], [80, 15, 5])]
    for seed in range(5):
        _, held_out = Samples(y, y).split(0.2, np.random.default_rng(seed))
        assert held_out.y.sum(axis=0).tolist() == [16, 3, 1]


def test_a_step_that_cannot_be_compiled_runs_eagerly_and_quietly():
    def impure(out, target):
        random.random()
        return nn.mse_loss(out, target)

    options = {"batch_size": 1, "epochs": 50, "rng": 0}
    assert fit(loss=impure, **options)[1].loss == fit(loss=nn.mse_loss, **options)[1].loss


SERIES = pd.Series(Y)


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"X": FRAME, "y": SERIES[::-1]}, "X and y"),
        ({"y": SERIES, "sample_weight": abs(SERIES)[::-1]}, "y and sample_weight"),
        ({"validation": (FRAME[::-1], SERIES.to_frame())}, "X and y"),
    ],
)
def test_the_same_index_in_another_order_is_pointed_out(options, names):
    with pytest.warns(UserWarning, match=f"{names} have the same index in different") as caught:
        fit(**options)
    assert caught[0].filename == __file__


def test_equal_or_unrelated_indices_are_quiet():
    fit(X=FRAME[::-1], y=SERIES[::-1], sample_weight=pd.Series(1.0, range(5, 25)))


@pytest.mark.parametrize(("distinct", "is_leaky"), [(49, True), (50, False)])
def test_copies_of_a_row_are_held_out_together_unless_they_are_a_few_patterns(distinct, is_leaky):
    X = np.tile(np.arange(distinct, dtype=float), 4)[:, None]
    kept, held = Samples(X, X % 2).split(0.2, np.random.default_rng(0))
    assert np.isin(held.X, kept.X).any() == is_leaky
    assert len(held) == pytest.approx(0.2 * len(X), abs=1)
