"""Compiled equals eager: for every op, layer, optimizer and transform."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler import replay
from minigrad.compiler.numpy_code.back_end import code_for
from minigrad.engine.trees import leaves, walk
from tests.checks import probe
from tests.nn.layer_table import LAYERS, build
from tests.op_table import FIXED, OPS

# At a NaN or a singular matrix, native code leaves the call to NumPy.
WITH_NAN = "statistics 5", "statistics 6", "selection 4", "writes 11", "singular 1", "singular 2"
WITH_NAN += "statistics 14", "statistics 16"


def _type(path, x):
    return type(x), getattr(x, "requires_grad", None)


def assert_same(actual, expected, rtol=1e-11):
    assert repr(walk(_type, actual)) == repr(walk(_type, expected))
    for a, b in zip(leaves(actual), leaves(expected), strict=True):
        a, b = (x.data if isinstance(x, mg.Tensor) else x for x in (a, b))
        np.testing.assert_allclose(a, b, rtol=rtol, atol=rtol / 100, strict=True)


def examples(backend):
    return settings().max_examples // (6 if backend == "numpy" else 12)


def replayed(compiled, *args):
    """Call it, and fail if the engine had to do the work."""
    compiled(*args)
    step, compiled.__wrapped__ = compiled.__wrapped__, None
    result = compiled(*args)
    compiled.__wrapped__ = step
    return result


@pytest.mark.parametrize("name", OPS)
def test_op(name, backend, monkeypatch):
    if name in WITH_NAN:
        monkeypatch.setattr(replay, "code_for", code_for)

    @given(OPS[name])
    @settings(max_examples=1 if name in FIXED else examples(backend))
    def passes(case):
        f, _, args = case

        def step(*args):
            out, pull = mg.vjp(f, *args)
            return out, pull(probe(out.shape, 0))

        compiled = mg.compile(step, backend=backend)
        assert_same(replayed(compiled, *args), step(*args))
        others = [x * (1 + probe(x.shape, 1) / 100) for x in args]
        if "singular" not in name:
            assert_same(compiled(*others), step(*others))

    passes()


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name, backend):
    @given(LAYERS[name])
    @settings(max_examples=examples(backend))
    def passes(case):
        options, args, call = case
        layer = build(mg, name, options)

        def step(*args):
            layer.zero_grad()
            outs = leaves(layer(*args, **call))
            (sum(np.sin(y).sum() for y in outs) * mg.scalar(2.0)).backward()
            return [y.data if isinstance(y, mg.Tensor) else y for y in outs], [
                p.grad for p in layer.parameters()
            ]

        expected = step(*args)
        assert_same(replayed(mg.compile(step, backend=backend), *args), expected)

    passes()


OPTIMIZERS = [
    (optim.SGD, {}),
    (optim.SGD, {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1}),
    (optim.Adam, {"weight_decay": 0.1}),
    (optim.AdamW, {}),
]


@given(
    sizes=st.lists(st.sampled_from([2, 3, 70]), min_size=2, max_size=4),
    hidden=st.sampled_from(["sigmoid", "tanh", "relu", "softplus"]),
    loss=st.sampled_from(
        [nn.squared_error, nn.mse_loss, nn.cross_entropy, nn.binary_cross_entropy_with_logits]
    ),
    optimizer=st.sampled_from(OPTIMIZERS),
    dtype=st.sampled_from([np.float32, np.float64]),
    rows=st.lists(st.sampled_from([1, 5, 64]), min_size=4, max_size=4),
    clips=st.booleans(),
    clears=st.booleans(),
)
def test_training_is_the_same_to_the_last_bit(
    sizes, hidden, loss, optimizer, dtype, rows, clips, clears
):
    def train(wrap):
        rng, (kind, options) = np.random.default_rng(0), optimizer
        net = nn.Sequential(
            nn.Dropout(0.3, rng=0), nn.BPNetwork(sizes, hidden, "linear", rng)
        ).astype(dtype)
        opt = kind(net.parameters(), 0.01, **options)

        @wrap
        def step(x, y):
            if clears:
                opt.zero_grad()
            (error := loss(net(x), y)).backward()
            if clips:
                optim.clip_grad_norm_(net.parameters(), 0.5)
            opt.step()
            return error

        errors = []
        for n in rows:
            y = rng.integers(2, size=n if loss is nn.cross_entropy else (n, sizes[-1]))
            errors.append(step(rng.random((n, sizes[0]), dtype), y))
            opt.lr *= 0.9
        return errors, net.state_dict(), [p.grad for p in net.parameters()], opt.state

    assert_same(train(mg.compile), train(lambda step: step), rtol=0)


def rough(x):
    return np.sum(mg.relu(x[1:] - x[:-1]) ** 3) + np.linalg.norm(x) * x.max()


@pytest.mark.parametrize(
    "f",
    [
        mg.value_and_grad(rough),
        mg.hessian(rough),
        mg.jacobian(lambda x: np.outer(x, np.sin(x))),
        lambda x: mg.jvp(rough, (x,), (x,)),
        lambda x: mg.grad(lambda p: p["a"] * rough(p["b"][0]))({"a": x[0], "b": [x]}),
    ],
)
def test_transform(f, backend):
    compiled = mg.compile(f, backend=backend)
    for phase in range(3):
        assert_same(replayed(compiled, probe((4,), phase)), f(probe((4,), phase)))


def test_a_network_of_numbers_runs_on_floats():
    def train(wrap):
        ws, before = [mg.scalar(w) for w in (0.1, -0.2, 0.3)], [0.0] * 3

        @wrap
        def step(x, target):
            h = mg.tanh(ws[0] * x[0] + ws[1] * x[1])
            error = (mg.sigmoid(ws[2] * h).relu() - target) ** 2 / 2
            error.backward()
            for i, w in enumerate(ws):
                change, before[i] = w.grad + 0.1 * before[i], w.grad
                w.data -= change
            return error.item()

        return step, [step([1.0, float(k)], k % 2) for k in range(6)], ws, before

    (compiled, *actual), (_, *expected) = train(mg.compile), train(lambda step: step)
    assert_same(actual, expected)
    assert "float64" not in compiled.source


def test_two_optimizers_and_accumulated_gradients():
    def train(wrap):
        a, b = nn.Linear(2, 2, rng=0), nn.Linear(2, 1, rng=1)
        first, second = optim.SGD(a.parameters(), 0.1), optim.Adam(b.parameters())
        collect = wrap(lambda x: b(a(x)).sum().backward())
        only_a = wrap(lambda x: (a(x).sum().backward(), first.step(), second.step()))
        update = wrap(lambda: (first.step(), second.step()))
        for k in range(3):
            collect(x := probe((3, 2), k)), collect(x), update(), update(), only_a(x)
        return a.state_dict(), b.state_dict(), second.state

    assert_same(train(mg.compile), train(lambda step: step))


def test_updates_written_by_hand():
    def train(wrap):
        w, v = mg.Tensor([1.0, 2.0], True), mg.Tensor([1.0, 2.0], True)
        total, average = 0.0, np.zeros(2)

        @wrap
        def step(x):
            nonlocal total, average, v
            (error := ((w + v) ** 2 * x).sum()).backward()
            w.grad *= 0.5
            w.data -= 0.1 * w.grad
            w.data[0] = x[1]
            with mg.no_grad():
                v -= 0.1 * v.grad
                v[1] = 0
            total, average = total + error.item(), 0.5 * average + x

        for k in range(4):
            step(probe((2,), k))
        return w, v, w.grad, v.grad, total, average

    assert_same(train(mg.compile), train(lambda step: step))


def test_fit_compiles_a_users_layer_and_keeps_its_effects(traces):
    class Counting(nn.Linear):
        calls = 0

        def forward(self, x):
            self.calls += self.training
            return super().forward(x)

    X, y = probe((50, 2), 0), probe((50,), 1)
    mine, library = Counting(2, 1, rng=0), nn.Linear(2, 1, rng=0)
    for model in mine, library:
        sgd = optim.SGD(model.parameters(), 0.01)
        mg.fit(model, X, y, loss=nn.mse_loss, optimizer=sgd, epochs=30, batch_size=1, rng=0)
    assert mine.calls == 1500
    assert_same(library.state_dict(), mine.state_dict(), rtol=0)
    assert 2 <= len(traces) < 10
    assert all(run.problem is None for run in traces)


@pytest.mark.parametrize("kind", [float, np.float64])
def test_a_rate_that_is_an_argument_is_replayed(kind):
    w = mg.scalar(0.0)
    sgd = optim.SGD([w], 1.0)

    @mg.compile
    def step(lr):
        sgd.lr = lr
        (w * 1).backward()
        sgd.step()

    step(kind(1)), step(kind(2)), step(kind(4))
    step.__wrapped__ = None
    step(kind(8))
    assert (w.item(), sgd.lr) == (-15, 8)
