"""What cannot carry a gradient names the user's call, and its fix."""

import math
import re

import numpy as np
import pytest
import scipy.integrate
import scipy.linalg
import scipy.signal
import scipy.special
import scipy.stats

import minigrad as mg
import minigrad.numpy

SWAP = "`import minigrad.numpy as np`"
NAMES = {"math": math, "exp": math.exp, "scipy": scipy, "mg": mg}
NAMES |= {"mnp": minigrad.numpy}
NAMES |= {"X": np.ones((2, 2)), "rng": np.random.default_rng(0), "stats": scipy.stats}
ON_NUMPY = [
    ("np.array([w[0], 1.0])", "np.array", SWAP),
    ("np.sin(1) + np.asarray(w, dtype=float)", "np.asarray", SWAP),
    ("np.sum([w[0], w[1]])", "np.sum", SWAP),
    ("np.exp([w[0], w[1]])", "np.exp", SWAP),
    ("np.linalg.norm(\n[w[0], w[1]]\n)", "np.linalg.norm", SWAP),
    ("np.r_[w, 1]", "np.r_", SWAP),
    ("np.full(3, w[0])", "np.full", SWAP),
    ("np.polyfit(X[0], w, 0)", "np.polyfit", SWAP),
    ("np.polynomial.legendre.legval(0.5, w)", "np.polynomial.legendre.legval", SWAP),
    ("np.apply_along_axis(np.sum, 0, w)", "np.apply_along_axis", SWAP),
    ("out = np.zeros(2); out[0] = w[0]", "the array out", SWAP),
    ("out = np.zeros(2); out[:] += w", "the array out", SWAP),
    ("out = np.zeros(2); out += w", "the array out", SWAP),
    ("np.add(w, 1, out=np.zeros(2))", "np.add with a plain array as out=", SWAP),
]
ON_EITHER = [
    ("math.exp(w[0])", "math.exp", "Write np.exp."),
    ("1 + exp(w[0])", "exp", "Write np.exp."),
    ("math.lgamma(w[0])", "math.lgamma", "scipy.special.gammaln"),
    ("float(w[0])", "float", "Leave it out"),
    ("list(map(float, w))", "list", "Leave out float"),
    ("np.float64(w[0])", "np.float64", "Leave it out"),
    ("X.dot(w)", "X.dot", "`X @ t`"),
    ("X.T.dot(w)", "X.T.dot", "`X.T @ t`"),
    ("X.copy().dot(w)", "dot", " @ t`"),
    ("u = X.copy(); u[0] = w", "the array u", "`np.copy(u0)`"),
    ("scipy.linalg.expm(X * w)", "scipy.linalg.expm", "from minigrad.scipy import linalg"),
    ("stats.norm.logpdf(1, w)", "stats.norm.logpdf", "from minigrad.scipy import stats"),
    ("scipy.integrate.odeint(lambda y, t: -y, w, [0, 1])", "scipy.integrate.odeint", "Runge"),
    ("scipy.signal.lfilter([1], [1, 2], w)", "scipy.signal.lfilter", "mg.primitive"),
    ("np.polynomial.Polynomial(w)", "np.polynomial.Polynomial", "polyval"),
    ("np.poly1d(w)", "np.poly1d", "np.polyval"),
    ("rng.normal(w)", "rng.normal", "mean + scale"),
    ("np.random.normal(w)", "np.random.normal", "mean + scale"),
    ("mg.Tensor([w[0], w[1]])", "mg.Tensor", "np.stack"),
    ("'%f' % w[0]", "the operator %", "f-string"),
]


def function(code, module):
    """It has no source file, as in an interactive session."""
    exec("\n ".join(["def f(w):", *code.split("; ")]), names := NAMES | {"np": module})
    return names["f"]


@pytest.mark.parametrize(
    ("module", "code", "call", "fix"),
    [(np, *row) for row in ON_NUMPY + ON_EITHER] + [(minigrad.numpy, *row) for row in ON_EITHER],
)
def test_the_call_and_its_fix(module, code, call, fix):
    with pytest.raises(TypeError, match=f"^{re.escape(call)} .*{re.escape(fix)}"):
        mg.grad(function(code, module))(np.ones(2))


@pytest.mark.parametrize("code", [row[0] for row in ON_NUMPY])
def test_the_advised_import_mends_it(code):
    assert not mg.grad(function(f"{code}; return 0.0", minigrad.numpy))(np.ones(2)).any()


@pytest.mark.parametrize("module", [np, minigrad.numpy])
def test_a_write_with_no_transform_running(module):
    w, out = mg.Tensor([1.0, 2.0], requires_grad=True), module.zeros(2)
    with pytest.raises(TypeError, match=r"array out .*mg.Tensor\(np.zeros\(n\)\)"):
        out += w
    out = mg.Tensor(out)
    out[0] = w[1] ** 2
    out.sum().backward()
    assert w.grad.tolist() == [0, 4]
