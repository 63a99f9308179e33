"""Estimators that f40548a stored with joblib predict as they did, and can be trained on."""

import json
import pickle
import pickletools
import re
import runpy
from pathlib import Path

import joblib
import numpy as np
import pytest
from sklearn.base import clone

import minigrad as mg
from minigrad import estimators, nn, optim
from minigrad.migration import formats

HERE = Path(__file__).parent / "estimators"
CASES = runpy.run_path(str(HERE / "write.py"))["cases"]()
EXPECTED = json.loads((HERE / "expected.json").read_text())


def load(name):
    return joblib.load(HERE / f"{name}.joblib")


def check(model, name):
    (_, X, y), expected = CASES[name], EXPECTED[name]
    last = model[-1] if name == "pipeline" else model
    outputs = last.network_(last.encode(X)).data[np.r_[:8, -30::4]]
    np.testing.assert_allclose(outputs, expected["outputs"], atol=1e-10)
    predicted = model.predict(X)[::20]
    if predicted.dtype.kind == "f":
        np.testing.assert_allclose(predicted, expected["predict"], atol=1e-10)
    else:
        assert predicted.tolist() == expected["predict"]
    assert last.input_names_ == expected["input_names"]
    assert model.score(X, y) == pytest.approx(expected["score"])
    assert last.history_.epochs == last.n_iter_


@pytest.mark.parametrize("name", EXPECTED)
def test_it_predicts_as_it_did_and_can_be_stored_again(name, tmp_path):
    check(model := load(name), name)
    joblib.dump(model, tmp_path / "again.joblib")
    check(joblib.load(tmp_path / "again.joblib"), name)


@pytest.mark.parametrize("name", ["regressor", "two_heads"])
def test_it_predicts_as_it_did_from_format_2(name):
    """The file holds these two as c7ebb5d stored them again. It is pinned like the others."""
    check(load("format-2")[name], name)


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_a_blend_predicts_as_it_did_from_format_3(name):
    """The file holds these two, fitted as blends, with their answers then. It is pinned too."""
    (model, expected), X = load("format-3")[name], CASES[name][1]
    answer = model.predict_interval if name == "regressor" else model.predict_proba
    np.testing.assert_allclose(answer(X), expected, atol=1e-10)


def test_a_model_without_held_out_errors_says_so():
    with pytest.raises(ValueError, match="stored without them: fit it again"):
        load("regressor").predict_interval(CASES["regressor"][1])


@pytest.mark.filterwarnings("ignore:.*has the spellings")
@pytest.mark.parametrize("name", CASES)
def test_it_is_fitted_again_like_a_new_one(name):
    new, X, y = CASES[name]
    assert np.array_equal(load(name).fit(X, y).predict(X), clone(new).fit(X, y).predict(X))


@pytest.mark.parametrize("name", CASES)
def test_a_pickle_has_a_version_and_only_public_names(name):
    content = pickle.dumps(load(name), 2)
    public = {f"{x.__name__} {member}" for x in (mg, nn, estimators) for member in x.__all__}
    for op, text, _ in pickletools.genops(content):
        if op.name == "GLOBAL" and name != "pipeline":
            assert text in public or re.match("numpy|__builtin__|_codecs", text)
        elif op.name == "BINUNICODE" and name != "pipeline":
            assert not re.match(r"_[a-z]+$|minigrad[.:]", text)
    assert b"minigrad format" in content


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "FORMAT", 99)
        content = pickle.dumps(estimators.BPRegressor())
    with pytest.raises(ValueError, match="BPRegressor was pickled in format 99"):
        pickle.loads(content)


def test_it_finds_columns_and_warns_as_a_new_one_does():
    model, (_, X, _) = load("regressor"), CASES["regressor"]
    assert np.array_equal(model.predict(X.rename(columns=str.upper)), model.predict(X))
    for change in {"mass": 5000}, {"debt": 1e9}, {"city": None}:
        with pytest.warns(UserWarning, match=f"column '{next(iter(change))}'"):
            model.predict(X.assign(**change))


def test_its_network_trains_on():
    model, (_, X, y) = load("adam_relu"), CASES["adam_relu"]
    before, net = model.score(X, y), model.network_
    scaled = ((y - y.mean()) / y.std(ddof=0)).to_numpy()[:, None]
    adam = optim.Adam(net.parameters(), 0.01)
    mg.fit(net, model.encode(X), scaled, loss=nn.mse_loss, optimizer=adam, epochs=30)
    assert model.score(X, y) > before
