"""Steps as people write them. Each runs compiled and uncompiled, from equal starting states."""

import enum
import math
from collections import OrderedDict, deque
from types import SimpleNamespace
from weakref import WeakValueDictionary

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim

CALLS = 40  # more than a step may be traced without a complaint
STEPS = []


def ordinary(make):
    """`make(wrap)` returns a function of the call's number, which gives all that may differ."""
    STEPS.append(make)
    return make


def batch(i):
    return np.random.default_rng(i).normal(size=(4, 3))


@ordinary
def recurrent_state_that_is_detached_late(wrap):
    cell, state = nn.RNNCell(3, 3), SimpleNamespace(h=mg.Tensor(np.zeros((4, 3))))
    sgd = optim.SGD(cell.parameters(), lr=0.1)

    @wrap
    def step(x):
        state.h = cell(x, state.h.detach())
        nn.mse_loss(state.h, x).backward()
        sgd.step()

    def call(i):
        step(batch(i))
        assert i != 9 or wrap is unchanged or "h" in step.source.partition("\n    ")[0]
        return state.h.data.round(9).tolist()

    return call


@ordinary
def log_that_is_an_argument(wrap):
    @wrap
    def step(x, log):
        log += [x[0, 0]]
        log.append(max(x[0, j] for j in range(3)))
        return log[-1], np.mean([x[0, 0], x[1, 1]])

    log = []
    return lambda i: (step(batch(i), log), log)


@ordinary
def two_logs_that_become_one(wrap):
    logs = SimpleNamespace(a=deque(), b=deque())

    @wrap
    def step():
        logs.a.append(1)
        logs.b.append(2)
        logs.a.append(3)

    def call(i):
        logs.a = deque(logs.a)
        logs.b = logs.a if i > 8 else deque(logs.b)
        return step(), logs

    return call


@ordinary
def growing_list_that_gains_a_layer(wrap):
    model = nn.Module()
    model.blocks = []
    step = wrap(lambda: len(model.parameters()))

    def call(i):
        model.blocks.append({"head": nn.Linear(1, 1)} if i == CALLS - 3 else 1.0)
        return step()

    return call


@ordinary
def growing_list_in_a_match(wrap):
    log = []

    @wrap
    def step():
        match log:
            case [*_, last]:
                return last

    return lambda i: (log.extend([i] * (i < 4)), step())


@ordinary
def enum_with_methods_and_state(wrap):
    settings = {"gain": 1.0}

    class Mode(enum.Enum):
        SLOW, FAST = [1.0], [2.0]

        def __call__(self, x):
            return x * self.value[0] * settings["gain"] if self is Mode.FAST else x

    step = wrap(lambda mode, x: (mode(x), mode))

    def call(i):
        settings["gain"], Mode.FAST.value[0] = i / 2, i / 4
        return step([*Mode][i % 2], 3.0)

    return call


@ordinary
def combined_flags(wrap):
    parts = enum.Flag("Parts", "BODY HEAD TAIL")
    step = wrap(lambda chosen: chosen | parts.HEAD)
    return lambda i: step(parts(i % 8)) is parts(i % 8 | 2)


@ordinary
def state_kept_by_id(wrap):
    w = nn.Parameter([1.0, 2.0])
    sums = {id(w): np.zeros(2)}

    @wrap
    def step():
        sums[id(w)] = sums[id(w)] + w.data

    return lambda i: (step(), sums[id(w)])


@ordinary
def one_hot_rows_and_an_ordered_result(wrap):
    step = wrap(lambda x: OrderedDict(rows=np.eye(3)[x.argmax(1)]))
    return lambda i: step(batch(i))


@ordinary
def python_numbers_stay_pythons(wrap):
    step = wrap(lambda s, n: (abs(s), abs(n), np.iterable(s), np.ravel(s), math.cos(abs(s))))
    return lambda i: step(-i / 2, -i)


@ordinary
def object_whose_class_is_replaced(wrap):
    old, new = type("Old", (), {"gain": 1}), type("New", (), {"gain": 2})
    x = old()
    step = wrap(lambda: x.gain)
    return lambda i: (setattr(x, "__class__", new if i > 3 else old), step())


@ordinary
def attribute_that_is_deleted_unread(wrap):
    x = SimpleNamespace()

    @wrap
    def step():
        del x.cache

    return lambda i: (setattr(x, "cache", 1), step(), vars(x))


def unchanged(step):
    return step


def history(make, wrap):
    mg.seed(0)
    call = make(wrap)
    return [repr(call(i)) for i in range(CALLS)]


@pytest.mark.parametrize("make", STEPS)
def test_it_compiles_and_does_the_same(make):
    assert history(make, lambda f: mg.compile(f, strict=True)) == history(make, unchanged)


def test_a_new_length_gets_its_own_program():
    step = mg.compile(lambda x, n: np.zeros(n) + x, strict=True)
    sources = {(len(step(1.0, n)), step.source) for n in (2, 3)}
    assert len({source for _, source in sources}) == 2


def test_a_mapping_that_cannot_be_followed_does_not_just_fail_to_match():
    settings = WeakValueDictionary({"gain": mg})

    def step():
        match settings:
            case {"gain": gain}:
                return gain

    with pytest.raises(mg.CompileError, match="uses settings"):
        mg.compile(step, strict=True)()


def test_parameters_in_an_object_that_cannot_be_followed_are_not_overlooked():
    model = nn.Module()
    model.parts = type("Parts", (), {"__getattribute__": object.__getattribute__})()
    model.parts.head = nn.Linear(1, 1)
    with pytest.raises(mg.CompileError, match=r"uses model\.parts"):
        mg.compile(lambda: len(model.parameters()), strict=True)()


def test_two_views_of_a_constant_are_not_returned_as_copies():
    with pytest.raises(mg.CompileError, match="two views"):
        mg.compile(lambda: ((x := np.arange(4.0)), x[:2]), strict=True)()
