"""A Gaussian process, fitted by following the gradient of its likelihood through `cholesky`."""

import numpy as np
from scipy.optimize import minimize

import minigrad as mg

rng = np.random.default_rng(0)
x = rng.uniform(0, 10, 120)
y = np.sin(x) + rng.normal(0, 0.2, len(x))


def negative_log_likelihood(logs):
    height, length, noise = np.exp(logs)
    K = height**2 * np.exp(-0.5 * (np.subtract.outer(x, x) / length) ** 2)
    L = np.linalg.cholesky(K + noise**2 * np.eye(len(x)))
    z = np.linalg.solve(L, y)
    return z @ z / 2 + np.log(np.diag(L)).sum() + len(x) / 2 * np.log(2 * np.pi)


result = minimize(mg.value_and_grad(negative_log_likelihood), np.zeros(3), jac=True)
height, length, noise = np.exp(result.x)
print(f"height {height:.2f}, length scale {length:.2f}, noise {noise:.3f} (the true noise is 0.2)")
