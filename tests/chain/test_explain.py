import math
import operator
import re

import numpy as np
import pytest
import scipy.special
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn
from minigrad.core.primitive import NUMPY, Primitive
from tests.chain.reading import HARD_NAMES, evaluate

STEPS = [
    *(operator.add, operator.sub, operator.mul, np.maximum),
    *(lambda a, b: a / (b * b + 1), lambda a, b: (2 + np.sin(a)) ** np.tanh(b)),
    *(lambda a, b: 0.5 * (a - b) ** 2, lambda a, b: 1 - a / 3, lambda a, b: -a * b),
    *(lambda a, b: mg.sigmoid(a), lambda a, b: np.tanh(2 * a), lambda a, b: mg.relu(a) + b),
    *(lambda a, b: np.exp(-a * a), lambda a, b: np.log(1 + a**2), lambda a, b: abs(a) * -2),
    *(lambda a, b: np.sqrt(3 + np.cos(a)), lambda a, b: mg.softplus(a - 1.5)),
]


@st.composite
def graphs(draw):
    """Tensors x0, x1, ..., of which some have names. The last depends on the first."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    nodes = [mg.scalar(value, f"x{i}") for i, value in enumerate(rng.uniform(-2, 2, 3))]
    latest = nodes[0]
    for i in range(3, draw(st.integers(4, 14))):
        latest = draw(st.sampled_from(STEPS))(latest, draw(st.sampled_from(nodes[::-1])))
        nodes.append(latest.named(f"x{i}") if draw(st.booleans()) else latest)
    assume(all(abs(node.item()) < 1e3 for node in nodes))
    return nodes


def equations(derivation):
    """Split a derivation into lists of sides that are said to be equal."""
    text = re.sub(r"\n +=", " =", str(derivation))
    return [re.split(" += ", line) for line in text.splitlines() if line]


@given(graphs())
@settings(max_examples=300)
def test_the_formula_and_the_numbers_both_give_the_gradient(nodes):
    out, x = nodes[-1].named("E"), nodes[0]
    out.backward()
    derivation = mg.explain(out, wrt=x, digits=17)  # so that only a wrong number differs
    assert derivation.value == pytest.approx(x.grad, rel=1e-12, abs=1e-15)

    lines = equations(derivation)
    known = {node.name: node.item() for node in nodes if node.name}
    known |= {name: evaluate(sides[-1], {}) for name, *sides in lines if "∂" not in name}
    for left, *sides in lines:
        sides = [re.sub(r"∂E/∂(\w+)", r"grad_\1", side) for side in sides]
        if re.search(r"∂\w+/∂|grad_x0", sides[0]):
            sides = sides[1:]  # the partials, which are only names
        results = [evaluate(side, known) for side in sides]
        np.testing.assert_allclose(results, results[-1], rtol=1e-9, atol=1e-9, err_msg=str(sides))
        known[left.replace("∂E/∂", "grad_")] = results[-1]
    assert known["grad_x0"] == pytest.approx(x.grad, rel=1e-12, abs=1e-15)


ENTRYWISE = [
    *(
        p
        for f, p in NUMPY.items()
        if isinstance(p, Primitive) and not getattr(f, "signature", 1) and all(p.rules)
    ),
    *(mg.sigmoid, mg.softplus, mg.relu),
]


@pytest.mark.parametrize("primitive", ENTRYWISE, ids=lambda primitive: primitive.name)
@pytest.mark.parametrize("point", [(0.7, 0.4), (0.3, 1.9), (1.6, 1.1)])
def test_each_printed_formula_equals_its_rule(primitive, point):
    args = [mg.scalar(*pair) for pair in zip(point, "ab"[: len(primitive.rules)], strict=False)]
    with np.errstate(invalid="ignore"):
        y = primitive(*args).named("y")
    if math.isfinite(y.item()):
        y.backward()
        for arg in args:
            formula = equations(mg.explain(y, wrt=arg))[0][1]
            known = {t.name: t.item() for t in (y, *args)}
            assert evaluate(formula, known) == pytest.approx(arg.grad, rel=1e-5), formula


def test_the_worked_example(worked):
    assert str(mg.explain(worked["E"], wrt=worked["w1"])).splitlines() == [
        "∂E/∂w1 = (∂E/∂o1·∂o1/∂net_o1·∂net_o1/∂h1 + ∂E/∂o2·∂o2/∂net_o2·∂net_o2/∂h1)"
        " · ∂h1/∂net_h1 · ∂net_h1/∂w1",
        "       = [(o1−t1)·o1(1−o1)·w7 + (o2−t2)·o2(1−o2)·w8] · h1(1−h1) · l1",
        "       = [0.881090×0.0970489×0.4 − 0.0856701×0.0865173×0.45] × 0.0794853 × 5",
        "       = 0.0122678",
    ]


def test_latex_and_markdown(worked):
    derivation = mg.explain(worked["E"], wrt="w7")
    latex = derivation.to_latex()
    assert r"\frac{\partial E}{\partial w_{7}} &= " in latex
    assert r"0.881090 \times 0.0970489 \times 0.912934" in latex
    assert derivation.to_markdown() == derivation._repr_markdown_() == f"$$\n{latex}\n$$"


@pytest.mark.parametrize("show", [mg.explain, mg.draw])
def test_no_grad_changes_and_backward_makes_no_difference(worked, show):
    def shown():
        result = show(worked["E"], wrt=worked["w1"])
        return result.graph.source if show is mg.draw else str(result)

    before = shown()
    assert all(t.grad is None for t in worked.values())
    worked["E"].backward()
    grads = [t.grad for t in worked.values()]
    worked["w1"].data = 9.0
    assert shown() == before
    assert [t.grad for t in worked.values()] == grads


def test_names_come_from_variables():
    weight, data = mg.scalar(2.0), [mg.Tensor(3.0)]
    hidden = np.tanh(weight * data[0])
    loss = hidden**2
    text = str(mg.explain(loss, weight, names=locals()))
    assert text.startswith("∂loss/∂weight = ∂loss/∂hidden·∂hidden/∂weight\n")
    assert "data[0]" in text


@pytest.mark.parametrize("show", [mg.explain, mg.draw])
def test_bad_arguments_are_named(worked, show):
    with pytest.raises(ValueError, match="o1 does not depend on w8"):
        show(worked["o1"], wrt=worked["w8"])
    with pytest.raises(ValueError, match="does not depend on a tracked tensor named 'w13'"):
        show(worked["E"], wrt="w13")
    with pytest.raises(ValueError, match="c is a constant"):
        show(worked["E"], wrt=mg.Tensor(1.0, name="c"))
    with pytest.raises(ValueError, match=r"single number, but has shape \(2,\)"):
        show(worked["E"] * np.ones(2), wrt="w1")
    with pytest.raises(ValueError, match="no graph"):
        show(worked["E"].detach(), wrt="w1")


def test_length_grows_with_the_graph_and_not_with_its_paths():
    def lines(depth):
        a = b = x = mg.scalar(0.5, "x")
        for i in range(depth):
            a, b = np.sin(a + b).named(f"a{i}"), np.cos(a * b).named(f"b{i}")
        (out := a + b).backward()
        derivation = mg.explain(out, wrt=x)
        assert derivation.value == x.grad
        return str(derivation).splitlines()

    assert len(lines(100)) <= 10.5 * len(lines(10))
    assert max(map(len, lines(100))) < 300


def test_a_vanishing_gradient_can_be_seen():
    net = nn.BPNetwork([4, *[8] * 9, 1], init_range=0.5)
    error = nn.mse_loss(net(np.ones((16, 4))), np.zeros(16)).named("E")
    derivation = mg.explain(error, wrt=net.layers[0].weight)
    error.backward()
    np.testing.assert_array_equal(derivation.value, net.layers[0].weight.grad)
    found = re.findall(r"∂E/∂z\d+ += .*\(16, \d\) +norm (\S+)", str(derivation))
    norms = [evaluate(norm, {}) for norm in found]
    assert len(norms) == 10
    assert norms[-1] < 1e-5 * norms[0]
    last = re.search(r"∂E/∂W1 = δ1ᵀ·x +\(8, 4\) +norm (\S+)", str(derivation))
    assert evaluate(last[1], {}) == pytest.approx(np.linalg.norm(derivation.value), rel=1e-3)


def test_an_unselected_branch_counts_as_zero():
    x = mg.scalar(0.0, "x")
    derivation = mg.explain(np.where(x > 0, np.sqrt(x).named("r"), 2 * x), wrt=x)
    assert derivation.value == 2
    assert "not selected counts as 0" in str(derivation)


@pytest.mark.parametrize("name", HARD_NAMES)
def test_names_stay_text(name):
    x = mg.scalar(3.0, name)
    derivation = mg.explain((x * x).named("y"), wrt=x)
    assert f"∂y/∂{name} = 2·{name}" in str(derivation)
    math = derivation.to_markdown().removeprefix("$$\n").removesuffix("\n$$")
    ours = r"\\(begin|end)\{aligned\}|\\(frac|partial|mathrm|text|cdot|backslash)\b| &= |\\\\\n"
    rest = re.sub(ours + r"|\\[#$%&_{} ]", "", math)
    assert not re.search(r"[\\$%&#_^~`*]|<[a-z/]", rest)
    assert rest.count("{") == rest.count("}")


def test_two_tensors_of_one_name_are_told_apart():
    x = mg.scalar(3.0, "h")
    y = ((x * x).named("h") ** 2).named("y")
    assert "∂y/∂h⁽²⁾·∂h⁽²⁾/∂h⁽¹⁾" in str(mg.explain(y, x))


SCALE = mg.primitive(lambda x, k: k * x, lambda g, out, x, k: g * k, name="scale")


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (lambda v: np.sinc(v[0].named("x")), "∂E/∂x = sinc′(x)"),
        (lambda v: scipy.special.psi(v[0].named("x")), "∂E/∂x = polygamma(x, n=1)"),
        (lambda v: np.sin(SCALE(v, k=3)).sum(), "∂E/∂v = 3·cos(scale(v, k=3))"),
        (lambda v: v[1], "∂E/∂v = zeros[1 ← 1]"),
        (lambda v: np.sort(v) @ np.arange(3), "∂E/∂v = x·sort′(v, axis=0)"),
    ],
)
def test_formulas_of_ops_with_options(f, formula):
    v = mg.Tensor([0.3, 0.9, -0.2], requires_grad=True, name="v")
    assert formula in str(mg.explain(f(v).named("E"), v))


def test_a_tensor_that_changed_between_uses():
    w, x = mg.scalar(1.0, "w"), mg.Tensor(1.0, name="x")
    first = w * x
    x.data = 5.0
    assert str(mg.explain((first + w * x).named("E"), w)) == "∂E/∂w = x⁽²⁾+x⁽¹⁾\n      = 6"
    w.data = 2.0
    assert "w changed between uses" in str(mg.explain(first + w * w, w))


def test_the_result_of_a_transform():
    x = mg.scalar(2.0, "x")
    slope = mg.grad(lambda t: t**3)(x).named("E")
    assert str(mg.explain(slope, wrt="x")) == "∂E/∂x = 6·x\n      = 12"


def test_brackets_keep_a_name_or_a_partial_whole():
    n = mg.scalar(3.0, "x*w + b")
    assert "∂E/∂(x*w + b) = 3·(x*w + b)²" in str(mg.explain((n**3).named("E"), n))
    v = mg.Tensor([1.0, 2.0], requires_grad=True, name="v")
    assert "∂E/∂v = (∂E/∂h)/v" in str(mg.explain((np.log(v).named("h") ** 2).sum().named("E"), v))


@pytest.mark.parametrize(
    ("f", "formula"),
    [
        (lambda w, x: (w @ x).sum(), "∂E/∂W = δ·xᵀ\n"),
        (lambda w, x: (x @ w).sum(), "∂E/∂W = x·δᵀ\n"),
        (lambda w, x: (w @ (w @ x)).sum(), "∂E/∂z1 = Wᵀ·δ2\n"),
        (lambda w, x: np.linalg.det(w), "∂E/∂W = cofactors(W)\n"),
    ],
)
def test_matrix_forms_are_the_textbooks(f, formula):
    w, x = mg.Tensor(np.eye(2), requires_grad=True, name="W"), mg.Tensor([1.0, 2.0], name="x")
    assert formula in str(mg.explain(f(w, x).named("E"), w))


def test_an_unnamed_step_does_not_pass_for_the_input():
    step = 3 * mg.scalar(2.0, "x")
    assert str(mg.explain((step**2).named("E"), step)).startswith("∂E/∂u = 2·u")
