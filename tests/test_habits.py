"""Habits from micrograd and PyTorch get an error with advice, and the advice works."""

import inspect
import re
import sys
import traceback

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn
from minigrad.habits import ADVICE

OWNERS = {"Tensor": "t", "Module": "model", "minigrad": "mg", "minigrad.nn": "nn"}
KEYWORDS = {"name": "mg.scalar(1, {})", "axis": "t.sum({})", "keepdims": "t.max({})"}
KEYWORDS["ddof"] = "t.std({})"


def session():
    t = mg.Tensor(np.arange(6.0).reshape(2, 3), requires_grad=True)
    (loss := (t * t).sum()).backward()
    names = {"t": t, "u": mg.Tensor(np.ones((2, 3))), "loss": loss, "labels": np.array([0, 2])}
    names["model"] = model = nn.Linear(3, 1)
    names["optimizer"] = mg.optim.SGD(model.parameters(), 0.1)
    return names | {"np": np, "mg": mg, "nn": nn, "f": np.sin}


@pytest.mark.parametrize("owner", ADVICE)
def test_every_advised_spelling_runs(owner):
    for advice in ADVICE[owner].values():
        assert "`" in advice or advice.startswith("leave it out")
        for code in re.findall("`(.*?)`", advice):
            exec(KEYWORDS.get(code.partition("=")[0], "{}").format(code), session())


@pytest.mark.parametrize("owner", OWNERS)
def test_a_name_stays_absent_and_gives_its_advice(owner):
    x = session()[OWNERS[owner]]
    for name in filter(str.isidentifier, ADVICE[owner]):
        assert not hasattr(x, name)
        assert not hasattr(type(x), name)
        assert name not in dir(x)
        with pytest.raises(AttributeError) as caught:
            getattr(x, name)
        shown = traceback.format_exception_only(caught.value)[-1]
        assert shown.endswith(f"{ADVICE[owner][name]}\n")  # with no "Did you mean"
    assert inspect.getmembers(x)


SLIPS = [
    ("mg.scalar(2.0, label='a')", TypeError, 'name="a"'),
    ("mg.Tensor(2.0, label='a')", TypeError, 'name="a"'),
    ("t.label = 'a'", AttributeError, 't.name = "a"'),
    ("t.sum(dim=1, keepdim=True)", TypeError, "`axis=1`, and write `keepdims=True`"),
    ("t.argmax(dim=1)", TypeError, "axis=1"),
    ("t.std(unbiased=True)", TypeError, "ddof=1"),
    ("t.softmax(dim=1)", TypeError, "axis=1"),
    ("mg.softmax(t, dim=1)", TypeError, "axis=1"),
    ("mg.log_softmax(t, dim=1)", TypeError, "axis=1"),
    ("mg.logsumexp(t, 1, keepdim=True)", TypeError, "keepdims=True"),
    ("t.sum().backward(retain_graph=True)", TypeError, "leave it out"),
    ("t.view(t.size(0), -1)", AttributeError, "t.reshape"),
    ("t.reshape(t.size(0), -1)", TypeError, "t.shape[0]"),
    ("(t * 2).size()", TypeError, "t.shape"),
    ("t.detach().numpy()", AttributeError, "t.data"),
    ("model.to('cpu')", AttributeError, "model.astype"),
    ("mg.tensor([1.0])", AttributeError, "mg.Tensor"),
    ("nn.CrossEntropyLoss()", AttributeError, "nn.cross_entropy"),
    ("mg.Value(2.0)", AttributeError, "mg.scalar"),
]


@pytest.mark.parametrize("wrap", [lambda f: f, mg.compile], ids=["eager", "compiled"])
@pytest.mark.parametrize(("code", "kind", "advice"), SLIPS)
def test_a_habit(code, kind, advice, wrap):
    exec(f"def step(t):\n    {code}", names := session())
    with pytest.raises(kind, match=re.escape(advice)):
        wrap(names["step"])(names["t"])


@pytest.mark.parametrize("code", ["mg.scalar(1, nam='a')", "t.sum(nam=1)", "mg.nam", "nn.nam"])
def test_another_mistake_gets_no_advice(code):
    with pytest.raises((TypeError, AttributeError), match=r"'nam'(\. Did you mean.*)?$"):
        exec(code, session())


def test_advice_does_not_hook_into_imports():
    assert "minigrad.habits" not in {type(finder).__module__ for finder in sys.meta_path}


def test_size_is_an_int():
    t = mg.Tensor(np.ones((2, 3), np.float32))
    for _ in range(100):  # also once Python has specialised the instructions
        assert type(t.size) is int
        assert t.size.bit_length() == 3
        assert (t.sum() / t.size).dtype == np.float32
        with pytest.raises(TypeError, match="shape"):
            t.size(0)


@pytest.mark.parametrize(("base", "args"), [(mg.Tensor, [1.0]), (nn.Module, [])])
def test_a_subclass_may_use_the_names(base, args):
    class Mixin:
        def cpu(self):
            return "mixed in"

    class Mine(base, Mixin):
        def to(self):
            return "own"

    x = Mine(*args)
    x.cuda = False
    assert (x.cpu(), x.to(), x.cuda) == ("mixed in", "own", False)
    assert {"cpu", "to", "cuda"} <= set(dir(x))
    del x.cuda
    assert not hasattr(x, "cuda")


def test_a_compiled_step_finds_the_names_absent():
    model = nn.Linear(3, 1, rng=0)

    def step(t):
        return model(t).sum() / t.size + hasattr(t, "numpy") + hasattr(model, "cuda")

    compiled, t = mg.compile(step, strict=True), session()["u"]
    assert [compiled(t).item() for _ in range(3)] == [step(t).item()] * 3
