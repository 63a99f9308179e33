"""The semantics of tensors, row by row."""

import asyncio
import copy
import math
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import minigrad as mg
from minigrad import nn


@pytest.fixture
def x():
    return mg.scalar(2.0, "x")


@pytest.fixture
def v():
    return mg.Tensor([1.0, 2.0], requires_grad=True)


def test_gradients_share_memory_with_nothing(v):
    other, seed = nn.Parameter([3.0, 4.0]), np.ones(2)
    assert v.grad is None
    (v + other).backward(seed)
    seed[:] = 7
    v.grad *= 0
    assert other.grad.tolist() == [1, 1]
    held = other.grad
    other.sum().backward()
    assert (held.tolist(), other.grad.tolist()) == ([1, 1], [2, 2])


def test_intermediate_gradients(x, v):
    h, dropped, kept = x * x, v * 2, (v * 3).retain_grad()
    (h * (dropped + kept).sum()).backward()
    assert (h.grad, kept.grad.tolist()) == (15, [4, 4])
    with pytest.raises(RuntimeError, match="retain_grad"):
        _ = dropped.grad


def test_backward_twice_adds_one_more_gradient(x):
    y = x * x * x
    y.backward()
    y.backward()
    assert x.grad == 24


def test_two_losses_that_share_a_subgraph(x):
    h = x * x
    (3 * h).backward()
    (5 * h).backward()
    assert (x.grad, h.grad) == (32, 8)


def test_a_new_value_makes_the_next_backward_replace_the_gradient(x):
    (x * x).backward()
    x.data -= 1
    assert x.grad == 4
    (x * x).backward()
    assert x.grad == 2


def test_reading_data_is_not_a_new_value(v):
    v.sum().backward()
    assert v.data[0] == 1
    v.sum().backward()
    assert v.grad.tolist() == [2, 2]


@pytest.mark.parametrize("size", [2, 10_000])
def test_a_refilled_buffer_keeps_its_forward_values(size):
    w, buffer = nn.Parameter(np.ones(size)), np.full(size, 2.0)
    y = (w * buffer).sum()
    buffer[-1] = 5
    z = (w * buffer).sum()
    buffer[:] = 0
    (y + z).backward()
    assert w.grad[-2:].tolist() == [4, 7]


def test_an_early_update_keeps_the_forward_value():
    x = mg.scalar(3.0)
    y = x * x
    x.data -= 1
    y.backward()
    assert (x.grad, x.item()) == (6, 2)


def test_a_changed_mask_or_slice_bound_keeps_its_forward_value(v):
    mask, stop = np.array([True, False]), np.array(1)
    y = (np.where(mask, v, 0) + v[mask] + v[:stop]).sum()
    mask[:], stop[()] = True, 2
    y.backward()
    assert v.grad.tolist() == [5, 0]


def test_computed_values_cannot_be_written(v):
    h = v.exp()
    np.asarray(h.detach())[0] = h.detach().data[0] = 0
    assert h[0] == np.exp(1)
    for view in h.data, h.T.data:
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 0
    with pytest.raises(RuntimeError, match="only a leaf"):
        h.data = [0.0, 0.0]


def test_augmented_assignment(v):
    original = v
    with pytest.raises(RuntimeError, match="no_grad"):
        v -= 1
    with mg.no_grad():
        v -= 1
    assert v is original
    h = alias = v * 2
    h += v
    h.sum().backward()
    assert (alias.tolist(), h.tolist(), v.grad.tolist()) == ([0, 3], [0, 3], [3, 3])


def add_in_place(t):
    total = np.zeros(())
    total += t


@pytest.mark.parametrize(
    ("leave", "advice"),
    [
        (float, r"\.item\(\)"),
        (math.exp, r"np\.exp"),
        (np.asarray, r"\.data"),
        (mg.Tensor, r"\.data"),
        (lambda t: mg.Tensor([t, t]), r"np\.stack"),
        (lambda t: np.sum([t, t]), r"np\.stack"),
        (lambda t: np.ones(2) * [t, t], r"np\.stack"),
        (lambda t: np.exp(t, out=np.zeros(())), "out="),
        (lambda t: np.sum(t, out=np.zeros(())), "out="),
        (add_in_place, r"total = total \+ t"),
        (lambda t: np.poly(t[None]), r"np\.poly .*mg\.primitive"),
    ],
)
def test_leaving_the_graph_is_an_error_only_while_it_would_lose_a_gradient(x, leave, advice):
    with pytest.raises(TypeError, match=advice):
        leave(x)
    leave(x.detach())
    with mg.no_grad():
        leave(x)


def test_flat_results_are_plain(x, v):
    assert (x > 0) is np.True_
    assert type(v == 1) is type(np.array([1.0]) < v) is type(np.floor(v)) is np.ndarray
    assert (v.argmax(), np.argmin(v), np.shape(v), len(v), v.size, v.ndim) == (1, 0, (2,), 2, 2, 1)
    assert (2 in v, int(x), round(x / 3, 2), f"{x:.4f}") == (True, 2, 0.67, "2.0000")


def test_operands_on_the_left_give_tensors(v):
    for left in np.array([2.0, 3.0]), np.float64(2), [2, 3], pd.Series([2, 3]), True:
        assert (left * v).requires_grad


def test_dtypes():
    assert mg.Tensor([1, 2], requires_grad=True).dtype == mg.scalar(1).dtype == np.float64
    assert mg.Tensor([1, 2]).dtype.kind == "i"
    w = nn.Parameter([1, 2], dtype=np.float32)
    assert (2.5 * w + 1).dtype == np.float32
    (w * np.ones(2)).max().backward()
    assert w.grad.dtype == np.float32
    assert not w.astype(int).requires_grad


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (["1.5"], "text.*'1.5'"),
        ([1, None], "object.*None"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), "mask"),
        (np.ones((1, 2)).view(np.matrix), "np.asarray"),
        (scipy.sparse.csr_array([[1.0, 2.0]]), "toarray"),
    ],
)
def test_data_that_is_not_numbers_is_refused(x, data, cause):
    for use in mg.Tensor, x.__mul__, x.dot, lambda data: mg.Tensor(data, dtype=float):
        with pytest.raises(TypeError, match=cause):
            use(data)


@pytest.mark.parametrize(
    ("act", "error", "cause"),
    [
        (lambda v: v + np.ones(3), ValueError, r"add of shapes \(2,\) and \(3,\)"),
        (lambda v: np.ones((2, 3)) @ v, ValueError, r"matmul of shapes \(2, 3\) and \(2,\)"),
        (lambda v: v.reshape(3), ValueError, r"reshape of shape \(2,\)"),
        (lambda v: v.sum(axis=1), np.exceptions.AxisError, r"sum of shape \(2,\): axis 1"),
        (lambda v: v[2], IndexError, "index 2"),
        (lambda v: v[v], IndexError, "integers"),
        (lambda v: np.concatenate([v[0], v[1]]), ValueError, "np.stack"),
        (lambda v: np.stack([v, v[:1]]), ValueError, r"stack of shapes \(2,\) and \(1,\)"),
        (lambda v: v.backward(), ValueError, r"shape \(2,\)"),
        (lambda v: v.backward([1, 2, 3]), ValueError, r"seed has shape \(3,\)"),
        (lambda v: v.detach().backward(), RuntimeError, "requires_grad"),
        (lambda v: v.item(), ValueError, r"shape \(2,\)"),
        (lambda v: setattr(v, "data", [1.0]), ValueError, r"shape \(1,\)"),
        (lambda v: setattr(v, "grad", [1.0]), ValueError, r"shape \(1,\)"),
        (lambda v: np.add(1, 1, out=v), RuntimeError, "trainable tensor"),
        (lambda v: mg.Tensor(1.0, "w"), TypeError, "requires_grad"),
        (lambda v: mg.log(v, 2), TypeError, "log takes 1 input"),
        (lambda v: v.astype(np.float16), TypeError, "use float32"),
        (lambda v: nn.Parameter(np.float16([1])), TypeError, "use float32"),
        (lambda v: nn.Linear(1, 1).astype(np.float16), TypeError, "use float32"),
        (lambda v: nn.Linear(1, 1)(np.ma.masked_all(1)), TypeError, "mask"),
        (lambda v: setattr(nn.Linear(2, 2), "bias", v * 2), TypeError, r"bias\.data"),
        (lambda v: mg.scalar([1, 2]), ValueError, "one number"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(v, act, error, cause):
    (v * v).sum().backward()
    with pytest.raises(error, match=cause):
        act(v)
    assert (v.tolist(), v.grad.tolist()) == ([1, 2], [2, 4])


def test_freezing_applies_to_the_ops_that_follow(x):
    w = mg.scalar(3.0)
    before = w * x
    w.requires_grad = False
    frozen = w * x
    w.requires_grad = True
    frozen.backward()
    assert w.grad is None
    before.backward()
    assert (w.grad, x.grad) == (2, 6)


def test_no_grad_is_local_to_the_thread(x):
    with ThreadPoolExecutor(1) as pool, mg.no_grad():
        assert pool.submit(lambda: x * 2).result().requires_grad
        assert not (x * 2).requires_grad


def test_no_grad_is_local_to_the_task(x):
    async def quiet():
        with mg.no_grad():
            await asyncio.sleep(0)
            return (x * 2).requires_grad

    async def recording():
        return (x * 2).requires_grad

    async def both():
        return await asyncio.gather(quiet(), recording())

    assert asyncio.run(both()) == [False, True]


def test_no_grad_ends_with_an_error_and_works_as_a_decorator(x):
    assert not mg.no_grad()(lambda: x * 2)().requires_grad
    with pytest.raises(ZeroDivisionError), mg.no_grad():
        _ = 1 / 0
    assert (x * 2).requires_grad


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))]
)
def test_copies(clone):
    p = nn.Parameter([1.0, 2.0], name="p", dtype=np.float32)
    (p * p).sum().backward()
    p.data[0] = 5
    twin = clone(p)
    assert (repr(twin), twin.grad.tolist()) == (repr(p), [2, 4])
    twin.sum().backward()
    assert (twin.grad.tolist(), p.grad.tolist()) == ([1, 1], [2, 4])
    with pytest.raises(TypeError, match="inside a graph"):
        clone(p * 2)


def test_repr(x):
    assert repr(x) == "Tensor(2., requires_grad=True, name='x')"
    assert repr((x * [1, 2]).named("y")) == "Tensor([2., 4.], op=multiply, name='y')"


def test_a_table_of_booleans_and_floats_is_numbers():
    assert mg.Tensor(pd.DataFrame({"a": [True], "b": [0.5]})).tolist() == [[1, 0.5]]


def test_a_scalar_keeps_its_gradient_when_it_is_indexed(x):
    h = x * x
    (3 * h[None]).backward()
    assert (h.grad, x.grad) == (3, 12)


def test_threads_lose_no_gradient(x):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    p = nn.Parameter(np.ones(2000))
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: p.sum().backward(), range(2000)))
    finally:
        sys.setswitchinterval(interval)
    assert (p.grad == 2000).all()


def test_no_grad_refuses_to_decorate_what_runs_later():
    def generator():
        yield

    with pytest.raises(TypeError, match="inside it"):
        mg.no_grad()(generator)


def test_a_gradient_takes_the_dtype_that_the_leaf_has_now():
    layer = nn.Linear(2, 1)
    y = layer(np.ones(2))
    layer.astype(np.float32)
    y.backward()
    assert layer.weight.grad.dtype == np.float32


def test_a_copy_knows_that_its_gradient_is_spent(x):
    (x * x).backward()
    mg.optim.SGD([x], lr=0.25).step()
    (mg.scalar(1.0) * 2).backward()
    twin = copy.copy(x)
    mg.optim.SGD([twin], lr=0.25).step()
    assert twin.item() == 1


def test_a_frozen_leaf_stays_a_parameter(x):
    module = nn.Module()
    module.x, x.requires_grad = x, False
    assert list(module.state_dict()) == ["x"]
