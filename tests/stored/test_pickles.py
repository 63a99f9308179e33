import copy
import io
import json
import pickle
import pickletools
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from pkgutil import resolve_name

import cloudpickle
import joblib
import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.migration import formats
from minigrad.migration.unversioned import NAMES
from tests.stored import models

HERE = Path(__file__).parent
FILES = "tensors", "modules", "training", "history", "compiled"


@pytest.fixture(params=["unversioned", "format-2", "format-3"])
def folder(request):
    return HERE / request.param


def load(folder, name):
    return pickle.loads((folder / f"{name}.pkl").read_bytes())


def expected(folder, key):
    return json.loads((folder / "expected.json").read_text())[key]


def assert_close(got, wanted, model):
    tolerance = 1e4 * np.finfo(np.float64).eps if model.parameters()[0].dtype == float else 1e-6
    for a, b in zip(got, wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)


def through_joblib(x):
    joblib.dump(x, file := io.BytesIO())
    return joblib.load(io.BytesIO(file.getvalue()))


CLONES = [
    lambda x: x,
    copy.deepcopy,
    through_joblib,
    lambda x: pickle.loads(cloudpickle.dumps(x)),
    *(lambda x, k=k: pickle.loads(pickle.dumps(x, k)) for k in range(pickle.HIGHEST_PROTOCOL + 1)),
]


@pytest.mark.parametrize("clone", CLONES)
def test_pinned_tensors(folder, clone):
    tensors = clone(load(folder, "tensors"))
    assert repr(tensors) == repr(models.tensors())
    (w := tensors["with a gradient"]).sum().backward()
    assert w.grad.tolist() == [3, 5]
    optim.SGD([tensors["frozen"]], 0.1)


@pytest.mark.parametrize("clone", CLONES)
def test_pinned_modules_predict_and_train_on(folder, clone):
    outputs, weights = expected(folder, "outputs"), expected(folder, "weights")
    modules = clone(load(folder, "modules"))
    for name, (model, *args) in modules.items():
        assert_close([models.output(model, *args).data], [outputs[name]], model)
        trained = models.train(model, optim.SGD(model.parameters(), 0.1), *args)
        assert_close(trained, weights[name], model)
    own = modules["own"][0]
    assert own.inner.owner is own
    assert own.inner is own.tied["again"][0]


@pytest.mark.parametrize("clone", CLONES)
def test_pinned_optimizers_go_on_where_they_were(folder, clone):
    weights = expected(folder, "trained on")
    for name, (model, optimizer) in clone(load(folder, "training")).items():
        assert_close(models.train(model, optimizer, models.rows(3, 4)), weights[name], model)


@pytest.mark.parametrize("clone", CLONES)
def test_pinned_groups_and_schedules_go_on_where_they_were(clone):
    folder = HERE / "format-3"
    for name, pickled in clone(load(folder, "scheduled")).items():
        loaded, wanted = models.scheduled(name), expected(folder, "scheduled")[name]
        mg.load(folder / f"scheduled-{name}.npz", *loaded)
        for run in pickled, loaded:
            assert_close(models.follow(*run), wanted, run[0])


def test_an_old_optimizer_takes_a_group_and_a_schedule(folder):
    _, adam = load(folder, "training")["Adam"]
    adam.add_param_group({"params": mg.scalar(1.0), "lr": 1})
    optim.lr_scheduler.StepLR(adam, 1, 0.5).step()
    assert [(x["lr"], x["betas"]) for x in adam.param_groups] == [
        (lr, (0.8, 0.9)) for lr in (0.005, 0.5)
    ]


def test_pinned_history_and_compiled_step(folder):
    assert asdict(load(folder, "history")) == expected(folder, "history")
    assert load(folder, "compiled")(2.0) == 8


@pytest.mark.parametrize("name", FILES)
def test_a_pickle_has_a_version_and_only_public_names(folder, name):
    content = pickle.dumps(load(folder, name), 2)
    arguments = [(op.name, x) for op, x, _ in pickletools.genops(content) if isinstance(x, str)]
    for op, text in arguments:
        if op == "GLOBAL" and text.startswith("minigrad"):
            module, member = text.split()
            assert module in ("minigrad", "minigrad.nn", "minigrad.optim")
            assert member in sys.modules[module].__all__
        elif op != "GLOBAL":
            assert not re.match(r"_[a-z]|minigrad[.:]", text)
    assert (b"minigrad format" in content) == (name != "compiled")


def test_every_public_name_is_pickled_as_such():
    for package in mg, nn, optim, optim.lr_scheduler:
        for name in set(package.__all__) - {"metrics", "nn", "optim", "lr_scheduler"}:
            content = pickle.dumps(getattr(package, name), 0)
            assert content.startswith(f"c{package.__name__}\n{name}\n".encode())


@pytest.mark.parametrize("x", [mg.scalar(1.0), nn.ReLU(), mg.History()], ids=type)
def test_a_newer_format_is_refused(x, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(formats, "FORMAT", 99)
        content = pickle.dumps(x)
    with pytest.raises(ValueError, match=r"format 99.*newer minigrad"):
        pickle.loads(content)


def test_every_old_name_leads_somewhere():
    assert all(resolve_name(target) for names in NAMES.values() for target in names.values())


def test_old_pickles_survive_the_moving_of_modules(tmp_path):
    package = shutil.copytree(Path(mg.__file__).parent, tmp_path / "minigrad")
    moves = {"engine": "motor", "rules": "laws", "training.history": "training.record"}
    for path in package.rglob("*.py"):
        if path.parent.name != "migration":
            text = path.read_text("utf-8")
            for old, new in moves.items():
                text = re.sub(rf'(minigrad\.|"){old}(?=[. "])', rf"\1{new}", text)
            path.write_text(text, "utf-8")
    (package / "engine").rename(package / "motor")
    (package / "rules").rename(package / "laws")
    (package / "training/history.py").rename(package / "training/record.py")
    shutil.copytree(HERE, tmp_path / "tests/stored")
    (tmp_path / "tests/__init__.py").touch()
    code = (
        "import pickle, sys;"
        f"[pickle.load(open(f'tests/stored/unversioned/{{name}}.pkl', 'rb')) for name in {FILES}];"
        "assert 'minigrad.motor.tensor' in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)


class Slotted(nn.Module):
    __slots__ = ("w",)


class OwnFormat(nn.BPNetwork):
    def __setstate__(self, state):
        vars(self).update(state)


class Trimmed(nn.BPNetwork):
    def __getstate__(self):
        return {name: x for name, x in vars(self).items() if name != "cache"}


class Tagged(nn.Parameter):
    pass


@pytest.mark.parametrize("clone", [copy.copy, *CLONES])
def test_subclasses_keep_their_ways(clone):
    slotted = Slotted()
    slotted.w = Tagged(2.0)
    slotted.w.tag = "decays"
    assert clone(slotted).w.tag == "decays"
    for kind in OwnFormat, Trimmed:
        net = kind([1, 2, 1], "relu", "linear")
        assert clone(net)([1.0]).item() == net([1.0]).item()


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_pickle_holds_no_gradient_that_has_been_applied(by_hand):
    layer, row = nn.Linear(2, 1), np.array([1234.5, 6789.25])
    layer(row).sum().backward()
    assert row.tobytes() in pickle.dumps(layer)
    if by_hand:
        layer.weight.data -= 0.1 * layer.weight.grad
    else:
        optim.SGD(layer.parameters(), 0.1).step()
    assert row.tobytes() not in pickle.dumps(layer)
    assert layer.weight.grad.tolist() == [row.tolist()]


def test_pinned_checkpoints_load_whole(folder):
    modules, outputs = models.modules(), expected(folder, "outputs")
    for name in "Conv2d", "MultiheadAttention", "float32", "own":
        model, *args = modules[name]
        mg.load(folder / f"module-{name}.npz", model)
        assert_close([models.output(model, *args).data], [outputs[name]], model)
    for name, weights in expected(folder, "trained on").items():
        model = nn.BPNetwork([4, 3, 2], "relu")
        optimizer = models.OPTIMIZERS[name](model.parameters())
        mg.load(folder / f"training-{name}.npz", model, optimizer)
        assert_close(models.train(model, optimizer, models.rows(3, 4)), weights, model)


def test_what_is_stored_changes_only_with_the_format():
    def keys(x):
        return {y for part in x for y in part.__getstate__()}

    folder = HERE / f"format-{formats.FORMAT}"
    for (old, *_), (new, *_) in zip(
        load(folder, "modules").values(), models.modules().values(), strict=True
    ):
        assert keys(old.modules()) == keys(new.modules())
    for name, pair in load(folder, "training").items():
        assert keys(pair) == keys(models.in_training(name))


def test_an_unrolled_network_is_pickled_by_a_public_name():
    with mg.no_grad():
        outputs = nn.BPNetwork([1, 1], rng=0).unroll([1])
    content = pickle.dumps(outputs, 0)
    assert b"cminigrad.nn\nUnrolled" in content
    old = pickle.loads(content.replace(b"nn\nUnrolled", b"nn.unrolling\nUnrolled"))
    assert (old[0].item(), [*old.weights]) == (outputs[0].item(), [*outputs.weights])


class Logged(optim.SGD):
    def __setstate__(self, state):
        vars(self).update(state)
        self.log = [self.lr, self.momentum]


class Assigned(optim.SGD):
    def __setstate__(self, state):
        for name, x in state.items():
            setattr(self, name, x)


class Later(Logged):
    def __setstate__(self, state):
        super().__setstate__({name: x for name, x in state.items() if name != "nesterov"})
        self.nesterov = state.get("nesterov", False)


@pytest.mark.parametrize("kind", [Logged, Assigned, Later])
def test_an_optimizer_with_its_own_format_gets_its_groups(kind):
    w, sgd = mg.scalar(3.0), object.__new__(kind)
    settings = {"_lr": 0.25, "momentum": 0.5, "weight_decay": 0.0, "nesterov": False}
    sgd.__setstate__({"params": (w,), "state": [{"momentum_buffer": 4.0}], **settings})  # of 0.1.0
    w, sgd = pickle.loads(pickle.dumps((w, sgd)))
    (w * w).backward()
    sgd.step()
    assert (w.item(), sgd.param_groups[0]["lr"]) == (1, 0.25)
