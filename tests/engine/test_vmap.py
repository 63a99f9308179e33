"""`vmap` gives what a loop over the samples gives, and Jacobians what a sweep for each row does."""

import tracemalloc
import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.engine import jacobians
from minigrad.engine.batches.vmap import MOST_TO_COPY
from tests.checks import engine_jacobians, numeric_jacobians, without_falling_back

rng = np.random.default_rng(0)
X, W, LABELS = rng.normal(size=(5, 3)), rng.normal(size=(3, 3)), np.array([0, 2, 1, 1, 0])


@pytest.fixture
def batched():
    with without_falling_back():
        yield


def looped(f, *args):
    return np.stack([f(*(x.copy() for x in row)) for row in zip(*args, strict=True)])


def close(found, expected):
    np.testing.assert_allclose(found, expected, 1e-10, 1e-12, strict=True)


def layer(x):
    return np.tanh(W @ x) * x[::-1]


def energy(x):
    return np.sum(layer(x) ** 2)


def test_axes_and_trees(batched):
    def f(p, x, scale):
        return {"sum": p["a"] + p["b"] * x * scale, "pair": (x[0], 7.0), "same": scale}

    out = mg.vmap(f, ({"a": 1, "b": None}, 0, None), {"sum": -1, "pair": 0, "same": None})(
        {"a": X.T, "b": 2.0}, X, 3
    )
    close(out["sum"], 7 * X.T)
    close(out["pair"][0], X[:, 0])
    close(out["pair"][1], np.full(5, 7.0))
    assert out["same"] == 3
    close(mg.vmap(lambda x, y: x * y)(X, y=X), X * X)
    assert mg.vmap(layer)(X[:0]).shape == (0, 3)


def test_the_function_runs_once_and_the_result_is_the_users(batched):
    calls, x = [], X.copy()
    out = mg.vmap(lambda row: calls.append(row.shape) or row)(x)
    out[:] = 0
    assert calls == [(3,)]
    assert np.array_equal(x, X)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: mg.vmap(np.add)(X, W), r"5 in args\[0\] and 3 in args\[1\]"),
        (lambda: mg.vmap(np.sin, None)(X), "finds none"),
        (lambda: mg.vmap(np.add, (0,))(X, X), r"in_axes has \(0,\) for args"),
        (lambda: mg.vmap(np.sin, 2)(X), r"args\[0\]: axis 2 is out of bounds"),
        (lambda: mg.vmap(np.sin, out_axes=2)(X), "the result: axis 2 is out of bounds"),
        (lambda: mg.vmap(np.sin, out_axes=None)(X), "differs between samples"),
        (lambda: mg.vmap(lambda x: x[x > 0])(X), "the result has the shape"),
        (lambda: mg.vmap(lambda x: x @ np.ones(2))(X), "size 2 is different from 3"),
    ],
)
def test_errors_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("index", [(0, 0), (slice(None), 0), (..., 0, 0), np.ones((3, 5), bool)])
def test_an_index_never_reaches_the_samples(index):
    with pytest.raises(IndexError):
        mg.vmap(lambda x: x[index])(X)


def test_a_value_that_leaks_is_refused():
    leaked = []
    mg.vmap(leaked.append)(X)
    with pytest.raises(RuntimeError, match="used after it"):
        leaked[0] + 1


def through_views(x):
    y = x * 2
    first, tail, outer = y[0], y[1:], np.outer(x, x)
    tail *= 3
    y[0] = 5
    outer.T[0, 1:] += tail
    x[2] = first
    return outer @ y + x + tail.sum()


def filled(x):
    out = np.zeros_like(x, shape=(2, 3))
    for i in range(3):
        out[i % 2, i] += x[i] * out[0, 0] + 1
    return out


def test_writes_and_views(batched):
    for f in through_views, filled:
        close(mg.vmap(f)(X), looped(f, X))
        close(mg.vmap(mg.jacobian(f))(X), looped(mg.jacobian(f), X))


def through_a_reshape(x):
    y = np.outer(x, x)
    view, copy = y.reshape(-1), y.T.reshape(-1)
    y[0, 1] = 9
    return view + 2 * copy


def caught(x):
    try:
        return x * float(np.sign(x[0]))
    except TypeError:
        return 0 * x


def into_a_plain_array(x):
    out = np.zeros(3)
    out[1:] = np.asarray(x > 0)[:2]
    return out * x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x**2 if x[0] > 0 else -x,
        lambda x: x[: int(np.argmax(x)) + 1].sum() * x,
        lambda x: np.roll(mg.Tensor(W[0]), np.argmax(x)).data * x,
        lambda x: x * x[x > 0].sum(),
        lambda x: x * len(f"{x[0]:.2f}"),
        through_a_reshape,
        caught,
        into_a_plain_array,
    ],
)
def test_what_cannot_be_batched_is_taken_sample_by_sample(f):
    close(mg.vmap(f)(X), looped(f, X))
    close(mg.vmap(mg.jacobian(f))(X), looped(mg.jacobian(f), X))
    close(mg.grad(lambda x: mg.vmap(f)(x).sum())(X), looped(mg.grad(lambda x: f(x).sum()), X))


def test_a_branch_that_all_samples_take_stays_batched(batched):
    close(mg.vmap(lambda x: x if abs(x).max() < 99 and not np.isnan(x).any() else -x)(X), X)


def test_each_sample_has_its_own_index(batched):
    table = mg.Tensor(W, requires_grad=True)
    mg.vmap(lambda k: table[k, 1])(LABELS).sum().backward()
    close(table.grad[:, 1], np.bincount(LABELS) * 1.0)
    close(mg.vmap(lambda x, k: np.outer(x, W[0])[k])(X, LABELS), X[range(5), LABELS, None] * W[0])
    close(mg.vmap(lambda x: x[np.argsort(x)])(X), np.sort(X))


@pytest.mark.parametrize(
    "transform",
    [
        mg.grad,
        mg.hessian,
        lambda f: mg.jacobian(mg.hessian(f)),
        lambda f: lambda x: mg.jvp(mg.grad(f), (x,), (x,))[1],
        lambda f: lambda v: mg.jvp(f, (W[0],), (v,))[1],
        lambda f: lambda x: mg.vjp(f, x)[1](x[0])[0],
        lambda f: lambda x: mg.grad(lambda s: f(s * x))(2.0),
        lambda f: lambda x: mg.jacobian(lambda s: np.outer(s * x, W[0]) ** 2)(2.0),
        lambda f: lambda x: mg.vmap(lambda w: mg.grad(f)(w * x))(W),
        lambda f: mg.grad(lambda x: mg.vmap(lambda w: f(w * x))(W).sum()),
    ],
)
def test_it_nests_with_the_other_transforms(transform):
    g = transform(energy)
    expected = looped(g, X)
    slopes = looped(mg.grad(lambda x: np.sum(g(x) ** 2)), X)
    with without_falling_back():
        close(mg.vmap(g)(X), expected)
        close(mg.grad(lambda x: np.sum(mg.vmap(g)(x) ** 2))(X), slopes)
        close(mg.vmap(mg.vmap(g))(np.stack([X, X]))[1], expected)
    for backend in "numpy", "native":
        compiled = mg.compile(mg.vmap(g), backend=backend, strict=True)
        compiled(2 * X)
        close(compiled(X), expected)


def test_a_pull_from_outside_takes_a_batch(batched):
    pull = mg.vjp(layer, X[0])[1]
    close(mg.vmap(pull)(np.eye(3))[0], engine_jacobians(layer, [X[0]])[0])


def test_a_nan_stays_in_its_sample():
    with pytest.warns(RuntimeWarning, match="infinite.*sqrt"):
        found = mg.vmap(mg.grad(np.sqrt))(np.array([0.0, 4.0, 1.0]))
    assert found.tolist() == [np.inf, 0.25, 0.5]
    with pytest.warns(RuntimeWarning, match="infinite.*sqrt"):
        found = mg.jacobian(np.sqrt)(np.array([0.0, 4.0, 1.0]))
    assert np.array_equal(found, np.diag([np.inf, 0.25, 0.5]))


@pytest.mark.parametrize(
    "loss",
    [
        nn.cross_entropy,
        lambda z, k: nn.mse_loss(z[0], k),
        lambda z, k: nn.binary_cross_entropy_with_logits(z[0], k > 0),
    ],
)
def test_per_sample_gradients_of_a_loss(loss, batched):
    slope = mg.grad(lambda w, x, k: loss(np.tanh(w @ x), k))
    close(
        mg.vmap(slope, (None, 0, 0))(W, X, LABELS), looped(lambda *row: slope(W, *row), X, LABELS)
    )


def test_modules(batched):
    net = nn.Sequential(
        nn.Conv2d(1, 2, 3, padding=1, rng=0), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(8, 2, rng=0)
    )
    images = rng.normal(size=(4, 3, 1, 4, 4))
    saliency = mg.grad(lambda x: np.sum(net(x) ** 2))
    close(mg.vmap(saliency)(images).data, np.stack([saliency(x).data for x in images]))


def test_a_users_op_gets_one_sample_at_a_time():
    saved, weights = {}, np.arange(1.0, 4)

    def forward(x):
        saved["x"] = np.asarray(x)
        return weights * x**2

    op = mg.primitive(forward, lambda g, out, x: 2 * g * weights * saved["x"], entrywise=True)
    close(mg.grad(lambda x: mg.vmap(op)(x).sum())(W), 2 * weights * W)
    close(mg.vmap(mg.grad(lambda x: op(x).sum()))(W), 2 * weights * W)
    close(mg.jacobian(op)(W[0]), np.diag(2 * weights * W[0]))


@pytest.mark.parametrize("cache", [7 * 20, 8 * 20, 19 * 20, 20 * 20])
def test_a_jacobian_in_chunks(cache, monkeypatch):
    monkeypatch.setattr(jacobians, "CACHE", cache)
    a, b = rng.normal(size=(2, 10))

    def f(a, b):
        return np.cumsum(a * b[::-1]), np.sin(a).reshape(2, 5) * b[0]

    found = mg.jacobian(f, (0, 1))(a, b)
    for k in range(2):
        for block, rows in zip(
            found[k], numeric_jacobians(lambda *x, k=k: f(*x)[k], [a, b]), strict=True
        ):
            np.testing.assert_allclose(block.reshape(rows.shape), rows, atol=1e-8)


def test_a_jacobians_memory_is_bounded():
    x, t = np.linspace(0, 1, 200), np.linspace(0, 1, 40)
    tracemalloc.start()
    mg.hessian(lambda x: np.sum(np.exp(np.outer(x, t)) ** 2))(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200 * 200 * 40 * 8  # all rows of one gradient


@pytest.mark.parametrize(
    "line",
    [
        "y = np.zeros(3); np.floor(x, y)",
        "y = np.zeros(3); np.round(x, 1, y)",
        "y = np.zeros(3, bool); np.any(np.outer(x, x) > 0.3, 0, out=y)",
        "y = np.outer(x, x); y[np.argmax(x)][1] = 7",
        "z = np.outer(x, x); y = z[np.argmax(x)]; z *= 2",
        "z = x > 0; y = z[:2]; z |= x < 1; z ^= x > 1; z &= x < 0.5",
        "y = np.outer(x, x); np.rollaxis(y, 1)[0] = 0",
        "y = x * 1; np.maximum.at(x.copy(), [0, 1], 9); y += x",
        "y = np.round(x, 1) + np.argsort(x) + np.isclose(x, W[0], atol=1)",
    ],
)
def test_writes_reach_what_they_do_in_a_loop(line):
    exec(f"def f(x): {line}; return y", scope := {"np": np, "W": W})
    for mapped in mg.vmap(scope["f"]), mg.compile(mg.vmap(scope["f"]), backend="numpy"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "the step cannot be compiled")
            for x in X, -X:
                np.testing.assert_array_equal(mapped(x), looped(scope["f"], x), strict=True)


def test_a_batch_that_is_filled_from_an_array_does_not_follow_it(batched):
    def total(w):
        def f(x):
            y = np.full_like(x, z := w * 1)
            z *= 2
            return y

        return mg.vmap(f)(X).sum()

    close(mg.grad(total)(W[0]), np.full(3, float(len(X))))


def test_the_sum_of_one_number_is_batched(batched, monkeypatch):
    monkeypatch.delattr("minigrad.engine.batches.forms._one_by_one")
    close(
        mg.vmap(lambda x: np.sum(x[0]) + np.linalg.slogdet(np.diag(x))[0])(abs(X)), abs(X)[:, 0] + 1
    )


@pytest.mark.parametrize("size", [MOST_TO_COPY, MOST_TO_COPY + 1])
@pytest.mark.parametrize("box", [np.array, mg.Tensor])
@pytest.mark.parametrize("taken", [lambda x: x, float])
def test_each_sample_starts_from_the_shared_argument_as_given(size, box, taken):
    def f(state, x):
        state["w"] *= 2
        state["w"][0] += taken(x)
        return state["w"].sum()

    w = box(np.ones(size))
    close(mg.Tensor(mg.vmap(f, (None, 0))({"w": w}, X[0])).data, 2 * size + X[0])
    assert np.all(w == 1)


def test_dropout_gives_each_sample_its_own_mask(batched):
    ones, layer = np.ones((2, 3, 8)), nn.Dropout(rng=0)
    expected = nn.Dropout(rng=0)(ones).data
    close(mg.vmap(mg.vmap(mg.grad(lambda x: layer(x).sum())))(ones), expected)


@pytest.mark.parametrize("transform", [lambda f: f, mg.grad])
def test_a_batch_norm_takes_its_statistics_in_turn(transform):
    def run(each):
        norm = nn.BatchNorm1d(3)
        found = each(transform(lambda x: np.sum(norm(x) ** 3)))
        return found.data, norm.running_var, norm.num_batches_tracked

    groups = np.stack([X, X**2])
    expected = run(lambda f: np.stack([f(x) for x in groups]))
    for pair in zip(run(lambda f: mg.vmap(f)(groups)), expected, strict=True):
        close(*pair)


def test_an_infinite_bend_stays_in_the_hessian_of_its_own_output():
    with pytest.warns(RuntimeWarning):
        found = mg.hessian(lambda x: x**1.5)(np.array([0.0, 1, 4]))
    close(found[1:], np.stack([np.diag([0, 0.75, 0]), np.diag([0, 0, 0.375])]))


def test_a_compiled_function_is_batched_like_any(batched):
    compiled = mg.compile(layer, strict=True)
    compiled(X[0])
    close(mg.vmap(compiled)(X), looped(layer, X))
