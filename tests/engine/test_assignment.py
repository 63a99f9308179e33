import tracemalloc

import numpy as np
import pytest

import minigrad as mg
from minigrad.core.kinds import Kind
from minigrad.core.primitive import Primitive
from tests.checks import LAYOUTS, gradient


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


def test_an_update_through_a_view_reaches_the_base():
    def f(x):
        y = x * 1
        v = y[1:]
        v *= 2
        return y.sum()

    value, grad = mg.value_and_grad(f)(np.ones(3))
    assert (value, grad.tolist()) == (5, [1, 2, 2])


def test_a_caller_sees_an_update_of_its_argument_but_a_transforms_caller_does_not():
    def add_spring(force, x):
        force -= 4 * x

    def f(x):
        force = x * x
        add_spring(force, x)
        add_spring(x, force)
        return x.sum()

    x = np.ones(2)
    value, grad = mg.value_and_grad(f)(x)
    assert (value, grad.tolist(), x.tolist()) == (26, [9, 9], [1, 1])


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("columns", [2, 400])
@pytest.mark.parametrize(
    "derive",
    [
        *(lambda a: a.conj(), lambda a: a[np.array(0)], lambda a: np.broadcast_arrays(a, a[0])[0]),
        *(
            lambda a: np.broadcast_arrays(a, a[0])[1],
            lambda a: a.reshape(-1),
            lambda a: a.T.ravel(),
        ),
        *(np.flip, np.diagonal, lambda a: a[:, 0].ravel(), lambda a: a[0, 0, ...][None]),
    ],
)
def test_a_write_shows_where_it_does_in_numpy(derive, columns, layout):
    def f(a):
        a[1, 1] *= 2
        b = derive(a)
        a.sum()  # ends the piecewise filling of a large array
        c = b.ravel()
        a[0, 0] = 0
        return np.sum(b * b) + np.sum(c)

    x = np.arange(1.0, 1 + 2 * columns).reshape(2, columns)
    assert mg.value_and_grad(f)(layout(x))[0] == f(layout(x))
    mg.gradcheck(lambda a: f(a[:, :3] * 1), x)


def test_numbers_rebind_but_a_view_of_one_entry_does_not():
    def f(x):
        first, view, item = x[0], x[..., 1], x[:1].item()
        kept = first
        first += 10
        view *= 3
        x[0] = 0
        total = same = np.zeros_like(first)
        total += first
        return np.stack([first, kept, x[1], item, same])

    assert mg.jvp(f, [np.ones(2)], [np.ones(2)])[0].tolist() == [11, 1, 3, 1, 11]


@pytest.mark.parametrize("n", [2, 400])
@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("t += np.ones((3, *t.shape))", ValueError),
        ("t @= np.ones((2, 1))", ValueError),
        ("np.sum(t, 0, out=t)", ValueError),
        ("np.diagonal(t)[0] = 1", ValueError),
        ("np.broadcast_to(t, t.shape)[0] += 1", ValueError),
        ("np.broadcast_to(t[0, 0], 2)[0] = 1", ValueError),
        ("whole += t", TypeError),
        ("np.copyto(whole, t)", TypeError),
        ("t.flat[t.size] = 1", IndexError),
        ("np.put(t, [-t.size - 1], 5)", IndexError),
    ],
)
def test_what_numpy_refuses_is_refused(statement, error, n):
    for make in np.array, mg.Tensor, lambda x: mg.Tensor(x, True) * 1:
        t, whole = make(np.zeros((n, 2))), np.zeros((n, 2), int)
        t[0, 0] = 0
        with pytest.raises(error):
            exec(
                statement,
                {"np": np, "t": t, "whole": whole if make is np.array else mg.Tensor(whole)},
            )
        assert not t.any()


@pytest.mark.parametrize("write", ["copyto(a, t)", "put(a, [0, 1], t)", "add.at(a, ..., t)"])
def test_a_plain_array_refuses_tracked_entries(write):
    with pytest.raises(TypeError, match="lose its gradient"):
        exec(f"np.{write}", {"np": np, "a": np.zeros(2), "t": mg.Tensor([1.0, 2], True)})


@pytest.mark.parametrize("n", [2, 400])
def test_the_views_of_a_leaf_follow_it_and_reach_it(n):
    p = mg.Tensor(np.ones((n, 2)), requires_grad=True)
    row = p[1]
    with pytest.raises(RuntimeError, match="trainable tensor"):
        row *= 2
    with mg.no_grad():
        row *= 2
        p.T[0] += 1
    assert row.tolist() == p.data[1].tolist() == [3, 2]
    p.data[1, 0] = 4
    assert row.tolist() == [4, 2]
    p.data = p.data * 2
    (row * row).sum().backward()
    assert p.grad[:2].tolist() == [[0, 0], [16, 8]]


def test_a_refused_write_changes_nothing():
    t = mg.Tensor([1.0, 2], requires_grad=True) * 1
    for index, value in (5, 0), (slice(None), [1, 2, 3]), (0, "a"):
        with pytest.raises((IndexError, ValueError, TypeError)):
            t[index] = value
    assert t.tolist() == [1, 2]
    with pytest.raises(TypeError, match="int64 cannot hold tracked"):
        mg.Tensor([1, 2])[0] = t[0]


def test_a_look_at_a_leaf_leaves_the_gradient_of_its_view():
    p = mg.Tensor([1.0, 2], requires_grad=True)
    tail = p[1:].retain_grad()
    loss = (tail * p.data[1]).sum()
    loss.backward()
    assert tail.grad.tolist() == [2]


@pytest.mark.parametrize("ufunc", [np.log, np.reciprocal, np.arctanh, np.arcsin])
def test_entries_that_where_leaves_out_raise_no_warning(ufunc):
    def f(x):
        return ufunc(x, out=x * 3, where=x == 0.5)

    assert gradient(f, [0.0, 1, -2, 0.5]).tolist() == [3, 3, 3, gradient(ufunc, 0.5)]


FILLS = [
    "t[i] = np.sin(t[i - 1]) + v",
    "t[i][1] = t[i - 1][1] + v",
    "t[i] += v",
    "t[i, np.ndim(t) - 1] *= v",
    "row /= v",
    "t.flat[i] = t.flat[i - 1] * v",
    "t.T[1, i] = v",
    "t.reshape(-1)[i] = v",
    "np.add.at(t, ([i, i - 1, i], 0), v)",
    "t[i - 1 : i + 1, :2] += v",
    "np.multiply(t[i - 1], v, out=t[i])",
    "np.put(t, [i], v)",
]


@pytest.mark.parametrize("statement", FILLS)
@pytest.mark.parametrize("buffer", ["computed", "constant", "constant, of plain numbers"])
def test_filling_an_array_takes_linear_work(statement, buffer, monkeypatch):
    """Work is the entries that primitives make, and those that leaves compare."""
    work, evaluate = [0], Primitive.evaluate

    def counted(self, args, params):
        result = evaluate(self, args, params)
        is_view = self.kind is Kind.VIEW and np.may_share_memory(result, args[0])
        work[0] += 1 if is_view else np.size(args[0] if self.name == "identical" else result)
        return result

    def fill(v, n):
        t = np.ones_like(v, shape=(n, 8)) if buffer == "computed" else mg.Tensor(np.ones((n, 8)))
        for i, row in enumerate(t):
            number = 0.9 if "plain" in buffer else v
            exec(statement if i else "", {"np": np, "t": t, "i": i, "row": row, "v": number})
        return t.sum() * v

    def work_for(n):
        work[0] = 0
        mg.grad(fill)(0.9, n)
        return work[0]

    monkeypatch.setattr(Primitive, "evaluate", counted)
    assert work_for(400) < 5 * work_for(100)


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
