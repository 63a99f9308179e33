"""Wrote the files beside it, with minigrad at f40548a. They are pinned: never write them again."""

import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import minigrad as mg
from minigrad.estimators import BPClassifier, BPRegressor

HERE = Path(__file__).parent


def cases():
    """Return each file's name, with its unfitted model, its table and its targets."""
    t = pd.read_csv(HERE / "table.csv", dtype={"doors": "category", "shop": "category"})
    X, shop = t.drop(columns=["price", "shop"]), t[["shop"]]
    price, size = t["price"], np.array(["S", "M", "L"])[np.digitize(t["price"], [4, 9])]
    both = pd.DataFrame({"dear": price > 6, "size": size})
    small = {"hidden_layer_sizes": 3, "alpha": 0.1, "max_iter": 30, "random_state": 0}
    return {
        "regressor": (BPRegressor(max_iter=30, random_state=0), X, price),
        "classifier": (BPClassifier(max_iter=30, random_state=0), X, size),
        "lm_two_targets": (BPRegressor(solver="lm", **small), X, np.c_[price, 0 * price + 7]),
        "adam_relu": (BPRegressor(solver="adam", activation="relu", **small), X, price),
        "sgd_two_classes": (
            BPClassifier(solver="sgd", learning_rate=0.1, class_weight="balanced", **small),
            X,
            price > 6,
        ),
        "two_heads": (BPClassifier(activation="sigmoid", **small), X, both),
        "bands": (BPClassifier(activation=mg.softplus, **small), X, pd.cut(price, [-9, 6, 99])),
        "array": (BPRegressor(**small), X.to_numpy(), price.to_numpy()),
        "numbers_only": (BPRegressor(**small), X[["mass", "debt"]].to_numpy(), price),
        "rare_categories": (BPRegressor(**small | {"hidden_layer_sizes": ()}), shop, price),
        "pipeline": (make_pipeline(FunctionTransformer(), BPClassifier(**small)), X, size),
        "unfitted": (BPClassifier(**small), X, size),
    }


def table():
    rng, n = np.random.default_rng(0), 240
    t = pd.DataFrame(
        {
            "mass": rng.uniform(1, 9, n).round(1),
            "debt": np.r_[rng.normal(size=n - 1).round(2), 1e6],
            "city": rng.choice(["Oslo", "oslo ", "Rome", "São Paulo"], n),
            "member": rng.random(n) > 0.5,
            "doors": rng.choice([2, 4], n),
            "kind": rng.choice(["A", "B"], n),
            "shop": [f"S{k % 210}" for k in range(n)],
            "year": 2020,
            "land": "here",
            "note": np.nan,
        }
    )
    t["price"] = (t["mass"] + 4 * (t["city"] == "Rome") + rng.normal(0, 0.3, n)).round(2)
    t.loc[3, "mass"], t.loc[5, "city"] = np.nan, None
    return t


if __name__ == "__main__":
    table().to_csv(HERE / "table.csv", index=False)
    expected = {}
    for name, (model, X, y) in cases().items():
        if name != "unfitted":
            last = model.fit(X, y)[-1] if name == "pipeline" else model.fit(X, y)
            expected[name] = {
                "predict": model.predict(X)[::20].tolist(),
                "outputs": last.network_(last.encode(X)).data[np.r_[:8, -30::4]].tolist(),
                "input_names": last.input_names_,
                "score": model.score(X, y),
            }
        joblib.dump(model, HERE / f"{name}.joblib", compress=3)
    lines = (f"{json.dumps(name)}: {json.dumps(values)}" for name, values in expected.items())
    (HERE / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
