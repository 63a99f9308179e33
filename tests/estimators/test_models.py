import joblib
import numpy as np
import pytest
from dask.distributed import Client
from sklearn import datasets
from sklearn.decomposition import PCA
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import minigrad as mg
from minigrad import nn
from minigrad.estimators import BPClassifier, BPRegressor

IRIS = datasets.load_iris(return_X_y=True)


@parametrize_with_checks([BPClassifier(), BPRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def held_out_score(model, X, y):
    X, X_test, y, y_test = train_test_split(X, y, random_state=0)
    return model.fit(X, y).score(X_test, y_test)


@pytest.mark.parametrize("solver", ["lbfgs", "lm", "adam", "sgd"])
def test_every_solver_reaches_the_same_optimum(solver):
    """Without hidden layers, that is ridge regression's."""
    X, y = datasets.make_regression(100, 3, noise=20, random_state=0)
    model = BPRegressor((), solver=solver, alpha=30, random_state=0).fit(X, y)
    Z = model.encode(X)
    ridge = np.linalg.solve(Z.T @ Z + 30 * np.eye(3), Z.T @ y / y.std())
    np.testing.assert_allclose(model.network_.layers[0].weight.data[0], ridge, atol=0.01)
    assert (model.solver_, model.history_.reason) == (solver, "converged")


@pytest.mark.parametrize("solver", ["lm", "adam", "sgd"])
def test_every_solver_learns_a_curve(solver):
    x = np.linspace(-3, 3, 120)[:, None]
    model = BPRegressor(6, solver=solver, alpha=1e-3, max_iter=300, random_state=0)
    assert held_out_score(model, x, np.sin(x[:, 0])) > 0.98
    assert model.history_.loss[-1] < model.history_.loss[0]


def test_the_penalty_follows_the_noise():
    X, y = datasets.make_friedman1(200, 5, random_state=0)
    noise = np.random.default_rng(0).normal(0, 8, 200)
    clean, noisy = (BPRegressor(random_state=0).fit(X, y + e).alpha_ for e in (0, noise))
    assert clean < noisy / 10


def test_a_round_boundary_in_many_dimensions_is_learnt():
    model = BPClassifier(random_state=0)
    assert held_out_score(model, *datasets.make_hastie_10_2(2000, random_state=1)) > 0.9


@pytest.mark.parametrize("sizes", [None, 5])
def test_the_network_is_an_ordinary_one(sizes):
    model = BPClassifier(sizes, random_state=0).fit(*IRIS)
    assert type(model.network_) is nn.BPNetwork
    assert model.network_.sizes[0] == len(model.input_names_)
    inputs = model.encode(IRIS[0][:1])
    assert np.array_equal(model.network_(inputs).data, model.predict_proba(IRIS[0][:1]))
    loss = nn.cross_entropy(model.network_.logits(inputs), [0])
    assert "W1" in str(mg.explain(loss, wrt=model.network_.layers[0].weight))


def test_a_jacobian_past_the_limit_is_refused():
    with pytest.raises(ValueError, match="limit is 100,000,000"):
        BPRegressor(5000, solver="lm").fit(*IRIS)


def search(**options):
    pipeline = make_pipeline(PCA(2), BPClassifier(random_state=0))
    grid = GridSearchCV(pipeline, {"bpclassifier__alpha": [1e4, 0.1]}, cv=2, **options).fit(*IRIS)
    assert grid.best_params_ == {"bpclassifier__alpha": 0.1}
    return grid.best_score_


def test_a_search_on_two_processes():
    assert search(n_jobs=2) == search() > 0.9


def test_a_search_on_a_dask_cluster():
    local = {
        "n_workers": 1,
        "threads_per_worker": 2,
        "dashboard_address": "127.0.0.1:0",  # any free port: with None it still takes 8787
        "host": "127.0.0.1",
    }
    with Client(**local) as client, joblib.parallel_config(backend="dask"):
        score = search(n_jobs=-1)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1]
    assert score == search()


@pytest.mark.parametrize("sizes", [10**9, (10**5, 10**5), (4000, 8000), np.int32([2**30, 2**30])])
def test_a_network_past_the_limit_is_refused(sizes):
    with pytest.raises(ValueError, match=r"network of the sizes \[4, .* GB"):
        BPRegressor(sizes).fit(*IRIS)


@pytest.mark.parametrize(
    ("name", "values"),
    {
        "learning_rate": [-1, 0, np.nan, "adaptive"],
        "momentum": [-0.1, 1, None],
        "alpha": [-1, np.inf, True],
        "max_iter": [0, 2.5, True],
        "batch_size": [0, "auto"],
        "hidden_layer_sizes": [0, (4, -1), 2.5, "8", [[4, 4]], True],
        "activation": ["", "rleu"],
        "solver": ["newton", None],
    }.items(),
)
def test_a_bad_setting_is_refused_by_name(name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            BPRegressor(**{name: value}).fit(*IRIS)


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0.1},
        {"batch_size": 8, "solver": "lm"},
        {"momentum": 0.5, "solver": "adam"},
        {"activation": "relu", "hidden_layer_sizes": ()},
    ],
)
def test_a_setting_without_effect_is_mentioned(settings):
    with pytest.warns(UserWarning, match=f"{next(iter(settings))}.* has no effect") as caught:
        BPRegressor(alpha=1, max_iter=2, **settings).fit(*IRIS)
    assert caught[0].filename == __file__


def test_scikit_learns_names_of_activations():
    theirs, ours = (
        BPRegressor((3, 3), names, alpha=1, max_iter=5, random_state=0).fit(*IRIS).predict(IRIS[0])
        for names in (["logistic", "identity"], ["sigmoid", "linear"])
    )
    assert np.array_equal(theirs, ours)
