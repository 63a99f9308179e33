"""Three orders of derivatives against mpmath, also at 0 and far out."""

import mpmath as mp
import numpy as np
import pytest

import minigrad as mg
from minigrad.rules.special import SCIPY
from minigrad.scipy import special
from tests.rules.test_nasty_numbers import UNARY


def spherical(f, n):
    return lambda x: mp.sqrt(mp.pi / (2 * x)) * f(n + 0.5, x)


def ive(v, x):
    return mp.besseli(v, x) * mp.exp(-abs(x))


def kve(v, x):
    return mp.besselk(v, x) * mp.exp(x)


def betaln(a, b):
    return mp.loggamma(a) + mp.loggamma(b) - mp.loggamma(a + b)


def t_cdf(df, x):
    return 0.5 + x * mp.hyp2f1(0.5, (df + 1) / 2, 1.5, -x * x / df) / mp.beta(0.5, df / 2) / df**0.5


X = object()  # the argument that varies
REGULAR, SINGULAR, SCALED = [0, 1e-8, -2.5, 40], [1e-8, 0.7, 60], [1e-3, 3, 24, 29, 1e8]
# name, arguments, the function in mpmath, points
CASES = [
    ("expm1", [X], mp.expm1, [1e-12, -40]),
    ("log1p", [X], mp.log1p, [1e-12, 1e30]),
    ("erfi", [X], mp.erfi, [0, 9]),
    ("erfcx", [X], lambda x: mp.exp(x * x) * mp.erfc(x), [-20, 0, 1.99, 2.01, 30, 1e9]),
    ("erfinv", [X], mp.erfinv, [0, -0.3, 1 - 1e-12]),
    ("erfcinv", [X], lambda y: mp.erfinv(1 - y), [1e-20, 1, 1.9]),
    ("ndtri", [X], lambda p: mp.sqrt(2) * mp.erfinv(2 * p - 1), [1e-20, 0.3, 1 - 1e-9]),
    ("log_ndtr", [X], lambda x: mp.log1p(-mp.ncdf(-x)), [-3, 0, 2, 30, 1e3]),
    ("log_ndtr", [X], lambda x: mp.log(mp.ncdf(x)), [-40, -1e3, -1e8]),
    ("xlogy", [X, 0.3], lambda x, y: x * mp.log(y), [0, 2]),
    ("xlogy", [2, X], lambda x, y: x * mp.log(y), SINGULAR),
    ("xlog1py", [2, X], lambda x, y: x * mp.log1p(y), [0, -0.99]),
    ("entr", [X], lambda x: -x * mp.log(x), SINGULAR),
    ("rel_entr", [X, 1e-9], lambda x, y: x * mp.log(x / y), SINGULAR),
    ("exp1", [X], mp.e1, SINGULAR),
    ("expi", [X], mp.ei, [-30, 1e-8, 30]),
    ("loggamma", [X], mp.loggamma, SINGULAR),
    ("betaln", [X, 2], betaln, [1e-8, 3, 31, 33, 1e12]),
    ("beta", [0.5, X], mp.beta, [-1.3, 3, 1e12]),
    ("poch", [X, 0.5], mp.rf, [0.1, 1e4]),
    ("poch", [3, X], mp.rf, [0, 7]),
    ("gammainc", [2.5, X], lambda a, x: mp.gammainc(a, 0, x, regularized=True), SINGULAR),
    ("gammaincc", [900, X], lambda a, x: mp.gammainc(a, x, regularized=True), [800, 1400]),
    ("betainc", [0.5, 30, X], lambda a, b, x: mp.betainc(a, b, 0, x, True), [1e-9, 0.4]),
    ("betaincc", [3, 2.5, X], lambda a, b, x: mp.betainc(a, b, x, 1, True), [0.1, 1 - 1e-9]),
    ("stdtr", [4, X], t_cdf, [0, -1e3, 2]),
    *[(f"j{v}", [X], lambda x, v=v: mp.besselj(v, x), REGULAR) for v in (0, 1)],
    *[(f"i{v}", [X], lambda x, v=v: mp.besseli(v, x), REGULAR) for v in (0, 1)],
    *[(f"y{v}", [X], lambda x, v=v: mp.bessely(v, x), [1e-8, 2]) for v in (0, 1)],
    *[(f"k{v}", [X], lambda x, v=v: mp.besselk(v, x), [1e-8, 2]) for v in (0, 1)],
    *[(f"i{v}e", [X], lambda x, v=v: ive(v, x), [*SCALED, -3, -50]) for v in (0, 1)],
    *[(f"k{v}e", [X], lambda x, v=v: kve(v, x), [0.5, 1e8]) for v in (0, 1)],
    ("jv", [2, X], mp.besselj, REGULAR),
    ("jv", [-0.25, X], mp.besselj, SINGULAR),
    ("iv", [3, X], mp.besseli, REGULAR),
    ("ive", [3, X], ive, [0, 33, 35, -1e5]),
    ("yv", [0.25, X], mp.bessely, SINGULAR),
    ("kv", [1.5, X], mp.besselk, SINGULAR),
    ("kve", [1.25, X], kve, SCALED),
    ("yn", [2, X], mp.bessely, [3]),
    ("kn", [2, X], mp.besselk, [3]),
    ("spherical_jn", [0, X], lambda n, x: mp.sinc(x), REGULAR),
    ("spherical_in", [1, X], lambda n, x: x / 3 * mp.hyp0f1(2.5, x * x / 4), REGULAR),
    ("spherical_yn", [2, X], lambda n, x: spherical(mp.bessely, n)(x), SINGULAR),
    ("spherical_kn", [0, X], lambda n, x: spherical(mp.besselk, n)(x), SINGULAR),
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0])
def test_derivatives(case):
    name, args, exact, points = case

    def of(f, number=float):
        return lambda x: f(*(x if arg is X else number(arg) for arg in args))

    for x in points:
        f, h = of(getattr(special, name), lambda arg: arg), mp.ldexp(abs(x) or 1, -60)
        with mp.workprec(330):
            y = [of(exact, mp.mpf)(x + k * h) for k in (-1.5, -0.5, 0.5, 1.5)]
            slopes = [float(mp.fsum(d := np.diff(y, n)) / len(d) / h**n) for n in (1, 2, 3)]
        for n, slope in enumerate(slopes):
            f = mg.grad(f)
            # Far out, a third derivative is what is left of terms like f″/x.
            room = 1e-13 * abs(slopes[1] / max(abs(x), 1)) * (n == 2) + 1e-30 * (abs(slope) < 1e-30)
            assert abs(f(float(x)) - slope) <= 1e-10 * abs(slope) + room, (x, n + 1)
        if 1e-30 < abs(slopes[0]) < 1e30 and float(np.float32(x)) == x:
            single = mg.grad(of(getattr(special, name), lambda arg: arg))(np.float32(x))
            assert single == pytest.approx(slopes[0], rel=2e-6, abs=0)


def test_every_ufunc_is_judged():
    assert set(SCIPY) <= {"wofz", *(case[0] for case in CASES)} | {
        getattr(f, "__name__", "") for f in UNARY
    }


@pytest.mark.parametrize(("f", "y"), [(special.xlogy, 0.0), (special.xlog1py, -1.0)])
def test_a_factor_of_0_hides_the_logarithm_but_keeps_its_own_slope(f, y):
    assert mg.grad(f, 1)(0.0, y) == mg.grad(mg.grad(f, 1), 1)(0.0, y) == 0
    assert mg.grad(mg.grad(f, 1))(0.0, y + 4) == 0.25
    with pytest.warns(RuntimeWarning, match="inf"):
        assert mg.grad(mg.grad(f, 1))(0.0, y) == np.inf


def test_the_kink_of_a_scaled_function():
    assert (mg.grad(special.i0e)(0.0), mg.grad(special.i1e)(0.0)) == (0, 0.5)
    with pytest.warns(RuntimeWarning, match="NaN"):
        assert np.isnan(mg.grad(mg.grad(special.i0e))(0.0))


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (lambda a: special.gammainc(a, 1), "gammainc has no gradient rule for its shape"),
        (lambda b: special.betainc(1, b, 0.5), "betainc .* shape parameter b"),
        (lambda v: special.kv(v, 1), "kv has no gradient rule for its order"),
    ],
)
def test_a_parameter_without_a_slope_is_refused(f, message):
    with pytest.raises(TypeError, match=message):
        mg.grad(f)(2.0)


def test_logsumexp_with_a_weight_of_0():
    hidden = mg.grad(lambda a: special.logsumexp(a, b=[0, 2]))(np.array([1e4, 1.0]))
    assert hidden.tolist() == [0, 1]
    slopes = mg.grad(lambda b: special.logsumexp([1, 0], b=[b[0], b[1]]))(np.array([0.0, 2.0]))
    np.testing.assert_allclose(slopes, [np.e / 2, 0.5])


@pytest.mark.parametrize("z", [0, 2 + 1j, 49.9, 50.1, 1e9 + 1j, 70j, 60 - 1j, 3 - 2j])
def test_the_slope_of_the_faddeeva_function(z):
    with mp.workdps(80):
        exact = complex(mp.diff(lambda z: mp.exp(-z * z) * mp.erfc(-1j * z), mp.mpc(z)))
    parts = mg.jacobian(lambda t: np.stack([(w := special.wofz(z + t + 0j)).real, w.imag]))(0.0)
    assert complex(*parts) == pytest.approx(exact, rel=1e-10, abs=0)
