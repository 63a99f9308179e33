"""The checks that every op must pass, and finite differences that owe nothing to the engine."""

import sys
from contextlib import contextmanager
from unittest import mock

import numpy as np

import minigrad as mg
from minigrad.core.arrays import unnest
from minigrad.engine import jacobians
from minigrad.engine.batches import vmap
from minigrad.engine.batches.batch import Level
from minigrad.engine.batches.forms import batched
from minigrad.rules.layouts import laid_like


def leaves(args, dtype=None):
    return [mg.Tensor(arg, requires_grad=True, dtype=dtype) for arg in args]


def gradient(f, *args):
    """The gradient of sum(f) for each argument, or for the only one."""
    tensors = leaves(args)
    f(*tensors).sum().backward()
    return tensors[0].grad if len(args) == 1 else [t.grad for t in tensors]


def numeric_jacobians(f, args, step=1e-4):
    """Five-point central differences, as an (outputs, inputs) matrix for each argument."""
    jacobians = []
    for i, arg in enumerate(args):
        jacobian = np.zeros((np.size(f(*args)), np.size(arg)))
        for j, unit in enumerate(np.eye(np.size(arg))):
            for shift, weight in (1, 8), (-1, -8), (2, -1), (-2, 1):
                moved = arg + shift * step * unit.reshape(np.shape(arg))
                jacobian[:, j] += weight * np.ravel(f(*args[:i], moved, *args[i + 1 :]))
        jacobians.append(jacobian / (12 * step))
    return jacobians


def engine_jacobians(f, args):
    tensors = leaves(args)
    out = f(*tensors)
    jacobians = [np.zeros((np.size(out), t.size)) for t in tensors]
    for k, unit in enumerate(np.eye(out.size) if getattr(out, "requires_grad", False) else []):
        out.backward(unit.reshape(out.shape))
        for t, jacobian in zip(tensors, jacobians, strict=True):
            if t.grad is not None:
                jacobian[k], t.grad = np.ravel(t.grad), None
    return jacobians


def assert_close_to_differences(exact, numeric, scale):
    # The absolute part is the rounding error of differences of values of size `scale`.
    np.testing.assert_allclose(exact, numeric, rtol=1e-6, atol=1e-10 * max(1, scale))


def check_forward(f, reference, args):
    out, expected = f(*leaves(args)), reference(*args)
    assert isinstance(out, mg.Tensor)
    np.testing.assert_allclose(out.data, expected, rtol=1e-12, atol=1e-14, strict=True)


def check_jacobian(f, reference, args):
    scale = np.max(np.abs(reference(*args)), initial=0)
    pairs = zip(engine_jacobians(f, args), numeric_jacobians(reference, args), strict=True)
    for exact, numeric in pairs:
        assert_close_to_differences(exact, numeric, scale)


def check_dtype(f, reference, args):
    tensors = leaves(args, np.float32)
    out = f(*tensors)
    assert out.dtype == reference(*(arg.astype(np.float32) for arg in args)).dtype
    out.backward(np.ones(out.shape))
    for t in tensors:
        assert t.grad is None or (t.grad.dtype, t.grad.shape) == (np.float32, t.shape)


def check_inputs_unchanged(f, reference, args):
    before, tensors = [arg.copy() for arg in args], leaves(args)
    out = f(*tensors)
    seed, value = np.ones(out.shape), np.array(out.data)
    out.backward(seed)
    for arg, t, original in zip(args, tensors, before, strict=True):
        assert np.array_equal(arg, original)
        assert np.array_equal(t.data, original)
    assert np.array_equal(out.data, value)
    assert (seed == 1).all()


def check_plain_operands(f, reference, args):
    """A gradient is the same when the other operands are plain arrays."""
    for i, expected in enumerate(engine_jacobians(f, args) if len(args) > 1 else []):

        def of_one(x, i=i):
            return f(*args[:i], x, *args[i + 1 :])

        np.testing.assert_allclose(engine_jacobians(of_one, [args[i]])[0], expected, 1e-12, 1e-14)


def probe(shape, phase):
    """An array with no pattern that could hide a mistake."""
    return np.cos(phase + 1.7 * np.arange(np.prod(shape))).reshape(shape)


def check_jvp_against_vjp(f, reference, args):
    """u·(J v) = (u J)·v, and u J is what `backward` gives."""
    vs = [probe(arg.shape, k) for k, arg in enumerate(args)]
    out, pushed = mg.jvp(f, args, vs)
    u, tensors = probe(out.shape, 0.5), leaves(args)
    pulled = mg.vjp(f, *args)[1](u)
    f(*tensors).backward(u)
    for t, share in zip(tensors, pulled, strict=True):
        assert np.array_equal(share, 0 * t.data if t.grad is None else t.grad)
    total = sum(np.sum(share * v) for share, v in zip(pulled, vs, strict=True))
    np.testing.assert_allclose(np.sum(u * pushed), total, rtol=1e-10, atol=1e-12)


def check_second_order(f, reference, args):
    """The derivative of a gradient along a direction, with every other output left out."""
    numbers, shape = range(len(args)), np.shape(reference(*args))
    used = (np.arange(np.prod(shape)) % 2 == 0).reshape(shape)
    vs, u = [probe(arg.shape, k) for k, arg in enumerate(args)], probe(shape, 0.5)

    def first(t):
        def loss(*xs):
            out = f(*xs)
            return np.sum((out * (u + out / 4))[used])

        grads = mg.grad(loss, numbers)(*(arg + t * v for arg, v in zip(args, vs, strict=True)))
        return np.concatenate(grads, axis=None)

    value, slope = mg.jvp(first, (0.0,), (1.0,))
    np.testing.assert_allclose(value, first(0.0), rtol=1e-11, atol=1e-13)
    (numeric,) = numeric_jacobians(first, [0.0], step=3e-5)
    assert_close_to_differences(slope, numeric[:, 0], 10 * np.max(np.abs(value), initial=0))


@contextmanager
def without_falling_back(unless="no such text"):
    """Fail if vmap or a Jacobian has to give a batch up, which would hide a wrong form."""

    def strictly(size, work):
        with Level(size, batched) as level:
            try:
                result = work(level)
            except TypeError as error:
                if unless in str(error):
                    return None
                raise
        assert not level.has_failed
        return (result,)

    with (
        mock.patch.object(vmap, "at_once", strictly),
        mock.patch.object(jacobians, "at_once", strictly),
    ):
        yield


def check_batched(f, reference, args):
    """A batch gives each sample's value and gradient, and a Jacobian each row."""
    samples = [[arg * (1 + k / 50) for arg in args] for k in range(3)]
    u, numbers = probe(np.shape(reference(*args)), 0.5), range(len(args))
    both = mg.value_and_grad(lambda *xs: (np.sum(u * (y := f(*xs))), y), numbers, has_aux=True)
    for axes in dict.fromkeys(
        [(0,) * len(args), (0, *[None] * (len(args) - 1)), (*[None] * (len(args) - 1), 0)]
    ):
        rows = [
            [x if axis == 0 else arg for x, arg, axis in zip(xs, args, axes, strict=True)]
            for xs in samples
        ]
        given = [
            np.stack(xs) if axis == 0 else xs[0] for *xs, axis in zip(*rows, axes, strict=True)
        ]
        (_, values), grads = mg.vmap(both, axes)(*given)
        tensors = leaves(given)
        (mg.vmap(f, axes)(*tensors) * u).sum().backward()
        for k, row in enumerate(rows):
            (_, value), expected = both(*row)
            for found, wanted in zip([values, *grads], [value, *expected], strict=True):
                np.testing.assert_allclose(found[k], wanted, 1e-9, 1e-11, strict=True)
        for t, axis, each in zip(tensors, axes, grads, strict=True):
            found = 0 * t.data if t.grad is None else t.grad
            np.testing.assert_allclose(found, each if axis == 0 else each.sum(0), 1e-9, 1e-11)
    for found, rows in zip(mg.jacobian(f, numbers)(*args), engine_jacobians(f, args), strict=True):
        np.testing.assert_allclose(np.reshape(found, rows.shape), rows, 1e-9, 1e-11)


LAYOUTS = np.array, lambda x: np.array(x, order="F"), lambda x: np.stack([x, x], -1)[..., 0]


class _Number:
    def __init__(self, x):
        self.x = x

    def __eq__(self, expected):
        is_array = isinstance(self.x, mg.Tensor) and not self.x.is_number()
        return not is_array or isinstance(expected.x, np.ndarray)


def memory_of(result, inputs):
    """Say what a write to `result`, or to a reshape of it, would reach."""
    if isinstance(result, list | tuple):
        return [memory_of(part, inputs) for part in result]
    if np.size(result) < 2:  # `+=` must not write into what is a number in NumPy
        return np.shape(result) or _Number(result)
    value = result.plain() if isinstance(result, mg.Tensor) else result
    try:
        result[...] = np.copy(result)
    except (ValueError, DeprecationWarning):  # NumPy is closing `broadcast_arrays` to writes
        is_writable = False
    else:
        is_writable = True
    return {
        "is": [result is x for x in inputs],
        "views": [np.shares_memory(result, x) for x in inputs],
        "writable": is_writable,
        "order": np.argsort(
            [abs(k) for k, n in zip(value.strides, value.shape, strict=True) if n > 1]
        ).tolist(),
        "contiguous": value.flags.forc,
    }


def _with_imaginary_part(x, like):
    """A transform takes only the real part."""
    if np.isrealobj(like):
        return x
    return laid_like(x + like.imag * 1j, like) if like.ndim else x + like.imag * 1j


def assert_aliases_alike(f, reference, args):
    for layout in LAYOUTS:
        arrays = [layout(arg) if np.ndim(arg) else arg[()] for arg in args]
        found = []

        def look(*xs, found=found, arrays=arrays):
            xs = [_with_imaginary_part(x, like) for x, like in zip(xs, arrays, strict=True)]
            found.append(memory_of(f(*xs), xs))
            return 0.0

        mg.vjp(look, *map(np.real, arrays))
        expected = memory_of(reference(*arrays), arrays)
        assert found[0] == expected, f"{f} for strides {[np.asarray(x).strides for x in arrays]}"


def check_aliasing(f, reference, args):
    """Results are views, read-only or new as in NumPy. So are those of its np.* calls."""
    calls, dispatch = [], mg.Tensor.__array_function__

    def spy(self, function, types, given, options):
        if (
            sys._getframe(1 + isinstance(function, np.ufunc))
            .f_globals["__name__"]
            .startswith("tests")
        ):
            calls.append((function, given, options))
        return dispatch(self, function, types, given, options)

    with mock.patch.object(mg.Tensor, "__array_function__", spy):
        f(*leaves(args))
    for function, given, options in calls if f is reference else []:
        tensors = [x for x in unnest([given, *options.values()]) if isinstance(x, mg.Tensor)]

        def call(*xs, function=function, given=given, options=options):
            xs = iter(xs)

            def filled(x):
                if isinstance(x, list | tuple):
                    return type(x)(map(filled, x))
                return next(xs) if isinstance(x, mg.Tensor) else x

            return function(*filled(given), **{key: filled(x) for key, x in options.items()})

        call.__qualname__ = function.__name__
        assert_aliases_alike(call, call, [np.array(x.data) for x in tensors])
    if f is reference:
        assert_aliases_alike(f, reference, args)


CHECKS = [
    check_forward,
    check_jacobian,
    check_dtype,
    check_inputs_unchanged,
    check_plain_operands,
    check_jvp_against_vjp,
    check_second_order,
]
