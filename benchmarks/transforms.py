"""Derivatives of NumPy code, beside HIPS autograd."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy

from benchmarks.harness import Case, Step

TIMES = numpy.linspace(0, 5, 2000)


def rosenbrock(np: Any, x: Any) -> Any:
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def damped_wave(np: Any, p: Any) -> Any:
    return p[0] * np.exp(-p[1] * TIMES) * np.cos(p[2] * TIMES)


def _step(library: str, arrays: str, transform: str, f: Any, size: int) -> Step:
    derivative = getattr(import_module(library), transform)(partial(f, import_module(arrays)))
    return partial(derivative, numpy.linspace(0.5, 1.5, size))


def _case(title: str, *problem: Any) -> Case:
    contenders: Any = {
        "minigrad": partial(_step, "minigrad", "numpy", *problem),
        "autograd": partial(_step, "autograd", "autograd.numpy", *problem),
    }
    return Case(title, contenders, "autograd", 0.5)


CASES = [
    _case("Jacobian, 2000 × 3", "jacobian", damped_wave, 3),
    _case("Rosenbrock gradient, 100 dimensions", "grad", rosenbrock, 100),
    _case("Rosenbrock Hessian, 100 dimensions", "hessian", rosenbrock, 100),
]
