"""`formula` and `export` write a model out, and what they write predicts as the model does."""

import ast
import copy
import os
import pickle
import re
import runpy
import shutil
import subprocess
import sys
import warnings
from functools import cache
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import erf, expit
from sklearn.exceptions import NotFittedError

import minigrad as mg
from minigrad import nn
from minigrad.estimators import BPClassifier, BPRegressor
from minigrad.estimators.reading import category

STORED = Path(__file__).parents[1] / "stored" / "estimators"
ODD_TEXT = ["a\"\"\"b'''", "back\\slash\\", "line\nbreak", "{x} $50%_#&^~", "温度”", "z1"]
rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "mass": np.r_[np.nan, rng.uniform(1, 9, 129)],
        "Time (s)": 1.7e9 + rng.uniform(0, 100, 130),
        "debt": np.r_[rng.normal(size=129), 1e6],
        "city": rng.choice(["Oslo", "Rome", "São Paulo", None], 130),
        "doors": pd.Categorical(rng.choice([2, 4], 130)),
        "member": rng.random(130) > 0.5,
        "year": 2020,
    }
)
Y = (TABLE["mass"].fillna(5) + 4 * (TABLE["city"] == "Rome") + TABLE["Time (s)"] / 50).rename(
    "cost"
)
BANDS = pd.qcut(Y, 3, labels=["S", "M", "X L"])
ODD = pd.DataFrame({name: rng.normal(size=130) for name in ODD_TEXT[1:]})
ODD[ODD_TEXT[0]] = rng.choice(ODD_TEXT, 130)
CASES = {
    "number": (BPRegressor, TABLE, Y, {}),
    "linear": (BPRegressor, TABLE, np.c_[Y, -1e-9 * Y, 0 * Y + 7], {"hidden_layer_sizes": ()}),
    "deep": (
        BPRegressor,
        TABLE,
        Y,
        {"hidden_layer_sizes": (3, 2), "activation": ["relu", "softplus"]},
    ),
    "leaky": (BPRegressor, TABLE, Y, {"activation": nn.LeakyReLU(0.1)}),
    "gelu": (BPRegressor, TABLE, Y, {"activation": nn.GELU()}),
    "own": (BPRegressor, TABLE, Y, {"activation": lambda x: x * mg.sigmoid(x) + x**2 / 9}),
    "array": (BPRegressor, TABLE.to_numpy()[:, :4], Y.to_numpy(), {}),
    "nothing": (BPRegressor, TABLE[["year"]], Y, {}),
    "two": (BPClassifier, TABLE, Y.median() < Y, {"activation": "sigmoid"}),
    "three": (BPClassifier, TABLE, BANDS, {}),
    "heads": (BPClassifier, TABLE, pd.DataFrame({"dear": Y.median() < Y, "size": BANDS}), {}),
    "one-hot": (BPClassifier, TABLE, pd.get_dummies(BANDS), {}),
    "odd text": (
        BPClassifier,
        ODD,
        np.array(ODD_TEXT)[ODD.iloc[:, 0].rank().astype(int) // 22],
        {},
    ),
}


@cache
def case(name):
    """Return a model and its table."""
    if name.endswith(".joblib"):
        table = pd.read_csv(STORED / "table.csv", dtype={"doors": "category", "shop": "category"})
        model = joblib.load(STORED / name)
        return model, table[model.feature_names_in_]
    kind, X, y, settings = CASES[name]
    usual = {"hidden_layer_sizes": 3, "alpha": 0.01, "max_iter": 15, "random_state": 0}
    return kind(**usual | settings).fit(X, y), X


NAMES = [*CASES, "two_heads.joblib", "bands.joblib", "rare_categories.joblib", "adam_relu.joblib"]


def outputs(model, X):
    """One column for each equation of a formula's last block."""
    if isinstance(model, BPRegressor):
        return model.predict(X).reshape(len(X), -1)
    chances = model.predict_proba(X)
    chances = chances if isinstance(chances, list) else [chances]
    return np.hstack([p[:, 1:] if p.shape[1] == 2 else p for p in chances])


FUNCTIONS = vars(np) | {
    "max": np.maximum,
    "min": np.minimum,
    "sigmoid": expit,
    "softplus": lambda x: np.logaddexp(0, x),
}
NAME = r"“[^”]*”|\w+"


def evaluated(text, X):
    """Work the text out as a reader would, and return its last block."""
    table = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    known = dict(FUNCTIONS)
    medians = dict(re.findall(r"A missing (.*) counts as (.*)\.", text))

    def unquoted(name):
        return (
            ast.literal_eval(f'"""{name[1:-1].replace(chr(34), chr(92) + chr(34))}"""')
            if name[0] == "“"
            else name
        )

    def value(match):
        name, test, cell, word = match.groups()
        if name:
            column = table[unquoted(name)]
            found = (
                column.isna()
                if test == "is missing"
                else column.map(category) == category(unquoted(cell))
            )
        elif unquoted(word) in table and not re.fullmatch(r"[zh]\d", word):
            found = table[unquoted(word)].astype(float).fillna(float(medians.get(word, "nan")))
        else:
            return word
        known[key := f"v{len(known)}"] = np.asarray(found, float)
        return key

    for block in filter(re.compile(r"(?!A )").match, text.split("\n\n")):
        last = []
        for line in block.splitlines():
            left, right = re.fullmatch(r"(P\(.*?[^\\ ]\)|\S+) += (.*)", line).groups()
            right = re.sub(
                rf"\[({NAME}) (is missing|= ({NAME}))\]|({NAME})", value, right.replace("²", "^2")
            )
            right = re.sub(r"(\b[\d.]+|\b[zhuv][\d_]+)\(", r"\1*(", right)
            right = right.translate(str.maketrans({"−": "-", "·": "*", "^": "**"}))
            known[left.strip()] = eval(right, known) + np.zeros(len(X))
            last.append(known[left.strip()])
    return np.column_stack(last)


@pytest.mark.parametrize("name", [x for x in NAMES if not x.startswith("rare")])
def test_a_formula_reproduces_the_predictions(name):
    model, X = case(name)
    expected = outputs(model, X)
    errors = abs(evaluated(str(model.formula()), X) - expected)
    assert (errors <= 1e-4 * np.ptp(expected, axis=0) + 1e-12 * abs(expected)).all()


def test_a_formula_speaks_of_the_table():
    text = str(case("number")[0].formula(digits=3))
    for part in "[city = Oslo]", "[doors = 4]", "[city is missing]", "\ncost = ", "arcsinh((debt":
        assert part in text
    assert re.search(r"z2 += \(“Time \(s\)” − 17000000\d\d(\.\d)?\)/\d\d\.\d\n", text)
    assert "P(cost = “X L”) = exp(s3)/(exp(s1)+exp(s2)+exp(s3))" in str(case("three")[0].formula())
    assert "[shop is rare]" in str(case("rare_categories.joblib")[0].formula())
    assert case("number")[0].formula()._repr_markdown_().startswith("$$\n\\begin{aligned}")


def test_weights_that_cancel_get_more_digits():
    model, X = copy.deepcopy(case("number"))
    first, last = model.network_.layers
    first.weight.data[1], first.bias.data[1] = first.weight.data[0] * 1.0001, first.bias.data[0]
    last.weight.data[0, :2] = 1e4 / 3, -1e4 / 3
    expected = outputs(model, X)
    for digits, is_close in (None, True), (6, False):
        error = abs(evaluated(str(model.formula(digits)), X) - expected).max()
        assert (error < 1e-4 * np.ptp(expected)) == is_close


def test_a_second_encoding_is_in_every_answer(tmp_path):
    model, X = copy.deepcopy(case("array"))
    edges = np.array([-1.0, 0.5])
    model._features = lambda x: np.concatenate(
        [x / np.sqrt(1 + (x / 3) ** 2), np.clip(x[:, [0, 1], None] - edges, 0, 1).reshape(-1, 4)], 1
    )
    model.network_ = nn.BPNetwork([len(model.input_names_) + 4, 2, 1], "relu", "linear", rng=0)
    expected = model.predict(X)
    assert np.corrcoef(expected, model.network_(model.encode(X)).data[:, 0])[0, 1] > 1 - 1e-9
    assert_same(exported(model, tmp_path)["predict"](X), expected)
    found = evaluated(str(model.formula()), X)[:, 0]
    np.testing.assert_allclose(found, expected, 0, 1e-4 * np.ptp(expected))


def test_a_formula_has_limits():
    X = rng.normal(size=(30, 2))
    BPRegressor(124, alpha=1, max_iter=1).fit(X, X.sum(axis=1)).formula()
    with pytest.raises(ValueError, match=r"\[2, 125, 1\] have 501 weights.*hidden_layer_sizes=5"):
        BPRegressor(125, alpha=1, max_iter=1).fit(X, X.sum(axis=1)).formula()
    for digits in 0, 16, 2.5, True:
        with pytest.raises(ValueError, match="digits"):
            case("number")[0].formula(digits)
    with pytest.raises(NotFittedError):
        BPRegressor().formula()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_latex_compiles_and_fits_the_page(tmp_path):
    formulas = [case(name)[0].formula().to_latex() for name in ("deep", "heads", "odd text")]
    body = "\n\\newpage\n".join(f"\\[{x}\\]" for x in formulas)
    body = body.replace("温", "?").replace("度", "?")  # pdflatex has no font for them
    head = r"\documentclass[a4paper]{article}\usepackage{amsmath}\begin{document}"
    (tmp_path / "f.tex").write_text(head + body + r"\end{document}", "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-no-shell-escape", "f.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert run.returncode == 0, run.stdout
    assert r"Overfull \hbox" not in run.stdout


def exported(model, folder):
    model.export(folder / "model.py")
    return runpy.run_path(folder / "model.py")


def assert_same(found, expected):
    if isinstance(expected, list):
        found, expected = np.hstack(found), np.hstack(expected)
    if expected.dtype == float:
        np.testing.assert_allclose(found, expected, 1e-11, 1e-15, strict=True)  # 1 − p rounds
    else:
        np.testing.assert_array_equal(found, expected, strict=True)


ALONE = """
import pickle, sys
sys.modules.update(dict.fromkeys(["minigrad", "pandas", "sklearn", "scipy"]))
found = []
for k, table in enumerate(pickle.load(sys.stdin.buffer)):
    model = __import__(f"model{k}")
    found.append([f(table) for f in map(vars(model).get, ["predict", "predict_proba"]) if f])
pickle.dump(found, sys.stdout.buffer)
"""


def test_exported_modules_need_numpy_alone(tmp_path):
    cases = list(map(case, NAMES))
    for k, (model, _) in enumerate(cases):
        model.export(tmp_path / f"model{k}.py")
    tables = [X.to_dict("list") if isinstance(X, pd.DataFrame) else X for _, X in cases]
    command = [sys.executable, "-W", "error", "-c", ALONE]
    results = subprocess.check_output(command, input=pickle.dumps(tables), cwd=tmp_path)
    for (model, X), found in zip(cases, pickle.loads(results), strict=True):
        methods = [getattr(model, x) for x in ("predict", "predict_proba") if hasattr(model, x)]
        for answer, method in zip(found, methods, strict=True):
            assert_same(answer, method(X))


def cells(table):
    return table.astype(object).where(table.notna(), None)


FORMS = {
    "a frame": lambda t: t.iloc[:, ::-1].assign(other=1),
    "nullable types": lambda t: t.convert_dtypes(),
    "arrays": lambda t: {key: np.array(x) for key, x in t.convert_dtypes().items()},
    "series": lambda t: dict(t.items()),
    "nested dicts": lambda t: t.to_dict(),
    "records": lambda t: [
        {k: x for k, x in row.items() if x is not None} for row in cells(t).to_dict("records")
    ],
    "one row": lambda t: t.iloc[7].to_dict(),
    "an array": lambda t: t.to_numpy(),
    "lists": lambda t: t.to_numpy().tolist(),
    "a structured array": lambda t: t.to_records(index=False),
    "Polars": lambda t: pl.DataFrame(cells(t).to_dict("list")),
    "text": lambda t: (
        cells(t)
        .map(lambda x: "" if x is None else f" {x} ".upper())
        .rename(columns=str.upper)
        .to_dict("list")
    ),
    **{f"{n} rows": lambda t, n=n: t.tail(n) for n in (1, 64, 65)},
    "a far value": lambda t: t.assign(mass=1e5).to_dict("list"),
    "an empty column": lambda t: t.assign(mass=None).to_dict("list"),
    "new categories": lambda t: t.assign(city="Lima").to_dict("list"),
    "a bad cell": lambda t: t.assign(mass=[1, "3 kg"] * 65).to_dict("list"),
    "infinity": lambda t: t.assign(mass=np.inf).to_dict("list"),
    "dates": lambda t: t.assign(mass=pd.Timestamp("2024", tz="UTC")),
    "a column too few": lambda t: t.rename(columns={"mass": "masse"}).to_dict("list"),
    "a column twice": lambda t: t.rename(columns={"mass": "debt"}),
}


def outcome(predict, table):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        try:
            return predict(table), [str(x.message) for x in caught]
        except ValueError as error:
            return np.zeros(0), [str(error)]


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    return exported(case("number")[0], tmp_path_factory.mktemp("export"))


@pytest.mark.parametrize("form", FORMS)
def test_an_exported_module_reads_a_table_as_the_estimator_does(form, module):
    found, messages = outcome(module["predict"], FORMS[form](TABLE))
    expected, expected_messages = outcome(case("number")[0].predict, FORMS[form](TABLE))
    assert messages == expected_messages
    assert_same(found, expected)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([], "empty"),
        (TABLE[:0], "empty"),
        (np.ones((2, 3)), "has 3 columns, but had 7"),
        ([[1] * 7, [1] * 6], "rows have different lengths"),
        (dict(TABLE.items()) | {"mass": TABLE["mass"][::-1]}, "label their rows differently"),
        ("table.csv", "must have rows and columns"),
    ],
)
def test_an_exported_module_refuses_what_is_no_table(table, message, module):
    with pytest.raises(ValueError, match=message):
        module["predict"](table)


def test_float32_categories_are_found_without_pandas(tmp_path):
    doses = np.float32([0.1, 0.2] * 10)
    model = BPRegressor((), alpha=0).fit({"dose": pd.Categorical(doses)}, doses > 0.15)
    assert_same(
        exported(model, tmp_path)["predict"]({"dose": doses}), model.predict({"dose": doses})
    )


def test_the_default_model_is_exported_at_a_modest_size(tmp_path):
    model = BPRegressor(random_state=0).fit(TABLE, Y + rng.normal(size=130))
    assert_same(exported(model, tmp_path)["predict"](TABLE), model.predict(TABLE))
    assert (tmp_path / "model.py").stat().st_size < 1.5e6


def test_a_failed_export_leaves_the_old_file(tmp_path, monkeypatch):
    path, (model, _) = tmp_path / "model.py", copy.deepcopy(case("number"))
    path.write_text("old")
    with pytest.raises(ValueError, match=r"must end in \.py"):
        model.export(tmp_path / "table.csv")
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            model.export(path)
    for activation in erf, lambda x: x if x.max() > 0 else -x:
        model.network_.activations[0] = activation
        with pytest.raises(ValueError, match="another activation"):
            model.export(path)
    assert ([*tmp_path.iterdir()], path.read_text()) == ([path], "old")
