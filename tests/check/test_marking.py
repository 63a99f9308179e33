"""Marking names the slips that a back-propagation by hand has made, and never guesses."""

import math
import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.check import forward, marking

HEAD = """\
def sigmoid(z):
    return 1 / (1 + np.exp(-z))
def tanh(z):
    return np.tanh(z)
def layer(f, W, b, a):
    z = a @ W + b  # product
    return f(z)  # activation
def loss(Ws, bs):
"""
UNITS = """\
    E = 0
    for a, t in zip(X, T):
        for f, W, b in zip(fs, Ws, bs):
            out = np.zeros(len(b))
            for j in range(len(b)):
                z = b[j] + sum(a[i] * W[i, j] for i in range(len(a)))  # product
                out[j] = 1 / (1 + math.exp(-z)) if f is sigmoid else math.tanh(z)  # activation
            a = out
        for k in range(len(t)):
            E += (a[k] - t[k]) ** 2  # error
    return float(E / len(X))  # mean
"""
END = "    e = (a - T) ** 2  # error\n    return e.sum() / len(X)  # mean\n"
SLOPES = {"sigmoid": lambda a: a * (1 - a), "tanh": lambda a: 1 - a**2}
FUNCTIONS = {"sigmoid": lambda z: 1 / (1 + np.exp(-z)), "tanh": np.tanh}
STYLES = "lines", "helper", "loop", "units"


class Network:
    """A random network, as source text in one of several styles, and its gradients by hand."""

    def __init__(self, rng, style):
        self.depth, self.style = 2 if style == "units" else rng.integers(2, 4), style
        sizes = [rng.integers(2, 4), *[rng.integers(2, 4)] * self.depth]
        self.fs = rng.choice([*SLOPES], self.depth)
        self.Ws = [rng.normal(size=sizes[k : k + 2]) for k in range(self.depth)]
        self.bs = [rng.normal(size=n) for n in sizes[1:]]
        rows = 2 if style == "units" else 5
        self.X, self.T = rng.normal(size=(rows, sizes[0])), rng.uniform(size=(rows, sizes[-1]))
        body = "    a = X\n"
        for k, f in enumerate(self.fs):
            if style == "lines":
                body += f"    z{k} = a @ Ws[{k}] + bs[{k}]  # product {k}\n"
                body += f"    a = {f}(z{k})  # activation {k}\n"
            elif style == "helper":
                body += f"    a = layer({f}, Ws[{k}], bs[{k}], a)  # product {k} activation {k}\n"
        if style == "loop":
            body += "    for f, W, b in zip(fs, Ws, bs):\n"
            body += "        z = a @ W + b  # product\n        a = f(z)  # activation\n"
        self.source = HEAD + (UNITS if style == "units" else body + END)
        names = {"np": np, "math": math, "X": self.X, "T": self.T}
        exec(self.source, names)
        names["fs"], self.loss = [names[f] for f in self.fs], names["loss"]

    def lines(self, part, layer):
        """Return the lines where a slip in that layer, or in all for None, may be said to be."""
        lines = list(enumerate(self.source.splitlines(), 1))
        if self.style in ("loop", "units") or part in ("error", "mean"):
            return {n for n, text in lines[7:] if text.endswith(f"# {part}")}
        own = {n for n, text in lines if f"{part} {'' if layer is None else layer}" in text}
        if self.style == "helper" and (layer is None or part == "product"):
            return own | {n for n, text in lines if text.endswith(f"# {part}")}
        return own

    def by_hand(self, slips, Ws, bs):
        acts = [self.X]
        for f, W, b in zip(self.fs, Ws, bs, strict=True):
            acts.append(FUNCTIONS[f](acts[-1] @ W + b))
        T = self.T[:, [0]] if "target" in slips else self.T
        g = 2 * (T - acts[-1] if "sign" in slips else acts[-1] - T)
        g = g if "factor" in slips else g / len(T)
        dWs, dbs = [], []
        for k in reversed(range(self.depth)):
            here = {kind for kind, layer in slips.items() if layer in (k, None)}
            a = FUNCTIONS[self.fs[k]](acts[k + 1]) if "at the output" in here else acts[k + 1]
            delta = g if "left out" in here else g * SLOPES[self.fs[k]](a)
            dWs.insert(0, acts[k].T @ delta)
            dbs.insert(0, delta[-1] if "batch sum" in here else delta.sum(0))
            W = Ws[k] - 0.3 * dWs[0] if "updated weights" in here else Ws[k]
            g = delta @ (W if "transpose" in here and k else W.T)
        return dWs, dbs


PARTS = {"left out": "activation", "at the output": "activation", "updated weights": "product"}
PARTS |= {"sign": "error", "factor": "mean", "transpose": "product", "batch sum": "product"}
PARTS |= {"target": "error"}
CLASHES = [{"left out", "at the output"}, {"transpose", "updated weights"}]


def error_of(f, *args, against):
    with pytest.raises(mg.GradientError) as caught:
        mg.gradcheck(f, *args, against=against)
    return caught.value


def kinds(error):
    return [slip.kind for slip in error.slips]


@pytest.mark.parametrize("seed", range(48))
def test_it_finds_the_kind_and_the_line(seed):
    rng = np.random.default_rng(seed)
    net = Network(rng, STYLES[seed % 4])
    chosen = rng.choice([*PARTS][: 5 if net.style == "units" else None], 1 + seed // 4 % 2, False)
    chosen = chosen[:1] if {*chosen} in CLASHES else chosen
    slips = {str(kind): rng.choice([None, *range(1, net.depth)]) for kind in chosen}
    error = error_of(net.loss, net.Ws, net.bs, against=lambda *args: net.by_hand(slips, *args))
    assert sorted(kinds(error)) == sorted(slips), (slips, error)
    for slip in error.slips:
        assert slip.line in net.lines(PARTS[slip.kind], slips[slip.kind]), (slips, error)
        assert str(slip) in str(error)
        assert ("a rate of 0.3" in str(slip)) == (slip.kind == "updated weights")


OTHER_ORIGINS = [
    lambda g: g * 1.37,
    lambda g: g + 0.01,
    lambda g: g[::-1],
    lambda g: g * (1 + 1e-3 * np.sin(1e3 * g)),
    lambda g: np.tanh(g * 3).round(2),
    np.sign,
]


@pytest.mark.parametrize("seed", range(18))
def test_other_mistakes_get_no_slip(seed):
    net, spoil = Network(np.random.default_rng(seed), STYLES[seed // 6]), OTHER_ORIGINS[seed % 6]

    def by_hand(Ws, bs):
        dWs, dbs = net.by_hand({"left out": 1} if seed % 2 else {}, Ws, bs)
        return [spoil(dWs[0]), *dWs[1:]], dbs

    assert error_of(net.loss, net.Ws, net.bs, against=by_hand).slips == []


x, t = np.array([5.0, 10.0]), np.array([0.01, 0.99])
V = np.array([[0.10, 0.15], [0.20, 0.25], [0.30, 0.35]])
W = np.array([[0.40, 0.50, 0.60], [0.45, 0.55, 0.65]])
sigmoid = FUNCTIONS["sigmoid"]


def worked(V, W):
    net = V @ x + 0.35
    h = sigmoid(net)
    o = sigmoid(W @ h + 0.65)
    return np.sum((o - t) ** 2) / 2


def line(f, k):
    return f.__code__.co_firstlineno + k


def backprop(V, W, t=t, rate=0, slope=SLOPES["sigmoid"], units=slice(None)):
    h = sigmoid(V @ x + 0.35)
    o = sigmoid(W @ h + 0.65)
    delta = (o - t) * o * (1 - o)
    dh = delta[units] @ (W - rate * np.outer(delta, h))[units]
    net = dh * slope(h)
    return {"o": o - t, "h": dh, "net": net, "V": np.outer(net, x), "W": np.outer(delta, h)}


def no_slope(V, W):
    return backprop(V, W, slope=np.ones_like)


def test_the_sentence_and_its_pickle():
    error = pickle.loads(pickle.dumps(error_of(worked, V, W, against=no_slope)))
    sentence = f"leaving out σ′ at h (line {line(worked, 2)})"
    assert [(s.kind, s.line, str(s)) for s in error.slips] == [
        ("left out", line(worked, 2), sentence)
    ]
    assert f"your numbers are what one gets by {sentence}" in str(error)
    assert mg.GradientError("any other").slips == []


@pytest.mark.parametrize("digits", [None, 5])
@pytest.mark.parametrize(
    ("slip", "expected"),
    [
        ({"rate": 0.5}, ["updated weights"]),
        ({"rate": 0.5, "t": t[0]}, ["target", "updated weights"]),
        ({"units": slice(1)}, ["branch"]),
        ({"t": np.array([0.01, 0.5])}, []),
    ],
)
def test_the_published_slips_as_code_and_as_typed_numbers(slip, expected, digits):
    def by_hand(*args):
        grads = backprop(*((V, W) if digits else args), **slip)
        return [grads[name].round(digits or 20) for name in "VW"]

    assert kinds(error_of(worked, V, W, against=by_hand)) == expected


def test_rounding_alone_is_no_slip():
    rounded = [backprop(V, W)[name].round(4) for name in "VW"]
    error = error_of(worked, V, W, against=lambda V, W: rounded)
    assert error.slips == []
    assert "right to the digits given" in str(error)


def test_a_coincidence_is_no_slip():
    def f(w):
        return np.tanh(w)

    assert kinds(error_of(f, 0.7, against=lambda w: 1.0 + 0 * w)) == []  # one digit of evidence
    sly = 1 - math.tanh(math.tanh(0.7)) ** 2
    assert kinds(error_of(f, 0.7, against=lambda w: sly * w / 0.7)) == []
    assert kinds(error_of(f, 0.7, against=lambda w: 1 - np.tanh(f(w)) ** 2)) == ["at the output"]
    assert kinds(error_of(worked, V, W, against=lambda V, W: (0 * V, 0 * W))) == []


def test_a_rate_is_not_solved_from_one_number():
    def f(v, w):
        return (np.tanh(w * np.tanh(v)) - 1) ** 2

    assert error_of(f, 0.3, 0.4, against=lambda v, w: (-0.81234567, None)).slips == []


def test_zero_weights_hide_no_slip():
    assert kinds(error_of(worked, 0 * V, 0 * W, against=lambda V, W: backprop(V, W, rate=2))) == [
        "updated weights"
    ]


def test_terms_branches_and_slips_that_cannot_be_told_apart():
    def f(w):
        h = np.tanh(w)
        fit = np.sum(np.sin(h))
        penalty = np.sum(h**2)
        return fit + penalty

    error = error_of(f, x / 9, against=lambda w: np.cos(np.tanh(w)) / np.cosh(w) ** 2)
    assert [str(slip) for slip in error.slips] == [
        f"dropping the term penalty at the loss (line {line(f, 4)})"
    ]
    assert "or, with the same numbers, by dropping the branch from h to penalty" in str(error)


@pytest.mark.parametrize("slip", ["left out", "factor", "transpose"])
def test_modules_and_fused_losses(slip):
    rng, labels = np.random.default_rng(0), np.array([0, 2, 1, 1])
    model, X = (
        nn.Sequential(nn.Linear(2, 3, rng=0), nn.Tanh(), nn.Linear(3, 3, rng=1)),
        rng.random((4, 2)),
    )

    def loss(model):
        assert model.parameters()
        return nn.cross_entropy(model(X), labels)

    def by_hand(model):
        W1, b1, W2, b2 = (p.data for p in model.parameters())
        h = np.tanh(X @ W1.T + b1)
        e = np.exp(h @ W2.T + b2)
        d2 = (e / e.sum(1, keepdims=True) - np.eye(3)[labels]) / (1 if slip == "factor" else 4)
        d1 = d2 @ (W2.T if slip == "transpose" else W2) * (1 if slip == "left out" else 1 - h**2)
        return [d1.T @ X, d1.sum(0), d2.T @ h, d2.sum(0)]

    error = error_of(loss, model, against=by_hand)
    assert [(s.kind, s.line) for s in error.slips] == [(slip, line(loss, 2))]


def test_a_bias_that_is_not_summed_over_the_batch():
    def f(b):
        return np.tanh(V + b).sum()

    assert kinds(error_of(f, t, against=lambda b: np.cosh(V + b) ** -2)) == ["batch sum"]
    assert kinds(error_of(f, t, against=lambda b: np.cosh(V + b))) == []


def test_the_first_wrong_intermediate_gradient():
    assert mg.gradcheck(worked, V, W, against=backprop).checked == 20
    for by_hand in (
        no_slope,
        lambda V, W: {name: no_slope(V, W)[name] for name in ("net", "h", "o")},
        lambda V, W: (None, None, {name: no_slope(V, W)[name] for name in ("net", "h", "o")}),
    ):
        error = error_of(worked, V, W, against=by_hand)
        assert f"first wrong gradient is that of net (line {line(worked, 1)})" in str(error)
        assert "right before it: o, h" in str(error)
        assert kinds(error) == ["left out"]


def test_names_in_lists_loops_dicts_and_named_tensors():
    def f(p):
        a = mg.Tensor(2.0) * p["w"]
        for _ in range(2):
            a = 3 * a
        parts = [a * k for k in (1, 2)]
        return (parts[0] + parts[1]).named("total") * 5

    right = {"w": 270, "a": [135, 45, 15], "parts": [5, 5], "total": 5}
    assert mg.gradcheck(f, {"w": 1.0}, against=lambda p: right).checked == 7
    assert "that of a[1]" in str(
        error_of(f, {"w": 1.0}, against=lambda p: right | {"a": [1, 4, 15]})
    )
    for wrong, message in ({"b": 1}, "no argument, variable"), ({"a": 1}, "a list of 3"):
        with pytest.raises(ValueError, match=message):
            mg.gradcheck(f, {"w": 1.0}, against=lambda p, wrong=wrong: wrong)


@pytest.mark.parametrize(
    ("module", "limit", "words"),
    [(marking, "MOST_WORK", "cut short"), (forward, "MOST_OPS", "more than 5")],
)
def test_a_large_search_says_that_it_stopped(monkeypatch, module, limit, words):
    monkeypatch.setattr(module, limit, 5)
    error = error_of(worked, V, W, against=lambda V, W: (V, W))
    assert error.slips == []
    assert words in str(error)


def test_a_function_that_does_not_run_on_tensors_is_still_checked():
    error = error_of(lambda w: math.gamma(w), 2.5, against=lambda w: w)
    assert "no slip was looked for: the function runs only on plain numbers (line" in str(error)


@pytest.mark.parametrize("samples", [1, 7])
def test_a_slip_in_some_turns_of_a_loop(samples):
    inputs = np.linspace(1, 2, samples)

    def f(w):
        total = 0
        for u in inputs:
            for k in range(2):
                total += math.sin(w * u + k)
        return total

    (slip,) = error_of(f, 0.3, against=lambda w: np.cos(w * inputs) @ inputs).slips
    assert (slip.kind, slip.line) == ("term", line(f, 4))
    assert str(slip).endswith("whenever k is 1") == (samples > 1)


@pytest.mark.parametrize(
    ("slope", "kind"),
    [(lambda z, p: z * (1 - z), "at the input"), (lambda z, p: (p * (1 - p)) ** 2, "twice")],
)
def test_other_slips_of_an_activation(slope, kind):
    error = error_of(lambda z: sigmoid(z).sum(), t, against=lambda z: slope(z, sigmoid(z)))
    assert kinds(error) == [kind]


@pytest.mark.parametrize(("missed", "words"), [(6, "the factor 1/6"), (2, "a factor 1/2")])
def test_a_mean_without_its_count_or_with_the_rows_alone(missed, words):
    error = error_of(lambda V: np.mean(np.sin(V)), V, against=lambda V: np.cos(V) / 6 * missed)
    assert kinds(error) == ["factor"]
    assert words in str(error.slips[0])


SAMPLES, TARGETS = np.random.default_rng(0).random((2, 3, 2))


class Unit:
    def output(self, weights, inputs, threshold):
        net = -threshold
        for i in range(2):
            net += weights[i] * inputs[i]
        assert isinstance(0.5, float)
        return 1 / (1 + math.exp(-net))


def in_loops(V, a, W, b):
    E = 0
    for sample, target in zip(SAMPLES, TARGETS, strict=True):
        y = [1 / (1 + math.exp(a[j] - V[j] @ sample)) for j in range(2)]
        for k in range(2):
            E += (target[k] - Unit().output(W[k], y, b[k])) ** 2 / 2
    return E


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("target", "entry 0 in place of entry 1"),
        ("transpose", "missing a transpose"),
        ("sign", "the sign wrong for a"),
        ("branch", "whenever k is 1"),
        ("left out", "σ′ at y"),
    ],
)
def test_scalar_loops_over_several_samples_with_a_class(kind, words):
    def by_hand(V, a, W, b):
        y = sigmoid(SAMPLES @ V.T - a)
        o = sigmoid(y @ W.T - b)
        d = (o - (TARGETS[:, :1] if kind == "target" else TARGETS)) * o * (1 - o)
        back = {"transpose": W.T, "branch": W * [[1], [0]]}.get(kind, W)
        e = d @ back * (1 if kind == "left out" else y * (1 - y))
        sign = 1 if kind == "sign" else -1
        return e.T @ SAMPLES, sign * e.sum(0), d.T @ y, sign * d.sum(0)

    before = dict(globals())
    error = error_of(in_loops, V[:2], t, W[:, :2], t, against=by_hand)
    assert kinds(error) == [kind]
    assert words in str(error.slips[0])
    assert globals().keys() == before.keys()
    assert all(globals()[name] is value for name, value in before.items())


@pytest.mark.parametrize(
    ("slip", "words"), [({"rate": 0.5}, "updated W at o"), ({"slope": np.ones_like}, "σ′ at h")]
)
def test_a_sigmoid_whose_minus_binds_to_the_weights(slip, words):
    def f(V, W):
        h = 1 / (1 + np.exp(-V @ x - 0.35))
        o = 1 / (1 + np.exp(-W @ h - 0.65))
        return np.sum((o - t) ** 2) / 2

    error = error_of(f, V, W, against=lambda V, W: [backprop(V, W, **slip)[k] for k in "VW"])
    assert [words in str(slip) for slip in error.slips] == [True]


def test_a_softmax_of_two_classes_applied_twice_after_the_dot_method():
    def f(W):
        return -np.log(mg.softmax(SAMPLES.dot(W))[:, 0]).sum()

    def by_hand(W):
        p = np.asarray(mg.softmax(SAMPLES @ W))
        return SAMPLES.T @ ((p - [1, 0]) * p * (1 - p))

    assert kinds(error_of(f, V[:2], against=by_hand)) == ["twice"]


def test_the_sign_of_one_term():
    error = error_of(lambda w: np.sum(np.sin(w) + w**3), t, against=lambda w: np.cos(w) - 3 * w**2)
    assert [str(slip).split(" at ")[0] for slip in error.slips] == [
        "getting the sign wrong for a term"
    ]


def test_a_hint_is_given_once_for_all_its_inputs():
    error = error_of(lambda a, b: a * b, 2.0, 3.0, against=lambda a, b: (-b, -a))
    assert "hint for a, b: wrong sign" in str(error)


def test_a_relu_by_assignment():
    def f(w):
        h = V @ w - 0.03
        h[h < 0] = 0
        return np.sin(h).sum()

    error = error_of(f, t / 6, against=lambda w: np.cos(np.maximum(V @ w - 0.03, 0)) @ V)
    assert [str(slip) for slip in error.slips] == [f"leaving out relu′ at h (line {line(f, 2)})"]
