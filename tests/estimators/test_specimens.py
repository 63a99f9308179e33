"""Copies and repeated measurements stay in one fold; independent rows are free."""

import numpy as np
import pandas as pd
import pytest
from sklearn import datasets

from minigrad.estimators import BPRegressor, folds
from minigrad.estimators.specimens import specimens

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 8))
OWNER = np.arange(180) % 60


def found(X, classes=0, sources=None):
    sources = np.arange(X.shape[1]) if sources is None else np.array(sources)
    return pd.factorize(specimens((X - X.mean(0)) / X.std(0), sources, classes))[0]


@pytest.mark.parametrize(
    "table",
    [
        X[OWNER],
        X[OWNER, :1],
        (rng.random((60, 30)) > 0.5)[OWNER] * 1.0,
        X[OWNER] + rng.normal(0, 0.1, (180, 8)),
        np.c_[X[OWNER] + rng.normal(0, 0.02, (180, 8)), np.arange(180) // 60],
        np.c_[X[OWNER, :3], rng.normal(size=(180, 4))],
    ],
    ids=["copies", "one column", "bits", "near", "numbered repeats", "other conditions"],
)
def test_the_rows_of_a_specimen_are_found(table):
    groups = found(table)
    assert np.array_equal(groups, groups[OWNER])
    assert groups.max() >= 40  # neighbouring specimens may share a group, which does no harm


def test_uneven_numbers_of_copies():
    owner = np.r_[:60, [0] * 15, :20]
    assert np.array_equal(found(X[owner]), owner)


def test_independent_rows_are_left_alone():
    shop = np.arange(300) % 30
    a, b = np.arange(300) % 5, np.arange(300) % 4
    tables = [
        (np.c_[a, b, a**2, 2.54 * b],),
        (X,),
        (rng.uniform(size=(500, 2)),),
        (rng.integers(3, size=(300, 3)) * 1.0,),
        (np.arange(100)[:, None] % 10 * 1.0,),
        (np.tile([[0.0, 0], [0, 1], [1, 0], [1, 1]], (50, 1)),),
        (datasets.make_blobs(600, 10, centers=20, random_state=0)[0],),
        (datasets.make_blobs(150, 10, centers=30, random_state=0)[0], 30),
        (np.c_[X[shop, :2], np.eye(30)[shop]], 0, [0, 1, *[2] * 30]),
    ]
    for table in tables:
        assert found(*table).max() + 1 == len(table[0])


@pytest.mark.parametrize(("copies", "error"), [(2, 0), (3, 0.05), (10, 0)])
def test_repeated_rows_give_the_score_of_the_plain_table(copies, error):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(560, 8))
    y = X[:, :3].sum(axis=1) + rng.normal(0, 1.2, 560)
    rows = rng.permutation(60 * copies) % 60
    repeated = [x[rows] + rng.normal(0, error, x[rows].shape) for x in (X, y)]
    plain, score = (
        BPRegressor(random_state=0).fit(*table).score(X[60:], y[60:])
        for table in ((X[:60], y[:60]), repeated)
    )
    assert score > plain - 0.05 > 0.5


def test_the_penalty_found_on_a_sample_allows_for_the_copies_outside_it(monkeypatch):
    y = X[:, 0] + np.random.default_rng(0).normal(size=60)
    plain = BPRegressor((), random_state=0).fit(X, y).alpha_
    monkeypatch.setattr(folds, "MOST_ROWS", 300)
    repeated = BPRegressor((), random_state=0).fit(np.tile(X, (100, 1)), np.tile(y, 100)).alpha_
    assert 20 < repeated / plain < 500
