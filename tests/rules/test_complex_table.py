"""Every row of the op table on complex values: right to second order, or refused by name."""

import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings

from tests import checks
from tests.op_table import FIXED, OPS

CHECKS = checks.check_forward, checks.check_jacobian, checks.check_dtype, checks.check_second_order
INNER = {"Φ"}  # only the rule of gelu calls it


def through_complex(f):
    """Give each argument an imaginary part that depends on it, and return the result's parts."""

    def real_function(*xs):
        turns = [checks.probe(x.shape, 2).astype(x.dtype) / 5 for x in xs]
        out = f(*(x + np.sin(turn + x * turn) * 1j for x, turn in zip(xs, turns, strict=True)))
        return np.stack([np.real(out), np.imag(out)])

    return real_function


def numpy_takes(reference, args):
    try:
        with warnings.catch_warnings(action="error"):
            reference(*args)
    except (TypeError, np.exceptions.ComplexWarning):
        return False
    except ValueError as error:  # as SciPy's distances say it
        if "complex" in str(error):
            return False
        raise
    return True


def is_refused(f, args):
    """Only an op that is not NumPy's may refuse what NumPy takes."""
    try:
        f(*checks.leaves(args))
    except TypeError as error:
        op = str(error).split()[0]
        if "complex" in str(error) and not any(hasattr(x, op) for x in (np, np.linalg, np.fft)):
            return True
        raise
    return False


@pytest.mark.parametrize("name", [name for name in OPS if name not in INNER])
def test_right_or_refused(name):
    @given(OPS[name])
    @settings(
        max_examples=settings().max_examples // (12 if name in FIXED else 6),
        phases=[Phase.generate],
    )
    def passes(case):
        f, reference, args = through_complex(case[0]), through_complex(case[1]), case[2]
        if numpy_takes(reference, args) and not is_refused(f, args):
            for check in CHECKS:
                check(f, reference, args)

    passes()
