import tracemalloc

import numpy as np
import pytest

import minigrad as mg
from tests.checks import gradient


def test_the_last_of_repeated_writes_counts():
    def f(x):
        b = np.zeros_like(x)
        b[[0, 0]] = x
        return b

    assert gradient(f, [3.0, 4]).tolist() == [0, 1]


def test_a_write_changes_no_earlier_result_and_no_source():
    x = mg.Tensor([1.0, 2], requires_grad=True)
    y, v = x * 1, x * 3
    before = y * y
    y[:] = v
    v[0] = 0
    (before + y).sum().backward()
    assert (x.grad.tolist(), y.tolist(), x.tolist()) == ([5, 7], [3, 6], [1, 2])


@pytest.mark.filterwarnings("ignore:.* encountered in")
def test_an_overwritten_nan_does_not_count():
    def f(x):
        y = np.sqrt(x)
        y[x < 0] = 0
        return y

    assert gradient(f, [-1.0, 4]).tolist() == [0, 0.25]


def test_a_write_under_no_grad_leaves_the_other_entries_tracked():
    x = mg.Tensor([1.0, 2], requires_grad=True)
    y = x * 2
    with mg.no_grad():
        y[0] = x[1]
        assert y.tolist() == [2, 4]
    y.sum().backward()
    assert x.grad.tolist() == [0, 2]


def test_a_trainable_leaf_changes_only_under_no_grad():
    p, s = mg.Tensor([1.0, 2], requires_grad=True), mg.scalar(1.0)
    square = (p * p).sum()
    with pytest.raises(RuntimeError, match=r"no_grad.*p\.data\[i\]"):
        p[0] = 5
    with mg.no_grad():
        p[0], s[...] = 5, 7
    square.backward()
    assert (p.tolist(), p.grad.tolist(), s.item()) == ([5, 2], [2, 4], 7)


@pytest.mark.parametrize("view", [lambda t: t[0], lambda t: t.T, np.ravel, np.flip, np.diagonal])
@pytest.mark.parametrize("written", [False, True])
def test_a_view_refuses_a_write_and_shows_one_to_its_base(view, written):
    t = np.ones_like(mg.Tensor(np.eye(2)))
    if written:
        t[1] = 2
    part = view(t)
    with pytest.raises(RuntimeError, match="slice or reshape"):
        part[0] = 5
    t[0, 0] = mg.scalar(9.0)
    np.testing.assert_array_equal(part.data, view(t.data))
    assert part.requires_grad


def test_a_refused_write_changes_nothing():
    t = mg.Tensor([1.0, 2], requires_grad=True) * 1
    for index, value in (5, 0), (slice(None), [1, 2, 3]), (0, "a"):
        with pytest.raises((IndexError, ValueError, TypeError)):
            t[index] = value
    assert t.tolist() == [1, 2]
    with pytest.raises(TypeError, match="int64 cannot hold tracked"):
        mg.Tensor([1, 2])[0] = t[0]


def test_filling_an_array_takes_linear_memory():
    def fill(x):
        out = np.zeros_like(x)
        for i in range(1, len(out)):
            out[i] = out[i - 1] + x[i]
        return out[-1] + out.sum()

    def peak(n):
        tracemalloc.start()
        assert mg.grad(fill)(np.ones(n))[1] == n
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(2000) < 5 * peak(500)


def test_reading_across_several_writes_takes_linear_memory():
    def heat(k, steps):
        u = np.zeros_like(k, shape=(steps, 50))
        u[0] = np.sin(np.linspace(0, 3, 50))
        for i in range(steps - 1):
            u[i + 1, 1:-1] = u[i, 1:-1] + k * np.diff(u[i], 2)
        return u.sum()

    def peak(steps):
        tracemalloc.start()
        mg.grad(heat)(0.1, steps)
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert mg.value_and_grad(heat)(0.1, 9)[0] == heat(0.1, 9)
    mg.gradcheck(heat, 0.1, 5, order=2)
    assert peak(400) < 5 * peak(100)


def test_a_write_to_the_result_of_astype_leaves_its_source_alone():
    def f(x):
        np.astype(x, float)[0] = 0
        return x

    assert gradient(f, [3.0, 4]).tolist() == [1, 1]
