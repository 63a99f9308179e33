"""What `mg.playground` leaves alone, and what it refuses."""

import pickle

import numpy as np
import pytest

import minigrad as mg
from minigrad import nn, optim
from minigrad.compiler import lowering
from minigrad.live import playground
from minigrad.live.playground import MOST_CELLS, MOST_INPUTS, MOST_WEIGHTS
from minigrad.seeding import generator
from tests.live.cases import CASES, XOR


def made(model, X=XOR[0], y=XOR[1], loss=nn.mse_loss, optimizer=optim.SGD):
    return mg.playground(model, X, y, loss=loss, optimizer=optimizer(model.parameters(), 0.1))


@pytest.mark.parametrize("name", ["dropout", "own"])
def test_nothing_of_the_users_changes(name):
    model, X, y, options = CASES[name]()

    def everything():
        grads = [p.grad for p in model.parameters()]
        return pickle.dumps((model, options["optimizer"], grads, generator(None)))

    model.eval()
    before = everything()
    mg.playground(model, X, y, **options)
    assert everything() == before
    assert callable(mg.playground)


def test_saving(tmp_path):
    page = made(nn.Linear(2, 1))
    assert page.save(tmp_path / "a.html").read_text("utf-8") == page.html
    with pytest.raises(ValueError, match=r"is an \.html file"):
        page.save(tmp_path / "a.png")


def test_each_limit_from_both_sides(monkeypatch):
    made(nn.Linear(1, MOST_WEIGHTS, bias=False), [[1.0]], [0], nn.cross_entropy)
    with pytest.raises(ValueError, match=r"Linear\(20000, 1\) has 20,001 weights"):
        made(nn.Linear(MOST_WEIGHTS, 1))
    made(nn.Linear(MOST_INPUTS, 1), np.ones((1, MOST_INPUTS)), [0])
    with pytest.raises(ValueError, match="a row of X has 1,025 numbers"):
        made(nn.Linear(MOST_INPUTS + 1, 1), np.ones((1, MOST_INPUTS + 1)), [0])
    made(nn.Linear(100, 1), np.ones((MOST_CELLS // 100, 100)), np.ones(MOST_CELLS // 100))
    with pytest.raises(ValueError, match="X has 500,001 numbers"):
        made(nn.Linear(1, 1), np.ones((MOST_CELLS + 1, 1)), np.ones(MOST_CELLS + 1))
    monkeypatch.setattr(playground, "MOST_OPS", 10)
    with pytest.raises(ValueError, match=r"forward pass has \d+ ops"):
        made(nn.Sequential(nn.Linear(2, 1), *[nn.Tanh()] * 10))
    monkeypatch.setattr(lowering, "MOST_ENTRIES", 10)
    with pytest.raises(ValueError, match="more than 10 numbers for one sample"):
        made(nn.Linear(2, 1))


@pytest.mark.parametrize(
    ("layer", "cause"),
    [
        (lambda h: h @ np.linalg.inv(h.T @ h + np.eye(2)), "the op inv"),
        (mg.primitive(lambda h: h**3, lambda g, out, h: 3 * g * h**2, name="cube"), "the op cube"),
        (lambda h: h if h.sum() > 0 else -h, "branches on a traced value"),
    ],
)
def test_what_the_page_cannot_run_is_refused_by_name(layer, cause):
    with pytest.raises(ValueError, match=f"cannot take Sequential: .*{cause}"):
        made(nn.Sequential(nn.Linear(2, 2), layer, nn.Linear(2, 1)))


class WarmUp(optim.Optimizer):
    def change(self, value, grad, state):
        state["t"] = state.get("t", 0) + 1
        return -self.lr * grad * (0.1 if state["t"] < 10 else 1)


class Hoarder(optim.Optimizer):
    def change(self, value, grad, state):
        state["past"] = [*state.get("past", []), grad]
        return -self.lr * sum(state["past"])


def test_a_step_that_would_change_later_is_refused():
    with pytest.raises(ValueError, match="takes a decision"):
        made(nn.Linear(2, 1), optimizer=WarmUp)
    with pytest.raises(ValueError, match="size of 'past'"):
        made(nn.Linear(2, 1), optimizer=Hoarder)


def test_a_first_group_without_a_rate_is_refused():
    def sgd(params, lr):
        return optim.SGD([{"params": params[0], "lr": 0}, {"params": params[1]}], lr)

    with pytest.raises(ValueError, match="first group, which is 0"):
        made(nn.Linear(2, 1), optimizer=sgd)


class Keeper(nn.Module):
    def __init__(self, is_recurrent):
        self.line, self.last, self.is_recurrent = nn.Linear(2, 1), 0.0, is_recurrent

    def forward(self, x):
        self.last = self.line(x) + (self.last if self.is_recurrent else 0)
        return self.last


def test_a_result_may_be_kept_but_no_gradient_goes_to_an_earlier_sample():
    made(Keeper(False))
    with pytest.raises(ValueError, match="TensorOfAnEarlierStep"):
        made(Keeper(True))


def test_bad_data_gets_pythons_own_error():
    with pytest.raises(ValueError, match="label 5"):
        made(nn.Linear(2, 2), y=[0, 1, 5, 0], loss=nn.cross_entropy)
    with pytest.raises(ValueError, match=r"Linear\(3, 1\) expects"):
        made(nn.Linear(3, 1))
    with pytest.raises(IndexError, match="but got 9"):
        made(nn.Embedding(3, 1), [0, 1, 9, 2])
