"""Schedules: by hand, compiled, in `mg.fit` and in checkpoints."""

import json

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler.compile import Compiled
from minigrad.optim.lr_scheduler import CosineAnnealingLR, ReduceLROnPlateau, StepLR
from tests.stored.models import SCHEDULES, scheduled

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(12, 4)), RNG.normal(size=12)
SCORES = [*RNG.normal(size=20).cumsum(), np.nan, *RNG.normal(size=40)]


def advance(scheduler, score):
    scheduler.step(score) if "Plateau" in type(scheduler).__name__ else scheduler.step()


def fit(model, optimizer, scheduler, **options):
    options = {"loss": nn.mse_loss, "epochs": 7, "batch_size": 5, "shuffle": False} | options
    return mg.fit(model, X, Y, optimizer=optimizer, scheduler=scheduler, **options)


def seeded(name, seed=0):
    mg.seed(seed)
    return scheduled(name)


def everything(model, optimizer, scheduler):
    arrays = *model.parameters(), *(x for state in optimizer.state for x in state.values())
    groups = [{**group, "params": None} for group in optimizer.param_groups]
    return [x.tolist() for x in arrays], groups, scheduler.state_dict()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StepLR", {"step_size": 9}),
        ("StepLR", {"step_size": 1, "gamma": 1.1}),
        ("CosineAnnealingLR", {"T_max": 1}),
        ("CosineAnnealingLR", {"T_max": 7, "eta_min": 0.01}),
        ("CosineAnnealingLR", {"T_max": 100}),
        ("ReduceLROnPlateau", {}),
        ("ReduceLROnPlateau", {"patience": 0, "eps": 1e-4}),
        ("ReduceLROnPlateau", {"patience": 1, "cooldown": 3, "factor": 0.5, "min_lr": [0, 0.05]}),
        *(
            ("ReduceLROnPlateau", {"mode": a, "threshold_mode": b, "threshold": 0.4, "patience": 2})
            for a in ("min", "max")
            for b in ("rel", "abs")
        ),
    ],
)
def test_the_rates_are_pytorchs(name, options):
    torch = pytest.importorskip("torch")

    def rates(tensor, library):
        a, b = (tensor(1.0, requires_grad=True) for _ in range(2))
        sgd = library.SGD([{"params": [a]}, {"params": [b], "lr": 0.3}], lr=0.1)
        scheduler = getattr(library.lr_scheduler, name)(sgd, **options)
        for i, score in enumerate(SCORES):
            yield scheduler.get_last_lr()
            sgd.step()
            sgd.param_groups[1]["lr"] *= 2 if i == 4 else 1
            advance(scheduler, score)

    expected = [*rates(torch.tensor, torch.optim)]
    np.testing.assert_allclose([*rates(mg.Tensor, optim)], expected, rtol=1e-12)


def test_a_group_that_is_added_later_follows_too():
    scheduler = CosineAnnealingLR(sgd := optim.SGD([mg.scalar(1.0)], 1), 2)
    sgd.add_param_group({"params": mg.scalar(1.0), "lr": 4})
    scheduler.load_state_dict(scheduler.state_dict())
    found = [scheduler.step() or scheduler.get_last_lr() for _ in range(4)]
    np.testing.assert_allclose(found, [[0.5, 2], [0, 0], [0.5, 2], [1, 4]])


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        (lambda m, o: StepLR(m, 1), "takes an optimizer"),
        (lambda m, o: StepLR(o, 0), "step_size .*at least 1"),
        (lambda m, o: CosineAnnealingLR(o, 2.5), "T_max must be a whole"),
        (lambda m, o: ReduceLROnPlateau(o, factor=1), "factor .*below 1"),
        (lambda m, o: ReduceLROnPlateau(o, "least"), "'min' or 'max'"),
        (lambda m, o: ReduceLROnPlateau(o, min_lr=[0]), "each of 2 groups"),
        (lambda m, o: ReduceLROnPlateau(o).step(np.ones(2)), "one number"),
        (lambda m, o: StepLR(o, 1).load_state_dict({}), "does not fit a StepLR"),
        (lambda m, o: fit(m, o, ReduceLROnPlateau(o, "max")), 'must be "min"'),
        (lambda m, o: fit(m, o, StepLR), "must come from"),
        (lambda m, o: fit(m, o, scheduled("step")[2]), "another optimizer"),
        (lambda m, o: mg.save("unwritten.npz", m, None, StepLR(o, 1)), "another optimizer"),
    ],
)
def test_bad_input_names_its_cause(action, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        action(*scheduled("step")[:2])


@pytest.mark.parametrize("backend", ["numpy", "native"])
@pytest.mark.parametrize("name", [*SCHEDULES, "by hand"])
def test_a_compiled_step_follows_the_rates(name, backend, monkeypatch):
    def train(wrap):
        model, optimizer, scheduler = seeded("step" if name == "by hand" else name)

        @wrap
        def step():
            (loss := nn.mse_loss(model(X), Y)).backward()
            optimizer.step()
            if name == "by hand":
                optimizer.param_groups[0]["lr"] *= 0.9
            else:
                advance(scheduler, loss)

        for _ in range(25):
            step()
            optimizer.param_groups[1]["lr"] *= 1.01
        return [*model.weight.data[0], model.bias.item(), *scheduler.get_last_lr()]

    traces, traced = [], Compiled._traced
    monkeypatch.setattr(Compiled, "_traced", lambda *args: traces.append(1) or traced(*args))
    monkeypatch.delattr(Compiled, "_fall_back")
    found = train(lambda step: mg.compile(step, backend=backend, strict=True))
    np.testing.assert_allclose(found, train(lambda step: step), rtol=1e-10)
    assert len(traces) == 2  # the first finds the optimizer's state empty


@pytest.mark.parametrize("validation", [None, (X, -Y)])
def test_fit_gives_a_plateau_the_last_loss_before_the_callback(validation):
    model, optimizer, _ = seeded("step")
    scheduler, seen = ReduceLROnPlateau(optimizer), []
    options = {"validation": validation, "callback": lambda *_: seen.append(scheduler.best)}
    history = fit(model, optimizer, scheduler, **options)
    assert seen == np.minimum.accumulate(history.val_loss or history.loss).tolist()


@pytest.mark.parametrize("name", ["step", "cosine"])
@pytest.mark.parametrize("end", ["patience", "interrupted"])
def test_a_schedule_goes_back_to_the_best_epoch(name, end):
    def interrupt(epoch, history):
        if end == "interrupted" and epoch == 7:
            raise KeyboardInterrupt

    run, shorter = seeded(name), seeded(name)
    fit(*shorter, epochs=3)
    validation = X, shorter[0](X).data
    history = fit(*run, epochs=99, validation=validation, patience=5, callback=interrupt)
    assert (history.reason, history.best_epoch) == (end, 3)
    assert everything(*run) == everything(*shorter)


def test_after_divergence_the_schedule_is_that_of_the_last_finite_epoch():
    sgd = optim.SGD((model := nn.Linear(4, 1, rng=0)).parameters(), 1)
    with pytest.warns(RuntimeWarning, match="diverged"):
        history = fit(model, sgd, scheduler := StepLR(sgd, 1, 2), epochs=99)
    assert (scheduler.last_epoch, sgd.lr) == (history.epochs, 2**history.epochs)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_resumed_run_is_the_unbroken_one(name, tmp_path):
    fit(*(unbroken := seeded(name)), epochs=10)
    fit(*(first := seeded(name)), epochs=3)
    mg.save(tmp_path / "run.npz", *first)
    model, optimizer, scheduler = seeded(name, 1)
    optimizer.param_groups[1].update(lr=9, momentum=0, centered=True)
    mg.load(tmp_path / "run.npz", model, optimizer, scheduler)
    fit(model, optimizer, scheduler)
    assert everything(model, optimizer, scheduler) == everything(*unbroken)


@pytest.mark.parametrize("name", SCHEDULES)
def test_a_state_dict_is_plain_and_brings_its_rates(name):
    fit(*(run := seeded(name)), epochs=3)
    scheduler = scheduled(name)[2]
    scheduler.load_state_dict(json.loads(json.dumps(run[2].state_dict())))
    assert scheduler.state_dict() == run[2].state_dict()
    assert scheduler.optimizer.lr == run[1].lr


@pytest.mark.parametrize(
    ("groups", "kind", "count", "cause"),
    [
        ([[0, 1]], StepLR, 3, "it has 2 groups"),
        ([[1], [0]], StepLR, 3, r"\['bias', 'weight'\] are in group 0"),
        ([[0], [1]], CosineAnnealingLR, 3, "does not fit a CosineAnnealingLR"),
        ([[0], [1]], StepLR, 2, "without a scheduler"),
    ],
)
def test_a_checkpoint_that_does_not_fit_changes_nothing(groups, kind, count, cause, tmp_path):
    fit(*(saved := seeded("step")))
    mg.save(tmp_path / "run.npz", *saved[:count])
    params = (model := nn.Linear(4, 1)).parameters()
    optimizer = optim.RMSprop([{"params": [params[i] for i in group]} for group in groups])
    before = everything(*(run := (model, optimizer, kind(optimizer, 5))))
    with pytest.raises(ValueError, match=cause):
        mg.load(tmp_path / "run.npz", *run)
    assert everything(*run) == before
