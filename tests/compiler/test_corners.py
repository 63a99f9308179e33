"""Steps in the corners of Python and NumPy. Each case is run with `wrap` compiling, and without."""

import abc
import dataclasses
import functools
import types
import warnings
from unittest import mock

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler.compile import FREE_TRACES, MOST_FALLBACKS
from tests.compiler.test_agreement import replayed

COMPILED, REFUSED = [], []


def compiled(case):
    COMPILED.append(case)
    return case


def refused(message):
    return lambda case: REFUSED.append((case, message)) or case


@compiled
def view_whose_base_has_changed(wrap):
    base = mg.Tensor(np.zeros((2, 3)))
    row, seen = base[0], []
    step = wrap(lambda x: row * x)
    for k in range(3):
        base[0] = k
        seen += [step(np.ones(3)), row.data]
    return seen


@compiled
def new_leaf_beside_its_graph(wrap):
    error, leaf = wrap(lambda x: (((t := mg.Tensor(x, True)) ** 2).sum(), t))(np.arange(2.0))
    error.backward()
    return leaf.grad


@compiled
def cycle_through_a_new_list(wrap):
    def step():
        parent = types.SimpleNamespace()
        parent.children = [types.SimpleNamespace(parent=parent)]
        return parent.children

    children = wrap(step)()
    return children[0].parent.children is children


@compiled
def module_attribute_that_appears(wrap):
    config = types.ModuleType("config")
    step = wrap(lambda: getattr(config, "scale", 1))
    return step(), setattr(config, "scale", 5), step()


@compiled
def registered_subclass(wrap):
    kind, other = abc.ABCMeta("Kind", (), {"__module__": __name__}), type("Other", (), {})()
    kind.register(type(other))
    return wrap(lambda: isinstance(other, kind))()


@compiled
def reshape_that_is_a_view_in_one_layout(wrap):
    step, x = wrap(lambda x: x.reshape(-1)), np.ones((2, 2))
    return [np.shares_memory(step(y), y) for y in (x.T, x.T, x, x)]


@compiled
def function_that_may_return_its_argument(wrap):
    step = wrap(lambda z: np.real_if_close(z))
    return [step(np.array([z])) for z in (1j, 1 + 0j)]


@compiled
def contiguous_array(wrap):
    step, x = wrap(lambda x: np.ascontiguousarray(x)), np.ones((2, 2))
    return [(step(y) is y, step(y).flags.writeable) for y in (x, x.T)]


@compiled
def row_that_values_choose(wrap):
    step = wrap(lambda x: x[np.argmax(x[:, 0])])
    return [(step(x), np.shares_memory(step(x), x)) for x in (np.eye(2), 1 - np.eye(2))]


@compiled
def warning_about_values(wrap):
    step = wrap(lambda x: np.nanmax(x))
    with warnings.catch_warnings(record=True, action="always") as caught:
        step(np.ones(2)), step(np.full(2, np.nan))
    return [(str(w.message), w.filename) for w in caught]


@compiled
def warning_that_shows_once(wrap):
    step = wrap(lambda x: 2 * x)
    with warnings.catch_warnings(record=True, action="default") as caught:
        for n in range(3):
            warnings.warn("once", stacklevel=1)
            step(np.ones(n))
    return len(caught)


@compiled
def unused_errors(wrap):
    @wrap
    def step(x, i, s):
        with np.errstate(all="ignore"):
            x[i], 1 / s

    step(np.ones(2), np.array([0]), 1.0)
    with pytest.raises(IndexError):
        step(np.ones(2), np.array([5]), 1.0)
    with pytest.raises(ZeroDivisionError):
        step(np.ones(2), np.array([0]), 0.0)


@compiled
def numbers_keep_their_ways(wrap):
    small = np.float32(0.1)
    return wrap(lambda s: (getattr(s, "__len__", None), str(small)))(1.0)


@refused("passed through plain code")
def array_that_plain_code_hands_back(wrap):
    table = np.ones(2)
    return wrap(lambda: np.asarray_chkfinite(table))() is table


@refused("slot Box.v")
def slot_with_a_setter(wrap):
    @dataclasses.dataclass(slots=True)
    class Box:
        v: float

        def __setattr__(self, name, x):
            object.__setattr__(self, name, 2 * x)

    box = Box(1.0)
    return wrap(lambda x: setattr(box, "v", x))(3.0), box.v


@refused("__dict__")
def attributes_that_are_also_a_dict(wrap):
    items = vars(state := types.SimpleNamespace(n=0))
    return wrap(lambda: (setattr(state, "n", 1), items["n"]))()


@refused("shares memory")
def kept_row_of_a_weight(wrap):
    w = nn.Parameter(np.zeros((2, 2)))

    @wrap
    def step():
        w.data[1] += 1
        return w.data[1]

    return [step() for _ in range(3)]


@compiled
def cache_that_draws(wrap):
    rng = np.random.default_rng(0)
    cached = functools.cache(lambda: rng.random())
    step = wrap(lambda: (rng.random(), cached()))
    return step(), step(), step(), cached.cache_clear(), step(), step()


@refused(r"SGD\.step")
def method_that_is_patched_later(wrap):
    w = mg.scalar(1.0)
    sgd = optim.SGD([w], 0.25)
    step = wrap(lambda: ((w * w).backward(), sgd.step()))
    step(), step(), step()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(optim.SGD, "step", lambda self: None)
        step()
    return w


@refused("flags of x")
def argument_that_is_made_read_only(wrap):
    wrap(lambda x: x.setflags(write=False))(x := np.ones(2))
    return x.flags.writeable


@refused("finalises a Scope")
def finaliser(wrap):
    log = []
    scope = type("Scope", (), {"__del__": lambda self: log.append(1)})
    wrap(lambda: bool(scope()))()
    return log


@refused("uses row")
def row_of_a_structured_array(wrap):
    row = (table := np.ones(2, [("x", float)]))[0]
    step = wrap(lambda: row["x"])
    return step(), table.fill(5), step()


@refused(r"Tensor\.relu")
def method_of_tensors_that_is_patched_later(wrap):
    w, calls = mg.scalar(1.0), []
    step = wrap(lambda: w.relu().item())
    step()
    with mock.patch.object(mg.Tensor, "relu", lambda x: calls.append(1) or x):
        return step(), step(), calls


@refused(r"Linear\.__call__")
def call_of_a_layer_that_is_patched_later(wrap):
    layer, calls = nn.Linear(1, 1), []
    step = wrap(lambda x: layer(x).shape)
    step(np.ones(1))
    with mock.patch.object(nn.Module, "__call__", lambda _, x: calls.append(1) or x):
        return step(np.ones(1)), step(np.ones(1)), calls


@compiled
def formula_that_is_added_to_tensors(wrap):
    w, results = mg.scalar(1.0), []
    step = wrap(lambda: w.bent().item())
    for formula in lambda x: np.sin(x), lambda x: 2 * x:
        with mock.patch.object(mg.Tensor, "bent", formula, create=True):
            results += step(), step()
    return results


@pytest.mark.parametrize("case", COMPILED)
def test_it_compiles_and_does_the_same(case):
    assert repr(case(lambda f: mg.compile(f, strict=True))) == repr(case(lambda f: f))


@pytest.mark.parametrize(("case", "message"), REFUSED)
def test_it_runs_uncompiled_and_does_the_same(case, message):
    with pytest.warns(RuntimeWarning, match=message):
        assert repr(case(mg.compile)) == repr(case(lambda f: f))


def test_a_number_that_changes_its_type_is_still_replayed():
    step = mg.compile(lambda t: min(1, t / 3))
    assert repr([replayed(step, t) for t in (0, 6, 0)]) == "[0.0, 1, 0.0]"


def test_a_step_that_uses_is_replays_whichever_units_are_active():
    w, last = mg.scalar(1.0), object()
    step = mg.compile(lambda x, layer: (w * x).relu().backward() if layer is last else None)
    step(1.0, last), step(1.0, last)
    for x in 1.0, -1.0, 2.0:
        replayed(step, x, last)
    assert w.grad == 8


def masked_root(w):
    np.where(w > 0, np.sqrt(w), 0).sum().backward()


def test_only_many_fallbacks_in_a_row_are_reported():
    good, bad = mg.Tensor([1.0], True), mg.Tensor([0.0], True)
    step = mg.compile(masked_root)
    for w in [good, good, *[bad] * (MOST_FALLBACKS - 1)] * 2:
        step(w)
    with pytest.warns(RuntimeWarning, match=r"not been replayed.*not finite.*\n.*\n.*sqrt") as seen:
        [step(bad) for _ in range(2 * MOST_FALLBACKS)]
    assert len(seen) == 1


def test_a_strict_step_that_is_never_replayed_raises():
    w = mg.Tensor(np.eye(2), True)
    tied = w.T
    step = mg.compile(lambda: (w @ tied).sum().backward(), strict=True)
    with pytest.raises(mg.CompileError, match="tied is part of a graph"):
        [step() for _ in range(MOST_FALLBACKS)]


def test_a_refusal_after_the_step_has_returned_names_a_line_of_it():
    table = np.ones(2)
    half = table[:1]

    @mg.compile
    def writes():
        table[0] = 2
        return half * 2

    @mg.compile
    def returns():
        return iter(())

    for step, line in (writes, r"table\[0\] = 2"), (returns, "def returns"):
        with pytest.warns(RuntimeWarning, match=line):
            step()


def test_a_kept_view_is_refused_only_beside_a_change_to_its_own_base():
    frozen, w = mg.Tensor(np.eye(2)), mg.Tensor(np.ones(2), True)
    view, sgd = frozen.T, optim.SGD([w], 0.5)

    def step(other):
        (view @ w).sum().backward()
        sgd.step()
        other[0] = 3
        return view.sum().item()

    step = mg.compile(step, strict=True)
    step(other := mg.Tensor(np.eye(2)))
    assert replayed(step, other) == 2
    assert w.data.tolist() == [-0.5, -0.5]
    with pytest.raises(mg.CompileError, match="changes other, and uses a view"):
        step(frozen)


HISTORY, TABLE = {}, np.ones(200)


def fills_a_dict(i):
    HISTORY[i] = 1.0


def takes_a_slice(i):
    return TABLE[i * 4 : (i + 1) * 4].sum()


@pytest.mark.parametrize(("step", "line"), [(fills_a_dict, "HISTORY"), (takes_a_slice, "TABLE")])
def test_too_many_traces_are_blamed_on_an_object_and_a_line(step, line):
    step = mg.compile(step)
    with pytest.warns(RuntimeWarning, match=rf"the value of i keeps changing.*\n.*\n.*{line}\["):
        [step(i) for i in range(FREE_TRACES + 2)]
