"""A step follows the user's classes, modules and containers, and leaves them as eager mode does."""

import collections
import dataclasses
import importlib
import queue
import sys
import types

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn

X = np.ones(2)


@pytest.fixture
def load(tmp_path, monkeypatch):
    def load(name, text):
        (tmp_path / f"{name}.py").write_text(text)
        monkeypatch.syspath_prepend(tmp_path)
        monkeypatch.setitem(sys.modules, name, None)
        del sys.modules[name]
        return importlib.import_module(name)

    return load


@pytest.mark.parametrize("kind", [float, np.atleast_1d])
def test_a_class_attribute_stays_in_its_class(kind):
    class Base:
        k = kind(0)

    class Layer(Base):
        @classmethod
        def scale(cls):
            return cls.k

    layer = Layer()
    step = mg.compile(lambda x: x * layer.k + 10 * layer.scale())
    for k in range(4):
        Base.k = kind(k)
        assert step(X)[0] == 11 * k
    assert "k" not in vars(layer) | vars(Layer)
    layer.k = kind(7)
    assert step(X)[0] == 37
    Layer.k = kind(5)
    assert step(X)[0] == 57


def test_the_closures_of_special_and_overridden_methods_are_watched():
    scale, shift = np.ones(2), [0.0]

    class Base:
        def apply(self, x):
            return x * scale

    class Model(Base):
        def __call__(self, x):
            return self.apply(x) + shift[0]

        def apply(self, x):
            return super().apply(x)

    step = mg.compile(Model())
    assert step(X)[0] == 1
    scale += 1
    assert step(X)[0] == 2
    shift[0] = 5.0
    assert step(X)[0] == 7


def test_an_attribute_that_appears_is_noticed():
    state = types.SimpleNamespace()

    def running_sum(x):
        try:
            state.total = state.total + x
        except AttributeError:
            state.total = x
        return state.total

    step = mg.compile(running_sum)
    assert [step(X)[0] for _ in range(3)] == [1, 2, 3]
    for read in lambda: getattr(state, "k", 0), lambda: 3 * hasattr(state, "k"):
        step = mg.compile(read)
        assert step() == 0
        state.k = 3
        assert step() == 3
        del state.k


def test_a_parameter_that_appears_is_noticed():
    model = nn.Module()
    model.a, model.b, model.c = nn.Parameter(1.0), None, []
    total = mg.compile(lambda: sum(model.parameters()).item())
    assert total() == 1
    model.b = nn.Parameter(2.0)
    assert total() == 3
    model.c.append(nn.Parameter(4.0))
    assert total() == 7
    model.d = nn.Parameter(8.0)
    assert total() == 15


def test_a_step_may_set_an_attribute_of_a_class_or_a_function():
    class Probe:
        def keep(self, x):
            type(self).last = helper.last = 2 * x

    def helper():
        pass

    step = mg.compile(Probe().keep)
    for k in range(3):
        step(k * X)
        assert Probe.last[0] == helper.last[0] == 2 * k


@pytest.mark.parametrize("kind", [collections.UserDict, collections.ChainMap])
def test_a_standard_mapping_is_watched(kind):
    settings = kind({"k": 0})
    step = mg.compile(lambda x: x * settings["k"])
    for settings["k"] in range(3):
        assert step(X)[0] == settings["k"]


@pytest.mark.parametrize("base", [dict, list])
def test_a_containers_attributes_are_watched(base):
    settings = type("Settings", (base,), {})()
    step = mg.compile(lambda x: x * settings.k)
    for settings.k in range(3):
        assert step(X)[0] == settings.k


def test_a_view_of_a_dict_is_refused():
    values = {"k": 1}.values()
    with pytest.raises(mg.CompileError, match="uses values, a dict_values"):
        mg.compile(lambda x: x * sum(values), strict=True)(X)


def test_parameters_may_be_keys():
    w = nn.Parameter(1.0)
    rates = {w: 0.25}

    @mg.compile
    def step():
        for p, rate in rates.items():
            (p * p).backward()
            p.data = p.data - rate * p.grad

    step(), step()
    assert w.item() == 0.25


@pytest.mark.parametrize("name", ["settings", "sched"])  # the second is also a standard module
def test_a_users_module_is_watched(load, name):
    text = f"import numpy\nK = numpy.ones(2)\ndef get(): return K\ndef step(x):\n import {name}\n"
    module = load(name, f"{text} return x * {name}.K + get()")
    step = mg.compile(module.step)
    for k in range(3):
        module.K = k * X
        assert step(X)[0] == 2 * k


def test_new_code_and_a_hidden_builtin_are_noticed(load):
    module = load("notebook", "def f(x): return abs(x)")
    step = mg.compile(module.f)
    assert step(X)[0] == 1
    module.abs = np.negative
    assert step(X)[0] == -1
    module.f.__code__ = (lambda x: 3 * x).__code__
    assert step(X)[0] == 3


def test_a_step_may_hide_a_class_attribute_and_call_setattr():
    layer, state = nn.Dropout(), types.SimpleNamespace(out=None)
    step = mg.compile(lambda x, name: setattr(state, name, layer.eval()(x)))
    for k in range(3):
        step(k * X, "out")
        assert (state.out[0], layer.training, nn.Dropout.training) == (k, False, True)
        layer.train()


def test_a_number_that_the_step_sets_is_set_in_each_call():
    state = types.SimpleNamespace(epoch=-1, noise=1.0)

    @mg.compile
    def step(x, epoch):
        state.epoch = epoch
        state.noise *= 0.5
        return x * state.noise

    for epoch in range(4):
        assert (step(X, epoch)[0], state.epoch) == (0.5 ** (epoch + 1), epoch)
    assert state.noise == 1 / 16


def test_a_log_gets_no_stand_in():
    log, waiting = [], queue.Queue()
    step = mg.compile(lambda x: log.append(types.SimpleNamespace(x=2 * x)))
    for k in range(3):
        step(k * X)
    assert [(type(entry.x), entry.x[0]) for entry in log] == [(np.ndarray, k) for k in (0, 2, 4)]
    with pytest.raises(mg.CompileError, match="waiting"):
        mg.compile(lambda x: waiting.put(x), strict=True)(X)
    assert waiting.empty()


def test_a_generator_draws_once_for_each_call_and_not_for_a_refused_one():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    with pytest.raises(mg.CompileError, match="print"):
        mg.compile(lambda: print(rng.random()), strict=True)()
    step = mg.compile(lambda x: x * rng.random())
    assert [step(X)[0] for _ in range(4)] == twin.random(4).tolist()


def test_a_step_that_seeds_draws_the_same_each_time():
    dropout, x = nn.Dropout(), np.ones(50)
    step = mg.compile(lambda: mg.seed(0) or dropout(x))
    with pytest.warns(RuntimeWarning, match=r"mg\.seed\(0\)"):
        assert step().tolist() == step().tolist() == step.__wrapped__().tolist()


@dataclasses.dataclass(frozen=True)
class Batch:
    x: np.ndarray
    rows: slice


@pytest.mark.parametrize("kind", [Batch, types.SimpleNamespace])
def test_a_new_batch_object_and_a_scheduled_list_are_replayed(kind):
    weights = [0.0, 1.0]
    step = mg.compile(lambda batch: batch.x[batch.rows] * weights[0])
    for k in range(9):
        weights[0] = k / 2
        assert step(kind(x=k * X, rows=slice(1))).tolist() == [k * k / 2]
    assert len(step._replays) <= 3


def test_a_batch_may_be_unpacked():
    step = mg.compile(lambda batch: dataclasses.astuple(batch)[0] + 1)
    assert [step(Batch(k * X, slice(1)))[0] for k in range(3)] == [1, 2, 3]
