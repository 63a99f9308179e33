"""The estimators' defaults on raw tables, beside scikit-learn's MLP on scaled ones."""

import time
import tracemalloc
import warnings
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from minigrad.estimators import BPClassifier, BPRegressor

BAR = {"iris": 0.95, "wine": 0.975, "breast_cancer": 0.97, "digits": 0.97, "diabetes": 0.47}


def other_tables() -> dict[str, tuple[Any, Any]]:
    """Made-up tables, noisy or strongly non-linear."""
    rng = np.random.default_rng(0)
    square, angle, arm = rng.uniform(-1, 1, (1000, 2)), rng.uniform(1, 12, 600), np.arange(600) % 2
    spirals = (angle * (2 * arm - 1) * [np.cos(angle), np.sin(angle)]).T + rng.normal(
        0, 0.3, (600, 2)
    )
    wave = np.sin(6 * square[:, 0]) * np.cos(4 * square[:, 1])
    return {
        "noisy moons": datasets.make_moons(400, noise=0.3, random_state=0),
        "spirals": (spirals, arm),
        "chessboard": (square, np.floor(2 * square).sum(axis=1).astype(int) % 2),
        "flipped labels": datasets.make_classification(
            600, 30, n_informative=6, flip_y=0.2, random_state=0
        ),
        "a sphere in 10-D": datasets.make_gaussian_quantiles(
            n_samples=2000, n_features=10, n_classes=2, random_state=0
        ),
        "Friedman 1": datasets.make_friedman1(500, noise=1, random_state=0),
        "Friedman 3": datasets.make_friedman3(500, noise=0.1, random_state=0),
        "wave": (square, wave + rng.normal(0, 0.1, 1000)),
        "wide, linear, noisy": datasets.make_regression(150, 60, noise=100, random_state=0),
    }


def _scores(tables: dict[str, tuple[Any, Any]]) -> str:
    lines, totals = [f"{'':<20}{'minigrad':>16}{'scikit-learn':>16}"], np.zeros(2)
    for name, (X, y) in tables.items():
        is_labels = y.dtype.kind == "i"
        ours, peer = (BPClassifier, MLPClassifier) if is_labels else (BPRegressor, MLPRegressor)
        folds = (StratifiedKFold if is_labels else KFold)(5, shuffle=True, random_state=0)
        models = (
            ours(random_state=0),
            make_pipeline(StandardScaler(), peer(max_iter=1000, random_state=0)),
        )
        line = f"{name:<20}"
        for k, model in enumerate(models):
            start = time.perf_counter()
            with warnings.catch_warnings(action="ignore"):
                score = cross_val_score(model, X, y, cv=folds).mean()
            totals[k] += (seconds := time.perf_counter() - start)
            line += f"{score:>9.3f}{seconds:>5.1f} s"
        lines.append(line + (f"   bar {BAR[name]}" if name in BAR else ""))
    return "\n  ".join([*lines, f"minigrad takes {totals[0] / totals[1]:.2f} × the time"])


def growth() -> str:
    figures = []
    for rows in 10_000, 100_000:
        X, y = datasets.make_friedman1(rows, 20, noise=1, random_state=0)
        start = time.perf_counter()
        BPRegressor(random_state=0).fit(X, y)
        seconds = time.perf_counter() - start
        tracemalloc.start()
        BPRegressor(random_state=0).fit(X, y)
        figures.append(f"{seconds:.1f} s and {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
    return ", then ".join(figures)


MEASURES = {
    "tables: accuracy or R² on the classic five": lambda: _scores(
        {name: getattr(datasets, f"load_{name}")(return_X_y=True) for name in BAR}
    ),
    "tables: accuracy or R² on made-up ones": lambda: _scores(other_tables()),
    "tables: a fit of 10,000 and of 100,000 rows": growth,
}
