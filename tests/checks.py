"""The checks that every op must pass, and finite differences that owe nothing to the engine."""

import numpy as np

import minigrad as mg
from minigrad.engine.sweep import sweep
from minigrad.engine.tensor import handle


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
    jacobians = [np.zeros((out.size, t.size)) for t in tensors]
    for k, unit in enumerate(np.eye(out.size)):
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


def check_rules_on_tensors(f, reference, args):
    def lift(node):
        pairs = zip(node.parents, node.args, strict=True)
        return handle(node), [handle(parent) if parent.tracked else arg for parent, arg in pairs]

    tensors = leaves(args)
    out = f(*tensors)
    seed = np.cos(np.arange(out.size)).reshape(out.shape)
    boxed = sweep(out.node, mg.Tensor(seed, True), [t.node for t in tensors], lift)
    out.backward(seed)
    for t in tensors:
        np.testing.assert_allclose(boxed[t.node].data, t.grad, 1e-12, 1e-14, strict=True)


CHECKS = [
    check_forward,
    check_jacobian,
    check_dtype,
    check_inputs_unchanged,
    check_plain_operands,
    check_rules_on_tensors,
]
