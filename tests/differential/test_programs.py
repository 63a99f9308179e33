"""Generated programs give the same on NumPy, on tensors and compiled, and have the right slopes.

For a longer run: `PROGRAMS=5000 pytest tests/differential`. A failure prints its program.
"""

import os
from itertools import combinations

import numpy as np
import pytest

import minigrad as mg
from tests.differential.programs import Program

SEEDS = range(int(os.environ.get("PROGRAMS", "300")))


@pytest.fixture(params=SEEDS)
def program(request):
    print(program := Program(request.param))
    return program


def assert_same(found, expected):
    """Compare structure, types, dtypes and values. Sums may be taken in another order."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert list(found) == list(expected)
        assert_same(list(found.values()), list(expected.values()))
    elif isinstance(expected, list | tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair)
    else:
        rounding = 500 * np.finfo(expected.dtype).eps * max(1, np.max(abs(expected)))
        np.testing.assert_allclose(found, expected, rtol=0, atol=rounding, strict=True)


def arrays_in(tree):
    if isinstance(tree, dict | list | tuple):
        parts = tree.values() if isinstance(tree, dict) else tree
        return [x for part in parts for x in arrays_in(part)]
    return [tree]


def values_in(tree):
    return [np.asarray(x.data if isinstance(x, mg.Tensor) else x) for x in arrays_in(tree)]


def sharing(tree):
    arrays = [x for x in arrays_in(tree) if x.shape]
    return [np.shares_memory(a, b) for a, b in combinations(arrays, 2)]


@pytest.mark.parametrize("leaves", ["constant", "trainable"])
def test_tensors_do_as_arrays_do(program, leaves):
    f, arrays = program.function(), [np.array(x) for x in program.arguments()]
    tensors = [mg.Tensor(x, requires_grad=leaves == "trainable") for x in arrays]
    found = (mg.no_grad()(f) if leaves == "trainable" else f)(*tensors), tensors
    expected = f(*arrays), arrays
    assert sharing(found) == sharing(expected)
    assert_same(values_in(found), values_in(expected))


def assert_is_slope(slope, function):
    """`function(t)` is a list of float64 arrays, whose derivative at 0 must be `slope`."""
    step = 1e-6
    for exact, after, before in zip(slope, function(step), function(-step), strict=True):
        numeric = (after - before) / (2 * step)
        error = 1e-6 * np.max(abs(numeric)) + 1e-8 * max(1, np.max(abs(after)))
        np.testing.assert_allclose(exact, numeric, rtol=0, atol=error)


def test_derivatives_match_finite_differences(program):
    f, arguments, direction = program.function(), program.arguments(), program.direction()
    both = mg.value_and_grad(f, (0, 1), has_aux=True)
    value, grads = both(*arguments)
    assert_same(values_in(value), values_in(f(*program.arguments())))
    assert all(map(np.array_equal, arguments, program.arguments()))

    def moved(t):
        return program.arguments(dtype=np.float64, shift=t)

    def along(grads):
        return sum(np.sum(g * v) for g, v in zip(grads, direction, strict=True))

    exact = both(*moved(0))[1]
    assert_is_slope([along(exact)], lambda t: [f(*moved(t))[0]])
    assert_same(grads, tuple(g.astype(program.dtype) for g in exact))
    second = mg.grad(lambda x, y: along(both(x, y)[1]), (0, 1))(*moved(0))
    assert_is_slope(second, lambda t: both(*moved(t))[1])


@pytest.mark.parametrize("seed", SEEDS[::2])
def test_a_batch_gives_what_each_sample_does(seed):
    print(program := Program(seed))
    f, axes = program.function(), [(0, 0), (0, None), (None, 0)][seed % 3]

    def sample(k):
        return [program.arguments(k if a == 0 else 0)[i].copy() for i, a in enumerate(axes)]

    columns = zip(*map(sample, range(3)), strict=True)
    given = [np.stack(xs) if a == 0 else xs[0] for xs, a in zip(columns, axes, strict=True)]
    for step in f, mg.value_and_grad(f, (0, 1), has_aux=True):
        rows = zip(*(values_in(step(*sample(k))) for k in range(3)), strict=True)
        assert_same(values_in(mg.vmap(step, axes)(*given)), [*map(np.stack, rows)])


@pytest.mark.parametrize("differentiated", [False, True])
def test_compiling_changes_nothing(program, differentiated):
    assert "def " in compare_compiled(program, differentiated, "numpy").source


@pytest.mark.parametrize("seed", SEEDS[::3])
def test_native_code_changes_nothing(seed, only_native):
    print(program := Program(seed))
    compare_compiled(program, bool(seed % 2), "native")


def compare_compiled(program, differentiated, backend):
    step = program.function()
    step = mg.value_and_grad(step, (0, 1), has_aux=True) if differentiated else step
    compiled, calls = mg.compile(step, backend=backend, strict=True), []
    for seed in range(3):
        ours, theirs = program.arguments(seed), program.arguments(seed)
        calls.append(((compiled(*ours), ours), (step(*theirs), theirs)))
    found, expected = zip(*calls, strict=True)  # a later call must leave earlier results alone
    assert_same(found, expected)
    assert sharing(found) == sharing(expected)
    assert [x.flags.writeable for x in arrays_in(found)] == [
        x.flags.writeable for x in arrays_in(expected)
    ]
    compiled.__wrapped__ = None  # it would fail if the engine had to do the work
    compiled(*program.arguments())
    return compiled
