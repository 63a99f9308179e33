"""Newton's method on Rosenbrock's valley: SciPy steers, and minigrad supplies the derivatives."""

import numpy as np
from scipy.optimize import minimize

import minigrad as mg


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


start = np.array([1.3, 0.7, 0.8, 1.9, 1.2])
result = minimize(
    rosenbrock, start, method="trust-exact", jac=mg.grad(rosenbrock), hess=mg.hessian(rosenbrock)
)
print(f"minimum {result.fun:.1e} at {result.x.round(6)} after {result.nit} steps")
