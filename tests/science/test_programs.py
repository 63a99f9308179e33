"""With only their imports changed, programs give NumPy's values and the right gradients."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest

import minigrad as mg
from tests.science import programs

SOURCE = Path(programs.__file__).read_text("utf-8")
SWAPPED = {"__name__": "swapped"}
CHANGED = re.sub(r"^(import|from) (numpy|scipy)", r"\1 minigrad.\2", SOURCE, flags=re.M)
exec(compile(CHANGED, programs.__file__, "exec"), SWAPPED)
NAMES = re.findall(r"^def ([a-z]\w*)", SOURCE, re.M)
# A trace cannot follow SciPy's making of a sparse matrix.
UNCOMPILED = {"diffusion_on_a_sparse_grid"}


def start(name):
    return np.array(inspect.signature(vars(programs)[name]).parameters["p"].default, float)


def differences(f, p, h=1e-6):
    return np.array([(f(p + h * e) - f(p - h * e)) / (2 * h) for e in np.eye(len(p))])


def check(name, value_and_grad, p):
    value, gradient = value_and_grad(p)
    assert type(gradient) is np.ndarray
    np.testing.assert_allclose(value, vars(programs)[name](p), rtol=1e-11)
    np.testing.assert_allclose(gradient, differences(vars(programs)[name], p), 2e-6, 1e-7)


@pytest.mark.parametrize("name", NAMES)
def test_eagerly(name):
    p = start(name)
    value, expected = SWAPPED[name](p), vars(programs)[name](p)
    assert (type(value), value) == (type(expected), pytest.approx(expected, rel=1e-13))
    check(name, mg.value_and_grad(SWAPPED[name]), p)


@pytest.mark.parametrize("name", sorted({*NAMES} - UNCOMPILED))
def test_compiled(name):
    compiled = mg.compile(mg.value_and_grad(SWAPPED[name]), strict=True)
    compiled(start(name))
    check(name, compiled, start(name) * 1.01)
    # SciPy's slope of `expm` may use what a newer NumPy deprecates, and a warning is not replayed.
    assert name == "compartments" or compiled.source


@pytest.mark.parametrize("name", sorted(UNCOMPILED))
def test_the_others_run_uncompiled(name):
    with pytest.warns(RuntimeWarning, match="runs uncompiled"):
        check(name, mg.compile(mg.value_and_grad(SWAPPED[name])), start(name))


@pytest.mark.parametrize("name", ["kinetics", "truss", "heat", "robot_arm", "spectrum"])
def test_hessians(name):
    p, f = start(name), SWAPPED[name]
    np.testing.assert_allclose(mg.hessian(f)(p), differences(mg.grad(f), p), 1e-5, 1e-7)
