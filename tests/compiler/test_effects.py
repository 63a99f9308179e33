"""A step's effects, and what it reads by indirect ways, are those of the uncompiled step."""

import contextvars
import operator
import threading
import types
import warnings

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler.commit import CHEAP_TO_COPY
from tests.checks import probe
from tests.compiler.test_agreement import assert_same

X, Y = probe((6, 2), 0), probe((6, 1), 1)


def strict(step):
    return mg.compile(step, strict=True)


def assert_alike(run, wrap=strict):
    assert_same(run(wrap), run(lambda step: step))


def test_counters_running_sums_and_logs_change_once_for_each_call(traces):
    def run(wrap):
        net, total, n, steps, log = nn.Linear(2, 1, rng=0), 0.0, 0, 0, []
        sgd = optim.SGD(net.parameters(), 0.1)

        @wrap
        def step(x, y):
            nonlocal total, n, steps
            (loss := nn.mse_loss(net(x), y)).backward()
            sgd.step()
            total += loss.item() * len(x)
            n += len(x)
            steps += 1
            log.append("x")
            log.append(loss.item())

        for _ in range(100):
            step(X, Y)
            sgd.lr = 0.1 / steps
        return total / n, n, steps, [repr(x)[:12] for x in log[-2:]], len(log), net.state_dict()

    (*numbers, words, size, state), expected = run(strict), run(lambda step: step)
    assert_same((*numbers, size, state), (*expected[:3], *expected[4:]))
    assert words == expected[3]
    assert len(traces) < 5


def test_a_moving_average_and_batch_statistics_are_updated_in_place(traces):
    class Norm(nn.Module):
        def __init__(self):
            self.register_buffer("mean", np.zeros(3))
            self.register_buffer("var", np.ones(3))
            self.batches = 0

        def forward(self, x):
            mean, var = x.mean(0), x.var(0)
            self.mean *= 0.9
            self.mean += 0.1 * mean.data
            self.var = 0.9 * self.var + 0.1 * var.data
            self.batches += 1
            return (x - mean) / np.sqrt(var + 1e-5)

    def run(wrap):
        net = nn.Sequential(nn.Linear(2, 3, rng=0), Norm(), nn.Linear(3, 1, rng=0))
        sgd = optim.SGD(net.parameters(), 0.01)
        averages = [p.data.copy() for p in net.parameters()]
        rows = [average[:1] for average in averages]

        @wrap
        def step(x, y):
            nn.mse_loss(net(x), y).backward()
            sgd.step()
            for average, p in zip(averages, net.parameters(), strict=True):
                average += 0.01 * (p.data - average)

        for k in range(20):
            step(X + k, Y)
        return averages, rows, net.state_dict(), net[1].batches

    assert_alike(run)
    assert len(traces) < 5


@pytest.mark.parametrize(
    ("size", "count", "is_refused"),
    [
        (CHEAP_TO_COPY, 1, False),
        (CHEAP_TO_COPY + 1, 1, True),
        (2 * CHEAP_TO_COPY, CHEAP_TO_COPY // 8, False),
        (2 * CHEAP_TO_COPY, CHEAP_TO_COPY // 8 - 1, True),
    ],
)
def test_a_large_array_is_not_copied_for_a_few_entries(size, count, is_refused):
    store = np.zeros(size)
    step = mg.compile(lambda x: store[:count].fill(x))
    with warnings.catch_warnings(record=True, action="always") as caught:
        step(1.0), step(2.0)
    assert ["small part of store" in str(w.message) for w in caught] == [True] * is_refused
    assert store.sum() == 2 * count


def test_a_view_of_a_weight_follows_its_steps():
    def run(wrap):
        w = nn.Parameter(np.ones((2, 2)))
        sgd, row, seen = optim.SGD([w], 0.25), w[0], []
        step = wrap(lambda: ((w * w).sum().backward(), sgd.step()))
        for _ in range(4):
            step()
            seen.append(row.tolist())
        return seen

    assert run(strict) == run(lambda step: step) == [[2.0**-k] * 2 for k in range(1, 5)]


def by_match(settings):
    match settings:
        case types.SimpleNamespace(k=k):
            return k


VARIABLE, EVENT = contextvars.ContextVar("k"), threading.Event()
READERS = {
    "match": by_match,
    "attrgetter": operator.attrgetter("k"),
    "vars": lambda settings: vars(settings)["k"],
    "ContextVar": lambda settings: VARIABLE.get(),
    "Event": lambda settings: EVENT.is_set(),
}


@pytest.mark.filterwarnings("ignore:the step cannot be compiled")
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_setting_is_followed_however_it_is_read(read):
    settings = types.SimpleNamespace()
    step = mg.compile(lambda x: x * read(settings))
    for settings.k in 0, 0, 0, 1, 1, 1, 0:
        VARIABLE.set(settings.k)
        EVENT.set() if settings.k else EVENT.clear()
        assert step(np.ones(2)).tolist() == [settings.k] * 2


@pytest.mark.filterwarnings("ignore:the step cannot be compiled")
@pytest.mark.parametrize(
    "step",
    [
        lambda a, b: a if type(a) is float else -a,
        lambda a, b: a if isinstance(a, np.ndarray) else -a,
        lambda a, b: a if a is b else -a,
    ],
)
def test_types_and_identities_are_the_real_ones(step):
    compiled, x = mg.compile(step), np.ones(2)
    for args in [(2.0, 3.0), (np.float64(2), 3.0), (x, x), (x, x.copy()), (x, x)] * 2:
        assert_same(compiled(*args), step(*args))


def test_errstate_holds_inside_the_step_and_around_it():
    def quiet(x):
        with np.errstate(divide="ignore"):
            return 1 / x

    inside, around = mg.compile(quiet), mg.compile(lambda x: 1 / x)
    for x in 1.0, 2.0, 0.0:
        assert inside(np.array([x])) == quiet(np.array([x]))
    around(np.ones(1)), around(np.ones(1))
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        around(np.zeros(1))


def test_a_fresh_generator_gives_new_numbers():
    step = mg.compile(lambda: np.random.default_rng().random())
    with pytest.warns(RuntimeWarning, match="default_rng"):
        assert len({step() for _ in range(5)}) == 5


@pytest.mark.parametrize(
    ("step", "usual", "edge"),
    [
        (lambda x: np.ceil(x) + 0.0, 1.5, -0.5),
        (lambda x: np.ceil(x) + 0.0, np.array([1.5]), np.array([-0.5])),
        (lambda n: n * n, 3, 2**40),
        (lambda x: x * 1e308, 0.5, 2.5),
        (lambda x: x * 1e308, np.float64(0.5), np.float64(2.5)),
        (lambda x: x * 1e308, np.array([0.5]), np.array([2.5])),
        (lambda x: (mg.Tensor(x) * 1e308).item(), 0.5, 2.5),
    ],
)
def test_edges_of_arithmetic_give_the_same_values_and_warnings(step, usual, edge):
    def outcome(f):
        with warnings.catch_warnings(record=True, action="always") as caught:
            return repr(f(edge)), [str(warning.message) for warning in caught]

    compiled = strict(step)
    for k in 1, 2, 3:
        compiled(usual * k // 3 if isinstance(usual, int) else usual / k)
    assert outcome(compiled) == outcome(compiled) == outcome(step)


def test_another_thread_may_predict_during_fit():
    net, is_done, results = nn.BPNetwork([2, 4, 1], rng=0), threading.Event(), []

    def predict():
        while not is_done.is_set():
            results.append(net(X).data)

    (thread := threading.Thread(target=predict)).start()
    try:
        for _ in range(3):
            sgd = optim.SGD(net.parameters(), 0.1)
            mg.fit(net, X, Y > 0, loss=nn.mse_loss, optimizer=sgd, epochs=170, batch_size=1)
        assert thread.is_alive()
    finally:
        is_done.set()
        thread.join()
    assert {(type(y), y.shape) for y in results} == {(np.ndarray, (6, 1))}
