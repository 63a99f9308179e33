"""`minigrad.numpy` is NumPy, and its buffers are arrays until they are given a tensor."""

import copy
import inspect
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pandas as pd
import pytest
import scipy
from numpy.testing import assert_allclose, assert_array_equal

import minigrad as mg
import minigrad.numpy as np
from minigrad.scipy import spatial, stats
from tests.science.test_programs import differences

W = numpy.array([0.7, -1.3, 2.1])
WAYS = {
    "eager": lambda f: mg.value_and_grad(f),
    "compiled": lambda f: mg.compile(mg.value_and_grad(f), strict=True),
    "batched": lambda f: lambda w: [x[1] for x in mg.vmap(mg.value_and_grad(f))(np.stack([-w, w]))],
}


def during_a_transform(f):
    found = []
    mg.grad(lambda x: found.append(f()) or x)(1.0)
    return found[0]


def program(body, module):
    """Return a function of `w` that weighs each entry of what `body` leaves in `a` and `v`."""
    lines = ["a = np.arange(12.0).reshape(3, 4) + 1", "v = a", *body.split("; ")]
    lines.append("return sum(np.sum(np.sin(x.ravel() + np.arange(x.size))) for x in (a, v))")
    exec("\n    ".join(["def f(w):", *lines]), names := {"np": module, "copy": copy})
    return names["f"]


def agrees(body, way):
    plain, (value, gradient) = program(body, numpy), WAYS[way](program(body, np))(W)
    assert_allclose(value, plain(W), rtol=1e-12)
    assert_allclose(gradient, differences(plain, W), rtol=1e-6, atol=1e-7)


VIEWS = [
    *("a", "a[1]", "a[::-1, 1:]", "a.T", "a[1:][0][::2]", "a[0, 1, ...]", "a.reshape(2, 6)"),
    *("a.ravel()", "np.flip(a)", "np.split(a, 2, axis=1)[0]", "np.asarray(a)", "[*a][0]"),
    *("np.atleast_3d(a)", "np.moveaxis(a, 0, 1)", "a.astype(float, copy=False)", "a.real"),
]
COPIES = ["a.T.reshape(-1)", "a.flatten()", "a[[0, 1]]", "np.array(a)", "a.copy()", "+a"]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("view", VIEWS + COPIES)
def test_a_write_reaches_just_what_it_does_in_numpy(view, way):
    agrees(f"v = {view}; v *= 0.5; a[0, 1] = w[0]; v += w[1]; a *= w[2]", way)
    agrees(f"v = {view}; v *= w[0]; a[0] += 1", way)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "body",
    [
        "a.fill(w[0])",
        "a *= w[0]; v = a[0, 1, ...]; v += w[1]",
        "a = np.array(w[0]).copy(); v = a; v *= w[1]",
        "v = w * [w[0], 1, 2] + np.outer(w, w) @ (1, w[1], 0) + w * [a[0, :3], w]",
        "np.dot(a[:, :3] / 9, w, v := np.empty(3))",
        "v = np.lib.stride_tricks.sliding_window_view(a[0], 2); a[0, :3] = w",
        "z = np.ones(3, complex); v = z.real; z.imag = w; v *= w; a = abs(z)",
        "a.flat[::5] = w",
        "a.put([0, 5, 2], w)",
        "a[0, :2] = [w[0], 3]",
        "a[a > 6] = w[1]",
        "a += [w[0], 1, 2, w[1]]",
        "v = a * [w[0], 1, 2, w[1]]",
        "np.multiply(a[0, :3], w, out=a[1, 1:])",
        "np.multiply(a[0, :3], w, a[1, 1:])",
        "np.copyto(a, w[:, None])",
        "np.add.at(a[0], [1, 1, 2], w)",
        "v = a.clip(w[2], 5.5)",
        "v = a.T.dot(w)",
        "v = w * 1; v[:2] = a[0, :2]; a[0] = 0",
        "v = a[0, :3] * w; a[0] = 0",
        "for i, row in enumerate(a): row *= w[i] + a[0, 0]",
        "v = np.array(0.0); a = v; v += w[0]",
        "v = np.array(w[1]); a = v; v += w[0]",
        "v = np.where(True, w[1], 0); a = v; v += w[0]",
        "v = np.array(w[1]).astype(float); a = v; v += w[0]",
        "v = np.copy(w[1] * 2); a = v; v += w[0]",
        "v = np.require(a); v[0, 0] = w[0]; v = np.require(v, float, 'F'); v *= w[1]",
        "a = np.zeros((3, 4), order='F'); v = a.T.reshape(-1); a[:, 1] = w",
        "a = np.zeros((40, 40)); v = a[3]; a[3, :3] = w; v[5] = a[3, 1] ** 2",
        "a, v = np.meshgrid(np.ones(3), np.ones(2)); a[0] = w",
        "a = w * 1; v = np.asarray(a); v[0] = 2",
        "a = w * 1; v = np.array(a); v[0] = 2",
        "a = np.outer(w, w); v = np.ascontiguousarray(a.T); v[0] = 2",
        "a = np.outer(w, w); v = np.asfortranarray(a.T); v[0] = 2",
        "v = np.array([a[0, :3], w, (1, w[0], 2)], ndmin=3)",
        "v = np.r_[w, 2, 0 : w[0] : 3j, [w[1]]]; a = np.c_[w, a, [1, w[0], 2]]",
        "v = np.block([[w[0], 1], [2, w[1]]]); a = np.vstack([[w[0], 1], (2, w[2])])",
        "v = np.full((2, 3), w); v[0, 0] = 1",
        "v = np.add.outer([w[0], 1], [w[1], 2]); a = np.average(w, weights=[w[0], 1, 2])",
        "v = np.logspace(w[1], w[0], 4)",
        "v = np.polyder(w); a = np.polynomial.polynomial.polyval(w, np.outer(w, w))",
        "v = np.polynomial.hermite.hermval2d(w, w, a / 99)",
        "v = np.polynomial.legendre.legvander(w, 3)",
        "v = np.polynomial.chebyshev.chebfit(w / 3, w**3, 1)",
        "v, a = np.vectorize(lambda x, k=1: (x * k, x + k))(w, k=a[:, :1])",
        "v = np.apply_along_axis(lambda x: np.outer(x, w), 0, a / 9)",
        "v, a = copy.copy(w), copy.deepcopy({0: w * 2})[0]; v[0] = 1",
        "v = w * (np.isscalar(w[0]) + 2 * np.isscalar(w))",
    ],
)
def test_ways_to_meet_a_tensor(body, way):
    agrees(body, way)


@pytest.mark.parametrize(
    "code",
    [
        *("a[1, 1]", "a.sum()", "a.tolist()", "a > 2", "2 in a", "repr(a), f'{a[0, 0, ...]:.1f}'"),
        *("isinstance(a, np.ndarray)", "a.nbytes, a.strides, a.flags.c_contiguous", "divmod(7, a)"),
        *(
            "a.tobytes()",
            "a.view(np.int64)",
            "a.astype(int)",
            "a[1].searchsorted(2)",
            "a.sort(0) or a",
        ),
        *("[1, 2] - a", "a @ a", "np.float32(2) ** a", "list(a.flat)", "copy.deepcopy(a)"),
        *("pickle.loads(pickle.dumps(a))", "numpy.vstack([a, a])", "np.linalg.eigh(a).eigenvalues"),
        *("scipy.linalg.lu_factor(a)[0]", "scipy.linalg.expm(a)", "scipy.signal.lfilter(*a, a)"),
        *("scipy.sparse.csr_array(a) @ a", "a @ scipy.sparse.csr_matrix(a)", "numpy.ma.array(a)"),
        *("scipy.optimize.fsolve(lambda x: a @ x - 1, a[0])", "pd.DataFrame(a)", "pd.Series(a[0])"),
        *(
            "scipy.interpolate.interp1d(*a)(3.5)",
            "pd.Series([1, 2]) * a[0]",
            "a[0] * pd.Series([1, 2])",
        ),
        *("np.random.default_rng(0).permutation(a)", "np.vectorize(str)(a)", "np.unique(a)"),
        *(
            "np.vectorize(lambda x: 0 if x > 3 else x / 2)(a)",
            "np.r_[a[0], 1:3]",
            "np.unique_counts(a)[1]",
        ),
    ],
)
def test_a_buffer_of_plain_data_is_an_array(code):
    def run(np):
        found = eval(
            code,
            {"scipy": scipy, "pd": pd}
            | globals()
            | {"np": np, "a": np.array([[4.0, 2.0], [1.0, 3.0]])},
        )
        return found.__class__, found

    (kind, found), (expected_kind, expected) = during_a_transform(lambda: run(np)), run(numpy)
    assert (kind, repr(found)) == (expected_kind, repr(expected))


def test_the_users_own_arrays_are_not_taken_over():
    data = numpy.zeros(3)

    def f(w):
        np.asarray(data)[0] = 1
        np.reshape(data, (3, 1))[1] = w
        return w

    with pytest.raises(TypeError, match="the array"):
        mg.grad(f)(2.0)
    assert data.tolist() == [1, 0, 0]


@pytest.mark.parametrize(
    "lend",
    [
        numpy.asarray,
        numpy.ravel,
        lambda a: a.view(numpy.recarray),
        lambda a: numpy.asarray(a[1:])[::2],
    ],
)
def test_a_plain_view_is_never_left_behind(lend):
    def f(w, keeps):
        a = np.zeros(3)
        view = lend(a)
        view += 1
        view = view if keeps else None
        a[1] *= w
        return a[1]

    assert mg.grad(f)(2.0, False) == 1
    with pytest.raises(TypeError, match="a plain array shares its memory"):
        mg.grad(f)(2.0, True)


def test_minigrads_scipy_takes_a_buffer_for_plain_data():
    def f(w):
        angles = spatial.distance.cdist(np.eye(2), np.eye(2), "cosine")  # which has no rule
        angles[0, 0] = w
        draw = stats.multivariate_normal(np.zeros(2), np.eye(2)).rvs(random_state=0)
        return angles.sum() * w + 0 * draw.sum()

    assert mg.grad(f)(3.0) == 8


def test_rows_are_never_shuffled_wrongly():
    rng = np.random.default_rng(0)
    with pytest.raises(TypeError, match="permutation"):
        during_a_transform(lambda: rng.shuffle(np.eye(3)))


def test_a_buffer_may_outlive_its_transform():
    kept = during_a_transform(lambda: np.eye(3))
    kept.shape = 9
    assert type(kept * 2) is numpy.ndarray
    slope = mg.compile(mg.grad(lambda w: kept[3:6] @ w), strict=True)
    assert slope(W).tolist() == [0, 1, 0]
    kept[3] = 5
    assert slope(W).tolist() == [5, 1, 0]


@pytest.mark.parametrize("size", [3, 400])
def test_a_work_array_may_be_kept_between_calls(size):
    work = during_a_transform(lambda: np.zeros(size))

    def f(w):
        work[0], work[1:3] = w[0] ** 2, w[1:] ** 2
        return work.sum()

    for w in W, W, 2 * W:
        value, gradient = mg.value_and_grad(f)(w)
        assert (type(value), type(gradient)) == (numpy.float64, numpy.ndarray)
        assert_allclose(gradient, 2 * w)
    assert_array_equal(mg.hessian(f)(W), 2 * np.eye(3), strict=True)


@pytest.mark.parametrize("transform", [mg.grad, mg.jacobian, mg.hessian])
@pytest.mark.parametrize("rest", [lambda x, w: x, lambda x, w: x * w[0]])
def test_a_cached_value_never_gives_a_gradient_of_zero(transform, rest):
    cache = {}

    def f(w):
        return rest(cache.setdefault(tuple(w.round(9)), w @ w), w)

    transform(f)(W)
    with pytest.raises(TypeError, match="kept from an earlier transform"):
        transform(f)(W)


def test_a_nested_result_is_not_taken_for_a_cached_value():
    weight = mg.scalar(1.0)
    slope = mg.grad(lambda x: x * x + weight)(3.0)
    assert mg.grad(lambda x: x * slope)(1.0).item() == 6


def test_a_compiled_transform_may_keep_buffers():
    kept = {}

    def f(w):
        kept["whole"] = np.ones(3)
        kept["part"] = kept["whole"][1:]
        return kept["whole"] @ w

    slope = mg.compile(mg.grad(f), strict=True)
    for _ in range(3):
        slope(W)
        kept["part"] += 1
        assert kept["whole"].tolist() == [1, 2, 2]


@pytest.mark.parametrize("way", WAYS)
def test_no_buffer_is_returned(way):
    f = mg.grad(lambda w: (w, {"grid": np.ones(2)}), has_aux=True)
    f = {"eager": f, "compiled": mg.compile(f, strict=True), "batched": mg.vmap(f)}[way]
    assert type(f(np.ones(2) if way == "batched" else 1.0)[1]["grid"]) is numpy.ndarray


def test_vmap_alone_fills_buffers_in_one_run():
    runs = []

    def rotation(angle):
        runs.append(out := np.eye(3))
        out[:2, :2] = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return out @ np.ones(3)

    found = mg.vmap(rotation)(W)
    assert len(runs) == 1
    assert_allclose(found, [rotation(angle) for angle in W])


def test_another_thread_gets_plain_arrays():
    found = []

    def look():
        (thread := threading.Thread(target=lambda: found.append(np.zeros(2)))).start()
        thread.join()
        return np.zeros(2)

    assert type(during_a_transform(look)) is not numpy.ndarray
    assert type(found[0]) is type(np.zeros(2)) is numpy.ndarray


@pytest.mark.parametrize("width", [2, 200])
def test_threads_may_fill_one_buffer(width):
    def f(w):
        out = np.zeros((16, width))

        def fill(i):
            out[i, 0] = w * i
            out[i, 1:] += w

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(16)))
        return out.sum()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        assert {mg.grad(f)(1.0) for _ in range(40)} == {120 + 16 * (width - 1)}
    finally:
        sys.setswitchinterval(interval)


def test_lists_of_tensors_need_no_transform():
    a, b = mg.scalar(3.0), mg.scalar(4.0)
    (np.linalg.norm([a, b]) + np.array([[a, 1], [2, b]]).trace() + np.full(2, a).sum()).backward()
    assert_allclose([a.grad, b.grad], [3.6, 1.8])


def test_tensors_that_need_no_gradient_become_plain_as_in_numpy():
    w = mg.Tensor(W, requires_grad=True)
    assert type(np.asarray(w.detach())) is numpy.ndarray
    with mg.no_grad():
        assert type(np.array([w, w])) is numpy.ndarray


def test_gradcheck_fills_buffers():
    assert mg.gradcheck(program("a[0, :3] = w**2", np), W)


def test_it_has_numpys_names():
    assert dir(np) == dir(numpy)
    for name in {*numpy.__all__} - {"core", "f2py", "testing", "distutils"}:
        ours, theirs = getattr(np, name), getattr(numpy, name)
        if callable(theirs) and name not in ("vectorize", "test"):
            assert (ours, ours.__doc__, ours.__class__) == (theirs, theirs.__doc__, type(theirs))
            assert pickle.loads(pickle.dumps(ours)) is ours
    assert inspect.signature(np.linspace) == inspect.signature(numpy.linspace)
    assert copy.deepcopy(np.add.reduce) is np.add.reduce
    assert (np.random, np.__version__) == (numpy.random, numpy.__version__)
    assert_array_equal(np.c_[1:3, 3:5], [[1, 3], [2, 4]])


def test_numpys_warnings_point_at_the_users_line():
    code = "import minigrad.numpy as np\nnp.log(0.0)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stderr.startswith("<string>:2: RuntimeWarning")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_broadcast_number_takes_no_tensor():
    def f(x):
        spread = np.broadcast_arrays(1.0, np.ones(3))[0]
        spread[0] = x
        return spread.sum()

    with pytest.raises(TypeError, match="entries share memory"):
        mg.grad(f)(2.0)
