"""minigrad.scipy is SciPy, but for the names that its page lists."""

import os
import pickle
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg
import scipy.optimize
import scipy.sparse.linalg
import scipy.stats

import minigrad as mg
import minigrad.scipy
from minigrad.scipy import linalg, special, stats

PAGE = Path(__file__).parents[2] / "docs/scipy.md"


@pytest.mark.parametrize(
    "name", ["linalg", "special", "stats", "fft", "integrate", "signal", "spatial.distance"]
)
def test_only_the_names_in_the_table_differ(name):
    rows = re.findall(rf"^\| `{name}` \| .* \| (.*) \|$", PAGE.read_text("utf-8"), re.M)
    ours, theirs = import_module(f"minigrad.scipy.{name}"), import_module(f"scipy.{name}")
    names = [x for x in ours.__all__ if x in vars(ours)]
    differing = {x for x in names if getattr(ours, x) is not getattr(theirs, x)}
    assert differing == set(re.findall("`(.*?)`", " ".join(rows)))


def test_other_modules_are_scipys():
    from minigrad.scipy.optimize import minimize
    from minigrad.scipy.sparse.linalg import spsolve

    assert (minimize, spsolve) == (scipy.optimize.minimize, scipy.sparse.linalg.spsolve)
    assert minigrad.scipy.sparse is scipy.sparse
    assert minigrad.scipy.spatial.distance.__name__ == "minigrad.scipy.spatial.distance"
    assert linalg.lapack is scipy.linalg.lapack
    with pytest.raises(ModuleNotFoundError, match=r"scipy\.nothing"):
        import_module("minigrad.scipy.nothing")


def test_distributions_are_scipys_own_kind_and_leave_those_alone():
    frozen = pickle.loads(pickle.dumps(stats.gamma(2, scale=3)))
    real = scipy.stats.gamma(2, scale=3)
    assert type(frozen) is type(real)
    assert frozen.rvs(random_state=0) == real.rvs(random_state=0)
    assert mg.grad(frozen.logpdf)(1.0) == pytest.approx(2 / 3)
    assert stats.gamma.fit([1, 2, 4], floc=0) == scipy.stats.gamma.fit([1, 2, 4], floc=0)
    assert "logpdf" not in {*vars(scipy.stats.gamma), *vars(real.dist)}
    assert pickle.loads(pickle.dumps(special.erf)) is special.erf


def test_calls_without_tensors_are_scipys():
    a = np.array([[0, 1j], [2, 0]])
    assert np.array_equal(linalg.sqrtm(a), scipy.linalg.sqrtm(a))
    with pytest.raises(ValueError, match="infs or NaNs"):
        linalg.cholesky([[np.nan]])


@pytest.mark.parametrize("switch", ["", "1"])
def test_scipys_own_ufuncs_take_tensors(switch):
    code = """if True:
        import numpy as np, minigrad as mg
        from scipy.special import erf, expit, j1, xlogy
        f = lambda x: expit(x) + 0 * erf(x) + j1(x) + xlogy(np.array([2.0]), x + 1)[0]
        print(mg.grad(f)(0.0), mg.compile(mg.grad(f), strict=True)(0.0))
    """
    environment = os.environ | {"SCIPY_ARRAY_API": switch}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed.split() == ["2.75", "2.75"]
