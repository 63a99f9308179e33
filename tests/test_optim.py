import copy
import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import minigrad as mg
from minigrad import nn, optim


@given(st.floats(0, 1), st.floats(0, 0.99))
def test_sgd_follows_its_formula(lr, momentum):
    value, velocity = np.array([1.0, -2.0]), 0
    p = nn.Parameter(value)
    optimizer = optim.SGD([p], lr, momentum)
    for _ in range(5):
        np.sin(p).sum().backward()
        optimizer.step()
        p.grad *= 0  # must not reach the velocity
        velocity = momentum * velocity + np.cos(value)
        value = value - lr * velocity
    np.testing.assert_allclose(p.data, value, rtol=1e-12)


def test_a_parameter_listed_twice_gets_one_update():
    w = mg.scalar(1.0)
    (w + w).backward()
    optim.SGD([w, w], lr=0.25).step()
    assert w.item() == 0.5


def test_a_forgotten_zero_grad_does_no_harm_to_an_unused_branch():
    def train(zero_grad):
        branches = [mg.scalar(1.0), mg.scalar(2.0)]
        optimizer = optim.SGD(branches, lr=0.1, momentum=0.5)
        for i in 0, 1, 1, 0:
            if zero_grad:
                optimizer.zero_grad()
            (branches[i] ** 2).backward()
            optimizer.step()
        return [w.item() for w in branches]

    assert train(False) == train(True)


def test_a_change_by_hand_before_the_step_keeps_the_gradient():
    w = mg.scalar(2.0)
    (3 * w).backward()
    w.data *= 0.5
    optim.SGD([w], lr=1).step()
    assert w.item() == -2


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda w: optim.SGD([], 0.1), "empty"),
        (lambda w: optim.SGD(w, 0.1), "list of tensors"),
        (lambda w: optim.SGD(nn.Linear(1, 1), 0.1), r"parameters\(\)"),
        (lambda w: optim.SGD([w, w * 2], 0.1), r"params\[1\]"),
        (lambda w: optim.SGD([mg.Tensor(1.0)], 0.1), "requires_grad"),
        (lambda w: optim.SGD([w], -0.1), "lr .*-0.1"),
        (lambda w: optim.SGD([w], np.nan), "lr .*nan"),
        (lambda w: optim.SGD([w], 0.1, momentum="0.9"), "momentum"),
        (lambda w: optim.SGD([w], 0.1, nesterov=True), "needs a momentum"),
        (lambda w: optim.RMSprop([w], alpha=1), "alpha .*below 1"),
        (lambda w: optim.RMSprop([w], centered="no"), "centered must be False or True"),
        (lambda w: optim.Adam({"params": [w]}), "list of dicts"),
        (lambda w: optim.Adam([{"params": []}]), "empty"),
        (lambda w: optim.Adam([{"lr": 0.1}]), "a group is a dict"),
        (lambda w: optim.Adam([{"params": [w]}, w]), "a group is a dict"),
        (lambda w: optim.Adam([{"params": [w], "momentum": 0.9}]), "no key 'momentum'.*betas"),
        (lambda w: optim.Adam([{"params": [w], "betas": (0.9, 1)}]), "betas"),
        (lambda w: optim.Adam([{"params": [w]}, {"params": w}]), "in two groups"),
        (lambda w: optim.Adam([w]).add_param_group({"params": [w]}), "in two groups"),
        (lambda w: optim.Adam([w]).param_groups[0].update(rate=1), "no key 'rate'"),
        (lambda w: optim.Adam([w]).param_groups[0].update(lr=-1), "lr .*-1"),
        (lambda w: optim.Adam([w]).param_groups[0].update(params=[]), "add_param_group"),
        (lambda w: optim.Adam([w]).param_groups[0].pop("lr"), "cannot do without"),
    ],
)
def test_bad_input_names_its_cause(build, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        build(mg.scalar(1.0))


def by_formula(
    kind, w, gradient, lr, momentum=0, weight_decay=0, nesterov=False, betas=(0.9, 0.999)
):
    m = v = 0
    for t in range(1, 6):
        g = gradient(w) + (0 if kind is optim.AdamW else weight_decay * w)
        if kind is optim.SGD:
            m = momentum * m + g
            w = w - lr * (g + momentum * m if nesterov else m)
        else:
            m, v = betas[0] * m + (1 - betas[0]) * g, betas[1] * v + (1 - betas[1]) * g**2
            w = w * (1 - lr * weight_decay * (kind is optim.AdamW))
            w = w - lr * m / (1 - betas[0] ** t) / (np.sqrt(v / (1 - betas[1] ** t)) + 1e-8)
        lr /= 2
    return w


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("start", [0.7, [0.7, -2.0]])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (optim.SGD, {"weight_decay": 0.3}),
        (optim.SGD, {"momentum": 0.8, "nesterov": True, "weight_decay": 0.3}),
        (optim.Adam, {}),
        (optim.Adam, {"betas": (0.5, 0.8), "weight_decay": 0.3}),
        (optim.AdamW, {"weight_decay": 0.3}),
    ],
)
def test_each_optimizer_follows_its_formula(kind, options, start, dtype):
    w = mg.Tensor(start, requires_grad=True, dtype=dtype)
    optimizer = kind([w], lr=0.2, **options)
    for _ in range(5):
        np.sin(w).sum().backward()
        optimizer.step()
        optimizer.lr /= 2
    expected = by_formula(kind, np.array(start), np.cos, 0.2, **options)
    np.testing.assert_allclose(w.data, expected, rtol=20 * np.finfo(dtype).eps)
    assert w.dtype == dtype


def test_clipping_counts_each_live_gradient_once():
    a, b, spent = mg.scalar(0.0), mg.Tensor([0.0], True), mg.scalar(0.0)
    (spent * 99).backward()
    optim.SGD([spent], 1).step()
    (3e200 * a + 4e200 * b.sum()).backward()
    assert optim.clip_grad_norm_([a, a, b, spent], 10) == pytest.approx(5e200)
    assert optim.clip_grad_norm_([a, b], 11) == pytest.approx(10)
    optim.clip_grad_value_([a, b], 7)
    assert (a.grad, *b.grad) == pytest.approx((6, 7))


def test_an_infinite_max_norm_only_measures():
    w = mg.Tensor([0.0, 0.0], requires_grad=True)
    w.grad = [3.0, 4.0]
    assert (optim.clip_grad_norm_([w], np.inf), w.grad.tolist()) == (5, [3, 4])


def test_a_parameter_cannot_be_added_later_and_then_ignored():
    with pytest.raises(AttributeError):
        optim.SGD([mg.scalar(1.0)], 0.1).params.append(mg.scalar(2.0))


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_optimizer_trains_the_copied_weights(clone):
    w = mg.scalar(3.0)
    sgd = optim.SGD([w], lr=0.25)
    (w * w).backward()
    sgd.step()
    twin, twins_sgd = clone((w, sgd))
    (twin * twin).backward()
    twins_sgd.step()
    assert (w.item(), twin.item()) == (1.5, 0.75)


FORGETFUL = partial(optim.RMSprop, alpha=0)  # its steps are as long as Adam's first


def with_gradient(grad, dtype=np.float64):
    w = nn.Parameter(np.ones(len(grad)), dtype=dtype)
    w.grad = grad
    return w


@pytest.mark.parametrize("clip", [optim.clip_grad_norm_, optim.clip_grad_value_])
def test_clipping_refuses_a_spent_generator(clip):
    params = (p for p in [with_gradient([3.0])])
    clip(params, 1)
    with pytest.raises(ValueError, match="used up"):
        clip(params, 1)


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_a_gradient_without_a_length_is_not_scaled(bad):
    with pytest.raises(FloatingPointError, match="not finite"):
        optim.clip_grad_norm_([w := with_gradient([bad, 0.25])], 1)
    optim.clip_grad_value_([w], 1)
    np.testing.assert_array_equal(w.grad, [1 if bad > 0 else bad, 0.25])


@pytest.mark.parametrize("wrap", [lambda step: step, mg.compile])
@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW, FORGETFUL])
@pytest.mark.parametrize(
    ("dtype", "largest", "huge"), [("f4", 1e19, 1e20), ("f4", 1e19, np.inf), ("f8", 1e154, 1e160)]
)
def test_a_gradient_that_would_stop_training_is_refused(kind, dtype, largest, huge, wrap):
    w = with_gradient([largest], dtype)
    (step := wrap(kind([w], 0.25, weight_decay=0).step))()
    w.grad = [huge]
    with pytest.raises(FloatingPointError, match="has made no step"):
        step()
    w.grad = [largest]
    step()
    assert w.item() == pytest.approx(0.5)


@pytest.mark.parametrize("kind", [optim.Adam, optim.AdamW, FORGETFUL])
@pytest.mark.parametrize(("dtype", "eps"), [("f8", 0), ("f4", 0), ("f4", 1e-50)])
def test_without_eps_a_weight_without_gradient_stays(kind, dtype, eps):
    kind([w := with_gradient([0, 3], dtype)], 0.25, eps=eps, weight_decay=0).step()
    assert w.tolist() == pytest.approx([1, 0.75])


def test_a_centred_variance_that_rounds_below_0_is_0():
    w = with_gradient(grad := np.linspace(1, 2, 50), "f4")
    optimizer = optim.RMSprop([w], 1e-9, alpha=0.3, centered=True)
    for _ in range(30):
        w.grad = grad
        optimizer.step()
    assert (w.data < 1).all()


@pytest.mark.parametrize(
    ("kind", "first", "second"),
    [
        ("SGD", {"momentum": 0.9, "nesterov": True}, {"weight_decay": 0.1}),
        ("Adam", {"betas": (0.5, 0.8)}, {"eps": 0.1, "weight_decay": 0.1}),
        ("AdamW", {"weight_decay": 0}, {}),
        ("RMSprop", {}, {"alpha": 0.8, "eps": 0.1, "weight_decay": 0.1}),
        ("RMSprop", {"centered": True}, {"centered": True, "momentum": 0.7}),
    ],
)
def test_groups_train_as_in_pytorch(kind, first, second):
    torch = pytest.importorskip("torch")

    def train(tensor, library, sin):
        a, b, c = (tensor(np.array([0.7, -2.0]) * k, requires_grad=True) for k in (1, 2, 3))
        groups = [{"params": [a], "lr": 0.2, **first}, {"params": b, **second}]
        optimizer = getattr(library, kind)(groups, **{"lr": 0.1} if kind == "SGD" else {})
        for i in range(9):
            optimizer.zero_grad()
            sin(a * b + c).sum().backward()
            optimizer.step()
            optimizer.param_groups[1]["lr"] *= 0.9
            if i == 3:
                optimizer.add_param_group({"params": [c]})
        return [x.tolist() for x in (a, b, c)]

    expected = train(torch.tensor, torch.optim, torch.sin)
    np.testing.assert_allclose(train(mg.Tensor, optim, np.sin), expected, rtol=1e-12)


class Plain(optim.Optimizer):
    def change(self, value, grad, state):
        return -self.lr * grad


def test_a_users_optimizer_reads_the_rate_of_each_group():
    a, b = with_gradient([1.0]), with_gradient([1.0])
    optimizer = Plain([{"params": [a]}, {"params": []}, {"params": [b], "lr": 0.5}], 0.25)
    optimizer.step()
    assert (a.item(), b.item(), optimizer.lr) == (0.75, 0.5, 0.25)


def test_lr_sets_all_groups_unless_they_differ():
    sgd = optim.SGD([{"params": mg.scalar(1.0)}, {"params": mg.scalar(1.0), "momentum": 0.5}], 1)
    sgd.lr /= 2
    assert [group["lr"] for group in sgd.param_groups] == [0.5, 0.5]
    sgd.param_groups[0]["lr"] = 2
    with pytest.raises(ValueError, match="groups differ in their lr"):
        sgd.lr /= 2
    assert (sgd.lr, sgd.param_groups[1]["lr"]) == (2, 0.5)


def test_a_replaced_layer_stays_in_its_group():
    net = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1))
    groups = [{"params": net[0].parameters()}, {"params": net[1].parameters(), "lr": 0}]
    sgd = optim.SGD(groups, 1)
    net[0].bias, net[1].bias = nn.Parameter([0.0]), nn.Parameter([0.0])
    net([1.0]).backward()
    sgd.step()
    assert (net[0].bias.item(), net[1].bias.item()) == (-net[1].weight.item(), 0)
    assert [group["params"] for group in sgd.param_groups] == [(*x.parameters(),) for x in net]
