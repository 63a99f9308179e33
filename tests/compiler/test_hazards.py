"""Each way in which a replay could differ from the step is honoured, or the step runs as it is."""

import ast
import itertools
import os
import random
import re
import time
import types
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler.compile import MOST_PROGRAMS
from tests.compiler.test_agreement import assert_same

X, LABELS = np.sin(np.arange(8.0)).reshape(4, 2), np.array([0, 1, 1, 0])
SCALE, TABLE = 2.0, np.ones(2)


class Training:
    def __init__(self, wrap):
        self.net = nn.Sequential(nn.Linear(2, 3, rng=0), nn.Dropout(rng=0), nn.Linear(3, 2, rng=0))
        self.sgd = optim.SGD(self.net.parameters(), 0.1, momentum=0.5)
        self.run = wrap(self.step)

    def step(self, x=X, labels=LABELS):
        (error := nn.cross_entropy(self.net(x), labels)).backward()
        self.sgd.step()
        return error.item()

    def weights(self):
        return [p.tolist() for p in self.net.parameters()]


def warmed_up():
    pair = Training(mg.compile), Training(lambda step: step)
    for training in pair * 3:
        training.run(X, LABELS)
    return pair


def loaded(t):
    t.net.load_state_dict({key: x + 1 for key, x in t.net.state_dict().items()})


CHANGES = {  # and whether the step is traced again
    "nothing": (lambda t: None, False),
    "the rate": (lambda t: setattr(t.sgd, "lr", 0.5), False),
    "loaded weights": (loaded, False),
    "a write to .data": (lambda t: t.net[0].weight.data.fill(1), False),
    "the optimizer's state": (lambda t: t.sgd.state[0]["momentum_buffer"].fill(9), False),
    "the momentum": (lambda t: setattr(t.sgd, "momentum", 0.9), True),
    "the mode": (lambda t: t.net.eval(), True),
    "a frozen layer": (lambda t: t.net[0].requires_grad_(False), True),
    "a new parameter": (lambda t: setattr(t.net[0], "bias", nn.Parameter(np.ones(3))), True),
    "a new layer": (lambda t: t.net.layers.insert(1, nn.Tanh()), True),
    "a new forward": (lambda t: setattr(t.net[1], "forward", mg.relu), True),
    "a new optimizer": (lambda t: setattr(t, "sgd", optim.Adam(t.net.parameters())), True),
    "the dtype": (lambda t: t.net.astype(np.float32), True),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_between_calls_is_honoured(name, traces):
    change, retraces = CHANGES[name]
    compiled, eager = warmed_up()
    traces.clear()
    change(compiled), change(eager)
    assert [compiled.run(X, LABELS) for _ in range(3)] == [eager.run(X, LABELS) for _ in range(3)]
    assert (compiled.weights(), bool(traces)) == (eager.weights(), retraces)


def test_new_shapes_trace_again_and_the_cache_is_bounded():
    double = mg.compile(lambda x: 2 * x)
    xs = [np.float32([1]), 1.0, 1, [1.0], *map(np.ones, range(1, 50))]
    with pytest.warns(RuntimeWarning, match="traced 32 times") as caught:
        results = [double(x) for x in xs]
    for x, result in zip(xs, results, strict=True):
        np.testing.assert_array_equal(result, 2 * x, strict=True)
    assert (len(double._replays), len(caught)) == (MOST_PROGRAMS, 1)


def scaled(x):
    return x * SCALE * np.exp(TABLE).sum()


def test_globals_closures_and_attributes_are_honoured(monkeypatch):
    buffer, settings, rows = np.ones(2), types.SimpleNamespace(shift=1, terms=[1, 2]), (np.eye(2),)
    helper, offset = partial(np.multiply, table := np.ones(2)), mg.Tensor([1.0, 1.0])

    def f(x, i, *, power=2):
        y = scaled(x) * buffer[i] + settings.shift * sum(settings.terms) + rows[0][i] + offset
        return np.sum(helper(y) ** power) if buffer.sum() > 0 else y[0]

    compiled, x = mg.compile(mg.grad(f)), np.ones(2)
    for change in [
        lambda: buffer.fill(3),
        lambda: buffer.fill(-1),
        lambda: buffer.fill(2),
        *(partial(monkeypatch.setitem, globals(), "SCALE", k) for k in (3.0, 4.0, 5)),
        lambda: monkeypatch.setitem(globals(), "TABLE", np.zeros(3)),
        lambda: TABLE.fill(1),
        lambda: monkeypatch.setitem(globals(), "scaled", np.sin),
        lambda: setattr(settings, "shift", 7),
        lambda: settings.terms.append(3),
        lambda: settings.terms.reverse() or settings.terms.pop(),
        lambda: rows[0].fill(5),
        lambda: table.fill(2),
        lambda: offset.data.fill(4),
    ]:
        compiled(x, 0)
        change()
        np.testing.assert_allclose(compiled(x, 1), mg.grad(f)(x, 1))
    buffer = np.full(2, 9.0)
    np.testing.assert_allclose(compiled(x, 1), mg.grad(f)(x, 1))
    np.testing.assert_allclose(compiled(x, 1, power=3), mg.grad(f)(x, 1, power=3))


def test_a_closed_over_table_can_be_indexed_by_an_argument(traces):
    batch = mg.compile(lambda rows: X[rows].sum(axis=0))
    assert [batch(np.array([k])).tolist() for k in range(4)] == X.tolist()
    assert len(traces) == 1


def branching(x):
    if x.sum() > 0:
        return x
    return -x


FRAME, STREAM = pd.DataFrame(X), itertools.count()
UNSAFE = [
    (branching, r"branches.*\n.*test_hazards.py.*\n +if x.sum\(\) > 0:"),
    (mg.grad(lambda x: branching(x).sum()), r"branches(?s:.*)if x.sum"),
    (lambda x: mg.Tensor(x)[x > 0], r"shape depends(?s:.*)x > 0"),
    (lambda x: np.unique(x), "shape depends"),
    (lambda x: print(x), "uses print"),
    (lambda x: x if random.random() < 2 else -x, r"uses random\.random"),
    (lambda x: x + (np.random.default_rng().random() > 2), "default_rng"),
    (lambda x: x + (time.perf_counter_ns() < 0), r"uses time\.perf_counter_ns"),
    (lambda x: x + (next(STREAM) < 0), "uses STREAM"),
    (lambda x: np.savetxt(os.devnull, x), r"uses np\.savetxt"),
    (lambda x: x + FRAME[0][0], "uses FRAME, a DataFrame"),
]


@pytest.mark.parametrize(("step", "message"), UNSAFE)
def test_an_unsafe_step_runs_uncompiled_with_one_warning(step, message):
    compiled = mg.compile(step)
    with pytest.warns(RuntimeWarning, match=message) as caught:
        results = [compiled(k * X) for k in (1, -1, 2)]
    assert (len(caught), caught[0].filename) == (1, __file__)
    assert_same(results, [step(k * X) for k in (1, -1, 2)], rtol=0)


@pytest.mark.parametrize(("step", "message"), UNSAFE)
def test_an_unsafe_step_is_an_error_if_strict(step, message, capsys):
    compiled, before = mg.compile(step, strict=True), repr(STREAM)
    for _ in range(2):
        with pytest.raises(mg.CompileError, match=message):
            compiled(X)
    assert (capsys.readouterr().out, repr(STREAM)) == ("", before)


def test_an_effect_of_an_unsafe_step_happens_once_for_each_call(capsys):
    log = []
    compiled = mg.compile(lambda x: log.append(x) or print(x))
    with pytest.warns(RuntimeWarning, match="uses print"):
        compiled(1.0), compiled(2.0)
    assert (log, capsys.readouterr().out) == ([1, 2], "1.0\n2.0\n")


def test_a_failed_trace_changes_nothing():
    compiled, eager = warmed_up()
    with pytest.raises(mg.CompileError):
        mg.compile(lambda: compiled.step() > 0 or 1, strict=True)()
    assert (compiled.run(), compiled.weights()) == (eager.run(), eager.weights())


@pytest.mark.parametrize("label", [-1, 2, 0.5])
def test_a_bad_label_is_refused_before_any_weight_changes(label):
    compiled, eager = warmed_up()
    for training in compiled, eager:
        training.run(X, LABELS.astype(type(label)))
        with pytest.raises(ValueError, match=f"label {label}"):
            training.run(X, np.array([0, 1, label, 0]))
    assert (compiled.run(), compiled.weights()) == (eager.run(), eager.weights())


def test_a_nan_gradient_warns_before_any_weight_changes():
    compiled, eager = warmed_up()
    with warnings.catch_warnings(action="error"), pytest.raises(RuntimeWarning, match="is NaN"):
        compiled.run(X * np.nan, LABELS)
    assert compiled.weights() == eager.weights()


@pytest.mark.filterwarnings("ignore:.* encountered in")
@pytest.mark.parametrize("as_argument", [float, np.atleast_1d])
def test_an_unselected_nan_still_does_not_count(as_argument):
    slope = mg.compile(mg.grad(lambda x: np.where(x > 0, x**0.5, 2 * x).sum()))
    assert [slope(as_argument(x)).item() for x in (4.0, -1.0, 0.0, 4.0)] == [0.25, 2, 2, 0.25]


def test_results_share_memory_as_the_steps_do_and_are_never_overwritten():
    def run(wrap):
        w, big = mg.Tensor(np.zeros(5000), True), np.ones(5000)

        @wrap
        def step(x):
            w.data, y = x, 2 * x
            return x, y, y[:], np.zeros(2), w * 1

        results = []
        for _ in range(4):
            results.append(step(big))
            for x in results[-1][:4]:
                x += 1
            big += 9
        return results, w, big

    assert_same(run(mg.compile), run(lambda step: step), rtol=0)


def test_no_gradient_is_lost_at_the_edges():
    w = mg.scalar(3.0)
    scale = mg.compile(lambda x: w * x)
    for k in range(3):
        w.grad = None
        (scale(2.0 * k) + w).backward()
        assert w.grad == 2 * k + 1
    w.grad = None
    scale(w * 2).backward()  # an argument inside a graph: the engine takes over
    assert (w.grad, mg.grad(mg.compile(np.square))(3.0)) == (12, 6)
    with mg.no_grad():
        assert not scale(2.0).requires_grad


def test_compiled_steps_nest_and_share_threads():
    inner = mg.compile(lambda x: np.tanh(x @ x.T))
    outer = mg.compile(lambda x: inner(x) + 1)
    xs = [np.full((70, 70), k / 999) for k in range(40)]
    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(outer, xs)), [np.tanh(x @ x.T) + 1 for x in xs])


def test_a_users_op_is_replayed():
    op = mg.primitive(
        lambda x: np.array([*map(abs, x)]), lambda g, y, x: np.where(np.asarray(x) > 0, g, -g)
    )
    slope = mg.compile(mg.grad(lambda x: op(x).sum()))
    assert [slope(x).tolist() for x in (X[1], -X[2])] == [[1, 1], [1, 1]]
    assert slope(-X[1]).tolist() == [-1, -1]


def test_the_source_reads_like_the_delta_rule():
    net = nn.BPNetwork([2, 3, 2])
    sgd = optim.SGD(net.parameters(), 0.5)

    @mg.compile
    def step(x, d):
        E = nn.squared_error(net(x), d)
        E.backward()
        sgd.step()

    step(X, X)
    assert re.findall("# (forward|backward|update)", step.source) == [
        "forward",
        "backward",
        "update",
    ]
    assert "d_net2 = (y2 - d) * (y2 * (1 - y2))" in step.source.replace("d_y2", "(y2 - d)")
    assert "d_net1 = d_y1 * (y1 * (1 - y1))" in step.source


@pytest.mark.parametrize(
    "name",
    [
        "exp",
        "float",
        "lambda",
        "权重",
        "ﬂoat",
        "1st",
        "",
        "__debug__",
        "a\nraise SystemExit",
        "{0}",
        "x",
        "½",
    ],
)
def test_a_name_stays_a_name(name):
    w, v = mg.scalar(0.5, name), mg.Tensor([0.5], True, name)

    def step(x, /, **options):
        (np.exp(w * x).named(name) * v * options[name]).sum().backward()
        return {name: w.grad}

    step.__name__ = name
    compiled = mg.compile(step)
    assert compiled(2.0, **{name: 1.0}) == {name: pytest.approx(np.e)}
    (function,) = ast.parse(compiled.source).body
    assert {type(line) for line in function.body} <= {ast.Assign, ast.If, ast.Return}
