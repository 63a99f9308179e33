"""The default model: a blend of networks as one network, with weights for rows and intervals."""

import pickle

import numpy as np
import pytest
from sklearn import datasets
from sklearn.ensemble import RandomForestRegressor

import minigrad as mg
from minigrad import nn
from minigrad.chain.network import layers_of
from minigrad.estimators import (
    BPClassifier,
    BPRegressor,
    committee,
    features,
    folds,
    models,
    penalty,
    solvers,
)
from minigrad.estimators.features import Features
from minigrad.estimators.members import Members, blended
from minigrad.training.samples import Samples


def table(rows, seed=0, noise=0.5):
    """A step, a slope and two idle columns."""
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, 4))
    return X, 2.0 * (X[:, 0] > 0.3) + 3 * X[:, 1] + rng.normal(0, noise, rows)


X, y = table(300)
NEW = table(4000, 1)


@pytest.fixture(scope="module")
def model():
    return BPRegressor(random_state=0).fit(X, y)


def test_it_is_near_a_forest_on_a_step_and_ahead_on_curves(model):
    forest = RandomForestRegressor(random_state=0)
    assert model.score(*NEW) > forest.fit(X, y).score(*NEW) - 0.01
    curves, new = (datasets.make_friedman1(300, noise=1, random_state=k) for k in (0, 1))
    assert (
        BPRegressor(random_state=0).fit(*curves).score(*new) > forest.fit(*curves).score(*new) + 0.1
    )


@pytest.mark.parametrize("share", [0, 0.4])
def test_a_blend_is_one_wider_network(share):
    rng = np.random.default_rng(0)
    relu = [nn.BPNetwork([5, 4, 4, 3], "relu", rng=rng, init_range=1) for _ in range(3)]
    tanh = [nn.BPNetwork([2, 6, 3], "tanh", rng=rng, init_range=2) for _ in range(2)]
    x = rng.normal(0, 3, (50, 5))
    sharp = np.mean([net.logits(x).data for net in relu], axis=0)
    smooth = np.mean([net.logits(x[:, :2]).data for net in tanh], axis=0)
    network = blended(Members(relu).average(), Members(tanh).average(), share, "softmax")
    np.testing.assert_allclose(network.logits(x).data, sharp + share * (smooth - sharp), atol=1e-5)


def test_the_documented_attributes_describe_the_blend(model):
    inputs = model.encode(X)
    assert model.input_names_[:6] == ["x0", "x1", "x2", "x3", "x0 bin 1", "x0 bin 2"]
    assert inputs.shape == (300, len(model.input_names_))
    np.testing.assert_allclose(
        model.network_(inputs).data[:, 0] * y.std() + y.mean(), model.predict(X)
    )
    history = model.history_
    assert history.loss[0] > 3 * history.loss[-1]
    assert len(history.val_loss) == model.n_iter_ == committee.ROUNDS


def test_the_blend_answers_like_any_model(model, tmp_path):
    X = NEW[0][:100]
    slopes = mg.grad(lambda x: model.predict(x).sum())(X)
    steps = 1e-7 * np.eye(4)
    differences = [(model.predict(X + h) - model.predict(X - h)) / 2e-7 for h in steps]
    np.testing.assert_allclose(slopes, np.transpose(differences), atol=1e-5)
    model.export(tmp_path / "model.py")
    exec((tmp_path / "model.py").read_text("utf-8"), module := {})
    np.testing.assert_allclose(module["predict"](X), model.predict(X))
    copy = pickle.loads(pickle.dumps(model))
    assert np.array_equal(copy.predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize(
    "settings",
    [{"hidden_layer_sizes": 5}, {"activation": "relu"}, {"alpha": 1}, {"solver": "lbfgs"}],
)
def test_a_given_design_is_one_textbook_network_on_plainly_scaled_inputs(settings):
    model = BPRegressor(**settings, random_state=0).fit(X, y)
    assert len(model.network_.sizes) == 3
    np.testing.assert_allclose(model.encode(X), (X - X.mean(0)) / X.std(0), atol=1e-12)
    assert model.history_.loss[0] > 2 * model.history_.loss[-1]


@pytest.mark.parametrize(("rows", "layers"), [(7, 3), (8, 3), (15, 3), (16, 4)])
def test_a_few_rows_get_one_network(rows, layers):
    assert len(BPRegressor(random_state=0).fit(*table(rows, noise=2)).network_.sizes) == layers


@pytest.mark.parametrize(
    ("columns", "f"),
    [
        (4, lambda x: np.sin(3 * x[0]) * x[1] + x[2] ** 2),
        (2, lambda x: np.sin(4 * x[0]) * np.cos(3 * x[1])),
    ],
)
def test_a_smooth_noiseless_table_gets_a_smooth_network(columns, f):
    X = np.random.default_rng(0).uniform(-1, 1, (800, columns))
    model = BPRegressor(random_state=0).fit(X[:300], f(X[:300].T))
    assert set(model.network_.activations[:-1]) == {mg.tanh}
    assert model.score(X[300:], f(X[300:].T)) > 0.99


@pytest.mark.parametrize(("rows", "is_tried"), [(400, True), (401, False)])
def test_only_a_short_table_is_judged_by_its_weak_penalty(rows, is_tried, monkeypatch):
    choose, tried = penalty.choose, []
    monkeypatch.setattr(penalty, "choose", lambda *args: choose(*args)._replace(alpha=1e-3))
    monkeypatch.setattr(solvers, "lbfgs", lambda *args: tried.append(args) or mg.History([1.0]))
    BPRegressor(random_state=0).fit(*table(rows, noise=0.4))
    assert bool(tried) == is_tried


def test_without_the_native_back_end(model, monkeypatch):
    monkeypatch.setattr(committee, "has_llvm", lambda: False)
    monkeypatch.setattr(committee, "_compiled_step", committee._compiled_step.__wrapped__)
    other = BPRegressor(random_state=0).fit(X, y)
    assert other.score(*NEW) == pytest.approx(model.score(*NEW), abs=0.01)


@pytest.mark.parametrize("labels", [np.where(y > 0, "a", "b"), np.digitize(y, [0, 2]), None])
def test_the_step_is_compiled(labels, monkeypatch):
    def strict(*sizes):
        return mg.compile(committee._step, backend="native", strict=True)

    monkeypatch.setattr(committee, "_compiled_step", strict)
    kind, targets = (BPRegressor, y) if labels is None else (BPClassifier, labels)
    assert kind(random_state=0).fit(X, targets, 1 + X[:, 2] / 2).score(X, targets) > 0.85


def test_a_seed_gives_one_model_whatever_the_order_of_rows(model):
    assert np.array_equal(
        BPRegressor(random_state=0).fit(X[::-1], y[::-1]).predict(X), model.predict(X)
    )


def test_a_rate_that_wrecks_the_committee_is_named():
    with pytest.raises(ValueError, match=r"diverged at learning_rate=1e\+06"):
        BPRegressor(learning_rate=1e6, random_state=0).fit(X, y)


@pytest.mark.parametrize(
    ("columns", "ramps"), [(64, 512), (65, 455), (256, 512), (257, 0), (513, 0)]
)
def test_a_wide_table_gets_fewer_bins(columns, ramps):
    wide = np.random.default_rng(0).normal(size=(40, columns))
    assert Features.learn(wide)(wide).shape[1] == columns + ramps


def test_flags_get_no_bins_and_wild_values_are_clipped():
    learnt = Features.learn(np.c_[X[:, 0] > 0, X[:, 1]])
    assert set(learnt.sources) == {1}
    assert abs(learnt(np.array([[0, 1e9]]))).max() < features.REACH + 1


def test_copies_outside_the_sample_join_their_fold(monkeypatch):
    monkeypatch.setattr(folds, "MOST_ROWS", 400)
    owner, rng = np.arange(1000) % 50, np.random.default_rng(0)
    dealt = folds.Folds.deal(Samples(X[owner], y[owner, None]), np.arange(4), 0, rng)
    assert np.array_equal(dealt.numbers, dealt.numbers[owner])
    assert set(dealt.numbers) == set(range(8))


@pytest.mark.parametrize("solver", ["lbfgs", "lm", "adam"])
@pytest.mark.parametrize("scale", [0.37, 1, models.MOST_COPIES])
def test_weights_give_weighted_ridge_regression(solver, scale):
    weights = scale * np.where(X[:, 0] > 0, 4.0, 0) + scale * (X[:, 1] > 0)
    model = BPRegressor((), solver=solver, alpha=30 * scale, random_state=0).fit(X, y, weights)
    Z = np.c_[model.encode(X), np.ones(300)]
    gram = Z.T * weights @ Z + np.diag([30 * scale] * 4 + [0])
    np.testing.assert_allclose(
        model.predict(X), Z @ np.linalg.solve(gram, Z.T * weights @ y), atol=0.05
    )


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_light_rows_hardly_count_at_any_scale(scale):
    is_wrong = np.arange(300) % 2 == 1
    weights = scale * np.where(is_wrong, 0.001, 1.5)
    assert BPRegressor(random_state=0).fit(X, np.where(is_wrong, -y, y), weights).score(*NEW) > 0.8


@pytest.mark.parametrize("weights", [[1.0], -np.ones(300), np.zeros(300), np.full(300, np.nan)])
def test_bad_weights_are_refused(weights):
    with pytest.raises(ValueError, match="weight"):
        BPRegressor().fit(X, y, weights)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"hidden_layer_sizes": 30, "alpha": 0, "max_iter": 100},
        {"solver": "sgd", "max_iter": 1, "alpha": 1},
    ],
    ids=["default", "overfitted", "underfitted"],
)
def test_a_band_covers_its_share_of_new_rows(settings):
    model = BPRegressor(**settings, random_state=0).fit(X, y)
    for coverage, slack in (0.9, 0.05), (0.5, 0.1):
        low, high = model.predict_interval(NEW[0], coverage).T
        assert np.mean((low < NEW[1]) & (NEW[1] < high)) == pytest.approx(coverage, abs=slack)


def test_each_target_has_a_band_in_its_units():
    X, y = datasets.make_regression(100, 3, noise=5, random_state=0)
    model = BPRegressor((), random_state=0).fit(X, np.c_[y, 1000 * y])
    band = model.predict_interval(X[:5])
    assert band.shape == (5, 2, 2)
    np.testing.assert_allclose(band.mean(axis=2), model.predict(X[:5]))
    np.testing.assert_allclose(band[:, 1], 1000 * band[:, 0], rtol=1e-2)


def test_a_band_that_the_rows_cannot_vouch_for_is_refused():
    with pytest.raises(ValueError, match="no held-out errors"):
        BPRegressor().fit(X[:7], y[:7]).predict_interval(X)
    nine = BPRegressor((), random_state=0).fit(X[:9], y[:9])
    assert np.isfinite(nine.predict_interval(X[:9], 0.9)).all()
    with pytest.raises(ValueError, match=r"9 rows .* at most 0\.9, not 0\.95"):
        nine.predict_interval(X[:9], 0.95)
    for coverage in 0, 1, 90, "0.9", np.nan:
        with pytest.raises(ValueError, match="share between 0 and 1"):
            nine.predict_interval(X[:9], coverage)


@pytest.mark.parametrize("rows", [7, 8])
def test_copies_of_a_few_rows_vouch_for_no_band(rows):
    model = BPRegressor(random_state=0).fit(X[:rows], y[:rows], np.full(rows, 3))
    if rows < folds.FOLDS:
        with pytest.raises(ValueError, match="8 different rows"):
            model.predict_interval(X)
    else:
        assert mg.metrics.coverage(NEW[1], model.predict_interval(NEW[0])) > 0.7


def test_a_few_settings_that_are_measured_often_have_a_band():
    (X, y), (X_new, y_new) = ((X[:, 1:2] > 0, y) for X, y in (table(300), NEW))
    band = BPRegressor(random_state=0).fit(X, y).predict_interval(X_new)
    assert mg.metrics.coverage(y_new, band) == pytest.approx(0.9, abs=0.05)


def test_one_heavy_row_does_not_set_the_band():
    model = BPRegressor(random_state=0).fit(X, y, np.r_[1e4, np.ones(299)])
    assert mg.metrics.coverage(NEW[1], model.predict_interval(NEW[0])) > 0.85


def test_a_row_on_the_edge_of_a_bin_gets_the_mean_of_both_slopes():
    doses = np.c_[np.resize([0.3, 1.1, 2.7], 300), X[:, 1]]
    model = BPRegressor(random_state=0).fit(doses, y + (doses[:, 0] > 1))
    rows, step = doses[:6], [1e-7, 0]
    differences = (model.predict(rows + step) - model.predict(rows - step)) / 2e-7
    np.testing.assert_allclose(model.sensitivity(rows)[0], differences, atol=1e-5)


def test_strict_numpy_settings_are_no_divergence():
    with np.errstate(all="raise"):
        model = BPClassifier(random_state=0).fit(X, X[:, 0] > 0)
    assert model.score(X, X[:, 0] > 0) > 0.95


def test_a_batch_is_at_most_the_table():
    whole, more = (BPRegressor(batch_size=n, random_state=0).fit(*table(40)) for n in (40, 10**12))
    assert np.array_equal(whole.predict(X), more.predict(X))


@pytest.mark.parametrize("f", [mg.softmax, lambda z: np.tanh(z) * np.arange(z.shape[1])])
def test_members_give_an_activation_rows_of_units(f):
    networks = [nn.BPNetwork([4, 5, 2], f, rng=k) for k in range(3)]
    each = [network.logits(X).data for network in networks]
    np.testing.assert_allclose(Members(networks)(X).data, each, atol=1e-5)


@pytest.mark.parametrize(
    ("activation", "f", "seed", "least"),
    [
        ("sigmoid", lambda x: x[0] * x[1], 3, 0.8),
        ("softplus", lambda x: 2 * x[0] + np.sin(2 * x[1]), 0, 0.95),
    ],
)
def test_a_textbook_network_keeps_what_its_search_has_found(activation, f, seed, least):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(800, 4))
    y = f(X.T) + 0.3 * rng.normal(size=800)
    model = BPRegressor(6, activation, random_state=seed).fit(X[:200], y[:200])
    assert model.score(X[200:], y[200:]) > least
    assert model.history_.loss[0] > 3 * model.history_.loss[-1]


@pytest.mark.parametrize("most", [5, 250])
def test_max_iter_bounds_the_whole_history(most):
    model = BPClassifier(3, max_iter=most, random_state=0).fit(X, y > 0)
    assert len(model.history_.loss) == model.n_iter_ <= most


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_targets_may_have_any_unit(unit):
    plain, scaled = (BPRegressor((), alpha=0, random_state=0).fit(X, y * k) for k in (1, unit))
    np.testing.assert_allclose(scaled.predict(X) / unit, plain.predict(X), atol=1e-5)


@pytest.mark.parametrize("heavy", [3, 3.5, 300])
def test_balanced_classes_allow_for_the_weights_of_rows(heavy):
    model = BPClassifier((), alpha=0, class_weight="balanced", random_state=0)
    model.fit(np.zeros((300, 1)), y > 0, np.where(y > 0, heavy, 1))
    np.testing.assert_allclose(model.predict_proba([[0]]), 0.5, atol=1e-4)


def test_a_picture_of_the_blend_names_its_activations(model):
    names = [layer.name for layer in layers_of(model.network_, model.encode(X)[0])]
    assert "relu_and_tanh" in names
