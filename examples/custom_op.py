"""An op of your own, with the property test that earns it trust. It needs Hypothesis."""

import numpy as np
from hypothesis import given, settings
from scipy.special import lambertw

import minigrad as mg
from minigrad.check import strategies

# Lambert's W solves w·exp(w) = x. Differentiating that equation gives the rule.
lambert = mg.primitive(
    lambda x: lambertw(x).real,
    lambda g, w, x: g / (np.exp(w) * (1 + w)),
    name="lambert",
    entrywise=True,
)


@given(strategies.arrays(strategies.shapes(max_dims=2), low=-0.3, high=5))
@settings(max_examples=20, deadline=None, derandomize=True, database=None)
def test_lambert(x):
    mg.gradcheck(lambert, x, order=2)


test_lambert()
slope, bend = mg.grad(lambert)(0.0), mg.hessian(lambert)(0.0)
print(f"W′(0) = {slope}, W″(0) = {bend}")
print(mg.gradcheck(lambert, np.array([0.0, 1.0, 10.0]), order=3))
