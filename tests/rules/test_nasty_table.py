"""Every row of the op table on zeros, exact ties and infinities, judged by NumPy alone."""

import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import checks
from tests.op_table import OPS

STEP = 1e-6


def slopes_where_smooth(reference, args, directions):
    """Return the slope of each output along the first direction, and NaN where it has a kink."""

    def slope(way, step):
        ends = [[x + k * step * v for x, v in zip(args, way, strict=True)] for k in (0, 1, 2)]
        here, near, far = (np.ravel(reference(*end)) for end in ends)
        return (4 * (near - here) - (far - here)) / (2 * step)

    # Where there is a derivative, it is the same from both sides, and adds up over directions.
    last = [-sum(parts) for parts in zip(*directions, strict=True)]
    ahead, behind = ([slope(way, h) for way in (*directions, last)] for h in (STEP, -STEP / 3))
    error = np.max(np.abs([sum(ahead), *np.subtract(ahead, behind)]), axis=0)
    return np.where(error < 1e-6, ahead[0], np.nan)


def judge(f, reference, args, rng):
    directions = [[rng.uniform(-1, 1, x.shape) for x in args] for _ in range(8)]
    try:
        expected = reference(*(x.copy() for x in args))
        slopes = slopes_where_smooth(reference, args, directions)
    except (ValueError, ArithmeticError):  # NumPy refuses it too
        return
    try:
        value = f(*checks.leaves(args)).data
        jacobians = checks.engine_jacobians(f, args)
    except np.linalg.LinAlgError:
        return
    is_finite = np.isfinite(value) & np.isfinite(expected)
    np.testing.assert_allclose(value[is_finite], expected[is_finite], rtol=1e-9, atol=1e-9)
    found = sum(J @ v.ravel() for J, v in zip(jacobians, directions[0], strict=True))
    is_claimed = np.isfinite(found) & np.isfinite(slopes)
    np.testing.assert_allclose(found[is_claimed], slopes[is_claimed], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", OPS)
def test_right_or_loud(name):
    @given(OPS[name], st.integers(0, 2**32))
    @settings(max_examples=settings().max_examples // 8)
    def passes(case, seed):
        (f, reference, args), rng = case, np.random.default_rng(seed)
        for numbers in [-1.0, 0, 0, 1, 2], [-1, 0, 0.5, 1, 2, 3, np.inf]:
            nasty = [np.asarray(rng.choice(numbers, x.shape)) for x in args]
            with warnings.catch_warnings(action="ignore"):
                judge(f, reference, nasty, rng)

    passes()


def test_a_wrong_convention_is_noticed():
    def parts(x):
        return np.where(x > 0, x, 0) + np.where(x < 0, x, 0)

    with pytest.raises(AssertionError, match="Not equal"):
        judge(parts, parts, [np.zeros(1)], np.random.default_rng(0))
