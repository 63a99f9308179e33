"""A modelling contest's whole job: an Excel sheet goes in; scores, answers and plots come out.

    python examples/contest.py [sheet.xlsx "target column" ["column to ignore" ...]]

The target is predicted from the other columns, and then made as large as possible. The default
sheet, reactor.xlsx, holds made-up experiments. It needs `pip install openpyxl`.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from sklearn.model_selection import KFold

import minigrad as mg
from minigrad import metrics, plots
from minigrad.estimators import BPRegressor

SHEET = Path(__file__).with_name("reactor.xlsx")
HALF_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}  # （１．５） becomes (1.5)


def tidy(cell):
    return cell.translate(HALF_WIDTH).strip() if isinstance(cell, str) else cell


def read(path, target, ignored):
    """Return the inputs and the target. The table starts at the row that names the target."""
    cells = pd.read_excel(path, header=None).map(tidy)
    cells = cells.dropna(how="all").dropna(how="all", axis="columns")
    for k, names in enumerate(cells.to_numpy().tolist()):
        if target in names:
            table = cells.iloc[k + 1 :].set_axis(names, axis="columns").infer_objects()
            return table.drop(columns=[target, *ignored]), table[target]
    sys.exit(f"{cells.head(3)}\nThe first sheet of {path}, above, has no column {target!r}.")


def cross_validate(X, y):
    """Predict each row by models that have not seen it."""
    network, line, interval = np.empty(len(y)), np.empty(len(y)), np.empty((len(y), 2))
    for train, test in KFold(5, shuffle=True, random_state=0).split(X):
        model = BPRegressor(random_state=0).fit(X.iloc[train], y.iloc[train])
        network[test] = model.predict(X.iloc[test])
        interval[test] = model.predict_interval(X.iloc[test], coverage=0.9)
        # With no hidden layer and no penalty, a network is linear regression.
        baseline = BPRegressor(hidden_layer_sizes=(), alpha=0, random_state=0)
        line[test] = baseline.fit(X.iloc[train], y.iloc[train]).predict(X.iloc[test])
    return network, line, interval


def errors(y, p):
    return {"MAE": metrics.mae(y, p), "RMSE": metrics.rmse(y, p), "MAPE %": metrics.mape(y, p)}


def best_inputs(model, X, categories):
    """Climb from the ten best rows. Numbers stay in range; categories and yes or no stay put."""
    numbers = X.loc[:, (X.nunique() > 2) & ~X.columns.isin(categories)].astype(float)
    low, span = numbers.min().to_numpy(), (numbers.max() - numbers.min()).to_numpy()
    # SciPy works best on one scale, so each number goes from 0 to 1 over its range.
    starts = ((numbers - low) / span).fillna(0.5).to_numpy()

    def inputs(shares, row):
        return X.iloc[row].to_dict() | dict(zip(numbers, low + shares * span, strict=True))

    def loss(shares, row):
        return -model.predict([inputs(shares, row)])[0]  # for the smallest, drop this minus

    def climb(row):
        bounds = [(0, 1)] * len(low)
        return minimize(loss, starts[row], args=(row,), jac=mg.grad(loss), bounds=bounds)

    peaks = {row: climb(row) for row in np.argsort(-model.predict(X))[:10]}  # and this one
    row = min(peaks, key=lambda row: peaks[row].fun)
    return pd.DataFrame([inputs(peaks[row].x, row)])


def main(path=SHEET, target="收率 (%)", *ignored):
    pd.set_option("display.unicode.east_asian_width", True, "display.float_format", "{:.5g}".format)
    X, y = read(path, target, ignored)
    model = BPRegressor(random_state=0).fit(X, y)

    network, line, interval = cross_validate(X, y)
    scores = pd.DataFrame({"BP network": errors(y, network), "linear": errors(y, line)}).T
    coverage = metrics.coverage(y, interval)
    print(f"{target}, cross-validated on {len(y)} rows:\n{scores}")
    print(f"The 90% intervals cover {coverage:.1%} of the rows.")
    ax = plots.predicted_vs_true(y, network, interval=interval)
    ax.figure.savefig("contest-predictions.png", dpi=200)

    slopes = model.sensitivity(X)
    categories = slopes.attrs["categorical"]
    summary = slopes.drop(columns=categories).describe().T[["mean", "25%", "75%"]]
    print(f"\nChange in {target} for one more unit of each input, over the rows:\n{summary}")
    plots.sensitivity(model, X).figure.savefig("contest-sensitivity.png", dpi=200)

    best = best_inputs(model, X, categories)
    predicted, (low, high) = model.predict(best)[0], model.predict_interval(best)[0]
    print(f"\nThe best inputs, to be confirmed by an experiment:\n{best.to_string(index=False)}")
    print(f"Predicted {target}: {predicted:.4g}, with a 90% interval of {low:.4g} to {high:.4g}")
    return scores, coverage, best


if __name__ == "__main__":
    main(*sys.argv[1:2], *map(tidy, sys.argv[2:]))
