import re

import numpy as np
import pytest
import scipy.signal
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn
from minigrad.chain import entries
from minigrad.chain.explain import LARGEST_SIDE
from minigrad.engine import readings
from tests.chain.reading import ARRAY_FUNCTIONS, evaluate, evaluate_arrays, matrix_equations


class Leaves(dict):
    """Makes named tensors with random entries, and remembers them."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def new(self, letter, shape, values=None):
        name = f"{letter}{len(self)}"
        values = self.rng.uniform(-1, 1, shape) if values is None else values
        self[name] = mg.Tensor(values, requires_grad=letter == "W", name=name)
        return self[name]

    def distributions(self, shape):
        return self.new("T", shape, self.rng.dirichlet(np.ones(shape[-1]), shape[:-1]))


def written_softmax(z):
    e = np.exp(z - z.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def bce(p, y):
    return -np.mean(y * np.log(p) + (1 - y) * np.log(1 - p))


LAYERS = [
    lambda h, t: h @ t.new("W", (h.shape[-1], 3)),
    lambda h, t: h @ t.new("W", (2, h.shape[-1])).T + t.new("W", 2),
    lambda h, t: t.new("W", (3, h.shape[max(h.ndim - 2, 0)])) @ h,
    lambda h, t: nn.layers.affine(h, t.new("W", (3, h.shape[-1])), t.new("W", 3)),
    lambda h, t: h + t.new("W", len(h))[(slice(None), *[None] * (h.ndim - 1))],
    lambda h, t: h * t.new("W", len(h)).reshape(-1, *[1] * (h.ndim - 1)),
    lambda h, t: h * t.new("W", ()) - t.new("X", h.shape[-1:]),
    lambda h, t: h / (2 + t.new("W", h.shape) ** 2),
    lambda h, t: h + np.tanh(h * t.new("W", h.shape)),
    lambda h, t: h - h.mean(-1, keepdims=True) / 2,
    lambda h, t: h * h.sum(0) / 3,
    lambda h, t: np.exp(-h * h) + h.sum() / 5,
    lambda h, t: h.sum(-1) if h.ndim > 1 else np.outer(h, t.new("W", 2)),
    lambda h, t: h.reshape(-1) if h.ndim > 1 else np.broadcast_to(h, (2, len(h))),
    lambda h, t: h.reshape(h.shape[::-1]) * t.new("W", h.shape[::-1]),
    lambda h, t: h + np.sin(h.reshape(h.shape[::-1])).reshape(h.shape),
    lambda h, t: h.T,
    lambda h, t: h @ h.mT / 3 if h.ndim > 1 else h * (h @ h),
    *(lambda h, t: mg.sigmoid(h), lambda h, t: np.tanh(h), lambda h, t: mg.softplus(h)),
    *(lambda h, t: 1 / (1 + np.exp(-h)), lambda h, t: np.maximum(h + 0.1, 0)),
    *(lambda h, t: mg.softmax(h), lambda h, t: written_softmax(h), lambda h, t: mg.softmax(h, 0)),
]
LOSSES = [
    lambda h, t: h.sum(),
    lambda h, t: nn.squared_error(h, t.new("T", h.shape)),
    lambda h, t: nn.mse_loss(h, t.new("T", h.shape)),
    lambda h, t: np.mean(np.sum(h**2, -1) ** 2),
    lambda h, t: bce(mg.sigmoid(h), t.distributions(h.shape)),
    lambda h, t: nn.binary_cross_entropy_with_logits(h / 2, t.distributions(h.shape)),
    lambda h, t: -np.sum(t.distributions(h.shape) * np.log(written_softmax(h))),
    lambda h, t: -np.sum(t.new("T", h.shape) * mg.log_softmax(h)) * t.new("W", ()),
]


def read_back(derivation, tensors, functions=ARRAY_FUNCTIONS):
    """Work out all lines from the values of `tensors`, and return what each left side comes to."""
    known = {name: tensor.data for name, tensor in tensors.items()}
    equations = matrix_equations(derivation)
    for lefts, formula, numbers, shape in sorted(equations, key=lambda x: "∂" in x[0][-1]):
        value = numbers if formula is None else evaluate_arrays(formula, known, functions)
        is_laid_out = value.size == np.prod(shape)
        value = value.reshape(shape) if is_laid_out else np.broadcast_to(value, shape)
        known |= {re.sub(r"∂\w+/∂", "grad_", left): value for left in lefts}
    return known


@given(
    st.sampled_from([(3,), (2, 3), (3, 3), (3, 1), (2, 2, 3)]),
    st.lists(st.tuples(st.sampled_from(LAYERS), st.booleans()), max_size=6),
    st.sampled_from(LOSSES),
    st.booleans(),
)
@settings(max_examples=400)
def test_each_printed_formula_holds_at_other_values(shape, layers, loss, is_for_all):
    def run(seed):
        tensors = Leaves(seed)
        h = tensors.new("W", shape)
        for k, (layer, is_named) in enumerate(layers):
            h = layer(h, tensors)
            if is_named and not h.name:
                tensors[f"h{k}"] = h.named(f"h{k}")
        return loss(h, tensors).named("E"), tensors

    (out, tensors), (other_out, others) = run(0), run(1)
    derivation = mg.explain(out, None if is_for_all else tensors["W0"], digits=17)
    assert not re.search("broadcast|unfold|…", str(derivation))
    out.backward(), other_out.backward()
    weights = [name for name in tensors if name[0] == "W"] if is_for_all else ["W0"]
    for values in tensors, others:
        known = read_back(derivation, values)
        for name in weights:
            np.testing.assert_allclose(
                known[f"grad_{name}"], values[name].grad, 1e-8, 1e-10, err_msg=str(derivation)
            )
    known = read_back(derivation, tensors)
    for lefts, _, numbers, _ in matrix_equations(derivation):
        if numbers is not None:
            worked_out = known[re.sub(r"∂\w+/∂", "grad_", lefts[0])]
            np.testing.assert_allclose(numbers, worked_out, 1e-8, 1e-10, err_msg=str(derivation))


@pytest.fixture
def nielsen():
    rng = np.random.default_rng(0)
    W1, b1, W2, b2 = (mg.Tensor(rng.normal(size=s), True) for s in [(3, 2), 3, (2, 3), 2])
    x, y = np.array([1.0, 2.0]), np.array([0.0, 1.0])
    a1 = mg.sigmoid(z1 := W1 @ x + b1)
    a2 = mg.sigmoid(z2 := W2 @ a1 + b2)
    C = 0.5 * np.sum((a2 - y) ** 2)
    return locals()


def formulas(derivation):
    lines = str(derivation).partition("\n\n")[0].splitlines()
    return [re.split(" {3,}", line)[0] for line in lines if line[0] != " "]


def test_the_four_equations(nielsen):
    derivation = mg.explain(nielsen["C"], nielsen["W1"], nielsen)
    assert formulas(derivation) == [
        "δ2 = ∂C/∂z2 = (a2−y) ⊙ σ′(z2)",
        "δ1 = ∂C/∂z1 = (W2ᵀ·δ2) ⊙ σ′(z1)",
        "∂C/∂W1 = δ1·xᵀ",
    ]
    assert "\n\n" not in str(derivation)
    assert derivation.to_latex().count(r"\begin{bmatrix}") == 3


def test_without_wrt_every_weight_is_derived(nielsen):
    derivation = mg.explain(nielsen["C"], names=nielsen)
    nielsen["C"].backward()
    assert {"∂C/∂b1 = δ1", "∂C/∂W2 = δ2·a1ᵀ"} < set(formulas(derivation))
    assert sorted(derivation.value) == ["W1", "W2", "b1", "b2"]
    for name, grad in derivation.value.items():
        np.testing.assert_array_equal(grad, nielsen[name].grad)


def test_every_weight_of_a_graph_of_numbers(worked):
    lines = str(mg.explain(worked["E"])).splitlines()
    assert sum(line.startswith("∂E/∂w") for line in lines) == 12
    assert "∂E/∂w1     = ∂E/∂net_h1·l1 = 0.00245356×5 = 0.0122678" in lines


def test_digits(nielsen, worked):
    assert str(mg.explain(worked["E"], "w1", digits=3)).endswith("× 0.0795 × 5\n       = 0.0123")
    for digits in 2, 9:
        derivation = mg.explain(nielsen["C"], nielsen["b2"], digits=digits)
        assert f"{abs(derivation.value[0]):#.{digits}g}," in str(derivation)
        assert f"{abs(derivation.value[0]):#.{digits}g} " in derivation.to_latex()
    for digits in 0, 18, 2.5:
        with pytest.raises(ValueError, match="digits must be"):
            mg.explain(worked["E"], digits=digits)


@pytest.mark.parametrize("side", [LARGEST_SIDE, LARGEST_SIDE + 1])
def test_only_small_matrices_show_their_numbers(side):
    w = mg.Tensor(np.ones((2, side)), requires_grad=True, name="W")
    text = str(mg.explain((w**2).sum().named("E"), w))
    assert ("norm" in text, "[[2, 2" in text) == (side > LARGEST_SIDE, side == LARGEST_SIDE)


def test_a_batch_through_layers():
    net = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 3))
    loss = nn.cross_entropy(net(np.ones((16, 4))), np.arange(16) % 3)
    assert formulas(mg.explain(loss)) == [
        "δ2 = ∂L/∂z2 = (p−y)/16",
        "∂L/∂b2 = Σ(δ2, axis=0)",
        "∂L/∂W2 = δ2ᵀ·a1",
        "δ1 = ∂L/∂z1 = (δ2·W2) ⊙ relu′(z1)",
        "∂L/∂b1 = Σ(δ1, axis=0)",
        "∂L/∂W1 = δ1ᵀ·x",
    ]


LABELS, ROWS = np.array([2, 0, 1, 1]), np.arange(4)
ONE_HOT = np.eye(3)[LABELS]


@pytest.mark.parametrize(
    ("loss", "delta"),
    [
        (lambda z: nn.cross_entropy(z, LABELS), "(p−y)/4"),
        (lambda z: nn.cross_entropy(z, LABELS, sample_weight=[1, 1, 1, 2]), "c ⊙ (p−y)/5"),
        (lambda z: -np.sum(ONE_HOT * np.log(mg.softmax(z))), "p−y"),
        (lambda z: -np.log(written_softmax(z)[ROWS, LABELS]).mean(), "(p−y)/4"),
        (lambda z: -mg.log_softmax(z)[ROWS, LABELS].sum(), "p−y"),
        (lambda z: nn.binary_cross_entropy_with_logits(z, ONE_HOT), "(p−y)/12"),
        (lambda z: bce(1 / (1 + np.exp(-z)), ONE_HOT), "(p−y)/12"),
        (lambda z: bce(np.exp(z) / (np.exp(z) + 1), mg.Tensor(ONE_HOT)), "(p−y)/12"),
    ],
)
def test_cross_entropy_gives_p_minus_y(loss, delta):
    def run(seed):
        tensors = Leaves(seed)
        return loss((tensors.new("X", (4, 2)) @ tensors.new("W", (2, 3))) * 1), tensors

    derivation, (out, others) = mg.explain(run(0)[0], digits=17), run(1)
    assert formulas(derivation)[0].endswith(f"= {delta}")
    out.backward()
    np.testing.assert_allclose(read_back(derivation, others)["grad_W1"], others["W1"].grad)


@pytest.mark.parametrize(
    "loss",
    [
        lambda z: -np.sum(2 * ONE_HOT * np.log(mg.softmax(z))),
        lambda z: -np.sum(ONE_HOT * np.log(mg.softmax(z) + 1e-9)),
        lambda z: -np.sum(ONE_HOT * np.log(mg.softmax(z, axis=0))),
        lambda z: bce(1 / (1 + np.exp(-2 * z)), ONE_HOT) + bce(1 / (1.001 + np.exp(-z)), ONE_HOT),
    ],
)
def test_what_only_looks_like_p_minus_y_is_not_called_so(loss):
    tensors = Leaves(0)
    out = loss(tensors.new("W", (4, 3)))
    derivation = mg.explain(out, digits=17)
    out.backward()
    assert not re.match(r"∂L/∂W0 = \(?p−y", formulas(derivation)[-1])
    np.testing.assert_allclose(read_back(derivation, tensors)["grad_W0"], tensors["W0"].grad)


@pytest.mark.parametrize("target", [0.0, 1.0, 0.3])
@pytest.mark.parametrize(
    "loss", [bce, lambda p, y: -y * np.log(p) - (1 - y) * np.log(1 - p)], ids=["mean", "plain"]
)
def test_p_minus_y_for_a_number(target, loss):
    z, y = mg.scalar(0.4, "z"), mg.Tensor(target, name="y")
    out = loss(mg.sigmoid(z).named("p"), y).named("L")
    assert str(mg.explain(out, z)).startswith("∂L/∂z = p−y\n")


def test_a_saturated_logit_still_gives_p_minus_y():
    z = mg.scalar(800.0, "z")
    derivation = mg.explain(nn.binary_cross_entropy_with_logits(z, mg.Tensor(0.0, name="y")), z)
    assert str(derivation).startswith("∂L/∂z = p−y\n      = 1\n")


def test_what_is_computed_from_a_name_does_not_become_a_number():
    w, y = mg.scalar(0.5, "w"), mg.Tensor(1.0, name="y")
    assert str(mg.explain((w * (1 - y) + w * y**2).named("E"), w)).startswith("∂E/∂w = y² + 1 − y")
    for depth, is_remembered in (readings.DEEPEST, True), (readings.DEEPEST + 1, False):
        c = y
        for _ in range(depth):
            c = np.sin(c)
        text = str(mg.explain((w * c).named("E"), w))
        assert ("sin(y)" in text, "∂E/∂w = c\n" in text) == (is_remembered, not is_remembered)


@pytest.mark.parametrize("size", [readings.LARGEST, readings.LARGEST + 1])
def test_a_large_constant_forgets_where_it_came_from(size):
    w, x = mg.Tensor(np.ones(size), True, "w"), mg.Tensor(np.ones(size), name="x")
    assert ("sin(x)" in str(mg.explain((w * np.sin(x)).sum(), w))) == (size == readings.LARGEST)


def correlated(a, b):
    return scipy.signal.correlate(a, b, "valid", "direct")


CONVOLUTIONS = ARRAY_FUNCTIONS | {
    "conv": lambda x, w, b: np.concatenate(
        [correlated(x, f[None]) + bias for f, bias in zip(w, b, strict=True)], 1
    ),
    "corr": lambda x, d: np.concatenate([correlated(x, d[:, [k]]) for k in range(d.shape[1])]),
    "convT": lambda d, w: sum(
        scipy.signal.convolve(d[:, [k]], f[None], "full", "direct") for k, f in enumerate(w)
    ),
}


def test_a_convolution_reads_as_one():
    def run(seed):
        mg.seed(seed)
        net = nn.Sequential(
            nn.Conv2d(1, 2, 2), nn.Tanh(), nn.Conv2d(2, 3, 2), nn.Flatten(), nn.Linear(12, 2)
        )
        tensors = dict(zip(["F1", "c1", "F2", "c2", "W", "b"], net.parameters(), strict=True))
        tensors["x"] = mg.Tensor(np.random.default_rng(seed).normal(size=(5, 1, 4, 4)))
        return (net(tensors["x"]) ** 2).sum(), tensors

    out, tensors = run(0)
    derivation = mg.explain(out, names=tensors)
    assert {"δ1 = ∂L/∂z1 = convᵀ(δ2, F2) ⊙ tanh′(z1)", "∂L/∂F1 = corr(x, δ1)"} < {
        *formulas(derivation)
    }
    assert not re.search("reshape|fold|transpose|broadcast", str(derivation))
    out, others = run(1)
    out.backward()
    known = read_back(derivation, others, CONVOLUTIONS)
    for name in list(others)[:-1]:
        np.testing.assert_allclose(known[f"grad_{name}"], others[name].grad)


def test_pooling_and_strides_are_named():
    net = nn.Sequential(
        nn.Conv2d(1, 2, 3, stride=2, padding=1), nn.MaxPool2d(2), nn.AvgPool2d(2, 1)
    )
    text = str(mg.explain((net(np.ones((1, 1, 8, 8))) ** 2).sum()))
    assert "z = conv(x, W, b, stride=2, padding=1)" in text
    assert "avgpool′(maxpool(z, size=2), size=2, stride=1)·maxpool′(z, size=2)" in text


def test_one_entry_is_derived_in_numbers(nielsen):
    C, W1 = nielsen["C"], nielsen["W1"]
    C.backward()
    for wrt in W1[2, 1], W1[2][1], W1.T[1, 2], W1[-1, -1], "W1[2, 1]":
        derivation = mg.explain(C, wrt, nielsen)
        assert derivation.value == W1.grad[2, 1]
        assert str(derivation).splitlines()[1].strip() == (
            "= [(a2[0]−y[0])·a2[0](1−a2[0])·W2[0,2] + (a2[1]−y[1])·a2[1](1−a2[1])·W2[1,2]]"
            " · a1[2](1−a1[2]) · x[1]"
        )
    assert "(W₂)<sub>1,2</sub>" in mg.draw(C, W1[2, 1], nielsen).graph.source
    with pytest.raises(ValueError, match="pass the whole array, or one entry"):
        mg.explain(C, W1[0])


@pytest.mark.parametrize(
    ("sizes", "rows", "form"),
    [
        ([2, 3, 2], 1, r"\(δ2\[0,0\]·W2\[0,1\] \+ δ2\[0,1\]·W2\[1,1\]\) · a1\[0,1\]"),
        ([2, 3, 2], 30, r"δ1\[0,1\]·x\[0,0\] \+ .* … \+ .* δ1\[29,1\]·x\[29,0\]"),
        ([entries.MOST_OPS // 2 + 1, 2, 2], 2, r"δ1\[0,1\]·x\[0,0\] \+ δ1\[1,1\]·x\[1,0\]"),
    ],
)
def test_an_entry_of_a_larger_graph_starts_from_a_delta(sizes, rows, form):
    net, x = nn.BPNetwork(sizes, rng=0), np.random.default_rng(0).normal(size=(rows, sizes[0]))
    loss = nn.cross_entropy(net.logits(x), np.arange(rows) % 2)
    derivation = mg.explain(loss, net.layers[0].weight[1, 0], digits=17)
    loss.backward()
    assert derivation.value == net.layers[0].weight.grad[1, 0]
    assert re.search(form, str(derivation))
    *_, numbers, result = str(derivation).split("\n\n")[1].split("= ")
    assert evaluate(result, {}) == pytest.approx(derivation.value)
    assert "…" in numbers or evaluate(numbers.strip(), {}) == pytest.approx(derivation.value)


@given(st.lists(st.sampled_from(LAYERS), max_size=4), st.sampled_from(LOSSES), st.integers(0, 5))
@settings(max_examples=100)
def test_any_entry_comes_to_its_gradient(layers, loss, place):
    tensors = Leaves(0)
    h = w = tensors.new("W", (2, 3))
    for layer in layers:
        h = layer(h, tensors)
    (out := loss(h, tensors)).backward()
    text = str(mg.explain(out, w[divmod(place, 3)], digits=17))
    block = next(x for x in text.split("\n\n") if re.search(r"^∂L/∂W0\[", x, re.MULTILINE))
    assert evaluate(block.rpartition("= ")[2], {}) == pytest.approx(w.grad.flat[place], abs=1e-12)


def test_a_made_up_name_is_the_same_in_every_view():
    net = nn.BPNetwork([2, 3, 3, 1])
    out = (net(np.ones(2)) ** 2).sum()
    first, last = (str(mg.explain(out, net.layers[k].weight)) for k in (0, 2))
    assert "z3 = W3·a2 + b3" in first
    assert "z3 = W3·a2 + b3" in last
    for wrt in None, net.layers[2].weight:
        assert "W₃·a₂ + b₃" in mg.draw(out, wrt).graph.source


def test_a_factor_of_one_is_kept():
    b = mg.scalar(0.5, "b")
    out = ((2 + b).named("z") ** 2).named("E")
    assert str(mg.explain(out, b)).splitlines()[:3] == [
        "∂E/∂b = ∂E/∂z·∂z/∂b",
        "      = (2·z)·1",
        "      = 5×1",
    ]


@pytest.mark.parametrize("target", [[1.0, 0.0], [0.0, 1.0], [0.5, 0.5]])
@pytest.mark.parametrize(
    ("loss", "delta"), [(bce, "(a−y)/2"), (lambda a, y: np.sum((a - y) ** 2) / 2, "(a−y) ⊙ σ′(z)")]
)
def test_arrays_that_happen_to_be_equal_are_not_taken_for_one(target, loss, delta):
    W, x, y = mg.Tensor(np.eye(2), True), np.array([1.0, 0.0]), np.array(target)
    a = mg.sigmoid(W @ x)
    lines = formulas(mg.explain(loss(a, y), W, locals()))
    assert lines == [f"δ = ∂L/∂z = {delta}", "∂L/∂W = δ·xᵀ"]


def test_a_variable_names_an_array_before_an_equal_item_of_a_list():
    w, t, data = mg.Tensor([1.0, 2.0], True), np.array([1, 0]), list(np.eye(2))
    text = str(mg.explain(np.sum(w * t + w * data[1]), w, locals()))
    assert re.match(r"∂L/∂w = (t\+data\[1]|data\[1]\+t)\n", text)


def test_opposite_labels_of_two_samples_stay_unrelated():
    u, v = mg.Tensor([0.1, 0.2], True), mg.Tensor([0.3, 0.5], True)
    ys = [np.array([1.0, 0.0]), np.array([0.0, 1.0])]
    out = -np.sum(ys[0] * np.log(mg.softmax(u))) - np.sum(ys[1] * np.log(mg.softmax(v)))
    assert {"∂out/∂u = p1−ys[0]", "∂out/∂v = p2−ys[1]"} <= {
        *formulas(mg.explain(out, None, locals()))
    }


def test_no_made_up_name_is_used_twice():
    t = Leaves(0)
    U, V, W, x = *(t.new("W", (2, 2)) for _ in range(3)), t.new("X", 2)
    out = np.tanh(np.tanh(V) @ np.tanh(W @ x) * (mg.sigmoid(U) @ x)).sum()
    known = read_back(mg.explain(out, digits=17), t)
    out.backward()
    for weight in U, V, W:
        np.testing.assert_allclose(known[f"grad_{weight.name}"], weight.grad)


def test_a_squared_norm_is_a_sum_of_squares(nielsen):
    C = 0.5 * np.linalg.norm(nielsen["a2"] - nielsen["y"]) ** 2
    assert formulas(mg.explain(C, "z2", nielsen | {"C": C})) == ["δ2 = ∂C/∂z2 = (a2−y) ⊙ σ′(z2)"]


def test_named_parts_of_a_loss_do_not_clutter_the_deltas():
    W, X = mg.Tensor(np.ones((2, 3)), True), np.arange(8.0).reshape(4, 2)
    losses = -np.log(written_softmax(X @ W)[ROWS, LABELS])
    data, penalty = losses.mean(), 0.05 * np.sum(W * W)
    lines = formulas(mg.explain(data + penalty, W, locals()))
    assert lines[-2:] == ["δ = ∂L/∂z = (p−y)/4", "∂L/∂W = Xᵀ·δ + 0.1·W"]
    entry = str(mg.explain(data + penalty, W[0, 1], locals()))
    assert "X[3,0]·δ[3,1] + 0.1·W[0,1]\n" in entry


@pytest.mark.parametrize(
    ("shape", "text"), [((2, 4), "flatten(A)"), ((8,), "ravel(A)"), ((4, 2), "reshape(A, (4, 2))")]
)
def test_a_new_layout_is_named_on_the_way_forward(shape, text):
    A = mg.Tensor(np.ones((2, 2, 2)), True, "A")
    assert text in str(mg.explain(np.sin(A.reshape(shape)).sum(), A))
