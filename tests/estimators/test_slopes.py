"""Predictions are differentiable in the table's units, and `sensitivity` shows their slopes."""

import tracemalloc
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.stats import binom
from sklearn.exceptions import NotFittedError

import minigrad as mg
from minigrad.estimators import BPClassifier, BPRegressor, fitted, reading

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "heat": rng.uniform(300, 500, 120),
        "kind": rng.choice(["A", "B", "C"], 120, p=[0.7, 0.2, 0.1]),
        "dose": np.r_[rng.uniform(0, 0.01, 119), 50],
        "year": 2020,
    },
    index=np.arange(120)[::-1] * 3,
)
Y = 90 - ((TABLE["heat"] - 420) / 30) ** 2 + 5 * (TABLE["kind"] == "B")
Y += 300 * TABLE["dose"].clip(0, 0.01)
TABLE.iloc[2, 2] = np.nan
NUMBERS = TABLE[["heat", "dose"]].to_numpy()
TARGETS = {
    "number": Y,
    "numbers": pd.DataFrame({"gain": Y, "cost": TABLE["heat"] ** 0.5}),
    "two": Y > 88,
    "three": pd.qcut(Y, 3, labels=["low", "mid", "top"]),
    "heads": pd.DataFrame({"good": Y > 88, "band": pd.qcut(Y, 3, labels=list("abc"))}),
}
TEXTBOOK = {"hidden_layer_sizes": 5, "activation": "tanh", "alpha": 0.01, "random_state": 0}


@cache
def model_of(name, is_mixed=True):
    kind = BPRegressor if name.startswith("number") else BPClassifier
    return kind(**TEXTBOOK, max_iter=100).fit(
        TABLE if is_mixed else NUMBERS, TARGETS[name].to_numpy() if name == "two" else TARGETS[name]
    )


def outputs(model, X):
    """One column for each output of `sensitivity`."""
    if isinstance(model, BPRegressor):
        y = model.predict(X)
        return y.reshape(len(y), -1)
    chances = model.predict_proba(X)
    chances = chances if isinstance(chances, list) else [chances]
    return np.concatenate([p[:, 1:] if p.shape[1] == 2 else p for p in chances], 1)


@pytest.mark.parametrize("name", TARGETS)
def test_a_tensor_gives_the_same_values_and_their_slopes(name):
    model, X = model_of(name, False), NUMBERS[:4]
    x = mg.Tensor(X, requires_grad=True)
    assert np.array_equal(outputs(model, x).data, outputs(model, X))
    (outputs(model, x)[:, -1]).sum().backward()
    for k, step in enumerate(np.diag([1e-3, 1e-7])):
        change = outputs(model, X + step) - outputs(model, X - step)
        np.testing.assert_allclose(x.grad[:, k], change[:, -1] / (2 * step[k]), 1e-5, 1e-7)
    assert all(p.grad is None for p in model.network_.parameters())
    assert type(model.predict(X)) is np.ndarray
    assert model.predict(X).flags.writeable


def test_labels_stay_plain():
    model = model_of("three", False)
    x = mg.Tensor(NUMBERS, requires_grad=True)
    assert np.array_equal(model.predict(x), model.predict(NUMBERS))


FORMS = {
    "cells": lambda x: {"dose": x[1], "HEAT": x[0], "kind": "b", "year": 1},
    "columns": lambda x: {"heat": x[:1], "kind": ["B"], "dose": x[1:], "year": 1},
    "records": lambda x: [{"heat": x[0], "kind": "B", "dose": x[1], "year": None}],
    "rows": lambda x: [[x[0], "B", x[1], 1], ["400", "A", None, 1]],
    "a row": lambda x: [x[0], "B", x[1], 1],
    "a list of columns": lambda x: [x[:1], ["B"], x[1:], [1]],
}


@pytest.mark.parametrize("form", FORMS)
def test_tensors_beside_text(form):
    model, x = model_of("number"), np.array([380, 0.004])
    row = pd.DataFrame(FORMS["records"](x))
    expected = model.predict(row)[0], model.sensitivity(row)[["heat", "dose"]].iloc[0]
    f = mg.value_and_grad(lambda x: model.predict(FORMS[form](x))[0])
    for found in f(x), *map(mg.compile(f, strict=True), [x + 0.001, x, x]):
        np.testing.assert_allclose(found[0], expected[0], rtol=0.01)
    np.testing.assert_allclose(np.r_[found], np.r_[expected], rtol=1e-10)
    np.testing.assert_allclose(np.r_[f(x)], np.r_[expected], rtol=1e-10)


@pytest.mark.parametrize("form", ["cells", "records", "a row"])
def test_the_same_forms_take_plain_numbers(form):
    model, x = model_of("number"), np.array([380, 0.004])
    tensors = FORMS[form](mg.Tensor(x, requires_grad=True))
    assert np.array_equal(model.predict(FORMS[form](x)), model.predict(tensors).data)
    with mg.no_grad():
        expected = model.sensitivity(FORMS[form](x))
    assert expected["heat"][0] > 0
    assert model.sensitivity(tensors).equals(expected)


def test_scipy_finds_the_best_inputs():
    def loss(x):
        return -model_of("number").predict({"heat": x[0], "kind": "B", "dose": 0.005, "year": 0})[0]

    best = minimize(loss, [390.0], jac=mg.grad(loss), hess=mg.hessian(loss), method="Newton-CG")
    assert best.x[0] == pytest.approx(420, abs=5)
    curvature = (loss(best.x + 0.1) - 2 * loss(best.x) + loss(best.x - 0.1)) / 0.01
    assert mg.hessian(loss)(best.x)[0, 0] == pytest.approx(curvature, rel=1e-4)


@pytest.mark.parametrize("name", ["number", "heads"])
def test_compiled_predictions_follow_the_rows_and_keep_their_checks(name):
    model = model_of(name, False)
    compiled = mg.compile(lambda X: outputs(model, X), strict=True)
    for X in np.split(NUMBERS[:16], 4)[::-1]:
        np.testing.assert_allclose(compiled(X), outputs(model, X), rtol=1e-10)
    assert "tanh" in compiled.source
    lenient = mg.compile(lambda X: outputs(model, X))
    for f in lenient, mg.grad(lambda X: outputs(model, X).sum()):
        f(X), f(X)
        with pytest.warns(UserWarning, match="column 0 has .* far from"):
            f(X * [100, 1])
        with pytest.raises(ValueError, match="column 1 has infinity in row 0"):
            f(X + np.array([0, np.inf]))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda t: t, "has 3 columns, but had 4"),
        (lambda t: t[None, None], "must have rows and columns"),
        (lambda t: {"heat": t}, "lacks the columns"),
        (lambda t: [t, "A", t[:2], 1], "different lengths"),
        (lambda t: [t[:, None], "A", 0, 1], "'heat' must have one cell a row"),
        (lambda t: [t, "A", "1 g", 1], "'dose' holds numbers, but has '1 g'"),
        (lambda t: [t[:0], "A", 0, 1], "empty"),
    ],
)
def test_a_bad_table_of_tensors_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        model_of("number").predict(table(mg.Tensor([400.0, 410, 420])))


@pytest.mark.parametrize(
    ("name", "names"),
    {
        "number": ["y"],
        "numbers": ["gain", "cost"],
        "two": [True],
        "three": ["low", "mid", "top"],
        "heads": ["good=True", "band=a", "band=b", "band=c"],
    }.items(),
)
def test_sensitivities_are_slopes_and_changes(name, names, monkeypatch):
    monkeypatch.setattr(fitted, "BLOCK", 50)
    model = model_of(name)
    frame = model.sensitivity(TABLE.iloc[:, ::-1])
    assert frame.index.equals(TABLE.index)
    assert frame.attrs["outputs"] == names
    up, down = (outputs(model, TABLE.assign(heat=TABLE["heat"] + h)) for h in (1e-3, -1e-3))
    shares = TABLE["kind"].value_counts(normalize=True)
    average = sum(p * outputs(model, TABLE.assign(kind=x)) for x, p in shares.items())
    for k, output in enumerate(names):
        part = frame[output] if len(names) > 1 else frame
        assert list(part) == list(TABLE)
        np.testing.assert_allclose(part["heat"], (up - down)[:, k] / 2e-3, 1e-5, 1e-9)
        np.testing.assert_allclose(part["kind"], (outputs(model, TABLE) - average)[:, k], atol=1e-9)
        assert part["dose"].isna().equals(TABLE["dose"].isna())
        assert not part["year"].any()


def test_spreads_make_numbers_and_categories_comparable():
    flags = rng.random((200, 2)).argsort(axis=0) < 20
    table = pd.DataFrame({"number": 1000 * flags[:, 0], "text": np.where(flags[:, 1], "a", "b")})
    frame = BPRegressor((), alpha=0).fit(table, flags.sum(axis=1)).sensitivity(table)
    sizes = ((frame * pd.Series(frame.attrs["spread"])) ** 2).mean() ** 0.5
    np.testing.assert_allclose(sizes, flags.std(axis=0), rtol=1e-4)


def test_a_long_table_needs_little_more_memory_than_its_result():
    model = BPRegressor(200, alpha=1, max_iter=1).fit(NUMBERS, Y.to_numpy())
    peaks = []
    for rows in 5000, 25000:
        tracemalloc.start()
        model.sensitivity(np.resize(NUMBERS, (rows, 2)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_an_unfitted_model_says_so():
    with pytest.raises(NotFittedError):
        BPRegressor().sensitivity(NUMBERS)


@pytest.mark.parametrize(("rows", "novel"), [(40, 0.025), (5000, 0.3)])
def test_unseen_categories_get_a_warning_just_when_they_are_unlikely(rows, novel):
    encoder = reading.OneHot("c", ["c_a"], 0, novel, {"a": 0}, [])
    most = int(binom.isf(reading.UNLIKELY, rows, novel))
    encoder.read(np.where(np.arange(rows) < most, "b", "a"))
    with pytest.warns(UserWarning, match="training did not show"):
        encoder.read(np.where(np.arange(rows) <= most, "b", "a"))
