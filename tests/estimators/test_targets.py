import pickle

import numpy as np
import pandas as pd
import pytest

from minigrad.estimators import BPClassifier
from minigrad.estimators.targets import Quantities

rng = np.random.default_rng(0)
X = rng.normal(size=(90, 2))
LABELS = (X @ rng.normal(size=(2, 3)) + rng.normal(size=(90, 3))).argmax(axis=1)
HOT = pd.get_dummies(LABELS)


def fitted(y, **settings):
    return BPClassifier(3, alpha=1, max_iter=20, random_state=0, **settings).fit(X, y)


@pytest.mark.parametrize(
    "y", [HOT, HOT.astype(int), HOT.to_numpy(float), HOT.astype("boolean"), HOT.astype(object)]
)
def test_one_hot_targets_are_one_choice(y):
    model, plain = pickle.loads(pickle.dumps(fitted(y))), fitted(LABELS)
    assert np.array_equal(model.predict(X), np.eye(3)[plain.predict(X)])
    assert model.predict(X).dtype == np.array(np.asarray(y).tolist()).dtype
    assert [classes.tolist() for classes in model.classes_] == [[0, 1]] * 3
    chances = np.array(model.predict_proba(X))
    np.testing.assert_allclose(chances[:, :, 1].T, plain.predict_proba(X))
    np.testing.assert_allclose(chances.sum(axis=2), 1)
    assert model.score(X, y) == plain.score(X, LABELS)


@pytest.mark.parametrize(("hot", "plain"), [("balanced", "balanced"), ([{}, {1: 5}, {}], {1: 5})])
def test_one_hot_targets_take_class_weights(hot, plain):
    chances = np.array(fitted(HOT, class_weight=hot).predict_proba(X))[:, :, 1].T
    np.testing.assert_allclose(chances, fitted(LABELS, class_weight=plain).predict_proba(X))


def test_a_one_hot_column_may_be_empty():
    y = HOT.assign(absent=False)
    predicted = fitted(y, class_weight=[{}, {1: 2}, {}, {}]).predict(X)
    assert (predicted.sum(axis=1) == 1).all()
    assert not predicted[:, 3].any()


def test_one_row_with_two_labels_keeps_the_targets_apart():
    y = HOT.copy()
    y.iloc[0] = True
    assert np.ptp(np.array(fitted(y).predict_proba(X))[:, :, 1].sum(axis=0)) > 0.01


def test_a_weight_counts_as_copies_of_a_row():
    targets, y = Quantities.learn(pd.DataFrame(X[:3]), np.arange(3))
    rows = [0, 0, 2]
    weighted = targets.loss(X[3:6], y, np.array([2.0, 0, 1]))
    assert weighted.item() == pytest.approx(targets.loss(X[3:6][rows], y[rows]).item())
