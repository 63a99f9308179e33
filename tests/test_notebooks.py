"""The notebooks run as handed out, and their exercises tell right answers from wrong ones."""

import ast
import json
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

EXAMPLES = Path(__file__).parent.parent / "examples"

# A right answer for each blank, and for one blank of each exercise a wrong one.
ANSWERS = {
    "1_one_weight": {
        "dE_db": ("-0.0887", "-0.177"),
        "new_w": ("0.389", "0.211"),
        "delta_2": ("(o2 - t2) * o2 * (1 - o2)",),
        "dE_dw2": ("delta_2 * h",),
        "delta_h": ("(delta_1 * w1 + delta_2 * w2) * h * (1 - h)", "delta_1 * w1 + delta_2 * w2"),
        "dE_dv": ("delta_h * x",),
    },
    "2_matrix_form": {
        "shape": ("10, 30", "30, 10"),
        "delta2": ("(a2 - y) * a2 * (1 - a2)", "a2 - y"),
        "delta1": ("(W2.T @ delta2) * a1 * (1 - a1)",),
        "dC_dW2": ("np.outer(delta2, a1)",),
        "dC_dW1": ("np.outer(delta1, x)",),
        "delta_out": ("(P - Y) / len(X)", "P - Y"),
        "delta_hidden": ("(delta_out @ W.T) * (1 - H**2)",),
        "dL_dW": ("H.T @ delta_out",),
        "dL_dV": ("X.T @ delta_hidden",),
        "dL_dc": ("delta_hidden.sum(axis=0)",),
    },
    "3_training": {
        "new_value": ("p.data - rate * p.grad", "p.data + rate * p.grad"),
        "my_rate": ("3", "1"),
        "fewest": ("3", "4"),
    },
}


def code_cells(name):
    cells = json.loads((EXAMPLES / f"{name}.ipynb").read_text("utf-8"))["cells"]
    return [cell for cell in cells if cell["cell_type"] == "code"]


def filled(source, answers, choice):
    return re.sub(r"(\w+) = \.\.\.", lambda m: f"{m[1]} = {answers[m[1]][choice]}", source)


def run(source, names):
    """Run a cell, and render its last value, as a kernel does."""
    *body, last = ast.parse(source).body
    if not isinstance(last, ast.Expr):
        return exec(source, names)
    exec(compile(ast.Module(body, []), "<cell>", "exec"), names)
    value = eval(compile(ast.Expression(last.value), "<cell>", "eval"), names)
    views = [getattr(value, name) for name in dir(value) if re.fullmatch(r"_repr_\w+_", name)]
    assert value is None or any(view() for view in views)


def test_every_notebook_has_answers_and_no_outputs():
    assert {path.stem for path in EXAMPLES.glob("*.ipynb")} == set(ANSWERS)
    for name in ANSWERS:
        assert not any(cell["outputs"] or cell["execution_count"] for cell in code_cells(name))


@pytest.mark.parametrize("name", ANSWERS)
@pytest.mark.parametrize(
    ("choice", "verdict"),
    [(None, "Not answered yet."), (0, "✓ Right."), (-1, "✗ Not yet")],
    ids=["handed out", "right", "wrong"],
)
def test_notebook(name, choice, verdict, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))
    names, verdicts = {"__name__": "__main__"}, []
    for cell in code_cells(name):
        source = "".join(cell["source"])
        run(source if choice is None else filled(source, ANSWERS[name], choice), names)
        printed = capsys.readouterr().out
        if "\nmark(" in source and "✗" in printed:
            assert "what one gets by" in printed  # the slip is named
        if "exercise" in cell["metadata"].get("tags", []):
            verdicts.append(printed[: len(verdict)])
    assert verdicts == [verdict] * 3
