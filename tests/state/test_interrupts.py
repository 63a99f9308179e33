"""Ctrl-C before any instruction leaves all of a change, or none of it."""

import sys
from itertools import count

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim


class InPlace(optim.Optimizer):
    def change(self, value, grad, state):
        total = state.setdefault("total", np.zeros_like(value))
        total += grad
        return -self.lr * total


def build(kind, seed=0):
    model = nn.Linear(2, 1, rng=seed)
    model.register_buffer("mean", np.full(2, seed))
    optimizer = kind(model.parameters(), 0.1 + seed)
    model([1.0, 2.0]).backward()
    optimizer.step()
    model([3.0, 1.0]).backward()
    return model, optimizer


def everything(model, optimizer):
    values = [*model.parameters(), model.mean, *(x for s in optimizer.state for x in s.values())]
    return [x.tolist() for x in values], optimizer.lr, [x["lr"] for x in optimizer.param_groups]


def is_interrupted(action, at, files):
    """Run `action`, with Ctrl-C before the instruction number `at` within `files`."""
    instructions = count()

    def trace(frame, event, arg):
        if not frame.f_code.co_filename.endswith(files):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and next(instructions) == at:
            raise KeyboardInterrupt
        return trace

    before, sys._getframe().f_trace_opcodes = sys.gettrace(), True  # Python 3.12 needs it first
    sys.settrace(trace)
    try:
        action()
    except KeyboardInterrupt:
        return True
    finally:
        sys.settrace(before)
    return False


def assert_all_or_nothing(kind, action, files):
    nothing, whole, outcomes = everything(*build(kind)), build(kind), set()
    action(*whole)
    for at in count():
        pair = build(kind)
        if not is_interrupted(lambda pair=pair: action(*pair), at, files):
            break
        outcomes.add(is_undone := everything(*pair) == nothing)
        if is_undone:
            action(*pair)
        assert everything(*pair) == everything(*whole), at
    assert outcomes == {False, True}


def in_groups(params, lr):
    return optim.RMSprop([{"params": params[0]}, {"params": params[1], "lr": lr / 3}], lr)


@pytest.mark.parametrize(
    "kind", [lambda p, lr: optim.SGD(p, lr, 0.9), optim.AdamW, InPlace, in_groups]
)
def test_a_step(kind):
    assert_all_or_nothing(kind, lambda _, optimizer: optimizer.step(), ("optimizers.py", "leaf.py"))


def test_a_step_of_a_schedule():
    outcomes = set()
    for at in count():
        schedule = optim.lr_scheduler.StepLR(build(in_groups)[1], 1, 0)
        if not is_interrupted(schedule.step, at, ("lr_scheduler.py", "values.py")):
            break
        outcomes.add((schedule.last_epoch, *schedule.get_last_lr()))
    assert outcomes == {(0, 0.1, 0.1 / 3), (1, 0, 0)}


def test_loading_a_state():
    state = build(optim.Adam, 1)[0].state_dict()
    assert_all_or_nothing(
        optim.Adam, lambda model, _: model.load_state_dict(state), ("module.py", "leaf.py")
    )


def test_loading_a_checkpoint(tmp_path):
    mg.save(path := tmp_path / "m.npz", *build(in_groups, 1))
    assert_all_or_nothing(in_groups, lambda *pair: mg.load(path, *pair), "leaf.py")
