import re
import shutil
import subprocess
from html import unescape

import numpy as np
import pytest

import minigrad as mg
from minigrad.chain import derivation as layout
from minigrad.chain.latex import LINE, NEXT_LINE, Latex, width
from minigrad.chain.names import Label
from minigrad.chain.notation import Html, Typeset
from minigrad.chain.terms import Term
from tests.chain import cases
from tests.chain.reading import HARD_NAMES

LONG = [cases.one_entry, cases.unrolled, cases.long_fractions, cases.cnn, cases.lstm, cases.loop]


@pytest.mark.parametrize(
    ("name", "picture", "html", "latex"),
    [
        ("v_21", "v₂₁", "v<sub>21</sub>", "v_{21}"),
        ("net_o1", "netₒ₁", "net<sub>o1</sub>", r"\mathrm{net}_{o1}"),
        ("x[1]", "x₁", "x<sub>1</sub>", "x_{1}"),
        ("a1[2]", "(a₁)₂", "(a<sub>1</sub>)<sub>2</sub>", r"\left(a_{1}\right)_{2}"),
        ("hs[0][2]", "(hs₀)₂", "(hs<sub>0</sub>)<sub>2</sub>", r"\left(\mathrm{hs}_{0}\right)_{2}"),
        ("delta", "δ", "δ", r"\delta "),
        ("y_hat", "ŷ", "ŷ", r"\hat{y}"),
        ("theta_hat2", "θ̂₂", "θ̂<sub>2</sub>", r"\hat{\theta }_{2}"),
        ("step_size", "step_size", "step_size", r"\mathrm{step\_size}"),
        ("w_", "w_", "w_", r"\mathrm{w\_}"),
    ],
)
def test_names_are_typeset(name, picture, html, latex):
    assert [notation().name(name) for notation in (Typeset, Html, Latex)] == [picture, html, latex]


@pytest.mark.parametrize("name", HARD_NAMES)
def test_names_stay_text_in_html(name):
    markup = Html()(Term("name", Label(name)))
    assert not re.search('[<>"]', markup)
    assert name in unescape(markup)


def test_no_name_is_made_up_that_looks_like_a_given_one():
    W = mg.Tensor(np.eye(2), True, "delta")
    assert "δ" not in str(mg.explain(np.tanh(W @ np.ones(2)).sum(), W))


@pytest.mark.parametrize("case", LONG)
def test_long_lines_are_broken_and_nothing_is_lost(case, monkeypatch):
    derivation = mg.explain(*case())
    latex = derivation.to_latex()
    assert NEXT_LINE in latex
    for line in latex.splitlines()[1:-1]:
        assert width(line.replace("&", "")) < LINE + 50 or "matrix" in line
        assert len(re.findall(r"\\left\W", line)) == len(re.findall(r"\\right\W", line))
    monkeypatch.setattr(layout, "broken", lambda formula, room: formula)
    joined = latex.replace(NEXT_LINE, "").replace("Bigl", "left").replace("Bigr", "right")
    assert joined == derivation.to_latex().replace(NEXT_LINE, "")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="LaTeX is not installed")
def test_derivations_fit_an_a4_line(tmp_path):
    blocks = [rf"\[{mg.explain(*case()).to_latex()}\]" for case in (*LONG, cases.wide_matrices)]
    (tmp_path / "a.tex").write_text(
        r"\documentclass[a4paper]{article}\usepackage{amsmath}\begin{document}"
        + "\n\n".join(blocks)
        + r"\end{document}"
    )
    log = subprocess.check_output(["pdflatex", "-halt-on-error", "a.tex"], cwd=tmp_path, text=True)
    assert r"Overfull \hbox" not in log


@pytest.mark.parametrize(
    ("view", "place"),
    [
        (lambda B: B.T[1], ":, 1"),
        (lambda B: B[1][::2], "1, ::2"),
        (lambda B: B[1:][:, :2], "1:, :2"),
        (lambda B: B[0][::-1], "[0, 0, 0], [2, 1, 0]"),
        (lambda B: B.reshape(-1)[2:4], "[0, 1], [2, 0]"),
    ],
)
def test_a_write_through_a_view_names_its_place_in_the_array(view, place):
    A = mg.Tensor(cases.normal(3, 3), True, "A")
    B = 2 * A
    view(B)[...] = 7
    lines = str(mg.explain((B**2).sum(), A, {"B": B})).splitlines()
    assert f"∂L/∂B⁽¹⁾ = (∂L/∂B)[{place} ← 0]" in lines
    assert "B⁽¹⁾ = 2·A" in lines


def test_repeated_places_add_up():
    v = mg.Tensor([1.0, 2.0], True, "v")
    assert "zeros[[0, 0] += 2·v[[0, 0]]]" in str(mg.explain((v[[0, 0]] ** 2).sum(), v))


def test_names_that_are_typeset_alike_are_told_apart():
    latex = mg.explain(mg.scalar(1.0, "w1") * mg.scalar(2.0, "w_1") * mg.scalar(3.0, "w[1]"))
    assert all(f"w_{{1}}^{{({k})}}" in latex.to_latex() for k in (1, 2, 3))


def test_a_vector_is_bold_and_its_entry_is_not():
    z = mg.Tensor([1.0, 2.0], True, "z")
    assert r"\partial \boldsymbol{z}}" in mg.explain((z**2).sum(), z).to_latex()
    assert r"\partial z_{1}}" in mg.explain((z**2).sum(), z[1]).to_latex()
