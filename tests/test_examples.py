"""Every example and the tour, run as a user would run them."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from scipy.optimize import curve_fit, rosen_hess
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_predict

from minigrad import nn

EXAMPLES = Path(__file__).parent.parent / "examples"

# The worked example, computed with mpmath at 40 digits: each gradient, and the weight after a step.
TABLE = [
    (0.0122678164, 0.0938660918),
    (0.0245356328, 0.137732184),
    (0.00394556053, 0.198027220),
    (0.00789112106, 0.246054439),
    (0.00109324178, 0.299453379),
    (0.00218648357, 0.348906758),
    (0.0780638755, 0.360968062),
    (-0.00676661793, 0.453383309),
    (0.0837270719, 0.458136464),
    (-0.00725750678, 0.553628753),
    (0.0851046721, 0.557447664),
    (-0.00737691789, 0.653688459),
]
FORWARD = [0.912934228, 0.979163655, 0.995274287, 0.891089661, 0.904329925, 0.391829177]


@pytest.fixture
def example(request, tmp_path, monkeypatch):
    """The variables of the example that the test is named after."""
    monkeypatch.chdir(tmp_path)
    name = request.node.name.removeprefix("test_")
    return runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")


@pytest.fixture
def main(request, tmp_path, monkeypatch):
    """The `main` of a long example, to be run in a shortened form."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("pandas.set_option", lambda *options: None)  # they would outlast the test
    return runpy.run_path(str(EXAMPLES / f"{request.node.name.removeprefix('test_')}.py"))["main"]


def test_every_example_has_a_test():
    assert {f"test_{path.stem}" for path in EXAMPLES.glob("*.py")} <= set(globals())


def test_worked_example(example):
    values = [example[name].item() for name in ("h1", "h2", "h3", "o1", "o2", "E")]
    np.testing.assert_allclose(values, FORWARD, rtol=5e-9)
    np.testing.assert_allclose([(w.grad, w.item()) for w in example["weights"]], TABLE, rtol=5e-9)


def test_xor(example):
    np.testing.assert_allclose(example["two_layers"], [0, 1, 1, 0], atol=0.05)
    np.testing.assert_allclose(example["one_layer"], 0.5, atol=0.05)


def test_delta_rule(example):
    np.testing.assert_allclose(example["W"].data, example["W_by_hand"], rtol=1e-12)
    np.testing.assert_allclose(example["outputs"], example["t"], atol=0.1)


def test_iris(example):
    assert example["confusion"].sum(axis=1).tolist() == [11, 14, 5]
    assert example["confusion"].trace() >= 29
    assert Path("iris.png").exists()


def test_five_patterns(example):
    assert example["history"].reason == "goal"
    np.testing.assert_allclose(example["outputs"], example["targets"], atol=0.05)


def test_regression(example):
    assert np.array_equal(example["predicted"], example["model"](example["X_test"]).data)
    line = LinearRegression().fit(example["X"], example["y"])
    assert example["scores"]["r2"] > line.score(example["X_test"], example["y_test"]) - 0.05


def test_penguins(example):
    assert example["accuracy"] > 0.97
    assert example["r2"] > 0.8


def test_contest(main):
    scores, coverage, best = main()
    table = pd.get_dummies(pd.read_excel(EXAMPLES / "reactor.xlsx"))
    y, folds = table.pop("收率 (%)"), KFold(5, shuffle=True, random_state=0)
    line = cross_val_predict(LinearRegression(), table, y, cv=folds)
    assert scores["MAE"]["linear"] == pytest.approx(abs(y - line).mean(), rel=1e-3)
    assert scores["RMSE"]["BP network"] < 2 * 1.5  # twice the noise
    assert 0.85 <= coverage <= 0.95
    # The formula that made the data, as the sheet's notes give it. Its peak is 81.3.
    heat, pressure, time, water, _, catalyst = best.iloc[0]
    true = 25 + 40 * np.exp(-(((heat - 340) / 60) ** 2)) * (1 - np.exp(-time / 40))
    true += 18 * pressure * np.exp(-pressure / 2) - 1.5 * water + 5 * (catalyst == "乙")
    assert true > y.max() + 3
    assert time <= 120
    assert water >= 0
    assert len(list(Path().glob("contest-*.png"))) == 2


def test_contest_finds_the_table_in_an_untidy_sheet(tmp_path):
    rows = [["附件 1"], [], ["序号", "y（%） ", "x"], [1, 5, "１．５"], [], [2, 6, 2]]
    sheet, path = pd.DataFrame([dict(enumerate(row)) for row in rows]), tmp_path / "a.xlsx"
    sheet.to_excel(path, header=False, index=False, startcol=1)
    read = runpy.run_path(str(EXAMPLES / "contest.py"))["read"]
    X, y = read(path, "y(%)", ["序号"])
    assert (X.astype(float).to_dict("list"), y.tolist()) == ({"x": [1.5, 2]}, [5, 6])
    with pytest.raises(SystemExit, match="has no column 'z'"):
        read(path, "z", [])


def test_forecast(example):
    assert example["forecasts"].index.equals(example["passengers"]["1957":].index)
    network, _, naive = example["scores"]["MAE"]
    passengers = example["passengers"].to_numpy()
    assert naive == pytest.approx(abs(passengers[96:] - passengers[84:-12]).mean())
    assert network < naive


def test_find_the_bug(example):
    right, *slips = example["verdicts"].values()
    assert right.checked == 12
    counts = [str(slip).split()[0] for slip in slips]
    assert counts == ["6", "9", "3"]
    kinds = [[slip.kind for slip in error.slips] for error in slips]
    assert kinds == [["updated weights"], ["target", "updated weights"], []]
    V, W = example["V"], example["W"]
    w1 = [V[0, 0] - 0.5 * backprop(V, W.copy())[0][0][0] for backprop in example["verdicts"]]
    np.testing.assert_allclose(w1[:3], [0.093866, 0.094534, 0.087491], atol=5e-7)


def test_rosenbrock(example):
    np.testing.assert_allclose(example["result"].x, 1, atol=1e-5)
    np.testing.assert_allclose(example["result"].hess, rosen_hess(example["result"].x), atol=1e-9)


def test_gaussian_process(example):
    kernel = ConstantKernel() * RBF() + WhiteKernel()
    peer = GaussianProcessRegressor(kernel).fit(example["x"][:, None], example["y"])
    assert example["result"].fun == pytest.approx(-peer.log_marginal_likelihood_value_)
    assert example["noise"] == pytest.approx(0.2, rel=0.15)


def test_ode_fit(example):
    def ill(days, infection, recovery):
        def change(day, y):
            return example["change"](y, infection, recovery)

        return solve_ivp(change, (0, 29), [995, 5], t_eval=days, rtol=1e-10, atol=1e-10).y[1]

    # At the maximum, least squares with Poisson's variances has nearly the same covariance.
    days, best = np.arange(30.0), example["fit"].x
    noise = {"sigma": np.sqrt(ill(days, *best)), "absolute_sigma": True}
    rates, covariance = curve_fit(ill, days, example["counts"], best, **noise)
    np.testing.assert_allclose(best, rates, rtol=1e-3)
    np.testing.assert_allclose(example["errors"], np.sqrt(np.diag(covariance)), rtol=0.02)


def test_cluster(example):
    assert example["best"].fun == pytest.approx(-44.326801, abs=1e-5)
    assert example["compiled"].source


def test_physics_informed(example):
    assert example["largest_error"] < 1e-3


def test_custom_op(example):
    assert (example["slope"], example["bend"]) == (1, -2)


def test_cnn(main):
    assert main(epochs=3) > 0.92


def test_transfer(main):
    scores = main(sizes=[5], repeats=3, epochs=3)
    assert scores["learnt on 0–4, frozen"].mean() > scores["random, frozen"].mean() > 0.5


def test_lstm(main):
    assert main(longest=40, steps=120)[nn.LSTMCell] > 0.95


def test_transformer(main):
    loss, bigram = main(steps=250)
    assert loss < bigram


def test_gan(main):
    assert main(steps=1500).min() > 0.01


def test_hopfield(example):
    assert (example["damaged"] != example["patterns"]).mean() >= 0.2
    assert np.array_equal(example["restored"], example["patterns"])
    assert np.array_equal(example["V"].round(), np.eye(6)[example["best"]])


def tour(*args, cwd):
    command = [sys.executable, "-W", "error", "-m", "minigrad", *args]
    return subprocess.run(command, cwd=cwd, capture_output=True, encoding="utf-8")


def test_the_tour(tmp_path):
    run = tour("--out", "a/b", cwd=tmp_path)
    assert (run.returncode, run.stderr) == (0, "")
    rows = [line.split()[2:] for line in run.stdout.splitlines() if re.match(r" +w\d+  ", line)]
    expected = np.transpose(TABLE).reshape(24, 1).repeat(3, axis=1)
    np.testing.assert_allclose(np.array(rows, float), expected, rtol=2e-8)
    assert all(f"{value:.9f}" in run.stdout for value in FORWARD)
    last = re.findall(r"o1 = ([\d.]+), o2 = ([\d.]+)", run.stdout)[-1]
    np.testing.assert_allclose(np.array(last, float), [0.01, 0.99], atol=0.0101)
    assert "× 0.0794853 × 5\n          = 0.0122678\n" in run.stdout
    for name in "graph.svg", "chain-rule.svg", "walk.html":
        assert "0.01227" in (tmp_path / "a/b" / name).read_text("utf-8")
    assert "const stages" in (tmp_path / "a/b/playground.html").read_text("utf-8")


def test_the_tour_explains_the_weight_asked_for(tmp_path):
    assert "= 0.881090×0.0970489×0.912934\n" in tour("--wrt", "w7", cwd=tmp_path).stdout
    assert "∂E/∂w₇" in (tmp_path / "minigrad-tour/chain-rule.svg").read_text("utf-8")
    assert "invalid choice: 'w13'" in tour("--wrt", "w13", cwd=tmp_path).stderr


def test_the_tour_refuses_a_folder_that_is_a_file(tmp_path):
    (tmp_path / "taken").write_text("mine")
    run = tour("--out", "taken", cwd=tmp_path)
    assert run.returncode == 2
    assert "cannot make the folder taken" in run.stderr
