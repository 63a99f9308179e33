"""Warnings point at the user's line."""

import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

import minigrad as mg
from minigrad.estimators import BPRegressor

X = pd.DataFrame({"a": np.random.default_rng(0).normal(size=30)})
Y = 2 * X["a"]


@pytest.mark.parametrize(
    ("call", "category", "words"),
    [
        (lambda: mg.grad(np.sqrt)(0.0), RuntimeWarning, "inf"),
        (lambda: mg.metrics.mae(Y, Y[::-1]), UserWarning, "different orders"),
        (lambda: BPRegressor().fit(X, Y).predict(X + 1e6), UserWarning, "far from all"),
        (lambda: make_pipeline(BPRegressor()).fit(X, Y).score(X + 1e6, Y), UserWarning, "far from"),
        (lambda: BPRegressor().fit(X, [1e6, *Y[1:]]), UserWarning, "most of its variance"),
    ],
)
def test_a_warning_points_at_the_call(call, category, words):
    with np.errstate(all="ignore"), pytest.warns(category, match=words) as caught:
        call()
    assert {(w.filename, w.lineno) for w in caught} == {(__file__, call.__code__.co_firstlineno)}
