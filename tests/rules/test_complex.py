"""Complex values between real inputs and a real result."""

import copy
import pickle

import numpy as np
import pytest
import scipy.special
from numpy import fft, linalg

import minigrad as mg
from tests import checks
from tests.checks import probe

OMEGA, GRID = np.linspace(0.5, 3, 4), np.linspace(0, 2 * np.pi, 6, endpoint=False)
X = np.array([0.7, 1.3, 0.4])


def circuit(p):
    impedance = p[0] + 1j * OMEGA * p[1] + 1 / (1j * OMEGA * p[2])
    return np.sum(np.abs(1 / impedance - 0.2j) ** 2 + np.unwrap(np.angle(impedance)))


def split_steps(p):
    k, psi = fft.fftfreq(6, p[2]), np.exp(-((GRID - 3 * p[0]) ** 2)).astype(complex)
    for _ in range(2):
        psi *= np.exp(-1j * p[1] * abs(psi) ** 2)
        psi = fft.ifft(np.exp(-1j * k**2) * fft.fft(psi))
    return np.real(np.vdot(psi, GRID * psi))


def coating(p):
    total, indices = np.eye(2), [1.5 + 0.1j * p[2], 0.8]
    for n, depth in zip(indices, p, strict=False):
        delta = n * depth * np.cos(np.arcsin(1.2 * p[0] / n + 0j))
        layer = np.zeros_like(p, complex, shape=(2, 2))
        layer[0, 0] = layer[1, 1] = np.cos(delta)
        layer[0, 1], layer[1, 0] = 1j * np.sin(delta) / n, 1j * n * np.sin(delta)
        total = total @ layer
    return abs(total[1, 0] / total[0, 0]) ** 2


def spin(p):
    pauli = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
    energies, v = linalg.eigh(np.tensordot(p, pauli, 1))
    return abs((v * np.exp(-1j * energies) @ v.conj().T)[0, 1]) ** 2 + energies[0]


def filled(p):
    """Long enough to be kept in pieces."""
    z = np.zeros_like(p, complex, shape=400)
    parts = z.real, z[:9].imag
    for k in range(1, 4):
        z[k] = z[k - 1] * 1j + np.exp(1j * p[k - 1])
        z.imag[k + 1] = z.real[k] * p[0]
        z[k + 1] *= parts[0][k] + parts[1][k]
    return np.sum(abs(z[:5] + 1) ** 3) + parts[0].sum()


def long_sums(p):
    z = np.exp(1j * p[0] * np.linspace(0, 1, 5000))
    return abs(np.cumsum(z)[-1] / 5000 + np.cumprod(z ** (p[1] / 5000))[-1]) * p[2]


def spectral_radius(p):
    return np.abs(linalg.eigvals(np.diag(p[1:], 1) + np.outer(p, [1, -2, 1]).T)).max()


PROGRAMS = circuit, split_steps, coating, spin, filled, long_sums, spectral_radius


@pytest.mark.parametrize("f", PROGRAMS)
def test_programs(f):
    for check in checks.check_forward, checks.check_jacobian, checks.check_second_order:
        check(f, f, [X])
    rows = np.stack([X, 1.01 * X])
    expected = [mg.grad(f)(x) for x in rows]
    np.testing.assert_allclose(mg.vmap(mg.grad(f))(rows), expected, 1e-9)
    for backend in "numpy", "native":
        compiled = mg.compile(mg.grad(f), backend=backend, strict=True)
        np.testing.assert_allclose([compiled(x) for x in rows], expected, 1e-9)
    assert mg.gradcheck(f, X)


@pytest.mark.parametrize("f", [circuit, split_steps, spin, spectral_radius])
def test_third_derivatives(f):
    third = mg.jacobian(mg.hessian(f))(X)
    (numeric,) = checks.numeric_jacobians(mg.hessian(f), [X], 1e-3)
    np.testing.assert_allclose(third.reshape(9, 3), numeric, 1e-6, 1e-7)


def test_a_power_spectrum_is_smooth_at_zero():
    spectrum = fft.rfft(np.eye(4), axis=0)
    hessian = mg.hessian(lambda x: np.sum(np.abs(fft.rfft(x)) ** 2))(np.zeros(4))
    np.testing.assert_allclose(hessian, 2 * (spectrum.conj().T @ spectrum).real, atol=1e-14)
    hessian = mg.hessian(lambda x: linalg.norm(fft.fft(x)) ** 2)(np.zeros(4))
    np.testing.assert_allclose(hessian, 8 * np.eye(4), atol=1e-14)


def test_the_cusp_of_abs_is_loud_in_a_second_derivative():
    def f(x):
        return np.cosh(abs(x * (1 + 1j)))

    assert mg.grad(f)(0.0) == 0
    with pytest.warns(RuntimeWarning, match="NaN: it began in absolute"):
        assert np.isnan(mg.grad(mg.grad(f))(0.0))


@pytest.mark.parametrize("side", [0.0, -0.0])
@pytest.mark.parametrize("x", [-2.5, 2.5])
@pytest.mark.parametrize(
    "op",
    [np.sqrt, np.log, np.arcsin, np.arccos, np.arccosh, np.arctanh, np.arctan, np.arcsinh],
)
def test_on_a_branch_cut_the_slope_is_that_of_the_values_side(op, x, side):
    def f(x):
        z = np.zeros_like(x, complex)
        z.real, z.imag = (side, x) if op in (np.arctan, np.arcsinh) else (x, side)
        return np.stack([op(z).real, op(z).imag])

    checks.check_jacobian(f, f, [np.array([x])])
    checks.check_second_order(f, f, [np.array([x])])


def test_unselected_entries_do_not_count():
    def f(x):
        return np.sum(np.where(x != 0, np.sqrt(x * 1j), 0).imag) + fft.fft(x)[1].real

    np.testing.assert_allclose(mg.grad(f)(np.array([0.0, 2.0])), [1, 0.25 - 1])
    with pytest.warns(RuntimeWarning, match="it began in sqrt"):
        mg.grad(lambda x: np.sqrt(x * 1j).real)(0.0)


def test_products_and_determinants_that_leave_the_range_of_floats():
    turn, x = np.exp(0.3j), np.array([1e-200, 1e-200, 1e250])
    slopes = mg.grad(lambda x: np.prod(x * turn).real)(x)
    np.testing.assert_allclose(slopes, np.cos(0.9) * np.array([1e50, 1e50, 0]))
    singular = np.array([[1, 2j], [1j, -2]])
    assert mg.grad(lambda t: linalg.det(singular + t * np.eye(2, k=1)).imag)(0.0) == pytest.approx(
        -1
    )


def test_complex64_stays_so_and_its_sums_do_not_drift():
    x = mg.Tensor(np.float32([1, 2]), requires_grad=True)
    z = x * 1j
    assert z.dtype == (1j * x[0]).dtype == fft.fft(x).dtype == np.complex64
    (z * np.full((10**6, 2), 0.1, np.float32)).imag.sum().backward()
    np.testing.assert_allclose(x.grad, np.float32([1e5, 1e5]), 1e-6, strict=True)


def test_the_gradient_of_a_complex_intermediate():
    z = 1j * mg.scalar(2.0) + 1
    (3 * z.real + 4 * z.imag).backward()
    assert z.grad == 3 - 4j


def tracked():
    return mg.Tensor(X, requires_grad=True) * 1j


@pytest.mark.parametrize(
    "act",
    [
        lambda: mg.Tensor(1j),
        lambda: mg.scalar(1j),
        lambda: mg.Tensor(X, dtype=complex),
        lambda: mg.grad(abs)(1j),
        lambda: mg.jacobian(abs)(tracked()),
        lambda: mg.jvp(abs, [X], [X * 1j]),
        lambda: mg.gradcheck(abs, X * 1j),
        lambda: setattr(tracked().detach(), "requires_grad", True),
    ],
)
def test_a_complex_input_is_refused(act):
    with pytest.raises(TypeError, match="pass its two parts"):
        act()


@pytest.mark.parametrize(
    "act",
    [
        lambda: tracked().sum().backward(),
        lambda: tracked().backward(X),
        lambda: mg.grad(lambda x: x * 1j)(1.0),
        lambda: mg.grad(lambda x: 1j)(1.0),
        lambda: mg.jacobian(lambda x: [x, fft.fft(x)])(X),
        lambda: mg.jvp(fft.fft, [X], [X]),
        lambda: mg.vmap(mg.grad(lambda x: x * 1j))(X),
        lambda: mg.gradcheck(fft.fft, X),
        lambda: mg.explain(tracked().sum()),
    ],
)
def test_a_complex_result_is_refused(act):
    with pytest.raises(TypeError, match=r"a result must be real.*\.real"):
        act()


def test_complex_values_do_not_slip_into_real_ones():
    w = mg.Tensor(X, requires_grad=True)
    for act in (
        lambda: setattr(w, "data", X * 1j),
        lambda: setattr(w, "grad", X * 1j),
        lambda: (w * 1).backward(X * 1j),
        lambda: (w * 1).__imul__(1j),
        lambda: mg.relu(tracked()),
        lambda: np.interp(tracked(), X, X),
    ):
        with pytest.raises(TypeError, match=r"complex|real"):
            act()
    with pytest.raises(TypeError, match=r"x \+ 1j \* y"):
        complex(w[0], w[1])
    with pytest.warns(np.exceptions.ComplexWarning):  # as in NumPy
        assert mg.grad(lambda x: (x * (2 + 1j)).astype(float))(1.0) == 2


def test_an_untracked_complex_tensor_is_a_constant():
    z = tracked().detach()
    for twin in copy.deepcopy(z), pickle.loads(pickle.dumps(z)):
        assert complex(twin[0]) == 0.7j
    assert mg.grad(lambda x: (x * z)[0].imag)(2.0) == 0.7
    assert np.array_equal(mg.grad(lambda x: (x, x * z), has_aux=True)(1.0)[1], X * 1j)


def faddeeva_rule(g, w, z):
    return g * (2j / np.sqrt(np.pi) - 2 * z * w)


def test_a_users_op_must_say_that_it_takes_complex_numbers():
    def voigt(op):
        return lambda x: op(x + x[::-1] * 1j).real

    for op in mg.primitive(scipy.special.wofz, faddeeva_rule), mg.primitive(abs, faddeeva_rule):
        with pytest.raises(TypeError, match="allow_complex=True"):
            mg.jacobian(voigt(op))(X)
    wofz = mg.primitive(scipy.special.wofz, faddeeva_rule, allow_complex=True)
    for op in wofz, pickle.loads(pickle.dumps(wofz)):
        checks.check_jacobian(voigt(op), voigt(scipy.special.wofz), [X])
        checks.check_second_order(voigt(op), voigt(scipy.special.wofz), [X])


HERMITIAN = np.array([[1, 2j, 1], [-2j, 0, 1 + 1j], [1, 1 - 1j, 3]])


@pytest.mark.parametrize("vectors", [lambda a: linalg.eigh(a)[1], lambda a: linalg.svd(a)[0]])
def test_a_result_that_depends_on_an_arbitrary_phase_is_refused(vectors):
    def entry(x):
        return vectors(HERMITIAN + np.diag(x))[1, 0]

    for derivative in mg.grad, lambda f: mg.compile(mg.grad(f)):
        with pytest.raises(ValueError, match="phase"):
            derivative(lambda x: entry(x).real)(X)
    assert mg.gradcheck(lambda x: abs(entry(x)), X, order=2)


def test_a_derivation_takes_the_real_part():
    r, x = mg.scalar(3.0, "R"), mg.scalar(4.0, "X")
    z = (r + 1j * x).named("Z")
    lines = str(mg.explain(abs(z).named("y"))).splitlines()
    assert lines[0].endswith("0.6−0.8·i")
    assert lines[1:3] == ["∂y/∂R = Re(∂y/∂Z) = 0.6", "∂y/∂X = Re(∂y/∂Z·i) = 0.8"]
    for out in abs(z), z:
        mg.draw(out)


def test_a_wrong_answer_is_found_but_not_marked():
    with pytest.raises(mg.GradientError, match="no slip was looked for"):
        mg.gradcheck(lambda x: abs(np.exp(1j * x) + x), 0.3, against=lambda x: 2 * x)


def test_a_transform_of_a_stack_keeps_its_unused_rows_apart():
    x = probe((2, 4), 0) * [[1], [np.nan]]
    slopes = mg.grad(lambda x: np.sum(abs(fft.rfft(x))[0] ** 2))(x)
    assert np.isfinite(slopes).all()
    assert not slopes[1].any()
